"""Create, open, migrate and lock the SQLite file that is the index's source of truth."""

import errno
import logging
import os
import re
import shutil
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate

from lookalike.errors import IndexBusy, LookalikeError
from lookalike.store import layout
from lookalike.store.migrations import FORMAT, apply_migrations, read_format

if TYPE_CHECKING:
    import numpy as np
    from filelock import BaseFileLock

log = logging.getLogger(__name__)

APPLICATION_ID = 0x4C4F4F4B  # "LOOK", in SQLite's header
IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"  # takes a list of any length as one parameter


def select_integer_array(
    db: sqlite3.Connection, column: str, source: str, values: Sequence[Any] = ()
) -> np.ndarray:
    """Fetch `column` as one joined string, which is much faster than fetching a million rows."""
    import numpy as np

    text = db.execute(f"SELECT group_concat({column}) FROM {source}", values).fetchone()[0]
    return np.fromstring(text or "", np.int64, sep=",")


class Connection(sqlite3.Connection):
    """A connection to the catalogue. Other packages only pass it to the functions of `store`."""


def _build_immutable_uri(path: Path) -> str:
    """`Path.as_uri` imports `urllib.request`, which is too slow for every start."""
    return re.sub("^file://(?!/)", "file:////", path.as_uri()) + "?immutable=1"  # SQLite refuses a UNC host.


def _delete_copy(directory: str, connections: Iterable[Connection]) -> None:
    for db in list(connections):
        db.close()  # Windows cannot delete an open file.
    shutil.rmtree(directory, ignore_errors=True)


