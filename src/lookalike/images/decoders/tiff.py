"""TIFF: through Pillow for the common layouts, which it reads in less memory, and otherwise tifffile."""

import io
import logging
import operator
import warnings
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from lookalike.images import geometry, metadata
from lookalike.images.color import scale_to_uint8
from lookalike.images.decoders.base import Decoder, Raster, check_sample_bytes, check_size, create_error
from lookalike.images.decoders.bitmap import Bitmap, merge_channels
from lookalike.images.decoders.plugins import open_plugin

_BITS_PER_SAMPLE, _COMPRESSION, _PHOTOMETRIC, _PLANAR_CONFIGURATION = 258, 259, 262, 284
_EXTRA_SAMPLES, _SAMPLE_FORMAT = 338, 339
_WEBP_COMPRESSION = 50001
_MIN_IS_WHITE, _PALETTE, _YCBCR, _CIELAB, _LOG_LUV = 0, 3, 6, 8, 32845
_MODES = {0: "L", 1: "L", 2: "RGB", 3: "P", 4: "L", 5: "CMYK", 6: "RGB", 8: "LAB", 9: "LAB"}
_ALPHA_TYPES = _ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA = 1, 2
_PREVIEW_OR_MASK = 0b101  # bits of NewSubfileType
_MAX_12_BIT_HIGH_BYTE = 15

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it logs each malformed tag


class Tiff(Decoder):
    """The first page that is no preview or mask. Both libraries return it with its orientation applied."""

    format = "TIFF"

    def __init__(self, data: bytes) -> None:
        self._data, self._tags = data, (header := metadata.Tags(data))
        directories = list(header.iter_directories())
        subfile_types = (header.get_integer(metadata.SUBFILE_TYPE, each) for each in directories)
        pages = [index for index, flags in enumerate(subfile_types) if not flags & _PREVIEW_OR_MASK] or [0]
        self._page_index, self.frame_count = pages[0], len(pages)
        page = directories[pages[0]] if directories else {}
        stored_size = header.get_integer(metadata.WIDTH, page), header.get_integer(metadata.HEIGHT, page)
        check_size(*stored_size)
        self.size = geometry.orient_size(stored_size, header.get_orientation())
        self.set_metadata(header, header.get_bytes(metadata.XMP), header.get_bytes(metadata.PROFILE))
        self._pillow_bitmap, bit_depth = (None, 0) if self._page_index else _open_with_pillow(data)
        if self._pillow_bitmap:
            self._pillow_bitmap.profile, self.size = self.profile, self._pillow_bitmap.size
        self._is_16_bit = bit_depth == 16
        if self._is_16_bit or not self._pillow_bitmap:
            self.min_version = 2

    def decode(self, reduction: float) -> Raster:
        if self._pillow_bitmap:
            try:
                raster = self._pillow_bitmap.decode(reduction)
                # Pillow keeps the high byte of a color sample, which is too little of 12-bit data.
                if not self._is_16_bit or raster.pixels.max() > _MAX_12_BIT_HIGH_BYTE:
                    return raster
            except MemoryError:
                raise
            except Exception:  # a codec that Pillow lacks, or malformed metadata
                self._pillow_bitmap = None
        return self._tifffile_bitmap.decode(reduction)

    @cached_property
    def _tifffile_bitmap(self) -> Bitmap:
        import tifffile

        with tifffile.TiffFile(io.BytesIO(self._data)) as file:
            page: Any = file.pages[self._page_index]
            check_sample_bytes(page.nbytes)
            if page.photometric == _LOG_LUV:  # tifffile has no codec for it
                import cv2

                bgr = cv2.imdecode(np.frombuffer(self._data, np.uint8), cv2.IMREAD_UNCHANGED)
                if bgr is not None:
                    return merge_channels("RGB", scale_to_uint8(bgr[..., ::-1]), None, None)
            if page.photometric not in _MODES or page.compression not in tifffile.TIFF.DECOMPRESSORS:
                detail = f"TIFF with photometric={page.photometric:d} and compression={page.compression:d}"
                raise create_error("unsupported variant", detail)
            ends = map(operator.add, page.dataoffsets, page.databytecounts, strict=False)
            if max(ends, default=0) > len(self._data):
                raise create_error("damaged", "the file is truncated")
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # planes × height × width × samples
            samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
            if self._tags.get_orientation() != 1:
                samples = geometry.apply_orientation(samples, self._tags.get_orientation())
            return self._interpret_samples(page, samples)

    def _interpret_samples(self, page: Any, samples: np.ndarray) -> Bitmap:
        """Split height × width × channels `samples` into color and alpha, as the tags of `page` specify."""
        mode = _MODES[page.photometric]
        color, extra = samples[..., : len(mode)], samples[..., len(mode) :]
        # RGBA is often written without ExtraSamples.
        extra_types = page.extrasamples or ((_UNASSOCIATED_ALPHA,) if mode == "RGB" else ())
        alpha_type = next((code for code in extra_types if code in _ALPHA_TYPES and extra.size), None)
        is_packed = samples.dtype.kind == "u" and page.bitspersample != 8 * samples.itemsize
        white = 2**page.bitspersample - 1 if is_packed else None
        alpha = scale_to_uint8(extra[..., [extra_types.index(alpha_type)]], white) if alpha_type else None
        if page.photometric == _PALETTE:
            mode, color = "RGB", scale_to_uint8(page.colormap.T[None])[0][color[..., 0].astype(np.uint16)]
        elif mode == "LAB":
            color = (color >> (page.bitspersample - 8)).astype(np.uint8)
            if page.photometric == _CIELAB:  # a and b are signed
                color[..., 1:] ^= 0x80
        elif mode == "CMYK":  # as one channel, so that K is not scaled like alpha
            color = scale_to_uint8(color.reshape(len(color), -1, 1), white).reshape(color.shape)
        else:
            color = scale_to_uint8(color, white)
        if page.photometric == _MIN_IS_WHITE:
            color = ~color
        if page.photometric == _YCBCR and page.compression not in (6, 7):  # JPEG is decoded to RGB
            mode = "YCbCr"
        return merge_channels(mode, color, alpha, self.profile, alpha_type == _ASSOCIATED_ALPHA)


