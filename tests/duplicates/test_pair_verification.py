"""Verification of single pairs: what is a copy, what is not, and how the edits are named."""

import itertools

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from skimage import data
from sklearn.datasets import load_digits
from support import make_photo
from synthetic import (
    add_pedestrian,
    add_sensor_noise,
    decode_image,
    encode_image,
    make_form,
    make_icon,
    make_product,
    make_screenshot,
    open_bytes,
    simulate_scan,
)

from lookalike.duplicates.forensics.lossy_comparison import classify_copy
from lookalike.duplicates.pair_verification import verify_files
from lookalike.duplicates.search_hits import verify_pair
from lookalike.matching.alignment import IDENTITY
from lookalike.matching.verification_result import VerificationResult

SCENE = make_photo(1, (480, 320))
ZOOMED_SCENE = SCENE.resize(SCENE.size, box=(12, 8, 468, 312))


def encode_png(image):
    return encode_image(image, "PNG", compress_level=1)


def encode_jpeg(image, quality=90, **options):
    return encode_image(image.convert("RGB"), quality=quality, **options)


def verify_bytes(first, second):
    return verify_pair(open_bytes(first), open_bytes(second))


def transform_affine(image, *matrix):
    return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)


def add_mask(image):
    (image := image.copy()).paste("black", (150, 90, 290, 220))
    return image


def add_caption(image, text="SUMMER 2019"):
    image = image.copy()
    ImageDraw.Draw(image).text(
        (40, 260), text, "white", ImageFont.load_default(32), stroke_width=2, stroke_fill=0
    )
    return image


@pytest.mark.parametrize(
    ("edit", "names"),
    [
        (lambda image: ImageOps.scale(image, 0.4), ()),
        (lambda image: image.transpose(Image.Transpose.ROTATE_90), ("turned",)),
        (ImageOps.mirror, ("mirrored",)),
        (lambda image: image.resize((480, 250)), ("stretched",)),
        (lambda image: image.crop((60, 20, 420, 290)), ("cropped",)),
        (lambda image: ImageOps.mirror(image.crop((60, 20, 420, 290))), ("mirrored", "cropped")),
        (
            lambda image: ImageOps.crop(image.rotate(4, Image.Resampling.BICUBIC), 30),
            ("straightened", "cropped"),
        ),
        (lambda image: ImageOps.expand(image, 40, "white"), ("bordered",)),
        (lambda image: image.resize((224, 224), box=(60, 20, 420, 260)), ("stretched", "cropped")),
        (lambda image: transform_affine(image, 1, 0.2, -32, 0, 1, 0), ("sheared", "cropped", "bordered")),
        (lambda image: transform_affine(image, 1, 0, 60, 0, 1, -30), ("shifted", "cropped", "bordered")),
        (add_mask, ("masked",)),
        (lambda image: ZOOMED_SCENE, ("cropped",)),
        (add_caption, ("captioned",)),
        (lambda image: image.convert("L"), ("grey",)),
        (lambda image: ImageEnhance.Brightness(image).enhance(0.95), ("retoned",)),
        (lambda image: image.filter(ImageFilter.GaussianBlur(1.5)), ("blurred",)),
    ],
)
def test_each_edit_is_named(edit, names):
    assert verify_bytes(encode_jpeg(SCENE), encode_jpeg(edit(SCENE), 85)).edits == names


def test_edits_are_reversed_with_the_order_of_the_files():
    assert verify_bytes(encode_jpeg(add_caption(SCENE)), encode_jpeg(SCENE)).edits == ("uncaptioned",)
    assert verify_bytes(encode_jpeg(SCENE.crop((60, 20, 420, 290))), encode_jpeg(SCENE)).edits == (
        "extended",
    )
    turned = SCENE.transpose(Image.Transpose.ROTATE_90)
    assert verify_bytes(encode_jpeg(add_caption(SCENE)), encode_jpeg(turned)).edits == (
        "turned",
        "uncaptioned",
    )


def test_the_alignment_of_a_crop_is_its_box():
    result = verify_bytes(encode_jpeg(SCENE), encode_jpeg(SCENE.crop((60, 32, 420, 288))))
    assert result.alignment == pytest.approx((0.75, 0, 0.125, 0, 0.8, 0.1), abs=0.002)


@pytest.mark.parametrize(
    "other", [encode_jpeg(SCENE, 25), encode_png(SCENE), encode_image(SCENE, "WEBP", quality=80)], ids=len
)
def test_recompressed_or_converted_is_the_same_picture(other):
    assert verify_bytes(encode_jpeg(SCENE), other).relation == "same"


