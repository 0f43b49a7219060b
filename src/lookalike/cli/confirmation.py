"""The options and the confirmation prompt of the commands that move or delete files."""

import sys

import click

from lookalike.errors import UsageError


def _parse_run_id(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    """Parse a run's number, with a hint for users who pass a directory, as they did to `clean`."""
    if text is not None and not (text.isdecimal() and len(text) < 19 and int(text)):
        raise UsageError(f"{text} is not the number of a run; `lookalike undo --list` shows the runs")
    return None if text is None else int(text)


run_argument = click.argument("run", callback=_parse_run_id, required=False)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what would be done.")


def should_prompt(yes: bool, dry_run: bool) -> bool:
    """Whether confirmation is needed, and standard input and standard error are terminals."""
    if yes and dry_run:
        raise UsageError("give only one of --yes and --dry-run")
    return not yes and not dry_run and bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def ask_confirmation(question: str) -> bool:
    return click.confirm(question, default=False, err=True)
