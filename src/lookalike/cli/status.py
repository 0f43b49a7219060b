import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from lookalike.cli import options
from lookalike.cli.output import print_results
from lookalike.cli.progress import format_skipped_file
from lookalike.index import Index, Media
from lookalike.text import format_count, format_ignored_suffixes, format_size

if TYPE_CHECKING:
    from lookalike import Status


@click.command()
@click.option("--skipped", is_flag=True, help="List the files that were skipped, each with the reason.")
@options.media_option
@options.with_output
@options.with_index
def command(index: Index, skipped: bool, media: Media, output_format: str) -> None:
    """Show what the index contains: directories, offline drives, methods and skipped files."""
    if skipped:
        skips = index.skipped(media=media)
        records = [dataclasses.asdict(skip) for skip in skips]
        print_results(
            output_format,
            document=records,
            columns=["path", "reason", "detail"],
            rows=records,
            paths=(skip.path for skip in skips),
            lines=map(format_skipped_file, skips),
        )
        return
    status = index.status(media)
    document = dataclasses.asdict(status)
    print_results(
        output_format,
        document=document,
        columns=["path", "images", "offline", "videos"],
        rows=document["folders"],
        paths=(directory.path for directory in status.folders),
        lines=_format_status(status),
    )


def _format_status(status: Status) -> Iterator[str]:
    yield f"Index        {status.path} ({format_size(status.size)})"
    yield f"Images       {status.images:,}"
    if status.videos:
        yield f"Videos       {status.videos:,}"
    if not status.folders:
        yield "Nothing is indexed yet. Try `lookalike index ~/Pictures`."
    if status.methods:
        yield "Methods      " + ", ".join(f"{spec} ({count:,})" for spec, count in status.methods.items())
    if status.skipped:
        yield "Skipped      " + ", ".join(f"{count:,} {reason}" for reason, count in status.skipped.items())
    if status.ignored_suffixes:
        yield f"Other files  {format_ignored_suffixes(status.ignored_suffixes)}"
    for number, directory in enumerate(status.folders):
        notes = [format_count(directory.images, "image")] if directory.images or not directory.videos else []
        if directory.videos:
            notes.append(format_count(directory.videos, "video"))
        if directory.offline:
            is_partial = directory.offline != directory.images + directory.videos
            notes.append(f"{directory.offline:,} offline" if is_partial else "offline")
        if directory.exclude:
            notes.append("without " + " ".join(directory.exclude))
        yield f"{'' if number else 'Directories':13}{directory.path} ({', '.join(notes)})"
