import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial import distance as scipy_distance
from sklearn.metrics.pairwise import additive_chi2_kernel

from lookalike.methods.thesis.distances import (
    METRICS,
    RIDGE,
    SMOOTHING,
    compute_distances,
    fit_block_whitening,
)
from lookalike.ranking.order import best

BLOCKS = np.random.default_rng(0).dirichlet(np.full(7, 0.5), (40, 2))
BLOCKS[BLOCKS < 0.02] = 0
BLOCKS /= BLOCKS.sum(axis=-1, keepdims=True)
ROWS = BLOCKS.reshape(40, -1).astype(np.float32)
WEIGHTS = np.array([2, 0.5], np.float32)


def compute_mahalanobis(a, b, block):
    covariance = np.cov(BLOCKS[:, block].T)
    inverse = np.linalg.inv(covariance + RIDGE * covariance.diagonal().mean() * np.eye(7))
    return scipy_distance.mahalanobis(a, b, inverse)


ORACLES = {
    "chi2": lambda a, b, _: -additive_chi2_kernel([a], [b]).item() / 2,
    "minkowski": lambda a, b, _: scipy_distance.minkowski(a, b, 3),
    "euclidean": lambda a, b, _: scipy_distance.euclidean(a, b),
    "manhattan": lambda a, b, _: scipy_distance.cityblock(a, b),
    "intersection": lambda a, b, _: scipy_distance.cityblock(a, b) / 2,
    "mahalanobis": compute_mahalanobis,
    "kl": lambda a, b, _: stats.entropy(a + SMOOTHING, b + SMOOTHING),
    "jeffrey": lambda a, b, _: 2 * scipy_distance.jensenshannon(a, b) ** 2,
}


@pytest.mark.parametrize("metric", METRICS)
def test_each_metric_agrees_with_another_library(metric):
    expected = [sum(WEIGHTS[k] * ORACLES[metric](BLOCKS[3, k], row[k], k) for k in (0, 1)) for row in BLOCKS]
    assert_allclose(
        compute_distances(metric, ROWS[3], ROWS, WEIGHTS, 3, fit_block_whitening(ROWS, 2)),
        expected,
        1e-4,
        1e-6,
    )


@pytest.mark.parametrize("metric", METRICS)
def test_a_distance_does_not_depend_on_the_other_rows(metric):
    whitening = fit_block_whitening(ROWS, 2)
    many = compute_distances(metric, ROWS[0], np.tile(ROWS, (200, 1)), WEIGHTS, 3, whitening)
    assert_allclose(many, np.tile(compute_distances(metric, ROWS[0], ROWS, WEIGHTS, 3, whitening), 200), 1e-5)


values = st.sampled_from([0.0, -0.0, 1.0, -1.0]) | st.floats(width=32, allow_nan=False)


@given(arrays(np.float32, 20, elements=values), st.none() | arrays(bool, 20), st.integers(0, 25))
def test_best_is_a_stable_sort_of_what_is_allowed(distance, allowed, n):
    expected = [i for i in np.argsort(distance, kind="stable") if allowed is None or allowed[i]]
    assert best(-distance, n, allowed).tolist() == expected[:n]
    many = np.tile(distance, 60)
    assert np.array_equal(best(-many, len(many)), np.argsort(many, kind="stable"))
