"""`dupes --near-duplicates` on generated bursts: how many are grouped whole, and keep their sharp frame.

A burst has 3 to 8 frames of one photo, each shifted, tilted and zoomed a little, with its own gain and noise.
All frames but one are defocused or blurred by motion, and a subject moves in a third of the bursts. Half of
the bursts have capture times. Time-lapses, pans and unrelated photos share the directory.
"""

import argparse
import itertools
import json
import time
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
from common import COMMAND, DATA, clear_work_path, print_table, run_process
from inputs import get_cached_directory
from PIL import Image

START_TIME = datetime(2024, 1, 1)
SEQUENCE_LENGTH = 40


def render_frame(photo, rng, shift=(0, 0), degrees=0, zoom=1, gain=1, blur_kernel=None):
    """Return a view of 80 % of the width and height of `photo`. `shift` is in fractions of the view."""
    size = np.array(photo.shape[1::-1])
    view_size = size * 4 // 5
    matrix = cv2.getRotationMatrix2D((size / 2).tolist(), degrees, zoom)
    matrix[:, 2] += view_size * np.array(shift) - (size - view_size) / 2
    flags = cv2.INTER_CUBIC
    frame = cv2.warpAffine(photo, matrix, view_size.tolist(), None, flags, cv2.BORDER_REFLECT)
    if blur_kernel is not None:
        frame = cv2.filter2D(frame, -1, blur_kernel / blur_kernel.sum())
    noise = rng.standard_normal(frame.shape, np.float32) * rng.uniform(2, 4)
    return (frame * np.float32(gain) + noise).clip(0, 255).astype(np.uint8)


def make_blur_kernel(rng):
    if rng.random() < 0.5:
        taps = cv2.getGaussianKernel(15, rng.uniform(0.7, 2.5))
        return taps @ taps.T
    angle = rng.uniform(0, np.pi)
    offset = np.rint(rng.uniform(1.5, 6) * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    return cv2.line(np.zeros((15, 15), np.float32), (7 - offset).tolist(), (7 + offset).tolist(), (1,))


def save_frame(path, pixels, seconds):
    exif = Image.Exif()
    if seconds is not None:
        exif.get_ifd(34665)[36867] = f"{START_TIME + timedelta(seconds=int(seconds)):%Y:%m:%d %H:%M:%S}"
    Image.fromarray(pixels).save(path, quality=88, exif=exif)


def write_burst(directory, name, photo, start_time, rng):
    """The sharp frame is `NAME-sharp.jpg`."""
    frame_count, has_subject = rng.integers(3, 9), rng.random() < 1 / 3
    sharp_index, side = rng.integers(frame_count), min(photo.shape[:2]) // 5
    for index in range(frame_count):
        scene, x = photo.copy(), side + index * side // 4
        if has_subject:
            scene[2 * side : 4 * side, x : x + side] = photo[: 2 * side, :side][::-1]
        motion = rng.uniform(-0.04, 0.04, 2), rng.uniform(-2, 2), rng.uniform(0.97, 1.03)
        blur_kernel = None if index == sharp_index else make_blur_kernel(rng)
        frame = render_frame(scene, rng, *motion, rng.uniform(0.92, 1.08), blur_kernel)
        path = directory / f"{name}-{'sharp' if index == sharp_index else index}.jpg"
        save_frame(path, frame, start_time and start_time + index * 0.4)


def write_sequences(directory, photos, rng):
    """Write time-lapses and slow pans, with and without capture times."""
    for photo, interval in zip(photos, (None, 2, 60), strict=False):
        for index in range(SEQUENCE_LENGTH):
            frame = render_frame(photo, rng, gain=1 - index / 100)
            save_frame(directory / f"lapse{interval}-{index}.jpg", frame, interval and index * interval)
    for photo, interval in zip(photos[3:], (None, 0.25), strict=False):
        panorama = cv2.resize(photo, (900, 300), interpolation=cv2.INTER_CUBIC)
        for index in range(SEQUENCE_LENGTH):
            frame = render_frame(panorama[:, 10 * index : 10 * index + 400], rng)
            save_frame(directory / f"pan{interval}-{index}.jpg", frame, interval and index * interval)


def write_collection(directory, burst_count, seed):
    rng = np.random.default_rng(seed)
    paths = sorted((DATA / "wang").rglob("*.jpg")) + sorted((DATA / "ukbench320").rglob("*.jpg"))[::4]
    photos = (np.asarray(Image.open(paths[index]).convert("RGB")) for index in rng.permutation(len(paths)))
    write_sequences(directory, list(itertools.islice(photos, 5)), rng)
    for index, photo in enumerate(itertools.islice(photos, burst_count)):
        write_burst(directory, f"burst{index}", photo, 3600 * index if index % 2 else None, rng)
    for index, photo in enumerate(itertools.islice(photos, 2 * burst_count)):
        save_frame(directory / f"single{index}-0.jpg", photo, 3 * index if index % 2 else None)


def get_source(path):
    return Path(path).name.partition("-")[0]


def score_groups(directory, groups, copy_groups):
    """Return the rows of the table, given the JSON of `dupes` with and without `--near-duplicates`."""
    bursts = {}
    for path in directory.glob("burst*"):
        bursts.setdefault(get_source(path), set()).add(path.name)
    names = [{Path(file["path"]).name for file in group["files"]} for group in groups]
    kept_count = sum(group["keep"].endswith("-sharp.jpg") for group in groups)

    def get_max_size(prefix):
        return max((len(each) for each in names if min(each).startswith(prefix)), default=0)

    return [
        ("Bursts grouped whole", f"{sum(each in names for each in bursts.values()) / len(bursts):.1%}"),
        ("Sharp frame kept", f"{kept_count / len(bursts):.1%}"),
        ("Groups with different scenes", str(sum(len(set(map(get_source, each))) > 1 for each in names))),
        (f"Largest group in a time-lapse of {SEQUENCE_LENGTH}", str(get_max_size("lapse"))),
        (f"Largest group in a pan of {SEQUENCE_LENGTH}", str(get_max_size("pan"))),
        ("Groups without the option", str(len(copy_groups))),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bursts", type=int, default=100)
    parser.add_argument("--seed", type=int, default=505)
    arguments = parser.parse_args()
    directory = get_cached_directory(
        f"bursts-{arguments.bursts}-{arguments.seed}",
        lambda directory: write_collection(directory, arguments.bursts, arguments.seed),
    )
    command = [*COMMAND, "dupes", directory, "--index", clear_work_path("bursts-index"), "--json"]
    start = time.perf_counter()
    groups = json.loads(run_process(*command, "--near-duplicates"))
    duration = f"Seconds for {len(list(directory.iterdir())):,} files", f"{time.perf_counter() - start:.1f}"
    rows = score_groups(directory, groups, json.loads(run_process(*command)))
    print_table([*rows, duration], ("Measure", "Result"))
