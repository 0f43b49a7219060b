"""SQL for the user's not-copies marks. A mark lists hashes, no two of which are copies.

A *separation* takes one file out of a group, by one mark for each content that stays. That file's row has its
location. If an identical file stays, no content hash can tell the two apart. The separation is then a single
row with a `file_count` of 2, and excludes only the file at that location.
"""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import xxhash

from lookalike.store.catalogue import IN_JSON_LIST
from lookalike.store.entries import Entry

_DIGEST_BYTES = 8


class MarkRow(NamedTuple):
    mark: int
    hash: bytes
    file_count: int
    path_digest: bytes | None
    inode: int | None
    content: int | None  # None if the index lacks it

    def select_files(self, identical_files: list[Entry]) -> list[Entry]:
        """Return the separated file by its path, or after a move by its inode, or else by its name."""
        digests = [(entry, compute_path_digest(entry.path)) for entry in identical_files]
        name_digest = (self.path_digest or b"")[_DIGEST_BYTES:]
        return (
            [entry for entry, digest in digests if digest == self.path_digest]
            or [entry for entry in identical_files if self.inode and entry.inode == self.inode]
            or [entry for entry, digest in digests if digest[_DIGEST_BYTES:] == name_digest]
        )


def compute_path_digest(path: Path) -> bytes:
    """Hash the directory and the name. Marks outlast `forget`, so they must not reveal either."""
    return b"".join(xxhash.xxh3_64_digest(os.fsencode(part)) for part in os.path.split(path))


def list_marked_non_copies(db: sqlite3.Connection, digest: bytes) -> list[bytes]:
    query = "SELECT b.hash FROM not_copies a JOIN not_copies b USING (mark) WHERE a.hash = ?"
    query += " AND (b.hash != a.hash OR (a.file_count > 1 AND a.path_digest IS NULL))"
    return [row[0] for row in db.execute(query, [digest])]


def add_mark(db: sqlite3.Connection, hashes: Iterable[bytes]) -> int:
    (mark,) = db.execute("SELECT coalesce(max(mark), 0) + 1 FROM not_copies").fetchone()
    query = f"INSERT INTO not_copies (mark, hash, file_count) VALUES ({mark}, ?, ?)"
    db.executemany(query, Counter(hashes).items())
    return mark


def remove_marks(db: sqlite3.Connection, hashes: Iterable[bytes]) -> int:
    """Remove the marks between the files with these `hashes`, and return the number of marks changed."""
    unmarked = Counter(hashes)
    marked: dict[int, Counter[bytes]] = {}
    for mark, digest, file_count in db.execute("SELECT mark, hash, file_count FROM not_copies"):
        marked.setdefault(mark, Counter())[digest] = file_count
    changed = {mark: members for mark, members in marked.items() if (members & unmarked).total() > 1}
    for mark, members in changed.items():
        db.execute("DELETE FROM not_copies WHERE mark = ?", [mark])
        if remaining := [digest for digest in members.elements() if digest not in unmarked]:
            for digest in members & unmarked:  # each is still not a copy of the rest
                add_mark(db, [digest, *remaining])
    return len(changed)


def add_separation(db: sqlite3.Connection, entry: Entry, other_hashes: Iterable[bytes]) -> None:
    query = "UPDATE not_copies SET path_digest = ?, inode = ? WHERE hash = ? AND mark = ?"
    for other_hash in other_hashes:
        mark = add_mark(db, [entry.hash, other_hash])
        db.execute(query, (compute_path_digest(entry.path), entry.inode, entry.hash, mark))


def list_mark_rows(db: sqlite3.Connection) -> list[MarkRow]:
    """Return the rows of all marks, newest first."""
    query = (
        "SELECT mark, n.hash, file_count, path_digest, n.inode, c.id"
        " FROM not_copies n LEFT JOIN contents c ON c.hash = n.hash ORDER BY mark DESC, n.hash"
    )
    return [*map(MarkRow._make, db.execute(query))]


def delete_marks(db: sqlite3.Connection, marks: Iterable[int]) -> None:
    db.execute(f"DELETE FROM not_copies WHERE mark {IN_JSON_LIST}", [json.dumps(list(marks))])
