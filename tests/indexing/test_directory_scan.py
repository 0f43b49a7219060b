"""Which files a scan of a directory finds."""

import os
import shutil
import sys
from types import SimpleNamespace

import pytest
from support import write_photos

from lookalike import LookalikeError, UnreadableImage
from lookalike.images.files import read_file

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and pipes")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_names_are_indexed_listed_and_opened(index, search_paths, tmp_path):
    names = [b"caf\xe9", b"two\nlines", b'it\'s "q"', b"100%", b"a_b", b"<b>", b"=1+1", b"\x1b[31m"]
    paths = []
    for name, source in zip(names, write_photos(tmp_path / "made", range(8)), strict=True):
        directory = tmp_path / "odd" / os.fsdecode(name)
        directory.mkdir(parents=True)
        paths.append(source.rename(directory / os.fsdecode(name + b".jpg")))
    assert index.add(tmp_path / "odd").added == 8
    assert search_paths() == sorted(paths)
    for path in paths:
        assert search_paths(folders=path.parent) == [path]
        assert len(index.search(path)) == 7


def test_each_file_once_and_a_directory_is_exactly_that_directory(index, search_paths, tmp_path, monkeypatch):
    own = write_photos(tmp_path / "photos", [1]) + write_photos(tmp_path / "photos/inner", [2])
    beside = write_photos(tmp_path / "photos2", [3]) + write_photos(tmp_path / "photos.old", [4])
    monkeypatch.chdir(tmp_path)
    given = ["photos", "photos/", "./photos/inner", tmp_path / "photos2/../photos", "photos2", "photos.old"]
    assert index.add(given).added == 4
    assert search_paths() == sorted(own + beside)
    assert search_paths(folders="photos/") == sorted(own)
    assert search_paths(folders=["photos/inner", "photos2"]) == sorted([own[1], beside[0]])
    assert sorted(each.path.name for each in index.status().folders) == ["photos", "photos.old", "photos2"]


@requires_posix
def test_links_neither_hang_nor_repeat(index, search_paths, tmp_path):
    root = tmp_path / "root"
    one, two = write_photos(root / "real", [1, 2])
    (outside,) = write_photos(tmp_path / "elsewhere/outside", [3])
    write_photos(tmp_path / "sibling", [4])
    (root / "a loop").symlink_to(root)
    (root / "up").symlink_to(tmp_path)
    (root / "again").symlink_to(root / "real")
    (root / "far").symlink_to(outside.parent)
    (outside.parent / "back").symlink_to(root)
    (root / "alias.jpg").symlink_to(one)
    (root / "self.jpg").symlink_to(root / "self.jpg")
    (root / "broken.jpg").symlink_to(root / "nothing.jpg")
    os.link(two, root / "real/hard.jpg")
    summary = index.add(root)
    assert summary.reasons == {"broken link": 1, "unreadable": 1}
    assert search_paths() == [root / "far/3.jpg", one, two]
    assert index.add(root / "far").unchanged == 1
    assert search_paths(folders=root / "far") == [root / "far/3.jpg"]
    assert [
        hit.path for hit in index.search(root / "alias.jpg") if hit.hash == index.get_entry(one).hash
    ] == []
    assert root / "real/hard.jpg" not in [hit.path for hit in index.search(two)]


@requires_posix
def test_a_pipe_and_a_vanishing_file_are_reported(index, search_paths, tmp_path):
    kept, vanishing = write_photos(tmp_path / "p", [1, 2])
    os.mkfifo(tmp_path / "p/pipe.jpg")

    def delete_during_update(stage, done, total):
        if stage == "Describing":
            vanishing.unlink(missing_ok=True)

    assert index.add(tmp_path / "p", progress=delete_during_update).reasons == {
        "not found": 1,
        "not a regular file": 1,
    }
    assert search_paths() == [kept]
    assert index.add(tmp_path / "p").reasons == {"not a regular file": 1}


