"""The write-ahead journal of cleanups: the intended operation on each file, and its result.

    moving → held → restoring → restored
               ↕  ↘ purging → purged
            missing

A pending state, one that ends in "ing", is on disk before the file is touched. A `held` file is in
quarantine. A `missing` file was taken out of quarantine by another program.
"""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from lookalike.images.find import decode_path, is_inside, iter_ancestors
from lookalike.images.special_names import QUARANTINE_ROOT
from lookalike.store.catalogue import IN_JSON_LIST, Catalogue
from lookalike.store.directories import read_directories, read_roots, read_storable_signature
from lookalike.store.entries import select_entries
from lookalike.store.operations import delete_finished_operations

type State = Literal["moving", "held", "restoring", "restored", "purging", "purged", "missing"]

PENDING_STATES: tuple[State, ...] = ("moving", "restoring", "purging")
OPEN_STATES: tuple[State, ...] = (*PENDING_STATES, "held", "missing")
RECORDS = "journal_records r JOIN quarantines q ON q.id = r.quarantine"


@dataclass(frozen=True)
class Quarantine:
    """The directory BASE/.lookalike-held/NAME, which holds the files that one run took from below BASE.

    The manifest NAME.jsonl identifies it. `inode` only breaks a tie between it and a copy of it.
    """

    id: int
    run: int
    path: Path
    inode: int

    @cached_property
    def base(self) -> Path:
        return self.path.parent.parent


@dataclass(slots=True)
class JournalRecord:
    """One file of a run. `name` and `restored_name` are paths relative to the quarantine's base."""

    quarantine: Quarantine
    name: Path
    size: int
    hash: bytes
    kept_path: Path | None
    kept_hash: bytes
    restored_name: Path
    state: State = "moving"
    image_id: int | None = None  # for a sidecar, the id of its image's record
    id: int = 0
    original_path: Path = field(init=False)
    quarantined_path: Path = field(init=False)

    def __post_init__(self) -> None:
        self.original_path = self.quarantine.base / self.name
        self.quarantined_path = self.quarantine.path / self.name

    @property
    def restored_path(self) -> Path:
        is_renamed = self.restored_name is not self.name
        return self.quarantine.base / self.restored_name if is_renamed else self.original_path


def get_manifest_path(quarantine: Path) -> Path:
    return quarantine.with_name(quarantine.name + ".jsonl")


@contextmanager
def write_durably(catalogue: Catalogue) -> Iterator[sqlite3.Connection]:
    """Open a transaction whose commit is flushed to the storage device."""
    db = catalogue.db
    previous = db.execute("PRAGMA synchronous").fetchone()[0]
    db.execute("PRAGMA synchronous = FULL")
    try:
        with catalogue.transaction():
            yield db
    finally:
        db.execute(f"PRAGMA synchronous = {previous:d}")


def read_inode(path: Path) -> int:
    """Return the inode number of `path`, or 0 if it is unknown."""
    return read_storable_signature(path)[4]


def add_run(db: sqlite3.Connection) -> int:
    return db.execute("INSERT INTO runs (start_time) VALUES (?)", [int(time.time())]).lastrowid or 0


def add_quarantine(db: sqlite3.Connection, run: int, path: Path) -> Quarantine:
    inode = read_inode(path)
    cursor = db.execute("INSERT INTO quarantines VALUES (NULL, ?, ?, ?)", (run, os.fsencode(path), inode))
    return Quarantine(cursor.lastrowid or 0, run, path, inode)


def add_record(db: sqlite3.Connection, record: JournalRecord) -> None:
    name, kept_path = os.fsencode(record.name), record.kept_path and os.fsencode(record.kept_path)
    cursor = db.execute(
        "INSERT INTO journal_records (quarantine, name, restored_name, size, hash, kept_path, kept_hash,"
        " image_record, state) VALUES (?1, ?2, ?2, ?3, ?4, ?5, ?6, ?7, 'moving')",
        (record.quarantine.id, name, record.size, record.hash, kept_path, record.kept_hash, record.image_id),
    )
    record.id = cursor.lastrowid or 0


