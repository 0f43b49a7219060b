"""Counting of co-occurring pixel states, shared by `markov` and the thesis's methods."""

from functools import lru_cache

import numpy as np
from numpy import uint16, uint64

from lookalike.jit import kernel

_LANES = 4  # adjacent pixels use separate counters, which avoids store-to-load stalls in runs of one state


def count_transitions(states: np.ndarray, levels: int, offsets: tuple[tuple[int, int], ...]) -> np.ndarray:
    """Return a matrix whose [i, j] counts pixels in state i with state j at one of the (dy, dx) `offsets`."""
    counts = np.zeros(levels * levels, np.int32)
    count_pairs(states[None], 1, _build_passes(levels, offsets), counts)
    return counts.reshape(levels, levels)


@lru_cache(maxsize=64)
def _build_passes(levels: int, offsets: tuple[tuple[int, int], ...]) -> np.ndarray:
    return np.array([(0, 0, *offset, levels, levels, 0) for offset in offsets], np.int64)


@kernel()
def count_pairs(maps: np.ndarray, stride: int, passes: np.ndarray, counts: np.ndarray) -> None:
    """Add to `counts` the co-occurrences of a state in one map with a state at an offset in another.

    `maps` is a stack of 2-D uint8 maps. With `stride` n, only the middle row of every n is counted. A row of
    `passes` has the indices of two maps, dy (not negative), dx, the number of states of each map, and the
    offset of the output matrix in the flat `counts`.
    """
    (_, height, width), max_size = maps.shape, 0
    for p in range(len(passes)):
        max_size = max(max_size, passes[p, 4] * passes[p, 5])
    tables, cells = np.zeros(_LANES * max_size, np.int32), np.empty(height * width, uint16)
    for p in range(len(passes)):
        first_map, second_map, dy, dx, rows, columns, start = passes[p]
        size = uint64(rows * columns)
        left, length = max(0, -dx), max(0, width - abs(dx))
        first, second = maps[first_map].ravel()[left:], maps[second_map].ravel()[dy * width + left + dx :]
        count = uint64(0)  # unsigned indices avoid Numba's negative-index check
        for y in range(stride // 2, height - dy, stride):  # A loop apart from the counting vectorizes.
            for x in range(length):
                pixel = uint64(y * width) + uint64(x)
                cells[count + uint64(x)] = uint16(uint16(first[pixel] * uint16(columns)) + second[pixel])
            count += uint64(length)
        for i in range(count // uint64(_LANES)):
            for lane in range(_LANES):
                tables[uint64(_LANES) * cells[uint64(_LANES) * i + uint64(lane)] + uint64(lane)] += 1
        for i in range(count - count % uint64(_LANES), count):
            tables[uint64(_LANES) * cells[i]] += 1
        if p + 1 < len(passes) and passes[p + 1, 6] == start:
            continue  # the next pass adds to the same matrix
        for i in range(size):
            total = counts[uint64(start) + i]
            for lane in range(_LANES):
                total = np.int32(total + tables[uint64(_LANES) * i + uint64(lane)])
            counts[uint64(start) + i] = total
        for i in range(uint64(_LANES) * size):
            tables[i] = 0
