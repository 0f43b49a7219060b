"""Decide which copies to remove. Planning changes no file."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from lookalike.cleanup import disk
from lookalike.cleanup.comparison import Task, compare_all
from lookalike.cleanup.disk import Refusal
from lookalike.cleanup.link_planning import LinkPlanBuilder
from lookalike.cleanup.plans import Choice, Plan, SkippedRemoval
from lookalike.cleanup.policy import PlanBuilder, create_task, has_more_pixels
from lookalike.cleanup.scope import LinkTargets, Scope, resolve_existing
from lookalike.duplicates.finder import find_groups
from lookalike.duplicates.groups import Group, Groups, Media, Member
from lookalike.errors import UsageError
from lookalike.images.find import PathLike, decode_path
from lookalike.indexing.indexer import Indexer
from lookalike.progress import Progress, ignore_progress
from lookalike.store import journal, operations
from lookalike.store.comparisons import Comparison
from lookalike.store.directories import Directories, list_paths, read_roots
from lookalike.store.entries import find_entry_by_path


def create_plan(
    indexer: Indexer,
    folders: Directories | None = None,
    *,
    against: Directories | None = None,
    protect: Directories | None = None,
    keep: PathLike = "best",
    picks: Directories | None = None,
    lossy: bool = False,
    link: bool = False,
    media: Media | None = None,
    near_duplicates: bool = False,
    update: bool = True,
    groups: Iterable[Group] | None = None,
    links: LinkTargets | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Plan to remove the copies in `folders`, by default in all indexed ones. An empty list selects none.

    By default a file is removed only if a kept file has all its samples and all its other data. `lossy` adds
    resized and recompressed copies. The other copies are listed in `left`, unless `picks` names them or their
    directories. A file with more pixels than its kept file may be the original, so `picks` must name it.

    `link` replaces byte-identical files with links instead. Another shot of a burst goes only if `picks`
    names it, or, with `near_duplicates`, its directory. `media` is "images" or "videos".

    The index is updated first, unless `update` is false. A caller can pass `groups` from `Index.duplicates`
    and `links` from `scope.find_link_targets`, which are otherwise searched for.
    """
    if link and lossy:
        raise UsageError("only identical files can be linked; give only one of `link` and `lossy`")
    if [] in (folders, against):
        return Plan([], [], link=link)
    directories, picks = resolve_existing(folders), list_paths(picks)
    scope = _create_scope(indexer, directories, against, protect, links)
    picked_paths = resolve_existing(picks)
    for pick in picks:
        if os.path.islink(pick) and os.path.isfile(pick):
            raise UsageError(f"{os.fspath(pick)} was picked, but it is a link; links are never removed")
    picked_files = {path for path in picked_paths if not path.is_dir()}
    search = functools.partial(
        find_groups,
        indexer,
        directories,
        scope.against,
        keep,
        progress=progress,
        media=media,
        include_unreadable=True,
    )
    found = search(update, near_duplicates=near_duplicates) if groups is None else groups
    summary, found = found.summary if isinstance(found, Groups) else None, list(found)
    if groups is None and not (near_duplicates or link) and _find_ungrouped(picked_files, found):
        found = search(False, near_duplicates=True)
    if unknown := _find_ungrouped(picked_files, found):
        raise UsageError(f"{min(unknown)} was picked, but it is not a copy of any other file here")
    groups = [each for each in found if media in (None, each.keep.entry.media)]
    for group in groups:
        hash_unreadable_files(group)
    picked_scope = Scope(picked_paths, (), ())

    def is_picked(member: Member, group: Group) -> bool:
        if member.entry.path in picked_files:
            return True
        is_eligible = near_duplicates or member.relation != "near_duplicate"
        is_in_directory = picked_scope.get_position(member.entry.path).root is not None
        return is_eligible and is_in_directory and not has_more_pixels(member, group.keep)

    def select_picks(group: Group) -> set[Path]:
        return {member.entry.path for member in group.files if picks and is_picked(member, group)}

    if link:
        link_builder = LinkPlanBuilder(scope, operations.find_done_hashes(indexer.catalogue.db, "reflink"))
        for group in groups:
            link_builder.add_group(group, select_picks(group))
        return dataclasses.replace(link_builder.build_plan(), summary=summary)
    comparisons = compare_all(indexer, _list_tasks(groups, scope, lossy), progress or ignore_progress)
    indexed_links = journal.find_indexed_links(indexer.catalogue.db)
    builder = PlanBuilder(scope, indexed_links, comparisons, functools.partial(_compare_one, indexer), lossy)
    for group in groups:
        _plan_group(group, builder, select_picks(group), prefer_protected=keep == "best")
        if group.keep.entry.path in picked_files:
            builder.left.append(SkippedRemoval(group.keep.entry.path, "it is the kept file of its group"))
    return dataclasses.replace(builder.build_plan(), summary=summary)


