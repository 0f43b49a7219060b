"""Searches by copies, by regions and with relevance feedback, for benchmarks and tests."""

import io
import random

import numpy as np
from PIL import Image, ImageOps

_ROTATIONS = [Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_180, Image.Transpose.ROTATE_270]


def _downscale_image(image, rng):
    return ImageOps.scale(image, rng.uniform(0.35, 0.7))


def _rotate_image(image, rng):
    return image.transpose(rng.choice(_ROTATIONS))


EDITS = {
    "recompressed": lambda image, rng: image,
    "resized": _downscale_image,
    "mirrored": lambda image, rng: ImageOps.mirror(image),
    "rotated": _rotate_image,
    "resized and rotated": lambda image, rng: _rotate_image(_downscale_image(image, rng), rng),
}


def encode_jpeg(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def encode_copies(paths, edit):
    """Yield a JPEG copy of each path, with `edit`, a key of `EDITS`."""
    rng = random.Random(0)
    for path in paths:
        with Image.open(path) as image:
            quality = rng.randint(20, 45) if edit == "recompressed" else rng.randint(60, 92)
            yield encode_jpeg(EDITS[edit](image.convert("RGB"), rng), quality)


def search_by_copies(index, paths, edit):
    """Return, for each path, whether it is the first hit of its copy with `edit`."""
    return np.array([index.search(copy, n=1)[0].path for copy in encode_copies(paths, edit)]) == paths


def search_by_regions(index, paths, hit_count=10):
    """Return, for each path, whether a random region of 60 % of each side finds it in `hit_count` hits."""
    rng, is_found = random.Random(0), []
    for path in paths:
        with Image.open(path) as image:
            width, height = image.size
        x, y = rng.randint(0, int(0.4 * width)), rng.randint(0, int(0.4 * height))
        hits = index.search(path.read_bytes(), hit_count, region=(x, y, int(0.6 * width), int(0.6 * height)))
        is_found.append(path in [hit.path for hit in hits])
    return np.array(is_found)


def count_feedback_errors(index, paths):
    """Count each path's irrelevant hits among the first 20 unmarked, before and after marking the top 20."""
    counts = []
    for path in paths:
        hits = index.search(path, n=40)
        relevant = [hit for hit in hits[:20] if hit.path.parent == path.parent]
        irrelevant = [hit for hit in hits[:20] if hit.path.parent != path.parent]
        rankings = hits[20:], index.search([path, *relevant], n=20, unlike=irrelevant)
        counts.append([sum(hit.path.parent != path.parent for hit in ranking) for ranking in rankings])
    return np.array(counts)


def add_classes_incrementally(index, directory):
    """Index each subdirectory of `directory` in an update of its own."""
    for class_directory in sorted(directory.iterdir()):
        index.add(class_directory, "markov")
