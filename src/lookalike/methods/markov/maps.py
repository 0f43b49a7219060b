"""The state maps of an image: quantized color, gradient and orientation of each pixel, at several scales."""

from functools import lru_cache
from itertools import chain

import numpy as np

from lookalike.methods.markov.palettes import build_palette_table
from lookalike.methods.markov.states import (
    convert_colors,
    downsample_planes,
    quantize_differences,
    quantize_directions,
    quantize_magnitudes,
    quantize_structure_tensor,
)

SIZE = 192  # pixels on the long side, to which an image is reduced
MIN_SIDE = 24  # pixels; a shorter side is upsampled by repetition, so that every level has interior pixels
_PIXEL_SAMPLE_SIZES = (9000, 14000)  # at levels 0 and 1: enough to estimate a histogram, so rows are skipped
_ZONE_BANDS = ((), (0, 1, 3, 4, 5), (0, 3, 4), ())  # of the zone maps at each level
_PIXEL_MAP_NAMES = (
    "luma red blue hsv tones tints color gray magnitude",
    "luma red blue magnitude direction red_magnitude blue_magnitude color gray difference_x difference_y",
    "luma red blue magnitude energy orientation color",
    "luma",
)
MAP_NAMES = [
    [
        *(f"{name}{level}" for name in names.split()),
        *(f"zones{bands}_{level}" for bands in _ZONE_BANDS[level]),
    ]
    for level, names in enumerate(_PIXEL_MAP_NAMES)
]
"""The maps of each pyramid level, whose number ends their names. 0 is full size; red is Cr and blue is Cb."""


def compute_state_maps(pixels: np.ndarray) -> list[np.ndarray]:
    """Return for each pyramid level of the RGB `pixels` a stack of the maps in `MAP_NAMES`."""
    for axis in (0, 1):
        if pixels.shape[axis] < MIN_SIDE:
            pixels = pixels.repeat(-(-MIN_SIDE // pixels.shape[axis]), axis)
    height, width, _ = pixels.shape
    full, half, quarter, eighth = stacks = [
        np.empty((len(names), height >> level, width >> level), np.uint8)
        for level, names in enumerate(MAP_NAMES)
    ]
    maps = dict(zip(chain(*MAP_NAMES), chain(*stacks), strict=True))
    convert_colors(pixels, build_palette_table(), full[:3], full[3:7])
    downsample_planes(full, half[:3])
    downsample_planes(half, quarter[:3])
    downsample_planes(quarter, eighth)
    for level in range(3):
        quantize_magnitudes(maps[f"luma{level}"], maps[f"magnitude{level}"])
    quantize_magnitudes(maps["red1"], maps["red_magnitude1"])
    quantize_magnitudes(maps["blue1"], maps["blue_magnitude1"])
    quantize_directions(maps["luma1"], maps["direction1"])
    quantize_differences(half, 0, 1, maps["difference_x1"])
    quantize_differences(half, 1, 0, maps["difference_y1"])
    quantize_structure_tensor(maps["luma0"], maps["energy2"], maps["orientation2"])
    np.right_shift(maps["luma0"], 4, maps["gray0"])
    np.right_shift(maps["luma1"], 4, maps["gray1"])
    maps["color1"][:] = maps["color0"][1::2, 1::2]
    maps["color2"][:] = maps["color1"][1::2, 1::2]
    for level in 1, 2:
        zones = _compute_zone_maps(stacks[level].shape[1:], _ZONE_BANDS[level])
        stacks[level][-len(zones) :] = zones
    return stacks


def compute_row_strides(pixel_count: int) -> list[int]:
    """Return the row stride with which each pyramid level of an image of `pixel_count` is counted."""
    return [max(1, round(pixel_count / size)) for size in _PIXEL_SAMPLE_SIZES] + [1, 1]


@lru_cache(maxsize=256)
def _compute_zone_maps(shape: tuple[int, int], band_counts: tuple[int, ...]) -> np.ndarray:
    return np.array([compute_zones(shape, bands) for bands in band_counts])


def compute_zones(shape: tuple[int, int], bands: int) -> np.ndarray:
    """Label each pixel with its cell in a `bands` × `bands` grid whose mirrored columns share labels.

    For `bands` = 0 the zones are three concentric rings.
    """
    divisions = bands or 6
    row_bands, column_bands = ((2 * np.arange(side) + 1) * divisions // (2 * side) for side in shape)
    columns = (divisions + 1) // 2
    column_bands = np.minimum(np.minimum(column_bands, column_bands[::-1]), columns - 1)
    if not bands:
        return np.minimum.outer(np.minimum(row_bands, row_bands[::-1]), column_bands).astype(np.uint8)
    return np.add.outer(row_bands * columns, column_bands).astype(np.uint8)
