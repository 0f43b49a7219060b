"""Ranking by unit vectors: shortlist the nearest rows of a dense scan, then score the shortlist."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from lookalike.ranking.dense_scan import normalize_rows, select_nearest
from lookalike.ranking.order import Ranking, best
from lookalike.ranking.whitening import MIN_SAMPLE_SIZE, fit_whitening

SHORTLIST_SIZE = 800  # rows that are scored again; independent of `n`, so a shorter ranking is a prefix


def rank_shortlist(
    products: np.ndarray,
    get_vectors: Callable[[np.ndarray], ArrayLike],
    like: np.ndarray,
    unlike: np.ndarray,
    n: int,
    compute_scores: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
    refit: bool = False,
) -> Ranking:
    """Rank the top `n` rows from the `products` of a scan. Rows past the shortlist keep the scan's order.

    `compute_scores` gets the shortlist's vectors, `like` and `unlike`, each as rows of unit vectors.
    `refit` first whitens them on the shortlist, for rows whose whitening was fitted to other images.
    """
    positions, cosines = select_nearest(products, max(n, SHORTLIST_SIZE))
    if not len(positions):
        return Ranking(positions, cosines)
    shortlist = positions[:SHORTLIST_SIZE]
    vectors = [normalize_rows(get_vectors(shortlist)), like, unlike]
    if refit and len(shortlist) >= MIN_SAMPLE_SIZE:
        mean = vectors[0].mean(axis=0)
        whitening = fit_whitening(vectors[0] - mean, len(mean))
        vectors = [normalize_rows((rows - mean) @ whitening) for rows in vectors]
    scores = compute_scores(*vectors).astype(np.float64)
    order = best(scores, n)
    tail_scores = scores.min() + (cosines[SHORTLIST_SIZE:] - cosines[len(shortlist) - 1])
    positions = np.concatenate([shortlist[order], positions[SHORTLIST_SIZE:]])
    return Ranking(positions, np.concatenate([scores[order], tail_scores]))


def needs_refit(allowed: np.ndarray | None) -> bool:
    """Whether the mask keeps at most half of a gallery, so that the gallery's whitening may not suit it."""
    return allowed is not None and 2 * int(np.count_nonzero(allowed)) <= len(allowed)
