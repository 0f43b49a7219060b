"""Correlate the gradients of two thumbnails: in each orientation, or under an alignment."""

import math
from typing import NamedTuple

import numpy as np

from lookalike.features.fingerprint import THUMBNAIL_SIDE
from lookalike.jit import kernel
from lookalike.matching.photometric_verification.fitting import sample_bilinear

GRADIENT_DAMPING = 150  # squared gray levels from which gradients saturate, so that no single edge decides
ORIENTATION_MARGIN = 0.002  # by which another orientation must win, so that a symmetric image keeps its own
FLAT_ENERGY = 0.05  # added to each sum, so that two flat images agree
MIN_OUTSIDE_DISTANCE = 0.8  # thumbnail pixels from a frame's edge, at which a pixel lies wholly outside it

AREA = THUMBNAIL_SIDE**2
_GRID = np.arange(AREA, dtype=np.uint16).reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE)
# Bits of an orientation: 4 swaps x and y; then 1 reverses x and 2 reverses y.
_FLIPPED = [_GRID, _GRID[:, ::-1], _GRID[::-1], _GRID[::-1, ::-1]]
_ORIENTED_INDICES = np.array([*_FLIPPED, *(grid.T for grid in _FLIPPED)]).reshape(8, AREA)


class Correlations(NamedTuple):
    """For each pair, how the second thumbnail agrees with the first under their alignment."""

    signed: np.ndarray  # where they overlap
    unsigned: np.ndarray  # the same, where a gradient may also be inverted
    outside_range: np.ndarray  # gray levels of the second's pixels outside the first; negative if it has none


