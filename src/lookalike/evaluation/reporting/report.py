"""The return value of `evaluate`: an evaluation as tables, as text, and as a directory of files."""

import base64
import csv
import hashlib
import io
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lookalike import sheets
from lookalike.errors import UsageError
from lookalike.evaluation.reporting import tables
from lookalike.evaluation.reporting.tables import METRICS, TABLES, Row
from lookalike.evaluation.results import Evaluation, Result
from lookalike.images.find import PathLike
from lookalike.text import escape_csv_cell, escape_unprintable

_PAGE_NAME = "index.html"
_PLOT_NAMES = (*METRICS, "curve", "classes", "random", "query", "differences", "transitions")
_FILE_NAMES = (*(f"{name}.csv" for name in TABLES), *(f"{name}.svg" for name in _PLOT_NAMES), _PAGE_NAME)
# Version 0.1.0 recorded no digests. It wrote its tables right after the page, with these headers.
_LEGACY_HEADER = re.compile(
    rb"\xef\xbb\xbf(class,images,queries,|query,class,|queries,|query,)?method,"
    rb"(mean_precision|against,measure|n,precision|recall,precision|level,accepted|average_precision)\b"
)
_LEGACY_WRITE_SECONDS = 60


@dataclass(frozen=True, repr=False)
class Report(Evaluation):
    """The result of an evaluation. `report["mcn"]` is one row, and `print(report)` gives the main tables."""

    def __getitem__(self, name: str) -> Result:
        for result in self.results:
            if result.name == name:
                return result
        raise KeyError(f"no row is named {name!r}; the rows are {[result.name for result in self.results]}")

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __repr__(self) -> str:
        return "\n".join(map(escape_unprintable, self.format_lines()))

    def table(self, name: str = "summary") -> list[Row]:
        """Return the table `name` as a dict for each row, which `pandas.DataFrame` accepts."""
        if name not in TABLES:
            raise UsageError(f"unknown table {name!r}; the tables are {', '.join(TABLES)}")
        return list(TABLES[name](self))

    def as_dict(self) -> dict[str, Any]:
        """Return the setup and every table except `queries`, serializable as JSON."""
        return {
            "dataset": os.fspath(self.dataset.root),
            "images": len(self.dataset.files),
            "protocol": self.protocol,
            "at": self.cutoffs,
            "seed": self.seed,
            "skipped": [{"path": error.name, "reason": error.reason} for error in self.skipped],
            **{name: self.table(name) for name in TABLES if name != "queries"},
        }

    def format_lines(self) -> Iterator[str]:
        """Yield the summary, the differences from the best method, the accepted sets, and the parameters."""
        summary, best = self.table(), tables.get_best_result(self)
        yield from [tables.format_setup(self), ""]
        yield from tables.format_table(summary, [key for key in tables.SUMMARY_COLUMNS if key != "fit_ms"])
        if differences := [_format_difference(result, best) for result in self if result is not best]:
            yield from ["", f"Against {best.name}, with paired 95 % intervals:"]
            yield from tables.format_table(differences)
        if accepted := self.table("accepted"):
            yield from ["", "The images that pass the test:", *tables.format_table(accepted)]
        yield from ["", "Parameters:", *(f"  {row['parameters']}" for row in summary)]

    def write(self, directory: PathLike) -> Path:
        """Write the page, each table as CSV and each plot as SVG into `directory`. Return the page's path."""
        from lookalike.evaluation.reporting import page, plots

        check_output_directory(directory)
        svgs = plots.render_plots(self)
        files = {f"{name}.csv": data for name in TABLES if (data := _encode_csv(TABLES[name](self)))}
        digests = " ".join(hashlib.sha256(data).hexdigest() for data in files.values())
        files = {_PAGE_NAME: page.render_report(self, svgs, digests)} | files
        files |= {f"{name}.svg": svg for name, svg in svgs.items()}
        target = check_output_directory(directory)  # A file may have been created during rendering.
        target.mkdir(parents=True, exist_ok=True)
        for name in set(_FILE_NAMES) - files.keys():
            (target / name).unlink(missing_ok=True)
        for name, data in files.items():
            sheets.replace_file(target / name, data)
        return target / _PAGE_NAME


def _format_difference(result: Result, best: Result) -> Row:
    row = {"method": result.name}
    for metric, (difference, low, high) in tables.compare_results(result, best).items():
        row[metric] = f"{difference:+.2f}" + ("" if low is None else f" [{low:+.2f}, {high:+.2f}]")
    return row


def check_output_directory(directory: PathLike) -> Path:
    """Raise `UsageError` if a report in `directory` would replace a file that no earlier report wrote."""
    target = Path(directory).expanduser()
    nearest = next(path for path in (target, *target.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"{nearest}: not a writable directory")
    page = sheets.read_own_page(target / _PAGE_NAME)
    for path in (target / name for name in _FILE_NAMES):
        if os.path.lexists(path) and not _is_report_file(path, page):
            raise UsageError(f"{path} is not an unmodified file of an earlier report; name another directory")
    return target


def _is_report_file(path: Path, page: bytes) -> bool:
    """Whether `path` is the report's `page`, a plot embedded in it, or a table whose digest it lists."""
    if b'<div id="lookalike-evaluation"' not in page or path.is_symlink() or not path.is_file():
        return False
    if path.suffix != ".csv":
        return path.name == _PAGE_NAME or b',%s"' % base64.b64encode(path.read_bytes()) in page
    with path.open("rb") as file:
        if b'data-table-digests="' in page:
            return hashlib.file_digest(file, "sha256").hexdigest().encode() in page
        delay = path.stat().st_mtime - path.with_name(_PAGE_NAME).stat().st_mtime
        return abs(delay) < _LEGACY_WRITE_SECONDS and bool(_LEGACY_HEADER.match(file.read(100)))


def _encode_csv(rows: Iterator[Row]) -> bytes:
    """Encode with a byte order mark, without which Excel misreads non-ASCII names. No rows give b""."""
    if not (first := next(rows, None)):
        return b""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(first)
    for row in itertools.chain([first], rows):
        writer.writerow(map(escape_csv_cell, tables.round_row(row).values()))
    return text.getvalue().encode("utf-8-sig", "surrogateescape")
