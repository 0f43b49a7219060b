"""The state of a review: the groups of a scan, and the decisions on them."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import xxhash

from lookalike.cleanup.plans import Choice
from lookalike.duplicates.groups import KINDS, Group, Kind, Member
from lookalike.errors import LookalikeError, UsageError
from lookalike.images.find import PathLike
from lookalike.store.entries import Entry, is_unchanged_on_disk
from lookalike.text import format_count


@dataclass(eq=False)
class Decision:
    """One action that can be undone, on one group or, in bulk, on many."""

    id: int
    description: str
    groups: list[GroupReview]
    run: int | None = None
    removed: set[Path] = field(default_factory=set)  # or replaced by links, if `is_link`
    separated: dict[Path, str] = field(default_factory=dict)  # the key of each file's not-copies mark
    is_link: bool = False
    is_final: bool = False  # whether the user keeps all remaining files


@dataclass(eq=False, slots=True)
class GroupReview:
    """A file's number is its index in `group.files`, which never changes: a changed group gets a new id."""

    id: int
    position: int  # in the scan, from 1. A changed group keeps it.
    group: Group
    decisions: list[Decision] = field(default_factory=list)
    absent: frozenset[Path] = frozenset()  # files that have been deleted or changed, or are offline
    is_obsolete: bool = False  # whether an update of the scan no longer found the group
    outcome: str | None = None  # a description of the result, or None while the group is open

    @property
    def undecided_members(self) -> dict[int, Member]:
        """The files that no decision has taken out of the group, by number."""
        return {
            number: member
            for number, member in enumerate(self.group.files)
            if not any(
                member.entry.path in each.removed or member.entry.path in each.separated
                for each in self.decisions
            )
        }

    @property
    def members(self) -> dict[int, Member]:
        """The undecided files that are on disk, by number."""
        return {n: each for n, each in self.undecided_members.items() if each.entry.path not in self.absent}

    @property
    def current_group(self) -> Group | None:
        """The group of `members`, or None if it lacks the content with which all of them were compared."""
        if not self.decisions and not self.absent:
            return self.group
        members = list(self.members.values())
        if not members or members[0].entry.hash != self.group.keep.entry.hash:
            return None
        if members[0] is self.group.keep:
            return dataclasses.replace(self.group, files=members)
        members[0] = dataclasses.replace(members[0], relation="keeper")
        reason = f"identical to {self.group.keep.entry.path.name}, which has left the group"
        return dataclasses.replace(self.group, keep=members[0], files=members, reason=reason)

    @property
    def version(self) -> str:
        """A digest of `members`, which binds a decision to the files that the user saw."""
        return compute_digest([(n, each.entry.path, each.entry.hash) for n, each in self.members.items()])

    def update_outcome(self) -> None:
        """Call this after any change to the other fields."""
        is_final = bool(self.decisions) and self.decisions[-1].is_final
        paths = [member.entry.path for member in self.group.files]
        if not (is_final or self.is_obsolete or len(self.members) < 2):
            self.outcome = None
        elif count := sum(path in decision.removed for decision in self.decisions for path in paths):
            verb = "linked" if self.decisions[-1].is_link else "removed"
            self.outcome = f"{verb} {format_count(count, 'file')}"
        elif self.is_obsolete:
            self.outcome = "no longer a group"
        else:
            self.outcome = "kept all" if is_final else "not copies" if self.decisions else "no copies left"

    def check_files(self) -> bool:
        """Compare the files' sizes and times with the disk. Return whether `absent` has changed."""
        entries = (member.entry for member in self.undecided_members.values())
        previous = self.absent
        self.absent = frozenset(each.path for each in entries if not is_unchanged_on_disk(each))
        self.update_outcome()
        return self.absent != previous

    def is_equivalent(self, group: Group) -> bool:
        """Return whether a later scan's `group` has no other files or, while open, no other kept file."""
        current, kept_path = self.current_group, group.keep.entry.path
        if not (
            self.outcome or kept_path in self.absent or (current and current.keep.entry.path == kept_path)
        ):
            return False
        links = [each.removed for each in self.decisions if each.is_link]  # A scan finds reflinks.
        keys = _get_file_keys(m for m in group.files if not any(m.entry.path in paths for paths in links))
        return (
            _get_file_keys(self.members.values()) <= keys <= _get_file_keys(self.undecided_members.values())
        )

    def split_members(self, numbers: Sequence[int]) -> tuple[list[Entry], list[Entry]]:
        """Return the files with `numbers` and the others, absent ones last. There must be another."""
        entries = {number: member.entry for number, member in self.undecided_members.items()}
        if len(entries) < 2 or (self.decisions and self.decisions[-1].is_final):
            raise LookalikeError(f"this group is already decided ({self.outcome}); undo that first")
        if unknown := set(numbers) - set(entries):
            raise UsageError(f"the group has no file number {min(unknown)}")
        selected = [entries.pop(number) for number in sorted(set(numbers))]
        if not entries:
            raise UsageError("one file of each group must stay")
        return selected, sorted(entries.values(), key=lambda entry: entry.path in self.absent)

    def create_choices(self, numbers: Sequence[int]) -> list[Choice]:
        """Pair each file to remove with an identical kept one, or else the first. `purge` verifies it."""
        removed, kept = self.split_members(numbers)
        by_hash = {e.hash: e.path for e in reversed(kept) if not e.is_link and e.path not in self.absent}
        return [Choice(by_hash.get(entry.hash, kept[0].path), [entry.path]) for entry in removed]


