"""The cache of the comparisons that a cleanup plan makes between a kept file and a copy."""

import sqlite3
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

VERSION = 2  # Increment it when `cleanup.comparison`, or anything that it calls, changes a result.

type Status = Literal[
    "exact", "different", "copy", "edit", "source", "metadata", "frames", "streams", "unsupported"
]
"""`exact` and `copy` allow a removal. `cleanup.policy` has the meaning of the others."""


class ComparisonKey(NamedTuple):
    kept_content: int  # A content id is never reused.
    copy_content: int
    lossy: bool


class Comparison(NamedTuple):
    status: Status
    detail: str = ""


def load_comparisons(
    db: sqlite3.Connection, keys: Iterable[ComparisonKey]
) -> dict[ComparisonKey, Comparison]:
    condition = "(kept_content, copy_content, lossy, version) = (?, ?, ?, ?)"
    query = f"SELECT status, detail FROM comparisons WHERE {condition}"
    return {key: Comparison(*row) for key in keys for row in db.execute(query, (*key, VERSION))}


def save_comparisons(db: sqlite3.Connection, comparisons: Mapping[ComparisonKey, Comparison]) -> None:
    """A row is skipped if another process has deleted either content in the meantime."""
    db.executemany(
        "INSERT OR REPLACE INTO comparisons (kept_content, copy_content, lossy, version, status, detail)"
        " SELECT kept.id, copy.id, ?, ?, ?, ? FROM contents kept, contents copy"
        " WHERE kept.id = ? AND copy.id = ?",
        ((key.lossy, VERSION, *value, *key[:2]) for key, value in comparisons.items()),
    )
