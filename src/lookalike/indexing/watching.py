"""Detect changes in directories by polling.

Unlike the system's notifications, that also works on network shares and on removable drives. Adding,
removing or renaming a file changes its directory's times, so polling the directories alone finds those.
A file that is overwritten in place is detected by listing all files, which is done less often, or sooner if
it was passed to `watch_entries`.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Iterable

from lookalike.images.find import DirectoryWalker, ensure_trailing_separator, read_stat_signature, split_path
from lookalike.indexing.roots import list_indexed_paths
from lookalike.progress import Progress, ignore_progress
from lookalike.store.catalogue import Catalogue
from lookalike.store.directories import read_directories, read_roots
from lookalike.store.entries import Entry

MIN_POLL_SECONDS = 0.5  # the minimum interval between two polls
IDLE_TIME_RATIO = 100  # idle time after a poll, as a multiple of its duration
MAX_WATCHED_ENTRIES = 400  # several screens of thumbnails, whose stat calls take about 2 ms


class Watcher:
    """Watches `roots`, or all that the index holds. It takes no lock and reads no image.

    Call `poll_files` before the first update, so that no change is missed, and update again after each
    `wait_for_change`.
    """

    def __init__(self, catalogue: Catalogue, roots: tuple[bytes, ...] = ()) -> None:
        self._catalogue, self._roots = catalogue, roots
        self._directory_signatures: dict[bytes, object] = {}  # of every directory
        self._digests: dict[bytes, int] = {}  # of the image files in each directory that has any
        self._recently_changed: set[bytes] = set()  # at the last poll; a file there may still be growing
        self._next_full_poll_time = 0.0  # when all files are next listed
        self._closed = threading.Event()
        self._watched_entries: deque[Entry] = deque(maxlen=MAX_WATCHED_ENTRIES)
        self._watched_entry_lock = threading.Lock()

    def watch_entries(self, entries: Iterable[Entry]) -> None:
        """Check these files at every poll, until later ones displace them. Any thread may call this."""
        with self._watched_entry_lock:
            self._watched_entries.extend(entries)

    def poll_files(self, progress: Progress = ignore_progress) -> bool:
        """List all files. Return whether any has changed since it was last listed."""
        start, is_first_poll = time.monotonic(), not self._next_full_poll_time
        roots, single_paths = (self._roots, []) if self._roots else list_indexed_paths(self._catalogue)
        self._directory_signatures = {}
        digests = self._compute_digests(roots, progress)
        for path in (
            read_directories(self._catalogue.db, set(roots)).keys() - self._directory_signatures.keys()
        ):
            self._directory_signatures[path] = _read_directory_signature(path)  # Its drive may return.
        digests |= {path: hash(read_stat_signature(path)) for path in single_paths}
        changed = self._update_digests(digests, [*self._digests, *digests])
        self._recently_changed = set() if is_first_poll else changed & self._directory_signatures.keys()
        self._next_full_poll_time = time.monotonic() + IDLE_TIME_RATIO * (time.monotonic() - start)
        return bool(changed)

    def poll_directories(self) -> bool:
        """Like `poll_files`, for only the directories whose times have changed and any new ones in them."""
        signatures = self._directory_signatures.items()
        modified_paths = {path for path, old in signatures if _read_directory_signature(path) != old}
        modified_paths |= self._recently_changed | self._find_overwritten_directories()
        digests = self._compute_digests(modified_paths) if modified_paths else {}
        self._recently_changed = self._update_digests(digests, [*modified_paths, *digests])
        return bool(self._recently_changed)

    def wait_for_change(self) -> bool:
        """Return True once an image file has changed, or False once the watcher is closed."""
        interval = MIN_POLL_SECONDS
        while not self._closed.wait(interval):
            start = time.monotonic()
            is_full_poll = start >= self._next_full_poll_time
            if self.poll_files() if is_full_poll else self.poll_directories():
                return not self._closed.is_set()
            if not is_full_poll:
                interval = max(MIN_POLL_SECONDS, IDLE_TIME_RATIO * (time.monotonic() - start))
        return False

    def close(self) -> None:
        """End `wait_for_change`, from any thread."""
        self._closed.set()

    def _find_overwritten_directories(self) -> set[bytes]:
        """Return the directories of the watched entries whose files differ, and stop watching those."""
        with self._watched_entry_lock:
            entries = set(self._watched_entries)
        changed = {e for e in entries if read_stat_signature(bytes(e.path))[1:3] != (e.size, e.mtime)}
        with self._watched_entry_lock:
            unchanged = [entry for entry in self._watched_entries if entry not in changed]
            self._watched_entries = deque(unchanged, MAX_WATCHED_ENTRIES)
        return {split_path(bytes(entry.path))[0] for entry in changed} & self._directory_signatures.keys()

    def _compute_digests(
        self, roots: Iterable[bytes], progress: Progress = ignore_progress
    ) -> dict[bytes, int]:
        """Compute the digests of `roots`, and of the directories below them that are not known yet."""
        roots, digests, file_count = set(roots), {}, 0
        index_directory = ensure_trailing_separator(os.fsencode(self._catalogue.directory))
        avoided_paths = [index_directory, *self._directory_signatures.keys() - roots]
        walker = DirectoryWalker(read_roots(self._catalogue.db), avoided_paths)
        for listing in walker.iter_listings(roots):
            if self._closed.is_set():
                break
            self._directory_signatures[listing.path] = _read_directory_signature(listing.path)
            if listing.files or (listing.error and not isinstance(listing.error, FileNotFoundError)):
                files = frozenset(file[:4] for file in [*listing.files, *listing.sidecars])
                digests[listing.path] = hash(files)
            file_count += len(listing.files)
            progress("Looking", file_count, None)
        return digests

    def _update_digests(self, digests: dict[bytes, int], paths: Iterable[bytes]) -> set[bytes]:
        """Store `digests` as the current state of `paths`. Return the paths whose digest changed."""
        changed = {path for path in paths if digests.get(path) != self._digests.get(path)}
        for path in changed - digests.keys():
            del self._digests[path]
        self._digests |= digests
        return changed


def _read_directory_signature(directory: bytes) -> object:
    """Return None if the directory cannot be reached."""
    try:
        status = os.stat(directory)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_dev
