"""Fit an affine map to the matched keypoints of two images, mirrored or not.

One match implies a rotation, a scale and a shift. The hypotheses with the most support nearby are refined
by weighted least squares under a shrinking tolerance, as in locally optimized RANSAC, but without sampling.
"""

import numpy as np

from lookalike.features.keypoints import ANGLE_STEPS, MIRROR_MASK, POSITION_STEPS, SCALE_STEPS
from lookalike.jit import kernel
from lookalike.matching.descriptor_matching import match_codes

MAX_HYPOTHESES = 200  # evenly spaced matches that are scored
REFINED_HYPOTHESES = 6
POSE_TOLERANCE = 0.45  # relative error of a match's rotation and scale, as one complex factor
POSE_SLOPE = 0.35  # added to that, per unit of the slope tolerance, while the map is uncertain
BASE_TOLERANCE = 1.0  # pixels of the coarser image by which an inlier may be displaced
SIGMA_TOLERANCE = 0.5  # added to that, per sigma of the keypoint
SLOPE_TOLERANCES = (0.35, 0.2, 0.1, 0.05, 0.03)  # added in each round, per distance from the inliers' center
MAX_ANISOTROPY = 2.5  # ratio of the map's singular values; descriptors do not survive more
RIDGE = 3  # inliers' worth of weight with which a fit keeps the previous map, if they are collinear

type Affine = tuple[float, float, float, float, float, float]

# The rows of a table of matches. A vector is a keypoint's direction times its sigma.
_X, _Y, _VECTOR_X, _VECTOR_Y, _SECOND, _RADIUS = 0, 1, 2, 3, 4, 8
_INITIAL_POSE_TOLERANCE = POSE_TOLERANCE + POSE_SLOPE * SLOPE_TOLERANCES[0]
_SIGMAS = (2 ** (np.arange(256) / SCALE_STEPS)).astype(np.float32)
_COSINES = np.cos(np.arange(ANGLE_STEPS) * 2 * np.pi / ANGLE_STEPS).astype(np.float32)


