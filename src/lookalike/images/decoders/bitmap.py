"""Reduce and convert a Pillow image or an array, one strip at a time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
from PIL import Image

from lookalike.errors import UsageError
from lookalike.images import transparency
from lookalike.images.color import convert_to_rgb, get_profile_mode, scale_to_uint8
from lookalike.images.color_encoding import (
    BT709,
    ColorEncoding,
    convert_encoding,
    create_encoding,
    parse_cicp,
)
from lookalike.images.decoders.base import Decoder, Raster, check_size
from lookalike.images.formats import MAX_PIXELS
from lookalike.images.metadata import ORIENTATION, Tags
from lookalike.jit import make_read_only_view

_STRIP_PIXELS = 150_000  # converted at once: they stay in the CPU cache, and no image is held twice
_BACKGROUND_SAMPLE_SIZE = 128  # pixels; the background of a transparent image is chosen at about this size
_ALWAYS_ALLOWED_PIXELS = 40_000_000  # below the strictest of Pillow's default checks
_limit_lock = threading.Lock()
_saved_limits: list[int | None] = []  # Pillow's limit before each active `lift_pixel_limit`, outermost first


@contextmanager
def lift_pixel_limit(size: tuple[int, int] | None) -> Iterator[None]:
    """Raise Pillow's global pixel limit to ours while an image of `size` (None if unknown) is read."""
    if size:
        check_size(*size)
        if size[0] * size[1] <= _ALWAYS_ALLOWED_PIXELS:
            yield
            return
    with _limit_lock:
        _saved_limits.append(limit := Image.MAX_IMAGE_PIXELS)
        Image.MAX_IMAGE_PIXELS = limit and max(limit, 2 * MAX_PIXELS)  # the AVIF plugin halves it
    try:
        yield
    finally:
        with _limit_lock:
            Image.MAX_IMAGE_PIXELS = _saved_limits.pop()


