"""Two priorities for the index's writer lock, so that a user's action preempts background work."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from lookalike.errors import IndexBusy
from lookalike.progress import Progress
from lookalike.store.catalogue import Catalogue

ACQUIRE_TIMEOUT = 20.0  # seconds that foreground work waits for another process's lock
RESTART_DELAY = 2.0  # seconds before background work restarts, since a review's decisions come in bursts
POLL_INTERVAL = 0.05  # seconds


class _Preempted(BaseException):
    """Raised from the progress callback. Like `KeyboardInterrupt`, it passes through `except Exception`."""


class PreemptibleWriterLock:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._foreground_requests: set[object] = set()
        self._restart_time = 0.0

    def run_in_background[T](self, task: Callable[[Progress], T], progress: Progress) -> T:
        """Run an incremental `task` under the lock. Foreground work aborts it at its next progress report.

        It is then restarted, not resumed, since it may have queued a file that has since been removed.
        """

        def report_progress(stage: str, done: int, total: int | None) -> None:
            progress(stage, done, total)
            if self._foreground_requests:
                raise _Preempted

        def report_wait(_: IndexBusy) -> None:
            report_progress("Waiting for another program that is updating the index", 0, None)

        while True:
            while self._foreground_requests or time.monotonic() < self._restart_time:
                progress("Paused while files are moved", 0, None)
                time.sleep(POLL_INTERVAL)
            with suppress(_Preempted), self._poll_lock(report_wait):
                return task(report_progress)

    @contextmanager
    def acquire_in_foreground(self) -> Iterator[None]:
        """Hold the lock. Raise `IndexBusy` if it is not released within `ACQUIRE_TIMEOUT`."""
        request, deadline = object(), time.monotonic() + ACQUIRE_TIMEOUT

        def check_deadline(error: IndexBusy) -> None:
            if time.monotonic() > deadline:
                raise error

        self._foreground_requests.add(request)
        try:
            with self._poll_lock(check_deadline):
                yield
        finally:
            self._restart_time = time.monotonic() + RESTART_DELAY
            self._foreground_requests.remove(request)

    def _poll_lock(self, on_busy: Callable[[IndexBusy], None]) -> ExitStack:
        """Acquire the lock, and return a context that releases it. `on_busy` may raise to end the wait."""
        stack = ExitStack()
        while True:
            try:
                stack.enter_context(self._catalogue.acquire_writer_lock(wait=False))
                return stack
            except IndexBusy as error:
                on_busy(error)
            time.sleep(POLL_INTERVAL)
