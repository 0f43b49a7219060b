"""Shared kernels: bilinear interpolation, and weighted least squares for a few unknowns."""

import numpy as np

from lookalike.jit import kernel


@kernel(fastmath=True, inline="always")
def sample_bilinear(image: np.ndarray, x: float, y: float) -> float:
    """Interpolate at a point that has a pixel to its right and below."""
    i, j, one = np.uint32(y), np.uint32(x), np.uint32(1)  # unsigned indices need no wraparound check
    upper = (j + 1 - x) * image[i, j] + (x - j) * image[i, j + one]
    lower = (j + 1 - x) * image[i + one, j] + (x - j) * image[i + one, j + one]
    return upper + (y - i) * (lower - upper)


@kernel(fastmath=True)
def solve_ridge(terms: np.ndarray, weights: np.ndarray, damping: np.ndarray) -> np.ndarray:
    """Return the weighted ridge regression of the last row of `terms` on the others, with penalty `damping`.

    Only as many columns count as there are weights. A sample is a column, so that the sums vectorize.
    """
    size = len(terms) - 1
    system, weighted = np.empty((size, size + 1)), np.empty_like(weights)
    for i in range(size):
        for n in range(len(weights)):
            weighted[n] = weights[n] * terms[i, n]
        for j in range(i, size + 1):
            total, term = 0.0, terms[j]
            for n in range(len(weights)):
                total += weighted[n] * term[n]
            system[i, j] = total
            if j < size:
                system[j, i] = total
        system[i, i] += damping[i]
    for i in range(size):  # positive definite, so elimination needs no pivoting
        for j in range(size):
            if j != i:
                factor = system[j, i] / system[i, i]
                for k in range(size + 1):
                    system[j, k] -= factor * system[i, k]
    factors = np.empty(size)
    for i in range(size):
        factors[i] = system[i, size] / system[i, i]
    return factors
