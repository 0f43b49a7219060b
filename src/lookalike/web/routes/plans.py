"""Routes for actions on many files. Each is planned first, and applying a plan does only what it lists."""

import os
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path as FilePath
from typing import Annotated, Literal, NamedTuple, Self

from fastapi import APIRouter, Path, Query
from pydantic import Field

from lookalike import cleanup
from lookalike.cleanup.review import BulkPlan, Review
from lookalike.duplicates.groups import Kind
from lookalike.errors import UsageError
from lookalike.images.find import decode_path
from lookalike.progress import Progress
from lookalike.text import format_count
from lookalike.web.routes.common import (
    Model,
    NextOffset,
    Offset,
    PageSize,
    State,
    Text,
    format_curl,
    format_directory_key,
    get_next_offset,
    parse_directory_key,
)
from lookalike.web.routes.outcomes import ActionResult, SkippedMove
from lookalike.web.state import ServerState

router = APIRouter(max_body_size=1_000_000)

PlanId = Annotated[str, Path(description="The plan's `id`.")]


class _Row(NamedTuple):
    path: FilePath
    size: int
    kept_path: FilePath | None
    is_unique: bool  # whether no kept file has its bytes
    is_sidecar: bool


class PlannedFile(Model):
    path: Text
    name: Text
    size: int
    kept_path: Text | None
    is_sidecar: bool
    is_unique: bool

    @classmethod
    def from_row(cls, row: _Row, review: Review) -> Self:
        kept_path = str(row.kept_path) if row.kept_path and review.runs.is_in_scope(row.kept_path) else None
        return cls.model_validate(
            row._asdict() | {"path": str(row.path), "name": row.path.name, "kept_path": kept_path}
        )


class PlanRequest(Model):
    action: Literal["remove", "link", "purge"] = "remove"
    """`remove` or `link` copies, or `purge` all removed files. The other fields do not apply to `purge`."""
    relation: Kind | None = None
    """Only groups of this `kind`."""
    folder: str | None = None
    """Only files in this directory: its `key`."""
    against: str | None = None
    """Instead of the scan's groups: the files in `folder` that have a copy in this directory."""
    min_gain: int = Field(default=0, ge=0)
    """Only groups that can free this many bytes."""
    lossy: bool = False
    """Also remove resized and recompressed copies."""
    skip: list[Annotated[str, Field(pattern="^[0-9a-f]{32}$")]] = Field(default=[])
    """Omit each group that has a file with one of these hashes."""


class PlanSummary(Model):
    id: str
    """Valid until it is applied, or until the next decision."""
    count: int
    """How many files it affects, sidecars included."""
    size: int
    """Their bytes."""
    sidecars: int
    """How many of them are sidecars."""
    unique: int
    """How many have bytes that no kept file has."""
    left: int
    """How many other files stay."""
    groups: int = 0
    """How many open groups were considered."""
    skipped_groups: int = 0
    """How many were omitted because of `skip`."""
    lossy_gain: int = 0
    """The bytes that `lossy` could add."""
    emptied_folders: int = 0
    """How many directories it leaves without files."""
    notes: list[str] = Field(default=[])
    """For each type of link: how many there are, and what that means for later edits."""


class PlanPage(Model):
    files: list[PlannedFile] | list[SkippedMove]
    """Each has its `path`. One that is affected has its `kept_path`, and one that stays the `reason`."""
    next: NextOffset


class ActionProgress(Model):
    stage: str | None
    """Null while no plan is being made or applied."""
    done: int
    """Of `total`."""
    total: int | None
    """Null if it is unknown."""


class RepeatedDirectory(Model):
    relation: str
    path: Text
    key: str
    other_path: Text
    other_key: str
    file_count: int
    other_file_count: int
    shared_file_count: int
    size: int


class RepeatedDirectoryPage(Model):
    folders: list[RepeatedDirectory]
    """Largest first. `path` is `equal` to, `contained` in or `overlapping` `other_path`, and `size` is the
    bytes that both have. The counts include the files that are not images."""
    total: int
    """How many pairs there are."""
    gain: int
    """The bytes at stake in all of them."""
    unchecked: int
    """How many files or directories could not be compared."""
    next: NextOffset


def find_served_directory(state: ServerState, key: str) -> FilePath:
    return decode_path(state.collection.find_directory(parse_directory_key(key)))


def format_path_key(path: FilePath) -> str:
    return format_directory_key(os.fsencode(os.path.join(path, "")))


def _list_removal_rows(removals: Iterable[cleanup.Removal]) -> list[_Row]:
    rows = []
    for each in removals:
        rows.append(_Row(each.path, each.size, each.keeper, each.hash != each.kept_hash, False))
        rows += [_Row(s.path, s.size, s.kept_path, s.kept_path is None, True) for s in each.sidecars]
    return rows


def list_planned_files(plan: cleanup.Plan, review: Review) -> list[PlannedFile]:
    return [PlannedFile.from_row(row, review) for row in _list_removal_rows(plan.removals)]


def _list_rows(plan: BulkPlan | cleanup.Outcome) -> tuple[list[_Row], list[cleanup.SkippedRemoval]]:
    """Return the files that `plan` affects, and those that it leaves."""
    if isinstance(plan, BulkPlan):
        return _list_removal_rows(plan.plan.removals), plan.plan.left
    return [_Row(m.path, m.size, m.keeper, not m.identical, m.keeper is None) for m in plan.done], plan.left


