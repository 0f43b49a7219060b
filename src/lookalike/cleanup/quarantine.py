"""Quarantine the files of a plan: journal each move, verify both files, rename, and verify again."""

import errno
import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from lookalike.cleanup import disk, quarantine_directory, recovery
from lookalike.cleanup.companions import CompanionFinder
from lookalike.cleanup.disk import Refusal
from lookalike.cleanup.linking import apply_link_plan
from lookalike.cleanup.plans import Move, Outcome, Plan, Removal, SkippedRemoval
from lookalike.cleanup.policy import check_attributes
from lookalike.cleanup.recovery import FileSet
from lookalike.cleanup.scope import Scope, check_kept_file
from lookalike.errors import LookalikeError
from lookalike.progress import Progress, ignore_progress
from lookalike.store import journal
from lookalike.store.catalogue import Catalogue
from lookalike.store.erasure import delete_orphan_thumbnails
from lookalike.store.journal import JournalRecord, Quarantine


def apply_plan(catalogue: Catalogue, plan: Plan, progress: Progress | None = None) -> Outcome:
    """Move the files of `plan` into quarantine, or replace them with links. `undo` reverts either.

    `plan` may be stale, so before each move the file and its kept file are verified against its hashes.
    """
    if plan.link:
        return apply_link_plan(catalogue, plan, progress or ignore_progress)
    with catalogue.acquire_writer_lock():
        recovery.recover_journal(catalogue)
        executor = _PlanExecutor(catalogue, plan, progress)
        # Each batch flushes every directory that it changes.
        removals = sorted(plan.removals, key=lambda removal: os.path.dirname(removal.path))
        try:
            for batch in itertools.batched(removals, recovery.BATCH_SIZE, strict=False):
                executor.move_batch(batch)
        finally:
            recovery.recover_journal(catalogue)
            recovery.finish_quarantines(catalogue, executor.quarantines.values())
        delete_orphan_thumbnails(catalogue)
    return executor.outcome


