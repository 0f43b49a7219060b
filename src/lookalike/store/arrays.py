"""Synchronize a method's search array with the catalogue, from which it is derived."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from lookalike.methods.base import Method, State
from lookalike.progress import Progress, ignore_progress
from lookalike.store import layout
from lookalike.store.array_files import ArrayFiles, Manifest, RowBatch, Snapshot
from lookalike.store.catalogue import Catalogue, select_integer_array
from lookalike.store.descriptors import MethodRecord, read_descriptors, read_method_records
from lookalike.store.inverted_files import InvertedFile
from lookalike.store.items import read_content_ids

BATCH_ROW_COUNT = 256
LARGE_ROW_COUNT = 20_000  # above this many items a rebuild is slow enough to defer
GROWTH, LARGE_GROWTH, READER_GROWTH = 1.1, 1.25, 2.0  # ratios of item count that cause a refit


class SearchArray:
    """Any reader or writer that finds the array out of date synchronizes it."""

    def __init__(self, catalogue: Catalogue, method: Method, method_id: int) -> None:
        self._catalogue, self._method, self._method_id = catalogue, method, method_id
        self._files = ArrayFiles(catalogue, method_id)
        self._snapshot: Snapshot | None = None

    def get_snapshot(self, record: MethodRecord) -> Snapshot:
        """Return the current rows. The method must have at least one descriptor."""
        snapshot = self._snapshot
        if not (snapshot and snapshot.manifest.is_current(record) and self._files.is_unchanged(snapshot)):
            snapshot = self._files.load_snapshot(record)
            if not (snapshot and snapshot.manifest.is_current(record)):
                snapshot = self._synchronize_rows(READER_GROWTH, ignore_progress)
            self._snapshot = snapshot
        return snapshot

    def update_after_indexing(self, record: MethodRecord, progress: Progress) -> None:
        """Append new rows, and refit if the collection has grown enough. The caller is the writer."""
        manifest = self._files.read_manifest()
        max_growth = GROWTH if record.descriptor_count < LARGE_ROW_COUNT else LARGE_GROWTH
        if not (manifest and manifest.is_current(record)) or self._needs_refit(manifest, record, max_growth):
            self._snapshot = None  # Unmap the files, or Windows cannot delete those that are replaced.
            self._snapshot = self._synchronize_rows(max_growth, progress)
        if self._method.finds_regions:
            self.get_inverted_file(self.get_snapshot(record)).synchronize_segments(progress)

    def get_inverted_file(self, snapshot: Snapshot) -> InvertedFile:
        """Return the inverted file of the rows of `snapshot`, for a method that finds regions."""
        if "inverted_file" not in snapshot.cache:
            snapshot.cache["inverted_file"] = InvertedFile(
                self._catalogue, self._method, self._method_id, snapshot
            )
        return snapshot.cache["inverted_file"]

    def _needs_refit(self, manifest: Manifest, record: MethodRecord, max_growth: float) -> bool:
        return self._method.fit_sample > 0 and record.descriptor_count > manifest.fitted * max_growth

    def _synchronize_rows(self, max_growth: float, progress: Progress) -> Snapshot:
        with self._files.create_lock():
            record = read_method_records(self._catalogue.db)[self._method.stored_spec]
            snapshot, row_count = self._files.load_snapshot(record), record.descriptor_count
            if snapshot is None or self._needs_refit(snapshot.manifest, record, max_growth):
                state = self._fit_state() if self._method.fit_sample else {}
                manifest = self._files.create_generation(record.epoch, row_count, state)
            elif snapshot.manifest.is_current(record):
                return snapshot
            else:
                manifest, state = snapshot.manifest, snapshot.state
            return self._files.append_rows(
                manifest, self._iter_new_rows(manifest, state, row_count, progress)
            )

    def _fit_state(self) -> State:
        """Fit to a sample that excludes orphans, unless there is nothing else."""
        method, db = self._method, self._catalogue.db
        ids = _read_item_ids(db, self._method_id)
        is_orphan = np.isin(read_content_ids(db, ids), select_integer_array(db, "content", "orphans"))
        ids = ids if is_orphan.all() else ids[~is_orphan]
        sample = read_descriptors(db, self._method_id, ids[method.select_sample_positions(len(ids))].tolist())
        return dict(method.fit([method.unpack(stored) for stored in sample]))

    def _iter_new_rows(
        self, manifest: Manifest, state: State, total_count: int, progress: Progress
    ) -> Iterator[RowBatch]:
        query = "SELECT id, item, data FROM descriptors WHERE method = ? AND id > ? ORDER BY id LIMIT ?"
        last_descriptor_id = manifest.last
        for start in range(manifest.count, total_count, BATCH_ROW_COUNT):
            values = self._method_id, last_descriptor_id, min(BATCH_ROW_COUNT, total_count - start)
            if not (batch := self._catalogue.db.execute(query, values).fetchall()):
                return  # Another process has deleted descriptors.
            descriptor_ids, item_ids, stored = zip(*batch, strict=True)
            last_descriptor_id = descriptor_ids[-1]
            rows = self._method.rows([self._method.unpack(data) for data in stored], state)
            yield RowBatch(rows, np.array(item_ids, np.int64), last_descriptor_id)
            progress("Arranging", start + len(batch), total_count)


def _read_item_ids(db: sqlite3.Connection, method_id: int) -> np.ndarray:
    """Return the ids of the method's items, in the order of their descriptors."""
    source = "(SELECT item FROM descriptors WHERE method = ? ORDER BY id)"
    return select_integer_array(db, "item", source, [method_id])


