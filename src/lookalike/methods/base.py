"""The contract of a retriever, and `Method`, which pairs a retriever with an extractor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lookalike.errors import UsageError
from lookalike.features.extractor import Extractor
from lookalike.ranking.dense_scan import ScanResult, scan_rows
from lookalike.ranking.order import Ranking
from lookalike.ranking.segments import Segment

type State = Mapping[str, np.ndarray]
"""Named arrays that a retriever derives from a collection. Indexes store them under these names."""


@dataclass(frozen=True)
class Query:
    """The descriptors of the positive (`like`) and negative (`unlike`) examples, and the search options."""

    like: Sequence[np.ndarray] = ()
    unlike: Sequence[np.ndarray] = ()
    text: str | None = None
    significance: float | None = None
    rerank: bool = True
    ignore_color: bool = False
    color: np.ndarray | None = None  # the signature of the color to match instead of the examples'


@dataclass(frozen=True)
class Gallery:
    """The items that one retriever searches, addressed by position. Threads may share a gallery.

    An index memory-maps `rows` and reads descriptors from its catalogue, at about 10 µs each.
    """

    state: State  # from `Retriever.fit`
    rows: np.ndarray  # from `Retriever.rows`; read-only
    ids: np.ndarray  # int64; an item has the same id in the galleries of all methods
    load_descriptors: Callable[[np.ndarray], Sequence[np.ndarray]]  # loads those at the given positions
    allowed: np.ndarray | None = None  # a boolean mask of the rows; None allows all
    cache: dict[str, Any] = field(default_factory=dict)  # valid for as long as `state` and `rows` are
    load_segments: Callable[[np.ndarray], Sequence[Segment]] | None = None  # of a stored inverted file

    def list_allowed_positions(self) -> np.ndarray:
        return np.arange(len(self.ids)) if self.allowed is None else np.flatnonzero(self.allowed)

    def find_positions(self, source: Gallery) -> np.ndarray:
        """Return the position in this gallery of each item of `source`, or -1 where it is absent."""
        ids, positions = self.cache.get("positions", (None, None))
        if ids is not source.ids:
            self.cache["positions"] = source.ids, (positions := self.find_id_positions(source.ids))
        return positions

    def find_id_positions(self, ids: np.ndarray) -> np.ndarray:
        """Return the position of the item with each of `ids`, or -1 where it is absent."""
        own_ids, by_id = self.cache.get("positions_by_id", (None, None))
        if own_ids is not self.ids:
            by_id = np.full(self.ids.max(initial=0) + 2, -1, np.int32)
            by_id[self.ids] = np.arange(len(self.ids))
            self.cache["positions_by_id"] = self.ids, by_id
        return by_id.take(ids, mode="clip")


type Polygon = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Match:
    """The region that an image shares with a query, as polygons whose (x, y) vertices correspond.

    A retriever gives them in fractions of each upright image's width and height, and a hit in its pixels.
    """

    inlier_count: int  # the number of keypoint pairs that agree with one transform
    polygon: Polygon
    query_polygon: Polygon
    example_index: int = 0  # which of the query's examples
    query_time: float | None = None  # of the frame, in seconds, if that example is a video

    def to_record(self) -> dict[str, Any]:
        """Return the JSON form, which has the last two fields only if they differ from their defaults."""
        optional = {"example_index": self.example_index or None, "query_time": self.query_time}
        record = {
            "inlier_count": self.inlier_count,
            "polygon": self.polygon,
            "query_polygon": self.query_polygon,
        }
        return record | {name: value for name, value in optional.items() if value is not None}


class VerifiedCandidate(NamedTuple):
    """A reranker's result for a candidate that it accepts."""

    score: float  # orders the accepted candidates, highest first
    details: Mapping[str, Any]  # values of any type, for `Hit.details`
    uniqueness: float = 1.0  # scales `score` for ordering; lower if other candidates share the region
    evidence: float = 1.0  # as a multiple of what verification requires


