import click

from lookalike.cleanup import Move, Run
from lookalike.cli import options
from lookalike.cli.confirmation import run_argument
from lookalike.cli.outcomes import print_outcome
from lookalike.cli.output import print_message, print_results
from lookalike.cli.progress import show_progress_bar
from lookalike.errors import LookalikeError, UsageError
from lookalike.index import Index
from lookalike.text import format_count, format_size

_VERBS = {"quarantine": "restored", "link": "separated", "import": "deleted"}


@click.command()
@run_argument
@click.option("--list", "list_runs", is_flag=True, help="List the runs, newest first, and change nothing.")
@options.with_output
@options.with_index
def command(index: Index, run: int | None, list_runs: bool, output_format: str) -> None:
    """Undo a run of `clean` or `import`: by default, the newest run that has anything to undo.

    Quarantined files are restored; if a name is in use, as "name (restored)". Linked files are separated.
    An imported file is deleted, but only while it is unchanged and its source still has the same bytes.
    """
    if list_runs:
        if run is not None:
            raise UsageError("--list shows all runs; give no number")
        _print_runs(output_format, index.runs())
        return
    with show_progress_bar() as progress:
        outcome = index.undo(run, progress=progress)
    runs = [each for each in index.runs() if each.id == outcome.run]
    verb = _VERBS[runs[0].kind if runs else "quarantine"]
    print_outcome(output_format, outcome, verb, _format_move)
    if outcome.done:
        print_message(f"{verb.capitalize()} {format_count(len(outcome.done), 'file')} of run {outcome.run}.")
    elif not outcome.left:
        print_message("There is nothing to restore.")
    if purged_count := sum(each.purged for each in runs):
        print_message(
            f"{format_count(purged_count, 'file')} of this run had been purged, which cannot be undone."
        )
    if outcome.left:
        raise LookalikeError(f"{format_count(len(outcome.left), 'file')} could not be {verb}")


def _format_move(move: Move) -> str:
    name = (move.target_path or move.path).name
    return f"{move.path}  as {name}" if name != move.path.name else str(move.path)


def _print_runs(output_format: str, runs: list[Run]) -> None:
    columns = ["id", "started", "held", "size", "restored", "purged", "missing", "linked", "imported"]
    records = [
        {name: getattr(run, name) for name in columns}
        | {"started": run.started.isoformat(), "places": run.quarantine_directories}
        for run in runs
    ]
    print_results(
        output_format,
        document=records,
        columns=columns,
        rows=records,
        paths=(path for run in runs for path in run.quarantine_directories),
        lines=(
            line
            for run in runs
            for line in [_format_run(run), *(f"     {path}" for path in run.quarantine_directories)]
        ),
    )
    if not runs:
        print_message("Nothing has been cleaned with this index.")


def _format_run(run: Run) -> str:
    counts = [f"{run.held:,} quarantined ({format_size(run.size)})"] * bool(run.held)
    states = "linked", "imported", "restored", "purged", "missing"
    counts += [f"{count:,} {state}" for state in states if (count := getattr(run, state))]
    return f"{run.id:<3}  {run.started:%Y-%m-%d %H:%M}  {', '.join(counts)}"