def plan_choices(
    indexer: Indexer,
    choices: Iterable[Choice],
    folders: Directories | None = None,
    *,
    against: Directories | None = None,
    protect: Directories | None = None,
    link: bool = False,
    groups: Iterable[Group] | None = None,
    links: LinkTargets | None = None,
) -> Plan:
    """Plan to remove exactly the files in `choices`, edited ones included, each for its `Choice.keep`.

    A file is removed only if it and that file are in one group of copies. No kept file is removed.
    `link`, `groups` and `links` are as for `create_plan`.
    """
    if [] in (folders, against):
        return Plan([], [], link=link)
    directories = resolve_existing(folders)
    scope = _create_scope(indexer, directories, against, protect, links)
    if groups is None:
        groups = find_groups(indexer, directories, scope.against)
    members = {member.entry.path: (group, member) for group in groups for member in group.files}
    db = indexer.catalogue.db
    builder = PlanBuilder(scope, journal.find_indexed_links(db), {}, functools.partial(_compare_one, indexer))
    link_builder = LinkPlanBuilder(scope, operations.find_done_hashes(db, "reflink")) if link else None

    def get_indexed_path(path: PathLike) -> Path:
        entry = find_entry_by_path(db, path)
        return entry.path if entry else Path(os.path.abspath(path))

    resolved = [(get_indexed_path(choice.keep), list_paths(choice.remove)) for choice in choices]
    builder.kept_paths.update(kept_path for kept_path, _ in resolved)
    for kept_path, paths in resolved:
        kept_group, kept = members.get(kept_path, (None, None))
        for path in map(get_indexed_path, paths):
            group, member = members.get(path, (None, None))
            if not (group and member and kept and group is kept_group):
                reason = "it is not a verified copy of the kept file"
                (link_builder or builder).left.append(SkippedRemoval(path, reason, kept_path))
            elif link_builder:
                link_builder.add_file(member, [kept], picked=True)
            elif path not in builder.removed_paths:
                builder.add_file(member, [kept], group, picked=True)
    return (link_builder or builder).build_plan()


def hash_unreadable_files(group: Group) -> None:
    """Hash the corrupt files that could not be indexed, since a file is verified before it is moved."""
    for index, member in enumerate(group.files):
        if not member.entry.hash:
            with suppress(Refusal):
                entry = dataclasses.replace(member.entry, hash=disk.hash_file(member.entry.path, "it"))
                group.files[index] = dataclasses.replace(member, entry=entry)


def _find_ungrouped(paths: set[Path], groups: list[Group]) -> set[Path]:
    return paths and paths - {member.entry.path for group in groups for member in group.files}


def _compare_one(indexer: Indexer, task: Task) -> Comparison | None:
    return compare_all(indexer, [task], ignore_progress).get(task.key)


def _create_scope(
    indexer: Indexer,
    directories: tuple[Path, ...],
    against: Directories | None,
    protect: Directories | None,
    links: LinkTargets | None,
) -> Scope:
    references = resolve_existing(against)
    if not directories:
        roots = map(decode_path, read_roots(indexer.catalogue.db))
        directories = tuple(root for root in roots if not any(map(root.is_relative_to, references)))
    return Scope(directories, references, resolve_existing(protect), links)


def _list_tasks(groups: list[Group], scope: Scope, lossy: bool) -> Iterator[Task]:
    """Yield a comparison for each removable file that is not identical to its group's canonical file."""
    for group in groups:
        for member in group.files:
            if not member.corruption and (task := create_task(member, group.keep, lossy)):
                position = scope.get_position(member.entry.path)
                if not (position.against or position.protected or position.library or position.hidden):
                    yield task


def _plan_group(group: Group, builder: PlanBuilder, picks: set[Path], prefer_protected: bool) -> None:
    """Remove each file in turn for one that is already kept, or else keep it.

    The replacement is the group's canonical file, or is identical to that or to the removed file. So a
    directory without the canonical file, or an edit that exists twice, is still reduced to one file.
    """
    canonical, kept_files = group.keep, _KeptFiles(builder)

    def get_priority(member: Member) -> tuple[bool, ...]:
        position = builder.scope.get_position(member.entry.path)
        is_fixed = position.against or (position.protected and prefer_protected)
        is_picked = member.entry.path in picks
        return not is_fixed, member is not canonical, is_picked, member.entry.hash != canonical.entry.hash

    for member in sorted(group.files, key=get_priority):
        if (path := member.entry.path) in builder.removed_paths:  # as another image's companion
            continue
        candidates = list(kept_files.find_replacements(member, canonical))
        if member is not canonical and canonical.entry.path not in builder.removed_paths:
            candidates.append(canonical)
        if candidates and not builder.scope.get_position(path).against:
            builder.add_file(member, candidates, group, picked=path in picks and member is not canonical)
        if path not in builder.removed_paths:
            kept_files.add_member(member)


class _KeptFiles:
    """The kept files of one group, with constant-time lookup, since a group may have thousands."""

    def __init__(self, builder: PlanBuilder) -> None:
        self._builder = builder
        self._members: dict[tuple[object, ...], Member] = {}

    def add_member(self, member: Member) -> None:
        entry, position = member.entry, self._builder.scope.get_position(member.entry.path)
        if (
            not entry.is_link
            and not entry.offline
            and (position.against or not (position.library or position.hidden))
        ):
            storage = self._builder.get_storage_key(member)
            self._members.setdefault((entry.hash, storage, self._builder.get_companion_key(member)), member)
            self._members.setdefault((entry.hash, storage), member)

    def find_replacements(self, member: Member, canonical: Member) -> Iterator[Member]:
        storages = "against", self._builder.get_storage_key(member)
        companions = self._builder.get_companion_key(member)
        for digest in (member.entry.hash, canonical.entry.hash):
            for storage in storages:
                for key in ((digest, storage, companions), (digest, storage)):
                    if key in self._members:
                        yield self._members[key]
