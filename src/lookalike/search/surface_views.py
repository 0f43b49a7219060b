"""Renders the surface of a fabric or a product at other scales, and cut to other outlines."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lookalike.images.picture import Picture, Pixels
from lookalike.images.resample import resample_area
from lookalike.methods.markov.maps import SIZE

DECODE_SIZE = 448  # pixels on the long side, so that an enlarged view has real detail
ZOOM_STEP = 2.5 ** (1 / 3)  # `markov` tolerates about half of this ratio
OUTLINE_COUNTS = {0: 4, -1: 2, 1: 2, -2: 1, 2: 1, -3: 1, 3: 1, -4: 0, 4: 0}
"""The number of outlines at each power of `ZOOM_STEP`. Each power also has a view with no background."""


class Outline(NamedTuple):
    """A tapered superellipse on a plain background. Its sizes are fractions of the frame."""

    width: float
    height: float
    exponent: int  # 2 is an ellipse, and more is nearer to a rectangle
    taper: float
    background: int  # a gray level


OUTLINES = (
    Outline(0.8, 0.8, 2, 0, 255),
    Outline(0.55, 0.8, 8, 0, 232),
    Outline(0.6, 0.7, 6, 0.5, 255),
    Outline(0.75, 0.6, 4, -0.3, 212),
)
ZOOM_POWERS = np.repeat(list(OUTLINE_COUNTS), [1 + count for count in OUTLINE_COUNTS.values()])
"""The power of `ZOOM_STEP` of each view. The first view is the unchanged surface."""


def iter_views(picture: Picture, has_background: bool) -> Iterator[Pixels]:
    """Yield a view for each of `ZOOM_POWERS`, or none if `has_background` and no product is found."""
    pixels = picture.pixels(DECODE_SIZE)
    if (surface := extract_product_surface(pixels) if has_background else pixels) is None:
        return
    frame_size = min(SIZE, long_side := max(pixels.shape[:2]))
    for power, outline_count in OUTLINE_COUNTS.items():
        yield (swatch := _resize_center(surface, ZOOM_STEP**power * frame_size / long_side, frame_size))
        for index in range(power, power + outline_count):
            yield _cut_to_outline(swatch, frame_size, OUTLINES[index % len(OUTLINES)])


def extract_product_surface(pixels: Pixels) -> Pixels | None:
    """Return the product's bounding box, with its largest inner square tiled over the background."""
    import cv2

    from lookalike.methods.pattern.foreground import find_product

    if (mask := find_product(pixels)) is None:
        return None
    distances = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_C, 3)[1:-1, 1:-1]
    (row, column), radius = np.unravel_index(distances.argmax(), mask.shape), int(distances.max()) - 1
    square = pixels[row - radius : row + radius + 1, column - radius : column + radius + 1]
    x, y, width, height = cv2.boundingRect(mask)
    box = np.s_[y : y + height, x : x + width]
    return np.where(mask[box][..., None], pixels[box], _tile_around(square, height, width))


def _resize_center(pixels: Pixels, scale: float, max_side: int) -> Pixels:
    """Resize `pixels` by `scale`, and crop their center to at most `max_side` on each side."""
    extent = np.array(pixels.shape[1::-1])
    crop_size = np.minimum(extent, np.ceil(max_side / scale)).astype(int)
    left, top = ((extent - crop_size) // 2).tolist()
    size = np.clip(np.rint(crop_size * scale), 1, max_side).astype(int).tolist()
    width, height = crop_size.tolist()
    if scale <= 1:  # The filter of indexing: fine histograms depend on it.
        return resample_area(pixels, pixels.shape[1::-1], (left, top, width, height), tuple(size))
    from PIL import Image

    crop = Image.fromarray(pixels[top : top + height, left : left + width])
    return np.array(crop.resize(size, Image.Resampling.BICUBIC))


def _tile_around(pixels: Pixels, height: int, width: int) -> Pixels:
    """Repeat `pixels` to fill `height` × `width`, with one whole copy in the center."""
    for axis, size in (1, width), (0, height):
        pixels = pixels.take(np.arange(size) - (size - pixels.shape[axis]) // 2, axis, mode="wrap")
    return pixels


def _cut_to_outline(swatch: Pixels, size: int, outline: Outline) -> Pixels:
    opacity, background = _draw_outline(size, outline)
    return (_tile_around(swatch, size, size) * opacity + background >> 8).astype(np.uint8)


@lru_cache(maxsize=4 * len(OUTLINES))
def _draw_outline(size: int, outline: Outline) -> tuple[np.ndarray, np.ndarray]:
    """Return the product's opacity and the background's contribution, in 256ths, for each RGB sample."""
    y, x = np.meshgrid(*[np.linspace(-1, 1, size)] * 2, indexing="ij")
    terms = np.array([x / (outline.width * (1 + outline.taper * y)), y / outline.height]) ** outline.exponent
    depths = (1 - terms.sum(axis=0) ** (1 / outline.exponent)) * size / 3  # about in pixels
    opacity = (256 * depths.clip(0, 1)).astype(np.uint16)[..., None].repeat(3, axis=2)
    return opacity, (256 - opacity) * outline.background + 128
