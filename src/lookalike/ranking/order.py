"""Rankings, and top-k selection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


def best(scores: np.ndarray, count: int, allowed: np.ndarray | None = None) -> np.ndarray:
    """Return the positions of the `count` highest allowed scores, best first, with ties in position order."""
    if allowed is not None:
        positions = np.flatnonzero(allowed)
        return positions[best(scores[positions], count)]
    if not 0 < count < len(scores):
        return _argsort_descending(scores)[:count]
    # The k-th highest score of a sample is a lower bound of the true one, and excludes most positions.
    sample = scores[:: max(1, int((len(scores) / count) ** 0.5))]
    positions = np.flatnonzero(scores >= np.partition(sample, -count)[-count])
    candidate_scores = scores[positions]
    positions = positions[candidate_scores >= np.partition(candidate_scores, -count)[-count]]
    return positions[_argsort_descending(scores[positions])[:count]]


def _argsort_descending(scores: np.ndarray) -> np.ndarray:
    """Stable descending argsort. Sorting int64 keys of (float32 bits, position) is ten times as fast."""
    if scores.dtype != np.float32 or len(scores) < 1000:
        return np.argsort(-scores, kind="stable")
    bits = (0 - scores).view(np.int32)  # unlike negation, this never yields -0.0
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32 | np.arange(len(scores))
    keys.sort()
    return keys & 0xFFFFFFFF


@dataclass(frozen=True)
class Ranking:
    """Gallery positions, best first, with non-increasing scores."""

    positions: np.ndarray
    scores: np.ndarray
    pinned_count: int = 0  # leading entries, such as verified copies, that later stages keep first
    details: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)  # from rerankers, by position

    def __getitem__(self, ranks: slice) -> Ranking:
        pinned_count = len(range(self.pinned_count)[ranks])
        return Ranking(self.positions[ranks], self.scores[ranks], pinned_count, self.details)


def exclude_positions(ranking: Ranking, positions: Sequence[int]) -> Ranking:
    if not positions:
        return ranking
    is_kept = ~np.isin(ranking.positions, positions)
    pinned_count = int(is_kept[: ranking.pinned_count].sum())
    return Ranking(ranking.positions[is_kept], ranking.scores[is_kept], pinned_count, ranking.details)


def promote_ranking(first: Ranking, ranking: Ranking) -> Ranking:
    """Pin the entries of `first`, except those at position -1, ahead of `ranking`, preserving its length."""
    is_valid = first.positions >= 0
    if not is_valid.any() or not len(ranking.positions):
        return ranking
    pinned, margins = first.positions[is_valid], first.scores[is_valid] - min(first.scores[-1], 0)
    is_rest = ~(ranking.positions[:, None] == pinned).any(axis=1)
    positions = np.concatenate([pinned, ranking.positions[is_rest]])
    scores = np.concatenate([ranking.scores[0] + margins, ranking.scores[is_rest]])
    pinned_count = len(pinned) + int(is_rest[: ranking.pinned_count].sum())
    return Ranking(positions, scores, pinned_count, ranking.details)[: len(is_rest)]
