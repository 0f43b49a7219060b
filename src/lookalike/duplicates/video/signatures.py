"""The two signatures of a video. Both leave out black bars and ignore the aspect ratio.

An outline is cheap, and is computed for every video: descriptors of some frames, which find candidates.
A sequence needs every frame, and is computed only for candidates: small images at a constant rate.
"""

import io
import json
import math
from collections.abc import Iterator
from compression import zstd
from typing import NamedTuple

import cv2
import numpy as np
from scipy.fft import dctn

from lookalike.duplicates.video.results import VideoProperties, parse_outline_header
from lookalike.errors import UnreadableImage
from lookalike.images.video_container import Video
from lookalike.images.video_decoder import VideoFrame
from lookalike.images.video_frames import (
    TimedFrame,
    decode_packets,
    iter_decoded_runs,
    iter_sampled_frames,
    iter_with_next_time,
)
from lookalike.images.video_sampling import ITEM_INTERVAL

type Margins = tuple[float, float]
"""The width of each side bar and the height of each horizontal bar, as fractions of the frame."""

BORDER_SIDE = 512  # pixels of the image in which bars are measured
MAX_BAR_LEVEL = 12  # gray levels
BAR_PERCENTILE = 70  # of a bar's line stays at or below that level; a logo may cover the rest
MAX_MARGIN = 0.375  # wider than the bars of a portrait video in a wide frame

MAX_OUTLINE_FRAMES = 4000  # sampled over the whole video; up to an hour, they are ITEM_INTERVAL apart
WINDOW_SECONDS = 2 * ITEM_INTERVAL  # sampled densely, so that it includes a sampled frame of any copy
TERM_COUNT = 8  # DCT terms of a descriptor in each dimension
INTERIOR_MARGINS = 0.2, 0.2  # cropped for a second descriptor, because a logo there may dominate the first
MIN_CONTRAST = 2.0  # gray levels of standard deviation, below which a frame has no descriptor
MAX_REPEAT_SIMILARITY = 0.995  # to the previous descriptor, above which one is redundant

DETAIL_SIDE, LUMA_SIDE, CHROMA_SIDE = 128, 32, 4  # pixels of the mean image, and of each sample's planes
MIN_PERIOD = 0.125  # seconds between samples. It doubles until there are at most MAX_SAMPLE_COUNT
MAX_SAMPLE_COUNT = 8192

_METADATA_KEYS = {
    "GPS": ("location", "com.apple.quicktime.location.iso6709"),
    "camera": ("model", "com.apple.quicktime.model", "com.android.model", "com.android.version"),
    "title": ("title",),
    "comment": ("comment", "description"),
}


class Outline(NamedTuple):
    properties: VideoProperties
    margins: Margins
    descriptors: np.ndarray  # unit vectors, scaled to uint8; those in the middle of the video come first
    query_count: int  # of those in the middle, where videos share neither titles nor credits


class Sequence(NamedTuple):
    period: float  # seconds; each sample is the mean of what is shown during one period
    luma: np.ndarray  # samples × LUMA_SIDE × LUMA_SIDE
    chroma: np.ndarray  # samples × CHROMA_SIDE × CHROMA_SIDE × 2
    detail: np.ndarray  # the mean luma of the whole video, in which a small watermark shows


def compute_outline(video: Video) -> Outline:
    duration, brightest = video.packets.duration, np.zeros((BORDER_SIDE, BORDER_SIDE), np.uint8)
    times, images = [], []
    for time, frame in iter_sampled_frames(video, MAX_OUTLINE_FRAMES):
        gray = _render_gray(decoder := VideoFrame(video, frame), BORDER_SIDE)
        np.maximum(brightest, gray, out=brightest)
        times.append(time)
        images.append(_resize_frame(gray, DETAIL_SIDE))
    for time, frame in _iter_window(video):
        times.append(time)
        images.append(_render_gray(VideoFrame(video, frame), DETAIL_SIDE))
    margins = _measure_margin(brightest.T), _measure_margin(brightest)
    is_central = [abs(time - duration / 2) <= max(duration / 4, WINDOW_SECONDS / 2) for time in times]
    parts = [
        _describe_frames_and_interiors(
            [
                _crop_margins(image, margins)
                for image, flag in zip(images, is_central, strict=True)
                if flag == central
            ]
        )
        for central in (True, False)
    ]
    descriptors = np.concatenate(parts)
    return Outline(
        _read_properties(video, decoder, margins), margins, descriptors, len(parts[0]) or len(descriptors)
    )


