import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lookalike.cli import hits as formatting
from lookalike.cli import options
from lookalike.cli.hits import Query, SearchResult
from lookalike.cli.output import print_message
from lookalike.cli.progress import show_progress_bar, update_if_writable
from lookalike.errors import LookalikeError, UnreadableImage, UsageError
from lookalike.images.find import list_image_files
from lookalike.images.formats import MAX_FILE_BYTES
from lookalike.index import Index
from lookalike.text import format_count

if TYPE_CHECKING:
    from lookalike import Hit

_IMAGE = options.UserPath(allow_dash=True, readable=False)


def _create_pixel_parser(example: str, *counts: int) -> Callable[..., tuple[int, ...] | None]:
    """Return a callback that parses one of `counts` integers. A single integer stands for both sides."""

    def parse_pixels(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, ...] | None:
        if text is None:
            return None
        parts = re.split(r"\s*[,x× ]\s*", text.strip().lower())
        if len(parts) not in counts or not all(part.isdecimal() for part in parts):
            raise click.BadParameter(f"write whole numbers of pixels, as in {example}")
        return tuple(map(int, parts * 2 if len(parts) == 1 else parts))

    return parse_pixels


_parse_size = _create_pixel_parser("1000 or 1920x1080", 1, 2)
_parse_region = _create_pixel_parser("40,30,200,150", 4)


@click.command()
@click.argument("images", cls=options.PathArgument, nargs=-1, type=_IMAGE, metavar="[IMAGE]...")
@click.option(
    "--in",
    "folders",
    multiple=True,
    type=options.DIRECTORY,
    metavar="DIRECTORY",
    help="Update it, and search only it.",
)
@options.no_update_option
@click.option(
    "-n", default=20, type=click.IntRange(0), show_default=True, metavar="N", help="How many results."
)
@options.method_option()
@click.option("--not", "unlike", multiple=True, type=_IMAGE, metavar="IMAGE", help="A counter-example.")
@click.option("--region", metavar="X,Y,W,H", callback=_parse_region, help="A part of the first image.")
@click.option("--text", metavar="WORDS", help="Words to search for. Needs the extra `learned`.")
@click.option("--each", is_flag=True, help="A separate search for each image, or for each in a directory.")
@options.path_list_option("--files-from", "More images to search for")
@click.option("--after", metavar="DATE", help="Taken on or after the start of 2021, 2021-06 or 2021-06-30.")
@click.option("--before", metavar="DATE", help="Taken before the start of this date.")
@click.option("--min-size", metavar="WxH", callback=_parse_size, help="Minimum size, in either orientation.")
@click.option("--max-size", metavar="WxH", callback=_parse_size, help="Maximum size, in either orientation.")
@options.media_option
@click.option("--verified", is_flag=True, help="Only images that share a region with an example.")
@click.option(
    "--max-per-directory", type=click.IntRange(1), metavar="N", help="At most N hits from each directory."
)
@click.option(
    "--ignore-color", "--ignore-colour", "ignore_color", is_flag=True, help="Find the pattern in any colors."
)
@click.option(
    "--match-color",
    "--match-colour",
    "match_color",
    metavar="COLOR",
    help="Find the pattern in this color: a name, a hex value or an image.",
)
@click.option("--min-similarity", type=click.FloatRange(0, 1), metavar="S", help="Omit less similar images.")
@click.option(
    "--significance", type=float, metavar="LEVEL", help="With frar: keep p-values of at least this."
)
@click.option("--rerank/--no-rerank", default=True, help="Rerank by a random walk. [default: on]")
@click.option("--copies", is_flag=True, help="Mark the hits that are verified copies of the first image.")
@options.html_option
@options.jobs_option
@options.with_output
@options.with_index
def command(
    index: Index,
    images: tuple[str, ...],
    files_from: list[str] | None,
    unlike: tuple[str, ...],
    no_update: bool,
    each: bool,
    region: tuple[int, int, int, int] | None,
    copies: bool,
    html: Path | None,
    output_format: str,
    **request: Any,
) -> None:
    """Find an image wherever it appears, and the images most like it, each with its similarity from 0 to 1.

    Images that share a region with the example come first, marked as verified. Several images are taken
    together as examples of one thing. An example may be a video. - reads one from standard input.
    """
    names, text = [*images, *(files_from or ())], request["text"]
    if not names and (files_from is None if each else copies or not text):
        raise UsageError("give an image to search for, as in `lookalike search cat.jpg --in ~/Pictures`")
    if [*names, *unlike].count("-") > 1:
        raise UsageError("standard input holds only one image")
    if each and region:
        raise UsageError("--region applies to one search, not to --each")
    has_color = request["match_color"] is not None
    if request["ignore_color"] + has_color + (text is not None) > 1:
        raise UsageError("give only one of --ignore-color, --match-color and --text")
    for name in (*images, *unlike):  # The library's error would lack the hint about --text.
        if name != "-" and not os.path.lexists(name) and not index.get_entry(name):  # It may be offline.
            hint = ". To search by words, put them after --text" if {".", os.sep}.isdisjoint(name) else ""
            raise UsageError(f"{os.path.abspath(name)}: not found{hint}")
    queries = [query for name in names for query in _resolve_queries(name, allow_directory=each)]
    counterexamples = [query for name in unlike for query in _resolve_queries(name, allow_directory=False)]
    directories = request["folders"] = request["folders"] or None
    methods = index.choose_search_methods(for_update=True, **request)
    if directories and not no_update:
        index.validate_search(
            counterexamples if each else queries + counterexamples, region=region, **request
        )
        update_if_writable(index, directories, methods, media=request["media"])
    elif not index.methods():
        raise LookalikeError("the index is empty; name a directory with --in, or run `lookalike index`")
    columns = ["path", "score", "similarity", "width", "height", "taken", "offline"]
    columns += ["t2", "p_value"] * methods[0].supports_significance + ["copy"] * copies + ["time", "match"]
    request["update"] = not (directories or no_update)

    def make_result(examples: Sequence[Query], hits: Sequence[Hit] | UnreadableImage) -> SearchResult:
        if isinstance(hits, UnreadableImage):
            print_message(f"Skipped {hits}")
            return SearchResult(examples, [], hits.reason)
        records = [hit.to_record() for hit in hits]
        if copies:
            for record, relation in zip(records, index.copies_among(examples[0], hits), strict=True):
                record["copy"] = relation
        return SearchResult(examples, records)

    if each:
        with show_progress_bar() as progress:
            outcomes = index.search_each(queries, unlike=counterexamples, progress=progress, **request)
        stream = _track_progress(
            map(make_result, ([query] for query in queries), outcomes, strict=True),
            len(queries),
            request["verified"],
        )
        results = list(stream) if html else []  # Only a contact sheet needs them all in memory.
        formatting.print_hits_by_query(output_format, results or stream, columns)
    else:
        with show_progress_bar() as progress:
            hits = index.search(queries, unlike=counterexamples, region=region, progress=progress, **request)
        results = [make_result(queries, hits)]
        formatting.print_hits(output_format, results[0].hits, columns)
        if not hits and request["n"]:
            print_message(_explain_no_hits(request))
    if html:
        formatting.write_search_sheet(html, results, text, counterexamples, region)


