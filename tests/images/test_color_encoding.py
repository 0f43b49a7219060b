"""HDR and wide-gamut files, encoded here with the published matrices and curves, must match their source."""

import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image
from support import make_photo

from lookalike.images.picture import Picture

SRGB = np.asarray(make_photo(1, (8, 8)).resize((64, 64)))
LIGHT = np.where(SRGB <= 10, SRGB / 255 / 12.92, ((SRGB / 255 + 0.055) / 1.055) ** 2.4)
BT2020 = LIGHT @ np.transpose([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
P3 = LIGHT @ np.transpose([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
ADOBE = LIGHT @ np.transpose([[0.7152, 0.2848, 0], [0, 1, 0], [0, 0.0412, 0.9588]])
ADOBE_IMAGE = Image.fromarray(np.rint(255 * ADOBE ** (256 / 563)).astype(np.uint8))


def encode_pq(light):
    power = (light * 203 / 10000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def encode_hlg(light):
    display = light * 203 / 1000 + 1e-9
    scene = display * (display @ [0.2627, 0.6780, 0.0593])[..., None] ** (-0.2 / 1.2)
    upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


SIGNALS = {  # by H.273 primaries and transfer function
    (9, 16): encode_pq(BT2020),
    (9, 18): encode_hlg(BT2020),
    (12, 13): np.where(P3 < 0.0031308, 12.92 * P3, 1.055 * P3 ** (1 / 2.4) - 0.055),
    (1, 8): LIGHT,
}


def quantize(signal, bit_depth):
    return np.rint(signal * (2**bit_depth - 1)).astype(np.uint16)


@pytest.mark.parametrize(("primaries", "transfer"), SIGNALS)
@pytest.mark.parametrize("format", ["PNG", "AVIF", "HEIF", "JXL"])
def test_code_points_are_applied(mean_difference, insert_chunk, tmp_path, format, primaries, transfer):
    signal = SIGNALS[primaries, transfer]
    if format == "PNG":
        png = imagecodecs.png_encode(quantize(signal, 16))
        data = insert_chunk(png, b"cICP", bytes([primaries, transfer, 0, 1]))
    elif format == "AVIF":
        options = {"primaries": primaries, "transfer": transfer, "bitspersample": 10, "speed": 10}
        data = imagecodecs.avif_encode(quantize(signal, 10), **options)
    elif format == "JXL":
        options = {"primaries": 11 if primaries == 12 else primaries, "transfer": transfer}
        data = imagecodecs.jpegxl_encode(quantize(signal, 12), bitspersample=12, effort=1, **options)
    else:
        heif = pillow_heif.from_bytes("RGB;16", (64, 64), quantize(signal, 16).tobytes())
        options = {"color_primaries": primaries, "transfer_characteristics": transfer, "chroma": 444}
        heif.save(tmp_path / "a.hif", quality=-1, save_nclx_profile=True, matrix_coefficients=9, **options)
        data = (tmp_path / "a.hif").read_bytes()
    picture = Picture(data)
    assert mean_difference(picture.pixels(64), SRGB) < (0.5 if format in ("PNG", "JXL") else 1.5)
    assert picture.min_decoder_version == 2 or (format, primaries) == ("JXL", 12)  # read through ICC


def test_hdr_highlight_keeps_its_hue(insert_chunk):
    png = imagecodecs.png_encode(quantize(encode_pq(np.array([[[0.2159, 0, 1]]]) * 5), 16))
    assert Picture(insert_chunk(png, b"cICP", bytes([1, 16, 0, 1]))).pixels(1).tolist() == [[[128, 0, 255]]]


def test_png_chromaticities_and_gamma_are_applied(encode_image, mean_difference, insert_chunk):
    chromaticities = struct.pack(">8I", 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000)
    png = insert_chunk(encode_image(ADOBE_IMAGE, "PNG"), b"cHRM", chromaticities)
    png = insert_chunk(png, b"gAMA", (45471).to_bytes(4))
    assert mean_difference(Picture(png).pixels(64), SRGB) < 0.6
    assert np.array_equal(Picture(insert_chunk(png, b"sRGB", b"\0")).pixels(64), ADOBE_IMAGE)


@pytest.mark.parametrize(
    ("chunk_type", "payload"),
    [
        (b"gAMA", (45455).to_bytes(4)),
        (b"gAMA", bytes(4)),
        (b"cHRM", struct.pack(">8I", 31269, 32899, 63999, 33001, 30000, 60000, 15000, 5999)),
        (b"cHRM", bytes(32)),
        (b"cICP", bytes([1, 13, 0, 1])),
    ],
)
def test_srgb_or_invalid_png_chunks_change_nothing(insert_chunk, chunk_type, payload):
    png = insert_chunk(imagecodecs.png_encode(SRGB), chunk_type, payload)
    assert np.array_equal(Picture(png).pixels(64), SRGB)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize(
    ("color_space", "index", "is_adobe_rgb"),
    [(0xFFFF, "R03", True), (2, "R98", True), (0xFFFF, "R98", False), (1, "R98", False)],
)
def test_exif_adobe_rgb_is_applied(encode_image, mean_difference, format, color_space, index, is_adobe_rgb):
    exif = Image.Exif()
    exif[34665] = {40961: color_space, 40965: {1: index}}
    options = {"quality": 100, "subsampling": 0} if format == "JPEG" else {}
    picture = Picture(encode_image(ADOBE_IMAGE, format, exif=exif.tobytes(), **options))
    assert mean_difference(picture.pixels(64), SRGB if is_adobe_rgb else ADOBE_IMAGE) < 1.5
    assert picture.min_decoder_version == 1 + is_adobe_rgb
