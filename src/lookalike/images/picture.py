"""One image, decoded on demand."""

import io
import math
import operator
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from numpy.typing import NDArray

from lookalike.errors import LookalikeError, UnreadableImage, UsageError
from lookalike.images import geometry
from lookalike.images.decoders import open_bytes
from lookalike.images.decoders.base import Decoder, Raster, check_size
from lookalike.images.files import read_file
from lookalike.images.geometry import Region
from lookalike.images.resample import resample_area

if TYPE_CHECKING:
    from PIL import Image

__all__ = ["ImageInfo", "Picture", "Pixels", "Region", "Source"]

type Pixels = NDArray[np.uint8]
"""Height × width × 3, sRGB, upright, C-contiguous and writable."""

type Source = str | os.PathLike[str] | bytes | BinaryIO | Image.Image | np.ndarray


@dataclass(frozen=True)
class ImageInfo:
    """The header fields of an image. `width` and `height` are those of the upright image."""

    format: str  # "JPEG", "PNG", "HEIF", "RAW", …; empty for an image made in memory
    width: int
    height: int
    taken: str | None = None  # "2021-06-30T14:05:09", the camera's local time
    frames: int = 1  # pages, or frames of an animation
    duration: float | None = None  # seconds; None unless it is a video


class Picture:
    """An image from a path, bytes, an open file, a PIL image or an array. Errors raise `UnreadableImage`.

    An error in the header is raised by the constructor, and one in the image data by `pixels`. With a
    `region`, `pixels` returns only that region, while `facts` still describes the whole image.
    """

    def __init__(
        self, source: Source | Decoder, name: str | None = None, region: Region | None = None
    ) -> None:
        is_path = isinstance(source, str | os.PathLike)
        self.name = os.fsdecode(name or (source if is_path else "the image"))  # type: ignore[arg-type]
        try:
            self._decoder = decoder = _open_decoder(source, self.name)
            check_size(*decoder.size)
        except Exception as error:
            raise self._translate_error(error) from error
        width, height = geometry.orient_size(decoder.size, decoder.orientation)
        self.facts = ImageInfo(decoder.format, width, height, decoder.capture_time, decoder.frame_count)
        self.min_decoder_version = decoder.min_version
        """The earliest `DECODER_VERSION` that gives the same pixels for this file."""
        region = (0, 0, width, height) if region is None else self._clip_region(region)
        self._box = geometry.to_stored_region(region, decoder.size, decoder.orientation)
        self._cache: dict[tuple[int, int], Pixels] = {}

    def pixels(self, size: int, square: bool = False) -> Pixels:
        """Return the image with its long side at most `size`, or if `square`, resized to `size` × `size`.

        Equal calls share one array, which callers must not modify.
        """
        if size < 1:
            raise UsageError(f"size must be at least 1, not {size}")
        shape = (size, size) if square else geometry.fit_size(self._box[2], self._box[3], size)
        if shape not in self._cache:
            self._cache[shape] = self._render_pixels(shape)
        return self._cache[shape]

    def render_preview(self, size: int) -> Pixels:
        """Like `pixels`, for display only: up to 40 % smaller than `size` if that avoids a slow decode."""
        if self._box[2:] == self._decoder.size and size > 0:
            decode = self._decoder.decode_thumbnail
            try:
                thumbnail = decode(size) or decode(math.ceil(0.6 * size))
            except Exception as error:
                raise self._translate_error(error) from error
            if thumbnail:
                shape = geometry.fit_size(*self._decoder.size, min(size, max(thumbnail.pixels.shape[:2])))
                return self._convert_raster(thumbnail, shape, shape)
        return self.pixels(size)

    @property
    def size(self) -> tuple[int, int]:
        """The upright width and height of the region, or of the whole image."""
        return geometry.orient_size(self._box[2:], self._decoder.orientation)

    def render_unmanaged(self, size: int, decode_size: int) -> Pixels:
        """Like `pixels(size)`, but without color management, and from the decoding for `decode_size`.

        The result is smaller than `size` if that decoding has fewer pixels.
        """
        _, _, width, height = self._box
        raster = self._decode_raster(max(1, max(width, height) / decode_size))
        decoded_size = math.ceil(max(width, height) * raster.pixels.shape[1] / raster.extent[0])
        shape = geometry.fit_size(width, height, min(size, decoded_size))
        return self._convert_raster(raster._replace(profile=None), shape, shape)

    def _render_pixels(self, shape: tuple[int, int]) -> Pixels:
        _, _, width, height = self._box
        reduced_shape = min(width, shape[0]), min(height, shape[1])
        if shape == geometry.fit_size(width, height, max(shape)):
            reduction = max(width, height) / max(shape)  # the short side is rounded
        else:
            reduction = min(width / reduced_shape[0], height / reduced_shape[1])
        return self._convert_raster(self._decode_raster(reduction), reduced_shape, shape)

    def _decode_raster(self, reduction: float) -> Raster:
        try:  # A very thin region must not vanish inside one decoded pixel.
            return self._decoder.decode(min(reduction, 64 * min(self._box[2:])))
        except Exception as error:
            raise self._translate_error(error) from error

    def _convert_raster(
        self, raster: Raster, reduced_shape: tuple[int, int], shape: tuple[int, int]
    ) -> Pixels:
        """Reduce, convert colors, resize to `shape` and orient, which is the cheapest order."""
        pixels = raster.pixels
        is_cropped = self._box[2:] != self._decoder.size
        if is_cropped or pixels.shape[1::-1] != reduced_shape or not pixels.flags.writeable:
            pixels = resample_area(pixels, raster.extent, self._box, reduced_shape)
        if raster.profile:
            from lookalike.images.color import convert_to_srgb

            pixels = convert_to_srgb(pixels, raster.profile)
        if reduced_shape != shape:
            from PIL import Image

            pixels = np.array(Image.fromarray(pixels).resize(shape, Image.Resampling.BICUBIC))
        return geometry.apply_orientation(pixels, self._decoder.orientation)

    def _clip_region(self, region: Region) -> Region:
        """Return the intersection of `region` with the image, which must not be empty."""
        try:
            x, y, width, height = map(operator.index, region)
        except TypeError, ValueError:
            raise UsageError(f"region must be four integers, x, y, width and height, not {region}") from None
        left, top = max(0, x), max(0, y)
        right, bottom = min(self.facts.width, x + width), min(self.facts.height, y + height)
        if right <= left or bottom <= top:
            raise UsageError(
                f"{self.name}: region {x},{y},{width},{height} is empty or outside the picture, "
                f"which is {self.facts.width}×{self.facts.height}"
            )
        return left, top, right - left, bottom - top

    def _translate_error(self, error: Exception) -> LookalikeError:
        """Map an `error` of any type, as decoding libraries raise them, to one of a few reasons."""
        if isinstance(error, UnreadableImage):
            return UnreadableImage(self.name, error.reason, error.detail, error.is_permanent)
        if isinstance(error, UsageError):
            return UsageError(*error.args)
        detail = " ".join(str(error).split())
        error_type = type(error).__name__
        if isinstance(error, MemoryError) or "Memory" in error_type:
            return UnreadableImage(self.name, "out of memory", is_permanent=False)
        if isinstance(error, ImportError):
            return UnreadableImage(self.name, "decoder not installed", detail, is_permanent=False)
        if error_type.startswith("DecompressionBomb"):
            return UnreadableImage(self.name, "too many pixels", detail)
        if isinstance(error, NotImplementedError):
            return UnreadableImage(self.name, "unsupported variant", detail)
        return UnreadableImage(self.name, "damaged", detail)


def _open_decoder(source: Source | Decoder, name: str) -> Decoder:
    if isinstance(source, bytes | bytearray | memoryview):
        return open_bytes(bytes(source), name)
    if isinstance(source, io.BufferedIOBase):
        return open_bytes(source.read(), name)
    if isinstance(source, str | os.PathLike):
        return open_bytes(read_file(os.path.expanduser(source)), os.fspath(source))
    if isinstance(source, Decoder):
        return source

    from PIL import Image

    from lookalike.images.decoders import bitmap

    if isinstance(source, np.ndarray):
        return bitmap.wrap_array(source)
    if isinstance(source, Image.Image):
        return bitmap.wrap_image(source)
    raise UsageError(f"an image is a path, bytes, a PIL image or an array, not {type(source).__name__}")