def save_record(db: sqlite3.Connection, record: JournalRecord, state: State) -> None:
    record.state = state
    values = state, os.fsencode(record.restored_name), record.id
    db.execute("UPDATE journal_records SET state = ?, restored_name = ? WHERE id = ?", values)


def delete_record(db: sqlite3.Connection, record: JournalRecord) -> None:
    db.execute("DELETE FROM journal_records WHERE id = ?", [record.id])


def delete_forgotten_records(db: sqlite3.Connection, quarantines: Iterable[Quarantine]) -> None:
    """Delete the records of emptied `quarantines` whose files were in directories no longer indexed."""
    roots = read_roots(db).keys()
    for quarantine in quarantines:
        is_indexed = is_inside(os.fsencode(quarantine.path), roots)
        if not is_indexed and not list_records(db, quarantine, (*PENDING_STATES, "held")):
            for record in list_records(db, quarantine, ("restored", "purged")):
                if not is_inside(os.fsencode(record.original_path), roots):
                    delete_record(db, record)


def delete_finished_records(db: sqlite3.Connection, directories: Set[bytes]) -> list[bytes]:
    """Delete the records in `directories` that `undo` and `purge` do not need. Return their paths there."""
    is_finished = "state IN ('restored', 'purged', 'missing')"
    rows = db.execute(
        f"SELECT r.id, q.path, name, kept_path FROM {RECORDS} WHERE {is_finished} AND r.id NOT IN"
        f" (SELECT image_record FROM journal_records WHERE image_record AND NOT {is_finished})"
    )
    deleted_paths = delete_finished_operations(db, directories)
    for record_id, quarantine_path, name, kept_path in rows.fetchall():
        original_path = os.path.join(os.path.dirname(os.path.dirname(quarantine_path)), name)
        if paths := [path for path in (original_path, kept_path) if path and is_inside(path, directories)]:
            db.execute("DELETE FROM journal_records WHERE id = ?", [record_id])
            deleted_paths += paths
    delete_empty_runs(db)
    return deleted_paths


def delete_empty_runs(db: sqlite3.Connection) -> None:
    subquery = "SELECT quarantine FROM journal_records"
    db.execute(f"DELETE FROM quarantines WHERE id NOT IN ({subquery})")
    is_unused = "NOT EXISTS (SELECT 1 FROM journal_operations WHERE run = runs.id)"
    db.execute(f"DELETE FROM runs WHERE id NOT IN (SELECT run FROM quarantines) AND {is_unused}")
    subquery += " WHERE state NOT IN ('restored', 'purged')"
    db.execute(f"DELETE FROM quarantine_backups WHERE quarantine NOT IN ({subquery})")


def save_quarantine_path(db: sqlite3.Connection, quarantine: Quarantine) -> None:
    db.execute("UPDATE quarantines SET path = ? WHERE id = ?", (os.fsencode(quarantine.path), quarantine.id))


def find_manifests(db: sqlite3.Connection, roots: Iterable[bytes] = ()) -> dict[str, list[Path]]:
    """Return by name the quarantines with a manifest in or above the indexed directories under `roots`."""
    quarantines: dict[str, list[Path]] = {}
    for directory in {parent for path in read_directories(db, roots) for parent in iter_ancestors(path)}:
        root = os.fsdecode(directory) + QUARANTINE_ROOT
        with suppress(OSError):
            for name, suffix in map(os.path.splitext, os.listdir(root)):
                if suffix == ".jsonl":
                    quarantines.setdefault(name, []).append(Path(root, name))
    return quarantines


def record_backups(db: sqlite3.Connection, roots: Iterable[bytes]) -> None:
    """Record the copies under `roots` of each quarantine that is present, so that none is mistaken for it."""
    rows = db.execute(f"SELECT DISTINCT q.id, q.path FROM {RECORDS} WHERE state = 'held'").fetchall()
    copies = find_manifests(db, roots) if rows else {}
    for quarantine_id, path in rows:
        for copy in copies.get(decode_path(path).name, ()):
            with suppress(OSError):
                if not os.path.samefile(path, copy):
                    values = quarantine_id, os.fsencode(copy)
                    db.execute("INSERT OR IGNORE INTO quarantine_backups VALUES (?, ?)", values)


