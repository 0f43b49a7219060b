import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lookalike.features.image_quality import measure_quality


def make_blocks():
    blocks = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    return blocks.repeat(12, axis=0).repeat(12, axis=1)


def test_sharpness_and_detail_fall_with_blur():
    measures = [measure_quality(cv2.GaussianBlur(make_blocks(), (0, 0), sigma)) for sigma in (0.3, 1, 2)]
    assert measures[0].sharpness > measures[1].sharpness > measures[2].sharpness
    assert measures[0].detail > measures[1].detail > measures[2].detail


def test_sharpness_of_a_step_edge_ignores_contrast():
    for level in 20, 250:
        pixels = np.zeros((40, 40, 3), np.uint8)
        pixels[:, 20:] = level
        # The edge gives 2 responses of equal size at step 1, and 6 at step 3.
        assert measure_quality(pixels).sharpness == pytest.approx((2 / 6) ** 0.25, rel=1e-4)


def test_motion_blur_lowers_sharpness():
    sharp = make_blocks()
    assert measure_quality(cv2.blur(sharp, (9, 1))).sharpness < measure_quality(sharp).sharpness / 2


def test_exposure_ignores_a_hot_pixel():
    pixels = np.full((100, 100, 3), (2, 2, 2), np.uint8)
    pixels[:25], pixels[99, 99] = (10, 20, 40), 255
    measures = measure_quality(pixels)
    assert (measures.shadow, measures.highlight, measures.contrast) == (2, 40, 38)
    assert measures.clipped_fraction == pytest.approx(0.75)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 120), st.integers(1, 120), st.tuples(*[st.integers(0, 255)] * 3))
def test_flat_color_of_any_size_has_no_contrast_and_no_blur(height, width, color):
    measures = measure_quality(np.full((height, width, 3), color, np.uint8))
    assert (measures.contrast, measures.sharpness, measures.highlight) == (0, 1, max(color))
