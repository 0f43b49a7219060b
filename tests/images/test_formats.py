"""Each format is detected by its content, and decoded."""

import io
import struct
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import get_shared_path, make_photo

from lookalike import UnreadableImage
from lookalike.images.formats import SUFFIXES
from lookalike.images.picture import Picture
from lookalike.images.thumbnails import encode_jpeg_thumbnail


@pytest.mark.parametrize(
    "format",
    ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "JPEG2000", "PPM", "DDS", "QOI", "ICO"],
)
@pytest.mark.parametrize("name", ["a.jpg", "a.JFIF", "a.nef"])
def test_format_is_detected_by_content(encode_image, mean_difference, tmp_path, format, name):
    image = make_photo(1, (8, 8)).resize((64, 64))
    (tmp_path / name).write_bytes(encode_image(image, format))
    picture = Picture(tmp_path / name)
    assert (picture.facts.format, picture.facts.frames) == (format, 1)
    assert mean_difference(picture.pixels(64), image) < 9


def test_tga_is_detected_by_suffix(encode_image):
    assert np.array_equal(Picture(encode_image(make_photo(1), "TGA"), "wood.TGA").pixels(240), make_photo(1))


def test_flattened_photoshop_file():
    header = b"8BPS" + struct.pack(">H6xHIIHH", 1, 3, 160, 240, 8, 3) + bytes(14)
    assert np.array_equal(
        Picture(header + np.asarray(make_photo(1)).transpose(2, 0, 1).tobytes()).pixels(240), make_photo(1)
    )


@pytest.mark.parametrize("options", [{"progressive": True}, {"keep_rgb": True}, {"restart_marker_rows": 1}])
def test_jpeg_variants(encode_image, mean_difference, options):
    assert (
        mean_difference(
            Picture(encode_image(make_photo(1), "JPEG", quality=95, **options)).pixels(60),
            make_photo(1).reduce(4),
        )
        < 2
    )


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "MPO"])
def test_frames_are_counted_and_the_first_is_decoded(encode_image, mean_difference, format):
    first, *others = (make_photo(seed, (8, 8)).resize((64, 64)) for seed in range(3))
    picture = Picture(encode_image(first, format, save_all=True, append_images=others))
    assert picture.facts.frames == (1 if format == "MPO" else 3)
    assert mean_difference(picture.pixels(64), first) < 9


def test_tiff_preview_is_not_a_page():
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(np.asarray(make_photo(1)))
        writer.write(np.asarray(make_photo(1).reduce(4)), subfiletype=1)
    assert Picture(file.getvalue()).facts.frames == 1


@pytest.mark.parametrize(
    ("name", "format", "size"),
    [
        ("16bit/16bit.cropped.tif", "TIFF", (64, 64)),
        ("16bit/hdr_room.png", "PNG", (676, 449)),
        ("16bit/tiff_16bit_RGB.tiff", "TIFF", (100, 40)),
        ("animated/iss634.apng", "PNG", (245, 245)),
        ("avif/fox.profile0.10bpc.yuv420.avif", "AVIF", (1204, 800)),
        ("cmyk/pil_sample_cmyk.jpg", "JPEG", (100, 100)),
        ("cmyk/tiff_strip_cmyk_jpeg.tif", "TIFF", (100, 100)),
        ("heic/IMG_2927.heic", "HEIF", (3024, 4032)),
        ("heic/samplefilehub.heif", "HEIF", (640, 426)),
        ("jxl/bench_oriented_brg.jxl", "JXL", (606, 500)),
        ("jxl/bicycles.jxl", "JXL", (1024, 631)),
        ("jxl/lz77_flower.jxl", "JXL", (834, 244)),
        ("progressive/flower.png.im_q85_420_progr.jpg", "JPEG", (2268, 1512)),
        ("raw/Kodak_DC50_DC0008L.kdc", "RAW", (768, 512)),
        ("raw/colorchart.dng", "RAW", (1734, 1156)),
        ("webp/Alpha_Lossless_1.webp", "WEBP", (400, 301)),
        ("webp/Photo_1.webp", "WEBP", (1024, 772)),
    ],
)
def test_real_files(name, format, size):
    path = get_shared_path(f"data/formats/{name}")
    picture = Picture(path.read_bytes())
    assert path.suffix in SUFFIXES
    assert (picture.facts.format, picture.facts.width, picture.facts.height) == (format, *size)
    assert 10 < picture.pixels(192).mean() < 235 and picture.pixels(192).std() > 4


def test_heic_thumbnail_is_used_only_with_enough_oversampling(encode_image, mean_difference):
    image = make_photo(1, (1024, 768))
    without_thumbnail, with_thumbnail = (
        encode_image(image, "HEIF", thumbnails=sizes) for sizes in ([], [320])
    )
    assert (
        0 < mean_difference(Picture(with_thumbnail).pixels(192), Picture(without_thumbnail).pixels(192)) < 5
    )
    assert mean_difference(Picture(with_thumbnail).pixels(256), Picture(without_thumbnail).pixels(256)) == 0
    region = (512, 0, 512, 384)
    assert (
        mean_difference(
            Picture(with_thumbnail, region=region).pixels(64),
            Picture(without_thumbnail, region=region).pixels(64),
        )
        < 5
    )


