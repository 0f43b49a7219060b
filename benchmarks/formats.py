"""The indexing rate of each format, beside the rate of decoding alone. Both use two workers.

Also the peak memory of all processes while indexing, and the time for a thumbnail of 512 pixels.

python benchmarks/formats.py [WORD]    # only the formats whose label contains WORD
"""

import shutil
import sys
from collections.abc import Callable
from typing import NamedTuple

import loky
import pillow_heif
import rawpy
from common import (
    COMMAND,
    CORE_COUNT,
    clear_work_path,
    measure_seconds,
    print_table,
    profile_process,
    time_process,
)
from inputs import convert_sample, encode_phone_heic, read_samples, write_unique_files
from PIL import AvifImagePlugin, Image

from lookalike.images.thumbnails import encode_jpeg_thumbnail


def decode_with_pillow(path):
    AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    with Image.open(path) as image:
        if image.format in ("JPEG", "MPO"):
            image.draft("RGB", (192, 192))
        image.load()


def decode_with_libheif(path):
    pillow_heif.options.DECODE_THREADS = 1
    len(pillow_heif.open_heif(path).data)


def decode_with_libraw(path):
    with rawpy.imread(str(path)) as raw:
        raw.postprocess(half_size=True, use_camera_wb=True)


class FormatCase(NamedTuple):
    label: str
    suffix: str
    file_count: int
    load_contents: Callable[[], list[bytes]]
    decode: Callable[..., None] = decode_with_pillow  # the baseline


FORMAT_CASES = [
    FormatCase("JPEG, 384×256", "jpg", 10_000, lambda: read_samples("wang/*/*")),
    FormatCase("JPEG, camera, 10 to 24 MP", "jpg", 384, lambda: read_samples("camera/*")),
    FormatCase("PNG, 128×128", "png", 8_640, lambda: read_samples("vistex54/*/*")),
    FormatCase("PNG, 3 MP with alpha", "png", 120, lambda: convert_sample("PNG", 2, "RGBA")),
    FormatCase("TIFF, 12 MP, uncompressed", "tif", 80, lambda: convert_sample("TIFF", 1)),
    FormatCase("HEIC, 12 MP with a thumbnail", "heic", 600, encode_phone_heic, decode_with_libheif),
    FormatCase(
        "HEIC, 12 MP without", "heic", 32, lambda: read_samples("formats/heic/IMG*"), decode_with_libheif
    ),
    FormatCase("AVIF, 1 MP", "avif", 400, lambda: read_samples("formats/avif/*")),
    FormatCase(
        "RAW, 2 MP with no preview", "dng", 200, lambda: read_samples("formats/raw/*.dng"), decode_with_libraw
    ),
]


def measure_format(case):
    """Start-up is excluded by subtracting the time for a subset, an eighth of the files."""
    directory, contents = clear_work_path("formats"), case.load_contents()
    subset_count = case.file_count // 8
    rest_count = case.file_count - subset_count
    paths = write_unique_files(directory / "subset", contents, subset_count, case.suffix)
    paths += write_unique_files(directory / "rest", contents, rest_count, case.suffix, subset_count)

    def build_command(images):
        return (
            *COMMAND,
            "index",
            images,
            "--method",
            "markov",
            "--index",
            clear_work_path("index"),
            "--jobs",
            CORE_COUNT,
        )

    _, megabytes = profile_process(*build_command(directory / "subset"))
    rest_seconds = time_process(*build_command(directory)) - time_process(
        *build_command(directory / "subset")
    )
    rate = rest_count / rest_seconds
    baseline_paths = paths[: 32 if case.decode is decode_with_libheif else case.file_count // 2]
    with loky.ProcessPoolExecutor(CORE_COUNT, env={"OMP_NUM_THREADS": "1"}) as pool:
        list(pool.map(case.decode, paths[: 8 * CORE_COUNT]))
        baseline_rate = len(baseline_paths) / measure_seconds(
            lambda: list(pool.map(case.decode, baseline_paths, chunksize=max(1, len(baseline_paths) // 64)))
        )
    thumbnail_paths = iter(paths)
    thumbnail_seconds = measure_seconds(lambda: encode_jpeg_thumbnail(next(thumbnail_paths), 512), 13)
    shutil.rmtree(directory)
    return (
        case.label,
        f"{rate:,.0f}",
        f"{baseline_rate:,.0f}",
        f"{megabytes:.0f} MB",
        f"{thumbnail_seconds * 1e3:.1f} ms",
    )


if __name__ == "__main__":
    label_filter = sys.argv[1] if sys.argv[1:] else ""
    print_table(
        (measure_format(case) for case in FORMAT_CASES if label_filter in case.label),
        ("Files", "Indexed a second", "Decoded a second", "Memory", "A thumbnail"),
    )
