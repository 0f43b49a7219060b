"""Paged listings and thumbnails of the images in some directories of an index. This loads no NumPy."""

import bisect
import copy
import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from lookalike.browsing.natural_order import compute_sort_key
from lookalike.browsing.thumbnail_cache import ThumbnailCache
from lookalike.errors import NotFound, UsageError
from lookalike.images.find import decode_path, ensure_trailing_separator, iter_ancestors, split_path
from lookalike.indexing.indexer import Indexer
from lookalike.indexing.public_methods import wrap_public_methods
from lookalike.indexing.watching import Watcher
from lookalike.store import browse, status
from lookalike.store.browse import DateCursor as DateCursor
from lookalike.store.browse import DirectorySummary as DirectorySummary
from lookalike.store.catalogue import Connection
from lookalike.store.directories import Directories, resolve_directories
from lookalike.store.entries import Entry, find_entries_by_content, find_entry_by_id, find_successor
from lookalike.store.items import read_items
from lookalike.store.media import Media as Media
from lookalike.workers.request_scheduler import RequestScheduler

if TYPE_CHECKING:
    import numpy as np

    from lookalike.browsing.remote_picture import RemotePicture

THUMBNAIL_SIZE = 512  # pixels, as a grid shows them; larger thumbnails are not cached


@wrap_public_methods
class ImageListing:
    """Threads may share it. A directory is identified by its path as bytes, with a trailing separator."""

    def __init__(self, indexer: Indexer, directories: Directories, media: Media = None) -> None:
        if directories == []:
            raise UsageError("`folders` is empty; omit it to browse the whole index")
        self.catalogue = catalogue = indexer.catalogue
        self.media = media
        paths = set(resolve_directories(catalogue.db, directories))
        self._scope = tuple(sorted(p for p in paths if paths.intersection(iter_ancestors(p)) == {p}))
        for path in self._scope:
            if not os.path.isdir(path) and not browse.count_images(catalogue.db, (path,)):
                raise UsageError(f"{decode_path(path)}: no such directory")
        self.directories = [*map(decode_path, self._scope)] or None  # the outermost; None is the whole index
        self.watcher = Watcher(catalogue, self._scope)
        self.decoders = RequestScheduler(indexer.pool)
        self._thumbnails = ThumbnailCache(catalogue.directory / "thumbnails")
        self._cache: dict[Callable[..., Any], tuple[object, Any]] = {}
        self._cache_locks: dict[Callable[..., Any], threading.Lock] = {}

    def close(self) -> None:
        self.watcher.close()
        self.decoders.close()

    def _call_cached[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Return `function(db, *arguments)`. Its last result is cached until the index changes."""
        with self._cache_locks.setdefault(function, threading.Lock()):
            key = self.get_revision(), arguments
            if function not in self._cache or self._cache[function][0] != key:
                self._cache[function] = key, function(self.catalogue.db, *arguments)
            return self._cache[function][1]

    def get_revision(self) -> int:
        """Return a number that increases whenever the index changes."""
        return self.catalogue.revision

    def get_index_status(self) -> status.Status:
        """Return the status of the whole index."""
        return self._call_cached(self._read_status)

    def _read_status(self, _: object) -> status.Status:
        return status.read_status(self.catalogue)

    # Images

    def get_entry(self, file: int, follow: bool = False) -> Entry:
        """With `follow`, a file that is gone gives the one that has its bytes now."""
        entry = None
        if 0 < file < 2**63:
            entry = find_entry_by_id(self.catalogue.db, file)
            entry = entry or (find_successor(self.catalogue.db, file, self._scope) if follow else None)
        if entry is None or not self._is_served(entry):
            raise NotFound(f"there is no image {file}; its file may have been moved or removed")
        return entry

    def _is_served(self, entry: Entry) -> bool:
        is_in_scope = not self._scope or os.fsencode(entry.path).startswith(self._scope)
        return is_in_scope and self.media in (None, entry.media)

    def _select_media(self, media: Media) -> Media:
        if media and self.media and media != self.media:
            raise UsageError(f"media={media} is not served; the server was started with --media {self.media}")
        return media or self.media

    def _watch_entries[T: Entry](self, entries: list[T]) -> list[T]:
        """Have the watcher notice soon if a listed file is overwritten. The first ones matter most."""
        self.watcher.watch_entries(reversed(entries))
        return entries

    def open_picture(self, source: Entry | bytes, name: str = "") -> RemotePicture:
        from lookalike.browsing.remote_picture import RemotePicture

        return RemotePicture(self.decoders, source, name)

    def get_thumbnail(self, entry: Entry, size: int = THUMBNAIL_SIZE, time: float | None = None) -> bytes:
        """Return an upright sRGB JPEG whose long side is at most `size`.

        That of a video shows the frame at `time` seconds, by default the first that the index has described.
        """
        time = None if entry.duration is None else time
        key = f"{entry.hash.hex()}-{size}" + ("" if time is None else f"-{round(time * 1000)}")
        if (data := self._thumbnails.read_thumbnail(key)) is None:
            if time is None and entry.duration is not None:
                time = next(
                    (item.time for item in read_items(self.catalogue.db, [entry.content]).values()), None
                )
            data = self.open_picture(entry).encode_thumbnail(size, time)
            if size <= THUMBNAIL_SIZE:
                self._thumbnails.write_thumbnail(key, data)
        return data

    def count_images(self, directory: bytes | None = None, media: Media = None) -> int:
        directories = (directory,) if directory else self._scope
        return browse.count_images(self.catalogue.db, directories, self._select_media(media))

    def list_by_date(
        self, n: int, start: DateCursor | None, newer: bool, media: Media = None
    ) -> list[tuple[DateCursor, Entry]]:
        """List the next `n` images that are older than `start`, or `newer`, each with its cursor."""
        rows = browse.list_by_date(self.catalogue.db, self._scope, n, start, newer, self._select_media(media))
        self._watch_entries([entry for _, entry in rows])
        return rows

    def count_by_month(self, media: Media = None) -> dict[str, int]:
        return self._call_cached(browse.count_by_month, self._scope, self._select_media(media))

    def list_by_name(
        self, directory: bytes, n: int, start: bytes = b"", reverse: bool = False
    ) -> list[Entry]:
        """List the next `n` images directly in `directory`: after the name `start`, or before it."""
        files = self._call_cached(_sort_files, self.find_directory(directory), self.media)
        bisect_files = bisect.bisect_left if reverse else bisect.bisect_right
        index = bisect_files(files, compute_sort_key(start), key=lambda file: compute_sort_key(file[0]))
        end = index if start else len(files)
        page = files[max(end - n, 0) : end][::-1] if reverse else files[index : index + n]
        return self._watch_entries(
            [entry for _, id in page if (entry := find_entry_by_id(self.catalogue.db, id))]
        )

    def list_first_entries(self, contents: Sequence[int] | np.ndarray) -> list[Entry]:
        """List one file for each content id that still has any, in the order of `contents`."""
        entries = find_entries_by_content(self.catalogue.db, contents, self._scope)
        return self._watch_entries([entries[content][0] for content in contents if content in entries])

    # Directories

    def list_roots(self) -> list[bytes]:
        """List the outermost directories."""
        return list(self._scope) or [
            ensure_trailing_separator(os.fsencode(root.path)) for root in self.get_index_status().folders
        ]

    def find_directory(self, directory: bytes) -> bytes:
        """Return `directory` with a trailing separator, or raise `NotFound`. The disk is not accessed."""
        path, roots = ensure_trailing_separator(directory), tuple(self.list_roots())
        if path in roots or (path.startswith(roots) and self.count_images(path)):
            return path
        raise NotFound(f"{os.fsdecode(directory)} is not among the directories that are served")

    def summarize_root(self, root: bytes) -> DirectorySummary:
        """Count the images under `root`. All are offline if it is missing now."""
        summary = browse.summarize_directory(self.catalogue.db, root, self.media)
        return summary if os.path.isdir(root) else copy.replace(summary, offline_count=summary.image_count)

    def list_subdirectories(self, directory: bytes) -> list[DirectorySummary]:
        return self._call_cached(_sort_subdirectories, self.find_directory(directory), self.media)

    def find_cover_image(self, directory: DirectorySummary) -> Entry | None:
        return browse.find_cover_image(self.catalogue.db, directory, self.media)

    # Files that are not indexed

    def list_skipped(self, n: int, offset: int = 0, reason: str = "") -> list[status.SkippedFile]:
        return self._call_cached(status.list_skipped, self._scope, n, offset, reason)

    def count_skips_by_reason(self) -> dict[str, int]:
        """Count the skipped files, with the most frequent reason first."""
        return dict(Counter(self._call_cached(status.count_skips_by_reason, self._scope)).most_common())

    def count_ignored_suffixes(self) -> dict[str, int]:
        return self._call_cached(status.count_ignored_suffixes, self._scope)


def _sort_files(db: Connection, directory: bytes, media: Media) -> list[tuple[bytes, int]]:
    """Return the name and the id of each image directly in `directory`, in natural order."""
    return sorted(
        browse.read_file_ids(db, directory, media).items(), key=lambda file: compute_sort_key(file[0])
    )


def _sort_subdirectories(db: Connection, directory: bytes, media: Media) -> list[DirectorySummary]:
    summaries = browse.list_subdirectories(db, directory, media)
    return sorted(summaries, key=lambda summary: compute_sort_key(split_path(summary.path)[1]))
