"""Contact sheets: one HTML file with its thumbnails and styles embedded, and no script."""

import base64
import hashlib
import html
import os
import re
import stat
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lookalike.errors import LookalikeError, UnreadableImage, UsageError
from lookalike.images.formats import SUFFIXES, VIDEO_SUFFIXES
from lookalike.images.picture import ImageInfo, Picture, Source
from lookalike.images.thumbnails import encode_jpeg_thumbnail
from lookalike.images.video_frames import open_picture
from lookalike.text import escape_unprintable

THUMBNAIL_SIZE = 320  # pixels on the long side
_MAX_THREADS = 4  # Decoders release the GIL, and each thread may hold one large image.
_OUTLINE_COLORS = "#ffd400", "#00e5ff", "#ff4fd8", "#7dff3c", "#ff8a3c", "#b79cff"
_DOCTYPE = "<!doctype html>"
# Pages of version 0.1.0 have no digest, and have CRLF line endings on Windows.
_PAGE_END = re.compile(rb"<footer>Made by lookalike</footer>\r?\n</html>\r?\n(?:<!-- sha256 (\w+) -->\n)?\Z")

_STYLE = """
:root { color-scheme: light dark; --page: #f6f5f2; --card: #fff; --well: #ebe9e4; --line: #dcd9d2;
  --ink: #1d1c1a; --soft: #66635c; --accent: #1c63c9 }
@media (prefers-color-scheme: dark) { :root { --page: #151617; --card: #1f2123; --well: #111213;
  --line: #323538; --ink: #ebebe9; --soft: #a1a4a8; --accent: #77aefc } }
* { box-sizing: border-box }
body { margin: 0 auto; max-width: 96rem; padding: 2rem clamp(1rem, 3vw, 2.5rem); background: var(--page);
  color: var(--ink); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0 0 1.5rem; font-size: 1.6rem; line-height: 1.2; letter-spacing: -.01em }
h2 { margin: 0; font-size: 1.1rem }
a { color: var(--accent) }
section { margin: 0 0 2rem; padding-top: 1rem; border-top: 1px solid var(--line) }
section > header { display: flex; flex-wrap: wrap; align-items: baseline; gap: .1rem 1rem;
  margin-bottom: .8rem }
.note, footer { margin: 0; color: var(--soft); font-size: .9rem }
.tiles { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(12.5rem, 45%), 1fr)); gap: .9rem }
.tile { margin: 0; overflow: hidden; background: var(--card); border: 1px solid var(--line);
  border-radius: .5rem; break-inside: avoid }
.tile.marked { border-color: var(--accent); box-shadow: 0 0 0 2px var(--accent) }
.frame { position: relative; display: grid; place-items: center; aspect-ratio: 4 / 3; background: var(--well);
  color: var(--soft); font-size: .85rem; text-align: center; text-decoration: none }
.frame img, .frame svg { position: absolute; inset: 0; width: 100%; height: 100%; object-fit: contain }
.frame svg { filter: drop-shadow(0 0 1px #000) drop-shadow(0 0 1px #000) }
.frame polygon { fill: none; stroke-width: 2.5px; stroke-linejoin: round; vector-effect: non-scaling-stroke }
a.frame:focus-visible { outline-offset: -3px }
figcaption { padding: .5rem .65rem .6rem; font-size: .8rem; color: var(--soft) }
figcaption b { display: block; font-size: .9rem; font-weight: 600; color: var(--ink) }
figcaption span { display: block }
"""


class Outline(NamedTuple):
    """A polygon in pixels of the upright image. Outlines with one `color_index` have the same color."""

    polygon: Sequence[Sequence[float]]
    color_index: int


@dataclass(frozen=True)
class Tile:
    """One image. `lines` are shown below `caption`, and `is_highlighted` highlights the border."""

    source: Source | Picture
    caption: str = ""
    lines: Sequence[str] = ()
    is_highlighted: bool = False
    time: float | None = None  # of a video's frame, in seconds
    outlines: Sequence[Outline] = ()


@dataclass(frozen=True)
class Section:
    heading: str
    tiles: Sequence[Tile]
    note: str = ""


def write_sheet(path: str | os.PathLike[str], title: str, sections: Iterable[Section]) -> None:
    """Write a contact sheet. An unreadable image is shown as a placeholder with the reason."""
    check_output_file(path)
    page = render_page(title, _render_sections(list(sections)) or '<p class="note">Nothing to show.</p>')
    check_output_file(path)  # A file may have been created during rendering.
    replace_file(Path(path).expanduser(), page)


def escape_html(text: object) -> str:
    """Escape `text` for HTML. Control codes and bytes that are not UTF-8 become backslash escapes."""
    return html.escape(escape_unprintable(str(text)))


def render_page(title: str, body: str, style: str = "") -> bytes:
    """Wrap the HTML `body` in a page that loads no external resource and ends with its own digest."""
    page = f"""{_DOCTYPE}
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{escape_html(title)}</title>
<style>{_STYLE}{style}</style>
<main>
<h1>{escape_html(title)}</h1>
{body}
</main>
<footer>Made by lookalike</footer>
</html>
""".encode()
    return page + f"<!-- sha256 {hashlib.sha256(page).hexdigest()} -->\n".encode()


