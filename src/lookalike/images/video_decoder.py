"""A decoded frame of a video, as an image: upright, with square pixels, deinterlaced and in sRGB."""

import math
from typing import TYPE_CHECKING

import numpy as np

from lookalike.images import geometry
from lookalike.images.color_encoding import convert_encoding, parse_cicp
from lookalike.images.decoders.base import MIN_OVERSAMPLING, Decoder, Raster
from lookalike.images.video_container import Video, parse_display_matrix

if TYPE_CHECKING:
    import av

# The H.273 code points of wide gamuts and HDR. Players show the others, such as BT.601, as if they were sRGB.
_WIDE_PRIMARIES, _HDR_TRANSFERS = (9, 11, 12), (16, 18)


class VideoFrame(Decoder):
    min_version = 2

    def __init__(self, video: Video, frame: av.VideoFrame) -> None:
        self.format, self.capture_time, self._frame = video.format, video.capture_time, frame
        self._reformatter = video.reformatter
        self.size = video.compute_display_size(frame.width, frame.height)
        matrix = frame.side_data.get("DISPLAYMATRIX")
        self.orientation = parse_display_matrix(None if matrix is None else bytes(matrix))
        if frame.color_primaries in _WIDE_PRIMARIES or frame.color_trc in _HDR_TRANSFERS:
            transfer = frame.color_trc if frame.color_trc in _HDR_TRANSFERS else 1
            self.profile = parse_cicp(frame.color_primaries, transfer)
        self._rasters: dict[int, Raster] = {}

    def decode(self, reduction: float) -> Raster:
        scale = 1 << max(0, int(reduction / MIN_OVERSAMPLING).bit_length() - 1)
        if scale not in self._rasters:
            width, height = (math.ceil(side / scale) for side in self.size)
            if self._frame.interlaced_frame and scale == 1:  # Any reduction blends the two fields.
                pixels = self._convert_frame(width, height)[::2].repeat(2, axis=0)[:height]
            else:
                pixels = self._convert_frame(width, height)
            self._rasters[scale] = Raster(np.ascontiguousarray(pixels), self.size, self.profile)
        return self._rasters[scale]

    @property
    def bit_depth(self) -> int:
        return self._frame.format.components[0].bits

    def render_upright(self, width: int, height: int) -> np.ndarray:
        """Like `Picture.pixels`, but to any size, and fast enough for every frame."""
        pixels = self._convert_frame(*geometry.orient_size((width, height), self.orientation))
        if self.profile and not isinstance(self.profile, bytes):
            pixels = convert_encoding(pixels, self.profile)
        return geometry.apply_orientation(pixels, self.orientation)

    def _convert_frame(self, width: int, height: int) -> np.ndarray:
        frame = self._reformatter.reformat(
            self._frame, width, height, "rgb24", interpolation="AREA", threads=1
        )
        return frame.to_ndarray()