def test_an_unreadable_directory_is_reported_and_its_entries_kept(index, tmp_path, monkeypatch):
    write_photos(tmp_path / "p/locked/deep", [1])
    write_photos(tmp_path / "p/open", [2])
    index.add(tmp_path / "p")
    write_photos(tmp_path / "p/open", [3])
    real = os.scandir

    def scandir_with_denial(path):
        if os.fsdecode(path).rstrip(os.sep).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir_with_denial)
        summary = index.add(tmp_path / "p")
    assert (summary.added, summary.removed, summary.reasons) == (1, 0, {"unreadable folder": 1})
    assert index.get_entry(tmp_path / "p/locked/deep/1.jpg").offline
    assert index.add(tmp_path / "p").unchanged == 3
    assert not index.get_entry(tmp_path / "p/locked/deep/1.jpg").offline


def test_system_and_hidden_directories_are_ignored(index, search_paths, tmp_path):
    (real,) = write_photos(tmp_path / "p", [1])
    for name in [
        ".thumbnails",
        "@eaDir",
        ".Trash-1000",
        "$RECYCLE.BIN",
        "#recycle",
        ".git",
        "My Previews.lrdata",
    ]:
        write_photos(tmp_path / "p" / name, [2])
    shutil.copy(real, tmp_path / "p/._1.jpg")
    write_photos(index.path / "cache", [3])
    assert not index.add(tmp_path).skipped
    assert search_paths() == [real]


def test_a_hidden_directory_that_was_named_stays_indexed(index, search_paths, tmp_path):
    paths = write_photos(tmp_path / "p/.private", [1]) + write_photos(tmp_path / "p", [2])
    index.add(tmp_path / "p/.private")
    assert index.add(tmp_path / "p").removed == 0
    assert search_paths() == sorted(paths)


def test_icloud_placeholders_are_counted(index, tmp_path):
    write_photos(tmp_path / "p", [1])
    (tmp_path / "p/.IMG_1.HEIC.icloud").write_bytes(b"bplist00")
    assert index.add(tmp_path / "p").reasons == {"cloud placeholder": 1}


@pytest.mark.parametrize("flags", [{"st_flags": 0x40000000}, {"st_file_attributes": 0x400000}])
def test_cloud_placeholders_are_never_opened(flags, monkeypatch):
    status = SimpleNamespace(st_mode=0o100644, st_size=10, **flags)
    with monkeypatch.context() as patch, pytest.raises(UnreadableImage, match="cloud placeholder"):
        patch.setattr(os, "stat", lambda path: status)
        read_file(b"no such file.jpg")


@requires_posix
def test_one_directory_under_two_spellings_is_indexed_once(index, search_paths, tmp_path, monkeypatch):
    """A link that `realpath` does not see is what another case, Unicode form or mount looks like."""
    paths = write_photos(tmp_path / "Photos/Été", [1, 2])
    (tmp_path / "photos").symlink_to(tmp_path / "Photos")
    monkeypatch.setattr(os.path, "realpath", lambda path, strict=False: os.path.abspath(path))
    index.add(tmp_path / "Photos")
    assert index.add(tmp_path / "photos/Été").unchanged == 2
    assert search_paths() == search_paths(folders=tmp_path / "photos") == paths
    assert len(index.search(tmp_path / "photos/Été/1.jpg")) == 1


def test_exclusions_are_remembered_until_replaced(index, search_paths, tmp_path):
    root = tmp_path / "p"
    kept, _ = write_photos(root, [1, 2])
    write_photos(root / "a/exports", [3])
    index.add(root, exclude=["exports/", "2.*"])
    assert index.add(root / "a").added == index.add(root).added == 0
    assert search_paths() == [kept]
    assert index.add(root, exclude="a/exports/*").added == 1
    assert index.add(root, exclude="").added == 1
    assert index.add(root, exclude="**/exports/**").removed == 1


def test_single_files(index, search_paths, tmp_path):
    one, two, _ = write_photos(tmp_path / "p", [1, 2, 3])
    summary = index.add(files=[one, two, two, tmp_path / "p/missing.jpg"])
    assert (summary.added, summary.reasons) == (2, {"not found": 1})
    two.unlink()
    assert index.update_all().removed == 1
    assert search_paths() == [one]


def test_a_directory_that_does_not_exist_is_an_error(index, tmp_path):
    (photo,) = write_photos(tmp_path, [1])
    with pytest.raises(LookalikeError, match="typo: no such directory"):
        index.add(tmp_path / "typo")
    with pytest.raises(LookalikeError, match=r"1\.jpg: not a directory"):
        index.add(photo)
    assert index.status().folders == []
