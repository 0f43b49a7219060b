"""The similarity of two images, from their descriptors alone."""

import numpy as np
from numpy import int32

from lookalike.jit import kernel
from lookalike.methods.markov.blocks import STARTS, WEIGHTS
from lookalike.methods.markov.thumbnail import DIHEDRAL_PERMUTATIONS, LENGTH

PLANE_WEIGHTS = (1.0, 0.25, 0.25)
"""The weights of Y, Cr and Cb in a thumbnail. Chroma has less weight because JPEG quantizes it coarsely."""
VARIANCE_FLOOR = 20
"""Added to a thumbnail's variance, so that rounding errors in a uniform image are not significant."""
MAX_COPY_THUMBNAIL_ERROR = 0.05  # as a fraction of the thumbnails' variance
MAX_COPY_HISTOGRAM_DISTANCE = 0.35  # loose, since rescaling and rotation change the histograms
_BLOCK_WEIGHTS = WEIGHTS / WEIGHTS.sum(dtype=float)


def compare_descriptors(examples: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the similarity and the copy score of each row of `targets`: its maxima over `examples`.

    Both are from 0 to 1. The copy score is 0 unless the target is a copy, and higher for a more exact one.
    """
    return _compute_similarities(examples, targets, DIHEDRAL_PERMUTATIONS, STARTS + LENGTH, _BLOCK_WEIGHTS)


@kernel()
def _compute_similarities(
    examples: np.ndarray,
    targets: np.ndarray,
    permutations: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The similarity is exp(−7 d), where the histogram distance d is about 0.3 for unrelated photos.

    If the thumbnails match, the images differ in resolution, compression or orientation, so d is discounted.
    """
    similarity, copy_score = np.zeros(len(targets)), np.zeros(len(targets))
    permuted = np.empty(permutations.shape, np.uint8)
    for example in examples:
        for variant in range(len(permutations)):
            for cell in range(permutations.shape[1]):
                permuted[variant, cell] = example[permutations[variant, cell]]
        for p in range(len(targets)):
            distance = _compute_histogram_distance(example, targets[p], starts, weights)
            error, variance, residual = _compare_thumbnails(permuted, targets[p])
            relative_error = (error + 2) / (variance + VARIANCE_FLOOR)  # high for uniform thumbnails
            exponent = -7 * distance * relative_error / (relative_error + 0.1)
            similarity[p] = max(similarity[p], np.exp(exponent))
            max_error = MAX_COPY_THUMBNAIL_ERROR * (variance + VARIANCE_FLOOR)
            if error < max_error and distance < MAX_COPY_HISTOGRAM_DISTANCE:
                copy_score[p] = max(copy_score[p], 1 / (1 + residual + 0.1 * error + 10 * distance))
    return similarity, copy_score


@kernel()
def _compare_thumbnails(permuted: np.ndarray, other: np.ndarray) -> tuple[float, float, float]:
    """Return the mean squared error under the best permutation, the mean variance, and the residual error
    after matching brightness and contrast, which resampling shifts slightly on a page of text.
    """
    cells = permuted.shape[1] // len(PLANE_WEIGHTS)
    error = first = second = 0.0
    max_covariance = -np.inf
    for variant in range(len(permuted)):
        shift = first = second = covariance = 0.0
        for plane in range(len(PLANE_WEIGHTS)):
            part, weight = slice(plane * cells, (plane + 1) * cells), PLANE_WEIGHTS[plane] / cells**2
            a, b, aa, bb, ab = _compute_moments(permuted[variant, part], other[part])
            shift += weight * (a - b) ** 2
            first += weight * (cells * aa - a * a)
            second += weight * (cells * bb - b * b)
            covariance += weight * (cells * ab - a * b)
        max_covariance = max(max_covariance, covariance)
        error = shift + first + second - 2 * max_covariance
    return max(error, 0.0), (first + second) / 2, max(2 * (np.sqrt(first * second) - max_covariance), 0.0)


@kernel()
def _compute_histogram_distance(
    example: np.ndarray, target: np.ndarray, starts: np.ndarray, weights: np.ndarray
) -> float:
    """Return the weighted mean over the histograms of |a − b|² / (|a|² + |b|²)."""
    distance = 0.0
    for block in range(len(weights)):
        part = slice(starts[block], starts[block + 1])
        _, _, aa, bb, ab = _compute_moments(example[part], target[part])
        distance += weights[block] * (aa + bb - 2 * ab) / max(aa + bb, 1)
    return distance


@kernel(inline="always")
def _compute_moments(first: np.ndarray, second: np.ndarray) -> tuple[int, int, int, int, int]:
    """Return Σa, Σb, Σa², Σb² and Σab of two uint8 arrays."""
    sum_a = sum_b = aa = bb = ab = int32(0)
    for i in range(len(first)):
        a, b = int32(first[i]), int32(second[i])
        sum_a, sum_b = int32(sum_a + a), int32(sum_b + b)
        aa, bb, ab = int32(aa + a * a), int32(bb + b * b), int32(ab + a * b)
    return int(sum_a), int(sum_b), int(aa), int(bb), int(ab)
