"""The main commands from start to end, on any operating system. CI also runs this file under Wine."""

import json
import os
import shutil
from pathlib import Path

from support import make_photo, run_command, write_photos

from lookalike.cleanup.disk import sync_file


def read_tree(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_index_search_dupes_clean_undo_and_purge(tmp_path):
    album, glob_match = tmp_path / "Été [2020]", tmp_path / "Été 2"
    original, linked, *_ = write_photos(album, range(6))
    identical = Path(shutil.copy(original, album / "0 (1).jpg"))
    make_photo(0).resize((180, 120)).save(album / "small.jpg", quality=85)
    os.link(linked, album / "hard link.jpg")
    shutil.copytree(album, glob_match)
    before = read_tree(tmp_path)

    run_command("index", album)
    hits = json.loads(run_command("search", original, "-n", "2", "--json").stdout)
    assert {Path(hit["path"]).name for hit in hits} == {identical.name, "small.jpg"}

    [group] = json.loads(run_command("dupes", album, "--json").stdout)
    assert Path(group["keep"]) == original
    assert {Path(file["path"]).name for file in group["files"]} == {
        original.name,
        identical.name,
        "small.jpg",
    }

    run_command("clean", album, "--yes")
    assert [path for path in before if not (tmp_path / path).exists()] == [identical.relative_to(tmp_path)]
    [run] = json.loads(run_command("undo", "--list", "--json").stdout)
    assert {"id", "started", "held", "size", "restored", "purged", "missing", "places"} <= run.keys()
    run_command("undo")
    assert read_tree(tmp_path) == before

    run_command("clean", album, "--yes", "--lossy")
    run_command("purge", "--yes")
    assert {path.name for path in before.keys() - read_tree(tmp_path).keys()} == {identical.name, "small.jpg"}


def test_flushing_a_kept_file_keeps_a_final_ctrl_z_byte(tmp_path):
    (path := tmp_path / "a.heic").write_bytes(b"data\x1a")
    sync_file(path)
    assert path.read_bytes() == b"data\x1a"
