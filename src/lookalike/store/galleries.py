"""Galleries from the store: a method's search array, restricted to the items that a search may return."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from lookalike.images.find import join_decoded_path
from lookalike.methods.base import Gallery, Method
from lookalike.progress import Progress
from lookalike.store.array_files import Snapshot
from lookalike.store.arrays import SearchArray, delete_unused_arrays
from lookalike.store.catalogue import Catalogue, select_integer_array
from lookalike.store.descriptors import MethodRecord, find_method, read_descriptors
from lookalike.store.directories import build_subtree_condition
from lookalike.store.entries import FILES_BY_DIRECTORY
from lookalike.store.filters import Filters
from lookalike.store.items import read_content_ids

MAX_CACHED_FILTERS = 8


def create_empty_gallery() -> Gallery:
    return Gallery({}, np.empty((0, 0), np.float32), np.empty(0, np.int64), lambda positions: [])


class GalleryCache:
    """Keeps the search arrays of `catalogue` mapped, and the masks of the last few filters."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._arrays: dict[int, SearchArray] = {}
        self._get_selection = lru_cache(MAX_CACHED_FILTERS)(self._select_contents)
        self._masks: dict[tuple[object, ...], np.ndarray | None] = {}

    def get_gallery(self, method: Method, filters: Filters) -> Gallery:
        """Return a gallery whose `ids` are item ids. It is empty if `method` has no descriptors."""
        record = find_method(self._catalogue.db, method)
        if record is None or not record.descriptor_count:
            return create_empty_gallery()
        array = self._get_array(method, record)
        snapshot = array.get_snapshot(record)

        def load_descriptors(positions: np.ndarray) -> Sequence[np.ndarray]:
            stored = read_descriptors(self._catalogue.db, record.id, snapshot.ids[positions].tolist())
            return [method.unpack(data) for data in stored]

        allowed = self._get_mask(snapshot, filters)
        load_segments = array.get_inverted_file(snapshot).load_segments if method.finds_regions else None
        arrays = snapshot.state, snapshot.rows, snapshot.ids
        return Gallery(*arrays, load_descriptors, allowed, snapshot.cache, load_segments)

    def update_search_arrays(self, methods: Sequence[Method], progress: Progress) -> None:
        """Synchronize the search arrays of `methods` after an update."""
        delete_unused_arrays(self._catalogue)
        for method in methods:
            if (record := find_method(self._catalogue.db, method)) and record.descriptor_count:
                self._get_array(method, record).update_after_indexing(record, progress)

    def unmap_arrays(self) -> None:
        """Release the arrays' files, which Windows cannot delete while they are mapped."""
        self._arrays.clear()

    def export_vectors(self, method: Method, filters: Filters) -> tuple[list[Path], np.ndarray]:
        """Return a path and a vector for each described item of each file, sorted by path and time."""
        db, gallery = self._catalogue.db, self.get_gallery(method, filters)
        condition, values = build_subtree_condition(filters.directories)
        query = f"SELECT d.path, f.name, f.content FROM {FILES_BY_DIRECTORY} WHERE f.content AND {condition}"
        files = sorted(db.execute(query, values), key=lambda row: row[0] + row[1])
        row_contents = read_content_ids(db, gallery.ids)
        order = np.argsort(row_contents, kind="stable")  # Each content's rows form a range of it.
        file_contents = np.array([content for _, _, content in files])
        starts, ends = (row_contents[order].searchsorted(file_contents, side) for side in ("left", "right"))
        file_indices = np.repeat(np.arange(len(files)), ends - starts)
        if not len(file_indices):
            return [], create_empty_gallery().rows
        offsets = np.arange(len(file_indices)) - file_indices.searchsorted(file_indices)
        paths = [join_decoded_path(*files[i][:2]) for i in file_indices.tolist()]
        return paths, method.get_vectors(gallery, order[starts[file_indices] + offsets])

    def count_undescribed(self, gallery: Gallery, filters: Filters) -> int:
        """Count the contents that pass `filters` but have no item in `gallery`."""
        db = self._catalogue.db
        contents, is_inclusive = self._get_selection(filters, self._catalogue.revision)
        if is_inclusive:
            passing_count = int(np.count_nonzero(np.bincount(contents)))
        else:
            passing_count = db.execute("SELECT count(*) FROM contents").fetchone()[0] - len(contents)
        ids = gallery.ids if gallery.allowed is None else gallery.ids[gallery.allowed]
        return passing_count - int(np.count_nonzero(read_content_ids(db, ids) == ids))

    def _get_array(self, method: Method, record: MethodRecord) -> SearchArray:
        if record.id not in self._arrays:
            self._arrays[record.id] = SearchArray(self._catalogue, method, record.id)
        return self._arrays[record.id]

    def _get_mask(self, snapshot: Snapshot, filters: Filters) -> np.ndarray | None:
        revision = self._catalogue.revision
        key, masks = (snapshot.manifest, filters, revision), self._masks
        if key not in masks:
            if len(masks) >= MAX_CACHED_FILTERS:
                masks = self._masks = {}
            contents, is_inclusive = self._get_selection(filters, revision)
            mask = None
            if is_inclusive or len(contents):
                row_contents = read_content_ids(self._catalogue.db, snapshot.ids)
                mask = np.isin(row_contents, contents, invert=not is_inclusive, kind="table")
            masks[key] = mask
        return masks[key]

    def _select_contents(self, filters: Filters, revision: int) -> tuple[np.ndarray, bool]:
        """Return content ids, and whether to include or exclude them. `revision` is part of the cache key."""
        db = self._catalogue.db
        subtree, bounds = build_subtree_condition(filters.directories)
        condition, values = filters.build_sql_condition()
        needs_contents = filters.min_size or filters.max_size or filters.media
        join = "CROSS JOIN contents c ON c.id = f.content" if needs_contents else ""
        query = f"SELECT 1 FROM directories d WHERE image_count AND NOT {subtree}"
        if bounds and db.execute(query, bounds).fetchone():
            source = f"{FILES_BY_DIRECTORY} {join} WHERE {condition} AND {subtree}"
            return select_integer_array(db, "f.content", source, [*values, *bounds]), True
        if filters.after or filters.before:
            return select_integer_array(db, "f.content", f"files f {join} WHERE {condition}", values), True
        if values:
            source = f"contents c WHERE {condition} AND c.id NOT IN (SELECT content FROM orphans)"
            return select_integer_array(db, "c.id", source, values), True
        return select_integer_array(db, "content", "orphans"), False
