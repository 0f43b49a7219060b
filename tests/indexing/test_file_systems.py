"""Scanning under the behavior of other operating systems and file systems."""

import contextlib
import os
import shutil
import stat
import subprocess
import sys
import unicodedata
from types import SimpleNamespace

import pytest
from support import write_photos

from lookalike import Index
from lookalike.images import find
from lookalike.store import catalogue


def replace_fields(status, **fields):
    return SimpleNamespace(
        **{name: getattr(status, name) for name in dir(status) if name[:3] == "st_"} | fields
    )


def patch_directory_entries(monkeypatch, get_fields):
    """Make `DirEntry.stat` report the fields that `get_fields(name)` returns."""
    scandir = os.scandir

    class Entry:
        def __init__(self, entry):
            self._entry = entry

        def __getattr__(self, name):
            return getattr(self._entry, name)

        def stat(self, **options):
            return replace_fields(self._entry.stat(**options), **get_fields(os.fsdecode(self.name)))

    monkeypatch.setattr(os, "scandir", lambda path: contextlib.nullcontext([*map(Entry, scandir(path))]))


def patch_stat(monkeypatch, get_fields):
    real_stat = os.stat

    def patched_stat(path, **options):
        status = real_stat(path, **options)
        fields = get_fields(status) if isinstance(path, bytes) else {}
        return replace_fields(status, **fields) if fields else status

    monkeypatch.setattr(os, "stat", patched_stat)


def test_hard_links_are_recognized_when_a_listing_has_no_inodes(index, tmp_path, monkeypatch):
    (path,) = write_photos(tmp_path / "p", [1])
    os.link(path, tmp_path / "p/link.jpg")
    with monkeypatch.context() as patch:
        patch_directory_entries(patch, lambda name: {"st_ino": 0, "st_dev": 0})
        index.add(tmp_path / "p")
    entry = index.get_entry(path)
    assert entry.inode and entry.device
    assert entry.identity == index.get_entry(tmp_path / "p/link.jpg").identity


@pytest.mark.parametrize(
    "fields", [{"st_flags": stat.UF_HIDDEN}, {"st_file_attributes": stat.FILE_ATTRIBUTE_HIDDEN}]
)
def test_a_hidden_directory_is_scanned_only_if_it_is_named(index, tmp_path, monkeypatch, fields):
    write_photos(tmp_path / "home", [1])
    write_photos(tmp_path / "home/Library/Caches", [2])
    monkeypatch.setattr(find, "_HAS_HIDDEN_ATTRIBUTE", True)
    patch_directory_entries(monkeypatch, lambda name: fields if name == "Library" else {})
    assert index.add(tmp_path / "home").added == 1
    assert index.add(tmp_path / "home/Library").added == 1
    assert index.add(tmp_path / "home").unchanged == 2


@pytest.mark.skipif(os.name != "nt", reason="needs Windows")
def test_the_hidden_attribute_of_windows(tmp_path):
    import ctypes

    paths = write_photos(tmp_path, [1])
    write_photos(tmp_path / "AppData", [2])
    assert ctypes.windll.kernel32.SetFileAttributesW(str(tmp_path / "AppData"), stat.FILE_ATTRIBUTE_HIDDEN)
    if not (tmp_path / "AppData").stat().st_file_attributes & stat.FILE_ATTRIBUTE_HIDDEN:
        pytest.skip("the file system does not store the hidden attribute")
    assert find.list_image_files(tmp_path) == paths


@pytest.mark.skipif(os.name != "nt", reason="needs Windows")
def test_a_junction_is_a_link(index, tmp_path):
    write_photos(tmp_path / "p", [1])
    write_photos(tmp_path / "outside", [2])
    for name, target in (("loop", "p"), ("other", "outside")):
        subprocess.run(["cmd", "/c", "mklink", "/j", tmp_path / "p" / name, tmp_path / target])
    if not (tmp_path / "p/loop").is_junction():
        pytest.skip("the file system has no junctions")
    assert index.add(tmp_path / "p").added == 2
    assert index.get_entry(tmp_path / "p/other/2.jpg").is_link


