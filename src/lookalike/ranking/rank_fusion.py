"""Weighted reciprocal rank fusion (Cormack, Clarke and Büttcher, 2009), which needs no comparable scores."""

from collections.abc import Sequence

import numpy as np

from lookalike.ranking.order import Ranking, best, promote_ranking

RANK_OFFSET = 60  # the paper's k
FUSION_DEPTH = 1000  # ranks that contribute to a score; independent of `n`, so a shorter ranking is a prefix


def fuse_rankings(rankings: Sequence[Ranking], weights: Sequence[float], n: int) -> Ranking:
    """Return the top `n` positions by Σ weight / (RANK_OFFSET + rank), counting ranks from 1.

    Each ranking has its top max(n, FUSION_DEPTH) entries; those at position -1 are ignored. Pinned
    entries stay first. Positions below FUSION_DEPTH in every ranking come last, by their best rank.
    """
    positions, inverse = np.unique(np.concatenate([one.positions for one in rankings]), return_inverse=True)
    lengths = [len(ranking.positions) for ranking in rankings]
    ranks = np.concatenate([np.arange(1, length + 1) for length in lengths])
    terms = np.repeat(weights, lengths) / (RANK_OFFSET + ranks) * (ranks <= FUSION_DEPTH)
    sums, negated_ranks = np.bincount(inverse, terms), np.full(len(positions), -np.inf)
    np.maximum.at(negated_ranks, inverse, -ranks)
    scores = np.where(sums > 0, sums, negated_ranks)
    order = best(scores, n, positions >= 0)
    fused = Ranking(positions[order], scores[order])
    for ranking in reversed(rankings):
        fused = promote_ranking(ranking[: ranking.pinned_count], fused)
    return fused
