"""Routes to list and take back earlier decisions: removals and not-copies marks."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Self

from fastapi import APIRouter, Path, Response

from lookalike import cleanup
from lookalike.cleanup.review_runs import RunFile
from lookalike.errors import NotFound
from lookalike.images.files import compute_content_hash, read_file
from lookalike.images.formats import SUFFIXES
from lookalike.web.body_limits import MAX_BODY_BYTES
from lookalike.web.routes.common import (
    Image,
    Model,
    NextOffset,
    Offset,
    PageSize,
    State,
    Text,
    format_curl,
    get_next_offset,
)
from lookalike.web.routes.images import JpegResponse
from lookalike.web.routes.outcomes import ActionResult

router = APIRouter()

PREVIEW_FILE_COUNT = 3  # files that are listed with a run
MAX_MARK_FILES = 12  # files that are listed with a mark, which may cover thousands of identical ones
PREVIEW_SIZE = 256  # pixels

RunId = Annotated[int, Path(gt=0, lt=2**63, description="The run's `id`.")]


class Run(Model):
    id: int
    """The same as `lookalike undo --list` shows."""
    started: str
    """In the server's time zone."""
    held: int
    """How many of its files can be restored."""
    size: int
    """Their bytes."""
    restored: int
    """How many have been restored."""
    purged: int
    """How many have been deleted permanently."""
    purged_size: int
    """Their bytes."""
    missing: int
    """How many were taken out of quarantine by another program."""
    linked: int
    """How many are replaced by links."""
    linked_size: int
    """Their bytes."""

    @classmethod
    def from_run(cls, run: cleanup.Run, **fields: object) -> Self:
        copied = {name: getattr(run, name) for name in Run.model_fields}
        return cls.model_validate(
            copied | fields | {"started": f"{run.started.astimezone():%Y-%m-%dT%H:%M:%S}"}
        )


class RemovedFile(Model):
    path: Text
    name: Text
    size: int
    hash: str
    state: str
    is_sidecar: bool
    kept_path: Text | None
    has_thumbnail: bool


class RunWithFiles(Run):
    files: list[RemovedFile]


class RemovalPage(Model):
    runs: list[RunWithFiles]
    """Newest first, each with its first `files`."""
    total: int
    """How many runs there are."""
    held: int
    """The files in quarantine, of all runs."""
    size: int
    """Their bytes, which a purge would free."""
    purged_size: int
    """The bytes that purges have freed."""
    linked_size: int
    """The bytes that links have freed."""
    next: NextOffset


class RemovedFilePage(Model):
    files: list[RemovedFile]
    """Each with its original `path`, and its `state`, such as `held`, `restored` or `purged`."""
    next: NextOffset


class Mark(Model):
    key: str
    separated: Image | None
    files: list[Image]
    count: int


class MarkPage(Model):
    marks: list[Mark]
    """Newest first. `separated` is no copy of `files`; if it is null, no two of them are copies."""
    total: int
    """How many marks there are."""
    next: NextOffset


def _list_files(state: State, files: Iterator[RunFile], offset: int, n: int) -> list[RemovedFile]:
    runs = state.review.runs
    return [
        RemovedFile(
            path=str(file.path),
            name=file.path.name,
            size=file.size,
            hash=file.hash.hex(),
            state=file.state,
            is_sidecar=file.is_sidecar,
            kept_path=str(file.kept_path) if file.kept_path and runs.is_in_scope(file.kept_path) else None,
            has_thumbnail=_is_decodable(file) or runs.find_entry(file.hash) is not None,
        )
        for file in itertools.islice(files, offset, offset + n)
    ]


def _is_decodable(file: RunFile) -> bool:
    return file.state == "held" and file.path.suffix.lower() in SUFFIXES and file.size <= MAX_BODY_BYTES


@router.get("/runs", openapi_extra=format_curl('"$API/runs"'))
def list_runs(state: State) -> list[Run]:
    """The runs that removed files from the served directories, newest first."""
    return [*map(Run.from_run, state.review.runs.list_runs())]


