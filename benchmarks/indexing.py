"""The indexing rate of `markov`, beside a perceptual hash and beside decoding alone."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import COMMAND, CORE_COUNT, WORK, clear_work_path, measure_seconds, print_table, profile_process
from copies import compute_phash
from formats import decode_with_pillow
from inputs import get_camera_photos, get_small_photos

import lookalike

ROUND_COUNT = 3


def time_baseline(function, paths):
    """Time `function` over `paths`, on warm workers."""
    with ProcessPoolExecutor(CORE_COUNT) as pool:
        list(pool.map(function, paths[: 4 * CORE_COUNT]))
        return measure_seconds(lambda: list(pool.map(function, paths, chunksize=max(1, len(paths) // 100))))


def time_indexing(directory, executor=None, methods="markov"):
    """Time from listing to a searchable index. An eighth of the files, then forgotten, warms the workers."""
    with lookalike.Index(clear_work_path("index"), jobs=CORE_COUNT) as index:
        index.add(files=sorted(directory.rglob("*.jpg"))[::8], methods=methods, executor=executor)
        index.forget(directory)
        return measure_seconds(lambda: index.add(directory, methods, executor=executor))


def compare_rates(label, directory, baseline_name, baseline):
    paths = sorted(directory.rglob("*.jpg"))
    rounds = [(time_indexing(directory), time_baseline(baseline, paths)) for _ in range(ROUND_COUNT)]
    rate, baseline_rate = len(paths) / np.median(rounds, axis=0)
    return label, f"{rate:,.0f}/s", f"{baseline_name}: {baseline_rate:,.0f}/s", f"{rate / baseline_rate:.2f}"


def measure_indexing():
    lookalike.describe(np.zeros((8, 8, 3), np.uint8))  # compiles the kernels
    yield compare_rates("10,000 photos of 384 × 256", get_small_photos(), "`imagehash.phash`", compute_phash)
    with lookalike.Index(WORK / "index") as index:
        status = index.status()
    yield "Their index on disk", f"{status.size / status.images / 1000:.2f} kB an image", "", ""
    camera_photos = get_camera_photos(360)
    yield compare_rates("360 camera JPEGs", camera_photos, "Pillow's `draft`", decode_with_pillow)
    options = "--jobs", CORE_COUNT, "--index", clear_work_path("index")
    _, megabytes = profile_process(*COMMAND, "index", camera_photos, "--method", "markov", *options)
    yield "Peak memory for those", f"{megabytes:.0f} MB", "", ""


if __name__ == "__main__":
    print_table(measure_indexing())
