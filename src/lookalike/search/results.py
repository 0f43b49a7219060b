"""The results of a search."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from lookalike.methods.base import Match
from lookalike.results import ResultList
from lookalike.search.formatting import Record, build_hit_tile
from lookalike.store.entries import Entry

if TYPE_CHECKING:
    from lookalike.sheets import Section


@dataclass(frozen=True)
class Hit(Entry):
    """A file that a search found, measured at its best item.

    `score` only orders the hits. `similarity`, from 0 to 1, depends on the two images alone. `details`
    holds the method's other measurements, such as `t2` and `p_value` for `frar`, and the values, of any
    type, that a reranker attached. `match` is the verified region that it shares with an example, or None.
    """

    score: float
    similarity: float
    details: dict[str, Any] = field(default_factory=dict, compare=False)
    time: float | None = None  # of that item, in seconds; None for a still image
    match: Match | None = None

    def to_record(self) -> Record:
        """Return the fields of the command's JSON."""
        record = {"path": self.path, "score": self.score, "similarity": self.similarity, **self.details}
        record |= {"width": self.width, "height": self.height, "taken": self.taken, "offline": self.offline}
        return record | {"time": self.time, "match": self.match and self.match.to_record()}


class Hits(ResultList[Hit]):
    """The hits of a search, best first."""

    columns = "path", "score", "similarity", "width", "height", "taken", "offline", "time", "match"

    def iter_rows(self) -> Iterator[Record]:
        return map(Hit.to_record, self)

    def iter_sections(self) -> Iterator[Section]:
        from lookalike.sheets import Section

        yield Section("", [*map(build_hit_tile, self.iter_rows())])
