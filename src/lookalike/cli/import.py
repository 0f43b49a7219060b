from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from lookalike.cleanup import Outcome
from lookalike.cli import options
from lookalike.cli.confirmation import ask_confirmation, dry_run_option, should_prompt, yes_option
from lookalike.cli.outcomes import format_amount, format_run_arguments, print_skipped_removals
from lookalike.cli.output import Record, print_message, print_results
from lookalike.cli.progress import show_progress_bar
from lookalike.errors import LookalikeError
from lookalike.importing import DEFAULT_PATTERN, ImportPlan
from lookalike.index import Index
from lookalike.text import format_count, format_size

_COLUMNS = ["path", "status", "existing_path", "target_path", "reason", "size"]
_SOURCE = options.UserPath(readable=False, path_type=Path)


@click.command()
@click.argument(
    "sources", cls=options.PathArgument, nargs=-1, required=True, type=_SOURCE, metavar="SOURCE..."
)
@click.option(
    "--into", "library", required=True, type=options.DIRECTORY, metavar="LIBRARY", help="The library."
)
@click.option(
    "--pattern",
    default=DEFAULT_PATTERN,
    show_default=True,
    metavar="PATTERN",
    help="The subdirectory for a capture time, in the codes of strftime.",
)
@yes_option
@dry_run_option
@options.jobs_option
@options.with_output
@options.with_index
def command(
    index: Index,
    sources: tuple[Path, ...],
    library: Path,
    pattern: str,
    yes: bool,
    dry_run: bool,
    output_format: str,
) -> None:
    """Copy the images and videos that a library lacks, or has only in a worse version, once you confirm.

    Files go into directories by capture date, with their companions and times. Each copy is flushed and
    verified, nothing is overwritten, and no source is changed. --dry-run tells if a card can be erased.
    """
    is_interactive = should_prompt(yes, dry_run)
    with show_progress_bar() as progress:
        plan = index.plan_import(sources, library, pattern=pattern, progress=progress)
    prints_outcome = yes and output_format != "text"  # A program needs the result, not the plan.
    if not prints_outcome:
        _print_files(output_format, plan, Outcome())
    counts = Counter(file.status for file in plan.files)
    print_message(
        ", ".join(f"{counts[status]:,} {status}" for status in ("new", "better", "present", "unchecked"))
        + "."
    )
    copy_count, outcome = len(plan.copies), Outcome()
    question = f"Copy {format_count(copy_count, 'file')} ({format_size(plan.size)}) into {plan.library}?"
    if is_confirmed := copy_count and (yes or (is_interactive and ask_confirmation(question))):
        with show_progress_bar() as progress:
            outcome = index.import_files(plan, progress)
    if prints_outcome:
        _print_files(output_format, plan, outcome)
    print_skipped_removals(outcome.left)
    if outcome.done:
        print_message(f"Copied and verified {format_amount(outcome)}.")
        print_message(f"`lookalike undo {format_run_arguments(index, outcome)}` takes them away again.")
    elif copy_count and not is_confirmed:
        print_message(
            "Nothing was copied." + ("" if is_interactive else " Add --yes to carry out this plan.")
        )
    _print_erase_advice(plan, len(outcome.left) if is_confirmed else counts["new"] + counts["better"])
    if outcome.left:
        raise LookalikeError(f"{format_count(len(outcome.left), 'file')} could not be copied completely")


def _print_erase_advice(plan: ImportPlan, missing_count: int) -> None:
    if version_count := sum(file.status == "present" and bool(file.reason) for file in plan.files):
        print_message(f"The library has {format_count(version_count, 'file')} in an equal or better version.")
    unchecked_count = sum(file.status == "unchecked" for file in plan.files)
    if missing_count:
        print_message(f"Do not erase the source: the library lacks {format_count(missing_count, 'file')}.")
    elif unchecked_count:
        print_message(
            f"Before erasing the source, see the {format_count(unchecked_count, 'file')} marked unchecked."
        )
    elif plan.files:
        print_message("The library has every file, so the source can be erased.")
    else:
        print_message("The source has no files. If it is a card, check that it is mounted.")


def _print_files(output_format: str, plan: ImportPlan, outcome: Outcome) -> None:
    """A file that could not be copied is printed as unchecked, with the reason."""
    failures = {
        each.path: {"status": "unchecked", "target_path": None, "reason": each.reason}
        for each in outcome.left
    }
    records = (
        {name: getattr(file, name) for name in _COLUMNS} | failures.get(file.path, {}) for file in plan.files
    )
    print_results(
        output_format,
        document=records,
        columns=_COLUMNS,
        rows=records,
        paths=(file.path for file in plan.files if file.status != "present"),
        lines=_format_lines(records),
    )


def _format_lines(records: Iterator[Record]) -> Iterator[str]:
    """A file whose bytes are in the library needs no line."""
    for record in records:
        if record["status"] != "present" or record["reason"]:
            target = f"  to {record['target_path']}" if record["target_path"] else ""
            notes = ": ".join(str(record[name]) for name in ("reason", "existing_path") if record[name])
            yield f"{record['status']:<9}  {record['path']}{target}" + (f"  [{notes}]" if notes else "")
