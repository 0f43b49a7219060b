"""Read capture times: from the first bytes of a camera's file, and with a decoder only from other files."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lookalike.duplicates.directories.listing import describe_read_error
from lookalike.errors import UnreadableImage
from lookalike.images.formats import RAW_SUFFIXES, VIDEO_SUFFIXES
from lookalike.images.metadata import Tags, parse_xmp_capture_time
from lookalike.indexing.indexer import Indexer

HEAD_BYTES = 2**17  # twice the limit of a JPEG's EXIF segment
JPEG_SIGNATURE = b"\xff\xd8\xff"
_EXIF_START = re.compile(rb"(?:Exif\0\0|CMT2)(?=II\*\0|MM\0\*)")  # in JPEG, HEIF and RAF; in CR3


class Header(NamedTuple):
    capture_time: str | None = None
    problem: str | None = None  # why the file is not imported
    is_comparable: bool = False  # whether it is a still image, other than RAW, that a decoder may accept


def read_head(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(HEAD_BYTES)


def find_exif(head: bytes) -> bytes:
    """Return `head` from the start of its TIFF structure, or else unchanged."""
    match = None if head[:2] in (b"II", b"MM") else _EXIF_START.search(head)
    return head[match.end() :] if match else head


def read_header(path: str) -> Header | None:
    """Return the header if the first bytes of the file settle it, and otherwise None."""
    try:
        head = read_head(path)
    except OSError as error:
        return Header(problem=describe_read_error(error))
    if not head:
        return Header(problem="it is empty")
    if _get_suffix(path) in VIDEO_SUFFIXES:
        return None
    capture_time = Tags(find_exif(head)).get_capture_time()
    if not (capture_time or head.startswith(JPEG_SIGNATURE)):
        return None
    return Header(capture_time or parse_xmp_capture_time(head), is_comparable=is_processed_image(path))


def read_headers(indexer: Indexer, paths: Iterable[str]) -> Iterator[tuple[str, Header]]:
    """Yield each path with its header, in any order."""
    undecided = []
    for path in paths:
        if header := read_header(path):
            yield path, header
        else:
            undecided.append(path)
    if undecided:
        for path, result in indexer.create_scheduler().map(_decode_headers, undecided, lambda path: 5):
            yield path, result if isinstance(result, Header) else Header()  # The decoder crashed.


def _decode_headers(paths: list[str]) -> list[Header]:
    return [_decode_header(path) for path in paths]


def _decode_header(path: str) -> Header:
    """A damaged or unsupported file is still imported, since another program may read it."""
    from lookalike.images.picture import Picture
    from lookalike.images.video_container import is_video, read_video_info

    try:
        if _get_suffix(path) in VIDEO_SUFFIXES or is_video(path):
            return Header(read_video_info(path).capture_time)
        return Header(Picture(path).facts.taken, is_comparable=is_processed_image(path))
    except UnreadableImage as error:
        is_refused = error.reason == "not an image" and is_processed_image(path)
        return Header(problem="it is not an image" if is_refused else None)


def is_processed_image(path: str) -> bool:
    """Return whether a media file is neither RAW nor a video. Only such files have versions to compare."""
    return (suffix := _get_suffix(path)) not in RAW_SUFFIXES and suffix not in VIDEO_SUFFIXES


def _get_suffix(path: str) -> str:
    return path[path.rfind(".") :].lower()
