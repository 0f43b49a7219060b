"""Format the hits of a search as text, JSON, CSV or a contact sheet."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lookalike.cli.output import Record, print_message, print_results
from lookalike.search.formatting import build_hit_tile, format_notes, format_time
from lookalike.text import format_count

if TYPE_CHECKING:
    from lookalike.sheets import Outline, Section

MAX_SHEET_SEARCHES = 500  # searches of --each on a contact sheet, so that the page stays loadable

type Query = str | Path | bytes
"""An image's path, or its content from standard input."""


class SearchResult(NamedTuple):
    """The hits for `queries` taken together, or the reason why a query could not be read."""

    queries: Sequence[Query]
    hits: list[Record]
    error: str | None = None

    @property
    def query_name(self) -> str:
        return _get_name(self.queries[0])


def _to_csv_row(hit: Record) -> Record:
    return hit | {"match": json.dumps(hit["match"])} if hit["match"] else hit


def _get_name(query: Query) -> str:
    return "-" if isinstance(query, bytes) else os.fspath(query)


def _format_hit(hit: Record) -> str:
    return f"{hit['similarity']:.3f}  {hit['path']}" + "".join(f"  [{note}]" for note in format_notes(hit))


def print_hits(output_format: str, hits: list[Record], columns: list[str]) -> None:
    paths, lines = (hit["path"] for hit in hits), map(_format_hit, hits)
    print_results(
        output_format, document=hits, columns=columns, rows=map(_to_csv_row, hits), paths=paths, lines=lines
    )


def print_hits_by_query(output_format: str, results: Iterable[SearchResult], columns: list[str]) -> None:
    print_results(
        output_format,
        document=(
            {"query": each.query_name, "hits": each.hits} | ({"error": each.error} if each.error else {})
            for each in results
        ),
        columns=["query", *columns],
        rows=({"query": each.query_name, **_to_csv_row(hit)} for each in results for hit in each.hits),
        paths=(hit["path"] for each in results for hit in each.hits),
        lines=(
            line
            for each in results
            if not each.error
            for line in [each.query_name, *(f"  {_format_hit(hit)}" for hit in each.hits)]
        ),
    )


def write_search_sheet(
    path: Path,
    results: Sequence[SearchResult],
    text: str | None,
    counterexamples: Sequence[Query],
    region: Sequence[int] | None,
) -> None:
    from lookalike.sheets import write_sheet

    searches = results[:MAX_SHEET_SEARCHES]
    sections = [
        each for result in searches for each in _build_sections(result, text, counterexamples, region)
    ]
    write_sheet(path, "Search results", sections)
    note = f", with the first {MAX_SHEET_SEARCHES} searches" if len(results) > MAX_SHEET_SEARCHES else ""
    print_message(f"Wrote {path}{note}.")


def _build_sections(
    result: SearchResult, text: str | None, counterexamples: Sequence[Query], region: Sequence[int] | None
) -> list[Section]:
    """Return a section of the examples with their verified hits, and one of the similar hits, or only one."""
    from lookalike.sheets import Outline, Section, Tile

    verified, similar = (
        [hit for hit in result.hits if hit["match"]],
        [h for h in result.hits if not h["match"]],
    )
    roles = ["example"] * len(result.queries) + ["counter-example"] * len(counterexamples)
    if region:
        roles[0] += f", region {','.join(map(str, region))}"
    tiles = []
    for i, (query, role) in enumerate(zip([*result.queries, *counterexamples], roles, strict=True)):
        outlines: dict[float | None, list[Outline]] = {}  # by the time of a video's frame
        for color_index, match in enumerate(hit["match"] for hit in verified):
            if match.get("example_index", 0) == i:
                outlines.setdefault(match.get("query_time"), []).append(
                    Outline(match["query_polygon"], color_index)
                )
        for time in sorted(outlines, key=lambda time: time or 0) or [None]:
            lines = [role if time is None else f"{role}, at {format_time(time)}"]
            tiles.append(
                Tile(query, os.path.basename(_get_name(query)), lines, True, time, outlines.get(time, ()))
            )
    names = [os.path.basename(_get_name(query)) for query in result.queries]
    subject = ", ".join(names[:3] + ["…"] * (len(names) > 3) + [f"“{text}”"] * bool(text))
    similar_tiles = [build_hit_tile(hit) for hit in similar]
    if not verified:
        return [Section(f"Like {subject}", tiles + similar_tiles, format_count(len(similar), "result"))]
    tiles += [build_hit_tile(hit, i) for i, hit in enumerate(verified)]
    note = f"{format_count(len(verified), 'result')}; a shared region has the same color on both images"
    sections = [Section(f"Verified matches of {subject}", tiles, note)]
    return sections + [
        Section(f"Like {subject}", similar_tiles, format_count(len(similar), "result"))
    ] * bool(similar)
