import re
from pathlib import Path
from typing import Any

import click

from lookalike.cli import options
from lookalike.cli.output import print_message
from lookalike.errors import UsageError
from lookalike.index import Index
from lookalike.methods import get_method


@click.command()
@options.directories_argument()
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="0 takes any. [default: 8417 if it is free]"
)
@click.option(
    "--token",
    envvar="LOOKALIKE_TOKEN",
    metavar="TEXT",
    help="A fixed token for programs. Other accounts can read a command line, so prefer LOOKALIKE_TOKEN.",
)
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option("--no-watch", is_flag=True, help="Look for changes only at the start and when asked.")
@options.method_option("methods", multiple=True, help="Index with this method too.")
@options.media_option
@options.jobs_option
@options.with_index
def command(
    index: Index, directories: tuple[Path, ...], no_browser: bool, no_watch: bool, **settings: Any
) -> None:
    """Search, browse and review duplicates in a local web page, which also has an HTTP API.

    The directories are kept up to date while the page runs, and it shows only them. With no directory it
    shows the whole index, with no update.
    """
    from lookalike.web.server import serve

    if settings["token"] is not None and not re.fullmatch(r"[!-~]+", settings["token"]):
        raise UsageError("a token is made of ASCII letters, digits and punctuation, with no spaces")
    for method in settings["methods"]:
        get_method(method)
    serve(index, directories, _print_link, watch=not no_watch, open_browser=not no_browser, **settings)


def _print_link(link: str) -> None:
    click.echo(link)
    print_message("Open this link to see your images. Ctrl-C stops the server.")
