"""Decide whether the larger of two copies is the original or an upscale of the smaller.

Each is reconstructed from the other, and the one with the lower residual is the copy. When an upscale is
downscaled again, its DCT coefficients also concentrate in the middle of its source's quantization steps,
where an original's are uniform. And its spectrum above the source's Nyquist frequency is a weak alias of that
below, which also reveals an upscale of a common master.
"""

import math
from typing import Literal

import cv2
import numpy as np

from lookalike.duplicates.forensics import resampling_fit as fit
from lookalike.duplicates.forensics.coefficients import (
    Plane,
    compute_dct_errors,
    measure_spread,
    split_blocks,
)
from lookalike.duplicates.forensics.encoded_image import EncodedImage
from lookalike.duplicates.forensics.resizing import BICUBIC
from lookalike.images.geometry import Region
from lookalike.matching.opened_image import OpenedImage

type Origin = Literal["original", "enlarged", "unclear"]

MIN_SIZE = 16  # pixels on the short side: two blocks
MIN_PROBE_SIZE = 1600  # pixels on the long side from which a JPEG's top rows are tried before the whole
PROBE_FRACTION, MIN_PROBE_ROWS = 0.1, fit.TILE_SIZE + 16  # of the rows; one tile, and the filters' support
MIN_ORIGINAL_SPREAD = 0.93  # see `measure_spread`; uniform errors give 1, and rounding adds a little
CLEAR_SPREADS = 1, 1.3  # the range in which the errors are plainly uniform
HIGH_BAND, LOW_BAND = (1.05, 1.5), (0.4, 0.7)  # in multiples of the smaller image's Nyquist frequency
MAX_INTERPOLATED_DETAIL = 0.04  # the power in the high band over that in the low; soft photos have as little
MIN_ORIGINAL_DETAIL = 0.08  # twice that
MIN_ALIAS_CORRELATION = 0.45  # in the high band, with an interpolation of the smaller image
MAX_FILTER_GAIN = 0.05  # at a period of 3 pixels; with more, the smaller image is the sharper
# Residuals, in gray levels. An original's upscaling residual exceeds a margin plus a multiple of the other.
GOOD_RESIDUAL = 0.05  # no other resampling filter would fit noticeably better
MARGIN, RATIO = 0.15, 7
UNKNOWN_QUANTIZATION_RATIO = 2  # where both residuals contain compression errors; upscales reach 1.7
CLEAR_MARGIN, CLEAR_RATIO = 0.5, 20  # which no search for the upscaling filter could close


def classify_larger_image(larger: OpenedImage, smaller: OpenedImage) -> Origin:
    """Return whether `larger` is the "original" of `smaller`, was "enlarged" from it, or is "unclear"."""
    if min(smaller.size) < MIN_SIZE:
        return "unclear"
    large, small = EncodedImage(larger), EncodedImage(smaller)
    rows = max(int(PROBE_FRACTION * small.size[1]), MIN_PROBE_ROWS)
    can_probe = large.is_jpeg and small.is_jpeg and large.orientation == small.orientation
    is_worthwhile = max(large.size) > MIN_PROBE_SIZE and 2 * rows <= small.size[1]
    if can_probe and is_worthwhile and _compare_reconstructions(large, small, rows) == "original":
        return "original"
    return _compare_reconstructions(large, small)


