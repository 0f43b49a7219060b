"""Describe keypoints by their orientation and by histograms of gradients, after SIFT (Lowe 2004).

The innermost loops run over keypoints, so that LLVM vectorizes them.
"""

import numpy as np

from lookalike.features.keypoints.detection import Detections
from lookalike.jit import kernel

GRID_SIDE, DIRECTION_COUNT = 4, 8  # a histogram has 4 × 4 cells of 8 gradient directions
PATCH_SIDE, PATCH_SPACING = 15, 0.7  # samples across a patch; sigmas between them
ORIENTATION_SIDE, ORIENTATION_SPACING = 10, 1.0  # the same for the patch that gives the orientation
ORIENTATION_BINS = 18
HISTOGRAM_NORM = 512  # the Euclidean norm of a histogram, before it is rounded to integers

_BLOCK = 96  # keypoints whose patches are in the CPU cache together

MIRROR_PERMUTATION = (
    np.arange(GRID_SIDE**2 * DIRECTION_COUNT)
    .reshape(GRID_SIDE, GRID_SIDE, DIRECTION_COUNT)[::-1, :, -np.arange(DIRECTION_COUNT)]
    .ravel()
)
"""Reorders a histogram's bins into those of the mirrored keypoint."""


def _compute_sector_normals(count: int, half_width: float) -> np.ndarray:
    """Return the inward normals of the two edges of each of `count` sectors of gradient directions.

    The smaller of a gradient's products with them falls from the sector's center to 0 at its edges.
    """
    angles = np.arange(count)[:, None] * 2 * np.pi / count + np.array([1, -1]) * (np.pi / 2 - half_width)
    return np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)


def _compute_cell_weights(side: int, grid_side: int, falloff: float) -> np.ndarray:
    """Return the weight of each gradient of a patch in each cell: bilinear, times a radial falloff."""
    offsets = (np.arange(side - 1) - (side - 2) / 2) / side * 2  # within ±1
    centers = (np.arange(grid_side) - (grid_side - 1) / 2) / (grid_side + 0.5) * 2
    tents = np.maximum(1 - abs(offsets[:, None] - centers) * (grid_side + 0.5) / 2, 0)
    if grid_side == 1:
        tents[:] = 1
    radial = np.maximum(1 - falloff * np.add.outer(offsets**2, offsets**2), 0)
    return (np.kron(tents, tents) * radial.reshape(-1, 1) ** 2).astype(np.float32)


_ORIENTATION_NORMALS = _compute_sector_normals(ORIENTATION_BINS, np.pi / 4)
_ORIENTATION_WEIGHTS = _compute_cell_weights(ORIENTATION_SIDE, 1, 1.0)
_HISTOGRAM_NORMALS = _compute_sector_normals(DIRECTION_COUNT, 2 * np.pi / DIRECTION_COUNT)
_HISTOGRAM_WEIGHTS = _compute_cell_weights(PATCH_SIDE, GRID_SIDE, 0.2)


def describe_keypoints(detections: Detections) -> tuple[np.ndarray, np.ndarray]:
    """Return each keypoint's angle in radians, and its RootSIFT histogram as a column of whole numbers."""
    pyramid, all_planes, all_frames = detections
    angles = np.zeros(len(all_frames), np.float32)
    histograms = np.empty((len(MIRROR_PERMUTATION), len(angles)), np.float32)
    for start in range(0, len(angles), _BLOCK):
        block = slice(start, start + _BLOCK)
        planes, frames = all_planes[block], all_frames[block]
        patches = _sample_patches(
            pyramid, planes, frames, angles[block], ORIENTATION_SIDE, ORIENTATION_SPACING
        )
        _find_orientations(
            _pool_gradients(patches, _ORIENTATION_NORMALS, _ORIENTATION_WEIGHTS), angles[block]
        )
        patches = _sample_patches(pyramid, planes, frames, angles[block], PATCH_SIDE, PATCH_SPACING)
        histograms[:, block] = _pool_gradients(patches, _HISTOGRAM_NORMALS, _HISTOGRAM_WEIGHTS)
    histograms *= np.float32(HISTOGRAM_NORM**2) / (histograms.sum(axis=0) + np.float32(1e-6))
    return angles, np.rint(np.sqrt(histograms, out=histograms), out=histograms)


