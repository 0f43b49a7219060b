"""Classify an image as a photo, document or symbol, and a local change in it as a caption or not."""

from typing import NamedTuple

import cv2
import numpy as np

from lookalike.matching.photometric_verification.median_filter import filter_median
from lookalike.matching.photometric_verification.residuals import NEIGHBORHOOD

CONTENT_SIZE = 640  # pixels on the long side at which `is_photo` measures
MAX_FLAT_FRACTION = 0.8  # of a photo's pixels in its three commonest gray levels
# Fractions of pixels in smooth gradients: a document has less than the first, a photo more than the second.
MIN_SHADING, PHOTO_SHADING = 0.025, 0.45
SHADING_RANGE, EDGE_RANGE = 3, 20  # gray levels within 5 × 5 pixels of background: a gradient, and an edge
MARK_CONTRAST, MIN_MARK_AREA = 30, 5  # gray levels from the background, and pixels, of a letter
# A photo has fewer marks than a base count plus a factor times its squared shading, up to a cap.
BASE_MARK_COUNT, MARKS_PER_SHADING, MAX_MARK_SHADING = 5, 3500, 0.22

ICON_SIZE = 128  # pixels on the long side up to which any image may be a symbol
MIN_PALETTE_FRACTION = 0.9  # of a larger symbol's pixels in the four commonest of 32 gray ranges
FLAT_RANGE = 2  # gray levels within 3 × 3 pixels that compression leaves in a plain area
MIN_BACKGROUND_FRACTION = 0.15  # of a symbol's pixels that are flat and of one gray range
EDGE_THRESHOLDS = 30, 80  # gradient magnitudes for Canny's hysteresis
MAX_SHADED_RATIO = 0.08  # of a symbol's shaded pixels to those at its edges
MAX_SYMBOL_SHAPES = 10  # connected edges

MIN_TEXT_ASPECT, MIN_TEXT_STROKES = 2, 3  # width in line heights, and strokes per row, of a short word
MIN_BAR_ASPECT = 4  # changed columns in line heights, for a caption bar
MAX_LOGO_OFFSET, MIN_LOGO_STROKES = 0.25, 1.5  # fraction of the frame from a corner, and strokes per row
MIN_DETAIL_RATIO = 1.15  # by which an overlay raises the detail of its line
PART_DETAIL_RATIO = 2  # from which a part of a line belongs to one image

_WIDE_NEIGHBORHOOD = np.ones((7, 7), np.uint8)


class Line(NamedTuple):
    """A horizontal band of changed pixels. A detail ratio is the second image's detail over the first's."""

    aspect: float  # width over height
    filled_aspect: float  # the number of changed columns over the height
    strokes: float  # runs of changed pixels per row
    corner_offset: float  # the fraction of the frame, from the nearest corner, that contains it
    detail_ratio: float
    part_ratios: list[float]  # the detail ratio of each run of changed columns


