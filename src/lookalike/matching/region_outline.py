"""Outline the region that two images share.

Points are homogeneous rows (x, y, w), in fractions of their image's width and height.
"""

import numpy as np

from lookalike.features.keypoints import MIRROR_MASK, KeypointSet, get_relative_positions, get_sigmas
from lookalike.matching.descriptor_matching import match_codes
from lookalike.matching.shared_region import Correspondence

HOMOGRAPHY_ROUNDS = 3  # each extends the inliers to where the affine map was too inexact
HOMOGRAPHY_TOLERANCE = 2  # sigmas by which an inlier may be displaced
AFFINE_PRIOR = 0.02  # a keypoint's error over a term's typical change; few or collinear inliers keep the map
SUPPORT_RADIUS = 4  # sigmas around an inlier that belong to the shared region
MAX_MISSED_INLIERS = 6  # the region ends at the inliers on a side where this many more were expected beyond
SNAP_FRACTION = 0.1  # of a side: within it, the region extends to the edge, where few keypoints match
CLIP_TOLERANCE = 0.005  # of a side; frames that coincide within it keep four vertices

_FRAME_EDGES = np.array([(1, 0, 0), (0, 1, 0), (-1, 0, 1), (0, -1, 1)])  # lines, positive toward the inside


def outline_region(
    query: KeypointSet, image: KeypointSet, correspondence: Correspondence
) -> list[np.ndarray]:
    """Return corresponding polygons in `image` and `query`, as rows of x and y.

    The region is the overlap of both frames, less the sides on which the keypoints stop matching. Those
    sides are parallel to the edges of the smaller frame, as they are for a pasted picture.
    """
    points = _get_points(image)
    homography, matched = _fit_homography(query, image, correspondence)
    from_image = np.eye(3), homography
    inner, outer = from_image[:: 1 if abs(np.linalg.det(homography)) < 1 else -1]
    is_visible = (points @ homography.T @ _FRAME_EDGES.T > 0).all(axis=1)
    radius = SUPPORT_RADIUS * np.median(get_sigmas(image.points[matched]))
    margins = radius * np.hypot(inner[:2, 0] / image.width, inner[:2, 1] / image.height)
    inliers, visible = (
        _dehomogenize_points(points[matched] @ inner.T),
        _dehomogenize_points(points[is_visible] @ inner.T),
    )
    low, high = inliers.min(axis=0) - margins, inliers.max(axis=0) + margins
    is_below, is_above = visible < low, visible > high
    inside_count = int(np.count_nonzero(~(is_below | is_above).any(axis=1)))
    inlier_rate = len(matched) / max(inside_count, len(matched))
    low[(low < SNAP_FRACTION) | (inlier_rate * is_below.sum(axis=0) < MAX_MISSED_INLIERS)] = 0
    high[(high > 1 - SNAP_FRACTION) | (inlier_rate * is_above.sum(axis=0) < MAX_MISSED_INLIERS)] = 1
    corners = np.array([(*low, 1), (high[0], low[1], 1), (*high, 1), (low[0], high[1], 1)])
    polygon = corners @ np.linalg.inv(inner).T
    for edge in _FRAME_EDGES @ outer:
        polygon = _clip_polygon(polygon, polygon @ edge)
    return [_dehomogenize_points(polygon @ matrix.T).clip(0, 1) for matrix in from_image]


def _fit_homography(
    query: KeypointSet, image: KeypointSet, correspondence: Correspondence
) -> tuple[np.ndarray, np.ndarray]:
    """Return the homography from `image` to `query`, and the indices of its inliers in `image`."""
    mirror = MIRROR_MASK if np.linalg.det(correspondence.transform[:, :2]) < 0 else np.uint64(0)
    pairs, inliers = (
        match_codes(query.points["code"].copy(), image.points["code"] ^ mirror),
        correspondence.inliers,
    )
    targets, points, sigmas = (
        _get_points(query)[:, :2],
        _get_points(image),
        get_sigmas(query.points[pairs[:, 0]]),
    )
    affine = correspondence.transform * (image.width, image.height, 1) / [[query.width], [query.height]]
    prior, ridge = np.append(affine, (0, 0)), np.diag([1, 1, 0, 1, 1, 0, 1, 1]) * AFFINE_PRIOR**2
    for _ in range(HOMOGRAPHY_ROUNDS):
        # The denominator is 1 at the center of the inliers, so it is positive on their side of the horizon.
        source, target = points[inliers[:, 1]], targets[inliers[:, 0]]
        center = source[:, :2].mean(axis=0)
        equations = np.zeros((len(source), 2, 8))
        equations[:, 0, :3] = equations[:, 1, 3:6] = source
        equations[..., 6:] = -target[:, :, None] * (source[:, None, :2] - center)
        design = equations.reshape(-1, 8)
        terms = np.linalg.solve(design.T @ design + ridge, design.T @ target.ravel() + ridge @ prior)
        homography = np.append(terms, 1 - terms[6:] @ center).reshape(3, 3)
        errors = (_dehomogenize_points(points[pairs[:, 1]] @ homography.T) - targets[pairs[:, 0]]) * query[:2]
        extended = pairs[np.hypot(*errors.T) < HOMOGRAPHY_TOLERANCE * sigmas + 1]
        if len(extended) <= len(inliers):
            break
        inliers = extended
    return homography, inliers[:, 1]


def _get_points(keypoints: KeypointSet) -> np.ndarray:
    return np.column_stack([*get_relative_positions(keypoints), np.ones(len(keypoints.points))])


def _dehomogenize_points(points: np.ndarray) -> np.ndarray:
    return points[:, :2] / points[:, 2:]


def _clip_polygon(polygon: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Keep the part of a convex polygon where the signed `distances` from a line are not negative."""
    if (distances > -CLIP_TOLERANCE).all():
        return polygon
    vertices = []
    for i in range(len(polygon)):
        if distances[i - 1] * distances[i] < 0:
            fraction = distances[i] / (distances[i] - distances[i - 1])
            vertices.append(polygon[i] + fraction * (polygon[i - 1] - polygon[i]))
        if distances[i] >= 0:
            vertices.append(polygon[i])
    return np.reshape(vertices, (-1, 3))
