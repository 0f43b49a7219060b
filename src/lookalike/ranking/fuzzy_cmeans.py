"""Fuzzy c-means: J. C. Bezdek's clustering, in which a point belongs to each class by degrees.

u(i, k) ∝ ‖x(i) − c(k)‖^(−2 / (m − 1)),    c(k) = Σ u(i, k)^m x(i) / Σ u(i, k)^m
"""

import numpy as np

FUZZINESS = 1.1
"""m. With the customary 2, all centers drift to the grand mean once there are tens of dimensions."""


def compute_squared_distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return a points × centers matrix. Center data far from the origin first, to preserve precision."""
    distances = points @ (-2 * centers.T)
    distances += np.vecdot(points, points)[:, None]
    distances += np.vecdot(centers, centers)
    return np.maximum(distances, 0, out=distances)


def assign_clusters(points: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each point's nearest center, and the squared distance to it."""
    distances = compute_squared_distances(points, centers)
    labels = distances.argmin(axis=1)
    return labels, distances[np.arange(len(points)), labels]


def compute_memberships(points: np.ndarray, centers: np.ndarray, fuzziness: float = FUZZINESS) -> np.ndarray:
    """Return u as a points × centers matrix whose rows sum to 1."""
    log_weights = np.log(compute_squared_distances(points, centers) + 1e-30)
    log_weights = (log_weights.min(axis=1, keepdims=True) - log_weights) / (fuzziness - 1)
    weights = np.exp(np.maximum(log_weights, -40))  # the floor avoids empty clusters and subnormals
    return weights / weights.sum(axis=1, keepdims=True)


def fit_centers(
    points: np.ndarray,
    initial_centers: np.ndarray,
    fuzziness: float = FUZZINESS,
    max_iterations: int = 50,
    tolerance: float = 1e-3,
) -> np.ndarray:
    """Iterate from `initial_centers`, and return the final centers.

    It stops after `max_iterations`, or when no center moves by more than `tolerance` times the root mean
    square deviation of the points.
    """
    origin = points.mean(axis=0)
    points, centers = points - origin, initial_centers - origin
    min_squared_shift = tolerance**2 * np.vecdot(points, points).mean()
    for _ in range(max_iterations):
        weights = compute_memberships(points, centers, fuzziness) ** fuzziness
        previous, centers = centers, weights.T @ points / weights.sum(axis=0)[:, None]
        if ((centers - previous) ** 2).sum(axis=1).max() <= min_squared_shift:
            break
    return centers + origin
