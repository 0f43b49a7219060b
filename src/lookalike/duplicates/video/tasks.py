"""What workers run for the search for copies of videos. Signatures travel in their stored form."""

import os
from collections.abc import Callable
from typing import NamedTuple

from lookalike.duplicates.video import signatures
from lookalike.duplicates.video.comparison import compare_videos
from lookalike.duplicates.video.results import VideoMatch
from lookalike.duplicates.video.streams import list_missing_streams
from lookalike.duplicates.video.upscaling import MIN_SCALE, is_upscaled
from lookalike.errors import UnreadableImage
from lookalike.images.video_container import open_video
from lookalike.store.entries import Entry, is_unchanged_on_disk


class VideoFile(NamedTuple):
    """A file, with those of its signatures that are known."""

    entry: Entry
    outline: bytes = b""
    sequence: bytes = b""


def run_tasks[T, R](function: Callable[[T], R], tasks: list[T]) -> list[R | UnreadableImage]:
    outcomes: list[R | UnreadableImage] = []
    for task in tasks:
        try:
            outcomes.append(function(task))
        except UnreadableImage as error:  # A new error has no traceback, which would keep frames alive.
            outcomes.append(UnreadableImage(error.name, error.reason, error.detail))
        except Exception as error:  # One malformed video must not stop the run.
            outcomes.append(UnreadableImage("", "could not be compared", f"{type(error).__name__}: {error}"))
    return outcomes


def compute_signature(file: VideoFile) -> bytes:
    """Return the outline, or if `file` has it, the sequence."""
    with open_video(file.entry.path) as video:
        if file.outline:
            properties, margins, *_ = signatures.unpack_outline(file.outline)
            data = signatures.pack_sequence(signatures.compute_sequence(video, properties.duration, margins))
        else:
            data = signatures.pack_outline(signatures.compute_outline(video))
    _require_unchanged(file.entry)
    return data


def compare_files(files: tuple[VideoFile, VideoFile]) -> VideoMatch | None:
    first, second = files
    outlines = signatures.unpack_outline(first.outline), signatures.unpack_outline(second.outline)
    sequences = signatures.unpack_sequence(first.sequence), signatures.unpack_sequence(second.sequence)
    if not (match := compare_videos(outlines, sequences)):
        return None
    scale = outlines[1].properties.content_size[1] / outlines[0].properties.content_size[1]
    if not match.edits and max(scale, 1 / scale) >= MIN_SCALE:
        larger, smaller = (second, first) if scale > 1 else (first, second)
        if is_upscaled(larger.entry.path, smaller.entry.path, outlines[0].properties.duration):
            match = match._replace(upscaled=1 if scale > 1 else -1)
    if any(each.properties.audio_count or each.properties.subtitle_count for each in outlines):
        lost = " ".join(list_missing_streams(first.entry.path, second.entry.path, -match.time_offset))
        gained = " ".join(list_missing_streams(second.entry.path, first.entry.path, match.time_offset))
        flags = {
            "muted": "audio" in lost and "audio" not in gained,
            "with sound": "audio" in gained and "audio" not in lost,
            "redubbed": "audio" in lost and "audio" in gained,
            "other subtitles": "subtitles" in lost + gained,
        }
        match = match._replace(edits=(*match.edits, *filter(flags.get, flags)))
    for file in files:
        _require_unchanged(file.entry)
    return match


def _require_unchanged(entry: Entry) -> None:
    """Results are cached by content, so they must come from the bytes that were indexed."""
    if not is_unchanged_on_disk(entry):
        raise UnreadableImage(os.fspath(entry.path), "changed since it was indexed")
