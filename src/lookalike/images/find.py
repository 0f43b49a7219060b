"""Find the image and video files in directories.

Paths are the file system's own bytes here, and a directory's path ends in a separator.
"""

import fnmatch
import functools
import os
import re
import sys
import unicodedata
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lookalike.errors import LookalikeError
from lookalike.images.files import is_hidden
from lookalike.images.formats import SUFFIXES, VIDEO_SUFFIXES

type PathLike = str | os.PathLike[str]
type StatSignature = tuple[bytes, int, int, int, int, int, bool]
"""A file's name, size, modification and change times, inode and device, and whether a link leads to it."""

SEPARATOR = os.fsencode(os.sep)
_DOT = ord(".")
_SUFFIXES = frozenset(os.fsencode(suffix[1:]) for suffix in SUFFIXES | VIDEO_SUFFIXES)
_VIDEO_SUFFIXES = frozenset(os.fsencode(suffix[1:]) for suffix in VIDEO_SUFFIXES)
_SIDECAR_SUFFIXES = frozenset([b"json", b"xmp"])
_HAS_HIDDEN_ATTRIBUTE = sys.platform in ("win32", "darwin")  # Elsewhere, reading it would waste a stat call.
IGNORED_DIRECTORY_NAME = re.compile(
    rb"\..*|@eaDir|@Recycle|@Recently-Snapshot|#recycle|#snapshot|\$RECYCLE\.BIN|RECYCLER|__MACOSX"
    rb"|Network Trash Folder|System Volume Information|lost\+found|.*\.lrdata",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(slots=True)
class Listing:
    """One directory's image and video files. `error` is set if it could not be listed."""

    path: bytes
    device: int = 0
    inode: int = 0
    files: list[StatSignature] = field(default_factory=list)
    sidecars: list[tuple[bytes, int, int, int]] = field(default_factory=list)  # name, size, mtime, ctime
    ignored_suffixes: dict[str, int] = field(default_factory=dict)  # file counts, as in {".pdf": 2, "": 1}
    is_empty: bool = True  # neither images nor subdirectories, like a mount point without its drive
    error: OSError | None = None


def has_video_suffix(name: bytes) -> bool:
    return name.removesuffix(b".icloud").rpartition(b".")[2].lower() in _VIDEO_SUFFIXES


def resolve_path(path: PathLike) -> bytes:
    """Return the absolute path, with `~` and symbolic links resolved."""
    return os.fsencode(os.path.realpath(os.path.expanduser(path)))


def ensure_trailing_separator(path: bytes) -> bytes:
    return path if path.endswith(SEPARATOR) else path + SEPARATOR


def split_path(path: bytes) -> tuple[bytes, bytes]:
    """Return the parent directory and the name of a file or directory."""
    directory, name = os.path.split(path.removesuffix(SEPARATOR) or path)
    return ensure_trailing_separator(directory), name


def iter_ancestors(path: bytes) -> Iterator[bytes]:
    """Yield the path's ancestors, outermost first. A directory's own path comes last."""
    end = 0
    while end := path.find(SEPARATOR, end) + 1:
        yield path[:end]


def is_inside(path: bytes, directories: Set[bytes]) -> bool:
    return not directories.isdisjoint(iter_ancestors(path))


def decode_path(path: bytes) -> Path:
    return Path(os.fsdecode(path))


_decode_directory_path = functools.lru_cache(4096)(decode_path)


def join_decoded_path(directory: bytes, name: bytes) -> Path:
    """Decode a file's path. Parsing is most of the cost of a hit, so each directory is parsed once."""
    return _decode_directory_path(directory) / os.fsdecode(name)


def read_stat_signature(path: bytes) -> StatSignature:
    """Return the stat signature of one file, with zeros if `os.stat` fails."""
    name, is_link = os.path.basename(path), os.path.islink(path)
    try:
        status = os.stat(path)
    except OSError:
        return name, 0, 0, 0, 0, 0, is_link
    return name, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_dev, is_link


def stat_directory(directory: bytes) -> os.stat_result:
    """Like `os.stat`, but fail if the files in the directory cannot be reached."""
    return os.stat(directory + os.fsencode(os.curdir))


def _get_directory_key(status: os.stat_result) -> tuple[int, int, int, int]:
    return status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def is_same_directory(first: bytes, second: bytes) -> bool:
    """Whether two paths without links name one directory: in another case or Unicode form, or on two mounts.

    Equal inode numbers do not prove it, because Btrfs subvolumes and snapshots repeat them over NFS.
    So the paths must also have the same names, up to a common ancestor or a mount point.
    """
    if first.startswith(second) or second.startswith(first):
        return first == second
    try:
        if _get_directory_key(os.stat(first)) != _get_directory_key(os.stat(second)):
            return False
        while first != second:
            (first_parent, first_name), (second_parent, second_name) = split_path(first), split_path(second)
            if not (first_name and second_name):  # the root of the file system, a drive or a share
                return True
            if _normalize_path(first_name).casefold() != _normalize_path(second_name).casefold():
                pairs = (first, first_parent), (second, second_parent)
                return any(os.stat(path).st_dev != os.stat(parent).st_dev for path, parent in pairs)
            first, second = first_parent, second_parent
    except OSError:
        return False
    return True


def _normalize_path(path: bytes | str) -> str:
    """Return `path` with forward slashes and in Unicode form NFC. macOS may store names decomposed."""
    return unicodedata.normalize("NFC", os.fsdecode(path).replace(os.sep, "/"))


class DirectoryWalker:
    """Lists each directory once, however many paths and links lead to it.

    `exclude` maps a directory to globs for what lies below it. A glob is matched against a name, the
    path below that directory, and the whole path. The directories in `avoid` are never entered.
    """

    def __init__(self, exclude: Mapping[bytes, Sequence[str]], avoid: Iterable[bytes] = ()) -> None:
        self._patterns = {root: _compile_globs(globs) for root, globs in exclude.items() if globs}
        self._avoided_paths = set(avoid)
        self._visited_paths: dict[tuple[int, int, int, int], list[bytes]] = {}  # real paths, by directory key

    def iter_listings(self, roots: Iterable[bytes]) -> Iterator[Listing]:
        """Yield parents before their children, and real paths before those through a link or junction."""
        links: deque[tuple[bytes, bytes]] = deque()
        for root in sorted(roots):
            yield from self._walk_tree(root, root, links)
        while links:
            root, link = links.popleft()
            target = ensure_trailing_separator(os.path.realpath(link))
            # A link to an ancestor would add the root's siblings; one to a descendant adds nothing.
            if not root.startswith(target) and not target.startswith(root):
                yield from self._walk_tree(root, link, links)

    def _walk_tree(self, root: bytes, top: bytes, links: deque[tuple[bytes, bytes]]) -> Iterator[Listing]:
        stack, real_top = [top], ensure_trailing_separator(os.path.realpath(top))
        while stack:
            listing = Listing(stack.pop())
            if listing.path in self._avoided_paths:
                continue
            try:
                status = stat_directory(listing.path)
                listing.device, listing.inode = status.st_dev, status.st_ino
                real_path = real_top + listing.path[len(top) :]
                visited_paths = self._visited_paths.setdefault(_get_directory_key(status), [])
                if visited_paths and any(is_same_directory(path, real_path) for path in visited_paths):
                    continue
                visited_paths.append(real_path)
                subdirectories = self._fill_listing(listing, is_linked=top != root)
            except OSError as error:
                yield Listing(listing.path, error=error)
                continue
            subdirectories.sort(key=lambda entry: entry.name)
            links += [(root, entry.path + SEPARATOR) for entry in subdirectories if _is_link(entry)]
            stack += [entry.path + SEPARATOR for entry in reversed(subdirectories) if not _is_link(entry)]
            yield listing

    def _fill_listing(self, listing: Listing, is_linked: bool) -> list[os.DirEntry[bytes]]:
        """Add the directory's files to `listing`, and return its subdirectories."""
        files, subdirectories, other_files = listing.files, [], []
        with os.scandir(listing.path) as entries:
            for entry in entries:
                name = entry.name
                try:
                    is_directory = entry.is_dir()
                except OSError:  # a link that leads to itself
                    is_directory = False
                if is_directory:
                    if not IGNORED_DIRECTORY_NAME.fullmatch(name) and not has_hidden_attribute(entry):
                        subdirectories.append(entry)
                elif name[0] == _DOT:  # Of the hidden files, only iCloud's placeholders are listed.
                    if name.endswith(b".icloud") and name[:-7].rpartition(b".")[2].lower() in _SUFFIXES:
                        files.append(read_stat_signature(entry.path))
                elif name.rpartition(b".")[2].lower() in _SUFFIXES:
                    try:
                        s, is_link = entry.stat(), is_linked or entry.is_symlink()
                        files.append(
                            (name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino, s.st_dev, is_link)
                        )
                    except OSError:
                        files.append(read_stat_signature(entry.path))
                else:
                    other_files.append(entry)
        listing.is_empty = not files and not subdirectories
        if self._patterns and is_inside(listing.path, self._patterns.keys()):
            listing.files = [file for file in files if not self.is_excluded(listing.path, file[0])]
            subdirectories, other_files = (
                [entry for entry in group if not self.is_excluded(listing.path, entry.name)]
                for group in (subdirectories, other_files)
            )
        if other_files:
            _add_other_files(listing, other_files)
        return subdirectories

    def is_excluded(self, directory: bytes, name: bytes) -> bool:
        for root in iter_ancestors(directory):
            if pattern := self._patterns.get(root):
                forms = (name, directory[len(root) :] + name, directory + name)
                if any(pattern.match(_normalize_path(form)) for form in forms):
                    return True
        return False


def _is_link(entry: os.DirEntry[bytes]) -> bool:
    return entry.is_symlink() or entry.is_junction()


def has_hidden_attribute(entry: os.DirEntry[bytes]) -> bool:
    try:
        return _HAS_HIDDEN_ATTRIBUTE and is_hidden(entry.stat(follow_symlinks=False))
    except OSError:  # Listing the directory will report the error.
        return False


def _add_other_files(listing: Listing, entries: list[os.DirEntry[bytes]]) -> None:
    """Count the files that have no image suffix, and record those that may be sidecars."""
    counts: Counter[bytes] = Counter()
    for entry in entries:
        stem, _, suffix = entry.name.lower().rpartition(b".")
        counts[b"." + suffix if stem else b""] += 1
        if suffix in _SIDECAR_SUFFIXES and listing.files:
            with suppress(OSError):
                s = entry.stat()
                listing.sidecars.append((entry.name, s.st_size, s.st_mtime_ns, s.st_ctime_ns))
    listing.ignored_suffixes = {suffix.decode(errors="backslashreplace"): n for suffix, n in counts.items()}


def _compile_globs(globs: Sequence[str]) -> re.Pattern[str]:
    forms = set()
    for glob in globs:
        glob = _normalize_path(os.path.expanduser(glob)).removeprefix("./").rstrip("/")
        forms |= {glob, glob.removeprefix("**/"), glob.removeprefix("*/")}
    forms |= {form.replace("[", "[[]") for form in forms}  # Brackets are common in names: `Trip [2020]`.
    return re.compile("|".join(map(fnmatch.translate, forms)), re.IGNORECASE)


def list_image_files(directory: PathLike, include_videos: bool = False) -> list[Path]:
    """Return the image files below `directory`, sorted. An unreadable subdirectory is an error."""
    paths = []
    for listing in DirectoryWalker({}).iter_listings([ensure_trailing_separator(resolve_path(directory))]):
        if listing.error:
            raise LookalikeError(f"{decode_path(listing.path)}: {listing.error.strerror}")
        paths += [listing.path + file[0] for file in listing.files]
    return [decode_path(path) for path in sorted(paths) if include_videos or not has_video_suffix(path)]
