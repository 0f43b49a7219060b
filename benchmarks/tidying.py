"""Tidying a library.

`scale`: the time and peak memory of each step, on one generated library per count.
`page`: the time of a bulk review in Chromium, at the first count.
`rate`: `import` beside `cp`, on new camera files.
"""

import argparse
import functools
import itertools
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import inputs
import numpy as np
from common import (
    COMMAND,
    CORE_COUNT,
    clear_work_path,
    create_work_directory,
    print_table,
    profile_process,
    run_process,
)
from PIL import Image, ImageFilter

ROUND_COUNT = 3
# Each album has 100 files: single photos, two bursts, and a backup of the first photos with one corrupt file.
SINGLE_COUNT, BURST_COUNT, BURST_LENGTH, COPY_COUNT = 71, 2, 4, 20

# The steps that have no command of their own. Each prints a line per result.
SCRIPT_START = "import sys, lookalike; index, library = lookalike.Index(sys.argv[1]), sys.argv[2]\n"
CORRUPTION_SCRIPT = """
from lookalike.duplicates import corruption, scope, verifier
scope = scope.Scope(index.catalogue.db, (), ())
verifier = verifier.Verifier(index.catalogue, scope, index.indexer.create_scheduler(), lambda *_: None)
print(*corruption.find_variants(index.catalogue, scope, verifier, False).files, sep="\\n")
"""
REVIEW_SCRIPT = """
review = index.review(library)
review.scan_duplicates()
outcome, _ = review.apply_bulk(review.plan_bulk("identical"))
print(*(move.path for move in outcome.done), sep="\\n")
"""