def test_a_resized_or_compressed_screenshot_is_the_same_picture():
    shot = make_screenshot(1, size=(900, 500))
    assert verify_bytes(encode_png(shot), encode_jpeg(shot, 75)).relation == "same"
    assert verify_bytes(encode_png(shot), encode_png(ImageOps.scale(shot, 0.6))).relation == "same"


@pytest.mark.parametrize("size", [32, 128])
@pytest.mark.parametrize("signs", ["OQ", "EF", "68", "<>"])
def test_different_icons_are_not_copies(signs, size):
    assert verify_bytes(*(encode_png(make_icon(sign, size=size)) for sign in signs)) is None


def test_a_mirrored_or_recolored_icon_is_another_icon():
    assert verify_bytes(encode_png(make_icon("F")), encode_png(ImageOps.mirror(make_icon("F")))) is None
    for colors in (("red", "blue"), ("black", "white"), ("black", "navy")):
        assert verify_bytes(*(encode_png(make_icon("A", color)) for color in colors)) is None


def test_flat_colors_are_not_copies():
    assert verify_bytes(*(encode_png(Image.new("RGB", (90, 60), (level, 9, 9))) for level in (9, 10))) is None
    assert (
        verify_bytes(*(encode_png(Image.new("RGB", size, "red")) for size in ((90, 60), (180, 120)))) is None
    )


@pytest.mark.parametrize("grain", [1, 3, 8])
@pytest.mark.parametrize("glow", [5, 40])
def test_dark_frames_are_not_copies(grain, glow):
    dark = np.broadcast_to(np.linspace(5, glow, 400)[:, None], (300, 400, 3))
    assert verify_bytes(*(encode_jpeg(add_sensor_noise(dark, seed, grain)) for seed in (1, 2))) is None


def test_small_objects_on_a_plain_background_are_not_copies():
    def encode_object(seed, position):
        image = Image.new("RGB", (400, 300), "white")
        image.paste(make_photo(seed, (30, 30)), position)
        return encode_jpeg(image)

    assert verify_bytes(encode_object(1, (180, 130)), encode_object(2, (180, 130))) is None
    assert verify_bytes(encode_object(1, (180, 130)), encode_object(1, (60, 200))) is None


@pytest.mark.parametrize("style", [{}, {"dark": True}, {"has_photo": True}], ids=str)
@pytest.mark.parametrize(
    "save",
    [encode_png, lambda image: encode_jpeg(image, 60), lambda image: encode_png(ImageOps.scale(image, 0.6))],
)
def test_screenshots_that_differ_in_one_digit_are_not_copies(style, save):
    one, other = (make_screenshot(1, total, (900, 560), **style) for total in ("1,284.50", "1,234.50"))
    assert verify_bytes(encode_png(one), save(other)) is None


def test_one_digit_shows_on_a_large_screen():
    assert (
        verify_bytes(
            *(encode_jpeg(make_screenshot(1, total, (2560, 1440))) for total in ("1,284.50", "1,234.50"))
        )
        is None
    )


def test_added_words_are_no_caption_on_a_screenshot():
    shots = (
        make_screenshot(1, total, (900, 560), has_photo=True) for total in ("12", "12 is overdue, please pay")
    )
    assert verify_bytes(*map(encode_png, shots)) is None


@pytest.mark.parametrize("save", [encode_png, lambda page: encode_jpeg(simulate_scan(page, 1))])
def test_a_blank_form_and_two_filled_in_are_not_copies(save):
    blank, one, other = (save(make_form(names)) for names in ([], ["Ann Smith"], ["Ann Smyth"]))
    assert [verify_bytes(blank, one), verify_bytes(blank, other), verify_bytes(one, other)] == [None] * 3


@pytest.mark.parametrize(
    "shots",
    [
        (add_pedestrian(SCENE, 0.4), add_pedestrian(SCENE, 0.42)),
        (SCENE, add_pedestrian(SCENE, 0.4)),
        (SCENE.crop((0, 0, 474, 316)), SCENE.crop((6, 4, 480, 320))),
        (add_sensor_noise(SCENE, 1), add_sensor_noise(SCENE, 2)),
        (add_sensor_noise(SCENE, 1), add_sensor_noise(ZOOMED_SCENE.filter(ImageFilter.GaussianBlur(2)), 2)),
    ],
    ids=["a person moved", "a person appeared", "the camera moved", "only the noise differs", "zoom"],
)
def test_burst_shots_are_not_copies(shots):
    assert verify_bytes(*(encode_jpeg(shot, 92) for shot in shots)) is None


