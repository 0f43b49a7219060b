"""Compare the audio and subtitle streams of two videos by their content, in bounded memory."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import xxhash
from scipy.fft import irfft, rfft

from lookalike.images.video_container import Video, open_video

SAMPLE_RATE = 8000  # Hz. Below half of it, every audio codec preserves the waveform.
BLOCK_LENGTH = SAMPLE_RATE  # samples that are compared at once
MAX_LAG = SAMPLE_RATE // 2  # samples by which a codec's delay or an inexact time offset may shift them
MIN_CORRELATION = 0.8  # of a block that is the same sound
MIN_LEVEL, MIN_RELATIVE_LEVEL = 3e-4, 0.03  # RMS of an audible block: of full scale, and of the loudest yet
MAX_MISMATCH = 0.02  # the fraction of the audible blocks that may differ
MAX_MISMATCH_COUNT = 20  # however long the video is
CUE_MARGIN = 0.5  # seconds from either end of the kept video, within which it need not have a subtitle


def list_missing_streams(
    path: str | os.PathLike[str], kept_path: str | os.PathLike[str], time_offset: float = 0.0
) -> list[str]:
    """Name the audio and subtitle streams of `path` that `kept_path` lacks, such as "audio (eng)".

    Only the time that both videos cover is compared: a time in `path` plus `time_offset` is that in
    `kept_path`. A stream that cannot be decoded counts as missing, unless its packets are identical.
    """
    with open_video(path) as video, open_video(kept_path) as kept:
        missing = []
        for kind, label, contains in (
            ("audio", "audio", _contains_audio),
            ("subtitles", "subtitles", _contains_cues),
        ):
            unmatched = list(range(len(getattr(kept.container.streams, kind))))
            languages = [stream.language for stream in getattr(video.container.streams, kind)]
            for index, language in enumerate(languages):
                match = next((i for i in unmatched if contains(video, index, kept, i, time_offset)), None)
                if match is None:
                    missing.append(f"{label} ({language})" if language and language != "und" else label)
                else:
                    unmatched.remove(match)
        return missing


def _rewind_stream(video: Video, kind: str, index: int) -> Any:
    video.seek(0)  # It reopens the container, which invalidates its streams.
    return getattr(video.container.streams, kind)[index]


def _hash_audio_packets(video: Video, index: int) -> bytes:
    hasher = xxhash.xxh3_128()
    for packet in video.iter_packets(_rewind_stream(video, "audio", index)):
        hasher.update(bytes(packet))
    return hasher.digest()


def _contains_audio(video: Video, index: int, kept: Video, kept_index: int, time_offset: float) -> bool:
    if not (video.container.streams.audio[index].cctx and kept.container.streams.audio[kept_index].cctx):
        return _hash_audio_packets(video, index) == _hash_audio_packets(kept, kept_index)
    kept_duration = kept.read_duration()
    blocks = _iter_blocks(video, index, round(time_offset * SAMPLE_RATE))
    kept_blocks, silence = _iter_blocks(kept, kept_index, 0), np.zeros(BLOCK_LENGTH, np.float32)
    context = np.concatenate([silence, silence, next(kept_blocks, silence)])
    max_level, audible_count, mismatch_count, block_count = 0.0, 0, 0, 0
    for block_count, block in enumerate(blocks, 1):
        context = np.concatenate([context[BLOCK_LENGTH:], next(kept_blocks, silence)])
        remaining_count = round(kept_duration * SAMPLE_RATE) - (block_count - 1) * BLOCK_LENGTH
        if remaining_count < MAX_LAG // 2 and block_count > 1:
            break
        block = block[:remaining_count]
        level = float(np.linalg.norm(block)) / BLOCK_LENGTH**0.5
        if level > max(MIN_LEVEL, MIN_RELATIVE_LEVEL * (max_level := max(max_level, level))):
            audible_count += 1
            correlation = _find_max_correlation(
                block, context[BLOCK_LENGTH - MAX_LAG : 2 * BLOCK_LENGTH + MAX_LAG]
            )
            mismatch_count += correlation < MIN_CORRELATION
            if mismatch_count > MAX_MISMATCH_COUNT:
                return False
    if not block_count:
        return _hash_audio_packets(video, index) == _hash_audio_packets(kept, kept_index)
    return mismatch_count <= MAX_MISMATCH * audible_count


def _iter_blocks(video: Video, index: int, delay: int) -> Iterator[np.ndarray]:
    """Yield mono blocks from time 0, with the sound delayed by `delay` samples. The last is padded."""
    pending, position = np.zeros(0, np.float32), 0  # the samples that are not yet yielded; where they end
    for time, samples in _iter_samples(video, index):
        gap = 0 if time is None else round(time * SAMPLE_RATE) + delay - position
        if not position or abs(gap) > MAX_LAG // 2:  # A smaller one is the jitter of timestamps.
            samples = samples[max(0, -gap) :]
            for _ in range(max(0, gap) // BLOCK_LENGTH):
                yield np.pad(pending, (0, BLOCK_LENGTH - len(pending)))
                pending = np.zeros(len(pending), np.float32)
            pending = np.pad(pending, (0, max(0, gap) % BLOCK_LENGTH))
            position += max(0, gap)
        pending, position = np.concatenate([pending, samples]), position + len(samples)
        while len(pending) >= BLOCK_LENGTH:
            yield pending[:BLOCK_LENGTH]
            pending = pending[BLOCK_LENGTH:]
    if len(pending):
        yield np.pad(pending, (0, BLOCK_LENGTH - len(pending)))


def _iter_samples(video: Video, index: int) -> Iterator[tuple[float | None, np.ndarray]]:
    """Yield the time and the mono samples of each frame of an audio stream, skipping damaged ones."""
    import av

    stream, layout = _rewind_stream(video, "audio", index), None
    for packet in video.iter_packets(stream):
        with suppress(av.FFmpegError):
            for frame in packet.decode():
                if layout != (layout := (frame.format.name, frame.layout.name, frame.sample_rate)):
                    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
                time = None if frame.pts is None else video.convert_timestamp(frame.pts, stream)
                for resampled in resampler.resample(frame):
                    yield time, resampled.to_ndarray()[0]


def _find_max_correlation(block: np.ndarray, context: np.ndarray) -> float:
    """Return the highest normalized correlation of the non-zero part of `block` with a part of `context`."""
    block = np.trim_zeros(block).astype(np.float64)
    products = irfft(rfft(context) * rfft(block, len(context)).conj(), len(context))
    cumulative = np.concatenate([[0], np.cumsum(context.astype(np.float64) ** 2)])
    energies = (cumulative[len(block) :] - cumulative[: -len(block)]).clip(len(block) * (MIN_LEVEL / 4) ** 2)
    return float((products[: len(energies)] / np.sqrt(energies * (block @ block))).max())


def _contains_cues(video: Video, index: int, kept: Video, kept_index: int, time_offset: float) -> bool:
    start, end = (
        -time_offset + CUE_MARGIN * (time_offset < 0),
        kept.read_duration() - time_offset - CUE_MARGIN,
    )
    kept_cues = {cue for _, cue in _iter_cues(kept, kept_index)}
    return all(cue in kept_cues for time, cue in _iter_cues(video, index) if start <= time <= end)


def _iter_cues(video: Video, index: int) -> Iterator[tuple[float, int]]:
    """Yield the time and a hash of each subtitle: of its words in any format, or else of its packet."""
    import av

    stream = _rewind_stream(video, "subtitles", index)
    for packet in video.iter_packets(stream):
        content = bytes(packet)
        if stream.cctx and stream.cctx.codec.text_sub:
            with suppress(av.FFmpegError):
                content = b" ".join(word for cue in packet.decode() for word in cue.dialogue.split())
        if content:
            yield max(0, video.convert_timestamp(packet.pts or 0, stream)), xxhash.xxh3_64_intdigest(content)
