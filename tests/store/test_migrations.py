"""An index that the first release wrote opens whole."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from PIL import Image
from released import run_released, write_released_index
from support import make_photo, write_photos

from lookalike import Index
from lookalike.methods import get_method
from lookalike.store import migrations

KILL_DURING_MIGRATION = """
import os, sqlite3, sys, lookalike
connect = sqlite3.connect

def connect_with_kill(*arguments, **options):
    db = connect(*arguments, **options)
    db.set_trace_callback(lambda statement: sys.argv[2] in statement and os._exit(9))
    return db

sqlite3.connect = connect_with_kill
lookalike.Index(sys.argv[1])
"""


@pytest.fixture(scope="module")
def released_index_path(tmp_path_factory):
    return write_released_index(tmp_path_factory.mktemp("released"))


@pytest.fixture
def index_path(released_index_path, tmp_path):
    return shutil.copytree(released_index_path, tmp_path / "copy")


def query_catalogue(index_path, query):
    with closing(sqlite3.connect(index_path / "catalogue.sqlite")) as db:
        return db.execute(query).fetchall()


def dump_catalogue(index_path):
    with closing(sqlite3.connect(index_path / "catalogue.sqlite")) as db:
        return migrations.read_format(db), list(db.iterdump())


def kill_migration(index_path, statement):
    assert (
        subprocess.run([sys.executable, "-c", KILL_DURING_MIGRATION, index_path, statement]).returncode == 9
    )


def assert_complete(index):
    drive, photos = index.status().folders
    assert (drive.images, drive.offline, photos.images, photos.exclude) == (1, 1, 3, ["private"])
    best_hit = index.search(make_photo(4))[0]
    assert (best_hit.path.name, best_hit.offline) == ("4.jpg", True)


def test_the_last_script_is_that_of_the_current_format():
    names = sorted(name for name in os.listdir(migrations.__path__[0]) if name.endswith(".sql"))
    assert [int(name[:4]) for name in names] == list(range(1, migrations.FORMAT + 1))


def test_migrated_and_new_catalogues_have_the_same_schema(index_path, index):
    Index(index_path).close()
    query = "SELECT type, name, sql FROM sqlite_schema ORDER BY name"
    assert query_catalogue(index_path, query) == query_catalogue(index.path, query)
    assert query_catalogue(index_path, "PRAGMA user_version") == [(2,)]


def test_migration_keeps_the_descriptors_and_the_search_array(index_path, monkeypatch):
    """Only the unused array of the fingerprints is deleted."""

    def read_arrays():
        return {path: path.read_bytes() for path in index_path.glob("arrays/*/*")}

    method_ids = dict(query_catalogue(index_path, "SELECT spec, id FROM methods"))
    descriptors, arrays = query_catalogue(index_path, "SELECT * FROM descriptors"), read_arrays()
    assert {int(path.parent.name) for path in arrays} == {
        *method_ids.values()
    } and "fingerprint" in method_ids
    monkeypatch.setattr(type(get_method("markov")), "rows", None)
    with Index(index_path, jobs=1) as index:
        assert len(index.gallery().ids) == 3
        assert index.update_all("markov").described == 0
    assert query_catalogue(index_path, "SELECT * FROM descriptors") == descriptors
    assert read_arrays() == {
        p: data for p, data in arrays.items() if int(p.parent.name) != method_ids["fingerprint"]
    }


@pytest.mark.parametrize(
    "statement", ["RENAME TO directories", "RENAME content TO item", "RENAME TO journal_records", "COMMIT"]
)
def test_a_kill_during_migration_leaves_format_1(index_path, statement):
    expected = dump_catalogue(index_path)
    kill_migration(index_path, statement)
    assert dump_catalogue(index_path) == expected and expected[0] == 1
    with Index(index_path) as index:
        assert_complete(index)


def test_a_resumed_migration_keeps_descriptors_exclusions_marks_and_the_journal(tmp_path):
    index_path, directory = write_released_index(tmp_path), tmp_path / "photos"
    kill_migration(index_path, "RENAME keeper TO kept_path")
    with Index(index_path, jobs=1) as index:
        assert_complete(index)
        summary = index.update_all("markov")
        assert (summary.unchanged, summary.described, summary.offline) == (3, 0, [tmp_path / "drive"])
        assert not index.duplicates(directory)
        assert index.forget_not_copies([directory / "2.jpg", directory / "marked.jpg"])
        index.undo()
        (tmp_path / "unmounted").rename(tmp_path / "drive")
        assert index.add(tmp_path / "drive", "markov").described == 0
    for name in ("1.jpg", "1.jpg.xmp"):
        assert (directory / "zcopy" / name).read_bytes() == (directory / name).read_bytes()


def test_a_read_only_index_opens_and_is_not_written(index_path, monkeypatch):
    def read_files():
        return {path: path.read_bytes() for path in index_path.rglob("*") if path.is_file()}

    expected = read_files()
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # Root may write anywhere.
    with Index(index_path) as index:
        assert_complete(index)
    assert read_files() == expected


def test_an_update_finds_capture_times_that_the_release_missed(tmp_path):
    (tmp_path / "p").mkdir()
    make_photo(1).save(tmp_path / "p/xmp.jpg", xmp=b'<x photoshop:DateCreated="2021-06-05T10:20:30"/>')
    make_photo(2).save(tmp_path / "p/takeout.jpg")
    (tmp_path / "p/takeout.jpg.json").write_text('{"photoTakenTime": {"timestamp": "1622888430"}}')
    run_released("index.add('p')", tmp_path)
    with Index(tmp_path / "index", jobs=1) as index:
        assert index.search(make_photo(1), after="2021") == []
        assert index.update_all("markov").described == 0
        assert [hit.taken for hit in index.search(make_photo(1), after="2021")] == ["2021-06-05T10:20:30"] * 2


def test_an_update_describes_only_what_the_release_misread(tmp_path):
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}  # Adobe RGB, which the release took for sRGB
    write_photos(tmp_path / "p", [1])
    make_photo(2).save(path := tmp_path / "p/adobe.jpg", exif=exif.tobytes())
    run_released("index.add('p')", tmp_path)
    with Index(tmp_path / "index", jobs=1) as index:
        assert index.search(path.read_bytes())[0].similarity < 0.999
        assert index.update_all("markov").described == 1
        assert index.search(path.read_bytes())[0].similarity == pytest.approx(1, abs=1e-3)
