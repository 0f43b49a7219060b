"""Sizes, regions, orientations and source types."""

import io
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support import get_shared_path, make_photo

from lookalike import UsageError
from lookalike.images.metadata import Tags
from lookalike.images.picture import ImageInfo, Picture
from lookalike.images.thumbnails import encode_jpeg_thumbnail

DIMENSIONS = st.integers(1, 90)


def create_noise(width, height):
    return np.random.default_rng(width * height).integers(0, 256, (height, width, 3), np.uint8)


def create_exif(orientation=1, taken=None):
    exif = Image.Exif()
    exif[274] = orientation
    if taken:
        exif[34665] = {36867: taken}
    return exif


def test_reduced_pixel_is_the_mean_of_what_it_covers():
    # Three pixels to two: (0 + 90/2) / 1.5 and (90/2 + 240) / 1.5.
    assert Picture(np.array([[0, 90, 240]], np.uint8)).pixels(2)[0, :, 0].tolist() == [30, 190]


@given(DIMENSIONS, DIMENSIONS, st.integers(12, 100))
def test_reduction_agrees_with_opencv(width, height, size):
    array = create_noise(width, height)
    pixels = Picture(array).pixels(size)
    assert max(pixels.shape[:2]) == min(size, max(width, height))
    assert pixels.flags.c_contiguous and pixels.flags.writeable and pixels.dtype == np.uint8
    expected = cv2.resize(array, pixels.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert np.abs(pixels.astype(int) - expected).max() <= 2


@given(DIMENSIONS, DIMENSIONS, st.integers(12, 100), st.integers(0, 3), st.booleans())
def test_reduction_commutes_exactly_with_rotations_and_flips(width, height, size, rotation_count, mirror):
    def transform(array):
        return np.rot90(array[:, ::-1] if mirror else array, rotation_count)

    array = create_noise(width, height)
    assert np.array_equal(Picture(transform(array)).pixels(size), transform(Picture(array).pixels(size)))


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1), (7, 3000), (300, 200)])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_constant_color_is_preserved_at_extreme_aspect_ratios(encode_image, size, format):
    picture = Picture(encode_image(Image.new("RGB", size, (200, 100, 50)), format))
    assert picture.pixels(64, square=True).shape == (64, 64, 3)
    for pixels in (picture.pixels(192), picture.pixels(1), picture.pixels(64, square=True)):
        assert pixels.size and np.abs(pixels - np.array([200, 100, 50])).max() <= 3


@pytest.mark.parametrize("size", [(384, 256), (401, 263), (1003, 757), (2500, 1667)])
def test_jpeg_at_reduced_scale_matches_a_full_decode(encode_image, mean_difference, size):
    data = encode_image(make_photo(1, size), "JPEG", quality=90)
    pixels = Picture(data).pixels(192)
    full = np.asarray(Image.open(io.BytesIO(data)))
    assert mean_difference(pixels, cv2.resize(full, pixels.shape[1::-1], interpolation=cv2.INTER_AREA)) < 1.5


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_pixels_do_not_depend_on_earlier_calls(encode_image, format):
    data = encode_image(make_photo(2, (900, 600)).convert("RGB" if format == "JPEG" else "RGBA"), format)
    sizes = [(900, False), (192, False), (32, True), (64, False)]
    picture = Picture(data)
    for size in sizes + sizes[::-1]:
        assert np.array_equal(picture.pixels(*size), Picture(data).pixels(*size))
    assert picture.pixels(192) is picture.pixels(192)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_every_orientation_is_applied_once(encode_image, mean_difference, format, orientation):
    stored = make_photo(3, (16, 12)).resize((128, 96))
    stored.info["exif"] = create_exif(orientation).tobytes()
    expected = ImageOps.exif_transpose(stored)
    data = encode_image(stored, format, exif=stored.info["exif"])
    for source in (data, Image.open(io.BytesIO(data)), stored):
        picture = Picture(source)
        assert (picture.facts.width, picture.facts.height) == expected.size
        assert mean_difference(picture.pixels(128), expected) < 8
    assert (
        mean_difference(Picture(data, region=(10, 20, 50, 30)).pixels(128), expected.crop((10, 20, 60, 50)))
        < 10
    )


def test_real_photos_match_in_all_eight_orientations(mean_difference):
    pictures = [Picture(path) for path in sorted(get_shared_path("data/formats/orientation").iterdir())]
    assert len(pictures) == 8
    for picture in pictures:
        assert (picture.facts.width, picture.facts.height) == (1800, 1200)
        assert mean_difference(picture.pixels(192), pictures[0].pixels(192)) < 2


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_capture_time_is_read_from_exif(encode_image, format):
    data = encode_image(
        make_photo(1, (64, 48)), format, exif=create_exif(taken="2021:06:30 14:05:09").tobytes()
    )
    assert Picture(data).facts == ImageInfo(format, 64, 48, "2021-06-30T14:05:09", 1)


@pytest.mark.parametrize(
    ("text", "taken"),
    [
        ("2021-06-30T14:05:09+02:00", "2021-06-30T14:05:09"),
        ("2021:06:30", "2021-06-30T00:00:00"),
        ("2021: 6: 3  4: 5: 9", "2021-06-03T04:05:09"),
        ("0000:00:00 00:00:00", None),
        ("    :  :     :  :  ", None),
        ("2021:02:30 14:05:09", None),
    ],
)
def test_exif_timestamp_variants(encode_image, text, taken):
    assert (
        Picture(encode_image(make_photo(1, (16, 16)), "JPEG", exif=create_exif(taken=text))).facts.taken
        == taken
    )


