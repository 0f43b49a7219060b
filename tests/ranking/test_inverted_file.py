import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lookalike.errors import UsageError
from lookalike.features.keypoints import KEYPOINT_DTYPE, MIRROR_MASK, KeypointSet
from lookalike.ranking import inverted_file
from lookalike.ranking.inverted_file import build_segment, compute_votes, plan_probes


def make_points(seed, count=50):
    return np.frombuffer(bytearray(np.random.default_rng(seed).bytes(14 * count)), KEYPOINT_DTYPE)


def vote(query, items, split=0, margins=None):
    segments = [build_segment(items[:split], 0), build_segment(items[split:], split)]
    counts = np.array([len(points) for points in items], np.uint16)
    return compute_votes(plan_probes(KeypointSet(1, 1, query, margins)), segments, counts)


def test_score_of_an_identical_item_matches_a_hand_calculation():
    query = make_points(0)
    # Each of 50 keypoints has one match of weight 9², and the item counts as having 100 keypoints.
    expected = 50 * 81 / (30 + 81) ** 0.5 / 100**0.2
    assert vote(query, [make_points(1), query, query[:0]]) == pytest.approx([0, expected, 0], rel=1e-5)


def test_only_votes_that_agree_in_rotation_and_chirality_add_up():
    query = make_points(0)
    rotated, mirrored, scrambled = query.copy(), query.copy(), query.copy()
    rotated["angle"] += 77
    mirrored["code"] ^= MIRROR_MASK
    mirrored["angle"] = 128 - query["angle"]
    scrambled["angle"] = make_points(1)["angle"]
    scores = [vote(query, [item])[0] for item in (query, rotated, mirrored, scrambled)]
    assert scores[1:3] == pytest.approx([scores[0]] * 2)
    assert scores[3] < 0.3 * scores[0]


def test_a_repeated_pattern_is_damped():
    points = make_points(0, 20)
    once, repeated = vote(points, [points, np.tile(points, 4)])
    assert 0 < repeated <= once
    assert vote(np.tile(points, 4), [points]) == pytest.approx(2 * vote(points, [points]), rel=1e-5)


def test_a_query_visits_the_words_behind_its_smallest_margins():
    query, margins = make_points(0), np.full((50, 16), 200, np.uint8)
    margins[:, [2, 9]] = 1
    items = [query.copy(), query.copy()]
    items[0]["code"] ^= np.uint64(1 << 63 - 2 | 1 << 63 - 9)
    items[1]["code"] ^= np.uint64(1 << 63 - 0 | 1 << 63 - 1)
    assert (vote(query, items, margins=margins) > 0).tolist() == [True, False]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 50), min_size=1, max_size=8), st.integers(0, 8))
def test_scores_do_not_depend_on_the_segments(counts, split):
    query = make_points(0)
    items = [query[:count] for count in counts]
    assert np.array_equal(vote(query, items, min(split, len(items))), vote(query, items))


def test_thousands_of_copies_are_found_beyond_the_scan_budget(monkeypatch):
    monkeypatch.setattr(inverted_file, "MIN_SCAN_BUDGET", 1000)
    query = make_points(0)
    scores = vote(query, [make_points(1)] + [query] * 4000)
    assert scores[0] == 0 and scores[1:].min() > 0


def test_too_many_items_are_refused():
    with pytest.raises(UsageError, match="at most 16,777,216 images"):
        build_segment([make_points(0)], 2**24)
