"""The part of the cleanup journal that concerns the directories of a review."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from lookalike.cleanup import Outcome, Run, list_runs, purge_quarantine, undo_run
from lookalike.errors import NotFound
from lookalike.indexing.preemption import PreemptibleWriterLock
from lookalike.indexing.public_methods import wrap_public_methods
from lookalike.progress import Progress
from lookalike.store import journal, operations
from lookalike.store import review as store
from lookalike.store.catalogue import Catalogue
from lookalike.store.entries import Entry, find_entries_by_hash

_LINK_STATES = {"undone": "restored", "missing": "missing"}


class RunFile(NamedTuple):
    """A removed or linked file. `state` is `linked`, or else that of its record in the journal."""

    path: Path
    size: int
    hash: bytes
    state: str
    kept_path: Path | None
    is_sidecar: bool


@wrap_public_methods
class RunHistory:
    """The runs that removed or linked files in `directories`, whether a review or `Index.clean` made them."""

    def __init__(
        self, catalogue: Catalogue, writer_lock: PreemptibleWriterLock, directories: list[Path] | None
    ) -> None:
        self.catalogue, self._writer_lock, self._directories = catalogue, writer_lock, directories

    def is_in_scope(self, path: Path) -> bool:
        return self._directories is None or any(map(path.is_relative_to, self._directories))

    def list_runs(self) -> list[Run]:
        """List the runs, newest first, counting only the files of the directories."""
        runs = [] if self._directories == [] else list_runs(self.catalogue, self._directories)
        return [run for run in runs if run.kind != "import"]

    def get_run(self, run: int) -> Run:
        if found := next((each for each in self.list_runs() if each.id == run), None):
            return found
        raise NotFound(f"there is no run {run} in the directories that are served")

    def is_restorable(self, run: int) -> bool:
        return store.is_restorable(self.catalogue.db, run)

    def iter_files(self, runs: Collection[int]) -> dict[int, Iterator[RunFile]]:
        """Return a lazy iterator over the files of each of `runs`. An image precedes its sidecars."""
        return self._iter_files(runs, (*journal.OPEN_STATES, "restored", "purged"), operations.ALL_STATES)

    def find_restored_paths(self, runs: Collection[int]) -> dict[int | None, set[Path]]:
        """Return the original paths of the restored or unlinked files of each of `runs`."""
        files = self._iter_files(runs, ["restored"], ["undone"])
        return {run: {file.path for file in files[run]} for run in runs}

    def _iter_files(
        self,
        runs: Collection[int],
        states: Collection[journal.State],
        link_states: Collection[operations.State],
    ) -> dict[int, Iterator[RunFile]]:
        db, quarantines = self.catalogue.db, defaultdict(list)
        for quarantine in journal.list_quarantines(db) if runs else ():
            quarantines[quarantine.run].append(quarantine)

        def iter_run(run: int) -> Iterator[RunFile]:
            for quarantine in quarantines[run]:
                for r in journal.iter_records(db, quarantine, states):
                    yield RunFile(r.original_path, r.size, r.hash, r.state, r.kept_path, bool(r.image_id))
            for link in () if quarantines[run] else operations.iter_operations(db, link_states, run):
                state = _LINK_STATES.get(link.state, "linked")
                yield RunFile(link.path, link.size, link.hash, state, link.source_path, False)

        return {run: (file for file in iter_run(run) if self.is_in_scope(file.path)) for run in runs}

    def find_entry(self, digest: bytes) -> Entry | None:
        """Return an indexed file of the directories that has the hash `digest`."""
        entries = find_entries_by_hash(self.catalogue.db, digest)
        return next((each for each in entries if not each.offline and self.is_in_scope(each.path)), None)

    def find_quarantined_path(self, digest: bytes) -> Path | None:
        """Return the current path of a file with the hash `digest` that was removed from the directories."""
        files = store.find_quarantined_files(self.catalogue.db, digest)
        return next((path for original_path, path in files if self.is_in_scope(original_path)), None)

    def undo_run(self, run: int, only: list[Path] | None, progress: Progress | None) -> Outcome:
        """Restore the files of `run`, or `only` these. `Review.undo_run` also reopens their groups."""
        self.get_run(run)
        return undo_run(self.catalogue, run, progress, only or self._directories)

    def purge_files(
        self, dry_run: bool = False, only: Collection[Path] | None = None, progress: Progress | None = None
    ) -> Outcome:
        """Like `Index.purge`, for the files that were removed from the directories."""
        with self._writer_lock.acquire_in_foreground():
            return purge_quarantine(
                self.catalogue, dry_run=dry_run, only=only, progress=progress, directories=self._directories
            )
