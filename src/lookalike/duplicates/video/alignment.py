"""Align the sequences of two videos: the orientation and the time offset at which they correlate best."""

import math
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from lookalike.duplicates.video.signatures import Sequence
from lookalike.images.geometry import apply_orientation

MIN_OVERLAP = 0.8  # the fraction of the shorter video that the other must cover
MOTION_FLOOR = 0.3  # RMS gray levels of change, below which a sample has little weight
APPEARANCE_WEIGHT = 0.2  # relative to motion, which alone tells the time in a static scene
TIE_MARGIN = 0.01  # of correlation, by which an offset or a rotation must beat none


class AlignedPair(NamedTuple):
    """The overlap of two sequences, as floats, in the first's orientation and at the same times."""

    time_offset: float  # seconds: the first's time, minus the second's
    orientation: int  # the EXIF orientation that was applied to the second
    first: Sequence
    second: Sequence


def align_sequences(first: Sequence, second: Sequence) -> AlignedPair:
    period = max(first.period, second.period)
    first, second = _reduce_rate(first, period), _reduce_rate(second, period)
    orientation, shift = _find_best_shift(first.luma, second.luma)
    start = max(0, math.ceil(shift - 0.25))
    stop = max(start + 1, min(len(first.luma), math.floor(shift + len(second.luma) + 0.25)))
    positions = np.arange(start, stop)
    overlap = (
        Sequence(
            period,
            _interpolate_samples(each.luma, at),
            _interpolate_samples(each.chroma, at),
            each.detail.astype(np.float32),
        )
        for each, at in ((first, positions), (_orient_sequence(second, orientation), positions - shift))
    )
    return AlignedPair(shift * period, orientation, *overlap)


def _reduce_rate(sequence: Sequence, period: float) -> Sequence:
    if (factor := round(period / sequence.period)) == 1:
        return sequence
    count = max(1, len(sequence.luma) // factor)
    luma, chroma = (
        samples[: count * factor].reshape(count, -1, *samples.shape[1:]).mean(axis=1, dtype=np.float32)
        for samples in (sequence.luma, sequence.chroma)
    )
    return Sequence(period, luma, chroma, sequence.detail)


def _orient_samples(samples: np.ndarray, orientation: int) -> np.ndarray:
    return np.moveaxis(apply_orientation(np.moveaxis(samples, 0, -1), orientation), -1, 0)


def _orient_sequence(sequence: Sequence, orientation: int) -> Sequence:
    luma, chroma = (_orient_samples(samples, orientation) for samples in (sequence.luma, sequence.chroma))
    return Sequence(sequence.period, luma, chroma, apply_orientation(sequence.detail, orientation))


def _interpolate_samples(samples: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Sample a quadratic B-spline, which smooths alike at whole and at fractional `positions`."""
    nearest = np.rint(positions).astype(int)
    fraction = float(positions[0] - nearest[0])
    nearest = nearest[0] + np.arange(len(positions))
    result = np.zeros((len(positions), *samples.shape[1:]), np.float32)
    for step, weight in enumerate(
        [(0.5 - fraction) ** 2 / 2, 0.75 - fraction**2, (0.5 + fraction) ** 2 / 2], -1
    ):
        result += np.float32(weight) * samples[(nearest + step).clip(0, len(samples) - 1)]
    return result


def _compute_features(luma: np.ndarray) -> np.ndarray:
    """Return samples × 16 × 16 × 2: the change from the previous sample, and the appearance, normalized."""
    count, side, _ = luma.shape
    images = luma.reshape(count, side // 2, 2, side // 2, 2).mean(axis=(2, 4), dtype=np.float32)
    features = np.stack([np.diff(images, axis=0, prepend=images[:1]), images], axis=-1)
    features -= features.mean(axis=(1, 2), keepdims=True)
    features /= np.sqrt((features**2).mean(axis=(1, 2), keepdims=True) + MOTION_FLOOR**2) * (side // 2)
    features[..., 1] *= APPEARANCE_WEIGHT**0.5
    return features


def _find_best_shift(first: np.ndarray, second: np.ndarray) -> tuple[int, float]:
    """Return the orientation of `second`, and the fractional index in `first` at which it starts."""
    length, min_count = next_fast_len(len(first) + len(second) + 2, real=True), min(len(first), len(second))
    spectrum, other = (rfft(_compute_features(luma), length, axis=0) for luma in (first, second))
    spectrum, other = spectrum.reshape(len(spectrum), -1), other.reshape(len(other), -1)
    side = first.shape[1] // 2
    columns = np.arange(spectrum.shape[1]).reshape(side, side, 2)
    products = [np.vecdot(other[:, apply_orientation(columns, o).ravel()], spectrum) for o in range(1, 9)]
    correlations = irfft(np.array(products), length, axis=1) / min_count
    overhang = int((1 - MIN_OVERLAP) * min_count)
    shifts = np.arange(min_count - len(second) - overhang, len(first) - min_count + overhang + 1)
    scores = correlations[:, shifts] + TIE_MARGIN * (shifts == 0)
    scores[0] += TIE_MARGIN
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    before, peak, after = correlations[row, shifts[column] + np.arange(-1, 2)]
    fraction = (after - before) / (2 * max(2 * peak - before - after, 1e-6))  # the vertex of a parabola
    return int(row) + 1, float(shifts[column] + np.clip(fraction, -0.5, 0.5))
