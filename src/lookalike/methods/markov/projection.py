"""Projection of a descriptor's histogram bins to a short vector, fitted to the collection."""

from functools import reduce

import numpy as np

from lookalike.jit import kernel, make_read_only_view
from lookalike.methods.base import State
from lookalike.methods.markov.blocks import STARTS, WEIGHTS
from lookalike.ranking.dense_scan import normalize_rows
from lookalike.ranking.whitening import fit_whitening

WIDTH = 112  # components in a search row
COMPONENTS = 192  # principal components, from which `fit_whitening` derives `WIDTH`
_BATCH_SIZE = 512  # descriptors converted to float32 at a time


def fit_projection(bins: np.ndarray) -> State:
    """Fit the center and the basis that `project_histograms` uses, to rows of histogram `bins`.

    The principal components come from one subspace iteration, seeded with some of the descriptors. More
    iterations do not improve retrieval.
    """
    count = len(bins)
    # The mean is shrunk slightly, or the only image of a collection would project to zero.
    center = (bins.sum(axis=0, dtype=np.int32) / (count + 0.5 / count)).astype(np.float32)
    batches = [slice(start, start + _BATCH_SIZE) for start in range(0, count, _BATCH_SIZE)]

    def load_batch(batch: slice | np.ndarray) -> np.ndarray:
        return _center_histograms(bins[batch], center)

    if count <= COMPONENTS:
        coefficients = np.eye(count, COMPONENTS, dtype=np.float32)
    else:
        seeds = load_batch(np.arange(COMPONENTS) * count // COMPONENTS).T
        coefficients = _orthonormalize_columns(
            np.concatenate([load_batch(batch) @ seeds for batch in batches])
        )
    axes = _orthonormalize_columns(
        reduce(np.add, (load_batch(batch).T @ coefficients[batch] for batch in batches))
    )
    components = np.concatenate([load_batch(batch) @ axes for batch in batches])
    rotation = np.linalg.eigh(components.T @ components)[1][:, ::-1]
    basis = axes @ (rotation @ fit_whitening(components @ rotation, WIDTH))
    # As float32 it would be half of a small index. Projections are normalized, so its scale is free.
    return {"centre": center, "basis": np.rint(basis * (127 / (abs(basis).max() or 1))).astype(np.int8)}


def project_histograms(bins: np.ndarray, state: State) -> np.ndarray:
    """Return a unit vector for each row of `bins`."""
    return normalize_rows(_center_histograms(bins, state["centre"]) @ state["basis"])


def _center_histograms(bins: np.ndarray, center: np.ndarray) -> np.ndarray:
    return _normalize_blocks(make_read_only_view(bins), make_read_only_view(center), STARTS, WEIGHTS)


def _orthonormalize_columns(columns: np.ndarray) -> np.ndarray:
    """Return orthonormal columns with the span of `columns`. Those beyond its rank are zero."""
    precise = columns.astype(np.float64)
    eigenvalues, rotation = np.linalg.eigh(precise.T @ precise)
    scales = np.where(eigenvalues > 1e-10 * eigenvalues[-1], eigenvalues, np.inf) ** -0.5
    return columns @ (rotation * scales).astype(np.float32)


@kernel(fastmath=True)
def _normalize_blocks(
    bins: np.ndarray, center: np.ndarray, starts: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Subtract `center`, and scale each histogram's squared norm to its weight.

    A regularizer keeps the norm small for a histogram near the center, such as color among gray images.
    """
    normalized = np.empty(bins.shape, np.float32)
    for image in range(len(bins)):
        for block in range(len(weights)):
            part = slice(starts[block], starts[block + 1])
            source, block_center, out = bins[image, part], center[part], normalized[image, part]
            squared_norm = np.float32(0.1 * len(out))
            for i in range(len(out)):
                out[i] = np.float32(source[i]) - block_center[i]
                squared_norm += out[i] * out[i]
            scale = np.sqrt(weights[block] / squared_norm)
            for i in range(len(out)):
                out[i] *= scale
    return normalized
