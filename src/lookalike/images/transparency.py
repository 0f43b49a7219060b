"""Composite a transparent image over a background against which its outlines stay visible.

Images here are arrays of height × width × 4, premultiplied (Pillow's RGBa), and read-only.
"""

import numpy as np
from numpy import int64, uint16

from lookalike.jit import kernel

_BACKGROUNDS = (255, 0, 128)  # gray levels, in order of preference
_MIN_CONTRAST = 32  # levels by which an outline must differ from the background to be visible


def choose_background(image: np.ndarray) -> int:
    """Return the first background that hides at most a fifth of the outline, or else the best one."""
    hidden_outlines = {}
    for level in _BACKGROUNDS:
        hidden_outlines[level], total = _measure_outline(image, level)
        if 5 * hidden_outlines[level] <= total:
            return level
    return min(_BACKGROUNDS, key=hidden_outlines.__getitem__)


@kernel()
def _measure_outline(image: np.ndarray, background: int) -> tuple[int64, int64]:
    """Return the outline that `background` hides and the total outline, as sums of alpha differences.

    Between neighbors whose alphas differ by Δα and premultiplied colors by ΔP, the composite changes
    by ΔP − background·Δα. The outline is hidden where that is small relative to Δα.
    """
    hidden = total = int64(0)
    for y_offset in range(2):
        for y in range(image.shape[0] - y_offset):
            row, neighbors = image[y], image[y + y_offset, 1 - y_offset :]
            for x in range(len(neighbors)):
                alpha_delta = int64(neighbors[x, 3]) - int64(row[x, 3])
                if alpha_delta:
                    contrast = int64(0)
                    for channel in range(3):
                        color_delta = int64(neighbors[x, channel]) - int64(row[x, channel])
                        contrast = int64(max(contrast, abs(255 * color_delta - background * alpha_delta)))
                    total += abs(alpha_delta)
                    hidden += abs(alpha_delta) if contrast < _MIN_CONTRAST * abs(alpha_delta) else 0
    return hidden, total


@kernel()
def composite_on_background(image: np.ndarray, background: int) -> np.ndarray:
    """Return the RGB pixels of `image` over the gray level `background`."""
    result = np.empty((image.shape[0], image.shape[1], 3), np.uint8)
    source, target = image.ravel(), result.ravel()
    for i in range(len(target) // 3):
        background_term = uint16(uint16((255 - source[4 * i + 3]) * background + 127) // uint16(255))
        for channel in range(3):
            target[3 * i + channel] = min(uint16(source[4 * i + channel] + background_term), uint16(255))
    return result
