"""Choose which packets of a video to decode for its items, from their times and sizes alone.

A keyframe decodes by itself, while any other frame needs all before it in its group of pictures (GOP).
So keyframes are preferred, and a GOP is decoded further only if it is long or holds a whole shot.
"""

import itertools
import math
from typing import NamedTuple

from lookalike.images.video_container import PacketTable

MAX_ITEM_COUNT = 1000  # of one video
ITEM_INTERVAL = 2.0  # seconds between items where the picture does not change
MIN_INTERVAL_COUNT = 4  # A short video has a shorter interval, so that it spans this many.
MAX_DENSE_PIXELS = 270_000_000  # A video with no more decodes in about a second, so all of it is examined.
MAX_GAP_RATIO = 1.5  # of the interval: a GOP up to this long is represented by its keyframe
MIN_GAP_RATIO = 0.25  # of the interval, between items where the picture changes
MIN_SHOT_RATIO = 1 / 3  # of the interval: a cut this long before a keyframe may start a shot that has none
TOLERANCE = 0.1  # relative change in the length of a GOP or the size of a keyframe that suggests a cut
CUT_SIZE_RATIO = 2.5  # A predicted frame at a cut is this many times larger than each recent one,
CUT_KEYFRAME_RATIO = 0.3  # and has at least this fraction of the size of the keyframe.
RECENT_FRAME_COUNT = 8  # spans the usual runs of small B-frames


class SamplingPlan(NamedTuple):
    interval: float  # seconds after which an item is due
    min_gap: float  # seconds between two items, which bounds their count
    runs: list[range]  # the indices of the packets to decode; each run starts at a keyframe


def plan_sampling(packets: PacketTable, pixel_count: int, max_count: int = MAX_ITEM_COUNT) -> SamplingPlan:
    """`pixel_count` is that of one frame."""
    times, sizes, keyframes, duration, _ = packets
    interval = min(ITEM_INTERVAL, duration / MIN_INTERVAL_COUNT)
    min_gap = max(MIN_GAP_RATIO * interval, duration / max_count)
    interval = max(interval, 2 * min_gap)
    if len(times) * pixel_count <= MAX_DENSE_PIXELS:
        return SamplingPlan(interval, min_gap, [range(len(times))])

    gops = itertools.starmap(range, itertools.pairwise([*keyframes, len(times)]))
    starts = ((next((times[i] for i in gop if times[i] > -math.inf), None), gop) for gop in gops)
    visible = [(start, gop) for start, gop in starts if start is not None]
    ends = [start for start, _ in visible[1:]] + [duration + interval / 3]  # No item follows the last GOP.
    runs: list[range] = []
    last_time, previous, has_cut = -math.inf, range(0), False
    for index, ((start, gop), end) in enumerate(zip(visible, ends, strict=False)):
        # An encoder that detects a cut ends the GOP there, and another writes a large predicted frame.
        ends_at_cut = (
            bool(previous) and index + 1 < len(visible) and _exceeds_tolerance(len(gop), len(previous))
        )
        has_cut = has_cut or (bool(previous) and _exceeds_tolerance(sizes[gop[0]], sizes[previous[0]]))
        cuts = [times[i] for i in _find_cuts(packets, gop)]
        boundaries = [*cuts, end] if ends_at_cut or index + 1 == len(visible) else cuts
        required = [cut for cut, stop in itertools.pairwise(boundaries) if stop - cut >= min_gap]
        required += [cut for cut in cuts if end - cut >= MIN_SHOT_RATIO * interval]
        if end - start > MAX_GAP_RATIO * interval:
            required.append(end - interval)
        is_due = end - last_time > (1 + TOLERANCE) * interval
        if required or is_due or ((has_cut or cuts) and start - last_time >= min_gap):
            time = max(start + min_gap, *required) if required else start
            last = next((i for i in gop if times[i] >= time), gop[-1])
            runs.append(range(gop[0], last + 1))
            last_time, has_cut = max(start, times[last]), False
        previous, has_cut = gop, has_cut or ends_at_cut or bool(cuts)
    return SamplingPlan(interval, min_gap, runs)


def _exceeds_tolerance(first: int, second: int) -> bool:
    return abs(first - second) > TOLERANCE * max(first, second)


def _find_cuts(packets: PacketTable, gop: range) -> list[int]:
    """Return the indices of the predicted frames in `gop` that are too large to continue a shot."""
    sizes, min_size = packets.sizes, CUT_KEYFRAME_RATIO * packets.sizes[gop[0]]
    cuts = []
    for i in (i for i in gop[1:] if sizes[i] > min_size):
        recent = (sizes[j] for j in range(max(0, i - RECENT_FRAME_COUNT), i) if j != gop[0])
        if sizes[i] > CUT_SIZE_RATIO * max(recent, default=math.inf):
            cuts.append(i)
    return cuts
