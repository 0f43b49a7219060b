"""Recognizes textures and product shots from a `markov` descriptor, so that a photo needs no more pixels."""

import numpy as np

from lookalike.methods.markov import thumbnail
from lookalike.methods.markov.blocks import BLOCKS, STARTS

MAX_TEXTURE_VARIANCE = 0.06
"""Of a zone's unit histograms about the image's mean. 93 % of textures are below it, and 4 % of photos."""
MIN_SMOOTH_FRACTION = 0.2  # of the outer ring of a product shot
MAX_CORNER_DIFFERENCE = 10  # levels between the left and right corners of a product shot

_FIRST_HISTOGRAMS = np.cumsum([0, *(len(block.weights) for block in BLOCKS)])
_LAYOUTS = {
    block.map_names: thumbnail.LENGTH + np.arange(*STARTS[i : i + 2]).reshape(len(block.bin_map), -1)
    for block, i in zip(BLOCKS, _FIRST_HISTOGRAMS, strict=False)
    if block.map_names[0].startswith("zones") and len(block.bin_map) > 1
}
"""By zone map and state map: the indices in a descriptor of the bins, as zone × state."""
_BINS = np.concatenate([*_LAYOUTS.values()], axis=None)
_ZONE_IDS = np.concatenate([bins[:, 0].repeat(bins.shape[1]) for bins in _LAYOUTS.values()])
_STATE_IDS = np.concatenate([np.tile(bins[0], len(bins)) for bins in _LAYOUTS.values()])
_ZONE_WEIGHTS = np.concatenate([np.full(bins.size, 1 / len(bins)) for bins in _LAYOUTS.values()])
_CORNERS = np.arange(thumbnail.LENGTH).reshape(3, thumbnail.SIDE, -1)[:, [0, -1]][..., [0, -1]].reshape(-1, 2)


def is_texture(descriptor: np.ndarray) -> bool:
    """Whether all zones of the image have about the same colors and gradients."""
    bins = descriptor[_BINS].astype(float)
    norms = np.sqrt(np.bincount(_ZONE_IDS, bins**2)[_ZONE_IDS] + 1e-9)
    means = np.bincount(_STATE_IDS, _ZONE_WEIGHTS * bins / norms)
    return bool(1 - means @ means / len(_LAYOUTS) < MAX_TEXTURE_VARIANCE)


def has_plain_background(descriptor: np.ndarray) -> bool:
    """Whether the image is worth segmenting: its left and right corners agree, and its border is smooth."""
    if any(abs(left - right) > MAX_CORNER_DIFFERENCE for left, right in descriptor[_CORNERS].tolist()):
        return False
    outer_ring = descriptor[_LAYOUTS["zones0_2", "energy2"][0]]
    energy_counts = np.expm1(outer_ring / 2.5)  # inverts `quantize_histograms`
    return bool(energy_counts[0] > MIN_SMOOTH_FRACTION * energy_counts.sum())
