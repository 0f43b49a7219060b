"""The arithmetic of photometric verification, against independent libraries and hand calculations."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import make_photo

from lookalike.matching.photometric_verification.colors import compute_block_means, measure_colors
from lookalike.matching.photometric_verification.fitting import solve_ridge
from lookalike.matching.photometric_verification.median_filter import WINDOW_SIDE, filter_median
from lookalike.matching.photometric_verification.residuals import BLOCK_SIZE, Bands, Prediction


@given(st.integers(0, 2**32), st.integers(1, 8))
def test_the_fit_is_that_of_weighted_ridge_regression(seed, unknown_count):
    rng = np.random.default_rng(seed)
    terms, weights, damping = (
        rng.normal(size=(unknown_count + 1, 50)),
        rng.random(40),
        rng.random(unknown_count),
    )
    rows = np.vstack(
        [(terms[:, :40] * weights**0.5).T, np.eye(unknown_count, unknown_count + 1) * damping[:, None] ** 0.5]
    )
    assert np.allclose(solve_ridge(terms, weights, damping), np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0])


@given(st.integers(0, 999), st.integers(1, 70), st.integers(1, 70), st.sampled_from([2, 256]), st.booleans())
def test_medians_agree_with_scipy(seed, height, width, level_count, is_transposed):
    gray = np.random.default_rng(seed).integers(0, level_count, (height, width), np.uint8)
    gray = gray.T if is_transposed else gray
    assert np.array_equal(filter_median(gray), ndimage.median_filter(gray, WINDOW_SIDE, mode="nearest"))


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 70))
def test_block_statistics_agree_with_numpy(seed, height, width):
    rng = np.random.default_rng(seed)
    residual, first, second = arrays = rng.standard_normal((3, height, width), np.float32)
    mask = (rng.random((height, width)) < 0.5).astype(np.uint8)
    blocks = np.array(Prediction(Bands(first, first), Bands(second, second), mask, residual, 0).blocks)
    for i, j in np.ndindex(blocks.shape[1:]):
        block = np.s_[..., i * BLOCK_SIZE : (i + 1) * BLOCK_SIZE, j * BLOCK_SIZE : (j + 1) * BLOCK_SIZE]
        r, a, b = arrays[block][:, mask[block] > 0]
        expected = 0
        if len(r):
            contrast = min(abs(a).max(), abs(b).max())
            expected = len(r), abs(r).max(), np.mean(r * r), contrast, *np.mean([a * a, b * b, a * b], axis=1)
        assert np.allclose(blocks[:, i, j], expected, atol=1e-5)


def test_block_means_agree_with_opencv():
    pixels = np.asarray(make_photo(2, (90, 60)))
    ycrcb = cv2.cvtColor(pixels[:56, :88].astype(np.float32) / 255, cv2.COLOR_RGB2YCrCb) * 255
    expected = ycrcb.reshape(7, 8, 11, 8, 3).mean(axis=(1, 3)) - (128, 127.5, 127.5)
    assert compute_block_means(pixels)[:7, :11] == pytest.approx(expected, abs=0.1)


def test_a_brightness_offset_is_a_luma_shift_alone():
    means = compute_block_means(np.asarray(make_photo(2, (240, 160))))
    mask, contrast = np.ones((20, 30), bool), np.zeros((20, 30), np.float32)
    colors = measure_colors(means, means + np.float32([5, 0, 0]), mask, contrast, loss=0)
    assert (colors.luma_shift, colors.chroma_shift, colors.hue_correlation) == pytest.approx(
        (5, 0, 1), abs=0.02
    )
