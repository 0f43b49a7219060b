"""Compare directories with the catalogue: record what is deleted or offline, and list the files to read."""

import marshal
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import xxhash

from lookalike.images.find import (
    SEPARATOR,
    DirectoryWalker,
    Listing,
    StatSignature,
    decode_path,
    ensure_trailing_separator,
    has_video_suffix,
    is_inside,
    iter_ancestors,
    read_stat_signature,
    split_path,
    stat_directory,
)
from lookalike.images.formats import DECODER_VERSION
from lookalike.images.live_photos import find_paired_videos
from lookalike.images.sidecar_times import SidecarIndex
from lookalike.indexing.summary import Summary
from lookalike.progress import Progress
from lookalike.store import directories, scan_state
from lookalike.store import files as file_store
from lookalike.store.catalogue import Catalogue
from lookalike.store.directories import DirectoryRecord, wrap_signature_to_int64, wrap_to_int64
from lookalike.store.status import SkippedFile

TRANSACTION_FILE_COUNT = 2000  # A transaction for each directory would be slow.


class PendingFile(NamedTuple):
    signature: StatSignature
    sidecar_names: tuple[bytes, ...]
    sidecar_digest: bytes | None
    has_still: bool  # It is a video named like a still image beside it.
    file_id: int | None  # None if the catalogue does not have the file
    previous_content: int | None
    is_usable: bool  # It is unchanged and described; only its sidecars or the decoders changed.


@dataclass
class PendingDirectory:
    """The files to read in one directory."""

    id: int
    path: bytes
    listing_digest: bytes | None  # to store once all are read; None if only some files were listed
    remaining_count: int
    packed_files: bytes  # a million pending files take 75 MB in this form

    def unpack_files(self) -> Iterator[PendingFile]:
        return map(PendingFile._make, marshal.loads(self.packed_files))


