"""The parameters, dependencies and response models that several routes share."""

import io
import os
import re
import time
from typing import Annotated, Any, Literal, Self

from fastapi import Depends, HTTPException, Query, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from starlette.requests import ClientDisconnect

from lookalike import Entry
from lookalike.errors import NotFound
from lookalike.images.find import decode_path, split_path
from lookalike.text import escape_unprintable
from lookalike.web.state import ServerState

MAX_PAGE_SIZE = 10_000
PageSize = Annotated[
    int, Query(ge=1, le=MAX_PAGE_SIZE, description=f"Items per page, at most {MAX_PAGE_SIZE:,}.")
]
Offset = Annotated[int, Query(ge=0, lt=2**31, description="Items to skip: `next` of the previous page.")]
NextOffset = Annotated[int | None, Field(description="The next page's `offset`, or null after the last.")]
MediaKind = Annotated[
    Literal["images", "videos"] | None, Query(description="Only `images`, or only `videos`.")
]
Text = Annotated[str, BeforeValidator(escape_unprintable)]  # from a path or string that may hold any bytes

BINARY_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


async def _get_state(request: Request) -> ServerState:
    return request.app.state.server_state


async def _read_body(request: Request) -> bytes:
    """Return the raw body. Parsing it as a form would spool a large file to disk."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "send the image itself as the body, as with curl --data-binary @cat.jpg")
    with io.BytesIO() as body:
        try:
            async for chunk in request.stream():
                body.write(chunk)
        except ClientDisconnect:
            raise HTTPException(400, "the client disconnected during the upload") from None
        return body.getvalue()


State = Annotated[ServerState, Depends(_get_state)]
Body = Annotated[bytes, Depends(_read_body)]


def get_next_offset(offset: int, n: int, total: int) -> int | None:
    return offset + n if offset + n < total else None


def format_curl(*arguments: str) -> dict[str, Any]:
    """Return a route's examples for the reference. Each of `arguments` follows `curl -H "$AUTH"`."""
    return {"x-curl": "\n".join(f'curl -H "$AUTH" {line}' for line in arguments)}


def format_directory_key(path: bytes) -> str:
    """Return a directory's `key`: its path, or `hex:` and its bytes if the path is not printable."""
    text = str(decode_path(path))
    return text if escape_unprintable(text) == text else f"hex:{path.hex()}"


def parse_directory_key(key: str) -> bytes:
    try:
        return bytes.fromhex(key[4:]) if key.startswith("hex:") else os.fsencode(key)
    except ValueError:
        raise NotFound(f"{key} is not among the directories that are served") from None


def _get_exact_path(entry: Entry) -> str | None:
    path = str(entry.path)
    return path if escape_unprintable(path) != path and not re.search("[\ud800-\udfff]", path) else None


class Model(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, extra="forbid")


class ImageProperties(Model):
    name: Text
    """The file's name."""
    format: str
    """Such as JPEG, HEIF or RAW."""
    width: int
    """Pixels, when upright."""
    height: int
    """Pixels, when upright."""
    size: int
    """Bytes."""
    taken: str | None
    """The capture time by the camera's clock, if the file has one."""
    duration: float | None
    """Of a video, in seconds; null for a still image."""


class Image(ImageProperties):
    id: int
    """Identifies the file in other requests, until it is moved."""
    path: Text
    r"""Absolute. Control codes and bytes that are not UTF-8 are written like `\xff`."""
    exact_path: str | None
    """The path with its control codes and direction marks, if `path` escapes any and it is valid Unicode."""
    folder: str
    """The `key` of its directory."""
    hash: str
    """Equal for files with the same bytes."""
    modified: str
    """In the server's time zone."""
    frames: int
    """Pages, or frames of an animation."""
    offline: bool
    """Whether its drive was unavailable at the last update."""

    @classmethod
    def from_entry(cls, entry: Entry, **fields: Any) -> Self:
        copied_names = "id", "path", "format", "width", "height", "size", "taken", "frames", "offline"
        return cls(
            name=entry.path.name,
            exact_path=_get_exact_path(entry),
            duration=entry.duration,
            folder=format_directory_key(split_path(os.fsencode(entry.path))[0]),
            hash=entry.hash.hex(),
            modified=time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(max(entry.mtime // 10**9, 0))),
            **{name: getattr(entry, name) for name in copied_names},
            **fields,
        )
