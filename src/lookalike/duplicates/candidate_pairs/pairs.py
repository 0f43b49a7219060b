"""Pairs of images and their alignments, stored as columns because a large collection has millions."""

from collections.abc import Iterable
from typing import NamedTuple, cast

import numpy as np

from lookalike.matching.alignment import Alignment, compose_alignments, compute_area, invert_alignment

# The extent of a pair: how much of the first image the second shows.
NONE = 0
WHOLE = 1
CROP = 2  # a part, at the same scale
SCALED_CROP = 3  # a part, at any scale
OVERLAP = 4  # some of it and something else, so that they are not copies
MIN_WHOLE_AREA = 0.9  # fraction of its center's frame that a member must cover to stand for it


class CandidatePairs(NamedTuple):
    """An alignment is a row of six numbers that map fractions of the second frame to those of the first."""

    first: np.ndarray
    second: np.ndarray
    extent: np.ndarray
    score: np.ndarray
    alignment: np.ndarray

    @staticmethod
    def concatenate(parts: Iterable[CandidatePairs]) -> CandidatePairs:
        return CandidatePairs(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def keys(self) -> np.ndarray:
        """An integer for each pair that does not depend on its order."""
        lower, higher = np.minimum(self.first, self.second), np.maximum(self.first, self.second)
        return np.asarray(lower.astype(np.int64) << 32 | higher)

    @property
    def areas(self) -> np.ndarray:
        """The fraction of the first frame that the second covers; negative if it is mirrored."""
        return np.asarray(compute_area(_split_columns(self.alignment)))

    def compute_log_scales(self, image_sizes: np.ndarray) -> np.ndarray:
        """Return the log of the second's pixel size over the first's. `image_sizes` covers all images."""
        first, second = (image_sizes[images].prod(axis=1) for images in (self.first, self.second))
        return np.log(np.abs(self.areas) * first / second) / 2

    def take_rows(self, selected: np.ndarray | slice) -> CandidatePairs:
        return CandidatePairs(*(column[selected] for column in self))

    def assign_rows(self, indices: np.ndarray, pairs: CandidatePairs, mask: np.ndarray) -> None:
        """Overwrite the pair at each of `indices` by the corresponding one of `pairs`, if `mask` is set."""
        for column, values in zip(self, pairs, strict=True):
            column[indices[mask]] = values[mask]

    def select_best(self, labels: np.ndarray) -> CandidatePairs:
        """Return for each distinct value in `labels` the pair with the highest score."""
        order = np.argsort(-self.score, kind="stable")
        return self.take_rows(order[np.unique(labels[order], return_index=True)[1]])

    def swap_order(self, selected: np.ndarray | slice = slice(None)) -> CandidatePairs:
        """Return all pairs, with first and second swapped in the `selected` ones."""
        first, second, alignment = self.first.copy(), self.second.copy(), self.alignment.copy()
        first[selected], second[selected] = self.second[selected], self.first[selected]
        alignment[selected] = np.column_stack(invert_alignment(_split_columns(alignment[selected])))
        return CandidatePairs(first, second, self.extent, self.score, alignment)

    def replace_first(self, images: np.ndarray, alignment: np.ndarray) -> CandidatePairs:
        """Replace the first images by `images`, to which they have this `alignment`."""
        is_part = np.abs(compute_area(_split_columns(alignment))) < MIN_WHOLE_AREA
        extent = np.where(is_part, np.int8(SCALED_CROP), self.extent)
        return self._replace(first=images, extent=extent, alignment=_compose_rows(alignment, self.alignment))

    def replace_second(self, images: np.ndarray, alignment: np.ndarray) -> CandidatePairs:
        """Replace the second images by `images`, which have this `alignment` to them."""
        return self._replace(second=images, alignment=_compose_rows(self.alignment, alignment))


def _split_columns(alignments: np.ndarray) -> Alignment:
    """Return the six columns, so that the functions of one alignment vectorize."""
    return cast(Alignment, tuple(alignments.T))


def _compose_rows(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    return np.column_stack(compose_alignments(_split_columns(outer), _split_columns(inner)))
