"""The quality, speed and size of the default search with `keypoints`, through the library.

python benchmarks/keypoints.py [PART ...] [--quick]
"""

import json
import random
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from pydoc_data.topics import topics

import cv2
import numpy as np
from common import CORE_COUNT, DATA, SHARED, clear_work_path, measure_seconds, run_parts, run_process
from formats import decode_with_pillow
from indexing import time_baseline, time_indexing
from inputs import get_cached_directory, get_camera_photos, get_crops, get_small_photos
from PIL import Image, ImageDraw, ImageFont
from scores import SETS, compute_search_scores, list_images, sample_evenly

import lookalike
from lookalike.images.picture import Picture

QUERIES_TOOL = SHARED / "tools" / "queries.py"
COVERS, PHOTOS = DATA / "covers" / "reference", DATA / "covers" / "photos"
QUERY_SEEDS = 2, 3, 4  # seed 1 was used for tuning


def create_index(name, directories):
    index = lookalike.Index(clear_work_path(f"keypoints-{name}"), jobs=CORE_COUNT)
    index.add(directories)
    return index


def format_percentage(values):
    return f"{100 * np.mean(values):.1f} %"


def count_leading(flags):
    return [*flags, False].index(False)


def search_photos(index, photos, directories):
    """Return whether each of `photos` finds its own cover first, among `directories`."""
    results = index.search_many(photos, n=1, folders=[COVERS, *directories])
    return [hits[0].path.name[:3] == photo.name[:3] for photo, hits in zip(photos, results, strict=True)]


def measure_covers(is_quick):
    distractors = [DATA / "wang"] if is_quick else [DATA / "wang", DATA / "corel10800"]
    covers, photos = sorted(COVERS.iterdir()), sorted(PHOTOS.iterdir())
    with create_index("covers", [COVERS, PHOTOS, *distractors]) as index:
        yield "A photo finds its cover first", format_percentage(search_photos(index, photos, distractors))
        results = index.search_many(covers, n=4, folders=[PHOTOS, *distractors])
    is_right = [
        hit.path.parent.name == PHOTOS.name and hit.path.name[:3] == cover.name[:3]
        for cover, hits in zip(covers, results, strict=True)
        for hit in hits
    ]
    yield "A cover finds its four photos", format_percentage(is_right)


def measure_queries(is_quick):
    scores = {}
    for seed in QUERY_SEEDS[: 1 if is_quick else None]:
        arguments = DATA / "wang", DATA / "ukbench320", "--seed", seed
        directory = get_cached_directory(
            f"queries-{seed}",
            lambda path, arguments=arguments: run_process(
                sys.executable, QUERIES_TOOL, "make", path, *arguments
            ),
        )
        truth = json.loads((directory / "truth.json").read_text())
        with create_index("queries", directory / "images") as index:
            results = index.search_many([directory / "queries" / name for name in truth], n=4)
        for (name, expected), hits in zip(truth.items(), results, strict=True):
            score = count_leading(hit.path.name in expected for hit in hits) / len(expected)
            scores.setdefault(name.partition("/")[0], []).append(score)
    for kind, values in scores.items():
        yield f"{kind}, {len(values)} queries", format_percentage(values)


