"""Camera RAW: the embedded preview if it is large enough, and otherwise demosaiced by LibRaw."""

import io
from datetime import UTC
from functools import cached_property

import numpy as np
import rawpy

from lookalike.errors import UnreadableImage
from lookalike.images.color_encoding import ADOBE_RGB
from lookalike.images.decoders.base import Decoder, Raster, create_error
from lookalike.images.decoders.jpeg import Jpeg
from lookalike.images.metadata import (
    DATE_TIME,
    DNG_VERSION,
    XMP,
    Tags,
    parse_timestamp,
    parse_xmp_capture_time,
)

_MIN_PREVIEW_SIZE = 1000  # pixels on the long side; anything smaller is a thumbnail
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # the EXIF value for each of LibRaw's `flip` codes


class Raw(Decoder):
    format = "RAW"

    def __init__(self, raw: rawpy.RawPy, data: bytes) -> None:
        self._data = data
        self._rasters: dict[bool, Raster] = {}
        sizes = raw.sizes
        width, height, aspect = sizes.width, sizes.height, sizes.pixel_aspect
        self.size = round(width * max(1, aspect)), round(height / min(1, aspect))
        self.orientation = _ORIENTATIONS[sizes.flip & 7]
        self._preview = preview = _open_preview(raw)
        header = Tags(data)
        is_dng = DNG_VERSION in header.first
        # A camera renders its preview in the color space that it is set to. A DNG converter uses sRGB.
        if preview and not preview.profile and not is_dng and header.is_adobe_rgb():
            preview.set_profile(ADOBE_RGB)
        self.min_version = preview.min_version if preview else 1
        self.capture_time = (
            header.get_capture_time()
            or (preview and preview.capture_time)
            or _read_cr3_capture_time(data)
            or parse_xmp_capture_time(header.get_bytes(XMP))
            or parse_timestamp(header.get_bytes(DATE_TIME))
            or _read_libraw_capture_time(raw, data)
        )

    @cached_property
    def _preview_scale(self) -> float | None:
        """How many times smaller the preview is, or None unless it is large and shows the whole frame."""
        if self._preview is None or max(self._preview.size) < _MIN_PREVIEW_SIZE:
            return None
        x_scale, y_scale = (full / side for full, side in zip(self.size, self._preview.size, strict=True))
        return max(x_scale, y_scale) if abs(x_scale / y_scale - 1) < 0.02 else None

    def decode(self, reduction: float) -> Raster:
        if self._preview and self._preview_scale and reduction >= 0.97 * self._preview_scale:
            try:
                raster = self._preview.decode(reduction / self._preview_scale)
            except UnreadableImage, OSError:
                pass  # the sensor data may still be intact
            else:
                width, height = np.multiply(raster.extent, self.size) // self._preview.size
                return raster._replace(extent=(int(width), int(height)))
        is_half_size = reduction >= 2
        if is_half_size not in self._rasters:
            self._rasters[is_half_size] = Raster(_demosaic_raw(self._data, is_half_size), self.size)
        return self._rasters[is_half_size]


def _demosaic_raw(data: bytes, is_half_size: bool) -> np.ndarray:
    """Render with the camera's white balance and the sRGB transfer function."""
    try:
        with rawpy.imread(io.BytesIO(data)) as raw:
            pixels = raw.postprocess(
                half_size=is_half_size, use_camera_wb=True, user_flip=0, gamma=(2.4, 12.92)
            )
    except rawpy.LibRawFileUnsupportedError:
        from lookalike.images.decoders.dng import decompress_jxl_dng

        if DNG_VERSION in Tags(data).first and (decompressed := decompress_jxl_dng(data)):
            return _demosaic_raw(decompressed, is_half_size)
        raise create_error("unsupported RAW", "LibRaw does not support its compression") from None
    except rawpy.LibRawIOError, rawpy.LibRawDataError:
        raise create_error("damaged", "the sensor data is truncated or corrupt") from None
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)


def open_raw(data: bytes) -> Raw | None:
    """Return None if LibRaw does not support the file."""
    try:
        with rawpy.imread(io.BytesIO(data)) as raw:
            return Raw(raw, data)
    except rawpy.LibRawFileUnsupportedError, rawpy.LibRawIOError:
        return None


def _open_preview(raw: rawpy.RawPy) -> Jpeg | None:
    try:
        thumbnail = raw.extract_thumb()
        return Jpeg(thumbnail.data) if isinstance(thumbnail.data, bytes) else None
    except rawpy.LibRawError, UnreadableImage, NotImplementedError, ValueError:
        return None


def _read_cr3_capture_time(data: bytes) -> str | None:
    """A CR3 file keeps its EXIF directory in a `CMT2` box near the start."""
    offset = data.find(b"CMT2II*\0", 0, 65536)
    return Tags(data[offset + 4 : offset + 65536]).get_capture_time() if offset >= 0 else None


def _read_libraw_capture_time(raw: rawpy.RawPy, data: bytes) -> str | None:
    """Return the time in a maker's own record. It is tried last, because rawpy unpacks the sensor data."""
    try:
        timestamp = raw.other.timestamp
        if timestamp.year <= 1970:  # LibRaw's 0
            return None
    except rawpy.LibRawError, OSError, OverflowError, ValueError:
        return None
    if data[6:10] == b"HEAP":  # CRW counts seconds of camera time, which rawpy shifts to the local zone
        timestamp = timestamp.astimezone(UTC).replace(tzinfo=None)
    return timestamp.isoformat()
