"""The merged image of a Photoshop document (PSD or PSB). Layers are skipped without being parsed."""

import io
import re
import struct
import zlib
from functools import cached_property

import imagecodecs
import numpy as np

from lookalike.images.color import scale_to_uint8
from lookalike.images.color_encoding import LINEAR_SRGB
from lookalike.images.decoders.base import Decoder, Raster, check_sample_bytes, check_size, create_error
from lookalike.images.decoders.bitmap import Bitmap, merge_channels, wrap_array
from lookalike.images.metadata import Tags

_INDEXED = 2
_MODES = {3: "RGB", 4: "CMYK", 9: "LAB"}  # other documents are shown by their first channel
_RAW, _RLE, _ZIP, _ZIP_WITH_PREDICTION = range(4)
_ICC_PROFILE, _ALPHA_IDENTIFIERS, _EXIF, _XMP = 1039, 1053, 1058, 1060  # image resource IDs
_TRANSPARENCY_BLOCK = re.compile(rb"8B(?:IM|64)(?:Mt(?:rn|16|32)\0{4}|Lr(?:16|32))")


def _read_section(file: io.BytesIO, length_size: int) -> tuple[int, int]:
    """Skip a section that starts with its length, and return the start and end of its content."""
    length = int.from_bytes(file.read(length_size))
    return file.tell(), file.seek(length, io.SEEK_CUR)


def _parse_resources(section: bytes) -> dict[int, bytes]:
    resources, offset = {}, 0
    while (offset := section.find(b"8BIM", offset, -8)) >= 0:
        start = offset + 12 + (section[offset + 6] & ~1)  # after the ID, the padded name and the length
        end = start + int.from_bytes(section[start - 4 : start])
        resources[int.from_bytes(section[offset + 4 : offset + 6])], offset = section[start:end], end
    return resources


class Psd(Decoder):
    format = "PSD"
    min_version = 2

    def __init__(self, data: bytes) -> None:
        self._data, file = data, io.BytesIO(data)
        header = struct.unpack(">4xH6xHIIHH", file.read(26))
        version, self._channel_count, height, width, self._depth, self._color_mode = header
        self.size, self._length_size = (width, height), 8 if version == 2 else 4
        check_size(width, height)
        self._palette = data[slice(*_read_section(file, 4))]
        self._resources = resources = _parse_resources(data[slice(*_read_section(file, 4))])
        self._layers_start, self._layers_end = _read_section(file, self._length_size)
        self.set_metadata(Tags(resources.get(_EXIF, b"")), resources.get(_XMP), resources.get(_ICC_PROFILE))

    def decode(self, reduction: float) -> Raster:
        return self._bitmap.decode(reduction)

    def _has_transparency(self) -> bool:
        """Return whether the first extra channel is transparency, not a saved selection or a spot color.

        Photoshop states this by a negative layer count, by a tagged block, or by the channel's ID 0.
        Documents of 16 or 32 bits keep their layers in a tagged block.
        """
        data, end = self._data, self._layers_end

        def has_negative_layer_count(offset: int) -> bool:
            start = offset + self._length_size
            return start < end and any(data[offset:start]) and data[start] >= 0x80

        return (
            has_negative_layer_count(self._layers_start)
            or self._resources.get(_ALPHA_IDENTIFIERS, b"").startswith(bytes(4))
            or any(
                b"Mt" in block[0] or has_negative_layer_count(block.end())
                for block in _TRANSPARENCY_BLOCK.finditer(data, self._layers_start, end)
            )
        )

    def _read_channels(self, count: int) -> np.ndarray:
        """Return the first `count` channels as height × width × `count`, at native depth."""
        width, height = self.size
        row_count, row_bytes = count * height, (width * self._depth + 7) // 8
        check_sample_bytes(self._channel_count * height * row_bytes)
        compression = int.from_bytes(self._data[self._layers_end : self._layers_end + 2])
        payload: memoryview | bytes = memoryview(self._data)[self._layers_end + 2 :]
        if compression == _RLE:
            lengths = np.frombuffer(payload, f">u{self._length_size // 2}", self._channel_count * height)
            rows = payload[lengths.nbytes : lengths.nbytes + int(lengths[:row_count].sum())]
            payload = imagecodecs.packbits_decode(rows, out=row_count * row_bytes)
        elif compression in (_ZIP, _ZIP_WITH_PREDICTION):
            payload = zlib.decompressobj().decompress(payload, row_count * row_bytes)
        elif compression != _RAW:
            raise create_error("damaged", f"unknown PSD compression {compression}")
        if len(payload) < row_count * row_bytes:
            raise create_error("damaged", "the merged image is truncated")
        samples = np.frombuffer(payload, np.uint8, row_count * row_bytes).reshape(count, height, row_bytes)
        if self._depth == 1:
            return np.moveaxis(np.unpackbits(~samples, axis=2, count=width) * np.uint8(255), 0, 2)
        if compression == _ZIP_WITH_PREDICTION and self._depth == 32:  # differences of byte planes
            byte_planes = samples.cumsum(axis=2, dtype=np.uint8).reshape(count, height, 4, width)
            samples = byte_planes.swapaxes(2, 3).reshape(samples.shape)
        samples = samples.view({8: "u1", 16: ">u2", 32: ">f4"}[self._depth])
        if compression == _ZIP_WITH_PREDICTION and self._depth != 32:
            samples = samples.cumsum(axis=2, dtype=f"u{samples.itemsize}")
        return np.moveaxis(samples, 0, 2)

    @cached_property
    def _bitmap(self) -> Bitmap:
        mode = _MODES.get(self._color_mode, "L")
        color_count = len(mode)
        has_alpha = self._channel_count > color_count and self._has_transparency()
        samples = self._read_channels(color_count + has_alpha)
        if self._depth == 32:
            return wrap_array(samples, LINEAR_SRGB)
        samples = scale_to_uint8(samples, 65535 if self._depth == 16 else 255)
        color, alpha = samples[..., :color_count], samples[..., -1:] if has_alpha else None
        if self._color_mode == _INDEXED:
            mode, color = "RGB", np.frombuffer(self._palette, np.uint8, 768).reshape(3, 256).T[color[..., 0]]
        # Color is stored over a white matte, and CMYK inverted, so its complement is premultiplied.
        is_premultiplied = alpha is not None and mode != "LAB"
        if mode == "CMYK":
            color = ~color
        elif alpha is not None and is_premultiplied:
            color = alpha - np.minimum(~color, alpha)
        return merge_channels(mode, color, alpha, self.profile, is_premultiplied)
