"""The extractor and the retriever of `pattern`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookalike.images.picture import Picture
from lookalike.methods.base import Gallery, Method, Query, State
from lookalike.methods.pattern import colors
from lookalike.methods.pattern.foreground import crop_to_product
from lookalike.methods.pattern.histograms import (
    BIN_COUNT,
    BIN_WEIGHTS,
    LEVEL_COUNT,
    PERMUTATIONS,
    compute_finest_level,
    compute_pyramid_histograms,
    measure_plainness,
)
from lookalike.ranking.dense_scan import normalize_rows, quantize_vectors
from lookalike.ranking.order import Ranking, best
from lookalike.ranking.shortlist import SHORTLIST_SIZE
from lookalike.ranking.threads import run_in_chunks
from lookalike.ranking.whitening import fit_whitening

WIDTH, COMPONENT_COUNT = 56, 128  # of a level in a search row, and the principal components behind it
MAX_WHITENING_SAMPLE = 3000  # levels
MIN_OVERLAP = 3  # levels that two pyramids must share; it allows scale ratios up to 5
ROTATION_PENALTY = 0.1  # of cosine: a pattern in the example's orientation comes first
COLOR_WEIGHT = 0.9  # cosine per unit of color distance
NEGATIVE_WEIGHT = 0.5
EXPANSION_COUNT, EXPANSION_TEMPERATURE = 3, 0.05  # hits that extend a query, weighted by exp(cosine / this)
MIN_COPY_COSINE = 0.99  # of an image with itself, after quantization
PATTERN_DECAY, COLOR_DECAY = 30, 4  # of the similarity, with 1 - cosine and with the squared color distance
_BATCH_SIZE = 512  # rows converted to float32 at a time
_COLORS, _PLAINNESS, _LEVELS = slice(colors.LENGTH), colors.LENGTH, slice(colors.LENGTH + 1, None)
_PLAINNESS_UNIT = 127  # the stored value of 1, which uint8 and int8 share


@dataclass(frozen=True)
class Pattern(Method):
    """Texture histograms of the product at ten scales, and separately its colors.

    A descriptor is the color signature, the plainness, then the histograms of each level. A search row has
    a quantized unit vector for each level instead, or zeros where the image is too small for it.
    """

    name = "pattern"
    about = "Fabrics and products: the pattern at any scale, and its colors."
    version = 2
    milliseconds_per_image = 8
    fit_sample = 1000
    supports_color = reranks = True

    def describe(self, picture: Picture) -> np.ndarray:
        pixels, mask = crop_to_product(picture)
        signature = colors.compute_color_signature(pixels, mask).view(np.uint8)
        finest = compute_finest_level(pixels, mask)
        plainness = np.uint8(_PLAINNESS_UNIT * measure_plainness(*finest))
        return np.concatenate([signature, plainness, compute_pyramid_histograms(*finest)], axis=None)

    def pack(self, descriptor: np.ndarray) -> bytes:
        return descriptor.tobytes()

    def unpack(self, stored: bytes) -> np.ndarray:
        return np.frombuffer(stored, np.uint8)

    def fit(self, sample: Sequence[np.ndarray]) -> State:
        """Fit one projection for all levels, so that any two levels can be compared."""
        _, weights, bins = _split_descriptors(sample)
        levels = np.concatenate([bins[weights > 0][:, order] for order in PERMUTATIONS])
        center = levels.sum(axis=0) / np.float32(len(levels) + 1)
        centered = levels - center
        axes = np.linalg.eigh(centered.T @ centered)[1][:, : -COMPONENT_COUNT - 1 : -1]
        # Every third level: adjacent ones would be each other's nearest neighbors.
        components = centered[:: max(3, -(-len(levels) // MAX_WHITENING_SAMPLE))] @ axes
        return {"center": center, "basis": axes @ fit_whitening(components, WIDTH)}

    def rows(self, descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
        headers, weights, bins = _split_descriptors(descriptors)
        vectors = quantize_vectors(_project_levels(bins, state)) * (weights > 0)[..., None]
        return np.hstack([headers, vectors.reshape(len(vectors), -1)])

    def get_vectors(self, gallery: Gallery, positions: np.ndarray) -> np.ndarray:
        levels = gallery.rows[positions, _LEVELS].reshape(-1, LEVEL_COUNT, WIDTH)
        return normalize_rows(levels.sum(axis=1))

    def rank(self, query: Query, gallery: Gallery, n: int) -> Ranking:
        allowed = gallery.list_allowed_positions()
        scores = self._score_rows(query, query.like, gallery, allowed)
        if query.unlike:
            negatives = Query(ignore_color=query.ignore_color or query.color is not None, rerank=False)
            scores -= NEGATIVE_WEIGHT * self._score_rows(negatives, query.unlike, gallery, allowed)
        order = best(scores, n)
        return Ranking(allowed[order], scores[order])

    def _score_rows(
        self, query: Query, examples: Sequence[np.ndarray], gallery: Gallery, positions: np.ndarray
    ) -> np.ndarray:
        """Return the score of each row at `positions` for the nearest of `examples`."""
        scores = np.full(len(positions), -np.inf, np.float32)
        for example in examples:
            cosines = _match_rows(example, gallery, positions)
            if query.rerank:
                shortlist = best(cosines, SHORTLIST_SIZE)
                cosines[shortlist] = _expand_query(cosines[shortlist], gallery, positions[shortlist])
            signatures = gallery.rows[positions, _COLORS]
            distances = _compute_color_distances(query, example[_COLORS].view(np.int8), signatures)
            np.maximum(scores, cosines - COLOR_WEIGHT * distances, out=scores)
        return scores

    def measure(self, query: Query, descriptors: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        headers, _, target_bins = _split_descriptors(descriptors)
        similarities = []
        for header, weights, bins in zip(*_split_descriptors(query.like), strict=True):
            matcher = _ScaleMatcher(normalize_rows(_permute_bins(bins)), weights)
            cosines = matcher.compute_cosines(normalize_rows(target_bins)).max(axis=1)
            cosines = _merge_plain_surfaces(cosines, header[_PLAINNESS], headers[:, _PLAINNESS])
            distances = _compute_color_distances(query, header[_COLORS], headers[:, _COLORS], is_partial=True)
            similarities.append(np.exp(-PATTERN_DECAY * (1 - cosines) - COLOR_DECAY * distances**2))
        return {"similarity": np.max(similarities, axis=0).clip(0, 1)}


class _ScaleMatcher:
    """Compares an example's pyramid with others, under every shift of its levels."""

    def __init__(self, variants: np.ndarray, weights: np.ndarray) -> None:
        """`variants` is variant × level × component, and `weights` is 0 for a missing level."""
        shifts = range(MIN_OVERLAP - LEVEL_COUNT, LEVEL_COUNT - MIN_OVERLAP + 1)
        selectors = np.array([np.eye(LEVEL_COUNT, k=shift, dtype=np.float32) * weights for shift in shifts])
        self._weights = selectors.sum(axis=2).T  # the target's level × shift
        self._vectors = (selectors @ variants[:, None]).reshape(len(variants) * len(shifts), -1).T
        self._level_count = int(np.count_nonzero(weights))

    def compute_cosines(self, targets: np.ndarray) -> np.ndarray:
        """Return target × variant: the weighted mean product of the shared levels, at the best shift."""
        has_level = targets.any(axis=2).astype(np.float32)
        min_overlap = np.minimum(has_level.sum(axis=1), min(MIN_OVERLAP, self._level_count)).clip(1)
        is_valid = has_level @ (self._weights > 0) >= min_overlap[:, None]
        sums = targets.reshape(len(targets), -1).astype(np.float32) @ self._vectors
        means = (
            sums.reshape(len(targets), -1, is_valid.shape[1]) / (has_level @ self._weights + 1e-6)[:, None]
        )
        return means.max(axis=2, where=is_valid[:, None], initial=-1)


