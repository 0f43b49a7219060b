"""The files that lookalike writes in an index directory.

The directory may also hold the user's files, so nothing is deleted or overwritten unless its path is
recognized here.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from lookalike.errors import UsageError

CATALOGUE = "catalogue.sqlite"
CATALOGUE_DRAFT = "catalogue.lookalike-draft"
# The prefix is a random generation id. A segment's numbers are its first row, its end row and a serial.
SEGMENT_FILE = re.compile(r"[0-9a-f]{12}-[0-9]+-[0-9]+-[0-9]+-segment")
ARRAY_FILE = re.compile(rf"([0-9a-f]{{12}}-(state|rows|ids|draft)|{SEGMENT_FILE.pattern})")
THUMBNAIL_FILE = re.compile(r"[0-9a-f]{32}-.+\.lookalike-v\d+")  # the prefix is the content hash
FORMAT_1_THUMBNAIL_FILE = re.compile(r"[0-9a-f]{32}-\d+")
_OWN_PATH = re.compile(
    rf"(catalogue\.sqlite|catalogue\.lookalike-draft)(-wal|-shm|-journal)?|writer\.pid"
    rf"|(create|writer|array-\d+)\.lock|arrays(/\d+(/manifest\.json|/{ARRAY_FILE.pattern})?)?"
    rf"|thumbnails(/{THUMBNAIL_FILE.pattern}|/{FORMAT_1_THUMBNAIL_FILE.pattern})?"
)
_SYSTEM_NAMES = {".DS_Store", "desktop.ini", "Thumbs.db", "lost+found"}  # created without the user's action


def require_no_foreign_files(directory: Path) -> None:
    """Raise `UsageError` if `directory` holds anything but what remains of a deleted or unfinished index."""
    has_index_data = any(directory.glob("arrays/*/manifest.json")) or any(directory.glob("catalogue.*"))
    for parent, subdirectories, names in directory.walk():
        for path in (parent / name for name in [*names, *subdirectories] if name not in _SYSTEM_NAMES):
            name = path.relative_to(directory).as_posix()
            # Other programs write files with these suffixes too.
            is_ambiguous = path.suffix in (".pid", ".lock") and not has_index_data and os.path.isfile(path)
            if not _OWN_PATH.fullmatch(name) or (is_ambiguous and path.stat().st_size):
                raise UsageError(
                    f"{directory} is not an index and holds other files, such as {name};"
                    " name a new or empty directory for the index"
                )


def list_matching_files(directory: Path, pattern: re.Pattern[str]) -> Iterator[Path]:
    with suppress(FileNotFoundError, NotADirectoryError):
        yield from (directory / name for name in os.listdir(directory) if pattern.fullmatch(name))


def delete_file(path: Path) -> None:
    with suppress(OSError):  # Windows refuses while a reader has the file open or mapped.
        path.unlink()


def get_file_mode(index_directory: Path) -> int:
    """The permission bits for every file of an index: the catalogue's, which start as owner-only."""
    try:
        return stat.S_IMODE((index_directory / CATALOGUE).stat().st_mode) & 0o666 | 0o600
    except FileNotFoundError:
        return 0o600


def open_index_file(index_directory: Path, path: Path, mode: str) -> IO[bytes]:
    """Open `path` in binary `mode`. A file that this creates gets the permission bits of the index."""
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, get_file_mode(index_directory)))


def upgrade_derived_files(index_directory: Path) -> None:
    """Delete format 1's unversioned thumbnails, and restrict its search arrays to the catalogue's mode."""
    for path in list_matching_files(index_directory / "thumbnails", FORMAT_1_THUMBNAIL_FILE):
        delete_file(path)
    for directory in index_directory.glob("arrays/*"):
        for path in list_matching_files(directory, ARRAY_FILE):
            with suppress(OSError):  # File systems such as exFAT have no permission bits.
                path.chmod(get_file_mode(index_directory))
