"""The default search for an example that is a fabric or a product shot.

`markov` describes a whole image at one scale, so it misses a fabric at another zoom, and matches a product
by its outline. Here such an example also has the views of `surface_views`, and the items that closely match
one of them come first. The stored descriptors are those of `markov`.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookalike.images.picture import Picture
from lookalike.methods.base import Gallery, Query
from lookalike.methods.markov import Markov, thumbnail
from lookalike.methods.markov.blocks import STARTS, WEIGHTS
from lookalike.ranking.dense_scan import ScanResult, scan_rows, select_nearest
from lookalike.ranking.order import Ranking, best, promote_ranking
from lookalike.ranking.shortlist import SHORTLIST_SIZE
from lookalike.search.surface_detection import has_plain_background, is_texture

CANDIDATE_COUNT = 100  # items whose histograms are compared with each view's
DISTANCE_WEIGHT = 1.5  # cosine per unit of histogram distance
MAX_DISTANCE = 0.085
"""Of a match's histograms from its view's. Most parts of one fabric are nearer, and most photos are not."""
MAX_SCORE_GAP = 0.25  # of a match below the best one
PRODUCT_ZOOM_PENALTY = 0.04
"""Of score per zoom step. A product fills a catalogue's frame, so its scale varies little."""
MAX_UNCHANGED_LEAD = 0.04
"""If a texture as it is outscores its other views by more, the collection has it at that scale."""
MIN_SWATCH_SIMILARITY = 0.4  # a resized copy of a fine pattern seldom has less
MIN_COPY_SCORE = 0.09  # of a product shot; a copy of 50 pixels scores 0.1, and most other fabrics under 0.05
MAX_COPY_ERROR = 0.7  # squared levels: the variance of the difference between the thumbnails of two copies
MIN_TEMPLATE_COUNT = 3
"""If this many items resemble a copy, they may be one template in several prints, so that error counts."""
MIN_COPY_LEAD = 1.1  # the ratio to the second copy score from which the first is a copy even so
_BOUNDS = STARTS + thumbnail.LENGTH


class _ProductMarkov(Markov):
    """Has a stricter test for copies. A product's outline is most of its thumbnail's variance."""

    def find_copies(self, query: Query, gallery: Gallery, scan: ScanResult) -> Ranking:
        copies = super().find_copies(query, gallery, scan)
        is_copy = copies.scores >= MIN_COPY_SCORE
        if len(is_copy) >= MIN_TEMPLATE_COUNT:
            errors = _compute_luma_errors(query.like, gallery.load_descriptors(copies.positions))
            is_leader = copies.scores >= MIN_COPY_LEAD * copies.scores[1]
            is_copy &= is_leader | (errors <= MAX_COPY_ERROR)
        return Ranking(copies.positions[is_copy], copies.scores[is_copy])


