"""Candidate sources of crops, by their scale."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lookalike.duplicates.candidate_pairs.images import BOTH
from lookalike.duplicates.candidate_pairs.pairs import SCALED_CROP, CandidatePairs
from lookalike.duplicates.candidate_pairs.scales import find_equal_scale_pairs


@given(st.integers(0, 2**32))
def test_a_crop_is_paired_with_the_image_of_its_scale_through_any_chain_of_pairs(seed):
    """Each of 40 squares is a tenth coarser than the last. The 41st is half as wide, at the scale of one."""
    rng = np.random.default_rng(seed)
    source = int(rng.integers(40))
    image_sizes, spans = np.full((41, 2), 100, np.float32), 1.1 ** np.arange(41)
    image_sizes[40], spans[40] = 50, spans[source] / 2
    order = rng.permutation(41).astype(np.int32)
    first, second = order[rng.integers(0, np.arange(1, 41))], order[1:]  # a random tree
    alignment = np.outer(spans[second] / spans[first], [1, 0, 0, 0, 1, 0]).astype(np.float32)
    pairs = CandidatePairs(first, second, np.full(40, SCALED_CROP), rng.random(40), alignment)
    assert np.column_stack(
        find_equal_scale_pairs(image_sizes, np.full(41, BOTH, np.uint8), pairs)
    ).tolist() == [[source, 40]]
