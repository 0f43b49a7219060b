"""Pictures that are decoded in worker processes, so that a decoder's crash cannot end the caller."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from lookalike.errors import FileUnavailable, UnreadableImage
from lookalike.images.files import compute_content_hash, open_file, read_file
from lookalike.images.picture import ImageInfo, Picture, Pixels, Region
from lookalike.images.thumbnails import encode_jpeg_thumbnail
from lookalike.images.video_container import is_video
from lookalike.images.video_frames import iter_video_items, open_picture
from lookalike.search.examples import MAX_QUERY_FRAMES, DescribedExample
from lookalike.search.prepared_search import Search
from lookalike.store.entries import Entry, is_unchanged_on_disk
from lookalike.workers.request_scheduler import RequestScheduler

PREFETCH_SIZE = 192  # pixels: the size that the default method requests


class RemotePicture(Picture):
    """An indexed file, or a file's bytes. A method gets the same pixels from it as from a `Picture`.

    For a video it is the frame at `time` seconds, by default the first.
    """

    def __init__(
        self,
        decoders: RequestScheduler,
        source: Entry | bytes,
        name: str = "",
        region: Region | None = None,
        time: float | None = None,
    ) -> None:
        self._decoders, self._source = decoders, source
        self.name = str(source.path) if isinstance(source, Entry) else name
        self.file_size = source.size if isinstance(source, Entry) else len(source)
        self._open = partial(_open_picture, source, self.name, region, time)
        self._pixel_cache: dict[tuple[object, ...], Pixels] = {}

    @cached_property
    def facts(self) -> ImageInfo:  # type: ignore[override]
        """Reading this decodes the image, and so raises if it is corrupt."""
        self.pixels(PREFETCH_SIZE)
        return self.facts

    @property
    def memory_bytes(self) -> int:
        """The size of the file and of the cached pixels."""
        return self.file_size + sum(pixels.nbytes for pixels in [*self._pixel_cache.values()])

    @cached_property
    def size(self) -> tuple[int, int]:  # type: ignore[override]
        self.pixels(PREFETCH_SIZE)
        return self.size

    def pixels(self, size: int, square: bool = False) -> Pixels:
        return self._render_remotely(Picture.pixels, size, square)

    def render_unmanaged(self, size: int, decode_size: int) -> Pixels:
        return self._render_remotely(Picture.render_unmanaged, size, decode_size)

    def _render_remotely(self, render: Callable[..., Pixels], *arguments: int) -> Pixels:
        if (key := (render, *arguments)) not in self._pixel_cache:
            task = partial(_render_pixels, self._open, render, *arguments)
            self.facts, self.size, self._pixel_cache[key] = self._decoders.run_task(task, self.name)
        return self._pixel_cache[key]

    def encode_thumbnail(self, size: int, time: float | None = None) -> bytes:
        """Encode the picture, or the frame of a video at `time` seconds."""
        open_source = partial(_open_picture, self._source, self.name, None, time)
        return self._decoders.run_task(partial(_encode_thumbnail, open_source, size), self.name)

    def open_frames(self, region: Region | None) -> list[tuple[float | None, Picture]]:
        """Return the picture, or frames from the whole length of a video, each with its time."""
        source = self._source
        if not (is_video(source) if isinstance(source, bytes) else source.duration is not None):
            return [(None, RemotePicture(self._decoders, source, self.name, region) if region else self)]
        times = self._decoders.run_task(partial(_choose_frame_times, source, self.name), self.name)
        return [(time, RemotePicture(self._decoders, source, self.name, region, time)) for time in times]

    def describe(self, search: Search, region: Region | None) -> DescribedExample:
        """Like `Search.describe_example`, but decode in a worker."""
        return search.describe_example(self._source, region, self.open_frames)


def open_verified(source: Entry | bytes) -> bytes | Path:
    """Return the bytes of a still, or the path of a video. Raise `FileUnavailable` if the file has changed.

    A video is too large to hash for each request, so its size and modification time stand for its hash.
    """
    if isinstance(source, bytes):
        return source
    try:
        if source.duration is None:
            if compute_content_hash(data := read_file(source.path)) == source.hash:
                return data
        else:
            with open_file(str(source.path)):
                if is_unchanged_on_disk(source):
                    return source.path
    except UnreadableImage as error:
        raise FileUnavailable(str(error)) from None
    raise FileUnavailable(f"{source.path} has changed since it was indexed")


# These functions run in the workers.


def _open_picture(source: Entry | bytes, name: str, region: Region | None, time: float | None) -> Picture:
    return open_picture(open_verified(source), time, region, name)


def _choose_frame_times(source: Entry | bytes, name: str) -> list[float]:
    return [time for time, _ in iter_video_items(open_verified(source), MAX_QUERY_FRAMES, name=name)]


def _encode_thumbnail(open_source: Callable[[], Picture], size: int) -> bytes:
    return encode_jpeg_thumbnail(open_source(), size)


def _render_pixels(
    open_source: Callable[[], Picture], render: Callable[..., Pixels], *arguments: int
) -> tuple[ImageInfo, tuple[int, int], Pixels]:
    picture = open_source()
    return picture.facts, picture.size, render(picture, *arguments)
