"""Decide what a library lacks of some sources. Planning changes no file, and never indexes a source."""

import contextlib
import functools
import os
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from lookalike.cleanup.companions import group_file_names, is_media
from lookalike.cleanup.recovery import recover_journal
from lookalike.cleanup.scope import resolve_existing
from lookalike.duplicates.directories.listing import ListedFile, hash_repeated_files
from lookalike.errors import UsageError
from lookalike.images.find import PathLike, decode_path
from lookalike.images.sidecar_times import SidecarIndex, read_sidecar_times
from lookalike.images.special_names import GENERATED_NAMES, MANAGED_SUFFIXES
from lookalike.importing import scanning
from lookalike.importing.headers import Header, read_headers
from lookalike.importing.plans import ImportFile, ImportPlan, Status
from lookalike.importing.targets import DEFAULT_PATTERN, TargetChooser, check_pattern
from lookalike.importing.variants import find_variants
from lookalike.importing.versions import Version, find_versions
from lookalike.indexing.indexer import Indexer
from lookalike.matching.extended_attributes import find_missing_attributes, read_attributes
from lookalike.progress import Progress, ignore_progress
from lookalike.store import operations
from lookalike.store.directories import Directories, resolve_directory

type FileSet = list[ListedFile]
"""Images and videos that belong together, followed by their other companions."""

MAX_COMPARED_COPIES = 16  # identical library files among which one with the source's attributes is sought
MTIME_RESOLUTION = 2 * 10**9  # nanoseconds; that of FAT, which is the coarsest


def create_import_plan(
    indexer: Indexer,
    sources: Directories,
    library: PathLike,
    *,
    pattern: str = DEFAULT_PATTERN,
    progress: Progress | None = None,
) -> ImportPlan:
    """See `Index.plan_import`."""
    check_pattern(pattern)
    progress, given = progress or ignore_progress, dict.fromkeys(resolve_existing(sources))
    roots = tuple(path for path in given if given.keys().isdisjoint(path.parents))
    library = decode_path(resolve_directory(indexer.catalogue.db, library))
    _check_library(library, roots)
    if any(operations.iter_operations(indexer.catalogue.db, operations.PENDING_STATES)):
        with indexer.catalogue.acquire_writer_lock():  # An interrupted run may have reserved names.
            recover_journal(indexer.catalogue)
    file_sets, other_files = _list_sources(roots, progress)
    source_files = {file.path: file for file in [*(f for each in file_sets for f in each), *other_files]}
    scanned = scanning.scan_library(library, roots, {file.name for file in source_files.values()})
    library_files = [file for file in scanned if file.path not in source_files]
    sizes = {file.size for file in source_files.values()}
    compared = [*source_files.values(), *(file for file in library_files if file.size in sizes)]
    hashes = hash_repeated_files(compared, progress, is_relevant=lambda file: file.path in source_files)
    builder = _PlanBuilder(indexer, TargetChooser(library, pattern), hashes.digests, library_files)
    media = [file for each in file_sets for file in each if is_media(file.name)]
    headers = {path: Header(problem=problem) for path, problem in hashes.problems.items()}
    unknown = [file for file in media if file.path not in headers and not builder.list_identical(file)]
    for count, (path, header) in enumerate(read_headers(indexer, [file.path for file in unknown]), 1):
        headers[path] = header
        progress("Reading dates", count, len(unknown))
    capture_times = {path: header.capture_time for path, header in headers.items() if header.is_comparable}
    versions = find_versions(indexer, capture_times, library, library_files, progress)
    versions |= find_variants(indexer, unknown, library_files, hashes.digests)
    for file_set in file_sets:
        builder.add_file_set(file_set, headers, versions)
    for file, reason in other_files.items():
        builder.add_other_file(file, hashes.problems.get(file.path, reason))
    return ImportPlan(builder.files, library, roots)


def _check_library(library: Path, sources: Sequence[Path]) -> None:
    if scanning.is_in_sources(library.resolve(), sources):
        raise UsageError(f"the library {library} is inside a source, and a source is never changed")
    if any(part.lower().endswith(MANAGED_SUFFIXES) for part in library.parts):
        raise UsageError(f"the library {library} is inside a directory that another program manages")
    if not library.is_dir() and (os.path.lexists(library) or not library.parent.is_dir()):
        raise UsageError(f"{library}: no such directory")  # Its drive may be offline.