def test_camera_metadata_agrees_with_pillow():
    for path in get_shared_path("data/camera").iterdir():
        with Image.open(path) as image:
            exif = image.getexif()
            size = image.size[::-1] if exif.get(274, 1) > 4 else image.size
            taken = exif.get_ifd(34665)[36867][:19].replace(":", "-", 2).replace(" ", "T")
        assert Picture(path).facts == ImageInfo("JPEG", *size, taken, 1)


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), max_size=6), st.integers(0, 120))
def test_corrupt_exif_never_raises(changes, length):
    exif = bytearray(create_exif(6, "2021:06:30 14:05:09").tobytes())
    for offset, value in changes:
        exif[offset % len(exif)] = value
    tags = Tags(bytes(exif[:length]))
    assert 1 <= tags.get_orientation() <= 8
    assert len(tags.get_capture_time() or "2021-06-30T14:05:09") == 19
    assert len(list(tags.iter_directories())) < 120


def test_small_region_of_a_large_jpeg_keeps_its_detail(encode_image, mean_difference):
    data = encode_image(make_photo(4, (2400, 1600)), "JPEG", quality=95)
    picture = Picture(data, region=(1001, 703, 150, 100))
    assert (
        mean_difference(picture.pixels(192), Image.open(io.BytesIO(data)).crop((1001, 703, 1151, 803))) < 0.1
    )
    assert picture.facts.width == 2400


def test_region_is_clipped_to_the_image():
    array = create_noise(40, 30)
    assert np.array_equal(Picture(array, region=(30, -5, 50, 15)).pixels(99), array[:10, 30:])


@pytest.mark.parametrize(
    "region", [(40, 0, 5, 5), (0, 0, 0, 5), (-9, 0, 9, 5), (0, 0, 5), (0.1, 0.1, 0.5, 0.5)]
)
def test_invalid_region_is_rejected(region):
    with pytest.raises(UsageError, match="region"):
        Picture(create_noise(40, 30), region=region)


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a,
        lambda a: np.asfortranarray(a),
        lambda a: a / 255,
        lambda a: (a / 255).astype(np.float16),
        lambda a: a.astype(np.float32),
        lambda a: a.astype(np.int64),
        lambda a: a.astype(">u2") * 257,
        lambda a: a.astype(np.uint16) * 4095.0 // 255 / 4095,
        lambda a: np.dstack([a, np.full(a.shape[:2], 255, np.uint8)]),
        lambda a: np.dstack([a / 255, np.ones(a.shape[:2])]),
    ],
)
def test_arrays_of_every_dtype_give_equal_pixels_and_are_not_modified(convert):
    expected = create_noise(40, 30)
    array = convert(expected.copy())
    before = array.copy()
    pixels = Picture(array).pixels(99)
    assert np.array_equal(pixels, expected)
    assert np.array_equal(array, before) and not np.shares_memory(pixels, array)


def test_gray_boolean_nan_and_signed_arrays():
    assert Picture(np.array([[True, False]])).pixels(9).tolist() == [[[255] * 3, [0] * 3]]
    assert Picture(np.array([[[7], [9]]], np.uint8)).pixels(9).tolist() == [[[7] * 3, [9] * 3]]
    assert Picture(np.array([[np.nan, 0.2, 1.0]])).pixels(9)[0, :, 0].tolist() == [0, 51, 255]
    assert Picture(np.array([[-1, 0, 1.0]])).pixels(9)[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.parametrize("source", [np.zeros(5), np.zeros((3, 9, 9)), np.zeros((0, 9)), np.array([["a"]]), 7])
def test_invalid_source_raises_usage_error(source):
    with pytest.raises(UsageError):
        Picture(source)


@pytest.mark.parametrize("mode", [mode for mode in Image.MODES if mode != "I;16N"])
def test_pil_images_of_every_mode_work_and_are_not_changed(mode):
    image = Image.frombytes(mode, (30, 20), create_noise(30, 30).tobytes())
    before = image.tobytes()
    assert Picture(image).pixels(15).shape == (10, 15, 3)
    assert (image.mode, image.size, image.tobytes()) == (mode, (30, 20), before)


def test_pil_animation_gives_its_current_frame_even_when_closed(tmp_path, mean_difference):
    make_photo(1).save(tmp_path / "a.gif", save_all=True, append_images=[make_photo(2), make_photo(3)])
    with Image.open(tmp_path / "a.gif") as image:
        image.seek(1)
        image.load()
    assert mean_difference(Picture(image).pixels(240), make_photo(2)) < 9


def test_thumbnail_is_upright_and_has_no_metadata(encode_image, mean_difference):
    stored = make_photo(5, (400, 200))
    decoded = Image.open(
        io.BytesIO(
            encode_jpeg_thumbnail(
                encode_image(stored, "JPEG", exif=create_exif(6, "2021:06:30 14:05:09")), 100
            )
        )
    )
    assert (decoded.format, decoded.size, dict(decoded.getexif())) == ("JPEG", (50, 100), {})
    assert mean_difference(decoded, stored.rotate(-90, expand=True).reduce(4)) < 10


def test_baseline_jpeg_imports_no_heavy_library(tmp_path):
    make_photo(1, (384, 256)).save(tmp_path / "a.jpg")
    script = (
        "import sys; from lookalike.images.picture import Picture; Picture(sys.argv[1]).pixels(192);"
        "print(*{'PIL', 'cv2', 'numba', 'rawpy', 'pillow_heif'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.jpg"]).strip() == b""
