"""Finding copies: precision, recall and speed beside pdqhash and imagehash on the same cores.

`--planted COUNT...` instead adds edited copies to COUNT overlapping crops, and counts those that are
grouped with the file that they were made from. A million crops take about twenty minutes.
"""

import argparse
import csv
import json
import math
import os
import random
import runpy
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import (
    COMMAND,
    CORE_COUNT,
    DATA,
    WORK,
    clear_work_path,
    create_work_directory,
    print_table,
    profile_process,
    run_process,
)
from inputs import COPIES_TOOL, get_cached_directory, get_crop_path, get_crops, get_edited_set
from PIL import Image, ImageOps

MAX_PLANTED_COUNT = 2400  # 200 for each edit
SEEDS = (303, 404)  # no threshold was tuned on these


def compute_pdq(path):
    import pdqhash

    return np.array(pdqhash.compute_dihedral(np.asarray(Image.open(path).convert("RGB")))[0], bool)


def compute_phash(path):
    import imagehash

    return imagehash.phash(Image.open(path)).hash.reshape(1, -1)


BASELINES = {"pdq": (compute_pdq, 63), "phash": (compute_phash, 10)}  # with the customary Hamming distance


def print_baseline_groups(name, directory):
    """Hash every file on all cores, and print the connected components within the baseline's distance."""
    from scipy.sparse.csgraph import connected_components

    compute_hash, max_distance = BASELINES[name]
    paths = sorted(Path(directory).rglob("*.jpg"))
    with ProcessPoolExecutor(CORE_COUNT) as pool:
        hashes = list(pool.map(compute_hash, paths, chunksize=max(len(paths) // 64, 1)))
    signs = np.array(hashes, np.float32) * 2 - 1  # images × orientations × bits
    similarity = np.max([signs[:, 0] @ signs[:, i].T for i in range(signs.shape[1])], axis=0)
    count, labels = connected_components(similarity >= signs.shape[2] - 2 * max_distance, directed=False)
    print(json.dumps([[str(paths[i]) for i in np.flatnonzero(labels == label)] for label in range(count)]))


def write_camera_views(directory):
    """Write 216 full-size views of the camera photos and their negatives, none nested, and 24 copies."""
    rng = random.Random(0)
    for photo_index, path in enumerate(sorted((DATA / "camera").glob("*.jpg")) * 2):
        photo = Image.open(path) if photo_index < 12 else ImageOps.invert(Image.open(path))
        for view_index in range(9):
            x, y = view_index % 3 * photo.width // 20, view_index // 3 * photo.height // 20
            view = photo.crop((x, y, x + photo.width * 9 // 10, y + photo.height * 9 // 10))
            view.save(directory / f"{photo_index}-{view_index}.jpg", quality=92)
        copy = view if photo_index % 2 else ImageOps.scale(view, rng.uniform(0.3, 0.7))
        copy.save(directory / f"{photo_index}-copy.jpg", quality=80)


def crop_to_square(image, rng):
    """As in the training of classifiers: 35 to 100 % of the area, in other proportions, at 224 pixels."""
    area, ratio = rng.uniform(0.35, 1), math.exp(rng.uniform(-0.29, 0.29)) * image.height / image.width
    width, height = (
        min(math.sqrt(area * ratio), 1) * image.width,
        min(math.sqrt(area / ratio), 1) * image.height,
    )
    x, y = rng.uniform(0, image.width - width), rng.uniform(0, image.height - height)
    return image.resize((224, 224), Image.Resampling.BILINEAR, (x, y, x + width, y + height))


def crop_and_stretch(image, rng):
    """Crop 40 to 90 % of the area in the same proportions, and resize that to a square."""
    side = math.sqrt(rng.uniform(0.4, 0.9))
    x, y = rng.uniform(0, 1 - side), rng.uniform(0, 1 - side)
    return image.resize((224, 224), box=tuple(np.multiply((x, y, x + side, y + side), image.size * 2)))


def transform_affine(image, rng, matrix):
    fill = rng.choice(["black", "white", "gray"])
    return image.transform(
        image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=fill
    )


def shear_image(image, rng):
    shear = rng.choice([-1, 1]) * rng.uniform(0.05, 0.3)
    across, down = (
        (1, shear, -shear * image.height / 2, 0, 1, 0),
        (1, 0, 0, shear, 1, -shear * image.width / 2),
    )
    return transform_affine(image, rng, rng.choice([across, down]))


def shift_image(image, rng):
    x, y = (round(rng.uniform(-0.2, 0.2) * side) for side in image.size)
    return transform_affine(image, rng, (1, 0, x, 0, 1, y))


def mask_image(image, rng):
    """Cover up to a quarter of the area with one to three rectangles of one color."""
    image, color, count = image.copy(), rng.choice(["black", "white", "gray", "red"]), rng.randint(1, 3)
    for _ in range(count):
        width, height = (round(rng.uniform(0.2, 0.5) * side / math.sqrt(count)) for side in image.size)
        x, y = rng.randint(0, image.width - width), rng.randint(0, image.height - height)
        image.paste(color, (x, y, x + width, y + height))
    return image


AUGMENTATIONS = {
    "square crop": crop_to_square,
    "stretched crop": crop_and_stretch,
    "shear": shear_image,
    "shift": shift_image,
    "mask": mask_image,
}


def load_copies_tool(edits):
    """Return the functions of the tool that makes and scores test sets, with `edits` for its own."""
    tool = runpy.run_path(str(COPIES_TOOL))
    tool["EDITS"].clear()
    tool["EDITS"].update(edits)
    return tool


def get_augmented_set(seed):
    """Like `get_edited_set`, with a copy for each of `AUGMENTATIONS`."""
    make_dataset, sources = (
        load_copies_tool(AUGMENTATIONS)["make_dataset"],
        [DATA / "wang", DATA / "ukbench320"],
    )
    return get_cached_directory(
        f"augmented-{seed}", lambda directory: make_dataset(directory, sources, 100, seed)
    )


def measure_augmented_set(seed):
    groups = json.loads(find_groups("lookalike", get_augmented_set(seed) / "images")[1])
    score = load_copies_tool(AUGMENTATIONS)["score_groups"](get_augmented_set(seed), groups)
    return (
        str(seed),
        f"{score['precision']:.4f}",
        *(f"{each:.2f}" for each in score["recall_by_edit"].values()),
    )


def plant_copies(sources, directory, seed=0):
    """Write a copy of each source, cycling through the edits. Return (copy, source, edit) for each."""
    edits, rng, ground_truth = (
        list(runpy.run_path(str(COPIES_TOOL))["EDITS"].items()),
        random.Random(seed),
        [],
    )
    directory.mkdir()
    for source_index, source in enumerate(sources):
        edit, apply_edit = edits[source_index % len(edits)]
        quality = rng.randint(20, 45) if edit == "recompress" else rng.randint(75, 92)
        path = directory / f"{source_index}.jpg"
        apply_edit(Image.open(source).convert("RGB"), rng).save(path, quality=quality)
        ground_truth.append((os.path.realpath(path), os.path.realpath(source), edit))
    return ground_truth


def find_groups(tool, directory, reuse_index=False):
    """Run `tool`, "lookalike" or a key of `BASELINES`. Return its seconds and its groups as JSON."""
    command = [sys.executable, __file__, "--baseline", tool, directory]
    if tool == "lookalike":
        index_path = WORK / "copies-index" if reuse_index else clear_work_path("copies-index")
        command = [*COMMAND, "dupes", directory, "--index", index_path, "--json"]
    start = time.perf_counter()
    groups_json = run_process(*command)
    return time.perf_counter() - start, groups_json


def score_groups(seed, groups_json):
    """Return the `precision`, `recall` and `recall_by_edit` of groups on the edited set of `seed`."""
    (path := WORK / "groups.json").write_bytes(groups_json)
    return json.loads(run_process(sys.executable, COPIES_TOOL, "score", get_edited_set(seed), path))


def measure_edited_set(tool, seed):
    images = get_edited_set(seed) / "images"
    seconds, groups_json = find_groups(tool, images)
    score = score_groups(seed, groups_json)
    edit, min_recall = min(score["recall_by_edit"].items(), key=lambda item: item[1])
    second_run = f"{find_groups(tool, images, reuse_index=True)[0]:.2f} s" if tool == "lookalike" else ""
    rates = f"{score['precision']:.4f}", f"{score['recall']:.4f}", f"{min_recall:.2f} ({edit})"
    return tool, str(seed), *rates, f"{seconds:.1f} s", second_run


def measure_camera_views():
    directory = get_cached_directory("camera-views", write_camera_views)
    rounds = [(find_groups("lookalike", directory), find_groups("phash", directory)) for _ in range(3)]
    (seconds, groups_json), (baseline_seconds, _) = (sorted(runs)[1] for runs in zip(*rounds, strict=True))
    label = f"240 camera photos ({len(json.loads(groups_json))} groups; 24 copies)"
    return label, f"{seconds:.1f} s", f"phash: {baseline_seconds:.1f} s", f"{seconds / baseline_seconds:.2f}"


def measure_planted(crop_count):
    """The groups are left in `WORK`, for inspection."""
    crops, directory = get_crops(crop_count), create_work_directory(f"planted-{crop_count}")
    crop_indices = random.Random(crop_count).sample(
        range(crop_count), min(MAX_PLANTED_COUNT, crop_count // 8)
    )
    ground_truth = plant_copies(
        [get_crop_path(crops, i) for i in crop_indices], directory / "copies", crop_count
    )
    command = [*COMMAND, "dupes", crops, directory / "copies", "--index", directory / "index", "--csv"]

    first_seconds, megabytes = profile_process(*command, output_path=directory / "groups.csv")
    with (directory / "groups.csv").open(newline="") as file:
        groups = {row["path"]: row["group"] for row in csv.DictReader(file)}
    totals = Counter(edit for _, _, edit in ground_truth)
    found = Counter(edit for copy, source, edit in ground_truth if groups.get(copy, 0) == groups.get(source))
    min_recall, weakest_edit = min((found[edit] / totals[edit], edit) for edit in totals)
    return (
        f"{crop_count:,}",
        f"{len(ground_truth):,}",
        f"{100 * found.total() / len(ground_truth):.1f} %",
        f"{100 * min_recall:.1f} % ({weakest_edit})",
        f"{first_seconds:,.0f} s",
        f"{profile_process(*command)[0]:.1f} s",
        f"{megabytes:,.0f} MB",
    )


def compile_kernels():
    plant_copies([min((DATA / "wang").rglob("*.jpg"))] * 12, directory := clear_work_path("copies-warm-up"))
    find_groups("lookalike", directory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--planted", nargs="+", type=int, metavar="COUNT")
    parser.add_argument("--quick", action="store_true", help="one seed, beside pdqhash only")
    parser.add_argument("--baseline", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    columns = "Recall", "Weakest edit", "First run", "Second run"
    if arguments.baseline:
        print_baseline_groups(*arguments.baseline)
    elif arguments.planted:
        compile_kernels()
        print_table(map(measure_planted, arguments.planted), ("Crops", "Copies", *columns, "Peak memory"))
    elif arguments.quick:
        compile_kernels()
        rows = (measure_edited_set(tool, SEEDS[-1]) for tool in ("lookalike", "pdq"))
        print_table(rows, ("Tool", "Seed", "Precision", *columns))
        print_table([measure_augmented_set(SEEDS[-1])], ("Seed", "Precision", *AUGMENTATIONS))
    else:
        compile_kernels()
        runs = [*(("lookalike", seed) for seed in SEEDS), *((name, SEEDS[-1]) for name in BASELINES)]
        print_table((measure_edited_set(*run) for run in runs), ("Tool", "Seed", "Precision", *columns))
        print_table(map(measure_augmented_set, SEEDS), ("Seed", "Precision", *AUGMENTATIONS))
        print_table([measure_camera_views()])
        texture_groups = json.loads(find_groups("lookalike", DATA / "vistex54")[1])
        print(f"Groups among the VisTex tiles, which have no copies: {len(texture_groups)}")
