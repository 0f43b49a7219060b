"""HEIC, through libheif."""

import io

import numpy as np
from pillow_heif import HeifImageFile, open_heif, options

from lookalike.images.decoders.base import MIN_OVERSAMPLING, Raster, create_error, is_single_threaded
from lookalike.images.decoders.bitmap import Bitmap
from lookalike.images.decoders.file_structure import iter_boxes
from lookalike.images.geometry import fit_size


class Heif(Bitmap):
    """HEVC cannot be decoded at a reduced scale, but phones store a thumbnail item beside the image.

    Unlike an EXIF thumbnail, it is not metadata that an editor copies unchanged. The plugin offers it
    only if its aspect ratio, crop, rotation and color profile are those of the image.
    """

    def __init__(self, data: bytes) -> None:
        if is_single_threaded():
            options.DECODE_THREADS = 1
        image = HeifImageFile(io.BytesIO(data))
        super().__init__(image, "HEIF")
        self._data, self.frame_count = data, image.n_frames
        self._full_raster: Raster | None = None
        self._thumbnails: dict[tuple[int, int], Raster] = {}
        self.orientation = 1  # libheif applies the container's rotation, which overrides EXIF's
        # A truncated file may still hold its thumbnail.
        if any(box_type == b"mdat" and end > len(data) for box_type, _, end in iter_boxes(data)):
            raise create_error("damaged", "the file is truncated")

    def decode_thumbnail(self, min_size: int) -> Raster | None:
        image = HeifImageFile(io.BytesIO(self._data))
        if not image.draft(None, fit_size(*self.size, min_size)):
            return None
        if image.size not in self._thumbnails:
            self._thumbnails[image.size] = Bitmap(image, self.format).decode(1)._replace(extent=self.size)
        return self._thumbnails[image.size]

    def decode(self, reduction: float) -> Raster:
        if thumbnail := self.decode_thumbnail(round(max(self.size) / reduction * MIN_OVERSAMPLING)):
            return thumbnail
        if self._image.mode != "RGB":
            return super().decode(reduction)
        if self._full_raster is None:  # libheif's buffer: a copy in Pillow would more than double the memory
            self._full_raster = Raster(np.asarray(open_heif(self._data)), self.size, self.profile)
        return self._full_raster
