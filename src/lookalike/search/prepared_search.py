"""The search pipeline from examples to hits: `pipeline` ranks items, and `aggregation` finds files."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from lookalike.errors import LookalikeError
from lookalike.images.picture import Region
from lookalike.methods.base import Gallery, Match, Method, Polygon
from lookalike.ranking.threads import limit_blas_threads
from lookalike.search import examples, pipeline
from lookalike.search.aggregation import DirectoryQuota, FileAggregator, RankedFile
from lookalike.search.examples import DescribedExample, Example, ExampleFiles, Frames, QueryItem
from lookalike.search.request import SearchRequest
from lookalike.search.results import Hit, Hits
from lookalike.store.catalogue import Catalogue
from lookalike.store.descriptors import find_method, read_descriptor, read_method_records
from lookalike.store.directories import require_indexed
from lookalike.store.entries import Entry
from lookalike.store.galleries import GalleryCache
from lookalike.store.items import get_max_item_id, read_content_ids
from lookalike.text import format_count

log = logging.getLogger(__name__)

MAX_CONSECUTIVE_MISSES = 1000  # with `min_similarity`, this many consecutive items below it end the search
BATCH_SIZE = 100  # items whose files are read, or measured, at a time


class Search:
    """A prepared request, for any number of queries from any thread. Positions refer to `gallery`."""

    def __init__(self, catalogue: Catalogue, galleries: GalleryCache, request: SearchRequest) -> None:
        db = catalogue.db
        self._catalogue, self._request = catalogue, request
        self.filters = request.parse_filters(db)
        for directory in self.filters.directories:
            require_indexed(db, directory)
        self.methods = request.add_surface_views(request.select_methods(db))
        for method in self.methods:
            self._require_indexed_method(method)
        self._galleries = [galleries.get_gallery(method, self.filters) for method in self.methods]
        self.gallery = self._galleries[0]
        self._entry_cache: dict[int, list[Entry]] = {}
        for i, (method, gallery) in enumerate(zip(self.methods, self._galleries, strict=True)):
            if (not i or method.finds_regions) and len(gallery.ids) < get_max_item_id(db):
                self._warn_of_missing_descriptors(galleries, method, gallery)

    def _require_indexed_method(self, method: Method) -> None:
        """Raise if the index lacks current descriptors of `method`, unless the index is empty."""
        if find_method(self._catalogue.db, method):
            return
        stored_methods = read_method_records(self._catalogue.db)
        if not any(other.descriptor_count for other in stored_methods.values()):
            return
        if method.stored_spec in stored_methods:
            raise LookalikeError(
                f"the index's {method.name} descriptors come from another version or other weights;"
                " run `lookalike index` to compute them again"
            )
        raise LookalikeError(
            f"the index does not hold method {method.spec}; run `lookalike index --method {method.spec}`"
        )

    def _warn_of_missing_descriptors(self, galleries: GalleryCache, method: Method, gallery: Gallery) -> None:
        """Warn, once per revision and filter, of indexed images that `method` has not described."""
        cache_key = self.filters, self._catalogue.revision
        if gallery.cache.get("warned") != cache_key:
            gallery.cache["warned"] = cache_key
            if (missing := galleries.count_undescribed(gallery, self.filters)) > 0:
                name, images = method.name, format_count(missing, "indexed image")
                log.warning("Method %s has not described %s yet; `lookalike index` does that.", name, images)

    def read_content_ids(self) -> np.ndarray:
        """Return the content id of each item of `gallery`."""
        return read_content_ids(self._catalogue.db, self.gallery.ids)

    def load_example(self, example: Example) -> DescribedExample:
        return examples.load_example(self._catalogue.db, self.methods, example)

    def describe_example(
        self,
        example: Example,
        region: Region | None = None,
        open_frames: Callable[[Region | None], Frames] | None = None,
    ) -> DescribedExample:
        """Load or compute the descriptors of `example`. `open_frames` replaces decoding in this process."""
        loaded = examples.load_example(self._catalogue.db, self.methods, example, region)
        return examples.complete_example(
            loaded, region, open_frames or partial(examples.open_frames, example)
        )

    @limit_blas_threads()
    def find_hits(self, like: Sequence[DescribedExample], unlike: Sequence[DescribedExample]) -> Hits:
        """Return at most `n` hits from the request's `offset` on, excluding the examples' files."""
        request, parts = self._request, []
        for i, (method, gallery) in enumerate(zip(self.methods, self._galleries, strict=True)):
            positives, negatives = (
                [item.descriptors.get(i, np.empty(0)) for example in side for item in example.items]
                for side in (like, unlike)
            )
            query = request.build_query(positives, negatives, is_auxiliary=i > 0 and method.finds_regions)
            method.validate_query(query)
            parts.append(pipeline.MethodQuery(method, query, gallery))
        if not len(self.gallery.ids) or not request.n:
            return Hits()
        end = min(request.offset + request.n, 2**62)
        files = list(
            itertools.islice(self._iter_files(parts, like, unlike, end), min(request.offset, end), end)
        )
        query_items = [(i, item) for i, example in enumerate(like) for item in example.items]
        pairs = zip(files, self._measure_hits(parts, files), strict=True)
        return Hits(_build_hit(file, measurements, query_items) for file, measurements in pairs)

    def _iter_files(
        self,
        parts: Sequence[pipeline.MethodQuery],
        like: Sequence[DescribedExample],
        unlike: Sequence[DescribedExample],
        expected_count: int,
    ) -> Iterator[RankedFile]:
        """Yield the files that pass the request's limits, best first."""
        request, excluded = self._request, ExampleFiles([*like, *unlike])
        aggregator = FileAggregator(
            self._catalogue.db, self.gallery.ids, self.filters, excluded, self._entry_cache
        )
        quota = DirectoryQuota(request.max_per_directory)
        depth = expected_count + len(like) + len(unlike)
        depth = depth if request.min_similarity is None else MAX_CONSECUTIVE_MISSES
        depth, miss_count = min(depth, len(self.gallery.ids)), 0
        for ranking in pipeline.iter_rankings(parts, depth, request.verified, aggregator.select_found):
            is_verified = any("matched_examples" in details for details in ranking.details.values())
            if is_verified and any(len(example.items) > 1 for example in like):
                ranking = aggregator.order_by_matched_examples(ranking)
            files = aggregator.iter_files(ranking, quota.list_full_directories(), min(depth, BATCH_SIZE))
            if request.min_similarity is None or is_verified:
                yield from filter(quota.admit_file, files)
                continue
            for batch in itertools.batched(files, BATCH_SIZE, strict=False):
                is_similar = [
                    each["similarity"] >= request.min_similarity for each in self._measure_hits(parts, batch)
                ]
                yield from filter(quota.admit_file, itertools.compress(batch, is_similar))
                miss_count = 0 if any(is_similar) else miss_count + len({file.position for file in batch})
                if miss_count >= MAX_CONSECUTIVE_MISSES:
                    return

    def _measure_hits(
        self, parts: Sequence[pipeline.MethodQuery], files: Sequence[RankedFile]
    ) -> list[dict[str, Any]]:
        """Return the measurements of each file. A shared region does not change its similarity."""
        if not files:
            return []
        db, parts = self._catalogue.db, [parts[0], *(p for p in parts[1:] if not p.method.finds_regions)]
        descriptors = self.gallery.load_descriptors(np.array([file.position for file in files]))
        methods = [m for m in self.methods[1:] if not m.finds_regions]
        others = [[read_descriptor(db, m, file.entry.content, file.time) for file in files] for m in methods]
        measurements = pipeline.measure_hits(parts, [descriptors, *others])
        rows = zip(*(np.asarray(values).tolist() for values in measurements.values()), strict=True)
        return [dict(zip(measurements, row, strict=True)) for row in rows]


def _build_hit(file: RankedFile, measurements: dict[str, Any], items: Sequence[tuple[int, QueryItem]]) -> Hit:
    """`items` has each item of the positive examples, with the index of its example."""
    details, entry, match = measurements | dict(file.details), file.entry, None
    if details.pop("matched_examples", None):
        match = details.pop("match")
        example_index, item = items[match.example_index]
        polygon = _convert_to_pixels(match.polygon, (0, 0, entry.width, entry.height))
        query_polygon = _convert_to_pixels(match.query_polygon, item.region)
        match = Match(int(match.inlier_count), polygon, query_polygon, example_index, item.time)
    similarity = details.pop("similarity")
    return Hit(
        **vars(entry), score=file.score, similarity=similarity, details=details, time=file.time, match=match
    )


def _convert_to_pixels(polygon: Polygon, region: Region) -> Polygon:
    """Convert fractions of `region` to pixels of the whole image."""
    left, top, width, height = region
    return tuple((round(left + float(x) * width, 1), round(top + float(y) * height, 1)) for x, y in polygon)
