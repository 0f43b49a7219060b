"""A worker's task: read a file once, hash it, and extract its descriptors. It never opens the catalogue."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from lookalike.errors import LookalikeError, UnreadableImage
from lookalike.images.files import compute_content_hash, hash_file, read_file
from lookalike.images.find import PathLike, has_video_suffix, read_stat_signature
from lookalike.images.formats import DECODER_VERSION, LIVE_PHOTO_REASON
from lookalike.images.live_photos import is_live_photo_video
from lookalike.images.sidecar_times import SidecarTimes, read_sidecar_times
from lookalike.images.video_container import is_video, open_video
from lookalike.progress import Progress, ignore_progress
from lookalike.workers.batch_scheduler import BatchScheduler, Crash

if TYPE_CHECKING:
    import numpy as np

    from lookalike.features.extractor import Extractor
    from lookalike.images.picture import ImageInfo, Picture
    from lookalike.store.contents import KnownContents

# Approximate decoding rates, by suffix. They only determine the size of batches.
_DEFAULT_BYTES_PER_MILLISECOND = 100_000
_SLOW_SUFFIXES = b".heic", b".heif", b".hif", b".avif", b".jxl", b".jp2", b".j2k"
_BYTES_PER_MILLISECOND = dict.fromkeys(_SLOW_SUFFIXES, 5_000) | {b".webp": 15_000}
_MIN_VIDEO_MILLISECONDS = 250  # Each video gets a batch of its own.


class ExtractionJob(NamedTuple):
    path: bytes
    size: int
    known_contents: KnownContents
    sidecar_paths: Sequence[bytes] = ()
    has_still: bool = False  # whether a still image beside the file has its stem


class ExtractionResult(NamedTuple):
    hash: bytes
    size: int
    image_info: ImageInfo | None  # None if the image did not have to be opened
    descriptors: dict[int, list[bytes]]  # by the method's index: the packed descriptor of each item
    sidecar_times: SidecarTimes = (None, None)
    min_decoder_version: int = 1
    item_times: Sequence[float | None] = (None,)
    is_truncated: bool = False  # whether a video ends before its header says


type ExtractionOutcome = ExtractionResult | UnreadableImage


def extract_batch(
    methods: Sequence[Extractor], required_versions: Sequence[str], jobs: list[ExtractionJob]
) -> list[ExtractionOutcome]:
    """`required_versions` is for another machine, where `methods` are unprepared and may differ."""
    for method, version in zip(methods, required_versions, strict=False):
        method.prepare()
        if method.extractor_version != version:
            raise LookalikeError(f"a worker has another version or other weights of method {method.name}")
    outcomes: list[ExtractionOutcome] = []
    for job in jobs:
        name = os.fsdecode(job.path)
        try:
            outcomes.append(_extract_file(methods, job))
        except UnreadableImage as error:  # A new error has no traceback, which would keep the pixels alive.
            outcomes.append(UnreadableImage(name, error.reason, error.detail, error.is_permanent))
        except LookalikeError:
            raise
        except Exception as error:  # One malformed image must not stop the run.
            detail = f"{type(error).__name__}: {error}"
            outcomes.append(UnreadableImage(name, "could not be described", detail, is_permanent=False))
    return outcomes


def _extract_file(methods: Sequence[Extractor], job: ExtractionJob) -> ExtractionResult:
    """A file that was probably moved or touched is hashed as a stream, and read only if that fails."""
    from lookalike.images.picture import Picture

    name, sidecar_times = os.fsdecode(job.path), read_sidecar_times(job.sidecar_paths)
    if has_video_suffix(job.path) and is_video(name):
        return _extract_video(methods, job)._replace(sidecar_times=sidecar_times)
    complete_hashes = _get_complete_hashes(job)
    if any(complete_hashes.values()) and (digest := hash_file(job.path)) in complete_hashes:
        return ExtractionResult(digest, job.size, None, {}, sidecar_times)
    data = read_file(job.path)
    if (digest := compute_content_hash(data)) in complete_hashes:
        return ExtractionResult(digest, len(data), None, {}, sidecar_times)
    picture = Picture(data, name=name)
    _, descriptors, times = _describe_items(methods, job, digest, iter_items(picture))
    info, min_version = picture.facts, picture.min_decoder_version
    return ExtractionResult(digest, len(data), info, descriptors, sidecar_times, min_version, times)


def iter_items(picture: Picture) -> Iterator[tuple[float | None, Picture]]:
    """Yield the time and the image of each item of a still image, which has one."""
    yield None, picture


def _extract_video(methods: Sequence[Extractor], job: ExtractionJob) -> ExtractionResult:
    """The file is streamed, so its size has no limit."""
    from lookalike.images import video_frames

    signature = read_stat_signature(job.path)
    with open_video(name := os.fsdecode(job.path)) as video:
        if job.has_still and is_live_photo_video(video):
            raise UnreadableImage(name, LIVE_PHOTO_REASON)
        if (digest := hash_file(job.path)) in _get_complete_hashes(job):
            return ExtractionResult(digest, signature[1], None, {})
        info, descriptors, times = _describe_items(methods, job, digest, video_frames.iter_items(video))
        is_truncated = video.packets.is_truncated
    if read_stat_signature(job.path)[1:3] != signature[1:3]:  # The frames may not be those that were hashed.
        raise UnreadableImage(name, "changed while being read", is_permanent=False)
    return ExtractionResult(
        digest, signature[1], info, descriptors, item_times=times, is_truncated=is_truncated
    )


def _get_complete_hashes(job: ExtractionJob) -> dict[bytes, bool]:
    """Return the hashes of the known contents that need no work, and whether the file probably has each."""
    return {
        digest: is_probable
        for digest, (version, missing, is_probable) in job.known_contents.items()
        if version >= DECODER_VERSION and not missing
    }


def _describe_items(
    methods: Sequence[Extractor],
    job: ExtractionJob,
    digest: bytes,
    items: Iterable[tuple[float | None, Picture]],
) -> tuple[ImageInfo | None, dict[int, list[bytes]], list[float | None]]:
    """Return the first item's header fields, the descriptors that the content lacks, and the items' times."""
    stored_version, missing_indices, _ = job.known_contents.get(digest, (0, [], False))
    info, times = None, []
    descriptors: dict[int, list[bytes]] = {}
    for time, picture in items:
        info = info or picture.facts
        times.append(time)
        is_outdated = stored_version < picture.min_decoder_version  # It is new, or was decoded wrongly.
        for i in range(len(methods)) if is_outdated else missing_indices:
            descriptors.setdefault(i, []).append(methods[i].pack(methods[i].describe(picture)))
    return info, descriptors, times


def _check_worker_file_access(job: ExtractionJob, outcome: ExtractionOutcome) -> None:
    """Raise if a remote worker cannot read a file that this machine can, so that it is not skipped."""
    if isinstance(outcome, ExtractionResult):
        cause = "it sees another file there" if outcome.size != job.size else None
    else:
        cause = outcome.reason if outcome.reason in ("not found", "broken link", "unreadable") else None
    if cause:
        try:
            hash_file(job.path)
        except UnreadableImage:
            return
        if read_stat_signature(job.path)[1] == job.size:
            raise LookalikeError(
                f"a worker cannot read {os.fsdecode(job.path)} ({cause});"
                " every worker must see the files at the same paths as this machine"
            )


def run_extraction_jobs(
    jobs: Iterator[ExtractionJob], methods: Sequence[Extractor], workers: BatchScheduler
) -> Generator[ExtractionOutcome]:
    """Yield the outcome of each job, in order. The caller has prepared `methods`."""
    milliseconds_per_file = 0.3 + sum(method.milliseconds_per_image for method in methods)

    def estimate_milliseconds(job: ExtractionJob) -> float:
        if has_video_suffix(job.path):
            return _MIN_VIDEO_MILLISECONDS + job.size / _DEFAULT_BYTES_PER_MILLISECOND
        suffix = job.path[job.path.rfind(b".") :].lower()
        rate = _BYTES_PER_MILLISECOND.get(suffix, _DEFAULT_BYTES_PER_MILLISECOND)
        return milliseconds_per_file + job.size / rate

    versions = [method.extractor_version for method in methods] if workers.is_remote else []
    megabytes = sum(method.model_megabytes for method in methods)
    work = partial(extract_batch, methods, versions)
    for job, outcome in workers.map(work, jobs, estimate_milliseconds, megabytes):
        if isinstance(outcome, Crash):  # Low memory or a slow disk may be the cause, so the next run retries.
            outcome = UnreadableImage(os.fsdecode(job.path), outcome.reason, is_permanent=False)
        elif workers.is_remote:
            _check_worker_file_access(job, outcome)
        yield outcome


def describe_files[P: PathLike](
    paths: Sequence[P],
    methods: Sequence[Extractor],
    workers: BatchScheduler,
    progress: Progress | None = None,
) -> Iterator[tuple[P, list[np.ndarray] | UnreadableImage]]:
    """Yield each path with its first item's descriptor for each method, or its error. It needs no index."""
    for method in methods:
        method.prepare()
    absolute_paths = (os.fsencode(os.path.abspath(os.path.expanduser(os.fsdecode(path)))) for path in paths)
    jobs = (
        ExtractionJob(path, os.path.getsize(path) if os.path.isfile(path) else 0, {})
        for path in absolute_paths
    )
    for i, outcome in enumerate(run_extraction_jobs(jobs, methods, workers)):
        (progress or ignore_progress)("Describing", i + 1, len(paths))
        if isinstance(outcome, UnreadableImage):
            yield paths[i], outcome
        else:
            yield paths[i], [method.unpack(outcome.descriptors[j][0]) for j, method in enumerate(methods)]
