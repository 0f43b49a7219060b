"""Color signatures: quantiles of the colors along fixed axes, for a sliced earth mover's distance."""

import difflib
import functools
import os
import re

import numpy as np

from lookalike.errors import UsageError
from lookalike.images.picture import Picture, Source
from lookalike.methods.pattern.foreground import crop_to_product

type Rgb = tuple[int, int, int]

LIGHTNESS_WEIGHT = 1.2  # relative to the compressed chroma, which is under 1
HALF_CHROMA = 0.05
"""The Oklab chroma that is compressed to 1/2, so that a dull red is nearer to red than to gray."""
SAMPLE_SIZE = 2000  # pixels
MAIN_QUANTILE_COUNT = 2  # of 8: a main color covers about a fifth of a surface or more
OFF_WHITES = {
    **dict.fromkeys(["cream", "creme"], "#f8efd8"),
    **dict.fromkeys(["ivory", "eggshell"], "#faf5e6"),
    "ecru": "#ebe2cc",
    "off white": "#f5f2ea",
}
"""The warm whites of fabrics and paints. xkcd's survey has greenish yellows under these names."""
_UNIT = 100  # signature levels per unit of that color space
_QUANTILES = (np.arange(8) + 0.5) / 8
_ANGLES = np.arange(4) * np.pi / 4
_AXES = np.array(  # lightness, then four hues, alone and mixed with lightness
    [(1, 0, 0), *((0, np.cos(a), np.sin(a)) for a in _ANGLES), (0.6, 0.8, 0), (0.6, 0, 0.8)]
)
LENGTH = len(_AXES) * len(_QUANTILES)

# The matrices that define Oklab (Ottosson, 2020).
_RGB_TO_LMS = np.array(
    [[0.41222, 0.53633, 0.05145], [0.21190, 0.68070, 0.10740], [0.08830, 0.28172, 0.62998]]
)
_LMS_TO_LAB = np.array(
    [[0.21045, 0.79362, -0.00407], [1.978, -2.42859, 0.45059], [0.0259, 0.78277, -0.80867]]
)


def convert_to_oklab(colors: np.ndarray) -> np.ndarray:
    """Convert rows of 8-bit sRGB to Oklab, in which blue, unlike in CIELAB, keeps its hue as it fades."""
    encoded = colors / 255
    linear = np.where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)
    return np.cbrt(linear @ _RGB_TO_LMS.T) @ _LMS_TO_LAB.T


def compute_color_signature(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return `LENGTH` int8 values for the 8-bit sRGB `pixels` where `mask` is not 0."""
    sample = np.random.default_rng(0).choice(np.flatnonzero(mask > 0), SAMPLE_SIZE)
    lab = convert_to_oklab(pixels[np.unravel_index(sample, mask.shape)])
    lab[:, 0] = LIGHTNESS_WEIGHT * (lab[:, 0] - 0.5)
    lab[:, 1:] /= np.linalg.norm(lab[:, 1:], axis=1, keepdims=True) + HALF_CHROMA
    quantiles = np.sort(_AXES @ lab.T)[:, (_QUANTILES * SAMPLE_SIZE).astype(int)]
    return np.rint(_UNIT * quantiles).astype(np.int8).ravel()


def compute_color_distances(
    signatures: np.ndarray, target: np.ndarray, is_partial: bool = False
) -> np.ndarray:
    """Return the distance of each row from `target`: 0 if equal, and about 0.7 for another hue.

    The cost is concave, so red dots on white are nearer to red than a uniform orange is.
    With `is_partial`, a color of `target` also costs nothing if it fills `MAIN_QUANTILE_COUNT` quantiles.
    """
    quantiles = signatures.reshape(-1, len(_AXES), len(_QUANTILES)).astype(np.float32)
    target = target.reshape(quantiles.shape[1:])
    differences = np.abs(quantiles - target)
    if is_partial:
        pairwise = np.sort(np.abs(quantiles[:, :, None] - target[..., None]))
        differences = np.minimum(differences, pairwise[..., MAIN_QUANTILE_COUNT - 1])
    return np.sqrt(differences / _UNIT + 0.01).mean(axis=(1, 2)) - 0.1


def describe_color(color: Source | Rgb) -> np.ndarray:
    """Return the signature of a color's name, hex value or RGB values, or of an image's product."""
    if isinstance(color, str):
        if (rgb := parse_color(color)) is None and not os.path.lexists(os.path.expanduser(color)):
            kinds = "a color name, a hex value such as #c03040, or a file"
            raise UsageError(f"{color!r} is not {kinds}{suggest_color_names(color)}")
        color = rgb or color
    if not isinstance(color, tuple):
        return compute_color_signature(*crop_to_product(Picture(color)))
    if len(color) != 3 or not all(value in range(256) for value in color):
        raise UsageError(f"an RGB color is three integers from 0 to 255, not {color}")
    return compute_color_signature(np.array([color]), np.ones(1))


def parse_color(text: str) -> Rgb | None:
    """Return the RGB of a hex value, a color's name or a CSS color function, or else None."""
    from PIL import ImageColor

    key = _normalize_name(text)
    if re.fullmatch("#?([0-9a-f]{3}){1,2}", key):  # An unquoted # starts a comment in a shell.
        return ImageColor.getrgb("#" + key.removeprefix("#"))[:3]
    try:
        return ImageColor.getrgb(_load_named_colors().get(key, "".join(text.split())))[:3]
    except ValueError:
        return None


def suggest_color_names(text: str) -> str:
    """Return the suffix of an error message that lists the names nearest to `text`, if any is near."""
    names = difflib.get_close_matches(_normalize_name(text), _load_named_colors(), n=2, cutoff=0.7)
    return f"; did you mean {' or '.join(map(repr, names))}?" if names else ""


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower()).replace("gray", "grey")


@functools.cache
def _load_named_colors() -> dict[str, str]:
    """Return hex values by normalized name.

    xkcd's color survey overrides CSS: it has "burgundy" and "mustard", and the "brown" of CSS is a red.
    """
    from matplotlib.colors import CSS4_COLORS, XKCD_COLORS

    colors = [*CSS4_COLORS.items(), *XKCD_COLORS.items(), *OFF_WHITES.items()]
    return {_normalize_name(name.removeprefix("xkcd:")): str(value) for name, value in colors}
