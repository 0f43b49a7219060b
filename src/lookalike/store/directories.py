"""Read the catalogue's directories, and convert paths and stat signatures to the form that it stores."""

import functools
import itertools
import json
import os
import sqlite3
from collections.abc import Iterable
from typing import Any, NamedTuple

from lookalike.errors import LookalikeError, UsageError
from lookalike.images.find import (
    PathLike,
    StatSignature,
    decode_path,
    ensure_trailing_separator,
    is_same_directory,
    read_stat_signature,
    resolve_path,
    split_path,
)

type Directories = PathLike | Iterable[PathLike] | None
MAX_INLINE_DIRECTORIES = 100  # directories that are written out in a query


class DirectoryRecord(NamedTuple):
    """A row of the table of directories."""

    id: int
    device: int
    inode: int
    is_offline: int = 0
    listing_digest: bytes | None = None  # None while files remain to be read
    complete_method_ids: str = ""  # separated by spaces; valid for `listing_digest`
    image_count: int = 0
    ignored_suffixes: str = "{}"
    is_mount_point: int | None = None


_COLUMNS = ", ".join(DirectoryRecord._fields)


def read_directories(db: sqlite3.Connection, roots: Iterable[bytes] = ()) -> dict[bytes, DirectoryRecord]:
    """Return the directories at or below `roots`, or all, by path."""
    condition, values = build_subtree_condition(roots)
    rows = db.execute(f"SELECT path, {_COLUMNS} FROM directories d WHERE {condition}", values)
    return {row[0]: DirectoryRecord(*row[1:]) for row in rows}


def read_directory(db: sqlite3.Connection, path: bytes) -> DirectoryRecord | None:
    row = db.execute(f"SELECT {_COLUMNS} FROM directories WHERE path = ?", [path]).fetchone()
    return row and DirectoryRecord(*row)


def read_roots(db: sqlite3.Connection) -> dict[bytes, list[str]]:
    """Return the directories that the user named, each with its globs to exclude."""
    return {path: json.loads(globs) for path, globs in db.execute("SELECT path, exclude_globs FROM roots")}


def wrap_to_int64(number: int) -> int:
    """SQLite's integers are signed and 64 bits wide; some inodes and times are not."""
    return (number + 2**63) % 2**64 - 2**63


def wrap_signature_to_int64(signature: StatSignature) -> StatSignature:
    name, size, mtime, ctime, inode, device, is_link = signature
    if -(2**63) <= mtime | ctime | inode | device < 2**63 and max(inode, device) < 2**63:
        return signature
    mtime, ctime, inode, device = map(wrap_to_int64, (mtime, ctime, inode, device))
    return name, size, mtime, ctime, inode, device, is_link


def read_storable_signature(path: PathLike | bytes) -> StatSignature:
    return wrap_signature_to_int64(read_stat_signature(os.fsencode(os.path.expanduser(path))))


def resolve_directory(db: sqlite3.Connection, directory: PathLike) -> bytes:
    """Return the path under which the catalogue stores `directory`.

    One directory may have several paths: in another case or Unicode form, or on a share mounted twice.
    """
    if not os.fspath(directory):
        raise UsageError("a directory's name is empty")
    lexical_path = ensure_trailing_separator(os.fsencode(os.path.abspath(os.path.expanduser(directory))))
    path = ancestor = ensure_trailing_separator(resolve_path(directory))
    if lexical_path != path and is_indexed(db, lexical_path) and _resolve_links(lexical_path) == path:
        return lexical_path  # A linked subdirectory keeps the path by which it was found.
    while not read_directory(db, ancestor):
        if os.path.isdir(ancestor):
            query = "SELECT path FROM directories WHERE inode = ? AND inode"
            for (stored_path,) in db.execute(query, [wrap_to_int64(os.stat(ancestor).st_ino)]).fetchall():
                if stored_path == _resolve_links(stored_path) and is_same_directory(stored_path, ancestor):
                    return stored_path + path[len(ancestor) :]
        if split_path(ancestor)[0] == ancestor:
            break
        ancestor = split_path(ancestor)[0]
    return path


def _resolve_links(directory: bytes) -> bytes:
    return ensure_trailing_separator(os.path.realpath(directory))


def list_paths(paths: Directories) -> list[PathLike]:
    """Convert None, one path or several paths to a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else [] if paths is None else list(paths)


def resolve_directories(db: sqlite3.Connection, directories: Directories) -> tuple[bytes, ...]:
    return tuple(sorted({resolve_directory(db, path) for path in list_paths(directories)}))


def resolve_files(db: sqlite3.Connection, files: PathLike | Iterable[PathLike]) -> list[bytes]:
    """Return the paths under which the catalogue stores `files`."""
    resolve_parent = functools.cache(functools.partial(resolve_directory, db))
    parts = (os.path.split(os.path.abspath(os.path.expanduser(file))) for file in list_paths(files))
    return [resolve_parent(directory) + os.fsencode(name) for directory, name in parts]


def build_subtree_condition(directories: Iterable[bytes]) -> tuple[str, list[Any]]:
    """Return an SQL condition, and its values, for rows `d` at or below `directories`, or for all rows."""
    bounds = [bound for path in directories for bound in (path, path[:-1] + bytes([path[-1] + 1]))]
    if len(bounds) <= 2 * MAX_INLINE_DIRECTORIES:
        return f"({' OR '.join(['d.path >= ? AND d.path < ?'] * (len(bounds) // 2)) or 1})", bounds
    # A long chain of OR is slow to plan, and then refused. JSON holds no bytes, so it points into a blob.
    starts = list(itertools.accumulate(map(len, bounds), initial=1))
    spans = [[starts[i], starts[i + 1], len(bounds[i])] for i in range(0, len(bounds), 2)]
    low, high = (f"substr(?, json_extract(j.value, '$[{i}]'), json_extract(j.value, '$[2]'))" for i in (0, 1))
    source = f"json_each(?) j CROSS JOIN directories u ON u.path >= {low} AND u.path < {high}"
    return f"d.id IN (SELECT u.id FROM {source})", [json.dumps(spans), *[b"".join(bounds)] * 2]


def is_indexed(db: sqlite3.Connection, directory: bytes) -> bool:
    condition, values = build_subtree_condition([directory])
    return db.execute(f"SELECT 1 FROM directories d WHERE {condition}", values).fetchone() is not None


def require_indexed(db: sqlite3.Connection, directory: bytes) -> None:
    if not is_indexed(db, directory):
        if not os.path.exists(decode_path(directory)):
            raise UsageError(f"{decode_path(directory)}: no such directory")
        raise LookalikeError(f"{decode_path(directory)} is not in the index")
