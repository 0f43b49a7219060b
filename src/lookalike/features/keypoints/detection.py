"""Detect blobs and saddles: the maxima of the absolute Hessian determinant over position and scale.

The kernels index flat arrays with unsigned offsets and avoid branches, so that LLVM vectorizes them.
"""

import math
from typing import NamedTuple

import numpy as np

from lookalike.jit import kernel, make_read_only_view

BASE_SIGMA = 1.0  # the blur of each octave's first level, in that octave's pixels
INPUT_SIGMA = 0.5  # the blur that an image is assumed to have, in pixels
LEVELS_PER_OCTAVE = 3
MIN_OCTAVE_SIDE = 12  # pixels
EDGE_MARGIN = 2  # pixels of an octave, within which the replicated border distorts a response
MIN_CONTRAST = 0.4  # the root of a response, in gray levels; JPEG artifacts stay below it
NOISE_CONTRAST = 1.05  # times noise / sigma: the contrast that white noise seldom reaches
SCALE_EXPONENT = 0.25  # favors large keypoints, which survive a reduction of the image
CROWDING_EXPONENT = 0.9  # spreads the keypoints, so that text or foliage cannot take them all
CELL_COUNT = 400  # of the grid on which crowding is measured

_PLANES_PER_OCTAVE = LEVELS_PER_OCTAVE + 2
_RADIUS = 4  # of the Gaussian filters


class Detections(NamedTuple):
    """Keypoints, strongest first, and the blurred images in which they were found."""

    pyramid: np.ndarray  # float32: all planes, flattened and concatenated
    planes: np.ndarray  # int32 rows for each keypoint: its plane's offset, width, height and pixel size
    frames: np.ndarray  # float32 rows for each keypoint: x, y and sigma in pixels of its plane, and contrast


def _compute_filters() -> np.ndarray:
    """Return the center and one side of the filter that yields each plane from the previous one."""
    sigmas = [INPUT_SIGMA, *(BASE_SIGMA * 2 ** (np.arange(_PLANES_PER_OCTAVE) / LEVELS_PER_OCTAVE))]
    taps = np.exp(-0.5 * np.arange(_RADIUS + 1) ** 2 / np.diff(np.square(sigmas))[:, None])
    return (taps / (2 * taps.sum(axis=1, keepdims=True) - 1)).astype(np.float32)


_FILTERS = _compute_filters()


