"""A progress bar on standard error, and the summary of an update."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lookalike.cli.output import print_message
from lookalike.errors import IndexBusy
from lookalike.index import Index
from lookalike.progress import Progress, ignore_progress

if TYPE_CHECKING:
    from lookalike import SkippedFile, Summary

MAX_LISTED_SKIPS = 10  # skipped files named in a summary
BAR_DELAY = 0.3  # seconds before the bar appears, so that a quick command does not import Rich
BAR_UPDATE_INTERVAL = 0.1  # seconds


@contextmanager
def show_progress_bar() -> Iterator[Progress]:
    """Yield a progress callback, which draws a bar if standard error is a terminal."""
    next_update_time = time.monotonic() + BAR_DELAY
    bar: Any = None

    def update_bar(stage: str, done: int, total: int | None) -> None:
        nonlocal bar, next_update_time
        if time.monotonic() < next_update_time:
            return
        next_update_time = time.monotonic() + BAR_UPDATE_INTERVAL
        if bar is None:
            bar = stack.enter_context(_create_bar())
        if bar.tasks and bar.tasks[0].description != stage:
            bar.remove_task(bar.task_ids[0])
        task_id = bar.task_ids[0] if bar.tasks else bar.add_task(stage, total=total)
        bar.update(task_id, completed=done, total=total)

    with ExitStack() as stack:
        yield update_bar if sys.stderr.isatty() else ignore_progress


def _create_bar() -> Any:
    from rich import console, progress

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )


def format_skipped_file(file: SkippedFile) -> str:
    return f"{file.path}: {file.reason}" + (f" ({file.detail})" if file.detail else "")


def print_skipped_files(label: str, files: Sequence[SkippedFile], hint: str = "") -> None:
    """Print the first `MAX_LISTED_SKIPS` of `files`, and then the count of the others with `hint`."""
    for file in files[:MAX_LISTED_SKIPS]:
        print_message(f"{label} {format_skipped_file(file)}")
    if len(files) > MAX_LISTED_SKIPS:
        print_message(f"... and {len(files) - MAX_LISTED_SKIPS:,} more{hint}.")


def print_summary(summary: Summary) -> None:
    print_skipped_files("Skipped", summary.skipped, "; `lookalike status --skipped` lists the files")
    for path in summary.truncated[:MAX_LISTED_SKIPS]:
        print_message(f"Truncated: {path}. It is indexed as far as it goes.")
    for directory in summary.offline:
        print_message(f"Offline: {directory}. Its entries are kept; `lookalike forget` removes them.")
    print_message(f"Index: {summary}.")


def print_nontrivial_summary(summary: Summary | None) -> None:
    """Print the summary of an implicit update, unless every file was already indexed."""
    if summary and (summary.has_changes or summary.skipped or summary.offline or summary.ignored_suffixes):
        print_summary(summary)


def update_if_writable(index: Index, directories: Sequence[Path], methods: Any, **options: Any) -> None:
    """Update `directories` before a query, unless the index is read-only or locked by another writer."""
    if index.is_read_only:
        print_message(f"Answering from what is stored: the index at {index.path} is read-only.")
        return
    try:
        with show_progress_bar() as progress:
            summary = index.add(directories, methods, progress=progress, wait=False, **options)
    except IndexBusy as error:
        print_message(f"Answering from what is stored: {error}.")
    else:
        print_nontrivial_summary(summary)
