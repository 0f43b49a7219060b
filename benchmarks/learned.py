"""The learned methods against the same models through `transformers`.

    python benchmarks/learned.py [--baseline PYTHON]    speed and memory; PYTHON has the extra `oracle`
    python benchmarks/learned.py --quality              the scores in docs/learned.md

The baseline runs with its defaults, in batches of 16, on the same cores. Its indexing rate leaves out
importing and loading the model; lookalike's is that of the whole command.
"""

import argparse
import os
import shutil
import sys
from dataclasses import dataclass

import numpy as np
from common import (
    COMMAND,
    DATA,
    WORK,
    build_method_options,
    clear_work_path,
    create_work_directory,
    print_table,
    profile_process,
    run_process,
    time_process,
)
from descriptions import DESCRIPTIONS, LANGUAGES
from inputs import get_crops
from scores import SETS, compute_search_scores, list_images

import lookalike
from lookalike.methods import learned

QUERY_TEXT = "a red bus in the rain"
BASELINE_IMAGE_SCRIPT = """
import itertools, sys, time, numpy, torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel
name, output_path, *paths = sys.argv[1:]
model, processor = AutoModel.from_pretrained(name), AutoImageProcessor.from_pretrained(name)
tower = getattr(model, "vision_model", model)
def embed_images(paths):
    with torch.inference_mode():
        inputs = processor([Image.open(path).convert("RGB") for path in paths], return_tensors="pt")
        return tower(**inputs).pooler_output.numpy()
embed_images(paths[:2])
start = time.perf_counter()
numpy.save(output_path, numpy.concatenate(list(map(embed_images, itertools.batched(paths, 16)))))
print(len(paths) / (time.perf_counter() - start))
"""
BASELINE_TEXT_SCRIPT = """
import sys, torch
from transformers import AutoModel, AutoTokenizer
name, text = sys.argv[1:]
model = AutoModel.from_pretrained(name, local_files_only=True)
tokenizer = AutoTokenizer.from_pretrained(name, local_files_only=True)
with torch.inference_mode():
    model.text_model(**tokenizer(text, padding="max_length", max_length=64, return_tensors="pt"))
"""


@dataclass(frozen=True)
class RandomText(learned.Text):
    """Fills an index with random vectors, which cost a search as much as real ones."""

    milliseconds_per_image = 0.1

    def describe(self, picture):
        return np.random.default_rng().standard_normal(768, np.float32) / 768**0.5


def build_index_command(image_count, *methods):
    """Copy `image_count` photos. Return their paths and the command that adds them to an empty index."""
    directory = create_work_directory("learned-photos")
    paths = [shutil.copy(path, directory) for path in list_images(DATA / "wang")[:: 1000 // image_count]]
    options = *build_method_options(methods), "--index", clear_work_path("learned-index")
    return sorted(paths), [*COMMAND, "index", directory, *options]


def measure_speed(baseline_python):
    for method, image_count, baseline_count in ("semantic", 1000, 96), ("text", 500, 48):
        learned.download(method)
        run_process(*build_index_command(2, method)[1])
        paths, command = build_index_command(image_count, method)
        rate = image_count / time_process(*command)
        arguments = learned.status(method).repository, WORK / "baseline.npy", *paths[:baseline_count]
        baseline_rate = float(run_process(baseline_python, "-c", BASELINE_IMAGE_SCRIPT, *arguments))
        label = f"Index {image_count:,} photos of wang with `{method}`"
        yield label, f"{rate:.1f}/s", f"{baseline_rate:.1f}/s", f"{rate / baseline_rate:.1f}"

    repository = learned.status("text").repository
    with lookalike.Index(WORK / "learned-random-index") as index:
        index.add(get_crops(100_000), methods=[RandomText()])
    command = [*COMMAND, "search", "--text", QUERY_TEXT, "--index", index.path]
    run_process(*command)
    run_process(
        baseline_python,
        "-c",
        f"import transformers; transformers.AutoTokenizer.from_pretrained({repository!r})",
    )
    seconds = time_process(*command, repeat_count=5)
    baseline_command = baseline_python, "-c", BASELINE_TEXT_SCRIPT, repository, QUERY_TEXT
    baseline_seconds = time_process(*baseline_command, repeat_count=3)
    label = "Cold search by text in 100,000 random vectors"
    yield label, f"{seconds:.2f} s", f"{baseline_seconds:.2f} s", f"{seconds / baseline_seconds:.2f}"

    methods = "markov", "semantic", "text"
    os.environ["LOOKALIKE_MODELS"] = str(clear_work_path("learned-models"))
    _, megabytes = profile_process(*build_index_command(100, *methods)[1])
    shutil.rmtree(os.environ.pop("LOOKALIKE_MODELS"))
    yield "Memory to convert both models and index with them", f"{megabytes:.0f} MB", "", ""
    _, megabytes = profile_process(*build_index_command(200, *methods)[1], "--jobs", 16)
    yield "Memory to index with them and `--jobs 16`", f"{megabytes:.0f} MB", "", ""


def open_index(set_name, methods):
    index = lookalike.Index(WORK / f"learned-{set_name}")
    index.add(DATA / set_name, methods=methods)
    return index


def score_image_queries(max_query_count):
    indexes = {name: open_index(name, ["markov", "semantic"]) for name in SETS}
    for label, options in [
        ("`markov+semantic`", {}),
        ("`semantic`", {"method": "semantic"}),
        ("`semantic`, no walk", {"method": "semantic", "rerank": False}),
    ]:
        cells = []
        for name, index in indexes.items():
            paths = list_images(DATA / name)
            queries = [
                paths[i] for i in np.unique(np.linspace(0, len(paths) - 1, max_query_count).astype(int))
            ]
            cells.append(f"{compute_search_scores(index, name, queries, **options).mean():.2f}")
        yield label, *cells


def score_text_queries(index):
    for language_index, language in enumerate(LANGUAGES):
        is_relevant = [
            hit.path.parent.name == class_name
            for class_name, texts in DESCRIPTIONS.items()
            for hit in index.search(text=texts[language_index], n=50)
        ]
        yield language, f"{100 * np.mean(is_relevant):.1f}"


def measure_similarities(index):
    """Yield the median similarity of an image of wang to a query of another class, and of its own."""
    examples = {path.parent.name: path for path in list_images(DATA / "wang")}
    for label, search in {
        "`semantic`": lambda name: index.search(examples[name], n=1000, method="semantic"),
        "`text`, by words": lambda name: index.search(text=DESCRIPTIONS[name][0], n=1000),
        "`text`, by example": lambda name: index.search(examples[name], n=1000, method="text"),
    }.items():
        pairs = [(hit.similarity, hit.path.parent.name == name) for name in examples for hit in search(name)]
        similarities, is_relevant = map(np.array, zip(*pairs, strict=True))
        yield label, *(f"{np.median(similarities[mask]):.1f}" for mask in (~is_relevant, is_relevant))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--baseline", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--quality", action="store_true")
    parser.add_argument("--queries", type=int, default=1000, help="the maximum for each set, evenly spaced")
    arguments = parser.parse_args()
    if arguments.quality:
        print_table(score_image_queries(arguments.queries), ("Method", *SETS))
        with open_index("wang", ["semantic", "text"]) as wang_index:
            print_table(score_text_queries(wang_index), ("Language", "Precision at 50"))
            print_table(measure_similarities(wang_index), ("Search", "Unrelated", "Relevant"))
    else:
        print_table(measure_speed(arguments.baseline))