def match_orientations(
    fingerprints: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best correlation of each pair over the quarter turns and mirrors, and its orientation."""
    scores, orientations = np.empty(len(first), np.float32), np.empty(len(first), np.int8)
    _match_orientations(view_thumbnails(fingerprints), first, second, _ORIENTED_INDICES, scores, orientations)
    return scores, orientations


def align_boxes(first: np.ndarray, second: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """Return the alignments that map each of the boxes `second`, in its orientation, onto `first`."""
    start, end = first[:, :2], first[:, 2:]
    is_reversed, is_swapped = orientations[:, None] & [1, 2] > 0, orientations[:, None] & 4 > 0
    start, end = np.where(is_reversed, end, start), np.where(is_reversed, start, end)
    source = np.where(is_swapped, second[:, [1, 0, 3, 2]], second)
    scale = (end - start) / (source[:, 2:] - source[:, :2])
    (a, e), (b, d), (c, f) = (
        (scale * ~is_swapped).T,
        (scale * is_swapped).T,
        (start - scale * source[:, :2]).T,
    )
    return np.column_stack([a, b, c, d, e, f])


def correlate_aligned(
    fingerprints: np.ndarray, first: np.ndarray, second: np.ndarray, alignments: np.ndarray
) -> Correlations:
    boxes, out = fingerprints["box"][first], np.empty((3, len(first)), np.float32)
    frames = (np.array([0, 0, 1, 1]) - np.tile(boxes[:, :2], 2)) / np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    maps = np.hstack([convert_to_boxes(boxes, fingerprints["box"][second], alignments), frames], dtype=float)
    _correlate_aligned(view_thumbnails(fingerprints), first, second, np.ascontiguousarray(maps), out)
    return Correlations(*out)


def convert_to_boxes(first: np.ndarray, second: np.ndarray, alignments: np.ndarray) -> np.ndarray:
    """Return the `alignments` of images in fractions of the boxes `first` and `second`."""
    matrices = alignments.reshape(-1, 2, 3)
    linear = matrices[..., :2] * (second[:, None, 2:] - second[:, None, :2])
    offsets = np.vecdot(matrices[..., :2], second[:, None, :2]) + matrices[..., 2] - first[:, :2]
    scaled = np.concatenate([linear, offsets[..., None]], axis=2) / (first[:, 2:] - first[:, :2])[..., None]
    return np.asarray(scaled.reshape(-1, 6))


def view_thumbnails(fingerprints: np.ndarray) -> np.ndarray:
    """Return contiguous rows that start with the flattened thumbnails."""
    return fingerprints.view(np.uint8).reshape(len(fingerprints), fingerprints.itemsize)


@kernel(fastmath=True)
def compute_gradients(pixels: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the damped differences along both diagonals of a flat thumbnail, or 0 at its edges."""
    for n in range(AREA - THUMBNAIL_SIDE - 1):
        p, q = pixels[n + THUMBNAIL_SIDE + 1] - pixels[n], pixels[n + 1] - pixels[n + THUMBNAIL_SIDE]
        damping = np.float32(1) / np.sqrt(p * p + q * q + np.float32(GRADIENT_DAMPING))
        out[n], out[AREA + n] = p * damping, q * damping
    for n in range(THUMBNAIL_SIDE - 1, 2 * AREA, THUMBNAIL_SIDE):
        out[n] = 0


@kernel(fastmath=True)
def _match_orientations(
    thumbnails: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    indices: np.ndarray,
    scores: np.ndarray,
    orientations: np.ndarray,
) -> None:
    pixels, gradients = np.zeros(AREA, np.float32), np.zeros(9 * 2 * AREA, np.float32)
    for n in range(len(first)):
        # Slot 8 has the second image, and the others the first in each orientation, which pairs share.
        for slot in range(8 if n and first[n] == first[n - 1] else 0, 9):
            image = second[n] if slot == 8 else first[n]
            for k in range(AREA):
                pixels[k] = thumbnails[image, indices[slot & 7, k]]
            compute_gradients(pixels, gradients[slot * 2 * AREA :])
        scores[n], b = -2, gradients[8 * 2 * AREA :]
        for slot in range(8):
            a = gradients[slot * 2 * AREA :]
            ab = aa = bb = np.float32(FLAT_ENERGY)
            for k in range(2 * AREA):
                ab, aa, bb = ab + a[k] * b[k], aa + a[k] * a[k], bb + b[k] * b[k]
            if ab / math.sqrt(aa * bb) > scores[n] + ORIENTATION_MARGIN:
                scores[n], orientations[n] = ab / math.sqrt(aa * bb), slot


@kernel(fastmath=True)
def _correlate_aligned(
    thumbnails: np.ndarray, first: np.ndarray, second: np.ndarray, maps: np.ndarray, out: np.ndarray
) -> None:
    """A row of `maps` has the alignment of the thumbnails, then the first image's frame in its thumbnail."""
    warped, pixels, inside = (
        np.zeros(AREA, np.float32),
        np.zeros(AREA, np.float32),
        np.zeros(AREA, np.float32),
    )
    a, b, last = np.zeros(2 * AREA, np.float32), np.zeros(2 * AREA, np.float32), THUMBNAIL_SIDE - 1.001
    for n in range(len(first)):
        m, source = maps[n], thumbnails[first[n], :AREA].reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        lowest, highest = np.float32(255), np.float32(0)
        for k in range(AREA):
            u, v = (k % THUMBNAIL_SIDE + 0.5) / THUMBNAIL_SIDE, (k // THUMBNAIL_SIDE + 0.5) / THUMBNAIL_SIDE
            x, y = m[0] * u + m[1] * v + m[2], m[3] * u + m[4] * v + m[5]
            column = min(max(x * THUMBNAIL_SIDE - 0.5, 0.0), last)
            row = min(max(y * THUMBNAIL_SIDE - 0.5, 0.0), last)
            warped[k], pixels[k] = sample_bilinear(source, column, row), thumbnails[second[n], k]
            inside[k] = (min(x, y) > 0) & (max(x, y) < 1)
            if max(max(m[6] - x, m[7] - y), max(x - m[8], y - m[9])) > MIN_OUTSIDE_DISTANCE / THUMBNAIL_SIDE:
                lowest, highest = min(lowest, pixels[k]), max(highest, pixels[k])
        compute_gradients(warped, a)
        compute_gradients(pixels, b)
        ab = unsigned = aa = bb = np.float32(FLAT_ENERGY)
        for k in range(AREA - THUMBNAIL_SIDE - 1):
            weight = inside[k] * inside[k + THUMBNAIL_SIDE + 1]
            p, q, r, s = weight * a[k], weight * a[AREA + k], weight * b[k], weight * b[AREA + k]
            ab, unsigned = ab + p * r + q * s, unsigned + abs(p * r + q * s)
            aa, bb = aa + p * p + q * q, bb + r * r + s * s
        out[0, n], out[1, n] = ab / math.sqrt(aa * bb), unsigned / math.sqrt(aa * bb)
        out[2, n] = highest - lowest
