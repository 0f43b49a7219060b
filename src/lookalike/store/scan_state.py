"""What the catalogue records of each scanned directory, so that an update repeats no work.

Every function that writes runs within the caller's transaction.
"""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lookalike.images.find import split_path
from lookalike.images.formats import DECODER_VERSION
from lookalike.store.directories import DirectoryRecord, read_storable_signature


class FileRecord(NamedTuple):
    name: bytes
    size: int
    mtime: int
    ctime: int
    inode: int
    device: int
    is_link: int
    id: int
    content: int | None  # None if the file was skipped
    sidecar_digest: bytes | None
    is_complete: int  # It has every method's descriptors, or its skip is permanent.
    decoder_version: int


def save_online_directory(
    db: sqlite3.Connection, record: DirectoryRecord | None, path: bytes, device: int, inode: int
) -> DirectoryRecord:
    """Insert the directory if `record` is None, or else update what differs from `record`."""
    is_current = record and (record.device, record.inode, record.is_offline) == (device, inode, 0)
    if record and is_current and record.is_mount_point is not None:
        return record
    # Device numbers change at a remount, so only those read at the same time can be compared.
    values = path, device, inode, read_storable_signature(split_path(path)[0])[5] != device
    columns, row = "(path, device, inode, is_mount_point, is_offline)", "(?, ?, ?, ?, 0)"
    if record is None:
        cursor = db.execute(f"INSERT INTO directories {columns} VALUES {row}", values)
        return DirectoryRecord(cursor.lastrowid or 0, device, inode)
    db.execute(f"UPDATE directories SET {columns} = {row} WHERE id = ?", (*values, record.id))
    return record


def save_ignored_suffixes(db: sqlite3.Connection, record: DirectoryRecord, counts: Mapping[str, int]) -> None:
    text = json.dumps(counts, sort_keys=True) if counts else "{}"
    if text != record.ignored_suffixes:
        db.execute("UPDATE directories SET ignored_suffixes = ? WHERE id = ?", (text, record.id))


def mark_offline(db: sqlite3.Connection, directory_id: int) -> None:
    db.execute("UPDATE directories SET is_offline = 1 WHERE id = ? AND NOT is_offline", [directory_id])


def clear_listing(db: sqlite3.Connection, directory_id: int, unless_digest: bytes | None = None) -> None:
    """Make the next update compare the directory's files, unless its listing has `unless_digest`."""
    query = "UPDATE directories SET listing_digest = NULL, complete_method_ids = ''"
    db.execute(f"{query} WHERE id = ? AND listing_digest IS NOT ?", [directory_id, unless_digest])


def mark_complete(db: sqlite3.Connection, directory_id: int, digest: bytes, method_ids: list[int]) -> None:
    """Record that `method_ids` have no work in the directory while its listing has `digest`."""
    query = "SELECT complete_method_ids FROM directories WHERE id = ? AND listing_digest = ?"
    (previous_ids,) = db.execute(query, [directory_id, digest]).fetchone() or [""]
    complete_ids = " ".join(sorted({*map(str, method_ids), *previous_ids.split()}))
    query = "UPDATE directories SET listing_digest = ?, complete_method_ids = ? WHERE id = ?"
    db.execute(query, (digest, complete_ids, directory_id))


def add_image_counts(db: sqlite3.Connection, changes: Mapping[int, int]) -> None:
    """`changes` maps a directory's id to the change in its number of images."""
    db.executemany("UPDATE directories SET image_count = image_count + ?2 WHERE id = ?1", changes.items())


def read_files(
    db: sqlite3.Connection, directory_id: int, method_ids: Sequence[int], names: Iterable[bytes] | None = None
) -> dict[bytes, FileRecord]:
    """Return a directory's files, or only those with `names`, by name."""
    query = f"""
        SELECT name, f.size, f.mtime, ctime, f.inode, device, is_link, f.id, content, sidecar_digest,
            CASE WHEN content
                THEN (SELECT count(*) = {len(method_ids)} FROM descriptors s
                      WHERE s.item = f.content AND method IN ({",".join(map(str, method_ids))}))
                ELSE k.is_permanent END,
            coalesce(c.decoder_version, k.decoder_version, {DECODER_VERSION})
        FROM files f LEFT JOIN contents c ON c.id = f.content LEFT JOIN skips k ON k.file = f.id
        WHERE directory = ?"""
    if names is None:
        rows = db.execute(query, [directory_id]).fetchall()
    else:
        rows = [row for name in names for row in db.execute(f"{query} AND name = ?", [directory_id, name])]
    return {row[0]: FileRecord(*row) for row in rows}


def read_file_names(db: sqlite3.Connection, directory_id: int) -> list[bytes]:
    return [name for (name,) in db.execute("SELECT name FROM files WHERE directory = ?", [directory_id])]


def save_file_identity(db: sqlite3.Connection, file_id: int, identity: tuple[int, int, bool]) -> None:
    db.execute("UPDATE files SET (inode, device, is_link) = (?, ?, ?) WHERE id = ?", (*identity, file_id))


def save_root(db: sqlite3.Connection, path: bytes, exclude_globs: Sequence[str] | None) -> None:
    """Record a directory that the user named. With `exclude_globs=None` it keeps its globs."""
    db.execute("INSERT OR IGNORE INTO roots (path) VALUES (?)", [path])
    if exclude_globs is not None:
        db.execute("UPDATE roots SET exclude_globs = ? WHERE path = ?", [json.dumps(exclude_globs), path])
