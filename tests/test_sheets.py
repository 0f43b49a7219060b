import base64
import io
import os
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from support import make_photo, write_photos

from lookalike import UsageError
from lookalike.sheets import Section, Tile, write_sheet


class ParsedSheet(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def get_attributes(self, tag, attribute):
        return [attributes[attribute] for name, attributes in self.tags if name == tag]


def test_a_sheet_embeds_its_thumbnails_in_order(tmp_path):
    first, second = write_photos(tmp_path, [1, 2])
    tiles = [
        Tile(second, "second", ["similarity 0.9"], is_highlighted=True),
        Tile(first),
        Tile(make_photo(3)),
        Tile(second.read_bytes()),
    ]
    write_sheet(tmp_path / "a.html", "Title", [Section("Heading", tiles, "Note")])
    sheet = ParsedSheet(tmp_path / "a.html")
    for source, seed in zip(sheet.get_attributes("img", "src"), [2, 1, 3, 2], strict=True):
        data = base64.b64decode(source.removeprefix("data:image/jpeg;base64,"))
        assert np.abs(np.asarray(Image.open(io.BytesIO(data)), float) - make_photo(seed)).mean() < 8
    assert sheet.get_attributes("figure", "class") == ["tile marked", "tile", "tile", "tile"]
    assert sheet.get_attributes("a", "href") == [second.as_uri(), first.as_uri()]
    assert all(word in sheet.text for word in ("Title", "Heading", "Note", "similarity 0.9"))


def test_unreadable_files_get_placeholders(tmp_path):
    (tmp_path / "text.jpg").write_text("hello")
    write_sheet(
        tmp_path / "a.html", "", [Section("", [Tile(tmp_path / "text.jpg"), Tile(tmp_path / "no.jpg")])]
    )
    sheet = ParsedSheet(tmp_path / "a.html")
    assert "not an image" in sheet.text and "offline or missing" in sheet.text
    assert sheet.get_attributes("img", "src") == []


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file names that are not Unicode")
def test_names_are_escaped(tmp_path):
    name = "\"'><script>&amp;\n\x1b\udcff.jpg"
    write_sheet(tmp_path / "a.html", name, [Section(name, [Tile(tmp_path / name, name, [name])], name)])
    sheet = ParsedSheet(tmp_path / "a.html")
    escaped = r""""'><script>&amp;\n\x1b\xff.jpg"""
    assert sheet.text.count(escaped) == 6
    assert sheet.get_attributes("a", "title") == [f"{tmp_path}{os.sep}{escaped}"]
    assert "script" not in dict(sheet.tags)


@pytest.mark.parametrize("name", ["cat.jpg", "cat.CR2", "cat", "cat.html"])
def test_an_image_is_never_overwritten(tmp_path, name):
    make_photo(1).save(tmp_path / name, "JPEG")
    before = (tmp_path / name).read_bytes()
    with pytest.raises(UsageError, match=name):
        write_sheet(tmp_path / name, "Title", [])
    assert (tmp_path / name).read_bytes() == before


def test_only_a_sheet_is_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for target in ("notes.txt", "missing/a.html", "."):
        with pytest.raises(UsageError):
            write_sheet(tmp_path / target, "Title", [])
    for title in ("First", "Second"):
        write_sheet(tmp_path / "sheet", title, [])
        assert title in ParsedSheet(tmp_path / "sheet").text
    assert sorted(os.listdir(tmp_path)) == ["notes.txt", "sheet"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda sheet: b"<!doctype html><title>Bookmarks</title>",
        lambda sheet: b"<!doc",
        lambda sheet: sheet.replace(b"Nothing to show", b"My notes"),
        lambda sheet: sheet + b"My notes",
    ],
)
def test_a_foreign_or_edited_page_is_never_replaced(tmp_path, edit):
    write_sheet(path := tmp_path / "a.html", "Title", [])
    path.write_bytes(content := edit(path.read_bytes()))
    with pytest.raises(UsageError, match="not an unmodified lookalike page"):
        write_sheet(path, "Title", [])
    assert path.read_bytes() == content


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_sheet_without_a_digest_is_replaced(tmp_path, newline):
    """As version 0.1.0 wrote them."""
    page = "<!doctype html>\n<main></main>\n<footer>Made by lookalike</footer>\n</html>\n"
    (path := tmp_path / "a.html").write_text(page, newline=newline)
    write_sheet(path, "Second", [])
    assert "Second" in ParsedSheet(path).text


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and symbolic links")
def test_replacing_a_sheet_preserves_its_permissions_and_a_link_to_it(tmp_path):
    (path := tmp_path / "a.html").touch(0o600)
    (link := tmp_path / "link.html").symlink_to(path)
    write_sheet(link, "Private", [])
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert "Private" in ParsedSheet(path).text
