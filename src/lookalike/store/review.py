"""SQL for a review: detecting changes by other programs, and looking up quarantined files."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

from lookalike.images.find import decode_path
from lookalike.store.journal import RECORDS


class Checksums(NamedTuple):
    """Unlike the catalogue's revision, these do not change when a cache is written."""

    files: tuple[object, ...] = ()
    marks: tuple[object, ...] = ()


def read_checksums(db: sqlite3.Connection) -> Checksums:
    files = db.execute(
        "SELECT count(*), max(id), total(content), (SELECT total(id) FROM directories WHERE is_offline),"
        " (SELECT count(*) FROM journal_operations WHERE state = 'undone')"
        " FROM files WHERE content IS NOT NULL"
    )
    marks = db.execute("SELECT count(*), total(mark), group_concat(hex(substr(hash, 1, 4))) FROM not_copies")
    return Checksums(files.fetchone(), marks.fetchone())


def is_restorable(db: sqlite3.Connection, run: int) -> bool:
    query = f"SELECT 1 FROM {RECORDS} WHERE q.run = ?1 AND state NOT IN ('restored', 'purged', 'missing')"
    query += (
        " UNION ALL SELECT 1 FROM journal_operations WHERE run = ?1 AND state NOT IN ('undone', 'missing')"
    )
    return db.execute(query, [run]).fetchone() is not None


def find_quarantined_files(db: sqlite3.Connection, digest: bytes) -> list[tuple[Path, Path]]:
    """Return the original and the current path of each quarantined file with the hash `digest`."""
    rows = db.execute(f"SELECT q.path, r.name FROM {RECORDS} WHERE hash = ? AND state = 'held'", [digest])
    paths = [(decode_path(quarantine), decode_path(name)) for quarantine, name in rows]
    return [(quarantine.parent.parent / name, quarantine / name) for quarantine, name in paths]
