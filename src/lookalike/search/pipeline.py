"""The stages of a search that work on items: retrieve with each method, fuse the rankings, and rerank.

The items that share a verified region with an example precede that ranking.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lookalike.methods.base import EmbeddingRetriever, Gallery, Query, Retriever
from lookalike.ranking.order import Ranking, exclude_positions, promote_ranking
from lookalike.ranking.rank_fusion import FUSION_DEPTH, fuse_rankings
from lookalike.search.joint_embedding import EmbeddingPart, rank_jointly
from lookalike.search.region_search import RegionSearch, SelectFound, VerifiedItems

EXTRA_CANDIDATE_COUNT = 8  # the most similar items, which are verified even if they have few votes
MIN_PRODUCT_EVIDENCE = 1.75
"""Of a match between product shots. An outline alone gives less, or else several products share it."""
MAX_ORDERED_COPIES = 64  # copies that keep their order among the verified items; independent of `n`


class MethodQuery(NamedTuple):
    """One method of a search, with the query and the gallery in that method's descriptors."""

    method: Retriever
    query: Query
    gallery: Gallery


def rank_items(parts: Sequence[MethodQuery], n: int) -> Ranking:
    """Return the top `n` items, as positions in the first gallery."""
    rankings = []
    for ranking in iter_rankings(parts, n):
        rankings.append(ranking)
        if sum(len(each.positions) for each in rankings) >= n:
            break
    positions, scores = zip(*((each.positions, each.scores) for each in rankings), strict=True)
    details = {position: values for each in rankings for position, values in each.details.items()}
    pinned_count = sum(each.pinned_count for each in rankings)
    return Ranking(np.concatenate(positions), np.concatenate(scores), pinned_count, details)[:n]


def iter_rankings(
    parts: Sequence[MethodQuery],
    depth: int,
    only_verified: bool = False,
    select_found: SelectFound | None = None,
) -> Iterator[Ranking]:
    """Yield the ranking in consecutive parts, computed on demand. `depth` is the expected need.

    Positions refer to the first gallery, which is that of a retriever of regions only if there is no other.
    A part has either verified items, with the detail "match", or others.
    """
    gallery, verified = parts[0].gallery, list[int]()
    similarity_parts = [part for part in parts if not part.method.finds_regions]
    searches = [RegionSearch(*part) for part in parts if part.method.finds_regions and len(part.gallery.ids)]
    rank = (
        functools.partial(_rank_by_similarity, similarity_parts)
        if similarity_parts
        else searches[0].rank_by_votes
    )
    ranking = rank(depth := max(depth, min(MAX_ORDERED_COPIES if searches else 1, len(gallery.ids))))
    for search in searches if len(ranking.positions) else ():
        for items in search.iter_rounds(gallery.ids[ranking.positions[:EXTRA_CANDIDATE_COUNT]], select_found):
            positions = gallery.find_id_positions(np.array([*items], np.int64)).tolist()
            excluded = {-1, *verified}
            found = {p: each for p, each in zip(positions, items.values(), strict=True) if p not in excluded}
            found = _exclude_outline_matches(found, parts[0], ranking)
            yield (part := _order_verified(found, ranking, len(verified)))
            verified += part.positions.tolist()
    start = 0
    while not only_verified:
        yield exclude_positions(ranking[start:], verified)
        if len(ranking.positions) < depth or depth >= len(gallery.ids):
            return
        start, depth = depth, min(max(4 * depth, FUSION_DEPTH), len(gallery.ids))
        ranking = rank(depth)


def _exclude_outline_matches(items: VerifiedItems, first: MethodQuery, ranking: Ranking) -> VerifiedItems:
    """Drop the weak matches between two product shots, unless they are copies. `items` is by position."""
    method, query, gallery = first
    copies = set(ranking.positions[: ranking.pinned_count].tolist())
    return {
        position: results
        for position, results in items.items()
        if position in copies
        or not all(
            each.evidence * each.uniqueness < MIN_PRODUCT_EVIDENCE
            and method.may_share_outline(query.like[i], gallery, position)
            for i, each in results.items()
        )
    }


