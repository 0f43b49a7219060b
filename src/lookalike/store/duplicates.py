"""SQL for finding copies: their features, and the cached results, metadata and clusters."""

import json
import sqlite3
from collections.abc import Iterable, Iterator

from lookalike.store.catalogue import IN_JSON_LIST
from lookalike.store.entries import FILES_WITH_CONTENTS

type FeatureRow = tuple[int, int, int, int, bytes, bytes | None]
"""A content's id, size, frame count, whether it is RAW, its fingerprint, and any keypoints."""
type UnreadableRow = tuple[int, bytes, bytes, int, int, int, int]
"""A file's id, directory path, name, mtime, ctime, device and inode."""

MAX_CACHED_CLUSTERINGS = 12  # up to three for each scope, for users who alternate between a few
_IN_DIRECTORIES = f"FROM files WHERE directory {IN_JSON_LIST} AND content IS NOT NULL"
_VIDEOS = "(SELECT id FROM contents WHERE duration IS NOT NULL)"
_SOURCES = {
    "images": f"{_IN_DIRECTORIES} AND content NOT IN {_VIDEOS}",
    "videos": f"{_IN_DIRECTORIES} AND content IN {_VIDEOS}",
}


def list_directories(db: sqlite3.Connection) -> list[tuple[int, bytes, int]]:
    """Return (id, path, is offline) for each directory with images."""
    return db.execute("SELECT id, path, is_offline FROM directories WHERE image_count").fetchall()


def join_content_ids(db: sqlite3.Connection, directory_ids: list[int], media: str) -> str:
    """Return sorted content ids joined by commas: one string is far faster to fetch than many rows."""
    query = f"SELECT group_concat(content) FROM (SELECT DISTINCT content {_SOURCES[media]} ORDER BY 1)"
    return db.execute(query, [json.dumps(directory_ids)]).fetchone()[0] or ""


def lacks_descriptors(
    db: sqlite3.Connection, directory_ids: list[int], media: str, method: int | None
) -> bool:
    query = (
        f"SELECT 1 {_SOURCES[media]} AND NOT EXISTS"
        " (SELECT 1 FROM descriptors s WHERE s.item = files.content AND s.method = ?)"
    )
    return db.execute(query, [json.dumps(directory_ids), method]).fetchone() is not None


def list_repeated_contents(db: sqlite3.Connection, directory_ids: list[int], media: str) -> list[int]:
    query = f"SELECT content {_SOURCES[media]} GROUP BY 1 HAVING count(*) > 1"
    return [content for (content,) in db.execute(query, [json.dumps(directory_ids)])]


def list_unreadable_files(db: sqlite3.Connection) -> list[UnreadableRow]:
    """Return the files online that were skipped because of their bytes."""
    return db.execute(
        "SELECT f.id, d.path, f.name, f.mtime, f.ctime, f.device, f.inode"
        " FROM skips s CROSS JOIN files f ON f.id = s.file CROSS JOIN directories d ON d.id = f.directory"
        " WHERE s.is_permanent AND NOT f.is_link AND NOT d.is_offline ORDER BY 1"
    ).fetchall()


def list_equal_size_files(
    db: sqlite3.Connection, directory_ids: list[int], unreadable_ids: list[int]
) -> list[tuple[int, int, bytes, bytes]]:
    """Return (size, key, directory path, name), by size, for the files whose size several keys have.

    The key is the content id of an image, or the negated id of an unreadable file.
    """
    query = (
        f"WITH sources AS (SELECT size, content AS key, directory, name {_SOURCES['images']}"
        f" UNION ALL SELECT size, -id, directory, name FROM files WHERE id {IN_JSON_LIST})"
        " SELECT size, key, path, name FROM sources JOIN directories d ON d.id = directory WHERE size IN"
        " (SELECT size FROM sources GROUP BY size HAVING min(key) < max(key) AND max(key) > 0) ORDER BY 1, 2"
    )
    return db.execute(query, [json.dumps(directory_ids), json.dumps(unreadable_ids)]).fetchall()


def list_capture_times(db: sqlite3.Connection, directory_ids: list[int]) -> list[tuple[int, str]]:
    query = f"SELECT content, capture_time {_IN_DIRECTORIES} AND capture_time IS NOT NULL"
    return db.execute(query, [json.dumps(directory_ids)]).fetchall()


