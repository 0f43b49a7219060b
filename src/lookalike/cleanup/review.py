"""An interactive review of copies: scanning, and undoable decisions on one group or on many."""

import dataclasses
import itertools
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lookalike.cleanup import Outcome, Plan, Removal, SkippedRemoval, apply_plan, create_plan, plan_choices
from lookalike.cleanup.planning import hash_unreadable_files
from lookalike.cleanup.review_groups import (
    Decision,
    GroupFilter,
    GroupReview,
    Scan,
    compute_digest,
)
from lookalike.cleanup.review_runs import RunHistory
from lookalike.cleanup.scope import LinkTargets, find_link_targets
from lookalike.duplicates import marks
from lookalike.duplicates.directories import RepeatedDirectories, find_repeated_directories
from lookalike.duplicates.finder import find_groups
from lookalike.duplicates.groups import Kind, Media, Member
from lookalike.errors import LookalikeError, NotFound
from lookalike.images.find import PathLike, decode_path, resolve_path
from lookalike.indexing.indexer import Indexer
from lookalike.indexing.preemption import PreemptibleWriterLock
from lookalike.indexing.public_methods import wrap_public_methods
from lookalike.progress import Progress, ignore_progress
from lookalike.store.directories import Directories, resolve_directories
from lookalike.store.entries import Entry, find_entry_by_path
from lookalike.store.review import Checksums, read_checksums
from lookalike.store.status import read_status
from lookalike.text import format_count


@dataclass(frozen=True, slots=True)
class BulkPlan:
    """A plan for many groups. It expires with the next decision or not-copies mark."""

    plan: Plan
    group_count: int  # the open groups that were considered
    skipped_count: int  # those that were omitted because of `skip_hashes`
    version: object


