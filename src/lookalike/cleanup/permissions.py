"""Read who may access a file, and give a new file the permissions and extended attributes of another."""

import contextlib
import ctypes
import errno
import os
import stat
import struct
import sys
from pathlib import Path
from typing import NamedTuple

from lookalike.matching.extended_attributes import read_attributes


class Access(NamedTuple):
    """Equal for two files that the same users may read and write. `acl` is empty if there is none."""

    mode: int
    user_id: int
    group_id: int
    acl: bytes


def read_access(path: Path | str) -> Access:
    status = os.stat(path)
    return Access(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, _read_acl(os.fspath(path)))


def can_recreate(access: Access) -> bool:
    """Return whether this process may create a file with the owner and the group in `access`."""
    if sys.platform == "win32" or os.geteuid() == 0:
        return True
    return access.user_id == os.geteuid() and access.group_id in (os.getegid(), *os.getgroups())


def copy_metadata(source: Path, target: Path) -> None:
    """Give `target` the `Access` and the extended attributes of `source`, or raise `OSError`."""
    expected, actual = read_access(source), read_access(target)
    copy_attributes(source, target)
    if sys.platform != "win32" and expected[1:3] != actual[1:3]:
        os.chown(target, expected.user_id, expected.group_id)
    if expected.acl != actual.acl:
        _copy_acl(os.fspath(source), os.fspath(target))
    os.chmod(target, expected.mode)
    if read_access(target) != expected:
        raise OSError(errno.EPERM, "its permissions cannot be reproduced")


if sys.platform == "win32":
    _OWNER, _DACL = 1, 4  # SECURITY_INFORMATION
    _advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)

    def _read_descriptor(path: str) -> bytes:
        """Return a self-relative SECURITY_DESCRIPTOR."""
        size = ctypes.c_ulong()
        _advapi32.GetFileSecurityW(path, _OWNER | _DACL, None, 0, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        if not _advapi32.GetFileSecurityW(path, _OWNER | _DACL, buffer, size, ctypes.byref(size)):
            raise ctypes.WinError(ctypes.get_last_error())
        return buffer.raw

    def _read_acl(path: str) -> bytes:
        """Return the owner's SID and the DACL, without the flags that only record inheritance."""
        data = _read_descriptor(path)
        owner, dacl = struct.unpack_from("<4xI8xI", data)
        sid = data[owner : owner + 8 + 4 * data[owner + 1]] if owner else b""
        return sid + (data[dacl : dacl + struct.unpack_from("<H", data, dacl + 2)[0]] if dacl else b"")

    def _copy_acl(source: str, target: str) -> None:
        for part in (_OWNER, _DACL):  # The caller verifies the result.
            _advapi32.SetFileSecurityW(target, part, _read_descriptor(source))

    def copy_attributes(source: Path, target: Path) -> None:
        import shutil

        for name, _ in read_attributes(source):  # Those in an AppleDouble file are not streams.
            with (
                contextlib.suppress(FileNotFoundError),
                open(f"{source}:{name}", "rb") as reader,
                open(f"{target}:{name}", "wb") as writer,
            ):
                shutil.copyfileobj(reader, writer)

elif sys.platform == "darwin":
    _ACL_TYPE_EXTENDED, _COPYFILE_ACL, _COPYFILE_XATTR = 0x100, 1, 4
    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.acl_get_file.restype = _libc.acl_to_text.restype = ctypes.c_void_p

    def _read_acl(path: str) -> bytes:
        if not (acl := _libc.acl_get_file(os.fsencode(path), _ACL_TYPE_EXTENDED)):
            return b""
        text = _libc.acl_to_text(ctypes.c_void_p(acl), None)
        result = ctypes.string_at(text) if text else b"unreadable: " + os.fsencode(path)
        for pointer in filter(None, (text, acl)):
            _libc.acl_free(ctypes.c_void_p(pointer))
        return result

    def _call_copyfile(source: Path | str, target: Path | str, flags: int) -> None:
        if _libc.copyfile(os.fsencode(source), os.fsencode(target), None, flags) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def _copy_acl(source: str, target: str) -> None:
        _call_copyfile(source, target, _COPYFILE_ACL)

    def copy_attributes(source: Path, target: Path) -> None:
        if read_attributes(source):
            _call_copyfile(source, target, _COPYFILE_XATTR)

else:
    _ACL_NAMES = ("system.posix_acl_access", "system.nfs4_acl", "security.selinux", "security.NTACL")

    def _read_acl_attributes(path: str) -> dict[str, bytes]:
        try:
            return {
                name: os.getxattr(path, name) for name in sorted(os.listxattr(path)) if name in _ACL_NAMES
            }
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOSYS):
                raise
            return {}

    def _read_acl(path: str) -> bytes:
        return b"".join(_read_acl_attributes(path).values())

    def _copy_acl(source: str, target: str) -> None:
        attributes = _read_acl_attributes(source)
        for name in _read_acl_attributes(target).keys() - attributes.keys():  # inherited from the directory
            os.removexattr(target, name)
        for name, value in attributes.items():
            os.setxattr(target, name, value)

    def copy_attributes(source: Path, target: Path) -> None:
        for name, _ in read_attributes(source):
            if name.startswith("user."):  # The others are in an AppleDouble file.
                os.setxattr(target, name, os.getxattr(source, name))
