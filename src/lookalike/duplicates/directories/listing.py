"""List files of every type, and hash only those that may be identical to another."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from lookalike.errors import UnreadableImage
from lookalike.images.files import compute_content_hash, hash_file, is_cloud_placeholder
from lookalike.images.find import IGNORED_DIRECTORY_NAME, has_hidden_attribute
from lookalike.progress import Progress
from lookalike.store.file_signatures import IndexedFile

SAMPLE_BYTES = 2**14  # at each end of a file, which tell nearly all files of one size apart
LINK_PROBLEM = "it is a link"


class ListedFile(NamedTuple):
    """A directory entry that is no directory. With a `problem`, it must not be opened."""

    path: str
    size: int = 0
    mtime: int = 0
    ctime: int = 0
    has_hard_links: bool = False
    problem: str | None = None

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    def matches_entry(self, entry: IndexedFile) -> bool:
        return self[1:4] == entry[1:4]


def list_directory(directory: str) -> tuple[list[ListedFile], list[os.DirEntry[str]]]:
    """Return the files and the subdirectories, by name, or raise `OSError`. No link is followed."""
    files, subdirectories = [], []
    with os.scandir(directory) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.is_symlink() or entry.is_junction():
                files.append(ListedFile(entry.path, problem=LINK_PROBLEM))
            elif entry.is_dir():
                subdirectories.append(entry)
            else:
                files.append(_describe_file(entry))
    return files, subdirectories


def is_ignored_name(name: str) -> bool:
    return bool(IGNORED_DIRECTORY_NAME.fullmatch(os.fsencode(name)))


def has_hidden_name(file: ListedFile) -> bool:
    """An AppleDouble file does not count, since it is part of the file that it describes."""
    return file.name.startswith(".") and not file.name.startswith("._")


def is_ignored_directory(entry: os.DirEntry[str]) -> bool:
    return is_ignored_name(entry.name) or has_hidden_attribute(entry)  # type: ignore[arg-type]


def _describe_file(entry: os.DirEntry[str]) -> ListedFile:
    try:
        if is_cloud_placeholder(entry.name, status := entry.stat()):
            return ListedFile(entry.path, problem="it is a cloud placeholder")
        if os.name == "nt":  # A directory entry has no link count, and its size and time may be out of date.
            status = os.lstat(entry.path)
    except OSError as error:
        return ListedFile(entry.path, problem=describe_read_error(error))
    if not stat.S_ISREG(status.st_mode):
        return ListedFile(entry.path, problem="it is not a regular file")
    return ListedFile(entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_nlink > 1)


def describe_read_error(error: OSError | UnreadableImage) -> str:
    cause = error.strerror if isinstance(error, OSError) else error.detail or error.reason
    return f"it cannot be read ({cause})"


class Hashes(NamedTuple):
    """By path. A file that is in neither dictionary is identical to no other."""

    digests: dict[str, bytes]
    problems: dict[str, str]


def hash_repeated_files(
    files: Iterable[ListedFile],
    progress: Progress,
    known_hashes: Mapping[str, bytes] = {},
    is_relevant: Callable[[ListedFile], bool] = lambda file: True,
) -> Hashes:
    """Hash the files that share their size and their two ends with another, of which one `is_relevant`."""
    hashes = Hashes({}, {})

    def split_files(
        group: Iterable[ListedFile], get_key: Callable[[ListedFile], object]
    ) -> list[list[ListedFile]]:
        parts = defaultdict(list)
        for file in group:
            try:
                parts[get_key(file)].append(file)
            except OSError as error:
                hashes.problems[file.path] = describe_read_error(error)
        return [part for part in parts.values() if len(part) > 1 and any(map(is_relevant, part))]

    def needs_samples(group: Sequence[ListedFile]) -> bool:
        return group[0].size > 4 * SAMPLE_BYTES and not any(file.path in known_hashes for file in group)

    candidates = [
        file
        for group in split_files((file for file in files if not file.problem), lambda file: file.size)
        for part in (split_files(group, _hash_ends) if needs_samples(group) else [group])
        for file in part
    ]
    for count, file in enumerate(sorted(candidates), 1):
        try:
            hashes.digests[file.path] = known_hashes.get(file.path) or hash_file(file.path)
        except UnreadableImage as error:
            hashes.problems[file.path] = describe_read_error(error)
        progress("Comparing files", count, len(candidates))
    return hashes


def _hash_ends(file: ListedFile) -> bytes:
    with open(file.path, "rb") as reader:
        head = reader.read(SAMPLE_BYTES)
        reader.seek(file.size - SAMPLE_BYTES)
        return compute_content_hash(head + reader.read(SAMPLE_BYTES))
