"""A search array's files: memory-mapped, and verified by a checksum.

A generation is three files: the fitted state, the rows, and each row's item id. New descriptors
are appended to the last two. A manifest, replaced atomically, holds the number of valid rows and
a checksum, so a kill or a power cut costs a rebuild at worst.
"""

import dataclasses
import io
import json
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import xxhash

from lookalike.errors import LookalikeError
from lookalike.methods.base import State
from lookalike.store import layout
from lookalike.store.catalogue import Catalogue
from lookalike.store.descriptors import MethodRecord

VERSION = 1  # Increment it to rebuild the arrays when the layout, or a retriever's `fit` or `rows`, changes.
_CORRUPTION_ERRORS = (OSError, AttributeError, ValueError, TypeError, KeyError)


@dataclass(frozen=True)
class Manifest:
    """The checksum covers its `repr`, so the names of the class and its fields are part of the format."""

    epoch: str
    generation: str
    fitted: int  # the number of items when the state was fitted
    count: int = 0
    width: int = 0
    dtype: str = ""
    last: int = 0  # the id of the last descriptor in the rows
    last_hash: str = ""  # its content's hash, which detects a catalogue restored from a backup
    checksum: str = ""

    def is_current(self, record: MethodRecord) -> bool:
        return self.epoch == record.epoch and self.count == record.descriptor_count


@dataclass(frozen=True)
class Snapshot:
    """An immutable view of the array."""

    manifest: Manifest
    state: State
    rows: np.ndarray
    ids: np.ndarray
    file_signatures: object  # sizes and times, to detect truncation before the mapped memory is read
    cache: dict[str, Any] = field(default_factory=dict)


class RowBatch(NamedTuple):
    """Rows to append, their item ids, and the id of the last one's descriptor."""

    rows: np.ndarray
    ids: np.ndarray
    last_descriptor_id: int


