"""A method's inverted file, as segments that cover consecutive ranges of the rows of its search array.

New rows get a new segment, which is merged with its predecessors until each is much larger than the next.
So a search reads few segments, and a posting is rewritten a logarithmic number of times.

There is no manifest. A file's name gives its range, it appears by an atomic rename, and the files that it
replaces are deleted afterward. The name starts with the array's generation, so it is erased with the array.
"""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from lookalike.errors import LookalikeError
from lookalike.methods.base import InvertedFileRetriever, Method
from lookalike.progress import Progress, ignore_progress
from lookalike.ranking.segments import Segment
from lookalike.store import layout
from lookalike.store.array_files import ArrayFiles, Snapshot
from lookalike.store.catalogue import Catalogue
from lookalike.store.descriptors import read_descriptors
from lookalike.store.segment_files import DamagedSegment, SegmentFile, write_segment_file

log = logging.getLogger(__name__)

BATCH_ITEM_COUNT = 1024  # items whose postings are sorted in memory
MAX_MERGED_SEGMENTS = 32  # at a time, since the offsets of each are in memory
MIN_SIZE_RATIO = 8  # of a segment to the next. Each segment adds about 2 ms to a search.


class _Part(NamedTuple):
    """The segment of rows `start:end`."""

    start: int
    end: int
    file: SegmentFile


class InvertedFile:
    """The segments of `snapshot`. Any reader or writer that finds one missing or damaged builds it."""

    def __init__(self, catalogue: Catalogue, method: Method, method_id: int, snapshot: Snapshot) -> None:
        assert isinstance(method, InvertedFileRetriever)
        self._catalogue, self._method, self._method_id = catalogue, method, method_id
        self._files = ArrayFiles(catalogue, method_id)
        self._generation, self._item_ids = snapshot.manifest.generation, snapshot.ids
        self._parts: list[_Part] = []

    def load_segments(self, words: np.ndarray) -> Sequence[Segment]:
        """Return the segments, with the lists of `words` verified."""
        if not self._is_complete(parts := self._parts):
            parts = self._parts = self._open_parts()
        if not (self._is_complete(parts) and all(part.file.verify_lists(words) for part in parts)):
            parts = self.synchronize_segments(ignore_progress, words)
        return [part.file.segment for part in parts]

    def synchronize_segments(self, progress: Progress, words: np.ndarray | None = None) -> list[_Part]:
        """Build the missing segments and those whose lists of `words` are damaged, and merge small ones."""
        self._parts = []  # Unmap the files, or Windows cannot delete them.
        with self._files.create_lock():
            parts = self._open_parts(progress)
            if words is not None:
                parts = [
                    part if part.file.verify_lists(words) else self._rebuild_part(part) for part in parts
                ]
            sizes, first = [part.end - part.start for part in parts], len(parts) - 1
            while first and sizes[first - 1] < max(MIN_SIZE_RATIO * sum(sizes[first:]), BATCH_ITEM_COUNT):
                first -= 1
            parts[first:] = [self._merge_parts(parts[first:])]
            self._delete_replaced(parts)
        self._parts = parts
        return parts

    def _is_complete(self, parts: Sequence[_Part]) -> bool:
        row_count = sum(part.end - part.start for part in parts if part.file.is_unchanged())
        return row_count == len(self._item_ids)

    def _list_files(self) -> list[tuple[int, int, int, Path]]:
        """List the start, end, serial number and path of each file, sorted."""
        paths = layout.list_matching_files(self._files.directory, layout.SEGMENT_FILE)
        own_paths = (path for path in paths if path.name.startswith(self._generation))
        return sorted((*map(int, path.name.split("-")[1:4]), path) for path in own_paths)  # type: ignore[misc]

    def _open_parts(self, build_progress: Progress | None = None) -> list[_Part]:
        """Open the longest valid segment at each row. With `build_progress`, also build the missing ones."""
        files = [file for file in self._list_files() if file[0] < file[1] <= len(self._item_ids)]
        parts: list[_Part] = []
        while (start := parts[-1].end if parts else 0) < len(self._item_ids):
            candidates = (
                self._open_part(start, end, path) for first, end, _, path in files[::-1] if first == start
            )
            if part := next(filter(None, candidates), None):
                parts.append(part)
            elif build_progress:
                end = min((first for first, *_ in files if first > start), default=len(self._item_ids))
                parts.append(self._build_part(start, end, build_progress))
            else:
                break
        return parts

    def _open_part(self, start: int, end: int, path: Path) -> _Part | None:
        try:
            return _Part(start, end, SegmentFile(path, self._compute_source_digest(start, end)))
        except DamagedSegment:
            return None

    def _compute_source_digest(self, start: int, end: int) -> str:
        """Identify the items. After a power cut, other contents may get the ids of uncommitted ones."""
        query = "SELECT hex(hash) FROM items i JOIN contents c ON c.id = i.content WHERE i.id = ?"
        last_hash = self._catalogue.db.execute(query, [int(self._item_ids[end - 1])]).fetchone()
        return f"{start} {xxhash.xxh3_64_hexdigest(self._item_ids[start:end].data)} {last_hash}"

    def _rebuild_part(self, part: _Part) -> _Part:
        log.warning("Rebuilding %s, which is damaged.", part.file.path)
        return self._build_part(part.start, part.end, ignore_progress)

    def _build_part(self, start: int, end: int, progress: Progress) -> _Part:
        """Build a segment from descriptors, by an external merge sort."""
        if end - start <= BATCH_ITEM_COUNT:
            stored = read_descriptors(self._catalogue.db, self._method_id, self._item_ids[start:end].tolist())
            segment = self._method.build_segment([self._method.unpack(data) for data in stored], start)
            progress("Arranging", end, len(self._item_ids))
            return self._write_part(start, end, [segment])
        step = max(BATCH_ITEM_COUNT, -(-(end - start) // MAX_MERGED_SEGMENTS))
        bounds = itertools.pairwise([*range(start, end, step), end])
        part = self._merge_parts([self._build_part(*bound, progress) for bound in bounds])
        self._delete_replaced([part])
        return part

    def _merge_parts(self, parts: Sequence[_Part]) -> _Part:
        if len(parts) == 1:
            return parts[0]
        segments = [
            (part if part.file.verify_lists() else self._rebuild_part(part)).file.segment for part in parts
        ]
        return self._write_part(parts[0].start, parts[-1].end, segments)

    def _write_part(self, start: int, end: int, segments: Sequence[Segment]) -> _Part:
        """The serial number gives a damaged file's replacement another name, since that may be mapped."""
        serial = 1 + max((file[2] for file in self._list_files()), default=0)
        draft_path = self._files.directory / f"{self._generation}-draft"
        with layout.open_index_file(self._catalogue.directory, draft_path, "w+b") as file:
            write_segment_file(file, segments, self._compute_source_digest(start, end))
        path = draft_path.replace(draft_path.with_name(f"{self._generation}-{start}-{end}-{serial}-segment"))
        if (part := self._open_part(start, end, path)) is None:
            raise LookalikeError(f"{path} could not be read back; check the disk")
        return part

    def _delete_replaced(self, parts: Sequence[_Part]) -> None:
        """Delete the other files within the rows of `parts`."""
        used_paths = {part.file.path for part in parts}
        for start, end, _, path in self._list_files():
            if parts[0].start <= start and end <= parts[-1].end and path not in used_paths:
                layout.delete_file(path)
