"""Routes to scan for duplicates, decide on each group, and undo decisions."""

import bisect
import copy
from functools import partial
from pathlib import Path as FilePath
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query
from pydantic import Field

from lookalike.cleanup.review import Review, compute_plan_digest
from lookalike.cleanup.review_groups import GroupFilter, GroupReview, Scan
from lookalike.duplicates.groups import KEEP_FORMATS, KEEP_RULES, Corruption, Kind
from lookalike.errors import LookalikeError, UsageError
from lookalike.matching.alignment import Alignment
from lookalike.progress import Progress
from lookalike.text import format_count
from lookalike.web.routes import history, plans
from lookalike.web.routes.common import Image, Model, Offset, PageSize, State, Text, format_curl
from lookalike.web.routes.outcomes import ActionResult, SkippedMove
from lookalike.web.routes.plans import PlannedFile, find_served_directory, format_path_key, list_planned_files

router = APIRouter(tags=["duplicates"], max_body_size=1_000_000)

SCAN_JOB, RESUME_JOB = "duplicates", "duplicates update"
GroupId = Annotated[int, Path(description="The group's `id`.")]
_MEMBER_FIELDS = "quality", "extra_metadata", "alignment", "corruption", "time_offset", "time_range"


class GroupFile(Image):
    number: int
    relation: str
    quality: int | None
    extra_metadata: list[str]
    alignment: Alignment
    corruption: Corruption | None
    is_readable: bool
    time_offset: float
    time_range: tuple[float, float] | None
    suggested: bool
    caution: Text | None


class GroupSummary(Model):
    id: int
    """Valid until the next scan or, if that has `resume`, until the group changes."""
    position: int
    """Among all groups, from 1. A scan with `resume` keeps it."""
    kind: Kind
    """`identical`, `same`, `edited` or `near_duplicate`: the loosest relation in the group."""
    count: int
    """How many files are in it now."""
    gain: int
    """The bytes of all but the first."""
    cover: Image | None
    """The first, or null if none is left on disk."""
    has_corruption: bool
    """Whether a file is corrupt."""
    outcome: str | None
    """The result of the decisions, or null while it is open."""

    @classmethod
    def from_review(cls, review: Review, group_review: GroupReview) -> GroupSummary:
        members = list(group_review.members.values())
        return GroupSummary(
            id=group_review.id,
            position=group_review.position,
            kind=group_review.group.kind,
            count=len(members),
            gain=sum(member.entry.size for member in members[1:]),
            cover=Image.from_entry(review.get_current_entry(members[0])) if members else None,
            has_corruption=any(member.corruption for member in members),
            outcome=group_review.outcome,
        )


class Group(GroupSummary):
    reason: Text
    """Why the first file is the one to keep."""
    files: list[GroupFile]
    """The file to keep first. Each has a `number` and its `relation` to that file, and is either
    `suggested` for removal or has a `caution` that says why not. Only a file whose removal loses
    nothing is suggested: a resized or recompressed copy is not. `corruption` is `corrupt`, `outvoted`,
    `undetermined` or null. A video's time plus its `time_offset` is that of the kept video, of which a clip
    shows `time_range`."""
    version: str
    """Changes whenever a file leaves the group or returns."""
    can_undo: bool
    """Whether it has a decision that can still be undone."""


class DecisionSummary(Model):
    id: int
    description: Text


class GroupPage(Model):
    state: Literal["not scanned", "scanning", "done"]
    """`not scanned`, `scanning` or `done`."""
    outdated: bool
    """Whether files have changed since the scan. A scan with `resume` catches up."""
    updating: bool
    """Whether a scan with `resume` is running."""
    keep: Text
    """The rule that chose the kept files, or the preferred directory's `key`."""
    near_duplicates: bool
    """Whether the scan included near-duplicates."""
    total: int
    """How many groups the last scan found, of those that pass the filters."""
    first: int
    """The first one's `id`. Without filters and `resume`, the others count up from it."""
    first_open: int | None
    """The `position` of the first open one."""
    offset: int
    """That of this page."""
    open: int
    """The number of groups without a final decision."""
    gain: int
    """The maximum bytes that those could free."""
    unchecked: int
    """How many files or directories could not be compared, being unreadable or offline."""
    last_decision: DecisionSummary | None
    """The `id` and `description` of the newest decision that has not been undone."""
    groups: list[GroupSummary]
    """This page of them."""


