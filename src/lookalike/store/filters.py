"""Which images a search may return: by directory, date, size and kind of media."""

import datetime
import re
import sqlite3
from dataclasses import dataclass
from typing import Any, Self

from lookalike.errors import UsageError
from lookalike.store.directories import Directories, resolve_directories
from lookalike.store.media import Media

type CaptureTime = str | datetime.date | None
type Size = int | tuple[int, int] | None


@dataclass(frozen=True)
class Filters:
    """Which images a search may return. Sizes are (short side, long side)."""

    directories: tuple[bytes, ...] = ()
    after: str | None = None
    before: str | None = None
    min_size: tuple[int, int] | None = None
    max_size: tuple[int, int] | None = None
    media: Media = None

    @classmethod
    def from_arguments(
        cls,
        db: sqlite3.Connection,
        directories: Directories = (),
        after: CaptureTime = None,
        before: CaptureTime = None,
        min_size: Size = None,
        max_size: Size = None,
        media: Media = None,
    ) -> Self:
        times = parse_capture_time(after), parse_capture_time(before)
        sizes = _parse_size(min_size), _parse_size(max_size)
        if media not in (None, "images", "videos"):
            raise UsageError(f'media must be "images" or "videos", not {media!r}')
        return cls(resolve_directories(db, directories), *times, *sizes, media)

    def accepts_capture_time(self, capture_time: str | None) -> bool:
        """Files with one content may differ in capture time, so each hit's files are tested too."""
        if capture_time is None:
            return not (self.after or self.before)
        return (self.after or "") <= capture_time and not (self.before and capture_time >= self.before)

    def build_sql_condition(self) -> tuple[str, list[Any]]:
        """Return a condition on files `f` and contents `c` for all but directories, and its values."""
        conditions: dict[str, Any] = {
            "f.capture_time >= ?": self.after and [self.after],
            "f.capture_time < ?": self.before and [self.before],
            "min(c.width, c.height) >= ? AND max(c.width, c.height) >= ?": self.min_size,
            "min(c.width, c.height) <= ? AND max(c.width, c.height) <= ?": self.max_size,
            "(c.duration IS NOT NULL) = ?": self.media and [self.media == "videos"],
        }
        active = {sql: values for sql, values in conditions.items() if values}
        return " AND ".join(active) or "1", [value for values in active.values() for value in values]


def parse_capture_time(value: CaptureTime) -> str | None:
    """Convert a year, month, day or time to the ISO 8601 time at which it starts."""
    if value is None:
        return None
    text = str(value).strip()
    if parts := re.fullmatch(r"(\d{4})(?:[-/.:](\d\d?))?(?:[-/.:](\d\d?))?", text):
        text = f"{parts[1]}-{int(parts[2] or 1):02}-{int(parts[3] or 1):02}"
    try:
        return datetime.datetime.fromisoformat(text).replace(tzinfo=None).isoformat(timespec="seconds")
    except ValueError:
        raise UsageError(f"{value!r} is not a date; write it as 2021, 2021-06 or 2021-06-30") from None


def _parse_size(size: Size) -> tuple[int, int] | None:
    if size is None:
        return None
    sides = (size, size) if isinstance(size, int) else size
    if not 0 <= min(sides) <= max(sides) < 2**31:
        raise UsageError(f"{size} is not a size in pixels")
    return min(sides), max(sides)
