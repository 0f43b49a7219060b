"""Contents: the distinct byte sequences that are images. Writes run within the caller's transaction.

A content that no file has is an orphan. Its descriptors are kept for a while, in case its drive returns.
"""

import json
import sqlite3
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lookalike.images.find import StatSignature
from lookalike.images.formats import DECODER_VERSION
from lookalike.store.catalogue import IN_JSON_LIST
from lookalike.store.descriptors import delete_descriptors
from lookalike.store.items import list_item_ids

if TYPE_CHECKING:
    from lookalike.images.picture import ImageInfo

MAX_CANDIDATES = 8  # the maximum number of stored hashes that a file is compared with before it is decoded
ORPHAN_SECONDS = 180 * 86400  # how long an orphan is kept
EXPIRY_BATCH_SECONDS = 30 * 86400  # Each deletion rebuilds the search arrays, so orphans expire in batches.
_INTO_CONTENTS = (
    "INTO contents (id, hash, size, mtime, inode, format, width, height, capture_time, frame_count,"
    f" duration, decoder_version) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {DECODER_VERSION})"
)

type KnownContents = dict[bytes, tuple[int, list[int], bool]]
"""By hash: the decoder version, the indices of the missing methods, and whether the file probably has it."""


def _get_image_columns(info: ImageInfo) -> tuple[object, ...]:
    return info.format, info.width, info.height, info.taken, info.frames, info.duration


def save_content(
    db: sqlite3.Connection, digest: bytes, signature: StatSignature, info: ImageInfo | None
) -> tuple[int, bool]:
    """Return the id of the content with hash `digest`, and whether it is new. A new one needs `info`."""
    _, size, mtime, _, inode, _, _ = signature
    if info is not None:
        values = None, digest, size, mtime, inode, *_get_image_columns(info)
        cursor = db.execute(f"INSERT OR IGNORE {_INTO_CONTENTS}", values)
        if cursor.rowcount and cursor.lastrowid:
            return cursor.lastrowid, True
    content = db.execute("SELECT id FROM contents WHERE hash = ?", [digest]).fetchone()[0]
    query = "UPDATE contents SET mtime = ?1, inode = ?2 WHERE id = ?3 AND (mtime, inode) != (?1, ?2)"
    db.execute(query, (mtime, inode, content))
    db.execute("DELETE FROM orphans WHERE content = ?", [content])
    return content, False


def upgrade_content(db: sqlite3.Connection, content: int, info: ImageInfo, min_decoder_version: int) -> bool:
    """Store new `info` for a content that an older decoder read. Return whether its pixels were wrong.

    They were if that decoder is below `min_decoder_version`. All that derives from them is then deleted.
    """
    query = "SELECT decoder_version, id, hash, size, mtime, inode FROM contents WHERE id = ?"
    stored_version, *file_columns = db.execute(query, [content]).fetchone()
    if stored_version >= DECODER_VERSION:
        return False
    if was_misread := stored_version < min_decoder_version:
        delete_contents(db, [content])
        subquery = "SELECT directory FROM files WHERE content = ?"
        db.execute(f"UPDATE directories SET complete_method_ids = '' WHERE id IN ({subquery})", [content])
    # A replacement fires no delete trigger, so it keeps the caches.
    db.execute(f"REPLACE {_INTO_CONTENTS}", (*file_columns, *_get_image_columns(info)))
    query = "UPDATE files SET capture_time = ?1 WHERE content = ?2 AND capture_time IS NOT ?1"
    db.execute(query, (info.taken, content))
    return was_misread


def delete_contents(db: sqlite3.Connection, contents: Sequence[int]) -> None:
    """Delete `contents` with their items, descriptors and caches."""
    item_ids = list_item_ids(db, contents)
    delete_descriptors(db, item_ids)
    db.execute(f"DELETE FROM items WHERE id {IN_JSON_LIST}", [json.dumps(item_ids)])
    db.execute(f"DELETE FROM contents WHERE id {IN_JSON_LIST}", [json.dumps(contents)])
    db.execute(f"DELETE FROM orphans WHERE content {IN_JSON_LIST}", [json.dumps(contents)])


def mark_orphan_if_unused(db: sqlite3.Connection, content: int, directory_path: bytes) -> None:
    """Record `content` as an orphan, last seen in `directory_path`, if no file has it."""
    db.execute(
        "INSERT OR REPLACE INTO orphans (content, directory_path, orphaned_time) SELECT ?1, ?2, ?3"
        " WHERE NOT EXISTS (SELECT 1 FROM files WHERE content = ?1)",
        (content, directory_path, int(time.time())),
    )


def delete_expired_orphans(db: sqlite3.Connection) -> None:
    query, expiry_time = "SELECT content FROM orphans WHERE orphaned_time < ?", time.time() - ORPHAN_SECONDS
    if db.execute(query, [expiry_time - EXPIRY_BATCH_SECONDS]).fetchone():
        delete_contents(db, [content for (content,) in db.execute(query, [expiry_time])])


def find_known_contents(
    db: sqlite3.Connection, signature: StatSignature, previous_content: int | None, method_ids: Sequence[int]
) -> KnownContents:
    """Find the described contents that a file may have. It probably has one if it was moved or touched."""
    _, size, mtime, _, inode, _, _ = signature
    conditions = "size = ?", "size = ? AND mtime = ?", "size = ? AND mtime = ? AND inode = ?"
    for key_count, condition in enumerate(conditions, 1):
        query = f"SELECT id FROM contents WHERE {condition} LIMIT {MAX_CANDIDATES}"
        ids = [row[0] for row in db.execute(query, (size, mtime, inode)[:key_count])]
        if len(ids) < MAX_CANDIDATES:
            break
    ids += [previous_content] if previous_content else []
    known: KnownContents = {}
    if ids:
        query = (
            "SELECT hash, decoder_version, size = ? AND (mtime = ? OR inode = ? OR c.id IS ?), s.method"
            f" FROM contents c JOIN descriptors s ON s.item = c.id WHERE c.id IN ({','.join('?' * len(ids))})"
        )
        values = size, mtime, inode, previous_content, *ids
        for digest, version, is_probable, method_id in db.execute(query, values):
            _, missing, _ = known.setdefault(digest, (version, [*range(len(method_ids))], is_probable))
            if method_id in method_ids:
                missing.remove(method_ids.index(method_id))
    return known