class Selection(Model):
    remove: list[int] = Field(default=[])
    """The `number` of each file to remove. The others are kept."""


class Decision(Selection):
    not_copies: list[int] = Field(default=[])
    """Or else: those that are not copies of the others."""
    version: str | None = None
    """The group's `version`. With it, the decision is refused if the group's files have changed."""
    plan: str | None = None
    """A plan's `digest`. With it, the removal is refused if it would move any other files."""


class GroupPlan(Model):
    digest: str
    """Pass it as a decision's `plan`."""
    files: list[PlannedFile]
    """Each file that would be moved, sidecars included."""
    left: list[SkippedMove]
    """The files that would stay, each with the `reason`."""


def _parse_filter(
    state: State,
    relation: Annotated[Kind | None, Query(description="Only groups of this `kind`.")] = None,
    folder: Annotated[str, Query(description="Only groups with a file in this directory: its `key`.")] = "",
    min_gain: Annotated[int, Query(ge=0, description="Only groups that can free this many bytes.")] = 0,
) -> GroupFilter:
    return GroupFilter(relation, find_served_directory(state, folder) if folder else None, min_gain)


Filter = Annotated[GroupFilter, Depends(_parse_filter)]


@router.post("/duplicates", status_code=202, openapi_extra=format_curl('-X POST "$API/duplicates"'))
def start_scan(
    state: State,
    keep: Annotated[str, Query(description="A rule or format as for `dupes`, or a directory's `key`.")] = "",
    near_duplicates: Annotated[bool | None, Query(description="Also group the shots of a burst.")] = None,
    resume: Annotated[bool, Query(description="Keep the last scan's groups and decisions.")] = False,
) -> GroupPage:
    """Look for copies, in the background. `keep` and `near_duplicates` default to those of the last scan."""
    rule = keep if keep in ("", *KEEP_RULES, *KEEP_FORMATS) else find_served_directory(state, keep)
    scan = partial(state.review.scan_duplicates, keep=rule, near_duplicates=near_duplicates, resume=resume)

    def run_scan(progress: Progress) -> str:
        return f"Found {format_count(len(scan(progress).groups), 'group')} of copies."

    name = RESUME_JOB if resume and state.review.is_scanned else SCAN_JOB
    if not state.jobs.has_pending_job(name):
        state.jobs.submit(name, run_scan)
    elif keep or near_duplicates is not None:
        raise LookalikeError("a scan is running; repeat this when it has ended")
    return list_groups(state, GroupFilter())


@router.get("/duplicates", openapi_extra=format_curl('"$API/duplicates"'))
def list_groups(
    state: State,
    group_filter: Filter,
    offset: Offset = 0,
    n: PageSize = 100,
    position: Annotated[
        int | None, Query(description="Instead of `offset`: the page with this group, or with the next one.")
    ] = None,
) -> GroupPage:
    """The groups that the last scan found."""
    review = state.review
    is_scanning, is_updating = map(state.jobs.has_pending_job, (SCAN_JOB, RESUME_JOB))
    scan = Scan([]) if is_scanning else review.last_scan
    reviews = scan.select_groups(group_filter)
    if position is not None and reviews:
        index = min(bisect.bisect_left(reviews, position, key=lambda each: each.position), len(reviews) - 1)
        offset = index - index % n
    review.check_files(page := reviews[offset : offset + n])
    open_reviews = [each for each in reviews if not each.outcome]
    return GroupPage(
        state="scanning" if is_scanning else "done" if review.is_scanned else "not scanned",
        outdated=review.is_outdated,
        updating=is_updating,
        keep=format_path_key(scan.keep) if isinstance(scan.keep, FilePath) else str(scan.keep),
        near_duplicates=scan.near_duplicates,
        total=len(reviews),
        first=reviews[0].id if reviews else 0,
        offset=offset,
        first_open=open_reviews[0].position if open_reviews else None,
        open=len(open_reviews),
        gain=sum(each.group.gain for each in open_reviews),
        unchecked=scan.unchecked_count,
        last_decision=next(
            (DecisionSummary(id=each.id, description=each.description) for each in review.decisions[-1:]),
            None,
        ),
        groups=[GroupSummary.from_review(review, each) for each in page],
    )


