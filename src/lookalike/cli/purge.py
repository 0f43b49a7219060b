import click

from lookalike.cleanup import Move
from lookalike.cli import options
from lookalike.cli.confirmation import (
    ask_confirmation,
    dry_run_option,
    run_argument,
    should_prompt,
    yes_option,
)
from lookalike.cli.outcomes import format_amount, print_outcome, print_skipped_removals
from lookalike.cli.output import print_message
from lookalike.cli.progress import show_progress_bar
from lookalike.errors import LookalikeError
from lookalike.index import Index
from lookalike.text import format_count


@click.command()
@run_argument
@yes_option
@dry_run_option
@options.with_output
@options.with_index
def command(index: Index, run: int | None, yes: bool, dry_run: bool, output_format: str) -> None:
    """Permanently delete the files that a run of `clean` quarantined: by default, those of all runs.

    A file is deleted only if its kept file is unchanged and on disk. This cannot be undone.
    """
    is_interactive = should_prompt(yes, dry_run)
    with show_progress_bar() as progress:
        outcome = index.purge(run, dry_run=not yes, progress=progress)
    print_outcome(output_format, outcome, "deleted" if yes else "delete", _format_move)
    if outcome.done and not yes:
        if unique_count := sum(not move.identical for move in outcome.done):
            print_message(
                f"No identical file was found for {format_count(unique_count, 'file')} of these, marked !."
            )
        amount = format_amount(outcome)
        if not is_interactive and not dry_run:
            raise LookalikeError(f"nothing was deleted; add --yes to delete {amount} permanently")
        if dry_run or not ask_confirmation(f"Delete {amount} permanently?"):
            print_message(f"This would delete {amount}." if dry_run else "Nothing was deleted.")
            return
        confirmed = {move.target_path for move in outcome.done if move.target_path}
        reported = set(outcome.left)
        with show_progress_bar() as progress:
            outcome = index.purge(run, only=confirmed, progress=progress)
        print_skipped_removals([each for each in outcome.left if each not in reported])
    if outcome.done:
        print_message(f"Deleted {format_amount(outcome)}.")
    if outcome.left:
        print_message(
            "`lookalike undo` restores the rest. If a kept file was moved, index its new directory."
        )
        if not outcome.done:
            raise LookalikeError("no file could be deleted")
    elif not outcome.done:
        print_message("There is nothing to delete.")


def _format_move(move: Move) -> str:
    """Name the quarantined file explicitly, since another file may now be at its original path."""
    if move.identical:
        return f"quarantined copy of {move.path}  [identical to {move.keeper}]"
    note = f"differs from {move.keeper}" if move.keeper else "a sidecar that the kept file lacks"
    return f"quarantined copy of {move.path}  [! {note}]"
