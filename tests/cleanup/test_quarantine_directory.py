"""Permissions, identity and limits of the quarantine directory."""

import errno
import inspect
import os
import shutil
import stat
import sys

import pytest
from cleanup.albums import QUARANTINE_ROOT, InProcessIndex, encode_photo
from released import write_released_index

from lookalike.cleanup import disk, quarantine_directory

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@posix_only
def test_quarantine_and_manifest_are_private(pair):
    pair.clean()
    (manifest,) = (pair / QUARANTINE_ROOT).glob("*.jsonl")
    assert (get_mode(manifest), get_mode(manifest.with_suffix(""))) == (0o600, 0o700)


@posix_only
def test_undo_recreates_each_directory_with_its_mode(album):
    album.write_files({"a.jpg": 1, "x/y/z/a.jpg": 1})
    modes = {"x": 0o750, "x/y": 0o700, "x/y/z": 0o775}
    for name, mode in modes.items():
        (album / name).chmod(mode)
    album.clean(keep="oldest")
    shutil.rmtree(album / "x")
    album.index.undo()
    assert {name: get_mode(album / name) for name in modes} == modes


def test_quarantine_is_created_lower_down_if_the_top_directory_is_read_only(pair, monkeypatch):
    plan, mkdir = pair.plan(), os.mkdir

    def deny_top_directory(path, *arguments):
        if path == pair / QUARANTINE_ROOT:
            raise PermissionError(errno.EACCES, "Permission denied")
        mkdir(path, *arguments)

    monkeypatch.setattr(os, "mkdir", deny_top_directory)
    (move,) = pair.index.clean(plan).done
    assert move.target_path.is_relative_to(pair / "old" / QUARANTINE_ROOT)


def test_undo_does_not_take_another_card_at_the_same_mount_point_for_the_first(album):
    album.write_files({"disk/a.jpg": 1, "disk/b.jpg": 1, "card/a.jpg": 2, "card/b.jpg": 2})
    album.clean("disk", keep="oldest")
    run = album.clean("card", keep="oldest").run
    unmounted = album.root.with_name("unmounted")
    unmounted.mkdir()
    for path in list((album / "card").iterdir()):  # The mount point keeps its inode, as on exFAT.
        path.rename(unmounted / path.name)
    album.write_files({"card/a.jpg": 3})
    for _ in range(2):
        assert not album.index.purge(run).done
        outcome = album.index.undo()
        assert (outcome.run, outcome.done) == (run, [])
        assert "connect its drive" in outcome.left[0].reason
    for path in list(unmounted.iterdir()):
        path.replace(album / "card" / path.name)
    assert album.get_names(album.index.undo().done) == ["card/b.jpg"]


def test_quarantine_is_found_at_a_new_path_with_new_inodes(pair):
    before, old_root = pair.read_all_files(), pair.root
    pair.clean()
    pair.root = shutil.copytree(old_root, old_root.with_name("remounted"))
    shutil.rmtree(old_root)
    pair.update_index()
    pair.index.undo()
    assert pair.read_all_files() == before


def test_run_that_finishes_after_forget_leaves_no_record(pair):
    pair.clean()
    pair.index.forget(pair.root)
    assert pair.get_names(pair.index.undo().done) == ["old/b.jpg"]
    assert pair.index.runs() == []


@pytest.mark.parametrize("name", ["a.jpg", "b.jpg"])
@pytest.mark.parametrize("action", ["clean", "purge"])
def test_cloud_placeholder_is_never_opened(pair, monkeypatch, action, name):
    plan, opened, open_file = pair.plan(), [], disk.io.FileIO
    if action == "purge":
        pair.index.clean(plan)
    monkeypatch.setattr(disk, "is_cloud_placeholder", lambda each, status: each == name)
    monkeypatch.setattr(disk.io, "FileIO", lambda path: (opened.append(path.name), open_file(path))[1])
    outcome = pair.index.purge() if action == "purge" else pair.index.clean(plan)
    assert not outcome.done
    assert "cloud placeholder" in outcome.left[0].reason
    assert name not in opened


@pytest.mark.skipif(sys.platform == "win32", reason="needs paths of over 260 characters")
def test_clean_undo_and_purge_do_not_recurse_into_directory_levels(album):
    """A lowered recursion limit stands in for 1,000 levels, which take a minute to create and flush."""
    depth, default_limit = 120, sys.getrecursionlimit()
    name = "d/" * depth + "b.jpg"
    album.write_files({"a.jpg": 1, name: 1})
    plan = album.plan(keep="oldest")
    sys.setrecursionlimit(len(inspect.stack(0)) + depth - 20)
    try:
        assert album.index.clean(plan).done
        quarantine_directory.remove_empty_directories(album / "d")
        assert not (album / "d").exists()
        assert album.index.undo().done
        assert (album / name).read_bytes() == encode_photo(1)
        assert album.index.clean(plan).done
        assert album.index.purge().done
    finally:
        sys.setrecursionlimit(default_limit)
    assert not (album / QUARANTINE_ROOT).exists()


@pytest.mark.parametrize("action", ["undo", "purge"])
def test_run_of_index_format_1(tmp_path, action):
    with InProcessIndex(write_released_index(tmp_path)) as index:
        (manifest,) = (tmp_path / "photos" / QUARANTINE_ROOT).glob("*.jsonl")
        (tmp_path / "photos/zcopy").rmdir()
        assert len(index.purge(dry_run=True).done) == 2
        assert sys.platform == "win32" or get_mode(manifest) == 0o600
        assert {move.path.name for move in getattr(index, action)().done} == {"1.jpg", "1.jpg.xmp"}
    assert not (tmp_path / "photos" / QUARANTINE_ROOT).exists()
    if action == "undo":
        assert (tmp_path / "photos/zcopy/1.jpg").read_bytes() == (tmp_path / "photos/1.jpg").read_bytes()
        assert sys.platform == "win32" or get_mode(tmp_path / "photos/zcopy") == 0o700
