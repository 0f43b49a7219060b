from pathlib import Path

import click

from lookalike.cli import options
from lookalike.cli.output import print_message
from lookalike.errors import UsageError
from lookalike.index import Index
from lookalike.text import format_count


@click.command()
@options.directories_argument()
@options.method_option("methods", multiple=True, help="Forget this method's descriptors, in all directories.")
@options.with_index
def command(index: Index, directories: tuple[Path, ...], methods: tuple[str, ...]) -> None:
    """Remove directories or methods from the index. No image file is changed."""
    if bool(directories) == bool(methods):
        raise UsageError("name either directories or methods to forget")
    image_count = index.forget(directories, methods)
    forgotten = format_count(image_count, "image") if directories else ", ".join(methods)
    print_message(f"Forgot {forgotten}. No image file was changed.")
