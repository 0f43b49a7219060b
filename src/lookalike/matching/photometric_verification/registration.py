"""Bring two images to one resolution, and refine their alignment to a fraction of a pixel.

Gauss-Newton steps on an affine map, a gain and an offset (Lucas and Kanade 1981), from coarse to fine.
Only the steepest pixel of each cell of a grid counts, and those that fit badly count little.
"""

import math

import cv2
import numpy as np

from lookalike.jit import kernel
from lookalike.matching.alignment import Alignment
from lookalike.matching.photometric_verification.fitting import sample_bilinear, solve_ridge

COARSEST_SIZE = 100  # maximum pixels on the long side at the first level
CELL_COUNT = 700  # sample points, ample for eight parameters
MIN_INLIER_FRACTION = 0.5  # of the points, at a coarse level
MAX_CORRECTION = 0.25  # of a linear coefficient; a larger step has left the basin of the guess
MIN_LEVEL_SIZE = 24  # pixels on the short side from which a level is halved again
MIN_POINT_COUNT = 12  # with fewer the fit is underdetermined, and the guess stands
MIN_SQUARED_GRADIENT = 4  # squared gray levels over two pixels; less is rounding error
SQUARED_NOISE = 30  # squared gray levels of residual that are no evidence of displacement
MAX_STEPS, CONVERGED_STEP = 14, 0.03  # iterations per level, and pixels of displacement that end them


def compute_common_sizes(first: np.ndarray, second: np.ndarray, m: Alignment) -> tuple[tuple[int, int], ...]:
    """Return for each image the width and height at which both have the coarser resolution."""
    (h1, w1), (h2, w2) = first.shape[:2], second.shape[:2]
    x_scale, y_scale = math.hypot(m[0] * w1, m[3] * h1) / w2, math.hypot(m[1] * w1, m[4] * h1) / h2
    inverse = (1 / x_scale, 1 / y_scale)[:: 1 if abs(m[0] * m[4]) >= abs(m[1] * m[3]) else -1]
    w1, h1, w2, h2 = (
        side if scale > 1 - min(1 / side, 0.01) / 2 else max(round(side * scale), 1)
        for side, scale in zip((w1, h1, w2, h2), (*inverse, x_scale, y_scale), strict=True)
    )
    return (w1, h1), (w2, h2)


def convert_to_pixel_matrix(matrix: Alignment, first: tuple[int, ...], second: tuple[int, ...]) -> np.ndarray:
    """Return the 2 × 3 matrix between pixel centers, for arrays of these shapes."""
    (h1, w1), (h2, w2) = first[:2], second[:2]
    a, b, d, e = matrix[0] * w1 / w2, matrix[1] * w1 / h2, matrix[3] * h1 / w2, matrix[4] * h1 / h2
    return np.array([[a, b, matrix[2] * w1 + (a + b - 1) / 2], [d, e, matrix[5] * h1 + (d + e - 1) / 2]])


def estimate_alignment(first: np.ndarray, second: np.ndarray, guess: Alignment) -> Alignment | None:
    """Return the alignment of two gray images of similar scale, or None if they do not match."""
    levels = [(first, second)]
    one, other = first, second
    while max(other.shape) > COARSEST_SIZE and min(*one.shape, *other.shape) >= MIN_LEVEL_SIZE:
        one, other = cv2.pyrDown(one), cv2.pyrDown(other)
        levels.append((one, other))
    start = convert_to_pixel_matrix(guess, first.shape, second.shape)
    matrix = start.copy()
    for depth in reversed(range(len(levels))):
        if depth % 2 and depth != len(levels) - 1:
            continue
        matrix[:, 2] /= 2**depth
        one, other = (cv2.GaussianBlur(image, (3, 3), 0) for image in levels[depth])
        inlier_fraction = _refine_alignment(one, other, matrix)
        matrix[:, 2] *= 2**depth
        if depth and inlier_fraction < MIN_INLIER_FRACTION:
            return None
    if not np.abs(matrix - start)[:, :2].max() < MAX_CORRECTION:
        return None
    (a, b, c), (d, e, f) = matrix.tolist()
    (h1, w1), (h2, w2) = first.shape, second.shape
    c, f = c - (a + b - 1) / 2, f - (d + e - 1) / 2
    return a * w2 / w1, b * h2 / w1, c / w1, d * w2 / h1, e * h2 / h1, f / h1


