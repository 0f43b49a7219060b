"""Area resampling: each output pixel is the mean of the part of the image that it covers.

This is also what a JPEG decoder computes at a half, a quarter or an eighth of full size, so every
format is reduced alike. All sums are exact, so the result commutes with 90° rotations and flips.
"""

import numpy as np

from lookalike.jit import kernel, make_read_only_view

_SUBPIXELS = 256  # output pixel boundaries are rounded to 1/256 of an input pixel


def resample_area(
    pixels: np.ndarray, extent: tuple[int, int], box: tuple[int, int, int, int], size: tuple[int, int]
) -> np.ndarray:
    """Reduce `box` (x, y, width, height) to `size`. RGB `pixels` span `extent`, in the units of `box`."""
    source = make_read_only_view(pixels.reshape(len(pixels), -1))
    result = np.empty((size[1], size[0], 3), np.uint8)
    _average_areas(source, result, *extent, *box)
    return result


@kernel(inline="always")
def _compute_boundaries(start: int, length: int, count: int, pixel_count: int, extent: int) -> np.ndarray:
    """Split an interval into `count` equal parts. Halves round to even, which is symmetric under a flip."""
    boundaries = np.empty(count + 1, np.int64)
    for i in range(count + 1):
        boundaries[i] = np.rint(
            float(start * count + i * length) * (pixel_count * _SUBPIXELS) / (count * extent)
        )
    return boundaries


@kernel()
def _average_areas(
    source: np.ndarray,
    result: np.ndarray,
    extent_x: int,
    extent_y: int,
    x: int,
    y: int,
    width: int,
    height: int,
) -> None:
    row_count, column_count, _ = result.shape
    x_boundaries = _compute_boundaries(x, width, column_count, source.shape[1] // 3, extent_x)
    y_boundaries = _compute_boundaries(y, height, row_count, source.shape[0], extent_y)
    first, last = x_boundaries[0] // _SUBPIXELS, (x_boundaries[column_count] + _SUBPIXELS - 1) // _SUBPIXELS
    column_sums = np.empty(3 * (last - first), np.float64)  # holds integers, far below 2**53
    inverse_widths = np.empty(column_count, np.float64)
    for j in range(column_count):
        inverse_widths[j] = 1.0 / (x_boundaries[j + 1] - x_boundaries[j])

    for i in range(row_count):
        top, bottom = y_boundaries[i], y_boundaries[i + 1]
        for k in range(len(column_sums)):
            column_sums[k] = 0.0
        for row in range(top // _SUBPIXELS, (bottom + _SUBPIXELS - 1) // _SUBPIXELS):
            weight = float(min(bottom, (row + 1) * _SUBPIXELS) - max(top, row * _SUBPIXELS))
            values = source[row, 3 * first : 3 * last]
            for k in range(len(column_sums)):
                column_sums[k] += weight * values[k]

        inverse_height = 1.0 / (bottom - top)
        for j in range(column_count):
            left, right = x_boundaries[j], x_boundaries[j + 1]
            red = green = blue = 0.0
            for column in range(left // _SUBPIXELS, (right + _SUBPIXELS - 1) // _SUBPIXELS):
                weight = float(min(right, (column + 1) * _SUBPIXELS) - max(left, column * _SUBPIXELS))
                offset = np.uint64(3 * (column - first))
                red += weight * column_sums[offset]
                green += weight * column_sums[offset + np.uint64(1)]
                blue += weight * column_sums[offset + np.uint64(2)]
            scale = inverse_height * inverse_widths[j]
            result[i, j, 0] = int(red * scale + 0.5)
            result[i, j, 1] = int(green * scale + 0.5)
            result[i, j, 2] = int(blue * scale + 0.5)
