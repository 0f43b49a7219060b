"""Clustering of a collection by fuzzy c-means on any method's vectors.

The centers are fitted to a bounded sample. Every item is then assigned to its nearest center.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookalike.errors import UsageError
from lookalike.methods.base import Gallery, Method
from lookalike.ranking import fuzzy_cmeans
from lookalike.store.entries import Entry

MAX_GROUP_COUNT = 1000
_MAX_AUTOMATIC_COUNT = 100  # when the caller gives no count
_SAMPLE_SIZE = 3000
_COMPONENT_COUNT = 32  # principal components; the rest are noise to a coarse grouping
_MIN_CLEAR_SILHOUETTE = 0.3  # from this silhouette on, any cluster count is accepted
_BATCH_SIZE = 4096
_CENTER_SAMPLE_SIZE = 30  # the most typical contents, whose mean stands for a cluster in `update_clusters`


@dataclass(frozen=True)
class ImageCluster:
    """Files that look alike, from the most typical to the least."""

    files: list[Entry]

    @property
    def typical(self) -> Entry:
        """The file nearest to the center of the group."""
        return self.files[0]


def validate_cluster_count(count: int | None) -> None:
    if count is not None and not 1 <= count <= MAX_GROUP_COUNT:
        raise UsageError(f"the number of groups must be from 1 to {MAX_GROUP_COUNT:,}, not {count}")


def cluster_items(
    method: Method, gallery: Gallery, count: int | None = None, content_ids: np.ndarray | None = None
) -> list[np.ndarray]:
    """Return the content ids of each cluster, nearest to its center first, and the largest cluster first.

    `content_ids` has that of each item, and defaults to `gallery.ids`. A content is listed once, at its item
    that is nearest to a center. There may be fewer than `count` clusters, as when vectors are equal.
    """
    validate_cluster_count(count)
    positions = gallery.list_allowed_positions()
    if not len(positions):
        return []
    sample_size = min(len(positions), _SAMPLE_SIZE)
    sample_indices = np.sort(np.random.default_rng(0).choice(len(positions), sample_size, replace=False))
    sample = method.get_vectors(gallery, positions[sample_indices])
    origin = sample.mean(axis=0)
    axes = _fit_principal_axes(sample - origin)
    points = ((sample - origin) @ axes).astype(np.float32)
    labels = _cluster_hierarchically(points, count, len(positions))
    initial_centers = np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])
    centers = fuzzy_cmeans.fit_centers(points, initial_centers)
    # If centers have merged, the initial ones are the better result.
    if len(np.unique(fuzzy_cmeans.assign_clusters(points, centers)[0])) < len(initial_centers):
        centers = initial_centers

    groups, distances = np.empty(len(positions), np.int16), np.empty(len(positions), np.float32)
    for offset in range(0, len(positions), _BATCH_SIZE):
        batch = slice(offset, offset + _BATCH_SIZE)
        vectors = method.get_vectors(gallery, positions[batch])
        groups[batch], distances[batch] = fuzzy_cmeans.assign_clusters((vectors - origin) @ axes, centers)
    ids = (gallery.ids if content_ids is None else content_ids)[positions]
    order = np.argsort(distances, kind="stable")
    if np.bincount(ids).max() > 1:
        order = order[np.sort(np.unique(ids[order], return_index=True)[1])]
    order = order[np.argsort(groups[order], kind="stable")]
    members = np.split(ids[order], np.flatnonzero(np.diff(groups[order])) + 1)
    return sorted(members, key=len, reverse=True)


def update_clusters(
    method: Method, gallery: Gallery, content_ids: np.ndarray, clusters: Sequence[np.ndarray]
) -> list[np.ndarray] | None:
    """Drop from `clusters` the contents that `gallery` lacks, and append each new one to the nearest cluster.

    `content_ids` has the content of each item. The result is parallel to `clusters`, or None if it would
    have more new contents than retained ones.
    """
    positions = gallery.list_allowed_positions()
    ids, first_indices = np.unique(content_ids[positions], return_index=True)
    positions = positions[first_indices]
    is_new = ~np.isin(ids, np.concatenate(clusters))
    if 2 * is_new.sum() >= len(ids):
        return None
    is_present = np.zeros(max(ids[-1], *(cluster.max(initial=0) for cluster in clusters)) + 1, bool)
    is_present[ids] = True
    retained = [cluster[is_present[cluster]] for cluster in clusters]
    if not is_new.any():
        return retained
    indices = np.array([i for i, cluster in enumerate(retained) if len(cluster)])
    samples = (positions[np.searchsorted(ids, retained[i][:_CENTER_SAMPLE_SIZE])] for i in indices)
    centers = np.array([method.get_vectors(gallery, sample).mean(axis=0) for sample in samples])
    batches = np.array_split(positions[is_new], -(-is_new.sum() // _BATCH_SIZE))
    nearest = [fuzzy_cmeans.assign_clusters(method.get_vectors(gallery, b), centers)[0] for b in batches]
    labels = indices[np.concatenate(nearest)]
    return [np.concatenate([cluster, ids[is_new][labels == i]]) for i, cluster in enumerate(retained)]


def _fit_principal_axes(centered: np.ndarray) -> np.ndarray:
    """Return the principal axes as columns, scaled so that the first component has unit variance."""
    if len(centered) < centered.shape[1]:
        _, singular_values, rows = np.linalg.svd(centered, full_matrices=False)
        eigenvalues, axes = singular_values**2, rows.T
    else:
        eigenvalues, axes = (array[..., ::-1] for array in np.linalg.eigh(centered.T @ centered))
    return axes[:, :_COMPONENT_COUNT] / np.float32(math.sqrt(max(eigenvalues[0] / len(centered), 1e-30)))


def _cluster_hierarchically(points: np.ndarray, count: int | None, item_count: int) -> np.ndarray:
    """Label `points` by Ward's hierarchy, which is deterministic and yields every cluster count at once.

    Without a `count`, the one with the highest silhouette is used. If no silhouette is high, as among
    everyday photos, two or three huge clusters would be useless, so the count is at least √item_count / 3.
    """
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.spatial.distance import pdist, squareform

    counts = [count] if count else _list_candidate_counts(len(points), item_count)
    if len(points) < 2 or not counts:
        return np.zeros(len(points), int)
    distances = pdist(points)
    tree = ward(distances)
    # Replacing merge heights by their ranks breaks ties, except for merges of equal points.
    tree[:, 2] = np.arange(1, len(tree) + 1) * (tree[:, 2] > 1e-6)
    labelings = [fcluster(tree, k, "maxclust") for k in counts]
    if len(labelings) == 1:
        return labelings[0]
    distance_matrix = squareform(distances.astype(np.float32))
    scores = np.array([compute_silhouette(distance_matrix, labels) for labels in labelings])
    if scores.max() < _MIN_CLEAR_SILHOUETTE:
        scores[np.array(counts) < min(math.sqrt(item_count) / 3, counts[-1] / 2)] = -np.inf
    return labelings[scores.argmax()]


def _list_candidate_counts(sample_size: int, item_count: int) -> list[int]:
    """List every count up to about 20, then steps of 7 %, up to a mean cluster size of two."""
    max_count = min(sample_size // 2, 3 * math.isqrt(item_count), _MAX_AUTOMATIC_COUNT)
    return sorted({k for step in range(70) if 2 <= (k := round(1.07**step)) <= max_count})


def compute_silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    """Compute Rousseeuw's mean of (b − a) / max(a, b) from the matrix of pairwise `distances`.

    a is a point's mean distance to the rest of its cluster, and b that to the nearest other cluster.
    """
    is_member = labels[:, None] == np.unique(labels)
    if is_member.shape[1] < 2:
        return 0.0
    sizes = is_member.sum(axis=0)
    sums, peer_counts = distances @ is_member.astype(distances.dtype), is_member @ sizes - 1
    a = sums[is_member] / np.maximum(peer_counts, 1)
    b = np.where(is_member, np.inf, sums / sizes).min(axis=1)
    return float(np.where(peer_counts > 0, (b - a) / np.maximum(np.maximum(a, b), 1e-30), 0).mean())
