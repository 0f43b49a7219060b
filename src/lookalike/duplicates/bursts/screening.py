"""Find the pairs of images that may be shots of one moment, from their stored features alone."""

from concurrent.futures import Executor

import numpy as np

from lookalike.duplicates.bursts.clustering import MAX_INTERVAL, Neighbors, is_small_motion
from lookalike.duplicates.candidate_pairs import shortlist, thumbnails
from lookalike.duplicates.candidate_pairs.images import BOTH, Images
from lookalike.duplicates.candidate_pairs.pairs import OVERLAP, CandidatePairs
from lookalike.duplicates.candidate_pairs.screening import align_keypoints, correlate_pairs
from lookalike.duplicates.candidate_pairs.thumbnails import AREA, compute_gradients
from lookalike.features.fingerprint import THUMBNAIL_SIDE
from lookalike.jit import kernel
from lookalike.matching.alignment import IDENTITY, invert_alignment

TIME_NEIGHBOR_COUNT = 8  # later shots that are candidates by their capture time alone
MIN_CORRELATION = 0.55  # of the thumbnails' gradients; it only spares decoding, and the previews decide
MAX_SHIFT = 4  # pixels of a thumbnail that are searched in each direction
BATCH_SIZE = 1 << 14  # pairs screened at once


def find_neighbors(images: Images, times: np.ndarray, threads: Executor) -> Neighbors:
    """Return the candidates by content id. `times` has each image's capture time in seconds, or NaN."""
    images = images._replace(sides=np.full(len(times), BOTH, np.uint8))
    indices, by_time = np.arange(len(times)), np.argsort(times)
    nearest = shortlist.shortlist_images(images, indices, threads)
    offsets = range(1, TIME_NEIGHBOR_COUNT + 1)
    first = np.concatenate([indices.repeat(nearest.shape[1]), *(by_time[:-k] for k in offsets)])
    second = np.concatenate([nearest.ravel(), *(by_time[k:] for k in offsets)])
    intervals = np.abs(times[first] - times[second])
    is_untimed = np.isnan(intervals) & (np.arange(len(first)) < nearest.size)
    usable = (second >= 0) & (is_untimed | (intervals <= MAX_INTERVAL))
    usable &= images.is_raw[first] == images.is_raw[second]
    keys = np.unique((np.minimum(first, second) << 32 | np.maximum(first, second))[usable])

    neighbors: Neighbors = {}
    batches = shortlist.split_batches(keys, BATCH_SIZE)
    for pairs in threads.map(lambda keys: _align_pairs(images, keys), batches):
        pairs = pairs.take_rows(pairs.score >= MIN_CORRELATION)
        columns = images.ids[pairs.first], images.ids[pairs.second], pairs.alignment
        for one, other, alignment in zip(*(column.tolist() for column in columns), strict=True):
            if is_small_motion([IDENTITY, alignment]):
                neighbors.setdefault(one, {})[other] = tuple(alignment)
                neighbors.setdefault(other, {})[one] = invert_alignment(alignment)
    return neighbors


def _align_pairs(images: Images, keys: np.ndarray) -> CandidatePairs:
    """Return each pair with its best alignment: none, a shift, or by keypoints, which blur may destroy."""
    first, second = (keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)
    boxes = [images.fingerprints["box"][each] for each in (first, second)]
    shifted = thumbnails.align_boxes(boxes[0], boxes[1], np.zeros(len(keys), np.int8))
    shifts = _find_shifts(thumbnails.view_thumbnails(images.fingerprints), first, second)
    shifted[:, [2, 5]] += shifts * (boxes[0][:, 2:] - boxes[0][:, :2])
    pairs = CandidatePairs(first, second, np.full(len(keys), OVERLAP), np.zeros(len(keys)), shifted)
    unmoved = pairs._replace(alignment=np.tile(IDENTITY, (len(keys), 1)))
    options = CandidatePairs.concatenate([pairs, unmoved, align_keypoints(images, pairs)[1]])
    return options._replace(score=correlate_pairs(images, options).signed).select_best(options.keys)


@kernel(fastmath=True)
def _find_shifts(rows: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the offset in the first thumbnail that best matches the second, as fractions of its side."""
    shifts, margin = np.zeros((len(first), 2)), MAX_SHIFT * (THUMBNAIL_SIDE + 1)
    pixels, a, b = np.zeros(AREA, np.float32), np.zeros(2 * AREA, np.float32), np.zeros(2 * AREA, np.float32)
    for n in range(len(first)):
        for image, gradients in (first[n], a), (second[n], b):
            for k in range(AREA):
                pixels[k] = rows[image, k]
            compute_gradients(pixels, gradients)
        best, inner = np.float32(0), b[margin:-margin]
        for y in range(-MAX_SHIFT, MAX_SHIFT + 1):
            for x in range(-MAX_SHIFT, MAX_SHIFT + 1):
                total, shifted = np.float32(0), a[margin + y * THUMBNAIL_SIDE + x :]  # rows wrap, as noise
                for k in range(len(inner)):
                    total += shifted[k] * inner[k]
                if total > best:
                    best, shifts[n, 0], shifts[n, 1] = total, x / THUMBNAIL_SIDE, y / THUMBNAIL_SIDE
    return shifts
