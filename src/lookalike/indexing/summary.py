"""What an update did."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from lookalike.store.status import SkippedFile
from lookalike.text import format_count, format_ignored_suffixes


@dataclass
class Summary:
    """The numbers of image files that an update added, changed, moved, removed and left unchanged."""

    added: int = 0
    changed: int = 0
    moved: int = 0
    removed: int = 0
    unchanged: int = 0
    described: int = 0  # how many had to be decoded
    skipped: list[SkippedFile] = field(default_factory=list)  # on this run or an earlier one
    offline: list[Path] = field(default_factory=list)  # unreachable directories, whose entries are kept
    ignored_suffixes: dict[str, int] = field(default_factory=dict)  # counts of unread files: {".pdf": 2}
    truncated: list[Path] = field(default_factory=list)  # videos that this run read as far as they go
    live_photo_videos: int = 0  # found by this run, and left out as companions of their stills

    @property
    def reasons(self) -> dict[str, int]:
        """The number of skipped files for each reason, in descending order."""
        return dict(Counter(skip.reason for skip in self.skipped).most_common())

    @property
    def has_changes(self) -> bool:
        return bool(self.added or self.changed or self.moved or self.removed or self.described)

    def __str__(self) -> str:
        counts = {name: getattr(self, name) for name in ("added", "changed", "moved", "removed", "unchanged")}
        parts = [f"{number:,} {name}" for name, number in counts.items() if number] or ["no images"]
        if self.described > self.added + self.changed:  # as for a new method
            parts.append(f"{self.described:,} described")
        if self.skipped:
            reasons = ", ".join(f"{number:,} {reason}" for reason, number in self.reasons.items())
            parts.append(f"{len(self.skipped):,} skipped ({reasons})")
        if self.truncated:
            parts.append(f"{len(self.truncated):,} read in part (truncated)")
        if self.live_photo_videos:
            parts.append(format_count(self.live_photo_videos, "Live Photo video"))
        if self.ignored_suffixes:
            parts.append(format_ignored_suffixes(self.ignored_suffixes))
        if self.offline:
            parts.append(f"{format_count(len(self.offline), 'directory', 'directories')} offline")
        return ", ".join(parts)
