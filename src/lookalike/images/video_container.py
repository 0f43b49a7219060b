"""Open a video file safely, and read its header and packets. PyAV is imported on first use."""

import io
import math
import os
import re
import struct
from array import array
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from lookalike.errors import UnreadableImage
from lookalike.heartbeat import send_heartbeat
from lookalike.images.files import open_file
from lookalike.images.formats import MAX_FRAME_PIXELS, VIDEO_SUFFIXES
from lookalike.images.metadata import parse_timestamp

if TYPE_CHECKING:
    import av

type VideoSource = str | os.PathLike[str] | bytes

# The only demuxers that may run, with their formats' names. None is a playlist or follows references.
_DEMUXERS = {
    "mov": "MP4",
    "matroska": "MKV",
    "avi": "AVI",
    "asf": "WMV",
    "mpegts": "MTS",
    "mpeg": "MPG",
    "mpegvideo": "MPG",
    "flv": "FLV",
    "mxf": "MXF",
    "ogg": "OGV",
}
_OPEN_OPTIONS = {
    "format_whitelist": ",".join(_DEMUXERS),
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_FRAME_PIXELS),
}
_SIGNATURE = re.compile(
    rb"....(ftyp|moov|mdat|wide|free|skip|pnot)|\x1a\x45\xdf\xa3|RIFF....AVI |\x30\x26\xb2\x75"
    rb"|\0\0\x01[\xb3\xba]|(G.{187}){3}|(....G.{187}){3}|FLV\x01|\x06\x0e\x2b\x34|OggS",
    re.DOTALL,
)
# The EXIF orientation for the signs of a, b, c and d in a display matrix: x' = ax + cy, y' = bx + dy.
_ORIENTATIONS: dict[tuple[int, ...], int] = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
_MAX_PIXEL_ASPECT_RATIO = 4  # A more extreme one is a damaged header.
_HEADER_BYTES = 8192
# The file size in ASF's File Properties Object.
_ASF_FILE_SIZE = re.compile(rb"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{32}(.{8})", re.DOTALL)
_TRANSPORT_PACKET_SIZES = 188, 192  # bytes; the longer kind starts with a timestamp
_PES_HEADER = re.compile(rb"\0\0\x01[\xbd-\xef](..)", re.DOTALL)  # with the length of its packet
_MAX_PES_BYTES = 6 + 2**16
_BUFFER_BYTES = 2**18
_CAPTURE_TIME_KEYS = "com.apple.quicktime.creationdate", "date", "creation_time"  # local times first
_MIN_CAPTURE_YEAR = "1971"  # A device without a clock writes the epoch of 1904 or 1970.
_MAX_TIMESTAMP_STEP = 10.0  # seconds between MPEG packets, beyond which the clock was reset
_DURATION_TOLERANCE = 0.25  # seconds by which the packets of a complete file may end before its duration


class VideoInfo(NamedTuple):
    """The header fields of a video. `width` and `height` are those of the upright frame."""

    format: str  # "MP4", "MOV", "MKV", …
    width: int
    height: int
    duration: float  # seconds
    capture_time: str | None
    codec: str
    audio_count: int
    subtitle_count: int


class PacketTable(NamedTuple):
    """The packets of the video stream, in decoding order."""

    times: array[float]  # presentation times in seconds; -inf for those that an edit list hides
    sizes: array[int]
    keyframes: list[int]  # indices, from 0
    duration: float  # seconds to the end of the last frame
    is_truncated: bool


def is_video(source: object) -> bool:
    """Whether `source` is the path or the bytes of a video. The suffix decides only if no signature does."""
    from lookalike.images.decoders import has_image_signature

    header, suffix = source, ""
    if isinstance(source, str | os.PathLike):
        path = os.path.expanduser(os.fsdecode(source))
        header, suffix = b"", os.path.splitext(path)[1].lower()
        with suppress(UnreadableImage), open_file(path) as file:
            header = file.read(_HEADER_BYTES)
    if not isinstance(header, bytes) or has_image_signature(header):
        return False
    return suffix in VIDEO_SUFFIXES or bool(_SIGNATURE.match(header))


