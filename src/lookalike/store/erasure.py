"""Delete what the index holds about directories and vanished files, so that it cannot be read back."""

import logging
import os
import sqlite3
from collections.abc import Set

from lookalike.images.find import decode_path, is_inside, iter_ancestors
from lookalike.store import files, journal, layout
from lookalike.store.catalogue import Catalogue
from lookalike.store.contents import delete_contents
from lookalike.store.directories import read_directories, read_roots, require_indexed

log = logging.getLogger(__name__)


def delete_directories(db: sqlite3.Connection, directories: Set[bytes]) -> int:
    """Delete these directories' rows, descriptors and finished journal records. Return their image count."""
    roots = read_roots(db).keys()
    known_paths = {*roots, *journal.delete_finished_records(db, directories)}
    known_paths.update(path for (path,) in db.execute("SELECT DISTINCT directory_path FROM orphans"))
    for directory in sorted(
        directories - {parent for path in known_paths for parent in iter_ancestors(path)}
    ):
        require_indexed(db, directory)
    records = read_directories(db, directories).items()
    image_count = sum(len(files.remove_directory(db, record.id, path)) for path, record in records)
    orphans = db.execute("SELECT content, directory_path FROM orphans")
    delete_contents(db, [content for content, path in orphans if is_inside(path, directories)])
    ancestors = {parent for path in directories if os.path.isdir(path) for parent in iter_ancestors(path)}
    for root in sorted(roots):
        if is_inside(root, directories):
            db.execute("DELETE FROM roots WHERE path = ?", [root])
        elif root in ancestors:
            message = "%s is still indexed, so its next update adds this directory again without --exclude."
            log.warning(message, decode_path(root))
    return image_count


def erase_deleted_rows(catalogue: Catalogue) -> None:
    """Remove the remains of deleted rows from the catalogue's file and its write-ahead log.

    `secure_delete` has zeroed the rows, but not the stale copies that rebalancing a B-tree leaves in the
    unused part of a page. Only a vacuum removes those.
    """
    catalogue.vacuum()
    is_blocked, *_ = catalogue.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_blocked:
        log.warning(
            "Deleted rows remain in %s-wal until the other programs that use it exit.", catalogue.path
        )


def delete_unused_thumbnails(catalogue: Catalogue) -> None:
    """Delete the thumbnails of every content that no indexed file has."""
    query = "SELECT 1 FROM contents c JOIN files f ON f.content = c.id WHERE c.hash = ?"
    for path in layout.list_matching_files(catalogue.directory / "thumbnails", layout.THUMBNAIL_FILE):
        if not catalogue.db.execute(query, [bytes.fromhex(path.name[:32])]).fetchone():
            layout.delete_file(path)


def delete_orphan_thumbnails(catalogue: Catalogue) -> None:
    """Call `delete_unused_thumbnails` if a content has lost its last file since the previous call."""
    query = "SELECT 1 FROM orphans WHERE may_have_thumbnails"
    if not catalogue.read_only and catalogue.db.execute(query).fetchone():
        with catalogue.transaction() as db:
            delete_unused_thumbnails(catalogue)
            db.execute("UPDATE orphans SET may_have_thumbnails = 0 WHERE may_have_thumbnails")
