"""Choose the directories and the names of imported files. No file gets a name or a stem that is in use."""

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from lookalike.cleanup.companions import group_file_names
from lookalike.duplicates.directories.listing import is_ignored_name
from lookalike.errors import UsageError
from lookalike.images.sidecars import normalize_name
from lookalike.images.special_names import MANAGED_SUFFIXES

DEFAULT_PATTERN = "%Y/%Y-%m-%d"
MAX_NAME_BYTES = 255
_INVALID_CHARACTER = re.compile(r'[<>:"|?*\0-\x1f]')  # on Windows, and on FAT everywhere


def check_pattern(pattern: str) -> None:
    """Refuse a `pattern` that leads out of the library, or to a directory that would not be scanned."""
    try:
        example = Path(datetime(2001, 2, 3).strftime(pattern))
    except ValueError as error:
        raise UsageError(f"pattern={pattern!r} is invalid: {error}") from None
    if example.anchor or any(
        is_ignored_name(part) or _INVALID_CHARACTER.search(part) or part.lower().endswith(MANAGED_SUFFIXES)
        for part in example.parts
    ):
        raise UsageError(
            f"pattern={pattern!r} gives {example}, which is not a visible subdirectory of the library"
        )


class TargetChooser:
    """Reserves paths for sets of files that belong together. Names are compared in any case."""

    def __init__(self, library: Path, pattern: str) -> None:
        self._library, self._pattern = library, pattern
        self._get_used_prefixes = functools.cache(_read_prefixes)
        self._counters: dict[tuple[Path, str], itertools.count[int]] = {}

    def reserve_by_date(self, names: Sequence[str], capture_time: datetime) -> list[Path]:
        """Keep the `names` if they are free. Otherwise number them alike, or else number their directory."""
        directory = base = self._library / capture_time.strftime(self._pattern)
        stem, chosen = os.path.splitext(names[0])[0], names
        # A stem in use would pair the file with the sidecar or the RAW file of another picture.
        while not self._is_free(directory, [*chosen, *(os.path.splitext(name)[0] for name in chosen)]):
            number = next(self._counters.setdefault((base, normalize_name(stem)), itertools.count(2)))
            renamed = replace_stem(names, stem, f"{stem} ({number})")
            directory, chosen = (base, renamed) if renamed else (base / str(number), names)
        return self._reserve_paths(directory, chosen)

    def reserve_beside(self, existing_path: Path, name: str, companions: Sequence[str]) -> list[Path] | None:
        """Return free paths at which the `companions` of `name` belong to its identical `existing_path`."""
        renamed = replace_stem([name, *companions], os.path.splitext(name)[0], existing_path.stem)
        if not renamed or normalize_name(renamed[0]) != normalize_name(existing_path.name):
            return None
        is_free = self._is_free(existing_path.parent, renamed[1:])
        return self._reserve_paths(existing_path.parent, renamed[1:]) if is_free else None

    def _is_free(self, directory: Path, names: Iterable[str]) -> bool:
        return self._get_used_prefixes(directory).isdisjoint(map(normalize_name, names))

    def _reserve_paths(self, directory: Path, names: Sequence[str]) -> list[Path]:
        self._get_used_prefixes(directory).update(_list_prefixes(names))
        return [directory / name for name in names]


def replace_stem(names: Sequence[str], stem: str, new_stem: str) -> list[str] | None:
    """Return `names` with `new_stem` for `stem`, or None if they would no longer belong together."""
    if new_stem == stem:
        return list(names)
    pattern = re.compile(rf"^(\._)?{re.escape(stem)}", re.IGNORECASE)
    renamed = [pattern.sub(lambda match: (match[1] or "") + new_stem, name) for name in names]
    is_valid = all(map(pattern.match, names)) and all(
        len(os.fsencode(name)) <= MAX_NAME_BYTES for name in renamed
    )
    is_one_set = len(names) == 1 or [*map(len, group_file_names(renamed))] == [len(names)]
    return renamed if is_valid and is_one_set else None


def _read_prefixes(directory: Path) -> set[str]:
    with contextlib.suppress(OSError):
        return _list_prefixes(os.listdir(directory))
    return set()


def _list_prefixes(names: Iterable[str]) -> set[str]:
    """Return each name and its parts before a dot: `a.jpg.xmp`, `a.jpg` and `a`."""
    normalized = map(normalize_name, names)
    return {name[: match.start()] for name in normalized for match in re.finditer(r"(?<=.)\.|\Z", name)}