@router.get("/duplicates/{id}", openapi_extra=format_curl('"$API/duplicates/1"'))
def get_group(state: State, id: GroupId) -> Group:
    """One group, with its files that are still on disk."""
    review = state.review
    review.check_files([group_review := review.get_group(id)])
    group_review = copy.copy(group_review)  # A concurrent decision must not make the response inconsistent.
    group, members = group_review.current_group, group_review.members
    cautions = {} if group_review.outcome else review.get_cautions(group_review)
    files = [
        GroupFile.from_entry(
            review.get_current_entry(member),
            number=number,
            is_readable=member.entry.content > 0,
            relation=group.keep.summary if group and index == 0 else member.summary,
            suggested=index > 0 and not group_review.outcome and member.entry.path not in cautions,
            caution=cautions.get(member.entry.path),
            **{name: getattr(member, name) for name in _MEMBER_FIELDS},
        )
        for index, (number, member) in enumerate(members.items())
    ]
    return Group(
        **dict(GroupSummary.from_review(review, group_review)),
        reason=group.reason if group else "the file suggested for keeping has left the group",
        files=files,
        version=group_review.version,
        can_undo=any(not d.run or review.runs.is_restorable(d.run) for d in group_review.decisions[-1:]),
    )


@router.post(
    "/duplicates/{id}/plan",
    openapi_extra=format_curl("""--json '{"remove": [1]}' "$API/duplicates/1/plan\""""),
)
def plan_removal(state: State, id: GroupId, selection: Selection) -> GroupPlan:
    """What a decision to remove these files would do. No file is changed."""
    plan = state.review.plan_removal(state.review.get_group(id), selection.remove)
    left = [*map(SkippedMove.from_removal, plan.left)]
    return GroupPlan(
        digest=compute_plan_digest(plan), files=list_planned_files(plan, state.review), left=left
    )


@router.post(
    "/duplicates/{id}/decision",
    openapi_extra=format_curl("""--json '{"remove": [1]}' "$API/duplicates/1/decision\""""),
)
def apply_decision(state: State, id: GroupId, decision: Decision, group_filter: Filter) -> ActionResult:
    """Remove files from a group, keep them all, or say that some are not copies.

    Removed files are quarantined, after the checks of `lookalike clean`. One file always stays.
    The filters apply to `next`.
    """
    review, version = state.review, decision.version
    group_review = review.get_group(id)
    if decision.remove and decision.not_copies:
        raise UsageError("give `remove` or `not_copies`, not both")
    if decision.remove:
        outcome, recorded = review.remove_files(group_review, decision.remove, version, decision.plan)
        result = ActionResult.from_outcome(outcome, "removed")
    elif decision.not_copies:
        recorded = review.mark_not_copies(group_review, decision.not_copies, version)
        result = ActionResult(message="noted as not copies", changed=True)
    else:
        recorded = review.keep_files(group_review, version)
        result = ActionResult(message="kept all", changed=True)
    result.decision = recorded.id if recorded else None
    if next_review := review.last_scan.find_next_open(group_review, group_filter):
        result.next, result.next_position = next_review.id, next_review.position
    return result


@router.delete(
    "/duplicates/{id}/decision", openapi_extra=format_curl('-X DELETE "$API/duplicates/1/decision"')
)
def undo_group_decision(state: State, id: GroupId) -> ActionResult:
    """Undo a group's last decision. Of a decision on many groups, only this group's part is undone."""
    review = state.review
    review.check_files([group_review := review.get_group(id)])
    if not group_review.decisions:
        raise LookalikeError("there is nothing to undo in this group; it may have been undone already")
    return ActionResult.from_undo(review.undo_decision(group_review.decisions[-1], group_review), review)


@router.delete("/decisions/{id}", openapi_extra=format_curl('-X DELETE "$API/decisions/1"'))
def undo_decision(state: State, id: Annotated[int, Path(description="The decision's id.")]) -> ActionResult:
    """Undo a whole decision, also after a new scan. `next` is the group that it reopens."""
    review = state.review
    review.synchronize_decisions()
    if not (decision := next((each for each in review.decisions if each.id == id), None)):
        raise LookalikeError("there is nothing to undo; this decision has been undone or purged already")
    with state.review_session.track_progress() as progress:
        result = ActionResult.from_undo(review.undo_decision(decision, progress=progress), review)
    if reopened := next((each for each in decision.groups if review.last_scan.get_group(each.id)), None):
        result.next, result.next_position = reopened.id, reopened.position
    return result


router.include_router(plans.router)
router.include_router(history.router)
