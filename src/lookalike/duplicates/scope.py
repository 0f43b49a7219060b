"""The files that a search for copies covers, their sides, and the constraints on grouping them."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path

import xxhash

from lookalike.duplicates.groups import Media, Side
from lookalike.images.find import decode_path, ensure_trailing_separator
from lookalike.matching.verification_result import VERIFICATION_VERSION
from lookalike.store import duplicates as store
from lookalike.store.catalogue import Connection
from lookalike.store.entries import Entry, find_entries_by_content
from lookalike.store.marks import MarkRow, list_mark_rows


class CannotLinkConstraints:
    """Cannot-link constraints from the user's marks: contents with a common tag never share a group."""

    def __init__(self, db: Connection) -> None:
        self.tags: dict[int, set[int]] = {}
        self.marked_identical_contents: set[int] = set()  # contents whose identical files were marked
        self._separations: dict[int, list[MarkRow]] = {}  # of single files, by content
        for row in list_mark_rows(db):
            if row.content and row.file_count > 1 and row.path_digest:
                self._separations.setdefault(row.content, []).append(row)
            elif row.content:
                self.tags.setdefault(row.content, set()).add(row.mark)
                if row.file_count > 1:
                    self.marked_identical_contents.add(row.content)

    def omit_separated_files(self, files: list[tuple[Entry, Side]]) -> list[tuple[Entry, Side]]:
        """Return the identical `files` without those that the user took out of their group, but not none."""
        rows = self._separations.get(files[0][0].content, ())
        separated = {entry.id for row in rows for entry in row.select_files([entry for entry, _ in files])}
        return [file for file in files if file[0].id not in separated] or files[:1]


class Scope:
    """The files of one kind of `media` that are online under `directories` (all, if none) and `against`."""

    def __init__(
        self,
        db: Connection,
        directories: tuple[bytes, ...],
        against: tuple[bytes, ...],
        media: Media = "images",
    ) -> None:
        self._db, self.directories, self.against, self.media = db, directories, against, media
        self.offline: list[bytes] = []
        self._ids: dict[Side, list[int]] = {"own": [], "against": []}
        self._sides: dict[str, Side] = {}
        self._paths: dict[Side, list[bytes]] = {"own": [], "against": []}  # offline directories too
        for directory_id, path, offline in store.list_directories(db):
            if not (side := self.get_side(path)):
                continue
            self._paths[side].append(path)
            if offline:
                self.offline.append(path)
            else:
                self._ids[side].append(directory_id)
                self._sides[str(decode_path(path))] = side
        self.directory_ids = self._ids["own"] + self._ids["against"]
        self.constraints = CannotLinkConstraints(db)

    def get_side(self, directory: bytes) -> Side | None:
        """Return the side of `directory`. Of nested given directories, the innermost decides."""
        directory = ensure_trailing_separator(directory)
        own = max((len(root) for root in self.directories or [b""] if directory.startswith(root)), default=-1)
        against = max((len(root) for root in self.against if directory.startswith(root)), default=-1)
        return "against" if against > own else "own" if own >= 0 else None

    def list_empty_directories(self) -> list[Path]:
        """Return the given directories that contribute no image to their side.

        If the own side is the rest of the index and is empty, return `against`: nothing was compared with it.
        """
        if not (self.directories or self._paths["own"]):
            return list(map(decode_path, self.against))
        roots = [(root, self._paths["own"]) for root in self.directories]
        roots += [(root, self._paths["against"]) for root in self.against]
        return [decode_path(root) for root, paths in roots if not any(p.startswith(root) for p in paths)]

    @functools.cached_property
    def contents(self) -> dict[Side, str]:
        """The content ids on each side, joined by commas."""
        return {side: store.join_content_ids(self._db, ids, self.media) for side, ids in self._ids.items()}

    def compute_cache_key(self, *other_inputs: object) -> bytes:
        """Return the cache key of clusters: a hash of the scope and all else that they depend on."""
        tags = sorted((content, sorted(tags)) for content, tags in self.constraints.tags.items())
        inputs = VERIFICATION_VERSION, bool(self.against), self.contents, tags, other_inputs
        return xxhash.xxh3_128_digest(repr(inputs).encode())

    def list_repeated_contents(self) -> list[int]:
        """Return the contents that have more than one path."""
        return store.list_repeated_contents(self._db, self.directory_ids, self.media)

    def get_files(self, contents: Iterable[int]) -> dict[int, list[tuple[Entry, Side]]]:
        """Return the files in scope of each of `contents` that has any, links last."""
        files_by_content = {}
        for content, entries in find_entries_by_content(self._db, contents).items():
            entries_with_side = ((entry, self._sides.get(os.path.dirname(entry.path))) for entry in entries)
            if files := [(entry, side) for entry, side in entries_with_side if side]:
                files_by_content[content] = files
        return files_by_content
