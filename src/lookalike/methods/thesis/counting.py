"""Co-occurrence matrices of quantized HSV channels, with the counts shared among methods."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from lookalike.images.picture import Picture
from lookalike.jit import kernel
from lookalike.methods import chain
from lookalike.methods.transitions import count_transitions

type ChainKey = tuple[str, int, tuple[tuple[int, int], ...]]  # channel, level count, neighbor offsets

CHANNELS = "hsv"
_SHARED_LEVELS = 60  # 10, 20 and 30 levels are merged from it, so all defaults share one count


@kernel()
def quantize_channel(pixels: np.ndarray, channel: int, levels: int) -> np.ndarray:
    """Return ⌊levels × x⌋ for the hue (0), saturation (1) or value (2) x of each pixel. Gray has hue 0.

    Each x is a ratio of small integers, so one float32 division gives the exact level.
    """
    height, width, _ = pixels.shape
    flat = pixels.reshape(-1)
    states = np.empty(height * width, np.uint8)
    one, level_count = np.float32(1), np.float32(levels)
    for i in range(height * width):
        red, green, blue = np.float32(flat[3 * i]), np.float32(flat[3 * i + 1]), np.float32(flat[3 * i + 2])
        high = max(red, green, blue)
        chroma = high - min(red, green, blue)
        if channel == 0:
            denominator = np.float32(6) * chroma
            numerator = red - green + np.float32(4) * chroma
            numerator = blue - red + np.float32(2) * chroma if high == green else numerator
            numerator = green - blue if high == red else numerator
            numerator = numerator + denominator if numerator < np.float32(0) else numerator
        elif channel == 1:
            numerator, denominator = chroma, high
        else:
            numerator, denominator = high, np.float32(256)
        states[i] = np.int32(min(numerator * level_count / max(denominator, one), level_count - one))
    return states.reshape(height, width)


class ImageStatistics:
    """The counts and Markov chains of one image at one size, memoized so that methods share them.

    Counts are integers and levels merge exactly, so sharing changes no descriptor. Results are read-only.
    """

    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels = pixels
        self._fine_counts: dict[ChainKey, np.ndarray] = {}
        self._chains: dict[ChainKey, tuple[np.ndarray, np.ndarray]] = {}
        self._initials: dict[tuple[ChainKey, float], np.ndarray] = {}

    def compute_histogram(self, channels: str, levels: Sequence[int]) -> np.ndarray:
        """Count the pixels at each combination of `levels`. The last channel varies fastest."""
        bins = quantize_channel(self._pixels, CHANNELS.index(channels[0]), levels[0]).astype(np.uint16)
        for channel, count in zip(channels[1:], levels[1:], strict=True):
            bins = bins * count + quantize_channel(self._pixels, CHANNELS.index(channel), count)
        return _count_bins(bins.ravel(), math.prod(levels))

    def get_initial(self, key: ChainKey, exponent: float) -> np.ndarray:
        """Return the initial distribution π₀."""
        if (key, exponent) not in self._initials:
            self._initials[key, exponent] = chain.compute_initial(self._get_chain(key)[0], exponent)
        return self._initials[key, exponent]

    def get_transition(self, key: ChainKey) -> np.ndarray:
        """Return the transition matrix P."""
        return self._get_chain(key)[1]

    def _get_chain(self, key: ChainKey) -> tuple[np.ndarray, np.ndarray]:
        """Return the co-occurrence matrix C and the transition matrix P."""
        if key not in self._chains:
            channel, levels, offsets = key
            fine_levels = _SHARED_LEVELS if _SHARED_LEVELS % levels == 0 else levels
            if (fine_key := (channel, fine_levels, offsets)) not in self._fine_counts:
                states = quantize_channel(self._pixels, CHANNELS.index(channel), fine_levels)
                self._fine_counts[fine_key] = count_transitions(states, fine_levels, offsets)
            counts = _merge_levels(self._fine_counts[fine_key], levels)
            self._chains[key] = counts, chain.compute_transition(counts)
        return self._chains[key]


_statistics: WeakKeyDictionary[Picture, dict[int, ImageStatistics]] = WeakKeyDictionary()


def get_statistics(picture: Picture, size: int) -> ImageStatistics:
    """Return the statistics that all methods share for the lifetime of `picture`."""
    by_size = _statistics.setdefault(picture, {})
    if size not in by_size:
        by_size[size] = ImageStatistics(picture.pixels(size))
    return by_size[size]


@kernel()
def _count_bins(bins: np.ndarray, count: int) -> np.ndarray:
    """`np.bincount` without its int64 copy. Four counters per bin avoid stalls in runs of one color."""
    lanes = np.zeros((count, 4), np.int32)
    for i in range(len(bins)):
        lanes[bins[i], i & 3] += 1
    totals = np.empty(count)
    for i in range(count):
        totals[i] = lanes[i, 0] + lanes[i, 1] + lanes[i, 2] + lanes[i, 3]
    return totals


@kernel()
def _merge_levels(counts: np.ndarray, levels: int) -> np.ndarray:
    """Merge directed `counts` into symmetric counts on `levels` levels, which must divide len(counts)."""
    fine_levels, group_size = len(counts), len(counts) // levels
    rows = np.zeros((levels, fine_levels), np.int32)
    for i in range(fine_levels):
        source, target = counts[i], rows[i // group_size]
        for j in range(fine_levels):
            target[j] += source[j]
    merged = np.zeros((levels, levels))
    for j in range(fine_levels):
        column = j // group_size
        for i in range(levels):
            merged[column, i] += rows[i, j]
    for i in range(levels):
        for j in range(i + 1):
            merged[i, j] = merged[j, i] = merged[i, j] + merged[j, i]
    return merged
