"""Find candidate sources of crops: larger images that show the same scene at the same scale.

Cropping and straightening seldom resize. Where hundreds of images overlap, a crop's source is no nearer
to it than many others, and so misses the shortlist; but few of those others share its scale.
"""

import numpy as np

from lookalike.duplicates.candidate_pairs.images import BOTH
from lookalike.duplicates.candidate_pairs.pairs import CandidatePairs

SCALE_TOLERANCE = 0.02  # log scale error that accumulates along a chain of alignments
WINDOW_SIZE = 32  # images that are tried on either side, in the order of scale
MIN_AREA_RATIO = 1.05  # of a source to its crop; less is within the error of the scales
ITERATION_COUNT, STEP_SIZE = 30, 0.8  # of the averaging, which full steps would make oscillate


def find_equal_scale_pairs(
    image_sizes: np.ndarray, sides: np.ndarray, pairs: CandidatePairs
) -> tuple[np.ndarray, np.ndarray]:
    """Return the larger and the smaller image of each pair that `pairs` imply has one scene and scale."""
    order = np.argsort(-pairs.score)
    log_ratios = pairs.compute_log_scales(image_sizes)[order]
    scene, scale = _estimate_scales(len(image_sizes), pairs.first[order], pairs.second[order], log_ratios)
    return _pair_equal_scales(np.lexsort((scale, scene)), scene, scale, image_sizes.prod(axis=1), sides)


def _estimate_scales(
    count: int, first: np.ndarray, second: np.ndarray, log_ratios: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's connected component, and the log of its pixel size within that.

    A spanning forest gives initial scales, which iteratively reweighted averaging over all pairs refines.
    """
    scene, scale = map(np.array, _build_spanning_forest(count, first, second, log_ratios))
    for _ in range(ITERATION_COUNT):
        errors = scale[second] - scale[first] - log_ratios
        weights = 1 / (1 + (errors / SCALE_TOLERANCE) ** 2)
        corrections = np.bincount(first, weights * errors, count) - np.bincount(
            second, weights * errors, count
        )
        totals = np.bincount(first, weights, count) + np.bincount(second, weights, count)
        scale += STEP_SIZE * corrections / (totals + 0.1)
    return scene, scale


def _build_spanning_forest(
    count: int, first: np.ndarray, second: np.ndarray, log_ratios: np.ndarray
) -> tuple[list[int], list[float]]:
    """Join the components of each pair in order. Return each image's component, and its scale in that."""
    scene, scale = list(range(count)), [0.0] * count
    members: dict[int, list[int]] = {}
    for i, j, log_ratio in zip(first.data, second.data, log_ratios.data, strict=True):
        if scene[i] != scene[j]:
            larger, smaller = (members.pop(scene[image], [image]) for image in (i, j))
            label, offset = scene[i], scale[i] + log_ratio - scale[j]
            if len(larger) < len(smaller):
                larger, smaller, label, offset = smaller, larger, scene[j], -offset
            for image in smaller:
                scene[image], scale[image] = label, scale[image] + offset
            larger += smaller
            members[label] = larger
    return scene, scale


def _pair_equal_scales(
    order: np.ndarray, scene: np.ndarray, scale: np.ndarray, areas: np.ndarray, sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    parts = []
    for step in range(1, WINDOW_SIZE + 1):
        i, j = order[:-step].astype(np.int32), order[step:].astype(np.int32)
        is_close = (
            (scene[i] == scene[j]) & (scale[j] - scale[i] < SCALE_TOLERANCE) & (sides[i] | sides[j] == BOTH)
        )
        pairs = np.array([i[is_close], j[is_close]])
        parts += [each[:, areas[each[0]] > MIN_AREA_RATIO * areas[each[1]]] for each in (pairs, pairs[::-1])]
    larger, smaller = np.hstack(parts)
    order = np.argsort(larger, kind="stable")  # adjacent pairs share work in screening
    return larger[order], smaller[order]
