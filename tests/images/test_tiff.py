"""TIFF layouts, each compared with the 8-bit image that it was made from."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import make_photo

from lookalike import UnreadableImage
from lookalike.images.picture import Picture

RGB = np.array(make_photo(1, (48, 32)))
RGB[0, :2] = [[0], [255]]
GRAY = RGB[..., 1:2]
ALPHA = np.broadcast_to(np.linspace(0, 255, 48).astype(np.uint8)[:, None], (32, 48, 1))
PLANAR_CONFIGURATIONS = pytest.mark.parametrize("planarconfig", ["contig", "separate"])


def encode_tiff(samples, photometric, planarconfig="contig", **options):
    if samples.shape[2] == 1:
        samples, planarconfig = samples[..., 0], None
    elif planarconfig == "separate":
        samples = np.moveaxis(samples, 2, 0)
    file = io.BytesIO()
    tifffile.imwrite(file, samples, photometric=photometric, planarconfig=planarconfig, **options)
    return file.getvalue()


def convert_samples(samples, dtype):
    """Scale 0…255 to 0…1 for a float `dtype`, and to 0…maximum for an integer one."""
    white = 1 if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max * (1 - 1e-12)
    scaled = samples / 255 * white
    return (scaled if white == 1 else np.rint(scaled)).astype(dtype)


def assert_decodes_to(data, expected, tolerance=1):
    np.testing.assert_allclose(
        Picture(data).pixels(48), Picture(expected).pixels(48).astype(int), atol=tolerance
    )


@PLANAR_CONFIGURATIONS
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "i2", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    "options",
    [{}, {"byteorder": ">"}, {"byteorder": ">", "compression": "lzw", "tile": (16, 16), "predictor": True}],
)
def test_sample_formats(planarconfig, dtype, options):
    if dtype == "u8":
        options = options | {"predictor": None}  # tifffile cannot write it
    cmyk = Image.fromarray(RGB).convert("CMYK")
    for photometric, samples, expected in [
        ("rgb", RGB, RGB),
        ("minisblack", GRAY, GRAY),
        ("miniswhite", 255 - GRAY, GRAY),
        ("separated", np.asarray(cmyk), cmyk),
    ]:
        assert_decodes_to(
            encode_tiff(convert_samples(samples, dtype), photometric, planarconfig, **options), expected
        )


@PLANAR_CONFIGURATIONS
@pytest.mark.parametrize("bit_depth", [10, 12, 14])
@pytest.mark.parametrize(("photometric", "expected"), [("rgb", RGB), ("minisblack", GRAY)])
def test_packed_samples(planarconfig, bit_depth, photometric, expected):
    samples = np.rint(expected / 255 * (2**bit_depth - 1)).astype("u2")
    assert_decodes_to(encode_tiff(samples, photometric, planarconfig, bitspersample=bit_depth), expected)


@pytest.mark.parametrize("dtype", ["i1", "i2"])
def test_signed_samples_span_their_dtype(dtype):
    limits = np.iinfo(dtype)
    samples = (GRAY / 255 * (limits.max - limits.min) + limits.min).round().astype(dtype)
    assert_decodes_to(encode_tiff(samples, "minisblack"), GRAY)


@PLANAR_CONFIGURATIONS
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize(("photometric", "color"), [("rgb", RGB), ("minisblack", GRAY)])
@pytest.mark.parametrize("extrasamples", [(0,), (0, 0, 0, 0), (1,), (2,), (0, 2), (2, 0)])
def test_only_alpha_samples_are_transparency(
    planarconfig, compression, dtype, photometric, color, extrasamples
):
    stored = color * (ALPHA / 255) if 1 in extrasamples else color
    samples = np.dstack([stored, *(ALPHA if code else 255 - ALPHA for code in extrasamples)])
    options = {"extrasamples": extrasamples, "compression": compression}
    data = encode_tiff(convert_samples(samples, dtype), photometric, planarconfig, **options)
    assert_decodes_to(data, np.dstack([color, ALPHA]) if any(extrasamples) else color, tolerance=2)


def test_16_bit_lab():
    lab = Image.fromarray(RGB).convert("LAB")
    samples = np.frombuffer(lab.tobytes(), np.uint8).reshape(RGB.shape).astype("u2") << 8
    assert_decodes_to(encode_tiff(samples, "cielab"), lab)


@pytest.mark.parametrize("compression", ["zstd", "lzma", "png", "jpegxl", "jpeg2000", "lerc"])
def test_compressions(compression):
    assert_decodes_to(encode_tiff(RGB, "rgb", compression=compression), RGB)


def test_truncated_planar_float_file_is_damaged():
    data = encode_tiff(convert_samples(RGB, "f4"), "rgb", "separate")
    with pytest.raises(UnreadableImage, match="damaged"):
        Picture(data[:-2000]).pixels(48)


def decode_written_pages(*pages):
    with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
        for samples, options in pages:
            writer.write(samples, metadata=None, **options)
    return Picture(buffer.getvalue())


RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def test_preview_before_the_image_is_skipped():
    picture = decode_written_pages((RAMP[:4, :4], {"subfiletype": 1}), (RAMP, {}))
    assert (picture.facts.width, picture.facts.frames) == (16, 1)
    assert (picture.pixels(16)[..., 0] == RAMP).all()


@pytest.mark.parametrize("bit_depth", [10, 12, 16])
@pytest.mark.parametrize("channel_count", [1, 3])
def test_data_of_fewer_bits_in_16_bit_words_spans_the_full_range(bit_depth, channel_count):
    samples = np.rint(np.dstack([RAMP] * channel_count).squeeze() / 255 * (2**bit_depth - 1))
    assert (decode_written_pages((samples.astype(np.uint16), {})).pixels(16)[..., 0] == RAMP).all()


@pytest.mark.parametrize("value", [np.nan, -np.inf, -9999, np.finfo(np.float32).min])
def test_missing_float_sample_does_not_affect_the_range(value):
    samples = RAMP / np.float32(255)
    samples[0, 0] = value
    assert (decode_written_pages((samples, {})).pixels(16)[..., 0] == RAMP).all()


def test_dark_16_bit_photo_is_not_taken_for_14_bit_data():
    expected = np.dstack([RAMP // 5] * 3)
    assert (decode_written_pages((expected.astype(np.uint16) * 257, {})).pixels(16) == expected).all()
