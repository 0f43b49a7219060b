"""A user's own descriptors and precomputed vectors, as methods that can be evaluated."""

import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lookalike.errors import LookalikeError, UsageError
from lookalike.evaluation.datasets.dataset import Dataset
from lookalike.evaluation.datasets.paths import PathMatcher, format_truncated
from lookalike.images.find import PathLike
from lookalike.images.picture import Picture
from lookalike.methods.base import Gallery, Method, Query, State
from lookalike.methods.thesis.distances import METRICS, compute_distances, fit_block_whitening
from lookalike.ranking.dense_scan import normalize_rows
from lookalike.ranking.order import Ranking, best
from lookalike.text import format_count

DISTANCES = ("cosine", *(metric for metric in METRICS if metric != "minkowski"))
_NON_NEGATIVE_DISTANCES = ("chi2", "intersection", "kl", "jeffrey")
_UNIT_BLOCK_WEIGHTS = np.ones(1, np.float32)

Distance = str | Callable[[Any, Any], float]


@dataclass(frozen=True)
class Descriptor:
    """A user-defined descriptor: an extraction function and a distance between its results.

    `function` gets upright sRGB pixels, height × width × 3 in uint8, at most `size` long. It runs in the
    calling process. `distance` is one of `DISTANCES`, for vectors of one length, or a function of two
    results of any kind that is smaller for more similar images.
    """

    function: Callable[[np.ndarray], Any]
    distance: Distance = "euclidean"
    name: str | None = None
    size: int = 1024


@dataclass(frozen=True, eq=False)
class Vectors:
    """Precomputed vectors, one for each path. Paths are absolute or relative to the data set."""

    paths: Sequence[PathLike]
    vectors: ArrayLike
    distance: Distance = "euclidean"
    name: str = "vectors"
    file: Path | None = field(default=None, kw_only=True)  # the source, which errors name instead of `name`

    @classmethod
    def from_file(cls, file: PathLike, distance: Distance = "euclidean") -> Self:
        """Load a file made by `numpy.savez(file, paths=…, vectors=…)`."""
        path = Path(file).expanduser()
        try:
            with np.load(path) as stored:
                return cls(stored["paths"].tolist(), stored["vectors"], distance, path.stem, file=path)
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}") from None
        except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            if "Object arrays" in str(error):
                advice = "save paths=[str(p) for p in paths] and vectors=numpy.stack(vectors)"
                raise LookalikeError(
                    f"{path} has an array of dtype object, which needs pickle; {advice}"
                ) from None
            expected = "numpy.savez(file, paths=a list of str, vectors=an array with a row for each)"
            raise LookalikeError(f"{path} was not saved by {expected}") from None

    def align_to(self, dataset: Dataset) -> list[np.ndarray]:
        """Return a vector for each image of `dataset`, in order. Vectors of other images are ignored."""
        vectors: Any = self.vectors
        subject = str(self.file or self.name)
        if len(vectors) != len(self.paths):
            raise UsageError(f"{subject} has {len(self.paths):,} paths but {len(vectors):,} vectors")
        matcher, aligned, unmatched = PathMatcher(dataset.root, dataset.files, Path.cwd()), {}, []
        for path, vector in zip(self.paths, vectors, strict=True):
            index = matcher.find_one(str(path) if isinstance(path, int) else os.fsdecode(path), subject)
            if index is None:
                unmatched.append(path)
            elif index in aligned:
                raise LookalikeError(f"{subject} has two vectors for {dataset.get_name(index)}")
            aligned[index] = vector
        if missing := [dataset.get_name(i) for i in range(len(dataset.files)) if i not in aligned]:
            count = format_count(len(missing), "image")
            message = f"{subject} has no vector for {count}: {format_truncated(missing)}"
            advice = f"; its paths {format_truncated(unmatched)} match no image in {dataset.root}"
            raise LookalikeError(message + advice * bool(unmatched))
        return [aligned[index] for index in range(len(dataset.files))]


