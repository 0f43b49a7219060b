"""Compare copies with their kept files on worker processes, and cache the results."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from lookalike.images.files import compute_content_hash, hash_file, read_file
from lookalike.indexing.indexer import Indexer
from lookalike.progress import Progress
from lookalike.store.comparisons import Comparison, ComparisonKey, load_comparisons, save_comparisons
from lookalike.store.entries import Entry

MEMORY_BUDGET = 1_000_000_000  # bytes for all concurrent comparisons; a pair that needs more runs alone
BYTES_PER_PIXEL = 16  # of the larger image, at the peak of a comparison: see benchmarks/cleaning.py
COMMIT_INTERVAL = 100  # comparisons, so that an interrupted plan keeps its work


class Task(NamedTuple):
    """A pair to compare. With `lossy`, differing samples are tested for being resized or recompressed.

    Of two videos only the streams are compared. `time_offset` is the copy's start in seconds.
    """

    kept: Entry
    copy: Entry
    lossy: bool
    time_offset: float = 0

    @property
    def key(self) -> ComparisonKey:
        return ComparisonKey(self.kept.content, self.copy.content, self.lossy)

    @property
    def pixel_count(self) -> int:
        return max(entry.width * entry.height for entry in (self.kept, self.copy))


def compare_all(
    indexer: Indexer, tasks: Iterable[Task], progress: Progress
) -> dict[ComparisonKey, Comparison]:
    """Return the result of each task. A pair that could not be read has none."""
    catalogue = indexer.catalogue
    unique = {task.key: task for task in tasks}
    results = load_comparisons(catalogue.db, unique)
    pending = [task for key, task in unique.items() if key not in results]
    unsaved: dict[ComparisonKey, Comparison] = {}

    def save_results() -> None:
        if unsaved:
            catalogue.save_to_cache(save_comparisons, unsaved)
        unsaved.clear()

    try:
        for count, (task, result) in enumerate(run_within_budget(indexer, _compare_pair, pending), 1):
            if isinstance(result, Comparison):
                results[task.key] = unsaved[task.key] = result
            if count % COMMIT_INTERVAL == 0:
                save_results()
            progress("Checking copies", count, len(pending))
    finally:
        save_results()
    return results


def run_within_budget(
    indexer: Indexer, compare: Callable[[Task], object], tasks: list[Task]
) -> Iterator[tuple[Task, object]]:
    """Yield each task with the result of `compare`, or with None if that raises.

    Larger pairs run on fewer workers, so that their total stays within `MEMORY_BUDGET`.
    """
    compare_batch = functools.partial(_compare_batch, compare)
    max_job_count = indexer.create_scheduler().jobs if tasks else 0

    def get_job_count(task: Task) -> int:
        file_bytes = task.kept.size + task.copy.size if task.copy.duration is None else 0
        memory = BYTES_PER_PIXEL * task.pixel_count + file_bytes + 1
        return min(max(MEMORY_BUDGET // memory, 1), max_job_count)

    for job_count, tier in itertools.groupby(sorted(tasks, key=get_job_count), get_job_count):
        yield from indexer.create_scheduler(job_count).map(compare_batch, tier, _estimate_milliseconds)


def _estimate_milliseconds(task: Task) -> float:
    """A rough duration, from which the scheduler sizes its batches."""
    return 3 + task.pixel_count / (2e4 if task.lossy else 2e5)


def _compare_batch(compare: Callable[[Task], object], tasks: list[Task]) -> list[object]:
    results: list[object] = [None] * len(tasks)
    for index, task in enumerate(tasks):
        with contextlib.suppress(Exception):  # One unreadable or changed file must not stop the plan.
            results[index] = compare(task)
    return results


def _compare_videos(task: Task) -> Comparison:
    from lookalike.duplicates.video.streams import list_missing_streams

    missing = list_missing_streams(task.copy.path, task.kept.path, task.time_offset)
    if any(hash_file(entry.path) != entry.hash for entry in (task.kept, task.copy)):
        raise OSError("a file has changed since it was indexed")
    return Comparison("streams", ", ".join(missing)) if missing else Comparison("copy")


def _compare_pair(task: Task) -> Comparison:
    if task.copy.duration is not None:
        return _compare_videos(task)
    entries = task.kept, task.copy
    files = [read_file(entry.path) for entry in entries]
    if [compute_content_hash(data) for data in files] != [entry.hash for entry in entries]:
        raise OSError("a file has changed since it was indexed")
    return compare_images(task, files)


def compare_images(task: Task, files: list[bytes]) -> Comparison:
    """Compare the bytes of the kept file and of the copy, which are `files` and have one format."""
    from lookalike.matching import exact_comparison as exact

    try:
        kept, copy = (exact.Container(data, task.kept.format) for data in files)
        if missing := exact.find_missing_metadata(kept, copy, lossy=True):
            return Comparison("metadata", ", ".join(missing[:3]))
        if exact.have_equal_samples(kept, copy):
            missing = exact.find_missing_metadata(kept, copy)
            if not missing or not task.lossy:
                return Comparison("metadata" if missing else "exact", ", ".join(missing[:3]))
    except exact.UnsupportedContainer as error:
        return Comparison("unsupported", str(error))
    if task.copy.frames > 1 or task.kept.frames > 1:
        return Comparison("frames")
    if not task.lossy:
        return Comparison("different")

    from lookalike.duplicates.forensics.lossy_comparison import classify_copy
    from lookalike.images.picture import Picture
    from lookalike.matching.opened_image import OpenedImage

    return Comparison(classify_copy(*(OpenedImage(Picture(data), data) for data in files)))
