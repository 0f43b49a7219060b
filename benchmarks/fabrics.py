"""Pictures for benchmarks/patterns.py: synthetic fabrics, dyes, photos at any zoom, and product shots."""

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw

REPEAT_SIZE = 96  # pixels of one repeat of a synthetic design
_Y, _X = np.mgrid[:REPEAT_SIZE, :REPEAT_SIZE] / REPEAT_SIZE
_CIRCLE = np.linspace(0, 2 * np.pi, 40)
OUTLINES = [  # in percent: a shirt, a skirt, a cushion, trousers and a plate
    [(0, 16), (31, 0), (69, 0), (100, 16), (91, 39), (77, 33), (77, 100), (23, 100), (23, 33), (9, 39)],
    [(31, 0), (69, 0), (100, 100), (0, 100)],
    [(0, 8), (50, 13), (100, 8), (95, 50), (100, 92), (50, 87), (0, 92), (5, 50)],
    [(22, 0), (78, 0), (88, 100), (56, 100), (50, 40), (44, 100), (12, 100)],
    50 + 50 * np.column_stack([np.cos(_CIRCLE), np.sin(_CIRCLE)]),
]


def _make_bands(rng, coordinates):
    """Return two, four or six bands of random widths along `coordinates`, which repeat from 0 to 1."""
    edges = np.cumsum(rng.uniform(1, 5, 2 * rng.integers(1, 4)))
    return np.searchsorted(edges / edges[-1], coordinates % 1) % 2


def _make_stripes(rng):
    return _make_bands(rng, [_X, _Y, _X + _Y][rng.integers(3)])


def _make_checks(rng):
    bands = _make_bands(rng, _X)
    return [(bands + bands.T) / 2, bands ^ bands.T, bands & bands.T][rng.integers(3)]


def _make_dots(rng):
    """Discs, diamonds or squares, solid or hollow, on a square or a staggered grid."""
    norm, radius = rng.choice([1, 2, 2, 8]), rng.uniform(0.1, 0.26)
    distances = np.linalg.norm([_X - 0.5, _Y - 0.5], norm, axis=0)
    dots = (distances < radius) & (distances > rng.choice([-1, -1, 0.55]) * radius)
    return dots | np.roll(dots, REPEAT_SIZE // 2 * rng.integers(2), (0, 1))


def _make_weave(rng):
    """A twill or a herringbone of light and dark threads, as in houndstooth."""
    count = rng.choice([8, 12, 16])
    column, row = (_X * count).astype(int), (_Y * count).astype(int)
    is_warp = ([column, abs(column - count // 2)][rng.integers(2)] + row) % 4 < rng.integers(1, 4)
    threads = _make_bands(rng, np.arange(count) / count)
    return np.where(is_warp, threads[column], [threads[row], 1][rng.integers(2)])


def _make_chevrons(rng):
    offsets = [abs(_X - 0.5), np.sin(2 * np.pi * _X) / 4][rng.integers(2)]
    return _make_bands(rng, _Y + rng.uniform(0.4, 2) * offsets)


def _make_print(rng):
    noise = np.tile(rng.normal(size=_X.shape), (3, 3))
    blobs = cv2.GaussianBlur(noise, (0, 0), rng.uniform(3, 9), sigmaY=rng.uniform(3, 9))
    blobs = blobs[REPEAT_SIZE:-REPEAT_SIZE, REPEAT_SIZE:-REPEAT_SIZE]
    return [blobs, abs(blobs)][rng.integers(2)] > np.quantile(abs(blobs), rng.uniform(0.2, 0.7))


DESIGNS = _make_stripes, _make_checks, _make_dots, _make_weave, _make_chevrons, _make_print


def make_fabric(rng, design_index):
    """Return a gray image of 1,280 pixels square, with 16 to 40 repeats across and the grain of threads."""
    repeat = DESIGNS[design_index % len(DESIGNS)](rng).astype(np.float32)
    size = int(rng.integers(32, 80))
    ink = np.tile(cv2.resize(repeat, (size, size), interpolation=cv2.INTER_AREA), (40, 40))[:1280, :1280]
    grain = cv2.resize(rng.normal(0, 6, (400, 400)).astype(np.float32), ink.shape)
    return Image.fromarray((225 - 195 * ink + grain).clip(0, 255).astype(np.uint8))


def dye_image(image, colors):
    """Map black and white to the two `colors`."""
    dark, light = np.array([ImageColor.getrgb(color) for color in colors])
    table = np.rint(np.linspace(dark, light, 256)).astype(np.uint8)
    dyed = image.convert("L")
    dyed.putpalette(table.tobytes())
    return dyed.convert("RGB")


def take_photo(rng, fabric, box, size):
    """Show the square (left, top, width) of `fabric` in `size` pixels, with uneven light and noise."""
    left, top, width = box
    photo = fabric.resize((size, size), Image.Resampling.LANCZOS, (left, top, left + width, top + width))
    light = cv2.resize(rng.uniform(0.94, 1.04, (2, 2)).astype(np.float32), (size, size))
    noise = 1.5 * rng.standard_normal((size, size, 1), np.float32)
    return Image.fromarray((np.asarray(photo) * light[..., None] + noise).clip(0, 255).astype(np.uint8))


def make_product_shot(rng, swatch, outline_index):
    """Cut `swatch` to an outline, shade it, and show it with its shadow on white or gray."""
    side = swatch.width
    size = round(side / rng.uniform(0.65, 0.85))
    left, top = ((size - side) // 2 + rng.integers(-4, 5, 2)).tolist()
    outline = Image.new("L", (2 * size, 2 * size))
    vertices = 2 * (np.multiply(OUTLINES[outline_index % len(OUTLINES)], side / 100) + np.array([left, top]))
    ImageDraw.Draw(outline).polygon(vertices.ravel().tolist(), 255)
    mask = np.asarray(outline.reduce(2), np.float32) / 255
    soft_mask = cv2.GaussianBlur(mask, (0, 0), size / 40)
    folds = cv2.resize(rng.uniform(0.9, 1.03, (3, 9)), (size, size), interpolation=cv2.INTER_CUBIC)
    product = np.asarray(swatch.crop((-left, -top, size - left, size - top)))
    product = product * (folds * (0.75 + 0.25 * soft_mask))[..., None]
    shadow = 1 - rng.uniform(0, 0.3) * np.roll(soft_mask, size // 40, (0, 1))
    background = (rng.choice([255, 255, 240, 215]) * shadow)[..., None]
    return Image.fromarray(
        (background + mask[..., None] * (product - background)).clip(0, 255).astype(np.uint8)
    )
