"""Measure the differences in tone and color of two aligned images, on the means of blocks."""

from typing import NamedTuple

import cv2
import numpy as np

from lookalike.images.ycbcr import RGB_TO_YCBCR
from lookalike.matching.photometric_verification.residuals import BLOCK_SIZE, NEIGHBORHOOD, Tolerance

RINGING_BIAS = 0.04  # of a block's contrast: ringing is clipped at black and white, which shifts its mean
SLOPE_DAMPING = 20  # squared gray levels per block; a channel that varies less gets no slope in the fit
HUE_NOISE = Tolerance(2, 6)  # squared gray levels, added so that the hues of nearly gray images correlate
# What compression explains: gray levels, plus fractions of the step to a neighbor's mean and of the contrast.
CHROMA_ERROR, CHROMA_STEP_ERROR, CHROMA_CONTRAST_ERROR = Tolerance(4, 7), 0.35, 0.2  # in one block
PATCH_ERROR, PATCH_EDGE_ERROR = Tolerance(1.2, 1.3), 0.08  # in the mean of 3 × 3 blocks
# From the RGB sums of a block's columns to its mean.
_SUMS_TO_MEANS = np.tile(RGB_TO_YCBCR[[0, 2, 1]].T, (BLOCK_SIZE, 1)) / BLOCK_SIZE**2


class ColorStatistics(NamedTuple):
    luma_shift: float  # gray levels: the 4-norm of a linear fit of the change over the whole image
    chroma_shift: float  # the same for the chroma channel that changed more
    local_excess: float  # the worst block's difference over what compression explains
    chromas: tuple[float, float]  # gray levels: the RMS chroma of each image
    hue_correlation: float


def compute_block_means(pixels: np.ndarray) -> np.ndarray:
    """Return the Y, Cr and Cb of each block, centered on 0."""
    bottom, right = (-side % BLOCK_SIZE for side in pixels.shape[:2])
    padded = (
        cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_REPLICATE) if bottom or right else pixels
    )
    sums = padded.reshape(-1, BLOCK_SIZE, padded[0].size).sum(axis=1, dtype=np.uint16).astype(np.float32)
    return ((sums - 128 * BLOCK_SIZE).reshape(-1, 3 * BLOCK_SIZE) @ _SUMS_TO_MEANS).reshape(len(sums), -1, 3)


def measure_colors(
    first: np.ndarray, second: np.ndarray, mask: np.ndarray, contrast: np.ndarray, loss: float
) -> ColorStatistics:
    """Compare two results of `compute_block_means` over the blocks in `mask`, at this compression `loss`."""
    if not (count := np.count_nonzero(mask)):
        return ColorStatistics(0, 0, 0, (0, 0), 1)
    a, b = (means.reshape(-1, 3).compress(mask.ravel(), axis=0).T.astype(float) for means in (first, second))
    terms = np.vstack([a, np.ones(count)])
    damping = np.diag([SLOPE_DAMPING * (count + 1)] * 3 + [1])
    fitted = np.linalg.solve(terms @ terms.T + damping, terms @ (b - a).T).T @ terms
    squares = np.square(np.maximum(np.abs(fitted) - RINGING_BIAS * contrast[mask], 0))
    shifts = (np.vecdot(squares, squares) / count) ** 0.25

    chromas = np.vstack([a[1:], b[1:]])
    means, moments = chromas.mean(axis=1), chromas @ chromas.T / count
    covariances, noise = moments - np.outer(means, means), HUE_NOISE.get_limit(loss)
    deviations = np.sqrt(abs(covariances[:2, :2].trace() * covariances[2:, 2:].trace()))
    return ColorStatistics(
        shifts[0],
        shifts[1:].max(),
        _measure_local_excess(first, second, mask, contrast, loss),
        (moments[:2, :2].trace() ** 0.5, moments[2:, 2:].trace() ** 0.5),
        (covariances[:2, 2:].trace() + noise) / (deviations + noise),
    )


def _measure_local_excess(
    first: np.ndarray, second: np.ndarray, mask: np.ndarray, contrast: np.ndarray, loss: float
) -> float:
    step = np.maximum(cv2.dilate(first, NEIGHBORHOOD) - first, first - cv2.erode(first, NEIGHBORHOOD))
    contrast, difference = cv2.merge([cv2.dilate(contrast, NEIGHBORHOOD)] * 3), second - first
    chroma_error = CHROMA_ERROR.get_limit(loss) + CHROMA_STEP_ERROR * step + CHROMA_CONTRAST_ERROR * contrast
    chroma_excess = difference / chroma_error
    chroma_excess[..., 0] = 0
    patch_error = PATCH_ERROR.get_limit(loss) + PATCH_EDGE_ERROR * (step + contrast)
    interior = cv2.erode(mask.view(np.uint8), NEIGHBORHOOD, borderValue=(0,))
    return max(
        cv2.norm(chroma_excess, cv2.NORM_INF, mask.view(np.uint8)),
        cv2.norm(cv2.blur(difference, (3, 3)) / patch_error, cv2.NORM_INF, interior),
    )
