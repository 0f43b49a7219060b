"""The write-ahead journal of the operations that need no quarantine: links and imports.

    pending → done → undoing → undone
                ↘ missing

`pending` and `undoing` are on disk before the file is touched. A `missing` file was moved or deleted by
another program.
"""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from lookalike.images.find import decode_path, is_inside
from lookalike.store.catalogue import IN_JSON_LIST

type LinkType = Literal["reflink", "hard_link"]
type State = Literal["pending", "done", "undoing", "undone", "missing"]

PENDING_STATES: tuple[State, ...] = ("pending", "undoing")
ALL_STATES: tuple[State, ...] = (*PENDING_STATES, "done", "undone", "missing")


@dataclass
class Operation:
    """The creation of the file at `path` from `source_path`, by way of `temporary_path`.

    The `hash` of an import is empty until its copy is verified. `details` is what `undo` needs besides.
    """

    kind: LinkType | Literal["import"]
    path: Path
    source_path: Path
    size: int
    hash: bytes
    details: dict[str, Any] = field(default_factory=dict)
    state: State = "pending"
    run: int = 0
    id: int = 0

    @cached_property
    def temporary_path(self) -> Path:
        return self.path.with_name(f".lookalike-{self.details['token']}.tmp")


def add_operation(db: sqlite3.Connection, run: int, operation: Operation) -> None:
    operation.run, operation.details["token"] = run, os.urandom(8).hex()
    paths = os.fsencode(operation.path), os.fsencode(operation.source_path)
    values = run, operation.kind, *paths, operation.size, operation.hash, json.dumps(operation.details)
    query = "INSERT INTO journal_operations VALUES (NULL, ?, ?, ?, ?, ?, ?, 'pending', ?)"
    operation.id = db.execute(query, values).lastrowid or 0


def save_operation(db: sqlite3.Connection, operation: Operation, state: State) -> None:
    operation.state = state
    values = state, operation.hash, json.dumps(operation.details), operation.id
    db.execute("UPDATE journal_operations SET state = ?, hash = ?, details = ? WHERE id = ?", values)


def delete_operation(db: sqlite3.Connection, operation: Operation) -> None:
    db.execute("DELETE FROM journal_operations WHERE id = ?", [operation.id])


def delete_finished_operations(db: sqlite3.Connection, directories: Set[bytes]) -> list[bytes]:
    """Delete the operations that name a file in `directories`, unless pending. Return those paths."""
    query = "SELECT id, path, source_path FROM journal_operations WHERE state NOT IN ('pending', 'undoing')"
    deleted_paths = []
    for operation_id, *all_paths in db.execute(query).fetchall():
        if paths := [path for path in all_paths if is_inside(path, directories)]:
            db.execute("DELETE FROM journal_operations WHERE id = ?", [operation_id])
            deleted_paths += paths
    return deleted_paths


def iter_operations(
    db: sqlite3.Connection, states: Iterable[State], run: int | None = None
) -> Iterator[Operation]:
    """Yield the operations in `states`, of `run` or of all runs, oldest first."""
    rows = db.execute(
        "SELECT kind, path, source_path, size, hash, details, state, run, id FROM journal_operations"
        f" WHERE state {IN_JSON_LIST} AND run = coalesce(?, run) ORDER BY id",
        (json.dumps(list(states)), run),
    )
    for kind, path, source_path, size, digest, details, *rest in rows:
        yield Operation(
            kind, decode_path(path), decode_path(source_path), size, digest, json.loads(details), *rest
        )


def iter_states(db: sqlite3.Connection) -> Iterator[tuple[int, str, State, bytes, int]]:
    """Yield the run, kind, state, path and size of every operation."""
    return db.execute("SELECT run, kind, state, path, size FROM journal_operations")


def find_done_hashes(db: sqlite3.Connection, kind: str) -> dict[str, bytes]:
    """Return the hash at both paths of each operation of `kind` that is done and not undone."""
    query = (
        "SELECT hash, path, source_path FROM journal_operations WHERE state = 'done' AND kind = ? ORDER BY id"
    )
    return {os.fsdecode(path): digest for digest, *paths in db.execute(query, [kind]) for path in paths}
