"""Which file of a group is kept, and which files are separate exposures."""

import os

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from support import get_shared_path, make_photo
from synthetic import decode_image, encode_image, open_bytes

from lookalike import UsageError
from lookalike.duplicates.exposures import are_separate_exposures
from lookalike.duplicates.file_names import is_copy_name, score_name
from lookalike.duplicates.forensics.integrity import compare_integrity
from lookalike.images.picture import Picture
from lookalike.matching.verification_result import VerificationResult

pillow_heif.register_heif_opener()
SCENE = make_photo(7, (480, 320))
KODAK_RAW = "data/formats/raw/Kodak_DC50_DC0008L.kdc"


def make_exif(time="10:20:30", fraction=None, maker_note=None):
    exif = Image.Exif()
    tags = {36867: f"2021:06:05 {time}", 37521: fraction, 37500: maker_note}
    exif[34665] = {tag: value for tag, value in tags.items() if value}
    return exif.tobytes()


def flip_bit(data, offset):
    return data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :]


def blur_patch(image):
    box = (160, 160, 220, 176)
    (image := image.copy()).paste(image.crop(box).filter(ImageFilter.GaussianBlur(4)), box)
    return image


def add_caption(image):
    font = ImageFont.load_default(24)
    ImageDraw.Draw(image).text((40, 260), "Summer 2021", "white", font, stroke_width=2, stroke_fill="black")
    return image


CAMERA_JPEG = encode_image(SCENE, quality=88, exif=make_exif())