def load_shots(
    db: sqlite3.Connection, contents: list[int], version: int
) -> Iterator[tuple[int, float, float, bytes]]:
    query = f"SELECT content, sharpness, exposure, preview FROM shots WHERE content {IN_JSON_LIST}"
    return db.execute(f"{query} AND version = ?", [json.dumps(contents), version])


def save_shots(db: sqlite3.Connection, rows: Iterable[tuple[int, int, float, float, bytes]]) -> None:
    """Store `rows` of (content id, version, sharpness, exposure, preview)."""
    db.executemany("INSERT OR REPLACE INTO shots VALUES (?, ?, ?, ?, ?)", rows)


def list_content_files(
    db: sqlite3.Connection, contents: Iterable[int]
) -> Iterator[tuple[int, int, bytes, bytes, bytes, int, int]]:
    """Yield (content, directory id, directory path, name, hash, pixel count, frame count) for each file."""
    columns = "c.id, d.id, d.path, f.name, c.hash, c.width * c.height, c.frame_count"
    query = f"SELECT {columns} FROM {FILES_WITH_CONTENTS} WHERE f.content {IN_JSON_LIST}"
    return db.execute(query, [json.dumps(list(contents))])


def load_descriptors(
    db: sqlite3.Connection, method: int | None, contents: list[int]
) -> list[tuple[int, int, int, bytes, int]]:
    """Return (id, size, frame count, first item's descriptor, is RAW) for the described `contents`."""
    query = (
        "SELECT c.id, c.size, c.frame_count, s.data, c.format = 'RAW' FROM json_each(?) j"
        " CROSS JOIN contents c ON c.id = j.value"
        " CROSS JOIN descriptors s ON s.item = c.id AND s.method = ?"
    )
    return db.execute(query, [json.dumps(contents), method]).fetchall()


def load_features(
    db: sqlite3.Connection, contents: list[int], method_ids: list[int | None]
) -> list[FeatureRow]:
    """Return a row for each of `contents` that has a descriptor of the first of two `method_ids`."""
    query = (
        "SELECT c.id, c.size, c.frame_count, c.format = 'RAW', a.data, b.data FROM json_each(?) j"
        " CROSS JOIN contents c ON c.id = j.value"
        " CROSS JOIN descriptors a ON a.item = c.id AND a.method = ?"
        " LEFT JOIN descriptors b ON b.item = c.id AND b.method = ?"
    )
    return db.execute(query, [json.dumps(contents), *method_ids]).fetchall()


def load_verification_result(db: sqlite3.Connection, first: int, second: int, version: int) -> str | None:
    """Return the cached result for `first` < `second`, or None if there is none of this `version`."""
    query = "SELECT result FROM verification_results WHERE first = ? AND second = ? AND version = ?"
    row = db.execute(query, (first, second, version)).fetchone()
    return row[0] if row else None


def save_verification_results(db: sqlite3.Connection, rows: Iterable[tuple[int, int, int, str]]) -> None:
    """Store `rows` of (lower content id, higher content id, version, result)."""
    db.executemany("INSERT OR REPLACE INTO verification_results VALUES (?, ?, ?, ?)", rows)


def load_encoding_metadata(
    db: sqlite3.Connection, contents: Iterable[int], version: int
) -> Iterator[tuple[int, str]]:
    query = f"SELECT content, metadata FROM encoding_metadata WHERE content {IN_JSON_LIST} AND version = ?"
    return db.execute(query, [json.dumps(list(contents)), version])


def save_encoding_metadata(db: sqlite3.Connection, rows: Iterable[tuple[int, str]], version: int) -> None:
    query = "INSERT OR REPLACE INTO encoding_metadata VALUES (?, ?, ?)"
    db.executemany(query, ((*row, version) for row in rows))


def load_clusters(db: sqlite3.Connection, digest: bytes) -> list[list[int]] | None:
    row = db.execute("SELECT clusters FROM clusterings WHERE digest = ?", [digest]).fetchone()
    return json.loads(row[0]) if row else None


def save_clusters(db: sqlite3.Connection, digest: bytes, clusters: list[list[int]]) -> None:
    text = json.dumps(clusters, separators=(",", ":"))
    cursor = db.execute("INSERT OR REPLACE INTO clusterings (digest, clusters) VALUES (?, ?)", [digest, text])
    db.execute("DELETE FROM clusterings WHERE id <= ? - ?", [cursor.lastrowid, MAX_CACHED_CLUSTERINGS])
