"""Reranking by diffusion: a random walk from the examples on the candidates' k-nearest-neighbor graph.

Images of one class form chains of near neighbors, whose ends can be far apart. Diffusion follows those
chains. This is manifold ranking (Zhou et al., 2003), truncated to a fixed number of steps.
"""

import numpy as np

from lookalike.jit import kernel
from lookalike.ranking.nearest_neighbors import find_neighbors
from lookalike.ranking.relevance_feedback import compute_feedback_scores

NEIGHBOR_COUNT = 13
"""The k of the graph. It is at most a quarter of the number of candidates."""
STEP_COUNT = 25
EDGE_SHARPNESS = 12
"""An edge weighs exp(EDGE_SHARPNESS × margin): its cosine minus the mean k-th cosine of its two nodes."""
MAX_MARGIN = 0.12
"""The cap on that margin, so that copies and bursts do not absorb the walk."""
ONE_WAY_WEIGHT = 0.2
"""The factor for an edge between nodes that are not mutual neighbors."""
SEED_SHARPNESS = 8
"""The walk starts at an example's k nearest candidates, with weights exp(SEED_SHARPNESS × cosine)."""
NEAREST_COUNT, NEAREST_WEIGHT = 8, 25
"""An example's nearest candidates gain NEAREST_WEIGHT times their margin over the last of them."""
FEEDBACK_WEIGHT, NEGATIVE_WEIGHT = 5, 0.4
"""With several examples: the weights of the feedback score, and of diffusion from negative examples."""


def compute_diffusion_scores(
    candidates: np.ndarray,
    like: np.ndarray,
    unlike: np.ndarray,
    sharpness: float = EDGE_SHARPNESS,
    one_way_weight: float = ONE_WAY_WEIGHT,
) -> np.ndarray:
    """Score each candidate, higher for better. The three arrays are rows of unit vectors.

    The score is the logarithm of the walk's visits plus the feedback score, which orders unvisited
    candidates. The nearest candidates also gain by their cosines: diffusion favors dense clusters, and
    would rank another view of the example below images that are only of its class.
    """
    direct_scores = compute_feedback_scores(candidates, like, unlike)
    if len(candidates) <= NEAREST_COUNT:
        return direct_scores
    count = min(NEIGHBOR_COUNT, len(candidates) // 4)
    neighbors = find_neighbors(candidates, count)
    edges, edge_weights = _build_graph(*neighbors, float(sharpness), float(one_way_weight))

    def diffuse_from(examples: np.ndarray) -> np.ndarray:
        cosines = examples @ candidates.T
        seeds = np.exp(SEED_SHARPNESS * cosines) * (_compute_margins(cosines, count) >= 0)
        seeds = (seeds / seeds.sum(axis=1, keepdims=True)).mean(axis=0, dtype=np.float32)
        return np.log(_propagate_scores(edges, edge_weights, seeds) + 1e-4)

    scores = diffuse_from(like)
    if len(unlike):
        return scores + FEEDBACK_WEIGHT * direct_scores - NEGATIVE_WEIGHT * diffuse_from(unlike)
    margin = np.maximum(_compute_margins(like @ candidates.T, NEAREST_COUNT).max(axis=0), 0)
    direct_weight = FEEDBACK_WEIGHT if len(like) > 1 else 1
    return scores + direct_weight * direct_scores + NEAREST_WEIGHT / len(like) * margin


def _compute_margins(cosines: np.ndarray, rank: int) -> np.ndarray:
    """Subtract from each row of `cosines` its value of the given `rank`, where 1 is the highest."""
    return cosines - np.partition(cosines, -rank, axis=1)[:, -rank, None]


@kernel(fastmath=True)
def _build_graph(
    neighbors: np.ndarray, cosines: np.ndarray, sharpness: float, one_way_weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the node pairs of the edges, and their weights with symmetric degree normalization."""
    size, count = neighbors.shape
    edges, weights = np.empty((size * count, 2), np.uint32), np.empty(size * count, np.float32)
    degrees, edge_count = np.zeros(size, np.float32), 0
    for rank in range(count):  # consecutive edges share no node, so their additions pipeline
        for i in range(size):
            j, mutual = neighbors[i, rank], False
            for reverse_rank in range(count):
                mutual |= neighbors[j, reverse_rank] == i
            if mutual and j < i:
                continue
            margin = cosines[i, rank] - (cosines[i, -1] + cosines[j, -1]) / 2
            factor = 1 if mutual else one_way_weight
            weight = np.exp(np.float32(sharpness * min(margin, MAX_MARGIN))) * factor
            edges[edge_count, 0], edges[edge_count, 1], weights[edge_count] = i, j, weight
            degrees[i] += weight
            degrees[j] += weight
            edge_count += 1
    for edge in range(edge_count):
        weights[edge] /= np.sqrt(degrees[edges[edge, 0]] * degrees[edges[edge, 1]])
    return edges[:edge_count], weights[:edge_count]


@kernel()
def _propagate_scores(edges: np.ndarray, edge_weights: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Compute (I + S + S² + … + S^STEP_COUNT) × seeds, for the symmetric adjacency matrix S."""
    visits, previous = seeds.copy(), seeds.copy()
    for _ in range(STEP_COUNT):
        for i in range(len(seeds)):
            previous[i], visits[i] = visits[i], seeds[i]
        for edge in range(len(edges)):
            i, j = edges[edge, 0], edges[edge, 1]
            visits[i] += edge_weights[edge] * previous[j]
            visits[j] += edge_weights[edge] * previous[i]
    return visits
