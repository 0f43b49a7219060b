"""`lookalike.evaluate`: scoring methods on a labeled data set."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lookalike.errors import UsageError
from lookalike.evaluation.configurations import DEFAULT_METHODS, parse_configurations
from lookalike.evaluation.datasets.dataset import Dataset, load_dataset
from lookalike.evaluation.datasets.paths import PathMatcher, format_truncated
from lookalike.evaluation.extraction import extract_descriptors
from lookalike.evaluation.metrics import choose_cutoffs
from lookalike.evaluation.reporting.report import Report
from lookalike.evaluation.results import PROTOCOLS
from lookalike.evaluation.runner import QueryRunner
from lookalike.images.find import PathLike
from lookalike.progress import Progress, ignore_progress
from lookalike.ranking.threads import limit_blas_threads
from lookalike.text import format_count
from lookalike.workers.batch_scheduler import BatchScheduler

log = logging.getLogger(__name__)

MAX_CUTOFFS = 100


def evaluate(
    dataset: PathLike,
    methods: Iterable[Any] | str = DEFAULT_METHODS,
    *,
    labels: PathLike | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    block: int | None = None,
    protocol: str = "fair",
    at: Sequence[int] | None = None,
    queries: int | None = None,
    per_class: int | None = None,
    query: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Rank a labeled directory for each of its images, with each method, and score the rankings.

    A method is a name such as `mrn:channels=h` or `markov+semantic`, a `Descriptor`, `Vectors`, or a
    file that contains one of those. Classes come from subdirectories, the table `labels`, or blocks of
    `block` numbered files. The "fair" protocol excludes the query; "thesis" counts it as its own first hit.
    `at` gives the cut-offs. `queries` and `per_class` sample fewer queries, by `seed`; the whole set is
    still searched. `query` is the one to show in full. No index is read or written.
    """
    if protocol not in PROTOCOLS:
        raise UsageError(f"unknown protocol {protocol!r}; the protocols are {', '.join(PROTOCOLS)}")
    for name, value, minimum in ("queries", queries, 1), ("per_class", per_class, 1), ("seed", seed, 0):
        if value is not None and value < minimum:
            raise UsageError(f"{name} must be at least {minimum}, not {value}")
    is_single = isinstance(methods, str) or not isinstance(methods, Iterable)
    configs = parse_configurations([methods] if is_single else methods)
    includes_query, progress = protocol == "thesis", progress or ignore_progress

    images = load_dataset(dataset, labels, label_column, encoding, block)
    # Validate the arguments before the extraction, and again once unreadable files are excluded.
    _select_example(images, query, images.list_queries()[0])
    _resolve_cutoffs(images, at, includes_query)
    with BatchScheduler(jobs) as workers:
        unique_methods = list(dict.fromkeys(method for config in configs for method in config.methods))
        extraction = extract_descriptors(images, unique_methods, workers, progress)
    images = extraction.dataset
    if singletons := [repr(label) for label, size in Counter(images.labels).items() if size == 1]:
        count = format_count(len(singletons), "class has", "classes have")
        log.warning("%s only one image, which is not a query: %s", count, format_truncated(singletons))

    sample = _sample_queries(images, per_class, seed)[:queries]
    example = _select_example(images, query, int(sample[0]))
    cutoffs = _resolve_cutoffs(images, at, includes_query)
    runner = QueryRunner(extraction, cutoffs, includes_query, workers.jobs)
    with limit_blas_threads():
        results = [runner.run_queries(config, sample, example, progress) for config in configs]
    sampled = len(sample) < len(images.list_queries())
    return Report(images, protocol, cutoffs, seed, sample, sampled, example, results, extraction.skipped)


def _sample_queries(images: Dataset, per_class: int | None, seed: int) -> np.ndarray:
    class_counts: Counter[str] = Counter()
    sample = []
    for index in np.random.default_rng(seed).permutation(images.list_queries()):
        class_counts[images.labels[index]] += 1
        if per_class is None or class_counts[images.labels[index]] <= per_class:
            sample.append(index)
    return np.array(sample)


def _select_example(images: Dataset, query: PathLike | None, default: int) -> int:
    if query is None:
        return default
    index = PathMatcher(images.root, images.files, Path.cwd()).find_one(os.fspath(query), "the query")
    if index is None:
        raise UsageError(f"the query {query} is not one of the readable, labeled images in {images.root}")
    if images.labels.count(images.labels[index]) == 1:
        raise UsageError(f"the query {query} is the only image of class {images.labels[index]!r}")
    return index


def _resolve_cutoffs(images: Dataset, at: Sequence[int] | None, includes_query: bool) -> list[int]:
    result_count = len(images.files) - 1 + includes_query
    if at is None:
        sizes = [size for size in Counter(images.labels).values() if size > 1]
        return choose_cutoffs(sum(sizes) / len(sizes), result_count)
    cutoffs = sorted({int(n) for n in at})
    if not 0 < len(cutoffs) <= MAX_CUTOFFS:
        raise UsageError(f"at must have from 1 to {MAX_CUTOFFS} cut-offs, not {len(cutoffs)}")
    if invalid := [n for n in cutoffs if not 1 <= n <= result_count]:
        raise UsageError(f"a query has {result_count:,} results here, so a cut-off cannot be {invalid[0]}")
    return cutoffs
