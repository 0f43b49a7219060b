from pathlib import Path
from typing import Any

import click

from lookalike.cleanup import Outcome
from lookalike.cli import options
from lookalike.cli.confirmation import ask_confirmation, dry_run_option, should_prompt, yes_option
from lookalike.cli.outcomes import (
    format_amount,
    format_removals,
    format_run_arguments,
    print_plan,
    print_plan_summary,
    print_skipped_removals,
)
from lookalike.cli.output import print_message
from lookalike.cli.progress import print_nontrivial_summary, show_progress_bar
from lookalike.errors import LookalikeError
from lookalike.index import Index

_PATH = options.UserPath(readable=False)


@click.command()
@options.directories_argument(required=True)
@click.option(
    "--against",
    multiple=True,
    type=options.DIRECTORY,
    metavar="DIRECTORY",
    help="Remove only what this directory has too. It is never modified.",
)
@options.keep_option
@click.option("--lossy", is_flag=True, help="Also remove resized and recompressed copies.")
@click.option("--link", is_flag=True, help="Keep every path: replace identical files with links.")
@click.option("--near-duplicates", is_flag=True, help="Also list the other shots of a burst, for --pick.")
@options.media_option
@click.option("--protect", multiple=True, type=_PATH, metavar="DIRECTORY", help="Remove no file from it.")
@click.option(
    "--pick",
    "picks",
    multiple=True,
    type=_PATH,
    metavar="PATH",
    help="Also remove this file, or the copies in this directory, that the plan leaves.",
)
@options.path_list_option("--picks-from", "More files to pick")
@yes_option
@dry_run_option
@options.jobs_option
@options.with_output
@options.with_index
def command(
    index: Index,
    directories: tuple[Path, ...],
    against: tuple[Path, ...],
    picks: tuple[str, ...],
    picks_from: list[str] | None,
    yes: bool,
    dry_run: bool,
    output_format: str,
    **plan_options: Any,
) -> None:
    """Print a plan for removing copies and, once you confirm, move them into a hidden quarantine directory.

    The plan removes a file only if a kept file has all its pixels and all its other data. It lists the other
    copies with the reason. `lookalike undo` restores files, and `lookalike purge` frees the space.

    --link frees the space of identical files at once, with a reflink or else a hard link.
    """
    is_interactive = should_prompt(yes, dry_run)
    picks += tuple(picks_from or ())
    with show_progress_bar() as progress:
        plan = index.plan_clean(
            directories, against=against or None, picks=picks, progress=progress, **plan_options
        )
    print_nontrivial_summary(plan.summary)
    prints_outcome = yes and output_format != "text"  # A program needs the result, not the plan.
    if not prints_outcome:
        print_plan(output_format, plan)
        print_plan_summary(plan)
    outcome = Outcome()
    question = f"Move {format_removals(plan)} to quarantine?"
    if plan.link:
        question = f"Replace {format_removals(plan)} with links?"
    is_confirmed = plan.removals and (yes or (is_interactive and ask_confirmation(question)))
    if is_confirmed:
        with show_progress_bar() as progress:
            outcome = index.clean(plan, progress=progress)
    if prints_outcome:
        print_plan(output_format, plan, outcome)
    if is_confirmed:
        (_print_link_summary if plan.link else _print_quarantine_summary)(index, outcome)
    elif plan.removals:
        hint = "" if is_interactive else " Add --yes to carry out this plan."
        print_message(f"Nothing was {'linked' if plan.link else 'moved'}.{hint}")


def _print_link_summary(index: Index, outcome: Outcome) -> None:
    print_skipped_removals(outcome.left)
    if not outcome.done:
        raise LookalikeError("no file could be linked")
    arguments = format_run_arguments(index, outcome)
    print_message(f"Linked {format_amount(outcome)}. `lookalike undo {arguments}` separates them again.")


def _print_quarantine_summary(index: Index, outcome: Outcome) -> None:
    print_skipped_removals(outcome.left)
    if not outcome.done:
        raise LookalikeError("no file could be moved")
    print_message(f"Moved {format_amount(outcome)} to:")
    for directory in next(each.quarantine_directories for each in index.runs() if each.id == outcome.run):
        print_message(f"  {directory}")
    arguments = format_run_arguments(index, outcome)
    print_message(
        f"`lookalike undo {arguments}` restores them. `lookalike purge {arguments}` deletes them permanently."
    )