@kernel(fastmath=True)
def _sample_patches(
    pyramid: np.ndarray, planes: np.ndarray, frames: np.ndarray, angles: np.ndarray, side: int, spacing: float
) -> np.ndarray:
    """Sample a rotated square around each keypoint bilinearly. Return side × side × keypoints values."""
    count, area = len(frames), side * side
    patches = np.empty((area, count), np.float32)
    across, down = np.empty(area, np.float32), np.empty(area, np.float32)
    for n in range(area):
        across[n], down[n] = n % side - (side - 1) / 2, n // side - (side - 1) / 2
    indices, x_fractions, y_fractions = np.empty(area, np.int32), np.empty_like(down), np.empty_like(down)
    zero, one = np.float32(0), np.uint64(1)
    for k in range(count):
        plane, width = pyramid[planes[k, 0] :], np.uint64(planes[k, 1])
        right, bottom = np.float32(planes[k, 1] - 1.001), np.float32(planes[k, 2] - 1.001)
        x, y, length = frames[k, 0], frames[k, 1], frames[k, 2] * np.float32(spacing)
        cos, sin = length * np.cos(angles[k]), length * np.sin(angles[k])
        for n in range(area):
            px = min(max(x + cos * across[n] - sin * down[n], zero), right)
            py = min(max(y + sin * across[n] + cos * down[n], zero), bottom)
            column, row = np.floor(px), np.floor(py)
            indices[n] = np.int32(row * np.float32(width) + column)
            x_fractions[n], y_fractions[n] = px - column, py - row
        for n in range(area):
            i = np.uint64(indices[n])
            upper = plane[i] + x_fractions[n] * (plane[i + one] - plane[i])
            lower = plane[i + width] + x_fractions[n] * (plane[i + width + one] - plane[i + width])
            patches[n, k] = upper + y_fractions[n] * (lower - upper)
    return patches.reshape(side, side, count)


@kernel(fastmath=True)
def _pool_gradients(patches: np.ndarray, normals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum the gradients of `patches` by cell and direction. Return (cells × directions) × keypoints sums."""
    side, _, count = patches.shape
    size, cell_count = len(normals) * count, weights.shape[1]
    sums, shares = np.zeros((cell_count, size), np.float32), np.empty(size, np.float32)
    dx, dy = np.empty(count, np.float32), np.empty(count, np.float32)
    for i in range(side - 1):
        for j in range(side - 1):
            for k in range(count):
                falling = patches[i + 1, j + 1, k] - patches[i, j, k]
                rising = patches[i, j + 1, k] - patches[i + 1, j, k]
                dx[k], dy[k] = falling + rising, falling - rising
            for direction in range(len(normals)):
                x0, x1 = normals[direction, 0], normals[direction, 1]
                y0, y1 = normals[direction, 2], normals[direction, 3]
                start = np.uint64(direction * count)
                for k in range(count):
                    share = min(x0 * dx[k] + y0 * dy[k], x1 * dx[k] + y1 * dy[k])
                    shares[start + np.uint64(k)] = max(share, np.float32(0))
            for cell in range(cell_count):
                weight = weights[i * (side - 1) + j, cell]
                for n in range(size if weight > 0 else 0):
                    sums[cell, n] += weight * shares[n]
    return sums.reshape(cell_count * len(normals), count)


@kernel()
def _find_orientations(histograms: np.ndarray, angles: np.ndarray) -> None:
    """Set `angles` to the interpolated peak of each column of `histograms`."""
    bin_count = len(histograms)
    for k in range(len(angles)):
        peak = 0
        for n in range(bin_count):
            if histograms[n, k] > histograms[peak, k]:
                peak = n
        before = histograms[peak, k] - histograms[peak - 1, k]
        after = histograms[peak, k] - histograms[(peak + 1) % bin_count, k]
        angles[k] = (peak + 0.5 * (before - after) / (before + after + 1e-9)) * 2 * np.pi / bin_count
