"""Routes to browse by date, by directory and by cluster, which the API calls a look."""

import os
import re
from typing import Annotated, Any, Self

from fastapi import APIRouter, Path, Query

from lookalike.browsing.collection import Collection
from lookalike.browsing.listing import DateCursor, DirectorySummary
from lookalike.browsing.looks import find_look
from lookalike.errors import UsageError
from lookalike.images.find import decode_path, iter_ancestors, split_path
from lookalike.text import escape_unprintable
from lookalike.web.routes.common import (
    MAX_PAGE_SIZE,
    Image,
    MediaKind,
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

router = APIRouter(tags=["browsing"])

Cursor = Annotated[str, Query(description="Where to continue: `next` of the previous page.")]
DirectoryKey = Annotated[str, Query(description="A directory's path, or its `key`.")]
StartMonth = Annotated[str, Query(pattern=r"^(\d{4}-\d\d)?$", description="Start at this month's end.")]


class ListedImage(Image):
    cursor: str
    """Continues the list after this image, in either direction."""


class DatedImage(ListedImage):
    date: str
    """The capture time, or else the modification time."""


class Timeline(Model):
    images: list[DatedImage]
    """Newest first, each with the `date` that it is sorted by."""
    next: str | None
    """The next page's `cursor`, or null after the last."""
    total: int
    """The number of images served."""


class DirectoryImages(Model):
    images: list[ListedImage]
    """Each as `/api/images/{id}` gives it, with its `cursor`."""
    next: str | None
    """The next page's `cursor`, or null after the last."""


class ClusterImages(Model):
    images: list[Image]
    """Each as `/api/images/{id}` gives it."""
    next: NextOffset
    total: int
    """The number of images, on all pages."""


class MediaCounts(Model):
    images: int
    """The number of still images served."""
    videos: int
    """The number of videos served."""


class Month(Model):
    month: str
    """Such as 2021-06."""
    images: int
    """Its number of images."""


class Breadcrumb(Model):
    key: str
    name: Text

    @classmethod
    def from_path(cls, directory: bytes, **fields: Any) -> Self:
        path = decode_path(directory)
        return cls(key=format_directory_key(directory), name=path.name or str(path), **fields)


class Directory(Breadcrumb):
    path: Text
    images: int
    offline: int
    has_folders: bool
    cover: Image | None

    @classmethod
    def from_summary(cls, collection: Collection, summary: DirectorySummary) -> Self:
        cover = collection.find_cover_image(summary)
        return cls.from_path(
            summary.path,
            path=decode_path(summary.path),
            images=summary.image_count,
            offline=summary.offline_count,
            has_folders=summary.has_subdirectories,
            cover=Image.from_entry(cover) if cover else None,
        )


class DirectoryPage(Model):
    trail: list[Breadcrumb]
    """The ancestors of this directory, followed by itself."""
    folders: list[Directory]
    """Its subdirectories, each with its `key`, its count of `images` and a `cover`."""
    total: int
    """The number of subdirectories, on all pages."""
    next: NextOffset
    images: int
    """The number of images in it and below it."""


class Cluster(Model):
    id: int
    """Valid until the images are sorted anew, as after many have been added."""
    key: str
    """Use it like `id`. After a new sorting it leads to the look that has this one's typical images."""
    images: int
    """Its number of distinct images."""
    covers: list[Image]
    """The most typical."""


@router.get("/images", openapi_extra=format_curl('"$API/images?n=5"'))
def list_images_by_date(
    state: State,
    month: StartMonth = "",
    cursor: Cursor = "",
    n: PageSize = 100,
    newer: Annotated[bool, Query(description="Go the other way, from older to newer.")] = False,
    media: MediaKind = None,
) -> Timeline:
    """All images, newest first."""
    start = DateCursor(f"{month}~") if month else None
    if cursor:
        if not (parts := re.fullmatch(r"(.*)_(\d{1,18})_(\d{1,18})", cursor)):
            raise UsageError("`cursor` is not from this list")
        start = DateCursor(parts[1], int(parts[2]), int(parts[3]))
    rows = state.collection.list_by_date(n + 1, start, newer, media)
    images = [
        DatedImage.from_entry(entry, date=at.date, cursor="_".join(map(str, at))) for at, entry in rows[:n]
    ]
    next_cursor = images[-1].cursor if len(rows) > n else None
    return Timeline(images=images, next=next_cursor, total=state.collection.count_images(media=media))


@router.get("/counts", openapi_extra=format_curl('"$API/counts"'))
def count_media(state: State) -> MediaCounts:
    """The numbers of still images and of videos."""
    collection = state.collection
    video_count = 0 if collection.media == "images" else collection.count_images(media="videos")
    return MediaCounts(images=collection.count_images() - video_count, videos=video_count)


@router.get("/months", openapi_extra=format_curl('"$API/months"'))
def list_months(state: State, media: MediaKind = None) -> list[Month]:
    """The months that have images, newest first."""
    counts = state.collection.count_by_month(media)
    return [Month(month=month, images=count) for month, count in counts.items()]


@router.get("/folders", openapi_extra=format_curl('"$API/folders"'))
def list_directories(
    state: State,
    folder: DirectoryKey = "",
    name: Annotated[str, Query(description="Only those whose name contains this, in any case.")] = "",
    offset: Offset = 0,
    n: PageSize = MAX_PAGE_SIZE,
) -> DirectoryPage:
    """The subdirectories of a directory, or the outermost directories."""
    collection = state.collection
    roots = tuple(collection.list_roots())

    def matches_name(path: bytes) -> bool:
        return not name or name.casefold() in escape_unprintable(os.fsdecode(split_path(path)[1])).casefold()

    parent = collection.find_directory(parse_directory_key(folder)) if folder else None
    if parent:
        children = [each for each in collection.list_subdirectories(parent) if matches_name(each.path)]
        total, page = len(children), children[offset : offset + n]
    else:
        paths = [*filter(matches_name, roots)]
        total, page = len(paths), [*map(collection.summarize_root, paths[offset : offset + n])]
    trail = sorted(path for path in iter_ancestors(parent) if path.startswith(roots)) if parent else []
    return DirectoryPage(
        trail=[*map(Breadcrumb.from_path, trail)],
        folders=[Directory.from_summary(collection, summary) for summary in page],
        total=total,
        next=get_next_offset(offset, n, total),
        images=collection.count_images(parent),
    )


@router.get(
    "/folders/images",
    openapi_extra=format_curl('-G --data-urlencode "folder=$HOME/Pictures" "$API/folders/images"'),
)
def list_images_by_name(
    state: State,
    folder: DirectoryKey,
    cursor: Cursor = "",
    n: PageSize = 100,
    reverse: Annotated[bool, Query(description="Go the other way.")] = False,
) -> DirectoryImages:
    """The images directly in a directory, by name, with numbers by their value."""
    try:
        start = bytes.fromhex(cursor)
        os.fsdecode(start)  # On Windows, not all bytes are a name.
    except ValueError:
        raise UsageError("`cursor` is not from this list") from None
    entries = state.collection.list_by_name(parse_directory_key(folder), n + 1, start, reverse)
    images = [
        ListedImage.from_entry(entry, cursor=os.fsencode(entry.path.name).hex()) for entry in entries[:n]
    ]
    return DirectoryImages(images=images, next=images[-1].cursor if len(entries) > n else None)


@router.get("/looks", openapi_extra=format_curl('"$API/looks"'))
def list_clusters(state: State) -> list[Cluster]:
    """Groups of images that look alike, the largest first."""
    return [
        Cluster(
            id=look.id,
            key=look.key,
            images=len(look.contents),
            covers=[*map(Image.from_entry, state.collection.list_first_entries(look.contents[:3]))],
        )
        for look in state.collection.list_looks()
    ]


@router.get("/looks/{id}", openapi_extra=format_curl('"$API/looks/1?n=5"'))
def list_cluster_images(
    state: State,
    id: Annotated[str, Path(description="The look's `id` or `key`.")],
    offset: Offset = 0,
    n: PageSize = 100,
) -> ClusterImages:
    """The images of one look, the most typical first, with one file for each."""
    contents = find_look(state.collection.list_looks(), id).contents
    images = [*map(Image.from_entry, state.collection.list_first_entries(contents[offset : offset + n]))]
    return ClusterImages(images=images, next=get_next_offset(offset, n, len(contents)), total=len(contents))
