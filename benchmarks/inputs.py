"""Collections that are generated from the shared photos. Those that nothing modifies are cached in `WORK`."""

import functools
import io
import os
import random
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor

import pillow_heif
from common import CORE_COUNT, DATA, SHARED, WORK, clear_work_path, create_work_directory, run_process
from PIL import Image, ImageOps

QUERY_PATH = DATA / "wang/beach/100.jpg"
COPIES_TOOL = SHARED / "tools" / "copies.py"
CROPS_PER_DIRECTORY = 1000
CROPS_PER_SOURCE = 10


def get_cached_directory(name, write_files):
    """Return the directory `name` in `WORK`. If it is missing, `write_files(directory)` fills it."""
    if not (WORK / name).exists():
        write_files(temporary_directory := create_work_directory(f"{name}-{os.getpid()}"))
        temporary_directory.rename(WORK / name)
    return WORK / name


def get_crop_path(directory, crop_index):
    batch_index, file_index = divmod(crop_index, CROPS_PER_DIRECTORY)
    return directory / f"{batch_index // 100:02}" / f"{batch_index:04}" / f"{file_index:03}.jpg"


def _write_crop_batch(directory, size, batch_index):
    rng, first_index = random.Random(batch_index), batch_index * CROPS_PER_DIRECTORY
    source_paths = sorted((DATA / "wang").rglob("*.jpg")) + sorted((DATA / "ukbench320").rglob("*.jpg"))
    get_crop_path(directory, first_index).parent.mkdir(parents=True)
    for crop_index in range(first_index, first_index + CROPS_PER_DIRECTORY):
        if crop_index % CROPS_PER_SOURCE == 0:
            source = Image.open(rng.choice(source_paths)).convert("RGB")
        fraction = rng.uniform(0.3, 0.9)
        width, height = source.width * fraction, source.height * fraction
        x, y = rng.uniform(0, source.width - width), rng.uniform(0, source.height - height)
        oriented_size = size if width >= height else size[::-1]
        crop = source.resize(oriented_size, Image.Resampling.BILINEAR, (x, y, x + width, y + height))
        if rng.random() < 0.5:
            crop = ImageOps.mirror(crop)
        crop.save(get_crop_path(directory, crop_index), quality=rng.randint(75, 92))


def get_crops(count, size=(120, 80)):
    """Return a directory of `count` distinct crops, laid out as in `get_crop_path`."""

    def write_files(directory):
        write_batch = functools.partial(_write_crop_batch, directory, size)
        with ProcessPoolExecutor(CORE_COUNT) as pool:
            list(pool.map(write_batch, range(count // CROPS_PER_DIRECTORY)))

    return get_cached_directory(f"crops-{count}-{size[0]}", write_files)


def get_small_photos():
    """Return a directory of 10,000 JPEGs of 384 × 256 pixels."""
    return get_crops(10_000, (384, 256))


def get_camera_photos(count):
    """Return a directory of `count` camera JPEGs, which repeat but have distinct content hashes."""
    return get_cached_directory(
        f"camera-{count}", lambda directory: write_unique_files(directory, read_samples("camera/*"), count)
    )


def get_edited_set(seed):
    """Return a directory with `images`, of which 100 have a copy for each of 12 edits, and `truth.json`."""
    arguments = DATA / "wang", DATA / "ukbench320", "--seed", seed
    return get_cached_directory(
        f"edited-{seed}",
        lambda directory: run_process(sys.executable, COPIES_TOOL, "make", directory, *arguments),
    )


def create_identical_copies(photo_count, copy_count):
    """Write `copy_count` identical copies of each photo. Return the directory and the (kept, copy) paths."""
    directory, pairs = clear_work_path("identical-copies"), []
    (directory / "kept").mkdir(parents=True)
    for photo_index, source in enumerate(sorted((DATA / "corel10800").rglob("*.jpg"))[::10][:photo_count]):
        kept_path = shutil.copy2(source, directory / "kept" / f"{photo_index}.jpg")
        for copy_index in range(copy_count):
            (copy_directory := directory / f"copy-{copy_index}").mkdir(exist_ok=True)
            pairs.append((kept_path, shutil.copy(source, copy_directory / f"{photo_index}.jpg")))
    return directory, pairs


def write_unique_files(directory, contents, count, suffix="jpg", first_index=0):
    """Cycle through `contents`, appending a box that gives each file its own hash. Return the paths."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for file_index in range(first_index, first_index + count):
        paths.append(directory / f"{file_index}.{suffix}")
        box = (16).to_bytes(4) + b"free" + file_index.to_bytes(8)
        paths[-1].write_bytes(contents[file_index % len(contents)] + box)
    return paths


def read_samples(pattern):
    return [path.read_bytes() for path in sorted(DATA.glob(pattern))]


def convert_sample(format, reduction, mode="RGB", **options):
    """Encode a 12-megapixel photo, reduced by the factor `reduction`. Return a list of the one file."""
    pillow_heif.register_heif_opener()
    image = Image.open(DATA / "camera" / "Apple_iPhone_13_Pro_IMG_8566.jpg")
    image.reduce(reduction).convert(mode).save(file := io.BytesIO(), format, **options)
    return [file.getvalue()]


def encode_phone_heic():
    """Encode with tiles and a thumbnail, as a phone does."""
    return convert_sample("HEIF", 1, thumbnails=[320], tile_size=512, enc_params={"preset": "ultrafast"})