class Retriever(ABC):
    """Searches one kind of descriptor, and defines the data that is derived from it for searching.

    There are three levels of derived data: `fit` learns a state from a sample, `rows` encodes each item
    in a fixed width, and `build_index` computes arrays of any shape from the whole gallery, in memory.
    """

    name: ClassVar[str]
    fit_sample: ClassVar[int] = 0  # the maximum sample size for `fit`; 0 if it learns nothing
    is_default: ClassVar[bool] = False  # whether a search that names no method uses it, if it is indexed
    fusion_weight: ClassVar[float] = 1  # relative to the other methods of a search
    detects_copies: ClassVar[bool] = False  # whether its similarity is high for rotated and resized copies
    finds_regions: ClassVar[bool] = False  # whether it is an `InvertedFileRetriever`
    reranks: ClassVar[bool] = False  # whether `Query.rerank` has an effect
    rerank_depth: ClassVar[int] = 0  # the number of top candidates that `verify_candidates` gets
    supports_text: ClassVar[bool] = False
    supports_significance: ClassVar[bool] = False
    supports_color: ClassVar[bool] = False  # whether it can ignore or replace the examples' colors

    def fit(self, sample: Sequence[np.ndarray]) -> State:
        """Learn a state from a random sample of 1 to `fit_sample` descriptors."""
        return {}

    def rows(self, descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
        """Encode each descriptor as a row of the search array. Width and dtype depend only on `state`."""
        return np.stack(descriptors)

    def build_index(self, gallery: Gallery) -> State:
        """Compute arrays that depend on all items. It must ignore `allowed`."""
        return {}

    def get_index(self, gallery: Gallery) -> State:
        """Return the result of `build_index`, which is cached until the gallery's items change."""
        if "index" not in gallery.cache:
            gallery.cache["index"] = self.build_index(gallery)
        return gallery.cache["index"]

    def get_vectors(self, gallery: Gallery, positions: np.ndarray) -> np.ndarray:
        """Return float32 vectors for clustering, in which similar items have a small Euclidean distance."""
        return gallery.rows[positions].astype(np.float32)

    @abstractmethod
    def rank(self, query: Query, gallery: Gallery, n: int) -> Ranking:
        """Retrieve the top `n` allowed items. The result for a smaller `n` is a prefix of it."""

    def verify_candidates(
        self, query: Query, descriptors: Sequence[np.ndarray]
    ) -> Sequence[VerifiedCandidate | None]:
        """Check the top candidates of the fused ranking. Those with a result move ahead of the others."""
        return [None] * len(descriptors)

    def may_share_outline(self, example: np.ndarray, gallery: Gallery, position: int) -> bool:
        """Whether `example` and an item are product shots, whose outlines alone can match as a region."""
        return False

    @abstractmethod
    def measure(self, query: Query, descriptors: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """Compute named values for each descriptor that depend only on it and on `query`.

        "similarity", from 0 to 1, is required. With several examples it refers to the nearest.
        """

    def validate_query(self, query: Query) -> None:
        """Raise `UsageError` if this retriever does not support `query`."""
        if query.text is not None and not self.supports_text:
            raise UsageError(f"method {self.name} cannot search by words; use method text")
        if query.significance is not None and not self.supports_significance:
            raise UsageError(f"method {self.name} has no significance test; use method frar")
        if (query.ignore_color or query.color is not None) and not self.supports_color:
            raise UsageError(f"method {self.name} cannot separate pattern from color; use method pattern")
        if not query.like and not (query.text or "").strip():
            raise UsageError("give an image or words to search for")

    def select_sample_positions(self, count: int) -> np.ndarray:
        """Select the sorted positions of the sample for `fit`, among `count` items."""
        size = min(count, self.fit_sample)
        return np.sort(np.random.default_rng(0).choice(count, size, replace=False))

    def build_gallery(self, descriptors: Sequence[np.ndarray]) -> Gallery:
        """Build an in-memory gallery with the state and rows that an index of `descriptors` would have."""
        count = len(descriptors)
        sample = [descriptors[i] for i in self.select_sample_positions(count)]
        state = self.fit(sample) if sample else {}
        rows = np.concatenate([self.rows(descriptors[i : i + 1024], state) for i in range(0, count, 1024)])
        rows.flags.writeable = False
        return Gallery(state, rows, np.arange(count), lambda positions: [descriptors[i] for i in positions])


class EmbeddingRetriever(Retriever):
    """A retriever that ranks unit vectors by cosine. Several of them are fused in a joint embedding."""

    reranks: ClassVar[bool] = True
    fit_sample: ClassVar[int] = 3000

    @abstractmethod
    def embed_descriptors(self, descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
        """Map descriptors to rows of unit vectors, in the same space as `get_vectors`."""

    def scan_gallery(self, query: Query, gallery: Gallery, like: np.ndarray) -> ScanResult:
        """Compare every allowed row with `like`, the projection of `query.like`."""
        return scan_rows(gallery.rows, like, gallery.allowed)

    def find_copies(self, query: Query, gallery: Gallery, scan: ScanResult) -> Ranking:
        """Rank the copies of the examples, given the result of `scan_gallery`."""
        return Ranking(np.empty(0, np.intp), np.empty(0))


class InvertedFileRetriever(Retriever):
    """A retriever of local features, which finds the images that share a region with an example.

    `rank` orders candidates by their votes, and `verify_candidates` gives a `Match` as the detail "match".
    A search calls both with one example at a time. Unverified votes do not enter a fused ranking.
    """

    finds_regions: ClassVar[bool] = True
    rerank_depth: ClassVar[int] = 32  # candidates per round of verification

    def rows(self, descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
        return np.array([[len(descriptor)] for descriptor in descriptors], np.float32)

    @abstractmethod
    def build_segment(self, descriptors: Sequence[np.ndarray], first_position: int) -> Segment:
        """Build the inverted file of consecutive items of a gallery, from `first_position` on."""

    def get_segments(self, gallery: Gallery, words: np.ndarray) -> Sequence[Segment]:
        """Return the gallery's inverted file. Only its offsets and the lists of `words` may be read."""
        if gallery.load_segments:
            return gallery.load_segments(words)
        if "segment" not in gallery.cache:
            descriptors = gallery.load_descriptors(np.arange(len(gallery.ids)))
            gallery.cache["segment"] = self.build_segment(descriptors, 0)
        return [gallery.cache["segment"]]


@dataclass(frozen=True)
class Method(Extractor, Retriever):
    """An extractor paired with the retriever of its descriptors. Its fields are its parameters."""
