"""Look up indexed image files."""

import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from lookalike.images.find import PathLike, join_decoded_path, split_path
from lookalike.store.catalogue import IN_JSON_LIST, select_integer_array
from lookalike.store.directories import (
    build_subtree_condition,
    read_directory,
    read_storable_signature,
    resolve_directory,
    wrap_to_int64,
)

if TYPE_CHECKING:
    import numpy as np

FILES_BY_DIRECTORY = "directories d CROSS JOIN files f ON f.directory = d.id"
FILES_WITH_CONTENTS = "files f JOIN directories d ON d.id = f.directory JOIN contents c ON c.id = f.content"
_ENTRY_COLUMNS = """f.id, d.path, f.name, f.content, c.hash, f.size, f.mtime, f.ctime, f.device, f.inode,
    f.is_link, d.is_offline, c.format, c.width, c.height, f.capture_time, c.frame_count, c.duration"""


@dataclass(frozen=True)
class Entry:
    """An indexed image or video file. Files with the same bytes have the same `content` and `hash`."""

    id: int
    path: Path
    content: int
    hash: bytes
    size: int
    mtime: int  # nanoseconds
    ctime: int
    device: int
    inode: int
    is_link: bool  # reached through a symbolic link
    offline: bool
    format: str
    width: int
    height: int
    taken: str | None
    frames: int
    duration: float | None = field(default=None, kw_only=True)  # of a video, in seconds; None for a still

    @property
    def media(self) -> Literal["images", "videos"]:
        """The value of the option `media` that selects this file."""
        return "images" if self.duration is None else "videos"

    @property
    def identity(self) -> object:
        """Equal for all links and paths that lead to one file.

        It includes the size because inode numbers repeat: on memory cards, and on Btrfs over NFS.
        """
        return (self.device, self.inode, self.size) if self.inode else self.id


def read_file_identity(path: PathLike) -> object:
    """`Entry.identity` of the file that is at `path` now, or None if it has no inode number."""
    _, size, _, _, inode, device, _ = read_storable_signature(path)
    return (device, inode, size) if inode else None


def is_unchanged_on_disk(entry: Entry) -> bool:
    """Whether the file exists with its indexed size and modification time."""
    return read_storable_signature(entry.path)[1:3] == (entry.size, entry.mtime)


def select_entries(
    db: sqlite3.Connection, condition: str, values: Sequence[Any] = (), directories: tuple[bytes, ...] = ()
) -> list[Entry]:
    """Return the entries under `directories` that meet an SQL `condition` on `FILES_WITH_CONTENTS`."""
    entries = []
    for row in db.execute(f"SELECT {_ENTRY_COLUMNS} FROM {FILES_WITH_CONTENTS} WHERE {condition}", values):
        if not directories or row[1].startswith(directories):
            fields: tuple[Any, ...] = (*row[3:10], bool(row[10]), bool(row[11]), *row[12:-1])
            entries.append(Entry(row[0], join_decoded_path(row[1], row[2]), *fields, duration=row[-1]))
    return entries


def list_entries(db: sqlite3.Connection, directories: Iterable[bytes]) -> list[Entry]:
    return select_entries(db, *build_subtree_condition(directories))


def find_entries_by_hash(db: sqlite3.Connection, digest: bytes) -> list[Entry]:
    return select_entries(db, "c.hash = ?", [digest])


def find_entry_by_id(db: sqlite3.Connection, file_id: int) -> Entry | None:
    return next(iter(select_entries(db, "f.id = ?", [wrap_to_int64(file_id)])), None)


def find_successor(db: sqlite3.Connection, file_id: int, directories: tuple[bytes, ...] = ()) -> Entry | None:
    """Find a file with the bytes that the removed `file_id` had: the moved file itself, or else a copy."""
    row = db.execute("SELECT content, inode FROM removed_files WHERE id = ?", [file_id]).fetchone()
    condition = "f.content = ? ORDER BY f.inode != ?, d.is_offline, f.is_link, f.id"
    return next(iter(select_entries(db, condition, row, directories)), None) if row else None


def find_entry_by_path(db: sqlite3.Connection, path: PathLike) -> Entry | None:
    directory, name = split_path(os.fsencode(os.path.abspath(os.path.expanduser(path))))
    condition = "d.path = ? AND f.name = ?"
    entries = select_entries(db, condition, [directory, name])
    entries = entries or select_entries(db, condition, [resolve_directory(db, os.fsdecode(directory)), name])
    return next(iter(entries), None)


def find_entries_by_content(
    db: sqlite3.Connection, contents: Iterable[int], directories: tuple[bytes, ...] = ()
) -> dict[int, list[Entry]]:
    """Return the files of each of `contents`: those online first, links last, then by path."""
    condition = f"f.content {IN_JSON_LIST} ORDER BY d.is_offline, f.is_link, d.path, f.name"
    entries: dict[int, list[Entry]] = {}
    for entry in select_entries(db, condition, [json.dumps([*map(int, contents)])], directories):
        entries.setdefault(entry.content, []).append(entry)
    return entries


def read_contents_outside(db: sqlite3.Connection, directories: Iterable[bytes]) -> np.ndarray:
    """Return the content of each file that is not directly in one of `directories`."""
    ids = [record.id for path in directories if (record := read_directory(db, path))]
    source = f"{FILES_BY_DIRECTORY} WHERE d.id NOT {IN_JSON_LIST}"
    return select_integer_array(db, "f.content", source, [json.dumps(ids)])
