"""Texture histograms at each level of a scale pyramid. They do not depend on hue, brightness or contrast.

A change of scale shifts the levels. Inverting or rotating the image permutes the bins.
"""

import math

import numpy as np

from lookalike.images.picture import Pixels
from lookalike.images.ycbcr import RGB_TO_YCBCR
from lookalike.methods.pattern.counting import BLOCKS, CODE_BINS, STARTS, count_states

LEVEL_COUNT, SCALE_STEP = 10, 2 ** (1 / 3)
MAX_AREA = 256**2  # pixels of the finest level
MIN_SIDE = 32  # pixels; a shorter side of the finest level is stretched
MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT = 300, 16_000  # pixels counted in one level
CHROMA_WEIGHT = 0.35  # relative to luma, because JPEG keeps less of its detail
PLAIN_CONTRAST, PATTERN_CONTRAST = 0.5, 1.25
"""Band-pass contrasts in gray levels: up to the first is noise or shading, and from the second a pattern."""
OUTLINE_DEPTH = 0.25  # of a product's greatest depth: the rim in which its mask may include shadows
_COLOR_AXES = RGB_TO_YCBCR * np.array([[1], [CHROMA_WEIGHT], [CHROMA_WEIGHT]], np.float32)

BIN_WEIGHTS = np.concatenate([np.full(m * n, weight, np.float32) for m, n, weight in BLOCKS.values()])
BIN_COUNT = len(BIN_WEIGHTS)
_COUNTS_PER_SAMPLE = np.where(np.arange(BIN_COUNT) < STARTS[2], 2, 1)  # A sample has two codes of each kind.


def _build_permutations() -> np.ndarray:
    bins = [start + np.arange(m * n).reshape(m, n) for start, (m, n, _) in zip(STARTS, BLOCKS.values())]  # noqa: B905
    weak, strong, balance, contrast, tone, gradient, orientation, energy = bins
    codes = np.unique(CODE_BINS, return_index=True)[1]
    turn = CODE_BINS[(codes << 2 | codes >> 6) & 255]
    inverted = [weak[::-1], strong[::-1], balance[::-1, ::-1], contrast[::-1], tone[::-1], *bins[5:]]
    orientation = np.vstack([orientation[:1], np.roll(orientation[1:], 4, axis=1)])
    rotated = [weak[:, turn], strong[:, turn], balance, contrast, tone, gradient, orientation, energy]
    inversion, rotation = (np.concatenate(blocks, axis=None) for blocks in (inverted, rotated))
    return np.array([np.arange(BIN_COUNT), inversion, rotation, inversion[rotation]])


PERMUTATIONS = _build_permutations()
"""The order of the bins: unchanged, with light and dark swapped, rotated by 90°, and both."""


def compute_finest_level(pixels: Pixels, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the gray image of at most `MAX_AREA` pixels, and the fraction of each that `mask` covers."""
    import cv2

    scale = min(1, math.sqrt(MAX_AREA / mask.size))
    size = np.maximum(np.rint(np.multiply(mask.shape[::-1], scale)), MIN_SIDE).astype(int)
    coverage = cv2.resize(mask.astype(np.float32), size.tolist(), interpolation=cv2.INTER_AREA)
    gray = _project_to_gray(cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA), coverage > 0.5)
    return gray, coverage


def measure_plainness(gray: np.ndarray, coverage: np.ndarray) -> float:
    """Return 1 for a surface that has only noise and shading, 0 for a pattern, or a value between."""
    import cv2

    detail = cv2.GaussianBlur(gray, (0, 0), 1) - cv2.GaussianBlur(gray, (0, 0), 2)
    if not (is_product := coverage > 0.5).all():
        depths = cv2.distanceTransform(np.pad(is_product, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        detail = detail[depths >= OUTLINE_DEPTH * depths.max()]
    return float(np.interp(detail.std(), [PLAIN_CONTRAST, PATTERN_CONTRAST], [1, 0]))


def compute_pyramid_histograms(gray: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    """Return a uint8 row for each level, finest first: the square roots of its sample count and its bins.

    The rows of levels that have too few covered pixels are zero.
    """
    import cv2

    size, is_whole = np.array(gray.shape[::-1]), coverage.min() > 0.99
    levels = np.zeros((LEVEL_COUNT, 1 + BIN_COUNT), np.uint8)
    for level, row in enumerate(levels):
        reduction = SCALE_STEP**level
        level_size = np.rint(size / reduction).astype(int).tolist()
        is_valid = np.zeros(level_size[::-1], bool)
        is_valid[2:-2, 2:-2] = is_whole or (
            cv2.resize(coverage, level_size, interpolation=cv2.INTER_AREA)[2:-2, 2:-2] > 0.99
        )
        if len(positions := np.flatnonzero(is_valid)) < MIN_SAMPLE_COUNT:
            break
        if len(positions) > MAX_SAMPLE_COUNT:
            positions = positions[np.linspace(0, len(positions) - 1, MAX_SAMPLE_COUNT).astype(int)]
        # Each level has the blur of 0.6 of its pixels that a photo has.
        blurred = cv2.GaussianBlur(gray, (0, 0), 0.6 * math.sqrt(reduction**2 - 1)) if level else gray
        bins = _compute_histograms(cv2.resize(blurred, level_size, interpolation=cv2.INTER_CUBIC), positions)
        row[0], row[1:] = math.sqrt(len(positions)), np.rint(255 * np.sqrt(bins))
    return levels


def _project_to_gray(pixels: np.ndarray, is_product: np.ndarray) -> np.ndarray:
    """Project on the principal axis of the product's colors, which separates dyes of equal lightness too."""
    import cv2

    sample = pixels.reshape(-1, 3).take(np.flatnonzero(is_product)[::3], axis=0).astype(np.float32)
    if not len(sample):
        return pixels @ _COLOR_AXES[0]
    covariance, mean = cv2.calcCovarMatrix(sample, np.empty(0), cv2.COVAR_NORMAL | cv2.COVAR_ROWS)
    axis = np.linalg.eigh(_COLOR_AXES @ covariance @ _COLOR_AXES.T)[1][:, -1]
    weights = (axis if axis[0] >= 0 else -axis) @ _COLOR_AXES
    return cv2.transform(pixels.astype(np.float32), np.append(weights, -mean @ weights)[None]) * is_product


def _compute_histograms(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the histograms of `BLOCKS` over the flat `positions`, each with the sum 1."""
    import cv2

    def blur_plane(plane: np.ndarray, sigma: float) -> np.ndarray:
        return cv2.GaussianBlur(plane, (0, 0), sigma).ravel()

    fine = cv2.GaussianBlur(image, (0, 0), 0.6)
    dx, dy = cv2.Sobel(fine, -1, 1, 0), cv2.Sobel(fine, -1, 0, 1)
    tensor = (blur_plane(product, 1.5) for product in (dx * dx, dy * dy, dx * dy))
    planes = np.array([fine.ravel(), blur_plane(fine, 1.3), blur_plane(fine, 3), *tensor])
    counts = np.zeros(BIN_COUNT, np.int32)
    count_states(planes, image.shape[1], positions, counts)
    return counts / (len(positions) * _COUNTS_PER_SAMPLE)
