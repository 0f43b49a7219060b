"""Notes and tiles from the records of hits, for the command and for notebooks. It loads no NumPy."""

from typing import TYPE_CHECKING, Any

from lookalike.text import format_count

if TYPE_CHECKING:
    from lookalike.sheets import Tile

type Record = dict[str, Any]


def format_time(seconds: float) -> str:
    """Format as in "0:07.5" or "1:02:03.0"."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    return (f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)) + f":{tenths / 10:04.1f}"


def format_notes(hit: Record) -> list[str]:
    notes = [f"T² {hit['t2']:.1f}, p {hit['p_value']:.3g}"] if "p_value" in hit else []
    if hit["time"] is not None:
        notes.append(f"at {format_time(hit['time'])}")
    if hit["match"]:
        notes.append(f"verified: {format_count(hit['match']['inlier_count'], 'keypoint')}")
    if hit.get("copy"):
        notes.append(f"copy: {hit['copy']}")
    return notes + ["offline"] * hit["offline"]


def build_hit_tile(hit: Record, color_index: int = 0) -> Tile:
    from lookalike.sheets import Outline, Tile

    lines = [f"similarity {hit['similarity']:.2f}", *format_notes(hit), str(hit["path"].parent)]
    outlines = [Outline(hit["match"]["polygon"], color_index)] if hit["match"] else []
    return Tile(hit["path"], hit["path"].name, lines, time=hit["time"], outlines=outlines)
