from pathlib import Path
from typing import Any

import click

from lookalike.audit.issues import COLUMNS, ISSUES, parse_issues
from lookalike.cli import options
from lookalike.cli.output import print_message, print_results
from lookalike.cli.progress import print_skipped_files, show_progress_bar
from lookalike.errors import LookalikeError, UsageError
from lookalike.index import Index

_FILE = options.UserPath(dir_okay=False, path_type=Path)


@click.command(epilog=f"The issues are {', '.join(ISSUES)}.")
@click.argument("directory", type=options.DIRECTORY)
@click.option("--labels", type=_FILE, metavar="FILE", help="A table of labels, or a COCO or JSONL file.")
@click.option("--label-column", metavar="NAME", help="The table's column of labels, by header or number.")
@click.option("--encoding", default="utf-8", metavar="NAME", help="The table's encoding. [default: utf-8]")
@click.option("--no-labels", is_flag=True, help="The subdirectories are not classes.")
@options.method_option(
    help="For outliers and labels. markov+semantic is best, and needs the extra `learned`."
)
@click.option(
    "--embeddings", type=_FILE, metavar="FILE", help="Your own vectors: a .npz of paths and vectors."
)
@click.option(
    "--fail-on", multiple=True, metavar="ISSUE", help="Exit with 1 on it, or on `any`, or if unchecked."
)
@click.option("--exclude-list", is_flag=True, help="Print the files to exclude, one per line. So does -0.")
@click.option("--parquet", type=_FILE, metavar="FILE", help="Also write the table. Needs the extra `tables`.")
@options.html_option
@options.jobs_option
@options.with_output
@options.with_index
def command(
    index: Index,
    directory: Path,
    labels: Path | None,
    no_labels: bool,
    fail_on: tuple[str, ...],
    exclude_list: bool,
    parquet: Path | None,
    html: Path | None,
    output_format: str,
    **request: Any,
) -> None:
    """Check a data set for bad images, duplicates, leaks between splits, outliers and wrong labels.

    Labels come from --labels, YOLO, COCO or Hugging Face annotations, or the subdirectories, below any
    splits such as train and val. No file in DIRECTORY is changed.
    """
    failing_issues = parse_issues(fail_on)
    if labels and no_labels:
        raise UsageError("give only one of --labels and --no-labels")
    if exclude_list and output_format in ("json", "csv"):
        raise UsageError("--exclude-list prints only paths; JSON and CSV have the field `exclude`")
    if parquet:
        from lookalike.audit.parquet import check_parquet_file

        check_parquet_file(parquet)
    with show_progress_bar() as progress:
        audit = index.audit(directory, False if no_labels else labels, progress=progress, **request)
    for path, write in (html, audit.write_html), (parquet, audit.write_parquet):
        if path:
            write(path)
    print_results(
        output_format,
        document=audit.iter_rows(),
        columns=COLUMNS,
        rows=(row | {"issues": " ".join(row["issues"])} for row in audit.iter_rows()),
        paths=audit.list_excluded(),
        lines=map(str, audit.list_excluded()) if exclude_list else audit.format_summary(),
    )
    if exclude_list or output_format != "text":
        print_message(f"{next(audit.format_summary())}.")
    print_skipped_files("Not checked:", audit.unchecked)
    print_skipped_files("Not checked for copies:", audit.uncompared)
    if not request["method"] and audit.method == "markov" and "outlier" in audit.counts:
        print_message("--method markov+semantic finds more outliers and wrong labels.")
    for path in filter(None, (html, parquet)):
        print_message(f"Wrote {path}.")
    if failures := audit.list_failures(failing_issues):
        raise LookalikeError(f"the audit failed: {', '.join(failures)}")
