"""Create reflinks and hard links, and find out which of them a file system has."""

import contextlib
import ctypes
import os
import sys
from pathlib import Path

from lookalike.cleanup import disk
from lookalike.store.operations import LinkType

LINK_NOTES: dict[LinkType, str] = {
    "reflink": "Reflinked files share their storage but stay independent: editing one never changes another.",
    "hard_link": (
        "Hard-linked paths are one file with one modification time: an edit in place changes all of them,"
        " and undoing the link cannot revert the edit."
    ),
}
_FICLONE = 0x40049409
_FILE_SYSTEMS_WITHOUT_LINKS = {"vfat", "msdos", "fat", "fat32", "exfat"}


def detect_link_type(path: Path) -> LinkType | None:
    """Return the best link on the volume of the file `path`, or None if it has none. It changes nothing."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # The probe is a file without a name.
            _clone_into(path, os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o600))
            return "reflink"
    import psutil

    mounts = [each for each in psutil.disk_partitions(all=True) if path.is_relative_to(each.mountpoint)]
    file_system = max(mounts[::-1], key=lambda each: len(each.mountpoint)).fstype.lower() if mounts else ""
    if sys.platform == "darwin" and file_system == "apfs":
        return "reflink"
    return None if file_system in _FILE_SYSTEMS_WITHOUT_LINKS else "hard_link"


def create_link(link_type: LinkType, source: Path, target: Path) -> None:
    """Create `target`, which must not exist. Another type of link is never a fallback."""
    if link_type == "hard_link":
        os.link(source, target)
    elif sys.platform == "darwin":
        if ctypes.CDLL(None, use_errno=True).clonefile(os.fsencode(source), os.fsencode(target), 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    else:
        _clone_into(source, disk.create_file(target))


def _clone_into(source: Path, descriptor: int) -> None:
    """Share the blocks of `source` with the empty file `descriptor`, and close that."""
    with open(descriptor, "wb", buffering=0) as writer, open(source, "rb", buffering=0) as reader:
        if sys.platform != "linux":
            raise disk.Refusal("this system has no reflinks")
        import fcntl

        fcntl.ioctl(writer, _FICLONE, reader.fileno())
