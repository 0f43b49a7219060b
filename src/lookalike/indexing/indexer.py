"""The service that changes an index: it updates and forgets directories, on the workers that it owns.

Each method imports what it needs, so that opening an index and reading its status stay quick.
"""

import functools
import logging
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from lookalike.errors import LookalikeError
from lookalike.images.find import PathLike
from lookalike.methods import (
    DEFAULT_METHOD,
    EXTRACTORS,
    METHODS,
    REGION_METHOD,
    get_extractor,
    is_users_choice,
)
from lookalike.progress import Progress, ignore_progress
from lookalike.store.catalogue import Catalogue
from lookalike.store.descriptors import delete_method, find_method, read_method_records
from lookalike.store.directories import Directories, resolve_directories, resolve_files
from lookalike.store.media import Media

if TYPE_CHECKING:
    from lookalike.features.extractor import Extractor
    from lookalike.indexing.summary import Summary
    from lookalike.store.galleries import GalleryCache
    from lookalike.workers.batch_scheduler import BatchScheduler
    from lookalike.workers.process_pool import ProcessPool

log = logging.getLogger(__name__)

LONG_UPDATE_SECONDS = 2.0  # after a longer update, the workers' memory is better spent on fitting


class Indexer:
    """Updates `catalogue` and its search arrays. `jobs` is the default number of workers."""

    def __init__(self, catalogue: Catalogue, jobs: int | None = None) -> None:
        self.catalogue, self.jobs = catalogue, jobs

    @functools.cached_property
    def galleries(self) -> GalleryCache:
        from lookalike.store.galleries import GalleryCache

        return GalleryCache(self.catalogue)

    @functools.cached_property
    def pool(self) -> ProcessPool:
        from lookalike.workers.process_pool import ProcessPool

        return ProcessPool()

    def close(self) -> None:
        if galleries := self.__dict__.pop("galleries", None):
            galleries.unmap_arrays()
        if pool := self.__dict__.pop("pool", None):
            pool.close()

    def create_scheduler(self, jobs: int | None = None, executor: Any = None) -> BatchScheduler:
        from lookalike.workers.batch_scheduler import BatchScheduler

        return BatchScheduler(self.jobs if jobs is None else jobs, executor, self.pool)

    def list_methods(self) -> list[str]:
        """List the specs of the registered methods and extractors that have stored descriptors."""
        records = read_method_records(self.catalogue.db).values()
        return [each.spec for each in records if each.descriptor_count and each.name in METHODS | EXTRACTORS]

    def list_default_methods(self) -> list[str]:
        """List the default methods of an update, and the stored ones."""
        return [*dict.fromkeys([DEFAULT_METHOD, REGION_METHOD, *self.list_methods()])]

    def choose_update_methods(self, specs: Sequence[str]) -> list[str]:
        """List `specs` and the stored methods. Without `specs`, add the defaults that a search would use.

        Naming only the default method is the quick way to index, so that leaves out stored keypoints.
        """
        stored = self.list_methods()
        if set(specs) == {DEFAULT_METHOD}:
            return [*specs, *(spec for spec in stored if spec != REGION_METHOD)]
        if specs:
            return [*specs, *stored]
        if any(map(is_users_choice, stored)):
            return [*dict.fromkeys([*stored, REGION_METHOD])]
        return self.list_default_methods()

    def update(
        self,
        directories: Directories,
        methods: Sequence[str | Extractor] = (),
        *,
        exclude: str | Sequence[str] = (),
        files: PathLike | Iterable[PathLike] = (),
        jobs: int | None = None,
        executor: Any = None,
        progress: Progress | None = None,
        wait: bool = True,
        media: Media = None,
    ) -> Summary:
        """Update `directories` and `files`. `Index.add` describes the parameters."""
        from lookalike.indexing.roots import register_roots

        db, progress = self.catalogue.db, progress or ignore_progress
        specs = methods or self.list_default_methods()
        parts = (part for spec in specs for part in (spec.split("+") if isinstance(spec, str) else [spec]))
        extractors = {extractor.stored_spec: extractor for extractor in map(get_extractor, parts)}
        roots, paths = resolve_directories(db, directories), resolve_files(db, files or ())
        with self.catalogue.acquire_writer_lock(wait):
            register_roots(self.catalogue, roots, [exclude] if isinstance(exclude, str) else exclude or ())
            workers = self.create_scheduler(jobs, executor)
            summary, misread_paths = self._run_update(
                [*extractors.values()], roots, paths, workers, progress, media
            )
            for spec in self.list_methods() if misread_paths else ():
                try:  # Those files have lost the descriptors of the other methods too.
                    if spec not in extractors and find_method(db, extractor := get_extractor(spec)):
                        self._run_update([extractor], (), misread_paths, workers, progress)
                except LookalikeError as error:
                    log.warning("Could not recompute the outdated descriptors of method %s: %s", spec, error)
        return summary

    def _run_update(
        self,
        extractors: Sequence[Extractor],
        roots: tuple[bytes, ...],
        paths: Sequence[bytes],
        workers: BatchScheduler,
        progress: Progress,
        media: Media = None,
    ) -> tuple[Summary, list[bytes]]:
        """Return the summary, and the files whose descriptors came from a faulty decoder and were deleted."""
        from lookalike.indexing.update import IndexUpdate
        from lookalike.methods.base import Method

        start_time, update = time.monotonic(), IndexUpdate(self.catalogue, extractors, progress, media)
        summary = update.update_files(roots, paths, workers)
        methods = [method for method in extractors if isinstance(method, Method)]
        if time.monotonic() - start_time > LONG_UPDATE_SECONDS and any(m.fit_sample for m in methods):
            workers.close()
        self.galleries.update_search_arrays(methods, progress)
        return summary, update.misread_paths

    def update_all(self, methods: Sequence[str | Extractor] = (), **options: Any) -> Summary:
        """Update every indexed directory and single file. The options are those of `update`."""
        from lookalike.indexing.roots import list_indexed_paths

        roots, single_paths = list_indexed_paths(self.catalogue)
        return self.update(map(os.fsdecode, roots), methods, files=map(os.fsdecode, single_paths), **options)

    def watch(
        self, directories: Directories, methods: Sequence[str | Extractor] = (), **options: Any
    ) -> Iterator[Summary]:
        """Update `directories`, or the whole index, after each change. Yield the summaries that differ."""
        from lookalike.indexing.watching import Watcher

        if directories == []:
            return
        previous = None
        watcher = Watcher(self.catalogue, resolve_directories(self.catalogue.db, directories))
        watcher.poll_files()
        update = functools.partial(self.update, directories) if directories else self.update_all
        while True:
            summary = update(methods, **options)
            if summary.has_changes or (summary.skipped, summary.offline) != previous:
                yield summary
            previous = summary.skipped, summary.offline
            watcher.wait_for_change()

    def forget(self, directories: Directories, specs: Sequence[str] = ()) -> int:
        """Erase `directories` and the methods in `specs`. Return the number of images removed."""
        from lookalike.methods.base import Method
        from lookalike.store import erasure
        from lookalike.store.arrays import remove_deleted_rows

        with self.catalogue.acquire_writer_lock():
            self.galleries.unmap_arrays()
            with remove_deleted_rows(self.catalogue), self.catalogue.transaction() as db:
                for spec in specs:
                    stored_spec = spec if spec in read_method_records(db) else get_extractor(spec).stored_spec
                    if stored_spec not in read_method_records(db):
                        raise LookalikeError(f"the index does not hold method {spec}")
                    delete_method(db, stored_spec)
                paths = set(resolve_directories(db, directories))
                image_count = erasure.delete_directories(db, paths) if paths else 0
                erasure.delete_unused_thumbnails(self.catalogue)
            erasure.erase_deleted_rows(self.catalogue)
            # The next search would otherwise wait for the inverted files.
            extractors = map(get_extractor, self.list_methods())
            methods = [each for each in extractors if isinstance(each, Method) and each.finds_regions]
            self.galleries.update_search_arrays(methods, ignore_progress)
        return image_count
