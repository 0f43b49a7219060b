"""Inferring the layout of a table of file names and labels, as spreadsheets save it, and reading them."""

import functools
import logging
import os
import re
import statistics
import unicodedata
from collections import Counter
from pathlib import Path

from lookalike.errors import LookalikeError, UsageError
from lookalike.evaluation.datasets.paths import PathMatcher, format_truncated
from lookalike.evaluation.datasets.table import MAX_ROW_LENGTH, Cells, Table, open_table
from lookalike.images.formats import SUFFIXES
from lookalike.text import format_count

log = logging.getLogger(__name__)

_MAX_MISSING_FILES = 1000  # after which the table is rejected without reading the rest
_LAYOUT_ROWS = 300  # from which the delimiter and the file column are inferred
LABEL_HEADER = re.compile(r"(label|class|category)(s|es)?([ _-]?(name|id))?")


def read_labels(path: Path, matcher: PathMatcher, column: str | None, encoding: str) -> dict[int, str]:
    """Map image indices to labels. Headers are optional; titles, notes and empty rows are skipped."""
    with open_table(path, encoding) as table:
        return _parse_labels(table, matcher, column)


def _parse_labels(table: Table, matcher: PathMatcher, column: str | None) -> dict[int, str]:
    @functools.lru_cache(64)
    def is_image_name(name: str) -> bool:
        return _has_image_suffix(name) or bool(matcher.find_all(name))

    delimiter, file_column = _infer_layout(table, matcher)
    path, sample = table.path, table.read_sample(delimiter)
    records = {line: cells for line, cells in sample if is_image_name(_get_cell(cells, file_column))}
    first_line = min(records)
    headers = {cells: line for line, cells in sample if line < first_line and sum(map(bool, cells)) > 1}
    width = max([statistics.mode(map(len, records.values())), *map(len, headers)])
    label_column = _infer_label_column(path, list(headers), list(records.values()), file_column, column)
    # Above the first record, only a known label distinguishes a name with no extension from a header.
    has_bare_names = not _has_image_suffix(records[first_line][file_column])
    known_labels = {_get_cell(cells, label_column) for cells in records.values() if has_bare_names}

    labels: dict[int, str] = {}
    unlabeled: dict[int, int] = {}
    missing: list[str] = []
    for line, cells in table.read_rows(delimiter):
        name, label = _get_cell(cells, file_column), _get_cell(cells, label_column)
        if not is_image_name(name):  # With a label, the row is a record whose file is missing.
            if name and label and (cells not in headers if line > first_line else label in known_labels):
                missing.append(f"{name[:300]} (line {line})")
        elif any(cells[width:]):  # An unquoted delimiter would truncate the label.
            raise LookalikeError(f"{path}, line {line}: more than {width} cells; does a label need quotes?")
        elif (index := matcher.find_one(name, f"{path}, line {line}")) is None:
            missing.append(f"{name[:300]} (line {line})")
        elif (label := " ".join(unicodedata.normalize("NFC", label).split())) in ("", "#N/A"):
            unlabeled[index] = line
        elif labels.setdefault(index, label) != label:
            raise LookalikeError(f"{path}, line {line}: {name} has labels {labels[index]!r} and {label!r}")
        if len(missing) == _MAX_MISSING_FILES:
            break
    if missing:
        count = "at least " * (len(missing) == _MAX_MISSING_FILES) + format_count(len(missing), "file")
        raise LookalikeError(f"{path} names {count} that the data set lacks: {format_truncated(missing)}")
    if lines := list(unlabeled.values()):
        count = format_count(len(lines), "row")
        log.warning("%s: excluded %s with no label: line %s", path, count, format_truncated(lines))
    _warn_about_similar_labels(path, set(labels.values()))
    return labels


def _get_cell(cells: Cells, column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _has_image_suffix(cell: str) -> bool:
    return os.path.splitext(cell)[1].lower() in SUFFIXES


def _infer_layout(table: Table, matcher: PathMatcher) -> tuple[str, int]:
    """Return the delimiter and column that match the most distinct images.

    Row numbers also match files such as `7.jpg`, so bare names count only if few names have an extension.
    `csv.Sniffer` is unsuitable: it fails on title rows, and splits `1.jpg;cat;0,5` at the comma.
    """
    match_counts: Counter[tuple[str, int]] = Counter()
    file_names: dict[tuple[str, int], list[str]] = {}
    for delimiter in ",;\t| ":
        rows = [cells for _, cells in table.read_sample(delimiter, _LAYOUT_ROWS) if len(cells) > 1]
        for column, cell in dict.fromkeys(pair for cells in rows for pair in enumerate(cells[:100])):
            match_counts[delimiter, column] += bool(matcher.find_all(cell))
            if _has_image_suffix(cell):
                file_names.setdefault((delimiter, column), []).append(cell)
    max_count = max(match_counts.values(), default=0)
    layouts = [layout for layout in match_counts if 2 * len(file_names.get(layout, ())) > max_count]
    best = max(layouts or match_counts, key=match_counts.__getitem__, default=None)
    if best is None or not match_counts[best]:
        required = f"a column of file names and one of labels, in rows of up to {MAX_ROW_LENGTH:,} characters"
        cause = f"has {format_truncated(file_names[best])}" if best in file_names else f"needs {required}"
        raise LookalikeError(f"{table.path} names none of the data set's images; it {cause}")
    return best


def _infer_label_column(
    path: Path, headers: list[Cells], rows: list[Cells], file_column: int, name: str | None
) -> int:
    """Return the column `name` (a header or number), one headed as labels, or the only categorical one."""
    values: dict[int, list[str]] = {}
    for column, cell in (pair for cells in rows for pair in enumerate(cells)):
        if cell and column != file_column:
            values.setdefault(column, []).append(cell)
    if not values:
        raise LookalikeError(f"{path} has no column of labels")
    titles = [(i, cell.casefold()) for cells in headers for i, cell in enumerate(cells) if i in values]
    if name is not None:
        candidates = {i for i, title in titles if title == name.strip().casefold()}
        candidates = candidates or {i for i in values if str(i + 1) == name}
    elif len(values) == 1:
        candidates = set(values)
    elif not (candidates := {i for i, title in titles if LABEL_HEADER.fullmatch(title)}):
        # A categorical column is mostly filled, and neither constant nor, like row numbers, unique.
        candidates = {i for i, v in values.items() if 2 * len(v) > len(rows) and 1 < len(set(v)) < len(v)}
        if len(candidates) == 1:
            log.info("%s: taking column %d for the labels; see --label-column.", path, min(candidates) + 1)
    if len(candidates) == 1:
        return candidates.pop()
    header = headers[-1] if headers else ()
    choices = format_truncated([repr(_get_cell(header, i) or i + 1) for i in sorted(values)], limit=12)
    cause = f"has no unique column {name!r}" if name else "has several columns that could contain the labels"
    raise UsageError(f"{path} {cause}; choose among {choices} with --label-column")


def _warn_about_similar_labels(path: Path, labels: set[str]) -> None:
    """`Cat` and `cat` may be a typo, but `A` and `a` are two classes in a set of letters, so only warn."""
    spellings: dict[str, list[str]] = {}
    for label in sorted(labels):
        normalized = re.sub(r"^0*([0-9]+)([.,]0+)?$", r"\1", label.casefold())
        spellings.setdefault(normalized, []).append(repr(label))
    if similar := [" and ".join(group) for group in spellings.values() if len(group) > 1]:
        log.warning("%s: these labels count as different classes: %s", path, format_truncated(similar))
