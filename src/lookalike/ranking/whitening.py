"""Unsupervised discriminative whitening, with nearest neighbors as the matching pairs."""

import numpy as np

from lookalike.ranking.dense_scan import normalize_rows
from lookalike.ranking.nearest_neighbors import find_neighbors

PAIRS_PER_VECTOR = 3
RIDGE = 0.3
MIN_SAMPLE_SIZE = 100
"""With fewer vectors, neighbors are rarely true matches, and a larger ridge weakens the whitening."""
VARIANCE_EXPONENT = 0.1


def fit_whitening(centered: np.ndarray, width: int) -> np.ndarray:
    """Return a matrix that projects the `centered` vectors to `width` discriminative components.

    This is linear discriminant analysis with neighbor pairs as classes. It whitens the scatter within
    pairs, keeps the directions of largest remaining variance, and divides each by its variance to the
    power `VARIANCE_EXPONENT`. Closer pairs have more weight, so that a minority with fine differences,
    such as textures among photos, keeps the directions that it needs.
    """
    count, dimension = centered.shape
    if count <= 2 * PAIRS_PER_VECTOR:
        return np.eye(dimension, width, dtype=np.float32)
    scaled = normalize_rows(centered * _regularize_variances(centered.var(axis=0)) ** -0.2)
    neighbors, cosines = find_neighbors(scaled, PAIRS_PER_VECTOR)
    weights = (1.1 - cosines.mean(axis=1, keepdims=True)) ** -0.5
    pair_scatter = np.zeros((dimension, dimension))
    for indices in neighbors.T:
        differences = (centered - centered[indices]) * weights
        pair_scatter += differences.T @ differences
    pair_scatter /= max(np.trace(pair_scatter) / dimension, 1e-12)
    ridge = RIDGE + (MIN_SAMPLE_SIZE / count) ** 2
    whitening = np.linalg.inv(np.linalg.cholesky(pair_scatter + ridge * np.eye(dimension))).T
    weighted = centered * weights
    variances, axes = np.linalg.eigh(whitening.T @ (weighted.T @ weighted) @ whitening)
    scales = _regularize_variances(variances[::-1][:width]) ** -VARIANCE_EXPONENT
    return (whitening @ axes[:, ::-1][:, :width] * scales).astype(np.float32)


def _regularize_variances(variances: np.ndarray) -> np.ndarray:
    """Add a floor to `variances`, so that division by them is safe for rank-deficient data."""
    return variances + 0.01 * variances.mean() + 1e-12
