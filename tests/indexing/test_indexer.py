"""Updates of an existing index: many directories, lists of files, unmounted drives and new versions."""

import errno
import io
import os
import shutil
import sqlite3
import sys
from types import SimpleNamespace

import pytest
from support import create_symlink, make_photo, write_photos

import lookalike
from lookalike.indexing.roots import register_roots
from lookalike.methods import get_method
from lookalike.search import prepared_search
from lookalike.store import arrays
from lookalike.store.directories import MAX_INLINE_DIRECTORIES, resolve_directories


def test_over_a_thousand_directories_may_be_named(index, search_paths, tmp_path):
    directories = [tmp_path / "albums" / str(number) for number in range(1100)]
    for directory in directories:
        directory.mkdir(parents=True)
    first, last = write_photos(directories[0], [1]), write_photos(directories[-1], [2])
    assert index.add(directories).added == 2
    assert index.update_all().unchanged == 2
    assert search_paths(folders=directories[1:]) == last
    assert index.forget(directories[1:]) == 1 and search_paths() == first


def test_a_directory_that_was_deleted_before_it_was_read_blocks_nothing(index, tmp_path):
    write_photos(tmp_path / "p", [1])
    index.add(tmp_path / "p")
    (tmp_path / "usb").mkdir()
    roots = resolve_directories(index.catalogue.db, tmp_path / "usb")
    register_roots(index.catalogue, roots, [])  # as if the update were then killed
    (tmp_path / "usb").rmdir()
    assert index.update_all().unchanged == 1
    index.forget(tmp_path / "usb")
    assert [directory.path for directory in index.status().folders] == [tmp_path / "p"]


@pytest.mark.parametrize("mount_point_stays", [True, False])
def test_listed_files_go_offline_with_their_drive(index, tmp_path, mount_point_stays):
    drive = tmp_path / "drive"
    paths = write_photos(drive, [1, 2])
    index.add(files=paths)
    drive.rename(tmp_path / "away")
    if mount_point_stays:
        drive.mkdir()
    assert index.update_all().offline == [drive]
    assert [hit.offline for hit in index.search(make_photo(1))] == [True, True]
    shutil.rmtree(drive, ignore_errors=True)
    (tmp_path / "away").rename(drive)
    for path in paths:
        path.unlink()
    assert index.update_all().removed == 2


def test_a_listed_file_deleted_from_a_renumbered_drive_is_removed(index, tmp_path):
    paths = write_photos(tmp_path / "drive", [1, 2])
    index.add(files=paths)
    shutil.copytree((tmp_path / "drive").rename(tmp_path / "away"), tmp_path / "drive")
    paths[0].unlink()
    summary = index.add(files=paths[:1])
    assert (summary.removed, summary.offline) == (1, [])


def test_a_directory_that_can_be_listed_but_not_entered_keeps_its_entries(index, tmp_path, monkeypatch):
    write_photos(tmp_path / "p/denied", [1])
    index.add(tmp_path / "p")
    stat = os.stat

    def stat_with_denial(path, **options):
        if os.fsdecode(path).partition(f"denied{os.sep}")[2]:
            raise PermissionError(errno.EACCES, "Permission denied")
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", stat_with_denial)
    assert index.add(tmp_path / "p").offline == [tmp_path / "p/denied"]
    assert index.status().images == 1


@pytest.mark.parametrize("glob", ["p/Trip [2020]", "./p/Trip [2020]/", "link/Trip*", "Trip [2020]"])
def test_a_directory_is_excluded_as_the_shell_completes_it(index, search_paths, tmp_path, monkeypatch, glob):
    kept = write_photos(tmp_path / "p", [1])
    write_photos(tmp_path / "p/Trip [2020]", [2])
    if glob.startswith("link"):
        create_symlink(tmp_path / "link", "p")
    monkeypatch.chdir(tmp_path)
    index.add("p", exclude=glob)
    monkeypatch.chdir("p")
    assert index.update_all().added == 0 and search_paths() == kept


def test_files_may_be_one_path_and_a_directory_among_them_is_named(index, tmp_path):
    [path] = write_photos(tmp_path / "p", [1])
    assert index.add(files=str(path)).added == 1
    assert index.add(files=[tmp_path / "p", path]).reasons == {"folder in a list of files": 1}
    assert not index.skipped()


def test_images_that_a_new_version_has_yet_to_describe_are_named(
    index, search_paths, tmp_path, monkeypatch, caplog
):
    write_photos(tmp_path / "a", [1, 2])
    again = write_photos(tmp_path / "b", [3])
    index.add(tmp_path)
    monkeypatch.setattr(type(get_method("markov")), "version", 999)
    index.add(tmp_path / "b")
    assert search_paths(folders=tmp_path / "b") == again and not caplog.text
    for filters in ({}, {"min_size": 10}, {"folders": tmp_path / "a"}):
        caplog.clear()
        search_paths(**filters)
        assert "has not described 2 indexed images" in caplog.text


def test_vectors_of_a_method_that_is_not_stored_are_an_error(index, tmp_path):
    write_photos(tmp_path / "p", [1])
    index.add(tmp_path / "p")
    with pytest.raises(lookalike.LookalikeError, match="does not hold method mcn"):
        index.vectors("mcn")


