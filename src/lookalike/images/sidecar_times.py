"""Capture times from the XMP and Google Takeout sidecars of an image file."""

import json
import os
from collections.abc import Iterable
from datetime import datetime, timedelta

from lookalike.errors import UnreadableImage
from lookalike.images.files import read_file
from lookalike.images.metadata import parse_xmp_capture_time
from lookalike.images.sidecars import TakeoutSidecars, normalize_name

MAX_SIDECAR_BYTES = 16_000_000  # A larger file is other data, such as annotations, and is not parsed.

type SidecarTimes = tuple[str | None, str | None]
"""The capture time from XMP, which overrides the image's own, and that from Takeout, which is a fallback.

Editors write a corrected time to the XMP sidecar. Takeout's time is in UTC, not the camera's local time.
"""


class SidecarIndex:
    """Finds an image's sidecars among the file names of its directory."""

    def __init__(self, names: Iterable[bytes]) -> None:
        decoded_names = [os.fsdecode(name) for name in names]
        self._takeout = TakeoutSidecars(decoded_names)
        self._xmp = {normalize_name(name[:-4]): name for name in decoded_names if _is_xmp(name)}

    def find_names(self, image_name: bytes) -> tuple[bytes, ...]:
        """Return the sidecars' names, closest match first: `a.jpg.xmp` before `a.xmp`."""
        name = normalize_name(os.fsdecode(image_name))
        matches = self._xmp.get(name), self._xmp.get(os.path.splitext(name)[0]), *self._takeout.find_all(name)
        return tuple(os.fsencode(match) for match in dict.fromkeys(matches) if match)


def read_sidecar_times(paths: Iterable[bytes]) -> SidecarTimes:
    """Return the first time of each kind in `paths`. An unreadable or malformed sidecar is ignored."""
    xmp_time = takeout_time = None
    for path in paths:
        try:
            data = read_file(path, MAX_SIDECAR_BYTES)
        except UnreadableImage:
            continue
        if _is_xmp(os.fsdecode(path)):
            xmp_time = xmp_time or parse_xmp_capture_time(data)
        else:
            takeout_time = takeout_time or _parse_takeout_time(data)
    return xmp_time, takeout_time


def _is_xmp(name: str) -> bool:
    return name[-4:].lower() == ".xmp"


def _parse_takeout_time(data: bytes) -> str | None:
    if b"photoTakenTime" not in data:
        return None
    try:
        seconds = int(json.loads(data)["photoTakenTime"]["timestamp"])
        return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat() if seconds else None
    except ValueError, TypeError, KeyError, OverflowError, RecursionError:
        return None
