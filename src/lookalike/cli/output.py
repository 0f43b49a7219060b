"""Results on standard output, in the format that the user chose. Everything else goes to standard error."""

import csv
import dataclasses
import errno
import io
import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from enum import Enum
from typing import Any

from lookalike.text import escape_csv_cell, escape_unprintable

type Record = dict[str, Any]
"""One result, with the keys of its JSON and CSV output."""


def print_results(
    output_format: str,
    *,
    document: Any,
    columns: Sequence[str],
    rows: Iterable[Mapping[str, Any]],
    paths: Iterable[str | os.PathLike[str]],
    lines: Iterable[str],
) -> None:
    """Print the results in `output_format`. Pass generators, so that only the chosen format is computed.

    `document` is for "json": a dict, or any other iterable for a list. `columns` and `rows` are for "csv",
    `paths` for "null", and `lines` for "text".
    """
    sys.stdout.flush()
    stream = io.TextIOWrapper(sys.stdout.buffer, sys.stdout.encoding, "backslashreplace", newline="")
    try:
        if output_format == "json":
            _write_json(stream, document)
        elif output_format == "csv":
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")
            is_terminal = sys.stdout.isatty()
            writer = csv.writer(stream)
            writer.writerow(columns)
            writer.writerows([_format_cell(row.get(name), is_terminal) for name in columns] for row in rows)
        elif output_format == "null":
            stream.buffer.writelines(os.fsencode(path) + b"\0" for path in paths)
        else:
            stream.writelines(escape_unprintable(line) + "\n" for line in lines)
        stream.flush()
    except OSError as error:
        if os.name == "nt" and error.errno == errno.EINVAL and error.filename is None:
            # EINVAL is a closed pipe on Windows. Discard the buffer, which would fail again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise BrokenPipeError(errno.EPIPE, "the reader closed standard output") from error
        raise
    finally:
        stream.detach().flush()


def _format_cell(value: Any, is_terminal: bool) -> object:
    is_escaped = is_terminal and isinstance(value, str | os.PathLike)
    return escape_csv_cell(escape_unprintable(value) if is_escaped else value)


def _write_json(stream: io.TextIOWrapper, document: Any) -> None:
    """Write a dict indented, or stream an iterable as a list with one item per line."""
    if isinstance(document, dict):
        stream.write(json.dumps(document, default=_convert_to_json, indent=2) + "\n")
        return
    is_empty = True
    for item in document:
        stream.write(("[\n" if is_empty else ",\n") + json.dumps(item, default=_convert_to_json))
        is_empty = False
    stream.write("[]\n" if is_empty else "\n]\n")


def _convert_to_json(value: Any) -> Any:
    """Convert a type that `json` lacks: a dataclass, NumPy value, enum member, date or path."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Enum):
        return value.value
    return value.isoformat() if isinstance(value, date) else str(value)


def print_message(message: str) -> None:
    """Print one line on standard error, with control codes escaped."""
    print(escape_unprintable(message), file=sys.stderr)
