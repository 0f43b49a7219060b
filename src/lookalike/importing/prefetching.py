"""Read sources into the page cache ahead of their copies, so that their device is never idle."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lookalike.cleanup import disk
from lookalike.cleanup.disk import Refusal

CHUNK_BYTES = 2**22
MAX_BACKGROUND_BYTES = 10**9  # More might leave the page cache before it is copied.


def prefetch_file(path: Path) -> None:
    """Ask the system to read the start of `path`, without waiting for it."""
    if sys.platform == "linux":
        with contextlib.suppress(Refusal), disk.open_regular_file(path, "it") as file:
            os.posix_fadvise(file.fileno(), 0, CHUNK_BYTES, os.POSIX_FADV_WILLNEED)


@contextlib.contextmanager
def read_in_background(paths: Iterable[str]) -> Iterator[None]:
    """Read `paths` in order on another thread, until the block ends."""
    has_ended = threading.Event()

    def read_files() -> None:
        buffer, byte_count = bytearray(CHUNK_BYTES), 0
        for path in paths:
            with contextlib.suppress(Refusal), disk.open_regular_file(Path(path), "it") as file:
                while chunk_size := file.readinto(buffer):
                    if has_ended.is_set() or (byte_count := byte_count + chunk_size) > MAX_BACKGROUND_BYTES:
                        return

    with ThreadPoolExecutor(1) as thread:
        thread.submit(read_files)
        try:
            yield
        finally:
            has_ended.set()
