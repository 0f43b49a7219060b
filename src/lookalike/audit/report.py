"""The result of an audit, with its summary, table and contact sheet. Importing this loads no NumPy."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lookalike.audit.issues import COLUMNS, ISSUE_THRESHOLD, ISSUES, SCORE_COLUMNS, parse_issues
from lookalike.results import ResultList
from lookalike.text import format_count, format_ignored_suffixes

if TYPE_CHECKING:
    from lookalike.sheets import Section
    from lookalike.store.status import SkippedFile

MAX_EXAMPLES = 24  # per issue, in the HTML report
_COPY_ISSUES = ("duplicate", "leak")


@dataclass
class AuditRow:
    """One image. `scores` has each issue's score from 0 to 1, or None where its check does not apply."""

    path: Path
    label: str | None = None
    split: str | None = None
    scores: dict[str, float | None] = field(default_factory=lambda: dict.fromkeys(ISSUES))
    suggested_label: str | None = None  # for a mislabelled image
    duplicate_partner: Path | None = None  # a copy in the same split
    leak_partner: Path | None = None  # a copy in another split
    conflicting_label: str | None = None  # another label that a copy has
    is_redundant: bool = False  # whether another of its copies stays
    is_link_target: bool = False  # whether a symbolic link that stays leads to it
    width: int | None = None
    height: int | None = None
    error: str | None = None  # why the file could not be read

    @property
    def issues(self) -> list[str]:
        return [issue for issue, score in self.scores.items() if score and score > ISSUE_THRESHOLD]

    @property
    def exclude(self) -> bool:
        """Whether to omit the image from the data set. One of each group of copies stays."""
        has_fault = any(issue not in _COPY_ISSUES for issue in self.issues)
        return (self.is_redundant or has_fault) and not self.is_link_target

    def to_record(self) -> dict[str, Any]:
        """Return the fields of `COLUMNS`."""
        scores = {column: self.scores[issue] for column, issue in SCORE_COLUMNS.items()}
        return {name: getattr(self, name) for name in COLUMNS if name not in scores} | scores