def test_capture_times_separate_burst_shots():
    def encode_shot(fraction, quality):
        exif = Image.Exif()
        exif.get_ifd(34665).update({36867: "2021:06:30 14:05:09", 37521: fraction})
        return encode_jpeg(SCENE, quality, exif=exif)

    assert verify_bytes(encode_shot("10", 90), encode_shot("35", 88)) is None
    assert verify_bytes(encode_shot("10", 90), encode_shot("10", 88)).relation == "same"


def test_a_plain_bar_is_not_the_absence_of_a_caption():
    (masked := SCENE.copy()).paste("gray", (30, 250, 330, 300))
    assert verify_bytes(encode_jpeg(add_caption(SCENE)), encode_jpeg(masked)).edits == ("masked",)


def test_a_redacted_page_is_another_page():
    assert verify_bytes(encode_png(make_form()), encode_png(add_mask(make_form()))) is None


def test_two_captions_on_one_photo_are_not_copies_of_each_other():
    assert (
        verify_bytes(encode_jpeg(add_caption(SCENE)), encode_jpeg(add_caption(SCENE, "WINTER 1984"))) is None
    )


@pytest.mark.parametrize("change", [(8, 0, 0), (0, 6, 0), (0, 0, 12), (0, 40, 0)])
def test_close_colors_are_never_the_same_picture(change):
    result = verify_bytes(
        encode_jpeg(make_product((180, 60, 60)), 80),
        encode_jpeg(make_product(np.add((180, 60, 60), change)), 80),
    )
    assert result is None or result.relation == "edited"


def test_a_small_retouch_of_a_large_photo_is_never_the_same_picture():
    large = make_photo(2, (3600, 2400))
    retouched = large.copy()
    retouched.paste(ImageOps.invert(large.crop((1000, 900, 1012, 912))), (1000, 900))
    assert verify_bytes(encode_jpeg(large), encode_jpeg(large, 80)).relation == "same"
    result = verify_bytes(encode_jpeg(large), encode_jpeg(retouched, 80))
    assert result is None or result.relation == "edited"


def test_lossless_files_of_one_size_must_agree_exactly():
    changed = SCENE.copy()
    changed.putpixel((5, 5), tuple(value ^ 1 for value in SCENE.getpixel((5, 5))))
    assert verify_bytes(encode_png(SCENE), encode_png(changed)).edits == ("retouched",)
    deep = np.asarray(SCENE.convert("L")).astype(np.uint16) * 256
    assert verify_bytes(
        *(encode_png(Image.fromarray(deep + low)) for low in (np.uint16(0), np.uint16(1)))
    ).edits


@pytest.mark.parametrize("format", ["GIF", "TIFF", "WEBP", "PNG"])
def test_files_that_share_a_first_frame_are_not_copies(format):
    def encode_frames(*seeds, **options):
        first, *rest = (make_photo(seed, (120, 80)) for seed in seeds)
        return encode_image(first, format, save_all=True, append_images=rest, lossless=True, **options)

    assert verify_bytes(encode_frames(1, 2, 3), encode_frames(1, 2, 4)) is None
    assert verify_bytes(encode_frames(1, 2, 3), encode_frames(1, 2)) is None
    assert verify_bytes(encode_frames(1, 2, 3), encode_frames(1)) is None
    assert verify_bytes(encode_frames(1, 2, 3), encode_frames(1, 2, 3) + b"\0").relation == "same"


def test_jpeg_files_above_the_pixel_limit_of_pillow_are_compared(monkeypatch):
    source = encode_jpeg(make_photo(1, (900, 600)), 92)
    copies = [encode_jpeg(ImageOps.scale(decode_image(source), scale), 70) for scale in (1, 0.6)]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 70_000)  # Pillow refuses twice as many
    for copy in copies:
        result = verify_bytes(source, copy)
        assert (result.edits, result.derived, result.provenance_unknown) == ((), 0, False)
        assert classify_copy(open_bytes(source), open_bytes(copy)) != "source"