class _PlanExecutor:
    def __init__(self, catalogue: Catalogue, plan: Plan, progress: Progress | None) -> None:
        self.outcome = Outcome()
        self.quarantines: dict[Path, Quarantine] = {}  # by base
        self._catalogue, self._progress = catalogue, progress
        self._scope = Scope(plan.directories, plan.against, plan.protect)
        self._companions = CompanionFinder()
        self._links = journal.find_indexed_links(catalogue.db)
        self._kept_paths = {each.kept_path for removal in plan.removals for each in removal.sidecars}
        self._kept_paths |= {removal.keeper for removal in plan.removals}
        self._removed_images = {removal.path for removal in plan.removals}
        self._checker = disk.FileChecker()
        self._get_quarantine = functools.cache(self._open_quarantine)
        self._run: int | None = None
        self._done_count, self._total_count = 0, len(plan.removals)

    def move_batch(self, removals: Sequence[Removal], is_retry: bool = False) -> None:
        """Quarantine `removals`. With `is_retry`, each file's quarantine is in its own directory."""
        self._checker = disk.FileChecker()
        moves, retries = [], []
        for removal in removals:
            try:
                moves.append((removal, self._create_records(removal, is_retry)))
            except (Refusal, OSError) as error:
                self._report_failure(removal, error)
        records = [record for _, file_set in moves for record in file_set]
        self._write_ahead(moves)
        try:
            for removal, file_set in moves:
                try:
                    self._move_files(removal, file_set)
                except (Refusal, OSError) as error:
                    # Two mounts of one volume have the same device number, but no rename crosses them.
                    if isinstance(error, OSError) and error.errno == errno.EXDEV and not is_retry:
                        retries.append(removal)
                    else:
                        self._report_failure(removal, error)
                self._done_count += not is_retry
                if self._progress:
                    self._progress("Moving", self._done_count, self._total_count)
        finally:
            recovery.reconcile_records(self._catalogue, records)
        for record in records:
            if record.state == "held":
                self.outcome.run = self._run
                self.outcome.done.append(Move(record.original_path, record.quarantined_path, record.size))
        if retries:
            self.move_batch(retries, is_retry=True)

    def _report_failure(self, removal: Removal, error: Refusal | OSError) -> None:
        self.outcome.left.append(SkippedRemoval(removal.path, disk.describe_error(error), removal.keeper))

    def _create_records(self, removal: Removal, is_retry: bool) -> FileSet:
        if removal.path in self._kept_paths:
            raise Refusal("it is the kept file for another copy")
        self._checker.read_signature(removal.path, "it")
        check_kept_file(removal.keeper)
        files: list[tuple[Path, int, bytes, Path | None, bytes]]
        files = [(removal.path, removal.size, removal.hash, removal.keeper, removal.kept_hash)]
        for each in removal.sidecars:
            if not self._is_independent(each.path):
                files.append((each.path, each.size, each.hash, each.kept_path, each.hash))
        for path, *_ in files:
            self._scope.check_removable(path, self._links)
        records = []
        for path, size, digest, kept_path, kept_hash in files:
            top = None if is_retry else self._scope.get_position(path).root
            quarantine = self._get_quarantine(path.parent, top)
            name = Path(*path.parts[len(quarantine.base.parts) :])
            records.append(JournalRecord(quarantine, name, size, digest, kept_path, kept_hash, name))
        return records

    def _is_independent(self, path: Path) -> bool:
        """Return whether the plan keeps or removes the companion `path` in its own right."""
        return path in self._kept_paths or path in self._removed_images

    def _open_quarantine(self, directory: Path, top: Path | None) -> Quarantine:
        """Return this run's quarantine in the highest writable directory from `directory` up to `top`."""
        for base in quarantine_directory.list_base_candidates(directory, top):
            if base not in self.quarantines:
                try:
                    path = quarantine_directory.create_quarantine(base)
                except OSError as error:  # On Windows, os.access cannot predict this.
                    if base == directory or error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                        raise
                    continue
                with self._catalogue.transaction() as db:
                    self._run = self._run or journal.add_run(db)
                    self.quarantines[base] = journal.add_quarantine(db, self._run, path)
            break
        return self.quarantines[base]

    def _write_ahead(self, moves: list[tuple[Removal, FileSet]]) -> None:
        """Flush the records to the journal and the manifests before any file is moved."""
        entries: dict[Path, list[quarantine_directory.ManifestEntry]] = defaultdict(list)
        read_permissions = functools.cache(quarantine_directory.read_permissions)
        with journal.write_durably(self._catalogue) as db:
            for removal, file_set in moves:
                for record in file_set:
                    record.image_id = None if record is file_set[0] else file_set[0].id
                    journal.add_record(db, record)
                    entry = {
                        "file": os.fspath(record.name),
                        "keeper": os.fspath(record.kept_path) if record.kept_path else None,
                        "relation": "sidecar" if record.image_id else removal.relation,
                        "xxh128": record.hash.hex(),
                        "picked": removal.picked,
                        "directories": read_permissions(record.original_path.parent, record.quarantine.base),
                    }
                    entries[record.quarantine.path].append(entry)
        for path, manifest_entries in entries.items():
            try:
                quarantine_directory.append_to_manifest(path, manifest_entries)
            except OSError as error:
                raise LookalikeError(f"cannot write in {path.parent}: {error.strerror}") from None

    def _move_files(self, removal: Removal, file_set: FileSet) -> None:
        """Move an image with its sidecars, or none of them."""
        image, sidecars = file_set[0], self._select_sidecars(removal, file_set[1:])
        for record in sidecars:
            self._checker.verify_hash(record.original_path, record.hash, f"its sidecar {record.name.name}")
            if record.kept_path:
                role = f"the kept file's sidecar {record.kept_path.name}"
                self._checker.verify_hash(record.kept_path, record.hash, role)
        kept_signature = self._checker.verify_hash(removal.keeper, removal.kept_hash, "the kept file")
        image_signature = self._checker.verify_hash(removal.path, removal.hash, "it")
        if image_signature.is_same_file(kept_signature):
            raise Refusal("it and the kept file are one file")
        for record in (image, *sidecars):
            if record.kept_path and not removal.picked:
                role = "it" if record is image else f"its sidecar {record.name.name}"
                check_attributes(record.original_path, record.kept_path, role)
        moved = []
        try:
            for record in (image, *sidecars):
                for directory in disk.list_missing_directories(record.quarantined_path):
                    os.mkdir(directory, quarantine_directory.PRIVATE_DIRECTORY_MODE)
                disk.move_file(record.original_path, record.quarantined_path)
                moved.append(record)
            # This detects a kept file that was this file under another mount, a concurrent write, and a
            # concurrent cleanup with another index that removed the kept file.
            if disk.read_signature(removal.keeper, "the kept file") != kept_signature:
                raise Refusal("the kept file has changed")
            # Only size and mtime are compared, because a rename on FAT changes the inode.
            if disk.read_signature(image.quarantined_path, "it")[2:] != image_signature[2:]:
                raise Refusal("it has changed")
        except Refusal, OSError:
            for record in reversed(moved):
                disk.move_file(record.quarantined_path, record.original_path)
            raise

    def _select_sidecars(self, removal: Removal, planned: FileSet) -> FileSet:
        """Return the `planned` sidecars that no other file needs. Raise `Refusal` for an unplanned one."""
        planned_paths, removed_paths = {record.original_path for record in planned}, {removal.path}
        for companion in self._companions.find_companions(removal.path):
            if companion.is_needed(removed_paths) or self._is_independent(companion.path):
                continue
            if companion.path in planned_paths:
                removed_paths.add(companion.path)
            elif companion.kind == "sidecar":
                raise Refusal(f"its sidecar {companion.path.name} is not in the plan")
            elif not (removal.picked or self._companions.find_identical(companion, removal.keeper)):
                raise Refusal(f"its companion {companion.path.name} is not in the plan")
        return [record for record in planned if record.original_path in removed_paths]
