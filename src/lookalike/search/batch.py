"""Many independent queries in one call, described in worker processes and ranked on threads."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from lookalike.errors import UnreadableImage
from lookalike.methods.base import Method
from lookalike.search.examples import (
    DescribedExample,
    Example,
    QueryItem,
    complete_example,
    compute_items,
    open_frames,
)
from lookalike.search.prepared_search import Search
from lookalike.search.results import Hits
from lookalike.workers.batch_scheduler import BatchScheduler, Crash

CHUNK_SIZE = 512  # queries held in memory at once
MAX_INLINE_FILES = 32  # decoding this many in the calling process is faster than starting workers
DECODE_MILLISECONDS = 10  # an estimate for one file, which determines the batch size

type _Job = tuple[str, Mapping[int, Method]]
type _Outcome = list[QueryItem] | UnreadableImage


def search_each(
    search: Search, examples: Iterable[Example], unlike: Sequence[Example], workers: BatchScheduler
) -> Iterator[Hits | UnreadableImage]:
    """Yield each example's hits, or the error from decoding it, in order."""

    def run_query(
        example: Example, loaded: DescribedExample, outcome: _Outcome | None
    ) -> Hits | UnreadableImage:
        try:
            loaded = loaded if outcome is None else loaded.add_items(outcome)
            return search.find_hits(
                [complete_example(loaded, None, partial(open_frames, example))], negatives
            )
        except UnreadableImage as error:
            return error

    negatives = [search.describe_example(example) for example in unlike]
    remaining = iter(examples)
    with ThreadPoolExecutor(workers.jobs) as threads:
        while chunk := list(itertools.islice(remaining, CHUNK_SIZE)):
            loaded = [search.load_example(example) for example in chunk]
            outcomes = _describe_in_workers(chunk, loaded, workers)
            yield from threads.map(run_query, chunk, loaded, map(outcomes.get, range(len(chunk))))


def _describe_in_workers(
    examples: Sequence[Example], loaded: Sequence[DescribedExample], workers: BatchScheduler
) -> dict[int, _Outcome]:
    """Compute the pending descriptors of the examples that are paths, by index, if there are many."""
    jobs = {
        i: (os.path.abspath(os.path.expanduser(example)), loaded[i].pending_methods)
        for i, example in enumerate(examples)
        if isinstance(example, str | os.PathLike) and loaded[i].pending_methods
    }
    if len(jobs) <= MAX_INLINE_FILES:
        return {}
    methods = {i: method for _, pending in jobs.values() for i, method in pending.items()}.values()
    for method in methods:
        method.prepare()
    cost = DECODE_MILLISECONDS + sum(method.milliseconds_per_image for method in methods)
    megabytes = sum(method.model_megabytes for method in methods)
    results = workers.map(_describe_batch, jobs.values(), lambda job: cost, megabytes)
    return {
        i: UnreadableImage(path, result.reason, is_permanent=False) if isinstance(result, Crash) else result
        for i, ((path, _), result) in zip(jobs, results, strict=True)
    }


def _describe_batch(jobs: list[_Job]) -> list[_Outcome]:
    outcomes: list[_Outcome] = []
    for path, methods in jobs:
        try:
            outcomes.append(compute_items(methods, open_frames(path)))
        except UnreadableImage as error:  # A new error has no traceback, which would keep the pixels alive.
            outcomes.append(UnreadableImage(*error.args))
    return outcomes
