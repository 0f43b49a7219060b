"""Detection of rescaled copies from the spatial layout of the tiles' mean colors.

Rescaling changes an image's autocorrelations by more than two samples of one texture differ, but it
preserves the mean of each tile.
"""

import numpy as np

from lookalike.methods.frar.features import COLOR, GRID_SIDE, TILE_COUNT, compute_within_tile_variance
from lookalike.ranking.fuzzy_cmeans import compute_squared_distances

_TILE_INDICES = np.arange(TILE_COUNT).reshape(GRID_SIDE, GRID_SIDE)
_DIHEDRAL_PERMUTATIONS = np.array(
    [np.rot90(grid, k).ravel() for grid in (_TILE_INDICES, _TILE_INDICES.T) for k in range(4)]
)
_ORBIT_LABELS = _DIHEDRAL_PERMUTATIONS.min(axis=0)  # equal for the tiles that the permutations exchange
_ORBITS = np.equal.outer(np.unique(_ORBIT_LABELS), _ORBIT_LABELS)
_ORBIT_MEANS = (_ORBITS / _ORBITS.sum(axis=1, keepdims=True)).T.astype(np.float32)


def compute_signature(tiles: np.ndarray) -> np.ndarray:
    """Return ten mean intensities that are invariant to rotations and flips, for looking up copies."""
    return tiles[..., COLOR, :].mean(axis=-2) @ _ORBIT_MEANS


def compute_tolerance(tiles: np.ndarray) -> float:
    """Return the mean squared change in tile colors that rescaling and recompression can cause."""
    return 9 + 0.02 * compute_within_tile_variance(tiles)


def compute_layout_errors(tiles: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the mean squared error in tile colors under the best rotation or flip, for each of `others`.

    It is infinite if the error exceeds the tolerance or the tile colors correlate less than 0.8. A
    uniform image therefore matches none.
    """
    query_colors, target_colors = tiles[COLOR] - 128, others[:, COLOR] - 128
    permuted = query_colors[:, _DIHEDRAL_PERMUTATIONS].swapaxes(0, 1).reshape(len(_DIHEDRAL_PERMUTATIONS), -1)
    distances = compute_squared_distances(target_colors.reshape(-1, query_colors.size), permuted)
    errors = distances.min(axis=1) / query_colors.size
    near = np.flatnonzero(errors <= compute_tolerance(tiles))
    result = np.full(len(others), np.inf)
    if len(near):
        variances = query_colors.var(axis=1).mean() + target_colors[near].var(axis=2).mean(axis=1)
        copies = near[errors[near] + 0.1 < 0.2 * variances]
        result[copies] = errors[copies]
    return result