class ArrayFiles:
    """One method's files. A writer must hold `create_lock`."""

    def __init__(self, catalogue: Catalogue, method_id: int) -> None:
        self._catalogue, self._method_id = catalogue, method_id
        self.directory = catalogue.directory / "arrays" / str(method_id)
        self._manifest_path = self.directory / "manifest.json"

    def create_lock(self) -> AbstractContextManager[object]:
        return self._catalogue.create_lock(f"array-{self._method_id}")

    def read_manifest(self) -> Manifest | None:
        try:
            fields = json.loads(self._manifest_path.read_bytes())
            return Manifest(**fields) if fields.pop("version", 1) == VERSION else None
        except _CORRUPTION_ERRORS:
            return None

    def load_snapshot(self, record: MethodRecord) -> Snapshot | None:
        """Return the stored array, or None if it is missing, corrupt or from another catalogue."""
        manifest = self.read_manifest()
        if manifest is None or manifest.epoch != record.epoch:
            return None
        try:
            snapshot = self._map_generation(manifest)
        except _CORRUPTION_ERRORS:
            return None
        is_same_catalogue = manifest.last_hash == self._read_content_hash(manifest.last)
        return snapshot if is_same_catalogue and snapshot.manifest == manifest else None

    def is_unchanged(self, snapshot: Snapshot) -> bool:
        try:
            return self._read_file_signatures(snapshot.manifest) == snapshot.file_signatures
        except OSError:
            return False

    def create_generation(self, epoch: str, fitted: int, state: State) -> Manifest:
        """Create a generation with no rows. Its first `append_rows` makes it the current one."""
        manifest = Manifest(epoch, os.urandom(6).hex(), fitted)
        if os.path.lexists(self._manifest_path) and self._manifest_path not in self.list_unused(None):
            raise LookalikeError(f"{self._manifest_path} was not written by lookalike; move it elsewhere")
        self.directory.mkdir(parents=True, exist_ok=True)
        with self._create_file(manifest, "state") as file:
            np.savez(file, allow_pickle=False, **state)
        self._create_file(manifest, "rows").close()
        self._create_file(manifest, "ids").close()
        return manifest

    def append_rows(self, manifest: Manifest, batches: Iterable[RowBatch]) -> Snapshot:
        """Add rows to a generation, and make it the only one."""
        with (
            self._get_path(manifest, "rows").open("r+b") as rows,
            self._get_path(manifest, "ids").open("r+b") as ids,
        ):
            if manifest.count:
                rows.seek(manifest.count * manifest.width * np.dtype(manifest.dtype).itemsize)
                ids.seek(manifest.count * 8)
            for batch in batches:
                rows.write(batch.rows.tobytes())
                ids.write(batch.ids.tobytes())
                manifest = dataclasses.replace(
                    manifest,
                    count=manifest.count + len(batch.rows),
                    width=batch.rows.shape[1],
                    dtype=batch.rows.dtype.str,
                    last=batch.last_descriptor_id,
                )
        snapshot = self._map_generation(
            dataclasses.replace(manifest, last_hash=self._read_content_hash(manifest.last), checksum="")
        )
        with self._create_file(manifest, "draft") as file:
            file.write(json.dumps(dataclasses.asdict(snapshot.manifest) | {"version": VERSION}).encode())
        self._get_path(manifest, "draft").replace(self._manifest_path)
        self.delete_unused(manifest.epoch)
        return snapshot

    def list_unused(self, epoch: str | None) -> list[Path]:
        """List the files that the array of `epoch` does not use; all of them for `epoch=None`.

        A manifest that is unreadable and has no generation beside it is a foreign file.
        """
        manifest, paths = (
            self.read_manifest(),
            [*layout.list_matching_files(self.directory, layout.ARRAY_FILE)],
        )
        if manifest and manifest.epoch == epoch:
            return [path for path in paths if not path.name.startswith(manifest.generation)]
        return [self._manifest_path, *paths] if manifest or paths else []

    def delete_unused(self, epoch: str | None) -> None:
        for path in self.list_unused(epoch):
            layout.delete_file(path)
        with suppress(OSError):  # It succeeds only if the directory is empty.
            self.directory.rmdir()

    def _create_file(self, manifest: Manifest, part: str) -> IO[bytes]:
        return layout.open_index_file(self._catalogue.directory, self._get_path(manifest, part), "wb")

    def _read_content_hash(self, descriptor_id: int) -> str:
        source = "descriptors s JOIN items i ON i.id = s.item JOIN contents c ON c.id = i.content"
        row = self._catalogue.db.execute(f"SELECT hex(hash) FROM {source} WHERE s.id = ?", [descriptor_id])
        return (row.fetchone() or [""])[0]

    def _map_generation(self, manifest: Manifest) -> Snapshot:
        """Open a generation's files and test the checksum, or fill it in if it is blank."""
        file_signatures = self._read_file_signatures(manifest)
        state_bytes = self._get_path(manifest, "state").read_bytes()
        shape = (manifest.count, manifest.width)
        rows = np.asarray(np.memmap(self._get_path(manifest, "rows"), manifest.dtype, "r", shape=shape))
        ids = np.asarray(np.memmap(self._get_path(manifest, "ids"), np.int64, "r", shape=shape[:1]))
        digest = xxhash.xxh3_64(repr(dataclasses.replace(manifest, checksum="")).encode())
        for part in (state_bytes, rows.view(np.uint8).data, ids.data):
            digest.update(part)
        checksum = digest.hexdigest()
        if manifest.checksum not in ("", checksum):
            raise ValueError("the search array is damaged")
        state = dict(np.load(io.BytesIO(state_bytes)))
        return Snapshot(dataclasses.replace(manifest, checksum=checksum), state, rows, ids, file_signatures)

    def _read_file_signatures(self, manifest: Manifest) -> object:
        statuses = (os.stat(self._get_path(manifest, part)) for part in ("rows", "ids"))
        return [(status.st_size, status.st_mtime_ns) for status in statuses]

    def _get_path(self, manifest: Manifest, part: str) -> Path:
        return self.directory / f"{manifest.generation}-{part}"
