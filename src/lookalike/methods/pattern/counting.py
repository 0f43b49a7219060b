"""Kernels that quantize the texture around each sampled pixel, and count pairs of its states."""

import numpy as np
from numpy import float32, uint64

from lookalike.jit import kernel

NOISE_LEVEL = 0.3  # gray levels; it keeps the normalization of contrast from amplifying a plain surface
WEAK_DIFFERENCE = 0.15  # of the image's mean difference between neighbors, which is a strong one
# The thresholds between states, as multiples of the image's typical value.
_GRADIENTS, _COARSE_GRADIENTS = np.array([0.3, 0.5, 0.8, 1.2, 2]), np.array([0.25, 0.4, 0.6, 0.9, 1.4, 2.2])
_CONTRASTS = np.array([-1.6, -0.8, -0.25, 0.25, 0.8, 1.6])
_TONES = np.array([-1.5, -0.8, -0.25, 0.25, 0.8, 1.5])
_ENERGIES = np.array([0.16, 0.5, 1, 2])
# The same for the coherence of the structure tensor, from 0 to 1. In state 0 it has no orientation.
_COHERENCES, _FINE_COHERENCES = np.array([0.2, 0.5, 0.8]), np.array([0.2, 0.4, 0.6, 0.8, 0.92])
_SECTOR_SLOPE = np.tan(np.pi / 8)
_BIT_COUNTS = np.bitwise_count(np.arange(256)).astype(np.int64)
_RING = np.array([(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)])

_codes = np.arange(256)
_is_uniform = np.bitwise_count(_codes ^ (_codes << 1 | _codes >> 7) & 255) <= 2
CODE_BINS = np.where(_is_uniform, _is_uniform.cumsum() - 1, _is_uniform.sum()).astype(np.uint8)
"""The bin of each local binary pattern. Those whose set bits are not contiguous share the last."""

# Each block is the joint histogram of two states: their counts, and its weight.
BLOCKS = {
    "weak_patterns": (2, 59, 1.5),  # brighter or darker neighbors; their code
    "strong_patterns": (2, 59, 2.0),
    "contrast_by_balance": (7, 9, 1.0),
    "contrast_by_gradient": (7, 6, 1.0),
    "tone_by_gradient": (7, 6, 0.5),
    "gradient_by_coarse_gradient": (6, 7, 1.0),
    "coherence_by_orientation": (4, 8, 1.0),
    "coherence_by_energy": (6, 5, 1.0),
}
STARTS = np.cumsum([0, *(m * n for m, n, _ in BLOCKS.values())])
_COLUMN_COUNTS = np.array([n for _, n, _ in BLOCKS.values()])


@kernel(fastmath=True)
def count_states(planes: np.ndarray, width: int, positions: np.ndarray, counts: np.ndarray) -> None:
    """Add to `counts` the states of `BLOCKS` at the flat `positions`, which are 2 pixels from any border.

    The flat `planes` are the image under three blurs of increasing width, then its structure tensor.
    """
    fine, coarse, local_mean, xx, yy, xy = planes[0], planes[1], planes[2], planes[3], planes[4], planes[5]
    unit = contrast_unit = mean_tone = mean_square = mean_energy = 0.0
    for i in positions:
        unit += _measure_gradient(fine, i, width, 1)
        contrast_unit += abs(fine[i] - local_mean[i])
        mean_tone, mean_square = mean_tone + fine[i], mean_square + fine[i] * fine[i]
        mean_energy += xx[i] + yy[i] + 1
    count = len(positions)
    unit, contrast_unit = unit / count + NOISE_LEVEL, contrast_unit / count + NOISE_LEVEL
    mean_tone, mean_energy = mean_tone / count, mean_energy / count
    tone_unit = np.sqrt(max(mean_square / count - mean_tone**2, 0.0)) + NOISE_LEVEL

    for i in positions:
        brighter, darker = _encode_neighbors(fine, i, width, WEAK_DIFFERENCE * unit)
        much_brighter, much_darker = _encode_neighbors(fine, i, width, unit)
        balance = int(np.rint((_BIT_COUNTS[brighter] - _BIT_COUNTS[darker]) / 2)) + 4
        gradient = _quantize_value(_measure_gradient(fine, i, width, 1) / unit, _GRADIENTS)
        coarse_gradient = _quantize_value(_measure_gradient(coarse, i, width, 2) / unit, _COARSE_GRADIENTS)
        contrast = _quantize_value((fine[i] - local_mean[i]) / contrast_unit, _CONTRASTS)
        tone = _quantize_value((fine[i] - mean_tone) / tone_unit, _TONES)
        energy, cosine, sine = xx[i] + yy[i] + 1, xx[i] - yy[i], 2 * xy[i]
        coherence = np.sqrt(cosine * cosine + sine * sine) / energy
        coherence_level = _quantize_value(coherence, _COHERENCES)
        energy_level = _quantize_value(energy / mean_energy, _ENERGIES)

        _count_pair(counts, 0, 0, CODE_BINS[brighter])
        _count_pair(counts, 0, 1, CODE_BINS[darker])
        _count_pair(counts, 1, 0, CODE_BINS[much_brighter])
        _count_pair(counts, 1, 1, CODE_BINS[much_darker])
        _count_pair(counts, 2, contrast, balance)
        _count_pair(counts, 3, contrast, gradient)
        _count_pair(counts, 4, tone, gradient)
        _count_pair(counts, 5, gradient, coarse_gradient)
        _count_pair(counts, 6, coherence_level, _quantize_angle(cosine, sine) * (coherence_level > 0))
        _count_pair(counts, 7, _quantize_value(coherence, _FINE_COHERENCES), energy_level)


@kernel(inline="always")
def _count_pair(counts: np.ndarray, block: int, first: int, second: int) -> None:
    counts[uint64(STARTS[block] + first * _COLUMN_COUNTS[block] + second)] += 1


@kernel(inline="always")
def _subtract_center(plane: np.ndarray, i: int, width: int, radius: int, neighbor: int) -> float:
    return plane[uint64(i + radius * (_RING[neighbor, 0] * width + _RING[neighbor, 1]))] - plane[uint64(i)]


@kernel(inline="always")
def _measure_gradient(plane: np.ndarray, i: int, width: int, radius: int) -> float:
    """Return the mean absolute difference between pixel `i` and its eight neighbors at `radius`."""
    total = float32(0)
    for neighbor in range(8):
        total += abs(_subtract_center(plane, i, width, radius, neighbor))
    return float(total) / 8


@kernel(inline="always")
def _encode_neighbors(plane: np.ndarray, i: int, width: int, limit: float) -> tuple[int, int]:
    """Return a bit for each neighbor that is brighter by more than `limit`, and one for each darker one."""
    brighter = darker = 0
    for neighbor in range(8):
        difference = _subtract_center(plane, i, width, 1, neighbor)
        brighter |= (difference > limit) << neighbor
        darker |= (difference < -limit) << neighbor
    return brighter, darker


@kernel(inline="always")
def _quantize_value(value: float, thresholds: np.ndarray) -> int:
    level = 0
    for index in range(len(thresholds)):
        level += value > thresholds[index]
    return level


@kernel(inline="always")
def _quantize_angle(x: float, y: float) -> int:
    """Return the angle of (`x`, `y`) in steps of 45°, from 0 to 7."""
    in_quadrant = (abs(y) > _SECTOR_SLOPE * abs(x)) + (_SECTOR_SLOPE * abs(y) > abs(x))
    in_half = 4 - in_quadrant if x < 0 else in_quadrant
    return (-in_half if y < 0 else in_half) & 7
