"""Recognize the video of a Live Photo, which is a companion of its still and no result of its own."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lookalike.images.sidecars import normalize_name

if TYPE_CHECKING:
    from lookalike.images.video_container import Video

MAX_DURATION = 4.0  # seconds. Phones record about 3; a longer video with a still beside it has a poster.

_VIDEO_SUFFIXES = b".mov", b".mp4"
_STILL_SUFFIXES = b".heic", b".heif", b".jpg", b".jpeg"
_APPLE_IDENTIFIER = "com.apple.quicktime.content.identifier"


def find_paired_videos(names: Sequence[bytes]) -> set[bytes]:
    """Return those of one directory's file `names` that are named like the video of a still among them."""
    if not (videos := [name for name in names if name[-4:].lower() in _VIDEO_SUFFIXES]):
        return set()
    stems = {_get_stem(name) for name in names if name.lower().endswith(_STILL_SUFFIXES)}
    return {name for name in videos if _get_stem(name).removesuffix("_hevc") in stems}


def is_live_photo_video(video: Video) -> bool:
    """Whether `video`, which is named like a still, is its motion part. Apple's may be of any length."""
    return _APPLE_IDENTIFIER in video.metadata or video.read_duration() < MAX_DURATION


def _get_stem(name: bytes) -> str:
    return normalize_name(os.path.splitext(os.fsdecode(name))[0]).removesuffix(".mp")  # as Pixel phones add