def _list_sources(sources: Sequence[Path], progress: Progress) -> tuple[list[FileSet], dict[ListedFile, str]]:
    """Return the sets of files to import, and the other files with the reason why they are not."""
    file_sets, other_files = [], {}
    for files, hidden_name in scanning.scan_sources(sources):
        eligible = {
            file.name: file for file in files if not (hidden_name or file.problem or _is_generated(file))
        }
        groups = group_file_names([*eligible])
        file_sets += [[eligible[name] for name in group] for group in groups]
        grouped_names = {name for group in groups for name in group}
        for file in files:
            if file.name not in grouped_names:
                reason = "its suffix is not that of an image, a video or a companion of one"
                reason = "it is hidden" if file.name.startswith(".") else reason
                reason = "it was generated by the system" if _is_generated(file) else reason
                other_files[file] = file.problem or (f"it is inside {hidden_name}" if hidden_name else reason)
        progress("Listing", len(file_sets), None)
    return file_sets, other_files


def _is_generated(file: ListedFile) -> bool:
    """An AppleDouble file counts unless it holds a user's attributes that no system call will copy."""
    if file.name.startswith("._") and sys.platform != "darwin":
        with contextlib.suppress(OSError):
            return not read_attributes(Path(file.path).with_name(file.name[2:]))
    return file.name.startswith("._") or file.name.lower() in GENERATED_NAMES


