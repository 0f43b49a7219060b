"""Shortlist the possible copies of each image: a fixed number of candidates, in n log n time.

`sides` has a bit for each collection that an image is in. Two images pair only if together they cover both.
"""

from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from lookalike.duplicates.candidate_pairs.images import BOTH, Images
from lookalike.features.fingerprint import THUMBNAIL_SIDE
from lookalike.features.keypoints import MIRROR_MASK, compute_hamming_distance
from lookalike.jit import kernel

OUTLINE_CANDIDATES, KEYPOINT_CANDIDATES = 5, 12  # per image
TERM_COUNT = 11  # DCT terms of an outline in each dimension, so that it fits 128 bytes
OUTLINE_NORM, NORM_OFFSET = 360, 100  # the terms then fit a byte, and a flat image's stay near 0
TREE_COUNT, LEAF_SIZE = 8, 96  # these find 99.6 % of the close nearest neighbors among 10,000 outlines
MAX_EXACT_DEPTH = 5  # tree levels up to which comparing all outlines is as fast
TABLE_COUNT, WINDOW_SIZE = 12, 12  # sort orders of the descriptors, and neighbors compared on either side
MATCH_COUNT = 3  # per keypoint; `_match_neighbors` is unrolled for it
MIN_MEAN_VOTE = 1.25  # per keypoint; most unrelated images get less, and an exact match gives 256
BATCH_SIZE = 1 << 14  # sorted descriptors that a thread takes at once
MAX_HAMMING_DISTANCE = 14  # bits by which the descriptors of one keypoint may differ

_ANGLES = np.outer(np.arange(TERM_COUNT), np.arange(THUMBNAIL_SIDE) + 0.5) * np.pi / THUMBNAIL_SIDE
_COSINES = np.cos(_ANGLES).astype(np.float32)


def shortlist_images(images: Images, selected: np.ndarray, threads: Executor) -> np.ndarray:
    """Return a row of candidates for each of the `selected` images, as indices into `selected`. -1 pads."""
    searches = shortlist_by_outline, shortlist_by_keypoints
    return np.hstack([search(images, selected, threads) for search in searches])


def shortlist_by_outline(images: Images, selected: np.ndarray, threads: Executor) -> np.ndarray:
    """Return the nearest thumbnails of each image, in any orientation, as indices into `selected`.

    Each tree of a forest halves the images recursively at the median of a random projection, and
    compares all that share a leaf. Leaves are smaller where images are dense. -1 pads.
    """
    thumbnails, sides = images.fingerprints["thumbnail"], images.sides[selected]
    batches = threads.map(lambda rows: _compute_outlines(thumbnails[rows]), split_batches(selected))
    outlines = np.concatenate(list(batches))
    depth = max(int(np.ceil(np.log2(len(selected) / LEAF_SIZE))), 0)
    trees, depth = (1, 0) if depth <= MAX_EXACT_DEPTH else (TREE_COUNT, depth)
    nearest = np.full((len(selected), OUTLINE_CANDIDATES), -1, np.int32)
    distances = np.full(nearest.shape, 1 << 30, np.int32)
    bounds = -(-np.arange((1 << depth) + 1) * len(selected) >> depth)
    leaves = np.column_stack([bounds[:-1], bounds[1:]])
    for order in threads.map(partial(_build_tree, outlines, depth), range(trees)):
        compare = partial(_compare_leaves, outlines, order, sides, nearest, distances)
        list(threads.map(compare, split_batches(leaves, 64)))
    return nearest