def _match_rows(example: np.ndarray, gallery: Gallery, positions: np.ndarray) -> np.ndarray:
    """Return the cosine of the pattern of each row at `positions` with `example`, at their best alignment."""
    _, (weights,), (bins,) = _split_descriptors([example])
    matcher = _ScaleMatcher(_project_levels(_permute_bins(bins), gallery.state), weights)
    cosines = np.empty(len(positions), np.float32)

    def match_batch(batch: slice) -> None:
        levels = gallery.rows[positions[batch], _LEVELS].reshape(-1, LEVEL_COUNT, WIDTH)
        by_variant = matcher.compute_cosines(levels) / 127 - [0, 0, ROTATION_PENALTY, ROTATION_PENALTY]
        cosines[batch] = by_variant.max(axis=1)

    run_in_chunks(match_batch, len(positions), _BATCH_SIZE)
    return _merge_plain_surfaces(cosines, example[_PLAINNESS], gallery.rows[positions, _PLAINNESS])


def _merge_plain_surfaces(cosines: np.ndarray, example_plainness: int, plainness: np.ndarray) -> np.ndarray:
    """Raise `cosines` toward 1 where both surfaces are plain, since their histograms describe only noise."""
    return cosines + (1 - cosines) * plainness * (float(example_plainness) / _PLAINNESS_UNIT**2)


def _expand_query(cosines: np.ndarray, gallery: Gallery, positions: np.ndarray) -> np.ndarray:
    """Average the descending `cosines` of the rows at `positions` with their cosines to the best of them.

    Those show other parts of the pattern. The example's copies add nothing, and keep their cosines.
    """
    is_copy = cosines >= MIN_COPY_COSINE
    if not len(indices := np.flatnonzero(~is_copy)[:EXPANSION_COUNT]) or len(positions) < 2:
        return cosines
    descriptors = gallery.load_descriptors(positions[indices])
    expansions = np.array([_match_rows(descriptor, gallery, positions) for descriptor in descriptors])
    expansions = np.minimum(expansions, np.sort(expansions)[:, -2:-1])  # A row must not vouch for itself.
    weights = np.exp((cosines[indices] - cosines[indices[0]]) / EXPANSION_TEMPERATURE)
    return np.where(is_copy, cosines, (cosines + weights @ expansions / weights.sum()) / 2)


def _split_descriptors(descriptors: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the headers (color signature and plainness), the weight of each level, and its weighted bins."""
    stacked = np.array(descriptors, np.uint8)
    levels = stacked[:, _LEVELS].reshape(-1, LEVEL_COUNT, 1 + BIN_COUNT)
    return stacked[:, : _LEVELS.start].view(np.int8), levels[..., 0], levels[..., 1:] * BIN_WEIGHTS


def _permute_bins(bins: np.ndarray) -> np.ndarray:
    return bins[:, PERMUTATIONS].swapaxes(0, 1)


def _project_levels(bins: np.ndarray, state: State) -> np.ndarray:
    return normalize_rows((bins - state["center"]) @ state["basis"])


def _compute_color_distances(
    query: Query, example: np.ndarray, signatures: np.ndarray, is_partial: bool = False
) -> np.ndarray:
    """With `is_partial`, `query.color` need only be a main color of a row."""
    if query.ignore_color:
        return np.zeros(len(signatures), np.float32)
    if query.color is None:
        return colors.compute_color_distances(signatures, example)
    return colors.compute_color_distances(signatures, query.color, is_partial)