def _open_with_pillow(data: bytes) -> tuple[Bitmap | None, int]:
    """Return the image and its bit depth, if the layout is one that Pillow is known to read correctly."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        image: Any = open_plugin("TIFF", data)
        bit_depth, photometric = image.tag_v2.get(_BITS_PER_SAMPLE, (1,))[0], image.tag_v2.get(_PHOTOMETRIC)
        is_planar = image.tag_v2.get(_PLANAR_CONFIGURATION, 1) != 1
        if (
            set(image.tag_v2.get(_SAMPLE_FORMAT, (1,))) == {1}
            and image.tag_v2.get(_COMPRESSION) != _WEBP_COMPRESSION
            and (bit_depth <= 8 or (bit_depth == 16 and photometric != _MIN_IS_WHITE))
            and not (is_planar and (bit_depth > 8 or image.mode not in ("RGB", "CMYK", "L", "P", "1")))
            and not (is_planar and (_EXTRA_SAMPLES in image.tag_v2 or photometric == _MIN_IS_WHITE))
        ):
            samples = None if is_planar else _find_uncompressed_samples(image, data)
            return _UncompressedBitmap(image, samples) if samples else Bitmap(image, "TIFF"), bit_depth
    return None, 0


def _find_uncompressed_samples(image: Any, data: bytes) -> memoryview | None:
    """Return the samples in `data` if they are uncompressed, contiguous, complete and in orientation 1."""
    width, height = image.size
    bit_depths = image.tag_v2.get(_BITS_PER_SAMPLE, ())
    if (
        not image.tile
        or image.mode not in ("L", "I;16", "I;16B", "RGB", "RGBA", "CMYK")
        or len(bit_depths) != len(image.getbands())
        or set(bit_depths) not in ({8}, {16})
        or image.tag_v2.get(metadata.ORIENTATION, 1) != 1
    ):
        return None
    start, row_bytes, next_row = image.tile[0].offset, width * sum(bit_depths) // 8, 0
    for codec, (left, top, right, bottom), offset, _ in image.tile:
        if (codec, left, top, right, offset) != ("raw", 0, next_row, width, start + top * row_bytes):
            return None
        next_row = bottom
    end = start + height * row_bytes
    return memoryview(data)[start:end] if next_row == height and end <= len(data) else None


class _UncompressedBitmap(Bitmap):
    """Reads each strip in place, so that a large scan is never held in memory twice."""

    def __init__(self, image: Any, samples: memoryview) -> None:
        super().__init__(image, "TIFF")
        self._samples, self._raw_mode = samples, image.tile[0].args[0]

    def _read_strip(self, top: int, bottom: int) -> Image.Image:
        width, height = self.size
        strip = self._samples[top * (len(self._samples) // height) :]
        return Image.frombytes(self._image.mode, (width, bottom - top), strip, "raw", self._raw_mode)
