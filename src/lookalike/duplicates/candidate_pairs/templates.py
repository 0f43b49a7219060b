"""Candidate pairs among near-identical images, such as screenshots of one template.

Fingerprints cannot rank these, so the shortlist of such an image is an arbitrary sample of the others. The
images of one template form a *family*, within which `signatures` give nearest neighbors.
"""

from concurrent.futures import Executor

import numpy as np

from lookalike.duplicates.candidate_pairs.candidates import find_candidates
from lookalike.duplicates.candidate_pairs.images import BOTH, Images
from lookalike.duplicates.candidate_pairs.pairs import WHOLE, CandidatePairs
from lookalike.duplicates.candidate_pairs.shortlist import split_batches
from lookalike.matching.alignment import IDENTITY
from lookalike.progress import ignore_progress

MIN_REJECTIONS = 2  # rejected pairs of near-identical images from which their family gets signatures
MAX_FAMILY_SIZE = 50_000  # images; the exact neighbor search is quadratic, and past this outweighs decoding
MAX_FRAME_OFFSET = 0.02  # fraction of the frame by which the images of one family may be misaligned
# Gray levels of residual that signatures ignore. The first covers a downscaled JPEG of quality 60. The second
# is for the images that then stay ambiguous, whose differences are faint.
NOISE_LEVELS = (8, 3)
NEIGHBOR_COUNT = 4  # per image: all but the last may be verified, and the last shows whether more remain
MAX_CANDIDATE_DISTANCE = 0.5  # between signatures; unrelated residuals are about 1 apart
AMBIGUOUS_DISTANCE = 0.15  # between signatures; at less than this, a copy cannot be told from another image
DISTANCE_BLOCK_SIZE = 1 << 22  # distances in memory at once


def label_components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return for each of `count` nodes the label of its connected component under these edges."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def split_by_label(images: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Return the non-empty subsets of `images` that share a value in `labels`, which covers all images."""
    images = images[np.argsort(labels[images], kind="stable")]
    return np.split(images, np.flatnonzero(np.diff(labels[images], prepend=-1)))[1:]


def select_aligned(pairs: CandidatePairs) -> CandidatePairs:
    """Return the pairs between images that have one frame and orientation."""
    offsets = np.abs(pairs.alignment - np.array(IDENTITY, np.float32)).max(axis=1)
    return pairs.take_rows((pairs.extent == WHOLE) & (offsets < MAX_FRAME_OFFSET))


def label_families(images: Images, pairs: CandidatePairs, threads: Executor) -> np.ndarray:
    """Return a family label for each image, given the `select_aligned` pairs.

    Originals can fill each other's shortlists, and so can their copies, which splits a family. One image of
    each component is therefore shortlisted again, until no components merge.
    """
    count = len(images.ids)
    labels = label_components(count, pairs.first, pairs.second)
    while True:
        _, representatives, sizes = np.unique(labels, return_index=True, return_counts=True)
        sides = np.zeros(count, np.uint8)
        sides[representatives[sizes > 1]] = BOTH
        if np.count_nonzero(sides) < 2:
            return labels
        pairs = select_aligned(find_candidates(images._replace(sides=sides), threads, ignore_progress))
        if not len(pairs.first):
            return labels
        labels = label_components(count, labels[pairs.first], labels[pairs.second])[labels]


def find_neighbors(family: np.ndarray, signatures: np.ndarray, sides: np.ndarray) -> list[CandidatePairs]:
    """Return `NEIGHBOR_COUNT` sets of pairs: from each image to its nearest neighbor, its second, and so on.

    `signatures` and `sides` have a row for each image in `family`. The score is 1 minus the distance.
    """
    squared_norms = np.square(signatures).sum(axis=1)
    neighbors = np.empty((NEIGHBOR_COUNT, len(family)), np.intp)
    distances = np.empty(neighbors.shape, np.float32)
    for rows in split_batches(np.arange(len(family)), max(DISTANCE_BLOCK_SIZE // len(family), 1)):
        block = squared_norms[rows, None] + squared_norms - 2 * signatures[rows] @ signatures.T
        block[np.isnan(block) | (sides[rows, None] | sides != BOTH) | (sides == 0)] = np.inf
        block[rows - rows[0], rows] = block[sides[rows] == 0] = np.inf
        for rank in range(NEIGHBOR_COUNT):
            neighbors[rank, rows] = nearest = block.argmin(axis=1)
            distances[rank, rows] = np.sqrt(block[rows - rows[0], nearest].clip(0))
            block[rows - rows[0], nearest] = np.inf
    extent = np.full(len(family), WHOLE, np.int8)
    alignment = np.tile(np.array(IDENTITY, np.float32), (len(family), 1))
    ranks = (
        CandidatePairs(family, family[nearest], extent, 1 - distance, alignment)
        for nearest, distance in zip(neighbors, distances, strict=True)
    )
    return [pairs.take_rows(pairs.score > 1 - MAX_CANDIDATE_DISTANCE) for pairs in ranks]