def _create_plan(state: ServerState, request: PlanRequest, progress: Progress) -> BulkPlan | cleanup.Outcome:
    if request.action == "purge":
        return state.review.runs.purge_files(dry_run=True, progress=progress)
    directory = find_served_directory(state, request.folder) if request.folder else None
    if not request.against:
        plan = partial(state.review.plan_bulk, request.relation, directory, request.min_gain)
    elif directory:
        plan = partial(
            state.review.plan_directories, directory, find_served_directory(state, request.against)
        )
    else:
        raise UsageError("`against` needs `folder`")
    skip_hashes = [*map(bytes.fromhex, request.skip)]
    return plan(
        lossy=request.lossy, link=request.action == "link", skip_hashes=skip_hashes, progress=progress
    )


@router.post("/plans", openapi_extra=format_curl("""--json '{"relation": "identical"}' "$API/plans\""""))
def create_plan(state: State, request: PlanRequest) -> PlanSummary:
    """Plan an action on many files. No file is changed. By default, a plan loses nothing."""
    with state.review_session.track_progress() as progress:
        plan = _create_plan(state, request, progress)
    rows, left = _list_rows(plan)
    summary = PlanSummary(
        id=state.review_session.add_plan(plan),
        count=len(rows),
        size=sum(row.size for row in rows),
        unique=sum(row.is_unique for row in rows),
        sidecars=sum(row.is_sidecar for row in rows),
        left=len(left),
    )
    if isinstance(plan, BulkPlan):
        summary.groups, summary.skipped_groups = plan.group_count, plan.skipped_count
        summary.lossy_gain, summary.emptied_folders = plan.plan.lossy_gain, len(plan.plan.emptied_directories)
        link_counts = Counter(each.link_type for each in plan.plan.removals if each.link_type)
        summary.notes = [
            f"{format_count(count, name.replace('_', ' '))}: {cleanup.LINK_NOTES[name]}"
            for name, count in link_counts.items()
        ]
    return summary


@router.get("/plans/progress", openapi_extra=format_curl('"$API/plans/progress"'))
def get_action_progress(state: State) -> ActionProgress:
    """The progress of a request that makes, applies or undoes a plan."""
    stage, done, total = state.review_session.progress or (None, 0, None)
    return ActionProgress(stage=stage, done=done, total=total)


@router.get("/plans/{id}/files", openapi_extra=format_curl('"$API/plans/$PLAN/files"'))
def list_plan_files(
    state: State,
    id: PlanId,
    part: Annotated[
        Literal["all", "unique", "left"], Query(description="All affected files, unique ones, or those left.")
    ] = "all",
    offset: Offset = 0,
    n: PageSize = 100,
) -> PlanPage:
    """The files of a plan."""
    rows, left = _list_rows(state.review_session.get_plan(id))
    if part == "left":
        skipped = [*map(SkippedMove.from_removal, left[offset : offset + n])]
        return PlanPage(files=skipped, next=get_next_offset(offset, n, len(left)))
    rows = [row for row in rows if part == "all" or row.is_unique]
    files = [PlannedFile.from_row(row, state.review) for row in rows[offset : offset + n]]
    return PlanPage(files=files, next=get_next_offset(offset, n, len(rows)))


@router.post("/plans/{id}/apply", openapi_extra=format_curl('-X POST "$API/plans/$PLAN/apply"'))
def apply_plan(state: State, id: PlanId) -> ActionResult:
    """Apply a plan, once. Removing or linking is one run, which can be undone. A purge cannot be."""
    plan = state.review_session.get_plan(id, remove=True)
    with state.review_session.track_progress() as progress:
        if isinstance(plan, cleanup.Outcome):
            confirmed = {move.target_path for move in plan.done if move.target_path}
            outcome = state.review.runs.purge_files(only=confirmed, progress=progress)
            return ActionResult.from_outcome(outcome, "deleted")
        outcome, decision = state.review.apply_bulk(plan, progress)
    result = ActionResult.from_outcome(outcome, "linked" if plan.plan.link else "removed")
    result.decision = decision.id if decision else None
    return result


@router.get("/repeated-folders", openapi_extra=format_curl('"$API/repeated-folders"'))
def list_repeated_directories(state: State, offset: Offset = 0, n: PageSize = 100) -> RepeatedDirectoryPage:
    """The directories that repeat another, as `dupes --by-directory` lists them. It reads the disk."""
    relations = state.review.find_repeated_directories()
    copied_names = "relation", "file_count", "other_file_count", "shared_file_count", "size"
    return RepeatedDirectoryPage(
        folders=[
            RepeatedDirectory(
                path=str(each.path),
                key=format_path_key(each.path),
                other_path=str(each.other_path),
                other_key=format_path_key(each.other_path),
                **{name: getattr(each, name) for name in copied_names},
            )
            for each in relations[offset : offset + n]
        ],
        total=len(relations),
        gain=relations.gain,
        unchecked=len(relations.unchecked),
        next=get_next_offset(offset, n, len(relations)),
    )
