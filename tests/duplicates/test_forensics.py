"""Files that are no lossy copies: the source of a re-save or an upscale, a faint edit, another digit."""

import os

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from support import make_photo
from synthetic import decode_image, encode_image, make_screenshot, open_bytes

from lookalike.duplicates.forensics.double_compression import classify_double_compression
from lookalike.duplicates.forensics.upscaling import classify_larger_image
from lookalike.duplicates.search_hits import verify_pair

SCENE = make_photo(3, (480, 320))
LANCZOS = Image.Resampling.LANCZOS


def verify_bytes(*files):
    return verify_pair(*map(open_bytes, files))


def sharpen_image(image, radius=1, percent=80):
    return image.filter(ImageFilter.UnsharpMask(radius, percent, 0))


@pytest.fixture
def run_clean(tmp_path, index):
    """Write `files`, the oldest first. Return the kept name, and the names that lossy=True removes."""

    def run(**files):
        (directory := tmp_path / "photos").mkdir()
        for age, (name, data) in enumerate(files.items()):
            (path := directory / f"{name}.{open_bytes(data).info.format}").write_bytes(data)
            os.utime(path, (1e9 + age, 1e9 + age))
        (group,) = index.duplicates(directory)
        return group.keep.entry.path.stem, {
            file.path.stem for file in index.plan_clean(directory, lossy=True).removals
        }

    return run


@settings(max_examples=40)
@given(st.integers(0, 20), st.integers(30, 95), st.integers(1, 50), st.sampled_from([0, 0.2, 0.5]))
@example(0, 30, 15, 0)  # steps in the ratio 3 to 2
def test_a_finer_save_is_never_classified_as_the_source(seed, quality, increment, blur):
    source = encode_image(make_photo(seed, (240, 160)), quality=quality)
    again = encode_image(
        decode_image(source).filter(ImageFilter.GaussianBlur(blur)), quality=min(quality + increment, 100)
    )
    assert classify_double_compression(again, source, (240, 160)) != "source"


def test_a_faintly_blurred_finer_save_is_not_classified_as_the_source():
    source = encode_image(make_photo(13, (240, 160)), quality=80)
    again = encode_image(decode_image(source).filter(ImageFilter.GaussianBlur(0.3)), quality=86)
    assert classify_double_compression(again, source, (240, 160)) != "source"


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("size", [(480, 320), (1000, 700)], ids=["whole", "top rows"])
def test_a_source_is_distinguished_from_a_finer_save(size, progressive):
    source = encode_image(make_photo(3, size), quality=92, progressive=progressive)
    copy = encode_image(decode_image(source), quality=70, progressive=progressive)
    assert classify_double_compression(source, copy, size) == "source"
    assert classify_double_compression(encode_image(decode_image(copy), quality=92), copy, size) == "resave"


@pytest.mark.parametrize(
    ("edit", "options"),
    [
        (lambda image: image, {"quality": 78}),
        (lambda image: image, {"quality": 95}),
        (lambda image: image, {"quality": 75, "subsampling": 0}),
        (lambda image: image.filter(ImageFilter.GaussianBlur(0.3)), {"quality": 90}),
        (lambda image: sharpen_image(image, percent=20), {"quality": 75}),
        (lambda image: ImageOps.scale(image, 1.05), {"quality": 90}),
        (lambda image: ImageOps.scale(image, 1.25), {"quality": 90}),
    ],
    ids=["a little finer", "far finer", "finer color", "softened", "sharpened", "by 5 %", "by 25 %"],
)
def test_a_source_is_not_removed_for_a_file_derived_from_it(run_clean, edit, options):
    source = encode_image(SCENE, quality=75)
    assert (
        "source" not in run_clean(source=source, again=encode_image(edit(decode_image(source)), **options))[1]
    )


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("resampling", list(Image.Resampling), ids=lambda resampling: resampling.name)
def test_an_upscale_is_never_classified_as_the_original(format, resampling):
    source = encode_image(SCENE, format, quality=80)
    for scale in (1.15, 1.5):
        upscale = encode_image(ImageOps.scale(decode_image(source), scale, resampling), format, quality=92)
        assert classify_larger_image(open_bytes(upscale), open_bytes(source)) != "original"


def test_a_webp_is_not_removed_for_a_finer_save_of_it(run_clean):
    source = encode_image(SCENE, "WEBP", quality=75)
    assert run_clean(source=source, again=encode_image(decode_image(source), "WEBP", quality=95))[1] == set()


def test_lossy_copies_are_removed(run_clean):
    source = encode_image(SCENE, quality=90)
    coarse, small = (
        encode_image(ImageOps.scale(decode_image(source), scale), quality=70) for scale in (1, 0.5)
    )
    assert run_clean(coarse=coarse, small=small, source=source) == ("source", {"coarse", "small"})


def test_a_sharpened_export_is_not_kept_over_the_original(run_clean):
    export = sharpen_image(ImageOps.scale(SCENE, 0.6), 2, 150)
    files = {"export": encode_image(export, quality=95), "original": encode_image(SCENE, quality=90)}
    assert run_clean(**files) == ("original", set())


def test_several_retoned_versions_do_not_outvote_the_original(run_clean):
    versions = {
        f"v{n}": encode_image(ImageEnhance.Brightness(SCENE).enhance(factor), quality=85)
        for n, factor in enumerate([1.02, 1.06, 0.95])
    }
    assert run_clean(original=encode_image(SCENE, quality=95), **versions) == ("original", set())


@pytest.mark.parametrize(
    ("edit", "scale", "name"),
    [
        (lambda image: ImageEnhance.Color(image).enhance(1.06), 0.5, "retoned"),
        (lambda image: ImageEnhance.Contrast(image).enhance(1.025), 0.5, "retoned"),
        (lambda image: ImageEnhance.Brightness(image).enhance(1.015), 1, "retoned"),
        (lambda image: sharpen_image(image, percent=30), 1, "retouched"),
        (lambda image: sharpen_image(image, 2, 50), 0.5, "retouched"),
        (lambda image: image.filter(ImageFilter.GaussianBlur(0.5)), 1, "retouched"),
    ],
)
def test_a_faint_edit_is_not_the_same_picture(edit, scale, name):
    source = encode_image(SCENE, quality=95)
    plain, edited = (
        encode_image(ImageOps.scale(x, scale, LANCZOS), quality=80) for x in (SCENE, edit(SCENE))
    )
    assert (verify_bytes(source, plain).edits, verify_bytes(source, edited).edits) == ((), (name,))


@pytest.mark.parametrize("dark", [False, True])
def test_one_digit_shows_in_a_much_reduced_screenshot(dark):
    one, other = (make_screenshot(1, total, dark=dark) for total in ("1,234.50", "1,284.50"))
    same, changed = (encode_image(ImageOps.scale(shot, 0.35, LANCZOS), quality=75) for shot in (one, other))
    assert verify_bytes(encode_image(one, "PNG"), same).relation == "same"
    assert verify_bytes(encode_image(one, "PNG"), changed) is None


def test_a_page_too_small_to_read_is_not_removed(run_clean):
    page = make_screenshot(1)
    files = {
        "page": encode_image(page, quality=92),
        "tiny": encode_image(ImageOps.scale(page, 0.2), quality=75),
    }
    assert run_clean(**files) == ("page", set())
