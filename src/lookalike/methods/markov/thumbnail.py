"""An 8 × 8 YCrCb thumbnail, which identifies resized, flipped and rotated copies of an image.

Histograms of fine detail change under downscaling and compression. The mean colors of large cells do not,
and a rotation only permutes them.
"""

import numpy as np

from lookalike.jit import kernel

SIDE = 8
LENGTH = 3 * SIDE * SIDE

_cells = np.arange(LENGTH).reshape(3, SIDE, SIDE)
DIHEDRAL_PERMUTATIONS = np.array(
    [np.rot90(c, k, (1, 2)).ravel() for c in (_cells, _cells[..., ::-1]) for k in range(4)]
)
"""The order of a thumbnail's bytes under each of the eight rotations and flips."""
_cosines = np.cos(np.outer(np.arange(4), np.arange(SIDE) + 0.5) * np.pi / SIDE) / SIDE
_DCT = np.kron(_cosines, _cosines).T.astype(np.float32)
_UPPER, _LOWER = [1, 2, 3, 6, 7, 11], [4, 8, 12, 9, 13, 14]  # transposes of each other, among 4 × 4


@kernel()
def compute_thumbnail(planes: np.ndarray) -> np.ndarray:
    """Area-average each of the `planes`, which are at least 8 × 8, into 8 × 8 equal cells."""
    _, height, width = planes.shape
    cells, columns = np.empty(LENGTH, np.uint8), np.empty(width, np.int32)
    for band in range(3 * SIDE):
        plane, top = planes[band // SIDE], band % SIDE * height  # lengths are in eighths of a pixel
        for x in range(width):
            columns[x] = 0
        for y in range(top // SIDE, -(-(top + height) // SIDE)):
            row, overlap = plane[y], np.int32(min(SIDE * y + SIDE, top + height) - max(SIDE * y, top))
            for x in range(width):
                columns[x] += overlap * row[x]
        for cell in range(SIDE):
            left, total = cell * width, 0
            for x in range(left // SIDE, -(-(left + width) // SIDE)):
                total += columns[x] * (min(SIDE * x + SIDE, left + width) - max(SIDE * x, left))
            cells[band * SIDE + cell] = (total + height * width // 2) // (height * width)
    return cells


def compute_signatures(thumbnails: np.ndarray) -> np.ndarray:
    """Compute 16 int8 values for each thumbnail that are invariant to rotations and flips.

    They are the mean color, and the magnitudes of the luma's lowest DCT coefficients. A flip changes only
    a coefficient's sign, and a rotation exchanges it with its transpose, so each such pair is sorted.
    """
    coefficients = thumbnails.reshape(-1, SIDE * SIDE).astype(np.float32) @ _DCT
    means, magnitudes = coefficients[:, 0].reshape(-1, 3) - 128, 4 * abs(coefficients[::3])
    upper, lower = magnitudes[:, _UPPER], magnitudes[:, _LOWER]
    parts = np.hstack([means, np.maximum(upper, lower), np.minimum(upper, lower), magnitudes[:, 5:6]])
    return np.rint(np.minimum(parts, 127)).astype(np.int8)
