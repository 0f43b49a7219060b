"""What the index knows of the files in a tree, for comparing directories without reading them again."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lookalike.store.directories import build_subtree_condition
from lookalike.store.entries import FILES_WITH_CONTENTS


class IndexedFile(NamedTuple):
    path: str
    size: int
    mtime: int
    ctime: int
    hash: bytes
    content: int
    capture_time: str | None  # from the file itself, not from a sidecar


def iter_indexed_files(db: sqlite3.Connection, roots: Iterable[bytes]) -> Iterator[IndexedFile]:
    condition, values = build_subtree_condition(roots)
    columns = "d.path, f.name, f.size, f.mtime, f.ctime, c.hash, c.id, c.capture_time"
    for directory, name, *rest in db.execute(
        f"SELECT {columns} FROM {FILES_WITH_CONTENTS} WHERE {condition}", values
    ):
        yield IndexedFile(os.fsdecode(directory + name), *rest)
