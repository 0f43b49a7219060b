"""Validate the arguments of a search for copies."""

import os

from lookalike.duplicates.groups import KEEP_FORMATS, KEEP_RULES
from lookalike.errors import UsageError
from lookalike.images.find import PathLike, decode_path
from lookalike.store.catalogue import Connection
from lookalike.store.directories import Directories, is_indexed, resolve_directories, resolve_directory


def parse_request(
    db: Connection, directories: Directories, against: Directories, keep: PathLike
) -> tuple[tuple[bytes, ...], tuple[bytes, ...], str | bytes]:
    """Return both sides' directories as the catalogue stores them, and the parsed `keep`."""
    own, other = resolve_directories(db, directories), resolve_directories(db, against)
    for directory in own + other:
        path = decode_path(directory)
        if os.path.isfile(path):
            raise UsageError(f"{path} is a file; name directories, or use `search --copies` for one image")
        if not (os.path.isdir(path) or is_indexed(db, directory)):  # an indexed one is offline
            raise UsageError(f"{path}: no such directory")
    if on_both_sides := set(own) & set(other):
        raise UsageError(f"{decode_path(min(on_both_sides))} cannot be compared against itself")
    return own, other, _parse_keep(db, keep)


def _parse_keep(db: Connection, keep: PathLike) -> str | bytes:
    """Return one of `KEEP_RULES`, a value of `KEEP_FORMATS`, or the preferred directory as bytes."""
    name = keep.strip().lower() if isinstance(keep, str) else ""
    if name in KEEP_RULES:
        return name
    if os.path.isdir(os.path.expanduser(keep)):
        return resolve_directory(db, keep)
    if preferred_format := KEEP_FORMATS.get(name.removeprefix(".")):
        return preferred_format
    choices = ", ".join([*KEEP_RULES, *KEEP_FORMATS])
    raise UsageError(f"keep={os.fspath(keep)!r} is neither a directory nor one of {choices}")