def shortlist_by_keypoints(images: Images, selected: np.ndarray, threads: Executor) -> np.ndarray:
    """Return the images with most keypoint matches to each image, as indices into `selected`. -1 pads.

    All descriptors are sorted under several rotations of their bits, and each is compared with the next few
    (Charikar 2002). Each keypoint keeps its best matches, which vote for their images.
    """
    counts, sides = images.keypoint_counts[selected], images.sides[selected]
    codes = images.keypoints["code"][selected]
    np.minimum(codes, codes ^ MIRROR_MASK, out=codes)  # equal for a keypoint and its mirror image
    matches = np.full((codes.size, MATCH_COUNT), np.iinfo(np.uint32).max, np.uint32)
    keys = np.empty(counts.sum(), np.uint64)
    index_mask = np.uint64((1 << codes.size.bit_length()) - 1)
    for table in range(TABLE_COUNT):
        _fill_sort_keys(codes, counts, np.uint64(1 + table * 63 // TABLE_COUNT), index_mask, keys)
        keys.sort()
        match = partial(_match_neighbors, codes.ravel(), codes.shape[1], keys, index_mask, sides, matches)
        list(threads.map(match, range(0, len(keys), BATCH_SIZE)))
    best = np.full((len(selected), KEYPOINT_CANDIDATES), -1, np.int32)
    _count_votes(matches.reshape(len(selected), -1), best, round(MIN_MEAN_VOTE * codes.shape[1]))
    return best


def split_batches(rows: np.ndarray, size: int = 4096) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))


