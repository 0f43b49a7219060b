"""The descriptors of a search's examples: loaded from the index if they are current, otherwise computed."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from lookalike.errors import FileUnavailable, UnreadableImage
from lookalike.images.picture import Picture, Region, Source
from lookalike.images.video_container import VideoSource, is_video
from lookalike.images.video_frames import iter_video_items, open_picture
from lookalike.methods.base import Method
from lookalike.store.catalogue import Connection
from lookalike.store.descriptors import read_descriptor
from lookalike.store.directories import read_storable_signature
from lookalike.store.entries import Entry, find_entry_by_path, read_file_identity
from lookalike.store.items import list_item_times

MAX_QUERY_FRAMES = 8  # of a video example. Each costs as much as a search for a still.

type Example = Source | Entry
type Frames = Iterable[tuple[float | None, Picture]]
"""The images of an example, each with its time in seconds, which is None for a still."""


class QueryItem(NamedTuple):
    """A still example, or one frame of a video example."""

    descriptors: Mapping[int, np.ndarray]  # by the method's index
    region: Region  # what they describe, in pixels of the whole upright image
    time: float | None


@dataclass(frozen=True)
class DescribedExample:
    """An example's items, and its entry if its file is indexed."""

    items: Sequence[QueryItem]
    pending_methods: Mapping[int, Method]  # by index: those whose descriptors are still to be computed
    entry: Entry | None = None
    identity: object = None  # of the example's file, indexed or not

    def add_items(self, outcome: Sequence[QueryItem] | Exception) -> DescribedExample:
        """Add the `outcome` of `compute_items`. Raise an error, unless the stored descriptors suffice."""
        stored = self.items[0].descriptors if self.items else {}
        if not isinstance(outcome, Exception):
            items = [item._replace(descriptors={**stored, **item.descriptors}) for item in outcome]
            return dataclasses.replace(self, items=items, pending_methods={})
        if not stored or any(
            i not in stored and not m.finds_regions for i, m in self.pending_methods.items()
        ):
            raise outcome
        return dataclasses.replace(self, pending_methods={})


def load_example(
    db: Connection, methods: Sequence[Method], example: Example, region: Region | None = None
) -> DescribedExample:
    """Look `example` up in the index, and load its current descriptors. A `region` has none.

    A hit stands for the item that was found, and any other video for items from its whole length.
    """
    all_methods = dict(enumerate(methods))
    if not isinstance(example, Entry | str | os.PathLike):
        return DescribedExample([], all_methods)
    is_entry = isinstance(example, Entry)
    entry = example if isinstance(example, Entry) else find_entry_by_path(db, example)
    identity = example.identity if isinstance(example, Entry) else read_file_identity(example)
    if entry is None or region is not None:
        return DescribedExample([], all_methods, entry, identity)
    _, size, mtime, ctime, *_ = read_storable_signature(entry.path)
    is_unchanged = (size, mtime, ctime) == (entry.size, entry.mtime, entry.ctime)
    if not (is_entry or is_unchanged or (entry.offline and not size)):
        return DescribedExample([], all_methods, entry, identity)
    times = [getattr(example, "time", None)]
    if is_whole_video := entry.duration is not None and times[0] is None:
        times = list_item_times(db, entry.content)
        times = [
            times[i] for i in np.linspace(0, len(times) - 1, min(len(times), MAX_QUERY_FRAMES), dtype=int)
        ]
    items = []
    for time in times:
        loaded = {i: read_descriptor(db, method, entry.content, time) for i, method in all_methods.items()}
        descriptors = {i: descriptor for i, descriptor in loaded.items() if descriptor is not None}
        items.append(QueryItem(descriptors, (0, 0, entry.width, entry.height), time))
    stored = items[0].descriptors
    can_improve = (size, mtime) == (entry.size, entry.mtime) and not is_whole_video
    pending = {
        i: method
        for i, method in all_methods.items()
        if i not in stored or (can_improve and method.needs_query_descriptor(stored[i]))
    }
    # A video's query frames differ from its stored ones, so the two are not mixed.
    return DescribedExample(items, all_methods if pending and is_whole_video else pending, entry, identity)


def open_frames(example: Example, region: Region | None = None) -> Frames:
    """Decode a still, the frame of a hit, or frames from the whole length of a video."""
    source, time = example.path if isinstance(example, Entry) else example, getattr(example, "time", None)
    if time is None and is_video(source):
        return iter_video_items(cast(VideoSource, source), MAX_QUERY_FRAMES, region=region)
    return [(time, open_picture(source, time, region))]


def compute_items(
    methods: Mapping[int, Method], frames: Frames, region: Region | None = None
) -> list[QueryItem]:
    """Describe `frames`, which are already cropped to `region`. It needs no index."""
    items = []
    for time, picture in frames:
        for method in methods.values():
            method.prepare()
        descriptors = {i: method.describe_query(picture) for i, method in methods.items()}
        size = picture.facts.width, picture.facts.height
        x, y, width, height = region or (0, 0, *size)
        left, top, right, bottom = np.clip([x, y, x + width, y + height], 0, size * 2).tolist()
        items.append(QueryItem(descriptors, (left, top, right - left, bottom - top), time))
    return items


def complete_example(
    loaded: DescribedExample, region: Region | None, decode: Callable[[Region | None], Frames]
) -> DescribedExample:
    """Compute the descriptors that `load_example` left pending, on the frames from `decode(region)`."""
    if not loaded.pending_methods:
        return loaded
    try:
        items = compute_items(loaded.pending_methods, decode(region), region)
    except (UnreadableImage, FileUnavailable) as error:
        return loaded.add_items(error)
    return loaded.add_items(items)


class ExampleFiles:
    """The set of the examples' files, under any link or path. A search excludes them from its hits."""

    def __init__(self, examples: Sequence[DescribedExample]) -> None:
        self._ids = {example.entry.id for example in examples if example.entry}
        self._identities = {example.identity for example in examples}

    def __contains__(self, entry: Entry) -> bool:
        if entry.id in self._ids:
            return True
        # The stored device and inode of an offline file may have been reused.
        return entry.identity in self._identities and read_file_identity(entry.path) == entry.identity
