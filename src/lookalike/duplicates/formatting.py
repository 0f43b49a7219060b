"""Format groups of copies as text, as records for JSON and CSV, and as a contact sheet."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from lookalike.duplicates.members import Group, Member
from lookalike.text import format_count, format_size

if TYPE_CHECKING:
    from lookalike.sheets import Section

COLUMNS = [
    "group",
    "path",
    "relation",
    "edits",
    "side",
    "format",
    "width",
    "height",
    "size",
    "quality",
    "corruption",
]
MAX_SHEET_TILES = 2400  # thumbnails after which no further group is added, so that the page stays loadable
MAX_GROUP_TILES = 40  # thumbnails per group
_CORRUPTION_LABELS = {
    "corrupt": "corrupt: a few bytes differ from the intact file",
    "outvoted": "probably corrupt: a few bytes differ from a version that has more copies",
    "undetermined": "may be corrupt: a few bytes differ, and nothing shows which file is intact",
}
_KIND_LABELS = {
    "identical": "identical files",
    "same": "the same picture",
    "edited": "with edits",
    "near_duplicate": "shots of one moment",
}


def make_record(group: Group) -> dict[str, Any]:
    return {
        "kind": group.kind,
        "keep": group.keep.entry.path,
        "reason": group.reason,
        "gain": group.gain,
        "files": [_make_file_record(member) for member in group.files],
    }


def make_rows(groups: Sequence[Group]) -> Iterator[dict[str, Any]]:
    """Yield one row per file, with the keys in `COLUMNS`."""
    for number, group in enumerate(groups, 1):
        for member in group.files:
            yield _make_file_record(member) | {"group": number, "edits": " ".join(member.edits)}


def format_lines(groups: Sequence[Group], show_side: bool) -> Iterator[str]:
    for number, group in enumerate(groups, 1):
        if number > 1:
            yield ""
        yield f"Group {number}: {_format_heading(group)}"
        for member in group.files:
            side = f"{member.side:8}" * show_side
            mark = "*" if member is group.keep else " "
            details = f"[{_format_encoding(member)}]  {_format_relation(member, group)}"
            yield f"{mark} {side}{member.entry.path}  {details}"


def format_total(groups: Sequence[Group]) -> str:
    if not groups:
        return "No copies found."
    relations = [member.relation for group in groups for member in group.files[1:]]
    shot_count = relations.count("near_duplicate")
    counts = [format_count(len(relations) - shot_count, "copy", "copies")] * (len(relations) > shot_count)
    copies = " and ".join(counts + [format_count(shot_count, "near-duplicate")] * bool(shot_count))
    gain = format_size(sum(group.gain for group in groups))
    total = f"{copies} in {format_count(len(groups), 'group')}; {gain} to gain."
    if corrupt_count := sum(any(member.corruption for member in group.files) for group in groups):
        total += f" A file is corrupt in {format_count(corrupt_count, 'group')}."
    return total


def iter_sections(groups: Sequence[Group], show_side: bool) -> Iterator[Section]:
    """Yield a section of a contact sheet for each group."""
    from lookalike.sheets import Section, Tile

    for number, group in enumerate(groups, 1):
        tiles = []
        for member in group.files[:MAX_GROUP_TILES]:
            file, side = member.entry.path, f"{member.side}: " * show_side
            lines = [_format_relation(member, group), _format_encoding(member), f"{side}{file.parent}"]
            tiles.append(Tile(file, file.name, lines, is_highlighted=member is group.keep))
        truncation_note = f"; the first {MAX_GROUP_TILES} are shown" * (len(group.files) > MAX_GROUP_TILES)
        yield Section(f"Group {number}", tiles, _format_heading(group) + truncation_note)


def write_html(path: str | os.PathLike[str], groups: Sequence[Group], show_side: bool) -> None:
    from lookalike.sheets import write_sheet

    sections, tile_budget = [], MAX_SHEET_TILES
    for section in iter_sections(groups, show_side):
        sections.append(section)
        if (tile_budget := tile_budget - len(section.tiles)) <= 0:
            break
    note = f": the first {len(sections):,} of {len(groups):,} groups" * (len(sections) < len(groups))
    write_sheet(path, "Copies" + note, sections)


def _make_file_record(member: Member) -> dict[str, Any]:
    entry = member.entry
    return {
        "path": entry.path,
        "relation": member.relation,
        "edits": member.edits,
        "side": member.side,
        "format": entry.format,
        "width": entry.width,
        "height": entry.height,
        "size": entry.size,
        "quality": member.quality,
        "extra_metadata": member.extra_metadata,
        "corruption": member.corruption,
        "time_range": member.time_range,
    }


def _format_heading(group: Group) -> str:
    files = format_count(len(group.files), "file")
    return f"{files}, {_KIND_LABELS[group.kind]}; {format_size(group.gain)} to gain"


def _format_encoding(member: Member) -> str:
    entry = member.entry
    quality = f" q{member.quality}" if member.quality and entry.format == "JPEG" else ""
    return f"{entry.width}×{entry.height} {entry.format}{quality}, {format_size(entry.size)}"


def _format_relation(member: Member, group: Group) -> str:
    parts = [f"keep: {group.reason}" if member is group.keep else member.summary]
    if member.extra_metadata:
        parts.append(f"has other {', '.join(member.extra_metadata)}")
    if member.corruption:
        parts.append(_CORRUPTION_LABELS[member.corruption])
    return "; ".join(parts)
