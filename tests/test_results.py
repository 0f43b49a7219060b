import sys
from pathlib import Path

import pytest
from support import write_photos

from lookalike import LookalikeError
from lookalike.results import MAX_NOTEBOOK_TILES, ResultList
from lookalike.sheets import Section, Tile


class Paths(ResultList[Path]):
    columns = ("path",)

    def iter_rows(self):
        return ({"path": path, "stem": path.stem} for path in self)

    def iter_sections(self):
        yield Section("<b>", [Tile(path, path.name) for path in self])


def test_table_has_strings_and_keeps_its_columns_when_empty():
    frame = Paths([Path("é.jpg"), Path("\udcff.jpg")]).to_pandas()
    assert frame.to_dict("list") == {"path": ["é.jpg", r"\xff.jpg"], "stem": ["é", r"\xff"]}
    assert list(Paths().to_pandas().columns) == ["path"]


def test_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(LookalikeError, match="extra `tables`"):
        Paths().to_pandas()


def test_notebook_shows_a_bounded_number_of_thumbnails_and_escapes_text(tmp_path):
    html = Paths(write_photos(tmp_path, [0]) * 100)._repr_html_()
    assert html.count("<img") == MAX_NOTEBOOK_TILES
    assert "<h2>&lt;b&gt;</h2>" in html
    assert ":root" not in html
