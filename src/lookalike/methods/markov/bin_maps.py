"""Bin maps: arrays in the shape of the raw counts, with the histogram bin of each count, or -1 to drop it.

Counts that a horizontal flip exchanges share a bin, which makes the histograms invariant to it.
"""

import numpy as np


def renumber_bins(labels: np.ndarray) -> np.ndarray:
    """Renumber the bins consecutively from 0. Negative labels become -1."""
    used = np.bincount(labels[labels >= 0]) > 0
    return np.where(labels < 0, -1, np.cumsum(used)[labels] - 1)


def combine_bins(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the bin map for pairs of states, from the bin map of each state."""
    return first[:, None] * (second.max() + 1) + second


def merge_symmetric_bins(states: np.ndarray) -> np.ndarray:
    """Return the bin map in which the transitions i → j and j → i share a bin."""
    ordered = combine_bins(states, states)
    return np.minimum(ordered, ordered.T)


def drop_self_transitions(states: np.ndarray) -> np.ndarray:
    """Return the symmetric bin map without the transitions i → i."""
    return np.where(states[:, None] == states, -1, merge_symmetric_bins(states))


_codes = np.arange(256)
_bits = _codes[:, None] >> np.arange(8) & 1
_mirrored = np.minimum(_codes, _bits[:, (2 - np.arange(8)) % 8] @ (1 << np.arange(8)))
_uniform = (_bits != np.roll(_bits, 1, axis=1)).sum(axis=1) <= 2
PATTERNS = combine_bins(np.arange(2), _mirrored)
"""Local ternary patterns: the brighter codes, then the darker ones."""
UNIFORM_PATTERNS = combine_bins(np.arange(2), np.where(_uniform, _mirrored, 256))
"""The same with one bin for all non-uniform codes, whose set bits are not contiguous."""

_directions = np.arange(17)
_flipped = np.where(_directions == 0, 0, 1 + (5 - _directions) % 8 + 8 * (_directions > 8))
DIRECTIONS = np.minimum(_directions, _flipped)
"""Gradient directions."""
DIRECTIONS_X = np.minimum(combine_bins(_directions, _directions), combine_bins(_flipped, _flipped).T)
"""Horizontal transitions between directions. A flip also exchanges the two pixels."""
DIRECTIONS_Y = np.minimum(combine_bins(_directions, _directions), combine_bins(_flipped, _flipped))

DIFFERENCES = np.minimum(np.arange(176), 174 - np.arange(176))
"""Color differences, with a difference and its negation in one bin."""
