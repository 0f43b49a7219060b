"""Write videos, and edited copies of them, for the benchmark and the tests. It does not use lookalike."""

import io
from fractions import Fraction

import av
import cv2
import numpy as np

AUDIO_RATE = 44_100
_CODEC_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "23"},
    "libx265": {
        "preset": "ultrafast",
        "crf": "28",
        "x265-params": "log-level=none:pools=none:frame-threads=1",
    },
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "36", "b": "0"},
}


def write_video(
    path,
    frames,
    rate=25,
    codec="libx264",
    *,
    options=None,
    times=None,
    sounds=(),
    audio_codec="aac",
    muxer_options=None,
    configure=None,
):
    """Encode RGB `frames`, shown at `times` or at a constant `rate`, with mono `sounds` at `AUDIO_RATE`.

    `configure(container, stream)` may set further fields before anything is written.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", container_options=muxer_options) as container:
        rate = Fraction(rate).limit_denominator(1001)
        stream = container.add_stream(codec, rate, _CODEC_OPTIONS.get(codec, {"b": "600k"}) | (options or {}))
        stream.cctx.pix_fmt, stream.cctx.thread_count = "yuv420p", 1
        stream.cctx.time_base = time_base = 1 / rate if times is None else Fraction(1, 1000)
        audio_streams = [container.add_stream(audio_codec, AUDIO_RATE, layout="mono") for _ in sounds]
        for index, pixels in enumerate(frames):
            if not index:
                stream.cctx.height, stream.cctx.width = pixels.shape[:2]
                if configure:
                    configure(container, stream)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = index if times is None else round(times[index] * 1000), time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        for audio_stream, sound in zip(audio_streams, sounds, strict=True):
            encode_sound(container, audio_stream, sound)
    return path


def encode_sound(container, stream, sound):
    frame = av.AudioFrame.from_ndarray(sound.astype(np.float32)[None], "flt", "mono")
    frame.sample_rate, frame.pts = AUDIO_RATE, 0
    container.mux([*stream.encode(frame), *stream.encode()])


def read_video(path, max_side=480):
    """Return the RGB frames, reduced to even sides of at most `max_side`, their rate, and the sounds."""
    with av.open(path) as container:
        stream = container.streams.video[0]
        scale = min(1, max_side / max(stream.cctx.width, stream.cctx.height))
        width, height = (round(side * scale / 2) * 2 for side in (stream.cctx.width, stream.cctx.height))
        start_time = (container.start_time or 0) / 1e6
        timed = [
            (
                frame.time - start_time,
                frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="AREA"),
            )
            for frame in container.decode(stream)
        ]
        times, frames = map(list, zip(*timed, strict=True))
    with av.open(path) as container:
        resampler = av.AudioResampler("flt", "mono", AUDIO_RATE)
        decoded = container.decode(audio=0) if container.streams.audio else ()
        parts = [part.to_ndarray()[0] for frame in decoded for part in resampler.resample(frame)]
    rate = round((len(times) - 1) / (times[-1] - times[0]), 2)
    shown = np.searchsorted(times, times[0] + (np.arange(len(times)) + 0.25) / rate, "right") - 1
    return [frames[index] for index in shown], rate, [np.concatenate(parts)] if parts else []


def remux_video(source, target, repeat_count=1, muxer_options=None):
    """Copy the packets of the video stream to another container, `repeat_count` times in succession."""
    data, offset = source.read_bytes(), 0
    with av.open(target, "w", container_options=muxer_options) as output:
        for index in range(repeat_count):
            with av.open(io.BytesIO(data), "r") as container:
                stream = container.streams.video[0]
                if not index:
                    output_stream = output.add_stream_from_template(stream)
                for packet in container.demux(stream):
                    if packet.size:
                        packet.pts += offset
                        packet.dts = None if packet.dts is None else packet.dts + offset
                        packet.stream = output_stream
                        output.mux(packet)
                offset += stream.duration or 0
    return target


def resize_frame(frame, scale):
    size = [max(2, round(side * scale / 2) * 2) for side in frame.shape[1::-1]]
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def add_bars(frame, vertical=0.0, horizontal=0.0):
    """Add black bars, each a fraction of the height or the width."""
    top, left = round(vertical * frame.shape[0]), round(horizontal * frame.shape[1])
    return cv2.copyMakeBorder(frame, top, top, left, left, cv2.BORDER_CONSTANT)


def add_watermark(frame, opacity=1.0, scale=1.0):
    height, width = frame.shape[:2]
    marked, font_scale = frame.copy(), scale * width / 500
    cv2.rectangle(
        marked,
        (width // 20, height // 20),
        (width // 20 + round(150 * font_scale), height // 20 + round(40 * font_scale)),
        (20, 20, 90),
        -1,
    )
    cv2.putText(
        marked,
        "CLIPS.TV",
        (width // 16, height // 20 + round(30 * font_scale)),
        cv2.FONT_HERSHEY_SIMPLEX,
        font_scale,
        (255,) * 3,
        2,
    )
    return cv2.addWeighted(marked, opacity, frame, 1 - opacity, 0)


def convert_to_gray(frame):
    return cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def _keep_frame(frame):
    return frame


EDITS = {  # a file name, a function of a frame, and arguments of `write_edit`
    "recompressed.mp4": (_keep_frame, {"options": {"crf": "33"}}),
    "hevc.mkv": (_keep_frame, {"codec": "libx265"}),
    "vp9.webm": (_keep_frame, {"codec": "libvpx-vp9", "sounds": ()}),
    "mpeg4.avi": (_keep_frame, {"codec": "mpeg4", "audio_codec": "mp2"}),
    "resized.mp4": (lambda frame: resize_frame(frame, 0.5), {}),
    "half_rate.mp4": (_keep_frame, {"step": 2}),
    "rotated.mp4": (np.rot90, {}),
    "mirrored.mp4": (np.fliplr, {}),
    "letterboxed.mp4": (lambda frame: add_bars(frame, vertical=0.17), {}),
    "pillarboxed.mp4": (lambda frame: add_bars(resize_frame(frame, 0.6), horizontal=0.5), {}),
    "watermarked.mp4": (add_watermark, {}),
    "faint_watermark.mp4": (lambda frame: add_watermark(frame, 0.4, 0.5), {}),
    "gray.mp4": (convert_to_gray, {}),
    "brightened.mp4": (lambda frame: cv2.convertScaleAbs(frame, alpha=1.1, beta=10), {}),
    "trimmed.mp4": (_keep_frame, {"part": (0.13, 0.9)}),
    "clip.mp4": (_keep_frame, {"part": (0.41, 0.77)}),
    "combined.mp4": (
        lambda frame: add_bars(add_watermark(resize_frame(frame, 0.7)), 0.1),
        {"part": (0.2, 1)},
    ),
}


def write_edit(path, video, edit_frame=_keep_frame, part=(0, 1), step=1, **arguments):
    """Write the `part` of a result of `read_video`, in fractions, with every frame of `step` edited."""
    frames, rate, sounds = video
    start, stop = (round(fraction * len(frames)) for fraction in part)
    sounds = [sound[round(start / rate * AUDIO_RATE) : round(stop / rate * AUDIO_RATE)] for sound in sounds]
    return write_video(
        path, map(edit_frame, frames[start:stop:step]), rate / step, **{"sounds": sounds} | arguments
    )
