"""Find the items that share a region with an example: vote in an inverted file, then verify geometrically.

Candidates are verified in rounds, in the order of their votes, for as long as the rounds find matches. So a
search for few hits verifies few candidates, and its hits are a prefix of those of a search for more.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from lookalike.methods.base import Gallery, Query, Retriever, VerifiedCandidate
from lookalike.ranking.order import Ranking
from lookalike.ranking.rank_fusion import FUSION_DEPTH, fuse_rankings

type VerifiedItems = dict[int, dict[int, VerifiedCandidate]]
"""By the item's id or position, and then by the index of the positive example that it matches."""
type SelectFound = Callable[[np.ndarray], np.ndarray]
"""Maps item ids to a mask of those whose file is a hit already, as a video is after one of its frames."""


class RegionSearch:
    """One query of a retriever that finds regions. An example without a descriptor has an empty one."""

    def __init__(self, method: Retriever, query: Query, gallery: Gallery) -> None:
        self._method, self._query, self._gallery = method, query, gallery
        self._example_indices = [i for i, example in enumerate(query.like) if len(example)]
        self._votes: dict[int, tuple[int, Ranking]] = {}  # by example: the depth, and the ranking

    def rank_by_votes(self, n: int) -> Ranking:
        """Rank the candidates without verifying them, for a search that has no other method."""
        rankings = [self._get_votes(i, max(n, FUSION_DEPTH)) for i in self._example_indices]
        if not rankings:
            return Ranking(np.empty(0, np.intp), np.empty(0))
        return rankings[0][:n] if len(rankings) == 1 else fuse_rankings(rankings, [1] * len(rankings), n)

    def iter_rounds(self, extra_ids: np.ndarray, select_found: SelectFound | None) -> Iterator[VerifiedItems]:
        """Yield the items that each round verifies. The first also checks the items with `extra_ids`."""
        extra = set(self._gallery.find_id_positions(extra_ids).tolist()) - {-1}
        size, start = self._method.rerank_depth, 0
        checked = {i: set[int]() for i in self._example_indices}  # positions, by unfinished example
        found: set[int] = set()  # positions that are verified, or whose file is
        while checked:
            matches: VerifiedItems = {}
            for i in list(checked):
                ranked = self._get_votes(i, start + size).positions[start : start + size]
                if select_found and found:
                    found.update(ranked[select_found(self._gallery.ids[ranked])].tolist())
                positions = sorted({*ranked.tolist(), *extra} - checked[i] - found)
                checked[i].update(positions)
                for position, result in self._verify_positions(self._query.like[i], positions).items():
                    matches.setdefault(position, {})[i] = result
                # Votes fall with the rank, so the matches are exhausted once half a round has none.
                if not any(p in matches or p in found for p in ranked[size // 2 :].tolist()):
                    del checked[i]
            found.update(matches)
            yield {int(self._gallery.ids[p]): matches[p] for p in self._exclude_negatives(matches)}
            start += size

    def _get_votes(self, example_index: int, n: int) -> Ranking:
        """Return a ranking by votes of at least depth `n`."""
        if self._votes.get(example_index, (0,))[0] < n:
            depth, query = 8 * n, self._select_example(self._query.like[example_index])
            self._votes[example_index] = depth, self._method.rank(query, self._gallery, depth)
        return self._votes[example_index][1]

    def _select_example(self, descriptor: np.ndarray) -> Query:
        return dataclasses.replace(self._query, like=[descriptor], unlike=[])

    def _verify_positions(
        self, example: np.ndarray, positions: Sequence[int]
    ) -> dict[int, VerifiedCandidate]:
        if not (len(example) and positions):
            return {}
        descriptors = self._gallery.load_descriptors(np.array(positions))
        results = self._method.verify_candidates(self._select_example(example), descriptors)
        return {position: result for position, result in zip(positions, results, strict=True) if result}

    def _exclude_negatives(self, matches: VerifiedItems) -> list[int]:
        """Return the positions of `matches` that match no negative example better than a positive one."""
        positions = list(matches)
        for example in self._query.unlike:
            results = self._verify_positions(example, positions)
            positions = [
                p for p in positions if p not in results or results[p].score <= _get_best_score(matches[p])
            ]
        return positions


def _get_best_score(results: Mapping[int, VerifiedCandidate]) -> float:
    return max(result.score for result in results.values())
