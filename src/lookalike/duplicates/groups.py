"""The results of a search for copies. Importing this loads no NumPy."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lookalike.duplicates import formatting
from lookalike.duplicates.members import (
    KEEP_FORMATS,
    KEEP_RULES,
    KINDS,
    Corruption,
    Group,
    Kind,
    Media,
    Member,
    Relation,
    Side,
)
from lookalike.results import ResultList

if TYPE_CHECKING:
    from lookalike.indexing.summary import Summary
    from lookalike.sheets import Section
    from lookalike.store.status import SkippedFile

__all__ = [
    "KEEP_FORMATS",
    "KEEP_RULES",
    "KINDS",
    "Corruption",
    "Group",
    "Groups",
    "Kind",
    "Media",
    "Member",
    "Relation",
    "Side",
]


class Groups(ResultList[Group]):
    """Groups in descending order of `gain`, with diagnostics of the search."""

    columns = formatting.COLUMNS

    def __init__(self) -> None:
        self.unchecked: list[SkippedFile] = []  # files and directories that could not be compared
        self.summary: Summary | None = None  # of the index update, if there was one
        self.verified_pair_count = 0  # pairs that had no cached result

    def add_groups(self, other: Groups) -> None:
        """Add the groups and diagnostics of `other`, and restore the order."""
        self.extend(other)
        self.unchecked += other.unchecked
        self.verified_pair_count += other.verified_pair_count
        self.sort(key=lambda group: (-group.gain, str(group.keep.entry.path)))

    def iter_rows(self) -> Iterator[dict[str, Any]]:
        return formatting.make_rows(self)

    def iter_sections(self) -> Iterator[Section]:
        return formatting.iter_sections(self, show_side=False)
