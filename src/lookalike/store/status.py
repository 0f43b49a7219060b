"""Count what an index holds, and list the files that it skipped."""

import os
import sqlite3
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lookalike.images.find import decode_path, has_video_suffix
from lookalike.images.formats import LIVE_PHOTO_REASON
from lookalike.store.catalogue import Catalogue
from lookalike.store.descriptors import MethodRecord, read_method_records
from lookalike.store.directories import build_subtree_condition, read_roots
from lookalike.store.items import LATER_ITEMS
from lookalike.store.media import VIDEO_COUNTS, VIDEOS, Media, build_directory_source

_SKIPS = f"""skips s CROSS JOIN files f ON f.id = s.file AND reason != '{LIVE_PHOTO_REASON}'
    CROSS JOIN directories d ON d.id = f.directory"""


@dataclass(frozen=True)
class SkippedFile:
    """A file or directory that could not be indexed."""

    path: Path
    reason: str
    detail: str = ""


@dataclass(frozen=True)
class DirectoryStatus:
    path: Path
    images: int
    offline: int  # the number of unreachable images and videos
    exclude: list[str]
    videos: int = 0


@dataclass(frozen=True)
class Status:
    path: Path
    size: int  # bytes on disk
    images: int
    folders: list[DirectoryStatus]  # the outermost indexed directories
    methods: dict[str, int]  # the number of contents that each has described
    skipped: dict[str, int]  # files, by reason
    ignored_suffixes: dict[str, int]  # files that were not read because of their suffix, by suffix
    videos: int = 0  # not included in `images`


def read_status(catalogue: Catalogue, media: Media = None) -> Status:
    db, size = catalogue.db, 0
    for path in [*catalogue.directory.glob("catalogue.*"), *catalogue.directory.glob("arrays/*/*-*")]:
        with suppress(OSError):
            size += path.stat().st_size
    roots = _summarize_roots(db, media)
    image_count, video_count = sum(root.images for root in roots), sum(root.videos for root in roots)
    methods = {spec: _count_described(db, record, media) for spec, record in read_method_records(db).items()}
    skipped, ignored = count_skips_by_reason(db, ()), count_ignored_suffixes(db, ())
    if media:
        skipped = dict(Counter(file.reason for file in list_skipped(db, (), media=media)))
    return Status(catalogue.directory, size, image_count, roots, methods, skipped, ignored, video_count)


def _summarize_roots(db: sqlite3.Connection, media: Media) -> list[DirectoryStatus]:
    exclude_globs = read_roots(db)
    videos_by_id = {} if media == "images" else dict(db.execute(f"SELECT * FROM {VIDEO_COUNTS}"))
    source = f"{build_directory_source(media)} WHERE image_count"
    rows = db.execute(f"SELECT path, id, image_count, is_offline FROM {source}")
    file_counts, video_counts, offline_counts = Counter[bytes](), Counter[bytes](), Counter[bytes]()
    root, is_online = b"\0", False
    for path, directory_id, file_count, is_offline in sorted([*rows, *((p, 0, 0, 0) for p in exclude_globs)]):
        if not path.startswith(root):
            root, is_online = path, os.path.isdir(path)
        file_counts[root] += file_count
        video_counts[root] += videos_by_id.get(directory_id, 0)
        offline_counts[root] += file_count if is_offline or not is_online else 0
    return [
        DirectoryStatus(
            decode_path(root),
            file_counts[root] - count,
            offline_counts[root],
            exclude_globs.get(root, []),
            count,
        )
        for root, count in video_counts.items()
    ]


def _count_described(db: sqlite3.Connection, record: MethodRecord, media: Media) -> int:
    """Count the method's contents that have a file, without scanning its descriptors."""

    def count_descriptors(item_query: str) -> int:
        source = f"({item_query}) u CROSS JOIN descriptors s ON s.item = u.id AND s.method = ?"
        return db.execute(f"SELECT count(*) FROM {source}", [record.id]).fetchone()[0]

    videos = f"SELECT id FROM {VIDEOS} AND id NOT IN (SELECT content FROM orphans)"
    if media == "videos":
        return count_descriptors(videos)
    uncounted = f"SELECT id FROM {LATER_ITEMS} UNION ALL SELECT content FROM orphans"
    return record.descriptor_count - count_descriptors(
        f"{uncounted} UNION ALL {videos}" if media else uncounted
    )


def count_skips_by_reason(db: sqlite3.Connection, directories: tuple[bytes, ...]) -> dict[str, int]:
    condition, values = build_subtree_condition(directories)
    return dict(db.execute(f"SELECT reason, count(*) FROM {_SKIPS} WHERE {condition} GROUP BY 1", values))


def count_ignored_suffixes(db: sqlite3.Connection, directories: tuple[bytes, ...]) -> dict[str, int]:
    condition, values = build_subtree_condition(directories)
    source = f"directories d, json_each(d.ignored_suffixes) j WHERE {condition}"
    return dict(db.execute(f"SELECT j.key, sum(j.value) FROM {source} GROUP BY 1 ORDER BY 2 DESC, 1", values))


def list_skipped(
    db: sqlite3.Connection,
    directories: tuple[bytes, ...],
    limit: int = -1,
    offset: int = 0,
    reason: str = "",
    media: Media = None,
) -> list[SkippedFile]:
    """List the files that could not be indexed, by path: all of them, or a page of those with `reason`."""
    condition, values = build_subtree_condition(directories)
    query = f"SELECT d.path, f.name, reason, detail FROM {_SKIPS} WHERE {condition} AND ? IN ('', reason)"
    rows = db.execute(f"{query} ORDER BY 1, 2 LIMIT ? OFFSET ?", [*values, reason, limit, offset])
    return [
        SkippedFile(decode_path(directory + name), *cause)
        for directory, name, *cause in rows
        if media is None or has_video_suffix(name) == (media == "videos")
    ]
