"""One update of the store: scan directories, read files on workers, and commit the results in batches."""

import bisect
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from lookalike.errors import UnreadableImage
from lookalike.images.find import decode_path, is_inside
from lookalike.images.formats import LIVE_PHOTO_REASON
from lookalike.indexing.directory_scan import DirectoryScan, PendingDirectory, PendingFile
from lookalike.indexing.feature_extraction import (
    ExtractionJob,
    ExtractionOutcome,
    ExtractionResult,
    run_extraction_jobs,
)
from lookalike.indexing.summary import Summary
from lookalike.progress import Progress
from lookalike.store import contents, files, items, journal, scan_state
from lookalike.store.catalogue import Catalogue
from lookalike.store.descriptors import find_method, register_method, save_descriptors
from lookalike.store.erasure import delete_orphan_thumbnails
from lookalike.store.status import list_skipped
from lookalike.worker_group import HUNG_REASON
from lookalike.workers.batch_scheduler import BatchScheduler

if TYPE_CHECKING:
    from lookalike.features.extractor import Extractor

COMMIT_INTERVAL_SECONDS = 1.0  # the most finished work that a kill loses
MAX_FILES_PER_COMMIT = 8192

type _Task = tuple[PendingDirectory, PendingFile]


class IndexUpdate:
    """One run of `methods` over some paths. The caller holds the writer lock."""

    def __init__(
        self, catalogue: Catalogue, methods: Sequence[Extractor], progress: Progress, media: str | None = None
    ) -> None:
        self._catalogue, self._methods, self._progress = catalogue, methods, progress
        for method in methods:
            if find_method(catalogue.db, method) is None:
                method.prepare(progress)  # If its weights are unavailable, the index is left unchanged.
        with catalogue.transaction() as db:
            self._method_ids = [register_method(db, method).id for method in methods]
        self._summary = Summary()
        self._unsaved_descriptors: dict[int, list[tuple[int, bytes]]] = {}  # by method id: item id, data
        self.misread_paths: list[bytes] = []  # of the files that lost the descriptors of an older decoder
        self._scan = DirectoryScan(catalogue, self._method_ids, self._summary, media)

    def update_files(
        self, roots: tuple[bytes, ...], paths: Sequence[bytes], workers: BatchScheduler
    ) -> Summary:
        summary, scan, root_set = self._summary, self._scan, frozenset(roots)
        if roots:
            scan.scan_directories(root_set, self._progress)
        single_paths = {path for path in paths if not is_inside(path, root_set)}
        scan.scan_files(single_paths)
        if scan.pending:
            self._read_files(workers)
        summary.removed = scan.removed_contents.total()
        delete_orphan_thumbnails(self._catalogue)
        with self._catalogue.transaction() as db:
            if summary.moved or summary.removed:
                files.remove_missing_empty_roots(db)
            if roots and summary.has_changes:
                journal.record_backups(db, roots)
            contents.delete_expired_orphans(db)
        summary.skipped += list_skipped(db, roots) if roots else []
        if single_paths:
            summary.skipped += [skip for skip in list_skipped(db, ()) if bytes(skip.path) in single_paths]
        return summary

    def _read_files(self, workers: BatchScheduler) -> None:
        for method in self._methods:
            method.prepare(self._progress)
        total_count = sum(directory.remaining_count for directory in self._scan.pending)
        tasks: deque[_Task] = deque()
        results: list[tuple[_Task, ExtractionOutcome]] = []
        commit_time = time.monotonic() + COMMIT_INTERVAL_SECONDS / 4
        self._catalogue.enlarge_page_cache()
        self._progress("Describing", 0, total_count)
        try:
            with closing(run_extraction_jobs(self._create_jobs(tasks), self._methods, workers)) as outcomes:
                for done_count, outcome in enumerate(outcomes, 1):
                    results.append((tasks.popleft(), outcome))
                    if len(results) >= MAX_FILES_PER_COMMIT or time.monotonic() > commit_time:
                        batch, results = results, []
                        self._commit_results(batch)
                        commit_time = time.monotonic() + COMMIT_INTERVAL_SECONDS
                    self._progress("Describing", done_count, total_count)
        finally:
            self._commit_results(results)

    def _create_jobs(self, tasks: deque[_Task]) -> Iterator[ExtractionJob]:
        """Yield a job for each pending file, and append its task to `tasks`."""
        db = self._catalogue.db
        has_contents = items.get_max_item_id(db) > 0
        for directory in self._scan.pending:
            for file in directory.unpack_files():
                signature, known = file.signature, {}
                if has_contents:
                    known = contents.find_known_contents(
                        db, signature, file.previous_content, self._method_ids
                    )
                sidecar_paths = [directory.path + name for name in file.sidecar_names]
                tasks.append((directory, file))
                yield ExtractionJob(
                    directory.path + signature[0], signature[1], known, sidecar_paths, file.has_still
                )

    def _commit_results(self, results: Sequence[tuple[_Task, ExtractionOutcome]]) -> None:
        self._unsaved_descriptors = {method_id: [] for method_id in self._method_ids}
        image_count_changes: Counter[int] = Counter()
        with self._catalogue.transaction() as db:
            for (directory, file), outcome in results:
                content = previous_content = file.previous_content
                if isinstance(outcome, ExtractionResult):
                    content = self._save_image(directory, file, outcome)
                elif file.is_usable and previous_content and not outcome.is_permanent:
                    self._summary.unchanged += 1  # The stored entry is used until the file can be read.
                else:
                    content = None
                    self._save_skip(directory, file, outcome)
                if previous_content and previous_content != content:
                    contents.mark_orphan_if_unused(db, previous_content, directory.path)
                image_count_changes[directory.id] += bool(content) - bool(previous_content)
                if isinstance(outcome, ExtractionResult) or outcome.is_permanent:
                    directory.remaining_count -= 1
                    if not directory.remaining_count and directory.listing_digest:
                        scan_state.mark_complete(db, directory.id, directory.listing_digest, self._method_ids)
                else:
                    scan_state.clear_listing(db, directory.id)
            for method_id, rows in self._unsaved_descriptors.items():
                if rows:
                    save_descriptors(db, method_id, rows)
            scan_state.add_image_counts(db, image_count_changes)

    def _save_skip(self, directory: PendingDirectory, file: PendingFile, error: UnreadableImage) -> None:
        db = self._catalogue.db
        if error.reason == HUNG_REASON and files.was_skipped(db, file.file_id, file.signature, HUNG_REASON):
            error.is_permanent = True  # One timeout may be a slow disk, but each attempt costs minutes.
        file_id = files.save_file(db, directory.id, file.signature, None, file.file_id, file.sidecar_digest)
        files.save_skip(db, file_id, error)
        self._summary.live_photo_videos += error.reason == LIVE_PHOTO_REASON

    def _save_image(self, directory: PendingDirectory, file: PendingFile, result: ExtractionResult) -> int:
        """Save the file with its content and items, queue its descriptors, and return the content's id."""
        db, summary, removed_contents = self._catalogue.db, self._summary, self._scan.removed_contents
        signature, sidecars = file.signature, (file.sidecar_digest, result.sidecar_times)
        content, is_new = contents.save_content(db, result.hash, signature, info := result.image_info)
        if info:
            if not is_new and contents.upgrade_content(db, content, info, result.min_decoder_version):
                self.misread_paths.append(directory.path + signature[0])
            item_ids = items.save_items(db, content, result.item_times)
            indices = None if is_new or info.duration is None else self._match_items(item_ids, result)
            for i, packed in result.descriptors.items():
                packed = packed if indices is None else [packed[index] for index in indices]
                self._unsaved_descriptors[self._method_ids[i]] += zip(item_ids, packed, strict=True)
        files.save_file(db, directory.id, signature, content, file.file_id, *sidecars)
        if result.is_truncated:
            summary.truncated.append(decode_path(directory.path + signature[0]))
        summary.described += bool(result.descriptors)
        if file.previous_content == content:
            summary.unchanged += 1
        elif file.previous_content is not None:
            summary.changed += 1
        elif not is_new and removed_contents[content]:
            removed_contents[content] -= 1
            summary.moved += 1
        elif not is_new and files.remove_moved_file(db, content, signature[4]):
            summary.moved += 1
        else:
            summary.added += 1
        return content

    def _match_items(self, item_ids: list[int], result: ExtractionResult) -> list[int]:
        """Return the frame's index at each stored item's time. FFmpeg versions may choose differently."""
        times, stored = (
            [time or 0 for time in result.item_times],
            items.read_items(self._catalogue.db, item_ids),
        )
        return [max(0, bisect.bisect(times, stored[item].time or 0) - 1) for item in item_ids]
