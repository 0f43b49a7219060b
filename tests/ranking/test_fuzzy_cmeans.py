import numpy as np
import pytest
import skfuzzy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lookalike.ranking import fuzzy_cmeans


def make_blobs(dimensions, count, separation):
    rng = np.random.default_rng(0)
    labels = np.arange(50 * count) % count
    return rng.normal(0, separation, (count, dimensions))[labels] + rng.normal(
        size=(len(labels), dimensions)
    ), labels


def test_memberships_by_hand():
    # Distances of 1 and 2 give 1/1 : 1/4 with m = 2. A point on a center belongs to it alone.
    memberships = fuzzy_cmeans.compute_memberships(np.array([[1.0], [3.0]]), np.array([[0.0], [3.0]]), 2)
    assert memberships == pytest.approx(np.array([[0.8, 0.2], [0, 1]]))


@pytest.mark.parametrize("fuzziness", [1.1, 1.5, 2])
def test_centers_agree_with_scikit_fuzzy(fuzziness):
    points, _ = make_blobs(3, 4, 2)
    initial_centers = points[:4] + 0.1
    first = fuzzy_cmeans.compute_memberships(points, initial_centers, fuzziness).T
    expected, memberships, *_ = skfuzzy.cmeans(points.T, 4, fuzziness, 1e-10, 2000, init=first)
    centers = fuzzy_cmeans.fit_centers(
        points, initial_centers, fuzziness, max_iterations=2000, tolerance=1e-10
    )
    assert centers == pytest.approx(expected, abs=1e-6)
    assert fuzzy_cmeans.compute_memberships(points, centers, fuzziness) == pytest.approx(
        memberships.T, abs=1e-6
    )


def test_the_default_fuzziness_separates_clusters_in_many_dimensions_where_2_collapses():
    points, labels = make_blobs(128, 10, 0.6)
    centers, collapsed = (
        fuzzy_cmeans.fit_centers(points, points[:10]),
        fuzzy_cmeans.fit_centers(points, points[:10], 2),
    )
    assert np.array_equal(fuzzy_cmeans.assign_clusters(points, centers)[0], labels)
    assert collapsed.std(axis=0).mean() < 0.1 * centers.std(axis=0).mean()


@given(
    arrays(np.float32, st.tuples(st.integers(1, 20), st.just(3)), elements=st.integers(-1000, 1000)),
    st.integers(1, 4),
)
def test_centers_stay_among_the_points(points, count):
    centers = fuzzy_cmeans.fit_centers(points, points[:count])
    assert (points.min(axis=0) - 0.01 <= centers).all()
    assert (centers <= points.max(axis=0) + 0.01).all()
    assert fuzzy_cmeans.compute_memberships(points, centers).sum(axis=1) == pytest.approx(1, abs=1e-5)
