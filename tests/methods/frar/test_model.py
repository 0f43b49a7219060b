"""The model's estimates, and the features made from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from statsmodels.tsa.stattools import acovf
from support import make_photo

import lookalike
from lookalike.methods.frar import Frar, features, model


def simulate_series(gammas, length, seed=0):
    series = lfilter([1], np.r_[1, -gammas], np.random.default_rng(seed).normal(0, 5, length + 500))[500:]
    return series - series.mean()


def get_feature(descriptor, name):
    return descriptor[[feature.name for feature in features.FEATURES].index(name)]


def test_coefficients_by_hand():
    # 2 sin(r 90°) cos(r 60°) / 2^r
    assert model.coefficients(2, 2, np.pi / 2, np.pi / 3, 3) == pytest.approx([0.5, 0, 0.25], abs=1e-6)


def test_lag_products_are_autocovariances():
    series = simulate_series(np.array([0.5, -0.2]), 200)
    assert model.compute_lag_products(series) == pytest.approx(200 * acovf(series, nlag=8, fft=False))
    assert model.compute_lag_products(np.array([1.0, -2, 1]), 4).tolist() == [6, -4, 1, 0, 0]


PARAMETERS = [(0.8, 1.5, 1.0, 0.4), (1.2, 2.0, 0.7, 0.3), (-0.9, 1.6, 2.0, 0.6), (1.0, 1.4, 1.9, 1.0)]


@pytest.mark.parametrize("parameters", PARAMETERS)
def test_long_series_recovers_its_parameters(parameters):
    gammas = model.coefficients(*parameters)
    fit = model.fit(100 + simulate_series(gammas, 200_000))
    assert model.coefficients(*fit)[0] == pytest.approx(gammas, abs=0.02)
    assert np.ravel(fit) == pytest.approx(parameters, abs=0.15)


@pytest.mark.parametrize("parameters", PARAMETERS)
def test_prior_bias_decreases_with_series_length(parameters):
    gammas = model.coefficients(*parameters)
    for length, max_bias in (256, 0.15), (8192, 0.03):
        fitted = model.coefficients(*model.fit([simulate_series(gammas, length, seed) for seed in range(30)]))
        assert np.median(fitted, axis=0) == pytest.approx(gammas, abs=max_bias)


def test_estimates_agree_with_the_papers_sums_written_out():
    """Equations 4 to 15 on explicit regressors, with an even grid and the prior as a factor."""
    x = simulate_series(model.coefficients(*PARAMETERS[0]), 100)
    lagged = np.array([np.r_[np.zeros(r), x, np.zeros(8 - r)] for r in range(9)])
    t, r = lagged @ lagged.T, np.arange(1, 9)

    def compute_posterior(alpha, theta, phi):
        s = np.sin(r * theta[..., None]) * np.cos(r * phi[..., None]) / alpha[..., None] ** r
        a, b = np.einsum("...r,rs,...s->...", s, t[1:, 1:], s), s @ t[0, 1:]
        c = t[0, 0] - b**2 / a + 2
        return np.exp(1 - alpha) * (c / t[0, 0]) ** -(100 / 2 + 1) * (a / c) ** -0.5, b / a

    midpoints = (np.arange(200) + 0.5) / 200, (np.arange(40) + 0.5) / 40, (np.arange(20) + 0.5) / 20
    alphas, thetas, phis = np.meshgrid(
        1 + 10 * midpoints[0], np.pi * midpoints[1], np.pi / 2 * midpoints[2], indexing="ij"
    )
    alpha = np.average(alphas, weights=compute_posterior(alphas, thetas, phis)[0])
    given_alpha = compute_posterior(alpha, thetas[0], phis[0])[0]
    theta, phi = np.average(thetas[0], weights=given_alpha), np.average(phis[0], weights=given_alpha)
    expected = compute_posterior(alpha, theta, phi)[1], alpha, theta, phi
    assert np.ravel(
        model.estimate_parameters(model.compute_lag_products(x)[None], 100, (400, 40, 20))
    ) == pytest.approx(expected, rel=0.01)


def test_features_of_stripes_by_hand():
    stripes = np.tile(np.array([60, 140], np.uint8)[None, :, None], (128, 64, 3))
    descriptor = lookalike.describe(stripes, "frar")
    assert descriptor.shape == (32, 64)
    assert get_feature(descriptor, "mean G") == pytest.approx(100)
    assert get_feature(descriptor, "log deviation G") == pytest.approx(np.log(40), abs=0.01)
    # Along rows −15/16 and 14/16; down columns 15/16 and 14/16.
    assert get_feature(descriptor, "autocorrelation 1 G") == pytest.approx(0, abs=0.005)
    assert get_feature(descriptor, "autocorrelation 2 G") == pytest.approx(14 / 16, abs=0.005)
    assert get_feature(descriptor, "anisotropy") == pytest.approx(1, abs=0.005)


def test_uniform_image_yields_the_prior_means():
    descriptor = lookalike.describe(np.full((50, 70, 3), (201, 33, 97), np.uint8), "frar")
    assert descriptor[features.COLOR].T.tolist() == [[201, 33, 97]] * 64
    for name, prior_mean in ("asinh K", 0), ("alpha", 2), ("theta", np.pi / 2), ("phi", np.pi / 4):
        assert get_feature(descriptor, f"{name} R") == pytest.approx(prior_mean, abs=0.05)


@pytest.mark.parametrize("transform", [np.rot90, np.fliplr, lambda array: np.rot90(array, 2)])
def test_rotation_only_permutes_the_tiles(transform):
    pixels = np.asarray(make_photo(1, (128, 128)))
    permutation = transform(np.arange(64).reshape(8, 8)).ravel()
    expected = features.compute_tile_features(pixels)[:, permutation]
    assert features.compute_tile_features(np.ascontiguousarray(transform(pixels))) == pytest.approx(
        expected, abs=0.01
    )


@given(
    st.integers(1, 150), st.integers(1, 150), st.sampled_from([1, 2, 256]), st.booleans(), st.integers(0, 99)
)
def test_any_image_has_a_finite_descriptor_that_round_trips(height, width, levels, gray, seed):
    pixels = (
        np.random.default_rng(seed).integers(0, levels, (height, width, 1 if gray else 3))
        * 255
        // max(levels - 1, 1)
    )
    descriptor = lookalike.describe(np.broadcast_to(pixels, (height, width, 3)).astype(np.uint8), "frar")
    stored = Frar().pack(descriptor)
    assert np.isfinite(descriptor).all()
    assert len(stored) == 2048
    assert np.array_equal(Frar().unpack(stored), descriptor)
