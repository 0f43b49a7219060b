"""Quarantine directories and their manifests, laid out so that files can be restored by hand.

Pictures/.lookalike-held/README.txt
Pictures/.lookalike-held/2024-06-30_140509_5c1e09ab/2019/IMG_1.jpg     was Pictures/2019/IMG_1.jpg
Pictures/.lookalike-held/2024-06-30_140509_5c1e09ab.jsonl              the manifest: a line for each file
"""

import contextlib
import json
import os
import secrets
import stat
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lookalike.cleanup import disk
from lookalike.images.special_names import QUARANTINE_ROOT
from lookalike.store.journal import get_manifest_path

PRIVATE_DIRECTORY_MODE = 0o700

type ManifestEntry = dict[str, Any]
type Permissions = tuple[int, int, int]  # mode, user id, group id

_README = """\
`lookalike clean` moved these files here, unchanged, because each is a copy of a file that was kept.

`lookalike undo` restores them. `lookalike purge` verifies the kept files, then deletes these.

To restore them by hand: each dated directory mirrors the directory that contains .lookalike-held, so
.lookalike-held/DATE/trip/a.jpg was trip/a.jpg. The manifest DATE.jsonl names the kept file for each.
"""


def list_base_candidates(directory: Path, top: Path | None) -> list[Path]:
    """Return the ancestors of `directory` up to `top` on its own volume, highest first, then `directory`.

    Within a volume a move is a rename, which is atomic.
    """
    candidates, device = [directory], os.stat(directory).st_dev
    for _ in range(len(directory.parts) - len(top.parts) if top else 0):
        if os.stat(candidates[-1].parent).st_dev != device:
            break
        candidates.append(candidates[-1].parent)
    return candidates[::-1]


def create_quarantine(base: Path) -> Path:
    """Create a uniquely named directory that only its owner can enter, as it may receive private files."""
    root = base / QUARANTINE_ROOT
    root.mkdir(exist_ok=True)
    if root.is_symlink() or root.is_junction():
        raise disk.Refusal(f"{root} is a link")
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetFileAttributesW(os.fspath(root), stat.FILE_ATTRIBUTE_HIDDEN)
    with contextlib.suppress(FileExistsError), open(root / "README.txt", "x", encoding="utf-8") as file:
        file.write(_README)
    # On Windows, tempfile.mkdtemp would retry without end where it has no write permission.
    path = root / f"{time.strftime('%Y-%m-%d_%H%M%S')}_{secrets.token_hex(4)}"
    path.mkdir(PRIVATE_DIRECTORY_MODE)
    return path


def append_to_manifest(quarantine: Path, entries: Iterable[ManifestEntry]) -> None:
    manifest = get_manifest_path(quarantine)
    if not manifest.exists():  # Windows ignores the mode, but a renamed file keeps the ACL that it inherited.
        (quarantine / manifest.name).touch(0o600)
        os.replace(quarantine / manifest.name, manifest)
    with open(manifest, "a", encoding="utf-8") as file:
        file.writelines(json.dumps(entry) + "\n" for entry in entries)
        file.flush()
        disk.sync_descriptor(file.fileno())


def read_manifest(quarantine: Path) -> dict[str, ManifestEntry]:
    """Return the entries by relative path. A missing manifest or a malformed line contributes none."""
    entries = {}
    with contextlib.suppress(disk.Refusal), disk.open_regular_file(get_manifest_path(quarantine), "") as file:
        for line in file.readall().splitlines():
            with contextlib.suppress(ValueError, LookupError, TypeError):
                entry = json.loads(line)
                entries[entry["file"]] = entry
    return entries


def read_permissions(directory: Path, base: Path) -> list[Permissions]:
    """Return the permissions of `directory` and of each of its ancestors below `base`, innermost first."""
    permissions, path = [], os.fspath(directory)
    for _ in range(len(directory.parts) - len(base.parts)):
        try:
            status = os.stat(path)
        except OSError:  # The move will fail too, and report it.
            break
        mode = stat.S_IMODE(status.st_mode)
        with contextlib.suppress(OSError):  # With an ACL, the group bits are its mask and not the group's.
            if sys.platform == "linux" and "system.posix_acl_access" in os.listxattr(path):
                mode &= ~0o077
        permissions.append((mode, status.st_uid, status.st_gid))
        path = os.path.dirname(path)
    return permissions


def restore_directories(path: Path, permissions: list[Permissions]) -> None:
    """Recreate the missing ancestors of `path`. One that `permissions` does not describe is private."""
    missing = disk.list_missing_directories(path)
    for level, directory in zip(reversed(range(len(missing))), missing, strict=True):
        if sys.platform == "win32":  # It inherits its parent's ACL; the files keep their own.
            os.mkdir(directory)
            continue
        os.mkdir(directory, PRIVATE_DIRECTORY_MODE)
        with contextlib.suppress(OSError, IndexError):  # With another group, the mode would grant too much.
            mode, user_id, group_id = permissions[level]
            os.chown(directory, user_id if os.geteuid() == 0 else -1, group_id)
            os.chmod(directory, mode | PRIVATE_DIRECTORY_MODE)


def remove_empty_directories(quarantine: Path) -> None:
    """Remove the empty directories of `quarantine`, then its manifest and the README if no file remains."""
    manifest, directories = get_manifest_path(quarantine), []
    disk.delete_if_empty(quarantine / manifest.name)
    for directory, children, _ in os.walk(quarantine):
        directories.append(directory)
        children[:] = [name for name in children if not os.path.isjunction(os.path.join(directory, name))]
    for directory in reversed(directories):
        with contextlib.suppress(OSError):
            os.rmdir(directory)
    with contextlib.suppress(OSError):
        if os.path.lexists(manifest) and not os.path.lexists(quarantine):
            manifest.unlink()
        if set(os.listdir(quarantine.parent)) <= {"README.txt"}:
            (quarantine.parent / "README.txt").unlink(missing_ok=True)
            quarantine.parent.rmdir()


def restrict_manifest(quarantine: Path) -> None:
    """Make the manifest private: those of index format 1 were created world-readable."""
    manifest = get_manifest_path(quarantine)
    with contextlib.suppress(OSError):
        mode = os.lstat(manifest).st_mode
        if sys.platform != "win32" and stat.S_ISREG(mode) and mode & 0o077:
            manifest.chmod(0o600)