def _render_gray(frame: VideoFrame, side: int) -> np.ndarray:
    return cv2.cvtColor(frame.render_upright(side, side), cv2.COLOR_RGB2GRAY)


def _iter_window(video: Video) -> Iterator[TimedFrame]:
    """Yield the reference frames of `WINDOW_SECONDS` in the middle of the video, from a keyframe on."""
    packets = video.packets
    start = (packets.duration - WINDOW_SECONDS) / 2
    first = max((i for i in packets.keyframes if packets.times[i] <= start), default=0)
    stop = next(
        (i for i in range(first, len(packets.times)) if packets.times[i] > start + WINDOW_SECONDS),
        len(packets.times),
    )
    for frames in iter_decoded_runs(video, [range(first, stop)]):
        yield from ((time, frame) for time, frame in frames if time >= start)


def _measure_margin(brightest: np.ndarray) -> float:
    """Return the fraction of the rows in each of two equal black bars, at the top and the bottom."""
    is_content = np.percentile(brightest, BAR_PERCENTILE, axis=1) > MAX_BAR_LEVEL
    top, bottom = int(is_content.argmax()), int(is_content[::-1].argmax())
    margin = min((top + bottom) / 2, min(top, bottom) + 2) / len(is_content)  # Rounding makes bars unequal.
    # A row that is partly bar counts as content, so on average a bar is half a row wider than measured.
    return margin + 0.5 / len(is_content) if 0 < margin <= MAX_MARGIN and min(top, bottom) else 0.0


def _crop_margins(image: np.ndarray, margins: Margins) -> np.ndarray:
    height, width = image.shape[:2]
    left, top = round(margins[0] * width), round(margins[1] * height)
    return image[top : height - top, left : width - left]


def _resize_frame(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)


def _describe_frames_and_interiors(images: list[np.ndarray]) -> np.ndarray:
    interiors = [_crop_margins(image, INTERIOR_MARGINS) for image in images]
    return np.concatenate([_describe_frames(images), _describe_frames(interiors)])


def _describe_frames(images: list[np.ndarray]) -> np.ndarray:
    """Return descriptors that no rotation, reflection or change of contrast alters, without repeats.

    A reflection changes the signs of DCT terms, and a transposition swaps them. So a descriptor holds the
    greater and the lesser magnitude of each swapped pair. Square roots keep a few terms from dominating.
    """
    descriptors: list[np.ndarray] = []
    for image in images:
        terms = np.abs(dctn(_resize_frame(image, LUMA_SIDE).astype(np.float32), norm="ortho"))[
            :TERM_COUNT, :TERM_COUNT
        ]
        terms[0, 0] = 0
        if np.linalg.norm(terms) >= MIN_CONTRAST * LUMA_SIDE / 2:
            vector = np.sqrt(
                np.triu(np.maximum(terms, terms.T)) + np.tril(np.minimum(terms, terms.T), -1)
            ).ravel()
            vector /= np.linalg.norm(vector)
            if not descriptors or vector @ descriptors[-1] < MAX_REPEAT_SIMILARITY:
                descriptors.append(vector)
    return np.rint(np.reshape(descriptors, (-1, TERM_COUNT**2)) * 255).astype(np.uint8)


