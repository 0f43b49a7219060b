"""The request scheduler: runs one task in a process of its own, so that a decoder cannot end the server."""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack

from lookalike.errors import UnreadableImage
from lookalike.worker_group import HUNG_REASON, Crash
from lookalike.workers.process_pool import IdlePolicy, ProcessPool

MAX_PROCESSES = min(os.cpu_count() or 1, 4)
REQUEST_TIMEOUT = 60.0  # seconds for one image
IDLE_POLICY = IdlePolicy(timeout=300.0, min_groups=1)  # One process stays ready for the next request.


class RequestScheduler:
    """Leases a one-process group for each task, so a crash fails only that request."""

    def __init__(self, pool: ProcessPool) -> None:
        self._pool = pool
        self._slots = threading.Semaphore(MAX_PROCESSES)

    def warm_up(self) -> None:
        """Start all processes without waiting for them, so that the first thumbnails come sooner."""
        with ExitStack() as leases:
            for _ in range(MAX_PROCESSES):
                leases.enter_context(self._pool.lease_workers(IDLE_POLICY)).submit(_load_jpeg_codec)

    def close(self) -> None:
        self._pool.close(IDLE_POLICY)

    def run_task[T](self, task: Callable[[], T], image_name: str) -> T:
        """Return `task()`. Raise `UnreadableImage` for `image_name` if it crashes or times out."""
        with self._slots, self._pool.lease_workers(IDLE_POLICY) as group:
            for _ in range(2):  # The first process may have been killed while it was idle.
                result = group.get_result(group.submit(task), REQUEST_TIMEOUT)
                if not isinstance(result, Crash):
                    return result
                group.close()
                if result.reason == HUNG_REASON:
                    break
        raise UnreadableImage(image_name, result.reason)


def _load_jpeg_codec() -> None:
    import numpy as np

    from lookalike.images.thumbnails import encode_jpeg_thumbnail

    encode_jpeg_thumbnail(encode_jpeg_thumbnail(np.zeros((60, 60, 3), np.uint8), 40), 16)
