"""A view of an index that is restricted to some directories, from `Index.browse`.

Opening one loads no NumPy, so that a server can validate its directories and print its link at once.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lookalike.browsing.listing import ImageListing
from lookalike.browsing.looks import Look, Looks
from lookalike.errors import LookalikeError
from lookalike.images.find import decode_path
from lookalike.indexing.indexer import Indexer
from lookalike.indexing.preemption import PreemptibleWriterLock
from lookalike.indexing.public_methods import wrap_public_methods
from lookalike.indexing.summary import Summary
from lookalike.methods import get_extractor, get_method, has_retriever
from lookalike.progress import Progress
from lookalike.store.catalogue import Connection
from lookalike.store.directories import Directories, is_indexed
from lookalike.store.media import Media

if TYPE_CHECKING:
    from lookalike.browsing.remote_picture import RemotePicture
    from lookalike.images.picture import Region
    from lookalike.search.results import Hit
    from lookalike.search.searcher import Searcher


@wrap_public_methods
class Collection(ImageListing):
    """Adds updates, searches and clusters to the listings."""

    def __init__(
        self,
        indexer: Indexer,
        writer_lock: PreemptibleWriterLock,
        directories: Directories,
        media: Media = None,
    ) -> None:
        super().__init__(indexer, directories, media)
        self._indexer, self._writer_lock, self._looks = indexer, writer_lock, Looks()

    @property
    def _searcher(self) -> Searcher:
        from lookalike.search.searcher import Searcher

        return Searcher(self._indexer)

    def list_methods(self) -> list[str]:
        """List the specs of the methods that can be searched."""
        return [*filter(has_retriever, self._indexer.list_methods())]

    def measure_coverage(self) -> dict[str, float]:
        """Return the fraction of the served images that each of `list_methods` has described."""
        return self._call_cached(self._measure_coverage)

    def _measure_coverage(self, db: Connection) -> dict[str, float]:
        from lookalike.store.filters import Filters

        counts, specs = self.get_index_status().methods, self.list_methods()
        coverage = dict.fromkeys(specs, 1.0)
        directories, image_count = self._list_searchable_directories(), self.count_images()
        # Only a method that is behind another can lack images, which may be among those not served.
        for spec in specs if image_count else ():
            if counts.get(spec, 0) < max(counts.values(), default=0):
                galleries, filters = (
                    self._indexer.galleries,
                    Filters.from_arguments(db, directories, media=self.media),
                )
                missing_count = galleries.count_undescribed(
                    galleries.get_gallery(get_method(spec), filters), filters
                )
                coverage[spec] = 1 - min(max(missing_count, 0) / image_count, 1)
        return coverage

    def prepare_methods(self, methods: Sequence[str], progress: Progress) -> None:
        """Download and load the models of `methods`, without holding the writer lock."""
        for spec in methods:
            progress(f"Preparing {spec}", 0, None)
            get_extractor(spec).prepare(progress)

    def update_index(self, methods: Sequence[str], progress: Progress) -> Summary:
        """Update the directories for `methods` and the stored ones. A review's decision preempts this."""

        def run_update(report_progress: Progress) -> Summary:
            specs = [*self._indexer.list_default_methods(), *methods]
            if self.directories:
                return self._indexer.update(
                    self.directories, specs, progress=report_progress, media=self.media
                )
            return self._indexer.update_all(specs, progress=report_progress, media=self.media)

        return self._writer_lock.run_in_background(run_update, progress)

    # Searching and clustering

    def _list_searchable_directories(self) -> list[Path] | None:
        """List the directories that an update has reached. None is the whole index, and [] is nothing."""
        if not self.list_methods():
            return []
        return self.directories and [
            decode_path(path) for path in self._scope if is_indexed(self.catalogue.db, path)
        ]

    def search(
        self,
        like: Sequence[RemotePicture],
        unlike: Sequence[RemotePicture] = (),
        region: Region | None = None,
        directories: Sequence[bytes] = (),
        **options: Any,
    ) -> list[Hit]:
        """Like `Index.search`, with `directories` for `folders`. There are no hits before an update."""
        from lookalike.browsing.remote_picture import RemotePicture

        if (searchable := self._list_searchable_directories()) == []:
            return []
        # A method's parameters can name a directory of weights, so only stored methods are accepted.
        for spec in filter(None, (options.get("method") or "").split("+")):
            if get_extractor(spec).stored_spec not in self.list_methods():
                raise LookalikeError(f"the index does not hold method {spec}; turn it on under Status")
        paths = [decode_path(self.find_directory(path)) for path in directories] or searchable
        options |= {"folders": paths, "update": False, "media": self._select_media(options.get("media"))}
        return self._watch_entries(
            self._searcher.search(like, unlike, region, RemotePicture.describe, **options)
        )

    def warm_up_search(self) -> None:
        """Load the default methods' kernels and arrays, so that the first search does not wait for them."""
        import numpy as np

        if (directories := self._list_searchable_directories()) != []:
            with suppress(LookalikeError):  # An update may fix the cause, or else a real search reports it.
                blocks = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
                image = blocks.repeat(8, axis=0).repeat(8, axis=1)  # It has keypoints.
                methods = [get_method(spec) for spec in self.list_methods()]
                spec = "+".join(each.spec for each in methods if each.is_default and not each.needs_model)
                self._searcher.search(image, (), None, n=1, method=spec or None, folders=directories)

    def get_clustering_method(self) -> str:
        """Return the spec of the method that makes the looks."""
        return self._searcher.choose_clustering_method(None, None).spec

    def list_looks(self) -> list[Look]:
        """Like `Index.group_contents`, but a change to the index leaves the other images in their groups."""
        return self._call_cached(self._update_looks)

    def _update_looks(self, _: object) -> list[Look]:
        if (directories := self._list_searchable_directories()) == []:
            return []
        return self._looks.update_looks(
            self.get_clustering_method(),
            partial(self._searcher.cluster_contents, directories, media=self.media),
            partial(self._searcher.update_clusters, directories, media=self.media),
        )
