"""The methods that an index holds, and their descriptors, which are keyed by item."""

import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from lookalike.errors import LookalikeError
from lookalike.store.catalogue import IN_JSON_LIST
from lookalike.store.items import LATER_ITEMS

if TYPE_CHECKING:
    import numpy as np

    from lookalike.features.extractor import Extractor


class MethodRecord(NamedTuple):
    """A row of the table of methods."""

    id: int
    spec: str
    extractor_version: str
    epoch: str  # random; renewed when descriptors are deleted, which invalidates the search array
    descriptor_count: int

    @property
    def name(self) -> str:
        return self.spec.partition(":")[0]


def read_method_records(db: sqlite3.Connection) -> dict[str, MethodRecord]:
    rows = db.execute(f"SELECT {', '.join(MethodRecord._fields)} FROM methods ORDER BY id")
    return {row[1]: MethodRecord(*row) for row in rows}


def find_method(db: sqlite3.Connection, method: Extractor) -> MethodRecord | None:
    """Return the method's record, unless its descriptors are missing or of another version."""
    record = read_method_records(db).get(method.stored_spec)
    return record if record and record.extractor_version == method.extractor_version else None


def register_method(db: sqlite3.Connection, method: Extractor) -> MethodRecord:
    """Return the method's record, creating it if needed. Descriptors of another version are deleted."""
    if record := find_method(db, method):
        return record
    delete_method(db, method.stored_spec)
    values = method.stored_spec, method.extractor_version, os.urandom(8).hex()
    db.execute("INSERT INTO methods (spec, extractor_version, epoch) VALUES (?, ?, ?)", values)
    return read_method_records(db)[method.stored_spec]


def delete_method(db: sqlite3.Connection, spec: str) -> None:
    db.execute("DELETE FROM descriptors WHERE method IN (SELECT id FROM methods WHERE spec = ?)", [spec])
    db.execute("DELETE FROM methods WHERE spec = ?", [spec])


def save_descriptors(db: sqlite3.Connection, method_id: int, rows: Iterable[tuple[int, bytes]]) -> None:
    """Store `rows` of (item id, packed descriptor). An existing descriptor is not replaced."""
    query = f"INSERT OR IGNORE INTO descriptors (method, item, data) VALUES ({method_id:d}, ?, ?)"
    values = max(db.executemany(query, rows).rowcount, 0), method_id
    db.execute("UPDATE methods SET descriptor_count = descriptor_count + ? WHERE id = ?", values)


def delete_descriptors(db: sqlite3.Connection, item_ids: Sequence[int]) -> None:
    source, values = f"FROM descriptors WHERE item {IN_JSON_LIST}", [json.dumps(item_ids)]
    for method_id, count in db.execute(f"SELECT method, count(*) {source} GROUP BY 1", values).fetchall():
        query = "UPDATE methods SET epoch = ?, descriptor_count = descriptor_count - ? WHERE id = ?"
        db.execute(query, [os.urandom(8).hex(), count, method_id])
    db.execute(f"DELETE {source}", values)


def read_descriptors(db: sqlite3.Connection, method_id: int, item_ids: Sequence[int]) -> list[bytes]:
    """Return the packed descriptor of each of `item_ids`, in order."""
    query = "SELECT s.data FROM json_each(?) j CROSS JOIN descriptors s ON s.item = j.value AND s.method = ?"
    rows = db.execute(query, [json.dumps(item_ids), method_id]).fetchall()
    if len(rows) != len(item_ids):
        raise LookalikeError("images were removed from the index during the search; try again")
    return [data for (data,) in rows]


def read_descriptor(
    db: sqlite3.Connection, method: Extractor, content: int, time: float | None = None
) -> np.ndarray | None:
    """Return the current descriptor of the item of `content` at `time`, by default the first, or None."""
    row = db.execute(
        "SELECT s.data FROM methods m JOIN descriptors s ON s.method = m.id"
        " WHERE m.spec = ?1 AND m.extractor_version = ?2"
        f" AND s.item = coalesce((SELECT id FROM {LATER_ITEMS} AND content = ?3 AND time = ?4), ?3)",
        [method.stored_spec, method.extractor_version, content, time],
    ).fetchone()
    return method.unpack(row[0]) if row else None
