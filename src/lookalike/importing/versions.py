"""Find and compare the library's other versions of source images. As little as possible is decoded.

A version has the source's capture time or none. If the library has no such image, nothing is decoded.
Otherwise a camera's JPEG is decoded only if one has its capture time, or resembles its EXIF thumbnail.
"""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lookalike.cleanup.companions import is_media
from lookalike.cleanup.comparison import Task, compare_images, run_within_budget
from lookalike.duplicates.directories.listing import ListedFile
from lookalike.images.files import compute_content_hash, read_file
from lookalike.importing.headers import is_processed_image, read_header
from lookalike.importing.plans import Status
from lookalike.importing.prefetching import read_in_background
from lookalike.indexing.indexer import Indexer
from lookalike.methods import get_extractor
from lookalike.progress import Progress
from lookalike.store.descriptors import find_method
from lookalike.store.directories import resolve_directories
from lookalike.store.duplicates import load_descriptors
from lookalike.store.entries import Entry, find_entry_by_path
from lookalike.store.file_signatures import IndexedFile, iter_indexed_files

if TYPE_CHECKING:
    import numpy as np

METHOD = "fingerprint"
BATCH_SIZE = 4096  # fingerprints read at once
_PRECEDENCE = ("present", "better", "new")


class Version(NamedTuple):
    """The status of a source image, given the library's file at `path`."""

    status: Status
    path: Path
    reason: str


def find_versions(
    indexer: Indexer,
    capture_times: Mapping[str, str | None],
    library: Path,
    library_files: Sequence[ListedFile],
    progress: Progress,
) -> dict[str, Version]:
    """Return the library's most complete version of each source image in `capture_times` that has one."""
    images = {
        file.path: file for file in library_files if is_media(file.name) and is_processed_image(file.path)
    }
    if not (capture_times and images):
        return {}
    entries = _load_entries(indexer, library, images)
    source_times = set(capture_times.values())
    if None not in source_times:
        source_times.add(None)
        images = {path: file for path, file in images.items() if _get_time(path, entries) in source_times}
    if not images:
        return {}
    with read_in_background(capture_times):  # Each source will be either decoded or copied.
        return _compare_candidates(indexer, capture_times, library, images, progress)


def _load_entries(
    indexer: Indexer, library: Path, images: Mapping[str, ListedFile]
) -> dict[str, IndexedFile]:
    """Return the index's entries for those of `images` that have not changed since."""
    entries = iter_indexed_files(db := indexer.catalogue.db, resolve_directories(db, library))
    return {
        each.path: each for each in entries if each.path in images and images[each.path].matches_entry(each)
    }


def _get_time(path: str, entries: Mapping[str, IndexedFile]) -> str | None:
    header = entries.get(path) or read_header(path)
    return header.capture_time if header else None


def _load_grids(
    indexer: Indexer, library: Path, images: Mapping[str, ListedFile], progress: Progress
) -> list[tuple[IndexedFile, np.ndarray]]:
    """Return an entry and a grid for each distinct image, after storing the missing fingerprints."""
    import numpy as np

    grids: dict[int, np.ndarray] = {}
    for may_update in (True, False):
        entries = _load_entries(indexer, library, images)
        contents = sorted({entry.content for entry in entries.values()} - grids.keys())
        method = find_method(indexer.catalogue.db, get_extractor(METHOD))
        for start in range(0, len(contents) if method else 0, BATCH_SIZE):
            rows = load_descriptors(
                indexer.catalogue.db, method.id if method else 0, contents[start : start + BATCH_SIZE]
            )
            fingerprints = {row[0]: np.frombuffer(row[3], np.uint8) for row in rows}
            grids |= zip(fingerprints, _compute_grids(fingerprints.values()), strict=True)
        missing = [path for path in images if path not in entries or entries[path].content not in grids]
        if not (missing and may_update):
            break
        indexer.update(None, [METHOD], files=missing, progress=progress)
    distinct = {entry.content: entry for entry in entries.values() if entry.content in grids}
    return [(entry, grids[content]) for content, entry in distinct.items()]


def _compute_grids(fingerprints: Iterable[np.ndarray]) -> np.ndarray:
    import numpy as np

    from lookalike.features.fingerprint import FINGERPRINT_DTYPE
    from lookalike.importing.thumbnails import reduce_to_grids

    records = b"".join(each[-FINGERPRINT_DTYPE.itemsize :].tobytes() for each in fingerprints)
    return reduce_to_grids(np.frombuffer(records, FINGERPRINT_DTYPE)["thumbnail"])