class DirectoryScan:
    """Compares files with the catalogue, and collects in `pending` those that need to be read.

    With `media`, "images" or "videos", existing files of the other kind are left as they are.
    """

    def __init__(
        self, catalogue: Catalogue, method_ids: list[int], summary: Summary, media: str | None = None
    ) -> None:
        self._media = media
        self._catalogue, self._method_ids, self._summary = catalogue, method_ids, summary
        self.pending: list[PendingDirectory] = []
        self.removed_contents: Counter[int] = Counter()  # of removed files, which may have only moved

    def scan_directories(self, roots: Set[bytes], progress: Progress) -> None:
        """Scan `roots` and all their subdirectories."""
        db = self._catalogue.db
        records = directories.read_directories(db, roots)
        exclude_globs = directories.read_roots(db)
        index_directory = ensure_trailing_separator(os.fsencode(self._catalogue.directory))
        walker = DirectoryWalker(exclude_globs, avoid=[index_directory])
        # A root inside another is scanned even if it is hidden.
        nested_roots = [
            root
            for root in exclude_globs
            if is_inside(root, roots) and os.path.isdir(root) and not _is_excluded(walker, root, roots)
        ]
        listed_paths, unreachable_paths, file_count = set(), set(), 0
        ignored_suffixes: Counter[str] = Counter()
        for listings in _batch_listings(walker.iter_listings({*roots, *nested_roots})):
            with self._catalogue.transaction():
                for listing in listings:
                    if self._is_unreachable(listing, records, roots):
                        unreachable_paths.add(listing.path)
                    elif not listing.error:
                        listed_paths.add(listing.path)
                        self._compare_listing(listing, records.get(listing.path))
                        file_count += len(listing.files)
                        if listing.ignored_suffixes:
                            ignored_suffixes.update(listing.ignored_suffixes)
            progress("Looking", file_count, None)
        self._summary.ignored_suffixes = dict(ignored_suffixes.most_common())
        with self._catalogue.transaction():
            self._classify_unlisted(records, listed_paths, unreachable_paths, walker)

    def scan_files(self, paths: Iterable[bytes]) -> None:
        """Scan single files, and no other image in their directories."""
        paths_by_directory: dict[bytes, set[bytes]] = {}
        for path in paths:
            paths_by_directory.setdefault(split_path(path)[0], set()).add(path)
        for directory, directory_paths in sorted(paths_by_directory.items()):
            with self._catalogue.transaction():
                self._scan_files_in(directory, directory_paths)

    def _scan_files_in(self, directory: bytes, paths: set[bytes]) -> None:
        db, skipped = self._catalogue.db, self._summary.skipped
        record = directories.read_directory(db, directory)
        existing_paths = set(filter(os.path.lexists, paths))
        identity, sibling_names = None, []
        with suppress(OSError):
            status = stat_directory(directory)
            identity = wrap_to_int64(status.st_dev), wrap_to_int64(status.st_ino)
            sibling_names = os.listdir(directory)
        # A missing or replaced directory with none of its files may be a drive that is not mounted.
        if record and record.image_count and identity != (record.device, record.inode) and not existing_paths:
            names = scan_state.read_file_names(db, record.id)
            if not any(os.path.lexists(directory + name) for name in names):
                scan_state.mark_offline(db, record.id)
                self._summary.offline.append(decode_path(directory))
                return
        subdirectories = set(filter(os.path.isdir, existing_paths))
        listing = Listing(directory, files=[*map(read_stat_signature, existing_paths - subdirectories)])
        if identity and (record or listing.files):
            record = scan_state.save_online_directory(db, record, directory, *identity)
            self._compare_files(record.id, listing, sibling_names, None)
        for path in sorted(subdirectories):
            skipped.append(SkippedFile(decode_path(path), "folder in a list of files"))
        for path in sorted(paths - existing_paths):
            if record and (files := scan_state.read_files(db, record.id, (), [split_path(path)[1]])):
                self._remove_files(record.id, directory, files.values())
            else:
                skipped.append(SkippedFile(decode_path(path), "not found"))

    def _is_unreachable(
        self, listing: Listing, records: dict[bytes, DirectoryRecord], roots: Set[bytes]
    ) -> bool:
        if isinstance(listing.error, FileNotFoundError | NotADirectoryError):
            return listing.path in roots
        if listing.error:
            cause = listing.error.strerror or ""
            self._summary.skipped.append(SkippedFile(decode_path(listing.path), "unreadable folder", cause))
            return True
        if not (listing.is_empty and (record := records.get(listing.path))):
            return False
        # An emptied directory keeps its device and inode. A mount point without its drive has others.
        is_replaced = (record.device, record.inode) != _get_identity(listing)
        parent = records.get(split_path(listing.path)[0])
        return is_replaced and (parent is None or _is_mount_point(record, parent) or _is_link(listing.path))

    def _compare_listing(self, listing: Listing, record: DirectoryRecord | None) -> None:
        db = self._catalogue.db
        digest = _compute_digest((DECODER_VERSION, listing.files, listing.sidecars))
        record = scan_state.save_online_directory(db, record, listing.path, *_get_identity(listing))
        scan_state.save_ignored_suffixes(db, record, listing.ignored_suffixes)
        has_methods = {*map(str, self._method_ids)} <= {*record.complete_method_ids.split()}
        if record.listing_digest == digest and has_methods and not self._list_other_media(listing):
            self._summary.unchanged += record.image_count
        else:
            names = [file[0] for file in listing.files]
            self._compare_files(record.id, listing, names, digest)

    def _list_other_media(self, listing: Listing) -> set[bytes]:
        """Return the names of the files that `media` excludes."""
        files = listing.files if self._media else ()
        return {file[0] for file in files if has_video_suffix(file[0]) != (self._media == "videos")}

    def _compare_files(
        self, directory_id: int, listing: Listing, sibling_names: list[bytes], digest: bytes | None
    ) -> None:
        """With `digest=None`, `listing` has only some of the directory's files."""
        db, path = self._catalogue.db, listing.path
        names = None if digest else [signature[0] for signature in listing.files]
        records = scan_state.read_files(db, directory_id, self._method_ids, names)
        all_sidecars = [sidecar[0] for sidecar in listing.sidecars] if digest else sibling_names
        sidecar_index = SidecarIndex(all_sidecars) if all_sidecars else None
        paired_videos = find_paired_videos(sibling_names)
        if excluded_names := self._list_other_media(listing):
            digest = None  # The directory is not complete without them.
        pending_files: list[tuple[object, ...]] = []  # the fields of `PendingFile`
        for signature in sorted(listing.files):
            if (name := signature[0]) in excluded_names:
                records.pop(name, None)
                continue
            if not signature[4]:  # On Windows a listing has no inode or device, and a stat call is slow.
                signature = (*signature[:4], *read_stat_signature(path + name)[4:6], signature[6])
            signature = wrap_signature_to_int64(signature)
            sidecar_names = sidecar_index.find_names(name) if sidecar_index else ()
            sidecar_digest = None
            if sidecar_names:
                sidecar_digest = _compute_digest([read_stat_signature(path + n)[:4] for n in sidecar_names])
            if has_still := name in paired_videos:  # The video is read again when its still comes or goes.
                sidecar_digest = _compute_digest([sidecar_digest])
            file = signature, sidecar_names, sidecar_digest, has_still
            if (record := records.pop(name, None)) is None:
                pending_files.append((*file, None, None, False))
                continue
            is_usable = bool(record[:4] == signature[:4] and record.is_complete)
            is_current = record.sidecar_digest == sidecar_digest and record.decoder_version >= DECODER_VERSION
            if is_usable and is_current:
                self._summary.unchanged += record.content is not None
                if record[4:7] != signature[4:]:  # A remount may change the numbers.
                    scan_state.save_file_identity(db, record.id, signature[4:])
            else:
                pending_files.append((*file, record.id, record.content, is_usable))
        if records:
            self._remove_files(directory_id, path, records.values())
        if pending_files:
            scan_state.clear_listing(db, directory_id, unless_digest=digest)
            packed = marshal.dumps(pending_files)
            self.pending.append(PendingDirectory(directory_id, path, digest, len(pending_files), packed))
        elif digest:
            scan_state.mark_complete(db, directory_id, digest, self._method_ids)

    def _remove_files(self, directory_id: int, path: bytes, records: Iterable[scan_state.FileRecord]) -> None:
        files = [(record.id, record.content) for record in records]
        self.removed_contents.update(file_store.remove_files(self._catalogue.db, directory_id, path, files))

    def _classify_unlisted(
        self,
        records: dict[bytes, DirectoryRecord],
        listed_paths: set[bytes],
        unreachable_paths: set[bytes],
        walker: DirectoryWalker,
    ) -> None:
        """A directory that was not listed is offline if its drive or a parent is, and otherwise deleted."""
        db = self._catalogue.db
        offline_roots: dict[bytes, bytes] = {}  # the outermost offline ancestor of each offline directory
        roots_with_images = set()
        for path in sorted(records.keys() - listed_paths):
            record, (parent, name) = records[path], split_path(path)
            unreachable_ancestors = filter(unreachable_paths.__contains__, iter_ancestors(path))
            root = offline_roots.get(parent) or next(unreachable_ancestors, None)
            if not root and parent in listed_paths and parent in records:
                is_unmounted = (
                    _is_mount_point(record, records[parent]) or _is_link(path)
                ) and not os.path.isdir(path)
                root = path if is_unmounted and not walker.is_excluded(parent, name) else None
            if root:
                offline_roots[path] = root
                roots_with_images |= {root} if record.image_count else set()
                scan_state.mark_offline(db, record.id)
            else:
                self.removed_contents.update(file_store.remove_directory(db, record.id, path))
        self._summary.offline += map(decode_path, sorted(roots_with_images))


