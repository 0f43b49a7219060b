"""Fusion of embedding retrievers, in which the cosine of two items is the weighted mean of their cosines.

Diffusion then runs once, on the concatenated vectors, so its graph has the neighbors of all retrievers.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from lookalike.jit import kernel
from lookalike.methods.base import EmbeddingRetriever, Gallery, Query
from lookalike.ranking.dense_scan import MASKED_PRODUCT
from lookalike.ranking.order import Ranking, promote_ranking
from lookalike.ranking.query_expansion import compute_expansion_scores
from lookalike.ranking.relevance_feedback import compute_feedback_scores
from lookalike.ranking.shortlist import needs_refit, rank_shortlist

type EmbeddingPart = tuple[EmbeddingRetriever, Query, Gallery]


def rank_jointly(parts: Sequence[EmbeddingPart], n: int) -> Ranking:
    """Return the top `n` items, as positions in the first gallery. Copies of the examples come first.

    An item that another gallery lacks keeps the rank that the first retriever gives it, and the
    shared items fill the remaining ranks in their joint order.
    """
    retriever, query, gallery = parts[0]
    position_maps = [other.find_positions(gallery) for _, _, other in parts]
    allowed = np.ones(len(gallery.ids), bool) if gallery.allowed is None else gallery.allowed
    shared = np.logical_and.reduce([allowed, *(positions >= 0 for positions in position_maps[1:])])
    if shared.any() and np.array_equal(shared, allowed):
        return _rank_shared_items(parts, position_maps, shared, n)
    ranking = retriever.rank(query, gallery, n)
    positions, is_shared = ranking.positions.copy(), shared[ranking.positions]
    if is_shared.any():
        positions[is_shared] = _rank_shared_items(parts, position_maps, shared, is_shared.sum()).positions
    return dataclasses.replace(ranking, positions=positions)


def _rank_shared_items(
    parts: Sequence[EmbeddingPart], position_maps: Sequence[np.ndarray], shared: np.ndarray, n: int
) -> Ranking:
    """Rank the items in the mask `shared`. `position_maps` lead from the first gallery to each gallery."""
    _, first_query, first_gallery = parts[0]
    weights = np.array([retriever.fusion_weight for retriever, _, _ in parts], np.float32)
    weights /= weights.sum()
    like, unlike, copy_rankings, products = [], [], [], np.zeros(len(shared), np.float32)
    for (retriever, query, gallery), position_map, weight in zip(parts, position_maps, weights, strict=True):
        like.append(retriever.embed_descriptors(query.like, gallery.state))
        unlike.append(retriever.embed_descriptors(query.unlike, gallery.state))
        scan = retriever.scan_gallery(query, gallery, like[-1])
        _add_weighted(products, weight, scan.products, position_map)
        if len((copies := retriever.find_copies(query, gallery, scan)).positions):
            positions = first_gallery.find_positions(gallery)[copies.positions]
            copy_rankings.append(Ranking(np.where(shared[positions], positions, -1), copies.scores))
    if not shared.all():
        products[~shared] = MASKED_PRODUCT

    def join_vectors(vectors: Sequence[np.ndarray]) -> np.ndarray:
        return np.hstack([scale * part for scale, part in zip(np.sqrt(weights), vectors, strict=True)])

    def get_vectors(positions: np.ndarray) -> np.ndarray:
        pairs = zip(parts, position_maps, strict=True)
        return join_vectors(
            [one.get_vectors(gallery, mapping[positions]) for (one, _, gallery), mapping in pairs]
        )

    scorer = compute_expansion_scores if first_query.rerank else compute_feedback_scores
    refit = needs_refit(first_gallery.allowed)
    ranking = rank_shortlist(
        products, get_vectors, join_vectors(like), join_vectors(unlike), n, scorer, refit
    )
    for copies in copy_rankings:
        ranking = promote_ranking(copies, ranking)
    return ranking


@kernel()
def _add_weighted(totals: np.ndarray, weight: float, products: np.ndarray, positions: np.ndarray) -> None:
    """totals += weight × products[positions], without NumPy's three temporary arrays."""
    for i in range(len(totals)):
        totals[i] += weight * np.float32(products[positions[i]])