def is_photo(gray: np.ndarray) -> bool:
    """Return whether the image has shading, unlike a document: a plain background with many small marks."""
    scale = CONTENT_SIZE / max(gray.shape)
    if scale < 1 and min(gray.shape) * scale >= 1:
        gray = cv2.resize(gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if _measure_commonest_fraction(gray[::2, ::2], 3) > MAX_FLAT_FRACTION:
        return False
    background = filter_median(gray)
    gradient = cv2.morphologyEx(background, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    shading = cv2.morphologyEx(
        (gradient > SHADING_RANGE).view(np.uint8), cv2.MORPH_OPEN, _WIDE_NEIGHBORHOOD
    ).mean()
    if not MIN_SHADING < shading < PHOTO_SHADING:
        return bool(shading > MIN_SHADING)
    foreground = (cv2.absdiff(gray, background) > MARK_CONTRAST).view(np.uint8)
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(foreground)
    on_edges = np.isin(np.arange(count), labels[cv2.dilate(gradient, _WIDE_NEIGHBORHOOD) > EDGE_RANGE])
    mark_count = np.count_nonzero((~on_edges & (statistics[:, cv2.CC_STAT_AREA] >= MIN_MARK_AREA))[1:])
    return bool(mark_count < BASE_MARK_COUNT + MARKS_PER_SHADING * min(shading, MAX_MARK_SHADING) ** 2)


def is_symbol(gray: np.ndarray) -> bool:
    """Return whether the image is a few flat shapes. A rotated or recolored symbol is another symbol."""
    is_large = max(gray.shape) > ICON_SIZE
    if is_large and _measure_commonest_fraction(gray[::4, ::4] // 8, 4) < MIN_PALETTE_FRACTION:
        return False
    flat = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, NEIGHBORHOOD) <= FLAT_RANGE
    background_count = cv2.calcHist([gray], [0], flat.view(np.uint8), [32], [0, 256]).max()
    if background_count <= MIN_BACKGROUND_FRACTION * gray.size:
        return False
    edges = cv2.dilate(cv2.Canny(gray, *EDGE_THRESHOLDS), _WIDE_NEIGHBORHOOD if is_large else NEIGHBORHOOD)
    is_unshaded = np.count_nonzero(~flat & (edges == 0)) < MAX_SHADED_RATIO * np.count_nonzero(edges)
    return bool(is_unshaded and cv2.connectedComponents(edges)[0] < MAX_SYMBOL_SHAPES)


def _measure_commonest_fraction(values: np.ndarray, count: int) -> float:
    """Return the fraction of `values` that have one of the `count` commonest values."""
    return float(np.sort(np.bincount(values.ravel()))[-count:].sum() / values.size)


def measure_lines(changed: np.ndarray, first: np.ndarray, second: np.ndarray) -> list[Line]:
    """Split the boolean mask `changed` into horizontal bands, and measure each on the two images' detail."""
    height, width = changed.shape
    rows: np.ndarray = changed.view(np.uint8).max(axis=1, keepdims=True)
    rows = cv2.morphologyEx(rows, cv2.MORPH_CLOSE, np.ones((height // 25 | 1, 1), np.uint8))
    lines = []
    for top, bottom in np.flatnonzero(np.diff(rows[:, 0], prepend=0, append=0)).reshape(-1, 2).tolist():
        mask = changed[top:bottom]
        if not len(columns := np.flatnonzero(mask.any(axis=0))):
            continue
        left, right = int(columns[0]), int(columns[-1]) + 1
        details = np.square([first[top:bottom], second[top:bottom]])
        energies = (details * cv2.dilate(mask.view(np.uint8), NEIGHBORHOOD)).sum(axis=(1, 2)) + 1e-6
        part_starts = columns[np.diff(columns, prepend=-3) > 2]
        part_energies = np.add.reduceat((details * mask).sum(axis=1), part_starts, axis=1) + 1e-6
        lines.append(
            Line(
                aspect=(right - left) / len(mask),
                filled_aspect=len(columns) / len(mask),
                strokes=float(np.count_nonzero(mask[:, 1:] > mask[:, :-1]) / len(mask)),
                corner_offset=max(min(right, width - left) / width, min(bottom, height - top) / height),
                detail_ratio=float(np.sqrt(energies[1] / energies[0])),
                part_ratios=np.sqrt(part_energies[1] / part_energies[0]).tolist(),
            )
        )
    return lines


def classify_overlay(lines: list[Line]) -> str | None:
    """Return the second image's edit, captioned or uncaptioned, or None if it is another image.

    An overlay adds detail to one image alone: as text, on a bar, or small in a corner. An object that moved
    leaves detail in both images, and one that appeared has another shape.
    """
    adds_detail = set()
    for line in lines:
        is_text = line.aspect >= MIN_TEXT_ASPECT and line.strokes >= MIN_TEXT_STROKES
        is_logo = line.corner_offset < MAX_LOGO_OFFSET and line.strokes >= MIN_LOGO_STROKES
        if not (is_text or is_logo or line.filled_aspect > MIN_BAR_ASPECT):
            return None
        if 1 / MIN_DETAIL_RATIO < line.detail_ratio < MIN_DETAIL_RATIO:
            return None
        adds_detail.add(line.detail_ratio > 1)
        adds_detail |= {ratio > 1 for ratio in line.part_ratios if max(ratio, 1 / ratio) > PART_DETAIL_RATIO}
    if len(adds_detail) != 1:
        return None
    return "captioned" if True in adds_detail else "uncaptioned"
