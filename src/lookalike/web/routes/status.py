"""Routes for the index's status and the server's background jobs."""

from typing import Annotated, Self

from fastapi import APIRouter, Query

from lookalike.methods import get_method
from lookalike.version import __version__
from lookalike.web.jobs import Job, JobState
from lookalike.web.routes.browse import Directory
from lookalike.web.routes.common import Model, NextOffset, Offset, PageSize, State, Text, format_curl

router = APIRouter(tags=["the index"])


class JobInfo(Model):
    id: int
    state: JobState
    stage: str
    done: int
    total: int | None
    summary: str | None
    error: str | None

    @classmethod
    def from_job(cls, job: Job) -> Self:
        stage, done, total = job.progress
        return cls(
            id=job.id,
            state=job.state,
            stage=stage,
            done=done,
            total=total,
            summary=job.summary,
            error=job.error,
        )


class Activity(Model):
    job: JobInfo | None
    """The current or last job: its `state`, its `stage`, `done` of `total`, and a `summary` or `error`."""
    revision: int
    """Increases whenever the index changes."""
    indexing: JobState
    """Unless this is `done`, lists and searches may lack files."""
    failure: JobInfo | None
    """The last job that failed, until the same is started again."""


class SkippedFile(Model):
    path: Text
    reason: str
    detail: Text


class Status(Activity):
    version: str
    """Of lookalike."""
    path: Text
    """The index's directory."""
    size: int
    """The index's bytes, without thumbnails."""
    images: int
    """The number of images served."""
    folders: list[Directory]
    """The outermost directories, each with its count of `images` and of `offline` ones."""
    methods: dict[Text, int]
    """The number of distinct images that each has described, in the whole index."""
    skipped: dict[str, int]
    """The number of skipped files, by reason."""
    skipped_files: list[SkippedFile]
    """The first 100 of those, each with its `path` and `reason`."""
    ignored_suffixes: dict[str, int]
    """The number of files that were not read because of their suffix, by suffix."""


class SkippedPage(Model):
    files: list[SkippedFile]
    """Each with its `path`, `reason` and `detail`."""
    next: NextOffset


class Session(Model):
    token: str
    """Valid until the server stops."""


@router.get("/progress", openapi_extra=format_curl('"$API/progress"'))
def get_activity(state: State) -> Activity:
    """The server's background job. It is cheap to poll."""
    job, indexing = state.get_current_job(), state.get_indexing_state()
    failure = state.find_failed_job()
    return Activity(
        job=JobInfo.from_job(job) if job else None,
        revision=state.collection.get_revision(),
        indexing=indexing,
        failure=JobInfo.from_job(failure) if failure else None,
    )


@router.delete("/progress", openapi_extra=format_curl('-X DELETE "$API/progress"'))
def cancel_jobs(state: State) -> Activity:
    """Stop the background jobs. Finished work is kept."""
    state.cancel_jobs()
    return get_activity(state)


@router.get("/status", openapi_extra=format_curl('"$API/status"'))
def get_status(state: State) -> Status:
    """The directories, offline drives, skipped files and methods."""
    activity, collection = get_activity(state), state.collection
    index_status, roots = (
        collection.get_index_status(),
        [*map(collection.summarize_root, collection.list_roots())],
    )
    return Status(
        **dict(activity),
        version=__version__,
        path=str(index_status.path),
        size=index_status.size,
        images=sum(root.image_count for root in roots),
        folders=[Directory.from_summary(collection, root) for root in roots],
        methods={
            get_method(spec).spec: index_status.methods.get(spec, 0) for spec in collection.list_methods()
        },
        skipped=collection.count_skips_by_reason(),
        skipped_files=list_skipped_files(state).files,
        ignored_suffixes=collection.count_ignored_suffixes(),
    )


@router.get("/skipped", openapi_extra=format_curl('"$API/skipped"'))
def list_skipped_files(
    state: State,
    reason: Annotated[str, Query(description="Only those skipped for this reason.")] = "",
    offset: Offset = 0,
    n: PageSize = 100,
) -> SkippedPage:
    """The files that could not be indexed."""
    skips = state.collection.list_skipped(n + 1, offset, reason)
    files = [SkippedFile.model_validate(skip, from_attributes=True) for skip in skips[:n]]
    return SkippedPage(files=files, next=offset + n if len(skips) > n else None)


@router.post("/session", openapi_extra=format_curl('-X POST "$API/session"'))
def create_session(state: State) -> Session:
    """A token for this run of the server only. The page stores it instead of a fixed one."""
    state.signed_in.set()
    return Session(token=state.session_token)
