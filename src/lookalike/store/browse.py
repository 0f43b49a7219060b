"""List the catalogue's images by date and by directory, a page at a time.

Pages use keyset pagination, so their cost does not grow with their position.
"""

import sqlite3
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from lookalike.images.find import SEPARATOR
from lookalike.store.directories import build_subtree_condition
from lookalike.store.entries import FILES_BY_DIRECTORY, Entry, find_entry_by_id, select_entries
from lookalike.store.media import Media, build_directory_source, build_media_condition

# The capture time, or else the modification time. `files_by_date` indexes this exact expression.
_DATE = "coalesce(f.capture_time, strftime('%Y-%m-%dT%H:%M:%S', f.mtime / 1000000000, 'unixepoch'))"
_FILES_BY_DATE = "files f INDEXED BY files_by_date CROSS JOIN directories d ON d.id = f.directory"
MAX_SORTED_IMAGES = 20_000  # Sorting this many images is faster than scanning `files_by_date` for them.


class DateCursor(NamedTuple):
    """An image's position in the order by date."""

    date: str
    content: int = 0
    file: int = 0


@dataclass(frozen=True)
class DirectorySummary:
    """A directory, with counts of the images in it and below it."""

    path: bytes
    image_count: int
    offline_count: int
    has_subdirectories: bool
    first_image_directory: bytes | None  # the first of these directories that has images of its own


def count_images(db: sqlite3.Connection, directories: tuple[bytes, ...] = (), media: Media = None) -> int:
    condition, values = build_subtree_condition(directories)
    query = f"SELECT coalesce(sum(image_count), 0) FROM {build_directory_source(media)} d WHERE {condition}"
    return db.execute(query, values).fetchone()[0]


def list_by_date(
    db: sqlite3.Connection,
    directories: tuple[bytes, ...],
    n: int,
    start: DateCursor | None = None,
    newer: bool = False,
    media: Media = None,
) -> list[tuple[DateCursor, Entry]]:
    """List the next `n` images that are older than `start`, or `newer`, nearest to it first."""
    condition, values = build_subtree_condition(directories)
    condition += f" AND {build_media_condition(media)}"
    is_small_selection = directories and count_images(db, directories) <= MAX_SORTED_IMAGES
    source = FILES_BY_DIRECTORY if is_small_selection else _FILES_BY_DATE
    select = f"SELECT {_DATE}, f.content, f.id FROM {source} WHERE f.content IS NOT NULL AND {condition}"
    date, content, file = start or DateCursor("" if newer else "~")
    operator, direction = (">", "ASC") if newer else ("<", "DESC")
    # SQLite cannot seek by a row-value comparison on an expression, and a whole collection may share one
    # date. So the rest of that date has a query of its own.
    cursors = db.execute(
        f"{select} AND {_DATE} = ? AND f.content {operator}= ? AND (f.content, f.id) {operator} (?, ?)"
        f" ORDER BY 2 {direction}, 3 {direction} LIMIT ?",
        [*values, date, content, content, file, n],
    ).fetchall()
    cursors += db.execute(
        f"{select} AND {_DATE} {operator} ? ORDER BY 1 {direction}, 2 {direction}, 3 {direction} LIMIT ?",
        [*values, date, n - len(cursors)],
    )
    return [(DateCursor(*row), entry) for row in cursors if (entry := find_entry_by_id(db, row[2]))]


def count_by_month(
    db: sqlite3.Connection, directories: tuple[bytes, ...] = (), media: Media = None
) -> dict[str, int]:
    """Count the images of each month, such as "2021-06", newest first."""
    condition, values = build_subtree_condition(directories)
    if media or 3 * count_images(db, directories) < 2 * count_images(db):
        counts = _count_by_month(db, f"{condition} AND {build_media_condition(media)}", values)
    else:  # Counting all files needs only `files_by_date`, so it is quicker to subtract the others.
        counts = _count_all_by_month(db) - _count_by_month(db, f"NOT {condition}", values)
    return dict(sorted(counts.items(), reverse=True))


def _count_by_month(db: sqlite3.Connection, condition: str, values: list[bytes]) -> Counter[str]:
    source = f"{FILES_BY_DIRECTORY} WHERE f.content IS NOT NULL AND {condition}"
    rows = db.execute(f"SELECT substr({_DATE}, 1, 7), count(*) FROM {source} GROUP BY 1", values)
    return Counter(dict(rows))


def _count_all_by_month(db: sqlite3.Connection) -> Counter[str]:
    counts: Counter[str] = Counter()
    source = "files f INDEXED BY files_by_date WHERE f.content IS NOT NULL"
    next_month_query = f"SELECT substr({_DATE}, 1, 7) FROM {source} AND {_DATE} > ? ORDER BY {_DATE} LIMIT 1"
    count_query = f"SELECT count(*) FROM {source} AND {_DATE} >= ? AND {_DATE} < ?"
    end = ""
    while row := db.execute(next_month_query, [end]).fetchone():
        month, end = row[0], f"{row[0]}~"
        counts[month] = db.execute(count_query, [month, end]).fetchone()[0]
    return counts


def read_file_ids(db: sqlite3.Connection, directory: bytes, media: Media = None) -> dict[bytes, int]:
    """Return the ids of the images directly in `directory`, by name."""
    query = f"SELECT f.name, f.id FROM {FILES_BY_DIRECTORY} WHERE d.path = ? AND f.content IS NOT NULL"
    return dict(db.execute(f"{query} AND {build_media_condition(media)}", [directory]))


def find_cover_image(
    db: sqlite3.Connection, directory: DirectorySummary, media: Media = None
) -> Entry | None:
    """Return an image to represent the directory."""
    condition = f"d.path = ? AND {build_media_condition(media)} ORDER BY f.name LIMIT 1"
    return next(iter(select_entries(db, condition, [directory.first_image_directory])), None)


def summarize_directory(db: sqlite3.Connection, path: bytes, media: Media = None) -> DirectorySummary:
    return next(iter(_summarize_subtrees(db, path, "?1", media)), DirectorySummary(path, 0, 0, False, None))


def list_subdirectories(db: sqlite3.Connection, path: bytes, media: Media = None) -> list[DirectorySummary]:
    """List the directories directly in `path` that have images in or below them."""
    child = f"substr(path, 1, length(?1) + instr(substr(path, length(?1) + 1), x'{SEPARATOR.hex()}'))"
    return [summary for summary in _summarize_subtrees(db, path, child, media) if summary.path != path]


def _summarize_subtrees(
    db: sqlite3.Connection, path: bytes, group_expression: str, media: Media
) -> list[DirectorySummary]:
    """Sum the directories at or below `path`, each toward the ancestor that `group_expression` gives."""
    condition, values = build_subtree_condition([path])
    query = (
        f"SELECT {group_expression}, sum(image_count), sum(image_count * is_offline), max(path), min(path)"
        f" FROM {build_directory_source(media)} d WHERE {condition} AND image_count GROUP BY 1"
    )
    return [
        DirectorySummary(group_path, image_count, offline_count, last_path != group_path, first_path)
        for group_path, image_count, offline_count, last_path, first_path in db.execute(
            query, [path, *values]
        )
    ]
