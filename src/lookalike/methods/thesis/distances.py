"""The distances of the thesis's chapter 2, from one query to many rows.

A descriptor is one or more blocks of equal length, each a distribution. A distance is taken on each
block, and the results are added with the blocks' weights.
"""

import numpy as np

from lookalike.jit import kernel, make_read_only_view

METRICS = ("chi2", "minkowski", "euclidean", "manhattan", "intersection", "mahalanobis", "kl", "jeffrey")
SMOOTHING = 1e-6  # added to every bin before a Kullback-Leibler divergence, which an empty bin makes infinite
RIDGE = 1e-3  # fraction of the mean variance added to each; the covariance of distributions is singular
_EPSILON = np.float32(1e-30)
_CHUNK_SIZE = 1 << 16  # elements per chunk, so that temporary arrays stay in the processor's cache


def compute_distances(
    metric: str,
    query: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    p: float = 2,
    whitening: np.ndarray | None = None,
) -> np.ndarray:
    """Compute the float32 distance from `query` to each row, with one block for each of the `weights`.

    `p` is the order of the Minkowski distance. The Mahalanobis distance needs the result of
    `fit_block_whitening` as `whitening`.
    """
    query = np.array(query, np.float32)
    if rows.shape[1:] != query.shape:
        raise ValueError(f"a descriptor of shape {query.shape} cannot be compared with rows of {rows.shape}")
    result = np.empty(len(rows), np.float32)
    if metric == "chi2":
        half_weights = (weights / 2).astype(np.float32).repeat(len(query) // len(weights))
        _compute_chi2(query, make_read_only_view(rows), half_weights, result)
        return result
    if metric == "euclidean":  # the usual choice for a user's long vectors
        _compute_euclidean(query, make_read_only_view(rows), weights, result)
        return result
    blocks = query.reshape(len(weights), -1)
    step = max(1, _CHUNK_SIZE // len(query))
    for start in range(0, len(rows), step):
        others = rows[start : start + step].reshape(-1, *blocks.shape)
        block_distances = _compute_block_distances(metric, blocks, others, p, whitening)
        result[start : start + step] = (np.maximum(block_distances, 0) * weights).sum(axis=1)
    return result


@kernel(fastmath=True)
def _compute_chi2(query: np.ndarray, rows: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    """Σ w (a − b)² / (a + b): eq 4.1, with its half in the weights. Bins that both lack add nothing."""
    for i in range(len(rows)):
        total = np.float32(0)
        for j in range(len(query)):
            difference = query[j] - rows[i, j]
            total += weights[j] * difference * difference / max(query[j] + rows[i, j], _EPSILON)
        result[i] = total


@kernel(fastmath=True)
def _compute_euclidean(query: np.ndarray, rows: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    bins = len(query) // len(weights)
    for i in range(len(rows)):
        result[i] = 0
        for block in range(len(weights)):
            a, b, total = query[block * bins :], rows[i, block * bins :], np.float32(0)
            for j in range(bins):
                total += (a[j] - b[j]) * (a[j] - b[j])
            result[i] += weights[block] * np.sqrt(total)


def _compute_block_distances(
    metric: str, a: np.ndarray, b: np.ndarray, p: float, whitening: np.ndarray | None
) -> np.ndarray:
    """Distances of shape (rows, blocks) from `a` (blocks, bins) to `b` (rows, blocks, bins)."""
    match metric:
        case "manhattan":
            return np.abs(a - b).sum(axis=-1)
        case "minkowski":  # eq 2.1; scaled by the largest difference, so that a high power does not underflow
            differences = np.abs(a - b)
            largest = np.maximum(differences.max(axis=-1), _EPSILON)
            return largest * ((differences / largest[..., None]) ** p).sum(axis=-1) ** (1 / p)
        case "intersection":  # eq 2.2
            return 1 - np.minimum(a, b).sum(axis=-1) / np.maximum(b.sum(axis=-1), _EPSILON)
        case "mahalanobis" if whitening is not None:  # eq 2.3
            return np.linalg.norm((a - b).swapaxes(0, 1) @ whitening, axis=-1).T
        case "kl":  # eq 2.4
            a, b = ((x + SMOOTHING) / (1 + SMOOTHING * a.shape[-1]) for x in (a, b))
            return (a * np.log(a / b)).sum(axis=-1)
        case "jeffrey":  # named in the thesis with no formula: each side's divergence from the mean
            mean = (a + b) / 2 + _EPSILON
            return (a * np.log((a + _EPSILON) / mean) + b * np.log((b + _EPSILON) / mean)).sum(axis=-1)
    raise ValueError(f"cannot compute the metric {metric!r}")


def fit_block_whitening(sample: np.ndarray, blocks: int) -> np.ndarray:
    """For each block, a matrix W with W Wᵀ = (C + ridge)⁻¹, where C is the covariance of the sample."""
    parts = np.asarray(sample, np.float64).reshape(len(sample), blocks, -1).swapaxes(0, 1)
    centered = parts - parts.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(centered.swapaxes(1, 2) @ centered / max(1, len(sample) - 1))
    variances += RIDGE * variances.mean(axis=1, keepdims=True) + 1e-12
    return (axes / np.sqrt(variances)[:, None, :]).astype(np.float32)
