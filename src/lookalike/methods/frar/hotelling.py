"""Hotelling's T² between the tiles of two images, region by region, and its F test."""

import numpy as np

from lookalike.jit import kernel
from lookalike.methods.frar.regions import NO_CUTS, apply_cuts


def compute_t_squared(
    x: np.ndarray, others: np.ndarray, ridge: np.ndarray, cuts: np.ndarray = NO_CUTS
) -> np.ndarray:
    """T² between the sample `x` (features × tiles) and each of `others`, which have its shape.

        T² = Σ nx ny / (nx + ny) · (x̄ − ȳ)′ A⁻¹ (x̄ − ȳ)

    The sum is over the regions. A is the covariance within regions, pooled over both images, with
    `ridge` added to its diagonal. For one region this is equation 16; for more it is Hotelling's
    generalized T², in which a region may have fewer tiles than there are features.
    """
    x, others, ridge = (np.require(array, np.float32, ["C", "W"]) for array in (x, others, ridge))
    return _compute_t_squared(x, others, ridge, cuts)


def compute_p_value(
    t2: np.ndarray, features: np.ndarray | int, tiles: int, regions: np.ndarray | int = 1
) -> np.ndarray:
    """The probability of at least `t2` between two samples of `tiles` from one normal population.

    This is McKeon's F approximation. For one region it is the exact test,
    F = T² (nx + ny − p − 1) / ((nx + ny − 2) p), with p and nx + ny − p − 1 degrees of freedom.
    """
    from scipy.special import fdtrc

    p, error_df = features, 2 * (tiles - regions)
    mckeon_b = (error_df + regions - p - 1) * (error_df - 1) / ((error_df - p - 3) * (error_df - p))
    numerator = p * regions
    denominator = 4 + (numerator + 2) / (mckeon_b - 1)
    scale = numerator * (denominator - 2) / (denominator * (error_df - p - 1))
    return fdtrc(numerator, denominator, t2 / error_df / scale)


@kernel(fastmath=True)
def _compute_t_squared(x: np.ndarray, others: np.ndarray, ridge: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    p, size = x.shape
    regions = len(cuts) + 1
    error_df = 2 * (size - regions)
    masks = np.empty((regions, size), np.float32)
    centered = np.empty((p, size), np.float32)
    query_table = np.empty((p, p + regions), np.float32)
    table = np.empty((p, p + regions), np.float32)
    _compute_moments(x, apply_cuts(x, cuts), masks, centered, query_table)
    for j in range(p):
        query_table[j, j] += error_df * ridge[j]
        for r in range(regions):
            query_table[j, p + r] = -query_table[j, p + r]
    result = np.empty(len(others))
    for n in range(len(others)):
        _compute_moments(others[n], apply_cuts(others[n], cuts), masks, centered, table)
        for j in range(p):
            for i in range(p + regions):
                table[j, i] += query_table[j, i]  # scatters add, and means subtract
        result[n] = _sum_quadratic_forms(table) * error_df / 2
    return result


@kernel(fastmath=True)
def _compute_moments(
    x: np.ndarray, labels: np.ndarray, masks: np.ndarray, centered: np.ndarray, table: np.ndarray
) -> None:
    """Fill `table` with the scatter matrix within regions, and then a column √n · mean for each region."""
    p, size = x.shape
    for j in range(p):
        for t in range(size):
            centered[j, t] = x[j, t]
    for r in range(len(masks)):
        member_count = np.float32(0)
        for t in range(size):
            masks[r, t] = labels[t] == r
            member_count += masks[r, t]
        for j in range(p):
            total = np.float32(0)
            for t in range(size):
                total += masks[r, t] * x[j, t]
            mean = total / member_count
            table[j, p + r] = mean * np.sqrt(member_count)
            for t in range(size):
                centered[j, t] -= masks[r, t] * mean
    for j in range(p):
        for i in range(j, p):
            total = np.float32(0)
            for t in range(size):
                total += centered[i, t] * centered[j, t]
            table[j, i] = table[i, j] = total


@kernel(fastmath=True)
def _sum_quadratic_forms(table: np.ndarray) -> float:
    """Σ d′ S⁻¹ d for a table [S | d …], by Gaussian elimination in place. S is positive definite."""
    p, width = table.shape
    total = 0.0
    for j in range(p):
        inverse = np.float32(1) / table[j, j]
        for k in range(p, width):
            total += table[j, k] ** 2 * inverse
        for i in range(j + 1, p):
            factor = table[j, i] * inverse
            for k in range(width):  # full rows vectorize better than the triangle
                table[i, k] -= factor * table[j, k]
    return total
