import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike.ranking import rank_fusion
from lookalike.ranking.order import Ranking
from lookalike.ranking.rank_fusion import fuse_rankings


def make_ranking(positions, pinned_count=0):
    return Ranking(np.array(positions, int), -np.arange(len(positions), dtype=float), pinned_count)


def test_weighted_reciprocal_ranks_by_hand():
    fused = fuse_rankings([make_ranking([4, 5, 6]), make_ranking([6, -1, 4])], [1, 2], 9)
    assert fused.positions.tolist() == [6, 4, 5]
    assert fused.scores == pytest.approx([1 / 63 + 2 / 61, 1 / 61 + 2 / 63, 1 / 62])


def test_pinned_entries_stay_first():
    fused = fuse_rankings([make_ranking([5, 6]), make_ranking([4, 7, 6, 5], pinned_count=2)], [9, 1], 3)
    assert (fused.positions.tolist(), fused.pinned_count) == ([4, 7, 5], 2)
    assert (np.diff(fused.scores) <= 0).all()


@given(st.lists(st.permutations(range(30)), min_size=2, max_size=3), st.integers(0, 30), st.integers(1, 30))
def test_fused_ranking_is_complete_and_a_shorter_one_is_its_prefix(orders, n, depth):
    rankings, weights = [make_ranking(order) for order in orders], [1, 2, 0.5][: len(orders)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rank_fusion, "FUSION_DEPTH", depth)
        full_ranking = fuse_rankings(rankings, weights, 30)
        prefix = fuse_rankings([ranking[: max(n, depth)] for ranking in rankings], weights, n)
    assert sorted(full_ranking.positions) == list(range(30))
    assert (np.diff(full_ranking.scores) <= 0).all()
    assert prefix.positions.tolist() == full_ranking.positions[:n].tolist()