def read_video_info(source: VideoSource) -> VideoInfo:
    with open_video(source) as video:
        return video.read_info()


def parse_display_matrix(matrix: bytes | None) -> int:
    """Return the EXIF orientation that is closest to FFmpeg's display `matrix`."""
    if not matrix:
        return 1
    a, b, _, c, d = struct.unpack_from("=5i", matrix)
    terms = (a, 0, 0, d) if abs(a) >= abs(b) else (0, b, c, 0)
    return _ORIENTATIONS.get(tuple((term > 0) - (term < 0) for term in terms), 1)


@contextmanager
def open_video(source: VideoSource, name: str | None = None) -> Iterator[Video]:
    """Open a path or bytes. FFmpeg's errors, also within the block, raise `UnreadableImage`."""
    import av

    path = None if isinstance(source, bytes) else os.path.expanduser(os.fsdecode(source))
    name = name or path or "the video"
    with ExitStack() as stack:
        file = io.BytesIO(source) if isinstance(source, bytes) else stack.enter_context(open_file(str(path)))
        try:
            video = Video(file, name)
            stack.callback(video.close)
            yield video
        except MemoryError:
            raise UnreadableImage(name, "out of memory", is_permanent=False) from None
        except av.FFmpegError as error:
            raise UnreadableImage(name, "damaged", error.strerror or "") from None


