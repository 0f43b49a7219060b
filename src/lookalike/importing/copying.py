"""Copy the files of an import plan. A copy gets its name only after it was read back and flushed."""

import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from lookalike.cleanup import disk, permissions, recovery
from lookalike.cleanup.disk import Refusal
from lookalike.cleanup.operation_journal import (
    OperationWriter,
    reconcile_operations,
    save_operations,
    split_batches,
)
from lookalike.cleanup.plans import Move, Outcome, SkippedRemoval
from lookalike.cleanup.verified_copies import copy_file, write_copies
from lookalike.importing.headers import HEAD_BYTES
from lookalike.importing.plans import ImportFile, ImportPlan
from lookalike.importing.prefetching import prefetch_file
from lookalike.importing.scanning import is_in_sources
from lookalike.matching.extended_attributes import find_missing_attributes
from lookalike.progress import Progress, ignore_progress
from lookalike.store.catalogue import Catalogue
from lookalike.store.operations import Operation

PREFETCH_DISTANCE = 3  # files ahead of the one that is being copied
_ERRORS = Refusal, OSError


def apply_import_plan(catalogue: Catalogue, plan: ImportPlan, progress: Progress | None = None) -> Outcome:
    """Copy the new and the better files of `plan`. One that fails is in `left`, with its companions.

    A file that was copied without its extended attributes is in both `done` and `left`.
    """
    with catalogue.acquire_writer_lock():
        recovery.recover_journal(catalogue)
        importer = _Importer(catalogue, plan, progress or ignore_progress)
        try:
            file_sets = itertools.groupby(importer.copies, lambda file: file.file_set)
            for batch in split_batches(files for _, files in file_sets):
                importer.copy_batch(batch)
        finally:
            recovery.recover_journal(catalogue)
    outcome = importer.outcome
    copied = {move.target_path for move in outcome.done}
    reported = {each.path for each in outcome.left}
    for file in plan.files:
        if file.target_path and file.target_path not in copied and file.path not in reported:
            outcome.left.append(SkippedRemoval(file.path, "the file that is identical to it was not copied"))
    return outcome


class _Importer:
    def __init__(self, catalogue: Catalogue, plan: ImportPlan, progress: Progress) -> None:
        self.outcome, self.copies = Outcome(), plan.copies
        self._catalogue, self._progress = catalogue, progress
        self._source_directories = [source for source in plan.sources if source.is_dir()]
        self._writer = OperationWriter(catalogue)
        self._failed_files: dict[int, Path] = {}  # by file set
        self._started_count = 0

    def copy_batch(self, files: Sequence[ImportFile]) -> None:
        inspect_directory = functools.cache(self._inspect_directory)
        batch = [self._create_operation(file, inspect_directory) for file in files]
        self._writer.add_operations(batch)
        files_by_id = {operation.id: file for file, operation in zip(files, batch, strict=True)}
        try:
            results = write_copies(batch, lambda each: self._write_copy(files_by_id[each.id], each))
            for file, operation, result in zip(files, batch, results, strict=True):
                if isinstance(result, bytes):
                    operation.hash = result
                else:
                    self._report_failure(file, disk.describe_error(result))
            verified = [(files_by_id[each.id], each) for each in batch if each.hash]
            save_operations(self._catalogue, batch, "pending")
            for file, operation in verified:
                self._publish_copy(file, operation)
            for file, operation in verified:  # Only now has each AppleDouble file its name.
                self._check_attributes(file, operation)
        finally:
            reconcile_operations(self._catalogue, batch)

    def _inspect_directory(self, directory: Path) -> dict[str, object]:
        """Return the details from which recovery tells an offline volume, and what to remove when empty."""
        missing = disk.list_missing_directories(directory / "file")
        status = os.stat(os.path.dirname(missing[0]) if missing else directory)
        is_in_source = is_in_sources(Path(os.path.realpath(directory)), self._source_directories)
        return {
            "device": status.st_dev,
            "group": status.st_gid,
            "directories": missing,
            "is_in_source": is_in_source,
        }

    def _create_operation(
        self, file: ImportFile, inspect_directory: Callable[[Path], dict[str, object]]
    ) -> Operation:
        assert file.target_path
        details = inspect_directory(file.target_path.parent) | {"file_set": f"set {file.file_set}"}
        return Operation("import", file.target_path, file.path, file.size, b"", details)

    def _write_copy(self, file: ImportFile, operation: Operation) -> bytes:
        index = self._started_count + PREFETCH_DISTANCE
        if index < len(self.copies) and self.copies[index].size > HEAD_BYTES:  # The plan has read that much.
            prefetch_file(self.copies[index].path)
        self._started_count += 1
        self._progress("Copying", self._started_count, len(self.copies))
        return _write_temporary_file(file, operation)

    def _publish_copy(self, file: ImportFile, operation: Operation) -> None:
        try:
            if failed_path := self._failed_files.get(file.file_set):
                raise Refusal(f"it belongs with {failed_path.name}, which was not copied")
            disk.move_file(operation.temporary_path, operation.path)
        except _ERRORS as error:
            operation.hash = b""
            is_taken = isinstance(error, FileExistsError)
            self._report_failure(
                file, f"{operation.path} exists now" if is_taken else disk.describe_error(error)
            )
        else:
            self.outcome.run = operation.run
            self.outcome.done.append(Move(file.path, operation.path, file.size, identical=True))

    def _check_attributes(self, file: ImportFile, operation: Operation) -> None:
        """Report a copy that lacks extended attributes of its source, so that the source is not erased."""
        try:
            if operation.hash and (missing := ", ".join(find_missing_attributes(file.path, operation.path))):
                raise Refusal(f"its copy {operation.path} lacks its extended attributes ({missing})")
        except _ERRORS as error:
            self.outcome.left.append(SkippedRemoval(file.path, disk.describe_error(error)))

    def _report_failure(self, file: ImportFile, reason: str) -> None:
        self._failed_files.setdefault(file.file_set, file.path)
        self.outcome.left.append(SkippedRemoval(file.path, reason))


def _write_temporary_file(file: ImportFile, operation: Operation) -> bytes:
    """Copy the bytes, times and attributes of `file` to the temporary path, and return the source's hash."""
    if operation.details["is_in_source"]:
        raise Refusal(f"{operation.path.parent} is inside a source")
    for directory in operation.details["directories"]:
        with contextlib.suppress(FileExistsError):
            os.mkdir(directory)
    try:
        status, mode = os.stat(file.path), _choose_mode(file.path, operation.details["group"])
    except FileNotFoundError:
        raise Refusal("it is gone") from None
    digest = copy_file(file.path, operation.temporary_path, mode)
    before, after = (status.st_size, status.st_mtime_ns), disk.read_signature(file.path, "it")[2:]
    if not before == after == (file.size, file.mtime):
        raise Refusal("it has changed since the plan was made")
    if os.path.getsize(operation.temporary_path) != file.size:
        raise Refusal("it could be read only in part")
    with contextlib.suppress(OSError):  # `_check_attributes` reports those that the library cannot store.
        permissions.copy_attributes(file.path, operation.temporary_path)
    os.utime(operation.temporary_path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return digest


def _choose_mode(source: Path, directory_group: int) -> int:
    """Return the mode of `source`, without group permissions that the copy would grant to other users."""
    if sys.platform == "win32":
        return 0o666
    access = permissions.read_access(source)
    has_same_group = not access.acl and access.group_id == directory_group == os.getegid()
    group_bits = 0o060 if has_same_group else (access.mode & 0o006) << 3
    return access.mode & (0o006 | group_bits) | 0o600