def _build_tree(outlines: np.ndarray, depth: int, seed: int) -> np.ndarray:
    """Return the images in the order of their leaves."""
    order = indices = np.arange(len(outlines))
    for level in range(depth):
        direction = np.random.default_rng([seed, level]).integers(-100, 101, TERM_COUNT**2, np.int8)
        keys = _project_outlines(outlines, direction)[order].astype(np.int64)
        order = order[np.argsort((indices << level) // len(order) << 32 | keys + (1 << 31))]
    return order


def _compute_outlines(thumbnails: np.ndarray) -> np.ndarray:
    """Return low DCT magnitudes. A mirror changes only signs, and a quarter turn swaps (u, v) and (v, u)."""
    terms = np.abs(_COSINES @ thumbnails.astype(np.float32) @ _COSINES.T)
    swapped = terms.transpose(0, 2, 1)
    frequency = np.hypot(*np.indices((TERM_COUNT, TERM_COUNT), np.float32))
    terms = np.where(np.tri(TERM_COUNT, dtype=bool), np.maximum(terms, swapped), np.minimum(terms, swapped))
    flat = (terms * frequency).reshape(len(thumbnails), -1)
    flat *= OUTLINE_NORM / (np.linalg.norm(flat, axis=1, keepdims=True) + NORM_OFFSET)
    flat[:, 0] = thumbnails.mean(axis=(1, 2)) / 16  # all that tells flat images apart
    return np.minimum(flat + 0.5, 255).astype(np.uint8)


@kernel()
def _project_outlines(outlines: np.ndarray, direction: np.ndarray) -> np.ndarray:
    keys = np.empty(len(outlines), np.int32)
    for i in range(len(outlines)):
        total = np.int32(0)
        for k in range(len(direction)):
            total = np.int32(total + np.int32(outlines[i, k]) * np.int32(direction[k]))
        keys[i] = total
    return keys


@kernel()
def _insert_sorted(nearest: np.ndarray, distances: np.ndarray, other: Any, distance: np.int32) -> None:
    """Insert into a list that is sorted by distance, unless it is there."""
    for known in nearest:
        if known == other:
            return
    index = len(nearest) - 1
    while index > 0 and distances[index - 1] > distance:
        nearest[index], distances[index] = nearest[index - 1], distances[index - 1]
        index -= 1
    nearest[index], distances[index] = other, distance


@kernel()
def _compare_leaves(
    outlines: np.ndarray,
    order: np.ndarray,
    sides: np.ndarray,
    nearest: np.ndarray,
    distances: np.ndarray,
    leaves: np.ndarray,
) -> None:
    for leaf in leaves:
        members = order[leaf[0] : leaf[1]]
        padded = np.zeros((len(members), 128), np.int16)
        for m, i in enumerate(members):
            for k in range(TERM_COUNT**2):
                padded[m, k] = outlines[i, k]
            for n in range(m):
                j = members[n]
                if sides[i] | sides[j] != BOTH:
                    continue
                distance = np.int32(0)
                for k in range(128):
                    step = np.int32(np.int16(padded[m, k] - padded[n, k]))
                    distance = np.int32(distance + step * step)
                if distance < distances[i, -1]:
                    _insert_sorted(nearest[i], distances[i], j, distance)
                if distance < distances[j, -1]:
                    _insert_sorted(nearest[j], distances[j], i, distance)


@kernel()
def _fill_sort_keys(
    codes: np.ndarray, counts: np.ndarray, rotation: np.uint64, index_mask: np.uint64, keys: np.ndarray
) -> None:
    """Fill `keys` with rotated codes, whose low bits are replaced by the keypoint's index."""
    filled = 0
    for image in range(len(counts)):
        for point in range(counts[image]):
            rotated = codes[image, point] << rotation | codes[image, point] >> (np.uint64(64) - rotation)
            keys[filled] = rotated & ~index_mask | np.uint64(image * codes.shape[1] + point)
            filled += 1


@kernel(inline="always")
def _select_three_smallest(a: np.uint32, b: np.uint32, c: np.uint32, new: np.uint32) -> tuple[Any, Any, Any]:
    """Return the three smallest of a < b < c and one more, which does not count twice. It has no branch."""
    new = c if (new == a) | (new == b) else new
    return min(a, new), min(b, max(a, new)), min(c, max(b, new))


@kernel()
def _match_neighbors(
    codes: np.ndarray,
    row_length: int,
    keys: np.ndarray,
    index_mask: np.uint64,
    sides: np.ndarray,
    out: np.ndarray,
    start: int,
) -> None:
    """Improve in `out` the matches of one batch of the sorted keypoints, and of no others.

    A match is its distance above 28 bits of image number, so that the least is the best. Each step has a loop
    of its own, so that the waits for memory overlap and the comparisons run as vectors.
    """
    size = min(BATCH_SIZE, len(keys) - start)
    code, image = np.zeros(size + 2 * WINDOW_SIZE, np.uint64), np.zeros(size + 2 * WINDOW_SIZE, np.uint32)
    side = np.zeros(size + 2 * WINDOW_SIZE, np.uint8)
    for m in range(len(code)):
        point = keys[min(max(start + m - WINDOW_SIZE, 0), len(keys) - 1)] & index_mask
        code[m], image[m] = codes[point], np.uint32(point) // np.uint32(row_length)
        side[m] = sides[image[m]]
    a, b, c = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size, np.uint32)
    for m in range(size):
        known = out[keys[start + m] & index_mask]
        a[m], b[m], c[m] = known[0], known[1], known[2]
    own_code, own_image, own_side = code[WINDOW_SIZE:], image[WINDOW_SIZE:], side[WINDOW_SIZE:]
    for shift in range(2 * WINDOW_SIZE + 1):
        other_code, other_image, other_side = code[shift:], image[shift:], side[shift:]
        for m in range(size):
            distance = compute_hamming_distance(own_code[m], other_code[m])
            is_pair = (own_image[m] != other_image[m]) & (own_side[m] | other_side[m] == BOTH)
            is_match = is_pair & (distance <= MAX_HAMMING_DISTANCE)
            match = np.uint32(distance << 28 | other_image[m] if is_match else 0xFFFFFFFF)
            a[m], b[m], c[m] = _select_three_smallest(a[m], b[m], c[m], match)
    for m in range(size):
        known = out[keys[start + m] & index_mask]
        known[0], known[1], known[2] = a[m], b[m], c[m]


@kernel()
def _count_votes(image_matches: np.ndarray, best: np.ndarray, min_votes: int) -> None:
    """Fill each row of `best` with the images for which the row of `image_matches` has most votes."""
    votes, negative_votes = np.zeros(len(best), np.int32), np.zeros(KEYPOINT_CANDIDATES, np.int32)
    for i in range(len(best)):
        for match in image_matches[i]:
            if match >> 28 <= MAX_HAMMING_DISTANCE:
                votes[match & 0xFFFFFFF] += (MAX_HAMMING_DISTANCE + 2 - (match >> 28)) ** 2
        for k in range(KEYPOINT_CANDIDATES):
            negative_votes[k] = -min_votes
        for match in image_matches[i]:
            if match >> 28 <= MAX_HAMMING_DISTANCE:
                other = np.int64(match & 0xFFFFFFF)
                if -votes[other] < negative_votes[-1]:
                    _insert_sorted(best[i], negative_votes, other, np.int32(-votes[other]))
                votes[other] = 0