def _explain_no_hits(request: dict[str, Any]) -> str:
    if request["verified"]:
        return "No verified match: no image shares a region with the example."
    level = request["significance"]
    return f"No image passes the test at level {level}." if level else "No image matches."


def _resolve_queries(name: str, allow_directory: bool) -> Sequence[Query]:
    """Return what the argument `name` stands for: standard input's bytes, a file, or a directory's images."""
    if name == "-":
        if not (data := sys.stdin.buffer.read(MAX_FILE_BYTES + 1)):
            raise LookalikeError("standard input is empty")
        return [data]
    path = os.path.abspath(os.path.expanduser(name))
    if not os.path.isdir(path):
        return [path]
    if not allow_directory:
        hint = "use --in to search in it, or --each to search for each image in it"
        raise UsageError(f"{name} is a directory; {hint}")
    return list_image_files(path, include_videos=True)


def _track_progress(results: Iterator[SearchResult], total: int, is_verified: bool) -> Iterator[SearchResult]:
    """Yield `results` with a progress bar, unless they go to the terminal, and then print their count."""
    error_count = unmatched_count = 0
    with show_progress_bar() as progress:
        for done, result in enumerate(results, 1):
            if not sys.stdout.isatty():
                progress("Searching", done, total)
            error_count += bool(result.error)
            unmatched_count += is_verified and not (result.hits or result.error)
            yield result
    skipped = f"; {error_count:,} skipped" if error_count else ""
    unmatched = f"; {unmatched_count:,} with no verified match" if unmatched_count else ""
    print_message(f"Searched for {format_count(total - error_count, 'image')}{unmatched}{skipped}.")
