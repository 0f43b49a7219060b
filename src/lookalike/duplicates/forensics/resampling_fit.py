"""Fit the resampling by which one image was made from another.

Quantization moves each DCT coefficient by at most half its step. So if a file is another one resized and
compressed, the other, resized alike, lies within half a step of it everywhere. Any excess, however
small, is no compression error. The filter is unknown, so the common ones are tried on the most detailed tile,
and the best is refined in sharpness and position by least squares on the excess.
"""

from typing import NamedTuple

import cv2
import numpy as np

from lookalike.duplicates.forensics.coefficients import (
    Plane,
    compute_block_dct,
    compute_dct_errors,
    compute_excess_error,
    split_blocks,
)
from lookalike.duplicates.forensics.resizing import Filter, list_filters, resize_region
from lookalike.images.geometry import Region
from lookalike.images.ycbcr import RGB_TO_YCBCR

TILE_SIZE = 64  # pixels on a side: 64 blocks, enough to tell filters apart
MARGIN = 2  # pixels; the radius of the corrections' kernels
ROUNDING_TOLERANCE = 1.5  # levels of 255 by which rounding the samples widens a quantization step
RIDGE = 100  # regularization that keeps the weights of needless corrections at 0
NEWTON_STEPS = 4  # the loss is piecewise quadratic, so few are needed
_LOW_PASS = np.array([0.25, 0.5, 0.25], np.float32)
_DERIVATIVE, _IDENTITY = np.array([-0.5, 0, 0.5], np.float32), np.ones(1, np.float32)
_RGB_TO_YCBCR = np.column_stack([RGB_TO_YCBCR, np.array([0, 128, 128], np.float32)])  # with offsets


class Resampling(NamedTuple):
    """A resampling of the grayscale or RGB `source` to `size`, plus `weights` × `_compute_corrections`."""

    source: np.ndarray
    size: tuple[int, int]
    resampler: Filter | None = None  # None if it has that size already
    weights: tuple[float, ...] = ()

    def predict_region(self, region: Region) -> np.ndarray:
        """Resample `region`. The last axis is Y, Cb and Cr, or Y alone for a grayscale source."""
        if not self.weights:
            return self._resample_region(region)
        predicted, *corrections = self.compute_terms(region)
        for weight, correction in zip(self.weights, corrections, strict=True):
            predicted += np.float32(weight) * correction
        return predicted

    def compute_terms(self, region: Region) -> list[np.ndarray]:
        """Return `region` as the filter resamples it, followed by each correction."""
        x, y, width, height = region
        left, top = max(x - MARGIN, 0), max(y - MARGIN, 0)
        right, bottom = min(x + width + MARGIN, self.size[0]), min(y + height + MARGIN, self.size[1])
        resampled = self._resample_region((left, top, right - left, bottom - top))
        x_position = (np.arange(left, right, dtype=np.float32) / self.size[0] - 0.5)[:, None]
        y_position = (np.arange(top, bottom, dtype=np.float32) / self.size[1] - 0.5)[:, None, None]
        terms = resampled, *_compute_corrections(resampled, x_position, y_position)
        return [crop_pixels(term, (x - left, y - top, width, height)) for term in terms]

    def _resample_region(self, region: Region) -> np.ndarray:
        if self.resampler:
            return convert_to_ycbcr(resize_region(self.source, self.size, region, self.resampler))
        return convert_to_ycbcr(crop_pixels(self.source, region).astype(np.float32))

    def predict_luma(self, tiles: list[Region]) -> np.ndarray:
        return np.vstack([self.predict_region(tile)[..., 0] for tile in tiles])

    def compute_dct_errors(self, target: Plane, tiles: list[Region]) -> np.ndarray:
        """Return the DCT coefficients of `target` in `tiles` minus those of the predicted luma."""
        actual = stack_tiles(target.samples, tiles)
        return compute_dct_errors(self.predict_luma(tiles), actual, target.quantization_table)

    def measure_residual(self, target: Plane, tiles: list[Region]) -> float:
        return compute_residual(self.compute_dct_errors(target, tiles), target.quantization_table)

    def compute_gain(self, period: float) -> float:
        """Return the relative gain of the corrections at a spatial `period` in pixels."""
        response = float(np.sin(np.pi / period) ** 2)
        return self.weights[0] * response + self.weights[1] * response**2 if self.weights else 0


def crop_pixels(pixels: np.ndarray, region: Region) -> np.ndarray:
    return pixels[region[1] : region[1] + region[3], region[0] : region[0] + region[2]]


