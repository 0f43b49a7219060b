import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

from lookalike.evaluation.metrics import (
    RECALL_LEVELS,
    choose_cutoffs,
    compute_paired_interval,
    score_ranking,
    stack_scores,
)


def compute_scores(classes, ranking, cutoffs, includes_query):
    """Image 0 is the query."""
    is_relevant = np.array([True] * includes_query + [classes[i] == 0 for i in ranking], bool)
    excluded = not includes_query
    return stack_scores(
        [score_ranking(is_relevant, classes.count(0) - excluded, len(classes) - excluded, np.array(cutoffs))]
    )


@given(st.lists(st.integers(0, 2), max_size=60), st.booleans(), st.randoms(use_true_random=False))
def test_scores_agree_with_scikit_learn(other_classes, includes_query, random):
    classes = [0, 0, 1, *other_classes]
    ranking = random.sample(range(1, len(classes)), len(classes) - 1)
    truth = np.array([True] * includes_query + [classes[i] == 0 for i in ranking])
    order = -np.arange(len(truth))
    cutoffs = sorted({1, 2, len(truth) // 2, len(truth)})
    scores = compute_scores(classes, ranking, cutoffs, includes_query)

    for name in "precision", "recall", "accuracy":
        oracle = getattr(metrics, f"{name}_score")
        assert_allclose(getattr(scores, name)[0], [100 * oracle(truth, order > -n) for n in cutoffs])
    assert_allclose(scores.average_precision, 100 * metrics.average_precision_score(truth, order))
    assert_allclose(scores.r_precision, 100 * metrics.precision_score(truth, order > -truth.sum()))
    precision, recall, _ = (values[:-1] for values in metrics.precision_recall_curve(truth, order))
    assert_allclose(scores.curve[0], [100 * precision[100 * recall >= r - 1e-9].max() for r in RECALL_LEVELS])


def test_images_missing_from_a_ranking_count_as_not_found():
    """Of 2 relevant images among 5, the ranking contains one, at rank 2, and ends there."""
    scores = compute_scores([0, 0, 0, 1, 1, 1], [3, 1], [4], includes_query=False)
    assert (scores.precision, scores.recall, scores.accuracy, scores.average_precision) == (25, 50, 60, 25)
    assert scores.curve[0].tolist() == [50] * 11 + [0] * 10
    assert compute_scores([0, 0, 1], [], [1], includes_query=False).average_precision == 0


def test_the_interval_is_that_of_the_paired_t_test():
    first, second = np.random.default_rng(0).random((2, 12))
    expected = stats.ttest_rel(first, second).confidence_interval(0.95)
    assert_allclose(compute_paired_interval(first, second), [(first - second).mean(), *expected])
    assert compute_paired_interval(np.array([3.0]), np.array([1.0])) == (2, None, None)


@pytest.mark.parametrize(
    ("size", "max_cutoff", "expected"),
    [(100, 999, range(10, 101, 10)), (135, 10799, range(20, 201, 20)), (4, 319, [1, 2, 3, 4]), (2, 1, [1])],
)
def test_default_cutoffs_are_those_of_the_thesis(size, max_cutoff, expected):
    assert choose_cutoffs(size, max_cutoff) == list(expected)
