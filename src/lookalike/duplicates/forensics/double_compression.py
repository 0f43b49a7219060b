"""Detect double compression: which of two JPEG files of one size was encoded from the other.

JPEG rounds each DCT coefficient to a multiple of its quantization step. In a finer re-save of a coarser file,
the coefficients concentrate on the coarser file's values. In its source they are uniform within each step,
with a variance of 1/12 of the squared step. In both cases they stay within the two files' rounding errors,
unless the image was filtered.
"""

from typing import Literal

import numpy as np

from lookalike.duplicates.forensics.coefficients import (
    MIN_MEASURABLE_STEP,
    compute_block_dct,
    decode_luma,
    split_blocks,
)

type CompressionHistory = Literal["source", "equal", "resave", "altered", "unknown"]

PROBE_ROWS = 192  # pixel rows that are tried first, which spares decoding a large image whole
MIN_PROBE_COUNT = 1500  # nonzero coefficients from which those rows represent the image
MAX_BLOCK_COUNT = 2000  # blocks sampled; more do not change the statistics
MIN_COEFFICIENT_COUNT = 150  # nonzero coefficients for a usable variance
CLIPPING_MARGIN = 4  # levels of 255; a block closer to black or white may have been clipped in decoding
MAX_OUTLIER_FRACTION = 0.01  # of nonzero coefficients beyond both rounding errors, in an unfiltered image
MAX_NOISE_FRACTION = 0.001  # of coefficients that decoding alone moves beyond a bound
MAX_DECODING_ERROR = 1  # gray levels by which rounding samples moves a coefficient
TYPICAL_DECODING_ERROR = 0.75
# A re-save moves a value by at most half the finer step, which shows only where the steps differ this much.
MIN_STEP_DIFFERENCE, MAX_STEP_RATIO = 2, 0.7
MAX_RESAVE_MOVED, MIN_SOURCE_MOVED = 0.1, 0.33  # fractions of those values that moved further
# Variances in squared steps. Uniform values have 0.083, and those of a re-save nearly 0.
MAX_RESAVE_VARIANCE, MIN_SOURCE_VARIANCE = 0.045, 0.06
MIN_MOVED_VARIANCE = 0.035  # suffices for a source if enough values moved, and none too far
MAJORITY_MOVED_VARIANCE = 0.05  # suffices if most values moved


def classify_double_compression(finer: bytes, coarser: bytes, size: tuple[int, int]) -> CompressionHistory:
    """Classify the JPEG `finer` relative to the JPEG `coarser`.

    It is the "source" (or a better copy of that), "equal" in every coefficient, a "resave", or "altered" by
    more than rounding.
    """
    for rows in (PROBE_ROWS, None) if min(size) > 3 * PROBE_ROWS else (None,):
        (fine, fine_steps, _), (coarse, steps, _) = decode_luma(finer, rows), decode_luma(coarser, rows)
        if not rows and np.array_equal(fine, coarse):
            return "equal"
        if fine.shape != coarse.shape or min(fine.shape) < 8:
            break
        fine, coarse = _sample_blocks(fine), _sample_blocks(coarse)
        is_unclipped = np.minimum(fine, 255 - fine).min(axis=(1, 2)) >= CLIPPING_MARGIN
        fine, coarse = compute_block_dct(fine[is_unclipped]), compute_block_dct(coarse[is_unclipped])
        levels = np.rint(coarse / steps)
        levels[:, 0] = 0
        if np.count_nonzero(levels) >= (MIN_PROBE_COUNT if rows else MIN_COEFFICIENT_COUNT):
            return _classify_coefficients(fine, np.abs(fine - coarse), levels, fine_steps, steps)
    return "unknown"


def _classify_coefficients(
    values: np.ndarray, errors: np.ndarray, levels: np.ndarray, fine_steps: np.ndarray, steps: np.ndarray
) -> CompressionHistory:
    """`values` are the finer file's coefficients, and `errors` their distances from `levels` × `steps`."""
    outlier_fraction = (errors > (steps + fine_steps) / 2 + MAX_DECODING_ERROR)[levels != 0].mean()
    is_filtered = outlier_fraction > MAX_OUTLIER_FRACTION
    if np.array_equal(steps, fine_steps):
        changed_fraction = (errors > steps / 2 + MAX_DECODING_ERROR).mean()
        return "altered" if is_filtered or changed_fraction > MAX_NOISE_FRACTION else "equal"
    magnitudes = np.abs(levels) * (steps >= MIN_MEASURABLE_STEP)
    variance = _compute_pooled_variance(values / steps * np.sign(levels), magnitudes)
    if is_filtered:
        return "resave" if variance < MAX_RESAVE_VARIANCE else "altered"
    is_finer = fine_steps <= np.minimum(steps - MIN_STEP_DIFFERENCE, MAX_STEP_RATIO * steps)
    is_moved = (errors > fine_steps / 2 + TYPICAL_DECODING_ERROR)[np.isin(magnitudes, (1, 2)) & is_finer]
    moved_fraction = is_moved.mean() if len(is_moved) >= MIN_COEFFICIENT_COUNT else np.nan
    min_variance = MAJORITY_MOVED_VARIANCE if moved_fraction > 0.5 else MIN_SOURCE_VARIANCE
    if moved_fraction > MIN_SOURCE_MOVED and outlier_fraction < MAX_NOISE_FRACTION:
        min_variance = MIN_MOVED_VARIANCE
    if variance > min_variance:  # which a re-save has too if its values lie midway between two finer levels
        return "unknown" if moved_fraction < MAX_RESAVE_MOVED else "source"
    return "resave" if moved_fraction < MAX_RESAVE_MOVED else "unknown"


def _sample_blocks(luma: np.ndarray) -> np.ndarray:
    """Return up to `MAX_BLOCK_COUNT` evenly spaced complete blocks."""
    row_count, column_count = luma.shape[0] // 8, luma.shape[1] // 8
    block_count = row_count * column_count
    indices = np.linspace(0, block_count - 1, min(block_count, MAX_BLOCK_COUNT), dtype=int)
    return split_blocks(luma)[np.divmod(indices, column_count)]


def _compute_pooled_variance(values: np.ndarray, levels: np.ndarray) -> float:
    """Return the variance within `values` of one frequency and one level (1 or 2), or NaN if too few."""
    sum_of_squares, degrees_of_freedom = 0.0, 0
    for level in (1, 2):
        mask = levels == level
        counts, selected = mask.sum(axis=0), values * mask
        squared_sums = selected.sum(axis=0) ** 2
        sum_of_squares += np.square(selected).sum() - (squared_sums / np.maximum(counts, 1)).sum()
        degrees_of_freedom += np.maximum(counts - 1, 0).sum()
    return sum_of_squares / degrees_of_freedom if degrees_of_freedom >= MIN_COEFFICIENT_COUNT else np.nan