def _compare_candidates(
    indexer: Indexer,
    capture_times: Mapping[str, str | None],
    library: Path,
    images: Mapping[str, ListedFile],
    progress: Progress,
) -> dict[str, Version]:
    from lookalike.features.fingerprint import view_as_records
    from lookalike.importing.thumbnails import GridIndex, read_embedded_grid
    from lookalike.indexing.feature_extraction import describe_files

    entries = _load_grids(indexer, library, images, progress)
    index = GridIndex([grid for _, grid in entries], [entry.capture_time for entry, _ in entries])

    def find_candidates(grids: Mapping[str, np.ndarray]) -> Iterator[tuple[str, list[int]]]:
        return zip(
            grids,
            index.find_candidates([*grids.values()], [capture_times[path] for path in grids]),
            strict=True,
        )

    library_times = {entry.capture_time for entry, _ in entries}
    probably_new = (path for path, time in capture_times.items() if time and time not in library_times)
    embedded = {path: grid for path in probably_new if (grid := read_embedded_grid(path)) is not None}
    unmatched = {path for path, candidates in find_candidates(embedded) if not candidates}
    if not (paths := [path for path in capture_times if path not in unmatched]):
        return {}
    results = describe_files(paths, [get_extractor(METHOD)], indexer.create_scheduler(), progress)
    grids, sources = {}, {}
    for path, result in results:
        if isinstance(result, list):
            width, height = map(int, view_as_records(result[0])["image_size"][0])
            grids[path], sources[path] = _compute_grids(result[:1])[0], (Path(path), width, height)
    tasks = [
        Task(kept, _describe_source(kept, *sources[path]), lossy=True)
        for path, candidates in find_candidates(grids)
        for candidate in candidates
        if (kept := find_entry_by_path(indexer.catalogue.db, entries[candidate][0].path))
    ]
    versions: dict[str, Version] = {}
    for count, (task, version) in enumerate(run_within_budget(indexer, _compare_pair, tasks), 1):
        if isinstance(version, Version):
            known = versions.get(path := os.fspath(task.copy.path), version)
            versions[path] = min(known, version, key=lambda each: _PRECEDENCE.index(each.status))
        progress("Comparing versions", count, len(tasks))
    return versions


def _describe_source(kept: Entry, path: Path, width: int, height: int) -> Entry:
    """Return a stand-in for the entry that a source does not have, good enough to budget memory."""
    return dataclasses.replace(kept, path=path, width=width, height=height)


def _compare_pair(task: Task) -> Version | None:
    """A source is present only if `clean --lossy` would remove it for the library's file."""
    from lookalike.duplicates.canonical_selection import Candidate, is_no_better_than
    from lookalike.duplicates.search_hits import verify_pair
    from lookalike.images.picture import Picture
    from lookalike.matching.opened_image import OpenedImage
    from lookalike.matching.verification_result import VerificationResult

    path, files = task.kept.path, [read_file(task.kept.path), read_file(task.copy.path)]
    if compute_content_hash(files[0]) != task.kept.hash:
        return None
    kept, source = (OpenedImage(Picture(data, name=os.fspath(path)), data) for data in files)
    if (result := verify_pair(kept, source)) is None:
        return None
    if kept.encoding.is_truncated > source.encoding.is_truncated or result.corrupt < 0:
        return Version("better", path, "the library's version is damaged")
    if result.edits:
        return Version("new", path, f"it is an edit of the library's version ({', '.join(result.edits)})")
    info = source.info
    entry = dataclasses.replace(task.copy, size=len(files[1]), format=info.format, frames=info.frames)
    if info.width * info.height > task.kept.width * task.kept.height:
        if result.derived > 0:
            return Version("new", path, "it is an upscale of the library's version")
        return Version("better", path, "it has more pixels than the library's version")
    if missing := kept.encoding.list_missing_metadata(source.encoding):
        return Version(
            "better", path, f"it has metadata that the library's version lacks ({', '.join(missing)})"
        )
    if info.format != task.kept.format:
        is_better = source.is_lossless > kept.is_lossless and kept.size == source.size and result.derived <= 0
        return Version("better" if is_better else "new", path, f"the library's version is {task.kept.format}")
    candidates = (
        Candidate(entry, "own", source.encoding, result),
        Candidate(task.kept, "against", kept.encoding, VerificationResult()),
    )
    match compare_images(Task(task.kept, entry, is_no_better_than(*candidates)), files):
        case "exact", _:
            return Version("present", path, "the library's version has all its pixels and metadata")
        case "copy", _:
            return Version("present", path, "it is a resized or recompressed copy of the library's version")
        case "metadata", detail:
            return Version("better", path, f"it has metadata that the library's version lacks ({detail})")
        case "different" | "source", _:
            return Version("better", path, "it may be of better quality than the library's version")
        case _:
            return Version(
                "new", path, "it differs from the library's version by more than compression explains"
            )
