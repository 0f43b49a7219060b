"""Extracting a data set's descriptors for several methods, in memory, and timing the extraction."""

import logging
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lookalike.errors import UnreadableImage
from lookalike.evaluation.configurations import is_user_defined
from lookalike.evaluation.custom import CustomMethod, Vectors
from lookalike.evaluation.datasets.dataset import Dataset
from lookalike.images.picture import Picture
from lookalike.indexing.feature_extraction import describe_files
from lookalike.methods.base import Method
from lookalike.progress import Progress
from lookalike.workers.batch_scheduler import BatchScheduler

log = logging.getLogger(__name__)

_MAX_TIMED_IMAGES = 30
_MAX_TIMED_SECONDS = 1.0


@dataclass(frozen=True)
class Extraction:
    """`dataset` has only the images that every method could read, so that all are scored on the same."""

    dataset: Dataset
    descriptors: dict[Method, Sequence[Any]]
    describe_ms: dict[Method, float | None]  # to read and describe an image; None for precomputed vectors
    skipped: list[UnreadableImage]


def extract_descriptors(
    dataset: Dataset, methods: Sequence[Method], workers: BatchScheduler, progress: Progress
) -> Extraction:
    """Built-in methods share each decoded image, and those that differ only in ranking share descriptors."""
    built_in = {method.stored_spec: method for method in methods if not is_user_defined(method)}
    outcomes: list[Any] = [[] for _ in dataset.files]  # an error, or a descriptor for each of `columns`
    if built_in:
        outcomes = [row for _, row in describe_files(dataset.files, [*built_in.values()], workers, progress)]
    user_defined = [m for m in methods if is_user_defined(m) and not _get_vectors(m)]
    times: dict[Any, float] = {m: _describe_in_process(m, dataset, outcomes, progress) for m in user_defined}
    columns = [*built_in, *user_defined]

    skipped = [outcome for outcome in outcomes if isinstance(outcome, UnreadableImage)]
    for error in skipped[:10]:
        log.warning("Skipped %s", error)
    if len(skipped) > 10:
        log.warning("Skipped %d more files.", len(skipped) - 10)
    readable = [i for i, outcome in enumerate(outcomes) if not isinstance(outcome, UnreadableImage)]
    dataset = dataset.select_images(readable)
    dataset.list_queries()  # raises if too few images remain
    times |= {spec: _measure_describe_ms(method, dataset) for spec, method in built_in.items()}

    extraction = Extraction(dataset, {}, {}, skipped)
    for method in methods:
        key, vectors = method if is_user_defined(method) else method.stored_spec, _get_vectors(method)
        rows = vectors.align_to(dataset) if vectors else [outcomes[i][columns.index(key)] for i in readable]
        if isinstance(method, CustomMethod):
            rows = method.validate_descriptors(rows, dataset)
        extraction.descriptors[method], extraction.describe_ms[method] = rows, times.get(key)
    return extraction


def _get_vectors(method: Method) -> Vectors | None:
    return method.source if isinstance(method, CustomMethod) and isinstance(method.source, Vectors) else None


def _describe_in_process(method: Method, dataset: Dataset, outcomes: list[Any], progress: Progress) -> float:
    """Extend `outcomes` and return the median milliseconds. A user's function may not be picklable."""
    method.prepare()
    seconds = []
    for index, file in enumerate(dataset.files):
        if not isinstance(outcomes[index], UnreadableImage):
            start = time.perf_counter()
            try:
                outcomes[index].append(method.describe(Picture(file)))
            except UnreadableImage as error:
                outcomes[index] = UnreadableImage(str(file), error.reason, error.detail, error.is_permanent)
            seconds.append(time.perf_counter() - start)
        progress(f"Describing with {method.spec}", index + 1, len(dataset.files))
    return 1000 * statistics.median(seconds or [0])


def _measure_describe_ms(method: Method, dataset: Dataset) -> float:
    """Return the median for `method` alone on random images, which the shared extraction cannot measure."""
    seconds: list[float] = []
    for index in np.random.default_rng(0).permutation(len(dataset.files))[:_MAX_TIMED_IMAGES]:
        start = time.perf_counter()
        method.describe(Picture(dataset.files[index]))
        seconds.append(time.perf_counter() - start)
        if len(seconds) >= 3 and sum(seconds) > _MAX_TIMED_SECONDS:
            break
    return 1000 * statistics.median(seconds)
