"""JPEG, decoded at the smallest sufficient scale. A valid RGB or gray file does not need Pillow."""

import re

import numpy as np
import simplejpeg

from lookalike.images.decoders.base import MIN_OVERSAMPLING, Decoder, Raster, create_error
from lookalike.images.decoders.file_structure import ADOBE, START_OF_SCAN, iter_segments
from lookalike.images.metadata import Tags

_MAX_MISSING_FRACTION = 0.05  # of the rows; a file that lacks more is damaged
_MIN_BLOCK_MEANS_PIXELS = 2_000_000  # below this, building the tables costs more than it saves

_APP1, _APP2 = 0xE1, 0xE2
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_CODING_MARKERS = _FRAME_MARKERS | {0xC4, 0xCC, 0xDB, 0xDD, ADOBE}  # tables and parameters
_PROGRESSIVE_MARKERS = frozenset({0xC2, 0xCA})
_LOSSLESS_MARKERS = frozenset({0xC3, 0xCB})
_END_OF_IMAGE = b"\xff\xd9"
_ZERO_SECTOR = bytes(512)  # what an incomplete download or a recovery tool leaves in place of data
# A marker that libjpeg rejects, and the bytes up to the next one that may follow a scan.
_RESERVED_SEGMENT = re.compile(
    rb"\xff[\x02-\xbf\xc8\xd8\xde\xdf\xf0-\xfd].*?(?=\xff[\xc4\xcc\xd0-\xd7\xd9-\xdd]|\Z)", re.DOTALL
)


