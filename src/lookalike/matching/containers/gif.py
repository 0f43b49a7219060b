"""GIF blocks. Frames are compared as stored."""

from collections.abc import Iterator

from lookalike.matching.containers.parts import Part, Role, find_trailer, read_range

_EXTENSION, _IMAGE, _TRAILER = b"!,;"
_GRAPHIC_CONTROL, _LOOP_COUNT = b"!\xf9", b"!\xff\x0bNETSCAPE2.0\x03\x01"
_LOOP_LENGTH = 19  # bytes


def split_file(data: memoryview) -> Iterator[Part]:
    offset = 13 + _get_palette_length(data[10])
    yield Part(Role.LAYOUT, "screen descriptor", read_range(data, 6, offset - 6))
    while data[offset] != _TRAILER:
        start = offset
        if data[start] not in (_EXTENSION, _IMAGE):
            raise ValueError(f"unknown block at offset {start}")
        offset += 2 if data[start] == _EXTENSION else 11 + _get_palette_length(data[start + 9])
        while data[offset]:
            offset += 1 + data[offset]
        offset += 1
        block = bytes(data[start:offset])
        is_loop_count = block.startswith(_LOOP_COUNT) and len(block) == _LOOP_LENGTH
        if block[0] == _IMAGE or block.startswith(_GRAPHIC_CONTROL) or is_loop_count:
            yield Part(Role.LAYOUT, "frame", block)
        else:
            yield Part(Role.METADATA, "extension block", block)
    yield from find_trailer(data, offset + 1)


def _get_palette_length(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0
