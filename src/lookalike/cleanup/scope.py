"""Where a cleanup may act: the given directories, except protected, hidden and managed ones."""

import contextlib
import functools
import heapq
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from lookalike.cleanup.disk import Refusal
from lookalike.errors import UsageError
from lookalike.images.files import is_hidden
from lookalike.images.find import PathLike, decode_path, resolve_path
from lookalike.images.special_names import GENERATED_NAMES, MANAGED_SUFFIXES, QUARANTINE_ROOT
from lookalike.store.directories import Directories, list_paths

type Paths = tuple[Path, ...]
type FileId = tuple[int, int] | str
type LinkTargets = Mapping[FileId, str]
"""For each file that a symbolic link resolves to, the path of one such link."""


class Position(NamedTuple):
    """A file's location in a scope. `root` is the innermost given directory that contains it."""

    root: Path | None = None
    against: bool = False
    protected: bool = False
    library: str | None = None  # the name of a managed directory that contains it
    hidden: str | None = None  # the name of a hidden directory between it and `root`


class Scope:
    """Locates files. Directories are matched by identity on disk, so any spelling of a path works."""

    def __init__(self, directories: Paths, against: Paths, protect: Paths, links: LinkTargets | None = None):
        self.directories, self.against, self.protect = directories, against, protect
        self._roots: dict[FileId, list[tuple[str, Path]]] = {}
        for role, paths in (("own", directories), ("against", against), ("protect", protect)):
            for path in paths:
                self._roots.setdefault(_get_file_id(path), []).append((role, path))
        for directory in self.against:
            if "own" in self._get_roles(directory):
                raise UsageError(f"{directory} cannot be cleaned against itself")
        given = (*directories, *against, *protect)
        self._has_file_roots = not all(path.is_dir() for path in given)
        self._positions: dict[str, Position] = {}
        self._get_links = functools.cache(lambda: find_link_targets(given) if links is None else links)

    def _get_roles(self, path: Path) -> set[str]:
        roots = self._roots.get(_get_file_id(path), ())
        return {role for role, root in roots if root == path or _have_equal_times(root, path)}

    def get_position(self, file: Path) -> Position:
        """Return the position of `file`, which must be a real path."""
        position = self._positions.get(str(file).rpartition(os.sep)[0]) or self._locate_parent(file)
        return self._locate_child(position, file) if self._has_file_roots else position

    def _locate_parent(self, file: Path) -> Position:
        uncached: list[str] = []
        directory = os.path.dirname(file)
        while directory not in self._positions and directory not in uncached[-1:]:  # "/" is its own parent.
            uncached.append(directory)
            directory = os.path.dirname(directory)
        position = self._positions.get(directory, Position())
        for directory in reversed(uncached):
            with contextlib.suppress(OSError):
                if position.root and is_hidden(os.stat(directory)):
                    position = position._replace(hidden=os.path.basename(directory))
            position = self._positions[directory] = self._locate_child(position, Path(directory))
        return position

    def _locate_child(self, position: Position, path: Path) -> Position:
        """Return the position of `path`, given the `position` of its parent."""
        roles = self._get_roles(path)
        if roles - {"protect"}:
            position = position._replace(root=path, against="against" in roles, hidden=None)
        if "protect" in roles:
            position = position._replace(protected=True)
        if path.name.lower().endswith(MANAGED_SUFFIXES):
            position = position._replace(library=path.name)
        return position

    def check_removable(self, path: Path, links: Mapping[Path, Path]) -> None:
        """Refuse a file that not even a pick may move. `links` maps files to indexed links to them."""
        self.check_position(path)
        if link := links.get(path) or (self._get_links() and self._get_links().get(_get_file_id(path))):
            raise Refusal(f"the link {link} leads to it")

    def check_position(self, path: Path) -> None:
        """Refuse a file at a position where a cleanup must change nothing."""
        position = self.get_position(path)
        if position.against:
            raise Refusal("it is on the side that was compared against")
        if position.protected:
            raise Refusal("it is protected")
        if position.library:
            raise Refusal(f"it is inside {position.library}, which another program manages")
        if position.hidden:
            raise Refusal(f"it is inside {position.hidden}, which the system hides")
        if position.root is None:
            raise Refusal("it is outside the directories to clean")
        if QUARANTINE_ROOT in path.parts:
            raise Refusal("it is in quarantine already")

    def find_emptied_directories(self, removed_paths: Collection[Path]) -> Paths:
        """Return the directories that would be empty without `removed_paths` and emptied subdirectories."""
        removed, emptied = set(map(str, removed_paths)), []
        pending = {os.path.dirname(path) for path in removed}
        heap = sorted((-len(directory), directory) for directory in pending)  # children before parents
        while heap:
            directory = heapq.heappop(heap)[1]
            with contextlib.suppress(OSError), os.scandir(directory) as entries:
                if all(entry.path in removed or entry.name.lower() in GENERATED_NAMES for entry in entries):
                    removed.add(directory)
                    emptied.append(directory)
                    parent = os.path.dirname(directory)
                    if parent not in pending and self._positions.get(parent, Position()).root:
                        pending.add(parent)
                        heapq.heappush(heap, (-len(parent), parent))
        return tuple(map(Path, sorted(emptied)))


def find_link_targets(directories: Iterable[PathLike]) -> LinkTargets:
    """Find the symbolic links to files under `directories`, whatever their names. Each is resolved once."""
    links, stack = {}, [os.fspath(directory) for directory in directories]
    roots = set(stack)
    while stack:
        with contextlib.suppress(OSError), os.scandir(stack.pop()) as entries:
            for entry in entries:
                if entry.is_symlink():
                    if os.path.isfile(entry.path):
                        links[_get_file_id(entry.path)] = entry.path
                elif entry.is_dir() and not entry.is_junction() and entry.path not in roots:
                    stack.append(entry.path)
    return links


def check_kept_file(path: Path) -> None:
    """Refuse a quarantined file as a kept file, since it may be deleted at any time."""
    if QUARANTINE_ROOT in path.parts:
        raise Refusal("the kept file is itself in quarantine")


def resolve_existing(paths: Directories | None) -> Paths:
    """Return real paths. A missing one is a `UsageError`, since a mistyped path would protect nothing."""
    given = list_paths(paths)
    for path in given:
        if not os.path.exists(os.path.expanduser(path)):
            raise UsageError(f"{os.fspath(path)}: no such file or directory")
    return tuple(decode_path(resolve_path(path)) for path in given)


def _get_file_id(path: PathLike) -> FileId:
    """Return a key that is equal for all paths to one file. Some network file systems have no inodes."""
    with contextlib.suppress(OSError):
        if (status := os.stat(path)).st_ino:
            return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))


def _have_equal_times(path: Path, other: Path) -> bool:
    """Confirm a match of file ids, since inode numbers repeat among Btrfs subvolumes on NFS."""
    try:
        return os.stat(path).st_mtime_ns == os.stat(other).st_mtime_ns
    except OSError:
        return True
