"""Matching file names, as written in a table or on the command line, to a data set's images."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from lookalike.errors import UsageError


def get_natural_sort_key(text: str) -> list[str | int]:
    """Return a key that sorts `2.jpg` before `10.jpg`."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]{1,99})", text))]


def format_truncated(items: Sequence[object], limit: int = 3) -> str:
    """Join the first `limit` items for a message, and count the rest."""
    remainder = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + remainder


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


class PathMatcher:
    """Finds images by a path or its trailing components, with or without the file extension.

    A relative path is resolved against `root`, then `base_directory`. Either separator is accepted, and
    case and Unicode normalization form matter only where they distinguish two files.
    """

    def __init__(self, root: Path, files: Sequence[Path], base_directory: Path) -> None:
        self._root, self._files, self._base_directory = root, files, base_directory
        self._by_path = {os.fspath(file): index for index, file in enumerate(files)}
        self._max_depth = max((path.count(os.sep) for path in self._by_path), default=0) + 1
        self._by_suffix: dict[int, dict[str, list[int]]] = {}  # keyed by the number of components

    def _match_path_suffix(self, suffix: str) -> list[int]:
        depth = suffix.count("/") + 1
        if not suffix or depth > self._max_depth:
            return []
        if depth not in self._by_suffix:
            table = self._by_suffix[depth] = defaultdict(list)
            for index, file in enumerate(self._files):
                key = "/".join(_normalize_name(file.as_posix()).lstrip("/").split("/")[-depth:])
                table[key].append(index)
                table[key.rpartition(".")[0]].append(index)
        return self._by_suffix[depth].get(suffix, [])

    def find_all(self, name: str) -> list[int]:
        """Return the indices in `files` that match `name`."""
        if not name or "\0" in name:
            return []
        if (index := self._by_path.get(os.path.normpath(os.path.join(self._root, name)))) is not None:
            return [index]
        name = os.path.expanduser(name.replace("\\", "/"))
        for base in (self._root, self._base_directory) if "/" in name or "." in name else ():
            directory, file_name = os.path.split(os.path.join(base, name))
            if (index := self._by_path.get(os.path.join(os.path.realpath(directory), file_name))) is not None:
                return [index]
        suffix = _normalize_name(name).removeprefix("./")
        # An absolute path from another machine still matches from the root directory's name onward.
        _, root, rest = suffix.rpartition(f"/{_normalize_name(self._root.name)}/")
        return self._match_path_suffix(suffix) or (self._match_path_suffix(root[1:] + rest) if root else [])

    def find_one(self, name: str, context: str) -> int | None:
        """Return the index that matches `name`, if any. `context` prefixes the error if it is ambiguous."""
        if len(indices := self.find_all(name)) > 1:
            examples = format_truncated([self._files[index] for index in indices[:2]])
            raise UsageError(f"{context}: {name!r} matches {len(indices):,} images ({examples}); use a path")
        return indices[0] if indices else None