@kernel()
def find_inliers(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, Affine]:
    """Match two arrays of keypoints.

    Return the inliers as rows of an index into each, and the map (a, b, c, d, e, f) that takes the pixel
    (x, y) of the second image to (ax + by + c, dx + ey + f) in the first.
    """
    first_codes, second_codes = np.empty(len(first), np.uint64), np.empty(len(second), np.uint64)
    for i in range(len(first)):
        first_codes[i] = first[i].code
    inliers, transform = np.empty((0, 2), np.int32), (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
    for sign in 1, -1:
        for j in range(len(second)):
            second_codes[j] = second[j].code ^ (MIRROR_MASK if sign < 0 else np.uint64(0))
        pairs = match_codes(first_codes, second_codes)
        if len(pairs) <= max(len(inliers), 2):
            continue
        table = _tabulate_matches(first, second, pairs, sign)
        supports, weights = _measure_support(table), np.empty(len(pairs), np.float32)
        for _ in range(REFINED_HYPOTHESES):
            seed = np.int64(0)  # A literal would make Numba compile `_refine_hypothesis` twice.
            for n in range(len(pairs)):
                seed = np.int64(n) if supports[n] > supports[seed] else seed
            if supports[seed] <= 0:
                break
            count, (a, b, c, d, e, f) = _refine_hypothesis(table, seed, weights)
            supports[seed] = 0
            for n in range(len(pairs)):
                supports[n] *= weights[n] == 0
            if count > len(inliers):
                inliers, transform = np.empty((count, 2), np.int32), (a, sign * b, c, d, sign * e, f)
                count = 0
                for n in range(len(pairs)):
                    if weights[n]:
                        inliers[count, 0], inliers[count, 1] = pairs[n, 0], pairs[n, 1]
                        count += 1
        if 2 * len(inliers) > min(len(first), len(second)):
            break
    return inliers, transform


@kernel(fastmath=True)
def _tabulate_matches(first: np.ndarray, second: np.ndarray, pairs: np.ndarray, sign: int) -> np.ndarray:
    """Return a column for each match. The second image's y is multiplied by `sign`."""
    table = np.empty((_RADIUS + 1, len(pairs)), np.float32)
    for n in range(len(pairs)):
        p, q = first[pairs[n, 0]], second[pairs[n, 1]]
        for row, point, y_sign in (0, p, 1), (_SECOND, q, sign):
            sigma, sine = _SIGMAS[point.scale], _COSINES[np.int64(point.angle) - ANGLE_STEPS // 4]
            table[row + _X, n], table[row + _Y, n] = (
                point.x / POSITION_STEPS,
                y_sign * point.y / POSITION_STEPS,
            )
            table[row + _VECTOR_X, n] = sigma * _COSINES[point.angle]
            table[row + _VECTOR_Y, n] = sigma * sine * y_sign
        sigma = _SIGMAS[p.scale]
        table[_RADIUS, n] = BASE_TOLERANCE * max(1, sigma / _SIGMAS[q.scale]) + SIGMA_TOLERANCE * sigma
    return table


@kernel(inline="always")
def _compute_factor(table: np.ndarray, n: int | np.int64) -> tuple[np.float32, np.float32]:
    """Return the ratio of a match's vectors, as the real and imaginary part of a complex number."""
    x, y = table[_VECTOR_X, n], table[_VECTOR_Y, n]
    u, v = table[_SECOND + _VECTOR_X, n], table[_SECOND + _VECTOR_Y, n]
    return (x * u + y * v) / (u * u + v * v), (y * u - x * v) / (u * u + v * v)


@kernel(fastmath=True)
def _measure_support(table: np.ndarray) -> np.ndarray:
    """Count the matches that agree with each hypothesis. Distant ones count less: more do so by chance."""
    count = table.shape[1]
    supports, reals, imaginaries = (
        np.zeros(count, np.float32),
        np.empty(count, np.float32),
        np.empty(count, np.float32),
    )
    for n in range(count):
        reals[n], imaginaries[n] = _compute_factor(table, n)
    for seed in range(0, count, count // MAX_HYPOTHESES + 1):
        real, imaginary, total = reals[seed], imaginaries[seed], np.float32(0)
        max_pose_error = np.float32(_INITIAL_POSE_TOLERANCE**2) * (real * real + imaginary * imaginary)
        for n in range(count):
            x, y = table[_X, n] - table[_X, seed], table[_Y, n] - table[_Y, seed]
            u = table[_SECOND + _X, n] - table[_SECOND + _X, seed]
            v = table[_SECOND + _Y, n] - table[_SECOND + _Y, seed]
            error = (real * u - imaginary * v - x) ** 2 + (imaginary * u + real * v - y) ** 2
            base = table[_RADIUS, n] ** 2
            tolerance = base + np.float32(SLOPE_TOLERANCES[0] ** 2) * (x * x + y * y)
            pose_error = (reals[n] - real) ** 2 + (imaginaries[n] - imaginary) ** 2
            weight = np.sqrt(np.sqrt(base / tolerance))
            total += (
                weight if (error < tolerance) & (pose_error < max_pose_error) & (n != seed) else np.float32(0)
            )
        supports[seed] = total
    return supports


@kernel(fastmath=True)
def _refine_hypothesis(table: np.ndarray, seed: np.int64, weights: np.ndarray) -> tuple[int, Affine]:
    """Grow the hypothesis of match `seed`. Return the inlier count and the map; outliers get weight 0."""
    real, imaginary = _compute_factor(table, seed)
    a, b, d, e = float(real), float(-imaginary), float(imaginary), float(real)
    x0, y0 = float(table[_X, seed]), float(table[_Y, seed])
    u0, v0 = float(table[_SECOND + _X, seed]), float(table[_SECOND + _Y, seed])
    count = 0
    for slope in SLOPE_TOLERANCES:
        total = sx = sy = su = sv = uu = uv = vv = xu = xv = yu = yv = 0.0
        count, pose_tolerance = 0, (POSE_TOLERANCE + POSE_SLOPE * slope) ** 2 * (a * e - b * d)
        for n in range(len(weights)):
            weights[n] = 0
            x, y = table[_X, n] - x0, table[_Y, n] - y0
            u, v = table[_SECOND + _X, n] - u0, table[_SECOND + _Y, n] - v0
            tolerance = table[_RADIUS, n] ** 2 + slope * slope * (x * x + y * y)
            if (a * u + b * v - x) ** 2 + (d * u + e * v - y) ** 2 >= tolerance:
                continue
            # A gradient is mapped by the inverse transpose; the cofactor matrix also scales it like sigma.
            p, q = table[_SECOND + _VECTOR_X, n], table[_SECOND + _VECTOR_Y, n]
            pose_error = (e * p - d * q - table[_VECTOR_X, n]) ** 2 + (
                a * q - b * p - table[_VECTOR_Y, n]
            ) ** 2
            if pose_error >= pose_tolerance * (p * p + q * q):
                continue
            weights[n] = w = 1 / tolerance
            count, total, sx, sy, su, sv = (
                count + 1,
                total + w,
                sx + w * x,
                sy + w * y,
                su + w * u,
                sv + w * v,
            )
            uu, uv, vv = uu + w * u * u, uv + w * u * v, vv + w * v * v
            xu, xv, yu, yv = xu + w * x * u, xv + w * x * v, yu + w * y * u, yv + w * y * v
        if count < 3:
            return 0, (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
        sx, sy, su, sv, ridge = sx / total, sy / total, su / total, sv / total, RIDGE / (a * e - b * d)
        uu, uv, vv = uu - total * su * su + ridge, uv - total * su * sv, vv - total * sv * sv + ridge
        xu, xv = xu - total * sx * su + ridge * a, xv - total * sx * sv + ridge * b
        yu, yv = yu - total * sy * su + ridge * d, yv - total * sy * sv + ridge * e
        inverse = 1 / (uu * vv - uv * uv)
        a, b = (xu * vv - xv * uv) * inverse, (xv * uu - xu * uv) * inverse
        d, e = (yu * vv - yv * uv) * inverse, (yv * uu - yu * uv) * inverse
        x0, y0, u0, v0 = x0 + sx, y0 + sy, u0 + su, v0 + sv
        if a * a + b * b + d * d + e * e >= (MAX_ANISOTROPY + 1 / MAX_ANISOTROPY) * (a * e - b * d):
            return 0, (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
    return count, (a, b, x0 - a * u0 - b * v0, d, e, y0 - d * u0 - e * v0)