def _read_properties(video: Video, frame: VideoFrame, margins: Margins) -> VideoProperties:
    packets, info = video.packets, video.read_info()
    width, height = frame.size[::-1] if frame.orientation > 4 else frame.size
    metadata = {
        kind: value
        for kind, keys in _METADATA_KEYS.items()
        if (value := next(filter(None, map(video.metadata.get, keys)), None))
    }
    if other_count := len(video.container.streams) - 1 - info.audio_count - info.subtitle_count:
        metadata["other streams"] = str(other_count)  # such as a second angle, cover art or telemetry
    duration = max(packets.duration, video.frame_period)
    return VideoProperties(
        duration,
        info.duration,
        packets.is_truncated,
        (width * (1 - 2 * margins[0]), height * (1 - 2 * margins[1])),
        sum(time > -math.inf for time in packets.times) / duration,
        frame.bit_depth,
        info.codec,
        8 * sum(packets.sizes) / duration,
        info.audio_count,
        info.subtitle_count,
        metadata | ({"capture time": info.capture_time} if info.capture_time else {}),
    )


def compute_sequence(video: Video, duration: float, margins: Margins) -> Sequence:
    period = MIN_PERIOD * 2 ** max(0, math.ceil(math.log2(duration / MIN_PERIOD / MAX_SAMPLE_COUNT)))
    sums = np.zeros((max(1, round(duration / period)), LUMA_SIDE, LUMA_SIDE, 3), np.float32)
    weights, detail = np.zeros(len(sums), np.float32), np.zeros((DETAIL_SIDE, DETAIL_SIDE))
    width, height = (round(DETAIL_SIDE / 2 / (1 - 2 * margin)) * 2 for margin in margins)
    frames = decode_packets(video, video.iter_packets(video.stream))
    start = 0.0
    for _, frame, next_time in iter_with_next_time(frames, math.inf):
        end = min(next_time, len(sums) * period)
        if end <= start:
            continue
        pixels = _crop_margins(VideoFrame(video, frame).render_upright(width, height), margins)
        planes = cv2.cvtColor(_resize_frame(pixels, DETAIL_SIDE).astype(np.float32), cv2.COLOR_RGB2YCrCb)
        detail += (end - start) * planes[..., 0]
        reduced = _resize_frame(planes, LUMA_SIDE)
        for index in range(int(start / period), math.ceil(end / period)):
            weight = min(end, (index + 1) * period) - max(start, index * period)
            sums[index] += weight * reduced
            weights[index] += weight
        start = end
    if not weights.all():
        raise UnreadableImage(video.name, "damaged", "no frame can be decoded")
    sums /= weights[:, None, None, None]
    chroma = np.array([_resize_frame(sample, CHROMA_SIDE)[..., 1:] + 127.5 for sample in sums])
    arrays = sums[..., 0], chroma, detail / weights.sum()
    return Sequence(period, *(np.rint(array).clip(0, 255).astype(np.uint8) for array in arrays))


def pack_outline(outline: Outline) -> bytes:
    fields = outline.properties, outline.margins, outline.query_count
    return json.dumps(fields).encode() + b"\n" + outline.descriptors.tobytes()


def unpack_outline(data: bytes) -> Outline:
    properties, margins, query_count = parse_outline_header(data)
    rows = np.frombuffer(data.partition(b"\n")[2], np.uint8).reshape(-1, TERM_COUNT**2)
    return Outline(properties, margins, rows, query_count)


def pack_sequence(sequence: Sequence) -> bytes:
    """The differences between samples, modulo 256, compress far better than the samples."""
    buffer, changes = io.BytesIO(), np.diff(sequence.luma, axis=0, prepend=np.uint8(0))
    np.savez(buffer, sequence.period, changes, sequence.chroma, sequence.detail)
    return zstd.compress(buffer.getvalue())


def unpack_sequence(data: bytes) -> Sequence:
    period, changes, chroma, detail = np.load(io.BytesIO(zstd.decompress(data))).values()
    return Sequence(float(period), changes.cumsum(axis=0, dtype=np.uint8), chroma, detail)
