"""A cache of thumbnails on disk: bounded, private to the user, and safe to delete at any time."""

import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from lookalike.images.formats import DECODER_VERSION
from lookalike.store.layout import THUMBNAIL_FILE, list_matching_files

MAX_CACHE_BYTES = 1_000_000_000
_BLOCK_BYTES = 4096  # the allocation unit of a typical file system
_SUFFIX = f".lookalike-v{DECODER_VERSION}"


class ThumbnailCache:
    """When its size exceeds `limit` bytes, the least recently used quarter is evicted.

    A key is a content hash in hexadecimal, a hyphen and a size. The cache only saves time, so a full or
    read-only disk is no error. Other files in its directory are never touched.
    """

    def __init__(self, directory: Path, limit: int = MAX_CACHE_BYTES) -> None:
        self._directory, self._limit = directory, limit
        self._lock = threading.Lock()
        self._free_bytes = 0  # bytes that can be written before the directory is measured again

    def read_thumbnail(self, key: str) -> bytes | None:
        path = self._directory / f"{key}{_SUFFIX}"
        with suppress(OSError):
            data = path.read_bytes()
            os.utime(path)
            if data.endswith(b"\xff\xd9"):  # JPEG's end marker; a power cut may leave a file without it
                return data
        return None

    def write_thumbnail(self, key: str, data: bytes) -> None:
        with self._lock, suppress(OSError):
            self._directory.mkdir(mode=0o700, exist_ok=True)
            if self._free_bytes < _round_to_blocks(len(data)):
                self._free_bytes = self._limit - self._evict_oldest(self._limit * 3 // 4)
            self._free_bytes -= _round_to_blocks(len(data))
            descriptor, temporary_path = tempfile.mkstemp(_SUFFIX, f"{key}-", self._directory)
            with open(descriptor, "wb") as file:
                file.write(data)
            os.replace(temporary_path, self._directory / f"{key}{_SUFFIX}")

    def _evict_oldest(self, max_bytes: int) -> int:
        """Delete the oldest files until at most `max_bytes` bytes remain. Return the remaining size."""
        statuses = {path: path.stat() for path in list_matching_files(self._directory, THUMBNAIL_FILE)}
        files = sorted((s.st_mtime_ns, _round_to_blocks(s.st_size), path) for path, s in statuses.items())
        total = sum(size for _, size, _ in files)
        for _, size, path in files:
            if total <= max_bytes:
                break
            os.unlink(path)
            total -= size
        return total


def _round_to_blocks(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES
