"""The index follows what happens to files, and reads no more than it must."""

import dataclasses
import os
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import make_photo, write_photos
from synchronization import wait_for_clock_tick

import lookalike
from lookalike.images.files import compute_content_hash
from lookalike.indexing import feature_extraction, update
from lookalike.methods import get_method


def get_counts(summary):
    return {name: n for name, n in dataclasses.asdict(summary).items() if n and isinstance(n, int)}


def test_nothing_is_read_when_nothing_changed(index, tmp_path, monkeypatch):
    write_photos(tmp_path / "p", range(3))
    (tmp_path / "p/empty.jpg").touch()
    (tmp_path / "p/text.jpg").write_text("not an image")
    first = index.add(tmp_path / "p")
    assert (first.added, len(first.skipped)) == (3, 2)
    with monkeypatch.context() as patch:
        patch.setattr(update, "run_extraction_jobs", None)
        again = index.add(tmp_path / "p")
    assert (get_counts(again), again.skipped) == ({"unchanged": 3}, first.skipped)
    make_photo(9).save(tmp_path / "p/text.jpg")
    assert get_counts(index.add(tmp_path / "p")) == {"added": 1, "described": 1, "unchanged": 3}
    assert [skip.path.name for skip in index.skipped()] == ["empty.jpg"]


def test_moved_files_and_directories_are_not_decoded(index, search_paths, tmp_path):
    first, second = write_photos(tmp_path / "p/a", [1, 2])
    index.add(tmp_path / "p")
    first.rename(tmp_path / "p/first.jpg")
    second.parent.rename(tmp_path / "p/b")
    assert get_counts(index.add(tmp_path / "p")) == {"moved": 2}
    (tmp_path / "p").rename(tmp_path / "q")
    assert get_counts(index.add(tmp_path / "q")) == {"moved": 2}
    assert search_paths() == [tmp_path / "q/b/2.jpg", tmp_path / "q/first.jpg"]
    assert [root.path for root in index.status().folders] == [tmp_path / "q"]


@pytest.mark.parametrize("change", ["move", "touch"])
def test_a_moved_or_touched_file_is_hashed_as_a_stream(index, tmp_path, change):
    (path,) = write_photos(tmp_path / "p", [1])
    with path.open("ab") as file:
        file.write(bytes(padding_size := 20_000_000))
    index.add(path.parent)
    path.rename(path.with_name("moved.jpg")) if change == "move" else os.utime(path, (1, 1))
    tracemalloc.start()
    try:
        summary = index.add(path.parent)
        assert tracemalloc.get_traced_memory()[1] < padding_size / 4
    finally:
        tracemalloc.stop()
    assert get_counts(summary) == {"moved" if change == "move" else "unchanged": 1}


def test_a_new_file_of_a_known_size_is_read_once(index, tmp_path, monkeypatch):
    (tmp_path / "p").mkdir()
    make_photo(1).save(tmp_path / "p/1.bmp")
    os.utime(tmp_path / "p/1.bmp", (1, 1))
    index.add(tmp_path / "p")
    make_photo(2).save(tmp_path / "p/2.bmp")
    monkeypatch.setattr(feature_extraction, "hash_file", None)
    assert index.add(tmp_path / "p").added == 1


def test_many_moved_files_of_one_size_and_time_are_not_decoded(index, tmp_path):
    (tmp_path / "p").mkdir()
    for seed in range(30):
        make_photo(seed, (32, 32)).save(tmp_path / f"p/{seed}.bmp")
        os.utime(tmp_path / f"p/{seed}.bmp", (0, 0))
    index.add(tmp_path / "p")
    (tmp_path / "p").rename(tmp_path / "q")
    assert get_counts(index.add(tmp_path / "q")) == {"moved": 30}


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps no change time")
def test_an_edit_that_keeps_size_and_time_is_noticed(index, tmp_path):
    write_photos(tmp_path / "p", range(2, 6))
    path = tmp_path / "p/edited.bmp"
    make_photo(0).save(path)
    index.add(tmp_path / "p")
    before = path.stat()
    wait_for_clock_tick(tmp_path)
    make_photo(1).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert index.add(tmp_path / "p").changed == 1
    best = index.search(make_photo(1))[0]
    assert best.path == path
    assert best.similarity > 0.99