@kernel()
def _select_gradient_points(image: np.ndarray) -> np.ndarray:
    """Return x, y, value and gradient of the steepest pixel in each cell."""
    height, width = image.shape
    cell = max(int(math.sqrt(image.size / CELL_COUNT)), 1)
    stride = 1 + cell // 6
    points = np.empty(((height // cell + 1) * (width // cell + 1), 5))
    count = 0
    for top in range(2, height - 2, cell):
        for left in range(2, width - 2, cell):
            max_gradient, side = 0, (top // cell + left // cell) % 2 * 2 - 1  # sample both sides of strokes
            for y in range(top, min(top + cell, height - 2), stride):
                for x in range(left, min(left + cell, width - 2), stride):
                    dx = np.int64(image[y, x + 1]) - np.int64(image[y, x - 1])
                    dy = np.int64(image[y + 1, x]) - np.int64(image[y - 1, x])
                    if dx * dx + dy * dy > max_gradient and side * (dx + dy) >= 0:
                        max_gradient = int(dx * dx + dy * dy)
                        points[count, 0], points[count, 1], points[count, 2] = x, y, image[y, x]
                        points[count, 3], points[count, 4] = dx / 2, dy / 2
            count += max_gradient > MIN_SQUARED_GRADIENT
    return points[:count]


@kernel(fastmath=True)
def _refine_alignment(first: np.ndarray, second: np.ndarray, matrix: np.ndarray) -> float:
    """Refine `matrix` in place. Return the fraction of points that it brings within about a pixel."""
    points = _select_gradient_points(second)
    height, width = second.shape
    terms, weights, damping = np.empty((9, len(points))), np.empty(len(points)), np.full(8, 0.02)
    for n in range(len(points)):
        u, v, dx, dy = points[n, 0] / width - 0.5, points[n, 1] / height - 0.5, points[n, 3], points[n, 4]
        terms[0, n], terms[1, n], terms[2, n] = dx * u, dx * v, dx
        terms[3, n], terms[4, n], terms[5, n], terms[7, n] = dy * u, dy * v, dy, 1
    right, bottom = first.shape[1] - 2.0, first.shape[0] - 2.0
    gain, offset, tolerance, inlier_fraction = 1.0, 0.0, 3.0, 1.0
    for step in range(MAX_STEPS):
        (a, b, c), (d, e, f) = matrix[0], matrix[1]
        used_count = inlier_count = 0
        for n in range(len(points)):
            x, y = a * points[n, 0] + b * points[n, 1] + c, d * points[n, 0] + e * points[n, 1] + f
            in_bounds = 1 <= x < right and 1 <= y < bottom
            value = sample_bilinear(first, x, y) - 128 if in_bounds else 0.0
            terms[6, n], terms[8, n] = value, points[n, 2] - 128 - gain * value - offset
            weights[n] = in_bounds
            used_count += in_bounds
        if used_count < MIN_POINT_COUNT:
            return 1.0
        for n in range(len(points)):
            error, scale = terms[8, n] ** 2, terms[2, n] ** 2 + terms[5, n] ** 2 + SQUARED_NOISE
            inlier_count += (error < scale) & (weights[n] > 0)
            weights[n] *= scale / (scale + error / tolerance**2) ** 2
        inlier_fraction = inlier_count / used_count
        p = solve_ridge(terms, weights, damping)
        gain, offset, tolerance = gain + p[6], offset + p[7], max(tolerance / 2.5, 0.3)
        for i in range(2):
            x_factor, y_factor = matrix[i, 0], matrix[i, 1]
            x_step, y_step = x_factor * p[0] + y_factor * p[3], x_factor * p[1] + y_factor * p[4]
            matrix[i, 0], matrix[i, 1] = x_factor + x_step / width, y_factor + y_step / height
            matrix[i, 2] += x_factor * p[2] + y_factor * p[5] - (x_step + y_step) / 2
        displacement = max(abs(p[2]) + (abs(p[0]) + abs(p[1])) / 2, abs(p[5]) + (abs(p[3]) + abs(p[4])) / 2)
        if step >= 2 and displacement < CONVERGED_STEP:
            break
    return inlier_fraction
