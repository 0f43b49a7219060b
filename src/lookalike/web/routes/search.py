"""Routes to search by indexed images, uploaded images and text."""

import asyncio
import math
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field
from pydantic_core import to_jsonable_python

from lookalike import Hit
from lookalike.browsing.remote_picture import PREFETCH_SIZE, RemotePicture
from lookalike.errors import UsageError
from lookalike.images.picture import Pixels
from lookalike.web.routes.common import (
    BINARY_BODY,
    MAX_PAGE_SIZE,
    Body,
    Image,
    MediaKind,
    Model,
    NextOffset,
    Offset,
    PageSize,
    State,
    format_curl,
    parse_directory_key,
)

router = APIRouter(tags=["searching"])
MAX_EXAMPLE_COUNT = 200
_FORWARDED_PARAMETERS = {
    "n",
    "offset",
    "after",
    "before",
    "min_similarity",
    "significance",
    "verified",
    "media",
    "max_per_directory",
    "ignore_color",
}


class SearchParameters(Model):
    like: list[str] = Field(default=[], max_length=MAX_EXAMPLE_COUNT)
    """The id of an image or of an upload. Repeat it for more examples."""
    unlike: list[str] = Field(default=[], max_length=MAX_EXAMPLE_COUNT)
    """The same, for negative examples."""
    text: str | None = Field(None, max_length=2000)
    """Words, alone or with examples. Needs the method `text`."""
    region: str | None = None
    """`X,Y,W,H` in pixels: a part of the first example."""
    method: str | None = None
    """One that the index holds. By default, all of `markov`, `keypoints` and `semantic` that it holds."""
    folder: list[str] = Field(default=[])
    """Search only in and below this directory: its path, or its `key`."""
    after: str | None = None
    """Taken on or after the start of 2021, 2021-06 or 2021-06-30."""
    before: str | None = None
    """Taken before the start of this date."""
    min_similarity: float | None = None
    """Omit less similar images."""
    significance: float | None = None
    """The minimum p-value, for a method that takes it, such as `frar`."""
    verified: bool = False
    """Only the hits that have a `match`."""
    media: MediaKind = None
    max_per_directory: int | None = Field(None, ge=1, le=MAX_PAGE_SIZE)
    """The most hits from one directory."""
    ignore_color: bool = False
    """Find the pattern in any colors. Needs the method `pattern`."""
    match_color: str | None = Field(None, max_length=100)
    """Find the pattern in this color: a name or a hex value. Needs the method `pattern`."""
    match_color_of: str | None = None
    """The same, in the colors of the image or the upload with this id."""
    n: PageSize = 20
    offset: Offset = 0
    token: str | None = None
    """The token, if no header has it."""


class SearchResult(Image):
    score: float
    """Only orders the results."""
    similarity: float
    """From 0 to 1. It depends on the two images alone."""
    details: dict[str, Any]
    """The method's other measurements."""
    time: float | None
    """In a video: the best frame, in seconds."""
    match: dict[str, Any] | None
    """The verified shared region: `inlier_count`, and its `polygon` and `query_polygon` in pixels."""

    @classmethod
    def from_hit(cls, hit: Hit) -> SearchResult:
        """Dataclasses in `details` become objects, and arrays lists. JSON has no non-finite numbers."""
        values = to_jsonable_python(hit.details, fallback=lambda array: array.tolist())
        details = {k: v for k, v in values.items() if not isinstance(v, float) or math.isfinite(v)}
        match = hit.match.to_record() if hit.match else None
        return cls.from_entry(
            hit, score=hit.score, similarity=hit.similarity, details=details, time=hit.time, match=match
        )


class SearchPage(Model):
    images: list[SearchResult]
    """Best first, each with `score`, `similarity`, `match` and `time`. The examples are excluded."""
    next: NextOffset


@router.get(
    "/search",
    openapi_extra=format_curl('"$API/search?like=1&like=2&unlike=3&n=5"', '"$API/search?text=a+red+bus"'),
)
async def search_by_id(state: State, query: Annotated[SearchParameters, Query()]) -> SearchPage:
    """Find images like some examples, or words."""
    return await asyncio.wrap_future(state.search_executor.submit(_run_search, state, query))


@router.post("/search", openapi_extra=BINARY_BODY | format_curl('--data-binary @cat.jpg "$API/search?n=5"'))
async def search_by_file(state: State, query: Annotated[SearchParameters, Query()], body: Body) -> SearchPage:
    """Find images like the image or the video in the body, which is not stored."""
    return await asyncio.wrap_future(state.search_executor.submit(_run_search, state, query, body))


def _run_search(state: State, query: SearchParameters, body: bytes | None = None) -> SearchPage:
    like = [] if body is None else [state.collection.open_picture(body, "the image")]
    like += [_open_example(state, id) for id in query.like]
    text = (query.text or "").strip() or None
    if not like and not text:
        raise UsageError("give an image in `like`, or words in `text`")
    hits = state.collection.search(
        like,
        [_open_example(state, id) for id in query.unlike],
        _parse_region(query.region) if query.region else None,
        [*map(parse_directory_key, query.folder)],
        method=query.method or None,
        text=text,
        match_color=_parse_match_color(state, query),
        **query.model_dump(include=_FORWARDED_PARAMETERS),
    )
    next_offset = query.offset + query.n if len(hits) == query.n else None
    return SearchPage(images=[*map(SearchResult.from_hit, hits)], next=next_offset)


def _open_example(state: State, id: str) -> RemotePicture:
    if id.startswith("u"):
        return state.uploads.get_upload(id)
    if not id.isdecimal() or len(id) > 20:
        raise UsageError(f"{id[:100]!r} is not the id of an image or of an upload")
    return state.collection.open_picture(state.collection.get_entry(int(id), follow=True))


def _parse_match_color(state: State, query: SearchParameters) -> str | Pixels | None:
    """The library would read a string that names no color as a path, so such a string is refused here."""
    if query.match_color and query.match_color_of:
        raise UsageError("give either `match_color` or `match_color_of`, not both")
    if query.match_color_of:
        return _open_example(state, query.match_color_of).pixels(PREFETCH_SIZE)
    if not query.match_color:
        return None
    from lookalike.methods.pattern.colors import parse_color, suggest_color_names

    if parse_color(query.match_color) is None:
        suggestion = suggest_color_names(query.match_color)
        raise UsageError(f"{query.match_color!r} is not a color's name or a hex value{suggestion}")
    return query.match_color


def _parse_region(text: str) -> tuple[int, int, int, int]:
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise UsageError("`region` must be X,Y,W,H, in whole pixels") from None
    return x, y, width, height
