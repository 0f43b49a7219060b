"""The `Index` class: the library's entry point, which delegates to the services and stages below it.

Stages are imported on first use, so that opening an index and reading its status load no NumPy.
"""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from lookalike.errors import LookalikeError, UnreadableImage, UsageError
from lookalike.images.find import PathLike, decode_path, resolve_path
from lookalike.indexing.arguments import check_argument
from lookalike.indexing.indexer import Indexer
from lookalike.indexing.preemption import PreemptibleWriterLock
from lookalike.indexing.public_methods import to_list, wrap_public_methods
from lookalike.methods import DEFAULT_METHOD
from lookalike.progress import Progress
from lookalike.store.catalogue import Catalogue
from lookalike.store.directories import Directories, resolve_directories
from lookalike.store.entries import Entry, find_entry_by_id, find_entry_by_path
from lookalike.store.filters import CaptureTime, Size
from lookalike.store.media import Media as Media
from lookalike.store.status import SkippedFile, Status, list_skipped, read_status

if TYPE_CHECKING:
    import numpy as np

    from lookalike.audit.report import Audit
    from lookalike.browsing.collection import Collection
    from lookalike.cleanup import Choice, Outcome, Plan, Run
    from lookalike.cleanup.review import Review
    from lookalike.duplicates.directories import RepeatedDirectories
    from lookalike.duplicates.groups import Groups, Kind
    from lookalike.images.picture import Region, Source
    from lookalike.importing import ImportPlan
    from lookalike.indexing.summary import Summary
    from lookalike.methods.base import Gallery, Method
    from lookalike.search.clustering import ImageCluster
    from lookalike.search.examples import Example
    from lookalike.search.results import Hits
    from lookalike.search.searcher import Searcher

type Methods = str | Method | Iterable[str | Method] | None


class UpdateOptions(TypedDict, total=False):
    files: PathLike | Iterable[PathLike]
    exclude: str | Sequence[str]
    jobs: int | None
    executor: Any
    wait: bool
    media: Media
    progress: Progress | None


class SearchOptions(TypedDict, total=False):
    method: str | Method | None
    text: str | None
    folders: Directories
    after: CaptureTime
    before: CaptureTime
    min_size: Size
    max_size: Size
    min_similarity: float | None
    significance: float | None
    rerank: bool
    offset: int
    media: Media
    verified: bool
    max_per_directory: int | None
    ignore_color: bool
    match_color: Source | tuple[int, int, int] | None
    update: bool
    progress: Progress | None


def get_default_index_path() -> Path:
    """Return `LOOKALIKE_INDEX`, or the user's own index in the platform's data directory."""
    if path := os.environ.get("LOOKALIKE_INDEX"):
        return Path(path)
    import platformdirs

    return platformdirs.user_data_path("lookalike", appauthor=False) / "index"


def _resolve_index_path(path: PathLike) -> Path:
    if os.fspath(check_argument("path", path)) in ("", ":memory:"):
        raise UsageError(f"`path` must name a directory for the index, not {os.fspath(path)!r}")
    if (resolved := decode_path(resolve_path(path))).exists() and not resolved.is_dir():
        raise LookalikeError(f"{resolved} is a file; an index is a directory")
    return resolved