def write_text_pages(directory, count=300):
    """Write pages of shuffled English words, in one font and layout at three sizes."""
    rng, words = random.Random(1), [word for word in " ".join(topics.values()).split() if word.isalpha()]
    for page_index in range(count):
        page, size = Image.new("L", (1240, 1754), 255), (20, 28, 44)[page_index % 3]
        draw, font = ImageDraw.Draw(page), ImageFont.load_default(size)
        for y in range(150, 1600, size * 3 // 2):
            draw.text((130, y), " ".join(rng.choices(words, k=30))[: 2000 // size], 0, font)
        page.save(directory / f"{page_index}.png", compress_level=1)


def measure_unrelated(is_quick):
    """No query shares a region with an indexed image, apart from its own file, which is never a hit."""
    pages = get_cached_directory("text-pages", write_text_pages)
    queries = {
        "Pages of text": sorted(pages.iterdir()),
        "Tiles of textures": list_images(DATA / "vistex54"),
        "Photos": sorted(PHOTOS.iterdir()) + list_images(DATA / "ukbench320"),
    }
    photos = [DATA / "wang"] if is_quick else [DATA / "wang", DATA / "corel10800"]
    with create_index("unrelated", [pages, DATA / "vistex54", *photos]) as index:
        for label, paths in queries.items():
            paths = sample_evenly(paths, 30 if is_quick else len(paths))
            results = zip(paths, index.search_many(paths, verified=True), strict=True)
            pairs = [f"{path.name} and {hit.path.name}" for path, hits in results for hit in hits]
            yield f"{label}: unrelated verified hits", f"{len(pairs)} in {len(paths)} queries {pairs or ''}"


def measure_sets(is_quick):
    for name in ("ukbench320", "vistex54") if is_quick else SETS:
        queries = sample_evenly(list_images(DATA / name), 100 if is_quick else 1000)
        with create_index(name, DATA / name) as index:
            before, after = (
                compute_search_scores(index, name, queries, method=m).mean() for m in ("markov", None)
            )
        yield f"{name}, {len(queries)} queries", f"{after:.3f}; markov alone: {before:.3f}"


def time_sift(paths, size, thread_count=1):
    """Return the seconds that OpenCV's SIFT takes for each image, without decoding."""
    cv2.setNumThreads(thread_count)
    sift, images = (
        cv2.SIFT_create(),
        [cv2.cvtColor(Picture(path).pixels(size), cv2.COLOR_RGB2GRAY) for path in paths],
    )
    return [measure_seconds(lambda image=image: sift.detectAndCompute(image, None)) for image in images]


def measure_scale(is_quick):
    crop_count = 10_000 if is_quick else 100_000
    crops, photos = get_crops(crop_count), sorted(PHOTOS.iterdir())
    with create_index("scale", [COVERS, crops]) as index:
        label = f"Among {crop_count:,}, a photo finds its cover first"
        yield label, format_percentage(search_photos(index, photos, [crops]))
        seconds = statistics.median(
            measure_seconds(lambda path=path: index.search(path)) for path in photos[::5]
        )
    for thread_count in 1, CORE_COUNT:
        baseline = statistics.median(time_sift(photos[::5], 640, thread_count))
        label = f"Warm search, against SIFT at 640 px on {thread_count} of the cores"
        yield label, f"{seconds * 1000:.0f} ms; {seconds / baseline:.2f} × its time"


def measure_indexing(is_quick):
    directory = DATA / "wang" if is_quick else get_small_photos()
    paths = sorted(directory.rglob("*.jpg"))
    rate = len(paths) / time_indexing(directory, methods=None)
    with ProcessPoolExecutor(CORE_COUNT) as pool:
        durations = list(pool.map(time_sift, [sample_evenly(paths, 200)] * CORE_COUNT, [192] * CORE_COUNT))
    ratio = rate * np.mean(durations) / CORE_COUNT
    yield "Indexing small photos, against SIFT alone at 192 px", f"{rate:,.0f}/s; {ratio:.2f} × its rate"
    directory = get_camera_photos(96 if is_quick else 360)
    paths = sorted(directory.rglob("*.jpg"))
    seconds, baseline = time_indexing(directory, methods=None), time_baseline(decode_with_pillow, paths)
    label = "Indexing camera JPEGs, against Pillow's reduced decoding"
    yield label, f"{len(paths) / seconds:.0f}/s; {baseline / seconds:.2f} × its rate"


def measure_size(is_quick):
    with create_index("size", DATA / "wang") as index:
        index.search(next(COVERS.iterdir()))
    files = [path for path in index.path.rglob("*") if path.is_file()]
    kilobytes = sum(path.stat().st_size for path in files) / len(list_images(DATA / "wang")) / 1000
    yield "Index size per wang image", f"{kilobytes:.2f} kB"


PARTS = {
    "covers": measure_covers,
    "queries": measure_queries,
    "unrelated": measure_unrelated,
    "sets": measure_sets,
    "scale": measure_scale,
    "indexing": measure_indexing,
    "size": measure_size,
}

if __name__ == "__main__":
    run_parts(PARTS, __doc__)
