"""Convert samples of any depth and color space to 8-bit sRGB."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from lookalike.images.color_encoding import ColorEncoding, convert_encoding

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_PROFILE_MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
# 14 bits are left out: a dark 16-bit photo often stays below a quarter of its range.
_INTEGER_FULL_SCALES = tuple(2**bit_depth - 1 for bit_depth in (1, 8, 10, 12, 16))
_NO_DATA_VALUES = (-9999, float(np.finfo(np.float32).min))  # missing samples of a float raster


def get_profile_mode(profile: bytes | ColorEncoding | None) -> str | None:
    """Return the Pillow mode that `profile` describes."""
    if isinstance(profile, ColorEncoding):
        return "RGB"
    return _PROFILE_MODES.get(profile[16:20]) if profile else None


@lru_cache(maxsize=32)
def _build_transform(profile: bytes) -> ImageCmsTransform | None:
    """Return None if the ICC `profile` is equivalent to sRGB, or is invalid: viewers then ignore it too."""
    from PIL import ImageCms

    mode = get_profile_mode(profile)
    if mode is None:
        return None
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except OSError, ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        lattice = (np.indices((6, 6, 6)).reshape(3, 1, -1).transpose(1, 2, 0) * 51).astype(np.uint8)
        if np.abs(np.asarray(transform.apply(Image.fromarray(lattice)), int) - lattice).max() <= 1:
            return None
    return transform


def convert_to_srgb(pixels: np.ndarray, profile: bytes | ColorEncoding) -> np.ndarray:
    """Convert RGB `pixels` from a color encoding, or from an RGB or gray ICC profile."""
    if isinstance(profile, ColorEncoding):
        return convert_encoding(pixels, profile)
    transform = _build_transform(profile)
    if transform is None or transform.input_mode == "CMYK":
        return pixels
    return np.array(
        transform.apply(Image.fromarray(pixels if transform.input_mode == "RGB" else pixels[..., 0]))
    )


def convert_to_rgb(image: Image.Image, profile: bytes | ColorEncoding | None) -> Image.Image:
    """Convert an opaque `image` to mode RGB. Only a CMYK `profile` is applied; see `convert_to_srgb`."""
    is_cmyk = image.mode == get_profile_mode(profile) == "CMYK"
    if is_cmyk and (transform := _build_transform(profile)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def scale_to_uint8(samples: np.ndarray, white: float | None = None) -> np.ndarray:
    """Scale height × width × channels `samples` of any real dtype to 0…255.

    If `white` is None it is inferred from the values, separately for an alpha channel.
    """
    if samples.dtype == np.uint8 and white in (None, 255):
        return samples
    if white is None and samples.shape[2] in (2, 4):
        return np.concatenate([scale_to_uint8(samples[..., :-1]), scale_to_uint8(samples[..., -1:])], axis=2)
    row_count = max(1, 100_000 // samples.shape[1])
    strips = [slice(top, top + row_count) for top in range(0, len(samples), row_count)]

    def read_strip(strip: slice) -> np.ndarray:
        values = samples[strip].astype(np.float32)
        if samples.dtype.kind == "f":
            np.nan_to_num(values, copy=False, posinf=0, neginf=0)
            values[np.isin(values, _NO_DATA_VALUES)] = 0
        return values

    black = 0.0
    if white is None:
        ranges = np.array([(values.min(), values.max()) for values in map(read_strip, strips)], float)
        black, white = _infer_range(ranges.min(), ranges.max(), samples.dtype)
    result = np.empty(samples.shape, np.uint8)
    for strip in strips:
        result[strip] = np.clip((read_strip(strip) - black) * (255 / (white - black)) + 0.5, 0, 255)
    return result


def _infer_range(min_value: float, max_value: float, dtype: np.dtype) -> tuple[float, float]:
    """Return the black and white levels of samples from `min_value` to `max_value`.

    White is the first usual full scale that holds the values, such as 1.0 for floats and 4095 for a
    12-bit scan in 16-bit words, or else `max_value`. Black is 0 unless the data is clearly signed.
    """
    if dtype.kind == "f":  # filters overshoot by up to a quarter
        full_scales = (scale for scale in (255, 65535) if scale / 16 < max_value <= scale * 1.25)
        white = 1 if max_value <= 1.25 else next(full_scales, max_value)
    else:
        white = next((scale for scale in _INTEGER_FULL_SCALES if max_value <= scale), max_value)
        if dtype.kind != "b" and white > (limits := np.iinfo(dtype)).max / 4:
            return limits.min if -min_value > limits.max / 4 else 0, limits.max
    return min_value if -min_value > white / 4 else 0, white
