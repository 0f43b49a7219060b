"""Escaping user-supplied text for terminals and spreadsheets, and formatting counts and sizes."""

import os
import re

MAX_LISTED_SUFFIXES = 8  # in one line of text
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unprintable(text: str | os.PathLike[str]) -> str:
    r"""Return one line of valid Unicode: control codes and undecodable bytes become escapes like `\x1b`."""
    return _UNSAFE.sub(_escape_character, os.fspath(text))


def _escape_character(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code & 0xFF:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(match[0])[1:-1]


def escape_csv_cell(value: object) -> object:
    """Prefix `value` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return value


def format_count(number: int, noun: str, plural: str | None = None) -> str:
    """Format as in "1 file" or "1,200 files"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def format_size(size: float) -> str:
    """Format a byte count in decimal units, as in "3.2 MB"."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.95:
            return f"{size:.0f} {unit}" if unit == "bytes" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def format_ignored_suffixes(counts: dict[str, int]) -> str:
    """Format `counts`, which are in descending order, as in "3 ignored by suffix (2 .mov, 1 .txt)"."""
    parts = [f"{count:,} {suffix or 'without one'}" for suffix, count in counts.items()]
    if other_count := sum([*counts.values()][MAX_LISTED_SUFFIXES:]):
        parts[MAX_LISTED_SUFFIXES:] = [f"{other_count:,} with others"]
    return f"{sum(counts.values()):,} ignored by suffix ({', '.join(parts)})"
