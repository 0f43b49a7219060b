"""Journal links and imports ahead of time, and read their results from disk, also after a kill."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from lookalike.cleanup import disk
from lookalike.images.find import read_stat_signature
from lookalike.store import journal, operations, reindexing
from lookalike.store.catalogue import Catalogue
from lookalike.store.operations import Operation, State

BATCH_FILE_COUNT = 500
BATCH_BYTES = 2 * 10**9  # about the most work that a kill discards


class _SizedFile(Protocol):
    @property
    def size(self) -> int: ...


def split_batches[T: _SizedFile](file_sets: Iterable[Iterable[T]]) -> Iterator[list[T]]:
    """Yield the files that share each flush and each commit of the journal. No set is split."""
    batch: list[T] = []
    byte_count = 0
    for file_set in file_sets:
        for file in file_set:
            batch.append(file)
            byte_count += file.size
        if len(batch) >= BATCH_FILE_COUNT or byte_count >= BATCH_BYTES:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch


class OperationWriter:
    """Adds the operations of one run to the journal. Requires the writer lock."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.run: int | None = None

    def add_operations(self, batch: Sequence[Operation]) -> None:
        with journal.write_durably(self.catalogue) as db:
            for operation in batch:
                self.run = self.run or journal.add_run(db)
                operations.add_operation(db, self.run, operation)


def save_operations(catalogue: Catalogue, batch: Sequence[Operation], state: State) -> None:
    with journal.write_durably(catalogue) as db:
        for operation in batch:
            operations.save_operation(db, operation, state)


def reconcile_operations(catalogue: Catalogue, batch: Sequence[Operation]) -> None:
    """Delete the temporary files of the pending operations in `batch`, and store their actual states."""
    changes: list[tuple[Operation, State | None]] = []
    is_present = functools.cache(is_volume_present)
    for operation in batch:
        with contextlib.suppress(OSError):  # It stays pending.
            is_pending = operation.state in operations.PENDING_STATES
            if is_pending and is_present(os.path.dirname(operation.path), operation.details["device"]):
                resolve = _resolve_import if operation.kind == "import" else _resolve_link
                changes.append((operation, resolve(operation)))
    if not changes:
        return
    created = {path for each, _ in changes for path in each.details.get("directories", ())}
    for directory in sorted(created, reverse=True):
        with contextlib.suppress(OSError):  # It is not empty.
            os.rmdir(directory)
    with contextlib.suppress(OSError):  # The journal must follow the renames even so.
        disk.sync_directories({*map(os.path.dirname, [*created, *(each.path for each, _ in changes)])})
    with journal.write_durably(catalogue) as db:
        for operation, state in changes:
            if state is None:
                operations.delete_operation(db, operation)
                continue
            if operation.kind == "import" and state == "undone":
                reindexing.unindex_file(db, operation.path)
            elif operation.kind != "import" and (operation.state == "pending" or _has_old_time(operation)):
                reindexing.refresh_signature(db, operation.path)
            operations.save_operation(db, operation, state)


def is_volume_present(directory: str, device: int) -> bool:
    """Return whether a file that `directory` on `device` lacks is gone, and not offline."""
    with contextlib.suppress(OSError), os.scandir(directory) as entries:
        if next(entries, None):
            return True
    ancestor = next(filter(os.path.isdir, Path(directory, "file").parents), None)
    return ancestor is not None and os.stat(ancestor).st_dev == device


def _has_old_time(operation: Operation) -> bool:
    """Return whether `undo` has found the file unedited, so that its entry in the index is still valid."""
    return read_stat_signature(os.fsencode(operation.path))[2] == operation.details["times"][1]


def _resolve_link(operation: Operation) -> State | None:
    """Return the state on disk, or None if the file was never replaced."""
    if has_leftover := os.path.lexists(operation.temporary_path):
        # A copy may be read-only. A link must not be made writable, since that would change the kept file.
        (disk.delete_file if operation.state == "undoing" else os.unlink)(operation.temporary_path)
    path = operation.path
    is_replaced = (
        not has_leftover and os.path.lexists(path) and os.lstat(path).st_ino != operation.details["inode"]
    )
    if operation.state == "pending":
        return "done" if is_replaced else None
    return "undone" if is_replaced else "done"


def _resolve_import(operation: Operation) -> State | None:
    """Return the state on disk, or None if the copy never got its name. See `disk.move_file`."""
    path, temporary_path = operation.path, operation.temporary_path
    if operation.state == "undoing":
        disk.delete_if_empty(temporary_path)
        if os.path.lexists(temporary_path):  # The source was not verified after this rename.
            disk.delete_if_empty(path)
            disk.move_file(temporary_path, path)
        return "done" if os.path.lexists(path) else "undone"
    if os.path.lexists(temporary_path):
        if operation.hash:
            disk.delete_if_empty(path)
        disk.delete_file(temporary_path)
        return None
    return (
        "done"
        if operation.hash and os.path.isfile(path) and os.path.getsize(path) == operation.size
        else None
    )