@wrap_public_methods
class Review:
    """A review of the copies in some directories, from `Index.review`. Threads may share it.

    It lists and changes nothing outside those directories.
    """

    def __init__(
        self, indexer: Indexer, writer_lock: PreemptibleWriterLock, directories: Directories
    ) -> None:
        self.catalogue, self._indexer, self._writer_lock = indexer.catalogue, indexer, writer_lock
        self._scope = resolve_directories(self.catalogue.db, directories)
        self._directories = None if directories is None else [*map(decode_path, self._scope)]
        self.runs = RunHistory(self.catalogue, writer_lock, self._directories)
        self.media: Media | None = None  # as for `Index.duplicates`
        self.last_scan, self.is_scanned = Scan([]), False
        self.is_outdated = False  # whether files or marks have changed since the scan, except by decisions
        self.decisions: list[Decision] = []  # of all scans, oldest first
        self._group_ids, self._decision_ids = itertools.count(1), itertools.count(1)  # never reused
        self._last_decision_id = 0
        self._lock = threading.RLock()  # for the fields; never held during slow work or a wait for the index
        self._directory_scan_lock = threading.Lock()
        self._planning_locks: dict[int, threading.Lock] = {}  # by group id
        self._links: LinkTargets | None = None  # found once per scan; each move searches again
        self._revision, self._checksums, self._is_deciding = -1, Checksums(), False
        self._scanned_marks: object = ()

    # Scanning

    def scan_duplicates(
        self,
        progress: Progress = ignore_progress,
        *,
        keep: PathLike = "",
        near_duplicates: bool | None = None,
        resume: bool = False,
    ) -> Scan:
        """Update the directories and find their groups. A decision preempts this.

        `keep` and `near_duplicates` are as for `Index.duplicates`, and default to those of the last scan.
        With `resume`, unchanged groups keep their ids and decisions, and changed ones their positions.
        """
        keep = keep or self.last_scan.keep
        near_duplicates = self.last_scan.near_duplicates if near_duplicates is None else near_duplicates
        options: dict[str, Any] = {
            "media": self.media,
            "near_duplicates": near_duplicates,
            "include_unreadable": True,
        }

        def run_scan(report: Progress) -> Scan:
            groups = find_groups(self._indexer, self._directories, None, keep, progress=report, **options)
            for group in groups:
                hash_unreadable_files(group)
            roots = self._directories or [root.path for root in read_status(self.catalogue).folders]
            self._links = find_link_targets(roots)
            with self._lock:
                self.synchronize_decisions()
                reviews = (self.last_scan if resume else Scan([])).merge_groups(groups, self._group_ids)
                self.last_scan = Scan(reviews, keep, near_duplicates, len(groups.unchecked))
                self.is_scanned, self.is_outdated, self._scanned_marks = True, False, self._checksums.marks
                return self.last_scan

        return self._writer_lock.run_in_background(run_scan, progress)

    def find_repeated_directories(self, progress: Progress | None = None) -> RepeatedDirectories:
        """List the directories that repeat another. `plan_directories` settles the copies between two."""
        if self._directories and not self._list_online():
            return RepeatedDirectories()
        with self._directory_scan_lock:
            return find_repeated_directories(
                self.catalogue, self._list_online(), progress=progress, use_indexed_hashes=True
            )

    def synchronize_decisions(self) -> None:
        """Notice other programs' changes to the index: drop the decisions that they have undone."""
        with self._lock:
            if self._is_deciding or self._revision == (revision := self.catalogue.revision):
                return
            checksums = read_checksums(self.catalogue.db)
            if checksums != self._checksums:
                self.is_outdated = self.is_scanned
                self._drop_undone_decisions(self.decisions)
            self._revision, self._checksums = revision, checksums

    def check_files(self, reviews: Sequence[GroupReview]) -> None:
        """Take the files that are no longer on disk out of `reviews`, and add those that are back."""
        with self._lock:
            self.synchronize_decisions()
            if not self._is_deciding and sum(review.check_files() for review in reviews):
                self.is_outdated = True

    def get_group(self, id: int) -> GroupReview:
        if review := self.last_scan.get_group(id):
            return review
        raise NotFound(f"there is no group {id}; list the duplicates again")

    def get_current_entry(self, member: Member) -> Entry:
        """Look `member` up again, since a restored file has a new id."""
        entry = find_entry_by_path(self.catalogue.db, member.entry.path)
        return entry if entry and entry.hash == member.entry.hash else member.entry

    # Planning, which changes no file

    def get_cautions(self, review: GroupReview) -> dict[Path, str]:
        """Return the reason for each file that `Index.plan_clean` would not remove by default."""
        if (group := review.current_group) is None:
            reason = "the file suggested for keeping has left the group"
            return {each.entry.path: reason for each in review.members.values()}
        # The first plan may decode files at full size. A concurrent caller waits for its cached result.
        with self._planning_locks.setdefault(review.id, threading.Lock()):
            plan = create_plan(self._indexer, self._list_online(), groups=[group], links=self._links)
        return {left.path: left.reason for left in plan.left}

    def plan_removal(self, review: GroupReview, numbers: Sequence[int]) -> Plan:
        """Return what `remove_files` would do, sidecars included."""
        choices, directories = review.create_choices(numbers), self._list_online()
        return plan_choices(self._indexer, choices, directories, groups=[review.group], links=self._links)

    def plan_bulk(
        self,
        relation: Kind | None = None,
        directory: PathLike | None = None,
        min_gain: int = 0,
        *,
        keep: PathLike = "",
        lossy: bool = False,
        link: bool = False,
        skip_hashes: Collection[bytes] = (),
        progress: Progress = ignore_progress,
    ) -> BulkPlan:
        """Plan as `Index.plan_clean` does, for the open groups of `relation` that free `min_gain` bytes.

        Only files under `directory` are removed. A group that has one of `skip_hashes` is omitted.
        This scans first if there is no scan, or if `keep` or the not-copies marks have changed.
        """
        root = None if directory is None else self._resolve_directory(directory)
        group_filter = GroupFilter(relation, root, min_gain)
        version = self._get_version()
        if self._scanned_marks != self._checksums.marks or keep not in ("", self.last_scan.keep):
            self.scan_duplicates(progress, keep=keep, resume=True)
        reviews = [each for each in self.last_scan.select_groups(group_filter) if not each.outcome]
        skipped = set(skip_hashes)
        included = [r for r in reviews if not any(member.entry.hash in skipped for member in r.group.files)]
        groups = [group for review in included if (group := review.current_group)]
        plan = self._create_plan(self._list_online(), progress, groups=groups, lossy=lossy, link=link)
        if root:
            plan = _omit_removals(
                plan, lambda each: not each.path.is_relative_to(root), f"it is outside {root}"
            )
        return BulkPlan(plan, len(included), len(reviews) - len(included), version)

    def plan_directories(
        self,
        directory: PathLike,
        other_directory: PathLike,
        *,
        lossy: bool = False,
        link: bool = False,
        skip_hashes: Collection[bytes] = (),
        progress: Progress = ignore_progress,
    ) -> BulkPlan:
        """Plan to remove from `directory` what `other_directory` has too, except where the user chose."""
        own, other = [self._resolve_directory(directory)], [self._resolve_directory(other_directory)]
        version, options = self._get_version(), {"media": self.media, "lossy": lossy, "link": link}
        plan = self._writer_lock.run_in_background(
            lambda report: self._create_plan(own, report, against=other, **options), progress
        )
        closed = [review for review in self.last_scan.groups if any(d.is_final for d in review.decisions)]
        kept_hashes = {
            *skip_hashes,
            *(member.entry.hash for review in closed for member in review.group.files),
        }
        plan = _omit_removals(
            plan, lambda each: each.hash in kept_hashes, "you have made a choice in its group"
        )
        kept_paths = {each.keeper for each in plan.left} | {each.keeper for each in plan.removals}
        return BulkPlan(plan, len(kept_paths), 0, version)

    def _create_plan(self, directories: list[Path] | None, progress: Progress, **options: Any) -> Plan:
        return create_plan(self._indexer, directories, links=self._links, progress=progress, **options)

    def _get_version(self) -> object:
        self.synchronize_decisions()
        return self._last_decision_id, self._checksums.marks

    def _resolve_directory(self, directory: PathLike) -> Path:
        path = decode_path(resolve_path(directory))
        if not self.runs.is_in_scope(path):
            raise NotFound(f"{directory} is not among the directories of this review")
        return path

    def _list_online(self) -> list[Path] | None:
        """Omit the offline directories, which must not block the review of the others."""
        return [directory for directory in self._directories or () if directory.is_dir()] or None

    # Deciding. With `version`, a decision is refused unless `GroupReview.version` is still that.

    def remove_files(
        self,
        review: GroupReview,
        numbers: Sequence[int],
        version: str | None = None,
        plan_digest: str | None = None,
    ) -> tuple[Outcome, Decision | None]:
        """Quarantine the files with `numbers`, and keep the others. The decision is None if none was moved.

        With `plan_digest`, from `compute_plan_digest`, refuse if the plan is no longer that one.
        """
        with self._change_index():
            self._check_version(review, version)
            plan = self.plan_removal(review, numbers)
            if plan_digest not in (None, compute_plan_digest(plan)):
                raise LookalikeError("the files or their sidecars have changed; check the plan again")
            outcome = apply_plan(self.catalogue, plan)
            outcome.left[:0] = plan.left
            return outcome, self._add_run(outcome, plan, [review], is_final=not outcome.left)

    def keep_files(self, review: GroupReview, version: str | None = None) -> Decision:
        """Close a group without changing a file. This lasts until a scan without `resume`."""
        with self._lock:
            self._check_version(review, version)
            review.split_members([])
            return self._add_decision("keeping all files of a group", [review], is_final=True)

    def mark_not_copies(
        self, review: GroupReview, numbers: Sequence[int], version: str | None = None
    ) -> Decision:
        """Record permanently that the files with `numbers` are not copies of the others."""
        with self._change_index():
            self._check_version(review, version)
            selected, others = review.split_members(numbers)
            keys = {entry.path: marks.separate_file(self.catalogue, entry, others) for entry in selected}
            description = f"marking {', '.join(path.name for path in keys)} as no copy"
            decision = self._add_decision(description, [review], separated=keys)
            if not (review.outcome or review.current_group):  # The remaining files need a new kept file.
                self.is_outdated = True
            return decision

    def apply_bulk(
        self, bulk_plan: BulkPlan, progress: Progress | None = None
    ) -> tuple[Outcome, Decision | None]:
        """Apply the result of `plan_bulk` or `plan_directories` as one run."""
        with self._change_index():
            if bulk_plan.version != self._get_version():
                raise LookalikeError("a decision was made after this plan; check the plan again")
            outcome = apply_plan(self.catalogue, bulk_plan.plan, progress)
            return outcome, self._add_run(outcome, bulk_plan.plan, self.last_scan.groups, is_final=False)

    @contextmanager
    def _change_index(self) -> Iterator[None]:
        """Hold the writer lock, and do not take the block's changes for those of another program."""
        with self._writer_lock.acquire_in_foreground():
            with self._lock:
                self.synchronize_decisions()
                self._is_deciding, are_marks_scanned = True, self._scanned_marks == self._checksums.marks
            try:
                yield
                self._checksums = read_checksums(self.catalogue.db)
                self._scanned_marks = self._checksums.marks if are_marks_scanned else self._scanned_marks
            finally:
                self._is_deciding = False

    def _check_version(self, review: GroupReview, version: str | None) -> None:
        self.get_group(review.id)  # A scan may have replaced it.
        if version is not None:
            self.is_outdated |= review.check_files()
            if version != review.version:
                raise LookalikeError("the files of this group have changed; check it again")

    def _add_run(
        self, outcome: Outcome, plan: Plan, reviews: list[GroupReview], is_final: bool
    ) -> Decision | None:
        if not (paths := {move.path for move in outcome.done}):
            return None
        reviews = [r for r in reviews if any(member.entry.path in paths for member in r.group.files)]
        subject = outcome.done[0].path.name if len(paths) == 1 else format_count(len(paths), "file")
        description = f"{'linking' if plan.link else 'removing'} {subject}"
        return self._add_decision(
            description, reviews, run=outcome.run, removed=paths, is_link=plan.link, is_final=is_final
        )

    def _add_decision(self, description: str, reviews: list[GroupReview], **fields: Any) -> Decision:
        with self._lock:
            self._last_decision_id = next(self._decision_ids)
            self.decisions.append(
                decision := Decision(self._last_decision_id, description, reviews, **fields)
            )
            for review in reviews:
                review.decisions = [*review.decisions, decision]
                review.update_outcome()
            return decision

    # Undoing

    def undo_decision(
        self, decision: Decision, review: GroupReview | None = None, progress: Progress | None = None
    ) -> Outcome:
        """Undo `decision`, or only its part in `review`. One that can never be undone leaves `decisions`."""
        if decision.run is not None:
            paths = None
            if review and len(decision.groups) > 1:
                paths = [
                    each.entry.path for each in review.group.files if each.entry.path in decision.removed
                ]
            try:
                return self.undo_run(decision.run, progress, paths)
            finally:
                with self._lock:
                    if decision in self.decisions and not self.runs.is_restorable(decision.run):
                        self.decisions.remove(decision)
        if decision.separated:
            self.remove_marks(decision.separated.values())
        else:
            with self._lock:
                self._update_decision(decision, is_undone=True)
        return Outcome()

    def undo_run(self, run: int, progress: Progress | None = None, only: list[Path] | None = None) -> Outcome:
        """Restore what `run`, of this review or of `Index.clean`, removed; or `only` these files."""
        with self._change_index():
            outcome = self.runs.undo_run(run, only, progress)
            self._finish_undo([each for each in self.decisions if each.run == run])
            self.is_outdated |= self.is_scanned and any(m.path != m.target_path for m in outcome.done)
            return outcome

    def list_marks(self) -> list[marks.Mark]:
        """List the not-copies marks, of this review and of `Index.not_copies`, newest first."""
        return [] if self._directories == [] else marks.list_marks(self.catalogue.db, self._scope)

    def remove_marks(self, keys: Collection[str]) -> None:
        """Remove not-copies marks by their `key`, so that their files can share a group again."""
        with self._change_index():
            own_keys = {key for decision in self.decisions for key in decision.separated.values()}
            if unknown := set(keys) - own_keys - {mark.key for mark in self.list_marks()}:
                raise NotFound(f"there is no mark {min(unknown)}; it may have been removed already")
            for key in keys:
                marks.remove_mark_by_key(self.catalogue, key)
            self._finish_undo([d for d in self.decisions if not set(keys).isdisjoint(d.separated.values())])

    def _finish_undo(self, decisions: list[Decision]) -> None:
        """The scan is outdated unless it still has the groups to which the files return."""
        with self._lock:
            reviews = [review for decision in decisions for review in decision.groups]
            if not reviews or not all(self.last_scan.get_group(review.id) for review in reviews):
                self.is_outdated = self.is_scanned
            self._drop_undone_decisions(decisions)

    def _drop_undone_decisions(self, decisions: list[Decision]) -> None:
        """The journal and the marks are the source of truth, whichever program changed them."""
        restored = self.runs.find_restored_paths({each.run for each in decisions if each.run})
        keys = marks.list_mark_keys(self.catalogue.db) if any(d.separated for d in decisions) else set()
        for decision in list(decisions):
            removed = decision.removed - restored.get(decision.run, set())
            separated = {path: key for path, key in decision.separated.items() if key in keys}
            if (removed, separated) != (decision.removed, decision.separated):
                decision.removed, decision.separated = removed, separated
                self._update_decision(decision, is_undone=not (removed or separated))

    def _update_decision(self, decision: Decision, is_undone: bool) -> None:
        if is_undone and decision in self.decisions:
            self.decisions.remove(decision)
        for review in decision.groups:
            paths = {member.entry.path for member in review.group.files}
            if paths.isdisjoint(decision.separated) and paths.isdisjoint(decision.removed):
                review.decisions = [each for each in review.decisions if each is not decision]
                review.update_outcome()


def compute_plan_digest(plan: Plan) -> str:
    return compute_digest(plan.removals)


def _omit_removals(plan: Plan, is_omitted: Callable[[Removal], bool], reason: str) -> Plan:
    """Move some removals to `left`. A sidecar that they still need is detected when it is to be moved."""
    skipped = [SkippedRemoval(r.path, reason, r.keeper, size=r.size) for r in plan.removals if is_omitted(r)]
    occupied = {
        parent
        for directory in {each.path.parent for each in skipped}
        for parent in (directory, *directory.parents)
    }
    return dataclasses.replace(
        plan,
        removals=[*itertools.filterfalse(is_omitted, plan.removals)],
        left=[*plan.left, *skipped],
        emptied_directories=tuple(path for path in plan.emptied_directories if path not in occupied),
    )
