"""Running a configuration's queries through the ranking code that a search uses."""

import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lookalike.evaluation.configurations import Configuration, is_user_defined
from lookalike.evaluation.extraction import Extraction
from lookalike.evaluation.metrics import score_ranking, stack_scores
from lookalike.evaluation.results import EXAMPLE_RESULT_COUNT, SIGNIFICANCE_LEVELS, Example, Result
from lookalike.methods.base import Gallery, Method, Query
from lookalike.progress import Progress
from lookalike.search.pipeline import MethodQuery, rank_items

_BATCH_SECONDS = 0.1  # of work for a thread at a time, which bounds the latency of Ctrl-C


class QueryRunner:
    """Ranks a data set with one gallery for each method.

    Methods break ties by gallery position, so positions follow a hash of the file names. In directory
    order, the first class would win every tie.
    """

    def __init__(self, extraction: Extraction, cutoffs: list[int], includes_query: bool, jobs: int) -> None:
        self._extraction, self._cutoffs = extraction, np.array(cutoffs)
        self._includes_query, self._jobs = includes_query, jobs
        name_hashes = [zlib.crc32(ascii(file.name).encode()) for file in extraction.dataset.files]
        self._indices = np.argsort(name_hashes, stable=True)  # in the data set, by gallery position
        self._positions = np.argsort(self._indices)
        labels = np.array(extraction.dataset.labels, object)[self._indices]
        _, self._classes, self._class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
        self._galleries: dict[Method, tuple[Gallery, float]] = {}  # each with its milliseconds to build

    def run_queries(
        self, config: Configuration, queries: np.ndarray, example_index: int, progress: Progress
    ) -> Result:
        """Score `queries` and `example_index`, which are indices in the data set."""
        methods = config.methods
        self._galleries = {m: self._galleries.get(m) or self._build_gallery(m) for m in methods}
        example = self._run_example(config, example_index)  # first, so that compilation is not timed
        has_test = len(methods) == 1 and methods[0].supports_significance

        def run_query(position: int) -> tuple:
            start = time.thread_time()
            ranking = self._rank_others(config, position)
            seconds = time.thread_time() - start
            accepted = self._count_accepted(config, position) if has_test else None
            return seconds, self._score_query(position, ranking)[0], accepted

        positions, start = self._positions[queries], time.perf_counter()
        rows = [run_query(positions[0])]
        size = int(np.clip(_BATCH_SECONDS / (time.perf_counter() - start + 1e-6), 1, 256))
        batches = [positions[i : i + size] for i in range(1, len(positions), size)]
        executor = ThreadPoolExecutor(self._jobs)
        map_batches = map if any(map(is_user_defined, methods)) else executor.map
        try:
            for batch_rows in map_batches(lambda batch: list(map(run_query, batch)), batches):
                rows += batch_rows
                progress(f"Ranking with {config.name}", len(rows), len(queries))
        finally:
            executor.shutdown(cancel_futures=True)

        seconds, scores, accepted = zip(*rows, strict=True)
        describe_times = [ms for m in methods if (ms := self._extraction.describe_ms[m]) is not None]
        return Result(
            config.name,
            config.parameters,
            methods,
            stack_scores(scores),
            example,
            np.array(accepted) if has_test else None,
            describe_ms=sum(describe_times) if describe_times else None,
            fit_ms=sum(ms for _, ms in self._galleries.values()),
            query_ms=1000 * sum(seconds) / len(queries),
        )

    def _build_gallery(self, method: Method) -> tuple[Gallery, float]:
        start = time.perf_counter()
        descriptors = self._extraction.descriptors[method]
        gallery = method.build_gallery([descriptors[index] for index in self._indices])
        return gallery, 1000 * (time.perf_counter() - start)

    def _make_query(self, method: Method, position: int, rerank: bool, level: float | None) -> MethodQuery:
        descriptor = self._extraction.descriptors[method][self._indices[position]]
        query = Query([descriptor], rerank=rerank, significance=level)
        return MethodQuery(method, query, self._galleries[method][0])

    def _rank_others(self, config: Configuration, position: int, level: float | None = None) -> np.ndarray:
        """Return the other images' positions, best first. As in a search, the query is dropped last."""
        parts = [self._make_query(method, position, config.rerank, level) for method in config.methods]
        ranking = rank_items(parts, len(self._indices))
        return ranking.positions[ranking.positions != position]

    def _score_query(self, position: int, ranking: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the query's scores, and the relevance flags that they were computed from."""
        class_id, excluded = self._classes[position], int(not self._includes_query)
        is_relevant = self._classes[ranking] == class_id
        if self._includes_query:
            is_relevant = np.concatenate([[True], is_relevant])
        relevant_count, image_count = self._class_sizes[class_id] - excluded, len(self._classes) - excluded
        return score_ranking(is_relevant, relevant_count, image_count, self._cutoffs), is_relevant

    def _count_accepted(self, config: Configuration, position: int) -> np.ndarray:
        """At each significance level, count the images that pass the test, and the relevant ones of those."""
        ranking = self._rank_others(config, position, min(SIGNIFICANCE_LEVELS))
        method, query, gallery = self._make_query(config.methods[0], position, config.rerank, None)
        counts = np.full((len(SIGNIFICANCE_LEVELS), 2), int(self._includes_query))
        for start in range(0, len(ranking), 1024):
            chunk = ranking[start : start + 1024]
            p_values = method.measure(query, gallery.load_descriptors(chunk))["p_value"]
            passes = p_values >= np.array(SIGNIFICANCE_LEVELS)[:, None]
            counts[:, 0] += passes.sum(axis=1)
            counts[:, 1] += passes[:, self._classes[chunk] == self._classes[position]].sum(axis=1)
        return counts

    def _run_example(self, config: Configuration, index: int) -> Example:
        ranking = self._rank_others(config, self._positions[index])
        scores, is_relevant = self._score_query(self._positions[index], ranking)
        top = [index] * self._includes_query + self._indices[ranking[:EXAMPLE_RESULT_COUNT]].tolist()
        return Example(stack_scores([scores]), top[:EXAMPLE_RESULT_COUNT], np.flatnonzero(is_relevant) + 1)
