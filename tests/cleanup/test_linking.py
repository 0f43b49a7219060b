"""`clean --link`: every path keeps its bytes and its readers, at any kill point."""

import errno
import os
import shutil
import stat
import struct
import sys

import pytest
from cleanup.albums import InProcessIndex, encode_photo, simulate_kill

from lookalike import UsageError
from lookalike.cleanup import Choice, disk, link_planning, links, operation_journal, verified_copies

FILES = {"a.jpg": 1, "x/a.jpg": 1, "x/a.xmp": b"stars", "y/b.jpg": 1, "y/small.jpg": (1, "small")}
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs os.setxattr")


@pytest.fixture(autouse=True)
def _use_hard_links(monkeypatch):
    monkeypatch.setattr(links, "detect_link_type", lambda path: "hard_link")


@pytest.fixture(params=["hard_link", "reflink"])
def link_type(request, monkeypatch, _use_hard_links):
    """A reflink is simulated by a copy, which behaves alike."""
    if request.param == "reflink":
        monkeypatch.setattr(links, "detect_link_type", lambda path: "reflink")
        monkeypatch.setattr(
            links, "create_link", lambda _, source, target: verified_copies.copy_file(source, target)
        )
    return request.param


def plan_links(album, *directories, **options):
    return album.plan(*directories, lossy=False, link=True, **options)


def read_contents(album):
    return {name: data for name, (data, _) in album.read_all_files().items() if ".lookalike-" not in name}


def test_identical_files_are_linked_and_separated(album, link_type):
    album.write_files(FILES)
    before, plan = album.read_all_files(), plan_links(album)
    assert album.read_all_files() == before
    assert album.get_names(plan.removals) == ["x/a.jpg", "y/b.jpg"]
    assert {each.link_type for each in plan.removals} == {link_type}
    assert album.get_reasons(plan) == {"y/small.jpg": "it is not identical to the kept file"}
    assert not plan.emptied_directories

    assert album.index.clean(plan).size == 2 * len(encode_photo(1))
    assert read_contents(album) == {name: data for name, (data, _) in before.items()}
    assert (album / "a.jpg").stat().st_nlink == (3 if link_type == "hard_link" else 1)
    assert (album.read_all_files() == before) == (link_type == "reflink")
    assert [(run.linked, run.linked_size, run.held) for run in album.index.runs()] == [(2, plan.gain, 0)]
    assert not plan_links(album).removals
    assert not album.index.purge().done

    assert len(album.index.undo().done) == 2
    assert album.read_all_files() == before
    assert (album / "a.jpg").stat().st_nlink == 1
    assert [(run.linked, run.restored) for run in album.index.runs()] == [(0, 2)]
    assert len(plan_links(album, update=False).removals) == 2


def test_undo_of_a_read_only_link_leaves_no_temporary_file(album):
    album.write_files({"a.jpg": 1, "b.jpg": 1})
    album.index.clean(plan_links(album))
    (album / "a.jpg").chmod(stat.S_IREAD)
    album.index.undo()  # Windows refuses to replace a read-only file.
    assert sorted(os.listdir(album.root)) == ["a.jpg", "b.jpg"]
    (album / "a.jpg").chmod(stat.S_IREAD | stat.S_IWRITE)
    assert not album.index.undo().left
    assert (album / "b.jpg").stat().st_nlink == 1


@pytest.mark.parametrize("action", ["link", "undo"])
def test_a_kill_at_every_step(album, monkeypatch, link_type, action):
    monkeypatch.setattr(operation_journal, "BATCH_FILE_COUNT", 1)
    album.write_files(FILES)
    before, contents, plan = album.read_all_files(), read_contents(album), plan_links(album)
    for count in range(100):
        if action == "undo":
            assert len(album.index.clean(plan).done) == 2
        with simulate_kill(count) as kills:
            album.index.clean(plan) if action == "link" else album.index.undo()
        assert read_contents(album) == contents
        album.index.close()
        album.index = InProcessIndex(album.index.path)
        assert not album.index.undo().left
        assert album.read_all_files() == before
        assert (album / "a.jpg").stat().st_nlink == 1
        if not kills:
            break
    assert 8 < count < 99


def test_a_full_disk_leaves_the_files_as_they_are(album, monkeypatch):
    def raise_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    album.write_files(FILES)
    before, plan = album.read_all_files(), plan_links(album)
    with monkeypatch.context() as patch:
        patch.setattr(os, "link", raise_full)
        outcome = album.index.clean(plan)
    assert (len(outcome.left), outcome.run, album.index.runs()) == (2, None, [])
    album.index.clean(plan)
    linked = album.read_all_files()
    with monkeypatch.context() as patch:
        patch.setattr(disk, "sync_file", raise_full)
        assert "No space" in album.index.undo().left[0].reason
    assert album.read_all_files() == linked
    assert len(album.index.undo().done) == 2
    assert album.read_all_files() == before


@pytest.mark.parametrize("name", ["a.jpg", "x/a.jpg"])
def test_a_file_that_changed_since_the_plan_is_not_linked(album, link_type, name):
    album.write_files({"a.jpg": 1, "x/a.jpg": 1})
    plan, status = plan_links(album), (album / name).stat()
    (album / name).write_bytes(encode_photo(1)[:-3] + b"abc")
    os.utime(album / name, ns=(status.st_atime_ns, status.st_mtime_ns))
    before = album.read_all_files()
    assert "has changed" in album.index.clean(plan).left[0].reason
    assert album.read_all_files() == before