def test_forgetting_a_subdirectory_warns_that_it_will_return(index, tmp_path, caplog):
    write_photos(tmp_path / "p/private", [1])
    index.add(tmp_path / "p")
    assert index.forget(tmp_path / "p/private") == 1 and "--exclude" in caplog.text
    caplog.clear()
    index.forget(tmp_path / "p")
    assert not caplog.text


def test_an_open_file_is_one_query(index, tmp_path):
    paths = write_photos(tmp_path / "p", [1, 2])
    index.add(tmp_path / "p")
    with paths[1].open("rb") as file:
        assert index.search(file)[0].path == paths[1]
    assert index.search(io.BytesIO(paths[0].read_bytes()))[0].path == paths[0]


def test_min_similarity_over_many_batches_keeps_the_order(index, tmp_path, monkeypatch):
    write_photos(tmp_path / "p", range(11), (60, 40))
    index.add(tmp_path / "p")
    monkeypatch.setattr(prepared_search, "MAX_CONSECUTIVE_MISSES", 2)
    monkeypatch.setattr(prepared_search, "BATCH_SIZE", 1)
    assert index.search(make_photo(0), min_similarity=0) == index.search(make_photo(0))


def test_forgetting_a_few_rows_of_a_large_index_keeps_the_other_rows(index, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "LARGE_ROW_COUNT", 4)
    write_photos(tmp_path / "a", [0], (60, 40))
    kept = write_photos(tmp_path / "b", range(10, 22), (60, 40))
    write_photos(tmp_path / "c", [1], (60, 40))
    index.add(tmp_path)
    before = index.vectors(folders=tmp_path / "b")[1]
    monkeypatch.setattr(type(get_method("markov")), "fit", None)
    assert index.forget([tmp_path / "a", tmp_path / "c"]) == 2
    assert len(list(index.path.glob("arrays/*/*-rows"))) == len(index.methods())
    assert len(list(index.path.glob("arrays/*/*-0-12-*-segment"))) == 1  # before any search
    with lookalike.Index(index.path) as again:
        paths, vectors = again.vectors()
        assert paths == kept and (vectors == before).all()
    (added,) = write_photos(tmp_path / "d", [2], (60, 40))
    index.add(added.parent)
    assert index.search(make_photo(2, (60, 40)))[0].path == added and len(index.gallery().ids) == 13
    index.forget(tmp_path / "b")
    assert len(list(index.path.glob("arrays/*/*-rows"))) == 1  # That of `markov` needs a new fit.


def test_more_directories_than_a_query_can_inline(index, search_paths, tmp_path):
    prefix = os.fsdecode(b"\xff") if sys.platform == "linux" else "é"  # Only Linux allows invalid UTF-8.
    directories = [tmp_path / "p" / f"{prefix}{number}" for number in range(MAX_INLINE_DIRECTORIES + 50)]
    for directory in directories:
        directory.mkdir(parents=True)
    inside = write_photos(directories[1] / "deep", [1]) + write_photos(directories[-1], [2])
    outside = write_photos(tmp_path / "p" / f"{directories[1].name}x", [3])
    index.add(outside[0].parent)
    assert index.add(directories).added == 2 and index.add(directories).unchanged == 2
    assert search_paths(folders=directories) == sorted(inside)
    assert index.forget(directories) == 2 and search_paths() == outside


def test_a_full_disk_is_named_in_the_error(index, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda directory: SimpleNamespace(free=0))
    with (
        pytest.raises(lookalike.LookalikeError, match="the disk is full"),
        index.catalogue.translate_errors(),
    ):
        raise sqlite3.OperationalError("disk I/O error")


def test_a_new_method_is_reported_as_work_done(index, tmp_path):
    write_photos(tmp_path / "p", [1, 2])
    assert str(index.add(tmp_path / "p")) == "2 added"
    assert str(index.add(tmp_path / "p", "msf")) == "2 unchanged, 2 described"


@pytest.mark.parametrize(
    ("stored_specs", "expected"),
    [
        ("", "markov"),
        ("fingerprint mcn", "mcn"),
        ("mcn msf", "markov"),
        ("semantic text", "semantic"),
        ("semantic mcn markov", "markov semantic"),
        ("keypoints semantic markov", "markov semantic keypoints"),
        ("keypoints fingerprint", "keypoints"),
        ("pattern", "pattern"),
        ("pattern mcn", "mcn"),
        ("keypoints mcn", "mcn keypoints"),
    ],
)
def test_the_methods_that_a_search_chooses(index, stored_specs, expected):
    query = "INSERT INTO methods (spec, extractor_version, epoch, descriptor_count) VALUES (?, ?, '', 1)"
    version = get_method("keypoints").extractor_version
    index.catalogue.db.executemany(query, [[spec, version] for spec in stored_specs.split()])
    assert [method.name for method in index.choose_search_methods()] == expected.split()


@pytest.mark.parametrize("stored_spec", ["fingerprint", "keypoints", "pattern"])
def test_a_method_that_was_computed_on_demand_does_not_replace_the_defaults(index, stored_spec):
    query = "INSERT INTO methods (spec, extractor_version, epoch, descriptor_count) VALUES (?, '', '', 1)"
    index.catalogue.db.execute(query, [stored_spec])
    assert [method.name for method in index.choose_search_methods(for_update=True)] == ["markov", "keypoints"]
    assert set(index.choose_update_methods()) == {"markov", "keypoints", stored_spec}
