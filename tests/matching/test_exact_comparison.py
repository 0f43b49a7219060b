"""A copy is redundant only if the kept file has all its samples and all its other data."""

import io
import struct
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms
from support import make_photo

from lookalike.matching.exact_comparison import (
    Container,
    UnsupportedContainer,
    find_missing_metadata,
    have_equal_samples,
)

PHOTO = make_photo(1, (64, 48))
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "AVIF", "HEIF"]


def encode_image(image_format, image=PHOTO, **options):
    buffer = io.BytesIO()
    if image_format == "HEIF":
        pillow_heif.from_pillow(image).save(buffer, **options)
    else:
        image.save(buffer, image_format, **options)
    return buffer.getvalue()


def encode_tiff(samples, **options):
    tifffile.imwrite(buffer := io.BytesIO(), samples, metadata=None, **options)
    return buffer.getvalue()


def encode_chunk(chunk_type, payload):
    return len(payload).to_bytes(4) + chunk_type + payload + zlib.crc32(chunk_type + payload).to_bytes(4)


def encode_exif(tag, value):
    exif = Image.Exif()
    exif[tag] = value
    return exif.tobytes()


def is_redundant(image_format, kept_data, copy_data):
    kept, copy = Container(kept_data, image_format), Container(copy_data, image_format)
    return not find_missing_metadata(kept, copy) and have_equal_samples(kept, copy)


def add_unknown_data(image_format, data):
    match image_format:
        case "JPEG":
            return data[:2] + b"\xff\xe3\0\6heat" + data[2:]
        case "PNG":
            return data[:-12] + encode_chunk(b"heAt", b"heat") + data[-12:]
        case "WEBP":
            return b"RIFF" + struct.pack("<I", len(data) + 4) + data[8:] + b"HEAT\3\0\0\0abc\0"
        case "GIF":
            return data[:-1] + b"!\xff\x0bTHERMALS1.0\4heat\0;"
        case "TIFF":
            return encode_image("TIFF", tiffinfo={65000: "heat"})
    return data + b"\0\0\0\x0cuuidheat"


@pytest.mark.parametrize("image_format", FORMATS)
def test_unknown_data_counts(image_format):
    plain = encode_image(image_format)
    trailer = b"\0\0\0\x0cmpvdfilm"
    for extended in add_unknown_data(image_format, plain), plain + trailer:
        assert is_redundant(image_format, extended, plain)
        assert not is_redundant(image_format, plain, extended)
    assert not is_redundant(image_format, plain + trailer, plain + trailer.upper())


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_file_without_exif_is_redundant(image_format):
    plain, tagged = encode_image(image_format), encode_image(image_format, exif=encode_exif(270, "Ferry"))
    assert is_redundant(image_format, tagged, plain)
    assert not is_redundant(image_format, plain, tagged)
    assert not is_redundant(image_format, tagged, encode_image(image_format, exif=encode_exif(270, "Berry")))


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize(
    "options", [{"exif": encode_exif(274, 3)}, {"icc_profile": PROFILE}], ids=["orientation", "profile"]
)
def test_orientation_and_profile_must_match_both_ways(image_format, options):
    plain, tagged = encode_image(image_format), encode_image(image_format, **options)
    assert not is_redundant(image_format, tagged, plain)
    assert not is_redundant(image_format, plain, tagged)


@pytest.mark.parametrize(
    ("image_format", "options", "other_options"),
    [
        ("JPEG", {}, {"optimize": True}),
        ("JPEG", {}, {"progressive": True}),
        ("PNG", {}, {"compress_level": 0}),
        ("WEBP", {"lossless": True}, {"method": 0, "quality": 0}),
        ("TIFF", {}, {"compression": "tiff_lzw"}),
    ],
)
def test_other_encoding_of_equal_samples_is_redundant(image_format, options, other_options):
    first, second = (
        encode_image(image_format, **options),
        encode_image(image_format, **options | other_options),
    )
    assert first != second
    assert is_redundant(image_format, first, second)
    edited = PHOTO.copy()
    edited.paste("red", (60, 44, 64, 48))
    assert not is_redundant(
        image_format, first, encode_image(image_format, edited, **options | other_options)
    )


@pytest.mark.parametrize(
    ("image_format", "options"), [("PNG", {}), ("TIFF", {}), ("WEBP", {"lossless": True, "exact": True})]
)
def test_color_under_transparency_counts(image_format, options):
    images = [Image.new("RGBA", (8, 8), (red, 0, 0, 0)) for red in (10, 11)]
    assert not is_redundant(image_format, *(encode_image(image_format, each, **options) for each in images))