def _order_verified(results: VerifiedItems, ranking: Ranking, previous_count: int) -> Ranking:
    """Rank `results`, by position, between the previous ones and `ranking`: copies, then by best match."""
    copies = ranking.positions[: min(ranking.pinned_count, MAX_ORDERED_COPIES)].tolist()
    order = [position for position in copies if position in results]
    priorities = {p: max(each.score * each.uniqueness for each in results[p].values()) for p in results}
    order += sorted(results.keys() - set(copies), key=lambda p: (-priorities[p], p))
    details = {}
    for position, by_example in results.items():
        example_index, best = max(by_example.items(), key=lambda pair: pair[1].score)
        match = dataclasses.replace(best.details["match"], example_index=example_index)
        details[position] = {**best.details, "match": match, "matched_examples": [*by_example]}
    scores = ranking.scores[0] + 1 / (previous_count + 1 + np.arange(len(order)))
    return Ranking(np.array(order, np.intp), scores, len(order), details)


def _rank_by_similarity(parts: Sequence[MethodQuery], n: int) -> Ranking:
    rerankers = [part for part in parts if part.query.rerank and part.method.rerank_depth]
    ranking = _retrieve_and_fuse(parts, max([n, *(part.method.rerank_depth for part in rerankers)]))
    for part in rerankers:
        ranking = _rerank_items(ranking, parts[0].gallery, part)
    return ranking[:n]


def _retrieve_and_fuse(parts: Sequence[MethodQuery], n: int) -> Ranking:
    """Embedding retrievers yield one joint ranking. Rank fusion combines it with those of the others."""
    if len(parts) == 1:
        return parts[0].method.rank(parts[0].query, parts[0].gallery, n)
    embeddings: list[EmbeddingPart] = []
    others = []
    for method, query, gallery in parts:
        if isinstance(method, EmbeddingRetriever) and query.text is None:
            embeddings.append((method, query, gallery))
        elif len(gallery.ids):
            others.append((method, query, gallery))
    if len(embeddings) == len(parts):
        return rank_jointly(embeddings, n)
    depth = max(n, FUSION_DEPTH)
    sources = [(m.rank(query, gallery, depth), gallery, m.fusion_weight) for m, query, gallery in others]
    if joint_parts := [MethodQuery(*part) for part in embeddings if len(part[2].ids)]:
        weight = sum(part.method.fusion_weight for part in joint_parts)
        sources.insert(0, (_retrieve_and_fuse(joint_parts, depth), joint_parts[0].gallery, weight))
    rankings = [
        dataclasses.replace(ranking, positions=parts[0].gallery.find_positions(gallery)[ranking.positions])
        for ranking, gallery, _ in sources
    ]
    return fuse_rankings(rankings, [weight for _, _, weight in sources], n)


def _rerank_items(ranking: Ranking, gallery: Gallery, reranker: MethodQuery) -> Ranking:
    """Move the candidates that `reranker` accepts to just behind the pinned ones, and attach its details."""
    candidates = ranking.positions[: reranker.method.rerank_depth]
    positions = reranker.gallery.find_positions(gallery)[candidates]
    descriptors = reranker.gallery.load_descriptors(positions[positions >= 0])
    results = reranker.method.verify_candidates(reranker.query, descriptors)
    pairs = zip(candidates[positions >= 0].tolist(), results, strict=True)
    accepted = {position: result for position, result in pairs if result}
    order = sorted(accepted, key=lambda position: -accepted[position].score)
    verified = Ranking(np.array(order, np.intp), np.array([accepted[position].score for position in order]))
    details = {i: {**ranking.details.get(i, {}), **result.details} for i, result in accepted.items()}
    reranked = promote_ranking(ranking[: ranking.pinned_count], promote_ranking(verified, ranking))
    return dataclasses.replace(reranked, details={**ranking.details, **details})


def measure_hits(
    parts: Sequence[MethodQuery], descriptors_by_part: Sequence[Sequence[np.ndarray | None]]
) -> dict[str, np.ndarray]:
    """Return the first method's measurements of the hits, with the weighted mean similarity of all methods.

    A learned model may give a rotated copy a low similarity, so the fourth power of the similarity by
    a method that detects copies is a lower bound. A descriptor is None where it is not computed yet.
    """
    weighted_sum, weight_sum, lower_bound = np.zeros((3, len(descriptors_by_part[0])))
    measurements = []
    for (method, query, _), descriptors in zip(parts, descriptors_by_part, strict=True):
        if present := {i: descriptor for i, descriptor in enumerate(descriptors) if descriptor is not None}:
            measurements.append(method.measure(query, list(present.values())))
            if len(parts) == 1:
                return measurements[0]
            indices, similarity = list(present), np.asarray(measurements[-1]["similarity"])
            weighted_sum[indices] += method.fusion_weight * similarity
            weight_sum[indices] += method.fusion_weight
            if method.detects_copies:
                lower_bound[indices] = similarity**4
    return measurements[0] | {"similarity": np.maximum(weighted_sum / weight_sum, lower_bound).clip(0, 1)}
