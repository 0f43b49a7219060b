"""Kernels that count states and quantize the counts.

The counting kernels take `maps`, `stride`, `passes` and `counts` as `transitions.count_pairs` does.
"""

import numpy as np
from numpy import uint8, uint64

from lookalike.jit import kernel

RECURRENCE_DISTANCE = 6  # pixels between two occurrences of a color that count as a recurrence
_LANES = 4  # as in `count_pairs`
_TABLE_STRIDE = 264  # 256 counts, and padding against 4 kB address aliasing
_VECTOR_BYTES = 64  # of the widest SIMD register; padding to it avoids a scalar remainder loop
_PACKED_INCREMENTS = np.array(
    [1 + (transitions << 20) + (recurrences << 40) for recurrences in range(3) for transitions in range(4)]
)
_THRESHOLDS = (np.expm1((np.arange(24) + 0.5) / 2.5) / 20).astype(np.float32)  # of the quantizer


@kernel()
def count_patterns(maps: np.ndarray, stride: int, passes: np.ndarray, counts: np.ndarray) -> None:
    """Count the local ternary patterns (Tan and Triggs, 2010) of interior pixels, 2 × 256 per pass.

    A pass has a map index, a threshold and an offset into `counts`. The bits of the first code mark the
    neighbors, clockwise from the upper left, that are brighter by more than the threshold. Those of the
    second mark the darker ones.
    """
    _, height, width = maps.shape
    for p in range(len(passes)):
        flat, threshold, start = maps[passes[p, 0]].ravel(), passes[p, 1], passes[p, 2]
        limit, inner_width = uint8(threshold), uint64(width - 2)
        codes = np.empty((2, -((2 - width) // _VECTOR_BYTES) * _VECTOR_BYTES), uint8)
        brighter, darker, tables = codes[0], codes[1], np.zeros((_LANES, 2, _TABLE_STRIDE), np.int32).ravel()
        for y in range(stride // 2, height - 2, stride):
            top, middle, bottom = flat[y * width :], flat[(y + 1) * width :], flat[(y + 2) * width :]
            for i in range(min(len(brighter), len(bottom) - 2)):
                center = middle[i + 1]
                high, low = uint8(min(center, uint8(255 - limit)) + limit), uint8(max(center, limit) - limit)
                above = below = uint8(0)
                left_and_bottom = middle[i], bottom[i], bottom[i + 1], bottom[i + 2]
                right_and_top = middle[i + 2], top[i + 2], top[i + 1], top[i]
                for neighbor in left_and_bottom + right_and_top:
                    above, below = uint8(2 * above + (neighbor > high)), uint8(2 * below + (neighbor < low))
                brighter[i], darker[i] = above, below
            x = uint64(0)
            for _ in range(inner_width // uint64(_LANES)):
                for lane in range(_LANES):
                    tables[uint64(2 * lane * _TABLE_STRIDE) + brighter[x]] += 1
                    tables[uint64((2 * lane + 1) * _TABLE_STRIDE) + darker[x]] += 1
                    x += uint64(1)
            for remainder in range(x, inner_width):
                tables[brighter[remainder]] += 1
                tables[uint64(_TABLE_STRIDE) + darker[remainder]] += 1
        for table in range(2 * _LANES):
            out = counts[start + table % 2 * 256 :]
            for code in range(256):
                out[code] += tables[table * _TABLE_STRIDE + code]


@kernel()
def count_recurrences(maps: np.ndarray, stride: int, passes: np.ndarray, counts: np.ndarray) -> None:
    """Count each state's occurrences, transitions to another state, and recurrences at a distance.

    A pass has a map index, how many of the three statistics to output, the number of states, and an
    offset into `counts`. The statistics are row sums and diagonals of horizontal and vertical transition
    matrices, which are never built. They are packed into one 64-bit sum, so a pixel costs one addition.
    """
    _, height, width = maps.shape
    for p in range(len(passes)):
        map_index, statistic_count, levels, start = passes[p]
        flat = maps[map_index].ravel()
        inner_width, sums = uint64(width - RECURRENCE_DISTANCE), np.zeros(_LANES * _TABLE_STRIDE, np.int64)
        events = np.empty(-((RECURRENCE_DISTANCE - width) // _VECTOR_BYTES) * _VECTOR_BYTES, uint8)
        for y in range(stride // 2, height - RECURRENCE_DISTANCE, stride):
            row = flat[y * width :]
            below, distant_row = row[width:], row[RECURRENCE_DISTANCE * width :]
            for i in range(min(len(events), len(distant_row))):
                transitions = uint8((row[i] != row[i + 1]) + (row[i] != below[i]))
                recurrences = uint8((row[i] == row[i + RECURRENCE_DISTANCE]) + (row[i] == distant_row[i]))
                events[i] = uint8(transitions + 4 * recurrences)
            x = uint64(0)
            for _ in range(inner_width // uint64(_LANES)):
                for lane in range(_LANES):
                    sums[uint64(lane * _TABLE_STRIDE) + row[x]] += _PACKED_INCREMENTS[events[x]]
                    x += uint64(1)
            for remainder in range(x, inner_width):
                sums[row[remainder]] += _PACKED_INCREMENTS[events[remainder]]
        for state in range(levels):
            total = 0
            for lane in range(_LANES):
                total += sums[lane * _TABLE_STRIDE + state]
            for statistic in range(statistic_count):
                counts[start + statistic * levels + state] += total >> 20 * statistic & 0xFFFFF


@kernel()
def quantize_histograms(counts: np.ndarray, bins: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Sum `counts` into their `bins`, dropping the bin after the last, and quantize each bin to one byte.

    The byte is round(2.5 ln(1 + 20 × count / mean count of the histogram)). The logarithm keeps large
    uniform areas from dominating the rare states that distinguish images.
    """
    merged = np.zeros(starts[-1] + 1, np.int32)
    for i in range(len(counts)):
        merged[bins[i]] += counts[i]
    relative_counts = np.empty(starts[-1], np.float32)
    for block in range(len(starts) - 1):
        source, out, total = merged[starts[block] : starts[block + 1]], relative_counts[starts[block] :], 0
        for i in range(len(source)):
            total += source[i]
        scale = np.float32(len(source) / max(total, 1))
        for i in range(len(source)):
            out[i] = np.float32(source[i]) * scale
    levels = np.empty(len(relative_counts), uint8)
    for i in range(len(relative_counts)):
        level = np.int32(0)
        for threshold_index in range(len(_THRESHOLDS)):
            level = np.int32(level + (relative_counts[i] >= _THRESHOLDS[threshold_index]))
        levels[i] = level
    return levels