class Catalogue:
    """Readers never wait. One process at a time holds the writer lock, for a whole update or cleanup."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.path = directory / layout.CATALOGUE
        self._database_path = self.path  # or a migrated copy, if the index is read-only
        self._pid_path = directory / "writer.pid"
        self._local = threading.local()
        self._connections: weakref.WeakSet[Connection] = weakref.WeakSet()
        with self.translate_errors():
            if not self.path.exists():
                self._create_database()
            self.read_only = not self._is_writable()
            if self._check_format() < FORMAT:
                self._migrate_copy() if self.read_only else self._migrate_in_place()

    def _create_database(self) -> None:
        """Create the catalogue atomically."""
        layout.require_no_foreign_files(self.directory)
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.create_lock("create"):
            if self.path.exists():
                return
            draft = self.directory / layout.CATALOGUE_DRAFT
            for suffix in ("", "-journal", "-wal", "-shm"):
                for path in (draft, self.path):
                    Path(f"{path}{suffix}").unlink(missing_ok=True)
            draft.touch(0o600)
            with closing(sqlite3.connect(draft)) as db:
                # Several descriptors fit a page of this size with little waste.
                db.executescript(f"PRAGMA page_size = 16384; PRAGMA application_id = {APPLICATION_ID};")
                apply_migrations(db)
                db.execute("PRAGMA journal_mode = WAL")
            draft.rename(self.path)

    def _is_writable(self) -> bool:
        """On Windows `os.access` ignores access control lists, so this also opens a file for writing.

        That file is not the catalogue: on POSIX, closing it would release this process's SQLite locks.
        """
        if not (os.access(self.directory, os.W_OK) and os.access(self.path, os.W_OK)):
            return False
        try:
            layout.open_index_file(self.directory, self._pid_path, "ab").close()
        except PermissionError:
            return False
        return True

    def _check_format(self) -> int:
        """Return the catalogue's format, which is at most `FORMAT`."""
        if self.db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise self._create_corruption_error("it is not a catalogue")
        if (version := read_format(self.db)) > FORMAT:
            raise LookalikeError(
                f"{self.path} is from a newer release (format {version}; this one reads {FORMAT})."
                " Upgrade lookalike. The index was left as it is."
            )
        return version

    def _migrate_in_place(self) -> None:
        with self.create_lock("create"):
            if read_format(self.db) == FORMAT:  # Another process migrated it during the wait.
                return
            with self.acquire_writer_lock():
                log.info("Upgrading the index at %s to format %d.", self.directory, FORMAT)
                self.vacuum()  # The free pages of format 1 hold deleted rows.
                layout.upgrade_derived_files(self.directory)
                apply_migrations(self.db)

    def _migrate_copy(self) -> None:
        """Read from a migrated copy in a private temporary directory, deleted with this object."""
        import tempfile

        directory = tempfile.mkdtemp(prefix="lookalike-")
        weakref.finalize(self, _delete_copy, directory, self._connections)
        with closing(sqlite3.connect(copy_path := Path(directory, layout.CATALOGUE))) as copy:
            self.db.backup(copy)
            apply_migrations(copy)
        self.close()
        self._database_path = copy_path

    def enlarge_page_cache(self) -> None:
        """Give this thread's connection 32 MiB of cache, for bulk inserts."""
        self.db.execute("PRAGMA cache_size = -32768")

    def vacuum(self) -> None:
        """Rewrite the catalogue without its deleted rows. Warn if the temporary copy does not fit."""
        try:
            self.db.execute("VACUUM")
        except sqlite3.OperationalError as error:
            log.warning(
                "Could not vacuum %s (%s), so fragments of deleted rows may remain.", self.path, error
            )

    def _create_corruption_error(self, cause: object) -> LookalikeError:
        return LookalikeError(
            f"{self.path} is damaged ({cause}), and was left as it is."
            " Restore it from a backup, or move its directory away and index again."
        )

    @property
    def db(self) -> Connection:
        """This thread's connection. Outside `transaction`, each statement commits by itself."""
        if not hasattr(self._local, "db"):
            # A reader must create the write-ahead log, unless it exists or the file is declared immutable.
            path = self._database_path
            is_immutable = self.read_only and not os.path.exists(f"{path}-wal")
            db = sqlite3.connect(
                _build_immutable_uri(path) if is_immutable else path,
                timeout=60,
                isolation_level=None,
                check_same_thread=False,
                factory=Connection,
                uri=is_immutable,
            )
            self._connections.add(db)
            db.execute("PRAGMA synchronous = NORMAL")  # a power cut may lose the last commits, never the file
            db.execute("PRAGMA journal_size_limit = 67108864")
            db.execute("PRAGMA secure_delete = ON")  # Overwrite deleted rows with zeros.
            db.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync stops at the drive's cache.
            db.execute("PRAGMA checkpoint_fullfsync = ON")
            self._local.db = db
        return self._local.db

    def close(self) -> None:
        for db in list(self._connections):
            db.close()
        self._local = threading.local()

    @property
    def revision(self) -> int:
        return self.db.execute("SELECT number FROM revision").fetchone()[0]

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Run the block in a write transaction. A nested call joins the outer transaction."""
        db = self.db
        if db.in_transaction:
            yield db
            return
        with self.translate_errors(), db:
            db.execute("BEGIN IMMEDIATE")
            change_count = db.total_changes
            yield db
            if db.total_changes != change_count:
                db.execute("UPDATE revision SET number = number + 1")

    def save_to_cache[**P](
        self, save: Callable[Concatenate[Connection, P], object], *arguments: P.args, **options: P.kwargs
    ) -> None:
        """Call `save` in a transaction, unless the index is read-only."""
        if not self.read_only:
            with self.transaction() as db:
                save(db, *arguments, **options)

    def create_lock(self, name: str) -> BaseFileLock:
        """Create a lock among processes and threads, which the system releases if its holder dies."""
        from filelock import FileLock

        return FileLock(self.directory / f"{name}.lock", mode=layout.get_file_mode(self.directory))

    @cached_property
    def _writer_lock(self) -> BaseFileLock:
        return self.create_lock("writer")

    @contextmanager
    def acquire_writer_lock(self, wait: bool = True) -> Iterator[None]:
        """Hold the writer lock, which is reentrant. With `wait=False`, raise `IndexBusy` if it is taken."""
        if self.read_only:
            raise LookalikeError(f"the index at {self.directory} is read-only")
        lock = self._writer_lock
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            lock_owner = "another process"
            with suppress(OSError, ValueError):
                pid = int(self._pid_path.read_text())
                lock_owner = "another thread" if pid == os.getpid() else f"process {pid}"
            if not wait:
                raise IndexBusy(f"{lock_owner} is updating the index at {self.directory}") from None
            log.warning("Waiting for %s, which is updating the index at %s.", lock_owner, self.directory)
            lock.acquire()
        try:
            with layout.open_index_file(self.directory, self._pid_path, "wb") as file:
                file.write(b"%d" % os.getpid())
            yield
        finally:
            lock.release()

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert SQLite and I/O errors on the index's files to `LookalikeError`."""
        try:
            yield
        except sqlite3.OperationalError as error:
            raise self._create_access_error(error) from error
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            raise self._create_corruption_error(error) from error
        except OSError as error:
            if isinstance(error.filename, str | bytes | os.PathLike):
                is_index_error = Path(os.fsdecode(error.filename)).is_relative_to(self.directory)
            else:
                is_index_error = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            if not is_index_error:
                raise
            raise self._create_access_error(error.strerror or error) from error

    def _create_access_error(self, cause: object) -> LookalikeError:
        with suppress(OSError):  # SQLite may call this an I/O error.
            cause = "the disk is full" if shutil.disk_usage(self.directory).free < 2**16 else cause
        return LookalikeError(f"cannot use the index at {self.directory}: {cause}. Its data is intact.")
