"""Decide which identical files to replace with links.

Every path stays, so companions, symbolic links and emptied directories are of no concern. A backup is: it
must not share its storage with the original.
"""

import functools
import os
import stat
import sys
from collections.abc import Mapping, Sequence, Set
from pathlib import Path

from lookalike.cleanup import disk, links, permissions
from lookalike.cleanup.disk import Refusal
from lookalike.cleanup.plans import Plan, Removal, SkippedRemoval
from lookalike.cleanup.policy import (
    SoftRefusal,
    cache_recent,
    check_backup,
    check_corruption,
    check_unchanged,
)
from lookalike.cleanup.scope import Scope, check_kept_file
from lookalike.duplicates.groups import Group, Member
from lookalike.matching.extended_attributes import read_attributes
from lookalike.store.operations import LinkType

MAX_HARD_LINKS = 1000  # paths of one file; NTFS allows 1,024


class LinkPlanBuilder:
    """`reflinked_hashes` has the content hash of each file that shares its storage since an earlier run."""

    def __init__(self, scope: Scope, reflinked_hashes: Mapping[str, bytes]) -> None:
        self.left: list[SkippedRemoval] = []
        self._scope, self._reflinked_hashes = scope, reflinked_hashes
        self._removals: dict[Path, Removal] = {}
        self._link_types: dict[int, LinkType | None] = {}  # by device
        self._link_counts: dict[Path, int] = {}  # of each kept file, with the planned links
        self._rules = LinkRules(scope)
        self._check_unchanged = cache_recent(functools.partial(check_unchanged, disk.FileChecker()))

    def build_plan(self) -> Plan:
        scope, removals = self._scope, [*self._removals.values()]
        return Plan(removals, self.left, scope.directories, scope.against, scope.protect, link=True)

    def add_group(self, group: Group, picks: Set[Path]) -> None:
        """Link each file to an identical one that is compatible, or else offer it to the later ones."""
        kept_files: dict[tuple[object, ...], Member] = {}
        for member in sorted(group.files, key=self._get_priority):
            entry, position = member.entry, self._scope.get_position(member.entry.path)
            try:
                device = self._check_unchanged(entry, "it").device
                access_key = device, self._rules.get_key(entry.path, self._get_link_type(entry.path, device))
            except (Refusal, OSError) as error:
                self.left.append(SkippedRemoval(entry.path, disk.describe_error(error), size=entry.size))
                continue
            keys = [(entry.hash, access_key, "against" if position.against else position.root)]
            fallbacks = [(entry.hash, access_key), (entry.hash,)]  # A pick may allow the first.
            lookups = [(entry.hash, access_key, "against"), *keys, *fallbacks]
            candidates = [kept_files[key] for key in lookups if key in kept_files]
            if position.against:
                pass
            elif candidates:
                self.add_file(member, candidates, entry.path in picks)
            elif entry.hash != group.keep.entry.hash:
                reason, kept_path = "it is not identical to the kept file", group.keep.entry.path
                self.left.append(SkippedRemoval(entry.path, reason, kept_path, size=entry.size))
            if entry.path not in self._removals and not (position.library or position.hidden):
                for key in keys + fallbacks:
                    if key not in kept_files or self._is_full(kept_files[key].entry.path):
                        kept_files[key] = member

    def _get_priority(self, member: Member) -> tuple[bool, ...]:
        """A file that has links already comes early, since replacing it would free nothing."""
        path = member.entry.path
        try:
            has_hard_links = os.stat(path).st_nlink > 1
        except OSError:
            has_hard_links = False
        return not self._scope.get_position(path).against, not has_hard_links, not self._is_reflink(member)

    def _is_reflink(self, member: Member) -> bool:
        return self._reflinked_hashes.get(os.fspath(member.entry.path)) == member.entry.hash

    def _is_full(self, kept_path: Path) -> bool:
        return self._link_counts.get(kept_path, 0) >= MAX_HARD_LINKS

    def _get_link_type(self, path: Path, device: int) -> LinkType | None:
        if device not in self._link_types:
            self._link_types[device] = links.detect_link_type(path)
        return self._link_types[device]

    def add_file(self, member: Member, candidates: Sequence[Member], picked: bool) -> None:
        """Plan to link `member` to the first of `candidates` that allows it, or list it in `left`."""
        entry, skipped = member.entry, []
        for kept in candidates:
            try:
                if entry.path not in self._removals:
                    self._add_link(member, kept, picked)
                return
            except (Refusal, OSError) as error:
                reason, pickable = disk.describe_error(error), isinstance(error, SoftRefusal)
                skipped.append(SkippedRemoval(entry.path, reason, kept.entry.path, pickable, size=entry.size))
        self.left.append(max(skipped, key=lambda each: each.pickable))

    def _add_link(self, member: Member, kept: Member, picked: bool) -> None:
        entry, path, kept_path = member.entry, member.entry.path, kept.entry.path
        if entry.hash != kept.entry.hash:
            raise Refusal("it is not identical to the kept file")
        if path in self._link_counts or path == kept_path or kept_path in self._removals:
            raise Refusal("it is a kept file, or its kept file is to be replaced")
        signature = self._check_unchanged(entry, "it")
        kept_signature = self._check_unchanged(kept.entry, "the kept file")
        if signature.is_same_file(kept_signature):
            return
        if not (link_type := self._get_link_type(path, signature.device)):
            raise Refusal("its file system has no links")
        if self._is_reflink(member):
            return
        self._rules.check_link(path, kept_path, link_type)
        if self._is_full(kept_path):
            raise Refusal(f"the kept file has {MAX_HARD_LINKS:,} hard links")
        if not picked:
            check_corruption(member)
            check_backup(self._scope, path, kept_path)
            if os.stat(path).st_nlink > 1:
                raise SoftRefusal("it has other hard links, so replacing it frees nothing")
        link_count = self._link_counts.get(kept_path) or os.stat(kept_path).st_nlink
        self._link_counts[kept_path] = link_count + (link_type == "hard_link")
        details = entry.size, entry.hash, kept_path, entry.hash, "identical", picked
        self._removals[path] = Removal(path, *details, link_type=link_type)


