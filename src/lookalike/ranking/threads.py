"""Thread use in a search: several threads for the memory-bound scan, and one for BLAS."""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from threadpoolctl import ThreadpoolController

MAX_EXTRA_THREADS = min(os.cpu_count() or 1, 4) - 1  # four threads saturate a laptop's memory bus
MIN_CHUNKS_PER_THREAD = 16  # with fewer, waking a thread costs more than it saves

_executor = ThreadPoolExecutor(max(MAX_EXTRA_THREADS, 1), "lookalike-scan")
_lock = threading.Lock()
_blas_limit = ExitStack()
_caller_count = 0


def run_in_chunks(function: Callable[[slice], None], count: int, chunk_size: int) -> None:
    """Call `function` on each slice of `chunk_size` in range(count), on this thread and idle pool threads."""
    chunks = iter([slice(start, start + chunk_size) for start in range(0, count, chunk_size)])

    def process_chunks() -> None:
        for chunk in chunks:
            function(chunk)

    futures = []
    with suppress(RuntimeError):  # An executor rejects work after the main thread has exited.
        thread_count = min(MAX_EXTRA_THREADS, count // chunk_size // MIN_CHUNKS_PER_THREAD)
        futures += [_executor.submit(process_chunks) for _ in range(thread_count)]
    process_chunks()
    for future in futures:
        if not future.cancel():
            future.result()


@functools.cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide: the first caller sets it and the last resets it.

    The matrices of a search are small. A second thread gains little on an idle machine, and under load,
    as during indexing, synchronizing with it makes a search several times slower.
    """
    global _caller_count
    with _lock:
        if not _caller_count:
            _blas_limit.enter_context(_get_blas_controller().limit(limits=1))
        _caller_count += 1
    try:
        yield
    finally:
        with _lock:
            _caller_count -= 1
            if not _caller_count:
                _blas_limit.close()