@dataclass(frozen=True)
class SurfaceMarkov(Markov):
    """A query descriptor is that of `markov`, or a 2-D array of it and then those of the views."""

    def needs_query_descriptor(self, stored: np.ndarray) -> bool:
        return is_texture(stored) or has_plain_background(stored)

    def describe_query(self, picture: Picture) -> np.ndarray:
        if not self.needs_query_descriptor(whole := self.describe(picture)):
            return whole
        from lookalike.search.surface_views import iter_views

        views = [self.describe(Picture(view)) for view in iter_views(picture, not is_texture(whole))]
        return np.array([whole, *views]) if views else whole

    def measure(self, query: Query, descriptors: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return super().measure(_remove_views(query), descriptors)

    def may_share_outline(self, example: np.ndarray, gallery: Gallery, position: int) -> bool:
        return _is_product(example) and has_plain_background(*gallery.load_descriptors(np.array([position])))

    def rank(self, query: Query, gallery: Gallery, n: int) -> Ranking:
        """Rank the copies, the matches of the views, and then the rest. Counterexamples disable the views."""
        examples = [example for example in query.like if example.ndim > 1]
        retriever = _ProductMarkov() if any(map(_is_product, examples)) else Markov()
        ranking = retriever.rank(_remove_views(query), gallery, n)
        if query.unlike or not examples or ranking.pinned_count == len(ranking.positions):
            return ranking
        copies = ranking[: ranking.pinned_count]
        matches = [self._match_views(rows, gallery, copies.positions) for rows in examples]
        positions, scores = (np.concatenate(arrays) for arrays in zip(*matches, strict=True))
        order = best(scores, len(scores))
        order = order[np.sort(np.unique(positions[order], return_index=True)[1])]
        leaders = ranking[: len(copies.positions) or self._count_close_swatch(examples, ranking, gallery)]
        ranking = promote_ranking(leaders, promote_ranking(Ranking(positions[order], scores[order]), ranking))
        return dataclasses.replace(ranking, pinned_count=len(copies.positions))

    def _count_close_swatch(self, examples: list[np.ndarray], ranking: Ranking, gallery: Gallery) -> int:
        """Return 1 if the first hit may be a copy of a texture, which aliasing hides from `find_copies`."""
        if not (swatches := [example[0] for example in examples if is_texture(example[0])]):
            return 0
        first_hit = gallery.load_descriptors(ranking.positions[:1])
        is_similar = self.measure(Query(swatches), first_hit)["similarity"][0] >= MIN_SWATCH_SIMILARITY
        return int(is_similar and _compute_luma_errors(swatches, first_hit)[0] <= MAX_COPY_ERROR)

    def _match_views(
        self, example: np.ndarray, gallery: Gallery, copies: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of the items that match a view of `example`, and their scores."""
        from lookalike.search.surface_views import ZOOM_POWERS

        views, is_swatch = example[1:], is_texture(example[0])
        vectors = self.embed_descriptors(list(views), gallery.state)
        scan = scan_rows(gallery.rows, vectors.mean(axis=0, keepdims=True), gallery.allowed)
        positions = np.setdiff1d(select_nearest(scan.products, SHORTLIST_SIZE)[0], copies)
        if not len(positions):
            return positions, np.empty(0)
        cosines = self.get_vectors(gallery, positions) @ vectors.T
        nearest = best(cosines.max(axis=1), CANDIDATE_COUNT)
        distances = _compute_distances(np.array(gallery.load_descriptors(positions[nearest])), views)
        penalties = 0 if is_swatch else abs(ZOOM_POWERS) * PRODUCT_ZOOM_PENALTY
        scores = cosines[nearest] - DISTANCE_WEIGHT * distances - penalties
        best_scores = scores.max(axis=1)
        is_match = distances[np.arange(len(scores)), scores.argmax(axis=1)] < MAX_DISTANCE
        is_match &= best_scores > best_scores.max() - MAX_SCORE_GAP
        if is_swatch and scores[:, 0].max() - scores[:, 1:].max() > MAX_UNCHANGED_LEAD:
            is_match[:] = False
        return positions[nearest[is_match]], best_scores[is_match]


def _is_product(example: np.ndarray) -> bool:
    return example.ndim > 1 and not is_texture(example[0])


def _remove_views(query: Query) -> Query:
    like, unlike = ([np.atleast_2d(each)[0] for each in side] for side in (query.like, query.unlike))
    return dataclasses.replace(query, like=like, unlike=unlike)


def _compute_luma_errors(examples: Sequence[np.ndarray], candidates: Sequence[np.ndarray]) -> np.ndarray:
    """Return the variance of each candidate's thumbnail minus the nearest example's, in any orientation."""
    cells = thumbnail.DIHEDRAL_PERMUTATIONS[:, : thumbnail.SIDE**2]
    differences = np.array(candidates)[:, None, None, cells[0]] - np.array(examples)[:, cells].astype(
        np.float32
    )
    return np.asarray(differences.var(axis=3).min(axis=(1, 2)))


def _compute_distances(candidates: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Return candidate × view: the histogram distance of `markov.similarity`, by matrix products."""
    first, second = candidates.astype(np.float32), views.astype(np.float32)
    products = np.array([first[:, a:b] @ second[:, a:b].T for a, b in itertools.pairwise(_BOUNDS)])
    first, second = (np.add.reduceat(rows**2, _BOUNDS[:-1], axis=1).T for rows in (first, second))
    norms = first[:, :, None] + second[:, None]
    return np.average((norms - 2 * products) / np.maximum(norms, 1), axis=0, weights=WEIGHTS)
