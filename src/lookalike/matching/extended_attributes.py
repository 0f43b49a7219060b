"""A file's extended attributes, resource fork and NTFS streams, native or in an AppleDouble file."""

import ctypes
import errno
import functools
import hashlib
import os
import re
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from lookalike.errors import UnreadableImage
from lookalike.images.files import is_cloud_placeholder, read_file

# Attributes that a system, browser or sync client adds by itself. Linux and Samba prefix the names.
_AUTOMATIC = re.compile(
    r"""(security|system|trusted|btrfs|bcachefs|bcachefs_effective|ceph|lustre)\..*
    | (user\.)?(DosStream\.|org\.netatalk\.)?(
        com\.apple\.(quarantine|provenance|macl|rootless|decmpfs|cscachefs|lastuseddate.*|fileprovider\..*)
        | com\.apple\.metadata.kMD(Item(WhereFroms|DownloadedDate|IsScreenCapture|ScreenCapture.*)|Label_.*)
        | com\.dropbox\.(attrs|attributes) | com\.google\.drivefs\..* | xdg\.(origin|referrer)\.url
        | Zone\.Identifier | SmartScreen | encryptable | DOSATTRIB | SAMBA_PAI | cifs\..* | smb3\..*
    )(:\$DATA)?""",
    re.VERBOSE,
)

# AppleDouble (RFC 1740) as macOS writes it: entry 9 is the Finder info, followed by the attribute table.
_APPLE_DOUBLE_HEADER = struct.Struct(">8s16xH6I32s2x")  # magic, entry count, two entries, Finder info
_ATTRIBUTE_HEADER = struct.Struct(">4s30xH")  # magic, attribute count
_ATTRIBUTE_ENTRY = struct.Struct(">IIxxB")  # offset, length, name length. The name follows
_EMPTY_FORK = re.compile(rb"(.{16}This resource fork intentionally left blank.{227})?", re.DOTALL)


def read_attributes(path: Path) -> frozenset[tuple[str, bytes]]:
    """Return the name and digest of each attribute of `path`, except automatic ones. Raises `OSError`."""
    if is_cloud_placeholder(path.name, os.stat(path)):  # Reading a stream would download the file.
        raise OSError(errno.EAGAIN, "cloud placeholder")
    try:
        names = list(filter(_is_user_data, _list_names(path)))
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
        names = []
    attributes = [(name, _hash_value(path, name)) for name in names]
    if os.path.isfile(apple_double := path.with_name(f"._{path.name}")):
        values = _read_apple_double(apple_double).items()
        attributes += [
            (name, hashlib.sha256(value).digest()) for name, value in values if _is_user_data(name)
        ]
    return frozenset(attributes)


def find_missing_attributes(path: Path, kept_path: Path) -> list[str]:
    """Return the names of the attributes of `path` that `kept_path` lacks or has with another value."""
    attributes = read_attributes(path)
    return sorted(name for name, _ in attributes - read_attributes(kept_path)) if attributes else []


def _is_user_data(name: str) -> bool:
    return not _AUTOMATIC.fullmatch(name)


def _read_apple_double(path: Path) -> dict[str, bytes]:
    """Return the attributes in an AppleDouble file. A file with another layout counts as one attribute."""
    try:
        data = read_file(path)
        return _parse_apple_double(data)
    except UnreadableImage as error:
        raise OSError(errno.EIO, f"{path.name}: {error.reason}") from None
    except struct.error, ValueError:
        return {"AppleDouble data": data}


def _parse_apple_double(data: bytes) -> dict[str, bytes]:
    magic, count, *entries, finder_info = _APPLE_DOUBLE_HEADER.unpack_from(data)
    table_magic, attribute_count = _ATTRIBUTE_HEADER.unpack_from(data, _APPLE_DOUBLE_HEADER.size)
    if (magic, count, entries[::3], table_magic) != (b"\0\5\x16\7\0\2\0\0", 2, [9, 2], b"ATTR"):
        raise ValueError("unknown AppleDouble layout")
    attributes = {"com.apple.FinderInfo": finder_info} if any(finder_info) else {}
    if not _EMPTY_FORK.fullmatch(fork := data[entries[4] : entries[4] + entries[5]]):
        attributes["com.apple.ResourceFork"] = fork
    offset = _APPLE_DOUBLE_HEADER.size + _ATTRIBUTE_HEADER.size
    for _ in range(attribute_count):
        start, length, name_length = _ATTRIBUTE_ENTRY.unpack_from(data, offset)
        end = offset + _ATTRIBUTE_ENTRY.size + name_length
        attributes[data[end - name_length : end - 1].decode()] = data[start : start + length]
        offset = end + -end % 4
    return attributes


if sys.platform == "win32":
    _NO_MORE_STREAMS = (1, 38, 50, 87)  # ERROR_HANDLE_EOF, and the errors of file systems without streams

    class _StreamData(ctypes.Structure):
        """WIN32_FIND_STREAM_DATA. `name` has the form `:NAME:$DATA`."""

        _fields_ = (("size", ctypes.c_longlong), ("name", ctypes.c_wchar * 296))

    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel32.FindFirstStreamW.restype = ctypes.c_void_p

    def _list_names(path: Path) -> Iterator[str]:
        stream = _StreamData()
        handle = ctypes.c_void_p(_kernel32.FindFirstStreamW(os.fspath(path), 0, ctypes.byref(stream), 0))
        names = []
        if handle.value != ctypes.c_void_p(-1).value:
            names.append(stream.name)
            while _kernel32.FindNextStreamW(handle, ctypes.byref(stream)):
                names.append(stream.name)
        error_code = ctypes.get_last_error()
        if names:
            _kernel32.FindClose(handle)
        if error_code not in _NO_MORE_STREAMS:
            raise ctypes.WinError(error_code)
        return (name.split(":")[1] for name in names if name != "::$DATA")

    def _hash_value(path: Path, name: str) -> bytes:
        with open(f"{path}:{name}", "rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()

elif sys.platform == "darwin":  # where Python has no os.getxattr
    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.listxattr.restype = _libc.getxattr.restype = ctypes.c_ssize_t

    def _read_buffer(function: Callable[..., int], *options: int) -> bytes:
        """Call `function(buffer, size, *options)` for the size, and again for the contents."""
        if (size := function(None, ctypes.c_size_t(0), *options)) > 0:
            buffer = ctypes.create_string_buffer(size)
            if (size := function(buffer, ctypes.c_size_t(size), *options)) > 0:
                return buffer.raw[:size]
        if size < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return b""

    def _list_names(path: Path) -> Iterator[str]:
        names = _read_buffer(functools.partial(_libc.listxattr, os.fsencode(path)), 0)
        return map(os.fsdecode, names.split(b"\0")[:-1])

    def _hash_value(path: Path, name: str) -> bytes:
        getxattr = functools.partial(_libc.getxattr, os.fsencode(path), os.fsencode(name))
        return hashlib.sha256(_read_buffer(getxattr, 0, 0)).digest()

else:

    def _list_names(path: Path) -> Iterator[str]:
        return iter(os.listxattr(path))

    def _hash_value(path: Path, name: str) -> bytes:
        return hashlib.sha256(os.getxattr(path, name)).digest()
