"""Damaged files, files that are not images, and the limits."""

import io
import os
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import get_shared_path, make_photo

from lookalike import UnreadableImage
from lookalike.images.files import read_file
from lookalike.images.picture import Picture

JPEG_OPTIONS = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"optimize": True, "subsampling": 0}]


def get_decode_error(source, size=192):
    with pytest.raises(UnreadableImage) as error_info:
        Picture(source, "a.jpg").pixels(size)
    assert str(error_info.value).startswith("a.jpg: ") and "\n" not in str(error_info.value)
    return error_info.value.reason, error_info.value.is_permanent


def insert_before(data, marker, extra):
    offset = data.index(marker)
    return data[:offset] + extra + data[offset:]


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda d: d[:-2],
        lambda d: d[:-2] + bytes(3000),
        lambda d: d + b"trailing \xff\xd8 video",
        lambda d: d[:-2] + b"stray bytes before the end" + d[-2:],
        lambda d: insert_before(d, b"\xff\xdb", b"stray\0\0"),
        lambda d: insert_before(d, b"\xff\xda", b"\xff\xff\xff"),
        lambda d: insert_before(d, b"\xff\xc4", b"\0\0\0")[:-2],
        lambda d: d.replace(b"JFIF\0\1", b"JFIF\0\7"),
    ],
)
@pytest.mark.parametrize("options", JPEG_OPTIONS)
def test_jpeg_with_recoverable_errors_is_read(encode_image, options, corrupt):
    data = encode_image(make_photo(1, (384, 256)), "JPEG", **options)
    for size in (16, 192, 384):
        assert np.abs(Picture(corrupt(data)).pixels(size).astype(int) - Picture(data).pixels(size)).max() <= 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: d[:100],
        lambda d: d[: d.index(b"\xff\xda")],
        lambda d: d[: len(d) // 2],
        lambda d: d[: len(d) * 7 // 10],
        lambda d: d[: len(d) // 2] + b"\xff\xd9",
        lambda d: d[: len(d) // 2].ljust(len(d), b"\0"),
        lambda d: d[: len(d) // 2].ljust(len(d), b"\0") + b"\xff\xd9",
        lambda d: insert_before(d, b"\xff\xdb", b"stray")[: len(d) // 2],
    ],
)
@pytest.mark.parametrize("options", JPEG_OPTIONS)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_truncated_jpeg_is_damaged_at_every_size(encode_image, mode, options, damage):
    data = damage(encode_image(make_photo(1, (384, 256)).convert(mode), "JPEG", **options))
    assert get_decode_error(data, 16) == get_decode_error(data, 384) == ("damaged", True)


@pytest.mark.parametrize("options", JPEG_OPTIONS)
@pytest.mark.parametrize("end", [b"", b"stray bytes, some of them\xff\xd9"])
def test_gray_background_is_not_counted_as_missing_data(encode_image, options, end):
    image = Image.new("RGB", (800, 800), "gray")
    image.paste(make_photo(1))
    data = encode_image(image, "JPEG", **options)
    assert np.array_equal(Picture(data[:-2] + end).pixels(400), Picture(data).pixels(400))


@pytest.mark.parametrize("options", JPEG_OPTIONS)
def test_jpeg_that_lacks_only_its_last_blocks_is_read(encode_image, mean_difference, options):
    data = encode_image(make_photo(1, (384, 256)), "JPEG", **options)
    assert mean_difference(Picture(data[:-100]).pixels(192), Picture(data).pixels(192)) < 1


@pytest.mark.parametrize("format", ["PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "JPEG2000"])
def test_truncated_file_is_damaged(encode_image, format):
    data = encode_image(make_photo(1), format)
    assert get_decode_error(data[: len(data) // 2]) == ("damaged", True)


def test_heic_truncated_after_its_thumbnail_is_damaged(encode_image):
    assert get_decode_error(encode_image(make_photo(1, (1024, 768)), "HEIF", thumbnails=[320])[:-50]) == (
        "damaged",
        True,
    )


@pytest.mark.parametrize("name", ["raw/colorchart.dng", "raw/Kodak_DC50_DC0008L.kdc", "jxl/bicycles.jxl"])
def test_truncated_real_file_is_damaged(name):
    data = get_shared_path(f"data/formats/{name}").read_bytes()
    assert get_decode_error(data[: len(data) // 2]) == ("damaged", True)


def test_animated_jpeg_xl_is_unsupported():
    frames = np.zeros((2, 8, 8, 3), np.uint8)
    assert get_decode_error(imagecodecs.jpegxl_encode(frames)) == ("unsupported variant", True)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "GIF", "WEBP", "BMP"])
@given(changes=st.lists(st.tuples(st.integers(4, 700), st.integers(0, 255)), min_size=1, max_size=4))
def test_corrupt_bytes_give_pixels_or_a_known_error(encode_image, format, changes):
    data = bytearray(encode_image(make_photo(1, (48, 32)), format))
    for offset, value in changes:
        data[offset % len(data)] = value
    try:
        assert Picture(bytes(data)).pixels(16, square=True).shape == (16, 16, 3)
    except UnreadableImage as error:
        assert error.reason in {"damaged", "not an image", "too many pixels", "unsupported variant"}


def test_non_image_data_is_rejected():
    assert get_decode_error(b"") == ("empty file", True)
    assert get_decode_error(b"BM is how this text starts, as a bitmap does") == ("not an image", True)
    assert get_decode_error(b"%!PS-Adobe-3.0 EPSF-3.0") == ("not an image", True)
    assert get_decode_error(b"\0\0\0\x18ftypmp42" + bytes(99)) == ("not an image", True)
    assert get_decode_error(b"FUJIFILMCCD-RAW " + bytes(999)) == ("unsupported RAW", True)


def test_file_system_errors_are_transient(tmp_path):
    assert get_decode_error(tmp_path / "gone.jpg") == ("not found", False)
    assert get_decode_error(tmp_path) == ("not a regular file", False)
    assert get_decode_error(tmp_path / ("x" * 5000))[1] is False


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_named_pipe_does_not_block(tmp_path):
    os.mkfifo(tmp_path / "a.jpg")
    assert get_decode_error(tmp_path / "a.jpg") == ("not a regular file", False)


def test_memory_error_is_transient(encode_image, monkeypatch):
    def raise_memory_error(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr("simplejpeg.decode_jpeg", raise_memory_error)
    assert get_decode_error(encode_image(make_photo(1), "JPEG")) == ("out of memory", False)


def test_file_over_the_size_limit_is_rejected(tmp_path):
    make_photo(1).save(tmp_path / "a.jpg")
    with pytest.raises(UnreadableImage, match="too large"):
        read_file(tmp_path / "a.jpg", max_bytes=999)


def encode_png(width, height, rows=b""):
    def encode_chunk(chunk_type, body):
        return (
            struct.pack(">I", len(body))
            + chunk_type
            + body
            + struct.pack(">I", zlib.crc32(chunk_type + body))
        )

    header = encode_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + encode_chunk(b"IDAT", zlib.compress(rows, 1))
        + encode_chunk(b"IEND", b"")
    )


def encode_flat_jpeg(encode_image, width, height):
    """Return a gray JPEG of any size. With the standard tables, a constant 16×16 MCU takes four bytes."""
    data = encode_image(Image.new("RGB", (16, 16), (128, 128, 128)), "JPEG")
    frame, scan = data.index(b"\xff\xc0") + 5, data.index(b"\xff\xda") + 14
    mcus = data[scan:-2] * (width // 16 * (height // 16))
    return data[:frame] + struct.pack(">HH", height, width) + data[frame + 4 : scan] + mcus + data[-2:]


def test_pixel_limit_is_checked_from_the_header(encode_image):
    jpeg = encode_image(make_photo(1), "JPEG").replace(
        struct.pack(">HH", 160, 240), struct.pack(">HH", 20000, 20000)
    )
    tiff = encode_image(make_photo(1), "TIFF").replace(
        struct.pack("<II", 1, 240), struct.pack("<II", 1, 2_000_000), 1
    )
    jxl = b"\xff\x0a" + (2 << 1 | 19999 << 3 | 1 << 21 | 3 << 24).to_bytes(4, "little")  # 20000, ratio 1:1
    jxl += b"\1" + bytes(20000)  # a default frame header, and its table of contents
    for data in (jpeg, tiff, jxl, encode_png(20000, 20000), b"P5 20000 20000 255 "):
        with pytest.raises(UnreadableImage, match=r"too many pixels.*300 megapixels"):
            Picture(data)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
@pytest.mark.parametrize(("format", "megabytes"), [("JPEG", 60), ("PNG", 260), ("TIFF", 260), ("scan", 230)])
def test_200_megapixels_fit_in_bounded_memory(encode_image, tmp_path, format, megabytes):
    width, height, path = 16320, 12240, tmp_path / "large"
    if format == "TIFF":
        tifffile.imwrite(path, np.zeros((height, width), bool), compression="zlib")
    elif format == "scan":  # 200 MB, uncompressed: it is held once, as the file
        tifffile.imwrite(path, shape=(height, width), dtype=np.uint8)
    else:
        rows = bytes((width // 8 + 1) * height)
        path.write_bytes(
            encode_flat_jpeg(encode_image, width, height)
            if format == "JPEG"
            else encode_png(width, height, rows)
        )
    script = """if True:
        import re, sys
        from PIL import Image
        from lookalike.images.picture import Picture
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        Picture(Image.new("RGB", (9, 9))).pixels(2)
        start, limit = peak(), Image.MAX_IMAGE_PIXELS
        assert Picture(sys.argv[1]).pixels(192).shape == (144, 192, 3)
        assert Image.MAX_IMAGE_PIXELS == limit
        print((peak() - start) // 1000)
    """
    assert int(subprocess.check_output([sys.executable, "-W", "error", "-c", script, path])) < megabytes


def test_pil_image_that_cannot_load_is_damaged(encode_image):
    assert get_decode_error(Image.open(io.BytesIO(encode_image(make_photo(1), "PNG")[:999]))) == (
        "damaged",
        True,
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "GIF", "WEBP", "AVIF", "HEIF", "BMP"])
def test_pillow_pixel_limit_does_not_apply(encode_image, monkeypatch, format):
    data = encode_image(make_photo(1).convert("CMYK" if format == "JPEG" else "RGB"), format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    monkeypatch.setattr("lookalike.images.decoders.bitmap._ALWAYS_ALLOWED_PIXELS", 50)
    assert Picture(data).pixels(240).shape == (160, 240, 3)
    assert Image.MAX_IMAGE_PIXELS == 100