class _PlanBuilder:
    """Treats the copies that it has planned as part of the library, so that identical sources share one."""

    def __init__(
        self,
        indexer: Indexer,
        targets: TargetChooser,
        digests: Mapping[str, bytes],
        library_files: Sequence[ListedFile],
    ) -> None:
        self.files: list[ImportFile] = []
        self._set_number = 0
        self._indexer, self._targets, self._digests = indexer, targets, digests
        self._paths: dict[bytes, list[Path]] = defaultdict(list)  # in the library, by hash
        self._names: dict[str, list[str]] = defaultdict(list)  # of the library's files, by directory
        self._planned: dict[Path, ImportFile] = {}  # by target
        self._companions: dict[bytes, dict[bytes, Path]] = {}  # by the hashes of an image and a companion
        for file in library_files:
            self._names[os.path.dirname(file.path)].append(file.name)
            if digest := digests.get(file.path):
                self._paths[digest].append(Path(file.path))
        self._get_groups = functools.cache(self._group_library_names)
        self._get_imported_hashes = functools.cache(
            lambda: operations.find_done_hashes(indexer.catalogue.db, "import")
        )

    def list_identical(self, file: ListedFile) -> list[Path]:
        return self._paths.get(self._digests.get(file.path, b""), [])

    def _add_file(
        self, file: ListedFile, status: Status, existing: Path | None, target: Path | None, reason: str | None
    ) -> None:
        record = ImportFile(
            Path(file.path), status, existing, target, reason, file.size, file.mtime, self._set_number
        )
        self.files.append(record)
        if target:
            self._planned.setdefault(target, record)

    def _add_duplicate(self, file: ListedFile, path: Path) -> None:
        """Add a file that is identical to `path`, which is in the library or is planned to be."""
        if first := self._planned.get(path):
            self._add_file(file, first.status, first.existing_path, path, f"it is identical to {first.path}")
        elif missing := self._find_missing_attributes(file, path):
            self._add_file(
                file, "unchecked", path, None, f"the library's file lacks its attributes ({missing})"
            )
        else:
            self._add_file(file, "present", path, None, None)

    def add_other_file(self, file: ListedFile, reason: str) -> None:
        if file.size and (identical := self._find_identical(file)) and identical not in self._planned:
            self._add_duplicate(file, identical)
        else:
            self._add_file(file, "unchecked", None, None, reason)

    def add_file_set(
        self, file_set: FileSet, headers: dict[str, Header], versions: Mapping[str, Version]
    ) -> None:
        """Copy what is missing of `file_set`: beside an identical image if possible, or else by date."""
        self._set_number += 1
        files = []
        for file in file_set:
            if problem := headers.get(file.path, Header()).problem:
                self._add_file(file, "unchecked", None, None, problem)
            else:
                files.append(file)
        if not (media := [file for file in files if is_media(file.name)]):
            for file in files:
                self.add_other_file(file, f"it belongs to {file_set[0].name}, which is not imported")
            return
        identical = {file: path for file in media if (path := self._find_identical(file))}
        for file in files[len(media) :]:
            digest = self._digests.get(file.path, b"")
            if path := next(filter(None, (self._get_companions(each).get(digest) for each in media)), None):
                identical[file] = path
        covered = {
            file: versions[file.path] for file in media if file.path in versions and file not in identical
        }
        covered = {
            f: v
            for f, v in covered.items()
            if v.status == "present" and not self._find_missing_attributes(f, v.path)
        }
        missing = [file for file in files if file not in identical and file not in covered]
        anchor = next((file for file in media if file in identical), None)
        targets: list[Path] | None = []
        if missing and anchor:
            targets = self._targets.reserve_beside(
                identical[anchor], anchor.name, [file.name for file in missing]
            )
        if missing and not targets:  # A companion is of no use without its image, nor the reverse.
            has_new_companion = not is_media(missing[-1].name)
            missing = [file for file in files if has_new_companion or file in missing or file not in media]
            capture_time = self._choose_capture_time(files, headers)
            targets = self._targets.reserve_by_date([file.name for file in missing], capture_time)
        copies = dict(zip(missing, targets or (), strict=True))
        for file in files:
            if file in copies:
                self._add_copy(file, copies[file], versions.get(file.path))
            elif file in identical:
                self._add_duplicate(file, identical[file])
            else:
                self._add_file(file, "present", covered[file].path, None, covered[file].reason)
        for image in media:
            for file in (
                each for each in files[len(media) :] if each in copies and each.path in self._digests
            ):
                self._get_companions(image).setdefault(self._digests[file.path], copies[file])

    def _add_copy(self, file: ListedFile, target: Path, version: Version | None) -> None:
        existing = next((path for path in self.list_identical(file)[:1] if path not in self._planned), None)
        if is_media(file.name) and (existing or (version and version.status == "present")):
            reason = "it has a companion or an extended attribute that the library's version lacks"
            self._add_file(file, "better", existing or (version and version.path), target, reason)
        elif version:
            existing = version.path if version.status == "better" else None
            self._add_file(file, version.status, existing, target, version.reason)
        else:
            self._add_file(file, "new", None, target, None)
        if digest := self._digests.get(file.path):
            self._paths[digest].append(target)

    def _find_identical(self, file: ListedFile) -> Path | None:
        """Prefer a file with the source's attributes. An earlier import would lose them again."""
        paths = [
            path for path in self.list_identical(file)[:MAX_COMPARED_COPIES] if not _is_alias(file, path)
        ]
        complete = (path for path in paths if not self._find_missing_attributes(file, path))
        imported = (path for path in paths if self._is_imported_from(file, path))
        return next(complete, None) or next(imported, None)

    def _is_imported_from(self, file: ListedFile, path: Path) -> bool:
        with contextlib.suppress(OSError):
            has_source_time = abs(os.stat(path).st_mtime_ns - file.mtime) <= MTIME_RESOLUTION
            return has_source_time and os.fspath(path) in self._get_imported_hashes()
        return False

    def _find_missing_attributes(self, file: ListedFile, path: Path) -> str:
        try:
            other = self._planned[path].path if path in self._planned else path
            return ", ".join(find_missing_attributes(Path(file.path), other))
        except OSError as error:
            return f"unreadable: {error.strerror}"

    def _get_companions(self, image: ListedFile) -> dict[bytes, Path]:
        """Return by hash the companions of the library's files that are identical to `image`."""
        if not (digest := self._digests.get(image.path)):
            return {}
        if digest not in self._companions:
            groups = ((path, self._get_groups(os.fspath(path.parent))) for path in self.list_identical(image))
            paths = (path.with_name(name) for path, group in groups for name in group.get(path.name, ()))
            self._companions[digest] = {
                self._digests[key]: path for path in paths if (key := str(path)) in self._digests
            }
        return self._companions[digest]

    def _group_library_names(self, directory: str) -> dict[str, list[str]]:
        return {name: group for group in group_file_names(self._names[directory]) for name in group}

    def _choose_capture_time(self, files: FileSet, headers: dict[str, Header]) -> datetime:
        """An XMP sidecar's time, or else the file's own, that from Takeout, or the modification time."""
        media = [file.path for file in files if is_media(file.name)]
        headers.update(read_headers(self._indexer, [path for path in media if path not in headers]))
        xmp_time = takeout_time = None
        if len(files) > len(media):
            paths = {os.fsencode(file.name): os.fsencode(file.path) for file in files}
            names = SidecarIndex(paths).find_names(os.fsencode(files[0].name))
            xmp_time, takeout_time = read_sidecar_times(paths[name] for name in names)
        for time in (xmp_time, *(headers[path].capture_time for path in media), takeout_time):
            if time:
                return datetime.fromisoformat(time)
        try:
            return datetime.fromtimestamp(files[0].mtime // 10**9)
        except OSError, OverflowError, ValueError:  # Windows refuses a time before 1970.
            return datetime(1970, 1, 1)


def _is_alias(file: ListedFile, path: Path) -> bool:
    """Return whether `path` is the source file itself, on another mount. A hard link outlives the source."""
    try:
        status = os.stat(path)
        return bool(status.st_ino) and status.st_nlink == 1 and os.path.samestat(status, os.stat(file.path))
    except OSError:
        return False
