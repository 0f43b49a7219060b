"""Cluster shots into bursts. Each is verified against its burst's best shot, so that nothing chains.

A burst spans a bounded time and a bounded motion of the camera, which splits a pan. A time-lapse has none.
"""

import itertools
import math
import statistics
from collections import deque
from collections.abc import Callable, Iterable

from lookalike.matching.alignment import IDENTITY, Alignment, compose_alignments, compute_corners

MAX_INTERVAL, MAX_DURATION = 10, 30  # seconds between consecutive shots, and from the first to the last
MIN_OVERLAP = 0.75  # fraction of the frame that all shots of a burst share
MAX_DISTORTION = 0.2  # change in a linear coefficient of the alignment: a zoom of 20 %, or a tilt of 10°
MAX_INTERVAL_ERROR = 1  # seconds by which the intervals of a time-lapse vary, as capture times are truncated
MAX_TRIPOD_SHOTS = 12  # without capture times, more frames of a fixed camera are a time-lapse
MAX_TRIPOD_MOTION = 0.003  # fraction of the frame by which the corners of a fixed camera's frames move

type Neighbors = dict[int, dict[int, Alignment]]
"""For each shot, the shots that may show its scene, with their approximate alignments to it."""
type Burst = dict[int, Alignment]
"""The shots of a burst, the best first, with their alignments to that."""


def is_small_motion(alignments: Iterable[Alignment]) -> bool:
    """Return whether frames with these alignments to one frame all show nearly the same view."""
    xs, ys = [], []
    for a, b, c, d, e, f in alignments:
        if max(abs(a - 1), abs(e - 1), math.sqrt(abs(b * d)), abs(b + d) / 2) > MAX_DISTORTION:
            return False
        xs.append((a + b) / 2 + c)
        ys.append((d + e) / 2 + f)
    return max(1 - max(xs) + min(xs), 0) * (1 - max(ys) + min(ys)) >= MIN_OVERLAP


def is_timed_sequence(times: list[float]) -> bool:
    """Return whether the capture times of similar shots are those of a time-lapse: long and regular."""
    intervals = [later - earlier for earlier, later in itertools.pairwise(sorted(times))]
    return sum(intervals) > MAX_DURATION and 0 < min(intervals) >= max(intervals) - MAX_INTERVAL_ERROR


def is_fixed_camera(burst: Burst) -> bool:
    corners = compute_corners(IDENTITY)
    motions = (max(map(math.dist, corners, compute_corners(each), strict=True)) for each in burst.values())
    return statistics.median_high(motions) < MAX_TRIPOD_MOTION


def collect_burst(
    best: int,
    neighbors: Neighbors,
    available: set[int],
    times: dict[int, float],
    verify: Callable[[Burst, int, Alignment], Alignment | None],
) -> Burst:
    """Grow a burst from its `best` shot, breadth first, and remove its shots from `available`.

    `verify(burst, shot, guess)` returns the alignment of `shot` to the best shot, or None to reject it.
    """
    burst, queue, rejected = {best: IDENTITY}, deque([best]), set()
    extremes = [IDENTITY]  # the leftmost, rightmost, highest and lowest frames
    span = [times[best]] * 2 if best in times else []
    available.remove(best)
    while queue:
        for shot, step in neighbors[current := queue.popleft()].items():
            new_span = [*span, times[shot]] if shot in times else span
            if shot not in available or shot in rejected:
                continue
            if new_span and max(new_span) - min(new_span) > MAX_DURATION:
                continue
            alignment = verify(burst, shot, compose_alignments(burst[current], step))
            if alignment is None or not is_small_motion(frames := [*extremes, alignment]):
                rejected.add(shot)
                continue
            extremes = [
                select(frames, key=lambda m: m[row] + m[row + 1] + 2 * m[row + 2])
                for select in (min, max)
                for row in (0, 3)
            ]
            burst[shot], span = alignment, new_span and [min(new_span), max(new_span)]
            available.remove(shot)
            queue.append(shot)
    return burst
