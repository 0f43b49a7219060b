"""Four color quantizers with different boundaries, so that a color near a boundary is stable in the rest."""

from functools import cache

import numpy as np

HSV, TONES, TINTS, BASIC = 256, 200, 121, 54
"""The number of states of each palette, in the order of `build_palette_table`."""

_basic = np.arange(BASIC)
_hue, _shade = np.divmod(_basic - 6, 4)
COARSE = np.where(_basic < 6, _basic, 6 + _hue // 2 * 4 + _shade)
"""The basic colors merged to 30: 6 grays, and 6 hues × pale or vivid × dark or light."""
COARSEST = np.where(_basic < 6, _basic // 2, 3 + _hue // 2 * 2 + _shade % 2)
"""The basic colors merged to 15: 3 grays, and 6 hues × dark or light."""


@cache
def build_palette_table() -> np.ndarray:
    """Return a lookup table from 15-bit RGB to a uint32 with one byte for the state in each palette.

    - HSV: 16 hues × 4 saturations × 4 values.
    - Tones: 8 grays, and 12 hues × 4 chromas × 4 lumas.
    - Tints, which are robust to illumination: gray, and 24 hues × 5 saturations.
    - Basic: 6 grays, and 12 hues × pale or vivid × dark or light.

    Integer arithmetic makes the table identical on every machine.
    """
    r, g, b = np.indices((32, 32, 32), np.int32).reshape(3, -1) * 8 + 4
    value = np.maximum(np.maximum(r, g), b)
    chroma = value - np.minimum(np.minimum(r, g), b)
    luma = (77 * r + 150 * g + 29 * b) >> 8
    hue_numerator = np.where(value == r, g - b, np.where(value == g, b - r + 2 * chroma, r - g + 4 * chroma))
    hue = hue_numerator * 8 // np.maximum(chroma, 1) % 48
    hue12 = (hue + 2) // 4 % 12
    hsv = hue // 3 * 16 + 4 * chroma // value * 4 + value // 64
    chroma_level = sum(chroma >= threshold for threshold in (28, 60, 110))
    tones = np.where(chroma < 10, luma // 32, 8 + hue12 * 16 + chroma_level * 4 + luma // 64)
    saturation = sum(100 * chroma >= threshold * (value + 16) for threshold in (12, 25, 42, 65))
    tints = np.where(chroma == 0, 0, 1 + (hue + 1) // 2 % 24 * 5 + saturation)
    gray = (100 * chroma < 15 * value) | (chroma < 12)
    basic = np.where(gray, value // 43, 6 + hue12 * 4 + (100 * chroma > 45 * value) * 2 + (value > 128))
    return (hsv | tones << 8 | tints << 16 | basic << 24).astype(np.uint32)