@pytest.mark.parametrize(("size", "expected"), [(200, 200), (320, 320), (512, 320), (600, 600)])
def test_heic_preview_may_use_the_embedded_thumbnail(encode_image, mean_difference, size, expected):
    image = make_photo(1, (640, 480))
    data = encode_image(image, "HEIF", thumbnails=[320])
    decoded = Image.open(io.BytesIO(encode_jpeg_thumbnail(data, size)))
    assert decoded.size == (expected, expected * 3 // 4)
    assert mean_difference(decoded, image.resize(decoded.size, Image.Resampling.BOX)) < 7
    cropped = Picture(data, region=(0, 0, 400, 300))
    assert cropped.render_preview(size) is cropped.pixels(size)


@pytest.mark.parametrize("layout", [{}, {"rowsperstrip": 7}, {"byteorder": ">"}, {"tile": (64, 64)}])
@pytest.mark.parametrize("depth", [1, np.uint16(257)])
@pytest.mark.parametrize(("photometric", "channels"), [("minisblack", 1), ("rgb", 3), ("rgb", 4)])
def test_uncompressed_tiff_of_many_strips_is_read_exactly(layout, depth, photometric, channels):
    samples = np.random.default_rng(0).integers(0, 256, (450, 400, channels), np.uint8).squeeze()
    file = io.BytesIO()
    tifffile.imwrite(file, samples * depth, photometric=photometric, **layout)
    assert np.array_equal(Picture(file.getvalue()).pixels(450), Picture(samples).pixels(450))


def encode_dng(encode_image, preview_size, orientation=1):
    """Return a DNG with photo 1 as its sensor data and photo 2 as its preview, to distinguish them."""
    light = (np.asarray(make_photo(1, (1200, 800))) / 255) ** 2.2
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = light[::2, ::2, 0], light[1::2, 1::2, 2]
    preview = encode_image(make_photo(2, (1200, 800)).resize(preview_size), "JPEG", quality=90)
    camera = [
        (271, "s", 0, "Test"),
        (272, "s", 0, "One"),
        (274, "H", 1, orientation),
        (50706, "B", 4, (1, 4, 0, 0)),
    ]
    pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        strip = np.frombuffer(preview + bytes(-len(preview) % 3), np.uint8).reshape(1, -1, 3)
        writer.write(strip, photometric="rgb", subfiletype=1, subifds=1, extratags=camera, metadata=None)
        writer.write((mosaic * 65535).astype("u2"), photometric="cfa", extratags=pattern, metadata=None)
    file.seek(0)
    with tifffile.TiffFile(file) as written:  # declare that strip to be the JPEG that it holds
        for tag, value in {256: preview_size[0], 257: preview_size[1], 259: 7, 262: 6}.items():
            written.pages[0].tags[tag].overwrite(value)
    return file.getvalue()


def compute_correlation(pixels, image):
    expected = np.asarray(image.resize(pixels.shape[1::-1], Image.Resampling.BOX))
    return np.corrcoef(pixels.ravel(), expected.ravel())[0, 1]


@pytest.mark.parametrize(("orientation", "angle"), [(1, 0), (3, 180), (6, -90), (8, 90)])
@pytest.mark.parametrize(("preview", "expected_seed"), [((1080, 720), 2), ((160, 106), 1), ((1200, 676), 1)])
def test_raw_preview_is_used_only_if_large_and_uncropped(
    encode_image, preview, expected_seed, orientation, angle
):
    picture = Picture(encode_dng(encode_image, preview, orientation))
    expected = make_photo(expected_seed, (1200, 800)).rotate(angle, expand=True)
    assert (picture.facts.format, picture.facts.width, picture.facts.height) == ("RAW", *expected.size)
    assert compute_correlation(picture.pixels(192), expected) > 0.95


def test_raw_is_demosaiced_above_the_preview_size(encode_image):
    assert (
        compute_correlation(
            Picture(encode_dng(encode_image, (1080, 720))).pixels(1200), make_photo(1, (1200, 800))
        )
        > 0.95
    )


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_tiff_that_names_a_camera_is_not_raw(depth):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        camera = [(271, "s", 0, "NIKON CORPORATION"), (272, "s", 0, "NIKON D700")]
        writer.write(np.asarray(make_photo(1, (600, 400)), depth), subifds=1, extratags=camera)
        writer.write(np.asarray(make_photo(1), depth), subfiletype=1)
    assert Picture(file.getvalue()).facts.format == "TIFF"


def test_missing_jxl_extra_is_a_transient_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_jxl", None)
    with pytest.raises(UnreadableImage, match="the extra `jxl`") as error_info:
        Picture(b"\xff\x0a" + bytes(40))
    assert not error_info.value.is_permanent
