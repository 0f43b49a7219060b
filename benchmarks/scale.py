"""Indexing, updating and searching, from 1,000 to 1,000,000 small files.

The default counts take about 15 minutes and 8 GB of disk.
"""

import argparse
import os
import shutil

import faiss
import numpy as np
from common import (
    COMMAND,
    CORE_COUNT,
    clear_work_path,
    create_work_directory,
    measure_seconds,
    print_table,
    profile_process,
    time_process,
)
from inputs import QUERY_PATH, get_crops, get_small_photos

import lookalike

HEADER = (
    "Images",
    "Indexing",
    "Peak memory",
    "Disk an image",
    "Update, no change (ratio to `scandir`)",
    "Warm search (ratio to faiss)",
    "Cold search",
    "Add 100, then search",
)


def stat_recursively(directory):
    with os.scandir(directory) as entries:
        for entry in entries:
            stat_recursively(entry.path) if entry.is_dir() else entry.stat()


def time_warm_search(index, directory):
    queries = iter(sorted(directory.glob("*/*/007.jpg")) * 200)
    index.search(next(queries))
    return measure_seconds(lambda: index.search(next(queries)), 100)


def time_faiss_search(index):
    _, vectors = index.vectors()
    flat_index = faiss.IndexFlatIP(vectors.shape[1])
    flat_index.add(vectors)
    return measure_seconds(lambda: flat_index.search(vectors[:1], 20), 30)


def time_addition_and_search(index_path):
    """Time two commands: indexing a directory of 100 new files, and then searching the whole index."""
    durations = []
    for round_index in range(3):
        directory = create_work_directory(f"added-{round_index}")
        for source in sorted(get_small_photos().glob(f"*/000{round_index}/*.jpg"))[:100]:
            query = shutil.copy(source, directory)
        commands = ("index", directory, "--method", "markov"), ("search", query)
        durations.append(sum(time_process(*COMMAND, *command, "--index", index_path) for command in commands))
    return np.median(durations)


def measure_collection(image_count):
    directory, index_path = get_crops(image_count), clear_work_path(f"scale-{image_count}")
    seconds, megabytes = profile_process(
        *COMMAND, "index", directory, "--method", "markov", "-j", CORE_COUNT, "--index", index_path
    )
    with lookalike.Index(index_path) as index:
        byte_count = index.status().size
        update_seconds = measure_seconds(lambda: index.add(directory, "markov"), 3)
        stat_seconds = measure_seconds(lambda: stat_recursively(directory), 3)
        search_seconds, faiss_seconds = time_warm_search(index, directory), time_faiss_search(index)
    return [
        f"{image_count:,}",
        f"{seconds:,.1f} s",
        f"{megabytes:,.0f} MB",
        f"{byte_count / image_count / 1000:.2f} kB",
        f"{update_seconds:.3f} s ({update_seconds / stat_seconds:.2f})",
        f"{search_seconds * 1e3:.1f} ms ({search_seconds / faiss_seconds:.2f})",
        f"{time_process(*COMMAND, 'search', QUERY_PATH, '--index', index_path, repeat_count=9):.2f} s",
        f"{time_addition_and_search(index_path):.2f} s",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1000, 10_000, 100_000, 1_000_000])
    counts = parser.parse_args().counts
    lookalike.describe(np.zeros((8, 8, 3), np.uint8))  # compiles the kernels
    print_table(map(measure_collection, counts), HEADER)