@pytest.fixture
def find_groups(tmp_path, index):
    """Write `files` (name to bytes), the oldest first, and return their groups."""

    def find(files, **options):
        for number, (name, data) in enumerate(files.items()):
            (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            os.utime(path, (1e9 + number, 1e9 + number))
        return index.duplicates(tmp_path / "photos", **options)

    return find


def get_kept_names(groups):
    return [group.keep.entry.path.name for group in groups]


@pytest.mark.parametrize(
    ("edit", "options"),
    [
        (blur_patch, {"quality": 80}),
        (blur_patch, {"quality": 98}),
        (blur_patch, {"quality": 90, "exif": make_exif()}),
        (add_caption, {"quality": 95, "exif": make_exif()}),
        (lambda image: ImageEnhance.Brightness(image).enhance(1.2), {"quality": 100}),
        (lambda image: ImageOps.scale(blur_patch(image), 0.7), {"quality": 90, "exif": make_exif()}),
        (lambda image: ImageOps.scale(image, 1.5), {"quality": 95, "exif": make_exif()}),
        (lambda image: ImageOps.expand(image, 40, "white"), {"quality": 95, "exif": make_exif()}),
        (lambda image: image.crop((40, 30, 440, 300)), {"quality": 95, "exif": make_exif()}),
        (lambda image: ImageOps.scale(image, 0.5), {"quality": 98, "exif": make_exif()}),
    ],
    ids=[
        "patch",
        "finer patch",
        "patch with exif",
        "caption",
        "retoned",
        "small patch",
        "upscale",
        "border",
        "crop",
        "small",
    ],
)
def test_camera_original_beats_export(find_groups, edit, options):
    files = {
        "export.jpg": encode_image(edit(decode_image(CAMERA_JPEG)), **options),
        "camera.jpg": CAMERA_JPEG,
    }
    assert get_kept_names(find_groups(files)) == ["camera.jpg"]


def test_original_beats_blurred_patch_with_equal_tables_and_more_metadata(find_groups):
    image, box = decode_image(CAMERA_JPEG), (160, 160, 184, 184)
    image.paste(image.crop(box).filter(ImageFilter.GaussianBlur(1)), box)
    export = encode_image(image, quality=88, exif=make_exif(), xmp=b"<x:xmpmeta>editor</x:xmpmeta>")
    assert get_kept_names(find_groups({"export.jpg": export, "camera.jpg": CAMERA_JPEG})) == ["camera.jpg"]


def test_transparent_file_beats_its_flattened_copy(find_groups):
    mask = Image.new("L", SCENE.size)
    ImageDraw.Draw(mask).ellipse((40, 30, 440, 290), 255)
    files = {
        "flat.jpg": encode_image(Image.composite(SCENE, Image.new("RGB", SCENE.size), mask), quality=88),
        "cutout.webp": encode_image(Image.merge("RGBA", [*SCENE.split(), mask]), "WEBP", quality=90),
    }
    assert get_kept_names(find_groups(files)) == ["cutout.webp"]


def test_small_export_with_exif_loses_to_stripped_original(find_groups):
    small = encode_image(ImageOps.scale(SCENE, 0.5), quality=95, exif=make_exif())
    assert get_kept_names(find_groups({"a.jpg": small, "b.jpg": encode_image(SCENE, quality=90)})) == [
        "b.jpg"
    ]


def test_maker_note_identifies_original(find_groups):
    export = encode_image(ImageOps.mirror(SCENE), quality=98, exif=make_exif())
    original = encode_image(SCENE, quality=90, exif=make_exif(maker_note=b"private"))
    assert get_kept_names(find_groups({"a.jpg": export, "b.jpg": original})) == ["b.jpg"]


@pytest.mark.parametrize("metadata", [{}, {"exif": make_exif()}], ids=["bare", "exif"])
@pytest.mark.parametrize(
    ("source", "source_quality", "target", "target_quality"),
    [
        ("HEIF", 60, "JPEG", 97),
        ("HEIF", 60, "PNG", 100),
        ("WEBP", 85, "PNG", 100),
        ("WEBP", 85, "JPEG", 95),
        ("AVIF", 80, "BMP", 100),
        ("JPEG", 85, "PNG", 100),
        ("JPEG", 100, "PNG", 100),
        ("JPEG", 75, "WEBP", 95),
        ("JPEG", 92, "HEIF", 50),
        ("JPEG", 80, "HEIF", 90),
        ("JPEG", 95, "HEIF", 40),
        ("TIFF", None, "HEIF", 60),
        ("PNG", 100, "WEBP", 100),
        ("PNG", 100, "JPEG", 95),
    ],
)
def test_source_beats_conversion(find_groups, source, source_quality, target, target_quality, metadata):
    original = encode_image(
        SCENE, source, **({"quality": source_quality} if source_quality else {}), **metadata
    )
    converted = encode_image(decode_image(original), target, quality=target_quality, **metadata)
    assert get_kept_names(find_groups({f"a.{target}": converted, f"b.{source}": original})) == [f"b.{source}"]


@pytest.mark.parametrize("keep", ["best", "oldest"])
@pytest.mark.parametrize(("format", "offset"), [("JPEG", -3000), ("JPEG", -41), ("BMP", 5000)])
def test_backups_outvote_flipped_bit(find_groups, format, offset, keep):
    intact = encode_image(SCENE, format, quality=90)
    files = {f"a.{format}": flip_bit(intact, offset), f"b.{format}": intact, f"c.{format}": intact}
    assert get_kept_names(find_groups(files, keep=keep)) == [f"b.{format}"]


def test_failed_checksum_outweighs_backups(find_groups):
    intact = encode_image(SCENE, "PNG")
    corrupt = flip_bit(intact, -13)  # in the CRC of the last IDAT chunk
    (group,) = find_groups({"a.png": corrupt, "b.png": corrupt, "c.png": intact})
    assert (group.keep.entry.path.name, group.reason) == ("c.png", "undamaged")


def test_jpeg_scan_error_is_detected():
    corrupt = CAMERA_JPEG[:-100] + b"\xff\xd0" + CAMERA_JPEG[-98:]  # a restart marker in the coded data
    assert compare_integrity(open_bytes(CAMERA_JPEG), open_bytes(corrupt)) == 1
    assert compare_integrity(open_bytes(corrupt), open_bytes(CAMERA_JPEG)) == -1


def test_descriptive_name_beats_generated_name(find_groups):
    names = ["IMG_4411.jpg", "At the door - Kopie.jpg", "albums/At the door.jpg"]
    assert get_kept_names(find_groups(dict.fromkeys(names, CAMERA_JPEG))) == ["At the door.jpg"]


@pytest.mark.parametrize(
    "stem",
    [
        *("IMG_4411", "_DSC0042", "GOPR8508", "SAM_1234", "P1000123", "20240101_101010"),
        *("IMG-20240101-WA0001", "PXL_20240101_101010123.MP", "Screenshot 2024-01-01 at 10.10.10"),
        *("IMG_4411 - Kopie", "IMG_4411 copy 2"),
        *("3f2a9bce-abcd-4f1e-beef-0a1b2c3d4e5f", "GZk3xQwbMAAx7Yp", "FB_IMG_1700000000", "image (3)"),
    ],
)
def test_generated_names(stem):
    assert score_name(stem) == 0


@pytest.mark.parametrize(
    "stem", ["Anna", "wedding2019", "IMG_4411 Grandma", "2019-06 Köln", "结婚", "Свадьба"]
)
def test_descriptive_names(stem):
    assert score_name(stem) == 3


@pytest.mark.parametrize(
    ("typed", "generated"),
    [
        ("factuur", "Schermafbeelding 2024-01-05 om 10.11.12"),
        ("чек", "Снимок экрана 2024-01-05 в 10.11.12"),
        ("20200101_101010 Grandma", "20200101_101010"),
        ("XMAS2019", "GOPR2019"),
        ("cafe", "IMG_4411"),
        ("Jo", "image copy"),
        ("night portrait", "SAM_0123"),
    ],
)
def test_typed_name_scores_above_generated_name(typed, generated):
    assert score_name(typed) > score_name(generated)


@pytest.mark.parametrize(
    "stem",
    [
        "Kopie von IMG_4411",
        "IMG_4411 (another copy)",
        "IMG_4411 (restored 2)",
        "IMG_4411 (Ann's conflicted copy 2024-01-01)",
        "IMG_4411.sync-conflict-20240101-123456-ABCDEFG",
    ],
)
def test_phrase_that_marks_a_copy_is_not_descriptive(stem):
    assert is_copy_name(stem) and score_name(stem) == score_name("IMG_4411")


@given(st.text(), st.sampled_from([" copy", " - Copy", "_copy", " (2)", " - Kopie", " copie 2"]))
def test_copy_suffix_is_recognized_on_any_name(stem, suffix):
    assert is_copy_name(stem + suffix)


def test_preferred_format(find_groups, tmp_path, monkeypatch):
    files = {
        "a.png": encode_image(SCENE, "PNG"),
        "webp/b.jpg": encode_image(SCENE),
        "c.webp": encode_image(SCENE, "WEBP", quality=95),
    }
    for keep, expected in [("JPG", "b.jpg"), ("webp", "c.webp"), ("heic", "a.png")]:
        assert get_kept_names(find_groups(files, keep=keep)) == [expected]
    monkeypatch.chdir(tmp_path / "photos")  # an existing directory takes precedence over a format
    assert [get_kept_names(find_groups({}, keep=keep)) for keep in ("webp", ".webp")] == [
        ["b.jpg"],
        ["c.webp"],
    ]
    with pytest.raises(UsageError, match="keep='mp3' is neither"):
        find_groups({}, keep="mp3")


def test_gain_counts_only_true_copies(find_groups):
    gray, small = encode_image(SCENE.convert("L")), encode_image(ImageOps.scale(SCENE, 0.5))
    assert [group.gain for group in find_groups({"a.jpg": CAMERA_JPEG, "b.jpg": gray})] == [0]
    assert [group.gain for group in find_groups({"c.jpg": gray, "d.jpg": small})] == [len(gray) + len(small)]


@pytest.mark.parametrize(
    ("edit", "time"),
    [
        (lambda image: ImageOps.scale(image, 0.6), "12:20:30"),
        (lambda image: ImageOps.scale(image, 0.6), "10:23:47"),
        (lambda image: image, "10:23:47"),
        (lambda image: image.crop((40, 30, 440, 300)), "04:50:30"),
    ],
    ids=["time zone", "clock", "recompressed", "cropped"],
)
def test_copy_with_corrected_time_is_found(find_groups, edit, time):
    copy = encode_image(edit(decode_image(CAMERA_JPEG)), quality=70, exif=make_exif(time))
    assert get_kept_names(find_groups({"a.jpg": copy, "b.jpg": CAMERA_JPEG})) == ["b.jpg"]


def test_equal_pixels_are_copies_at_any_time_offset(find_groups):
    shifted = encode_image(SCENE, quality=88, exif=make_exif("10:20:31"))
    assert [group.kind for group in find_groups({"a.jpg": CAMERA_JPEG, "b.jpg": shifted})] == ["same"]


@pytest.mark.parametrize(
    ("scale", "time", "fraction"),
    [(1, "10:20:30", "35"), (0.5, "10:20:31", "10"), (0.5, "11:20:30", "35"), (1, "11:20:30", "10")],
    ids=["burst", "reduced burst", "other fraction", "time-lapse"],
)
def test_separate_exposures_of_still_scene_are_not_copies(find_groups, scale, time, fraction):
    noise = np.random.default_rng(0).normal(0, 1, (2, 320, 480, 1))
    first, second = (Image.fromarray((np.asarray(SCENE) + n).clip(0, 255).astype(np.uint8)) for n in noise)
    files = {
        "a.jpg": encode_image(first, quality=90, exif=make_exif(fraction="10")),
        "b.jpg": encode_image(ImageOps.scale(second, scale), quality=90, exif=make_exif(time, fraction)),
    }
    assert find_groups(files) == []


def test_raw_file_and_developed_image_are_not_copies(find_groups):
    raw = get_shared_path(KODAK_RAW).read_bytes()
    developed = encode_image(Image.fromarray(Picture(raw).pixels(4000)), quality=92)
    assert find_groups({"raw/a.kdc": raw, "jpeg/b.jpg": developed}) == []


def test_raw_files_are_copies_only_with_equal_sensor_data():
    raw = get_shared_path(KODAK_RAW).read_bytes()
    assert not are_separate_exposures(open_bytes(raw), open_bytes(raw + bytes(4)), VerificationResult())
    assert are_separate_exposures(
        open_bytes(raw), open_bytes(flip_bit(raw, len(raw) // 2)), VerificationResult()
    )
