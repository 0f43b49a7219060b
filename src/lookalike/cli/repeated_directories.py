"""The output of `dupes --by-directory`."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from lookalike.cli.output import print_message, print_results
from lookalike.cli.progress import print_skipped_files, show_progress_bar
from lookalike.duplicates.directories import DirectoryRelation
from lookalike.errors import LookalikeError
from lookalike.index import Index
from lookalike.text import format_count, format_size


def print_repeated_directories(
    index: Index,
    directories: tuple[Path, ...],
    against: tuple[Path, ...],
    output_format: str,
    fail_on_match: bool,
) -> None:
    if not (directories or index.status().folders):
        raise LookalikeError("the index is empty; name a directory, as in `lookalike dupes ~/Pictures`")
    with show_progress_bar() as progress:
        relations = index.repeated_directories(directories or None, against or None, progress)
    print_results(
        output_format,
        document=relations,
        columns=[field.name for field in dataclasses.fields(DirectoryRelation)],
        rows=map(dataclasses.asdict, relations),
        paths=dict.fromkeys(each.path for each in relations if each.relation != "overlapping"),
        lines=(line for each in relations for line in _format_relation(each)),
    )
    print_skipped_files("Not checked:", relations.unchecked)
    overlap_count = sum(each.relation == "overlapping" for each in relations)
    redundant = format_count(len(relations) - overlap_count, "redundant directory", "redundant directories")
    total = f"{redundant} ({format_size(relations.gain)}) and {format_count(overlap_count, 'overlap')}"
    print_message(f"Found {total}.")
    if relations:
        print_message("`lookalike clean FIRST --against SECOND` removes the copies between two of them.")
    if fail_on_match and (relations or relations.unchecked):
        raise LookalikeError(f"found {total}, and {len(relations.unchecked):,} not checked")


def _format_relation(relation: DirectoryRelation) -> Iterator[str]:
    files = format_count(relation.file_count, "file")
    shared = f"{relation.shared_file_count:,} of " * (relation.relation == "overlapping")
    yield f"{relation.path}  [{shared}{files}, {format_size(relation.size)}]"
    qualifier = "the files directly in " * relation.path.is_relative_to(relation.other_path)
    other_files = format_count(relation.other_file_count, "file")
    yield f"  {relation.summary} {qualifier}{relation.other_path}  [{other_files}]"