def test_an_index_is_read_only_if_writing_is_denied_despite_os_access(index, monkeypatch):
    def deny(*arguments):
        raise PermissionError

    monkeypatch.setattr(catalogue.layout, "open_index_file", deny)
    with Index(index.path) as second_index:
        assert second_index.catalogue.read_only and not index.catalogue.read_only


def test_the_catalogue_asks_macos_for_a_full_sync(index):
    for name in ("fullfsync", "checkpoint_fullfsync"):
        assert index.catalogue.db.execute(f"PRAGMA {name}").fetchone() == (1,)


@pytest.mark.parametrize(("name_form", "glob_form"), [("NFD", "NFC"), ("NFC", "NFD")])
@pytest.mark.parametrize("glob", ["Privé", "PRIVÉ/*", "Priv?"])
def test_a_glob_matches_either_unicode_form(index, search_paths, tmp_path, name_form, glob_form, glob):
    paths = write_photos(tmp_path / "p", [1])
    write_photos(tmp_path / "p" / unicodedata.normalize(name_form, "Privé"), [2])
    index.add(tmp_path / "p", exclude=unicodedata.normalize(glob_form, glob))
    assert search_paths() == paths


@pytest.mark.parametrize("roots", [["nfs"], ["nfs/a", "nfs/b", "nfs/b/snapshot"]])
def test_directories_with_equal_inodes_and_times_are_all_scanned(
    index, search_paths, tmp_path, monkeypatch, roots
):
    paths = [
        write_photos(tmp_path / "nfs" / name, [seed])[0] for seed, name in enumerate(["a", "b", "b/snapshot"])
    ]
    fields = {"st_ino": 256, "st_mtime_ns": 1, "st_ctime_ns": 1}
    patch_stat(monkeypatch, lambda status: fields if stat.S_ISDIR(status.st_mode) else {})
    for root in roots:
        index.add(tmp_path / root)
    assert search_paths() == paths
    assert search_paths(folders=tmp_path / "nfs/b") == paths[1:]


def test_different_files_with_equal_inodes_are_both_results(index, search_paths, tmp_path, monkeypatch):
    paths = write_photos(tmp_path / "p", [1, 2])
    with monkeypatch.context() as patch:
        patch_directory_entries(patch, lambda name: {"st_ino": 257, "st_dev": 1})
        index.add(tmp_path / "p")
    assert search_paths() == paths


def test_a_subdirectory_updated_after_a_remount_is_no_mount_point(index, tmp_path, monkeypatch):
    write_photos(tmp_path / "card/a", [1])
    write_photos(tmp_path / "card", [2])
    index.add(tmp_path / "card")
    patch_stat(monkeypatch, lambda status: {"st_dev": status.st_dev + 1, "st_ino": status.st_ino + 1})
    index.add(tmp_path / "card/a")
    shutil.rmtree(tmp_path / "card/a")
    summary = index.add(tmp_path / "card")
    assert (summary.removed, summary.offline) == (1, [])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have a lower limit on path length")
def test_1500_directory_levels(index, search_paths, tmp_path):
    directory = tmp_path
    for _ in range(1500):
        (directory := directory / "d").mkdir()
    paths = write_photos(directory, [1])
    assert index.add(tmp_path / "d").added == 1
    assert search_paths(folders=directory) == paths
    shutil.rmtree(tmp_path / "d/d")
    assert index.update_all().removed == 1
    index.forget(tmp_path / "d")


def test_ignored_files_are_counted_by_suffix(index, tmp_path):
    write_photos(tmp_path / "p/sub", [1])
    for name in ("a.WAV", "sub/b.wav", "c.svg", "README", ".hidden.txt", "excluded.txt"):
        (tmp_path / "p" / name).touch()
    for _ in range(2):
        summary = index.add(tmp_path / "p", exclude="excluded.*")
        assert summary.ignored_suffixes == index.status().ignored_suffixes == {".wav": 2, ".svg": 1, "": 1}
        assert "4 ignored by suffix (2 .wav, " in str(summary)
    (tmp_path / "p/sub/b.wav").unlink()
    index.update_all()
    assert index.status().ignored_suffixes[".wav"] == 1