def test_deleted_files_are_no_results(index, search_paths, tmp_path):
    first, second = write_photos(tmp_path / "p", [1, 2])
    write_photos(tmp_path / "p/sub", [3])
    index.add(tmp_path / "p")
    first.unlink()
    shutil.rmtree(tmp_path / "p/sub")
    assert get_counts(index.add(tmp_path / "p")) == {"removed": 2, "unchanged": 1}
    assert search_paths() == [second]
    second.unlink()
    assert get_counts(index.add(tmp_path / "p")) == {"removed": 1}
    assert search_paths() == []


@pytest.mark.parametrize("mount_point", ["empty", "gone"])
@pytest.mark.parametrize("root", ["media/drive", "media"])
def test_an_unmounted_drive_keeps_its_entries(index, tmp_path, mount_point, root):
    drive = tmp_path / "media/drive"
    write_photos(drive, [1])
    write_photos(drive / "sub", [2])
    index.add(tmp_path / root)
    with index.catalogue.transaction() as db:  # as a real drive would have it
        db.execute(
            "UPDATE directories SET device = 99, is_mount_point = (path = ?1) WHERE path >= ?1",
            [os.fsencode(drive) + os.fsencode(os.sep)],
        )
    drive.rename(tmp_path / "away")
    if mount_point == "empty":
        drive.mkdir()
    for _ in range(2):
        summary = index.add(tmp_path / root)
        assert (get_counts(summary), summary.offline) == ({}, [drive])
    assert [hit.offline for hit in index.search(make_photo(1))] == [True, True]
    assert len(index.search(drive / "1.jpg")) == 1
    assert index.status().folders[0].offline == 2
    shutil.rmtree(drive, ignore_errors=True)
    (tmp_path / "away").rename(drive)
    assert get_counts(index.add(tmp_path / root)) == {"unchanged": 2}
    assert not any(hit.offline for hit in index.search(make_photo(1)))


def test_drives_that_share_a_mount_point_or_change_path_are_described_once(index, search_paths, tmp_path):
    mount = tmp_path / "usb"
    write_photos(tmp_path / "a", [1, 2])
    write_photos(tmp_path / "b", [3, 4])
    (tmp_path / "b/3.jpg").rename(tmp_path / "b/1.jpg")
    described = []
    for drive in "abab":
        (tmp_path / drive).rename(mount)
        described.append(index.add(mount).described)
        assert search_paths() == sorted(mount.iterdir())
        mount.rename(tmp_path / drive)
    assert described == [2, 2, 0, 0]
    shutil.copytree(tmp_path / "a", tmp_path / "new path", copy_function=shutil.copyfile)
    assert index.add(tmp_path / "new path").described == 0


def test_descriptors_of_vanished_files_expire(index, tmp_path):
    first, _ = write_photos(tmp_path / "p", [1, 2])
    index.add(tmp_path / "p")
    first.unlink()
    index.add(tmp_path / "p")
    with index.catalogue.transaction() as db:
        db.execute("UPDATE orphans SET orphaned_time = orphaned_time - 400 * 86400")
    index.add(tmp_path / "p")
    assert len(index.gallery().ids) == 1


def test_forget_removes_directories_and_methods_but_no_file(index, search_paths, tmp_path):
    kept = write_photos(tmp_path / "a", [1, 2])
    forgotten = write_photos(tmp_path / "a2", [2, 3])
    index.add([tmp_path / "a", tmp_path / "a2"], ["markov", "msf"])
    assert index.forget(tmp_path / "a2") == 2
    assert search_paths() == search_paths(method="msf") == kept
    assert all(path.exists() for path in forgotten)
    assert len(index.gallery().ids) == 2
    index.forget(methods="msf")
    assert index.status().methods == {"markov": 2}
    with pytest.raises(lookalike.LookalikeError, match="a2 is not in the index"):
        index.forget(tmp_path / "a2")