def detect_keypoints(gray: np.ndarray, limit: int, edge_distance: float = 1) -> Detections:
    """Select at most `limit` keypoints of float32 `gray`, preferably `edge_distance` sigmas from its edge."""
    height, width = gray.shape
    pyramid = np.empty(_PLANES_PER_OCTAVE * (gray.size * 4 // 3 + 2 * (width + height)), np.float32)
    planes, frames = np.empty((gray.size // 8, 4), np.int32), np.empty((gray.size // 8, 4), np.float32)
    count = _scan_octaves(make_read_only_view(gray.ravel()), width, _FILTERS, pyramid, planes, frames)
    x, y, sigma, contrast = np.ascontiguousarray(frames[:count].T)
    step = planes[:count, 3].astype(np.float32)
    x, y, sigma = x * step, y * step, sigma * step
    clearance = np.minimum(np.minimum(x, width - 1 - x), np.minimum(y, height - 1 - y)) / edge_distance
    strengths = np.log(contrast * np.minimum(clearance, sigma)) + (SCALE_EXPONENT - 1) * np.log(sigma)
    crowding = _measure_crowding(np.argsort(-strengths), x, y, width, height)
    order = np.argsort(CROWDING_EXPONENT * np.log(crowding) - strengths)[:limit]
    return Detections(pyramid, planes.take(order, axis=0), frames.take(order, axis=0))


@kernel(fastmath=True)
def _scan_octaves(
    gray: np.ndarray,
    width: int,
    filters: np.ndarray,
    pyramid: np.ndarray,
    planes: np.ndarray,
    frames: np.ndarray,
) -> int:
    """Fill `pyramid`, and a row of `planes` and `frames` for each maximum. Return their count."""
    height, noise = len(gray) // width, _estimate_noise(gray, width)
    responses = np.zeros(3 * len(gray) + 8, np.float32)  # a ring of three planes
    marks, row = np.zeros(len(gray) // 8 * 8 + 8, np.uint8), np.empty(width + 2 * _RADIUS, np.float32)
    mark_words, offset, step, count = marks.view(np.uint64), 0, 1, 0
    while min(width, height) >= MIN_OCTAVE_SIDE:
        area = width * height
        for level in range(_PLANES_PER_OCTAVE):
            plane = pyramid[offset : offset + area]
            if level:
                _blur_plane(pyramid[offset - area : offset], plane, width, filters[level], row)
            elif step == 1:
                for n in range(area):
                    responses[n] = gray[n]
                _blur_plane(responses[:area], plane, width, filters[0], row)
            sigma = BASE_SIGMA * 2 ** (level / LEVELS_PER_OCTAVE)
            coarser = responses[level % 3 * area :]
            _compute_responses(plane, width, np.float32(sigma**4), coarser)
            offset += area
            if level < 2:
                continue
            finer, middle = responses[(level - 2) % 3 * area :], responses[(level - 1) % 3 * area :]
            contrast = max(MIN_CONTRAST, NOISE_CONTRAST * noise / (sigma * step))
            _mark_maxima(finer, middle, coarser, width, np.float32(contrast**2), marks[:area])
            for word in range(area // 8):
                for n in range(8 * word, 8 * word + 8 * (mark_words[word] != 0)):
                    if not marks[n] or count == len(frames):
                        continue
                    y, x = divmod(n, width)
                    if min(x, y, width - 1 - x, height - 1 - y) < EDGE_MARGIN:
                        continue
                    peak = middle[n]
                    exact_level = level - 1 + _interpolate_peak(finer[n], peak, coarser[n])
                    frames[count, 0] = x + _interpolate_peak(middle[n - 1], peak, middle[n + 1])
                    frames[count, 1] = y + _interpolate_peak(middle[n - width], peak, middle[n + width])
                    frames[count, 2] = BASE_SIGMA * math.exp(exact_level * math.log(2) / LEVELS_PER_OCTAVE)
                    frames[count, 3] = math.sqrt(peak)
                    planes[count, 0], planes[count, 1] = offset - 2 * area, width
                    planes[count, 2], planes[count, 3] = height, step
                    count += 1
        source, source_width = pyramid[offset - 2 * area :], width  # twice the blur of the first level
        width, height, step = (width + 1) // 2, (height + 1) // 2, 2 * step
        for y in range(height):
            for x in range(width):
                pyramid[np.uint64(offset + y * width + x)] = source[np.uint64(2 * (y * source_width + x))]
    return count


@kernel(fastmath=True)
def _estimate_noise(gray: np.ndarray, width: int) -> float:
    """Estimate the deviation of white noise from the mixed second differences of the smoothest row."""
    minimum = 255.0
    for start in range(0, len(gray) - 3 * width, 16 * width):
        a, b, c = gray[start:], gray[start + width :], gray[start + 2 * width :]
        total = np.float32(0)
        for x in range(width - 2):
            outer = a[x] + a[x + 2] + c[x] + c[x + 2] + np.float32(4) * b[x + 1]
            total += abs(outer - np.float32(2) * (a[x + 1] + b[x] + b[x + 2] + c[x + 1]))
        minimum = min(minimum, float(total) / width * math.sqrt(math.pi / 2) / 6)
    return minimum


@kernel(fastmath=True)
def _blur_plane(
    source: np.ndarray, target: np.ndarray, width: int, taps: np.ndarray, row: np.ndarray
) -> None:
    """Apply a symmetric filter down and across, replicating the border. `row` is scratch space."""
    t0, t1, t2, t3, t4 = taps[0], taps[1], taps[2], taps[3], taps[4]
    last = len(source) - width
    for start in range(0, len(source), width):
        a1, b1 = np.uint64(max(start - width, 0)), np.uint64(min(start + width, last))
        a2, b2 = np.uint64(max(start - 2 * width, 0)), np.uint64(min(start + 2 * width, last))
        a3, b3 = np.uint64(max(start - 3 * width, 0)), np.uint64(min(start + 3 * width, last))
        a4, b4 = np.uint64(max(start - 4 * width, 0)), np.uint64(min(start + 4 * width, last))
        center = np.uint64(start)
        for x in range(width):
            u = np.uint64(x)
            near = t1 * (source[a1 + u] + source[b1 + u]) + t2 * (source[a2 + u] + source[b2 + u])
            far = t3 * (source[a3 + u] + source[b3 + u]) + t4 * (source[a4 + u] + source[b4 + u])
            row[x + _RADIUS] = t0 * source[center + u] + near + far
        for x in range(_RADIUS):
            row[x], row[width + _RADIUS + x] = row[_RADIUS], row[width + _RADIUS - 1]
        for x in range(width):
            near = t1 * (row[x + 3] + row[x + 5]) + t2 * (row[x + 2] + row[x + 6])
            far = t3 * (row[x + 1] + row[x + 7]) + t4 * (row[x] + row[x + 8])
            target[center + np.uint64(x)] = t0 * row[x + 4] + near + far


@kernel(fastmath=True)
def _compute_responses(plane: np.ndarray, width: int, gain: np.float32, responses: np.ndarray) -> None:
    """Compute `gain` × the absolute Hessian determinant. The values at the border are meaningless."""
    above, beside, below, target = plane, plane[width:], plane[2 * width :], responses[width + 1 :]
    for n in range(len(plane) - 2 * width - 2):
        twice = beside[n + 1] + beside[n + 1]
        xx, yy = beside[n] + beside[n + 2] - twice, above[n + 1] + below[n + 1] - twice
        xy = np.float32(0.25) * (above[n] + below[n + 2] - above[n + 2] - below[n])
        target[n] = gain * abs(xx * yy - xy * xy)


@kernel(fastmath=True)
def _mark_maxima(
    finer: np.ndarray,
    middle: np.ndarray,
    coarser: np.ndarray,
    width: int,
    floor: np.float32,
    marks: np.ndarray,
) -> None:
    """Mark the responses above `floor`, their 8 neighbors, and the same pixel at both adjacent scales."""
    above, beside, below = middle, middle[width:], middle[2 * width :]
    before, after, target = finer[width + 1 :], coarser[width + 1 :], marks[width + 1 :]
    for n in range(len(marks) - 2 * width - 2):
        earlier = max(above[n], above[n + 1], above[n + 2], beside[n], before[n], floor)
        later = max(below[n], below[n + 1], below[n + 2], beside[n + 2], after[n])
        target[n] = (beside[n + 1] > earlier) & (beside[n + 1] >= later)


@kernel(inline="always")
def _interpolate_peak(before: float, middle: float, after: float) -> float:
    """Return the offset from `middle` of the vertex of a parabola through three values."""
    # Double precision keeps the denominator from rounding to 0 when the values almost tie.
    return 0.5 * (before - after) / (np.float64(before) + np.float64(after) - 2 * np.float64(middle))


@kernel(fastmath=True)
def _measure_crowding(order: np.ndarray, x: np.ndarray, y: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return 1 plus a weighted count of the keypoints that are near each one and precede it in `order`."""
    density = math.sqrt(CELL_COUNT / (width * height))
    columns, crowding = int(width * density) + 2, np.empty(len(order), np.float32)
    counts = np.zeros(columns * (int(height * density) + 2))
    for n in order:
        u, v = x[n] * density, y[n] * density
        cell, u, v, total = int(v) * columns + int(u), u - int(u), v - int(v), 1.0
        for i in range(2):
            for j in range(2):
                weight, corner = abs(1 - i - v) * abs(1 - j - u), np.uint64(cell + i * columns + j)
                total += 2 * weight * counts[corner]
                counts[corner] += weight
        crowding[n] = total
    return crowding
