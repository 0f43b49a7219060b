"""Exact k-nearest neighbors within a set of a few thousand vectors."""

import numpy as np

from lookalike.jit import kernel

_GROUP_SIZE = 8


def find_neighbors(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and cosines of each unit vector's `count` nearest other vectors, best first.

    `count` must be from 1 to len(vectors) - 1. Ties go to the lower index.
    """
    vectors = np.ascontiguousarray(vectors, np.float32)
    return _select_top_k(vectors @ vectors.T, count)


@kernel(fastmath={"nnan", "nsz"})
def _select_top_k(cosines: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Select the `count` highest off-diagonal entries in each row of symmetric `cosines`, overwriting it.

    A sort mispredicts branches. Instead, the maxima of groups of rows, and the `count` highest of those,
    are computed without branches for all columns. They give a threshold that few entries pass.
    """
    size = len(cosines)
    group_maxima = np.full((-(-size // _GROUP_SIZE), size), np.float32(-2))
    for i in range(size):
        row, maxima = cosines[i], group_maxima[i // _GROUP_SIZE]
        row[i] = -2
        for j in range(size):
            maxima[j] = max(maxima[j], row[j])
    top_maxima, carry = np.full((count, size), np.float32(-2)), np.empty(size, np.float32)
    for group in range(len(group_maxima)):
        for j in range(size):
            carry[j] = group_maxima[group, j]
        for rank in range(count):
            top = top_maxima[rank]
            for j in range(size):
                top[j], carry[j] = max(top[j], carry[j]), min(top[j], carry[j])
    indices, values = np.zeros((size, count), np.int32), np.full((size, count), np.float32(-2))
    groups, candidates = np.empty(len(group_maxima) + 1, np.int64), np.empty(size + 1, np.int32)
    for i in range(size):
        threshold, row, group_count, candidate_count = top_maxima[-1, i] - np.float32(1e-6), cosines[i], 0, 0
        for group in range(len(group_maxima)):
            groups[group_count] = group
            group_count += group_maxima[group, i] >= threshold
        for group in groups[:group_count]:
            for j in range(group * _GROUP_SIZE, min(size, (group + 1) * _GROUP_SIZE)):
                candidates[candidate_count] = j
                candidate_count += row[j] >= threshold
        for j in candidates[:candidate_count]:
            rank = count - 1
            if row[j] > values[i, rank]:
                while rank and row[j] > values[i, rank - 1]:
                    indices[i, rank], values[i, rank] = indices[i, rank - 1], values[i, rank - 1]
                    rank -= 1
                indices[i, rank], values[i, rank] = j, row[j]
    return indices, values
