from pathlib import Path

import click

from lookalike.cli import options
from lookalike.cli.output import print_message, print_results
from lookalike.cli.progress import print_nontrivial_summary, print_skipped_files, show_progress_bar
from lookalike.duplicates import formatting
from lookalike.duplicates.groups import Media
from lookalike.errors import LookalikeError, UsageError
from lookalike.index import Index
from lookalike.text import format_count, format_ignored_suffixes

_FILE_OR_DIRECTORY = options.UserPath(readable=False, path_type=Path)  # --not-copies takes files


@click.command()
@options.directories_argument(path_type=_FILE_OR_DIRECTORY)
@click.option(
    "--against",
    multiple=True,
    type=options.DIRECTORY,
    metavar="DIRECTORY",
    help="List only copies of its files.",
)
@click.option("--near-duplicates", is_flag=True, help="Also group shots of one moment, and keep the best.")
@click.option("--by-directory", is_flag=True, help="List directories that equal, contain or overlap another.")
@options.media_option
@options.keep_option
@click.option("--fail-on-match", is_flag=True, help="Exit with 1 on a copy, or on anything not checked.")
@click.option("--not-copies", "mark", is_flag=True, help="Name files, not directories: they are not copies.")
@click.option("--forget-not-copies", "unmark", is_flag=True, help="Name files: remove their mark.")
@options.no_update_option
@options.html_option
@options.jobs_option
@options.with_output
@options.with_index
def command(
    index: Index,
    directories: tuple[Path, ...],
    against: tuple[Path, ...],
    near_duplicates: bool,
    by_directory: bool,
    media: Media | None,
    keep: str,
    fail_on_match: bool,
    mark: bool,
    unmark: bool,
    no_update: bool,
    html: Path | None,
    output_format: str,
) -> None:
    """List the files that are copies of one another, in groups, each with the file to keep first.

    A copy is identical, the same picture (resized, recompressed, in another format), or edited (rotated,
    cropped, captioned and so on). With no directory, the whole index is searched. No file is
    changed; `lookalike clean` removes copies.
    """
    if mark or unmark:
        if (mark and unmark) or against or fail_on_match or html or near_duplicates or by_directory or media:
            raise UsageError("--not-copies and --forget-not-copies take files and no other option")
        return _update_marks(index, directories, mark)
    if by_directory:
        from lookalike.cli.repeated_directories import print_repeated_directories

        if near_duplicates or html or media:
            raise UsageError("--by-directory does not go with --near-duplicates, --html or --media")
        return print_repeated_directories(index, directories, against, output_format, fail_on_match)
    if not (directories or against or index.methods()):
        raise LookalikeError("the index is empty; name a directory, as in `lookalike dupes ~/Pictures`")
    with show_progress_bar() as progress:
        groups = index.duplicates(
            directories or None,
            against or None,
            keep,
            progress,
            update=not no_update,
            media=media,
            near_duplicates=near_duplicates,
        )
    print_results(
        output_format,
        document=map(formatting.make_record, groups),
        columns=formatting.COLUMNS,
        rows=formatting.make_rows(groups),
        paths=(member.entry.path for group in groups for member in group.files),
        lines=formatting.format_lines(groups, show_side=bool(against)),
    )
    print_nontrivial_summary(summary := groups.summary)
    if not (summary or directories) and (ignored_suffixes := index.status().ignored_suffixes):
        print_message(f"Index: {format_ignored_suffixes(ignored_suffixes)}.")
    reported = {*summary.offline, *(file.path for file in summary.skipped)} if summary else set()
    print_skipped_files("Not checked:", [file for file in groups.unchecked if file.path not in reported])
    print_message(formatting.format_total(groups))
    if html:
        formatting.write_html(html, groups, show_side=bool(against))
        print_message(f"Wrote {html}.")
    if fail_on_match and (groups or groups.unchecked):
        matches = f"{format_count(len(groups), 'group')} of copies" if groups else "no copies"
        unchecked = f", and {len(groups.unchecked):,} not checked" if groups.unchecked else ""
        raise LookalikeError(f"found {matches}{unchecked}")


def _update_marks(index: Index, files: tuple[Path, ...], mark: bool) -> None:
    if mark:
        index.not_copies(files)
        print_message(f"Marked {format_count(len(files), 'file')} as not copies of each other.")
    else:
        print_message(
            "Removed the mark." if index.forget_not_copies(files) else "These files were not marked."
        )
