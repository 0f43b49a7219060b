"""Match the keypoints of two images by the Hamming distance of their codes."""

import numpy as np

from lookalike.features.keypoints import compute_hamming_distance
from lookalike.jit import kernel

MAX_CODE_DISTANCE = 16  # of 64 bits; unrelated codes differ in 32 on average
BUCKET_BITS = 6
"""Codes are compared only if at most one of these top bits differs. That skips 89 % of all pairs."""

_INDEX_BITS = 16


@kernel()
def match_codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pair each code of `second` with its nearest in `first`, and keep the nearest pair for each of those.

    Return rows of an index into `first` and one into `second`, in the order of `second`.
    """
    shift, starts = np.uint64(64 - BUCKET_BITS), np.zeros((1 << BUCKET_BITS) + 2, np.uint32)
    for code in first:
        starts[np.int64(code >> shift) + 2] += 1
    for bucket in range(1 << BUCKET_BITS):
        starts[bucket + 2] += starts[bucket + 1]
    # A key is a distance followed by an index, so that a minimum finds both without a branch.
    unmatched, index_mask = MAX_CODE_DISTANCE + 1 << _INDEX_BITS, (1 << _INDEX_BITS) - 1
    codes, keys = np.empty(len(first), np.uint64), np.empty(len(first), np.int32)
    indices, pairs = np.empty(len(first), np.int32), np.empty((len(second), 2), np.int32)
    for i in range(len(first)):
        slot = np.int64(first[i] >> shift) + 1
        codes[starts[slot]], indices[starts[slot]], keys[i] = first[i], i, unmatched
        starts[slot] += 1
    for j in range(len(second)):
        code, minimum = second[j], np.int32(unmatched)
        for bit in range(BUCKET_BITS + 1):
            bucket = int(np.int64(code >> shift)) ^ 1 << bit >> 1
            for n in range(np.uint64(starts[bucket]), np.uint64(starts[bucket + 1])):
                key = compute_hamming_distance(codes[n], code) << _INDEX_BITS | np.int64(n)
                minimum = min(minimum, np.int32(key))
        pairs[j, 0] = i = indices[minimum & index_mask] if minimum < unmatched else -1
        if i >= 0:
            keys[i] = min(keys[i], minimum & ~index_mask | j)
    count = 0
    for j in range(len(second)):
        if pairs[j, 0] >= 0 and keys[pairs[j, 0]] & index_mask == j:
            pairs[count, 0], pairs[count, 1] = pairs[j, 0], j
            count += 1
    return pairs[:count]
