"""What is forgotten cannot be read back, and only lookalike's own files are deleted."""

import os
import shutil
import stat

import pytest
from support import write_photos

from lookalike import Index, LookalikeError, UsageError
from lookalike.browsing.thumbnail_cache import ThumbnailCache

FOREIGN_NAMES = ["arrays/run1/data.npy", "arrays/1/notes-old.txt", "arrays/7/manifest.json"]
FOREIGN_NAMES += ["thumbnails/a.jpg", "draft.sqlite", "draft.sqlite-wal"]


def write_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(name)


def read_index_bytes(index):
    return b"".join(path.read_bytes() for path in index.path.rglob("*") if path.is_file())


def cache_thumbnails(index, paths):
    cache = ThumbnailCache(index.path / "thumbnails")
    keys = [f"{index.get_entry(path).hash.hex()}-512" for path in paths]
    for key in keys:
        cache.write_thumbnail(key, b"\xff\xd9")
    return lambda: [cache.read_thumbnail(key) is not None for key in keys]


@pytest.mark.parametrize("name", [*FOREIGN_NAMES[:2], *FOREIGN_NAMES[3:], "writer.pid", "create.lock"])
def test_a_new_index_is_refused_among_other_files(tmp_path, name):
    write_files(tmp_path, [name])
    expected = sorted(tmp_path.rglob("*"))
    with pytest.raises(UsageError, match="holds other files"):
        Index(tmp_path)
    assert sorted(tmp_path.rglob("*")) == expected


def test_a_new_index_is_allowed_among_the_remains_of_an_old_one(index, tmp_path):
    cache_thumbnails(index, write_photos(tmp_path / "p", [1]) * index.add(tmp_path / "p").added)
    write_files(index.path, [".DS_Store"])
    index.close()
    index.catalogue.path.unlink()
    with Index(index.path) as new_index:
        assert new_index.status().images == 0


def test_foreign_files_in_an_existing_index_are_kept(index, tmp_path):
    write_files(index.path, FOREIGN_NAMES)
    paths = write_photos(tmp_path / "p", [1])
    index.add(tmp_path / "p")
    cache_thumbnails(index, paths)
    write_photos(tmp_path / "p", [2])
    index.add(tmp_path / "p")
    index.forget(tmp_path / "p")
    assert [(index.path / name).read_text() for name in FOREIGN_NAMES] == FOREIGN_NAMES


def test_a_foreign_manifest_is_not_overwritten(index, tmp_path):
    write_files(index.path, ["arrays/1/manifest.json"])
    write_photos(tmp_path / "p", [1])
    with pytest.raises(LookalikeError, match="was not written by lookalike"):
        index.add(tmp_path / "p")
    assert (index.path / "arrays/1/manifest.json").read_text() == "arrays/1/manifest.json"


def test_forget_erases_names_hashes_and_descriptors(index, tmp_path):
    directory = tmp_path / "confidential"
    paths = [path.rename(directory / f"secret{path.name}") for path in write_photos(directory, range(3))]
    (directory / "secret.png").touch()
    shutil.copyfile(paths[0], directory / "secret0 (1).jpg")
    write_photos(tmp_path / "public", [5])
    index.add([directory, tmp_path / "public"])
    index.clean(index.plan_clean(directory))
    assert len(index.runs()) == 1
    index.undo()
    query = "SELECT hash, data FROM contents c JOIN descriptors s ON s.item = c.id WHERE c.id = ?"
    rows = [
        row for path in paths for row in index.catalogue.db.execute(query, [index.get_entry(path).content])
    ]
    traces = [b"confidential", b"secret", *(value[-64:] for row in rows for value in row)]
    paths[2].unlink()
    index.add(directory)
    assert all(trace in read_index_bytes(index) for trace in traces)
    index.forget(directory)
    assert [trace for trace in traces if trace in read_index_bytes(index)] == []
    assert len(index.gallery().ids) == 1


def test_forget_erases_the_copies_that_page_splits_leave(index, tmp_path):
    """`secure_delete` alone misses them. Names in random order split the pages of the name index."""
    names = [f"{number * 7919 % 3001:04}" for number in range(3000)]
    write_files(tmp_path / "public", [f"{name}/{name}.jpg" for name in names[::30]])
    for batch in range(3):
        write_files(tmp_path / "private", [f"{name}-secret.jpg" for name in names[batch::3]])
        index.add([tmp_path / "public", tmp_path / "private"])
    index.forget(tmp_path / "private")
    assert b"secret" not in read_index_bytes(index)
    assert index.catalogue.db.execute("PRAGMA freelist_count").fetchone() == (0,)


def test_forget_keeps_the_records_of_quarantined_files(index, tmp_path):
    (path,) = write_photos(tmp_path / "p", [1])
    shutil.copyfile(path, tmp_path / "p/1 (1).jpg")
    index.clean(index.plan_clean(tmp_path / "p"))
    assert len(list(path.parent.glob("*.jpg"))) == 1
    index.forget(tmp_path / "p")
    index.undo()
    assert len(list(path.parent.glob("*.jpg"))) == 2


def test_a_directory_can_be_forgotten_after_its_deletion_was_indexed(index, tmp_path):
    write_photos(tmp_path / "p/confidential", [1])
    index.add(tmp_path / "p")
    shutil.rmtree(tmp_path / "p/confidential")
    index.add(tmp_path / "p")
    assert index.forget(tmp_path / "p/confidential") == 0
    assert b"confidential" not in read_index_bytes(index)


def test_thumbnails_are_deleted_with_their_last_file(index, tmp_path):
    paths = write_photos(tmp_path / "a", [1, 2, 3]) + write_photos(tmp_path / "b", [4])
    write_photos(tmp_path / "b", [3])
    index.add([tmp_path / "a", tmp_path / "b"])
    list_cached = cache_thumbnails(index, paths)
    paths[0].unlink()
    index.add(tmp_path / "a")
    assert list_cached() == [False, True, True, True]
    index.forget(tmp_path / "a")
    assert list_cached() == [False, False, True, True]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permission bits")
def test_every_file_is_private_in_a_public_directory(tmp_path):
    paths = write_photos(tmp_path / "p", [1])
    (tmp_path / "public").mkdir(0o755)
    with Index(tmp_path / "public", jobs=1) as index:
        index.add(tmp_path / "p")
        cache_thumbnails(index, paths)
        assert {stat.S_IMODE(path.stat().st_mode) for path in index.path.rglob("*") if path.is_file()} == {
            0o600
        }
