"""Compare a transparent image with a copy that was flattened on a background of any plain color."""

import cv2
import numpy as np
from PIL import Image

from lookalike.matching.headers import read_alpha_channel
from lookalike.matching.opened_image import OpenedImage, View

ESTIMATION_SIZE = 256  # pixels on the long side at which the background color is estimated
MIN_MEAN_DIFFERENCE = 0.25  # gray levels; images whose mean colors are closer have one background
MIN_CONTRAST = 16  # gray levels; a flattened image with less no longer shows the foreground


class _Recomposited(OpenedImage):
    """A transparent image whose background color is changed by the RGB `offset`."""

    def __init__(self, file: OpenedImage, alpha: Image.Image, offset: np.ndarray) -> None:
        super().__init__(file.picture, file.data, file.encoding)
        self._alpha, self._offset = alpha, offset

    def decode_view(self, min_size: int) -> View:
        view = super().decode_view(min_size)
        alpha = np.asarray(self._alpha.resize(view.pixels.shape[1::-1], Image.Resampling.BOX))
        offsets = np.rint(np.outer(np.linspace(1, 0, 256), self._offset)).astype(np.int16)
        return view._replace(pixels=cv2.add(view.pixels, offsets[alpha], dtype=cv2.CV_8U))


def match_background(file: OpenedImage, flattened: OpenedImage) -> OpenedImage | None:
    """Return `file` composited on the background of `flattened`, which is assumed to have the same frame.

    Return None unless `file` has transparent pixels, `flattened` has none, and their backgrounds differ.
    """
    if not file.encoding.has_alpha or file.info.frames > 1:
        return None
    pixels = file.picture.pixels(ESTIMATION_SIZE)
    size = pixels.shape[1::-1]
    target = cv2.resize(flattened.picture.pixels(ESTIMATION_SIZE), size, interpolation=cv2.INTER_AREA)
    difference = target.astype(np.float32) - pixels
    if np.abs(difference.mean(axis=(0, 1))).max() < MIN_MEAN_DIFFERENCE:
        return None
    if np.ptp(target, axis=(0, 1)).max() < MIN_CONTRAST:
        return None
    alpha = read_alpha_channel(file.data, file.info)
    transparency = 1 - np.asarray(alpha.resize(size, Image.Resampling.BOX)) / 255
    if not transparency.any():
        return None
    if flattened.encoding.has_alpha:
        flattened_alpha = np.asarray(read_alpha_channel(flattened.data, flattened.info))
        if flattened_alpha.min() < 255:
            return None
    offset = np.median(difference[transparency == transparency.max()], axis=0) / transparency.max()
    return _Recomposited(file, alpha, offset)
