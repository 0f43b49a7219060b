"""Reranking of learned descriptors: diffusion, followed by weighted average query expansion."""

import numpy as np

from lookalike.ranking.dense_scan import normalize_rows
from lookalike.ranking.diffusion import compute_diffusion_scores
from lookalike.ranking.order import best

EDGE_SHARPNESS, ONE_WAY_WEIGHT = 20, 1
"""The graph parameters of diffusion for learned descriptors. Its defaults suit `markov`."""
EXPANSION_COUNT, EXPANSION_WEIGHT = 80, 4
"""How many top candidates are averaged into the expanded query, and the weight of the cosine with it."""
FULL_WEIGHT_COUNT, WEIGHT_DECAY = 13, 2
"""The first candidates have weight 1. One that scores d below the last of them has exp(−WEIGHT_DECAY × d)."""


def compute_expansion_scores(candidates: np.ndarray, like: np.ndarray, unlike: np.ndarray) -> np.ndarray:
    """Return each candidate's diffusion score plus its weighted cosine with the mean of the top candidates.

    That mean represents the query's class better than the query does. If the class has few images, the
    diffusion scores drop after them, so the remaining candidates get almost no weight.
    """
    scores = compute_diffusion_scores(candidates, like, unlike, EDGE_SHARPNESS, ONE_WAY_WEIGHT)
    top = best(scores, min(EXPANSION_COUNT, len(candidates) // 8))
    if not len(top):
        return scores
    weights = np.exp(WEIGHT_DECAY * np.minimum(scores[top] - scores[top[:FULL_WEIGHT_COUNT][-1]], 0))
    return scores + EXPANSION_WEIGHT * (candidates @ normalize_rows(weights @ candidates[top]))