@contextmanager
def remove_deleted_rows(catalogue: Catalogue) -> Iterator[None]:
    """Remove the rows of the descriptors that the block deletes. The caller is the writer.

    A large array that loses few rows keeps its fitted state. Any other is rebuilt by the next search.
    """
    large_snapshots = {
        record.id: ArrayFiles(catalogue, record.id).load_snapshot(record)
        for record in read_method_records(catalogue.db).values()
        if record.descriptor_count > LARGE_ROW_COUNT
    }
    yield
    for record in read_method_records(catalogue.db).values():
        _copy_remaining_rows(catalogue, record, large_snapshots.get(record.id))
    large_snapshots.clear()  # Unmap the old files, or Windows cannot delete them.
    delete_unused_arrays(catalogue)


def _copy_remaining_rows(catalogue: Catalogue, record: MethodRecord, snapshot: Snapshot | None) -> None:
    """Write a new generation with the rows of an outdated `snapshot` that still have a descriptor."""
    if snapshot is None or snapshot.manifest.epoch == record.epoch:
        return
    db, files = catalogue.db, ArrayFiles(catalogue, record.id)
    positions = np.flatnonzero(np.isin(snapshot.ids, _read_item_ids(db, record.id)))
    if len(positions) * LARGE_GROWTH > snapshot.manifest.fitted:
        query = "SELECT id FROM descriptors WHERE method = ? AND item = ?"
        (last_descriptor_id,) = db.execute(query, [record.id, int(snapshot.ids[positions[-1]])]).fetchone()
        parts = np.array_split(positions, len(positions) // LARGE_ROW_COUNT + 1)
        with files.create_lock():
            manifest = files.create_generation(record.epoch, snapshot.manifest.fitted, snapshot.state)
            files.append_rows(
                manifest, (RowBatch(snapshot.rows[i], snapshot.ids[i], last_descriptor_id) for i in parts)
            )


def delete_unused_arrays(catalogue: Catalogue) -> None:
    """Delete the arrays that may have rows of deleted descriptors. The caller is the writer."""
    records = read_method_records(catalogue.db).values()
    epochs = {record.id: record.epoch for record in records if record.descriptor_count}
    for directory in layout.list_matching_files(catalogue.directory / "arrays", re.compile("[1-9][0-9]*")):
        files = ArrayFiles(catalogue, method_id := int(directory.name))
        if files.list_unused(epochs.get(method_id)):
            with files.create_lock():
                files.delete_unused(epochs.get(method_id))