def write_album(directory, album_index):
    rng, name = np.random.default_rng(album_index), Path(f"{album_index // 20:03}", f"{album_index:04}")
    for top in ("photos", "backup"):
        (directory / top / name).mkdir(parents=True)
    for index in range(SINGLE_COUNT + BURST_COUNT):
        scene = Image.fromarray(rng.integers(0, 256, (9, 13, 3), np.uint8)).resize((132, 92))
        if index < SINGLE_COUNT:
            scene.crop((0, 0, 120, 80)).save(directory / "photos" / name / f"{album_index}-{index}.jpg")
            continue
        for shot in range(BURST_LENGTH):
            exif, capture_time = Image.Exif(), timedelta(hours=album_index, minutes=index, seconds=shot)
            exif.get_ifd(34665)[36867] = f"{datetime(2020, 1, 1) + capture_time:%Y:%m:%d %H:%M:%S}"
            frame = scene.crop((3 * shot, 2 * shot, 120 + 3 * shot, 80 + 2 * shot))
            path = directory / "photos" / name / f"{album_index}-{index}-{shot}.jpg"
            frame.filter(ImageFilter.GaussianBlur(shot / 2)).save(path, exif=exif)
    for index in range(COPY_COUNT + 1):
        data = bytearray((directory / "photos" / name / f"{album_index}-{index}.jpg").read_bytes())
        data[len(data) // 2] ^= index == COPY_COUNT
        (directory / "backup" / name / f"{album_index}-{index}.jpg").write_bytes(data)


def create_library(file_count):
    """Return a new copy of the cached library, an index path, and a directory for other files."""

    def write_albums(directory):
        with ProcessPoolExecutor(CORE_COUNT) as pool:
            list(pool.map(functools.partial(write_album, directory), range(file_count // 100)))

    root = create_work_directory("tidying")
    run_process(
        "cp", "-pR", inputs.get_cached_directory(f"albums-{file_count}", write_albums), root / "library"
    )
    os.sync()
    return root / "library", root / "index", root


def measure_scale(file_count):
    """Yield each step with its seconds, its peak megabytes, and the number of its results."""
    library, index, root = create_library(file_count)
    yes_into = "--yes", "--into", root / "imported"

    def profile_step(arguments, result_pattern):
        seconds, megabytes = profile_process(*arguments, output_path=root / "output")
        return (
            seconds,
            megabytes,
            len(re.findall(result_pattern, (root / "output").read_text(), re.MULTILINE)),
        )

    def profile_command(*arguments, result_pattern="^.+"):
        return profile_step([*COMMAND, *arguments, "--index", index], result_pattern)

    def profile_script(script):
        return profile_step([sys.executable, "-c", SCRIPT_START + script, index, library], "^.+")

    yield "`dupes --by-directory`", profile_command("dupes", library, "--by-directory", result_pattern="^ ")
    yield "`import` into an empty library", profile_command("import", library, *yes_into)
    yield "`import` again", profile_command("import", library, *yes_into)
    yield "`undo` of the import", profile_command("undo")
    yield (
        "`index`, for the steps below",
        profile_command("index", library, "--method", "fingerprint+keypoints"),
    )
    yield "The search for corrupt files", profile_script(CORRUPTION_SCRIPT)
    yield "The rest of `dupes`", profile_command("dupes", library, result_pattern="^Group")
    arguments = "dupes", library, "--near-duplicates"
    yield "`dupes --near-duplicates`", profile_command(*arguments, result_pattern="of 4 shots")
    arguments = "import", library / "photos", "--into", library / "backup", "--dry-run"
    yield "`import --dry-run`, comparing undated images", profile_command(*arguments)
    yield "Bulk review: list, plan and apply", profile_script(REVIEW_SCRIPT)
    yield "`undo` of the review", profile_command("undo")
    yield "`clean --link`", profile_command("clean", library, "--link", "--yes", result_pattern="^  link")
    yield "`undo` of the links", profile_command("undo")
    shutil.rmtree(root)


def print_scale(file_counts):
    """Print a table for each count. The growth is the time per file, relative to that at the first count."""
    first_costs = {}

    def format_row(name, file_count, seconds, megabytes, result_count):
        growth = seconds / file_count / first_costs.setdefault(name, seconds / file_count)
        return name, f"{result_count:,}", f"{seconds:.1f}", f"{megabytes:,.0f}", f"{growth:.2f}"

    for count in file_counts:
        rows = (format_row(name, count, *cells) for name, cells in measure_scale(count))
        print_table(rows, (f"{count:,} files", "Results", "Seconds", "Peak MB", "Growth per file"))


def time_page(file_count):
    """Return the seconds from opening Duplicates until three more clicks have removed all copies."""
    from playwright.sync_api import sync_playwright

    library, index, _ = create_library(file_count)
    run_process(*COMMAND, "index", library, "--index", index)
    run_process(*COMMAND, "dupes", library, "--index", index)
    command = [*COMMAND, "serve", library, "--index", index, "--no-browser", "--port", "0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            link = server.stdout.readline().split()[-1]
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(600_000)
            page.goto(f"{link}#/status")
            page.get_by_role("button", name="Look for changes").wait_for()  # until the server is idle
            start = time.perf_counter()
            page.get_by_role("link", name="Duplicates").click()
            page.get_by_role("button", name="Look for copies").click()
            page.get_by_role("button", name="Clear all").click()
            page.get_by_role("dialog").get_by_role("button", name="Remove").click()
            page.locator(".toast", has_text="Removed").wait_for()
            return time.perf_counter() - start
        finally:
            server.terminate()


def get_card(file_count):
    """Return a directory of camera JPEGs. The samples repeat, but no two files have one size."""

    def write_files(directory):
        for index, data in zip(range(file_count), itertools.cycle(inputs.read_samples("camera/*"))):
            (directory / f"{index:04}.jpg").write_bytes(data + bytes(index))

    return inputs.get_cached_directory(f"card-{file_count}", write_files)


def evict_files(directory):
    """Flush everything, and drop the files in `directory` from the page cache, as those on a card are."""
    os.sync()
    for path in directory.rglob("*.jpg"):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure_rate(camera_count, round_count):
    """Yield the rates of whole processes, which take turns, from an uncached source to flushed copies.

    `cp` is followed by `sync`, since `import` flushes too. Only `import` hashes and reads each copy back.
    """
    card, index = get_card(camera_count), clear_work_path("tidying-index")
    library, empty_library = create_work_directory("tidying-library"), clear_work_path("tidying-empty")
    megabytes = sum(path.stat().st_size for path in card.rglob("*.jpg")) / 1e6
    shutil.copytree(inputs.get_crops(5000), library / "undated")
    run_process(*COMMAND, "import", card, "--into", library, "--dry-run", "--index", index)  # fingerprints
    import_command = *COMMAND, "import", card, "--yes", "--pattern", "new/%Y", "--index", index, "--into"
    commands = {
        "`cp -pR` and `sync`": [
            "sh",
            "-c",
            'cp -pR --reflink=never "$0" "$1" && sync',
            card,
            library / "new",
        ],
        "`import` into an empty library": [*import_command, empty_library],
        "`import` into one with 5,000 undated images": [*import_command, library],
    }
    durations = {name: [] for name in commands}
    for round_index in range(round_count):
        for name in np.roll([*commands], round_index):  # A device may slow down as it fills its cache.
            evict_files(card)
            start = time.perf_counter()
            run_process(*commands[name])
            durations[name].append(time.perf_counter() - start)
            for directory in (library / "new", empty_library):
                shutil.rmtree(directory, ignore_errors=True)
    baseline = statistics.median(next(iter(durations.values())))
    for name, each in durations.items():
        median = statistics.median(each)
        seconds = f"{median:.1f} ({min(each):.1f}–{max(each):.1f})"
        yield name, seconds, f"{megabytes / median:.0f}", f"{baseline / median:.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["scale", "page", "rate"])
    parser.add_argument("--counts", nargs="+", type=int, default=[10_000, 100_000])
    parser.add_argument("--camera-count", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=ROUND_COUNT)
    options = parser.parse_args()
    if "scale" in options.parts:
        print_scale(options.counts)
    if "page" in options.parts:
        group_count = options.counts[0] * COPY_COUNT // 100
        print(f"{group_count:,} groups take {time_page(options.counts[0]):.1f} s on the page.\n")
    if "rate" in options.parts:
        header = f"{options.camera_count:,} camera JPEGs", "Median seconds", "MB/s", "Rate of `cp`"
        print_table(measure_rate(options.camera_count, options.rounds), header)


if __name__ == "__main__":
    main()
