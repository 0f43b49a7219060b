"""The class index: fuzzy c-means classes, whose medians determine which items a search compares.

A row has one byte for the class, the mean of each feature over the tiles, and the layout signature.
"""

from collections.abc import Sequence

import numpy as np

from lookalike.methods.base import Gallery, Retriever, State
from lookalike.methods.frar import layout
from lookalike.methods.frar.features import FEATURES, NOISE, dequantize_features, quantize_features
from lookalike.ranking import fuzzy_cmeans

_CLASS_SIZE = 24  # sample items per class
_NO_CLASS = 255
_MAX_NEW_CLASSES = 256  # classes started between two fits
_PROBE_FACTOR = 4  # class members compared per selected candidate
_COPY_CANDIDATE_COUNT = 64  # per example
_CLASS, _MEANS, _SIGNATURE = 0, slice(1, 1 + len(FEATURES)), slice(1 + len(FEATURES), None)


class ClassIndexRetriever(Retriever):
    """The derived data of `frar`: its classes, search rows and class members."""

    fit_sample = 4096

    def fit(self, sample: Sequence[np.ndarray]) -> State:
        """Fit the class medians, the squared class radius ("reach") and the mean within-image covariance."""
        covariance = sum(map(_compute_covariance, sample)) / len(sample) + np.diag(NOISE**2)
        means = dequantize_features(quantize_features(np.array([tiles.mean(axis=1) for tiles in sample]).T)).T
        whitening = _compute_whitening(covariance)
        state = {"covariance": covariance, "origin": means.mean(axis=0), "whitening": whitening}
        points = _apply_whitening(means, state)
        centers = fuzzy_cmeans.fit_centers(
            points, np.unique(points[::_CLASS_SIZE], axis=0), max_iterations=20
        )
        classes, _ = fuzzy_cmeans.assign_clusters(points, centers)
        medians = np.array([np.median(means[classes == k], axis=0) for k in np.unique(classes)])
        _, distances = fuzzy_cmeans.assign_clusters(points, _apply_whitening(medians, state))
        return state | {"medians": medians, "reach": np.array([max(np.quantile(distances, 0.99), 4)])}

    def rows(self, descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
        tiles = np.stack(descriptors)
        codes = quantize_features(tiles.mean(axis=2).T)
        points = _apply_whitening(dequantize_features(codes).T, state)
        classes, distances = fuzzy_cmeans.assign_clusters(points, _apply_whitening(state["medians"], state))
        classes[distances > state["reach"]] = _NO_CLASS
        return np.column_stack([classes, codes.T, np.rint(layout.compute_signature(tiles))]).astype(np.uint8)

    def get_vectors(self, gallery: Gallery, positions: np.ndarray) -> np.ndarray:
        """Return the mean features, whitened so that their Euclidean distance is the Mahalanobis distance."""
        return _apply_whitening(_decode_means(gallery, positions), gallery.state)

    def build_index(self, gallery: Gallery) -> State:
        """Return the class of each item, and the median of each class.

        In insertion order, an item that matches no class starts a new one, which later items may join.
        """
        state = gallery.state
        classes = gallery.rows[:, _CLASS].astype(np.int16)
        outliers = np.flatnonzero(classes == _NO_CLASS)
        means = _decode_means(gallery, outliers)
        new_classes = _create_classes(_apply_whitening(means, state), state["reach"][0])
        classes[outliers] = len(state["medians"]) + new_classes
        medians = [np.median(means[new_classes == k], axis=0) for k in np.unique(new_classes)]
        return {"classes": classes, "medians": np.vstack([state["medians"], *medians])}


def _create_classes(points: np.ndarray, squared_radius: float) -> np.ndarray:
    """Leader clustering. Once there are `_MAX_NEW_CLASSES`, the other points join the nearest class."""
    classes = np.empty(len(points), np.int16)
    remaining = np.arange(len(points))
    seeds: list[int] = []
    while len(remaining) and len(seeds) < _MAX_NEW_CLASSES:
        offsets = points[remaining] - points[remaining[0]]
        joins = np.vecdot(offsets, offsets) <= squared_radius
        classes[remaining[joins]] = len(seeds)
        seeds.append(remaining[0])
        remaining = remaining[~joins]
    if len(remaining):
        classes[remaining] = fuzzy_cmeans.assign_clusters(points[remaining], points[seeds])[0]
    return classes


def select_candidates(
    examples: Sequence[np.ndarray], gallery: Gallery, index: State, allowed: np.ndarray, size: int
) -> np.ndarray:
    """Select the `size` positions among `allowed` that are most likely to have a small T² from an example.

    The examples are compared with the medians, and then with the members of the nearest classes. The
    collection's covariance approximates each item's own, which a row does not store.
    """
    if size >= len(allowed):
        return allowed
    metrics = [
        (tiles.mean(axis=1), _compute_whitening(gallery.state["covariance"] + _compute_covariance(tiles)))
        for tiles in examples
    ]

    def compute_distances(means: np.ndarray) -> np.ndarray:
        minimum = np.full(len(means), np.inf, np.float32)
        for center, whitening in metrics:
            offsets = (means - center) @ whitening
            np.minimum(minimum, np.vecdot(offsets, offsets), out=minimum)
        return minimum

    classes, medians = index["classes"][allowed], index["medians"]
    order = compute_distances(medians).argsort(kind="stable")
    sizes = np.bincount(classes, minlength=len(medians))[order]
    probed = np.empty(len(medians), bool)
    probed[order] = sizes.cumsum() - sizes < _PROBE_FACTOR * size
    members = allowed[probed[classes]]
    return members[compute_distances(_decode_means(gallery, members)).argpartition(size - 1)[:size]]


def select_copy_candidates(tiles: np.ndarray, gallery: Gallery, allowed: np.ndarray) -> np.ndarray:
    """Select the positions among `allowed`, in any class, whose layout signature is near that of `tiles`."""
    signature, limit = layout.compute_signature(tiles), layout.compute_tolerance(tiles) + 1
    near = allowed[(gallery.rows[:, _SIGNATURE.start][allowed] - signature[0]) ** 2 <= 16 * limit]
    differences = ((gallery.rows[near, _SIGNATURE] - signature) ** 2).mean(axis=1)
    order = differences.argsort(kind="stable")[:_COPY_CANDIDATE_COUNT]
    return near[order[differences[order] <= 2 * limit]]


def _decode_means(gallery: Gallery, positions: np.ndarray) -> np.ndarray:
    return dequantize_features(gallery.rows[positions, _MEANS].T).T


def _compute_covariance(tiles: np.ndarray) -> np.ndarray:
    centered = tiles - tiles.mean(axis=1, keepdims=True, dtype=np.float64)
    return centered @ centered.T / (tiles.shape[1] - 1)


def _compute_whitening(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)


def _apply_whitening(means: np.ndarray, state: State) -> np.ndarray:
    return (means - state["origin"]) @ state["whitening"]
