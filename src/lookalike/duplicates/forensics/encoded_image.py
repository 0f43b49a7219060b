"""A file's samples in their encoded orientation and color space, where its quantization can be measured."""

import cv2
import numpy as np

from lookalike.duplicates.forensics.coefficients import (
    LOSSLESS_STEPS,
    Plane,
    decode_luma,
    decode_planes,
    get_quantization_tables,
    open_jpeg,
)
from lookalike.duplicates.forensics.resampling_fit import convert_to_ycbcr
from lookalike.images.geometry import apply_orientation, orient_size
from lookalike.images.metadata import Tags
from lookalike.matching.opened_image import OpenedImage

_INVERSE_ORIENTATIONS = {6: 8, 8: 6}  # every other EXIF orientation is its own inverse


class EncodedImage:
    """A JPEG in its own orientation and color space. Any other file is upright and in sRGB."""

    def __init__(self, file: OpenedImage) -> None:
        self.file = file
        self._header = open_jpeg(file.data) if file.info.format == "JPEG" else None
        info = self._header.info if self._header else {}
        self.is_jpeg = bool(self._header and self._header.mode != "CMYK" and info.get("adobe_transform") != 0)
        self.orientation = Tags(info.get("exif", b"")).get_orientation() if self.is_jpeg else 1
        self.profile = info.get("icc_profile") if self.is_jpeg else None
        self.size = orient_size(file.size, self.orientation)
        # Whether the quantization tables account for all of the file's compression error.
        self.has_known_quantization = self.is_jpeg or file.is_lossless

    def decode_luma(self, rows: int | None = None) -> Plane:
        """Return the luma. For a JPEG, `rows` limits decoding to the top rows and leaves the rest 0."""
        if not self.is_jpeg:
            return Plane(cv2.cvtColor(self.decode_srgb(), cv2.COLOR_RGB2GRAY), LOSSLESS_STEPS)
        luma = decode_luma(self.file.data, rows)
        if rows:
            padded = np.zeros(self.size[::-1], np.uint8)
            padded[:rows] = luma.samples
            return luma._replace(samples=padded)
        return luma

    def decode_srgb(self) -> np.ndarray:
        """Return the upright sRGB pixels at full size."""
        return self.file.picture.pixels(max(self.size))

    def decode_planes(self) -> list[Plane]:
        """Return Y, Cb and Cr, or Y alone for a grayscale JPEG."""
        if self.is_jpeg:
            return decode_planes(self.file.data)
        return [Plane(samples, LOSSLESS_STEPS) for samples in cv2.split(convert_to_ycbcr(self.decode_srgb()))]

    def get_quantization_tables(self) -> list[np.ndarray]:
        """Return the quantization tables of Y, Cb and Cr, without decoding."""
        tables = get_quantization_tables(self._header) if self._header and self.is_jpeg else []
        return tables + [LOSSLESS_STEPS] * (3 - len(tables))

    def decode_as_source_of(self, other: EncodedImage) -> np.ndarray:
        """Return the RGB input from which `other` would be encoded: in a shared ICC profile, or else sRGB."""
        if other.profile and other.profile == self.profile and self._header:
            return self.reorient_pixels(np.asarray(self._header.convert("RGB")), other)
        return other.to_stored_orientation(self.decode_srgb())

    def reorient_pixels(self, samples: np.ndarray, other: EncodedImage) -> np.ndarray:
        """Rotate `samples` from this file's stored orientation into that of `other`."""
        if self.orientation == other.orientation:
            return samples
        return other.to_stored_orientation(apply_orientation(samples, self.orientation))

    def to_stored_orientation(self, samples: np.ndarray) -> np.ndarray:
        """Rotate upright `samples` into the orientation in which this file is stored."""
        return apply_orientation(samples, _INVERSE_ORIENTATIONS.get(self.orientation, self.orientation))