@dataclass(frozen=True, slots=True)
class GroupFilter:
    """Selects the groups of one kind, with a file under `directory`, that can free `min_gain` bytes."""

    relation: Kind | None = None
    directory: Path | None = None
    min_gain: int = 0

    def __post_init__(self) -> None:
        if self.relation not in (None, *KINDS):
            raise UsageError(f"relation={self.relation!r} is not one of {', '.join(KINDS)}")

    def select_groups(self, reviews: list[GroupReview]) -> list[GroupReview]:
        reviews = [
            r for r in reviews if self.relation in (None, r.group.kind) and r.group.gain >= self.min_gain
        ]
        if self.directory is None:
            return reviews
        prefix = os.path.join(self.directory, "")
        return [r for r in reviews if any(str(m.entry.path).startswith(prefix) for m in r.group.files)]


class Scan:
    """The groups of one scan. An update keeps the position of each, and appends new ones."""

    def __init__(
        self,
        groups: list[GroupReview],
        keep: PathLike = "best",
        near_duplicates: bool = False,
        unchecked_count: int = 0,
    ) -> None:
        self.groups, self.keep, self.near_duplicates = groups, keep, near_duplicates
        self.unchecked_count = unchecked_count  # files and directories that could not be compared
        self._groups_by_id = {review.id: review for review in groups}
        self._last_selection = GroupFilter(), groups

    def get_group(self, id: int) -> GroupReview | None:
        return self._groups_by_id.get(id)

    def select_groups(self, group_filter: GroupFilter) -> list[GroupReview]:
        if (selection := self._last_selection)[0] != group_filter:
            selection = self._last_selection = group_filter, group_filter.select_groups(self.groups)
        return selection[1]

    def find_next_open(self, after: GroupReview, group_filter: GroupFilter) -> GroupReview | None:
        """Return the first open group from `after` on, wrapping around."""
        reviews = [review for review in self.select_groups(group_filter) if not review.outcome]
        return next(itertools.chain((r for r in reviews if r.position >= after.position), reviews), None)

    def merge_groups(self, groups: Iterable[Group], ids: Iterator[int]) -> list[GroupReview]:
        """Return the reviews for a later scan's `groups`. An unchanged group keeps its id and decisions."""
        reviews, unmatched = list(self.groups), set(self.groups)
        reviews_by_file = {member.entry.path: review for review in reviews for member in review.group.files}
        for group in groups:
            candidates = (reviews_by_file.get(member.entry.path) for member in group.files)
            if (previous := next((each for each in candidates if each in unmatched), None)) is None:
                reviews.append(GroupReview(next(ids), len(reviews) + 1, group))
                continue
            unmatched.remove(previous)
            if not previous.is_obsolete and previous.is_equivalent(group):
                continue
            if previous.is_obsolete or not (previous.check_files() and previous.is_equivalent(group)):
                reviews[previous.position - 1] = GroupReview(next(ids), previous.position, group)
        for review in unmatched:
            if not review.outcome:
                review.check_files()
                review.is_obsolete = not review.outcome
                review.update_outcome()
        return reviews


def compute_digest(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(value).encode())


def _get_file_keys(members: Iterable[Member]) -> set[tuple[Path, bytes, int]]:
    return {(member.entry.path, member.entry.hash, member.entry.mtime) for member in members}
