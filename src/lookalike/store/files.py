"""Save and remove the catalogue's files. Every function runs within the caller's transaction."""

import os
import sqlite3
from collections.abc import Sequence

from lookalike.errors import UnreadableImage
from lookalike.images.find import StatSignature
from lookalike.images.formats import DECODER_VERSION
from lookalike.store.contents import MAX_CANDIDATES, mark_orphan_if_unused
from lookalike.store.directories import read_directories, read_roots


def save_file(
    db: sqlite3.Connection,
    directory_id: int,
    signature: StatSignature,
    content: int | None,
    file_id: int | None = None,
    sidecar_digest: bytes | None = None,
    sidecar_times: tuple[str | None, str | None] = (None, None),
) -> int:
    """Insert a file, or update the one with `file_id`. Return its id.

    The first of `sidecar_times` overrides the content's capture time, and the second is a fallback for it.
    """
    columns = (
        "directory, name, size, mtime, ctime, inode, device, is_link, content, sidecar_digest, capture_time"
    )
    row = "?, ?, ?, ?, ?, ?, ?, ?, ?, ?, coalesce(?, (SELECT capture_time FROM contents WHERE id = ?), ?)"
    values = (directory_id, *signature, content, sidecar_digest, sidecar_times[0], content, sidecar_times[1])
    if file_id is None:
        return db.execute(f"INSERT INTO files ({columns}) VALUES ({row})", values).lastrowid or 0
    db.execute(f"UPDATE files SET ({columns}) = ({row}) WHERE id = ?", (*values, file_id))
    db.execute("DELETE FROM skips WHERE file = ?", [file_id])
    return file_id


def was_skipped(db: sqlite3.Connection, file_id: int | None, signature: StatSignature, reason: str) -> bool:
    """Whether the last update skipped the file for `reason`, and the file has not changed since."""
    query = (
        "SELECT 1 FROM skips s JOIN files f ON f.id = s.file"
        " WHERE file = ? AND reason = ? AND (size, mtime, ctime) = (?, ?, ?)"
    )
    return db.execute(query, (file_id, reason, *signature[1:4])).fetchone() is not None


def save_skip(db: sqlite3.Connection, file_id: int, error: UnreadableImage) -> None:
    detail = error.detail.encode(errors="backslashreplace").decode()
    values = file_id, error.reason, detail, error.is_permanent, DECODER_VERSION
    db.execute("INSERT OR REPLACE INTO skips VALUES (?, ?, ?, ?, ?)", values)


def remove_files(
    db: sqlite3.Connection, directory_id: int, path: bytes, files: Sequence[tuple[int, int | None]]
) -> list[int]:
    """Remove (id, content) pairs from the directory at `path`. Return the contents of the images."""
    db.executemany("DELETE FROM files WHERE id = ?", [file[:1] for file in files])
    db.executemany("DELETE FROM skips WHERE file = ?", [file[:1] for file in files if file[1] is None])
    contents = [content for _, content in files if content is not None]
    for content in contents:
        mark_orphan_if_unused(db, content, path)
    query = "UPDATE directories SET image_count = image_count - ?, listing_digest = NULL WHERE id = ?"
    db.execute(query, [len(contents), directory_id])
    return contents


def remove_directory(db: sqlite3.Connection, directory_id: int, path: bytes) -> list[int]:
    """Remove one directory and its own files. Return the contents of its images."""
    files = db.execute("SELECT id, content FROM files WHERE directory = ?", [directory_id]).fetchall()
    contents = remove_files(db, directory_id, path, files)
    db.execute("DELETE FROM directories WHERE id = ?", [directory_id])
    return contents


def remove_moved_file(db: sqlite3.Connection, content: int, inode: int) -> bool:
    """Remove the entry for a moved file's previous path. Return whether there was one."""
    rows = db.execute(
        "SELECT f.id, d.id, d.path, f.name FROM files f JOIN directories d ON d.id = f.directory"
        " WHERE f.content = ? AND f.inode = ? AND f.inode LIMIT ?",
        (content, inode, MAX_CANDIDATES),
    )
    for file_id, directory_id, path, name in rows.fetchall():
        if not os.path.lexists(path + name):
            remove_files(db, directory_id, path, [(file_id, content)])
            return True
    return False


def remove_missing_empty_roots(db: sqlite3.Connection) -> None:
    """Remove the roots that do not exist and have no images, such as the old path of a renamed one."""
    for root in (root for root in read_roots(db) if not os.path.isdir(root)):
        records = read_directories(db, [root])
        if not any(record.image_count for record in records.values()):
            for path, record in records.items():
                remove_directory(db, record.id, path)
            db.execute("DELETE FROM roots WHERE path = ?", [root])
