"""What the real models find in the labeled sets, through an index with its defaults."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scores
from descriptions import DESCRIPTIONS, LANGUAGES
from PIL import Image
from support import get_shared_path, run_command

from lookalike import Index, UsageError
from lookalike.images.picture import Picture
from lookalike.methods.base import Query
from lookalike.methods.learned import weights
from lookalike.progress import ignore_progress
from lookalike.ranking.dense_scan import normalize_rows


def list_images(name):
    return scores.list_images(get_shared_path(f"data/{name}"))


@pytest.mark.parametrize(
    ("name", "step", "min_score"),
    [
        ("wang", 3, 98),
        ("vistex54", 4, 98),
        pytest.param("wang", 1, 98, marks=pytest.mark.slow),
        ("ukbench320", 1, 3.9),
        pytest.param("corel10800", 10, 77, marks=pytest.mark.slow),
    ],
)
def test_scores_with_markov_and_semantic(semantic, tmp_path, name, step, min_score):
    """The whole set is searched, for every `step`th of its images."""
    paths = list_images(name)
    with Index(tmp_path) as index:
        index.add(paths[0].parents[1], methods=["markov", "semantic"])
        assert scores.compute_search_scores(index, name, paths[::step]).mean() >= min_score


@pytest.mark.slow
def test_score_on_an_eighth_of_corel(semantic, tmp_path):
    """A quick substitute for the whole set. With cut-offs divided by 8, it scores about two points lower."""
    paths, cutoffs = list_images("corel10800")[::8], np.arange(20, 201, 20) // 8
    with Index(tmp_path) as index:
        index.add(files=paths, methods=["markov", "semantic"])
        is_relevant = [
            [True] + [hit.path.parent == q.parent for hit in index.search(q, n=24)] for q in paths[::3]
        ]
    assert 100 * (np.cumsum(is_relevant, axis=1)[:, cutoffs - 1] / cutoffs).mean() >= 75


@pytest.fixture(scope="module")
def sample_index(semantic, text, tmp_path_factory):
    """An index of 20 photos from each of wang's classes, by all three methods. Test processes share it."""
    from filelock import FileLock

    base_directory = tmp_path_factory.getbasetemp()
    shared_directory = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    with Index(shared_directory / "learned-sample") as index:
        with FileLock(shared_directory / "learned-sample.lock"):
            index.add(files=list_images("wang")[::5], methods=["markov", "semantic", "text"])
        yield index


def get_classes(hits):
    return [hit.path.parent.name for hit in hits]


def assert_texts_find_their_classes(index, n):
    for language_index, min_score in enumerate([0.9, 0.8, 0.8]):
        found = {
            name: get_classes(index.search(text=descriptions[language_index], n=n))
            for name, descriptions in DESCRIPTIONS.items()
        }
        assert np.mean([hits.count(name) / n for name, hits in found.items()]) >= min_score, LANGUAGES[
            language_index
        ]


@pytest.mark.slow
def test_texts_in_all_of_wang(text, tmp_path):
    with Index(tmp_path) as index:
        index.add(get_shared_path("data/wang"), methods=["text"])
        assert_texts_find_their_classes(index, 50)


def test_texts_find_their_classes(sample_index):
    assert_texts_find_their_classes(sample_index, 10)


def test_texts_and_examples_combine(sample_index):
    first = {path.parent.name: path for path in reversed(list_images("wang"))}
    assert set(get_classes(sample_index.search(first["horses"], text="animals", n=10))) == {"horses"}
    assert set(get_classes(sample_index.search(first["elephants"], text="animals", n=10))) == {"elephants"}
    both = "horses and elephants"
    assert set(get_classes(sample_index.search(text=both, unlike=[first["horses"]], n=10))) == {"elephants"}
    assert set(get_classes(sample_index.search(text=both, unlike=[first["elephants"]], n=10))) == {"horses"}
    assert get_classes(sample_index.search(text="a bus", unlike=[first["buses"]], n=10)).count("buses") == 10
    assert set(get_classes(sample_index.search(text="a bus", min_similarity=0.5))) == {"buses"}
    assert not sample_index.search(text="a spreadsheet", min_similarity=0.5)
    assert sample_index.search(text="Berge", n=150)[:7] == sample_index.search(text="Berge", n=7)
    with pytest.raises(UsageError, match="give an image or words"):
        sample_index.search(text="  ")


