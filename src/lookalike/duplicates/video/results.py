"""What is known of one video, and of a pair. Importing this loads no NumPy."""

import json
from typing import NamedTuple

from lookalike.matching.verification_result import reverse_edits

VERSION = 2  # increment it when signatures or comparisons change, to invalidate their caches
DURATION_TOLERANCE = 0.25  # seconds; a change of frame rate or container moves the ends by less

_EDIT_PAIRS = {"shortened": "longer", "muted": "with sound"}
_OPPOSITES = _EDIT_PAIRS | {second: first for first, second in _EDIT_PAIRS.items()}


class VideoProperties(NamedTuple):
    """The measures by which the canonical file is selected."""

    duration: float  # seconds of the video stream
    total_duration: float  # seconds of the longest stream
    is_truncated: bool
    content_size: tuple[float, float]  # width and height in pixels, inside any black bars
    frame_rate: float
    bit_depth: int
    codec: str
    bit_rate: float  # of the video stream
    audio_count: int
    subtitle_count: int
    metadata: dict[str, str]  # the values of those kinds that it has: "capture time", "GPS", …


def parse_outline_header(outline: bytes) -> tuple[VideoProperties, tuple[float, float], int]:
    """Return the fields of a stored `Outline` but its descriptors, which follow this line of JSON."""
    properties, margins, query_count = json.loads(outline.partition(b"\n")[0])
    return VideoProperties(*properties), tuple(margins), query_count


class VideoMatch(NamedTuple):
    """How the second of two copies differs from the first. Videos that are not copies have None."""

    edits: tuple[str, ...] = ()
    time_offset: float = 0.0  # the first's time, minus the second's time of the same frame
    upscaled: int = 0  # 1 if the second is an enlargement of the first; -1 if the reverse

    def swap_order(self) -> VideoMatch:
        edits = tuple(_OPPOSITES.get(edit, edit) for edit in reverse_edits(self.edits))
        return VideoMatch(edits, 0.0 - self.time_offset, -self.upscaled)
