"""Read files safely, and compute the content hash that identifies their bytes."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

import xxhash

from lookalike.errors import UnreadableImage
from lookalike.heartbeat import send_heartbeat
from lookalike.images.formats import MAX_FILE_BYTES

type AnyPath = str | bytes | os.PathLike[str]

CHUNK_BYTES = 2**16
_MACOS_PLACEHOLDER_FLAG = 0x40000000  # SF_DATALESS
_WINDOWS_PLACEHOLDER_ATTRIBUTES = 0x441000  # FILE_ATTRIBUTE_OFFLINE, RECALL_ON_OPEN and RECALL_ON_DATA_ACCESS


def read_file(path: AnyPath, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """Return the bytes of a regular file of at most `max_bytes`, or raise `UnreadableImage`."""
    with open_file(os.fsdecode(path), max_bytes) as file:
        return file.readall()


def hash_file(path: AnyPath) -> bytes:
    """Return the content hash of a regular file of any size, or raise `UnreadableImage`."""
    with open_file(os.fsdecode(path)) as file:
        return compute_content_hash(file)


def compute_content_hash(source: bytes | io.FileIO) -> bytes:
    """Return the 128-bit XXH3 digest of `source`. An open file is streamed from its current position."""
    if isinstance(source, bytes):
        return xxhash.xxh3_128_digest(source)
    hasher = xxhash.xxh3_128()
    while chunk := source.read(CHUNK_BYTES):
        hasher.update(chunk)
        send_heartbeat()
    return hasher.digest()


@contextmanager
def open_file(name: str, max_bytes: int | None = None) -> Iterator[io.FileIO]:
    """Open a file for reading. A pipe would block and a cloud placeholder would download, so both raise."""
    try:
        try:
            status = os.stat(name)
        except ValueError:  # The name contains a null character.
            raise FileNotFoundError from None
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableImage(name, "not a regular file", is_permanent=False)
        if is_cloud_placeholder(name, status):
            raise UnreadableImage(name, "cloud placeholder", "not downloaded", is_permanent=False)
        if max_bytes is not None and status.st_size > max_bytes:
            raise UnreadableImage(name, "too large", f"the limit is {max_bytes:,} bytes")
        with open(name, "rb", buffering=0) as file:
            yield file
    except FileNotFoundError:
        reason = "broken link" if os.path.islink(name) else "not found"
        raise UnreadableImage(name, reason, is_permanent=False) from None
    except OSError as error:
        raise UnreadableImage(name, "unreadable", error.strerror or "", is_permanent=False) from None


def is_cloud_placeholder(name: str, status: os.stat_result) -> bool:
    """Whether the file's data is stored by a cloud service, so that opening it would start a download."""
    return bool(
        getattr(status, "st_flags", 0) & _MACOS_PLACEHOLDER_FLAG
        or getattr(status, "st_file_attributes", 0) & _WINDOWS_PLACEHOLDER_ATTRIBUTES
        or name.endswith(".icloud")
    )


def is_hidden(status: os.stat_result) -> bool:
    """Whether the hidden attribute of Windows or macOS is set, as on `AppData` and `~/Library`."""
    return bool(
        getattr(status, "st_flags", 0) & stat.UF_HIDDEN
        or getattr(status, "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN
    )
