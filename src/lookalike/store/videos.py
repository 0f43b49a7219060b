"""SQL for the caches of the search for copies of videos: signatures, and the results of comparisons."""

import sqlite3


def load_signature(db: sqlite3.Connection, content: int, kind: str, version: int) -> bytes | None:
    query = "SELECT data FROM video_signatures WHERE content = ? AND kind = ? AND version = ?"
    row = db.execute(query, (content, kind, version)).fetchone()
    return row[0] if row else None


def has_signature(db: sqlite3.Connection, content: int, kind: str, version: int) -> bool:
    query = "SELECT 1 FROM video_signatures WHERE content = ? AND kind = ? AND version = ?"
    return db.execute(query, (content, kind, version)).fetchone() is not None


def save_signature(db: sqlite3.Connection, content: int, kind: str, version: int, data: bytes) -> None:
    db.execute("INSERT OR REPLACE INTO video_signatures VALUES (?, ?, ?, ?)", (content, kind, version, data))


def load_comparison(db: sqlite3.Connection, first: int, second: int, version: int) -> str | None:
    """Return the cached result for `first` < `second`, or None if there is none of this `version`."""
    query = "SELECT result FROM video_comparisons WHERE first = ? AND second = ? AND version = ?"
    row = db.execute(query, (first, second, version)).fetchone()
    return row[0] if row else None


def save_comparison(db: sqlite3.Connection, first: int, second: int, version: int, result: str) -> None:
    query = "INSERT OR REPLACE INTO video_comparisons VALUES (?, ?, ?, ?)"
    db.execute(query, (first, second, version, result))
