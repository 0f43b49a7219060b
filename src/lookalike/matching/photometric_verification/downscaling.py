"""Antialiased cubic downscaling."""

import math

import cv2
import numpy as np

from lookalike.jit import kernel, make_read_only_view


def resize_pixels(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Reduce RGB pixels by a cubic filter that widens with the reduction, as Pillow's does.

    OpenCV's filters leave three times the error in text, and Pillow takes longer than the comparison's fit.
    """
    if pixels.shape[1::-1] == size:
        return pixels
    transposed = cv2.transpose(_filter_columns(pixels, size[1]))
    return cv2.transpose(_filter_columns(transposed, size[0]))


@kernel(fastmath=True)
def _compute_taps(input_size: int, output_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the first input index and the weights of each output pixel (Keys 1981, a = -1/2)."""
    step = input_size / output_size
    support = max(step, 1.0)
    count = min(int(4 * support) + 1, input_size)
    starts, weights = np.empty(output_size, np.uint64), np.empty((output_size, count), np.float32)
    for i in range(output_size):
        center = (i + 0.5) * step - 0.5
        start, total = min(max(math.ceil(center - 2 * support), 0), input_size - count), 0.0
        for k in range(count):
            x = min(abs(start + k - center) / support, 2.0)
            weights[i, k] = (1.5 * x - 2.5) * x * x + 1 if x < 1 else ((2.5 - 0.5 * x) * x - 4) * x + 2
            total += weights[i, k]
        for k in range(count):
            weights[i, k] /= total
        starts[i] = start
    return starts, weights


def _filter_columns(pixels: np.ndarray, height: int) -> np.ndarray:
    """Resize only the height. It vectorizes, so transposing is faster than filtering along rows."""
    result = np.empty((height, *pixels.shape[1:]), np.uint8)
    _combine_rows(make_read_only_view(pixels.reshape(len(pixels), -1)), result.reshape(height, -1))
    return result


@kernel(fastmath=True)
def _combine_rows(source: np.ndarray, result: np.ndarray) -> None:
    (tops, weights), line = _compute_taps(len(source), len(result)), np.empty(source.shape[1], np.float32)
    for y in range(len(result)):
        for x in range(len(line)):
            line[x] = 0.5
        for k in range(weights.shape[1]):
            weight, values = weights[y, k], source[tops[y] + np.uint64(k)]
            for x in range(len(line)):
                line[x] += weight * np.float32(values[x])
        for x in range(len(line)):
            result[y, x] = min(max(np.int32(line[x]), np.int32(0)), np.int32(255))
