"""Measures of sharpness, exposure and blankness. They set no thresholds: callers classify them."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from lookalike.features.extractor import Extractor
from lookalike.images.picture import Picture

SIZE = 384
"""The long side at which the extractor measures, in pixels. A blur finer than this does not count."""
COARSE_STEP = 3
"""The step of the coarse second difference, in pixels. The fine one has step 1."""
MIN_SIDE = 4 * COARSE_STEP
"""The minimum side for measuring sharpness, in pixels."""
MIN_DIRECTION_FRACTION = 0.15
"""A direction with less than this fraction of the other's coarse detail has no edges, as along stripes."""
TAIL_FRACTION = 0.001
"""The fraction of pixels that `shadow` and `highlight` ignore, such as hot pixels."""
PALE_LUMAS = 190, 245
"""The range of luma in which a clipped channel indicates overexposure, not a pure color or white itself."""
_SMOOTHING = np.array([0.25, 0.5, 0.25], np.float32)
_DIFFERENCES = [np.array([1, *gap, -2, *gap, 1], np.float32) for gap in ([], [0] * (COARSE_STEP - 1))]


class QualityMeasures(NamedTuple):
    sharpness: float  # about 0.15 if blurred and 0.4 to 1 if sharp, whatever the contrast
    detail: float  # the strength of the finest edges, in levels; compares shots of one scene
    brightness: float  # the mean luma, from 0 to 255
    shadow: float  # the lowest level of any channel, from 0 to 255
    highlight: float  # the highest level of any channel, from 0 to 255
    contrast: float  # the widest range of levels within one channel; near 0 if blank
    clipped_fraction: float  # the fraction of pixels whose luma is within 5 levels of black or white
    overexposed_fraction: float  # the fraction that are pale but not white, and have a clipped channel


def measure_quality(pixels: np.ndarray) -> QualityMeasures:
    """Measure RGB `pixels`. Sharpness and detail are comparable between images of one size."""
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    counts = np.array([cv2.calcHist([pixels], [i], None, [256], [0, 256]).ravel() for i in range(3)])
    cumulative, tail = counts.cumsum(axis=1, dtype=np.float64), TAIL_FRACTION * gray.size
    lowest, highest = (cumulative <= tail).sum(axis=1), (cumulative < gray.size - tail).sum(axis=1)
    has_clipped_channel = cv2.inRange(pixels, np.zeros(3), np.full(3, 249.0)) == 0
    is_pale = _select_range(gray, *PALE_LUMAS) > 0
    return QualityMeasures(
        *measure_sharpness(gray),
        brightness=cv2.mean(gray)[0],
        shadow=float(lowest.min()),
        highlight=float(highest.max()),
        contrast=float((highest - lowest).max()),
        clipped_fraction=1 - cv2.countNonZero(_select_range(gray, 6, 249)) / gray.size,
        overexposed_fraction=int(np.count_nonzero(has_clipped_channel & is_pale)) / gray.size,
    )


def _select_range(gray: np.ndarray, low: int, high: int) -> np.ndarray:
    return cv2.inRange(gray, np.array(low), np.array(high))


def measure_sharpness(gray: np.ndarray) -> tuple[float, float]:
    """Return the sharpness and the detail of a gray image, as `QualityMeasures` defines them.

    Sharpness is the ratio of the second differences at steps 1 and `COARSE_STEP`. It tends to 1/9 as edges
    widen. The minimum over two directions detects motion blur, and that over full and half size detects a
    blur under noise. An image with no edges, or one too small to measure, has sharpness 1.
    """
    if min(gray.shape) < MIN_SIDE:
        return 1.0, 0.0
    levels: list[np.ndarray] = [gray.astype(np.float32)]
    if min(gray.shape) >= 8 * MIN_SIDE:
        levels.append(cv2.resize(levels[0], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    fine, coarse = np.stack([_measure_second_differences(level) for level in levels], axis=1)
    has_edges = coarse > np.maximum(MIN_DIRECTION_FRACTION * coarse.max(axis=1, keepdims=True), 0.01)
    return float(np.min(fine[has_edges] / coarse[has_edges], initial=1)), float(np.sqrt(fine[0].prod()))


def _measure_second_differences(gray: np.ndarray) -> np.ndarray:
    """Return their L4 norms, as (fine, coarse) × (across, down). L4 favors a subject in focus."""
    norms, smoothed, response = np.empty((2, 2)), np.empty_like(gray), np.empty_like(gray)
    inner = response[COARSE_STEP:-COARSE_STEP, COARSE_STEP:-COARSE_STEP]
    for direction, shape in enumerate([(1, -1), (-1, 1)]):
        cv2.filter2D(gray, -1, _SMOOTHING.reshape(shape).T, smoothed)
        for step_index, difference in enumerate(_DIFFERENCES):
            cv2.filter2D(smoothed, -1, difference.reshape(shape), response)
            cv2.multiply(response, response, response)
            norms[step_index, direction] = (cv2.norm(inner, cv2.NORM_L2SQR) / inner.size) ** 0.25
    return norms


@dataclass(frozen=True)
class ImageQuality(Extractor):
    """The fields of `QualityMeasures`, as float32."""

    name: ClassVar[str] = "quality"
    version: ClassVar[int] = 2

    def describe(self, picture: Picture) -> np.ndarray:
        return np.array(measure_quality(picture.pixels(SIZE)), np.float32)