def test_stored_methods_are_kept_up_to_date_and_missing_descriptors_are_reported(
    index, search_paths, tmp_path, caplog
):
    write_photos(tmp_path / "p", [1])
    index.add(tmp_path / "p", "msf")
    write_photos(tmp_path / "p", [2])
    index.add(tmp_path / "p", "markov")
    assert len(search_paths(method="msf")) == 1
    assert "has not described 1 indexed image" in caplog.text
    assert get_counts(index.add(tmp_path / "p")) == {"unchanged": 2, "described": 2}  # both gain keypoints
    assert len(search_paths(method="msf")) == 2
    with pytest.raises(lookalike.LookalikeError, match="does not hold method mcn"):
        search_paths(method="mcn")


def test_outdated_descriptors_are_never_compared(index, search_paths, tmp_path, monkeypatch):
    write_photos(tmp_path / "p", [1, 2])
    index.add(tmp_path / "p")
    monkeypatch.setattr(type(get_method("markov")), "version", 999)
    with pytest.raises(lookalike.LookalikeError, match="another version"):
        search_paths()
    assert index.add(tmp_path / "p").described == 2
    assert len(search_paths()) == 2


def test_descriptors_do_not_depend_on_jobs_or_other_methods(tmp_path):
    paths = write_photos(tmp_path / "p", range(90), (96, 64))
    expected = [lookalike.describe(path) for path in paths]
    for jobs, methods in ((1, ["markov"]), (2, ["mcn", "markov"])):
        with lookalike.Index(tmp_path / f"index{jobs}", jobs=jobs) as index:
            index.add(tmp_path / "p", methods)
            gallery = index.gallery()
            stored = dict(zip(gallery.ids, gallery.load_descriptors(np.arange(90)), strict=True))
            np.testing.assert_array_equal([stored[index.get_entry(path).content] for path in paths], expected)


def test_watch_reports_each_change(index, tmp_path):
    write_photos(tmp_path / "p", [1])
    updates = index.watch(tmp_path / "p")
    assert next(updates).added == 1
    write_photos(tmp_path / "p/new", [2])
    assert get_counts(next(updates)) == {"added": 1, "described": 1, "unchanged": 1}


PATHS = st.sampled_from(["a.png", "b.png", "x/a.png", "x/y/c.png", "x2/a.png"])
STEPS = st.one_of(
    st.tuples(st.just("write"), PATHS, st.integers(0, 3)),
    st.tuples(st.just("move"), PATHS, PATHS),
    st.tuples(st.sampled_from(["delete", "corrupt"]), PATHS, st.none()),
    st.tuples(st.just("update"), st.sampled_from([".", "x"]), st.sampled_from(["markov", "histogram"])),
)


@settings(max_examples=25)
@given(st.lists(STEPS, max_size=14))
def test_any_history_ends_in_an_index_that_matches_the_files(tmp_path_factory, steps):
    base = tmp_path_factory.mktemp("history")
    root = base / "root"
    for directory in ("x/y", "x2"):
        (root / directory).mkdir(parents=True)
    with lookalike.Index(base / "index") as index, ThreadPoolExecutor(1) as executor:
        for action, name, argument in steps:
            path = root / name
            if action == "write":
                make_photo(argument, (24, 24)).save(path)
            elif action == "corrupt":
                path.write_bytes(b"junk")
            elif action == "update":
                index.add(path, argument, executor=executor)
                wait_for_clock_tick(base)
            elif path.exists():
                path.unlink() if action == "delete" else path.replace(root / argument)
        index.add(root, ["markov", "histogram"], executor=executor)
        files = {path: path.read_bytes() for path in root.rglob("*.png")}
        images = {path: compute_content_hash(data) for path, data in files.items() if data != b"junk"}
        for method in ("markov", "histogram"):
            assert {hit.path: hit.hash for hit in index.search(make_photo(0), method=method)} == images
        assert index.status().images == len(images)
        assert {skip.path for skip in index.skipped()} == files.keys() - images.keys()
