"""The data classes for a cleanup's plan and its results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from lookalike.images.find import PathLike
from lookalike.indexing.summary import Summary
from lookalike.store.operations import LinkType

type RunKind = Literal["quarantine", "link", "import"]


@dataclass(frozen=True, slots=True)
class Choice:
    """The user's selection in one group of copies: the file to keep, and the files to remove."""

    keep: PathLike
    remove: Sequence[PathLike]


@dataclass(frozen=True, slots=True)
class Sidecar:
    """A file that moves with an image. `kept_path` is the identical file that the kept file has, if any."""

    path: Path
    size: int
    hash: bytes
    kept_path: Path | None


@dataclass(frozen=True, slots=True)
class Removal:
    """One image to quarantine, and the kept file that replaces it.

    `relation` describes how the two compare. `picked` means that only the user's pick allows the removal.
    With a `link_type`, the file is not quarantined but replaced with a link to the kept file.
    """

    path: Path
    size: int
    hash: bytes
    keeper: Path
    kept_hash: bytes
    relation: str
    picked: bool = False
    sidecars: tuple[Sidecar, ...] = ()
    link_type: LinkType | None = None


@dataclass(frozen=True, slots=True)
class SkippedRemoval:
    """A file that is not removed, and why.

    `pickable` means that a pick would remove it, and `lossy` that it is a candidate for `lossy=True`.
    `size` is its length in bytes, which only a plan gives.
    """

    path: Path
    reason: str
    keeper: Path | None = None
    pickable: bool = False
    lossy: bool = False
    size: int | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    """The files to quarantine and the copies that stay, with the directories that the user named.

    `emptied_directories` would be left without files. An album is information, even if it has only copies.
    With `link`, each of the `removals` becomes a link, and every path stays.
    """

    removals: list[Removal]
    left: list[SkippedRemoval]
    directories: tuple[Path, ...] = ()
    against: tuple[Path, ...] = ()
    protect: tuple[Path, ...] = ()
    summary: Summary | None = field(default=None, compare=False)  # of the index update
    emptied_directories: tuple[Path, ...] = ()
    link: bool = False

    @property
    def gain(self) -> int:
        """The bytes that the plan quarantines or links, sidecars included."""
        return sum(each.size + sum(sidecar.size for sidecar in each.sidecars) for each in self.removals)

    @property
    def lossy_gain(self) -> int:
        """The bytes in the candidates for `lossy=True`."""
        return sum(each.size or 0 for each in self.left if each.lossy)


@dataclass(frozen=True, slots=True)
class Move:
    """A moved or deleted file. `path` is its original path, and `target_path` its current one, if any."""

    path: Path
    target_path: Path | None
    size: int
    keeper: Path | None = None  # from `purge`: the kept file that was verified
    identical: bool = False  # whether that has the same bytes


@dataclass(slots=True)
class Outcome:
    """The result of a clean, undo or purge. `run` is None if no run, or more than one, was concerned."""

    run: int | None = None
    done: list[Move] = field(default_factory=list)
    left: list[SkippedRemoval] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(move.size for move in self.done)


@dataclass(frozen=True, slots=True)
class Run:
    """One run of a cleanup or an import, with the counts of its files by state.

    `held` counts the files in quarantine, and `size` their bytes. `missing` counts the files that another
    program has moved or deleted. `linked` and `imported` count files that `undo` has not yet processed.
    """

    id: int
    started: datetime
    held: int
    size: int
    restored: int
    purged: int
    missing: int
    quarantine_directories: tuple[Path, ...]
    linked: int = 0
    imported: int = 0
    purged_size: int = 0
    linked_size: int = 0
    kind: RunKind = "quarantine"

    @property
    def can_undo(self) -> bool:
        return bool(self.held or self.linked or self.imported)
