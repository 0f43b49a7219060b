from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from lookalike.cli import options
from lookalike.cli.output import Record, print_message, print_results
from lookalike.cli.progress import update_if_writable
from lookalike.errors import LookalikeError
from lookalike.index import Index, Media
from lookalike.text import format_count

MAX_SHEET_TILES = 2400  # thumbnails on a contact sheet, unless -n is given, so that the page stays loadable
MAX_GROUP_TILES = 24  # thumbnails per group, unless -n is given


@click.command()
@options.directories_argument()
@click.option("--count", type=int, metavar="N", help="How many groups. [default: chosen from the images]")
@click.option(
    "-n", "limit", type=click.IntRange(1), metavar="N", help="Only the N most typical files of each group."
)
@options.method_option()
@options.media_option
@options.no_update_option
@options.html_option
@options.jobs_option
@options.with_output
@options.with_index
def command(
    index: Index,
    directories: tuple[Path, ...],
    count: int | None,
    limit: int | None,
    method: str | None,
    media: Media,
    no_update: bool,
    html: Path | None,
    output_format: str,
) -> None:
    """Sort a collection into groups of similar images. The most typical of each comes first, marked *.

    With no directory, the whole index is sorted, with no update.
    """
    if directories and not no_update:
        update_if_writable(index, directories, index.choose_grouping_method(method, count), media=media)
    elif not index.methods():
        raise LookalikeError("the index is empty; name a directory, as in `lookalike groups ~/Pictures`")
    groups = index.group_contents(directories or None, method, count, media=media)

    def make_records(max_files: int | None) -> Iterator[Record]:
        """Yield one group at a time, so that a large collection's paths are never all in memory."""
        for number, content_ids in enumerate(groups, 1):
            entries = index.files_of(content_ids[:max_files], directories or None)
            if files := [{"path": entry.path} for entry in entries][:max_files]:
                yield {
                    "group": number,
                    "images": len(content_ids),
                    "typical": files[0]["path"],
                    "files": files,
                }

    if html:
        tiles_per_group = limit or min(MAX_GROUP_TILES, MAX_SHEET_TILES // max(len(groups), 1))
        _write_sheet(html, make_records(tiles_per_group))
    records = make_records(limit)
    print_results(
        output_format,
        document=records,
        columns=["group", "path", "typical"],
        rows=(
            {"group": group["group"], "path": file["path"], "typical": rank == 0}
            for group in records
            for rank, file in enumerate(group["files"])
        ),
        paths=(file["path"] for group in records for file in group["files"]),
        lines=(line for group in records for line in _format_group(group)),
    )
    print_message(f"{format_count(sum(map(len, groups)), 'image')} in {format_count(len(groups), 'group')}.")


def _format_group(group: Record) -> Iterator[str]:
    if group["group"] > 1:
        yield ""
    yield f"Group {group['group']}: {format_count(group['images'], 'image')}"
    for rank, file in enumerate(group["files"]):
        yield f"{' ' if rank else '*'} {file['path']}"


def _write_sheet(path: Path, groups: Iterable[Record]) -> None:
    from lookalike.sheets import Section, Tile, write_sheet

    sections = []
    for group in groups:
        typical, *others = (file["path"] for file in group["files"])
        tiles = [
            Tile(typical, typical.name, ["most typical", f"in {typical.parent.name}"], is_highlighted=True)
        ]
        tiles += [Tile(file, file.name, [f"in {file.parent.name}"]) for file in others]
        note = format_count(group["images"], "image")
        if len(tiles) < group["images"]:
            note += f", of which the {len(tiles):,} most typical"
        sections.append(Section(f"Group {group['group']}", tiles, note))
    write_sheet(path, "Groups of similar images", sections)
    print_message(f"Wrote {path}.")