def _compare_reconstructions(large: EncodedImage, small: EncodedImage, rows: int | None = None) -> Origin:
    """With `rows`, decode only so many top rows of `small`, and recognize only a clear original."""
    scale = large.size[1] / small.size[1]
    fine, coarse = large.decode_luma(rows and math.ceil(rows * scale)), small.decode_luma(rows)
    end = rows and rows - 8  # the filters' support must stay within the decoded rows

    tiles, steps = fit.select_detailed_tiles(coarse.samples[:end]), coarse.quantization_table
    downscaling = fit.fit_resampling(large.reorient_pixels(fine.samples, small), coarse, tiles, GOOD_RESIDUAL)
    errors = downscaling.compute_dct_errors(coarse, tiles)
    down = fit.compute_residual(errors, steps)
    spread = measure_spread(errors, split_blocks(fit.stack_tiles(coarse.samples, tiles)), steps)
    if spread < MIN_ORIGINAL_SPREAD:
        return "enlarged"

    source, steps = small.reorient_pixels(coarse.samples, large), fine.quantization_table
    tiles = fit.select_detailed_tiles(fine.samples[: end and int(end * scale)])
    actual = fit.stack_tiles(fine.samples, tiles)
    nearest = np.vstack([_upscale_nearest(source, fine, tile) for tile in tiles])
    bicubic = fit.Resampling(source, fine.size, BICUBIC).predict_luma(tiles)
    up = min(fit.compute_residual(compute_dct_errors(x, actual, steps), steps) for x in (nearest, bicubic))
    detail, is_aliased = _analyze_spectrum(actual, bicubic, len(tiles), scale)
    if detail < MAX_INTERPOLATED_DETAIL and (is_aliased or downscaling.compute_gain(3) > MAX_FILTER_GAIN):
        return "enlarged"
    is_downscaled = down < 2 * GOOD_RESIDUAL and CLEAR_SPREADS[0] < spread < CLEAR_SPREADS[1]
    if is_downscaled and up > CLEAR_MARGIN + CLEAR_RATIO * down:
        return "original"
    if rows:
        return "unclear"

    up = min(up, fit.fit_resampling(source, fine, tiles, GOOD_RESIDUAL).measure_residual(fine, tiles))
    is_known = large.has_known_quantization and small.has_known_quantization
    if is_known and large.profile != small.profile and detail > MIN_ORIGINAL_DETAIL:
        return "original"  # the color conversion dominates both residuals
    if up > MARGIN + (RATIO if is_known else UNKNOWN_QUANTIZATION_RATIO) * down:
        return "original"
    return "enlarged" if up < down else "unclear"


def _analyze_spectrum(
    actual: np.ndarray, bicubic: np.ndarray, count: int, scale: float
) -> tuple[float, bool]:
    """Return the detail of `count` stacked tiles (NaN if unmeasurable), and whether `bicubic` explains it."""
    spectrum, aliases = (
        np.array([cv2.dct(tile.astype(np.float32)) for tile in np.split(each, count)])
        for each in (actual, bicubic)
    )
    frequency = scale * np.maximum.outer(*(np.arange(side) / side for side in spectrum.shape[1:]))
    high, low = ((start < frequency) & (frequency < stop) for start, stop in (HIGH_BAND, LOW_BAND))
    if not (high.any() and low.any()):
        return math.nan, False
    a, b = spectrum[:, high].ravel(), aliases[:, high].ravel()
    detail = np.square(a).mean() / (np.square(spectrum[:, low]).mean() + 1e-6)
    return detail, a @ b > MIN_ALIAS_CORRELATION * np.linalg.norm(a) * np.linalg.norm(b)


def _upscale_nearest(source: np.ndarray, fine: Plane, tile: Region) -> np.ndarray:
    """Predict `tile` of `fine` from `source` by nearest-neighbor interpolation.

    Programs round the coordinates differently, so each row and column takes the better of two candidates.
    """
    rows, columns = (
        (np.add.outer([-0.01, 0.99], np.arange(start, start + count)) * source_length / length).astype(int)
        for start, count, source_length, length in zip(
            tile[1::-1], tile[:1:-1], source.shape, fine.samples.shape, strict=True
        )
    )
    candidates = source[rows[:, None, :, None], columns[None, :, None, :]].astype(np.float32)
    errors = np.abs(candidates - fit.crop_pixels(fine.samples, tile))
    row, column = errors.min(axis=1).sum(axis=2).argmin(axis=0), errors.min(axis=0).sum(axis=1).argmin(axis=0)
    return source[np.ix_(np.choose(row, rows), np.choose(column, columns))].astype(np.float32)
