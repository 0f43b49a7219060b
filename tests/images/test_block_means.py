"""The DC-only decoder, compared with libjpeg."""

import cv2
import numpy as np
import pytest
import simplejpeg
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import get_shared_path, make_photo

from lookalike import UnreadableImage
from lookalike.images.decoders.block_means import decode_block_means
from lookalike.images.picture import Picture


def decode_with_libjpeg(data):
    return simplejpeg.decode_jpeg(data, min_width=1, min_height=1)


@settings(max_examples=150)
@given(
    size=st.tuples(st.integers(16, 150), st.integers(16, 150)),
    quality=st.sampled_from([1, 30, 75, 95, 100]),
    subsampling=st.sampled_from(["4:4:4", "4:2:2", "4:2:0"]),
    optimize=st.booleans(),
    restart=st.sampled_from([0, 1, 7]),
    noise=st.sampled_from([0, 20, 255]),
    checkerboard=st.booleans(),
)
def test_block_means_equal_libjpeg_pixels(
    encode_image, size, quality, subsampling, optimize, restart, noise, checkerboard
):
    values = np.asarray(make_photo(1, size)) + np.random.default_rng(1).integers(
        -noise, noise + 1, (*size[::-1], 3)
    )
    values += (
        60 * checkerboard * (np.indices(values.shape)[:2].sum(axis=0) % 2)
    )  # long runs of zeros, no EOB code
    image = Image.fromarray(values.clip(0, 255).astype(np.uint8))
    if subsampling == "4:2:0":  # where libjpeg has finer chroma
        image = image.convert("L").convert("RGB")
    options = {"quality": quality, "subsampling": subsampling, "restart_marker_blocks": restart}
    data = encode_image(image, "JPEG", optimize=optimize, **options)
    assert np.array_equal(decode_block_means(data), decode_with_libjpeg(data))


def test_camera_photos(mean_difference):
    for path in get_shared_path("data/camera").iterdir():
        data = path.read_bytes()
        assert mean_difference(decode_block_means(data), decode_with_libjpeg(data)) <= (
            simplejpeg.decode_jpeg_header(data)[3] == "420"
        ), path


@pytest.mark.parametrize(
    "sampling", [cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_440]
)
def test_large_photo_matches_a_full_decode_with_or_without_end_marker(mean_difference, sampling):
    source = cv2.resize(np.asarray(make_photo(1, (400, 300))), (3204, 2403))
    data = cv2.imencode(".jpg", source, [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling])[1].tobytes()
    pixels = Picture(data).pixels(192)
    assert (
        mean_difference(pixels, cv2.resize(source, (192, 144), interpolation=cv2.INTER_AREA)[..., ::-1]) < 2.5
    )
    assert np.array_equal(Picture(data[:-2]).pixels(192), pixels)
    for damaged in (data[: len(data) // 2], data[: len(data) // 2] + data[-2:]):
        with pytest.raises(UnreadableImage, match="damaged"):
            Picture(damaged).pixels(192)


@pytest.mark.parametrize(
    ("mode", "options"),
    [("L", {}), ("CMYK", {}), ("RGB", {"progressive": True}), ("RGB", {"keep_rgb": True})],
)
def test_other_jpeg_variants_return_none(encode_image, mode, options):
    assert decode_block_means(encode_image(make_photo(1).convert(mode), "JPEG", **options)) is None


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(2, 1500), st.integers(0, 255)), max_size=3), st.integers(0, 40))
def test_corrupt_bytes_give_libjpeg_pixels_or_none(encode_image, changes, truncated_bytes):
    data = bytearray(
        encode_image(make_photo(1, (48, 32)), "JPEG", subsampling="4:2:2", restart_marker_blocks=5)
    )
    for offset, value in changes:
        data[offset % len(data)] = value
    data = bytes(data[: len(data) - 2 - truncated_bytes] + data[-2:])
    if (pixels := decode_block_means(data)) is None:
        assert changes or truncated_bytes
        return
    try:
        expected = decode_with_libjpeg(data)
    except ValueError:
        return  # libjpeg is stricter about fields that make no difference here
    is_in_range = ((pixels > 0) & (pixels < 255)).all(axis=2)  # libjpeg wraps values that no encoder writes
    assert np.array_equal(pixels[is_in_range], expected[is_in_range])
