"""Write a batch of copies, read each back from the device, and flush them together.

One thread reads the sources, once and in order, which suits cards and hard disks. Others read the copies back
meanwhile. A flush stalls the whole device, so none is issued until the batch is complete.
"""

import contextlib
import errno
import io
import mmap
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import xxhash

from lookalike.cleanup import disk
from lookalike.cleanup.disk import Refusal
from lookalike.store.operations import Operation

READ_BACK_THREAD_COUNT = 2  # More only contend for the GIL.
BUFFER_BYTES = 2**22

type Result = bytes | Refusal | OSError

_thread_state = threading.local()


def write_copies(batch: Sequence[Operation], write_copy: Callable[[Operation], bytes]) -> list[Result]:
    """Return for each operation the hash of its flushed and verified temporary file, or else the error.

    `write_copy` writes that file, and returns the hash that it must have.
    """
    pending: list[Future[Result] | Result] = []
    with ThreadPoolExecutor(READ_BACK_THREAD_COUNT) as threads:
        for operation in batch:
            try:
                pending.append(threads.submit(_verify_copy, operation.temporary_path, write_copy(operation)))
            except (Refusal, OSError) as error:
                pending.append(error)
                with contextlib.suppress(OSError):  # Smaller files may still fit on a full disk.
                    disk.delete_file(operation.temporary_path)
    results = {
        operation.temporary_path: each.result() if isinstance(each, Future) else each
        for operation, each in zip(batch, pending, strict=True)
    }
    results |= disk.sync_files([path for path, result in results.items() if isinstance(result, bytes)])
    return [*results.values()]


def copy_file(source: Path, target: Path, mode: int = 0o600) -> bytes:
    """Copy the bytes of `source` to the new file `target`, and return their content hash."""
    hasher = xxhash.xxh3_128()
    with open(disk.create_file(target, mode), "wb") as writer:
        if sys.platform == "darwin":  # so that `_verify_copy` reads from the device
            import fcntl

            fcntl.fcntl(writer, fcntl.F_NOCACHE, 1)
        for chunk in _read_chunks(source):
            hasher.update(chunk)
            writer.write(chunk)
    return hasher.digest()


def _read_chunks(path: Path) -> Iterator[memoryview]:
    """A generator, so that an error in writing is not reported as one in reading."""
    buffer = _get_buffer()
    with disk.open_regular_file(path, "it") as file:
        while byte_count := file.readinto(buffer):
            yield buffer[:byte_count]


def _get_buffer() -> memoryview:
    """Return this thread's buffer. It is aligned to a page, as direct I/O requires."""
    if not hasattr(_thread_state, "buffer"):
        _thread_state.buffer = memoryview(mmap.mmap(-1, BUFFER_BYTES))
    buffer: memoryview = _thread_state.buffer
    return buffer


def _verify_copy(path: Path, expected_hash: bytes) -> Result:
    try:
        if _read_back(path) != expected_hash:
            raise Refusal("the copy was read back with other bytes")
    except (Refusal, OSError) as error:
        return error
    return expected_hash


def _read_back(path: Path) -> bytes:
    """Return the content hash of a new file, read from the device except on Windows."""
    with io.FileIO(path) as file:
        if sys.platform == "darwin":
            disk.sync_descriptor(file.fileno(), flush_drive=False)
        elif sys.platform == "linux":
            _evict_pages(file.fileno())
            try:  # Direct I/O takes a third of the time, but not every file system has it.
                with io.FileIO(os.open(path, os.O_RDONLY | os.O_DIRECT)) as direct_file:
                    return _hash_contents(direct_file)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
        return _hash_contents(file)


def _hash_contents(file: io.FileIO) -> bytes:
    """No read starts at the end of the file, since direct I/O may refuse that unaligned offset."""
    hasher, buffer, remaining_bytes = xxhash.xxh3_128(), _get_buffer(), os.fstat(file.fileno()).st_size
    while remaining_bytes > 0 and (byte_count := file.readinto(buffer)):
        hasher.update(buffer[:byte_count])
        remaining_bytes -= byte_count
    return hasher.digest()


if sys.platform == "linux":
    import ctypes

    _WRITE_AND_WAIT = 7  # SYNC_FILE_RANGE_WAIT_BEFORE, WRITE and WAIT_AFTER
    _sync_file_range = ctypes.CDLL(None, use_errno=True).sync_file_range
    _sync_file_range.argtypes = ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint

    def _evict_pages(descriptor: int) -> None:
        """Write a file to the device without a flush, and drop it from the page cache."""
        if _sync_file_range(descriptor, 0, 0, _WRITE_AND_WAIT):
            if (code := ctypes.get_errno()) not in (errno.ENOSYS, errno.EINVAL, errno.EPERM):
                raise OSError(code, os.strerror(code))
            disk.sync_descriptor(descriptor)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