class LinkRules:
    """The rules that no pick overrides. They are checked in the plan, and again before each replacement."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._get_restrictions = functools.cache(_read_directory_restrictions)
        self.get_key = cache_recent(self._read_key)

    def _read_key(self, path: Path, link_type: LinkType | None) -> object:
        """Return a key that is equal for files that a link of `link_type` may join."""
        if link_type == "reflink":  # A clone on macOS starts with the attributes of its source.
            return read_attributes(path) if sys.platform == "darwin" else None
        is_protected = self._scope.get_position(path).protected
        restrictions = self._get_restrictions(os.path.dirname(path))
        return permissions.read_access(path), read_attributes(path), restrictions, is_protected

    def check_link(self, path: Path, kept_path: Path, link_type: LinkType) -> None:
        self._scope.check_position(path)
        check_kept_file(kept_path)
        status, access = os.stat(path), permissions.read_access(path)
        if status.st_dev != os.stat(kept_path).st_dev:
            raise Refusal("the kept file is on another volume")
        if not status.st_ino:  # Recovery tells a link from the original by its inode.
            raise Refusal("its file system reports no inode numbers")
        if not permissions.can_recreate(access):
            raise Refusal("it belongs to another user or group")
        if sys.platform == "win32" and not access.mode & stat.S_IWRITE:
            raise Refusal("it is read-only")
        position = self._scope.get_position(kept_path)
        if link_type == "hard_link" and (position.protected or position.library or position.hidden):
            raise Refusal("an edit through a hard link would change the kept file, which is protected")
        if self.get_key(path, link_type) != self.get_key(kept_path, link_type):
            if read_attributes(path) != read_attributes(kept_path):
                raise Refusal("its extended attributes differ from those of the kept file")
            raise Refusal("its owner or permissions, or those of its directory, differ from the kept file's")


def _read_directory_restrictions(directory: str) -> frozenset[object]:
    """Describe those of `directory` and its ancestors that not every user may enter.

    A hard link from a private directory to a public one would publish later edits.
    """
    if sys.platform == "win32":  # There, only a file's own ACL counts.
        return frozenset()
    accesses = map(permissions.read_access, [Path(directory), *Path(directory).parents])
    return frozenset(each._replace(mode=each.mode & 0o011) for each in accesses if ~each.mode & 0o011)
