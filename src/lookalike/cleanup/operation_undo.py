"""Undo a run of links or imports."""

import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Sequence, Set
from pathlib import Path

from lookalike.cleanup import disk, recovery
from lookalike.cleanup.disk import Refusal
from lookalike.cleanup.linking import separate_files
from lookalike.cleanup.operation_journal import (
    is_volume_present,
    reconcile_operations,
    save_operations,
    split_batches,
)
from lookalike.cleanup.plans import Move, Outcome, SkippedRemoval
from lookalike.matching.extended_attributes import find_missing_attributes
from lookalike.progress import Progress
from lookalike.store import journal, operations
from lookalike.store.catalogue import Catalogue
from lookalike.store.operations import Operation


def undo_operations(
    catalogue: Catalogue, run: int, directories: Sequence[Path] | None, outcome: Outcome, progress: Progress
) -> None:
    """Separate the files that `run` linked, and delete those that it imported. Requires the writer lock."""
    file_sets: dict[object, list[Operation]] = defaultdict(list)  # An image stays with its companions.
    missing = []
    for operation in operations.iter_operations(catalogue.db, ("done", *operations.PENDING_STATES), run):
        if not recovery.is_selected(operation.path, directories):
            continue
        if operation.state == "done" and os.path.lexists(operation.path):
            file_sets[operation.details.get("file_set", operation.id)].append(operation)
        elif operation.state == "done" and is_volume_present(
            os.path.dirname(operation.path), operation.details["device"]
        ):
            missing.append(operation)
            outcome.left.append(SkippedRemoval(operation.path, "it was moved or deleted"))
        else:
            outcome.left.append(SkippedRemoval(operation.path, "it cannot be reached: connect its drive"))
    save_operations(catalogue, missing, "missing")
    kept_hashes = journal.find_kept_hashes(catalogue.db, run) if file_sets else set()
    done_count, file_count = 0, sum(map(len, file_sets.values()))
    # The first batch has created the directories, so it comes last.
    for batch in split_batches(reversed(file_sets.values())):
        for operation in batch:
            with contextlib.suppress(OSError):
                operation.details["inode"] = os.lstat(operation.path).st_ino
        save_operations(catalogue, batch, "undoing")
        try:
            if batch[0].kind == "import":
                for _, file_set in itertools.groupby(batch, lambda each: each.details["file_set"]):
                    _delete_file_set([*file_set], kept_hashes, outcome)
            else:
                separate_files(catalogue, batch, outcome)
        finally:
            reconcile_operations(catalogue, batch)
        progress("Undoing", done_count := done_count + len(batch), file_count)


def _delete_file_set(file_set: list[Operation], kept_hashes: Set[bytes], outcome: Outcome) -> None:
    remaining = list(file_set)
    try:
        signatures = [_verify_source(operation, kept_hashes) for operation in file_set]
        while remaining:
            _delete_imported_file(operation := remaining[-1], *signatures.pop())
            outcome.done.append(Move(operation.path, None, operation.size, operation.source_path, True))
            remaining.pop()
    except (Refusal, OSError) as error:
        outcome.left += [SkippedRemoval(each.path, disk.describe_error(error)) for each in remaining]


def _verify_source(
    operation: Operation, kept_hashes: Set[bytes]
) -> tuple[disk.FileSignature, disk.FileSignature]:
    """Return the signatures of an imported file and of its source, if both still have the imported bytes."""
    if operation.hash in kept_hashes:
        raise Refusal(f"a later run has removed a copy of {operation.path.name} and relies on this one")
    source_role = f"the source {operation.source_path}"
    signature = disk.verify_hash(operation.path, operation.hash, operation.path.name)
    source_signature = disk.verify_hash(operation.source_path, operation.hash, source_role)
    if signature.is_same_file(source_signature):
        raise Refusal(f"it and {source_role} are one file")
    if added := ", ".join(find_missing_attributes(operation.path, operation.source_path)):
        raise Refusal(f"{operation.path.name} has extended attributes that its source lacks ({added})")
    return signature, source_signature


def _delete_imported_file(
    operation: Operation, signature: disk.FileSignature, source_signature: disk.FileSignature
) -> None:
    """The rename exposes a source that is this file under another mount. Recovery then moves it back."""
    disk.move_file(operation.path, operation.temporary_path)
    if disk.read_signature(operation.source_path, "its source") != source_signature:
        raise Refusal("its source has changed")
    if disk.read_signature(operation.temporary_path, "it")[2:] != signature[2:]:  # FAT changes the inode.
        raise Refusal("it has changed")
    disk.delete_file(operation.temporary_path)
