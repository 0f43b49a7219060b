"""A quarantined file is deleted only if its kept file is intact."""

import errno
import os
import sys
from unittest import mock

import pytest
from cleanup.albums import QUARANTINE_ROOT, encode_photo
from support import create_symlink

from lookalike.cleanup import Choice, disk


def test_purge_frees_the_space(pair):
    (move,) = pair.clean().done
    assert [each.target_path for each in pair.index.purge(dry_run=True).done] == [move.target_path]
    assert not pair.index.purge(only=[]).done
    assert move.target_path.exists()
    assert pair.index.purge().size == len(encode_photo(1, "small"))
    assert list(pair.read_all_files()) == ["a.jpg"]
    assert not (pair / QUARANTINE_ROOT).exists()
    assert [(run.held, run.purged) for run in pair.index.runs()] == [(0, 1)]
    assert not pair.index.undo(1).done


def test_purge_of_one_run_leaves_the_others(pair):
    first = pair.clean().run
    pair.write_files({"c.jpg": (1, "recompressed")})
    pair.clean()
    assert pair.get_names(pair.index.purge(first).done) == ["old/b.jpg"]
    assert pair.get_names(pair.index.undo().done) == ["c.jpg"]


@pytest.mark.parametrize(
    ("replace", "reason"),
    [
        (lambda kept, quarantined: None, "is gone"),
        (lambda kept, quarantined: kept.write_bytes(encode_photo(1)[:-1] + b"\0"), "has changed"),
        (lambda kept, quarantined: kept.mkdir(), "no longer a regular file"),
        (lambda kept, quarantined: create_symlink(kept, quarantined), "is a link"),
        (lambda kept, quarantined: os.link(quarantined, kept), "is the quarantined file"),
        (
            lambda kept, quarantined: (kept.parent.rmdir(), create_symlink(kept.parent, quarantined.parent)),
            "is a link",
        ),
    ],
)
def test_file_stays_in_quarantine_without_its_kept_file(album, replace, reason):
    album.write_files({"x/a.jpg": 1, "y/a.jpg": 1})
    (move,) = album.clean(keep="oldest").done
    (album / "x/a.jpg").unlink()
    replace(album / "x/a.jpg", move.target_path)
    for _ in range(2):  # as the index had it, and brought up to date
        outcome = album.index.purge()
        assert not outcome.done
        assert reason in outcome.left[0].reason
        album.update_index()
    album.index.undo()
    assert (album / "y/a.jpg").read_bytes() == encode_photo(1)


def test_moved_kept_file_is_accepted_once_it_is_indexed(pair):
    pair.clean()
    (pair / "a.jpg").rename(pair / "old/renamed.jpg")
    assert not pair.index.purge().done
    pair.update_index()
    assert pair.get_names(pair.index.purge().done) == ["old/b.jpg"]


def test_quarantined_file_is_not_accepted_as_a_kept_file(album):
    album.write_files({"a.jpg": 1, "b.jpg": 1, "c.jpg": 1})
    outcome = album.clean(keep="oldest")
    (album / "a.jpg").unlink()
    album.update_index(outcome.done[0].target_path.parent)
    assert not album.index.purge().done
    assert not album.clean(outcome.done[0].target_path.parent).done


def test_modified_quarantined_file_is_not_deleted(pair):
    (move,) = pair.clean().done
    move.target_path.write_bytes(encode_photo(2))
    assert "has changed" in pair.index.purge().left[0].reason
    assert move.target_path.exists()


@pytest.mark.parametrize("order", [(1, 2), (2, 1), (None,)])
@pytest.mark.parametrize("last_kept_file_exists", [True, False])
def test_kept_file_removed_by_a_later_run(album, order, last_kept_file_exists):
    album.write_files({"recompressed.jpg": (1, "recompressed"), "small.jpg": (1, "small")})
    album.clean(keep="oldest", picks=[album.root])
    album.write_files({"best.jpg": 1})
    album.clean()
    if not last_kept_file_exists:
        (album / "best.jpg").unlink()
    deleted = [move for run in order for move in album.index.purge(run).done]
    assert album.get_names(deleted) == (["recompressed.jpg", "small.jpg"] if last_kept_file_exists else [])


def test_undone_run_does_not_justify_a_deletion(album):
    album.write_files({"recompressed.jpg": (1, "recompressed"), "small.jpg": (1, "small")})
    album.clean(keep="oldest", picks=[album.root])
    album.write_files({"crop.jpg": (1, "cropped")})
    album.update_index()
    assert album.index.clean(
        album.index.plan_choices([Choice(album / "crop.jpg", [album / "recompressed.jpg"])])
    ).done
    album.index.undo()
    (album / "recompressed.jpg").unlink()
    assert not album.index.purge().done


def test_kept_files_and_their_directory_are_flushed_before_any_deletion(pair, monkeypatch):
    pair.write_files({"a.xmp": b"rating", "old/b.xmp": b"rating"})
    pair.clean()
    synced_inodes, inodes_at_deletion = set(), []
    sync, delete = disk.sync_descriptor, disk.delete_file
    monkeypatch.setattr(
        disk,
        "sync_descriptor",
        lambda fd, *options: (sync(fd, *options), synced_inodes.add(os.fstat(fd).st_ino)),
    )
    monkeypatch.setattr(
        disk, "delete_file", lambda path: (inodes_at_deletion.append({*synced_inodes}), delete(path))
    )
    assert len(pair.index.purge().done) == 2
    names = ["a.jpg", "a.xmp"] if sys.platform == "win32" else ["a.jpg", "a.xmp", "."]
    assert {(pair / name).stat().st_ino for name in names} <= inodes_at_deletion[0]


def test_file_is_not_deleted_if_its_kept_file_cannot_be_flushed(pair, monkeypatch):
    (move,) = pair.clean().done
    monkeypatch.setattr(disk, "sync_descriptor", mock.Mock(side_effect=OSError(errno.EIO, "I/O error")))
    assert "cannot be flushed" in pair.index.purge().left[0].reason
    assert move.target_path.exists()


def test_read_only_files_are_purged_and_the_kept_one_stays_read_only(pair):
    for name in ("a.jpg", "old/b.jpg"):
        (pair / name).chmod(0o444)
    pair.clean()
    assert pair.get_names(pair.index.purge().done) == ["old/b.jpg"]
    assert not (pair / "a.jpg").stat().st_mode & 0o200


def set_tag(path):
    try:
        os.setxattr(path, "user.xdg.tags", b"family")
    except AttributeError, OSError:
        pytest.skip("needs Linux's extended attributes")


def test_tag_set_after_the_plan_prevents_the_move(pair):
    plan = pair.plan()
    set_tag(pair / "old/b.jpg")
    assert "user.xdg.tags" in pair.get_reasons(pair.index.clean(plan))["old/b.jpg"]


@pytest.mark.parametrize("is_picked", [False, True])
def test_tag_that_the_kept_file_has_lost_prevents_deletion_unless_the_file_was_picked(pair, is_picked):
    for name in ("a.jpg", "old/b.jpg"):
        set_tag(pair / name)
    if is_picked:
        os.removexattr(pair / "a.jpg", "user.xdg.tags")
    assert pair.clean(picks=[pair / "old/b.jpg"] * is_picked).done
    (pair / "a.jpg").unlink()
    pair.write_files({"a.jpg": 1})
    assert bool(pair.index.purge().done) == is_picked
