"""The file system operations of a cleanup. Each is safe to interrupt."""

import contextlib
import errno
import functools
import io
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from lookalike.images.files import compute_content_hash, is_cloud_placeholder

WRITEBACK_SECONDS = 300  # Windows flushes its file cache within seconds, so an older file is on disk.
COMPARED_CHUNK_BYTES = 2**20
SYNC_THREAD_COUNT = 4  # The system merges concurrent flushes.

_FSYNC_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.EROFS, errno.EBADF)


class Refusal(Exception):
    """A file must not be moved or deleted. The message is the reason, for the user."""


class FileSignature(NamedTuple):
    """The stat fields that change when a file is replaced or modified, but not when it is renamed."""

    device: int
    inode: int
    size: int
    mtime: int

    def is_same_file(self, other: FileSignature) -> bool:
        """Return whether both may be one file. Some network file systems report inode 0 for every file."""
        return self.inode != 0 and (self.device, self.inode) == (other.device, other.inode)


@contextlib.contextmanager
def open_regular_file(path: Path, role: str) -> Iterator[io.FileIO]:
    """Open `path` for reading. Any failure raises a `Refusal` that calls the file `role`."""
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            raise Refusal(f"{role} is a link")
        if not stat.S_ISREG(status.st_mode):  # Opening a pipe would block.
            raise Refusal(f"{role} is no longer a regular file")
        if is_cloud_placeholder(path.name, status):  # Opening it would download it.
            raise Refusal(f"{role} is a cloud placeholder")
        with io.FileIO(path) as file:
            yield file
    except FileNotFoundError, NotADirectoryError:
        raise Refusal(f"{role} is gone") from None
    except OSError as error:
        raise Refusal(f"{role} cannot be read ({error.strerror})") from None


def _stat_open_file(file: io.FileIO) -> FileSignature:
    status = os.fstat(file.fileno())
    return FileSignature(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)


def read_signature(path: Path, role: str) -> FileSignature:
    """Stat a regular file. It is opened, which makes a network file system bypass its attribute cache."""
    with open_regular_file(path, role) as file:
        return _stat_open_file(file)


def hash_file(path: Path, role: str) -> bytes:
    """Return the content hash of `path`, or of its target if it is a symbolic link."""
    with open_regular_file(path.resolve() if os.path.islink(path) else path, role) as file:
        return compute_content_hash(file)


def verify_hash(path: Path, expected_hash: bytes, role: str) -> FileSignature:
    """Read all of `path`, and raise `Refusal` unless it has `expected_hash` and did not change."""
    with open_regular_file(path, role) as file:
        before, actual_hash = _stat_open_file(file), compute_content_hash(file)
    if actual_hash != expected_hash or read_signature(path, role) != before:
        raise Refusal(f"{role} has changed")
    return before


def have_equal_bytes(first: Path, second: Path) -> bool:
    with open(first, "rb") as first_file, open(second, "rb") as second_file:
        while (chunk := first_file.read(COMPARED_CHUNK_BYTES)) == second_file.read(COMPARED_CHUNK_BYTES):
            if not chunk:
                return True
    return False


def create_file(path: Path, mode: int = 0o600) -> int:
    """Return a descriptor for writing to a new file, or raise `FileExistsError`."""
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), mode)


class FileChecker:
    """Checks files whose paths contain no link. Results are cached by directory, so use one per batch."""

    def __init__(self) -> None:
        self._is_real_path = functools.cache(lambda directory: os.path.realpath(directory) == directory)

    def read_signature(self, path: Path, role: str) -> FileSignature:
        self._refuse_links(path, role)
        return read_signature(path, role)

    def verify_hash(self, path: Path, expected_hash: bytes, role: str) -> FileSignature:
        self._refuse_links(path, role)
        return verify_hash(path, expected_hash, role)

    def _refuse_links(self, path: Path, role: str) -> None:
        if not self._is_real_path(os.path.dirname(path)):
            raise Refusal(f"{role} is a link, or is in a linked directory")


def list_missing_directories(path: Path) -> list[str]:
    """Return the ancestors of `path` that do not exist, outermost first. `os.makedirs` would recurse."""
    missing: list[str] = []
    directory = os.path.dirname(path)
    while not os.path.isdir(directory) and directory not in missing[-1:]:  # The root is its own parent.
        missing.append(directory)
        directory = os.path.dirname(directory)
    return missing[::-1]


