"""Segments of an inverted file. Each holds the postings of a range of items, sorted by word."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

MERGE_CHUNK_SIZE = 2**19  # postings that a merge holds in memory, or one word's list if that is longer


class Segment(NamedTuple):
    """The list of word `w` is `offsets[w]:offsets[w + 1]` in each of `columns`, which are one-dimensional."""

    offsets: np.ndarray  # int64
    columns: tuple[np.ndarray, ...]


def merge_offsets(segments: Sequence[Segment]) -> np.ndarray:
    return sum((segment.offsets for segment in segments), np.zeros_like(segments[0].offsets))


def iter_merged_column(segments: Sequence[Segment], column_index: int) -> Iterator[np.ndarray]:
    """Yield, in chunks, the column in which each word's list is the concatenation of those in `segments`."""
    if len(segments) == 1:
        yield segments[0].columns[column_index]
        return
    offsets, start = merge_offsets(segments), 0
    while start < len(offsets) - 1:
        end = max(start + 1, int(offsets.searchsorted(offsets[start] + MERGE_CHUNK_SIZE, "right")) - 1)
        chunk = np.empty(offsets[end] - offsets[start], segments[0].columns[column_index].dtype)
        write_indices = offsets[start:end] - offsets[start]  # the first free index of each word's list
        for segment in segments:
            bounds = segment.offsets[start : end + 1]
            lengths = np.diff(bounds)
            indices = np.repeat(write_indices - bounds[:-1], lengths) + np.arange(bounds[0], bounds[-1])
            chunk[indices] = segment.columns[column_index][bounds[0] : bounds[-1]]
            write_indices += lengths
        yield chunk
        start = end