def stack_tiles(samples: np.ndarray, tiles: list[Region]) -> np.ndarray:
    return np.vstack([crop_pixels(samples, tile) for tile in tiles])


def convert_to_ycbcr(pixels: np.ndarray) -> np.ndarray:
    """Convert RGB `pixels` to YCbCr, preserving the dtype. Grayscale gets a channel axis."""
    return cv2.transform(pixels, _RGB_TO_YCBCR) if pixels.ndim == 3 else pixels[..., None]


def _compute_corrections(
    resampled: np.ndarray, x_position: np.ndarray, y_position: np.ndarray
) -> list[np.ndarray]:
    """Return two high-pass bands, and the derivatives by a shift and by a stretch along each axis."""

    def convolve_separable(values: np.ndarray, x_kernel: np.ndarray, y_kernel: np.ndarray) -> np.ndarray:
        filtered = cv2.sepFilter2D(values, -1, x_kernel, y_kernel, borderType=cv2.BORDER_REFLECT)
        return filtered.reshape(values.shape)

    high_pass = resampled - convolve_separable(resampled, _LOW_PASS, _LOW_PASS)
    higher_pass = high_pass - convolve_separable(high_pass, _LOW_PASS, _LOW_PASS)
    dx, dy = (
        convolve_separable(resampled, _DERIVATIVE, _IDENTITY),
        convolve_separable(resampled, _IDENTITY, _DERIVATIVE),
    )
    return [high_pass, higher_pass, dx, dy, dx * x_position, dy * y_position]


def select_detailed_tiles(samples: np.ndarray) -> list[Region]:
    """Return the most detailed block-aligned tile of each quadrant, in descending order of detail."""
    height, width = (min(TILE_SIZE, side // 8 * 8) for side in samples.shape)
    row_count, column_count = len(samples) // height, samples.shape[1] // width
    rows = samples[: row_count * height : 4, : column_count * width]
    detail = np.sqrt(cv2.absdiff(rows, np.roll(rows, 1, axis=1)), dtype=np.float32)
    tile_detail = cv2.resize(detail, (column_count, row_count), interpolation=cv2.INTER_AREA)
    tiles: dict[tuple[int, int], Region] = {}
    for index in np.argsort(-tile_detail, axis=None).tolist():
        y, x = divmod(index, column_count)
        tiles.setdefault((2 * y // row_count, 2 * x // column_count), (x * width, y * height, width, height))
    return list(tiles.values())


def compute_residual(errors: np.ndarray, steps: np.ndarray) -> float:
    """Return the RMS of the part of `errors` that quantization and rounding cannot explain."""
    return float(np.sqrt(np.square(compute_excess_error(errors, steps + ROUNDING_TOLERANCE)).mean()))


def fit_resampling(source: np.ndarray, target: Plane, tiles: list[Region], tolerance: float) -> Resampling:
    """Find the resampling of `source` that best fits `tiles` of `target`, stopping below `tolerance`."""
    if source.shape[1::-1] == target.size:
        return Resampling(source, target.size)
    residuals = {}
    for candidate in list_filters(len(source) / len(target.samples)):
        resampling = Resampling(source, target.size, candidate)
        residuals[candidate] = resampling.measure_residual(target, tiles[:1])
        if residuals[candidate] < tolerance and resampling.measure_residual(target, tiles) < tolerance:
            return resampling
    best = min(residuals, key=residuals.__getitem__)
    return _fit_corrections(Resampling(source, target.size, best), target, tiles)


def _fit_corrections(resampling: Resampling, target: Plane, tiles: list[Region]) -> Resampling:
    """Fit the corrections' weights by Newton's method on the squared excess, with ridge regularization."""
    resampled, *corrections = np.hstack([np.array(resampling.compute_terms(tile))[..., 0] for tile in tiles])
    errors = compute_dct_errors(resampled, stack_tiles(target.samples, tiles), target.quantization_table)
    design = np.array([compute_block_dct(split_blocks(correction)).ravel() for correction in corrections])
    weights, ridge = np.zeros(len(design), np.float32), RIDGE * np.eye(len(design), dtype=np.float32)
    for _ in range(NEWTON_STEPS):
        corrected = errors - (weights @ design).reshape(-1, 64)
        remainder = compute_excess_error(corrected, target.quantization_table).ravel()
        active = design.compress(remainder != 0, axis=1)
        weights += np.linalg.solve(active @ active.T + ridge, design @ remainder - ridge @ weights)
    return resampling._replace(weights=tuple(weights.tolist()))