class Video:
    """An open container and its main video stream. Times are in seconds from where a player starts."""

    container: av.container.InputContainer
    stream: av.VideoStream

    def __init__(self, file: io.FileIO | io.BytesIO, name: str) -> None:
        from av.video.reformatter import VideoReformatter

        self.name, self._file = name, file
        self._header = file.read(_HEADER_BYTES)
        self._file_size = file.seek(0, os.SEEK_END)
        if not self._file_size:
            raise UnreadableImage(name, "empty file")
        self._has_read_error = False
        self.reformatter, self.preview_reformatter = VideoReformatter(), VideoReformatter()  # cached scalers
        self._open_container()
        self._start_time = self._read_start_time()

    def _open_container(self) -> None:
        import av

        from lookalike.images.decoders.base import is_single_threaded

        self._file.seek(0)
        try:
            self.container = av.open(
                _UnnamedFile(self._file),
                "r",
                options=_OPEN_OPTIONS,
                buffer_size=_BUFFER_BYTES,
                io_open=_refuse_open,
            )
        except av.FFmpegError as error:
            if self._header[4:8] == b"ftyp" and b"moov" not in self._header:
                raise UnreadableImage(
                    self.name, "damaged", "no index of its frames, as when an MP4 file is truncated"
                ) from None
            if isinstance(error, MemoryError) or _SIGNATURE.match(self._header):
                raise
            raise UnreadableImage(self.name, "not a video") from None
        self._is_at_start = True
        self._demuxer = self.container.format.name.partition(",")[0]
        try:
            self.stream = self._select_stream()
        except UnreadableImage:
            self.close()
            raise
        self.stream.cctx.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        self.stream.cctx.thread_count = 1 if is_single_threaded() else 0
        self._pixel_aspect_ratio = float(
            self.stream.sample_aspect_ratio or self.stream.cctx.sample_aspect_ratio
        )
        self.frame_period = 1 / float(self.stream.guessed_rate or self.stream.average_rate or 25)

    def _select_stream(self) -> av.VideoStream:
        from av.stream import Disposition

        stills = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image
        streams = [stream for stream in self.container.streams.video if not stream.disposition & stills]
        if not streams:
            reason = "audio only" if self.container.streams.audio else "no video stream"
            raise UnreadableImage(self.name, reason)
        if not (streams := [stream for stream in streams if stream.cctx]):
            raise UnreadableImage(self.name, "unsupported codec")
        stream = max(streams, key=lambda s: (bool(s.disposition & Disposition.default), s.cctx.width > 0))
        if stream.cctx.width * stream.cctx.height > MAX_FRAME_PIXELS:
            limit = f"the limit is {MAX_FRAME_PIXELS // 10**6} megapixels a frame"
            raise UnreadableImage(self.name, "too many pixels", limit)
        return stream

    def _read_start_time(self) -> float:
        if self.container.start_time is not None:
            return self.container.start_time / 1e6
        first = next(self.iter_packets(self.stream), None)
        time = 0.0 if first is None else (first.pts or 0) * float(first.time_base)
        self.seek(0)
        return time

    def close(self) -> None:
        self.container.close()

    @property
    def format(self) -> str:
        if self._demuxer == "mov":
            brand = self._header[8:10] if self._header[4:8] == b"ftyp" else b"qt"
            return {b"qt": "MOV", b"3g": "3GP"}.get(brand, "MP4")
        is_webm = self._demuxer == "matroska" and b"webm" in self._header[:64]
        return "WEBM" if is_webm else _DEMUXERS[self._demuxer]

    @cached_property
    def metadata(self) -> dict[str, str]:
        return {key.lower(): value for key, value in (self.stream.metadata | self.container.metadata).items()}

    @property
    def capture_time(self) -> str | None:
        texts = (self.metadata.get(key, "").encode(errors="replace") for key in _CAPTURE_TIME_KEYS)
        return next((time for time in map(parse_timestamp, texts) if time and time > _MIN_CAPTURE_YEAR), None)

    def read_duration(self) -> float:
        """Return the duration in the header, or if it has none, that of the packets."""
        start_time = self._start_time if self._demuxer == "matroska" else 0  # It stores the end time.
        return max(0, (self.container.duration or 0) / 1e6 - start_time) or self.packets.duration

    def compute_display_size(self, width: int, height: int) -> tuple[int, int]:
        """Convert the size of a frame to square pixels."""
        ratio = self._pixel_aspect_ratio
        is_valid = 1 / _MAX_PIXEL_ASPECT_RATIO <= ratio <= _MAX_PIXEL_ASPECT_RATIO
        return math.ceil(width * ratio - 0.5) if is_valid else width, height

    def read_info(self) -> VideoInfo:
        from lookalike.images.geometry import orient_size

        decoder, streams = self.stream.cctx, self.container.streams
        stream_fields = decoder.codec.canonical_name, len(streams.audio), len(streams.subtitles)
        orientation = parse_display_matrix(decoder.coded_side_data.get("display_matrix"))
        width, height = orient_size(self.compute_display_size(decoder.width, decoder.height), orientation)
        return VideoInfo(self.format, width, height, self.read_duration(), self.capture_time, *stream_fields)

    def convert_timestamp(self, timestamp: int, stream: av.stream.Stream | None = None) -> float:
        """Convert a `timestamp` of `stream`, by default the video stream, to seconds."""
        return timestamp * float((stream or self.stream).time_base) - self._start_time

    def seek(self, time: float) -> None:
        """Go to the keyframe before `time`, or to the start. Without an index, it may end up later."""
        import av

        if time > 0:
            decoder = self.stream.cctx
            if self._is_at_start and decoder.name == "h264":
                decoder.skip_frame = "ALL"  # The first packet names the encoder, whose bugs FFmpeg emulates.
                with suppress(av.FFmpegError):
                    decoder.decode(next(self.iter_packets(self.stream), None))
                decoder.skip_frame = "DEFAULT"
            self._is_at_start = False
            with suppress(av.FFmpegError):
                timestamp = math.floor((time + self._start_time) / float(self.stream.time_base))
                return self.container.seek(timestamp, stream=self.stream)
        if not self._is_at_start:  # Seeking to 0 would skip the first packets of some formats.
            self.close()
            self._open_container()

    def iter_packets(self, *streams: av.stream.Stream) -> Iterator[av.Packet[Any]]:
        """Yield the packets of `streams` with data, up to the end or to one that cannot be parsed."""
        import av

        self._is_at_start = False
        clocks: dict[int, tuple[int, int]] = {}  # by stream: the expected timestamp, and the offset to add
        may_reset_clock = self._demuxer in ("mpegts", "mpeg")  # as where recordings were concatenated
        try:
            for packet in self.container.demux(*streams):
                send_heartbeat()
                if not packet.size:
                    continue
                if may_reset_clock and packet.dts is not None and packet.pts is not None:
                    expected, offset = clocks.get(packet.stream_index, (packet.dts, 0))
                    step = (packet.dts + offset - expected) * float(packet.time_base)
                    if not -_DURATION_TOLERANCE < step < _MAX_TIMESTAMP_STEP:
                        offset = expected - packet.dts
                    packet.dts, packet.pts = packet.dts + offset, packet.pts + offset
                    clocks[packet.stream_index] = packet.dts + (packet.duration or 0), offset
                yield packet
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            self._has_read_error = True

    @cached_property
    def packets(self) -> PacketTable:
        """Demultiplex the whole file, without decoding it."""
        self.seek(0)
        times, sizes, keyframes = array("d"), array("q"), [0]
        time, video_end, file_end, max_step = -self.frame_period, 0.0, 0.0, 0.0
        stream_index, is_last_corrupt = self.stream.index, False
        for packet in self.iter_packets():
            timestamp = packet.dts if packet.pts is None else packet.pts
            time_base, is_last_corrupt = float(packet.time_base), packet.is_corrupt
            file_end = max(file_end, ((timestamp or 0) + (packet.duration or 0)) * time_base)
            if packet.stream_index == stream_index:
                time = time + self.frame_period if timestamp is None else self.convert_timestamp(timestamp)
                if times and packet.is_keyframe:
                    keyframes.append(len(times))
                times.append(-math.inf if packet.is_discard else time)
                sizes.append(packet.size)
                if not packet.is_discard:
                    max_step = max(max_step, time - video_end)
                    video_end = max(
                        video_end, time + ((packet.duration or 0) * time_base or self.frame_period)
                    )
        tolerance = _DURATION_TOLERANCE + max_step  # The last frame's duration is often not stored.
        is_truncated = is_last_corrupt or self._has_read_error or self._declares_more(file_end + tolerance)
        return PacketTable(times, sizes, keyframes, video_end, is_truncated)

    def _declares_more(self, end_time: float) -> bool:
        """Whether the header declares data beyond the end of the file, or after `end_time`."""
        if self._demuxer == "asf" and (match := _ASF_FILE_SIZE.search(self._header)):
            return int.from_bytes(match[1], "little") > self._file_size
        if self._demuxer == "avi":  # For these two, FFmpeg shortens the duration of a truncated file.
            return int.from_bytes(self._header[4:8], "little") > self._file_size
        if self._demuxer == "mov":
            last_entries = (s.index_entries[-1] for s in self.container.streams if len(s.index_entries))
            return any(entry.pos + entry.size > self._file_size for entry in last_entries)
        if self._demuxer == "mpegts":  # It has no duration, but a truncation seldom falls between packets.
            sizes = (
                size for size in _TRANSPORT_PACKET_SIZES if self._header[size - 188 :: size][:3] == b"GGG"
            )
            return self._file_size % next(sizes, 1) > 0
        if self._demuxer == "mpeg":
            tail = self._read_tail(_MAX_PES_BYTES)
            ends = [match.end() + int.from_bytes(match[1]) for match in _PES_HEADER.finditer(tail)]
            return bool(ends) and ends[-1] > len(tail)
        is_declared = self.container.duration_estimation_method == "stream"
        return is_declared and (self.container.duration or 0) / 1e6 > end_time

    def _read_tail(self, size: int) -> bytes:
        """Read the last `size` bytes, and restore the position, on which FFmpeg relies."""
        position = self._file.tell()
        self._file.seek(max(0, self._file_size - size))
        tail = self._file.read(size)
        self._file.seek(position)
        return tail


class _UnnamedFile:
    """Hides the file's name from FFmpeg, which would take it for a URL and choose a demuxer by its suffix."""

    def __init__(self, file: io.FileIO | io.BytesIO) -> None:
        self.read, self.tell, self._file = file.read, file.tell, file

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError, ValueError, OverflowError:  # A damaged header has an invalid offset.
            return -1


def _refuse_open(url: str, flags: int, options: dict[str, str]) -> NoReturn:
    raise UnreadableImage(url, "refers to another file")