def list_backups(db: sqlite3.Connection, quarantine: Quarantine) -> list[Path]:
    rows = db.execute("SELECT path FROM quarantine_backups WHERE quarantine = ?", [quarantine.id])
    return [decode_path(path) for (path,) in rows]


def get_start_times(db: sqlite3.Connection) -> dict[int, int]:
    """Return the start time of each run in Unix seconds, oldest first."""
    return dict(db.execute("SELECT id, start_time FROM runs ORDER BY id"))


def list_quarantines(db: sqlite3.Connection) -> list[Quarantine]:
    rows = db.execute("SELECT id, run, path, inode FROM quarantines ORDER BY id")
    return [Quarantine(id, run, decode_path(path), inode) for id, run, path, inode in rows]


def list_records(
    db: sqlite3.Connection, quarantine: Quarantine, states: Iterable[State]
) -> list[JournalRecord]:
    return list(iter_records(db, quarantine, states))


def iter_records(
    db: sqlite3.Connection, quarantine: Quarantine, states: Iterable[State]
) -> Iterator[JournalRecord]:
    """Yield the records of `quarantine` in `states`. Each image precedes its sidecars."""
    rows = db.execute(
        "SELECT name, size, hash, kept_path, kept_hash, restored_name, state, image_record, id"
        f" FROM journal_records WHERE quarantine = ? AND state {IN_JSON_LIST} ORDER BY id",
        (quarantine.id, json.dumps(list(states))),
    )
    for name, size, digest, kept_path, kept_hash, restored_name, *rest in rows:
        path, kept_path = decode_path(name), kept_path and decode_path(kept_path)
        restored = path if restored_name == name else decode_path(restored_name)
        yield JournalRecord(quarantine, path, size, digest, kept_path, kept_hash, restored, *rest)


def count_records(db: sqlite3.Connection, quarantine: Quarantine) -> list[tuple[State, int, int]]:
    """Return (state, file count, byte count) for each state that occurs in `quarantine`."""
    query = "SELECT state, count(*), sum(size) FROM journal_records WHERE quarantine = ? GROUP BY state"
    return db.execute(query, [quarantine.id]).fetchall()


def get_rename(db: sqlite3.Connection, record_id: int | None) -> tuple[Path, Path] | None:
    """Return a record's `name` and `restored_name`, or None if they are equal."""
    query = "SELECT name, restored_name FROM journal_records WHERE id = ? AND name != restored_name"
    row = db.execute(query, [record_id]).fetchone()
    return row and (decode_path(row[0]), decode_path(row[1]))


def get_last_record_ids(db: sqlite3.Connection) -> dict[int, int]:
    """Return the highest record id of each run. Runs never overlap, so a higher id is of a later run."""
    return dict(db.execute(f"SELECT q.run, max(r.id) FROM {RECORDS} GROUP BY q.run"))


def find_later_removals(
    db: sqlite3.Connection, digest: bytes, after_id: int
) -> list[tuple[int, Path | None, bytes]]:
    """Return (run, kept path, kept hash) of each record after `after_id` whose file has `digest`."""
    rows = db.execute(
        f"SELECT min(q.run), kept_path, kept_hash FROM {RECORDS} WHERE hash = ? AND r.id > ?"
        " AND state IN ('held', 'purging', 'purged') GROUP BY kept_path, kept_hash",
        (digest, after_id),
    )
    return [(run, kept_path and decode_path(kept_path), kept_hash) for run, kept_path, kept_hash in rows]


def find_kept_hashes(db: sqlite3.Connection, after_run: int) -> set[bytes]:
    """Return the hashes of the kept files on which the removals of later runs rely."""
    query = f"SELECT kept_hash FROM {RECORDS} WHERE q.run > ? AND state != 'restored'"
    return {digest for (digest,) in db.execute(query, [after_run])}


def find_indexed_links(db: sqlite3.Connection) -> dict[Path, Path]:
    """Map the target of each indexed symbolic link to one such link."""
    paths = (entry.path for entry in select_entries(db, "f.is_link"))
    return {Path(os.path.realpath(path)): path for path in paths if os.path.islink(path)}