@dataclass(frozen=True, eq=False)
class CustomMethod(Method):
    """Ranks by a user's descriptor or vectors. It is never stored in an index."""

    name = "custom"

    source: Descriptor | Vectors
    __eq__, __hash__ = object.__eq__, object.__hash__  # A source may contain arrays.

    def __post_init__(self) -> None:
        if not callable(self.source.distance) and self.source.distance not in DISTANCES:
            advice = f"use a function or one of {', '.join(DISTANCES)}"
            raise UsageError(f"unknown distance {self.source.distance!r} for {self.spec}; {advice}")

    @property
    def spec(self) -> str:
        return self.source.name or _get_display_name(getattr(self.source, "function", "vectors"))

    @property
    def full_spec(self) -> str:
        size = f",size={self.source.size}" if isinstance(self.source, Descriptor) else ""
        return f"{self.spec}:distance={_get_display_name(self.source.distance)}{size}"

    def describe(self, picture: Picture) -> Any:
        assert isinstance(self.source, Descriptor)
        pixels = picture.pixels(self.source.size).copy()
        try:
            result = self.source.function(pixels)
        except Exception as error:
            raise LookalikeError(f"{self.spec} failed on {picture.name}: {error!r}") from error
        return result.copy() if isinstance(result, np.ndarray) else result  # it may reuse its buffer

    def validate_descriptors(self, descriptors: list[Any], dataset: Dataset) -> list[Any]:
        """For a named distance, return float32 vectors of one length, or raise for an invalid one."""
        if callable(self.source.distance):
            return descriptors
        vectors: list[np.ndarray] = []
        for index, descriptor in enumerate(descriptors):
            try:
                with np.errstate(over="ignore"):
                    vectors.append(vector := np.array(descriptor, np.float32).ravel())
            except TypeError, ValueError:
                cause = f"a {type(descriptor).__name__}, not numbers,"
            else:
                if not len(vector) or not (np.abs(vector) < 1e15).all():
                    cause = "no numbers, or one that is not finite or exceeds 1e15,"
                elif len(vector) != len(vectors[0]):
                    cause = f"{len(vectors[0])} numbers for {dataset.get_name(0)} but {len(vector)}"
                elif self.source.distance in _NON_NEGATIVE_DISTANCES and vector.min() < 0:
                    cause = f"a negative number, which {self.source.distance} cannot take,"
                else:
                    continue
            file = getattr(self.source, "file", None)
            subject = f"{file} has" if file else f"{self.spec} returned"
            raise LookalikeError(f"{subject} {cause} for {dataset.get_name(index)}")
        return vectors

    def rows(self, descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
        if callable(self.source.distance):
            return np.empty((len(descriptors), 0))
        return normalize_rows(descriptors) if self.source.distance == "cosine" else np.stack(descriptors)

    def rank(self, query: Query, gallery: Gallery, n: int) -> Ranking:
        (example,), metric = query.like, self.source.distance
        if callable(metric):
            distance = self._call_distance(metric, example, gallery)
        elif metric == "cosine":
            distance = 1 - gallery.rows @ normalize_rows(example)
        else:
            whitening = self.get_index(gallery)["whitening"] if metric == "mahalanobis" else None
            distance = compute_distances(metric, example, gallery.rows, _UNIT_BLOCK_WEIGHTS, 2, whitening)
        positions = best(-distance, n, gallery.allowed)
        return Ranking(positions, -distance[positions])

    def build_index(self, gallery: Gallery) -> State:
        return {"whitening": fit_block_whitening(gallery.rows, 1)}

    def _call_distance(self, metric: Callable[..., float], example: Any, gallery: Gallery) -> np.ndarray:
        others = gallery.load_descriptors(gallery.ids)
        try:
            distance = np.array([metric(example, other) for other in others], float).reshape(len(others))
        except Exception as error:
            raise LookalikeError(f"the distance of {self.spec} returned no number: {error!r}") from error
        if np.isnan(distance).any():
            raise LookalikeError(f"the distance of {self.spec} returned no number, but NaN or None")
        return distance

    def measure(self, query: Query, descriptors: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        raise UsageError(f"{self.spec} has a distance but no similarity, so it supports only evaluation")


def to_custom_method(value: Any) -> CustomMethod:
    """Wrap a `Descriptor`, `Vectors`, a function, a mapping of paths to vectors, or a pair.

    A pair is a function and its distance, or paths and their vectors as `Index.vectors` returns them.
    A bare function may have its distance as an attribute.
    """
    if isinstance(value, Descriptor | Vectors):
        return CustomMethod(value)
    if callable(value):
        return CustomMethod(Descriptor(value, getattr(value, "distance", "euclidean")))
    if isinstance(value, Mapping):
        return CustomMethod(Vectors(list(value), list(value.values())))
    if isinstance(value, tuple) and len(value) == 2:
        return CustomMethod(Descriptor(*value) if callable(value[0]) else Vectors(*value))
    raise UsageError(f"a method is a name, a function, a Descriptor or Vectors, not a {type(value).__name__}")


def _get_display_name(value: Any) -> str:
    return value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__).strip("<>")
