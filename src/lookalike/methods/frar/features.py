"""An image as a statistical sample: 64 tiles with 32 features each, quantized to one byte per feature."""

from typing import NamedTuple

import numpy as np

from lookalike.images.picture import Pixels
from lookalike.methods.frar import model

SIZE = 128  # pixels; every image is resized to this square
TILE_SIDE = 16  # pixels
GRID_SIDE = SIZE // TILE_SIDE
TILE_COUNT = GRID_SIDE * GRID_SIDE


class Feature(NamedTuple):
    name: str
    low: float  # the range that one byte covers
    high: float
    noise: float  # an insignificant difference; its square is the ridge of Hotelling's test


def _list_features(channels: str, name: str, low: float, high: float, noise: float) -> list[Feature]:
    return [Feature(f"{name} {channel}", low, high, noise) for channel in channels.split()]


FEATURES = (
    *_list_features("R G B", "mean", 0, 255, 3),
    *_list_features("R G B R-G Y-B", "log deviation", 0, 5.1, 0.06),
    *_list_features("R G B R-G Y-B", "autocorrelation 1", -1, 1.04, 0.015),
    *_list_features("R G B", "autocorrelation 2", -1, 1.04, 0.02),
    *_list_features("R G B", "asinh K", -5, 5.2, 0.05),
    *_list_features("R G B", "alpha", 1, 5.08, 0.06),
    *_list_features("R G B", "theta", 0, np.pi, 0.04),
    *_list_features("R G B", "phi", 0, np.pi / 2, 0.016),
    *_list_features("R-G Y-B", "correlation with brightness", -1, 1.04, 0.05),
    Feature("asinh skewness", -4, 4.16, 0.08),
    Feature("anisotropy", 0, 1, 0.03),
)
COLOR = slice(0, 3)
DEVIATION = slice(3, 6)
NOISE = np.array([feature.noise for feature in FEATURES], np.float32)
_LOW = np.array([[feature.low] for feature in FEATURES], np.float32)
_STEP = np.array([[(feature.high - feature.low) / 255] for feature in FEATURES], np.float32)

# Brightness, red against green, and yellow against blue. All weights here are exact in binary, so
# a flat tile stays exactly flat, and the model is never fitted to rounding errors.
_OPPONENT = np.array([[77 / 256, 150 / 256, 29 / 256], [1, -1, 0], [0.5, 0.5, -1]], np.float32)
_RGB = np.linalg.inv(_OPPONENT)
_SHIFTS = np.pad(np.eye(SIZE, dtype=np.float32), ((2, 2), (0, 0)), "edge")
_SMOOTH = np.sum([weight / 16 * _SHIFTS[i : i + SIZE] for i, weight in enumerate((1, 4, 6, 4, 1))], axis=0)


def compute_tile_features(pixels: Pixels) -> np.ndarray:
    """Return a features × tiles matrix for `pixels` of `SIZE` × `SIZE`. Tiles are in row-major order."""
    count = TILE_SIDE * TILE_SIDE
    opponent = _split_opponent_tiles(pixels)
    mean = opponent.mean(axis=2)
    opponent -= mean[..., None]
    brightness, color = opponent[0], opponent[1:]
    planes = np.concatenate([(_RGB @ opponent.reshape(3, -1)).reshape(opponent.shape), color])

    products = _compute_lag_products(planes.reshape(-1, TILE_COUNT, TILE_SIDE, TILE_SIDE))
    energy = products[..., 0] + count  # one gray level of noise, so that a flat tile is finite
    brightness_energy = np.vecdot(brightness, brightness) + count
    fit = model.estimate_parameters(products[:3].reshape(3 * TILE_COUNT, -1), count)
    squares = brightness.reshape(TILE_COUNT, TILE_SIDE, TILE_SIDE)
    gradients = (np.diff(squares, axis=axis).reshape(TILE_COUNT, -1) for axis in (1, 2))
    vertical_energy, horizontal_energy = (np.vecdot(values, values) + values.shape[1] for values in gradients)
    parts = (
        _RGB @ mean,
        np.log(energy / count) / 2,
        products[..., 1] / energy,
        products[:3, :, 2] / energy[:3],
        np.arcsinh(fit.k),  # K has the long tails of a t distribution
        fit.alpha,
        fit.theta,
        fit.phi,
        np.vecdot(color, brightness) / np.sqrt(energy[3:] * brightness_energy),
        np.arcsinh(np.vecdot(brightness, brightness**2) * count**0.5 / brightness_energy**1.5),
        abs(vertical_energy - horizontal_energy) / (vertical_energy + horizontal_energy),
    )
    return np.concatenate([part.reshape(-1, TILE_COUNT) for part in parts])


def _split_opponent_tiles(pixels: Pixels) -> np.ndarray:
    """Return opponent channels × tiles × pixels. Chroma is smoothed, because JPEG subsamples it."""
    planes = (_OPPONENT @ pixels.reshape(-1, 3).T.astype(np.float32)).reshape(3, SIZE, SIZE)
    planes[1:] = _SMOOTH @ planes[1:] @ _SMOOTH.T
    grid = planes.reshape(3, GRID_SIDE, TILE_SIDE, GRID_SIDE, TILE_SIDE)
    return grid.swapaxes(2, 3).reshape(3, TILE_COUNT, -1)


def _compute_lag_products(tiles: np.ndarray) -> np.ndarray:
    """Average the horizontal and vertical lag products, for invariance to rotations and flips.

    The rows and columns are concatenated into one series, separated by `model.LAGS` zeros.
    """
    lines = np.zeros((*tiles.shape[:2], 2 * TILE_SIDE, TILE_SIDE + model.LAGS), np.float32)
    lines[..., :TILE_SIDE, :TILE_SIDE] = tiles
    lines[..., TILE_SIDE:, :TILE_SIDE] = tiles.swapaxes(-1, -2)
    return model.compute_lag_products(lines.reshape(*tiles.shape[:2], -1)) / 2


def quantize_features(values: np.ndarray) -> np.ndarray:
    """Quantize to uint8 an array whose first axis is the features."""
    return np.rint((values - _LOW) / _STEP).clip(0, 255).astype(np.uint8)


def dequantize_features(codes: np.ndarray) -> np.ndarray:
    return codes * _STEP + _LOW


def compute_within_tile_variance(tiles: np.ndarray) -> float:
    """The variance of a pixel about the mean of its tile, averaged over R, G and B."""
    return float(np.expm1(2 * tiles[DEVIATION]).mean())
