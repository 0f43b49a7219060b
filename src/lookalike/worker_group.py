"""A group of worker processes. They are fresh interpreters that never import the caller's script."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from lookalike import progress
from lookalike.heartbeat import set_heartbeat_listener

HUNG_REASON = "decoder hung"
CRASHED_REASON = "decoder crashed"
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1"
)
# By default glibc unmaps each image's buffer, and page-faults it in again for the next image.
_MALLOC_ENVIRONMENT = dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(32 << 20))


@dataclass(frozen=True)
class Crash:
    """The result of a task that killed its worker (`CRASHED_REASON`) or timed out (`HUNG_REASON`)."""

    reason: str


class WorkerGroup:
    """`size` processes with one task queue. They start at the first `submit`, also after `close`."""

    def __init__(self, size: int = 0) -> None:
        self._executor: Any = None
        self.size = size

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        if self._executor is None:
            import loky

            context = loky.backend.get_context()
            self._compiling, self._heartbeat = context.Semaphore(0), context.Semaphore(0)
            self._executor = loky.ProcessPoolExecutor(
                self.size,
                initializer=_initialize_worker,
                initargs=(os.getpid(), self._compiling, self._heartbeat),
                env=_SINGLE_THREAD_ENVIRONMENT | _MALLOC_ENVIRONMENT,
            )
        try:
            return self._executor.submit(function, *arguments)
        except BrokenExecutor as error:
            failed: Future = Future()
            failed.set_exception(error)
            return failed

    def get_result(self, future: Future, timeout: float) -> Any:
        """Return the result or a `Crash`.

        A heartbeat from any worker restarts `timeout`, and each worker that starts to compile adds it again.
        """
        deadline = time.monotonic() + timeout
        while not wait([future], 0.2).done:
            if self._compiling.acquire(False):
                progress.announce_compiling()
                deadline += timeout
            while self._heartbeat.acquire(False):
                deadline = max(deadline, time.monotonic() + timeout)
            if time.monotonic() > deadline:
                return Crash(HUNG_REASON)
        return Crash(CRASHED_REASON) if isinstance(future.exception(), BrokenExecutor) else future.result()

    def cancel(self, futures: Iterable[Future]) -> None:
        """Kill the processes, since a decoder cannot be interrupted."""
        self.close()

    def close(self) -> None:
        executor, self._executor = self._executor, None
        if executor is not None:
            executor.shutdown(wait=True, kill_workers=True)


def _initialize_worker(parent_pid: int, compiling: Any, heartbeat: Any) -> None:
    """Leave Ctrl-C and all messages to the parent process, and exit when it does."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Decoders log errors there that we report ourselves.
    progress.log.addFilter(lambda record: compiling.release())
    set_heartbeat_listener(heartbeat.release)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=[parent_pid], daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    if os.name == "nt":  # Windows does not reparent orphans, so `getppid` never changes.
        import psutil

        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent_pid).wait()
    else:  # Here psutil would also wait for a killed parent to be reaped.
        while os.getppid() == parent_pid:
            time.sleep(0.5)
    os._exit(1)
