"""The quality of the default search on the four labeled sets, through `Index.search`."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import trials
from common import CORE_COUNT, DATA, clear_work_path, print_table
from scores import SETS, compute_search_scores, list_images, sample_evenly
from threadpoolctl import threadpool_limits

import lookalike

MAX_QUERY_COUNT = 1000  # for the rows of changes; only corel10800 has more images
FEEDBACK_SETS = ("wang", "corel10800")  # the classes of the others have under 40 images


def measure_set(name, combined_index_path):
    """Return one set's column, by row label."""
    threadpool_limits(1)
    paths = list_images(DATA / name)
    sample_indices = sample_evenly(range(len(paths)), MAX_QUERY_COUNT)
    queries, originals = [paths[i] for i in sample_indices], sample_evenly(paths, 200)
    is_tuning = np.unique([path.parent.name for path in paths], return_inverse=True)[1] % 2 == 0
    digits = 2 if name == "ukbench320" else 1
    with lookalike.Index(clear_work_path(f"quality-{name}"), jobs=1) as index:
        index.add(DATA / name, "markov")
        scores = compute_search_scores(index, name, paths)

        def measure_change(other_index, **options):
            other_score = compute_search_scores(other_index, name, queries, **options).mean()
            return f"{other_score - scores[sample_indices].mean():+.{digits}f}"

        column = {
            "Score": f"**{scores.mean():.{digits}f}**",
            "On the tuning half of the classes": f"{scores[is_tuning].mean():.{digits}f}",
            "On the other half": f"{scores[~is_tuning].mean():.{digits}f}",
            "Change with no walk": measure_change(index, rerank=False),
        }
        with lookalike.Index(combined_index_path) as combined_index:
            column["Change in one index of all four, filtered to the set"] = measure_change(
                combined_index, folders=DATA / name
            )
        with lookalike.Index(clear_work_path(f"quality-{name}-incremental"), jobs=1) as incremental_index:
            trials.add_classes_incrementally(incremental_index, DATA / name)
            column["Change in an index grown a class at a time"] = measure_change(incremental_index)
        copy_rate = np.mean([trials.search_by_copies(index, originals, edit) for edit in trials.EDITS])
        column["Copies that find their original first"] = f"{100 * copy_rate:.1f} %"
        region_rate = trials.search_by_regions(index, originals).mean()
        column["Regions that find their image in the top 10"] = f"{100 * region_rate:.0f} %"
        if name in FEEDBACK_SETS:
            before, after = trials.count_feedback_errors(index, sample_evenly(paths, 500)).sum(axis=0)
            column["Wrong results that a round of feedback removes"] = f"{100 * (1 - after / before):.0f} %"
    return column


def measure_similarities(index):
    """Yield percentiles of the similarity for each kind of pair. `index` holds all four sets."""

    def list_similarities(name, query_count, same_class):
        return [
            hit.similarity
            for path in sample_evenly(list_images(DATA / name), query_count)
            for hit in index.search(path, n=1000, folders=DATA / name, rerank=False)
            if (hit.path.parent == path.parent) == same_class
        ]

    photos = sample_evenly(list_images(DATA / "wang"), 40)
    copies = (copy for edit in trials.EDITS for copy in trials.encode_copies(photos, edit))
    similarities = {
        "A photo and its copy (wang)": [index.search(copy, n=1)[0].similarity for copy in copies],
        "Two tiles of one texture (vistex54)": list_similarities("vistex54", 54, same_class=True),
        "Two views of one object (ukbench320)": list_similarities("ukbench320", 80, same_class=True),
        "Two photos of one class (wang)": list_similarities("wang", 50, same_class=True),
        "Two photos of different classes (wang)": list_similarities("wang", 50, same_class=False),
    }
    for label, values in similarities.items():
        yield label, *(f"{value:.2f}" for value in np.percentile(values, [5, 50, 95]))


def main():
    with lookalike.Index(clear_work_path("quality-combined")) as index:
        index.add([DATA / name for name in SETS], "markov")
        header = "Similarity of", "5th percentile", "Median", "95th percentile"
        print_table(measure_similarities(index), header)
    with ProcessPoolExecutor(CORE_COUNT, multiprocessing.get_context("spawn")) as pool:
        columns = list(pool.map(measure_set, SETS, [index.path] * len(SETS)))
    print_table(
        ([label, *(column.get(label, "") for column in columns)] for label in columns[0]), ("", *SETS)
    )


if __name__ == "__main__":
    main()