def move_file(source: Path, target: Path) -> None:
    """Rename `source`, or raise `FileExistsError`. Nothing is copied, so times and attributes are preserved.

    A rename overwrites, and FAT and many shares have no hard links to avoid that. So `target` is first
    reserved with an empty file, which the rename replaces. Recovery removes one that a kill leaves behind.
    """
    os.close(create_file(target))
    try:
        os.replace(source, target)
    except OSError:
        delete_if_empty(target)
        raise


def delete_file(path: Path) -> None:
    if sys.platform == "win32":  # Windows does not delete a read-only file.
        os.chmod(path, stat.S_IWRITE)
    os.unlink(path)


def delete_if_empty(path: Path) -> None:
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size == 0:
            os.unlink(path)


def sync_descriptor(descriptor: int, flush_drive: bool = True) -> None:
    """Flush an open file or directory to the storage device, if its file system supports that.

    On macOS, the data stops at the drive's own cache until any call with `flush_drive` on that drive.
    """
    if sys.platform == "darwin" and flush_drive:
        import fcntl

        with contextlib.suppress(OSError):  # Network file systems only have fsync.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _FSYNC_UNSUPPORTED:
            raise


def _sync_path(path: Path | str, flags: int, flush_drive: bool = True) -> None:
    descriptor = os.open(path, flags)
    try:
        sync_descriptor(descriptor, flush_drive)
    finally:
        os.close(descriptor)


def sync_file(path: Path | str, flush_drive: bool = True) -> None:
    """Flush the contents of `path` to the storage device, or raise `OSError`."""
    if sys.platform != "win32":
        _sync_path(path, os.O_RDONLY, flush_drive)
        return
    # FlushFileBuffers needs a handle with write access.
    status = os.stat(path)
    try:
        with contextlib.ExitStack() as stack:
            if not status.st_mode & stat.S_IWRITE and not _is_written_back(status):
                os.chmod(path, stat.S_IWRITE)
                stack.callback(os.chmod, path, stat.S_IREAD)
            _sync_path(path, os.O_RDWR | os.O_BINARY)  # In text mode, opening deletes a final Ctrl-Z byte.
    except PermissionError:  # It is read-only, or another program has it open.
        if not _is_written_back(status):
            raise


def _is_written_back(status: os.stat_result) -> bool:
    return time.time() - max(status.st_mtime, getattr(status, "st_birthtime", 0)) > WRITEBACK_SECONDS


def sync_files[P: (Path, str)](paths: Iterable[P]) -> dict[P, OSError]:
    """Flush `paths` together, which is much faster than one at a time. Return the errors."""
    errors: dict[P, OSError] = {}
    paths_by_drive: dict[int, list[P]] = {}

    def sync_path(path: P) -> None:
        try:
            sync_file(path, flush_drive=False)
            if sys.platform == "darwin":
                paths_by_drive.setdefault(os.stat(path).st_dev, []).append(path)
        except OSError as error:
            errors[path] = error

    with ThreadPoolExecutor(SYNC_THREAD_COUNT) as threads:
        list(threads.map(sync_path, paths))
    for drive_paths in paths_by_drive.values():
        try:
            sync_file(drive_paths[0])
        except OSError as error:
            errors |= dict.fromkeys(drive_paths, error)
    return errors


def sync_directories(directories: Iterable[str]) -> None:
    """Flush the entries of `directories`, skipping those that cannot be opened, as all are on Windows."""
    for error in sync_files(directories).values() if sys.platform != "win32" else ():
        if not isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError):
            raise error


def collect_ancestors(path: Path, seen: set[str]) -> list[str]:
    """Return the ancestors of `path` below the nearest one in `seen`, and add them to `seen`."""
    ancestors, directory = [], os.path.dirname(path)
    while directory not in seen:
        seen.add(directory)
        ancestors.append(directory)
        directory = os.path.dirname(directory)
    return ancestors


def describe_error(error: Refusal | OSError) -> str:
    """Return the reason to report for a file that `error` left unprocessed."""
    return str(error) if isinstance(error, Refusal) else f"the system refused ({error.strerror})"
