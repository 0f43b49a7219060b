"""Iterate over JPEG segments, PNG chunks and ISO base media boxes.

Each function yields a type and the offsets of a payload. Its declared end may exceed a truncated file.
"""

import re
from collections.abc import Iterator

START_OF_SCAN, ADOBE = 0xDA, 0xEE
_END_OF_IMAGE = 0xD9
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # not stuffing, padding or a restart


def iter_segments(data: bytes | memoryview) -> Iterator[tuple[int, int, int]]:
    """Yield the segments before EOI (ITU-T T.81, annex B), skipping entropy-coded data and stray bytes."""
    end = 2
    while match := _MARKER.search(data, end):
        start = match.end()
        if data[start - 1] == _END_OF_IMAGE:
            return
        end = start + int.from_bytes(data[start : start + 2])
        yield data[start - 1], start + 2, end


def iter_chunks(data: bytes | memoryview) -> Iterator[tuple[bytes, int, int]]:
    """Yield the chunks of a PNG file, up to and including IEND. A CRC of 4 bytes follows each payload."""
    start, chunk_type = 16, b""
    while start <= len(data) and chunk_type != b"IEND":
        end = start + int.from_bytes(data[start - 8 : start - 4])
        yield (chunk_type := bytes(data[start - 4 : start])), start, end
        start = end + 12


def iter_boxes(data: bytes | memoryview) -> Iterator[tuple[bytes, int, int]]:
    """Yield the boxes of one level of a HEIF, AVIF or JPEG XL file."""
    offset = 0
    while offset + 8 <= len(data):
        length, start = int.from_bytes(data[offset : offset + 4]), offset + 8
        if length == 1:
            length, start = int.from_bytes(data[start : start + 8]), start + 8
        end = offset + length if length >= 8 else len(data)
        yield bytes(data[offset + 4 : offset + 8]), start, end
        offset = end
