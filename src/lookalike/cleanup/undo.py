"""Undo a run: restore its files from quarantine, or revert its links or imports."""

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from lookalike.cleanup import disk, quarantine_directory, recovery
from lookalike.cleanup.companions import get_renamed_path
from lookalike.cleanup.operation_undo import undo_operations
from lookalike.cleanup.plans import Move, Outcome, SkippedRemoval
from lookalike.progress import Progress, ignore_progress
from lookalike.store import journal
from lookalike.store.catalogue import Catalogue
from lookalike.store.journal import JournalRecord

_MAX_STEM_BYTES = 200  # so that " (restored N)" and two suffixes fit in a name of 255 bytes


def undo_run(
    catalogue: Catalogue,
    run: int | None = None,
    progress: Progress | None = None,
    directories: Sequence[Path] | None = None,
) -> Outcome:
    """Undo `run`, by default the newest run that has any file to restore, separate or take away.

    Missing directories are recreated. If a name is in use, the file is restored as `name (restored).jpg`,
    and its sidecars are renamed to match. `directories` limits this to the images removed from them.
    """
    with catalogue.acquire_writer_lock():
        recovery.recover_journal(catalogue)
        if run is None:
            runs = recovery.list_runs(catalogue, directories)
            run = next((each.id for each in runs if each.can_undo), None)
        if run is None:
            return Outcome()
        quarantines, file_sets, unavailable = recovery.load_quarantined_files(catalogue, run, directories)
        outcome, file_count = Outcome(run, left=unavailable), sum(map(len, file_sets))
        read_manifest = functools.cache(quarantine_directory.read_manifest)
        for batch in itertools.batched(file_sets, recovery.BATCH_SIZE, strict=False):
            records = [record for file_set in batch for record in file_set]
            reserved_paths = {record.original_path for record in records}
            with journal.write_durably(catalogue) as db:
                for record in records:
                    rename = journal.get_rename(db, record.image_id) if record.image_id else None
                    preferred_name = get_renamed_path(record.name, *rename) if rename else record.name
                    record.restored_name = _choose_unused_name(record, preferred_name, reserved_paths)
                    journal.save_record(db, record, "restoring")
            try:
                for file_set in batch:
                    _restore_files(file_set, read_manifest, outcome)
                    if progress:
                        progress("Restoring", len(outcome.done), file_count)
            finally:
                recovery.reconcile_records(catalogue, records)
        undo_operations(catalogue, run, directories, outcome, progress or ignore_progress)
        recovery.finish_quarantines(catalogue, quarantines)
    return outcome


def _choose_unused_name(record: JournalRecord, preferred_name: Path, reserved_paths: set[Path]) -> Path:
    """Return `preferred_name`, or its first variant that neither exists nor is in `reserved_paths`."""
    if preferred_name is record.name and not os.path.lexists(record.original_path):
        return preferred_name
    stem = preferred_name.stem
    while len(os.fsencode(stem)) > _MAX_STEM_BYTES:
        stem = stem[:-1]
    markers = itertools.chain([" (restored)"], (f" (restored {number})" for number in itertools.count(2)))
    name = preferred_name
    while os.path.lexists(path := record.quarantine.base / name) or (
        path in reserved_paths and path != record.original_path
    ):
        name = preferred_name.with_name(stem + next(markers) + preferred_name.suffix)
    reserved_paths.add(path)
    return name


def _restore_files(
    file_set: recovery.FileSet,
    read_manifest: Callable[[Path], dict[str, quarantine_directory.ManifestEntry]],
    outcome: Outcome,
) -> None:
    """Restore an image and then its sidecars. After a failure, the remaining files stay in quarantine."""
    for restored_count, record in enumerate(file_set):
        try:
            if not os.path.isdir(record.restored_path.parent):
                entry = read_manifest(record.quarantine.path).get(os.fspath(record.name), {})
                quarantine_directory.restore_directories(record.restored_path, entry.get("directories", []))
            disk.move_file(record.quarantined_path, record.restored_path)
        except OSError as error:
            reason = f"{disk.describe_error(error)}; it is still in {record.quarantined_path.parent}"
            remaining = file_set[restored_count:]
            outcome.left += [SkippedRemoval(each.original_path, reason, each.kept_path) for each in remaining]
            return
        outcome.done.append(Move(record.original_path, record.restored_path, record.size))
