"""The retriever of the thesis's methods, whose descriptors are blocks of probability distributions."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from lookalike.errors import UsageError
from lookalike.methods.base import Gallery, Method, Query, State
from lookalike.methods.thesis.counting import CHANNELS
from lookalike.methods.thesis.distances import METRICS, compute_distances, fit_block_whitening
from lookalike.ranking.order import Ranking, best

_COVARIANCE_SAMPLE_SIZE = 20_000
_PARAMETER_RANGES = {
    "size": (8, 4096),
    "p": (1, 100),
    "levels": (2, 256),
    "distance": (1, 16),
    "exponent": (0.1, 10),
    "terms": (1, 10_000),
    "weights": (0, 1000),
}


@dataclass(frozen=True, kw_only=True)
class DistributionMethod(Method):
    """Parameters and comparison for descriptors that are distributions over levels of H, S and V."""

    milliseconds_per_image = 0.1
    comparison_parameters = ("metric", "p", "weights")

    channels: str = "h"
    size: int = 192  # pixels on the long side at which the image is read
    metric: str = "chi2"
    p: float = 2.0  # the order of Minkowski's distance

    def __post_init__(self) -> None:
        self._require_channels("channels", CHANNELS)
        for name, (minimum, maximum) in _PARAMETER_RANGES.items():
            is_valid = all(minimum <= value <= maximum for value in np.ravel(getattr(self, name, ())))
            self._require_parameter(name, is_valid, f"from {minimum} to {maximum}")
        self._require_parameter("metric", self.metric in METRICS, f"one of {', '.join(METRICS)}")
        self._require_parameter("p", self.p == 2 or self.metric == "minkowski", "given with metric=minkowski")

    def _require_parameter(self, parameter: str, is_valid: bool, rule: str) -> None:
        if not is_valid:
            value = getattr(self, parameter)
            formatted = "/".join(map(str, value)) if isinstance(value, tuple) else repr(value)
            raise UsageError(f"{parameter} of method {self.name} must be {rule}, not {formatted}")

    def _require_channels(self, parameter: str, allowed_letters: str) -> None:
        letters = getattr(self, parameter)
        is_valid = 0 < len(letters) == len(set(letters) & set(allowed_letters))
        rule = f"one or more of the letters {', '.join(allowed_letters)}, each once"
        self._require_parameter(parameter, is_valid, rule)

    @abstractmethod
    def get_block_weights(self) -> Sequence[float]:
        """The weight of each block of the descriptor, in order."""

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.array(self.get_block_weights(), np.float32)

    def rank(self, query: Query, gallery: Gallery, n: int) -> Ranking:
        """Rank by the distance to the nearest example, scaled up where a negative example is nearer."""
        distance = self._compute_min_distances(query.like, gallery)
        if len(query.unlike):
            negative_distance = self._compute_min_distances(query.unlike, gallery)
            distance *= np.maximum(1, distance / (negative_distance + np.float32(1e-9)))
        positions = best(-distance, n, gallery.allowed)
        return Ranking(positions, 0 - distance[positions])

    def measure(self, query: Query, descriptors: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """The similarity is 1 minus the weighted mean χ² of the blocks, for every metric: χ² is at most 1."""
        if not len(descriptors):
            return {"similarity": np.empty(0)}
        rows = np.stack(descriptors)
        chi2 = [compute_distances("chi2", example, rows, self._weights) for example in query.like]
        return {"similarity": np.clip(1 - np.min(chi2, axis=0) / self._weights.sum(), 0, 1)}

    def get_vectors(self, gallery: Gallery, positions: np.ndarray) -> np.ndarray:
        """Return unit vectors of weighted square roots, whose squared distance is about a multiple of χ²."""
        bin_count = gallery.rows.shape[1] // len(self._weights)
        return np.sqrt(gallery.rows[positions] * (self._weights / self._weights.sum()).repeat(bin_count))

    def _compute_min_distances(self, examples: Sequence[np.ndarray], gallery: Gallery) -> np.ndarray:
        whitening = self.get_index(gallery)["whitening"] if self.metric == "mahalanobis" else None
        arguments = gallery.rows, self._weights, self.p, whitening
        distances = (compute_distances(self.metric, example, *arguments) for example in examples)
        return reduce(np.minimum, distances)

    def build_index(self, gallery: Gallery) -> State:
        """Fit the whitening for the Mahalanobis distance, which therefore needs no stored data."""
        step = len(gallery.rows) // _COVARIANCE_SAMPLE_SIZE + 1
        return {"whitening": fit_block_whitening(gallery.rows[::step], len(self._weights))}
