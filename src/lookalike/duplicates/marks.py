"""The user's marks that files are not copies. They are keyed by content hash, so they survive moves."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import xxhash

from lookalike.errors import UsageError
from lookalike.images.find import PathLike, resolve_path
from lookalike.store import marks as mark_store
from lookalike.store.catalogue import Catalogue, Connection
from lookalike.store.entries import Entry, find_entries_by_content, find_entry_by_path
from lookalike.store.marks import MarkRow


@dataclass(frozen=True, slots=True)
class Mark:
    """`separated` is no copy of any of `files`. If it is None, no two of `files` are copies."""

    key: str
    separated: Entry | None
    files: list[Entry]


def add_not_copies_mark(catalogue: Catalogue, paths: Iterable[PathLike]) -> None:
    hashes = _hash_files(catalogue, paths)
    with catalogue.transaction() as db:
        mark_store.add_mark(db, hashes)


def remove_not_copies_mark(catalogue: Catalogue, paths: Iterable[PathLike]) -> bool:
    hashes = _hash_files(catalogue, paths)
    with catalogue.transaction() as db:
        return mark_store.remove_marks(db, hashes) > 0


def separate_file(catalogue: Catalogue, entry: Entry, others: Sequence[Entry]) -> str:
    """Mark `entry` as no copy of `others`, which remain copies of each other. Return the mark's key."""
    hashes = {other.hash for other in others}
    with catalogue.transaction() as db:
        if hashes == {entry.hash} and len(others) == 1:  # A mark by content also survives any move.
            mark_store.add_mark(db, [entry.hash, entry.hash])
            return _compute_key(entry.hash)
        mark_store.add_separation(db, entry, [entry.hash] if entry.hash in hashes else sorted(hashes))
    return _compute_key(entry.hash, mark_store.compute_path_digest(entry.path))


def list_marks(db: Connection, directories: tuple[bytes, ...] = ()) -> list[Mark]:
    """List the marks between two or more indexed files under `directories`, newest first."""
    rows_by_key = _group_rows(db)
    contents = {row.content for rows in rows_by_key.values() for row in rows if row.content}
    entries, marks = find_entries_by_content(db, contents, directories), []
    for key, rows in rows_by_key.items():
        files = {entry.id: entry for row in rows for entry in entries.get(row.content or 0, ())}
        separated, content_count = None, len({entry.content for entry in files.values()})
        if row := next((row for row in rows if row.path_digest), None):
            identical = entries.get(row.content or 0, [])
            matches = row.select_files(identical) or (identical if row.file_count == 1 else [])
            if not matches:
                continue
            separated = files.pop(matches[0].id)
        has_marked_identical_files = any(row.file_count > 1 for row in rows)
        if content_count > 1 or (has_marked_identical_files and len(files) + bool(separated) > 1):
            marks.append(Mark(key, separated, list(files.values())))
    return marks


def list_mark_keys(db: Connection) -> set[str]:
    return set(_group_rows(db))


def remove_mark_by_key(catalogue: Catalogue, key: str) -> None:
    with catalogue.transaction() as db:
        mark_store.delete_marks(db, {row.mark for row in _group_rows(db).get(key, ())})


def _group_rows(db: Connection) -> dict[str, list[MarkRow]]:
    """Group the rows by a key that, unlike a mark's number, is never reused for other files."""
    rows_by_key: dict[str, list[MarkRow]] = {}
    for _, mark_rows in groupby(mark_store.list_mark_rows(db), lambda row: row.mark):
        rows = list(mark_rows)
        location = [part for row in rows if row.path_digest for part in (row.hash, row.path_digest)]
        rows_by_key.setdefault(_compute_key(*location or [row.hash for row in rows]), []).extend(rows)
    return rows_by_key


def _compute_key(*parts: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(parts))


def _hash_files(catalogue: Catalogue, paths: Iterable[PathLike]) -> list[bytes]:
    """Return the current content hash of each file, or its indexed hash if it is offline."""
    from lookalike.images.files import hash_file

    path_list = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = {resolve_path(path): path for path in path_list}
    if len(files) < 2:
        raise UsageError("name at least two different files")
    hashes = []
    for resolved_path, path in files.items():
        if os.path.exists(resolved_path):
            hashes.append(hash_file(resolved_path))
        elif entry := find_entry_by_path(catalogue.db, path):
            hashes.append(entry.hash)
        else:
            raise UsageError(f"{os.fspath(path)}: no such file")
    return hashes
