"""Cleanup: its time beside the bare file operations, the copies that a plan removes, and its memory.

python benchmarks/cleaning.py [time] [removals] [memory]
"""

import itertools
import os
import random
import re
import shutil
import sqlite3
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import xxhash
from common import (
    COMMAND,
    CORE_COUNT,
    DATA,
    clear_work_path,
    create_work_directory,
    measure_seconds,
    print_table,
    run_process,
)
from inputs import create_identical_copies
from PIL import Image, ImageCms, ImageDraw, ImageOps

from lookalike import Index
from lookalike.cleanup import comparison

RESAMPLING_FILTERS = Image.Resampling.LANCZOS, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
LOSSLESS_REENCODING_OPTIONS = {"jpg": {"optimize": True}, "png": {"compress_level": 2}}


def measure_baselines(directory, pairs):
    """Return the seconds to stat, hash, rename and delete the files, and to commit a row for each."""
    paths = [os.fspath(path) for pair in pairs for path in pair]
    baseline_directory = shutil.copytree(directory, clear_work_path("cleaning-baseline"))
    copies = [os.fspath(baseline_directory / copy.relative_to(directory)) for _, copy in pairs]
    if hasattr(os, "sync"):
        os.sync()  # A file that has not reached the disk is far quicker to delete.
    db = sqlite3.connect(baseline_directory / "journal")
    db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE records (path, kept_path)")

    def write_journal():
        with db:
            db.executemany("INSERT INTO records VALUES (?, ?)", zip(paths[1::2], paths[::2], strict=True))

    return {
        "stat": measure_seconds(lambda: [os.stat(path) for path in paths]),
        "hash": measure_seconds(lambda: [xxhash.xxh3_128_digest(Path(path).read_bytes()) for path in paths]),
        "rename": measure_seconds(lambda: [os.rename(path, path + "~") for path in copies]),
        "delete": measure_seconds(lambda: [os.unlink(path + "~") for path in copies]),
        "journal": measure_seconds(write_journal),
    }


def format_row(label, seconds, baseline_name, baseline_seconds):
    baseline = f"{baseline_name}: {baseline_seconds * 1000:,.1f} ms"
    return label, f"{seconds * 1000:,.0f} ms", baseline, f"{seconds / baseline_seconds:.1f}"


def time_identical_copies(photo_count, copy_count, by_command):
    directory, pairs = create_identical_copies(photo_count, copy_count)
    baselines, index_path = measure_baselines(directory, pairs), clear_work_path("cleaning-index")
    baselines["start"] = measure_seconds(
        lambda: run_process(sys.executable, "-c", "import click, sqlite3"), 3
    )

    def time_step(name, function, *terms):
        terms = ("start",) * by_command + terms
        return format_row(
            f"{name}, {len(pairs):,} copies",
            measure_seconds(function),
            " + ".join(terms),
            sum(map(baselines.get, terms)),
        )

    def bind_command(*arguments):
        return lambda: run_process(*COMMAND, *arguments, "--index", index_path)

    with Index(index_path) as index:
        plan = index.plan_clean(directory)
        if by_command:
            clean, undo, purge = (
                bind_command("clean", directory, "--yes"),
                bind_command("undo"),
                bind_command("purge", "--yes"),
            )
            yield time_step(
                "`lookalike clean --dry-run`", bind_command("clean", directory, "--dry-run"), "stat"
            )
        else:
            clean, undo, purge = lambda: index.clean(plan), index.undo, index.purge
            yield time_step("Update and plan", lambda: index.plan_clean(directory), "stat")
        name = "`lookalike {}`" if by_command else "`Index.{}`"
        yield time_step(name.format("clean"), clean, "hash", "rename", "journal")
        yield time_step(name.format("undo"), undo, "rename", "journal")
        index.clean(plan)
        yield time_step(name.format("purge"), purge, "hash", "delete", "journal")


def time_lossy_plan():
    """Time a first lossy plan against decoding both files of each pair."""
    directory = shutil.copytree(DATA / "camera", clear_work_path("cleaning"), copy_function=shutil.copyfile)
    directory.chmod(0o755)
    for photo_index, path in enumerate(sorted(directory.iterdir())):
        image = ImageOps.exif_transpose(Image.open(path))
        profile = image.info.get("icc_profile")
        ImageOps.scale(image, 0.4 if photo_index % 2 else 1).save(
            directory / f"{photo_index}.jpg", icc_profile=profile
        )
    with Index(clear_work_path("cleaning-index")) as index:
        groups = index.duplicates(directory)
        plan_seconds = measure_seconds(lambda: index.plan_clean(directory, groups=groups, lossy=True))
        count = len(index.plan_clean(directory, groups=groups, lossy=True).removals)
    baseline = measure_seconds(lambda: [Image.open(path).load() for path in directory.iterdir()]) / CORE_COUNT
    yield format_row(
        f"First lossy plan, 12 copies of camera photos ({count} removed)", plan_seconds, "decode", baseline
    )


