"""A file opened for comparison."""

import functools
from typing import NamedTuple

import numpy as np

from lookalike.images.decoders.file_structure import START_OF_SCAN, iter_segments
from lookalike.images.picture import ImageInfo, Picture
from lookalike.matching.encoding_metadata import EncodingMetadata
from lookalike.matching.headers import read_encoding_metadata

PALETTE_LOSS = 0.5  # a palette errs about as much as JPEG quality 75
_END_MARKER = b"\xff\xd9"
_MAX_CACHED_HEADER = 1024  # bytes in a JPEG header that holds little but tables


class View(NamedTuple):
    """An image as decoded for comparison."""

    pixels: np.ndarray
    size: tuple[int, int]  # its full width and height
    loss: float  # how coarsely it is compressed: 0 if lossless, 0.5 at JPEG quality 75, 2.5 at 20

    @property
    def is_reduced(self) -> bool:
        return bool(self.pixels.shape[1] < self.size[0])

    def has_equal_pixels(self, other: View) -> bool:
        """The first row is tested first, which rejects most pairs."""
        a, b = self.pixels, other.pixels
        return self.size == other.size and a[0].tobytes() == b[0].tobytes() and np.array_equal(a, b)


class OpenedImage:
    """An image with its encoding metadata. Without `data` it was made in memory."""

    def __init__(self, picture: Picture, data: bytes = b"", encoding: EncodingMetadata | None = None) -> None:
        self.picture, self.data, self.info = picture, data, picture.facts
        self.encoding = encoding or (_read_encoding(data, self.info) if data else EncodingMetadata())
        self.size = self.info.width, self.info.height
        self.is_lossless = self.encoding.quality == 100 and self.info.format != "JPEG"

    def decode_view(self, min_size: int) -> View:
        """Decode with a long side of at least `min_size`, reduced by a power of two, which is fastest."""
        side = max(self.size)
        halvings = max(side // min_size, 1).bit_length() - 1
        loss = max(self.encoding.quantization_scale, PALETTE_LOSS * (self.encoding.chroma == 0))
        return View(self.picture.pixels(-(-side >> halvings)), self.size, loss)


def have_equal_pixels(first: OpenedImage, second: OpenedImage, min_size: int) -> bool:
    return first.size == second.size and first.decode_view(min_size).has_equal_pixels(
        second.decode_view(min_size)
    )


def _read_encoding(data: bytes, info: ImageInfo) -> EncodingMetadata:
    """Cache by header: small JPEGs from one encoder share it, and parsing takes longer than decoding."""
    if info.format == "JPEG":
        scan = next((end for marker, _, end in iter_segments(data) if marker == START_OF_SCAN), len(data))
        if scan < _MAX_CACHED_HEADER and data.find(_END_MARKER, scan) == len(data) - len(_END_MARKER):
            return _read_cached_header(data[:scan] + _END_MARKER, info)
    return read_encoding_metadata(data, info)


_read_cached_header = functools.lru_cache(1024)(read_encoding_metadata)
