"""Shortlist the possible copies of each video by the descriptors of its frames, in n log n time."""

from collections.abc import Iterator, Sequence

import numpy as np

from lookalike.duplicates.video.signatures import Outline

MAX_CANDIDATES = 32  # for each video
MIN_SIMILARITY = 0.75  # the cosine between two centered descriptors, from which they may show one frame
TREE_COUNT, LEAF_SIZE = 6, 1024  # of the forest; a leaf's descriptors are all compared
MAX_MATCHES = 16  # other videos that one descriptor votes for in one leaf
_SHARPNESS = 4  # the exponent of a vote, so that one exact match outweighs many loose ones


def find_candidates(outlines: Sequence[Outline]) -> list[list[int]]:
    """Return for each video the indices of those that have frames like its central ones, best first."""
    counts = [len(outline.descriptors) for outline in outlines]
    owners = np.repeat(np.arange(len(outlines)), counts)
    is_query = np.concatenate([np.arange(len(each.descriptors)) < each.query_count for each in outlines])
    vectors = _center_descriptors(np.concatenate([outline.descriptors for outline in outlines]))
    keys, similarities = np.empty(0, np.int64), np.empty(0, np.float32)  # by descriptor and other video
    rng = np.random.default_rng(0)
    for _ in range(TREE_COUNT if len(vectors) > LEAF_SIZE else 1):
        matches = [(keys, similarities)]
        for leaf in _iter_leaves(vectors, np.arange(len(vectors)), rng):
            if len(queries := leaf[is_query[leaf]]):
                rows, videos, values = _match_in_leaf(vectors, owners, queries, leaf)
                matches.append((rows * len(outlines) + videos, values))
        keys, similarities = map(np.concatenate, zip(*matches, strict=True))
        order = np.argsort(-similarities, kind="stable")
        keys, first = np.unique(keys[order], return_index=True)
        similarities = similarities[order[first]]
    rows, videos = np.divmod(keys, len(outlines))
    pairs, inverse = np.unique(owners[rows] * len(outlines) + videos, return_inverse=True)
    scores = np.bincount(inverse, (similarities - MIN_SIMILARITY) ** _SHARPNESS)
    candidates: list[list[int]] = [[] for _ in outlines]
    for pair in pairs[np.argsort(-scores, kind="stable")].tolist():
        video, other = divmod(pair, len(outlines))
        if len(candidates[video]) < MAX_CANDIDATES:
            candidates[video].append(other)
    return candidates


def _center_descriptors(descriptors: np.ndarray) -> np.ndarray:
    """Remove what all natural images share: magnitudes that fall with frequency, and are ordered in pairs."""
    side = round(descriptors.shape[1] ** 0.5)
    y, x = np.indices((side, side))
    falloff = np.hypot(x, y).clip(1) ** -0.6 * (x + y > 0)
    basis, _ = np.linalg.qr(
        np.stack([part.ravel() for part in (np.triu(falloff), np.tril(falloff, -1), x + y > 0)], 1)
    )
    vectors = descriptors.astype(np.float32)
    vectors -= vectors @ (basis @ basis.T).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)


def _iter_leaves(vectors: np.ndarray, indices: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Halve `indices` recursively, along the line between two random members. Each leaf is sorted."""
    if len(indices) <= LEAF_SIZE:
        yield np.sort(indices)
        return
    first, second = vectors[rng.choice(indices, 2, replace=False)]
    order = np.argpartition(vectors[indices] @ (first - second), len(indices) // 2)
    for half in np.split(indices[order], [len(indices) // 2]):
        yield from _iter_leaves(vectors, half, rng)


def _match_in_leaf(
    vectors: np.ndarray, owners: np.ndarray, queries: np.ndarray, leaf: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return triples of a query, another video, and the similarity of that video's closest descriptor."""
    videos, starts = np.unique(owners[leaf], return_index=True)
    similarities = np.maximum.reduceat(vectors[queries] @ vectors[leaf].T, starts, axis=1)
    similarities[owners[queries, None] == videos] = -1
    is_match = similarities >= MIN_SIMILARITY
    if len(videos) > MAX_MATCHES:
        is_match &= similarities >= np.partition(similarities, -MAX_MATCHES, axis=1)[:, -MAX_MATCHES, None]
    rows, columns = np.nonzero(is_match)
    return queries[rows], videos[columns], similarities[rows, columns]
