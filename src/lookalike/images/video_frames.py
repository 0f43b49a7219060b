"""The frames of a video as pictures: the one at a time, or those that represent the video in an index."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from lookalike.errors import UnreadableImage
from lookalike.images.picture import Picture, Region, Source
from lookalike.images.video_container import Video, VideoSource, is_video, open_video
from lookalike.images.video_decoder import VideoFrame
from lookalike.images.video_sampling import MAX_ITEM_COUNT, TOLERANCE, SamplingPlan, plan_sampling

if TYPE_CHECKING:
    import av

type TimedFrame = tuple[float, av.VideoFrame]

TIME_RESOLUTION = 1e-3  # seconds, to which the times of items are rounded
SEEK_MARGINS = 0.0, 2.0, 16.0, math.inf  # seconds before the target; a seek without an index may overshoot
PREVIEW_SIDE = 16  # blocks, on whose means a change is measured
SAMPLES_PER_SIDE = 4  # of each block
BLANK_MARGIN = 6  # gray levels from black or white, within which a preview shows nothing
MIN_CHANGE = 14.0  # RMS gray levels between two previews, from which they are different views


def open_picture(
    source: Source, time: float | None = None, region: Region | None = None, name: str | None = None
) -> Picture:
    """Return a still image, or the frame that a video shows at `time` seconds, by default its first."""
    if not is_video(source):
        return Picture(source, name, region)
    with open_video(cast(VideoSource, source), name) as video:
        return read_frame(video, time or 0, region)


def iter_video_items(
    source: VideoSource,
    max_count: int = MAX_ITEM_COUNT,
    region: Region | None = None,
    name: str | None = None,
) -> Iterator[tuple[float, Picture]]:
    """Yield the time and the picture of each item: after a change of view, and at a maximum interval."""
    with open_video(source, name) as video:
        yield from iter_items(video, max_count, region)


def iter_items(
    video: Video, max_count: int = MAX_ITEM_COUNT, region: Region | None = None
) -> Iterator[tuple[float, Picture]]:
    packets = video.packets
    frame_count = sum(time > -math.inf for time in packets.times)
    for time, frame in iter_sampled_frames(video, max_count):
        picture = Picture(VideoFrame(video, frame), video.name, region)
        picture.facts = dataclasses.replace(picture.facts, frames=frame_count, duration=packets.duration)
        yield time, picture


def iter_sampled_frames(video: Video, max_count: int = MAX_ITEM_COUNT) -> Iterator[TimedFrame]:
    """Yield from 1 to `max_count` frames in order of time, or raise `UnreadableImage`."""
    plan = plan_sampling(video.packets, video.stream.cctx.width * video.stream.cctx.height, max_count)
    frames = itertools.islice(_select_frames(video, plan), max_count)
    if (first := next(frames, None)) is None:
        raise _create_no_frame_error(video)
    yield from itertools.chain([first], frames)


def read_frame(video: Video, time: float, region: Region | None = None) -> Picture:
    """Return the last frame that starts by `time`, or else the first."""
    for margin in SEEK_MARGINS:
        video.seek(start := min(time, video.read_duration()) - margin + TIME_RESOLUTION if time > 0 else 0)
        packets = itertools.dropwhile(
            lambda p: not p.is_keyframe, all_packets := video.iter_packets(video.stream)
        )
        shown = None
        for frame_time, frame in decode_packets(video, packets if start > 0 else all_packets, time - 1):
            if frame_time > time + TIME_RESOLUTION and (shown is not None or start > 0):
                break
            shown = frame
        if shown is not None:
            picture = Picture(VideoFrame(video, shown), video.name, region)
            picture.facts = dataclasses.replace(picture.facts, duration=video.read_duration())
            return picture
    raise _create_no_frame_error(video)


def decode_packets(
    video: Video, packets: Iterable[av.Packet[Any]], exact_from: float = -math.inf
) -> Iterator[TimedFrame]:
    """Decode `packets`, which start at a keyframe, and skip those that are damaged.

    Before the time `exact_from`, frames on which no other depends are skipped too.
    """
    import av

    decoder, time = video.stream.cctx, -video.frame_period
    if decoder.is_open:
        decoder.flush_buffers()
    for packet in itertools.chain(packets, [None]):  # None drains the decoder.
        if packet is not None and packet.pts is not None:
            is_exact = packet.is_keyframe or video.convert_timestamp(packet.pts) >= exact_from
            decoder.skip_frame = "DEFAULT" if is_exact else "NONREF"
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            continue
        for frame in frames:
            timestamp = frame.best_effort_timestamp
            time = time + video.frame_period if timestamp is None else video.convert_timestamp(timestamp)
            yield max(0.0, time), frame


def iter_decoded_runs(video: Video, runs: list[range]) -> Iterator[Iterator[TimedFrame]]:
    """Yield the reference frames of each run of packet indices. The runs are in ascending order.

    With intra refresh, a keyframe does not decode by itself. So if a run has no frame, the last iterator
    has the frames from the start of the video to the end of all runs.
    """
    keyframes = set(video.packets.keyframes)
    video.seek(0)
    packets, position = video.iter_packets(video.stream), 0
    has_field_packets = video.stream.cctx.field_order > 1  # An interlaced frame may take two packets.
    for run in runs:
        needs_field = has_field_packets and len(run) % 2 == 1 and run.stop not in keyframes
        start, stop = run.start - position, run.stop + needs_field - position
        frames = decode_packets(video, itertools.islice(packets, start, stop), math.inf)
        if (first := next(frames, None)) is None:
            video.seek(0)
            yield decode_packets(
                video, itertools.islice(video.iter_packets(video.stream), runs[-1].stop), math.inf
            )
            return
        yield itertools.chain([first], frames)
        position += stop


def iter_with_next_time(
    frames: Iterator[TimedFrame], end_time: float
) -> Iterator[tuple[float, av.VideoFrame, float]]:
    """Yield each time and frame with the time of the next frame, which for the last is `end_time`."""
    following = next(frames, None)
    while current := following:
        following = next(frames, None)
        yield *current, following[0] if following else end_time


def _select_frames(video: Video, plan: SamplingPlan) -> Iterator[TimedFrame]:
    """Yield the decoded frames that show another view than the last one yielded, or are due.

    A black or white frame would match every other video, so one is yielded only if there is no other frame.
    """
    last_time, last_preview, blank = -math.inf, np.zeros(()), None
    for index, frames in enumerate(iter_decoded_runs(video, plan.runs)):
        is_last_run = index + 1 == len(plan.runs)
        next_run_time = (
            video.packets.duration if is_last_run else video.packets.times[plan.runs[index + 1].start]
        )
        for time, frame, next_time in iter_with_next_time(frames, next_run_time):
            if time - last_time < plan.min_gap:
                continue
            preview = _compute_preview(video, frame)
            if preview.max() < BLANK_MARGIN or preview.min() > 255 - BLANK_MARGIN:
                blank = blank or (round(time, 3), frame)
                continue
            is_due = next_time - last_time > (1 + TOLERANCE) * plan.interval
            if is_due or np.sqrt(np.mean((preview - last_preview) ** 2)) >= MIN_CHANGE:
                last_time, last_preview = time, preview
                yield round(time, 3), frame
    if blank and last_time < 0:
        yield blank


def _compute_preview(video: Video, frame: av.VideoFrame) -> np.ndarray:
    side = PREVIEW_SIDE * SAMPLES_PER_SIDE
    samples = video.preview_reformatter.reformat(frame, side, side, "rgb24", interpolation="POINT", threads=1)
    return samples.to_ndarray().reshape(PREVIEW_SIDE, SAMPLES_PER_SIDE, PREVIEW_SIDE, -1, 3).mean(axis=(1, 3))


def _create_no_frame_error(video: Video) -> UnreadableImage:
    return UnreadableImage(video.name, "damaged", "no frame can be decoded")
