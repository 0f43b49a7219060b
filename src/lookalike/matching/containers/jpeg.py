"""JPEG segments (ITU-T T.81, annex B)."""

import re
from collections.abc import Iterator

import numpy as np
import simplejpeg

from lookalike.images.decoders.file_structure import iter_segments
from lookalike.matching.containers.parts import Part, Role, find_trailer, read_range

_DHT, _SOS, _DQT, _DRI, _APP0, _APP14, _COM = 0xC4, 0xDA, 0xDB, 0xDD, 0xE0, 0xEE, 0xFE
_FRAME_MARKERS = {0xC0, 0xC1, 0xC2, 0xC9, 0xCA}  # the DCT processes
_END_OF_IMAGE = re.compile(rb"\xff\xd9")
_JFIF_LENGTH, _ADOBE_LENGTH = 14, 12  # bytes, without a thumbnail or other additions
_TABLE_LENGTH = 65  # bytes in an 8-bit quantization table. A segment may hold several
_NO_DENSITY = b"\0\0\1\0\1\0\0"  # JFIF's fields for square pixels of no stated size
_SIGNATURES = (
    (0xE1, b"Exif\0", Role.METADATA, "EXIF"),
    (0xE1, b"http://ns.adobe.com/", Role.METADATA, "XMP"),
    (0xE2, b"ICC_PROFILE\0", Role.COLOR, "ICC profile"),
    (_COM, b"", Role.METADATA, "comment"),
)


def split_file(data: memoryview) -> Iterator[Part]:
    offset, previous_marker = 2, 0
    for marker, start, end in iter_segments(data):
        yield from _classify_gap(previous_marker, data[offset : start - 4])
        yield from _classify_segment(marker, bytes(read_range(data, start, end - start)))
        offset, previous_marker = end, marker
    if not (match := _END_OF_IMAGE.search(data, offset)):
        raise ValueError("no end-of-image marker")
    yield from _classify_gap(previous_marker, data[offset : match.start()])
    yield from find_trailer(data, match.end())


def _classify_gap(previous_marker: int, gap: memoryview) -> Iterator[Part]:
    if previous_marker == _SOS:
        yield Part(Role.SAMPLES, "scan", gap)
    elif bytes(gap).strip(b"\xff"):
        yield Part(Role.METADATA, "unreferenced data", gap)


def _classify_segment(marker: int, payload: bytes) -> Iterator[Part]:
    if marker in _FRAME_MARKERS:
        yield Part(Role.LAYOUT, "frame header", payload[:6])  # precision, height, width, component count
    if marker in (*_FRAME_MARKERS, _DHT, _SOS, _DRI):
        yield Part(Role.SAMPLES, f"marker {marker:X}", payload)
    elif marker == _DQT:  # Files with different tables need no decoding to be told apart.
        for start in range(0, len(payload), _TABLE_LENGTH):
            yield Part(Role.LAYOUT, "quantization table", payload[start : start + _TABLE_LENGTH])
    elif marker == _APP0 and payload.startswith(b"JFIF\0") and len(payload) == _JFIF_LENGTH:
        if not payload.endswith(_NO_DENSITY):
            yield Part(Role.DENSITY, "JFIF density", payload[7:])
    elif marker == _APP14 and payload.startswith(b"Adobe") and len(payload) == _ADOBE_LENGTH:
        yield Part(Role.SAMPLES, "color transform", payload)
    elif marker >= _APP0:
        known = (kind for code, prefix, *kind in _SIGNATURES if code == marker and payload.startswith(prefix))
        role, label = next(known, (Role.METADATA, f"APP{marker - _APP0} segment"))
        yield Part(role, label, payload)  # type: ignore[arg-type]
    else:
        raise ValueError(f"unsupported marker {marker:X}")


def decode_samples(data: memoryview) -> Iterator[np.ndarray]:
    """Strict decoding rejects a scan that is truncated or followed by extraneous bytes."""
    colorspace = simplejpeg.decode_jpeg_header(data)[2]
    output = {"Gray": "GRAY", "CMYK": "CMYK", "YCCK": "CMYK"}.get(colorspace, "RGB")
    yield simplejpeg.decode_jpeg(data, output, fastdct=False, fastupsample=False, strict=True)
