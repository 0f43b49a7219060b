"""The figures of docs/frar.md and the groups in docs/searching.md, through `Index`.

python benchmarks/frar.py [quality | scale [IMAGE_COUNT]]
"""

import sys
import time

import numpy as np
from common import DATA, clear_work_path, print_table
from inputs import get_crops
from PIL import Image
from scores import CUTOFFS, compute_scores, compute_search_scores, list_images, sample_evenly
from trials import encode_jpeg

import lookalike

SET_NAMES = ("vistex54", "wang")
EXHAUSTIVE = "frar:exhaustive=true"
SIGNIFICANCE_LEVELS = (0.001, 0.01, 0.05, 0.1)
RESAMPLING_FILTERS = [Image.Resampling[name] for name in ("LANCZOS", "BICUBIC", "BILINEAR", "BOX", "NEAREST")]
JPEG_QUALITY = 90


def rotate_image(image, image_index):
    return image.rotate(90 * (1 + image_index % 3), expand=True)


def downscale_image(image, image_index):
    scale = (0.5, 0.58, 0.67, 0.75)[image_index % 4]
    return image.resize([round(side * scale) for side in image.size], RESAMPLING_FILTERS[image_index % 5])


def score_jpeg_queries(index, set_name, paths):
    """Return the set's score when each query is saved as JPEG first."""
    is_relevant = []
    for path in paths:
        hits = index.search(encode_jpeg(Image.open(path), JPEG_QUALITY), CUTOFFS[set_name][-1], method="frar")
        is_relevant.append([hit.path.parent == path.parent for hit in hits])
    return compute_scores(set_name, is_relevant).mean()


def measure_copy_recall(index, paths, edit_image, method):
    """Return the percentage of `paths` that are the first hit of their edited copy."""
    copies = (encode_jpeg(edit_image(Image.open(path), i), JPEG_QUALITY) for i, path in enumerate(paths))
    first_hits = [index.search(copy, n=1, method=method)[0].path for copy in copies]
    return 100 * np.mean(np.array(first_hits) == paths)


def measure_error_rates(index, paths):
    """Yield the test's two error rates at each level, over all pairs of different images."""
    same_class, different_class = [], []
    for path in paths:
        for hit in index.search(path, n=len(paths), method=EXHAUSTIVE):
            (same_class if hit.path.parent == path.parent else different_class).append(hit.details["p_value"])
    for level in SIGNIFICANCE_LEVELS:
        yield f"One class, rejected at {level}", f"{100 * np.mean(np.array(same_class) < level):.1f}"
        yield f"Two classes, accepted at {level}", f"{100 * np.mean(np.array(different_class) >= level):.3f}"


def measure_purity(index, method):
    groups = [[file.path.parent.name for file in group.files] for group in index.groups(method=method)]
    majority_count = sum(max(map(labels.count, set(labels))) for labels in groups)
    return f"{100 * majority_count / sum(map(len, groups)):.1f} in {len(groups)} groups"


def measure_quality(set_name):
    paths = list_images(DATA / set_name)
    with lookalike.Index(clear_work_path("frar")) as index:
        index.add(DATA / set_name, ["markov", "frar"])
        for method in ("frar", "frar:regions=1"):
            yield f"`{method}`", f"{compute_search_scores(index, set_name, paths, method=method).mean():.1f}"
        yield "`frar`, queries saved as JPEG", f"{score_jpeg_queries(index, set_name, paths):.1f}"
        for label, edit_image in ("Rotated", rotate_image), ("Scaled", downscale_image):
            for method in ("frar", "frar:copies=false"):
                recall = measure_copy_recall(index, paths[::4], edit_image, method)
                yield f"{label} copies, `{method}`", f"{recall:.1f}"
        yield from measure_error_rates(index, paths)
        for method in ("markov", "frar"):
            yield f"Purity of groups, `{method}`", measure_purity(index, method)


def measure_class_index(directory, query_count):
    """Compare the class index with an exhaustive search: the recall of the top 20, and the time."""
    queries, rankings, milliseconds = sample_evenly(sorted(directory.rglob("*.*")), query_count), [], []
    with lookalike.Index(clear_work_path("frar")) as index:
        index.add(directory, "frar")
        for method in ("frar", EXHAUSTIVE):
            index.search(queries[0], method=method)
            start = time.perf_counter()
            rankings.append([{hit.path for hit in index.search(query, method=method)} for query in queries])
            milliseconds.append(1000 * (time.perf_counter() - start) / query_count)
    recall = np.mean([len(found & exact) / len(exact) for found, exact in zip(*rankings, strict=True)])
    return directory.name, f"{100 * recall:.1f}", *(f"{value:.0f}" for value in milliseconds)


if __name__ == "__main__":
    section, *counts = sys.argv[1:] or ["all"]
    if section != "scale":
        for name in SET_NAMES:
            print_table(measure_quality(name), (name, "%"))
    if section != "quality":
        collections = (DATA / "corel10800", 50), (get_crops(int(counts[0]) if counts else 100_000), 10)
        header = "Collection", "Recall of the top 20, %", "ms a query", "ms, exhaustive"
        print_table((measure_class_index(*collection) for collection in collections), header)