class Audit(ResultList[AuditRow]):
    """A row for each image of a data set, in the order of their paths."""

    columns = COLUMNS

    def __init__(self, root: Path, rows: Iterable[AuditRow] = ()) -> None:
        super().__init__(rows)
        self.root = root
        self.method = ""  # the source of the vectors for outliers and labels
        self.skipped_checks: dict[str, str] = {}  # the issues that no image was checked for, with the reason
        self.unchecked: list[SkippedFile] = []  # files and directories that no check examined
        self.uncompared: list[SkippedFile] = []  # those that may have unreported duplicates and leaks
        self.ignored_suffixes: dict[str, int] = {}  # counts of files that are neither images nor annotations
        self.mask_count = 0  # segmentation masks, which have no row

    @property
    def counts(self) -> dict[str, int]:
        """The number of images with each issue that was checked."""
        counts = Counter(issue for row in self for issue in row.issues)
        return {issue: counts[issue] for issue in ISSUES if issue not in self.skipped_checks}

    def list_worst(self, issue: str) -> list[AuditRow]:
        """List the images with `issue`: copies with conflicting labels first, then by descending score."""
        rows = [row for row in self if issue in row.issues]
        return sorted(
            rows,
            key=lambda row: (issue in _COPY_ISSUES and not row.conflicting_label, -(row.scores[issue] or 0)),
        )

    def list_excluded(self) -> list[Path]:
        """List the images with an issue, except one of each group of copies."""
        return [row.path for row in self if row.exclude]

    def list_failures(self, issues: str | Iterable[str] = "any") -> list[str]:
        """Describe why the data set is not known to be free of `issues`. The list is empty if it is."""
        named, counts = parse_issues(issues), self.counts
        selected = [issue for issue in counts if "any" in named or issue in named]
        failures = [f"{counts[issue]:,} {issue}" for issue in selected if counts[issue]]
        failures += [
            f"{issue} not checked ({why})" for issue, why in self.skipped_checks.items() if issue in named
        ]
        return failures + self._format_unchecked(named)

    def format_summary(self) -> Iterator[str]:
        """Yield lines of text: the count of each issue, with its worst example."""
        yield self._format_overview()
        counts = self.counts
        for issue in ISSUES:
            if issue in self.skipped_checks:
                yield f"  {issue:12}{'-':>7}  not checked: {self.skipped_checks[issue]}"
            elif rows := self.list_worst(issue):
                detail = self._format_detail(rows[0], issue)
                example = f"{self._get_name(rows[0].path)}" + f" ({detail})" * bool(detail)
                yield f"  {issue:12}{counts[issue]:7,}  {_format_conflicts(rows, issue)}as in {example}"
            else:
                yield f"  {issue:12}{0:7}"
        yield from self._format_ignored()

    def iter_rows(self) -> Iterator[dict[str, Any]]:
        return (row.to_record() for row in self)

    def iter_sections(self) -> Iterator[Section]:
        from lookalike.sheets import Section, Tile

        counts = self.counts
        notes = [f"{count:,} {issue}" for issue, count in counts.items()]
        notes += [f"{issue} not checked: {reason}" for issue, reason in self.skipped_checks.items()]
        notes += self._format_unchecked(["any"]) + self._format_ignored()
        yield Section(self._format_overview(), [], " · ".join(notes))
        by_path = {row.path: row for row in self}
        for issue in filter(counts.get, counts):
            rows, tiles = self.list_worst(issue), {}
            for row in rows:
                partner = getattr(row, f"{issue}_partner", None)
                for shown in [row, by_path[partner]] if partner else [row]:
                    lines = [
                        " · ".join(filter(None, [shown.split, shown.label])),
                        self._format_detail(shown, issue),
                    ]
                    lines += [] if partner or issue == "corrupt" else [f"score {shown.scores[issue]:.2f}"]
                    is_kept = bool(partner) and not shown.exclude
                    tiles[shown.path] = Tile(
                        shown.path, shown.path.name, lines + ["stays"] * is_kept, is_kept
                    )
                if len(tiles) >= MAX_EXAMPLES:
                    break
            note = f"{_format_conflicts(rows, issue)}each {ISSUES[issue]}"
            note += f"; the worst {len(tiles)} are shown" * (len(tiles) < len(rows))
            yield Section(f"{issue}: {counts[issue]:,}", list(tiles.values()), note)

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained page with the worst examples of each issue."""
        from lookalike.sheets import write_sheet

        write_sheet(path, f"Audit of {self.root.name}", self.iter_sections())

    def write_parquet(self, path: str | os.PathLike[str]) -> None:
        """Write the table as Parquet. It needs the extra `tables`."""
        from lookalike.audit.parquet import write_parquet

        write_parquet(path, self.iter_rows())

    def _format_overview(self) -> str:
        parts = [format_count(len(self), "image")]
        if labels := {row.label for row in self} - {None}:
            parts.append(format_count(len(labels), "label") + self._format_missing("label"))
        if splits := sorted({row.split for row in self if row.split}):
            parts.append(f"splits {'/'.join(splits)}" + self._format_missing("split"))
        issue_count = sum(bool(row.issues) for row in self)
        return f"{', '.join(parts)}: {issue_count:,} with issues, {len(self.list_excluded()):,} to exclude"

    def _format_missing(self, attribute: str) -> str:
        count = sum(not getattr(row, attribute) for row in self)
        return f" ({format_count(count, 'image')} without one)" * bool(count)

    def _format_unchecked(self, issues: list[str]) -> list[str]:
        """Count the paths that may have any of `issues` unreported."""
        notes = []
        if self.unchecked and issues:
            notes.append(f"{format_count(len(self.unchecked), 'path')} not checked")
        if self.uncompared and {"any", *_COPY_ISSUES}.intersection(issues):
            notes.append(f"{format_count(len(self.uncompared), 'path')} not checked for copies")
        return notes

    def _format_ignored(self) -> list[str]:
        notes = [format_ignored_suffixes(self.ignored_suffixes)] if self.ignored_suffixes else []
        return notes + [f"{format_count(self.mask_count, 'segmentation mask')} ignored"] * bool(
            self.mask_count
        )

    def _get_name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _format_detail(self, row: AuditRow, issue: str) -> str:
        if partner := getattr(row, f"{issue}_partner", None):
            return f"copy of {self._get_name(partner)}"
        details = {
            "corrupt": row.error,
            "odd_size": f"{row.width}×{row.height}",
            "leak": f"listed in {row.split}",
        }
        return f"suggested: {row.suggested_label}" if issue == "mislabelled" else details.get(issue) or ""


def _format_conflicts(rows: list[AuditRow], issue: str) -> str:
    count = sum(issue in _COPY_ISSUES and bool(row.conflicting_label) for row in rows)
    return f"{count:,} with conflicting labels; " * bool(count)
