"""The removal policy: the rules that always apply, and those that a pick overrides."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lookalike.cleanup import disk
from lookalike.cleanup.companions import Companion, CompanionFinder
from lookalike.cleanup.comparison import Task
from lookalike.cleanup.disk import Refusal
from lookalike.cleanup.plans import Plan, Removal, Sidecar, SkippedRemoval
from lookalike.cleanup.scope import Scope, check_kept_file
from lookalike.duplicates.groups import Group, Member
from lookalike.matching.extended_attributes import find_missing_attributes, read_attributes
from lookalike.store.comparisons import Comparison, ComparisonKey
from lookalike.store.directories import wrap_to_int64
from lookalike.store.entries import Entry

_STATUS_REASONS = {
    "different": "it is resized or recompressed",
    "edit": "it differs from the kept file by more than resizing and compression explain",
    "source": "it may be of better quality than the kept file",
    "metadata": "it has metadata that the kept file lacks ({})",
    "frames": "it has several frames or pages, and they are not stored as the kept file's are",
    "unsupported": "it differs from the kept file, and its data cannot be compared in full ({})",
    "streams": "it has streams that the kept file lacks ({})",
    None: "it could not be compared with the kept file at full size",
}

cache_recent = functools.lru_cache(256)
"""The files of one group are looked at many times in a row. Applying a plan checks them again."""


class SoftRefusal(Refusal):
    """A refusal that a pick overrides."""


class _LossyRefusal(SoftRefusal):
    """The only objection is that the file is resized or recompressed."""


class PlanBuilder:
    """Applies the policy file by file. `kept_paths` and `removed_paths` never intersect.

    `compare_streams` is called only for a video that would otherwise be removed, since it decodes both files.
    """

    def __init__(
        self,
        scope: Scope,
        indexed_links: Mapping[Path, Path],
        comparisons: Mapping[ComparisonKey, Comparison],
        compare_streams: Callable[[Task], Comparison | None],
        lossy: bool = False,
    ) -> None:
        self._compare_streams = compare_streams
        self.scope = scope
        self.removed_paths: set[Path] = set()
        self.kept_paths: set[Path] = set()
        self.left: list[SkippedRemoval] = []
        self._indexed_links, self._comparisons, self._lossy = indexed_links, comparisons, lossy
        self._removals: list[Removal] = []
        self._kept_companions: set[Path] = set()  # those that replace the companions of a removed file
        self._companions, self._checker = CompanionFinder(), disk.FileChecker()
        self._find_companions = functools.cache(self._companions.find_companions)
        self._check_unchanged = cache_recent(functools.partial(check_unchanged, self._checker))
        self._stat_file, self._read_attributes = cache_recent(os.stat), cache_recent(read_attributes)

    def build_plan(self) -> Plan:
        scope = self.scope
        left = [each for each in self.left if each.path not in self.removed_paths]
        emptied = scope.find_emptied_directories(self.removed_paths)
        return Plan(self._removals, left, scope.directories, scope.against, scope.protect, None, emptied)

    def get_storage_key(self, member: Member) -> object:
        """Return a key that is equal for files under one root on one volume, which are not backups."""
        position = self.scope.get_position(member.entry.path)
        if position.against:
            return "against"
        try:
            return position.root, self._stat_file(member.entry.path).st_dev
        except OSError:
            return position.root, None

    def get_companion_key(self, member: Member) -> object:
        """Return a key that is equal for files with identical companions and extended attributes."""
        path = member.entry.path
        try:
            companions = [each for each in self._find_companions(path) if not each.is_apple_double]
            return frozenset(map(self._companions.get_hash, companions)), self._read_attributes(path)
        except Refusal, OSError:
            return None

    def add_file(self, member: Member, candidates: Sequence[Member], group: Group, picked: bool) -> None:
        """Plan to remove `member` for the first of `candidates` that can replace it, or list it in `left`."""
        refusals: list[tuple[Refusal, Member]] = []
        for override in (False, True) if picked else (False,):
            for kept in candidates:
                try:
                    self._check_hard_rules(member, kept)
                    kept_companions = [] if override else self._check_soft_rules(member, kept, group)
                    self._check_streams(member, kept)
                    self._add_removal(member, kept, group, override)
                    self._kept_companions.update(kept_companions)
                    return
                except Refusal as refusal:
                    refusals.append((refusal, kept))
        if picked:
            reason, kept = refusals[-1]
        else:
            reason, kept = max(refusals, key=lambda each: isinstance(each[0], _LossyRefusal))
        pickable = not picked and any(isinstance(each, SoftRefusal) for each, _ in refusals)
        note = "; it has more pixels than the kept file" if pickable and has_more_pixels(member, kept) else ""
        entry, lossy = member.entry, isinstance(reason, _LossyRefusal)
        self.left.append(
            SkippedRemoval(entry.path, f"{reason}{note}", kept.entry.path, pickable, lossy, entry.size)
        )

    def _check_hard_rules(self, member: Member, kept: Member) -> None:
        path, kept_path = member.entry.path, kept.entry.path
        if path in self.kept_paths or path == kept_path:
            raise Refusal("it is a kept file")
        if kept_path in self.removed_paths:
            raise Refusal("the kept file is to be removed")
        self.scope.check_removable(path, self._indexed_links)
        check_kept_file(kept_path)
        if self._check_unchanged(kept.entry, "the kept file").is_same_file(
            self._check_unchanged(member.entry, "it")
        ):
            raise Refusal("it and the kept file are one file")
        if Companion(kept_path, "partner") in self._find_companions(path):
            raise Refusal("it and the kept file are a RAW and JPEG pair")

    def _check_streams(self, member: Member, kept: Member) -> None:
        """Refuse a video with an audio or subtitle stream that `kept` lacks, even if it was picked."""
        if member.entry.duration is not None and member.entry.hash != kept.entry.hash:
            task = Task(kept.entry, member.entry, True, member.time_offset - kept.time_offset)
            status, detail = self._compare_streams(task) or (None, "")
            if status != "copy":
                raise Refusal(_STATUS_REASONS[status].format(detail))

    def _check_soft_rules(self, member: Member, kept: Member, group: Group) -> list[Path]:
        """Return the companions of `kept` that replace those of `member`."""
        path, kept_path = member.entry.path, kept.entry.path
        is_identical = member.entry.hash == kept.entry.hash
        check_corruption(member)
        if kept.corruption == "undetermined":
            check_corruption(kept)
        is_lossy = not is_identical and self._check_content(member, kept, group)
        try:  # The index has no device or link count on Windows.
            status, kept_status = self._stat_file(path), self._stat_file(kept_path)
        except OSError as error:
            raise Refusal(disk.describe_error(error)) from None
        kept_position = self.scope.get_position(kept_path)
        if not kept_position.against:
            check_backup(self.scope, path, kept_path)
            if status.st_dev != kept_status.st_dev:
                raise SoftRefusal("it may be a backup: the kept file is on another volume")
            if managed := kept_position.library or kept_position.hidden:
                raise SoftRefusal(f"the kept file is inside {managed}, whose program may delete it")
        if status.st_nlink > 1:
            raise SoftRefusal("it has other hard links, so removing it frees nothing")
        if path in self._kept_companions:
            raise SoftRefusal("it is the companion of a kept file, such as half of a RAW and JPEG pair")
        if is_identical and (counterpart := self._companions.find_distinct_counterpart(path, kept_path)):
            raise SoftRefusal(f"it is paired with {counterpart}, and the kept file with a different image")
        if not self._lacks_attributes(path):
            check_attributes(path, kept_path)
        kept_companions = []
        for companion in self._find_companions(path):
            if companion.is_apple_double:  # `check_attributes` reads it with the file that it describes.
                continue
            if companion.kind == "subject" and member.entry.duration is not None:
                raise SoftRefusal(f"it is a companion of {companion.path.name}")
            kept_copy = self._companions.find_identical(companion, kept_path)
            if kept_copy is None or kept_copy in self.removed_paths:
                raise SoftRefusal(f"the kept file has no companion identical to {companion.path.name}")
            check_attributes(companion.path, kept_copy, f"its companion {companion.path.name}")
            kept_companions.append(kept_copy)
        if is_lossy:
            raise _LossyRefusal(_STATUS_REASONS["different"])
        return kept_companions

    def _lacks_attributes(self, path: Path) -> bool:
        try:
            return not self._read_attributes(path)
        except OSError:
            return False

    def _check_content(self, member: Member, kept: Member, group: Group) -> bool:
        """Refuse a file with content that `kept` may lack. Return whether its removal needs `lossy`."""
        if kept.entry.hash != group.keep.entry.hash:
            raise SoftRefusal("it was compared with another file of its group")
        if member.relation == "near_duplicate":
            raise SoftRefusal("it is another shot of a burst")
        if member.relation != "same":
            raise SoftRefusal(f"it is {member.summary}")
        if member.entry.duration is not None:
            if member.extra_metadata:
                raise SoftRefusal(_STATUS_REASONS["metadata"].format(", ".join(member.extra_metadata)))
            if not member.is_no_better:
                raise SoftRefusal(_STATUS_REASONS["source"])
            return not self._lossy
        if (own_format := member.entry.format) != kept.entry.format:
            raise SoftRefusal(f"it is in another format ({own_format}; the kept file is {kept.entry.format})")
        task = create_task(member, kept, self._lossy)
        status, detail = self._comparisons.get(task.key, (None, "")) if task else ("source", "")
        if status == "different" and not member.is_no_better:
            status = "source"
        elif status == "different" and member.extra_metadata:
            status, detail = "metadata", ", ".join(member.extra_metadata)
        if status not in ("exact", "copy", "different"):
            raise SoftRefusal(_STATUS_REASONS[status].format(detail))
        return status == "different"

    def _add_removal(self, member: Member, kept: Member, group: Group, picked: bool) -> None:
        entry, kept_entry, companions = member.entry, kept.entry, self._companions
        sidecars: list[Sidecar] = []
        self.removed_paths.add(entry.path)
        try:
            for companion in self._find_companions(entry.path):
                path = companion.path
                is_assigned = path == kept_entry.path or path in self.kept_paths or path in self.removed_paths
                if is_assigned or companion.is_needed(self.removed_paths):
                    continue
                kept_copy = companions.find_identical(companion, kept_entry.path)
                if not kept_copy and companion.kind != "sidecar":
                    continue
                try:
                    self.scope.check_removable(path, self._indexed_links)
                except Refusal as refusal:
                    if picked and companion.kind != "sidecar":
                        continue
                    refusal_type = Refusal if companion.kind == "sidecar" else SoftRefusal
                    raise refusal_type(f"its companion {path.name} cannot be moved: {refusal}") from None
                size = disk.read_signature(path, f"its sidecar {path.name}").size
                sidecars.append(Sidecar(path, size, companions.get_hash(companion), kept_copy))
                self.removed_paths.add(path)
        except Refusal:
            self.removed_paths.difference_update([entry.path, *(each.path for each in sidecars)])
            raise
        self.kept_paths.add(kept_entry.path)
        details = _describe_relation(member, kept, group), picked, tuple(sidecars)
        self._removals.append(
            Removal(entry.path, entry.size, entry.hash, kept_entry.path, kept_entry.hash, *details)
        )


def check_unchanged(checker: disk.FileChecker, entry: Entry, role: str) -> disk.FileSignature:
    """Compare size and modification time with the index. The bytes are verified when the plan is applied."""
    if entry.offline:
        raise Refusal(f"{role} is offline")
    signature = checker.read_signature(entry.path, role)
    if (signature.size, wrap_to_int64(signature.mtime)) != (entry.size, entry.mtime):
        raise Refusal(f"{role} has changed")
    return signature


def check_corruption(member: Member) -> None:
    if member.corruption == "undetermined":
        raise SoftRefusal("one of the files in its group is corrupt, and nothing shows which")
    if member.corruption == "outvoted":
        raise SoftRefusal("it is probably corrupt, but only the number of copies shows that")
    if member.corruption:
        raise SoftRefusal("it is corrupt")


def check_backup(scope: Scope, path: Path, kept_path: Path) -> None:
    kept_position = scope.get_position(kept_path)
    if not kept_position.against and kept_position.root != scope.get_position(path).root:
        raise SoftRefusal("it may be a backup: the kept file is under another of the directories")


def check_attributes(path: Path, kept_path: Path, role: str = "it") -> None:
    """Refuse `path` if it has an extended attribute that `kept_path` lacks. `role` names it in the reason."""
    try:
        missing = find_missing_attributes(path, kept_path)
    except OSError as error:
        raise SoftRefusal(f"extended attributes cannot be read ({error.strerror})") from None
    if missing:
        raise SoftRefusal(f"{role} has extended attributes that the kept file lacks ({', '.join(missing)})")


def create_task(member: Member, kept: Member, lossy: bool) -> Task | None:
    """Return the comparison that decides on `member`, or None if no result could allow its removal."""
    entry, kept_entry = member.entry, kept.entry
    if member.relation != "same" or entry.format != kept_entry.format or has_more_pixels(member, kept):
        return None
    if entry.duration is not None:  # The search for copies has compared its frames.
        return None
    return Task(kept_entry, entry, lossy and member.is_no_better and not member.extra_metadata)


def has_more_pixels(member: Member, kept: Member) -> bool:
    return member.entry.width * member.entry.height > kept.entry.width * kept.entry.height


def _describe_relation(member: Member, kept: Member, group: Group) -> str:
    if member.entry.hash == kept.entry.hash:
        return "identical"
    if kept.entry.hash == group.keep.entry.hash:
        return member.summary
    if "near_duplicate" in (member.relation, kept.relation):
        return "near-duplicate"
    return "edited" if "edited" in (member.relation, kept.relation) else "same picture"
