"""Signatures of videos and results for pairs of them: from the catalogue's cache, or else from workers."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from lookalike.duplicates.scope import Scope
from lookalike.duplicates.video.results import VERSION, VideoMatch, VideoProperties, parse_outline_header
from lookalike.errors import UnreadableImage
from lookalike.matching.encoding_metadata import EncodingMetadata
from lookalike.matching.verification_result import VerificationResult
from lookalike.progress import Progress
from lookalike.store import videos as store
from lookalike.store.catalogue import Catalogue
from lookalike.store.status import SkippedFile
from lookalike.workers.batch_scheduler import BatchScheduler, Crash

if TYPE_CHECKING:
    from lookalike.duplicates.verifier import VerificationRequest
    from lookalike.duplicates.video.tasks import VideoFile

TASK_COST = 250.0  # milliseconds, so that each task is a batch of its own
OUTLINE, SEQUENCE = "outline", "sequence"  # the kinds of signature


class VideoVerifier:
    """A `PairVerifier` for videos. On a read-only index, what it computes is kept in memory only."""

    def __init__(
        self, catalogue: Catalogue, scope: Scope, scheduler: BatchScheduler, progress: Progress
    ) -> None:
        self._catalogue, self._scheduler, self._progress = catalogue, scheduler, progress
        contents = {int(each) for side in scope.contents.values() for each in side.split(",") if each}
        self.entries = {content: files[0][0] for content, files in sorted(scope.get_files(contents).items())}
        self._unsaved_signatures: dict[tuple[int, str], bytes] = {}
        self._results: dict[tuple[int, int], str] = {}
        self.verified_count = 0  # pairs compared in this run
        self.failed: dict[int, SkippedFile] = {}

    def load_signature(self, content: int, kind: str = OUTLINE) -> bytes:
        """Return the signature in its stored form, which is empty if it has not been computed."""
        unsaved = self._unsaved_signatures.get((content, kind))
        return unsaved or store.load_signature(self._catalogue.db, content, kind, VERSION) or b""

    def get_properties(self, content: int) -> VideoProperties | None:
        outline = self.load_signature(content)
        return parse_outline_header(outline)[0] if outline else None

    def compute_signatures(self, contents: Iterable[int], kind: str) -> None:
        """Compute those that are missing. A sequence needs the outline."""
        db, stage = self._catalogue.db, "Sampling videos" if kind == OUTLINE else "Decoding videos"
        missing = [
            (content,)
            for content in contents
            if not (
                content in self.failed
                or (content, kind) in self._unsaved_signatures
                or store.has_signature(db, content, kind, VERSION)
            )
        ]
        if not missing:
            return
        from lookalike.duplicates.video.tasks import compute_signature

        for (content,), data in self._run_tasks(stage, compute_signature, missing, self._load_file):
            if self._catalogue.read_only:
                self._unsaved_signatures[content, kind] = data
            self._catalogue.save_to_cache(store.save_signature, content, kind, VERSION, data)

    def verify_pairs(self, pairs: Iterable[VerificationRequest | tuple[int, int]], count: int = 0) -> None:
        """Compare those of `pairs` that have no result."""
        pending = sorted({(min(pair[:2]), max(pair[:2])) for pair in pairs})
        pending = [pair for pair in pending if not self._load_result(*pair)]
        for kind in OUTLINE, SEQUENCE:
            self.compute_signatures(sorted({content for pair in pending for content in pair}), kind)
        if not (pending := [pair for pair in pending if self.failed.keys().isdisjoint(pair)]):
            return
        from lookalike.duplicates.video.tasks import compare_files

        def load_files(first: int, second: int) -> tuple[VideoFile, VideoFile]:
            return self._load_file(first), self._load_file(second)

        for (first, second), match in self._run_tasks("Comparing videos", compare_files, pending, load_files):
            self._results[first, second] = result = json.dumps(match)
            self.verified_count += 1
            self._catalogue.save_to_cache(store.save_comparison, first, second, VERSION, result)

    def get_match(self, first: int, second: int) -> VideoMatch | None:
        """Return the result of a pair passed to `verify_pairs`. None also if it could not be compared."""
        if not (fields := json.loads(self._load_result(min(first, second), max(first, second)) or "null")):
            return None
        match = VideoMatch(tuple(fields[0]), *fields[1:])
        return match.swap_order() if first > second else match

    def get_result(self, first: int, second: int) -> VerificationResult | None:
        match = self.get_match(first, second)
        return VerificationResult(match.edits, derived=match.upscaled) if match else None

    def get_encodings(self, contents: list[int]) -> dict[int, EncodingMetadata]:
        """Videos have `get_properties` instead."""
        return {}

    def _load_result(self, first: int, second: int) -> str | None:
        return self._results.get((first, second)) or store.load_comparison(
            self._catalogue.db, first, second, VERSION
        )

    def _load_file(self, content: int) -> VideoFile:
        from lookalike.duplicates.video.tasks import VideoFile

        return VideoFile(
            self.entries[content], self.load_signature(content), self.load_signature(content, SEQUENCE)
        )

    def _run_tasks[Key: tuple[int, ...]](
        self, stage: str, function: Callable[[Any], Any], keys: Sequence[Key], create_task: Callable[..., Any]
    ) -> Iterator[tuple[Key, Any]]:
        """Yield the result for each tuple of contents in `keys`, and record each failure in `failed`."""
        from lookalike.duplicates.video.tasks import run_tasks

        self._progress(stage, 0, len(keys))
        tasks = (create_task(*key) for key in keys)
        for index, (_, outcome) in enumerate(
            self._scheduler.map(partial(run_tasks, function), tasks, lambda task: TASK_COST)
        ):
            if isinstance(outcome, Crash):
                outcome = UnreadableImage("", outcome.reason)
            if isinstance(outcome, UnreadableImage):
                entries = [self.entries[content] for content in keys[index]]
                entry = next((each for each in entries if os.fspath(each.path) == outcome.name), entries[-1])
                self.failed[entry.content] = SkippedFile(entry.path, outcome.reason, outcome.detail)
            else:
                yield keys[index], outcome
            self._progress(stage, index + 1, len(keys))
