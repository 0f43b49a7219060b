"""A queue of background jobs, such as indexing, that run one at a time."""

import itertools
import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from lookalike.errors import LookalikeError
from lookalike.progress import Progress
from lookalike.text import escape_unprintable

log = logging.getLogger(__name__)

JobState = Literal["running", "done", "stopped", "failed"]
STOPPED_SUMMARY = "Stopped. Finished work is kept."


class _Canceled(BaseException):
    """Raised from the progress callback. Like `KeyboardInterrupt`, it passes through `except Exception`."""


@dataclass
class Job:
    name: str
    task: Callable[[Progress], str]  # returns a summary for the user
    state: JobState = "running"  # also while it is queued
    progress: tuple[str, int, int | None] = ("Starting", 0, None)
    summary: str | None = None
    error: str | None = None
    is_canceled: bool = False
    id: int = field(default_factory=itertools.count(1).__next__)

    def report_progress(self, stage: str, done: int, total: int | None) -> None:
        if self.is_canceled:
            raise _Canceled
        self.progress = stage, done, total

    def run(self) -> None:
        try:
            self.report_progress(*self.progress)
            self.summary, self.state = self.task(self.report_progress), "done"
        except _Canceled:
            self.summary, self.state = STOPPED_SUMMARY, "stopped"
        except Exception as error:
            if self.state == "stopped":  # It was abandoned.
                return
            log.error("Error: %s", error, exc_info=not isinstance(error, LookalikeError | OSError))
            self.error, self.state = escape_unprintable(str(error)) or type(error).__name__, "failed"


class JobQueue:
    def __init__(self) -> None:
        self._queue: deque[Job] = deque()  # the first is running
        self._latest: Job | None = None  # the last that was queued
        self._latest_by_name: dict[str, Job] = {}
        self._condition = threading.Condition()
        self._is_closed = False

    @property
    def current(self) -> Job | None:
        """The running job, or else the last that ran."""
        with self._condition:
            return next((job for job in self._queue if job.state == "running"), self._latest)

    def list_latest(self) -> list[Job]:
        """List the last job of each name, the newest first. So a failure outlasts the jobs that follow it."""
        with self._condition:
            return sorted(self._latest_by_name.values(), key=lambda job: -job.id)

    def has_pending_job(self, name: str) -> bool:
        with self._condition:
            return any(job.name == name and job.state == "running" for job in self._queue)

    def submit(self, name: str, task: Callable[[Progress], str]) -> None:
        """Queue a job, unless one of that name is already waiting."""
        with self._condition:
            waiting_names = {job.name for job in list(self._queue)[1:] if not job.is_canceled}
            if self._is_closed or name in waiting_names:
                return
            self._latest = self._latest_by_name[name] = Job(name, task)
            self._queue.append(self._latest)
            if len(self._queue) == 1:
                threading.Thread(target=self._run_jobs, name="jobs", daemon=True).start()

    def cancel_all(self) -> None:
        """End each job at its next progress report."""
        with self._condition:
            for job in self._queue:
                job.is_canceled = True

    def abandon_all(self) -> None:
        """Cancel the jobs, and count them as stopped at once. One that waits for the network ends later."""
        with self._condition:
            for job in self._queue:
                job.is_canceled = True
                if job.state == "running":
                    job.summary, job.state = STOPPED_SUMMARY, "stopped"

    def close(self) -> None:
        """Cancel all jobs, and ignore new ones."""
        with self._condition:
            self._is_closed = True
            self.cancel_all()
            self._condition.notify_all()

    def wait_until_available(self) -> bool:
        """Wait until an automatic job may start, or return False once the queue is closed.

        None starts after a cancellation, until the user has started another job.
        """
        with self._condition:
            while not self._is_closed and (self._queue or (self._latest and self._latest.state == "stopped")):
                self._condition.wait()
            return not self._is_closed

    def wait_until_empty(self, timeout: float | None = None) -> bool:
        """Return whether all jobs ended within `timeout` seconds."""
        with self._condition:
            return self._condition.wait_for(lambda: not self._queue, timeout)

    def _run_jobs(self) -> None:
        while True:
            self._queue[0].run()
            with self._condition:
                self._queue.popleft()
                if not self._queue:
                    self._condition.notify_all()
                    return
