"""The vocabulary: 64 hyperplanes, whose signs turn a histogram into a code.

The first 16 divide the histograms into 65,536 words. `scripts/train_vocabulary.py` learns them from
generated images. Mirroring negates every second projection, and leaves the others unchanged.
"""

import functools
from pathlib import Path

import numpy as np

from lookalike.features.keypoints import MARGIN_STEPS, WORD_BITS

VOCABULARY_PATH = Path(__file__).with_name("vocabulary.npy")
"""An int32 row for each hyperplane: a weight for each bin, then the threshold."""
PROJECTION_DEVIATION = 4096  # the standard deviation of each projection over the training histograms


@functools.cache
def load_vocabulary() -> tuple[np.ndarray, np.ndarray]:
    table = np.load(VOCABULARY_PATH).astype(np.float32)
    return np.ascontiguousarray(table[:, :-1].T), table[:, -1].copy()


def project_histograms(histograms: np.ndarray) -> np.ndarray:
    """Return a row of 64 signed distances for each column of `histograms`.

    All sums are whole numbers below 2**24, so the result is exact with any BLAS and thread count.
    """
    weights, thresholds = load_vocabulary()
    return histograms.T @ weights - thresholds


def compute_codes(projections: np.ndarray) -> np.ndarray:
    """Pack the signs of each row into a uint64, the first into the top bit."""
    return np.packbits(projections > 0).view(">u8").astype(np.uint64)


def compute_margins(projections: np.ndarray) -> np.ndarray:
    """Return how far each bit of each word is from flipping, as uint8."""
    margins = np.abs(projections[:, :WORD_BITS]) * (MARGIN_STEPS / PROJECTION_DEVIATION)
    return np.minimum(margins, 255).astype(np.uint8)