def render_fragment(sections: Iterable[Section]) -> str:
    """Render `sections` for another page, such as a notebook. The styles apply only within them."""
    style = "background: var(--page); color: var(--ink); padding: 1rem;" + _STYLE.replace(":root", "&")
    body = _render_sections(list(sections)) or '<p class="note">Nothing to show.</p>'
    return f'<div class="lookalike"><style>.lookalike {{ {style} }}</style>{body}</div>'


def _render_sections(sections: list[Section]) -> str:
    """Render `sections` as HTML. A file that is on several tiles is decoded once."""
    tiles = {_get_key(tile): tile for section in sections for tile in section.tiles}
    with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as executor:
        images = dict(zip(tiles, executor.map(_render_image, tiles.values()), strict=True))
    parts = []
    for section in sections:
        heading = f"<h2>{escape_html(section.heading)}</h2>" if section.heading else ""
        note = f'<p class="note">{escape_html(section.note)}</p>' if section.note else ""
        parts.append(f'<section><header>{heading}{note}</header><div class="tiles">')
        for tile in section.tiles:
            lines = "".join(f"<span>{escape_html(line)}</span>" for line in tile.lines)
            caption = f"<figcaption><b>{escape_html(tile.caption)}</b>{lines}</figcaption>"
            classes = "tile marked" if tile.is_highlighted else "tile"
            frame = _render_frame(tile, *images[_get_key(tile)])
            parts.append(f'<figure class="{classes}">{frame}{caption}</figure>')
        parts.append("</div></section>")
    return "\n".join(parts)


def _get_path(tile: Tile) -> Path | None:
    return Path(tile.source).expanduser().absolute() if isinstance(tile.source, str | os.PathLike) else None


def _get_key(tile: Tile) -> object:
    return _get_path(tile) or id(tile.source), tile.time


def _render_image(tile: Tile) -> tuple[str, ImageInfo | None]:
    """Return the thumbnail's element and the image's header, or else the reason and None."""
    try:
        picture = tile.source if isinstance(tile.source, Picture) else open_picture(tile.source, tile.time)
        data = base64.b64encode(encode_jpeg_thumbnail(picture, THUMBNAIL_SIZE)).decode()
    except UnreadableImage as error:
        return escape_html("offline or missing" if error.reason == "not found" else error.reason), None
    name = escape_html(path.name if (path := _get_path(tile)) else "")
    return f'<img src="data:image/jpeg;base64,{data}" alt="{name}">', picture.facts


def _render_outline(outline: Outline) -> str:
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in outline.polygon)
    return (
        f'<polygon points="{points}" stroke="{_OUTLINE_COLORS[outline.color_index % len(_OUTLINE_COLORS)]}"/>'
    )


def _render_frame(tile: Tile, content: str, info: ImageInfo | None) -> str:
    if info and tile.outlines:  # The view box is fitted to the frame as the image is.
        polygons = "".join(map(_render_outline, reversed(tile.outlines)))
        content += f'<svg viewBox="0 0 {info.width} {info.height}" aria-hidden="true">{polygons}</svg>'
    path = _get_path(tile)
    if path is None:
        return f'<div class="frame">{content}</div>'
    return f'<a class="frame" href="{escape_html(path.as_uri())}" title="{escape_html(path)}">{content}</a>'


def check_output_file(path: str | os.PathLike[str]) -> None:
    """Raise `UsageError` unless `path` is new, an empty file, or an unmodified page of lookalike's."""
    target = Path(path).expanduser()
    if target.suffix.lower() in SUFFIXES | VIDEO_SUFFIXES:
        raise UsageError(f"{target}: that is the name of an image; name the page something.html")
    if not os.path.isdir(target.parent):
        raise UsageError(f"{target}: there is no directory {target.parent}")
    is_empty = os.path.isfile(target) and not target.stat().st_size
    if os.path.lexists(target) and not is_empty and not read_own_page(target):
        raise UsageError(f"{target} exists and is not an unmodified lookalike page; name another file")


def read_own_page(path: Path) -> bytes:
    """Return the content of `path` if `render_page` produced it and it is unmodified, or else b""."""
    if not os.path.isfile(path):
        return b""
    with path.open("rb") as file:
        if not file.peek().startswith(_DOCTYPE.encode()):
            return b""
        page = file.read()
    if not (end := _PAGE_END.search(page)):
        return b""
    digest = hashlib.sha256(page.rpartition(b"<!--")[0]).hexdigest().encode()
    return page if end[1] in (None, digest) else b""


def replace_file(path: Path, content: bytes) -> None:
    """Write `content` atomically. A symbolic link is followed, and existing permissions never widen."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".lookalike-{os.urandom(6).hex()}.tmp")
    try:
        temporary.touch(stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o666, exist_ok=False)
        temporary.write_bytes(content)
        temporary.replace(target)
    except OSError as error:
        raise LookalikeError(f"{path}: cannot write the file ({error.strerror})") from None
    finally:
        if os.path.exists(temporary):
            temporary.unlink()
