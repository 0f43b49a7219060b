"""The file of one segment of an inverted file: immutable, memory-mapped, and checksummed by block.

It holds each column, then a compressed footer, then the footer's length. The footer has the length of each
word's list and a checksum of each block. A search verifies only the blocks that it reads, once per process.
"""

import io
import zipfile
from collections.abc import Sequence
from compression import zstd
from pathlib import Path
from typing import IO

import numpy as np
import xxhash

from lookalike.ranking.segments import Segment, iter_merged_column, merge_offsets

VERSION = 1  # Increment it when the layout changes. Segments are then rebuilt.
BLOCK_SIZE = 16384  # bytes; hashing one takes several times as long as the call does
_LENGTH_SIZE = 8  # bytes


class DamagedSegment(Exception):
    """A segment's file is missing, corrupt, or derived from other items."""


def write_segment_file(file: IO[bytes], segments: Sequence[Segment], source_digest: str) -> None:
    """Write the merge of `segments` to the empty `file`, which must be readable too."""
    for column_index in range(len(segments[0].columns)):
        for chunk in iter_merged_column(segments, column_index):
            file.write(np.ascontiguousarray(chunk).view(np.uint8).data)
        file.write(bytes(-file.tell() % BLOCK_SIZE))
    file.seek(0)
    checksums = [xxhash.xxh3_64_intdigest(block) for block in iter(lambda: file.read(BLOCK_SIZE), b"")]
    np.savez(
        footer := io.BytesIO(),
        *(column[:0] for column in segments[0].columns),  # for their dtypes
        lengths=np.diff(merge_offsets(segments)).astype(np.uint32),
        checksums=np.array(checksums, np.uint64),
        source=f"{VERSION} {source_digest}",
        allow_pickle=False,
    )
    footer_size = file.write(zstd.compress(footer.getvalue(), 1))
    file.write(footer_size.to_bytes(_LENGTH_SIZE))


class SegmentFile:
    """A mapped segment. Threads may share it."""

    def __init__(self, path: Path, source_digest: str) -> None:
        self.path = path
        try:
            self._signature = self._read_signature()
            self._bytes = data = np.asarray(np.memmap(path, np.uint8, "r"))
            footer_size = int.from_bytes(data[-_LENGTH_SIZE:].tobytes())
            compressed = data[-_LENGTH_SIZE - footer_size : -_LENGTH_SIZE]
            footer = dict(np.load(io.BytesIO(zstd.decompress(compressed.data))))  # It verifies CRCs.
            self._checksums, lengths = footer.pop("checksums"), footer.pop("lengths")
            data_size = len(data) - footer_size - _LENGTH_SIZE
            if (footer.pop("source"), len(self._checksums) * BLOCK_SIZE) != (
                f"{VERSION} {source_digest}",
                data_size,
            ):
                raise DamagedSegment(path)
        except (
            OSError,
            ValueError,
            KeyError,
            EOFError,
            RuntimeError,
            zstd.ZstdError,
            zipfile.BadZipFile,
        ) as error:
            raise DamagedSegment(path) from error
        offsets = np.concatenate([[0], lengths.cumsum(dtype=np.int64)])
        self._column_starts, columns, start = [], [], 0
        for empty_column in footer.values():
            size = int(offsets[-1]) * empty_column.itemsize
            self._column_starts.append(start)
            columns.append(data[start : start + size].view(empty_column.dtype))
            start += size + -size % BLOCK_SIZE
        self.segment = Segment(offsets, tuple(columns))
        self._is_block_unverified = np.ones(len(self._checksums), bool)

    def _read_signature(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def is_unchanged(self) -> bool:
        """Whether the mapped memory is safe to read. Reading past the end of a truncated file would crash."""
        try:
            return self._read_signature() == self._signature
        except OSError:
            return False

    def verify_lists(self, words: np.ndarray | None = None) -> bool:
        """Return whether the lists of `words`, by default of all words, have their checksums."""
        if not self._is_block_unverified.any():
            return True
        is_selected = self._is_block_unverified & (words is None or self._select_blocks(words))
        blocks, data = np.flatnonzero(is_selected), self._bytes.data
        starts = (blocks * BLOCK_SIZE).tolist()
        checksums = [xxhash.xxh3_64_intdigest(data[start : start + BLOCK_SIZE]) for start in starts]
        if checksums != self._checksums[blocks].tolist():
            return False
        self._is_block_unverified[blocks] = False
        return True

    def _select_blocks(self, words: np.ndarray) -> np.ndarray:
        """Return a mask of the blocks that overlap the lists of `words`."""
        offsets, columns = self.segment
        starts, ends = offsets[:-1][words].ravel(), offsets[1:][words].ravel()
        changes = np.zeros(len(self._checksums) + 1, np.int64)  # in the number of lists that overlap a block
        for column_start, column in zip(self._column_starts, columns, strict=True):
            first_blocks = (column_start + starts * column.itemsize) // BLOCK_SIZE
            end_blocks = (column_start + ends * column.itemsize + BLOCK_SIZE - 1) // BLOCK_SIZE
            changes += np.bincount(first_blocks, minlength=len(changes))
            changes -= np.bincount(end_blocks, minlength=len(changes))
        return changes.cumsum()[:-1] > 0
