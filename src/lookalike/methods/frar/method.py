"""The extractor and the retriever of `frar`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookalike.errors import UsageError
from lookalike.images.picture import Picture
from lookalike.methods.base import Gallery, Method, Query
from lookalike.methods.frar import class_index, features
from lookalike.methods.frar.comparison import SegmentedExamples
from lookalike.ranking.order import Ranking

SHORTLIST_FACTOR, MIN_SHORTLIST_SIZE = 16, 1024
"""Among N items, the first round tests max(SHORTLIST_FACTOR × √N, MIN_SHORTLIST_SIZE)."""
_MAX_REGIONS = 8
_BATCH_SIZE = 128  # descriptors read and compared at a time


@dataclass(frozen=True)
class Frar(Method, class_index.ClassIndexRetriever):
    """Giri and Seetharaman's full range autoregressive model, compared by Hotelling's T².

    A descriptor is an array of `features.FEATURES` × tiles.
    """

    regions: int = 3  # the maximum for the segmentation of a structured query
    exhaustive: bool = False  # test every image, without the class index
    copies: bool = True  # detect rescaled copies by their tile layout

    name = "frar"
    about = "Texture, with a test of significance."
    supports_significance = True
    comparison_parameters = ("regions", "exhaustive", "copies")
    milliseconds_per_image = 2

    def __post_init__(self) -> None:
        if not 1 <= self.regions <= _MAX_REGIONS:
            raise UsageError(f"regions of method frar must be from 1 to {_MAX_REGIONS}, not {self.regions}")

    def describe(self, picture: Picture) -> np.ndarray:
        return self.unpack(self.pack(features.compute_tile_features(picture.pixels(features.SIZE, True))))

    def pack(self, descriptor: np.ndarray) -> bytes:
        return features.quantize_features(descriptor).tobytes()

    def unpack(self, stored: bytes) -> np.ndarray:
        return features.dequantize_features(np.frombuffer(stored, np.uint8).reshape(-1, features.TILE_COUNT))

    def rank(self, query: Query, gallery: Gallery, n: int) -> Ranking:
        """Search in rounds. Each tests a shortlist, and finalizes the ranks up to a quarter of its length.

        The rounds do not depend on `n`, so the result for a smaller `n` is a prefix.
        """
        count, index = len(gallery.rows), self.get_index(gallery)
        allowed = gallery.list_allowed_positions()
        size = len(allowed) if self.exhaustive else SHORTLIST_FACTOR * math.isqrt(len(allowed))
        size = max(size, MIN_SHORTLIST_SIZE)
        is_candidate = np.zeros(count, bool)
        for tiles in query.like if self.copies and size < len(allowed) else ():
            is_candidate[class_index.select_copy_candidates(tiles, gallery, allowed)] = True
        scores = np.full(count, -np.inf)  # for items that are untested or not significant
        is_tested = np.zeros(count, bool)
        ranked = allowed[:0]
        while len(ranked) < min(n, len(allowed)):
            is_candidate[class_index.select_candidates(query.like, gallery, index, allowed, size)] = True
            untested = np.flatnonzero(is_candidate & ~is_tested)
            scores[untested], is_tested[untested] = self._compute_scores(query, gallery, untested), True
            is_pending = scores > -np.inf
            is_pending[ranked] = False
            pending = np.flatnonzero(is_pending)
            pending = pending[np.argsort(-scores[pending], kind="stable")]
            if size >= len(allowed) or len(ranked) + len(pending) <= size // 4:  # all are tested, or few pass
                ranked = np.concatenate([ranked, pending])
                break
            ranked = np.concatenate([ranked, pending[: size // 4 - len(ranked)]])
            size *= 4
        return Ranking(ranked[:n], np.minimum.accumulate(scores[ranked[:n]]))

    def _compute_scores(self, query: Query, gallery: Gallery, positions: np.ndarray) -> np.ndarray:
        """Return −T² from the nearest example, scaled up near a negative example. A copy scores above 0."""
        like = SegmentedExamples(query.like, self.regions, self.copies)
        unlike = SegmentedExamples(query.unlike, self.regions, self.copies)
        scores = np.empty(len(positions))
        for start in range(0, len(positions), _BATCH_SIZE):
            descriptors = gallery.load_descriptors(positions[start : start + _BATCH_SIZE])
            comparison = like.compare_targets(descriptors)
            t2, layout_errors = comparison.t2.min(axis=0), comparison.layout_errors.min(axis=0)
            if query.unlike:
                t2 *= 1 + t2 / (unlike.compare_targets(descriptors).t2.min(axis=0) + 1)
            batch_scores = np.where(np.isfinite(layout_errors), 1 / (1 + layout_errors), -t2)
            if query.significance is not None:
                batch_scores[comparison.compute_p_values().max(axis=0) < query.significance] = -np.inf
            scores[start : start + _BATCH_SIZE] = batch_scores
        return scores

    def measure(self, query: Query, descriptors: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """T² and its p-value, from the example with the largest p-value.

        The similarity is exp(−T² / 256): the overlap (Bhattacharyya coefficient) of two normal
        distributions with the images' means and their pooled covariance.
        """
        comparison = SegmentedExamples(query.like, self.regions, self.copies).compare_targets(descriptors)
        p_values = comparison.compute_p_values()
        nearest = np.lexsort((comparison.t2, -p_values), axis=0)[0], np.arange(len(descriptors))
        similarity = np.exp(-comparison.t2.min(axis=0) / (4 * features.TILE_COUNT))
        return {"similarity": similarity, "t2": comparison.t2[nearest], "p_value": p_values[nearest]}