def test_upscales_and_finer_saves_are_distinguished_from_originals():
    coarse = encode_jpeg(SCENE, 50)
    assert verify_bytes(encode_jpeg(SCENE), encode_jpeg(ImageOps.scale(SCENE, 1.5), 95)).derived == 1
    assert verify_bytes(encode_jpeg(decode_image(coarse), 95), coarse).derived == -1
    assert verify_bytes(encode_jpeg(SCENE), encode_jpeg(ImageOps.scale(SCENE, 0.5))).derived == 0
    assert verify_bytes(encode_jpeg(SCENE, 95), coarse).derived == 0


@pytest.mark.parametrize("save", [encode_png, encode_jpeg])
@pytest.mark.parametrize("scale", [1.5, 2, 3, 4])
def test_an_enlargement_that_repeats_pixels_never_counts_as_the_better(save, scale):
    source = save(SCENE)
    repeated = ImageOps.scale(decode_image(source), scale, Image.Resampling.NEAREST)
    result = verify_bytes(source, save(repeated))
    assert result is None or result.derived == 1 or result.provenance_unknown


def test_a_sharp_image_is_not_classified_as_an_enlargement_of_its_reduction():
    for image in (SCENE, make_screenshot("sharp words")):
        assert verify_bytes(encode_png(image), encode_png(image.reduce(2))).derived == 0


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1), (13, 13), (3000, 20)])
def test_odd_sizes_are_compared_without_an_error(size):
    image = SCENE.resize(size)
    assert verify_bytes(encode_png(image), encode_image(image, "BMP")) == VerificationResult()
    assert verify_bytes(encode_png(image), encode_png(ImageOps.invert(image))) is None


@pytest.mark.parametrize("pixels", [2, 3, 4])
def test_a_slight_crop_is_not_classified_as_a_trimmed_border(pixels):
    for seed in range(12):
        image = make_photo(seed, (384, 256))
        assert verify_bytes(encode_jpeg(image, 95), encode_jpeg(ImageOps.crop(image, pixels), 85)).edits == (
            "cropped",
        )


def make_cutout(image):
    """Return `image` with everything outside an ellipse transparent, and a soft edge."""
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).ellipse((60, 40, image.width - 60, image.height - 40), 255)
    return Image.merge("RGBA", [*image.split(), mask.filter(ImageFilter.GaussianBlur(3))])


def flatten_alpha(image, color):
    return Image.alpha_composite(Image.new("RGBA", image.size, color), image)


@pytest.mark.parametrize("color", ["black", "white", "gray", "#20a0c0"])
@pytest.mark.parametrize("scale", [1, 0.6])
def test_transparency_flattened_on_any_color_is_the_same_picture(color, scale):
    transparent, flattened = (
        encode_png(make_cutout(SCENE)),
        encode_jpeg(ImageOps.scale(flatten_alpha(make_cutout(SCENE), color), scale)),
    )
    assert [verify_bytes(transparent, flattened).edits, verify_bytes(flattened, transparent).edits] == [
        (),
        (),
    ]


def test_a_cutout_is_not_a_copy_of_the_whole_photo_or_of_another_cutout():
    assert verify_bytes(encode_png(make_cutout(SCENE)), encode_jpeg(SCENE)) is None
    assert (
        verify_bytes(
            encode_png(make_cutout(SCENE)),
            encode_jpeg(flatten_alpha(make_cutout(make_photo(2, SCENE.size)), "black")),
        )
        is None
    )


def test_a_black_icon_is_not_a_copy_of_a_black_image():
    assert verify_bytes(encode_png(make_icon("A")), encode_png(Image.new("RGB", (96, 96)))) is None


@pytest.mark.parametrize("side", [28, 56])
def test_different_handwritten_digits_are_not_edited_copies(side):
    digits = load_digits()
    zeros = (
        Image.fromarray((each * 15.9).astype(np.uint8)) for each in digits.images[digits.target == 0][:12]
    )
    images = [ImageOps.expand(each.resize((side * 5 // 7,) * 2), side // 7) for each in zeros]
    files = [open_bytes(encode_png(image)) for image in images]
    assert not any(verify_files(a, b, IDENTITY) for a, b in itertools.combinations(files, 2))


def test_mirrored_and_brightened_thumbnail_is_an_edited_copy():
    thumbnail = Image.fromarray(data.coffee()).resize((48, 32))
    copy = ImageEnhance.Brightness(ImageOps.mirror(thumbnail)).enhance(1.2)
    assert verify_bytes(encode_png(thumbnail), encode_jpeg(copy)).edits == ("mirrored", "retoned")