class Jpeg(Decoder):
    """Further images in the file (MPO: previews, gain maps, depth maps) are not frames, and are ignored."""

    format = "JPEG"

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._rasters: dict[tuple[int, bool], Raster] = {}
        self._repaired: bytes | None = None
        frame, exif, xmp, profile_chunks = b"", None, b"", {}
        for marker, start, end in iter_segments(data):
            if marker == START_OF_SCAN:
                break
            if marker in _FRAME_MARKERS:
                self._frame_marker, frame = marker, data[start:end]
            elif marker == _APP1 and not exif and data.startswith(b"Exif\0", start):
                exif = Tags(data[start + 6 : end])
                self.orientation = exif.get_orientation()
            elif marker == _APP1 and not xmp and data.startswith(b"http://ns.adobe.com/xap/", start):
                xmp = data[start:end]
            elif marker == _APP2 and data.startswith(b"ICC_PROFILE\0", start):
                profile_chunks[data[start + 12 : start + 13]] = data[start + 14 : end]
        if len(frame) < 9:
            raise create_error("damaged", "the JPEG header is incomplete")
        if frame[0] != 8:
            raise create_error("unsupported variant", f"{frame[0]}-bit JPEG")
        self.size = int.from_bytes(frame[3:5]), int.from_bytes(frame[1:3])
        self._channel_count, self._vertical_subsampling = frame[5], frame[7] & 15
        self._max_scale = 1 if self._frame_marker in _LOSSLESS_MARKERS or min(self.size) < 8 else 8
        profile = b"".join(profile_chunks[number] for number in sorted(profile_chunks))
        is_mismatched = profile[16:20] == b"GRAY" and self._channel_count > 1
        self.set_metadata(exif, xmp, None if is_mismatched else profile)

    def decode(self, reduction: float) -> Raster:
        scale = self._max_scale
        while scale > 1 and reduction != scale and reduction < MIN_OVERSAMPLING * scale:
            scale //= 2
        # Block means equal libjpeg's pixels, except that 4:2:0 chroma has half of their resolution.
        use_block_means = (
            scale == 8
            and self.size[0] * self.size[1] >= _MIN_BLOCK_MEANS_PIXELS
            and reduction >= 8 * self._vertical_subsampling
        )
        if (key := (scale, use_block_means)) not in self._rasters:
            pixels = self._decode_pixels(scale, use_block_means)
            extent = pixels.shape[1] * scale, pixels.shape[0] * scale
            self._rasters[key] = Raster(pixels, extent, self.profile)
        return self._rasters[key]

    def _decode_pixels(self, scale: int, use_block_means: bool) -> np.ndarray:
        if use_block_means:
            from lookalike.images.decoders.block_means import decode_block_means

            if (pixels := decode_block_means(self._repaired or self._data)) is not None:
                return pixels
        if self._repaired is None:
            try:
                pixels = self._decode_strictly(self._data, scale)
            except ValueError:
                self._repaired = self._repair_markers()
                return self._decode_pixels(scale, use_block_means)
            if self._channel_count != 4:
                return pixels
        return self._decode_leniently(self._repaired or b"".join(_strip_metadata(self._data)), scale)

    def _decode_strictly(self, data: bytes, scale: int) -> np.ndarray:
        """Raise ValueError for any libjpeg warning, and for rare chroma subsampling."""
        color_space = "CMYK" if self._channel_count == 4 else "RGB"
        width, height = (-(-side // scale) for side in self.size)
        if scale == 1:
            return simplejpeg.decode_jpeg(data, color_space)
        return simplejpeg.decode_jpeg(data, color_space, min_width=width, min_height=height, min_factor=scale)

    def _decode_leniently(self, data: bytes, scale: int) -> np.ndarray:
        """Pillow ignores warnings, fills missing blocks with gray, and handles Adobe's inverted CMYK."""
        from lookalike.images.color import convert_to_rgb
        from lookalike.images.decoders.plugins import open_plugin

        image = open_plugin("JPEG", data)
        image.draft(None, (self.size[0] // scale, self.size[1] // scale))
        return np.asarray(convert_to_rgb(image, self.profile))

    def _repair_markers(self) -> bytes:
        """Return the file with a clean header and an end marker. Raise if too many rows are missing."""
        header, scans = _strip_metadata(self._data)
        repaired = header + scans + _END_OF_IMAGE
        error = self._find_error(repaired)
        if "subsampl" in error and _END_OF_IMAGE in scans:
            return repaired  # unusual subsampling, with no sign of damage
        if error:
            repaired = header + _RESERVED_SEGMENT.sub(b"", scans.partition(_ZERO_SECTOR)[0]) + _END_OF_IMAGE
            error = self._find_error(repaired)
        if self._frame_marker in _PROGRESSIVE_MARKERS and not _has_all_scans(repaired, self._channel_count):
            raise create_error("damaged", "its last progressive scans are missing")
        if error and (fraction := self._measure_missing_fraction(repaired)) > _MAX_MISSING_FRACTION:
            raise create_error("damaged", f"{fraction:.0%} of the image is missing or incomplete")
        return repaired

    def _find_error(self, data: bytes) -> str:
        """Return libjpeg's first message, unless it reports a few extra bytes after the whole image."""
        try:
            self._decode_strictly(data, self._max_scale)
        except ValueError as error:
            extra_bytes = re.search(r"(\d+) extraneous bytes before marker 0xd9", str(error))
            return "" if extra_bytes and int(extra_bytes[1]) < len(_ZERO_SECTOR) else str(error)
        return ""

    def _measure_missing_fraction(self, data: bytes) -> float:
        """Return the fraction of rows that the last scan does not reach: they are the same without it."""
        scale = min(self._max_scale, 2 if self._frame_marker in _PROGRESSIVE_MARKERS else 8)
        last_scan_start = max(end for marker, _, end in iter_segments(data) if marker == START_OF_SCAN)
        without_last_scan = self._decode_leniently(data[:last_scan_start] + _END_OF_IMAGE, scale)
        return float((self._decode_leniently(data, scale) == without_last_scan).all(axis=(1, 2)).mean())


def _strip_metadata(data: bytes) -> tuple[bytes, bytes]:
    """Return a header of only the segments that decoding needs, and the data from the first scan on."""
    header = bytearray(b"\xff\xd8")
    for marker, start, end in iter_segments(data):
        if marker == START_OF_SCAN:
            return bytes(header), data[start - 4 :]
        if marker in _CODING_MARKERS or data.startswith(b"JFIF\0\1", start):
            header += data[start - 4 : end]
    raise create_error("damaged", "the file ends before its first scan")


def _has_all_scans(data: bytes, channel_count: int) -> bool:
    """Return whether a progressive file starts the last scan of all 64 coefficients of each channel."""
    finished = set()
    for marker, start, end in iter_segments(data):
        if marker == START_OF_SCAN and start + 6 <= end <= len(data):
            first, last, approximation = data[end - 3 : end]
            if approximation & 15 == 0:
                channels = data[start + 1 : end - 3 : 2]
                finished |= {(channel, index) for channel in channels for index in range(first, last + 1)}
    return len(finished) >= 64 * channel_count
