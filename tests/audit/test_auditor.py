"""`Index.audit` and `lookalike audit`."""

import csv
import json
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image, ImageFilter
from support import create_symlink, get_shared_path, invoke_command, make_photo, write_photos

from lookalike import LookalikeError, UsageError
from lookalike.audit.copy_checks import mark_copies
from lookalike.audit.report import AuditRow

EXPECTED_ISSUES = {
    "train/a/blank.png": ["blank"],
    "train/a/blurry.jpg": ["blurry"],
    "train/a/bright.jpg": ["bright"],
    "train/a/dark.jpg": ["dark"],
    "train/a/text.jpg": ["corrupt"],
    "train/a/tiny.png": ["odd_size"],
    "train/a/0.jpg": ["duplicate"],
    "train/b/=copy.jpg": ["duplicate"],
    "train/a/1.jpg": ["leak"],
    "val/a/resized.jpg": ["leak"],
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data").resolve()
    for name, seeds in {"train/a": range(4), "train/b": range(4, 7), "val/a": [7]}.items():
        write_photos(root / name, seeds)
    images = {
        "train/a/blank.png": Image.new("RGB", (240, 160), "#808080"),
        "train/a/blurry.jpg": make_photo(10).filter(ImageFilter.GaussianBlur(2.5)),
        "train/a/bright.jpg": make_photo(11).point(lambda level: 215 + level * 0.15),
        "train/a/dark.jpg": make_photo(12).point(lambda level: level * 0.15),
        "train/a/tiny.png": make_photo(13, (24, 16)),
        "val/a/resized.jpg": make_photo(1).resize((180, 120)),
    }
    for name, image in images.items():
        image.save(root / name, quality=90)
    (root / "train/a/text.jpg").write_text("no image")
    (root / "train/a/clip.mp4").write_text("no video")
    shutil.copy(root / "train/a/0.jpg", root / "train/b/=copy.jpg")
    return root


def run_audit(*arguments, status=0):
    return invoke_command("audit", *arguments, status=status)


def test_issues_partners_and_exclusions(index, root):
    signatures = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    audit = index.audit(root)
    rows = {row.path.relative_to(root).as_posix(): row for row in audit}
    assert {name: row.issues for name, row in rows.items() if row.issues} == EXPECTED_ISSUES
    assert len(audit) == 16
    duplicate, leak = rows["train/a/0.jpg"], rows["val/a/resized.jpg"]
    assert (duplicate.duplicate_partner, duplicate.conflicting_label) == (root / "train/b/=copy.jpg", "b")
    assert (leak.leak_partner, leak.conflicting_label, leak.split) == (root / "train/a/1.jpg", None, "val")
    assert (leak.exclude, rows["train/a/1.jpg"].exclude) == (False, True)
    assert len(audit.list_excluded()) == 8
    assert set(audit.skipped_checks) == {"outlier", "mislabelled"}
    assert {path: path.stat().st_mtime_ns for path in root.rglob("*")} == signatures


def test_outputs_agree(root, tmp_path):
    html, parquet = tmp_path / "report.html", tmp_path / "table.parquet"
    records = json.loads(run_audit(root, "--json", "--html", html, "--parquet", parquet).stdout)
    assert pyarrow.parquet.read_table(parquet).to_pylist() == records
    rows = list(csv.DictReader(run_audit(root, "--csv", "--parquet", parquet).stdout.splitlines()))
    assert [row["issues"].split() for row in rows] == [record["issues"] for record in records]
    excluded = [record["path"] for record in records if record["exclude"]]
    assert run_audit(root, "--exclude-list").stdout.splitlines() == excluded
    assert run_audit(root, "-0").stdout.split("\0")[:-1] == excluded
    assert "2 with conflicting labels" in run_audit(root, "--html", html).stdout
    assert html.read_text("utf-8").count("<img") == 9


@pytest.mark.parametrize("option", ["--html", "--parquet"])
def test_other_files_are_not_replaced(root, tmp_path, option):
    pyarrow.parquet.write_table(pyarrow.table({"label": ["cat"]}), path := tmp_path / "own")
    content = path.read_bytes()
    assert "name another file" in run_audit(root, option, path, status=2).stderr
    assert path.read_bytes() == content


def test_fail_on_fails_on_an_issue_and_on_a_check_that_did_not_run(root, tmp_path):
    assert "1 dark, 2 leak" in run_audit(root, "--fail-on", "leak,dark", status=1).stderr
    assert "unknown issue 'leek'" in run_audit(root, "--fail-on", "leek", status=2).stderr
    run_audit(root / "train/b", "--fail-on", "any")
    assert "no two splits" in run_audit(root / "train/b", "--fail-on", "leak", status=1).stderr
    assert "contains no images" in run_audit(tmp_path, "--fail-on", "any", status=1).stderr
    (tmp_path / "empty.jpg").touch()
    assert "no readable image" in run_audit(tmp_path, "--fail-on", "blurry", status=1).stderr


def test_link_is_a_leak_across_splits_but_no_duplicate_within_one(index, tmp_path):
    first, second = write_photos(tmp_path / "data/train", range(2))
    write_photos(tmp_path / "data/test", [2])
    create_symlink(tmp_path / "data/train/link.jpg", first)
    os.link(second, tmp_path / "data/test/link.jpg")
    audit = index.audit(tmp_path / "data")
    assert [(row.split, row.path.name, row.issues) for row in audit if row.issues] == [
        ("test", "link.jpg", ["leak"]),
        ("train", "1.jpg", ["leak"]),
    ]
    assert [path.name for path in audit.list_excluded()] == ["1.jpg"]


def test_own_embeddings_reveal_a_wrong_label_and_an_outlier(index, tmp_path):
    directory, rng = tmp_path / "data", np.random.default_rng(0)
    paths = [
        path
        for i in range(3)
        for path in write_photos(directory / "abc"[i], range(12 * i, 12 * i + 12), (96, 64))
    ]
    vectors = np.eye(32)[np.arange(36) // 12] + 0.05 * rng.normal(size=(36, 32))
    vectors[0], vectors[1] = vectors[20], np.eye(32)[9] + vectors.mean(axis=0)
    names = [path.relative_to(directory).as_posix() for path in paths]
    np.savez(tmp_path / "own.npz", paths=names, vectors=vectors)
    for embeddings in tmp_path / "own.npz", dict(zip(names, vectors, strict=True)), (paths, vectors):
        audit = index.audit(directory, embeddings=embeddings)
        issues = [(row.path.name, row.issues, row.suggested_label) for row in audit if row.issues]
        assert issues == [("0.jpg", ["mislabelled"], "b"), ("1.jpg", ["outlier"], None)]
    assert "markov" not in index.methods()
    assert "mislabelled" in index.audit(directory, labels=False).skipped_checks
    with pytest.raises(LookalikeError, match="no vector for 1 image"):
        index.audit(directory, embeddings=(paths[1:], vectors[1:]))


def test_invalid_arguments_are_refused_before_indexing(index, root):
    for options in (
        {"labels": root / "missing.csv"},
        {"method": "keypoints"},
        {"embeddings": 3},
        {"label_column": "x"},
    ):
        with pytest.raises(UsageError):
            index.audit(root, **options)
    with pytest.raises(UsageError, match="no such directory"):
        index.audit(root / "missing")
    assert not index.methods()


def test_small_set_of_diverse_photos_has_few_reports_without_a_model(index, tmp_path):
    for name in "africa", "beach", "buildings":
        (tmp_path / "data" / name).mkdir(parents=True)
        for path in sorted(get_shared_path(f"data/wang/{name}").iterdir())[::7]:
            shutil.copy(path, tmp_path / "data" / name)
    audit = index.audit(tmp_path / "data")
    assert set(audit.skipped_checks) == {"leak"}
    assert len(audit.list_excluded()) <= len(audit) / 10


@pytest.mark.parametrize("is_target_faulty", [False, True])
def test_target_stays_if_its_symbolic_link_does(tmp_path, is_target_faulty):
    (target,) = write_photos(tmp_path / "train", [0])
    (tmp_path / "test").mkdir()
    create_symlink(link := tmp_path / "test/link.jpg", target)
    rows = [AuditRow(target, split="train"), AuditRow(link, split="test")]
    rows[0].scores["mislabelled"] = float(is_target_faulty)
    mark_copies(rows, [SimpleNamespace(identity=1, is_link=is_link) for is_link in (False, True)])
    assert [row.exclude for row in rows] == [False, not is_target_faulty]


def test_omissions_are_reported_and_fail_only_the_affected_issues(index, tmp_path):
    write_photos(root := tmp_path / "data/train/images", [0])
    (path,) = write_photos(tmp_path / "data/test/images", [1])
    (root.parent / "masks").mkdir()
    Image.new("L", (240, 160)).save(root.parent / "masks/0.png")
    (root / "0.txt").touch()
    (root / "LICENSE").write_text("no image")
    create_symlink(path.parent / "link", root)
    audit = index.audit(tmp_path / "data")
    assert (len(audit), audit.list_failures("blank")) == (2, [])
    assert audit.list_failures("leak") == ["1 path not checked for copies"]
    notes = list(audit.format_summary())[-2:]
    assert notes == ["1 ignored by suffix (1 without one)", "1 segmentation mask ignored"]
    shutil.copy(path, root / "photo")
    assert index.audit(tmp_path / "data").list_failures("blank") == ["1 path not checked"]


def test_image_in_two_split_lists_is_a_leak(index, tmp_path):
    write_photos(root := tmp_path / "data", range(3))
    texts = {"data.yaml": "train: a.txt\nval: b.txt\nnames: []", "a.txt": "0.jpg\n1.jpg", "b.txt": "1.jpg"}
    for name, text in texts.items():
        (root / name).write_text(text)
    audit = index.audit(root)
    assert [row.scores["leak"] for row in audit] == [0, 1, None]
    assert "(1 image without one)" in next(audit.format_summary())
