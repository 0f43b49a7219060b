import doctest
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from skimage.feature import graycomatrix

from lookalike import UsageError
from lookalike.methods import chain

SMALL_MATRIX = [[0.75, 0.25], [0.25, 0.75]]
LARGE_MATRIX = [[0.4, 0.3, 0.3], [0.25, 0.25, 0.5], [0.4, 0, 0.6]]
images = arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.integers(0, 3))
counts = st.integers(1, 7).flatmap(lambda k: arrays(np.int64, (k, k), elements=st.integers(0, 20)))


def test_examples_in_the_docstrings():
    result = doctest.testmod(chain)
    assert result.attempted and not result.failed


def test_the_padding_example_of_the_thesis():
    assert chain.pad(SMALL_MATRIX, 3).tolist() == [[0.75, 0.25, 0], [0.25, 0.75, 0], [0.5, 0.5, 0]]
    expected = [[0.3625, 0.2875, 0.35], [0.2875, 0.2625, 0.45], [0.325, 0.275, 0.4]]
    assert_allclose(chain.product([SMALL_MATRIX, LARGE_MATRIX]), expected, rtol=1e-15)
    assert_allclose(chain.product([LARGE_MATRIX, SMALL_MATRIX]), expected, rtol=1e-15)


def test_matrices_of_one_size_keep_their_order():
    other = np.array(LARGE_MATRIX)[::-1]
    assert_allclose(chain.product([LARGE_MATRIX, other, other]), LARGE_MATRIX @ other @ other)


def test_an_image_counted_by_hand():
    image = [[0, 0, 1], [0, 1, 1], [2, 2, 1]]
    assert chain.cooccurrence(image, 3, neighbourhood=4).tolist() == [[4, 3, 1], [3, 6, 2], [1, 2, 2]]
    eight_neighbors = chain.cooccurrence(image, 3)
    assert eight_neighbors.tolist() == [[6, 5, 2], [5, 10, 4], [2, 4, 2]]
    assert chain.transition(eight_neighbors)[2].tolist() == [0.25, 0.5, 0.25]
    assert_allclose(chain.initial(eight_neighbors), np.array([6, 10, 2]) / 18)
    assert_allclose(chain.initial(eight_neighbors, 3), np.array([216, 1000, 8]) / 1224)


@given(images)
def test_counts_agree_with_scikit_image(image):
    directions = graycomatrix(image, [1], np.arange(4) * np.pi / 4, levels=4, symmetric=True)
    assert_array_equal(chain.cooccurrence(image, 4), directions.sum(axis=(2, 3)))


@given(images, st.integers(1, 4), st.sampled_from([4, 8]))
def test_counts_are_the_pairs_of_pixels_at_the_distance(image, distance, neighbourhood):
    expected = np.zeros((4, 4), int)
    for first, second in itertools.permutations(np.ndindex(image.shape), 2):
        offsets = abs(first[0] - second[0]), abs(first[1] - second[1])
        expected[image[first], image[second]] += (sum if neighbourhood == 4 else max)(offsets) == distance
    assert_array_equal(chain.cooccurrence(image, 4, distance, neighbourhood), expected)


@given(st.lists(counts, min_size=1, max_size=4))
def test_products_stay_stochastic(matrices):
    product = chain.product(map(chain.transition, matrices))
    assert product.min() >= 0
    assert_allclose(product.sum(axis=1), 1)


@given(counts, st.integers(1, 60))
def test_pi_agrees_with_explicit_powers(matrix, terms):
    transition = chain.transition(matrix)
    powers = [np.linalg.matrix_power(transition, n) for n in range(terms)]
    assert_allclose(chain.stationary(transition, terms), np.mean(powers, axis=(0, 1)), atol=1e-12)


@pytest.mark.parametrize(
    "matrix", [LARGE_MATRIX, [[0, 1, 0], [0.2, 0, 0.8], [0, 1, 0]]], ids=["regular", "periodic"]
)
def test_pi_tends_to_the_eigenvector(matrix):
    values, vectors = np.linalg.eig(np.transpose(matrix))
    exact = vectors[:, values.real.argmax()].real
    errors = [abs(chain.stationary(matrix, n) - exact / exact.sum()).max() for n in (51, 5001, 500_001)]
    assert errors[0] > 1e-3 > errors[1] > 1e-6 > errors[2]


@pytest.mark.parametrize(
    "call",
    [
        lambda: chain.cooccurrence([[0, 2]], 2),
        lambda: chain.cooccurrence([[0, -1]], 2),
        lambda: chain.cooccurrence([[0.5]], 2),
        lambda: chain.cooccurrence([[0]], 300),
        lambda: chain.cooccurrence([[0]], 2, neighbourhood=6),
        lambda: chain.transition([[1, 2]]),
        lambda: chain.transition([[np.nan]]),
        lambda: chain.pad(LARGE_MATRIX, 2),
        lambda: chain.product([]),
        lambda: chain.stationary(SMALL_MATRIX, 0),
    ],
)
def test_invalid_arguments_raise_usage_error(call):
    with pytest.raises(UsageError):
        call()
