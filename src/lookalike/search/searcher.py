"""The service that runs searches and clusterings on an index. `Index` documents the parameters."""

import dataclasses
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lookalike.errors import IndexBusy, UnreadableImage, UsageError
from lookalike.images.picture import Region
from lookalike.indexing.indexer import Indexer
from lookalike.indexing.public_methods import to_list
from lookalike.methods import DEFAULT_METHOD, get_method
from lookalike.methods.base import Gallery, Method
from lookalike.progress import Progress
from lookalike.search.clustering import ImageCluster, cluster_items, update_clusters, validate_cluster_count
from lookalike.search.examples import DescribedExample, Example
from lookalike.search.prepared_search import Search
from lookalike.search.request import SearchRequest
from lookalike.search.results import Hits
from lookalike.store.directories import Directories, resolve_directories
from lookalike.store.entries import Entry, find_entries_by_content
from lookalike.store.filters import Filters
from lookalike.store.galleries import create_empty_gallery
from lookalike.store.media import Media

log = logging.getLogger(__name__)

CONTENT_BATCH_SIZE = 1000  # contents whose entries are read in one query


def _describe_inline(example: Example, search: Search, region: Region | None) -> DescribedExample:
    return search.describe_example(example, region)


def _require_vectors(method: Method) -> Method:
    if method.finds_regions:
        raise UsageError(
            f"method {method.name} has no vector per image; use another, such as {DEFAULT_METHOD}"
        )
    return method


class Searcher:
    """An empty list of directories selects nothing, and None sets no restriction."""

    def __init__(self, indexer: Indexer) -> None:
        self._indexer, self._catalogue = indexer, indexer.catalogue

    def _prepare_search(
        self, update: bool = True, progress: Progress | None = None, **options: Any
    ) -> Search:
        request = SearchRequest(**options)
        if request.folders == []:
            request = dataclasses.replace(request, n=0)
        elif request.separates_color and update and not self._catalogue.read_only:
            self._describe_on_demand(request, progress)
        return Search(self._catalogue, self._indexer.galleries, request)

    def _describe_on_demand(self, request: SearchRequest, progress: Progress | None) -> None:
        """Compute the descriptors that the request's first method lacks, unless another writer is busy."""
        request.validate_arguments(self._catalogue.db, (), None)
        method, filters = (
            request.select_methods(self._catalogue.db)[0],
            request.parse_filters(self._catalogue.db),
        )
        galleries, indexer = self._indexer.galleries, self._indexer
        if galleries.count_undescribed(galleries.get_gallery(method, filters), filters) > 0:
            update = partial(indexer.update, request.folders) if request.folders else indexer.update_all
            with suppress(IndexBusy):
                update([method], progress=progress, wait=False, media=request.media)

    def search(
        self,
        like: Any,
        unlike: Any,
        region: Region | None,
        describe: Callable[[Any, Search, Region | None], DescribedExample] = _describe_inline,
        **options: Any,
    ) -> Hits:
        """Run one query. `describe` computes an example's descriptors, by default in this process."""
        examples = to_list(like)
        if region is not None and not examples:
            raise UsageError("a region needs an image")
        search = self._prepare_search(**options)
        return search.find_hits(
            [describe(example, search, None if i else region) for i, example in enumerate(examples)],
            [describe(example, search, None) for example in to_list(unlike)],
        )

    def search_each(
        self, queries: Iterable[Example], unlike: Any = (), **options: Any
    ) -> Iterator[Hits | UnreadableImage]:
        from lookalike.search.batch import search_each

        if isinstance(queries, str | bytes | os.PathLike):
            raise UsageError("`queries` must be a list; use `search` for one query")
        search = self._prepare_search(**options)
        return search_each(search, queries, to_list(unlike), self._indexer.create_scheduler())

    def search_many(self, queries: Iterable[Example], **options: Any) -> list[Hits]:
        results: list[Hits] = []
        for result in self.search_each(queries, **options):
            if isinstance(result, UnreadableImage):
                log.warning("%s", result)
                result = Hits()
            results.append(result)
        return results

    def get_gallery(self, method: str | Method, directories: Directories) -> Gallery:
        if directories == []:
            return create_empty_gallery()
        filters = Filters.from_arguments(self._catalogue.db, directories)
        return self._indexer.galleries.get_gallery(get_method(method), filters)

    def export_vectors(self, method: str | Method, directories: Directories) -> tuple[list[Path], np.ndarray]:
        search = self._prepare_search(method=_require_vectors(get_method(method)), folders=directories)
        if directories == []:
            return [], create_empty_gallery().rows
        return self._indexer.galleries.export_vectors(search.methods[0], search.filters)

    def choose_clustering_method(self, method: str | Method | None, count: int | None) -> Method:
        validate_cluster_count(count)
        methods = SearchRequest(method=method).select_methods(self._catalogue.db)
        if method is not None and len(methods) > 1:
            raise UsageError(f"groups are made by one method, not by {method}")
        if method is None:
            return [get_method(DEFAULT_METHOD), *(each for each in methods if not each.finds_regions)][-1]
        return _require_vectors(methods[0])

    def cluster_contents(
        self,
        directories: Directories,
        method: str | Method | None = None,
        count: int | None = None,
        media: Media = None,
    ) -> list[np.ndarray]:
        if directories == []:
            return []
        method = self.choose_clustering_method(method, count)
        search = self._prepare_search(method=method, folders=directories, media=media)
        return cluster_items(method, search.gallery, count, search.read_content_ids())

    def update_clusters(
        self, directories: Directories, clusters: list[np.ndarray], media: Media = None
    ) -> list[np.ndarray] | None:
        method = self.choose_clustering_method(None, None)
        search = self._prepare_search(method=method, folders=directories, media=media)
        return update_clusters(method, search.gallery, search.read_content_ids(), clusters)

    def cluster_files(
        self, directories: Directories, method: str | Method | None, count: int | None, media: Media = None
    ) -> list[ImageCluster]:
        clusters = self.cluster_contents(directories, method, count, media)
        file_lists = (list(self.iter_entries(contents, directories)) for contents in clusters)
        return [ImageCluster(files) for files in file_lists if files]

    def iter_entries(self, contents: Iterable[int], directories: Directories) -> Iterator[Entry]:
        if directories == []:
            return
        scope = resolve_directories(self._catalogue.db, directories)
        for batch in itertools.batched(contents, CONTENT_BATCH_SIZE, strict=False):
            entries = find_entries_by_content(self._catalogue.db, batch, scope)
            yield from (entry for content in batch for entry in entries.get(content, ()))
