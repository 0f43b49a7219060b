"""The state of one server, and its background jobs."""

import logging
import os
import secrets
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lookalike.browsing.listing import Media
from lookalike.index import Index
from lookalike.methods import get_method
from lookalike.progress import Progress
from lookalike.text import format_count
from lookalike.web.jobs import Job, JobQueue, JobState
from lookalike.web.review_session import ReviewSession
from lookalike.web.uploads import UploadCache

if TYPE_CHECKING:
    from lookalike.cleanup.review import Review

log = logging.getLogger(__name__)

# More threads finish no sooner, and the allocator retains each thread's peak memory.
SEARCH_THREAD_COUNT = min(os.cpu_count() or 1, 4)
DOWNLOAD_EXIT_TIMEOUT = 2.0  # seconds; a hung download reports no progress, so it misses its cancellation


class ServerState:
    review: Review  # set by `start_services`

    def __init__(
        self, index: Index, directories: Sequence[Path] = (), token: str | None = None, media: Media = None
    ) -> None:
        self.collection = index.browse(directories or None, media)
        self._index = index
        self.jobs = JobQueue()
        self._downloads = JobQueue()
        self.uploads = UploadCache()
        self.review_session = ReviewSession()
        self.search_executor = ThreadPoolExecutor(SEARCH_THREAD_COUNT)
        # The page stores only the session token, so a fixed token never stays in the browser's storage.
        self.session_token = secrets.token_urlsafe(24)
        self.token = token or self.session_token
        self.signed_in = threading.Event()
        self._watch_thread = threading.Thread(target=self._watch_directories, name="watch", daemon=True)

    def start_services(self) -> None:
        """Start the workers and open the review. This is slow, so it follows the printing of the link."""
        self.collection.decoders.warm_up()
        self.review = self._index.review(self.collection.directories)
        self.review.media = self.collection.media

    def start_jobs(self, methods: Sequence[str] = (), watch: bool = True) -> None:
        """Warm up, and update the directories with `methods` too. With `watch`, update after each change."""
        self.jobs.submit("warm up", self._warm_up)
        is_watching = bool(self.collection.directories and watch)
        needs_model = _needs_model(methods)
        if self.collection.directories or (methods and not needs_model):
            self._queue_update(() if needs_model else methods, poll_first=is_watching)
        if needs_model:
            self.submit_update(methods)
        if is_watching:
            self._watch_thread.start()

    def submit_update(self, methods: Sequence[str] = ()) -> None:
        """Queue an update. Models are downloaded first, in a queue of their own, so as to delay no job."""

        def download_models(progress: Progress) -> str:
            self.collection.prepare_methods(methods, progress)
            progress("Starting", 0, None)  # This raises if the user has stopped the download meanwhile.
            self._queue_update(methods)
            return "The models are ready."

        if _needs_model(methods):
            self._downloads.submit(_format_job_name("download", methods), download_models)
        else:
            self._queue_update(methods)

    def _queue_update(self, methods: Sequence[str], poll_first: bool = False) -> None:
        task = partial(self.update_index, methods, poll_first=poll_first)
        self.jobs.submit(_format_job_name("update", methods), task)

    def cancel_jobs(self) -> None:
        self._downloads.abandon_all()
        self.jobs.cancel_all()

    def get_current_job(self) -> Job | None:
        """Return a job that is running, or else the last that ran."""
        jobs = [job for job in (self._downloads.current, self.jobs.current) if job]
        return max(jobs, key=lambda job: (job.state == "running", job.id), default=None)

    def find_failed_job(self) -> Job | None:
        jobs = [*self._downloads.list_latest(), *self.jobs.list_latest()]
        return max((job for job in jobs if job.state == "failed"), key=lambda job: job.id, default=None)

    def get_indexing_state(self) -> JobState:
        """Return the state of the latest update. Unless that is "done", the index may lack files."""
        states = [job.state for job in self.jobs.list_latest() if job.name.startswith("update")]
        return "running" if "running" in states else next(iter(states), "done")

    def _warm_up(self, progress: Progress) -> str:
        progress("Getting ready", 0, None)
        self.collection.warm_up_search()
        return f"Showing {format_count(self.collection.count_images(), 'image')}, as the index has them."

    def update_index(self, methods: Sequence[str], progress: Progress, poll_first: bool = False) -> str:
        """`poll_first` gives the watcher its baseline, so that no change during the update is missed."""
        if poll_first:
            self.collection.watcher.poll_files(progress)
        summary = self.collection.update_index(methods, progress)
        if summary.has_changes:
            log.info("Index: %s.", summary)
        return f"Up to date: {summary}."

    def _watch_directories(self) -> None:
        jobs, watcher = self.jobs, self.collection.watcher
        while jobs.wait_until_available() and watcher.wait_for_change() and jobs.wait_until_available():
            self.submit_update()

    def close(self) -> None:
        """Cancel the jobs and searches, and wait for them to end."""
        self._downloads.close()
        self.jobs.close()
        self.collection.close()
        if self._watch_thread.is_alive():
            self._watch_thread.join()
        self.search_executor.shutdown(cancel_futures=True)
        self.jobs.wait_until_empty()
        self._downloads.wait_until_empty(DOWNLOAD_EXIT_TIMEOUT)


def _needs_model(methods: Sequence[str]) -> bool:
    return any(get_method(spec).needs_model for spec in methods)


def _format_job_name(kind: str, methods: Sequence[str]) -> str:
    return " ".join([kind, *sorted(set(methods))])