def edit_image(image, edit):
    """Return a copy of the RGB `image` with the faint `edit`."""
    image, (x, y) = image.copy(), (image.width // 2, image.height // 2)
    if edit == "A patch brightened by 5 levels":
        image.paste(image.crop((x, y, x + 40, y + 40)).point(lambda level: level + 5), (x, y))
    elif edit == "A cloned patch":
        image.paste(image.crop((x - 30, y, x - 14, y + 16)), (x, y))
    elif edit == "A watermark at 10 % opacity":
        mask = Image.new("L", image.size)
        ImageDraw.Draw(mask).text((40, y), "(c) Ana 2020", 25, font_size=20)
        image.paste("white", mask=mask)
    elif edit == "Denoised":
        image = Image.fromarray(cv2.bilateralFilter(np.asarray(image), 5, 10, 3))
    return image


def count_removals():
    """Count the plain and faintly edited copies of 40 photos that a default and a lossy plan remove."""
    rng, directory = random.Random(2), create_work_directory("cleaning")
    edits = [
        "None",
        "A patch brightened by 5 levels",
        "A cloned patch",
        "A watermark at 10 % opacity",
        "Denoised",
    ]
    sources = [rng.sample(sorted((DATA / name).rglob("*.jpg")), 20) for name in ("wang", "ukbench320")]
    for photo_index, source in enumerate(itertools.chain(*sources)):
        image = Image.open(shutil.copyfile(source, directory / f"{photo_index}.jpg")).convert("RGB")
        for edit in edits:
            scale = rng.choice([1, rng.uniform(0.4, 0.8), rng.uniform(0.4, 0.8)])
            copy = ImageOps.scale(edit_image(image, edit), scale, rng.choice(RESAMPLING_FILTERS))
            (directory / edit).mkdir(exist_ok=True)
            copy.save(directory / edit / f"{photo_index}.jpg", quality=rng.randint(45, 85))
    with Index(clear_work_path("cleaning-index")) as index:
        plans = [index.plan_clean(directory, lossy=lossy) for lossy in (False, True)]
    for edit in edits:
        yield (
            edit,
            *(str(sum(removal.path.parent.name == edit for removal in plan.removals)) for plan in plans),
        )


def measure_comparison(kept, copy):
    """Return the bytes per pixel by which one comparison raises this process's peak memory. Linux only."""
    import lookalike.duplicates.forensics.lossy_comparison  # noqa: F401

    def read_kilobytes(field):
        return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    before, task = read_kilobytes("VmRSS"), comparison.Task(kept, copy, lossy=True)
    (result,) = comparison._compare_batch([task])
    return result.status, f"{1024 * (read_kilobytes('VmHWM') - before) / task.pixel_count:.1f}"


def measure_memory():
    """Compare a 24-megapixel photo with copies of it, each in a new process."""
    directory = create_work_directory("cleaning")
    image = Image.open(DATA / "camera/Sony_A6400_DSC00007.jpg")
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for name, suffix, options in [
        ("JPEG", "jpg", {"quality": 92}),
        ("JPEG with a profile", "jpg", {"quality": 92, "icc_profile": profile}),
        ("PNG", "png", {"compress_level": 1}),
    ]:
        image.save(directory / f"{name}, kept.{suffix}", **options)
        kept = Image.open(directory / f"{name}, kept.{suffix}")
        image.save(
            directory / f"{name}, equal samples.{suffix}", **options | LOSSLESS_REENCODING_OPTIONS[suffix]
        )
        kept.reduce(2).save(directory / f"{name}, halved.{suffix}", **options)
        if suffix == "jpg":
            kept.save(directory / f"{name}, recompressed.{suffix}", **options | {"quality": 70})
    with Index(clear_work_path("cleaning-index")) as index:
        index.add(directory, "fingerprint")
        entries = {path.stem: index.get_entry(path) for path in sorted(directory.iterdir())}
    for name, copy in entries.items():
        if copy is not (kept := entries[f"{name.partition(',')[0]}, kept"]):
            with ProcessPoolExecutor(1) as pool:
                yield name, *pool.submit(measure_comparison, kept, copy).result()


if __name__ == "__main__":
    sections = sys.argv[1:] or ["time", "removals", "memory"]
    if "time" in sections:
        runs = (
            time_identical_copies(*size, by_command)
            for size in ((10, 1), (500, 4))
            for by_command in (False, True)
        )
        print_table(itertools.chain(*runs, time_lossy_plan()))
    if "removals" in sections:
        print_table(count_removals(), ("Edit", "Removed by default", "Removed with --lossy"))
    if "memory" in sections:
        print_table(measure_memory(), ("Copy", "Result", "Bytes per pixel"))
