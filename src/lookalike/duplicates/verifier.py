"""Verification results for pairs of contents: from the cache in the catalogue, or else from workers."""

import itertools
import json
import os
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from lookalike.duplicates.scope import Scope
from lookalike.errors import UnreadableImage
from lookalike.images.find import decode_path
from lookalike.matching.alignment import Alignment
from lookalike.matching.encoding_metadata import EncodingMetadata, parse_encoding_metadata
from lookalike.matching.verification_result import (
    VERIFICATION_VERSION,
    VerificationResult,
    parse_result,
    serialize_result,
)
from lookalike.progress import Progress
from lookalike.store import duplicates as store
from lookalike.store.catalogue import Catalogue
from lookalike.store.status import SkippedFile

if TYPE_CHECKING:
    from lookalike.duplicates.pair_verification import File, Outcome, Task
    from lookalike.workers.batch_scheduler import BatchScheduler

type VerificationRequest = tuple[int, int, Alignment]
"""Two contents, and a guess at the alignment of the second to the first."""

MAX_TASK_COST = 150.0  # milliseconds after which a file's further pairs make another task
BASE_COST, PIXELS_PER_MILLISECOND, MAX_FRAME_COST = 0.7, 5e4, 40  # milliseconds to verify a frame
COST_PER_IMAGE = 0.5  # milliseconds of verification to expect: one small image in twenty has a copy
SAVE_INTERVAL = 2.0  # seconds
BATCH_SIZE = 500  # pairs whose files are looked up at once


class Verifier:
    """Compares each pair once. On a read-only index, results are kept in memory only."""

    def __init__(
        self, catalogue: Catalogue, scope: Scope, scheduler: BatchScheduler, progress: Progress
    ) -> None:
        self._catalogue, self.scheduler, self.progress = catalogue, scheduler, progress
        self._directory_ids = set(scope.directory_ids)
        self._unsaved_results: dict[tuple[int, int], str] = {}
        self._unsaved_encodings: dict[int, EncodingMetadata] = {}
        self.verified_count = 0  # pairs compared on their pixels in this run
        self.failed: dict[int, SkippedFile] = {}

    def start_workers(self, image_count: int) -> None:
        """Let workers start while the caller shortlists pairs among `image_count` images."""
        from lookalike.duplicates.pair_verification import run_tasks

        self.scheduler.start_workers(run_tasks, image_count * COST_PER_IMAGE)

    def get_result(self, first: int, second: int) -> VerificationResult | None:
        """Return the result of a pair passed to `verify_pairs`. None also if it could not be compared."""
        result = parse_result(self._get_serialized(first, second) or "null")
        return result.swap_order() if result and first > second else result

    def get_encodings(self, contents: list[int]) -> dict[int, EncodingMetadata]:
        """Return the encoding metadata of those `contents` that have been compared with any other."""
        stored = store.load_encoding_metadata(self._catalogue.db, contents, VERIFICATION_VERSION)
        return self._unsaved_encodings | {content: parse_encoding_metadata(text) for content, text in stored}

    def verify_pairs(self, pairs: Iterable[VerificationRequest], count: int) -> None:
        """Compare those of `count` pairs that have no result. Adjacent pairs share a decoding."""
        pending = (
            (index, pair)
            for index, pair in enumerate(pairs)
            if self.failed.keys().isdisjoint(pair[:2]) and not self._get_serialized(*pair[:2])
        )
        if (head := next(pending, None)) is None:
            return
        from lookalike.duplicates.pair_verification import run_tasks

        total, save_time = self.verified_count + count - head[0], time.monotonic() + SAVE_INTERVAL
        tasks = self._create_tasks(pair for _, pair in itertools.chain([head], pending))
        try:
            for task, outcomes in self.scheduler.map(run_tasks, tasks, lambda task: task.cost):
                if not isinstance(outcomes, list):  # the worker crashed
                    outcomes = [UnreadableImage("", outcomes.reason)] * len(task.others)
                for (second, _), outcome in zip(task.others, outcomes, strict=True):
                    self._record_outcome(task.first, second, outcome)
                self.verified_count += len(outcomes)
                self.progress("Comparing", self.verified_count, total)
                if time.monotonic() > save_time:
                    self._save_results()
                    save_time = time.monotonic() + SAVE_INTERVAL
        finally:
            self._save_results()

    def _get_serialized(self, first: int, second: int) -> str | None:
        unsaved = self._unsaved_results.get(pair := (min(first, second), max(first, second)))
        return unsaved or store.load_verification_result(self._catalogue.db, *pair, VERIFICATION_VERSION)

    def locate_files(self, contents: Iterable[int]) -> dict[int, File]:
        """Return a file in scope for each content. Another process may just have removed some."""
        from lookalike.duplicates.pair_verification import File

        files: dict[int, File] = {}
        rows = store.list_content_files(self._catalogue.db, contents)
        for content, directory_id, path, name, digest, pixel_count, frame_count in rows:
            if directory_id in self._directory_ids and content not in files:
                cost = min(BASE_COST + pixel_count / PIXELS_PER_MILLISECOND, MAX_FRAME_COST) * frame_count
                files[content] = File(content, path + name, digest, cost)
        return files

    def _create_tasks(self, pairs: Iterable[VerificationRequest]) -> Iterator[Task]:
        from lookalike.duplicates.pair_verification import Task

        for batch in itertools.batched(pairs, BATCH_SIZE, strict=False):
            files = self.locate_files({content for pair in batch for content in pair[:2]})
            tasks: list[Task] = []
            for first, second, guess in batch:
                if first in files and second in files:
                    if not tasks or tasks[-1].first.content != first or tasks[-1].cost > MAX_TASK_COST:
                        tasks.append(Task(files[first], []))
                    tasks[-1].others.append((files[second], guess))
                    tasks[-1].cost += files[second].cost
            yield from tasks

    def _record_outcome(self, first: File, second: File, outcome: Outcome) -> None:
        if isinstance(outcome, UnreadableImage):
            file = first if outcome.name == os.fsdecode(first.path) else second
            self.failed[file.content] = SkippedFile(decode_path(file.path), outcome.reason, outcome.detail)
            return
        self._unsaved_encodings[first.content], self._unsaved_encodings[second.content], result = outcome
        if first.content > second.content:
            first, second, result = second, first, result and result.swap_order()
        self._unsaved_results[first.content, second.content] = serialize_result(result)

    def _save_results(self) -> None:
        if self._catalogue.read_only:
            return
        results = sorted((*pair, VERIFICATION_VERSION, text) for pair, text in self._unsaved_results.items())
        encodings = sorted((content, json.dumps(each)) for content, each in self._unsaved_encodings.items())
        with self._catalogue.transaction() as db:
            store.save_verification_results(db, results)
            store.save_encoding_metadata(db, encodings, VERIFICATION_VERSION)
        self._unsaved_results.clear()
        self._unsaved_encodings.clear()
