"""The histogram blocks of the descriptor: which state maps are counted, and in which bins.

`BLOCKS` is compiled into tables of passes, so that an image needs few kernel calls.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy import arange

from lookalike.methods.markov import bin_maps
from lookalike.methods.markov.counting import count_patterns, count_recurrences, quantize_histograms
from lookalike.methods.markov.maps import MAP_NAMES, compute_row_strides
from lookalike.methods.markov.palettes import BASIC, COARSE, COARSEST, HSV, TINTS, TONES
from lookalike.methods.transitions import count_pairs


class Block(NamedTuple):
    """One histogram of the descriptor, or several that are counted in one pass."""

    weights: tuple[float, ...]  # of each histogram in a comparison
    bin_map: np.ndarray  # see `bin_maps`; with several histograms, each has a row
    counter: Callable[..., None]
    map_names: tuple[str, ...]  # the counter's first arguments in each pass, as indices in one level's stack
    passes: Sequence[tuple[int, ...]]  # its other arguments, without the offset into the counts


def _make_color_block(palette: str, levels: int, *weights: float) -> Block:
    """Histograms of each color's occurrences, transitions to another color, and recurrences at a distance."""
    bin_map = np.tile(arange(levels), (len(weights), 1))
    return Block(weights, bin_map, count_recurrences, (palette,), [bin_map.shape])


def _make_pattern_block(
    plane: str, threshold: int, weight: float, bin_map: np.ndarray = bin_maps.UNIFORM_PATTERNS
) -> Block:
    return Block((weight,), bin_map, count_patterns, (plane,), [(threshold,)])


def _make_joint_block(first: str, second: str, weight: float, *state_bins: np.ndarray) -> Block:
    """The joint histogram of two state maps at the same pixel, given the bin map of each."""
    bin_map = bin_maps.combine_bins(*state_bins)
    return Block((weight,), bin_map, count_pairs, (first, second), [(0, 0, *bin_map.shape)])


def _make_transition_block(name: str, weight: float, bin_map: np.ndarray, *offsets: tuple[int, int]) -> Block:
    """The histogram of transitions to the pixels at the (dy, dx) `offsets`."""
    passes = [(*offset, *bin_map.shape) for offset in offsets]
    return Block((weight,), bin_map, count_pairs, (name, name), passes)


def _make_layout_block(name: str, bands: int, weight: float, bin_map: np.ndarray) -> Block:
    """The histogram of states in each zone of `compute_zones`."""
    zones = arange(bands * ((bands + 1) // 2) or 3)
    return _make_joint_block(f"zones{bands}_{name[-1]}", name, weight, zones, bin_map)


_8, _16, _BASIC = arange(8), arange(16), arange(BASIC)
BLOCKS = (
    _make_color_block("hsv0", HSV, 3.5, 3.5, 3),
    _make_color_block("tones0", TONES, 2, 2, 2.5),
    _make_color_block("tints0", TINTS, 2.5, 2.5),
    _make_transition_block("color1", 2.5, bin_maps.drop_self_transitions(COARSE), (0, 1), (1, 0)),
    _make_joint_block("color0", "magnitude0", 3.5, _BASIC, _8 // 2),
    _make_joint_block("color1", "magnitude1", 2, _BASIC, _8 // 2),
    _make_joint_block("color2", "energy2", 2, COARSE, _8 // 2),
    _make_joint_block("color2", "orientation2", 1.5, COARSEST, _8),
    _make_layout_block("color1", 0, 3, _BASIC),
    _make_layout_block("color1", 3, 2, COARSE),
    _make_layout_block("color2", 4, 2, COARSEST),
    _make_layout_block("gray1", 5, 2, _16 // 2),
    _make_transition_block("gray0", 2, bin_maps.merge_symmetric_bins(_16), (0, 1), (1, 0)),
    _make_joint_block("gray0", "magnitude0", 2.5, _16 // 2, _8),
    _make_joint_block("red_magnitude1", "blue_magnitude1", 1.5, _8, _8),
    _make_layout_block("difference_x1", 1, 2, bin_maps.DIFFERENCES),
    _make_layout_block("difference_y1", 1, 2, bin_maps.DIFFERENCES),
    _make_pattern_block("luma0", 1, 6),
    _make_pattern_block("luma0", 4, 3.5, bin_maps.PATTERNS),
    _make_pattern_block("luma0", 32, 2.5),
    _make_pattern_block("luma1", 2, 3),
    _make_pattern_block("luma1", 20, 1.5),
    _make_pattern_block("luma2", 4, 2),
    _make_pattern_block("luma2", 20, 2),
    _make_pattern_block("luma3", 8, 1.5),
    _make_pattern_block("red1", 0, 1),
    _make_pattern_block("blue1", 0, 1),
    _make_pattern_block("red2", 1, 0.8),
    _make_pattern_block("blue2", 1, 0.8),
    _make_transition_block("direction1", 1, bin_maps.DIRECTIONS_X, (0, 2)),
    _make_transition_block("direction1", 1, bin_maps.DIRECTIONS_Y, (2, 0)),
    _make_transition_block("magnitude2", 1, bin_maps.merge_symmetric_bins(_8), (0, 3), (3, 0)),
    _make_layout_block("direction1", 4, 3, bin_maps.DIRECTIONS),
    _make_transition_block("energy2", 1, bin_maps.merge_symmetric_bins(_8), (0, 2)),
    _make_transition_block("energy2", 1, bin_maps.merge_symmetric_bins(_8), (2, 0)),
    _make_transition_block("orientation2", 1.2, bin_maps.merge_symmetric_bins(_8), (0, 2)),
    _make_transition_block("orientation2", 1.2, bin_maps.merge_symmetric_bins(_8), (2, 0)),
    _make_layout_block("orientation2", 3, 2.5, _8),
    _make_layout_block("energy2", 0, 1.2, _8),
)

_BIN_MAPS = [
    bin_maps.renumber_bins(row) for block in BLOCKS for row in block.bin_map.reshape(len(block.weights), -1)
]
STARTS = np.cumsum([0, *(bin_map.max() + 1 for bin_map in _BIN_MAPS)])
"""The index of each histogram's first bin, followed by the total number of bins."""
WEIGHTS = np.array([weight for block in BLOCKS for weight in block.weights], np.float32)
_BINS = np.concatenate(
    [np.where(bins < 0, STARTS[-1], bins + start) for bins, start in zip(_BIN_MAPS, STARTS, strict=False)]
).astype(np.uint16)


@cache
def _build_pass_tables() -> dict[tuple[Callable[..., None], int], np.ndarray]:
    """Return the passes of each counter and pyramid level."""
    tables: dict[tuple[Callable[..., None], int], list] = defaultdict(list)
    start = 0
    for block in BLOCKS:
        level = int(block.map_names[0][-1])
        map_indices = [MAP_NAMES[level].index(name) for name in block.map_names]
        tables[block.counter, level] += [(*map_indices, *arguments, start) for arguments in block.passes]
        start += block.bin_map.size
    return {key: np.array(rows, np.int64) for key, rows in tables.items()}


def compute_histograms(stacks: list[np.ndarray]) -> np.ndarray:
    """Compute all histograms from the result of `compute_state_maps`, with one byte per bin."""
    counts, strides = np.zeros(len(_BINS), np.int32), compute_row_strides(stacks[0][0].size)
    for (counter, level), passes in _build_pass_tables().items():
        counter(stacks[level], strides[level], passes, counts)
    return quantize_histograms(counts, _BINS, STARTS)
