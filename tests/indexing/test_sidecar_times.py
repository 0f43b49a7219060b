"""Capture times from sidecars belong to a file, not to its content."""

import json
import os
import shutil

import pytest
from PIL import Image
from support import make_photo, write_photos

from lookalike.indexing import update
from lookalike.store import browse

TAKEOUT_JSON = json.dumps({"photoTakenTime": {"timestamp": "1622888430"}})
TAKEOUT_TIME = "2021-06-05T10:20:30"


def write_xmp(path, year):
    path.write_text(f"<exif:DateTimeOriginal>{year}-01-02T03:04:05</exif:DateTimeOriginal>")


def test_identical_files_can_differ_in_capture_time(index, search_paths, tmp_path):
    (dated_path,) = write_photos(tmp_path / "p", [1])
    undated_path = shutil.copyfile(dated_path, tmp_path / "p/copy.jpg")
    (tmp_path / "p/1.jpg.supplemental-metadata.json").write_text(TAKEOUT_JSON)
    index.add(tmp_path / "p")
    assert [index.get_entry(path).taken for path in (dated_path, undated_path)] == [TAKEOUT_TIME, None]
    assert browse.count_by_month(index.catalogue.db)["2021-06"] == 1
    assert search_paths(after="2021", before="2022", min_size=10) == [dated_path]
    assert search_paths(before="2021") == []


@pytest.mark.parametrize("parameter", ["folders", "files"])
@pytest.mark.parametrize("name", ["1.xmp", "1.JPG.XMP"])
def test_a_sidecar_is_noticed_when_it_appears_changes_or_is_deleted(
    index, tmp_path, monkeypatch, parameter, name
):
    (path,) = write_photos(tmp_path / "p", [1])
    index.add(**{parameter: path if parameter == "files" else path.parent})
    for year in (2019, 2020, None):
        write_xmp(path.with_name(name), year)
        os.utime(path.with_name(name), (year or 0, year or 0))  # The clock may not have advanced.
        if year is None:
            path.with_name(name).unlink()
        assert index.update_all().described == 0
        assert index.get_entry(path).taken == (year and f"{year}-01-02T03:04:05")
    monkeypatch.setattr(update, "run_extraction_jobs", None)
    assert index.update_all().unchanged == 1


def test_xmp_overrides_exif_which_overrides_takeout(index, tmp_path):
    exif = Image.Exif()
    exif[0x8769] = {0x9003: "2010:10:10 10:10:10"}
    (tmp_path / "p").mkdir()
    make_photo(1).save(path := tmp_path / "p/a.jpg", exif=exif)
    (tmp_path / "p/a.jpg.json").write_text(TAKEOUT_JSON)
    index.add(tmp_path / "p")
    assert index.get_entry(path).taken == "2010-10-10T10:10:10"
    write_xmp(tmp_path / "p/a.xmp", 2019)
    index.add(tmp_path / "p")
    assert index.get_entry(path).taken == "2019-01-02T03:04:05"


@pytest.mark.parametrize(
    "text",
    ["", '{"photoTakenTime', '["photoTakenTime"]', '{"photoTakenTime": {"timestamp": 1e999}}']
    + [json.dumps({"photoTakenTime": {"timestamp": value}}) for value in ("0", "x", None, "9" * 15)],
)
def test_a_malformed_sidecar_gives_no_time(index, tmp_path, text):
    (path,) = write_photos(tmp_path / "p", [1])
    (tmp_path / "p/1.jpg.json").write_text(text)
    assert index.add(tmp_path / "p").added == 1
    assert index.get_entry(path).taken is None
