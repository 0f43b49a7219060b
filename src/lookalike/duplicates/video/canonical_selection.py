"""Select the video to keep: complete, unmarked and of the best quality. `CRITERIA` is the whole ranking."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lookalike.duplicates.canonical_selection import FILE_CRITERIA, Candidate, apply_criteria
from lookalike.duplicates.video.results import DURATION_TOLERANCE, VideoProperties

SIZE_TOLERANCE = 0.05  # the relative difference in pixels or in frame rate that counts as none
RATE_TOLERANCE = 0.02  # that in bit rate; containers frame the same stream differently

# The approximate quality per bit of common codecs, relative to H.264. Others are older, or intra-frame.
_CODEC_EFFICIENCIES = {"av1": 1.8, "hevc": 1.5, "vp9": 1.4, "h264": 1.0, "vp8": 0.7, "vc1": 0.7, "wmv3": 0.7}
_OTHER_CODEC_EFFICIENCY = 0.1
_REVERSIBLE_EDITS = frozenset({"turned", "mirrored", "stretched", "retoned", "retouched", "redubbed"})


class _Features(NamedTuple):
    """A candidate, and the measures that depend on the rest of its group."""

    file: Candidate
    video: VideoProperties
    is_intact: bool
    is_longest: bool
    is_upscaled: bool
    version_support: int  # contents with the same reversible edits
    version_mtime: int  # the earliest among their files


def _score_edit(better: str, worse: str) -> Callable[[_Features], int]:
    return lambda f: (better in f.file.result.edits) - (worse in f.file.result.edits)


def count_pixels(video: VideoProperties) -> float:
    return video.content_size[0] * video.content_size[1]


def estimate_quality(video: VideoProperties) -> float:
    """Return the bit rate that H.264 would need for the same quality."""
    return video.bit_rate * _CODEC_EFFICIENCIES.get(video.codec, _OTHER_CODEC_EFFICIENCY)


CRITERIA: list[tuple[str, Callable[[_Features], Any]]] = [
    ("the whole video", lambda f: f.is_longest),
    ("in colour", _score_edit("coloured", "grey")),
    ("no caption", _score_edit("uncaptioned", "captioned")),
    ("no border", _score_edit("trimmed", "bordered")),
    ("not enlarged", lambda f: not f.is_upscaled),
    ("most pixels", lambda f: count_pixels(f.video)),
    ("most streams", lambda f: f.video.audio_count + f.video.subtitle_count),
    ("has the camera's data", lambda f: "camera" in f.video.metadata),
    ("unedited", lambda f: f.version_support),
    ("most frames", lambda f: f.video.frame_rate),
    ("greatest bit depth", lambda f: f.video.bit_depth),
    ("has its capture time", lambda f: "capture time" in f.video.metadata),
    ("the earliest version", lambda f: -f.version_mtime),
    ("least compressed", lambda f: estimate_quality(f.video)),
    ("most metadata", lambda f: len(f.video.metadata)),
    *FILE_CRITERIA,
]
_TOLERANCES = {
    "most pixels": SIZE_TOLERANCE,
    "most frames": SIZE_TOLERANCE,
    "least compressed": RATE_TOLERANCE,
}


def select_canonical_video(
    files: Sequence[Candidate], center: Candidate, properties: dict[int, VideoProperties], rule: str | bytes
) -> tuple[Candidate, str]:
    """Like `select_canonical_file`, with the `properties` of each content."""
    versions = {file.entry.content: _REVERSIBLE_EDITS.intersection(file.result.edits) for file in files}
    votes = Counter(versions.values())
    mtimes = {versions[f.entry.content]: f.entry.mtime for f in sorted(files, key=lambda f: -f.entry.mtime)}
    complete = [video for video in properties.values() if not video.is_truncated] or properties.values()
    min_duration = max(video.duration for video in complete) - DURATION_TOLERANCE
    upscaled = {
        (file if file.result.derived > 0 else center).entry.content for file in files if file.result.derived
    }
    features = [
        _Features(
            file,
            video,
            not video.is_truncated,
            video.duration >= min_duration,
            file.entry.content in upscaled,
            votes[versions[file.entry.content]],
            mtimes[versions[file.entry.content]],
        )
        for file in files
        for video in [properties[file.entry.content]]
    ]
    return apply_criteria(features, rule, CRITERIA, _TOLERANCES)


def is_no_better(video: VideoProperties, kept: VideoProperties) -> bool:
    """Whether `video` has no more pixels, frames, bits per sample or estimated quality than `kept`."""
    return (
        count_pixels(video) <= count_pixels(kept)
        and video.frame_rate <= (1 + SIZE_TOLERANCE) * kept.frame_rate
        and video.bit_depth <= kept.bit_depth
        and estimate_quality(video) <= (1 + RATE_TOLERANCE) * estimate_quality(kept)
    )