def test_lowest_bit_of_deep_samples_counts():
    samples = np.full((2, 8, 8, 3), 30000, np.uint16)
    edited = samples.copy()
    edited[1, 7, 7, 2] += 1
    assert is_redundant("TIFF", encode_tiff(samples), encode_tiff(samples, compression="zlib", bigtiff=True))
    assert not is_redundant("TIFF", encode_tiff(samples), encode_tiff(edited))
    first, second, third = (
        cv2.imencode(".png", page, [cv2.IMWRITE_PNG_COMPRESSION, level])[1].tobytes()
        for page, level in [(samples[1], 0), (samples[1], 9), (edited[1], 9)]
    )
    assert is_redundant("PNG", first, second)
    assert not is_redundant("PNG", first, third)


@pytest.mark.parametrize("image_format", ["PNG", "GIF", "TIFF"])
def test_palette_and_indices_count(image_format):
    def encode_mask(index, palette):
        mask = Image.new("P", (8, 8), index)
        mask.putpalette(palette)
        return encode_image(image_format, mask, optimize=False)

    assert not is_redundant(image_format, encode_mask(0, [9] * 6), encode_mask(1, [9] * 6))
    assert not is_redundant(image_format, encode_mask(0, [9] * 6), encode_mask(0, [8] * 6))


@pytest.mark.parametrize("image_format", ["PNG", "GIF", "WEBP", "AVIF"])
def test_later_frames_and_timing_count(image_format):
    def encode_animation(seed, duration):
        frames = [make_photo(seed, PHOTO.size)]
        return encode_image(image_format, save_all=True, append_images=frames, duration=duration)

    animation = encode_animation(2, 100)
    assert is_redundant(image_format, animation, animation)
    assert not is_redundant(image_format, animation, encode_animation(3, 100))
    assert not is_redundant(image_format, animation, encode_animation(2, 200))


def test_equal_compressed_data_is_not_decoded(monkeypatch):
    monkeypatch.delattr(Container, "hash_samples")
    png = encode_image("PNG")
    stream = png[png.index(b"IDAT") + 4 : -16]
    chunks = encode_chunk(b"IDAT", stream[:100]) + encode_chunk(b"IDAT", stream[100:])
    assert is_redundant("PNG", png, png[:33] + chunks + png[-12:])
    for image_format in FORMATS:
        data = encode_image(image_format)
        assert is_redundant(image_format, add_unknown_data(image_format, data), data)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA"])
def test_png_of_any_color_type_is_compared_by_its_samples(mode):
    image = PHOTO.convert(mode)
    kept = encode_image("PNG", image)
    assert is_redundant("PNG", kept, encode_image("PNG", image, compress_level=0))
    assert not is_redundant("PNG", kept, encode_image("PNG", image.rotate(180)))


def test_second_mpo_frame_counts():
    first, second = (
        encode_image("MPO", save_all=True, append_images=[make_photo(seed, PHOTO.size)]) for seed in (2, 3)
    )
    assert "trailing data" in find_missing_metadata(Container(first, "JPEG"), Container(second, "JPEG"))


def test_density_counts_unless_lossy():
    kept, copy = (Container(encode_image("JPEG", dpi=(dpi, dpi)), "JPEG") for dpi in (72, 300))
    assert find_missing_metadata(kept, copy) == ["JFIF density"]
    assert find_missing_metadata(kept, copy, lossy=True) == []


def test_segments_of_one_type_keep_their_order():
    data, first, second = encode_image("JPEG"), b"\xff\xe3\0\3a", b"\xff\xe3\0\3b"
    assert not is_redundant(
        "JPEG", data[:2] + first + second + data[2:], data[:2] + second + first + data[2:]
    )


def test_data_inside_the_compressed_stream_is_unsupported():
    jpeg, png = encode_image("JPEG"), encode_image("PNG")
    for image_format, data, copy in [
        ("JPEG", jpeg, jpeg[:-2] + b"a hidden message of some length" + jpeg[-2:]),
        ("PNG", png, png[:-12] + encode_chunk(b"IDAT", b"hidden") + png[-12:]),
        ("PNG", png, png[:-20]),
        ("BMP", encode_image("BMP"), encode_image("BMP") + b"\0"),
    ]:
        with pytest.raises(UnsupportedContainer):
            is_redundant(image_format, data, copy)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "GIF", "TIFF"])
@settings(max_examples=100)
@given(position=st.floats(0, 1, exclude_max=True), mask=st.integers(1, 255))
def test_corrupt_file_is_redundant_only_if_pillow_decodes_equal_pixels(image_format, position, mask):
    data = encode_image(image_format, PHOTO.resize((12, 8)))
    corrupt = bytearray(data)
    corrupt[16 + int(position * (len(data) - 16))] ^= mask  # The caller has checked the signature.
    with suppress(UnsupportedContainer):
        if is_redundant(image_format, data, bytes(corrupt)):
            assert Image.open(io.BytesIO(corrupt)).tobytes() == Image.open(io.BytesIO(data)).tobytes()
