"""Streaming the rows of a delimited text file in bounded memory."""

import csv
import io
import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from lookalike.errors import LookalikeError, UsageError

MAX_FILE_BYTES = 200_000_000
MAX_ROW_LENGTH = 1_000_000  # characters; the parser keeps a whole row in memory
_SAMPLE_CELLS = 500_000  # at most about 100 MB

type Cells = tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """An open text file, which each method reads from its start."""

    path: Path
    text: io.TextIOWrapper

    def read_rows(self, delimiter: str, strict: bool = True) -> Iterator[tuple[int, Cells]]:
        """Yield each non-empty row with its line number. Unless `strict`, a syntax error only ends them."""
        row_length = 0

        def read_lines() -> Iterator[str]:
            nonlocal row_length
            self.text.seek(0)
            while line := self.text.readline(MAX_ROW_LENGTH + 1):
                if "\0" in line:  # UTF-16 decoded as an 8-bit encoding
                    raise UnicodeError
                if (row_length := row_length + len(line)) > MAX_ROW_LENGTH:
                    raise csv.Error(f"a row exceeds {MAX_ROW_LENGTH:,} characters")
                yield line.removeprefix("\ufeff")

        reader = csv.reader(read_lines(), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                row_length = 0
                if delimiter == " ":  # as in `cats/1.jpg big cat`
                    cells = [*cells[:1], " ".join(cells[1:])]
                if any(stripped := tuple(map(str.strip, cells))):
                    yield reader.line_num, stripped
        except UnicodeError:
            advice = "save it as CSV UTF-8, or name its encoding with --encoding (Excel: cp1252 or utf-16)"
            raise LookalikeError(f"{self.path} is not {self.text.encoding} text; {advice}") from None
        except csv.Error as error:
            if strict:
                location = f"{self.path}, line {reader.line_num}"
                raise LookalikeError(f"{location}: {error}; check for an unclosed quote") from None

    def read_sample(self, delimiter: str, max_rows: int | None = None) -> list[tuple[int, Cells]]:
        """Return the first rows, up to `_SAMPLE_CELLS` cells or a syntax error."""
        rows, cell_count = [], 0
        for row in itertools.islice(self.read_rows(delimiter, strict=False), max_rows):
            rows.append(row)
            if (cell_count := cell_count + len(row[1])) > _SAMPLE_CELLS:
                break
        return rows


@contextmanager
def open_table(path: Path, encoding: str) -> Iterator[Table]:
    """Open `path`. A pipe can be read only once, so it is copied to a temporary file."""
    with ExitStack() as stack:
        try:
            file: IO[bytes] = stack.enter_context(path.open("rb"))
            if not path.is_file():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                while file.tell() <= MAX_FILE_BYTES and (chunk := pipe.read(1 << 16)):
                    file.write(chunk)
            if file.seek(0, os.SEEK_END) > MAX_FILE_BYTES:
                raise UsageError(f"{path} exceeds the limit of {MAX_FILE_BYTES:,} bytes")
            text = stack.enter_context(io.TextIOWrapper(file, encoding))
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}") from None
        except LookupError:
            raise UsageError(f"unknown encoding {encoding!r}") from None
        yield Table(path, text)
