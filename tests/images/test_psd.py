"""Photoshop documents, written here from the file format specification."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from support import make_photo

from lookalike import UnreadableImage
from lookalike.images.picture import Picture

IMAGE = make_photo(1, (48, 32))
MASK = np.broadcast_to(np.linspace(0, 255, 48).astype(np.uint8), (32, 48))
COLOR_MODES = {"L": 1, "P": 2, "RGB": 3, "CMYK": 4, "LAB": 9}


def encode_psd(channels, mode, bit_depth=8, compression=0, version=1, layers=b"", resources=b"", palette=b""):
    samples = np.array(channels)
    if bit_depth != 32:
        samples = np.rint(samples * ((2**bit_depth - 1) / 255))
    samples = samples.astype({8: "u1", 16: ">u2", 32: ">f4"}[bit_depth])
    if compression == 3:
        samples[..., 1:] = np.diff(samples)
    rows = [row.tobytes() for channel in samples for row in channel]
    if compression == 1:
        rows = [imagecodecs.packbits_encode(row) for row in rows]
        rows.insert(0, b"".join(len(row).to_bytes(2 * version) for row in rows))
    payload = zlib.compress(b"".join(rows)) if compression > 1 else b"".join(rows)
    header = b"8BPS" + struct.pack(">H6xHIIHH", version, *samples.shape, bit_depth, COLOR_MODES[mode])
    sections = len(palette).to_bytes(4) + palette + len(resources).to_bytes(4) + resources
    return header + sections + len(layers).to_bytes(4 * version) + layers + compression.to_bytes(2) + payload


def split_channels(image):
    return [255 - np.asarray(band) if image.mode == "CMYK" else np.asarray(band) for band in image.split()]


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK", "LAB"])
@pytest.mark.parametrize("bit_depth", [8, 16])
@pytest.mark.parametrize(("compression", "version"), [(0, 1), (1, 1), (1, 2), (2, 1), (3, 1)])
def test_saved_selection_is_not_transparency(mode, bit_depth, compression, version):
    image = IMAGE.convert(mode)
    layers = (2).to_bytes(4 * version) + struct.pack(">h", 1)
    data = encode_psd([*split_channels(image), MASK], mode, bit_depth, compression, version, layers)
    assert np.array_equal(Picture(data).pixels(48), image.convert("RGB"))


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize(
    "options",
    [
        {"layers": struct.pack(">Ih", 2, -1)},
        {"layers": struct.pack(">Qh", 2, -1), "version": 2},
        {"layers": bytes(8) + b"8BIMLr16" + struct.pack(">Ih", 2, -1), "bit_depth": 16},
        {"layers": bytes(8) + b"8BIMMt16" + bytes(4), "bit_depth": 16},
        {"resources": b"8BIM" + struct.pack(">H2xIII", 1053, 8, 0, 7)},
    ],
)
def test_transparency_is_applied_without_its_white_matte(mode, options):
    image = IMAGE.convert(mode)
    matted = [channel * (MASK / 255) + (255 - MASK) for channel in split_channels(image)]
    expected = Picture(np.dstack([image.convert("RGB"), MASK])).pixels(48).astype(int)
    pixels = Picture(encode_psd([*matted, MASK, 255 - MASK], mode, **options)).pixels(48)
    np.testing.assert_allclose(pixels, expected, atol=2)


def test_white_logo_stays_visible():
    data = encode_psd([np.full((1, 2), 255), [[0, 255]]], "L", layers=struct.pack(">Ih", 2, -1))
    assert Picture(data).pixels(2)[0, :, 0].tolist() == [0, 255]


def test_32_bit_samples_are_linear():
    assert Picture(encode_psd([[[0, 0.2159, 1, 4]]], "L", 32)).pixels(4)[0, :, 0].tolist() == [
        0,
        128,
        255,
        255,
    ]


def test_indexed_color():
    image = IMAGE.convert("P", palette=Image.Palette.ADAPTIVE)
    palette = np.resize(np.uint8(image.getpalette()), (256, 3)).T.tobytes()
    assert np.array_equal(Picture(encode_psd([image], "P", palette=palette)).pixels(48), image.convert("RGB"))


def test_capture_time_is_read_from_xmp():
    xmp = b'<rdf:Description photoshop:DateCreated="2021-06-05T10:20:30"/>'
    resources = b"8BIM" + struct.pack(">H4sI", 1000, b"\2ab", 1) + b"x\0"  # a padded name and value
    resources += b"8BIM" + struct.pack(">H2xI", 1060, len(xmp)) + xmp
    assert Picture(encode_psd([MASK], "L", resources=resources)).facts.taken == "2021-06-05T10:20:30"


@pytest.mark.parametrize("compression", range(3))
def test_truncated_file_is_damaged(compression):
    with pytest.raises(UnreadableImage, match="damaged"):
        Picture(encode_psd(split_channels(IMAGE), "RGB", compression=compression)[:-500]).pixels(48)
