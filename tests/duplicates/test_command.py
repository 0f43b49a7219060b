"""`lookalike dupes`, and the quality that it must reach."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import get_shared_path, make_photo, run_command, write_photos


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("dupes")
    write_photos(root / "have", range(4))
    write_photos(root / "fresh", [9])
    write_photos(root / "new", [8])
    make_photo(1).save(root / "new" / "<b>\n.jpg", quality=50)
    return root


def run_dupes(root, *arguments, **options):
    return run_command("dupes", *arguments, "--index", "index", cwd=root, **options)


def test_output_formats(root):
    canonical, copy = str(root / "have" / "1.jpg"), str(root / "new" / "<b>\n.jpg")
    (group,) = json.loads(run_dupes(root, "have", "new", "--json").stdout)
    assert (group["kind"], group["keep"], group["reason"]) == ("same", canonical, "least compressed")
    assert [(file["path"], file["relation"]) for file in group["files"]] == [
        (canonical, "keeper"),
        (copy, "same"),
    ]
    assert run_dupes(root, "have", "new", "-0").stdout == f"{canonical}\0{copy}\0"
    rows = list(csv.DictReader(run_dupes(root, "new", "--against", "have", "--csv").stdout.splitlines(True)))
    assert [(row["path"], row["side"]) for row in rows] == [(canonical, "against"), (copy, "own")]
    text = run_dupes(root, "have", "new", "--html", "sheet.html")
    assert len(text.stdout.splitlines()) == 3
    assert "1 copy in 1 group" in text.stderr
    sheet = (root / "sheet.html").read_text(encoding="utf-8")
    assert sheet.count("<img") == 2
    assert "&lt;b&gt;" in sheet


def test_fail_on_match_fails_on_a_match_and_on_what_was_not_checked(root):
    options = "--against", "have", "--fail-on-match"
    assert "1 group of copies" in run_dupes(root, "new", *options, status=1).stderr
    assert "No copies found" in run_dupes(root, "fresh", *options).stderr
    (root / "fresh" / "broken.jpg").write_text("not a photo")
    for _ in range(2):
        assert "1 not checked" in run_dupes(root, "fresh", *options, status=1).stderr


def test_fail_on_match_fails_if_a_side_has_no_images(root):
    (root / "shards").mkdir()
    (root / "shards" / "0.tar").write_bytes(bytes(1024))
    assert "no images" in run_dupes(root, "have", "--against", "shards", "--fail-on-match", status=1).stderr


def test_marking_files_as_not_copies(root):
    files = [shutil.copy(root / "have" / "2.jpg", root / "have" / "twin.jpg"), root / "have" / "2.jpg"]
    run_dupes(root, "--not-copies", *files)
    assert run_dupes(root, "have", "--json").stdout == "[]\n"
    run_dupes(root, "--forget-not-copies", *files)
    assert json.loads(run_dupes(root, "have", "--json").stdout)[0]["kind"] == "identical"
    files[0].unlink()


def test_usage_errors_print_one_line(root):
    assert "is a file" in run_dupes(root, "have/1.jpg", status=2).stderr
    assert "neither a directory" in run_dupes(root, "have", "--keep", "nicest", status=2).stderr
    for arguments in (["nowhere"], ["have", "--against", "nowhere", "--fail-on-match"]):
        assert run_dupes(root, *arguments, status=2).stderr.count("\n") == 1
    assert "no such file" in run_dupes(root, "--not-copies", "have/1.jpg", "nowhere.jpg", status=2).stderr


def test_quality_on_edited_photos(tmp_path):
    tool, dataset = [sys.executable, get_shared_path("tools/copies.py")], tmp_path / "set"
    subprocess.run(
        [
            *tool,
            "make",
            dataset,
            get_shared_path("data/wang"),
            get_shared_path("data/ukbench320"),
            "--seed",
            "7",
        ],
        check=True,
    )
    output = run_dupes(tmp_path, dataset / "images", "--json").stdout
    (tmp_path / "groups.json").write_text(output)
    score = json.loads(subprocess.check_output([*tool, "score", dataset, tmp_path / "groups.json"]))
    assert score["precision"] >= 0.998
    assert score["recall"] >= 0.98
    assert min(score["recall_by_edit"].values()) >= 0.9
    truth = json.loads((dataset / "truth.json").read_text())
    for group in json.loads(output):
        source, edit = truth[Path(group["keep"]).name]
        for file in (file for file in group["files"] if file["relation"] == "same"):
            other_source, other_edit = truth[Path(file["path"]).name]
            assert other_source == source
            assert {edit, other_edit} <= {"original", "recompress", "shrink"}


def test_texture_tiles_and_camera_photos_are_not_copies(tmp_path):
    assert (
        run_dupes(tmp_path, get_shared_path("data/vistex54"), get_shared_path("data/camera"), "--json").stdout
        == "[]\n"
    )
