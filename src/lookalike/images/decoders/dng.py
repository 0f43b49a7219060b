"""DNG 1.7 with JPEG XL sensor data, which LibRaw renders only after it is decompressed."""

import io
import struct
from typing import Any

import numpy as np
import tifffile

from lookalike.images.decoders.base import check_sample_bytes

_JPEG_XL = (50002, 52546)  # values of the Compression tag
_ROW_INTERLEAVE_FACTOR, _COLUMN_INTERLEAVE_FACTOR = 50975, 52547
_OPCODE_LIST_2, _MAP_POLYNOMIAL = 51009, 8


def _find_jxl_sensor_page(file: tifffile.TiffFile) -> Any:
    pages = (file.pages.first, *(file.pages.first.pages or ()))
    return next((page for page in pages if not page.subfiletype and page.compression in _JPEG_XL), None)


def _apply_polynomials(samples: np.ndarray, opcode_list: bytes) -> None:
    """Apply the MapPolynomial opcodes in place. They linearize lossy data, and LibRaw would skip them."""
    offset = 4
    while offset + 16 <= len(opcode_list):
        opcode, length = struct.unpack_from(">I8xI", opcode_list, offset)
        if opcode == _MAP_POLYNOMIAL:
            *area, degree = struct.unpack_from(">9I", opcode_list, offset + 16)
            top, left, bottom, right, plane, plane_count, row_step, column_step = area
            coefficients = struct.unpack_from(f">{degree + 1}d", opcode_list, offset + 52)
            curve = np.polyval(coefficients[::-1], np.linspace(0, 1, 65536)).clip(0, 1)
            region = samples[top:bottom:row_step, left:right:column_step, plane : plane + plane_count]
            region[...] = np.rint(curve * 65535).astype(np.uint16)[region]
        offset += 16 + length


def decompress_jxl_dng(data: bytes) -> bytes | None:
    """Return `data` with its JPEG XL sensor data as one uncompressed segment, or None if it has none."""
    buffer = io.BytesIO(data)
    with tifffile.TiffFile(buffer) as file:
        if (page := _find_jxl_sensor_page(file)) is None:
            return None
        check_sample_bytes(page.nbytes)
        samples = page.asarray(maxworkers=1)
        for axis, tag in enumerate((_ROW_INTERLEAVE_FACTOR, _COLUMN_INTERLEAVE_FACTOR)):
            if (factor := page.tags.valueof(tag, 1)) > 1:  # rows or columns are grouped by their phase
                stored_order = np.argsort(np.arange(samples.shape[axis]) % factor, kind="stable")
                samples = samples.take(np.argsort(stored_order), axis)
                page.tags[tag].overwrite(1)
        if samples.dtype == np.uint16:
            _apply_polynomials(np.atleast_3d(samples), page.tags.valueof(_OPCODE_LIST_2, b""))
        offset = buffer.seek(0, io.SEEK_END)
        buffer.write(samples.astype(samples.dtype.newbyteorder(file.byteorder)).tobytes())
        height, width = samples.shape[:2]
        layout = {"RowsPerStrip": height, "StripOffsets": offset, "StripByteCounts": samples.nbytes}
        layout |= {"TileLength": height, "TileWidth": width}
        layout |= {"TileOffsets": offset, "TileByteCounts": samples.nbytes}
        for name, value in layout.items():
            if name in page.tags:
                page.tags[name].overwrite(value, dtype="I")
        page.tags["BitsPerSample"].overwrite((8 * samples.itemsize,) * page.samplesperpixel)
        page.tags["Compression"].overwrite(1)
        return buffer.getvalue()
