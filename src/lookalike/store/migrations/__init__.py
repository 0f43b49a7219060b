"""The catalogue's schema, as numbered SQL scripts: script N converts format N - 1 to format N.

A new catalogue runs every script, so it has the same schema as a migrated one.
Never edit the script of a released format.
"""

import sqlite3
from pathlib import Path

FORMAT = 2


def read_format(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]


def apply_migrations(db: sqlite3.Connection) -> None:
    """Convert `db` to `FORMAT` in one transaction. An error or a kill leaves its previous format intact."""
    paths = sorted(Path(__file__).parent.glob("*.sql"))[read_format(db) :]
    script = "\n".join(path.read_text("utf-8") for path in paths)
    with db:
        db.executescript(f"BEGIN IMMEDIATE; {script}\nPRAGMA user_version = {FORMAT};")
