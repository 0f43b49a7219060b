"""Recovery: reconcile the journal with the file system.

A file's state is always read from disk, so the same code commits each batch and recovers from a kill. At any
instant a file is either at its original path or in quarantine.
"""

import contextlib
import dataclasses
import functools
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from pathlib import Path

from lookalike.cleanup import disk, quarantine_directory
from lookalike.cleanup.operation_journal import reconcile_operations
from lookalike.cleanup.plans import Run, RunKind, SkippedRemoval
from lookalike.errors import LookalikeError
from lookalike.images.find import decode_path
from lookalike.images.formats import SUFFIXES, VIDEO_SUFFIXES
from lookalike.store import journal, operations, reindexing
from lookalike.store.catalogue import Catalogue
from lookalike.store.journal import OPEN_STATES, PENDING_STATES, JournalRecord, Quarantine, State

BATCH_SIZE = 200  # images per flush of the journal
_INDEXED_SUFFIXES = SUFFIXES | VIDEO_SUFFIXES  # A companion may have an entry too, as a mask does.
_SIZE_FIELDS = {"held": "size", "purged": "purged_size"}
_COUNT_FIELDS = (
    "held",
    "size",
    "restored",
    "purged",
    "missing",
    "linked",
    "imported",
    "purged_size",
    "linked_size",
)

type FileSet = list[JournalRecord]
"""The records of an image and of the sidecars that move with it, in that order."""


def reconcile_records(catalogue: Catalogue, records: Sequence[JournalRecord]) -> None:
    """Store the actual state of `records` in the journal and the catalogue. Requires the writer lock."""

    @functools.cache
    def is_mounted(quarantine: Quarantine) -> bool:
        return any(_proves_volume(record) for record in records if record.quarantine == quarantine)

    changes = [(each, state) for each in records if (state := _read_state(each, is_mounted)) != each.state]
    if not changes:
        return
    directories = {os.fspath(record.quarantine.base) for record, _ in changes}
    for record, _ in changes:
        disk.collect_ancestors(record.quarantined_path, directories)
        disk.collect_ancestors(record.restored_path, directories)
    with contextlib.suppress(OSError):  # The journal must follow the renames even so.
        disk.sync_directories(directories)
    with journal.write_durably(catalogue) as db:
        for record, state in changes:
            if state is None:
                journal.delete_record(db, record)
                continue
            is_image = record.image_id is None or record.name.suffix.lower() in _INDEXED_SUFFIXES
            if state == "held" and not os.path.lexists(record.original_path):
                reindexing.unindex_file(db, record.original_path)
            elif state == "restored" and is_image and os.path.isfile(record.restored_path):
                reindexing.reindex_file(db, record.restored_path, record.hash)
            journal.save_record(db, record, state)


def _read_state(record: JournalRecord, is_mounted: Callable[[Quarantine], bool]) -> State | None:
    """Return the state on disk, or None if the file was never moved. Deletes leftover name reservations."""
    if record.state == "moving" and (record.size or os.path.lexists(record.original_path)):
        disk.delete_if_empty(record.quarantined_path)
    try:
        os.lstat(record.quarantined_path)
    except FileNotFoundError, NotADirectoryError:
        pass
    except OSError:
        # A path that is too long is among these errors, and no file was moved there.
        return None if record.state == "moving" and os.path.lexists(record.original_path) else record.state
    else:
        if record.state in ("moving", "restoring"):
            disk.delete_if_empty(record.restored_path)
        return "held"
    if not _is_present(record.quarantine):
        return "missing" if record.state == "held" and is_mounted(record.quarantine) else record.state
    if record.state == "moving":
        return None
    if record.state == "purging":
        return "purged"
    if record.state == "restoring" or _has_hash(record.restored_path, record.hash):  # or restored by hand
        return "restored"
    return "missing"


def _is_present(quarantine: Quarantine) -> bool:
    return os.path.isdir(quarantine.path) or os.path.lexists(journal.get_manifest_path(quarantine.path))


def _proves_volume(record: JournalRecord) -> bool:
    """Return whether the base still has the kept or the original file, and so is no other volume."""
    files = (record.kept_path, record.kept_hash), (record.original_path, record.hash)
    base = record.quarantine.base
    return any(path and path.is_relative_to(base) and _has_hash(path, digest) for path, digest in files)


def _has_hash(path: Path, expected_hash: bytes) -> bool:
    try:
        return disk.hash_file(path, "") == expected_hash
    except disk.Refusal:
        return False


def _relocate_quarantines(catalogue: Catalogue, quarantines: list[Quarantine]) -> list[Quarantine]:
    """Look for the manifest of each absent quarantine among the indexed directories, and store its path."""
    db, manifests, relocated = catalogue.db, None, []
    for quarantine in quarantines:
        if not _is_present(quarantine) and (records := journal.list_records(db, quarantine, OPEN_STATES)):
            manifests = journal.find_manifests(db) if manifests is None else manifests
            backups = set(journal.list_backups(db, quarantine))
            name, digest = os.fspath(records[0].name), records[0].hash.hex()
            paths = {
                path.parent.resolve() / path.name
                for path in set(manifests.get(quarantine.path.name, ())) - backups
                if quarantine_directory.read_manifest(path).get(name, {}).get("xxh128") == digest
            }
            if len(paths) > 1:
                paths = {path for path in paths if journal.read_inode(path) == quarantine.inode}
            if len(paths) == 1:
                quarantine = dataclasses.replace(quarantine, path=paths.pop())
                with catalogue.transaction():
                    journal.save_quarantine_path(db, quarantine)
        relocated.append(quarantine)
    return relocated