def test_undo_keeps_an_edit(album):
    album.write_files({"a.jpg": 1, "x/a.jpg": 1, "y/a.jpg": 1})
    album.index.clean(plan_links(album))
    (album / "y/a.jpg").unlink()
    album.write_files({"a.jpg": b"edited in place", "y/a.jpg": b"replaced"})
    before = album.read_all_files()
    (changed,) = album.index.undo().left
    assert changed.path == album / "x/a.jpg" and "keeps a change" in changed.reason
    assert album.read_all_files() == before
    assert not (album / "a.jpg").samefile(album / "x/a.jpg")
    assert not album.index.runs()[0].can_undo


def test_a_moved_link_is_reported_once(album):
    album.write_files({"a.jpg": 1, "x/a.jpg": 1})
    album.index.clean(plan_links(album))
    shutil.move(album / "x", album / "z")
    assert album.get_reasons(album.index.undo()) == {"x/a.jpg": "it was moved or deleted"}
    assert album.index.undo().run is None


@posix_only
def test_only_files_with_equal_permissions_share_a_hard_link(album):
    album.write_files(dict.fromkeys(["a.jpg", "b.jpg", "c.jpg", "d.jpg", "private/e.jpg"], 1))
    for name, mode in {"c.jpg": 0o600, "d.jpg": 0o600, "private": 0o710}.items():
        (album / name).chmod(mode)
    plan = plan_links(album)
    assert {(each.path.name, each.keeper.name) for each in plan.removals} == {
        ("b.jpg", "a.jpg"),
        ("d.jpg", "c.jpg"),
    }
    assert "permissions" in album.get_reasons(plan)["private/e.jpg"]
    (album / "b.jpg").chmod(0o640)
    assert album.get_names(album.index.clean(plan).done) == ["d.jpg"]


@linux_only
@pytest.mark.parametrize("link_type", ["reflink"], indirect=True)
def test_a_reflink_and_its_undo_keep_mode_acl_and_attributes(album, link_type):
    def read_metadata():
        return stat.S_IMODE(path.stat().st_mode), {
            name: os.getxattr(path, name) for name in os.listxattr(path)
        }

    album.write_files({"a.jpg": 1, "x/a.jpg": 1})
    (path := album / "x/a.jpg").chmod(0o640)
    entries = (1, 7, -1), (2, 7, 4321), (4, 5, -1), (16, 7, -1), (32, 0, -1)  # user 4321 may read new files
    try:
        os.setxattr(path, "user.xdg.tags", b"beach")
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
        os.setxattr(path.parent, "system.posix_acl_default", acl)
    except OSError:
        pytest.skip("needs a file system with extended attributes and ACLs")
    before = read_metadata()
    assert len(album.index.clean(plan_links(album)).done) == 1
    assert read_metadata() == before
    assert len(album.index.undo().done) == 1
    assert read_metadata() == before


@linux_only
def test_a_hard_link_loses_no_attribute(album):
    album.write_files({"a.jpg": 1, "x/a.jpg": 1})
    os.setxattr(album / "x/a.jpg", "user.xdg.tags", b"beach")
    assert "extended attributes" in album.get_reasons(plan_links(album, picks=[album.root]))["x/a.jpg"]


def test_a_backup_is_linked_only_on_request(album, link_type):
    album.write_files({"x/a.jpg": 1, "y/a.jpg": 1, "y/b.jpg": 1})
    plan = plan_links(album, "x", "y")
    assert [(each.path, each.keeper) for each in plan.removals] == [(album / "y/b.jpg", album / "y/a.jpg")]
    assert "backup" in plan.left[0].reason and plan.left[0].pickable
    for plan in (
        plan_links(album, "y", against=[album / "x"]),
        plan_links(album, "x", "y", picks=[album / "y"]),
    ):
        assert [each.keeper for each in plan.removals] == [album / "x/a.jpg"] * 2


def test_no_hard_link_leads_to_a_protected_or_managed_file(album):
    album.write_files(dict.fromkeys(["p/a.jpg", "p/b.jpg", "q.photoslibrary/a.jpg", "x/a.jpg", "y/a.jpg"], 1))
    plan = plan_links(album, protect=[album / "p"], picks=[album.root])
    assert [(each.path, each.keeper) for each in plan.removals] == [(album / "y/a.jpg", album / "x/a.jpg")]


def test_a_new_copy_joins_the_existing_links_up_to_the_limit(album, monkeypatch):
    monkeypatch.setattr(link_planning, "MAX_HARD_LINKS", 3)
    album.write_files(dict.fromkeys(["a.jpg", "b.jpg", "c.jpg", "z.jpg"], 1))
    os.link(album / "z.jpg", album / "z2.jpg")
    album.index.clean(plan_links(album))
    assert [(album / f"{name}.jpg").stat().st_nlink for name in "abcz"] == [3, 2, 2, 3]


def test_choices_and_options(album):
    album.write_files(FILES)
    with pytest.raises(UsageError, match="only identical"):
        album.plan(link=True, lossy=True)
    album.update_index()
    choice = Choice(album / "y/b.jpg", [album / "a.jpg", album / "y/small.jpg"])
    plan = album.index.plan_choices([choice], link=True)
    assert (album.get_names(plan.removals), album.get_names(plan.left)) == (["a.jpg"], ["y/small.jpg"])


def test_the_detected_type_of_link_works(tmp_path, monkeypatch):
    monkeypatch.undo()
    (source := tmp_path / "a").write_bytes(b"data" * 5000)
    links.create_link(links.detect_link_type(source), source, tmp_path / "b")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == dict.fromkeys(
        "ab", b"data" * 5000
    )