def _get_identity(listing: Listing) -> tuple[int, int]:
    return wrap_to_int64(listing.device), wrap_to_int64(listing.inode)


def _is_mount_point(record: DirectoryRecord, parent: DirectoryRecord) -> bool:
    return record.device != parent.device if record.is_mount_point is None else bool(record.is_mount_point)


def _is_link(directory: bytes) -> bool:
    path = directory.removesuffix(SEPARATOR)
    return os.path.islink(path) or os.path.isjunction(path)


def _compute_digest(value: Any) -> bytes:
    return xxhash.xxh3_128_digest(marshal.dumps(value, 2))  # Version 2 does not depend on object identity.


def _is_excluded(walker: DirectoryWalker, directory: bytes, roots: Set[bytes]) -> bool:
    """Whether a glob excludes `directory`, or a directory between it and `roots`."""
    while directory not in roots:
        directory, name = split_path(directory)
        if walker.is_excluded(directory, name):
            return True
    return False


def _batch_listings(listings: Iterator[Listing]) -> Iterator[list[Listing]]:
    batch, file_count = [], 0
    for listing in listings:
        batch.append(listing)
        file_count += len(listing.files) + 5  # A directory costs about as much as five files.
        if file_count >= TRANSACTION_FILE_COUNT:
            yield batch
            batch, file_count = [], 0
    yield batch