def recover_journal(catalogue: Catalogue) -> None:
    """Resolve the pending records of any interrupted run. Requires the writer lock."""
    reconcile_operations(catalogue, [*operations.iter_operations(catalogue.db, operations.PENDING_STATES)])
    for quarantine in journal.list_quarantines(catalogue.db):
        quarantine_directory.restrict_manifest(quarantine.path)
        records = journal.list_records(catalogue.db, quarantine, PENDING_STATES)
        reconcile_records(catalogue, records)
        if records or not journal.count_records(catalogue.db, quarantine):
            _remove_leftovers(catalogue, quarantine)
    with catalogue.transaction() as db:
        journal.delete_empty_runs(db)


def _remove_leftovers(catalogue: Catalogue, quarantine: Quarantine) -> None:
    """The manifest stays while any record is pending, since it shows that the volume is mounted."""
    if not journal.list_records(catalogue.db, quarantine, PENDING_STATES):
        quarantine_directory.remove_empty_directories(quarantine.path)


def finish_quarantines(catalogue: Catalogue, quarantines: Collection[Quarantine]) -> None:
    """Remove what a finished command has made unnecessary, on disk and in the journal."""
    for quarantine in quarantines:
        _remove_leftovers(catalogue, quarantine)
    with catalogue.transaction() as db:
        journal.delete_forgotten_records(db, quarantines)
        journal.delete_empty_runs(db)


def is_selected(path: Path, directories: Sequence[Path] | None) -> bool:
    return directories is None or any(path.is_relative_to(directory) for directory in directories)


def load_quarantined_files(
    catalogue: Catalogue, run: int | None, directories: Sequence[Path] | None = None
) -> tuple[list[Quarantine], list[FileSet], list[SkippedRemoval]]:
    """Return the quarantines of `run` (or of all runs), their files, and the files that are unavailable.

    `directories` limits the result to the images that were removed from them.
    """
    db = catalogue.db
    if run is not None and run not in journal.get_start_times(db):
        raise LookalikeError(f"there is no run {run}; `lookalike undo --list` shows the runs")
    quarantines = [each for each in journal.list_quarantines(db) if run in (None, each.run)]
    quarantines = _relocate_quarantines(catalogue, quarantines)
    records = [record for each in quarantines for record in journal.list_records(db, each, OPEN_STATES)]
    records.sort(key=lambda record: record.id)
    already_reported = {record.id for record in records if record.state == "missing" and run is None}
    reconcile_records(catalogue, records)
    file_sets: dict[int, FileSet] = defaultdict(list)
    unavailable = []
    for record in records:
        path, reason = record.quarantine.path, None
        if record.image_id not in file_sets and not is_selected(record.original_path, directories):
            continue
        if record.state == "missing":
            reason = None if record.id in already_reported else f"it is no longer in {path}"
        elif not _is_present(record.quarantine):
            reason = f"{path} is not there: connect its drive, or index the directory that it was moved with"
        elif record.state == "held":
            file_sets[record.image_id or record.id].append(record)
        elif record.state in PENDING_STATES and not os.access(path, os.X_OK):
            reason = f"{path} cannot be entered"
        if reason:
            unavailable.append(SkippedRemoval(record.original_path, reason, record.kept_path))
    return quarantines, list(file_sets.values()), unavailable


def list_runs(catalogue: Catalogue, directories: Sequence[Path] | None = None) -> list[Run]:
    """Return the runs in the journal, newest first, without locking or changing anything.

    With `directories`, only the files that were removed from them are counted.
    """
    db = catalogue.db
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    paths = defaultdict(list)
    for quarantine in journal.list_quarantines(db):
        file_counts: Counter[str] = Counter()
        states: tuple[State, ...] = (*OPEN_STATES, "restored", "purged")
        if is_selected(quarantine.base, directories):
            states = (*PENDING_STATES, "missing")
            for state, count, size in journal.count_records(db, quarantine):
                if state not in states:
                    file_counts.update({state: count, _SIZE_FIELDS.get(state, "other_size"): size})
        for record in journal.list_records(db, quarantine, states):
            if is_selected(record.original_path, directories) and (actual := _predict_state(record)):
                file_counts.update({actual: 1, _SIZE_FIELDS.get(actual, "other_size"): record.size})
        counts[quarantine.run] += file_counts
        if file_counts["held"]:
            paths[quarantine.run].append(quarantine.path)
    kinds: dict[int, RunKind] = {}
    for run, operation_kind, operation_state, path, size in operations.iter_states(db):
        kinds[run] = "import" if operation_kind == "import" else "link"
        if directories is None or is_selected(decode_path(path), directories):
            open_name = "imported" if operation_kind == "import" else "linked"
            name = {"undone": "restored", "missing": "missing"}.get(operation_state, open_name)
            counts[run][name] += 1
            counts[run]["linked_size"] += size * (name == "linked")
    runs = []
    for run, time in reversed(journal.get_start_times(db).items()):
        if counts[run]:
            totals = {name: counts[run][name] for name in _COUNT_FIELDS}
            started, kind = datetime.fromtimestamp(time), kinds.get(run, "quarantine")
            runs.append(Run(run, started, **totals, quarantine_directories=tuple(paths[run]), kind=kind))
    return runs


def _predict_state(record: JournalRecord) -> State | None:
    """Return the state that recovery would store for `record`, without changing any file."""
    if record.state in ("held", "restored", "purged"):
        return record.state
    if os.path.isfile(record.quarantined_path) and os.path.getsize(record.quarantined_path) == record.size:
        return "held"
    if record.state == "missing":
        return "missing"
    if not _is_present(record.quarantine):
        return "held"
    return None if record.state == "moving" else "purged" if record.state == "purging" else "restored"