class Bitmap(Decoder):
    """A Pillow image, which is loaded on demand and never modified."""

    def __init__(self, image: Image.Image, format: str) -> None:
        self.format, self.size, self._image = format, image.size, image
        self._rasters: dict[int, Raster] = {}
        check_size(*self.size)
        self.min_version = 2 if image.mode[0] in "IF" else 1
        info = image.info
        exif, xmp, icc_profile = Tags(info.get("exif") or b""), info.get("xmp"), info.get("icc_profile")
        self.orientation = exif.get_orientation()
        self.set_metadata(exif, xmp if isinstance(xmp, bytes) else None, icc_profile)
        if nclx := info.get("nclx_profile"):
            encoding = parse_cicp(nclx["color_primaries"], nclx["transfer_characteristics"])
            self.set_profile(encoding or self.profile)
        elif not icc_profile and "srgb" in info:  # PNG's sRGB, gAMA and cHRM chunks
            self.profile = None
        elif not self.profile and ("gamma" in info or "chromaticity" in info):
            transfer = 1 / info["gamma"] if 0.1 <= info.get("gamma", 0) <= 10 else "srgb"
            self.set_profile(create_encoding(info.get("chromaticity", BT709), transfer))  # type: ignore[arg-type]

    def decode(self, reduction: float) -> Raster:
        # Blocks of at most a quarter of an output pixel do not affect the output visibly.
        scale = 1 << max(0, int(reduction / 4).bit_length() - 1)
        if scale not in self._rasters:
            source = self._gray_8_bit if self._image.mode[0] in "IF" else self
            pixels = source._map_strips(scale, lambda strip: source._reduce_strip(strip, scale))
            applicable_modes = ("RGB", Image.getmodebase(self._image.mode))
            profile = self.profile if get_profile_mode(self.profile) in applicable_modes else None
            self._rasters[scale] = Raster(pixels, (pixels.shape[1] * scale, pixels.shape[0] * scale), profile)
        return self._rasters[scale]

    def _read_strip(self, top: int, bottom: int) -> Image.Image:
        width, height = self.size
        with lift_pixel_limit(self.size):
            self._image.load()
            return self._image if bottom - top == height else self._image.crop((0, top, width, bottom))

    def _map_strips(self, scale: int, reduce: Callable[[Image.Image], np.ndarray]) -> np.ndarray:
        """Concatenate the results of `reduce`, which makes each strip `scale` times smaller."""
        width, height = self.size
        row_count = max(1, _STRIP_PIXELS // (width * scale)) * scale
        first = reduce(self._read_strip(0, min(row_count, height)))
        result = np.empty((-(-height // scale), *first.shape[1:]), first.dtype)
        result[: len(first)] = first
        for top in range(row_count, height, row_count):
            bottom = top + row_count
            result[top // scale : bottom // scale] = reduce(self._read_strip(top, min(bottom, height)))
        return result

    @cached_property
    def _gray_8_bit(self) -> Bitmap:
        """A deep gray image scaled to 8 bits. Its white level depends on all of its samples."""
        samples = self._map_strips(1, np.asarray)
        image = Image.fromarray(scale_to_uint8(samples[..., None])[..., 0])
        if isinstance(transparent_value := self._image.info.get("transparency"), int):
            image.putalpha(Image.fromarray(samples != transparent_value))
        return Bitmap(image, self.format)

    def _reduce_strip(self, strip: Image.Image, scale: int) -> np.ndarray:
        """Return the RGB means of the `scale` × `scale` blocks of `strip`, over the background."""
        if strip.has_transparency_data:
            strip = _convert_to_rgba(strip)
            if strip.getchannel(3).getextrema() != (255, 255):
                return transparency.composite_on_background(
                    _reduce_premultiplied(strip, scale), self._background
                )
            strip = strip.convert("RGBA") if strip.mode == "RGBa" else strip
        if strip.mode not in ("L", "RGB", "CMYK"):
            strip = strip.convert("L" if strip.mode == "1" else "RGB")
        return np.asarray(convert_to_rgb(strip.reduce(scale) if scale > 1 else strip, self.profile))

    @cached_property
    def _background(self) -> int:
        scale = max(1, max(self.size) // _BACKGROUND_SAMPLE_SIZE)
        reduced = self._map_strips(scale, lambda strip: _reduce_premultiplied(_convert_to_rgba(strip), scale))
        return transparency.choose_background(make_read_only_view(reduced))


def _convert_to_rgba(image: Image.Image) -> Image.Image:
    if image.mode in ("RGBA", "RGBa"):
        return image
    return (image.convert("LA") if image.mode == "La" else image).convert("RGBA")


def _reduce_premultiplied(image: Image.Image, scale: int) -> np.ndarray:
    return np.asarray(image.convert("RGBa").reduce(scale))


def wrap_image(image: Image.Image) -> Bitmap:
    """Wrap the caller's `image` at its current frame, with its EXIF orientation."""
    with lift_pixel_limit(image.size):
        image.load()  # Pillow applies a TIFF's orientation as it loads it
    bitmap = Bitmap(image, image.format or "")
    orientation = image.getexif().get(ORIENTATION, 1)
    bitmap.orientation = orientation if orientation in range(1, 9) else 1
    return bitmap


def wrap_array(array: np.ndarray, profile: bytes | ColorEncoding | None = None) -> Bitmap:
    """Wrap gray, gray and alpha, RGB or RGBA samples of any real dtype."""
    samples = array[..., None] if array.ndim == 2 else array
    is_image_shape = samples.ndim == 3 and samples.size and samples.shape[2] <= 4
    if not is_image_shape or samples.dtype.kind not in "buif":
        raise UsageError(
            f"an image array holds numbers, as height × width or height × width × 1 to 4 channels; "
            f"this one is {array.dtype} of shape {array.shape}"
        )
    check_size(samples.shape[1], samples.shape[0])
    has_alpha = samples.shape[2] in (2, 4)
    color = samples[..., :-1] if has_alpha else samples
    alpha = scale_to_uint8(samples[..., -1:]) if has_alpha else None
    if isinstance(profile, ColorEncoding):  # at native depth: 8 bits are too few for linear light
        color, profile = convert_encoding(np.broadcast_to(color, (*color.shape[:2], 3)), profile), None
    mode = "L" if color.shape[2] == 1 else "RGB"
    return merge_channels(mode, scale_to_uint8(color), alpha, profile)


def merge_channels(
    mode: str,
    color: np.ndarray,
    alpha: np.ndarray | None,
    profile: bytes | ColorEncoding | None,
    is_premultiplied: bool = False,
) -> Bitmap:
    """Wrap uint8 `color` in a Pillow `mode` and `alpha`, both of shape height × width × channels."""
    bands = [Image.fromarray(color[..., channel]) for channel in range(color.shape[2])]
    alpha_band = None if alpha is None else Image.fromarray(alpha[..., 0])
    if alpha_band and is_premultiplied:
        bands = [Image.merge("La", (band, alpha_band)).convert("LA").getchannel(0) for band in bands]
    image = Image.merge(mode, bands)
    if alpha_band:
        image = image if mode == "L" else convert_to_rgb(image, profile)
        image.putalpha(alpha_band)
    bitmap = Bitmap(image, "")
    bitmap.set_profile(profile)
    return bitmap
