import re
from pathlib import Path
from typing import Any

import click

from lookalike.cli import options
from lookalike.cli.output import print_message, print_results
from lookalike.cli.progress import show_progress_bar

# As in lookalike.evaluation.reporting.tables, which is too heavy to import for --help.
TABLES = ("summary", "differences", "cutoffs", "classes", "random", "query", "curve", "accepted", "queries")
_POSITIVE_INTEGER = click.IntRange(1)


def _parse_cutoffs(ctx: click.Context, param: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    parts = re.split(r"[,\s]+", text.strip(", "))
    if not all(part.isdecimal() and len(part) < 12 for part in parts):
        raise click.BadParameter("write whole numbers, as in 1,5,10")
    return list(map(int, parts))


@click.command()
@click.argument("dataset", type=options.DIRECTORY)
@options.method_option(
    "methods",
    multiple=True,
    help="A method to compare, such as mcn, mrn:channels=h or markov+semantic; your own as file.py:name;"
    " or vectors as file.npz. [default: the thesis's five, and markov]",
)
@click.option(
    "--labels", type=options.UserPath(path_type=Path), metavar="FILE", help="A CSV of files and labels."
)
@click.option("--label-column", metavar="NAME", help="Its column of labels, by heading or number.")
@click.option("--encoding", default="utf-8", show_default=True, metavar="NAME", help="Its encoding.")
@click.option("--block", type=int, metavar="N", help="Each run of N numbered files is a class.")
@click.option(
    "--protocol",
    type=click.Choice(["fair", "thesis"]),
    default="fair",
    show_default=True,
    help="fair leaves the query out; thesis counts it as its own first hit.",
)
@click.option(
    "--at", metavar="N,N,...", callback=_parse_cutoffs, help="Cutoffs. [default: by the size of a class]"
)
@click.option("--queries", type=_POSITIVE_INTEGER, metavar="M", help="Use only M random queries.")
@click.option(
    "--per-class", type=_POSITIVE_INTEGER, metavar="M", help="Use at most M random queries of each class."
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Random seed. [default: 0]")
@click.option(
    "--query", metavar="IMAGE", help="The image of the set to show in full. [default: a random one]"
)
@click.option("--table", type=click.Choice(TABLES), metavar="NAME", help=f"Print only: {', '.join(TABLES)}.")
@click.option(
    "--report",
    type=options.DIRECTORY,
    metavar="DIRECTORY",
    help="Write a page, CSV tables and SVG plots here.",
)
@click.option("--index", hidden=True, expose_value=False)  # every command takes it; this one uses no index
@options.jobs_option
@options.with_output
def command(
    dataset: Path,
    methods: tuple[str, ...],
    table: str | None,
    report: Path | None,
    output_format: str,
    **settings: Any,
) -> None:
    """Compare methods on labeled images: precision, recall, accuracy, mAP and times.

    Each subdirectory of DATASET, or of its train, val and test splits, is a class, unless --labels or
    --block says otherwise. Every image is a query against the others. No index is read or written.
    -0 prints the images that were queries.

    \b
    Examples:
      lookalike evaluate wang --method msf --method mcn --protocol thesis
      lookalike evaluate photos --labels labels.csv --report results
      lookalike evaluate textures --method frar --method mine.py:describe
    """
    from lookalike.evaluation import evaluate
    from lookalike.evaluation.configurations import DEFAULT_METHODS
    from lookalike.evaluation.reporting import tables
    from lookalike.evaluation.reporting.report import check_output_directory

    if report:
        check_output_directory(report)
    with show_progress_bar() as progress:
        evaluation = evaluate(dataset, methods or DEFAULT_METHODS, progress=progress, **settings)
    rows = evaluation.table(table or "summary")
    if not rows:
        print_message(f"The table {table} is empty for these methods.")
    lines = (
        tables.format_table(rows) if table and output_format == "text" else list(evaluation.format_lines())
    )
    if settings["query"] and not table:
        lines += ["", *tables.format_table(evaluation.table("query"))]
    print_results(
        output_format,
        document=evaluation.as_dict() if output_format == "json" and not table else rows,
        columns=list(rows[0] if rows else ()),
        rows=map(tables.round_row, rows),
        paths=(evaluation.dataset.files[index] for index in sorted(evaluation.queries)),
        lines=lines,
    )
    if report:
        print_message(f"Wrote {evaluation.write(report)}.")
