"""The RIFF chunks of a WebP file. The frames of an animation are compared as stored."""

from collections.abc import Iterator

import imagecodecs
import numpy as np

from lookalike.matching.containers.parts import Part, Role, find_trailer, format_fourcc, read_range

_ROLES = {
    **dict.fromkeys(["VP8", "VP8L", "ALPH"], Role.SAMPLES),
    **dict.fromkeys(["ANIM", "ANMF"], Role.LAYOUT),
    "ICCP": Role.COLOR,
}
_VP8X_LENGTH = 10  # bytes: flags that say which chunks follow, and the canvas size


def split_file(data: memoryview) -> Iterator[Part]:
    riff, offset = read_range(data, 0, 8 + int.from_bytes(data[4:8], "little")), 12
    while offset < len(riff):
        chunk_type = format_fourcc(read_range(riff, offset, 4))
        payload = read_range(riff, offset + 8, int.from_bytes(read_range(riff, offset + 4, 4), "little"))
        if chunk_type != "VP8X" or len(payload) != _VP8X_LENGTH:
            label = chunk_type if chunk_type in ("EXIF", "XMP") else f"{chunk_type} chunk"
            yield Part(_ROLES.get(chunk_type, Role.METADATA), label, payload)
        offset += 8 + len(payload) + len(payload) % 2
    yield from find_trailer(data, len(riff))


def decode_samples(data: memoryview) -> Iterator[np.ndarray]:
    yield imagecodecs.webp_decode(data, hasalpha=True)
