"""Read TIFF tags, which EXIF blocks, TIFF files and most RAW files share, and capture times.

Pillow reads these tags too, but takes longer over a camera's EXIF than feature extraction takes, and
emits warnings for malformed blocks. Here a malformed tag is treated as absent.
"""

import re
import struct
from collections.abc import Iterator
from datetime import datetime

SUBFILE_TYPE, WIDTH, HEIGHT, MAKE, ORIENTATION, DATE_TIME = 254, 256, 257, 271, 274, 306
SUB_IFDS, XMP, EXIF, PROFILE, DATE_TIME_ORIGINAL, DNG_VERSION = 330, 700, 34665, 34675, 36867, 50706
_INTEROP_INDEX, _DATE_TIME_DIGITIZED, _COLOR_SPACE, _INTEROP_IFD = 1, 36868, 40961, 40965

type Directory = dict[int, tuple[int, int, bytes]]
"""An IFD. For each tag: its type, its count, and the field that holds its value or the value's offset."""

_INTEGER_FORMATS = {1: "B", 3: "H", 4: "I", 13: "I", 16: "Q", 18: "Q"}
_MAX_ENTRY_COUNT = 512  # per directory

_TIMESTAMP = re.compile(rb"\s*(\d{4})\D__\D__(?:\D__\D__(?:\D__)?)?".replace(b"__", rb"([ \d]\d)"))

# In order of preference. Each is an attribute or an element, under any namespace prefix.
_XMP_PROPERTIES = tuple(
    re.compile(rb":%b(?:\s*=\s*[\"']|(?:\s[^<>]{0,200})?>)([^<\"']{10,80})" % name)
    for name in (b"DateTimeOriginal", b"DateCreated", b"DateTimeDigitized", b"CreateDate")
)


class Tags:
    """A TIFF or BigTIFF structure. `first` is its first directory, which is empty if it has none."""

    def __init__(self, data: bytes) -> None:
        self._data = data = data.removeprefix(b"Exif\0\0")
        self._byte_order = "<" if data[:2] == b"II" else ">"
        is_bigtiff = data[2:4] in (b"+\0", b"\0+")
        self._offset = struct.Struct(self._byte_order + ("Q" if is_bigtiff else "I"))
        self._count = struct.Struct(self._byte_order + ("Q" if is_bigtiff else "H"))
        self._entry = struct.Struct(self._byte_order + ("HHQ8s" if is_bigtiff else "HHI4s"))
        offset = self._read_integer(self._offset, self._offset.size) if data[:2] in (b"II", b"MM") else 0
        self.first, self._second_offset = self._read_directory(offset)
        self._exif, _ = self._read_directory(self.get_integer(EXIF))

    def _read_integer(self, layout: struct.Struct, offset: int) -> int:
        return layout.unpack_from(self._data, offset)[0] if offset + layout.size <= len(self._data) else 0

    def _read_directory(self, offset: int) -> tuple[Directory, int]:
        """Return the directory at `offset`, and the offset of the next one or 0."""
        if not offset:
            return {}, 0
        start = offset + self._count.size
        end = start + min(self._read_integer(self._count, offset), _MAX_ENTRY_COUNT) * self._entry.size
        table = self._data[start:end]
        entries = self._entry.iter_unpack(table[: len(table) - len(table) % self._entry.size])
        directory = {tag: (field_type, count, field) for tag, field_type, count, field in entries}
        return directory, self._read_integer(self._offset, end)

    def iter_directories(self) -> Iterator[Directory]:
        """Yield the chain of directories: in a TIFF file, its pages and their previews."""
        directory, next_offset, visited = self.first, self._second_offset, set()
        while directory and next_offset not in visited:
            yield directory
            visited.add(next_offset)
            directory, next_offset = self._read_directory(next_offset)

    def get_integer(self, tag: int, directory: Directory | None = None) -> int:
        """Return the value of a `tag` that holds one integer, or else 0."""
        field_type, count, field = (self.first if directory is None else directory).get(tag, (0, 0, b""))
        if count != 1 or field_type not in _INTEGER_FORMATS:
            return 0
        return struct.unpack_from(self._byte_order + _INTEGER_FORMATS[field_type], field.ljust(8, b"\0"))[0]

    def get_bytes(self, tag: int, directory: Directory | None = None) -> bytes:
        """Return the value of a `tag` that holds bytes or text."""
        _, count, field = (self.first if directory is None else directory).get(tag, (0, 0, b""))
        if count <= len(field):
            return field[:count]
        start = self._offset.unpack(field)[0]
        return self._data[start : start + count]

    def get_orientation(self) -> int:
        value = self.get_integer(ORIENTATION)
        return value if 1 <= value <= 8 else 1

    def get_capture_time(self) -> str | None:
        """Return DateTimeOriginal or DateTimeDigitized. DateTime is not used: editors rewrite it."""
        return (
            parse_timestamp(self.get_bytes(DATE_TIME_ORIGINAL, self._exif))
            or parse_timestamp(self.get_bytes(DATE_TIME_ORIGINAL))
            or parse_timestamp(self.get_bytes(_DATE_TIME_DIGITIZED, self._exif))
        )

    def is_adobe_rgb(self) -> bool:
        """DCF marks Adobe RGB as an uncalibrated ColorSpace with the index R03. Some cameras write 2."""
        color_space = self.get_integer(_COLOR_SPACE, self._exif)
        if color_space != 0xFFFF:
            return color_space == 2
        interoperability, _ = self._read_directory(self.get_integer(_INTEROP_IFD, self._exif))
        return self.get_bytes(_INTEROP_INDEX, interoperability).startswith(b"R03")


def parse_timestamp(text: bytes) -> str | None:
    """Convert an EXIF or ISO 8601 timestamp to `YYYY-MM-DDTHH:MM:SS`, dropping any UTC offset.

    Return None for an invalid one, such as the zeros that a camera without a clock writes. Hour 24 is
    hour 0 of the same date: some phones format the first hour of the day with a 1 to 24 clock.
    """
    if not (match := _TIMESTAMP.match(text)):
        return None
    year, month, day, hour, minute, second = map(int, match.groups(b"0"))
    try:
        return datetime(year, month, day, 0 if hour == 24 else hour, minute, second).isoformat()
    except ValueError:
        return None


def parse_xmp_capture_time(xmp: bytes) -> str | None:
    """Return the capture time in an XMP packet or sidecar, in local time, or None.

    The packet is searched, not parsed as XML, so that a truncated or malformed one still gives its date.
    """
    if not xmp:
        return None
    if b"\0" in xmp[:4]:  # UTF-16 or UTF-32; the names and dates are ASCII
        xmp = xmp.replace(b"\0", b"")
    for pattern in _XMP_PROPERTIES:
        for match in pattern.finditer(xmp):
            if capture_time := parse_timestamp(match[1]):
                return capture_time
    return None
