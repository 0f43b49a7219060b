"""The batch scheduler: maps a function over many files, and isolates those that crash or hang a decoder."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self

from lookalike import jit
from lookalike.errors import LookalikeError, UsageError
from lookalike.worker_group import Crash, WorkerGroup
from lookalike.workers.executors import DaskBackend, ExecutorBackend
from lookalike.workers.process_pool import IdlePolicy, ProcessPool

BATCH_TIMEOUT = 120.0  # seconds without a heartbeat for one batch, and then for each of its files alone
BATCH_COST = 60.0  # milliseconds of work in a batch: enough to amortize sending it
BATCHES_PER_WORKER = 6  # in flight, which keeps a worker busy while the writer commits
WORKER_START_COST = 250.0  # milliseconds of work that justify starting one more worker
MODEL_MEMORY_BUDGET = 950  # megabytes for all processes that hold models
BASE_PROCESS_MEMORY = 170  # megabytes for a process before it loads a model
MAX_THREADS = 8  # in a process; more would contend for the GIL
IDLE_POLICY = IdlePolicy(timeout=10.0)  # long enough for the next stage of the same command

type Backend = WorkerGroup | ExecutorBackend
type BatchFunction[Item, Result] = Callable[[list[Item]], list[Result]]


class BatchScheduler:
    """Schedules batches on `jobs` local processes (one a core by default), or on an executor or Dask client.

    Local processes are leased from `pool`, or from a new one. `close` ends those that are idle.
    """

    def __init__(
        self, jobs: int | None = None, executor: Any = None, pool: ProcessPool | None = None
    ) -> None:
        if jobs is not None and jobs < 1:
            raise UsageError(f"jobs must be at least 1, not {jobs}")
        self._jobs, self._pool = jobs, pool or ProcessPool()
        backend_type = DaskBackend if hasattr(executor, "get_executor") else ExecutorBackend
        self._remote = None if executor is None else backend_type(executor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close(IDLE_POLICY)

    @property
    def is_remote(self) -> bool:
        """Whether the work may run on other machines."""
        return self._remote is not None

    @property
    def jobs(self) -> int:
        if self._jobs is None:
            import loky

            remote = self._remote
            self._jobs = remote.count_threads() if isinstance(remote, DaskBackend) else loky.cpu_count()
        return self._jobs

    def start_workers(self, function: BatchFunction[Any, Any], estimated_cost: float) -> None:
        """Start local workers for `estimated_cost` milliseconds of `function`, without waiting for them."""
        if not self._remote:
            min_size = _count_workers(estimated_cost, self.jobs)
            with self._pool.lease_workers(IDLE_POLICY, min_size, self.jobs) as group:
                for _ in range(group.size):
                    group.submit(_load_modules, function)

    def map[Item, Result](
        self,
        function: BatchFunction[Item, Result],
        items: Iterable[Item],
        estimate_cost: Callable[[Item], float] = lambda item: 1.0,
        model_megabytes: int = 0,
    ) -> Iterator[tuple[Item, Result | Crash]]:
        """Yield each item with its result, in order, with bounded work in flight.

        `function` takes a batch of items and returns a result for each; an exception from it ends the run.
        `estimate_cost` returns an item's milliseconds. If `function` holds `model_megabytes` of models in
        each process, fewer processes start, and threads share the models.
        """
        shares_models = model_megabytes and not self._remote
        thread_count = choose_threads_per_process(self.jobs, model_megabytes) if shares_models else 1
        if thread_count > 1:
            function = partial(_map_on_threads, function, thread_count)
        # Threads join at the end of a batch, and Dask has a higher latency, so both get larger batches.
        scale = 4 if thread_count > 1 or isinstance(self._remote, DaskBackend) else 1
        batches = _group_by_cost(items, estimate_cost, BATCH_COST * thread_count * scale)
        if not (window := list(itertools.islice(batches, 1))):
            return
        max_size = self.jobs // thread_count
        window += itertools.islice(batches, BATCHES_PER_WORKER * max_size - 1)
        if self._remote:
            yield from _run_batches(self._remote, function, window, batches)
            return
        window_cost = sum(estimate_cost(item) for batch in window for item in batch)
        min_size = _count_workers(window_cost, min(len(window), max_size))
        with self._pool.lease_workers(IDLE_POLICY, min_size, max_size) as group:
            yield from _run_batches(group, function, window, batches, preload_numba=group.size < max_size)


def choose_threads_per_process(jobs: int, model_megabytes: int) -> int:
    """Return the smallest thread count that uses the most of `jobs` cores within `MODEL_MEMORY_BUDGET`."""
    process_memory = BASE_PROCESS_MEMORY + model_megabytes
    max_processes = max(MODEL_MEMORY_BUDGET // process_memory, math.ceil(jobs / MAX_THREADS))
    candidates = [count for count in range(1, MAX_THREADS + 1) if jobs // count <= max_processes]
    return min(candidates, key=lambda count: jobs % count)


def _count_workers(cost: float, max_count: int) -> int:
    """Return how many workers are worth starting for `cost` milliseconds of work."""
    return max(1, min(math.ceil(cost / WORKER_START_COST), max_count))


def _load_modules(function: BatchFunction[Any, Any]) -> None:
    """Unpickling `function` has imported its own modules."""
    jit.load_numba()


def _map_on_threads[Item, Result](
    function: BatchFunction[Item, Result], thread_count: int, batch: list[Item]
) -> list[Result]:
    with ThreadPoolExecutor(thread_count) as executor:
        return [result for (result,) in executor.map(function, ([item] for item in batch))]


def _run_batches[Item, Result](
    backend: Backend,
    function: BatchFunction[Item, Result],
    window: list[list[Item]],
    batches: Iterator[list[Item]],
    preload_numba: bool = False,
) -> Iterator[tuple[Item, Result | Crash]]:
    """Run `window` and then `batches`, with `len(window)` batches in flight."""
    pending = deque((batch, backend.submit(function, batch)) for batch in window)
    try:
        if preload_numba:  # The next stage needs kernels, and a small job leaves a core free.
            jit.load_numba()
        while pending:
            results = backend.get_result(pending[0][1], BATCH_TIMEOUT)
            if isinstance(results, Crash):  # Any pending batch may be the cause.
                backend.cancel([future for _, future in pending])
                while pending:
                    yield from _run_items_singly(backend, function, pending[0][0])
                    pending.popleft()
                finished = []
            else:
                finished = list(zip(pending.popleft()[0], results, strict=True))
            for batch in itertools.islice(batches, len(window) - len(pending)):
                pending.append((batch, backend.submit(function, batch)))
            yield from finished
    finally:
        if pending:
            backend.cancel([future for _, future in pending])


def _run_items_singly[Item, Result](
    backend: Backend, function: BatchFunction[Item, Result], batch: list[Item]
) -> Iterator[tuple[Item, Result | Crash]]:
    for item in batch:
        results = backend.get_result(future := backend.submit(function, [item]), BATCH_TIMEOUT)
        if not isinstance(results, Crash):
            yield item, results[0]
            continue
        backend.cancel([future])
        if isinstance(backend.get_result(backend.submit(function, []), BATCH_TIMEOUT), Crash):
            cause = f"a worker crashed or exceeded the timeout of {BATCH_TIMEOUT:g} s on an empty batch"
            raise LookalikeError(f"{cause}. Finished work is kept")
        yield item, results


def _group_by_cost[Item](
    items: Iterable[Item], cost: Callable[[Item], float], batch_cost: float
) -> Iterator[list[Item]]:
    batch: list[Item] = []
    total = 0.0
    for item in items:
        batch.append(item)
        total += cost(item)
        if total >= batch_cost:
            yield batch
            batch, total = [], 0.0
    if batch:
        yield batch
