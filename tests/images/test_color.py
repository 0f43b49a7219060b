"""Bit depth, color spaces, profiles and transparency."""

import io
import struct

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageDraw
from support import get_shared_path, make_photo

from lookalike.images.picture import Picture

RGB = np.asarray(make_photo(1, (96, 64)))
GRAY = np.asarray(make_photo(1, (96, 64)).convert("L"))


def encode_tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, photometric="rgb" if samples.ndim == 3 else "minisblack", **options)
    return file.getvalue()


@pytest.mark.parametrize("original", [RGB, GRAY], ids=["rgb", "gray"])
@pytest.mark.parametrize(
    "encode",
    [
        lambda a: cv2.imencode(".png", np.atleast_3d(a)[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
        lambda a: encode_tiff(a.astype(np.uint16) * 257),
        lambda a: encode_tiff(a.astype(np.uint16) * 257, byteorder=">", compression="zlib"),
        lambda a: encode_tiff(a.astype(np.uint16) * 257, bigtiff=True, tile=(32, 32)),
        lambda a: encode_tiff(a.astype(np.float32) / 255),
        lambda a: encode_tiff(a.astype(np.float32)),
        lambda a: encode_tiff(a / 255, compression="zlib"),
    ],
)
def test_high_bit_depth_matches_8_bit_version(mean_difference, original, encode):
    assert (
        mean_difference(Picture(encode(original)).pixels(96), Image.fromarray(original).convert("RGB")) < 0.01
    )


def test_float_tiff_orientation_is_applied_once(mean_difference):
    data = encode_tiff(RGB.astype(np.float32) / 255, extratags=[(274, "H", 1, 6)])
    assert mean_difference(Picture(data).pixels(96), np.rot90(RGB, -1)) < 0.01


def test_bright_floats_are_not_clipped_and_12_bit_scans_are_not_black():
    assert Picture(encode_tiff(np.array([[0, 2, 4, 8]], np.float32))).pixels(9)[0, :, 0].tolist() == [
        0,
        64,
        128,
        255,
    ]
    assert Picture(encode_tiff(np.array([[0, 2048, 4095]], np.uint16))).pixels(9)[0, :, 0].tolist() == [
        0,
        128,
        255,
    ]


@pytest.mark.parametrize(
    ("mode", "format"),
    [
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("L", "JPEG"),
        ("P", "PNG"),
        ("P", "GIF"),
        ("1", "TIFF"),
        ("LAB", "TIFF"),
    ],
)
def test_other_modes_match_their_rgb_version(encode_image, mean_difference, mode, format):
    image = make_photo(2, (400, 240)).convert(mode)
    picture = Picture(encode_image(image, format, **({"quality": 95} if format == "JPEG" else {})))
    assert mean_difference(picture.pixels(100), image.convert("RGB").reduce(4)) < 2
    assert mean_difference(picture.pixels(25), image.convert("RGB").reduce(16)) < 2


def create_linear_profile(color_space):
    """sRGB's primaries, or gray, with gamma 1: a stored value v is 1.055 v^(1/2.4) − 0.055 in sRGB."""
    data = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    curve = data.index(b"para")
    data[curve : curve + 14] = b"curv" + struct.pack(">IIH", 0, 1, 256)
    return (
        bytes(data)
        if color_space == "RGB"
        else bytes(data).replace(b"RGB ", b"GRAY", 1).replace(b"rTRC", b"kTRC")
    )


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_profile_is_applied(encode_image, format, mode):
    image = Image.new("L", (64, 48), 55).convert(mode)
    pixels = Picture(encode_image(image, format, icc_profile=create_linear_profile(mode))).pixels(32)
    assert np.abs(pixels - 255 * (1.055 * (55 / 255) ** (1 / 2.4) - 0.055)).max() < 1.5


@pytest.mark.parametrize("name", ["formats/icc/photo_4.jpg", "camera/Apple_iPhone_13_Pro_IMG_8566.jpg"])
def test_converting_after_the_reduction_agrees_with_converting_first(mean_difference, name):
    with Image.open(get_shared_path(f"data/{name}")) as image:
        image.draft("RGB", (1000, 700))
        srgb = ImageCms.profileToProfile(
            image, io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
        )
        srgb.info = {"exif": image.info["exif"]}
    assert (
        mean_difference(Picture(get_shared_path(f"data/{name}")).pixels(192), Picture(srgb).pixels(192)) < 1
    )


@pytest.mark.parametrize("profile", [b"junk", b"\0" * 16 + b"RGB " + b"\0" * 200, create_linear_profile("L")])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_invalid_or_mismatched_profile_is_ignored(encode_image, format, profile):
    image = make_photo(3)
    without_profile, with_profile = (
        encode_image(image, format),
        encode_image(image, format, icc_profile=profile),
    )
    assert np.array_equal(Picture(with_profile).pixels(99), Picture(without_profile).pixels(99))


def draw_shapes(colors, transparent_color=(0, 0, 0), size=400):
    image = Image.new("RGBA", (size, size), (*transparent_color, 0))
    for index, color in enumerate(colors):
        ImageDraw.Draw(image).ellipse(
            np.array([0.05 + index / 2, 0.3, 0.45 + index / 2, 0.7]).dot(size).tolist(), color
        )
    return image


@pytest.mark.parametrize(
    ("colors", "background"),
    [(["black"], 255), (["white"], 0), (["gray"], 255), (["red"], 255), (["black", "white"], 128)],
)
@pytest.mark.parametrize("size", [20, 100, 400])
def test_background_keeps_transparent_shapes_visible(encode_image, mean_difference, colors, background, size):
    expected = Image.alpha_composite(
        Image.new("RGBA", (400, 400), (background,) * 3), draw_shapes(colors)
    ).convert("RGB")
    assert (
        mean_difference(
            Picture(encode_image(draw_shapes(colors), "PNG")).pixels(size), expected.reduce(400 // size)
        )
        < 0.5
    )


@pytest.mark.parametrize(("size", "factor"), [(800, 1), (50, 16)])
def test_opaque_and_transparent_strips_are_consistent(mean_difference, size, factor):
    image = make_photo(1, (800, 640)).point(lambda level: level // 2).convert("RGBA")
    image.paste((90, 0, 40, 100), (0, 400, 800, 640))
    expected = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    assert mean_difference(Picture(image).pixels(size), expected.reduce(factor)) < 0.5


@pytest.mark.parametrize("size", [16, 192])
def test_color_of_transparent_pixels_is_ignored(size):
    first, second = (
        Picture(draw_shapes(["navy"], transparent_color)).pixels(size)
        for transparent_color in [(0, 0, 0), (255, 200, 0)]
    )
    assert np.array_equal(first, second)


@pytest.mark.parametrize(("mode", "format"), [("P", "GIF"), ("P", "PNG"), ("L", "PNG"), ("I;16", "PNG")])
def test_color_key_transparency(encode_image, mode, format):
    image = Image.fromarray(np.array([[0, 9]], np.uint8)).convert(mode)
    assert Picture(encode_image(image, format, transparency=9)).pixels(9)[0, :, 0].tolist() == [0, 255]


def test_png_suite_agrees_with_opencv(mean_difference):
    paths = sorted(get_shared_path("data/formats/png").iterdir())
    assert len(paths) > 150
    for path in paths:
        pixels = Picture(path).pixels(99)
        image = Image.open(io.BytesIO(path.read_bytes()))
        if not image.has_transparency_data:
            expected = np.atleast_3d(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH))
            expected = expected / np.iinfo(expected.dtype).max
            if "gamma" in image.info and abs(image.info["gamma"] - 1 / 2.2) > 0.01:  # OpenCV ignores gAMA
                light = expected ** (1 / image.info["gamma"])
                expected = np.where(light < 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
            assert mean_difference(pixels, expected * 255) < 1, path
