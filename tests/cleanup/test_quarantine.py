"""Applying a plan, and undoing it."""

import errno
import json
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cleanup.albums import QUARANTINE_ROOT, InProcessIndex, encode_photo
from support import create_symlink

from lookalike import LookalikeError
from lookalike.cleanup import disk


def flip_one_bit(path):
    """Change a byte, and keep the size and the modification time."""
    times, data = path.stat(), bytearray(path.read_bytes())
    data[-9] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def replace_with_symlink(path):
    path.rename(path.with_name("real"))
    create_symlink(path, "real")


def hook_move(monkeypatch, action):
    move = disk.move_file
    monkeypatch.setattr(
        disk, "move_file", lambda source, target: (action(source, target), move(source, target))
    )


def test_undo_restores_files_and_times_and_removes_the_quarantine(pair):
    name = os.fsdecode(b"caf\xe9 <b>\n%_.jpg") if sys.platform == "linux" else "café %_.jpg"
    pair.write_files({name: (1, "recompressed")})
    (pair / "old/b.jpg").chmod(0o440)
    mode = (pair / "old/b.jpg").stat().st_mode
    before = pair.read_all_files()
    outcome = pair.clean()
    assert list(pair.read_visible_files()) == ["a.jpg"]
    assert [(run.id, run.held, run.size) for run in pair.index.runs()] == [(outcome.run, 2, outcome.size)]
    assert pair.get_names(pair.index.undo().done) == pair.get_names(outcome.done)
    assert pair.read_all_files() == before
    assert (pair / "old/b.jpg").stat().st_mode == mode
    assert not (pair / QUARANTINE_ROOT).exists()
    assert [(run.held, run.restored) for run in pair.index.runs()] == [(0, 2)]
    assert not pair.index.undo().done


def test_clean_and_undo_update_the_catalogue(pair):
    pair.clean()
    assert pair.index.get_entry(pair / "old/b.jpg") is None
    assert not pair.index.duplicates()
    (pair / "old").rmdir()
    assert not pair.update_index().has_changes
    pair.index.undo()
    assert pair.index.get_entry(pair / "old/b.jpg").size == len(encode_photo(1, "small"))
    assert len(pair.index.duplicates()) == 1
    assert not pair.update_index().has_changes


def test_quarantined_file_can_be_restored_without_the_index(pair):
    before = pair.read_visible_files()
    pair.clean()
    (manifest,) = (pair / QUARANTINE_ROOT).glob("*.jsonl")
    (line,) = map(json.loads, manifest.read_text().splitlines())
    assert (line["file"], line["keeper"]) == (os.path.join("old", "b.jpg"), str(pair / "a.jpg"))
    assert "by hand" in (pair / QUARANTINE_ROOT / "README.txt").read_text()
    (manifest.with_suffix("") / line["file"]).rename(pair / line["file"])
    assert pair.read_visible_files() == before
    assert not pair.index.undo().left
    assert [(run.held, run.restored) for run in pair.index.runs()] == [(0, 1)]


@pytest.mark.parametrize(("name", "role"), [("a.jpg", "the kept file"), ("old/b.jpg", "it")])
@pytest.mark.parametrize(
    ("change", "reason"),
    [(os.remove, "is gone"), (flip_one_bit, "has changed"), (replace_with_symlink, "is a link")],
)
def test_change_after_the_scan_prevents_the_move(pair, name, role, change, reason):
    pair.write_files({"other.jpg": 2, "other2.jpg": (2, "small")})
    plan = pair.plan()
    change(pair / name)
    outcome = pair.index.clean(plan)
    assert pair.get_names(outcome.done) == ["other2.jpg"]
    assert pair.get_reasons(outcome)["old/b.jpg"].startswith(f"{role} {reason}")


def test_move_is_reverted_if_the_kept_file_is_deleted_meanwhile(pair, monkeypatch):
    """So it would if the two were one file, on a share that is mounted twice."""
    plan = pair.plan()
    hook_move(monkeypatch, lambda *_: (pair / "a.jpg").unlink(missing_ok=True))
    assert pair.get_reasons(pair.index.clean(plan)) == {"old/b.jpg": "the kept file is gone"}
    assert list(pair.read_all_files()) == ["old/b.jpg"]


def test_the_journal_is_flushed_before_the_move(pair, monkeypatch):
    plan, statements, seen = pair.plan(), [], []
    pair.index.catalogue.db.set_trace_callback(statements.append)

    def record_journal_state(source, target):
        with InProcessIndex(pair.index.path) as other:
            seen.extend(other.catalogue.db.execute("SELECT state FROM journal_records"))
        written = next(i for i, sql in enumerate(statements) if "INSERT INTO journal_records" in sql)
        seen.append([sql for sql in statements[:written] if "synchronous =" in sql][-1])

    hook_move(monkeypatch, record_journal_state)
    pair.index.clean(plan)
    assert seen == [("moving",), "PRAGMA synchronous = FULL"]


def test_a_move_never_overwrites_and_needs_no_hard_links(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "link")
    (tmp_path / "a").write_text("a")
    (tmp_path / "file").write_text("mine")
    (tmp_path / "empty").touch()
    (tmp_path / "directory").mkdir()
    names = ["file", "empty"]
    if sys.platform != "win32":  # Windows reports these two differently.
        create_symlink(tmp_path / "dangling", "nowhere")
        names += ["directory", "dangling"]
    for name in names:
        with pytest.raises(FileExistsError):
            disk.move_file(tmp_path / "a", tmp_path / name)
    disk.move_file(tmp_path / "a", tmp_path / "b")
    assert [(tmp_path / name).read_text() for name in ("b", "file")] == ["a", "mine"]


