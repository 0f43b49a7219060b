"""PNG chunks. The frames of an APNG after the default image are compared as stored."""

import struct
import zlib
from collections.abc import Iterator

import imagecodecs
import numpy as np

from lookalike.images.decoders.file_structure import iter_chunks
from lookalike.matching.containers.parts import Part, Role, find_trailer, format_fourcc, read_range

_ROLES = {
    **dict.fromkeys(["PLTE", "tRNS", "acTL", "fcTL", "fdAT"], Role.LAYOUT),
    **dict.fromkeys(["iCCP", "sRGB", "gAMA", "cHRM", "cICP", "mDCV", "cLLI", "sBIT"], Role.COLOR),
    "pHYs": Role.DENSITY,
}
_CHANNEL_COUNTS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by color type
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_INFLATE_BYTES = 1 << 14  # compressed bytes per call, which inflate to at most 17 MB


def _join_image_data(data: memoryview) -> bytes:
    return b"".join(data[start:end] for chunk_type, start, end in iter_chunks(data) if chunk_type == b"IDAT")


def split_file(data: memoryview) -> Iterator[Part]:
    """The IDAT chunks are one part, so that equal streams need no decoding however they are split."""
    yield Part(Role.SAMPLES, "image data", _join_image_data(data))
    for chunk_type, start, end in iter_chunks(data):
        payload, name = data[start:end], format_fourcc(chunk_type)
        if zlib.crc32(data[start - 4 : end]).to_bytes(4) != read_range(data, end, 4):
            raise ValueError(f"wrong CRC in the chunk at offset {start - 8}")
        if name == "IHDR":
            yield Part(Role.LAYOUT, "header", payload[:12])
            yield Part(Role.SAMPLES, "interlace method", payload[12:])
        elif name == "IEND" and not payload:
            yield from find_trailer(data, end + 4)
            return
        elif name not in ("IDAT", "iDOT"):  # iDOT has Apple's offsets into IDAT for parallel decoding
            yield Part(
                _ROLES.get(name, Role.METADATA), "EXIF" if name == "eXIf" else f"{name} chunk", payload
            )
    raise ValueError("no empty IEND chunk")


def decode_samples(data: memoryview) -> Iterator[np.ndarray]:
    """A palette image is decoded as gray, which gives its indices instead of their colors."""
    width, height, depth, color_type, interlaced = struct.unpack_from(">IIBB2xB", data, 16)
    passes = _ADAM7 if interlaced else [(0, 0, 1, 1)]
    shapes = [(len(range(x, width, dx)), len(range(y, height, dy))) for x, y, dx, dy in passes]
    pixel_bits = depth * _CHANNEL_COUNTS[color_type]
    expected = sum(rows * (1 + (columns * pixel_bits + 7) // 8) for columns, rows in shapes if columns)
    _check_stream(_join_image_data(data), expected)
    header = b"".join([data[12:25], b"\0" if color_type == 3 else data[25:26], data[26:29]])
    chunks = (
        data[start - 8 : end + 4] for name, start, end in iter_chunks(data) if name in (b"IDAT", b"IEND")
    )
    yield imagecodecs.png_decode(b"".join([data[:12], header, zlib.crc32(header).to_bytes(4), *chunks]))


def _check_stream(stream: bytes, expected_length: int) -> None:
    """Reject a `stream` that has more than the scanlines, since decoders ignore the excess."""
    inflater, length = zlib.decompressobj(), 0
    for start in range(0, len(stream), _INFLATE_BYTES):
        length += len(inflater.decompress(stream[start : start + _INFLATE_BYTES]))
        if inflater.unused_data or length > expected_length:
            raise ValueError("extraneous bytes in the image data")
    if length < expected_length:
        raise ValueError("truncated image data")
