"""SQL that restricts a query to still images or to videos. Videos are few, and have a partial index."""

from typing import Literal

type Media = Literal["images", "videos"] | None
"""A kind of file. None stands for both."""

VIDEOS = "contents INDEXED BY videos WHERE duration IS NOT NULL"
VIDEO_COUNTS = f"""(SELECT directory, count(*) AS video_count FROM (SELECT id FROM {VIDEOS}) v
    CROSS JOIN files f ON f.content = v.id GROUP BY directory)"""


def build_media_condition(media: Media) -> str:
    """Return a condition on files `f`. The unary plus keeps it from determining the query plan."""
    return f"+f.content {'NOT IN' if media == 'images' else 'IN'} (SELECT id FROM {VIDEOS})" if media else "1"


def build_directory_source(media: Media) -> str:
    """Return the table of directories, with an `image_count` that includes only `media`."""
    if media is None:
        return "directories"
    count = "image_count - coalesce(video_count, 0)" if media == "images" else "coalesce(video_count, 0)"
    source = f"directories LEFT JOIN {VIDEO_COUNTS} ON directory = id"
    return f"(SELECT id, path, is_offline, {count} AS image_count FROM {source})"
