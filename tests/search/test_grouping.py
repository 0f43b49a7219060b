import csv
import io
import json
import shutil
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from support import get_shared_path, invoke_command

import lookalike
from lookalike.errors import LookalikeError, UsageError
from lookalike.images.picture import Picture
from lookalike.methods import get_method
from lookalike.methods.base import Gallery
from lookalike.search.clustering import cluster_items, compute_silhouette

IDENTITY_METHOD = SimpleNamespace(
    get_vectors=lambda gallery, positions: gallery.rows[positions].astype(np.float32)
)
COLORS = {"red": (200, 40, 40), "green": (40, 180, 60), "blue": (40, 60, 200)}


def cluster_rows(rows, count=None, allowed=None):
    gallery = Gallery({}, np.asarray(rows), np.arange(len(rows)), list, allowed)
    return [ids.tolist() for ids in cluster_items(IDENTITY_METHOD, gallery, count)]


def test_silhouette_by_hand():
    # 0 and 1 together, 5 alone: (5 − 1) / 5, (4 − 1) / 4, and 0 for a group of one.
    points = np.array([0.0, 1, 5])
    assert compute_silhouette(abs(points[:, None] - points), np.array([1, 1, 2])) == pytest.approx(
        (0.8 + 0.75) / 3
    )


def test_largest_first_and_most_typical_first():
    assert cluster_rows([[100], [0], [4], [5], [104], [1.9], [101]]) == [[5, 2, 3, 1], [6, 0, 4]]


@pytest.mark.parametrize(("count", "cluster_size"), [(2, 5), (3, 400), (7, 4), (15, 30)])
def test_cluster_count_is_detected(count, cluster_size):
    rng = np.random.default_rng(count)
    labels = np.arange(count * cluster_size) % count
    groups = cluster_rows(rng.normal(size=(count, 128))[labels] + rng.normal(0, 0.5, (len(labels), 128)))
    assert sorted(labels[ids].tolist() for ids in groups) == [
        [label] * cluster_size for label in range(count)
    ]


def test_empty_tiny_and_constant_galleries():
    assert cluster_rows(np.empty((0, 0))) == []
    assert cluster_rows([[1, 2]], allowed=np.array([False])) == []
    assert cluster_rows([[1, 2]]) == cluster_rows([[1, 2]], 5) == [[0]]
    assert sorted(*cluster_rows([[1, 2], [9, 9]])) == [0, 1]
    assert sorted(cluster_rows([[1, 2], [9, 9]], 5)) == [[0], [1]]
    assert len(cluster_rows([[0.1, 0.7]] * 50)) == len(cluster_rows([[0.1, 0.7]] * 50, 4)) == 1


@given(
    arrays(np.int8, st.tuples(st.integers(1, 40), st.integers(1, 6))), st.integers(1, 12), st.integers(0, 9)
)
def test_each_allowed_image_is_in_one_of_as_many_groups_as_asked(rows, count, seed):
    allowed = np.random.default_rng(seed).random(len(rows)) < 0.8
    groups = cluster_rows(rows, count, allowed)
    assert sorted(position for ids in groups for position in ids) == np.flatnonzero(allowed).tolist()
    assert len(groups) == min(count, len(np.unique(rows[allowed], axis=0)))
    assert groups == cluster_rows(rows, count, allowed)


def test_a_million_images_take_bounded_memory():
    rng = np.random.default_rng(0)
    rows = rng.integers(-90, 90, (20, 64), np.int8)[np.arange(1000) % 20] + rng.integers(
        -9, 9, (1000, 64), np.int8
    )
    gallery = Gallery({}, np.tile(rows, (1000, 1)), np.arange(1_000_000), list)
    cluster_rows(rows[:10])  # imports
    tracemalloc.start()
    groups = cluster_items(IDENTITY_METHOD, gallery)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [len(np.unique(ids % 20)) for ids in groups] == [1] * 20
    assert peak < 200e6  # the vectors alone would take 256 MB


def test_purity_on_photos():
    paths, method = sorted(get_shared_path("data/wang").glob("*/*")), get_method("markov")
    labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
    groups = cluster_items(method, method.build_gallery([method.describe(Picture(path)) for path in paths]))
    assert 10 <= len(groups) <= 30
    assert sum(np.bincount(labels[ids]).max() for ids in groups) >= 700


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Six noisy images of each of three colors, and a second file with the bytes of one."""
    root, rng = tmp_path_factory.mktemp("groups").resolve(), np.random.default_rng(0)
    for name, color in COLORS.items():
        (root / "photos" / name).mkdir(parents=True)
        for number in range(6):
            pixels = color + rng.integers(-30, 31, (64, 64, 1))
            Image.fromarray(pixels.astype(np.uint8)).save(root / "photos" / name / f"{number}.png")
    shutil.copy(root / "photos/red/0.png", root / "photos/red/a & b.png")
    with lookalike.Index(root / "index", jobs=1) as index:
        index.add(root / "photos", ["markov", "frar", "mcn"])
        yield index


@pytest.mark.parametrize("method", [None, "frar", "mcn"])
def test_any_method_groups_the_files(library, method):
    groups = library.groups(method=method)
    actual = {
        group.typical.path.parent.name: [file.path.parent.name for file in group.files] for group in groups
    }
    assert actual == {"red": ["red"] * 7, "green": ["green"] * 6, "blue": ["blue"] * 6}


def test_groups_are_limited_to_the_given_directories(library):
    groups = library.groups(library.path.parent / "photos/blue", count=2)
    assert len(groups) == 2
    assert [file.path.parent.name for group in groups for file in group.files] == ["blue"] * 6


def test_invalid_requests_are_named_in_the_error(library, tmp_path):
    with pytest.raises(UsageError, match="from 1 to 1,000, not 0"):
        library.groups(count=0)
    with pytest.raises(UsageError, match="one method"):
        library.groups(method="markov+frar")
    with pytest.raises(LookalikeError, match="does not hold method mrn"):
        library.groups(method="mrn")
    with lookalike.Index(tmp_path) as empty:
        assert empty.groups() == []


def run_groups(library, *arguments):
    return invoke_command("groups", "--index", library.path, *arguments)


def test_command_supports_every_output_format(library, tmp_path):
    expected = [[str(file.path) for file in group.files] for group in library.groups()]
    document = json.loads(run_groups(library, library.path.parent / "photos", "--json").stdout)
    assert [[file["path"] for file in group["files"]] for group in document] == expected
    assert [(group["typical"], group["images"]) for group in document] == [
        (paths[0], 6) for paths in expected
    ]
    rows = list(csv.DictReader(io.StringIO(run_groups(library, "--csv").stdout)))
    assert [row["path"] for row in rows if row["typical"] == "True"] == [paths[0] for paths in expected]
    assert run_groups(library, "-0", "-n", 1).stdout == "".join(paths[0] + "\0" for paths in expected)
    text = run_groups(library, "-n", 2, "--html", tmp_path / "groups.html")
    assert text.stdout.splitlines()[:4] == [
        "Group 1: 6 images",
        f"* {expected[0][0]}",
        f"  {expected[0][1]}",
        "",
    ]
    assert "18 images in 3 groups." in text.stderr
    sheet = (tmp_path / "groups.html").read_text(encoding="utf-8")
    assert (sheet.count("<section>"), sheet.count("<img"), sheet.count('"tile marked"')) == (3, 6, 3)
    assert len(json.loads(run_groups(library, "--count", 5, "--json").stdout)) == 5


def test_the_command_explains_an_empty_index():
    assert "the index is empty" in invoke_command("groups", status=1).stderr