def test_copies_come_first(sample_index):
    for path in list_images("wang")[::50]:
        image = Image.open(path)
        small = image.resize((image.width // 2, image.height // 2))
        assert sample_index.search(small.transpose(Image.Transpose.ROTATE_90))[0].path == path
        for method in ("semantic", "text"):
            assert sample_index.search(small, method=method)[0].path == path


def test_groups_and_evaluation_work(sample_index, tmp_path):
    for method in ("semantic", "text"):
        groups = [get_classes(group.files) for group in sample_index.groups(method=method, count=10)]
        assert sum(max(map(group.count, group)) for group in groups) >= 180
    for path in list_images("wang")[300:600:25]:
        (tmp_path / "set" / path.parent.name).mkdir(parents=True, exist_ok=True)
        (tmp_path / "set" / path.parent.name / path.name).write_bytes(path.read_bytes())
    options = ["--method", "text", "--method", "markov+semantic", "--json"]
    summary = json.loads(run_command("evaluate", tmp_path / "set", *options).stdout)["summary"]
    assert {row["method"].split(",")[0] for row in summary} == {"text", "markov+semantic"}
    assert all(row["map"] > 95 for row in summary)


def test_the_command_searches_with_no_connection(sample_index, tmp_path):
    """Python's own sockets are refused. ONNX Runtime's are native, so its switch is checked."""
    script = """if True:
        import os, sys
        def check_event(event, details):
            module = details[0] if event == "import" else None
            sends_telemetry = module == "onnxruntime" and os.getenv("ORT_DISABLE_TELEMETRY") != "1"
            if sends_telemetry or event.startswith("socket.") or module in ("huggingface_hub", "torch"):
                print(event, details[:1], file=sys.stderr, flush=True)
                os._exit(3)
        sys.addaudithook(check_event)
        from lookalike.cli import main
        main()
    """
    (tmp_path / "home").mkdir()
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY" and "XDG" not in k}
    environment |= {"HOME": str(tmp_path / "home"), "LOOKALIKE_MODELS": str(weights.get_model_directory())}
    bus = get_shared_path("data/wang/buses/301.jpg")
    for query in (["--text", "un autobús"], [bus]):
        command = [
            sys.executable,
            "-c",
            script,
            "search",
            *query,
            "--json",
            "-n",
            "5",
            "--index",
            sample_index.path,
        ]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        assert {Path(hit["path"]).parent.name for hit in json.loads(process.stdout)} == {"buses"}
    assert not list((tmp_path / "home").iterdir())  # where telemetry keeps its queue and device identifier


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "graph", "data", "step", "n"),
    [("semantic", "build_dinov2", "corel10800", 10, 10), ("text", "build_siglip_image", "corel10800", 30, 4)],
)
def test_int8_loses_under_one_percentage_point(name, graph, data, step, n, request, build_float32_tower):
    from lookalike.methods.learned import hub
    from lookalike.methods.learned.conversion import towers
    from lookalike.methods.learned.conversion.checkpoint import Checkpoint

    method = request.getfixturevalue(name)
    checkpoint = Checkpoint(hub.fetch_files(method.files.model, ignore_progress))
    exact = build_float32_tower(getattr(towers, graph), checkpoint)
    paths = list_images(data)[::step]
    labels = np.array([path.parent.name for path in paths])
    pictures = [Picture(path) for path in paths]

    def compute_precision(descriptors):
        gallery = method.build_gallery(descriptors)
        found = [method.rank(Query([one]), gallery, n).positions for one in descriptors]
        return 100 * np.mean(labels[np.array(found)] == labels[:, None])

    int8_score = compute_precision([method.describe(picture) for picture in pictures])
    float32_score = compute_precision(
        [normalize_rows(exact(picture.pixels(exact.length, square=True))) for picture in pictures]
    )
    print(f"{name}: precision at {n} is {int8_score:.2f} in int8 and {float32_score:.2f} in float32")
    assert int8_score >= float32_score - 1
