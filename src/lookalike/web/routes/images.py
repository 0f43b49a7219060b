"""Routes for single images, indexed or uploaded: their details, thumbnails and files."""

import re
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import FileResponse

from lookalike import Entry
from lookalike.browsing.listing import THUMBNAIL_SIZE
from lookalike.browsing.remote_picture import PREFETCH_SIZE, RemotePicture, open_verified
from lookalike.text import escape_unprintable
from lookalike.web.routes.common import BINARY_BODY, Body, Image, ImageProperties, State, format_curl

router = APIRouter(tags=["images"])

# Only these formats are served inline. Any other file is a download, whatever its content.
_INLINE_MEDIA_TYPES = {name: f"image/{name.lower()}" for name in ("JPEG", "PNG", "WEBP", "GIF", "AVIF")}
# Browsers play what they can of MOV and 3GP as MP4, and of Matroska as WebM.
_INLINE_MEDIA_TYPES |= dict.fromkeys(("MP4", "MOV", "3GP"), "video/mp4") | dict.fromkeys(
    ("WEBM", "MKV"), "video/webm"
)
PLAYER_RANGE_BYTES = 2**22

ImageId = Annotated[int, Path(description="The image's `id`.")]
UploadId = Annotated[str, Path(description="The upload's `id`.")]
Size = Annotated[int, Query(ge=16, le=4096, description="The maximum pixels on the long side.")]
Time = Annotated[float | None, Query(ge=0, le=10**9, description="Of a video: the frame, in seconds.")]
Version = Annotated[str, Query(description="The image's `hash`. With it, a browser may cache the response.")]


class JpegResponse(Response):
    media_type = "image/jpeg"


class Upload(ImageProperties):
    id: str
    """Use it as `like` or `unlike` in a search."""


def _get_cache_headers(entry: Entry, version: str) -> dict[str, str]:
    return {"cache-control": "private, max-age=86400, immutable"} if version == entry.hash.hex() else {}


@router.get("/images/{id}", openapi_extra=format_curl('"$API/images/1"'))
def get_image(
    state: State,
    id: ImageId,
    follow: Annotated[
        bool, Query(description="If the file is gone, give the one that has its bytes now.")
    ] = False,
) -> Image:
    """The details of an image."""
    return Image.from_entry(state.collection.get_entry(id, follow))


@router.get(
    "/images/{id}/thumbnail",
    response_class=JpegResponse,
    openapi_extra=format_curl('-o small.jpg "$API/images/1/thumbnail?size=256"'),
)
def get_image_thumbnail(
    state: State, id: ImageId, size: Size = THUMBNAIL_SIZE, time: Time = None, v: Version = ""
) -> Response:
    """An upright sRGB JPEG of an image in any format."""
    entry = state.collection.get_entry(id)
    return JpegResponse(
        state.collection.get_thumbnail(entry, size, time), headers=_get_cache_headers(entry, v)
    )


@router.get(
    "/images/{id}/file",
    response_class=Response,
    openapi_extra=format_curl('-o copy.jpg "$API/images/1/file"'),
)
def get_image_file(state: State, request: Request, id: ImageId, v: Version = "") -> Response:
    """The file itself, if it has not changed since it was indexed. A video takes the header `Range`."""
    entry = state.collection.get_entry(id)
    disposition = "inline" if entry.format in _INLINE_MEDIA_TYPES else "attachment"
    name = quote(escape_unprintable(entry.path.name), safe="")
    headers = _get_cache_headers(entry, v) | {
        "content-disposition": f"{disposition}; filename*=UTF-8''{name}"
    }
    media_type = _INLINE_MEDIA_TYPES.get(entry.format, "application/octet-stream")
    if isinstance(source := open_verified(entry), bytes):
        return Response(source, headers=headers, media_type=media_type)
    # A paused player leaves its response open, and on Windows an open file can be neither moved nor deleted.
    open_range = re.fullmatch(r"bytes=([0-9]{1,18})-", request.headers.get("range", ""))
    if (
        open_range
        and request.headers.get("sec-fetch-dest") == "video"
        and (start := int(open_range[1])) < entry.size
    ):
        with source.open("rb") as file:
            file.seek(start)
            data = file.read(PLAYER_RANGE_BYTES)
        headers |= {
            "accept-ranges": "bytes",
            "content-range": f"bytes {start}-{start + len(data) - 1}/{entry.size}",
        }
        return Response(data, 206, headers, media_type)
    return FileResponse(source, headers=headers, media_type=media_type)


@router.post(
    "/uploads", openapi_extra=BINARY_BODY | format_curl('--data-binary @cat.jpg "$API/uploads?name=cat.jpg"')
)
def create_upload(
    state: State,
    body: Body,
    name: Annotated[str, Query(max_length=1000, description="The file's name.")] = "the upload",
) -> Upload:
    """Send an image or a video, to use in several searches.

    It stays in memory only: until an hour after its last use, or until newer uploads need the space.
    """
    picture = state.collection.open_picture(body, escape_unprintable(name))
    picture.pixels(PREFETCH_SIZE)  # A corrupt file is refused now, not at each search.
    return _describe_upload(state.uploads.add_upload(picture), picture)


def _describe_upload(id: str, picture: RemotePicture) -> Upload:
    fields = {
        name: getattr(picture.facts, name) for name in ("format", "width", "height", "taken", "duration")
    }
    return Upload(id=id, name=picture.name, size=picture.file_size, **fields)


@router.get("/uploads/{id}", openapi_extra=format_curl('"$API/uploads/$UPLOAD"'))
def get_upload(state: State, id: UploadId) -> Upload:
    """The details of an upload."""
    return _describe_upload(id, state.uploads.get_upload(id))


@router.get(
    "/uploads/{id}/thumbnail",
    response_class=JpegResponse,
    openapi_extra=format_curl('-o small.jpg "$API/uploads/$UPLOAD/thumbnail"'),
)
def get_upload_thumbnail(
    state: State, id: UploadId, size: Size = THUMBNAIL_SIZE, time: Time = None
) -> Response:
    """An upright sRGB JPEG of an upload."""
    return JpegResponse(state.uploads.get_upload(id).encode_thumbnail(size, time))


@router.delete(
    "/uploads/{id}", status_code=204, openapi_extra=format_curl('-X DELETE "$API/uploads/$UPLOAD"')
)
def delete_upload(state: State, id: UploadId) -> None:
    """Remove an upload from memory now."""
    state.uploads.remove_upload(id)
