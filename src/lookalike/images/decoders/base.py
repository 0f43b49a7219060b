"""The interface of a decoder, and the checks that all decoders share."""

import os
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from lookalike.errors import UnreadableImage
from lookalike.images.color_encoding import ADOBE_RGB, ColorEncoding, parse_icc_cicp
from lookalike.images.formats import MAX_PIXELS
from lookalike.images.metadata import Tags, parse_xmp_capture_time

MIN_OVERSAMPLING = 1.5
"""A reduced decode must be this many times larger than the output. Any less, a second resampling blurs."""

MAX_METADATA_BYTES = 64_000_000
"""The limit on the decompressed size of one metadata block."""

_MAX_SAMPLE_BYTES = 16 * MAX_PIXELS  # four float32 channels at the pixel limit


class Raster(NamedTuple):
    """The whole image in its stored orientation, at some scale, in 8-bit RGB."""

    pixels: np.ndarray
    extent: tuple[int, int]  # the width and height that the pixels span, at full size
    profile: bytes | ColorEncoding | None = None  # the color conversion that is still to be applied


class Decoder(ABC):
    """One opened image. Its header is parsed on construction, and its pixels are decoded on demand."""

    format: str
    size: tuple[int, int]  # as stored
    orientation = 1  # the EXIF orientation that is still to be applied to a raster
    capture_time: str | None = None
    frame_count = 1
    profile: bytes | ColorEncoding | None = None
    min_version = 1  # the earliest `DECODER_VERSION` that gives the same pixels

    @abstractmethod
    def decode(self, reduction: float) -> Raster:
        """Return a raster with enough resolution for an output `reduction` times smaller than full size.

        The result does not depend on earlier calls, though an identical decode is cached.
        """

    def decode_thumbnail(self, min_size: int) -> Raster | None:
        """Return an embedded thumbnail of at least `min_size` pixels, if it is much faster than `decode`."""
        return None

    def set_metadata(self, exif: Tags | None, xmp: bytes | None, icc_profile: bytes | None) -> None:
        """Set `capture_time` and `profile`. EXIF's date overrides XMP's, and ICC overrides EXIF's colors."""
        self.capture_time = (exif and exif.get_capture_time()) or parse_xmp_capture_time(xmp or b"")
        if icc_profile:
            self.set_profile(parse_icc_cicp(icc_profile) or icc_profile)
        elif exif and exif.is_adobe_rgb():
            self.set_profile(ADOBE_RGB)

    def set_profile(self, profile: bytes | ColorEncoding | None) -> None:
        self.profile = profile
        if isinstance(profile, ColorEncoding):
            self.min_version = 2


def is_single_threaded() -> bool:
    """Return whether the process is limited to one thread, as workers are."""
    return os.environ.get("OMP_NUM_THREADS") == "1"


def create_error(reason: str, detail: str = "", is_permanent: bool = True) -> UnreadableImage:
    """Return an error without a file name, which `Picture` adds."""
    return UnreadableImage("", reason, detail, is_permanent)


def check_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise create_error("damaged", f"invalid size {width}×{height}")
    if width * height > MAX_PIXELS:
        limit = f"the limit is {MAX_PIXELS // 10**6} megapixels"
        raise create_error("too many pixels", f"{width}×{height}; {limit}")


def check_sample_bytes(byte_count: int) -> None:
    """Bound the memory for an image with many or deep channels, which `check_size` does not."""
    if byte_count > _MAX_SAMPLE_BYTES:
        raise create_error(
            "too large", f"{byte_count:,} bytes of samples; the limit is {_MAX_SAMPLE_BYTES:,}"
        )