def test_file_on_another_mount_is_quarantined_in_its_own_directory(pair, monkeypatch):
    plan, replace = pair.plan(), os.replace

    def replace_within_mount(source, target):
        if source.is_relative_to(pair / "old") != target.is_relative_to(pair / "old"):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_within_mount)
    (move,) = pair.index.clean(plan).done
    assert move.target_path.is_relative_to(pair / "old" / QUARANTINE_ROOT)
    assert not (pair / QUARANTINE_ROOT).exists()


def test_sidecar_failure_reverts_its_image_and_the_run_continues(pair, monkeypatch):
    pair.write_files({"old/b.xmp": b"edits", "z.jpg": (1, "recompressed")})
    plan = pair.plan(picks=[pair.root])

    def fail_on_sidecar(source, target):
        if source.suffix == ".xmp":
            raise OSError(errno.ENOSPC, "No space left on device")

    hook_move(monkeypatch, fail_on_sidecar)
    outcome = pair.index.clean(plan)
    assert pair.get_names(outcome.done) == ["z.jpg"]
    assert "No space left" in pair.get_reasons(outcome)["old/b.jpg"]
    assert list(pair.read_visible_files()) == ["a.jpg", "old/b.jpg", "old/b.xmp"]


def test_quarantine_root_that_is_a_link_is_refused(pair):
    create_symlink(pair / QUARANTINE_ROOT, pair.root.parent)
    outcome = pair.clean()
    assert not outcome.done
    assert "is a link" in outcome.left[0].reason


@pytest.mark.parametrize("stem", ["b", "é" * 125])
def test_undo_renames_a_file_whose_name_is_in_use(album, stem):
    album.write_files({"a.jpg": 1, f"{stem}.jpg": (1, "small")})
    album.clean()
    album.write_files({f"{stem}.jpg": 2, f"{stem[:100]} (restored).jpg": b""})
    before = album.read_visible_files()
    (move,) = album.index.undo().done
    assert move.target_path.name == f"{stem[:100]} (restored 2).jpg"
    assert move.target_path.read_bytes() == encode_photo(1, "small")
    assert before.items() < album.read_visible_files().items()


def test_file_that_cannot_be_restored_stays_in_quarantine(pair):
    pair.clean()
    (pair / "old").rmdir()
    pair.write_files({"old": b"a file where the directory was"})
    outcome = pair.index.undo()
    assert not outcome.done
    assert QUARANTINE_ROOT in outcome.left[0].reason
    (pair / "old").unlink()
    assert pair.get_names(pair.index.undo().done) == ["old/b.jpg"]


def test_undo_takes_the_newest_run_or_the_one_named(pair):
    runs = [pair.clean().run]
    for name in ("c.jpg", "d.jpg"):
        pair.write_files({name: (1, "recompressed")})
        runs.append(pair.clean().run)
    assert pair.get_names(pair.index.undo().done) == ["d.jpg"]
    assert pair.get_names(pair.index.undo(runs[0]).done) == ["old/b.jpg"]
    with pytest.raises(LookalikeError, match="no run 99"):
        pair.index.undo(99)


def test_undo_finds_a_moved_quarantine_but_not_its_backup(pair):
    before, old_root = pair.read_all_files(), pair.root
    pair.clean()
    pair.update_index(shutil.copytree(old_root, old_root.with_name("backup")))
    pair.root = old_root.rename(old_root.with_name("renamed"))
    assert "connect its drive" in pair.index.undo().left[0].reason
    assert not old_root.exists()
    pair.update_index()
    pair.index.undo()
    assert pair.read_all_files() == before


def test_manually_deleted_quarantine_is_reported_once(pair):
    pair.clean()
    (pair / QUARANTINE_ROOT).rename(pair.root.with_name("trash"))
    assert "no longer in" in pair.index.purge().left[0].reason
    assert not pair.index.purge().left
    assert [(run.held, run.missing) for run in pair.index.runs()] == [(0, 1)]
    pair.root.with_name("trash").rename(pair / QUARANTINE_ROOT)
    assert pair.get_names(pair.index.undo(1).done) == ["old/b.jpg"]


def test_manually_deleted_quarantine_does_not_block_the_undo_of_an_earlier_run(album):
    album.write_files({"x/a.jpg": 1, "x/b.jpg": 1, "y/a.jpg": 2, "y/b.jpg": 2, "y/c.jpg": 3, "y/d.jpg": 3})
    album.clean("x", keep="oldest")
    album.clean("y", keep="oldest")
    shutil.rmtree(album / "y" / QUARANTINE_ROOT)
    (album / "y/a.jpg").unlink()  # The other kept file still identifies the volume.
    assert ["no longer in" in each.reason for each in album.index.undo().left] == [True, True]
    assert album.get_names(album.index.undo().done) == ["x/b.jpg"]


@pytest.mark.parametrize("second", ["index", "another index"])
def test_concurrent_cleans_with_opposite_kept_files(album, monkeypatch, second):
    album.write_files({"a.jpg": 1, "b.jpg": 1})
    with InProcessIndex(album.root.with_name(second)) as other:
        other.add(album.root, "fingerprint")
        plans = [album.plan(keep="oldest"), other.plan_clean(album.root, keep="newest")]
        if second != "index":  # No lock is shared, so let both pass their checks before either moves.
            barrier = threading.Barrier(2, timeout=30)
            hook_move(monkeypatch, lambda source, target: QUARANTINE_ROOT in target.parts and barrier.wait())
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(InProcessIndex.clean, [album.index, other], plans))
        album.index.purge()
        other.purge()
    assert [data for data, _ in album.read_visible_files().values()] in (
        [encode_photo(1)],
        [encode_photo(1)] * 2,
    )
