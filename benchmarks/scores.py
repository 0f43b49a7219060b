"""The scores of the four labeled sets, for benchmarks and tests.

Every image is a query against its whole set, and counts as its own first hit, as in the thesis.
"""

from pathlib import Path

import numpy as np

CUTOFFS = {
    "wang": range(10, 101, 10),  # mean precision, in %
    "corel10800": range(20, 201, 20),  # mean precision, in %
    "vistex54": [16],  # recall, in %: a class has 16 tiles, so it equals the precision
    "ukbench320": [4],  # hits
}
SETS = tuple(CUTOFFS)


def list_images(directory):
    """List the images of a set in the order of their classes, which are its subdirectories."""
    return sorted(Path(directory).resolve().glob("*/*"))


def sample_evenly(paths, count):
    """Select at most `count` evenly spaced `paths`, so that every class is represented in proportion."""
    count = min(count, len(paths))
    return [paths[i * len(paths) // count] for i in range(count)]


def compute_scores(set_name, is_relevant):
    """Score each query. `is_relevant[q, i]` is whether hit `i` of query `q` has the query's class."""
    cutoffs = np.array(CUTOFFS[set_name])
    precision = (np.cumsum(is_relevant, axis=1)[:, cutoffs - 1] / cutoffs).mean(axis=1)
    return precision * (4 if set_name == "ukbench320" else 100)


def compute_search_scores(index, set_name, queries, **options):
    """Score each path in `queries` through `Index.search` with `options`."""
    depth = CUTOFFS[set_name][-1]
    is_relevant = np.zeros((len(queries), depth), bool)
    for row, query in zip(is_relevant, queries, strict=True):
        hits = index.search(query, n=depth - 1, **options)
        row[: len(hits) + 1] = [True, *(hit.path.parent == query.parent for hit in hits)]
    return compute_scores(set_name, is_relevant)
