"""List the files of the sources and of the library."""

import contextlib
import os
from collections.abc import Iterator, Sequence, Set
from pathlib import Path

from lookalike.cleanup.companions import group_file_names
from lookalike.duplicates.directories.listing import (
    LINK_PROBLEM,
    ListedFile,
    describe_read_error,
    has_hidden_name,
    is_ignored_directory,
    list_directory,
)
from lookalike.images.find import is_same_directory
from lookalike.images.special_names import MANAGED_SUFFIXES


def scan_sources(sources: Sequence[Path]) -> Iterator[tuple[list[ListedFile], str | None]]:
    """Yield the files of each directory, with the name of the hidden or system directory that has them.

    A source that is a file brings its companions.
    """
    single_names: dict[str, set[str]] = {}
    for source in sources:
        if not source.is_dir():
            single_names.setdefault(os.fspath(source.parent), set()).add(source.name)
    stack: list[tuple[str, str | None]] = [(directory, None) for directory in single_names]
    stack += [(os.fspath(source), None) for source in reversed(sources) if source.is_dir()]
    while stack:
        directory, hidden_name = stack.pop()
        try:
            files, subdirectories = list_directory(directory)
        except OSError as error:
            yield [ListedFile(directory, problem=describe_read_error(error))], None
            continue
        if names := single_names.get(directory):
            groups = group_file_names([file.name for file in files])
            names = names.union(*(group for group in groups if not names.isdisjoint(group)))
            yield [file for file in files if file.name in names], None
            continue
        yield files, hidden_name
        for entry in reversed(subdirectories):
            stack.append((entry.path, hidden_name or (entry.name if is_ignored_directory(entry) else None)))


def scan_library(library: Path, sources: Sequence[Path], source_names: Set[str]) -> Iterator[ListedFile]:
    """Yield the files that can be relied on: none in a trash, a quarantine, a managed library or a source.

    A link to a directory is followed, since a year may be kept on another drive. One to a file is not.
    A hidden file may be temporary or trashed (`.trashed-1-a.jpg`), so its name must be in `source_names`.
    """
    stack, visited, sources = [os.fspath(library)], set(), [*filter(os.path.isdir, sources)]
    while stack:
        with contextlib.suppress(OSError):
            real_path = os.path.realpath(directory := stack.pop())
            if real_path in visited or is_in_sources(Path(real_path), sources):
                continue
            visited.add(real_path)
            files, subdirectories = list_directory(directory)
            for file in files:
                if not file.problem and (not has_hidden_name(file) or file.name in source_names):
                    yield file
            paths = [entry.path for entry in subdirectories if not is_ignored_directory(entry)]
            paths += [
                file.path for file in files if file.problem == LINK_PROBLEM and _is_followed(file, library)
            ]
            stack += [path for path in reversed(paths) if not path.lower().endswith(MANAGED_SUFFIXES)]


def _is_followed(link: ListedFile, library: Path) -> bool:
    target = Path(os.path.realpath(link.path))
    is_hidden = link.name.startswith(".") or target.name.startswith(".")
    return target.is_dir() and not (
        is_hidden or library.is_relative_to(target) or target.is_relative_to(library)
    )


def is_in_sources(directory: Path, sources: Sequence[Path]) -> bool:
    """Return whether the real path `directory` is in one of `sources`, in any spelling and on any mount."""
    return any(
        is_same_directory(os.fsencode(os.path.join(ancestor, "")), os.fsencode(os.path.join(source, "")))
        for source in sources
        for ancestor in (directory, *directory.parents)
    )
