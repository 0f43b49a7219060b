"""The full range autoregressive model, and the Bayesian estimates of its parameters.

    X(t) = Σ Γr X(t − r) + ε(t),    Γr = K sin(rθ) cos(rφ) / α^r,    α > 1, 0 < θ < π, 0 < φ < π/2

Equation numbers are those of Giri and Seetharaman, "Color Image Retrieval Based on Full Range
Autoregressive Model with Low-Level Features". Every function works on many series at once.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

LAGS = 8
BETA = NU = DELTA = 1.0  # the prior of equation 8, whose values the paper leaves open
GRID = (8, 12, 6)  # how many values of α, θ and φ the posterior of a tile is summed over
_CHUNK_SIZE = 48  # series at a time, so that their posteriors stay in the processor's cache


class Estimates(NamedTuple):
    """The parameters of the model, one value for each series."""

    k: np.ndarray
    alpha: np.ndarray
    theta: np.ndarray
    phi: np.ndarray


def coefficients(
    k: ArrayLike, alpha: ArrayLike, theta: ArrayLike, phi: ArrayLike, lags: int = LAGS
) -> np.ndarray:
    """Γ1, Γ2, … along a new last axis (equation 2)."""
    k, alpha, theta, phi = (np.asarray(value)[..., None] for value in (k, alpha, theta, phi))
    r = np.arange(1, lags + 1, dtype=np.float32)
    return k * np.sin(r * theta) * np.cos(r * phi) / alpha**r


def compute_lag_products(series: np.ndarray, lags: int = LAGS) -> np.ndarray:
    """Σ X(t) X(t − r) for r = 0 to `lags`, along the last axis of series whose mean is removed.

    With X taken as 0 outside the series, Trs of equation 5 is the product at lag |r − s|.
    """
    length = series.shape[-1]
    pairs = ((series[..., r:], series[..., : max(length - r, 0)]) for r in range(lags + 1))
    return np.stack([np.vecdot(*pair) for pair in pairs], axis=-1)


def fit(series: ArrayLike) -> Estimates:
    """Estimates for a series, or for each row of a table. A longer series gets a finer grid."""
    rows = np.atleast_2d(np.asarray(series, np.float64))
    count = rows.shape[1]
    refinement = min(max(round((count / 256) ** 0.5), 1), 6)
    grid = GRID[0] * refinement, GRID[1] * refinement, GRID[2] * refinement
    return estimate_parameters(compute_lag_products(rows - rows.mean(axis=1, keepdims=True)), count, grid)


def estimate_parameters(products: np.ndarray, count: int, grid: tuple[int, int, int] = GRID) -> Estimates:
    """The posterior means of equation 15, from the lag `products` of each series of `count` values.

    First α; then θ and φ given α; then K given all three, which is b / a of equation 12.
    """
    products = (products / (products[:, :1] + 2 * NU)).astype(np.float32)  # now T00 + 2ν is 1
    lags = products.shape[1] - 1
    points = _build_grid(grid, lags)
    r = np.arange(1, lags + 1)

    marginal = np.empty((len(products), len(points.alpha)), np.float32)
    for start in range(0, len(products), _CHUNK_SIZE):
        chunk = products[start : start + _CHUNK_SIZE]
        density = _compute_posterior(chunk @ points.quadratic, chunk[:, 1:] @ points.linear, count)
        density = density.reshape(len(chunk), -1, len(points.theta))
        marginal[start : start + _CHUNK_SIZE] = np.einsum("nag->na", density)
    alpha = marginal @ points.alpha / marginal.sum(axis=1)

    decay = alpha[:, None] ** -r.astype(np.float32)
    t0r = products[:, 1:] * decay
    trs = products[:, abs(r[:, None] - r)] * decay[:, :, None] * decay[:, None, :]
    density = _compute_posterior(trs.reshape(len(trs), -1) @ points.wave_pairs, t0r @ points.waves, count)
    theta, phi = (density @ angle / density.sum(axis=1) for angle in (points.theta, points.phi))

    wave = coefficients(np.float32(1), np.float32(1), theta, phi, lags)
    a = np.vecdot(wave, np.vecdot(trs, wave[:, None]))
    return Estimates(np.vecdot(wave, t0r) / np.maximum(a, 1e-12), alpha, theta, phi)


def _compute_posterior(a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    """C^−d (a / C)^−½ of equation 14, scaled to a peak of 1 in each row. It overwrites `a` and `b`."""
    np.maximum(a, 1e-12, out=a)  # for a constant series, the posterior equals the prior
    b *= b
    b /= a
    c = np.maximum(np.subtract(1, b, out=b), 1e-6, out=b)
    log = np.log(c, out=c)
    log *= -(count / 2 + DELTA - 0.5)
    log -= 0.5 * np.log(a, out=a)
    log -= log.max(axis=1, keepdims=True)
    return np.exp(np.maximum(log, -40, out=log), out=log)  # the floor avoids slow subnormal numbers


class _ParameterGrid(NamedTuple):
    """A grid over the parameters, and what equation 12 needs at each of its points (the last axis)."""

    alpha: np.ndarray
    theta: np.ndarray  # with `phi`, every pair of the two angles
    phi: np.ndarray
    waves: np.ndarray  # sin(rθ) cos(rφ)
    wave_pairs: np.ndarray  # their products for each r and s
    linear: np.ndarray  # Sr at each α and pair of angles: b = products[1:] @ linear
    quadratic: np.ndarray  # Σ Sr Ss over |r − s| = lag: a = products @ quadratic


@cache
def _build_grid(grid: tuple[int, int, int], lags: int) -> _ParameterGrid:
    """Place the grid points at uniform quantiles of the prior, so that the posterior needs no prior term."""
    u, v, w = ((np.arange(n) + 0.5) / n for n in grid)
    alpha = 1 - np.log1p(-u) / BETA
    theta, phi = (angle.ravel() for angle in np.meshgrid(v * np.pi, w * np.pi / 2))
    waves = coefficients(1, 1, theta, phi, lags).T
    wave_pairs = (waves[:, None] * waves).reshape(lags * lags, -1)
    s = coefficients(1, alpha[:, None], theta, phi, lags).reshape(-1, lags)
    quadratic = compute_lag_products(s, lags) * np.r_[1, np.full(lags, 2)]
    tables = (alpha, theta, phi, waves, wave_pairs, s.T, quadratic.T)
    return _ParameterGrid(*(np.ascontiguousarray(table, np.float32) for table in tables))
