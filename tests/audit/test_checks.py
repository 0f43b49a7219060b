"""The checks as functions of measures and vectors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import make_photo

from lookalike.audit import label_checks
from lookalike.audit.image_checks import score_quality
from lookalike.audit.label_checks import score_labels
from lookalike.features.image_quality import QualityMeasures, measure_quality
from lookalike.ranking.dense_scan import normalize_rows

PHOTO = QualityMeasures(0.5, 20, 120, 3, 252, 249, 0, 0)
DARK = PHOTO._replace(brightness=18, highlight=40, contrast=38)


def list_issues(measures, classes=None, sizes=None):
    sizes = np.array(sizes or [(400, 300)] * len(measures))
    scores = score_quality(np.array(measures), sizes, np.array(classes or [0] * len(measures)))
    return [[issue for issue, each in scores.items() if each[i] > 0.5] for i in range(len(measures))]


@pytest.mark.parametrize("peer_count", [0, 1, 30])
@pytest.mark.parametrize(
    ("measures", "expected"),
    [
        (DARK, ["dark"]),
        (PHOTO._replace(brightness=237, shadow=215, contrast=38), ["bright"]),
        (PHOTO._replace(sharpness=0.16), ["blurry"]),
        (PHOTO._replace(sharpness=0.16, shadow=118, highlight=122, contrast=4), ["blank"]),
        (PHOTO._replace(brightness=5), ["dark"]),
    ],
)
def test_fault_is_reported_among_any_number_of_peers(measures, expected, peer_count):
    assert list_issues([measures] + [PHOTO] * peer_count) == [expected] + [[]] * peer_count


def test_dark_class_and_soft_set_are_not_reported_as_a_whole():
    assert not any(list_issues([DARK] * 10 + [PHOTO] * 30, [1] * 10 + [2] * 30))
    assert not any(list_issues([PHOTO._replace(sharpness=0.18)] * 30))


def test_gain_is_bright_unless_the_class_shares_it_but_a_white_background_is_not():
    pixels = np.array(make_photo(0))
    overexposed = measure_quality((pixels * 3.0).clip(0, 255).astype(np.uint8))
    product = measure_quality(np.pad(pixels // 2, [(60, 60), (60, 60), (0, 0)], constant_values=255))
    is_bright = ["bright" in each for each in list_issues([overexposed, product] + [PHOTO] * 10)]
    assert is_bright[:2] == [True, False]
    assert not any("bright" in each for each in list_issues([overexposed] * 10))


def test_blurry_class_among_sharp_classes_is_reported():
    issues = list_issues([PHOTO._replace(sharpness=0.15)] * 10 + [PHOTO] * 30, [1] * 10 + [2] * 30)
    assert issues == [["blurry"]] * 10 + [[]] * 30


def test_size_is_odd_relative_to_the_set():
    sizes = [(40, 30), (4000, 3000), (1200, 100), (300, 400), (640, 360)] + [(400, 300)] * 20
    assert list_issues([PHOTO] * 25, sizes=sizes) == [["odd_size"]] * 3 + [[]] * 22
    assert not any(list_issues([PHOTO] * 25, sizes=[(32, 32)] * 25))


def make_clusters(sizes, seed=0):
    """Return unit vectors around a random center for each class, and the classes, numbered from 1."""
    rng, classes = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)) + 1, sizes)
    return normalize_rows(
        rng.normal(size=(len(sizes) + 1, 96))[classes] + 0.6 * rng.normal(size=(len(classes), 96))
    ), classes


def list_reported(scores):
    return np.flatnonzero(scores > 0.5).tolist()


@given(st.lists(st.integers(1, 40), max_size=10), st.integers(0, 99))
def test_exactly_the_injected_faults_are_found_with_any_class_sizes(other_sizes, seed):
    vectors, classes = make_clusters([40, 40, *other_sizes], seed)
    classes[0], vectors[1] = 2, normalize_rows(np.random.default_rng(seed + 100).normal(size=96))
    result = score_labels(vectors, classes, np.arange(len(classes)))
    assert (list_reported(result.mislabelled), list_reported(result.outlier)) == ([0], [1])
    assert result.suggested_classes[0] == 1


def test_copies_do_not_vouch_for_each_other():
    vectors, classes = make_clusters([40, 40])
    groups = np.arange(80)
    vectors[:8], classes[:8], groups[:8] = vectors[0], 2, 0
    assert list_reported(score_labels(vectors, classes, groups).mislabelled) == list(range(8))


def test_uninformative_or_identical_vectors_give_no_issue():
    classes = np.arange(200) % 4 + 1
    for vectors in (
        normalize_rows(np.random.default_rng(0).normal(size=(200, 64))),
        np.zeros((200, 8), np.float32),
    ):
        result = score_labels(vectors, classes, np.arange(200))
        assert not list_reported(result.mislabelled) + list_reported(result.outlier)


def test_unlabeled_images_get_no_label_score_and_are_never_suggested():
    vectors, classes = make_clusters([30, 30, 30])
    classes[60:], vectors[0] = 0, vectors[61]
    result = score_labels(vectors, classes, np.arange(90))
    assert np.isnan(result.mislabelled[60:]).all()
    assert result.suggested_classes[0] != 0


def test_sampled_references_and_small_batches_find_the_same_faults(monkeypatch):
    monkeypatch.setattr(label_checks, "REFERENCE_COUNT", 100)
    monkeypatch.setattr(label_checks, "_BATCH_ELEMENTS", 5000)
    vectors, classes = make_clusters([200, 100, 50])
    classes[[5, 340]] = 2
    assert list_reported(score_labels(vectors, classes, np.arange(350)).mislabelled) == [5, 340]
