"""The parts into which a file is split."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple


class Role(Enum):
    SAMPLES = auto()  # compressed samples, and the parameters that only their decoder needs
    LAYOUT = auto()  # how samples are interpreted: dimensions, depth, palette, timing
    COLOR = auto()  # metadata that changes the displayed colors: ICC profile, gamma
    DENSITY = auto()  # pixels per inch
    METADATA = auto()  # everything else, known or not


class Part(NamedTuple):
    """A segment, chunk, box or tag. `label` names it for the user."""

    role: Role
    label: str
    data: bytes | memoryview


def read_range(data: memoryview, start: int, length: int) -> memoryview:
    """Return `data[start : start + length]`, or raise `ValueError` if the range is out of bounds."""
    if length < 0 or start + length > len(data):
        raise ValueError(f"{length} bytes at offset {start} exceed the {len(data)} bytes available")
    return data[start : start + length]


def find_unreferenced(data: memoryview, ranges: Iterable[tuple[int, int]]) -> Iterator[Part]:
    """Yield the gaps between the (start, length) `ranges`, except zero padding."""
    end = 0
    for start, length in sorted([*ranges, (len(data), 0)]):
        if any(gap := data[end:start]):
            yield Part(Role.METADATA, "unreferenced data", gap)
        end = max(end, start + length)


def find_trailer(data: memoryview, end: int) -> Iterator[Part]:
    """Yield the bytes after offset `end`, if any: an MPO frame, a gain map, a motion photo's video."""
    if end < len(data):
        yield Part(Role.METADATA, "trailing data", data[end:])


def format_fourcc(code: bytes | memoryview) -> str:
    """Return a four-character code as printable ASCII."""
    return repr(bytes(code))[2:-1].strip()