@router.get("/runs/{id}/files", openapi_extra=format_curl('"$API/runs/1/files"'))
def list_run_files(state: State, id: RunId, offset: Offset = 0, n: PageSize = 100) -> RemovedFilePage:
    """The files of a run."""
    state.review.runs.get_run(id)
    files = _list_files(state, state.review.runs.iter_files([id])[id], offset, n + 1)
    return RemovedFilePage(files=files[:n], next=offset + n if len(files) > n else None)


@router.post("/runs/{id}/undo", openapi_extra=format_curl('-X POST "$API/runs/1/undo"'))
def undo_run(state: State, id: RunId) -> ActionResult:
    """Restore a run's files, also after the server has been restarted."""
    with state.review_session.track_progress() as progress:
        return ActionResult.from_undo(state.review.undo_run(id, progress), state.review)


@router.get("/removals", openapi_extra=format_curl('"$API/removals"'))
def list_removals(state: State, offset: Offset = 0, n: PageSize = 100) -> RemovalPage:
    """The runs that have not been undone, with their first files, and the space that all of them gain."""
    runs = [run for run in state.review.runs.list_runs() if run.can_undo or run.purged or run.missing]
    page = runs[offset : offset + n]
    files = state.review.runs.iter_files([run.id for run in page])
    return RemovalPage(
        runs=[
            RunWithFiles.from_run(run, files=_list_files(state, files[run.id], 0, PREVIEW_FILE_COUNT))
            for run in page
        ],
        total=len(runs),
        **{
            name: sum(getattr(run, name) for run in runs)
            for name in ("held", "size", "purged_size", "linked_size")
        },
        next=get_next_offset(offset, n, len(runs)),
    )


@router.get(
    "/removals/{id}/thumbnail",
    response_class=JpegResponse,
    openapi_extra=format_curl('-o small.jpg "$API/removals/$HASH/thumbnail"'),
)
def get_removed_thumbnail(
    state: State, id: Annotated[str, Path(pattern="^[0-9a-f]{32}$", description="The file's `hash`.")]
) -> Response:
    """A JPEG of a removed file, while it is in quarantine or has an identical copy."""
    digest, runs, collection = bytes.fromhex(id), state.review.runs, state.collection
    headers = {"cache-control": "private, max-age=3600"}
    if entry := runs.find_entry(digest):
        return JpegResponse(collection.get_thumbnail(entry), headers=headers)
    if path := runs.find_quarantined_path(digest):
        with suppress(OSError):
            if (
                path.stat().st_size <= MAX_BODY_BYTES
                and compute_content_hash(data := read_file(path)) == digest
            ):
                # It is not cached on disk, where it would outlast a purge.
                picture = collection.open_picture(data, path.name)
                return JpegResponse(picture.encode_thumbnail(PREVIEW_SIZE), headers=headers)
    raise NotFound(f"there is no thumbnail of a removed file with the hash {id}")


@router.get("/marks", openapi_extra=format_curl('"$API/marks"'))
def list_marks(state: State, offset: Offset = 0, n: PageSize = 100) -> MarkPage:
    """The marks that files are not copies, from the page and from `dupes --not-copies`."""
    marks = state.review.list_marks()
    return MarkPage(
        marks=[
            Mark(
                key=mark.key,
                separated=Image.from_entry(mark.separated) if mark.separated else None,
                files=[*map(Image.from_entry, mark.files[:MAX_MARK_FILES])],
                count=len(mark.files),
            )
            for mark in marks[offset : offset + n]
        ],
        total=len(marks),
        next=get_next_offset(offset, n, len(marks)),
    )


@router.delete("/marks/{id}", openapi_extra=format_curl('-X DELETE "$API/marks/$KEY"'))
def remove_mark(state: State, id: Annotated[str, Path(description="The mark's `key`.")]) -> ActionResult:
    """Take a mark back, so that its files can be grouped again."""
    state.review.remove_marks([id])
    return ActionResult(message="took the mark back", changed=True)
