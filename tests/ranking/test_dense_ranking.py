"""The scan, diffusion, whitening and relevance feedback, on synthetic vectors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike.ranking.dense_scan import normalize_rows, quantize_vectors, scan_rows, select_nearest
from lookalike.ranking.diffusion import compute_diffusion_scores
from lookalike.ranking.nearest_neighbors import find_neighbors
from lookalike.ranking.order import Ranking, best, promote_ranking
from lookalike.ranking.relevance_feedback import compute_feedback_scores
from lookalike.ranking.shortlist import SHORTLIST_SIZE, rank_shortlist
from lookalike.ranking.whitening import fit_whitening

WIDTH = 112
generators = st.integers(0, 999).map(np.random.default_rng)


def sample_unit_vectors(rng, count):
    return normalize_rows(rng.standard_normal((count, WIDTH)))


def sample_near(rng, center, count, spread):
    return normalize_rows(center + spread * sample_unit_vectors(rng, count))


@given(generators, st.integers(0, 3000), st.integers(0, 60), st.sampled_from([2, 50, 10**6]), st.booleans())
def test_best_is_a_stable_sort(rng, size, count, levels, masked):
    scores, allowed = rng.integers(0, levels, size), rng.random(size) < 0.3 if masked else None
    order = [i for i in sorted(range(size), key=lambda i: -scores[i]) if allowed is None or allowed[i]]
    assert best(scores, count, allowed).tolist() == order[:count]


@given(generators, st.integers(1, 300), st.integers(1, 3), st.sampled_from([0, 0.1, 1]))
def test_scan_agrees_with_numpy(rng, size, count, fraction):
    vectors, queries, allowed = (
        sample_unit_vectors(rng, size),
        sample_unit_vectors(rng, count),
        rng.random(size) < fraction,
    )
    row_signatures, signatures = (
        rng.integers(-4, 5, (size, 16), np.int8),
        rng.integers(-4, 5, (count, 16), np.int8),
    )
    rows = np.hstack([quantize_vectors(vectors), row_signatures])
    cosines = (vectors @ queries.T).max(axis=1)
    positions, actual = select_nearest(scan_rows(rows, queries, allowed).products, 20)
    assert allowed[positions].all()
    assert actual == pytest.approx(cosines[positions], abs=0.012)
    assert actual == pytest.approx(np.sort(cosines[allowed])[::-1][:20], abs=0.012)
    signature_distances = ((row_signatures[:, None].astype(int) - signatures) ** 2).sum(axis=2).min(axis=1)
    assert (
        scan_rows(rows, queries, allowed, signatures).signature_distances
        == np.where(allowed, signature_distances.clip(max=255), 255)
    ).all()


def test_scan_rejects_shapes_that_do_not_fit_the_rows():
    rows = np.zeros((3, WIDTH), np.int8)
    for queries, allowed in (np.ones((1, WIDTH + 1)), None), (np.ones((1, WIDTH)), np.ones(2, bool)):
        with pytest.raises(ValueError, match="do not fit"):
            scan_rows(rows, queries, allowed)


@given(generators, st.integers(2, 200), st.integers(1, 13), st.sampled_from([1, 5, 1000]))
def test_neighbors_agree_with_a_sort(rng, size, count, distinct):
    vectors, count = sample_unit_vectors(rng, distinct)[rng.integers(0, distinct, size)], min(count, size - 1)
    cosines = vectors @ vectors.T - 9 * np.eye(size)
    others, actual = find_neighbors(vectors, count)
    assert (others == np.argsort(-cosines, axis=1, kind="stable")[:, :count]).all()
    assert actual == pytest.approx(np.take_along_axis(cosines, others, axis=1))


def test_diffusion_follows_a_chain_past_a_nearer_cluster():
    rng = np.random.default_rng(0)
    angles = np.linspace(0, np.radians(80), 40)
    arc = np.zeros((40, WIDTH))
    arc[:, 0], arc[:, 1] = np.cos(angles), np.sin(angles)
    chain, cluster = (
        sample_near(rng, arc, 40, 0.1),
        sample_near(rng, np.eye(WIDTH)[0] * 0.6 + np.eye(WIDTH)[2] * 0.8, 40, 0.1),
    )
    candidates = np.concatenate([chain, cluster])
    assert set(best(compute_feedback_scores(candidates, chain[:1], chain[:0]), 40)) != set(range(40))
    assert set(best(compute_diffusion_scores(candidates, chain[:1], chain[:0]), 40)) == set(range(40))


def test_isolated_near_neighbor_ranks_above_a_dense_cluster():
    rng = np.random.default_rng(0)
    example = sample_unit_vectors(rng, 1)
    cluster = sample_near(rng, sample_near(rng, example, 1, 1), 60, 0.3)
    candidates = np.concatenate([sample_near(rng, example, 1, 0.6), cluster, sample_unit_vectors(rng, 200)])
    assert compute_diffusion_scores(candidates, example, example[:0]).argmax() == 0


@pytest.mark.parametrize("compute_scores", [compute_feedback_scores, compute_diffusion_scores])
def test_feedback_selects_among_clusters(compute_scores):
    rng = np.random.default_rng(0)
    centers = sample_near(rng, sample_unit_vectors(rng, 1), 4, 1)
    centers[2] = sample_near(rng, centers[0], 1, 0.4)
    candidates = np.concatenate([sample_near(rng, center, 30, 0.4) for center in centers])
    assert set(best(compute_scores(candidates, centers[:2], centers[2:3]), 60)) == set(range(60))
    assert set(best(compute_scores(candidates, centers[[1, 1, 1, 1, 3]], centers[:0]), 60)) == {
        *range(30, 60),
        *range(90, 120),
    }


def test_whitening_keeps_the_directions_in_which_neighbors_agree():
    """Groups differ along 10 axes. Their members differ along 10 others, which a plain projection keeps."""
    rng = np.random.default_rng(0)
    groups = rng.standard_normal((200, 10)).repeat(4, axis=0)
    data = np.hstack([0.3 * rng.standard_normal((800, 10)), groups]).astype(np.float32)
    matrix = fit_whitening(data - data.mean(axis=0), 10)
    assert (matrix[:10] ** 2).sum() < 0.05 * (matrix[10:] ** 2).sum()


@given(
    generators,
    st.sampled_from([1, 2, 9, 30, SHORTLIST_SIZE + 50]),
    st.integers(1, 2),
    st.integers(0, 2),
    st.booleans(),
)
def test_rankings_are_complete_ordered_and_prefixes(rng, size, likes, unlikes, rerank):
    rows, allowed = quantize_vectors(sample_unit_vectors(rng, size)), rng.random(size) < 0.98
    like, unlike = sample_unit_vectors(rng, likes), sample_unit_vectors(rng, unlikes)
    products, scorer = (
        scan_rows(rows, like, allowed).products,
        compute_diffusion_scores if rerank else compute_feedback_scores,
    )
    full_ranking = rank_shortlist(products, rows.__getitem__, like, unlike, size + 5, scorer)
    assert sorted(full_ranking.positions) == np.flatnonzero(allowed).tolist()
    assert np.isfinite(full_ranking.scores).all()
    assert (np.diff(full_ranking.scores) <= 0).all()
    for n in 0, 1, 7, SHORTLIST_SIZE + 1:
        prefix = rank_shortlist(products, rows.__getitem__, like, unlike, n, scorer)
        assert prefix.positions.tolist() == full_ranking.positions[:n].tolist()
        assert prefix.scores.tolist() == full_ranking.scores[:n].tolist()


def test_promote_by_hand():
    ranking = Ranking(np.array([5, 6, 7, 8]), np.array([3.0, 2, 1, 0]))
    promoted = promote_ranking(Ranking(np.array([9, 6]), np.array([1, 0.5])), ranking)
    assert promoted.positions.tolist() == [9, 6, 5, 7]
    assert promoted.scores.tolist() == [4, 3.5, 3, 1]
    assert (promoted.pinned_count, promoted[:1].pinned_count) == (2, 1)
