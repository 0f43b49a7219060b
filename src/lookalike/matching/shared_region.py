"""Decide whether two images share a region.

An inlier count alone cannot decide: lines of text and woven textures align by chance with 10 to 20 inliers.
But such keypoints resemble many others, and those that overlap repeat the same evidence.
"""

from typing import NamedTuple

import numpy as np

from lookalike.features.keypoints import (
    MIRROR_MASK,
    POSITION_STEPS,
    SCALE_STEPS,
    KeypointSet,
    compute_hamming_distance,
    get_positions,
    get_relative_positions,
    get_sigmas,
)
from lookalike.jit import kernel
from lookalike.matching.geometric_verification import find_inliers

MIN_INLIERS = 5  # three determine an affine map
OVERLAP_RADIUS = 3  # sigmas within which two keypoints describe much the same pixels
MIN_GAP, FULL_GAP = 2, 10
"""Bits by which a match must beat the nearest code elsewhere in both images to count at all, and in full."""
EXACT_DISTANCE, INEXACT_DISTANCE, EXACT_WEIGHT = 4, 9, 0.25
"""Alternatively, matches within these bits count with this weight, so a picture may occur twice."""
MIN_EVIDENCE = 3.0  # distinctive, independent inliers; unrelated pages and textures seldom pass 2.5
MAX_MEASURED_INLIERS = 96  # the strongest, which bounds the quadratic cost
HALF_SCORE_DISTANCE = 5  # bits that halve an inlier's score, so that the picture outranks a similar shot
MAX_OVERLAY_AREA, MAX_OVERLAY_SHARE = 0.1, 0.4  # of an image and of its keypoints; more is its subject
MAX_OVERLAY_TILT = 0.04  # radians
MAX_OVERLAY_SHIFT = 0.25  # of a side; a watermark moves by up to this between landscape and portrait


class Correspondence(NamedTuple):
    """The measurements of the best affine map from an image to a query."""

    inliers: np.ndarray  # rows of an index into the query's points and one into the image's
    transform: np.ndarray  # 2 × 3, between the pixels of the working images
    evidence: float = 0  # inliers weighted by their distinctiveness; those that overlap count as one
    weights: np.ndarray = np.empty(0)  # of each inlier, by the similarity of its codes

    @property
    def is_verified(self) -> bool:
        return self.evidence >= MIN_EVIDENCE


def measure_correspondence(query: KeypointSet, image: KeypointSet) -> Correspondence:
    inliers, (a, b, c, d, e, f) = find_inliers(query.points, image.points)
    transform = np.array([(a, b, c), (d, e, f)])
    if len(inliers) < MIN_INLIERS:
        return Correspondence(inliers, transform)
    mirror = MIRROR_MASK if a * e < b * d else np.uint64(0)
    query_codes, image_codes = query.points["code"] ^ mirror, image.points["code"].copy()
    distances = np.bitwise_count(query_codes[inliers[:, 0]] ^ image_codes[inliers[:, 1]])
    weights = np.exp2(distances / -HALF_SCORE_DISTANCE)
    query_indices, indices = inliers[:MAX_MEASURED_INLIERS].T.copy()
    rival_distances = np.minimum(
        _find_rival_distances(query.points, query_indices, query_codes, image_codes[indices]),
        _find_rival_distances(image.points, indices, image_codes, query_codes[query_indices]),
    )
    distances = distances[: len(indices)]
    distinctiveness = np.interp(rival_distances - distances, (MIN_GAP, FULL_GAP), (0, 1))
    exactness = np.interp(distances, (EXACT_DISTANCE, INEXACT_DISTANCE), (EXACT_WEIGHT, 0))
    positions, sigmas = get_positions(image.points[indices]), get_sigmas(image.points[indices])
    separations = abs(positions[:, None] - positions) ** 2 / np.outer(sigmas, sigmas)
    shares = 1 / np.exp(-separations / OVERLAP_RADIUS**2).sum(axis=1)
    evidence = max(shares @ distinctiveness, shares @ exactness)
    if evidence >= MIN_EVIDENCE and _is_overlay(query, image, inliers, transform):
        return Correspondence(inliers, transform)
    return Correspondence(inliers, transform, evidence, weights)


def _is_overlay(query: KeypointSet, image: KeypointSet, inliers: np.ndarray, transform: np.ndarray) -> bool:
    """Whether the inliers are a watermark or label: upright, and beside each subject at one position."""
    if abs(transform[1, 0]) > MAX_OVERLAY_TILT * transform[0, 0]:
        return False
    centers = []
    for keypoints, indices in zip((query, image), inliers.T, strict=True):
        points = get_relative_positions(keypoints)
        trim = len(indices) // 10  # A few inliers elsewhere are chance.
        low, high = np.sort(points[:, indices])[:, [trim, -1 - trim]].T
        is_inside = (low[:, None] <= points) & (points <= high[:, None])
        is_central, share = ((low < 0.5) & (high > 0.5)).all(), is_inside.all(axis=0).mean()
        if is_central or share > MAX_OVERLAY_SHARE or np.prod(high - low) > MAX_OVERLAY_AREA:
            return False
        centers.append((low + high) / 2)
    return bool(abs(centers[0] - centers[1]).max() < MAX_OVERLAY_SHIFT)


@kernel()
def _find_rival_distances(
    points: np.ndarray, indices: np.ndarray, codes: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return the distance from each of `targets` to the nearest of `codes` away from its match."""
    distances = np.empty(len(targets), np.int64)
    for n in range(len(targets)):
        match, minimum = points[indices[n]], 64
        radius = OVERLAP_RADIUS * POSITION_STEPS * np.exp2(match.scale / SCALE_STEPS)
        for i in range(len(codes)):
            distance = compute_hamming_distance(codes[i], targets[n])
            if distance < minimum:
                x, y = float(points[i].x) - float(match.x), float(points[i].y) - float(match.y)
                if x * x + y * y > radius * radius:
                    minimum = int(distance)
        distances[n] = minimum
    return distances
