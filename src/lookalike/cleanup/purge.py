"""Delete quarantined files permanently."""

import functools
import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from lookalike.cleanup import disk, quarantine_directory, recovery
from lookalike.cleanup.companions import CompanionFinder
from lookalike.cleanup.disk import FileSignature, Refusal
from lookalike.cleanup.plans import Move, Outcome, SkippedRemoval
from lookalike.cleanup.policy import check_attributes
from lookalike.cleanup.scope import check_kept_file
from lookalike.progress import Progress
from lookalike.store import journal
from lookalike.store.catalogue import Catalogue, Connection
from lookalike.store.entries import find_entries_by_hash
from lookalike.store.journal import JournalRecord


def purge_quarantine(
    catalogue: Catalogue,
    run: int | None = None,
    *,
    dry_run: bool = False,
    only: Collection[Path] | None = None,
    progress: Progress | None = None,
    directories: Sequence[Path] | None = None,
) -> Outcome:
    """Delete the quarantined files of `run`, or of all runs. With `dry_run`, only report them.

    Before each deletion the kept file is verified by its hash and flushed to disk. It may be at its recorded
    path or wherever the index has its hash; otherwise the file stays in quarantine, with the reason.
    `only` limits the purge to the quarantined paths that a dry run reported, and `directories` to the
    images that were removed from them.
    """
    with catalogue.acquire_writer_lock():
        recovery.recover_journal(catalogue)
        quarantines, file_sets, unavailable = recovery.load_quarantined_files(catalogue, run, directories)
        file_sets = [each for each in file_sets if only is None or each[0].quarantined_path in only]
        outcome, verifier, done_count = Outcome(run, left=unavailable), _KeptFileVerifier(catalogue.db), 0
        for batch in itertools.batched(file_sets, recovery.BATCH_SIZE, strict=False):
            verifier.start_batch()
            records = [] if dry_run else [record for file_set in batch for record in file_set]
            with journal.write_durably(catalogue) as db:
                for record in records:
                    journal.save_record(db, record, "purging")
            try:
                for file_set in batch:
                    _delete_files(file_set, verifier, outcome, dry_run)
                    done_count += 1
                    if progress:
                        progress("Checking" if dry_run else "Deleting", done_count, len(file_sets))
            finally:
                recovery.reconcile_records(catalogue, records)
        recovery.finish_quarantines(catalogue, quarantines)
    return outcome


def _delete_files(
    file_set: recovery.FileSet, verifier: _KeptFileVerifier, outcome: Outcome, dry_run: bool
) -> None:
    """Delete the sidecars and then the image, if all of them pass verification."""
    remaining = list(file_set)
    try:
        kept_files = verifier.verify_files(file_set, sync=not dry_run)
        while remaining:
            record = remaining[-1]
            if not dry_run:
                disk.delete_file(record.quarantined_path)
            remaining.pop()
            kept_path, kept_hash = kept_files.pop()
            path = record.quarantined_path if dry_run else None
            outcome.done.append(
                Move(record.original_path, path, record.size, kept_path, kept_hash == record.hash)
            )
    except (Refusal, OSError) as error:
        reason = disk.describe_error(error)
        outcome.left += [SkippedRemoval(each.original_path, reason, each.kept_path) for each in remaining]


def _get_role(record: JournalRecord) -> str:
    return f"the quarantined {record.name.name}"


class _KeptFileVerifier:
    """Finds the files, outside any quarantine, that make the quarantined ones redundant."""

    def __init__(self, db: Connection) -> None:
        self._db, self._companions = db, CompanionFinder()
        self._last_record_ids = journal.get_last_record_ids(db)
        self._read_manifest = functools.cache(quarantine_directory.read_manifest)
        self.start_batch()

    def start_batch(self) -> None:
        """Clear the caches that depend on the file system."""
        self._checker = disk.FileChecker()
        self._synced_files: set[tuple[Path, FileSignature]] = set()
        self._synced_directories: set[str] = set()

    def verify_files(self, file_set: recovery.FileSet, sync: bool) -> list[tuple[Path | None, bytes]]:
        """Return the path and hash of the kept file for each record, or raise `Refusal`."""
        image, *sidecars = file_set
        if image.image_id is not None:
            raise Refusal("its image was restored without it; `lookalike undo` restores it")
        kept_image, kept_hash = self._find_kept_file(image, "the kept file", None, sync)
        kept_files: list[tuple[Path | None, bytes]] = [(kept_image, kept_hash)]
        for record in sidecars:
            if record.kept_path:
                role = f"the kept file's sidecar {record.kept_path.name}"
                kept_files.append(self._find_kept_file(record, role, kept_image, sync))
            else:  # Its image was picked, or it is an AppleDouble file, which `check_attributes` covers.
                self._verify_quarantined_file(record)
                kept_files.append((None, b""))
        return kept_files

    def _verify_quarantined_file(self, record: JournalRecord) -> FileSignature:
        return self._checker.verify_hash(record.quarantined_path, record.hash, _get_role(record))

    def _find_kept_file(
        self, record: JournalRecord, role: str, kept_image: Path | None, sync: bool
    ) -> tuple[Path, bytes]:
        quarantined_signature = self._verify_quarantined_file(record)
        entry = self._read_manifest(record.quarantine.path).get(os.fspath(record.name), {})
        first_refusal: Refusal | None = None
        for path, digest in self._list_candidates(record, kept_image):
            try:
                check_kept_file(path)
                kept_signature = self._checker.verify_hash(path, digest, role)
                if kept_signature.is_same_file(quarantined_signature):
                    raise Refusal(f"{role} is the quarantined file under another name")
                if not entry.get("picked"):
                    check_attributes(record.quarantined_path, path, _get_role(record))
                if sync:
                    self._sync_kept_file(path, kept_signature, role)
                return path, digest
            except Refusal as refusal:
                first_refusal = first_refusal or refusal
        raise first_refusal or Refusal(f"{role} is gone")

    def _sync_kept_file(self, path: Path, signature: FileSignature, role: str) -> None:
        """Flush `path` and its directories: a file that was just read may exist only in the page cache."""
        if (path, signature) not in self._synced_files:
            try:
                disk.sync_file(path)
                disk.sync_directories(disk.collect_ancestors(path, self._synced_directories))
            except OSError as error:
                self._synced_directories.clear()
                raise Refusal(f"{role} cannot be flushed to disk ({error.strerror})") from None
            self._synced_files.add((path, signature))

    def _list_candidates(
        self, record: JournalRecord, kept_image: Path | None
    ) -> Iterator[tuple[Path, bytes]]:
        """Yield (path, expected hash) for each file that could replace `record`, its kept file first.

        If a later run removed the kept file, that run's kept file replaces both. An earlier run never
        counts, so that two files cannot justify each other's deletion.
        """
        run = record.quarantine.run
        pending = [(run, record.kept_path, record.kept_hash), (run, None, record.hash)]
        seen = set()
        for run, path, digest in pending:
            if path:
                yield path, digest
            if digest not in seen:
                seen.add(digest)
                yield from ((each.path, digest) for each in find_entries_by_hash(self._db, digest))
                pending += journal.find_later_removals(self._db, digest, self._last_record_ids[run])
        if kept_image:
            yield from ((each.path, record.hash) for each in self._companions.find_companions(kept_image))
