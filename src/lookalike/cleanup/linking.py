"""Replace the files of a plan with links, and separate them again. Each replacement is one rename."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from lookalike.cleanup import disk, links, permissions, recovery
from lookalike.cleanup.disk import Refusal
from lookalike.cleanup.link_planning import LinkRules
from lookalike.cleanup.operation_journal import (
    OperationWriter,
    reconcile_operations,
    save_operations,
    split_batches,
)
from lookalike.cleanup.plans import Move, Outcome, Plan, Removal, SkippedRemoval
from lookalike.cleanup.scope import Scope
from lookalike.cleanup.verified_copies import copy_file, write_copies
from lookalike.progress import Progress
from lookalike.store.catalogue import Catalogue
from lookalike.store.operations import Operation

_ERRORS = Refusal, OSError


def apply_link_plan(catalogue: Catalogue, plan: Plan, progress: Progress) -> Outcome:
    """Link the files of `plan`. A file is replaced only by a link that has been compared byte for byte."""
    outcome, scope = Outcome(), Scope(plan.directories, plan.against, plan.protect)
    with catalogue.acquire_writer_lock():
        recovery.recover_journal(catalogue)
        writer, removals = OperationWriter(catalogue), sorted(plan.removals, key=lambda each: str(each.path))
        try:
            for batch in split_batches([each] for each in removals):
                _link_batch(writer, batch, LinkRules(scope), outcome)
                progress("Linking", len(outcome.done) + len(outcome.left), len(removals))
        finally:
            recovery.recover_journal(catalogue)
    outcome.run = writer.run if outcome.done else None
    return outcome


def _link_batch(
    writer: OperationWriter, batch: Sequence[Removal], rules: LinkRules, outcome: Outcome
) -> None:
    """All links are created before the first is flushed, so that the file system commits once."""
    checker, operations, created = disk.FileChecker(), [], []

    def report_failure(path: Path, kept_path: Path, error: Refusal | OSError) -> None:
        outcome.left.append(SkippedRemoval(path, disk.describe_error(error), kept_path))

    for removal in batch:
        try:
            operations.append(_create_operation(removal, checker))
        except _ERRORS as error:
            report_failure(removal.path, removal.keeper, error)
    writer.add_operations(operations)
    try:
        for operation in operations:
            try:
                _create_temporary_link(operation, rules)
                created.append(operation)
            except _ERRORS as error:
                report_failure(operation.path, operation.source_path, error)
        # The kept file may be only in the page cache.
        sync_errors = disk.sync_files(operation.temporary_path for operation in created)
        for operation in created:
            try:
                if operation.temporary_path in sync_errors:
                    raise sync_errors[operation.temporary_path]
                _replace_with_link(operation, checker)
                path, kept_path = operation.path, operation.source_path
                outcome.done.append(Move(path, path, operation.size, kept_path, identical=True))
            except _ERRORS as error:
                report_failure(operation.path, operation.source_path, error)
    finally:
        reconcile_operations(writer.catalogue, operations)


def _create_operation(removal: Removal, checker: disk.FileChecker) -> Operation:
    signature, status = checker.read_signature(removal.path, "it"), os.lstat(removal.path)
    kept_signature = checker.read_signature(removal.keeper, "the kept file")
    if not removal.link_type:
        raise Refusal("the plan names no type of link for it")
    if signature.is_same_file(kept_signature):
        raise Refusal("it and the kept file are one file")
    details = {
        "device": signature.device,
        "inode": signature.inode,
        "kept_inode": kept_signature.inode,
        "times": [status.st_atime_ns, status.st_mtime_ns],
        "mode": stat.S_IMODE(status.st_mode),
    }
    return Operation(removal.link_type, removal.path, removal.keeper, removal.size, removal.hash, details)


def _create_temporary_link(operation: Operation, rules: LinkRules) -> None:
    assert operation.kind != "import"
    rules.check_link(operation.path, operation.source_path, operation.kind)
    links.create_link(operation.kind, operation.source_path, operation.temporary_path)
    if operation.kind == "reflink":
        permissions.copy_metadata(operation.path, operation.temporary_path)
        os.utime(operation.temporary_path, ns=tuple(operation.details["times"]))


def _replace_with_link(operation: Operation, checker: disk.FileChecker) -> None:
    path, link_path = operation.path, operation.temporary_path
    link_signature = disk.read_signature(link_path, "the kept file")
    signature = checker.verify_hash(path, operation.hash, "it")
    if not disk.have_equal_bytes(path, link_path):
        raise Refusal("the kept file has changed")
    if disk.read_signature(link_path, "the kept file") != link_signature:
        raise Refusal("the kept file has changed")
    is_journaled = (signature.inode, signature.mtime) == (
        operation.details["inode"],
        operation.details["times"][1],
    )
    if not is_journaled or disk.read_signature(path, "it") != signature:
        raise Refusal("it has changed")
    os.replace(link_path, path)


def separate_files(catalogue: Catalogue, batch: Sequence[Operation], outcome: Outcome) -> None:
    """Replace each link with a copy that has the original's times and mode.

    A hard link that was edited in place is separated too, and keeps the edit and its time. It is in both
    `outcome.done` and `outcome.left`.
    """
    signatures: dict[int, disk.FileSignature] = {}  # of the files that are still links, by operation
    errors: dict[int, Refusal | OSError] = {}
    for operation in batch:
        try:
            signature = disk.read_signature(operation.path, "it")
            if _is_linked(operation):
                signatures[operation.id] = signature
        except _ERRORS as error:
            errors[operation.id] = error
    replaced = [each for each in batch if each.id not in signatures and each.id not in errors]
    save_operations(catalogue, replaced, "undone")
    linked = [each for each in batch if each.id in signatures]
    for operation, result in zip(linked, write_copies(linked, _write_separate_copy), strict=True):
        try:
            if not isinstance(result, bytes):
                raise result
            _replace_with_copy(operation, signatures[operation.id])
            if result != operation.hash:
                reason = "it is separate again, but keeps a change that was made while it was linked"
                outcome.left.append(SkippedRemoval(operation.path, reason))
        except _ERRORS as error:
            errors[operation.id] = error
    for each in batch:
        if each.id in errors:
            outcome.left.append(SkippedRemoval(each.path, disk.describe_error(errors[each.id])))
        else:
            outcome.done.append(Move(each.path, each.path, each.size, each.source_path))


def _is_linked(operation: Operation) -> bool:
    """Return False if an editor has replaced the file, so that it shares no storage."""
    status = os.lstat(operation.path)
    is_hard_link = status.st_nlink > 1 and status.st_ino == operation.details["kept_inode"]
    return is_hard_link or disk.hash_file(operation.path, "it") == operation.hash


def _write_separate_copy(operation: Operation) -> bytes:
    path, copy_path, status = operation.path, operation.temporary_path, os.lstat(operation.path)
    digest = copy_file(path, copy_path)
    if digest != operation.hash and digest != disk.hash_file(path, "it"):  # An edit reads alike twice.
        raise Refusal("it has changed")
    permissions.copy_metadata(path, copy_path)
    times = status.st_atime_ns, status.st_mtime_ns
    os.utime(copy_path, ns=tuple(operation.details["times"]) if digest == operation.hash else times)
    return digest


def _replace_with_copy(operation: Operation, signature: disk.FileSignature) -> None:
    path, copy_path = operation.path, operation.temporary_path
    os.chmod(copy_path, os.lstat(path).st_mode & operation.details["mode"])  # A later restriction stays.
    if disk.read_signature(path, "it") != signature:
        raise Refusal("it has changed")
    os.replace(copy_path, path)
