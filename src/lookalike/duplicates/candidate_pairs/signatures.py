"""Signatures of how images differ from a template that they share.

Screenshots of one form have nearly equal fingerprints. What distinguishes them is their residual against any
one of them, so the signature is a sketch of that residual, with compression noise removed.
"""

import contextlib
import functools
import itertools

import cv2
import numpy as np
from PIL import Image

from lookalike.duplicates.pair_verification import File, open_file
from lookalike.duplicates.verifier import Verifier
from lookalike.errors import UnreadableImage
from lookalike.matching.opened_image import OpenedImage
from lookalike.matching.photometric_verification.residuals import Bands, predict_image, split_bands
from lookalike.workers.batch_scheduler import Crash

BATCH_SIZE = 16  # files that share one decoding of their reference
SIGNATURE_LENGTH = 256  # dimensions; a sketch of this length preserves distances to about 5 %
MAX_GRID_SIZE = 1280  # pixels on the long side, at which a digit of a 4K screenshot still leaves a residual
NORM_OFFSET = 10  # gray levels, added to the norm so that a negligible residual gives a signature near 0


def compute_signatures(verifier: Verifier, families: list[list[int]], noise_level: float) -> list[np.ndarray]:
    """Return for each list of contents a row each, with the first as the reference, or NaN if unreadable.

    A row has a norm below 1, and ignores `noise_level` gray levels of residual.
    """
    files = verifier.locate_files(itertools.chain.from_iterable(families))
    tasks = (
        [files[content] for content in (family[0], *batch) if content in files]
        for family in families
        if family[0] in files
        for batch in itertools.batched(family, BATCH_SIZE, strict=False)
    )
    signatures: dict[int, np.ndarray] = {}
    run = functools.partial(_run_tasks, noise_level)
    for _, result in verifier.scheduler.map(run, tasks, lambda task: len(task) * task[0].cost):
        signatures |= {} if isinstance(result, Crash) else result
        verifier.progress("Comparing", len(signatures), len(files))
    missing = np.full(SIGNATURE_LENGTH, np.nan)
    return [np.array([signatures.get(each, missing) for each in family], np.float32) for family in families]


def _run_tasks(noise_level: float, tasks: list[list[File]]) -> list[dict[int, np.ndarray]]:
    return [_sketch_residuals(reference, files, noise_level) for reference, *files in tasks]


def _sketch_residuals(reference: File, files: list[File], noise_level: float) -> dict[int, np.ndarray]:
    signatures = {}
    with contextlib.suppress(UnreadableImage):
        opened = open_file(reference)
        # Half size, so that a downscaled copy is as sharp on the grid as its source.
        scale = min(0.5, MAX_GRID_SIZE / max(opened.size))
        width, height = (max(round(side * scale), 1) for side in opened.size)
        template, mask = _resample_bands(opened, (width, height)), np.ones((height, width), np.uint8)
        # A count sketch: each pixel is added to one random dimension with a random sign.
        rng = np.random.default_rng(0)
        buckets, signs = rng.integers(SIGNATURE_LENGTH, size=mask.size), rng.choice([-1, 1], mask.size)
        for file in files:
            with contextlib.suppress(UnreadableImage):
                residual = predict_image(
                    template, _resample_bands(open_file(file), (width, height)), mask
                ).residual
                excess = (residual - residual.clip(-noise_level, noise_level)).ravel()
                sketch = np.bincount(buckets, signs * excess, SIGNATURE_LENGTH)
                signatures[file.content] = sketch / (np.linalg.norm(sketch) + NORM_OFFSET)
    return signatures


def _resample_bands(file: OpenedImage, size: tuple[int, int]) -> Bands:
    gray = cv2.cvtColor(file.decode_view(2 * max(size)).pixels, cv2.COLOR_RGB2GRAY)
    return split_bands(np.asarray(Image.fromarray(gray).resize(size, Image.Resampling.BICUBIC)))
