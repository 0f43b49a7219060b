"""The library and the command on a small synthetic set."""

import csv
import io
import json
import os
import re
import shutil
import threading
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.metrics import average_precision_score, pairwise_distances
from support import make_photo, require_model, run_command

import lookalike
from lookalike import LookalikeError, UsageError
from lookalike.cli import cli
from lookalike.cli import evaluate as evaluate_command
from lookalike.evaluation import Descriptor, Vectors
from lookalike.evaluation.reporting.report import check_output_directory
from lookalike.evaluation.reporting.tables import TABLES
from lookalike.evaluation.results import SIGNIFICANCE_LEVELS
from lookalike.methods import get_method
from lookalike.methods.base import Query

CLASSES = ["=1+1", "_$x^$ 猫", "plain & <b>"]
METHODS = ["msf", "mcn", "mcn:metric=jeffrey", "markov", "frar"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A class is five overlapping parts of one photo."""
    root = tmp_path_factory.mktemp("evaluate").resolve() / "set"
    for seed, name in enumerate(CLASSES):
        (root / name).mkdir(parents=True)
        photo = make_photo(seed, (400, 120))
        for part in range(5):
            photo.crop((60 * part, 0, 60 * part + 160, 120)).save(root / name / f"{seed}{part}.png")
    return root


@pytest.fixture(scope="module")
def report(root):
    return lookalike.evaluate(root, METHODS, query="12.png", jobs=2)


def compute_mean_color(pixels):
    return pixels.mean(axis=(0, 1))


def invoke_command(*arguments):
    return CliRunner().invoke(cli, ["evaluate", *map(str, arguments)])


def assert_rankings_match_search(root, report, index_path):
    with lookalike.Index(index_path, jobs=1) as index:
        index.add(root, methods=list({method.spec for result in report for method in result.methods}))
        for result in report:
            method, _, reranked = result.name.partition(", ")
            hits = index.search(root / CLASSES[1] / "12.png", 20, method=method, rerank=bool(reranked))
            assert [report.dataset.files[i] for i in result.example.top] == [hit.path for hit in hits]


def test_rankings_are_those_of_a_search(root, report, tmp_path):
    assert_rankings_match_search(root, report, tmp_path)


def test_fused_methods_rank_as_in_a_search(root, tmp_path):
    require_model("semantic")
    report = lookalike.evaluate(root, ["markov+semantic"], query="12.png", jobs=1)
    assert [result.name for result in report] == ["markov+semantic", "markov+semantic, re-ranked"]
    assert_rankings_match_search(root, report, tmp_path)


def test_rows_name_their_parameters_and_a_reranked_one_follows_its_plain_one(report):
    rows = report.table()
    assert [row["method"] for row in rows[2:5]] == ["mcn:metric=jeffrey", "markov", "markov, re-ranked"]
    assert get_method(rows[2]["parameters"]) == get_method("mcn:metric=jeffrey")
    assert "levels=30" in rows[2]["parameters"] and rows[3]["parameters"].endswith("not re-ranked")
    assert all(row["describe_ms"] > 0 and row["query_ms"] >= 0 for row in rows)


def test_accepted_table_agrees_with_the_p_values(report):
    frar, labels = get_method("frar"), np.array(report.dataset.labels)
    descriptors = [lookalike.describe(file, frar) for file in report.dataset.files]
    p_values = np.array([frar.measure(Query([each]), descriptors)["p_value"] for each in descriptors])
    np.fill_diagonal(p_values, -1)
    same = labels[:, None] == labels
    rows = report.table("accepted")
    assert [row["level"] for row in rows] == list(SIGNIFICANCE_LEVELS) and rows[0]["accepted"] > 0
    for row in rows:
        passed = p_values >= row["level"]
        assert row["recall"] == pytest.approx(100 * passed[same].sum() / 60)
        assert row["others_accepted"] == pytest.approx(100 * passed[~same].mean())
        assert row["precision"] == (pytest.approx(100 * same[passed].mean()) if passed.any() else None)


@pytest.mark.parametrize("protocol", ["fair", "thesis"])
@pytest.mark.parametrize("distance", ["euclidean", "cosine", "manhattan"])
def test_precomputed_vectors_score_as_in_scikit_learn(root, protocol, distance):
    files = sorted(root.glob("*/*.png"))
    labels = np.array([file.parent.name for file in files])
    vectors = np.random.default_rng(1).normal(size=(15, 4)) + (labels[:, None] == CLASSES[0])
    expected = []
    for query, row in enumerate(pairwise_distances(vectors, metric=distance)):
        is_included = (np.arange(15) != query) | (protocol == "thesis")
        expected.append(
            100 * average_precision_score((labels == labels[query])[is_included], -row[is_included])
        )
    evaluation = lookalike.evaluate(root, [Vectors(files[::-1], vectors[::-1], distance)], protocol=protocol)
    assert_allclose([row["average_precision"] for row in evaluation.table("queries")], expected)
    assert_allclose(
        [row["map"] for row in evaluation.table("classes")], np.reshape(expected, (3, 5)).mean(axis=1)
    )


def test_every_form_of_a_users_descriptor_gives_the_same_row(root, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from lookalike.evaluation import Descriptor\n"
        "def color(pixels):\n    return list(pixels.mean(axis=(0, 1)))\n"
        "def distance(a, b):\n    return sum(abs(x - y) for x, y in zip(a, b))\n"
        "ready = Descriptor(color, 'manhattan')\n"
    )
    files = sorted(root.glob("*/*.png"))
    vectors = [compute_mean_color(np.array(Image.open(file))) for file in files]
    np.savez(tmp_path / "saved.npz", paths=[file.name for file in files], vectors=vectors)
    lock = threading.Lock()  # which could not be sent to a worker
    methods = [
        Descriptor(compute_mean_color, "manhattan"),
        (lambda pixels: lock and compute_mean_color(pixels), lambda a, b: abs(a - b).sum()),
        f"{tmp_path}/mine.py:color",
        f"{tmp_path}/mine.py:ready",
        f"{tmp_path}/saved.npz:manhattan",
        Vectors(files, vectors, "manhattan", name="saved"),
    ]
    evaluation = lookalike.evaluate(root, methods)
    assert [result.name for result in evaluation] == [
        "compute_mean_color",
        "lambda",
        "color",
        "ready",
        "saved",
        "saved (2)",
    ]
    assert len({result.map for result in evaluation}) == 1 and evaluation["ready"].map > 60


def test_a_users_own_method_class_runs_from_a_file(root, report, tmp_path):
    (tmp_path / "subclass.py").write_text(
        "import dataclasses\nfrom lookalike.methods.thesis import Mcn\n"
        "@dataclasses.dataclass(frozen=True)\nclass Mine(Mcn):\n    name = 'mine'\n"
    )
    assert lookalike.evaluate(root, f"{tmp_path}/subclass.py:Mine")["mine"].map == report["mcn"].map


def test_ties_favor_no_class(tmp_path):
    files = [tmp_path / f"{n // 50}" / f"{n}.jpg" for n in range(200)]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.touch()
    evaluation = lookalike.evaluate(tmp_path, [Vectors(files, np.ones((200, 1)))], at=[50])
    assert all(10 < row["precision"] < 40 for row in evaluation.table("classes"))


def test_memory_does_not_grow_with_the_square_of_the_set(tmp_path):
    peaks = []
    for count in 100, 1000, 4000:
        files = [tmp_path / f"{n}.jpg" for n in range(count)]
        for file in files:
            file.touch()
        vectors = Vectors(files, np.random.default_rng(0).random((count, 4)))
        tracemalloc.start()
        lookalike.evaluate(tmp_path, [vectors], block=count // 2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 5 * peaks[1] and peaks[2] < 4000**2


def test_queries_are_sampled_by_the_seed(root):
    def sample_queries(**options):
        evaluation = lookalike.evaluate(root, [compute_mean_color], **options)
        return [evaluation.dataset.files[i] for i in evaluation.queries]

    assert sample_queries(queries=6) == sample_queries()[:6] != sample_queries(queries=6, seed=1)
    assert sorted(file.parent.name for file in sample_queries(per_class=2)) == sorted(CLASSES * 2)


def test_unreadable_files_and_singleton_classes_are_reported_and_the_rest_is_scored(root, tmp_path, caplog):
    copy = shutil.copytree(root, tmp_path / "set")
    (copy / "lonely").mkdir()
    make_photo(9).save(copy / "lonely" / "good.png")
    (copy / "lonely" / "bad.jpg").write_text("not an image")
    for methods in ["cac", compute_mean_color], [compute_mean_color]:
        caplog.clear()
        evaluation = lookalike.evaluate(copy, methods, jobs=1)
        assert (len(evaluation.dataset.files), len(evaluation.queries), len(evaluation.skipped)) == (
            16,
            15,
            1,
        )
        assert (
            "bad.jpg" in caplog.text
            and "1 class has only one image" in caplog.text
            and "lonely" in caplog.text
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"methods": ["markov+fingerprint"]}, "fingerprint has no retriever"),
        ({"methods": ["nonesuch"]}, "unknown method 'nonesuch'"),
        ({"methods": "mcn:color=red"}, "no parameter 'color'"),
        ({"methods": ["gone.py:f"]}, "gone.py: no such file"),
        ({"methods": [Descriptor(compute_mean_color, "far")]}, "unknown distance 'far'"),
        ({"methods": [lambda pixels: 1 / 0]}, r"lambda failed on .*00\.png: ZeroDivisionError"),
        ({"methods": [lambda pixels: [np.nan]]}, r"not finite.*00\.png"),
        ({"methods": [lambda pixels: np.unique(pixels)]}, r"numbers for .*00\.png but"),
        ({"methods": [(lambda pixels: [-1], "chi2")]}, "negative number"),
        ({"methods": [(compute_mean_color, lambda a, b: None)]}, "returned no number"),
        ({"methods": [{"00.png": [1]}]}, "no vector for 14 images"),
        ({"at": [15]}, "14 results here, so a cut-off cannot be 15"),
        ({"query": "99.png"}, "the query 99.png is not one"),
        ({"protocol": "best"}, "unknown protocol"),
    ],
)
def test_invalid_arguments_are_named_in_the_error(root, options, cause):
    with pytest.raises(LookalikeError, match=cause):
        lookalike.evaluate(root, **options)


def test_a_set_without_two_usable_classes_is_rejected(root, tmp_path):
    for labels, cause in ("aa", "two classes or more"), ("ab", "every class has only one image"):
        (tmp_path / "labels.csv").write_text(f"00.png,{labels[0]}\n01.png,{labels[1]}\n")
        with pytest.raises(LookalikeError, match=cause):
            lookalike.evaluate(root, labels=tmp_path / "labels.csv")


def test_the_report_contains_every_table_and_plot_and_escapes_names(root, report, tmp_path):
    page = report.write(tmp_path).read_text(encoding="utf-8")
    assert "plain &amp; &lt;b&gt;" in page and "plain & <b>" not in page
    assert page.count("image/jpeg") == 1 + 14 * len(report.results)
    plots = {path.stem: ElementTree.parse(path).getroot() for path in tmp_path.glob("*.svg")}
    assert page.count("image/svg+xml") == len(plots) == 9
    assert set(CLASSES) <= set(plots["classes"].itertext())
    assert {"H, 30 levels", "Product"} <= set(plots["transitions"].itertext())
    assert {path.stem for path in tmp_path.glob("*.csv")} == set(TABLES)
    rows = list(csv.DictReader(io.StringIO((tmp_path / "queries.csv").read_text(encoding="utf-8-sig"))))
    assert (rows[0]["query"], rows[0]["class"]) == ("'=1+1/00.png", "'=1+1")
    scores = [float(row["average_precision"]) for row in rows if row["method"] == "mcn"]
    assert len(scores) == 15 and np.mean(scores) == pytest.approx(report["mcn"].map, abs=1e-3)

    (tmp_path / "notes.txt").write_text("mine")
    lookalike.evaluate(root, compute_mean_color, queries=1).write(tmp_path)
    assert (tmp_path / "notes.txt").exists() and not (tmp_path / "accepted.csv").exists()


def test_a_report_never_replaces_a_users_file(report, tmp_path):
    (tmp_path / "classes.csv").write_text("mine")
    with pytest.raises(UsageError, match=r"classes\.csv is not an unmodified file"):
        report.write(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.fixture(scope="module")
def report_directory(report, tmp_path_factory):
    return report.write(tmp_path_factory.mktemp("report")).parent


@pytest.mark.parametrize("name", ["classes.csv", "curve.svg", "index.html"])
def test_an_edited_report_file_is_rejected_before_the_evaluation(report_directory, tmp_path, name):
    directory = shutil.copytree(report_directory, tmp_path / "report")
    assert check_output_directory(directory) == directory
    with (directory / name).open("a") as file:
        file.write("my notes")
    result = invoke_command(tmp_path / "never read", "--report", directory)
    assert (result.exit_code, "is not an unmodified file" in result.stderr) == (2, True)


def test_a_report_without_digests_is_recognized_by_its_headers_and_times(report_directory, tmp_path):
    """As version 0.1.0 wrote them."""
    directory = shutil.copytree(report_directory, tmp_path / "report")
    page, table = directory / "index.html", directory / "classes.csv"
    page.write_bytes(re.sub(rb' data-table-digests="[^"]*"|<!-- sha256.*\n', b"", page.read_bytes()))
    for path in directory.iterdir():
        os.utime(path, (10**9, 10**9))
    assert check_output_directory(directory) == directory
    for content, mtime in (table.read_bytes(), 10**9 + 3600), (b"class,name", 10**9):
        table.write_bytes(content)
        os.utime(table, (mtime, mtime))
        with pytest.raises(UsageError, match=r"classes\.csv"):
            check_output_directory(directory)


def test_the_command_prints_the_librarys_scores_and_creates_no_index(root, report, tmp_path):
    process = run_command(
        "evaluate", root, "--method", "mcn", "--json", "--index", tmp_path / "index", "-j", "1"
    )
    assert json.loads(process.stdout)["summary"][0]["map"] == report["mcn"].map
    assert not list(tmp_path.iterdir())


def test_the_commands_other_output_formats(root, tmp_path):
    files = sorted(root.glob("*/*.png"))
    np.savez(tmp_path / "v.npz", paths=list(map(str, files)), vectors=np.arange(15) // 5)
    arguments = [root, "--method", tmp_path / "v.npz"]
    assert "v:distance=euclidean" in invoke_command(*arguments, "--query", "00.png").stdout
    table = invoke_command(*arguments, "--table", "cutoffs", "--at", "4,8", "--csv").stdout.split()
    assert table == ["method,n,precision,recall,accuracy", "v,4,100.0,100.0,100.0", "v,8,50.0,100.0,71.4286"]
    assert invoke_command(*arguments, "-0").stdout.split("\0")[:-1] == list(map(str, files))
    assert (
        invoke_command(*arguments, "--at", "x").exit_code
        == invoke_command(root, "--method", "x").exit_code
        == 2
    )
    assert tuple(TABLES) == evaluate_command.TABLES


@pytest.mark.parametrize(
    ("convert_path", "value", "cause"),
    [
        (lambda path: path, 0, "has an array of dtype object"),
        (str, np.nan, "has no numbers, or one that is not finite"),
        (lambda path: f"/content/{path.name}", 0, "has no vector for 15 images.* its paths /content/"),
    ],
)
def test_invalid_vector_file_is_named_with_the_cause(root, tmp_path, convert_path, value, cause):
    paths = list(map(convert_path, root.glob("*/*.png")))
    np.savez(tmp_path / "v.npz", paths=paths, vectors=np.full((len(paths), 2), value))
    with pytest.raises(LookalikeError, match=rf"v\.npz {cause}"):
        lookalike.evaluate(root, [Vectors.from_file(tmp_path / "v.npz")])