@wrap_public_methods
class Index:
    """An index of image files, stored in the directory `path`, which is created. Threads may share it.

    `path` defaults to the user's own index, and `jobs`, the number of workers, to one per core.
    Omitting `folders` or `against` sets no restriction, while an empty list selects nothing.
    A `progress` callback receives the stage's name, the count done, and the total or None.
    """

    def __init__(self, path: PathLike | None = None, jobs: int | None = None) -> None:
        self.path = _resolve_index_path(get_default_index_path() if path is None else path)
        jobs = check_argument("jobs", jobs)
        self.catalogue = Catalogue(self.path)
        self.indexer = Indexer(self.catalogue, jobs)
        self._writer_lock = PreemptibleWriterLock(self.catalogue)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"

    @functools.cached_property
    def _searcher(self) -> Searcher:
        from lookalike.search.searcher import Searcher

        return Searcher(self.indexer)

    @property
    def is_read_only(self) -> bool:
        """Whether this process lacks permission to change the index."""
        return self.catalogue.read_only

    def close(self) -> None:
        """Stop the workers and close the index's files."""
        self.indexer.close()
        self.catalogue.close()

    # Updating

    def add(
        self, folders: Directories = None, methods: Methods = None, **options: Unpack[UpdateOptions]
    ) -> Summary:
        """Update directories recursively, reading only the files that changed.

        `methods` defaults to `markov`, `keypoints` and the stored ones. The options are `progress` and:

        - `files`: single files to update too.
        - `exclude`: globs to skip, which are stored with the directories.
        - `jobs`: the number of local workers. An `executor`, or a Dask client, replaces them.
        - `media`: read only "images" or only "videos".
        - `wait`: if false, raise `IndexBusy` instead of waiting for another writer.
        """
        return self.indexer.update(folders, to_list(methods), **options)

    def update_all(self, methods: Methods = None, **options: Any) -> Summary:
        """Update all that the index holds.

        The options are `exclude`, `jobs`, `executor`, `media`, `wait` and `progress`, as for `add`.
        """
        return self.indexer.update_all(to_list(methods), **options)

    def watch(
        self, folders: Directories = None, methods: Methods = None, **options: Any
    ) -> Iterator[Summary]:
        """Update `folders`, or the whole index, forever. Yield the first summary, then each with a change.

        It polls, so it also works on network shares and removable drives. The options are `exclude`,
        `jobs`, `executor`, `media`, `wait` and `progress`, as for `add`.
        """
        return self.indexer.watch(folders, to_list(methods), **options)

    def choose_update_methods(self, methods: Methods = None) -> list[str]:
        """List `methods` and the stored ones, as the command does. Without any, add the defaults."""
        return self.indexer.choose_update_methods(to_list(methods))

    def forget(self, folders: Directories = None, methods: str | Iterable[str] = ()) -> int:
        """Erase directories or whole methods from the index. Return the number of images removed."""
        return self.indexer.forget(folders, to_list(methods))

    # Reading

    def status(self, media: Media = None) -> Status:
        """Return the counts of images by directory and by method, and of skipped files by reason."""
        return read_status(self.catalogue, media)

    def methods(self) -> list[str]:
        """List the registered methods and extractors that have stored descriptors."""
        return self.indexer.list_methods()

    def skipped(self, folders: Directories = None, media: Media = None) -> list[SkippedFile]:
        """List the files that could not be indexed, each with the reason."""
        db = self.catalogue.db
        return [] if folders == [] else list_skipped(db, resolve_directories(db, folders), media=media)

    def get_entry(self, file: int | PathLike) -> Entry | None:
        """Return the indexed image with this id or path."""
        db = self.catalogue.db
        return find_entry_by_id(db, file) if isinstance(file, int) else find_entry_by_path(db, file)

    def files_of(self, contents: Iterable[int], folders: Directories = None) -> Iterator[Entry]:
        """Yield the files that have these content ids, in the order of `contents`."""
        return self._searcher.iter_entries(contents, folders)

    def gallery(self, method: str | Method = DEFAULT_METHOD, folders: Directories = None) -> Gallery:
        """Return a method's search array: a row for each item, whose id is in `ids`."""
        return self._searcher.get_gallery(method, folders)

    def vectors(
        self, method: str | Method = DEFAULT_METHOD, folders: Directories = None
    ) -> tuple[list[Path], np.ndarray]:
        """Return sorted paths, one per item of each file, and the float32 vectors that a search scans."""
        return self._searcher.export_vectors(method, folders)

    def browse(self, folders: Directories = None, media: Media = None) -> Collection:
        """Open a view of `folders` for a viewer: paged listings, thumbnails and searches. Close it after."""
        from lookalike.browsing.collection import Collection

        return Collection(self.indexer, self._writer_lock, folders, media)

    # Searching

    def search(
        self,
        query: Example | Sequence[Example] | None = None,
        n: int = 20,
        *,
        unlike: Example | Sequence[Example] = (),
        region: Region | None = None,
        **options: Unpack[SearchOptions],
    ) -> Hits:
        """Return the `n` best hits: copies and images that share a region with `query`, then similar ones.

        A query is a path, bytes, a PIL image, an array or a hit, or a list of these as one query. It may be
        a video. Its own file is excluded. `unlike` gives negative examples, and `region` (x, y, width,
        height) a part of the first example. The options, whose filters apply before the top `n`, are:

        - `method`: a name, a `Method`, or several names joined by `+`. By default, the index's best.
        - `text`: words, alone or with examples.
        - `folders`: only images in these directories.
        - `after`, `before`: only images taken on or after, or before, a date such as "2021-06".
        - `min_size`, `max_size`: pixels, as one number for both sides or two in either order.
        - `media`: only "images" or only "videos". A video is one hit, with the `time` of its best frame.
        - `verified`: if true, only hits that share a region with an example, which their `match` gives.
        - `min_similarity`: from 0 to 1. Verified hits are kept whatever their similarity.
        - `max_per_directory`: the maximum number of hits from one directory.
        - `ignore_color`: find the pattern in any colors. `match_color`: in this name, hex, RGB or image.
          Both first compute missing descriptors, with `progress`, unless `update` is false.
        - `significance`: the minimum p-value, for a method that has a significance test.
        - `rerank`: if false, order by the first comparison alone.
        - `offset`: the number of top hits to skip.
        """
        return self._searcher.search(query, unlike, region, n=n, **options)

    def search_many(self, queries: Iterable[Example], n: int = 20, **options: Any) -> list[Hits]:
        """Return a list of hits for each query. An unreadable query logs a warning and gets an empty list.

        It takes `unlike` and the options of `search`.
        """
        return self._searcher.search_many(queries, n=n, **options)

    def search_each(
        self, queries: Iterable[Example], n: int = 20, **options: Any
    ) -> Iterator[Hits | UnreadableImage]:
        """Like `search_many`, with its options, but yield each list of hits, or the query's error."""
        return self._searcher.search_each(queries, n=n, **options)

    def validate_search(
        self, examples: Sequence[PathLike | bytes] = (), *, region: Region | None = None, **options: Any
    ) -> None:
        """Raise the error that `search` would for `n` and its options, without needing an update first."""
        from lookalike.search.request import SearchRequest

        SearchRequest(**options).validate_arguments(self.catalogue.db, examples, region)

    def choose_search_methods(
        self,
        method: str | Method | None = None,
        text: str | None = None,
        *,
        for_update: bool = False,
        **options: Any,
    ) -> list[Method]:
        """Return the methods that `search` uses for its options. `for_update` adds missing default ones."""
        from lookalike.search.request import SearchRequest

        return SearchRequest(method=method, text=text, **options).select_methods(
            self.catalogue.db, for_update
        )

    # Clustering

    def groups(
        self,
        folders: Directories = None,
        method: str | Method | None = None,
        count: int | None = None,
        *,
        media: Media = None,
    ) -> list[ImageCluster]:
        """Cluster the images into `count` groups, or an automatic number. The largest comes first."""
        return self._searcher.cluster_files(folders, method, count, media)

    def group_contents(
        self,
        folders: Directories = None,
        method: str | Method | None = None,
        count: int | None = None,
        *,
        media: Media = None,
    ) -> list[np.ndarray]:
        """Like `groups`, but return an array of content ids for each group, the most typical first."""
        return self._searcher.cluster_contents(folders, method, count, media)

    def choose_grouping_method(self, method: str | Method | None = None, count: int | None = None) -> Method:
        """Return the method that `groups` uses, or raise its error for these arguments."""
        return self._searcher.choose_clustering_method(method, count)

    # Finding copies

    def duplicates(
        self,
        folders: Directories = None,
        against: Directories = None,
        keep: PathLike = "best",
        progress: Progress | None = None,
        *,
        update: bool = True,
        media: Media = None,
        near_duplicates: bool = False,
    ) -> Groups:
        """Find the groups of copies in the whole index, or in `folders`, after an `update` of those.

        With `against`, only copies across the two collections count, and the kept file is on that side.
        `keep` is best, oldest, newest, largest, a preferred format such as "heic", or a preferred directory.
        With `near_duplicates`, several shots of one moment form a group too, and the best one is kept.
        The result is a list whose `unchecked` names what could not be compared.
        """
        from lookalike.duplicates.finder import find_groups

        arguments = folders, against, keep, update, progress, media, near_duplicates
        return find_groups(self.indexer, *arguments, include_unreadable=True)

    def not_copies(self, paths: Iterable[PathLike]) -> None:
        """Record that no two of these files are copies. The mark follows moves, until their bytes change."""
        from lookalike.duplicates.marks import add_not_copies_mark

        add_not_copies_mark(self.catalogue, paths)

    def forget_not_copies(self, paths: Iterable[PathLike]) -> bool:
        """Remove the mark of `not_copies` from these files. Return whether any two of them had one."""
        from lookalike.duplicates.marks import remove_not_copies_mark

        return remove_not_copies_mark(self.catalogue, paths)

    def copies_among(self, query: Example | None, hits: Iterable[Entry]) -> list[Kind | None]:
        """Return "identical", "same" or "edited" for each hit that is a verified copy of `query`, or None."""
        from lookalike.duplicates.search_hits import find_copies_among

        return find_copies_among(self.catalogue, query, hits)

    def repeated_directories(
        self, folders: Directories = None, against: Directories = None, progress: Progress | None = None
    ) -> RepeatedDirectories:
        """Find the directories that are equal to, contained in or overlapping another, largest first.

        Files of every type count, by their bytes. With `against`, only relations to that side are listed.
        `plan_clean(relation.path, against=relation.other_path)` settles the copies between two directories.
        """
        from lookalike.duplicates.directories import find_repeated_directories

        return find_repeated_directories(self.catalogue, folders, against, progress)

    # Importing

    def plan_import(self, sources: Directories, library: PathLike, **options: Any) -> ImportPlan:
        """Plan to copy from `sources` what `library` lacks, or has in a worse version. No file is changed.

        The options are `progress` and `pattern`, the subdirectory for a capture time in `strftime` codes.
        """
        from lookalike.importing import create_import_plan

        return create_import_plan(self.indexer, sources, library, **options)

    def import_files(self, import_plan: ImportPlan, progress: Progress | None = None) -> Outcome:
        """Copy the files of a plan. Each copy is flushed and verified, and nothing is overwritten."""
        from lookalike.importing import apply_import_plan

        return apply_import_plan(self.catalogue, import_plan, progress)

    # Removing copies

    def plan_clean(self, folders: Directories = None, **options: Any) -> Plan:
        """Plan to remove the copies whose samples and other data a kept file has too. No file is changed.

        The options are `against`, `keep`, `update` and `progress`, as for `duplicates`, and:

        - `protect`: files and directories that are never removed.
        - `lossy`: if true, also remove resized and recompressed copies.
        - `link`: if true, keep every path, and replace identical files with reflinks or hard links.
        - `media`: only "images" or only "videos".
        - `near_duplicates`: if true, list the other shots of a burst too, so that they can be picked.
        - `picks`: copies to remove although they differ, or their directories.
        - `groups`: a result of `duplicates`, which replaces a new search.
        """
        from lookalike.cleanup import create_plan

        return create_plan(self.indexer, folders, **options)

    def plan_choices(self, choices: Iterable[Choice], folders: Directories = None, **options: Any) -> Plan:
        """Plan to remove exactly the files in `choices`.

        The options are `against`, `protect`, `link` and `groups`, as for `plan_clean`.
        """
        from lookalike.cleanup import plan_choices

        return plan_choices(self.indexer, choices, folders, **options)

    def clean(self, plan: Plan, progress: Progress | None = None) -> Outcome:
        """Move a plan's files into quarantine, or link them, after verifying each and its kept file."""
        from lookalike.cleanup import apply_plan

        return apply_plan(self.catalogue, plan, progress)

    def undo(self, run: int | None = None, progress: Progress | None = None) -> Outcome:
        """Undo the removals, links or imports of `run`, by default of the newest run that has any."""
        from lookalike.cleanup import undo_run

        return undo_run(self.catalogue, run, progress)

    def purge(self, run: int | None = None, **options: Any) -> Outcome:
        """Delete the quarantined files of `run`, or of all runs, whose kept files are verified to exist.

        The options are `dry_run`, `only` (the quarantined paths that a dry run reported), `directories`
        (those that the files were removed from) and `progress`.
        """
        from lookalike.cleanup import purge_quarantine

        return purge_quarantine(self.catalogue, run, **options)

    def runs(self) -> list[Run]:
        """List the cleanup runs in the journal, newest first."""
        from lookalike.cleanup import list_runs

        return list_runs(self.catalogue)

    def review(self, folders: Directories = None) -> Review:
        """Start an interactive review of the copies in `folders`, with one undoable decision at a time."""
        from lookalike.cleanup.review import Review

        return Review(self.indexer, self._writer_lock, folders)

    # Auditing

    def audit(
        self,
        directory: PathLike,
        labels: PathLike | bool | None = None,
        method: str | Method | None = None,
        **options: Any,
    ) -> Audit:
        """Update `directory`, and check its images for faults, copies, leaks, outliers and wrong labels.

        `labels` is a table or a COCO file, or False for none. By default they come from YOLO or COCO
        annotations, or from subdirectories. `method` gives the vectors for outliers and labels. The options
        are `progress`, a table's `label_column` and `encoding`, and `embeddings`: the user's own vectors,
        as a .npz file, a dict by path, or a pair of paths and vectors.
        """
        from lookalike.audit.auditor import run_audit

        return run_audit(self.indexer, directory, labels, method, **options)
