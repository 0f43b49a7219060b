"""The resampling filters of common programs, for reconstructing one file from another."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from lookalike.images.geometry import Region

CHUNK_SIZE = 48  # output pixels per matrix product; a larger matrix is mostly zeros


class Filter(NamedTuple):
    kernel: Callable[[np.ndarray, float], np.ndarray]  # of the distance and the reduction factor
    antialias: bool = True  # whether the kernel widens with the reduction factor
    linear_light: bool = False  # whether it averages linear light rather than sRGB values
    draft_factor: int = 1  # a box reduction that comes first, as in a JPEG decoder's draft mode


def _evaluate_cubic(x: np.ndarray, a: float) -> np.ndarray:
    """Return the cubic convolution kernel of Keys (1981) with the parameter `a`."""
    x = np.minimum(np.abs(x), 2)
    return np.where(x < 1, ((a + 2) * x - a - 3) * x * x + 1, a * (x - 1) * (x - 2) ** 2)


LANCZOS = Filter(lambda x, factor: np.sinc(x) * np.sinc(x / 3) * (np.abs(x) < 3))
BICUBIC = Filter(lambda x, factor: _evaluate_cubic(x, -0.5))
BILINEAR = Filter(lambda x, factor: np.maximum(1 - np.abs(x), 0))
HAMMING = Filter(lambda x, factor: np.sinc(x) * (0.54 + 0.46 * np.cos(np.pi * x)) * (np.abs(x) < 1))
AREA = Filter(lambda x, factor: np.clip((1 + factor) / 2 - np.abs(x), 0, min(factor, 1)), antialias=False)
NEAREST = Filter(lambda x, factor: np.floor(x + 0.5 - 1e-4) == 0, antialias=False)
CV2_NEAREST = Filter(lambda x, factor: np.floor(x + (factor + 1) / 2 - 1e-4) == 0, antialias=False)
CV2_LINEAR = BILINEAR._replace(antialias=False)
CV2_CUBIC = Filter(lambda x, factor: _evaluate_cubic(x, -0.75), antialias=False)

_SRGB = np.arange(256, dtype=np.float32) / 255
_SRGB_TO_LINEAR = np.where(_SRGB < 0.04045, _SRGB / 12.92, ((_SRGB + 0.055) / 1.055) ** 2.4)


def list_filters(factor: float) -> list[Filter]:
    """List the candidate filters for the reduction `factor`, the most likely first."""
    filters = [BICUBIC, LANCZOS, BILINEAR, HAMMING, AREA, NEAREST, CV2_NEAREST, CV2_LINEAR, CV2_CUBIC]
    filters.append(BICUBIC._replace(linear_light=True))
    for draft_factor in [each for each in (8, 4, 2) if each < factor][:2]:
        filters += [each._replace(draft_factor=draft_factor) for each in (BICUBIC, LANCZOS, CV2_LINEAR)]
    return filters


def resize_region(pixels: np.ndarray, size: tuple[int, int], region: Region, resampler: Filter) -> np.ndarray:
    """Return `region` of `pixels` resized to `size`, unrounded. Only the pixels under it are read.

    Like Pillow, resize horizontally and then vertically, and clip after each pass.
    """
    x, y, width, height = region
    x_taps = _compute_taps(resampler, pixels.shape[1], size[0], x, width)
    y_taps = _compute_taps(resampler, len(pixels), size[1], y, height)
    top, bottom = y_taps[0][0].start, y_taps[-1][0].stop
    columns = []
    for source, weights in x_taps:
        strip = cv2.transpose(pixels[top:bottom, source])
        strip = cv2.LUT(strip, _SRGB_TO_LINEAR) if resampler.linear_light else strip.astype(np.float32)
        columns.append(weights @ strip.reshape(len(strip), -1))
    narrow = cv2.transpose(np.vstack(columns).clip(0, 255).reshape(width, -1, *pixels.shape[2:]))
    lines = narrow.reshape(bottom - top, -1)
    rows = [weights @ lines[source.start - top : source.stop - top] for source, weights in y_taps]
    out = np.vstack(rows).reshape(height, width, *pixels.shape[2:])
    if resampler.linear_light:
        out = 255 * np.where(out < 0.0031308, out * 12.92, 1.055 * np.abs(out) ** (1 / 2.4) - 0.055)
    return out.clip(0, 255)


@functools.lru_cache(64)
def _compute_taps(
    resampler: Filter, source_length: int, target_length: int, first: int, count: int
) -> list[tuple[slice, np.ndarray]]:
    """Return the source slice and weight matrix of each chunk of `count` output pixels along one axis."""
    factor = source_length / resampler.draft_factor / target_length
    radius = 3 * max(factor, 1)
    centers = (np.arange(first, first + count) + 0.5) * factor - 0.5
    starts = np.ceil(centers - radius).astype(int)
    indices = starts[:, None] + np.arange(int(2 * radius) + 1)
    scale = max(factor, 1) if resampler.antialias else 1
    weights = resampler.kernel((indices - centers[:, None]) / scale, factor)
    chunks = []
    for offset in range(0, count, CHUNK_SIZE):
        chunk_indices = indices[offset : offset + CHUNK_SIZE]
        low, high = int(chunk_indices[0, 0]), int(chunk_indices[-1, -1]) + 1
        matrix = np.zeros((len(chunk_indices), high - low), np.float32)
        np.put_along_axis(matrix, chunk_indices - low, weights[offset : offset + CHUNK_SIZE], axis=1)
        low, high = low * resampler.draft_factor, high * resampler.draft_factor
        matrix = np.repeat(matrix, resampler.draft_factor, axis=1)
        matrix = matrix[:, max(-low, 0) : source_length - low]  # drop the taps outside the image
        chunks.append((slice(max(low, 0), min(high, source_length)), matrix / matrix.sum(axis=1)[:, None]))
    return chunks
