"""The tags of a TIFF or BigTIFF file, in every image file directory (IFD)."""

import io
import math
import struct
from collections.abc import Iterator

import numpy as np

from lookalike.images.decoders.base import check_size
from lookalike.matching.containers.parts import Part, Role, find_unreferenced, read_range

# Bytes per value, by field type.
_TYPE_SIZES = dict(enumerate([1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4], 1)) | {16: 8, 17: 8, 18: 8}
_BYTE_COUNT_TAGS = {273: 279, 324: 325}  # by the tag of the offsets: strips, tiles
_CHILD_IFDS = {34665: "EXIF", 34853: "GPS", 40965: "interoperability"}
_SUB_IFDS = 330
# The defaults of NewSubfileType, Orientation, SamplesPerPixel, PlanarConfiguration and SampleFormat.
_DEFAULTS = {254: 0, 274: 1, 277: 1, 284: 1, 339: 1}
_ROLES = {
    # Compression, FillOrder, RowsPerStrip, Predictor, TileWidth, TileLength, JPEGTables
    **dict.fromkeys([259, 266, 278, 317, 322, 323, 347], Role.SAMPLES),
    # ImageWidth, ImageLength, BitsPerSample, PhotometricInterpretation, ColorMap, ExtraSamples, YCbCr
    **dict.fromkeys([*_DEFAULTS, 256, 257, 258, 262, 320, 338, 529, 530, 531, 532], Role.LAYOUT),
    # TransferFunction, WhitePoint, PrimaryChromaticities, InterColorProfile
    **dict.fromkeys([301, 318, 319, 34675], Role.COLOR),
    **dict.fromkeys([282, 283, 296], Role.DENSITY),
}


class _Parser:
    """Reads IFDs, and records in `ranges` the (start, length) of everything that they refer to."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._order = data, "<" if data[:2] == b"II" else ">"
        self._offset_size = 8 if b"+" in bytes(data[2:4]) else 4
        self._visited: set[int] = set()
        self.ranges = [(0, self._offset_size)]

    def _read_bytes(self, start: int, length: int) -> memoryview:
        self.ranges.append((start, length))
        return read_range(self._data, start, length)

    def _parse_integers(self, value: memoryview, size: int) -> list[int]:
        return np.frombuffer(value, f"{self._order}u{size}").tolist()

    def _read_integer(self, start: int, size: int) -> int:
        return self._parse_integers(self._read_bytes(start, size), size)[0]

    def _read_ifd(self, offset: int) -> tuple[dict[int, tuple[int, memoryview]], int]:
        """Return each tag's field type and value, and the offset of the next IFD."""
        if offset in self._visited:
            raise ValueError(f"the IFD at offset {offset} is referenced twice")
        self._visited.add(offset)
        size, tags = self._offset_size, {}
        count_size, entry = (8, "HHQ8s") if size == 8 else (2, "HHI4s")
        table = self._read_bytes(offset + count_size, self._read_integer(offset, count_size) * (4 + 2 * size))
        for tag, field_type, count, field in struct.iter_unpack(self._order + entry, table):
            if tag in tags or tag == _SUB_IFDS or field_type not in _TYPE_SIZES:
                raise ValueError(f"unsupported or repeated tag {tag}")
            length, value = count * _TYPE_SIZES[field_type], memoryview(field)
            if length > size:
                value = self._read_bytes(self._parse_integers(value, size)[0], length)
            tags[tag] = field_type, value[:length]
        return tags, self._read_integer(offset + count_size + len(table), size)

    def split_chain(self, pointer: int, name: str) -> Iterator[Part]:
        """Yield the parts of the IFD at offset `pointer`, of its children and of those that follow it."""
        number = 0
        while pointer:
            (tags, pointer), number = self._read_ifd(pointer), number + 1
            for tag, (field_type, value) in tags.items():
                role, label = _ROLES.get(tag, Role.METADATA), f"tag {tag} of {name} {number}"
                if tag in _CHILD_IFDS:
                    child = self._get_integers(tags[tag])[0]
                    yield from self.split_chain(child, f"{name} {number}, {_CHILD_IFDS[tag]} IFD")
                elif tag in _BYTE_COUNT_TAGS:
                    starts, lengths = map(self._get_integers, (tags[tag], tags[_BYTE_COUNT_TAGS[tag]]))
                    for start, length in zip(starts, lengths, strict=True):
                        yield Part(Role.SAMPLES, label, self._read_bytes(start, length))
                elif role is Role.LAYOUT and field_type in (3, 4):  # Writers choose SHORT or LONG freely.
                    if set(values := self._get_integers(tags[tag])) != {_DEFAULTS.get(tag)}:
                        yield Part(role, label, repr(values).encode())
                elif tag not in _BYTE_COUNT_TAGS.values():
                    yield Part(role, label, f"{self._order}{field_type}:".encode() + value)

    def _get_integers(self, field: tuple[int, memoryview]) -> list[int]:
        return self._parse_integers(field[1], _TYPE_SIZES[field[0]])

    def split_pages(self) -> Iterator[Part]:
        yield Part(Role.SAMPLES, "byte order", self._data[:2])
        yield from self.split_chain(self._read_integer(self._offset_size, self._offset_size), "page")


def split_file(data: memoryview) -> Iterator[Part]:
    parser = _Parser(data)
    yield from parser.split_pages()
    yield from find_unreferenced(data, parser.ranges)


def decode_samples(data: memoryview) -> Iterator[np.ndarray]:
    import tifffile

    # A stream without a name keeps tifffile from opening the other files that OME metadata can refer to.
    with tifffile.TiffFile(io.BytesIO(data.obj)) as tiff:
        for page in tiff.pages:
            check_size(math.prod(page.shaped[1:-1]), 1)  # depth × height × width
            samples = page.asarray(maxworkers=1)
            if not samples.size:
                raise ValueError(f"page {page.index} has an unsupported sample format")
            yield np.ascontiguousarray(samples)
