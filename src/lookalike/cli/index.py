import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from lookalike.cli import options
from lookalike.cli.output import print_message
from lookalike.cli.progress import print_summary, show_progress_bar
from lookalike.errors import UsageError
from lookalike.index import Index


@click.command()
@options.directories_argument()
@options.method_option("methods", multiple=True)
@click.option(
    "--exclude", multiple=True, metavar="GLOB", help="Exclude names or paths that match. Remembered."
)
@options.path_list_option("--files-from", "Index these files")
@options.media_option
@options.jobs_option
@click.option("--watch", is_flag=True, help="Keep running, and index changes as they happen.")
@click.option("--cluster", metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
@options.with_index
def command(
    index: Index,
    directories: tuple[Path, ...],
    methods: tuple[str, ...],
    exclude: tuple[str, ...],
    files_from: list[str] | None,
    media: str | None,
    watch: bool,
    cluster: str | None,
) -> None:
    """Add directories to the index, or update them. With no directory, update the whole index.

    Only new and changed files are read. The default methods are markov and keypoints. Those already
    in the index are updated along with those named, except that --method markov skips keypoints.
    """
    is_whole_index = not directories and files_from is None
    if is_whole_index and not index.status().folders:
        raise UsageError("the index is empty; name a directory, as in `lookalike index ~/Pictures`")
    if exclude and not directories:
        raise UsageError("--exclude needs a directory to apply to")
    if watch and files_from is not None:
        raise UsageError("--watch watches directories, not --files-from")
    settings: dict[str, Any] = {
        "methods": index.choose_update_methods(methods),
        "exclude": exclude,
        "media": media,
    }
    with ExitStack() as stack:
        if cluster:
            from lookalike.workers.executors import connect_to_dask

            logging.getLogger("distributed.client").disabled = True  # Its tracebacks repeat our error.
            settings["executor"] = stack.enter_context(connect_to_dask(cluster))
        with show_progress_bar() as progress:
            if is_whole_index:
                summary = index.update_all(progress=progress, **settings)
            else:
                summary = index.add(directories, files=files_from or (), progress=progress, **settings)
        print_summary(summary)
        if watch:
            print_message("Watching for changes. Ctrl-C stops.")
            for update_index, summary in enumerate(index.watch(directories or None, **settings)):
                if update_index or summary.has_changes:  # The first summary repeats the one above.
                    print_summary(summary)
