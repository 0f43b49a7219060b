"""Regions, and Hotelling's test against statsmodels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.multivariate.manova import MANOVA
from statsmodels.stats import multivariate
from support import make_photo

import lookalike
from lookalike.methods.frar import hotelling, regions


def draw_samples(features, shift, seed=0, count=1):
    rng = np.random.default_rng(seed)
    mixing = np.eye(features) + rng.normal(0, 0.1, (features, features))
    samples = mixing @ rng.normal(size=(count + 1, features, 64))
    return samples[0].astype(np.float32), (samples[1:] + shift).astype(np.float32)


@pytest.mark.parametrize(("features", "shift"), [(3, 0.3), (12, 0), (32, 0.1), (32, 1)])
def test_one_region_is_the_two_sample_test(features, shift):
    x, others = draw_samples(features, shift, count=3)
    t2 = hotelling.compute_t_squared(x, others, np.zeros(features))
    expected = [multivariate.test_mvmean_2indep(x.T.astype(float), y.T.astype(float)) for y in others]
    assert t2 == pytest.approx([test.t2 for test in expected], rel=1e-4)
    assert hotelling.compute_p_value(t2, features, 64) == pytest.approx(
        [test.pvalue for test in expected], rel=1e-3
    )


def test_several_regions_are_a_multivariate_analysis_of_variance():
    x, others = draw_samples(10, 0.15)
    cuts = np.array([(0, 9, (1, 0, 0)), (0, 20, (0, 1, 0))], regions.CUT_DTYPE)
    cells = np.r_[regions.apply_cuts(x, cuts), 3 + regions.apply_cuts(others[0], cuts)]
    analysis = MANOVA(np.hstack([x, others[0]]).T.astype(float), np.eye(6)[cells])
    table = analysis.mv_test([("same", np.hstack([np.eye(3), -np.eye(3)]))]).results["same"]["stat"]
    expected = table.loc["Hotelling-Lawley trace"]
    t2 = hotelling.compute_t_squared(x, others, np.zeros(10), cuts)
    assert t2[0] == pytest.approx(expected["Value"] * (128 - 6), rel=1e-4)
    assert hotelling.compute_p_value(t2, 10, 64, 3)[0] == pytest.approx(expected["Pr > F"], rel=1e-3)


def test_the_ridge_is_added_to_the_pooled_covariance():
    x, y = np.zeros((3, 64)), np.ones((1, 3, 64)) * [[1], [2], [0]]
    assert hotelling.compute_t_squared(x, y, np.array([4, 1, 1])) == pytest.approx([32 * (1 / 4 + 4)])


def test_independent_tiles_are_rejected_at_the_nominal_rate():
    t2 = [hotelling.compute_t_squared(*draw_samples(32, 0, seed), np.zeros(32))[0] for seed in range(1000)]
    assert np.mean(hotelling.compute_p_value(np.array(t2), 32, 64) < 0.1) == pytest.approx(0.1, abs=0.03)


def describe_bands(*colors_and_rows):
    rows = [np.full((16 * count, 128, 3), color) for color, count in colors_and_rows]
    noise = np.random.default_rng(0).integers(-5, 6, (128, 128, 1))
    return lookalike.describe((np.vstack(rows) + noise).astype(np.uint8), "frar")


def test_the_coefficient_of_variation_distinguishes_texture_from_structure():
    low_contrast, high_contrast = describe_bands((80, 4), (120, 4)), describe_bands((70, 4), (130, 4))
    assert [
        regions.compute_variation(low_contrast),
        regions.compute_variation(high_contrast),
    ] == pytest.approx([0.2, 0.3], abs=0.005)
    assert [len(regions.segment_tiles(tiles, 3)) for tiles in (low_contrast, high_contrast)] == [0, 1]


def test_regions_follow_the_colors_and_find_their_counterparts():
    sky, grass, sand = (60, 120, 240), (20, 140, 20), (240, 220, 120)
    query, target = (
        describe_bands((sky, 2), (grass, 5), (sand, 1)),
        describe_bands((sand, 1), (sky, 2), (grass, 5)),
    )
    cuts = regions.segment_tiles(query, 3)
    labels = regions.apply_cuts(query, cuts)
    assert len(set(labels[[0, 16, 56]])) == 3
    assert labels.tolist() == np.repeat(labels[[0, 16, 56]], [16, 40, 8]).tolist()
    assert regions.apply_cuts(target, cuts).tolist() == np.roll(labels, 8).tolist()


@given(st.integers(0, 999), st.integers(1, 8))
def test_counterparts_have_the_size_of_the_querys_regions(seed, max_regions):
    query, flat = lookalike.describe(make_photo(seed), "frar"), np.zeros((32, 64), np.float32)
    cuts = regions.segment_tiles(query, max_regions)
    sizes = np.bincount(regions.apply_cuts(query, cuts))
    assert len(sizes) <= max_regions
    assert sizes.min() >= regions.MIN_REGION_TILES
    assert np.bincount(regions.apply_cuts(flat, cuts)).tolist() == sizes.tolist()
