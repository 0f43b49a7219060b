"""Print `jit/signatures.toml`: the kernels that `search` and `dupes` call, and their argument types.

python scripts/record_kernel_signatures.py > new.toml && mv new.toml src/lookalike/jit/signatures.toml
"""

import gc
import json
import tempfile
from concurrent.futures import Future
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image
from skimage import data

import lookalike
from lookalike.jit import _Kernel
from lookalike.worker_group import WorkerGroup


def write_photos(directory: Path) -> None:
    """Write a photo with a reduced copy and a crop, one of a camera's size, and one with transparency."""
    photo = Image.fromarray(data.astronaut())
    photo.save(directory / "photo.jpg")
    photo.resize((300, 300)).save(directory / "reduced.jpg")
    photo.crop((50, 30, 450, 430)).save(directory / "cropped.jpg")
    for i in range(24):  # enough results for reranking
        Image.fromarray(np.roll(data.rocket()[::2, ::2], 13 * i, axis=1)).save(directory / f"{i}.jpg")
    Image.fromarray(data.cat()).resize((4000, 2000)).save(directory / "camera.jpg")
    Image.fromarray(np.dstack([data.coffee(), data.coffee()[..., 0]])).save(directory / "transparent.png")


def run_inline(group, function, *arguments) -> Future:
    (future := Future()).set_result(function(*arguments))
    return future


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root, patch.object(WorkerGroup, "submit", run_inline):
        (photos := Path(root, "photos")).mkdir()
        write_photos(photos)
        with lookalike.Index(Path(root, "index")) as index:
            index.add(photos)
            index.search(photos / "cropped.jpg")
            index.duplicates(photos)
    kernels = [each for each in gc.get_objects() if type(each) is _Kernel]
    print("# Written by scripts/record_kernel_signatures.py. Longer kernels come first, to balance the load.")
    for kernel in sorted(kernels, key=lambda each: (-len(each.__wrapped__.__code__.co_code), each.__name__)):
        if signatures := sorted(repr(each).replace(", aligned=True", "") for each in kernel.signatures):
            print(f'"{kernel.__module__}:{kernel.__name__}" = {json.dumps(signatures)}')
