"""Comparison of images by the query's regions, the tile layout and Hotelling's test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lookalike.methods.frar import layout
from lookalike.methods.frar.features import COLOR, FEATURES, NOISE, TILE_COUNT
from lookalike.methods.frar.hotelling import compute_p_value, compute_t_squared
from lookalike.methods.frar.regions import segment_tiles

_RIDGE = NOISE**2


class Comparison(NamedTuple):
    """Arrays of examples × targets."""

    t2: np.ndarray
    regions: np.ndarray
    layout_errors: np.ndarray  # finite where the target is a rescaled or rotated copy of the example

    def compute_p_values(self) -> np.ndarray:
        features = np.where(np.isfinite(self.layout_errors), len(FEATURES[COLOR]), len(FEATURES))
        return compute_p_value(self.t2, features, TILE_COUNT, self.regions)


class SegmentedExamples:
    """Query images, each segmented once, to compare with any number of targets."""

    def __init__(self, examples: Sequence[np.ndarray], regions: int, detect_copies: bool) -> None:
        self._examples = [(tiles, segment_tiles(tiles, regions)) for tiles in examples]
        self._detect_copies = detect_copies

    def compare_targets(self, descriptors: Sequence[np.ndarray]) -> Comparison:
        """Compute T² on all features, by region. A copy is tested as one region, on the mean colors only."""
        targets = np.array(descriptors, np.float32).reshape(-1, len(FEATURES), TILE_COUNT)
        shape = len(self._examples), len(targets)
        t2, regions, layout_errors = np.empty(shape), np.empty(shape, int), np.full(shape, np.inf)
        for i, (tiles, cuts) in enumerate(self._examples):
            t2[i], regions[i] = compute_t_squared(tiles, targets, _RIDGE, cuts), len(cuts) + 1
            if self._detect_copies:
                layout_errors[i] = layout.compute_layout_errors(tiles, targets)
                if len(copies := np.flatnonzero(np.isfinite(layout_errors[i]))):
                    layout_errors[i, copies] += t2[i, copies] * 1e-6  # T² breaks ties between equal layouts
                    t2[i, copies] = compute_t_squared(tiles[COLOR], targets[copies, COLOR], _RIDGE[COLOR])
                    regions[i, copies] = 1
        return Comparison(t2, regions, layout_errors)
