"""Update the entry of one file that a cleanup has removed, replaced or restored, without a scan."""

import os
import sqlite3
from pathlib import Path

from lookalike.images.find import is_inside, split_path
from lookalike.store import files
from lookalike.store.contents import save_content
from lookalike.store.directories import read_directory, read_roots, read_storable_signature
from lookalike.store.entries import FILES_BY_DIRECTORY
from lookalike.store.journal import read_inode


def unindex_file(db: sqlite3.Connection, path: Path) -> None:
    directory, name = split_path(os.fsencode(path))
    query = f"SELECT d.id, f.id, f.content FROM {FILES_BY_DIRECTORY} WHERE d.path = ? AND f.name = ?"
    if row := db.execute(query, (directory, name)).fetchone():
        files.remove_files(db, row[0], directory, [row[1:]])


def refresh_signature(db: sqlite3.Connection, path: Path) -> None:
    """Store the new inode and mtime of a replaced file. Its ctime is 0, so the next update hashes it."""
    name, _, mtime, _, inode, device, _ = read_storable_signature(path)
    directory = split_path(os.fsencode(path))[0]
    db.execute(
        "UPDATE files SET mtime = ?, ctime = 0, inode = ?, device = ?"
        " WHERE name = ? AND directory = (SELECT id FROM directories WHERE path = ?)",
        (mtime, inode, device, name, directory),
    )
    db.execute("UPDATE directories SET listing_digest = NULL WHERE path = ?", [directory])


def reindex_file(db: sqlite3.Connection, path: Path, digest: bytes) -> None:
    """Add a restored image to the catalogue, unless its content or its directory has been forgotten.

    Its ctime is stored as 0, so that the next update verifies `digest`.
    """
    if not db.execute("SELECT 1 FROM contents WHERE hash = ?", [digest]).fetchone():
        return
    name, size, mtime, _, inode, device, is_link = read_storable_signature(path)
    directory = split_path(os.fsencode(path))[0]
    if record := read_directory(db, directory):
        directory_id = record.id
    elif is_inside(directory, read_roots(db).keys()):
        query = "INSERT INTO directories (path, device, inode) VALUES (?, ?, ?)"
        directory_id = db.execute(query, (directory, device, read_inode(path.parent))).lastrowid or 0
    else:
        return
    unindex_file(db, path)
    signature = (name, size, mtime, 0, inode, device, is_link)
    files.save_file(db, directory_id, signature, save_content(db, digest, signature, None)[0])
    query = "UPDATE directories SET image_count = image_count + 1, listing_digest = NULL WHERE id = ?"
    db.execute(query, [directory_id])
