"""Find candidate pairs: shortlist by outline, keypoints and scale, screen, and keep the best per image."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor

import numpy as np

from lookalike.duplicates.candidate_pairs import shortlist
from lookalike.duplicates.candidate_pairs.images import Images
from lookalike.duplicates.candidate_pairs.pairs import CROP, OVERLAP, SCALED_CROP, WHOLE, CandidatePairs
from lookalike.duplicates.candidate_pairs.scales import find_equal_scale_pairs
from lookalike.duplicates.candidate_pairs.screening import screen_pairs
from lookalike.progress import Progress

MAX_PAIRS = {CROP: 12, SCALED_CROP: 5, OVERLAP: 2}  # pairs of each extent that are kept per second image
MAX_SCALE_ERROR = 0.018  # log scale error of keypoint alignment for a crop that was not resized
MAX_CROP_AREA = 0.93  # fraction of its source; a larger crop may be a misaligned whole
SCALE_PENALTY, MIRROR_PENALTY = 10, 0.1  # of score: a crop is seldom rescaled (per log scale) or mirrored
SAME_FRAME_SCORE = 0.97  # thumbnail correlation from which two images probably have the same frame
PRUNING_THRESHOLD = 1 << 20  # pairs that accumulate before pruning
BATCH_SIZE = 1024  # images screened at once


def find_candidates(images: Images, threads: Executor, progress: Progress) -> CandidatePairs:
    """Pair images whose `sides` are not 0. Both have as many frames, and both or neither are RAW."""
    fingerprints, sides, frames = images.fingerprints, images.sides, images.frame_counts
    selected, image_sizes = np.flatnonzero(sides), np.array(fingerprints["image_size"])
    progress("Shortlisting", 0, len(selected))
    neighbors = shortlist.shortlist_images(images, selected, threads)

    def screen_batch(
        first: np.ndarray, second: np.ndarray, may_overlap: np.ndarray | bool = True
    ) -> CandidatePairs:
        comparable = (frames[first] == frames[second]) & (images.is_raw[first] == images.is_raw[second])
        pairs = screen_pairs(
            images, first[comparable], second[comparable], (may_overlap & comparable)[comparable]
        )
        scale = np.abs(pairs.compute_log_scales(image_sizes))
        areas = pairs.areas
        is_crop = (pairs.extent == SCALED_CROP) & (scale < MAX_SCALE_ERROR) & (np.abs(areas) < MAX_CROP_AREA)
        pairs.extent[is_crop] = CROP
        pairs.score[is_crop] -= SCALE_PENALTY * scale[is_crop] + MIRROR_PENALTY * (areas[is_crop] < 0)
        return pairs.swap_order(pairs.extent == OVERLAP)  # so that every image keeps some

    def screen_shortlists(start: int) -> CandidatePairs:
        rows = np.sort(neighbors[start : start + BATCH_SIZE], axis=1)
        distinct = np.diff(rows, axis=1, prepend=-1) != 0
        first, second = np.nonzero(distinct)[0] + start, rows[distinct]
        once = (first < second) | (neighbors[second] != first[:, None]).all(axis=1)
        first, second, voted = first[once], second[once], neighbors[:, shortlist.OUTLINE_CANDIDATES :]
        has_votes = ((voted[first] == second[:, None]) | (voted[second] == first[:, None])).any(axis=1)
        return screen_batch(selected[first], selected[second], has_votes)

    def screen_all() -> Iterator[CandidatePairs]:
        for done, part in enumerate(threads.map(screen_shortlists, range(0, len(selected), BATCH_SIZE)), 1):
            progress("Shortlisting", min(done * BATCH_SIZE, len(selected)), len(selected))
            yield part

    pairs = _collect_best(screen_all())
    reliable = pairs.take_rows((pairs.extent != WHOLE) | (pairs.score >= SAME_FRAME_SCORE))
    larger, smaller = find_equal_scale_pairs(image_sizes, sides, reliable)
    batches = (shortlist.split_batches(column, 16 * BATCH_SIZE) for column in (larger, smaller))
    known = pairs.take_rows(pairs.extent == CROP).keys
    crops = (extra.take_rows(extra.extent == CROP) for extra in threads.map(screen_batch, *batches))
    extra = _collect_best(crops)
    return _collect_best(
        [pairs.take_rows(pairs.extent != OVERLAP), extra.take_rows(~np.isin(extra.keys, known))]
    )


def _collect_best(parts: Iterable[CandidatePairs]) -> CandidatePairs:
    """Return all WHOLE pairs and `MAX_PAIRS` of the others, pruning incrementally to bound memory."""
    batches: list[CandidatePairs] = []
    count, threshold = 0, PRUNING_THRESHOLD
    for part in parts:
        batches.append(part)
        if (count := count + len(part.first)) > threshold:
            batches.append(_prune_pairs(batches))
            count = len(batches[0].first)
            threshold = PRUNING_THRESHOLD + count * 5 // 4
    return _prune_pairs(batches)


def _prune_pairs(batches: list[CandidatePairs]) -> CandidatePairs:
    """Apply `MAX_PAIRS`. This clears `batches` to free their memory."""
    pairs = CandidatePairs.concatenate(batches)
    batches.clear()
    owners = pairs.second.astype(np.int64) << 3 | pairs.extent
    order = np.argsort(owners << 24 | ((2 - pairs.score) * 2**22).astype(np.int32), kind="stable")
    owners, extents, selected = owners[order], pairs.extent[order], np.ones(len(order), bool)
    for extent, limit in MAX_PAIRS.items():
        selected[limit:] &= (extents[limit:] != extent) | (owners[limit:] != owners[:-limit])
    return pairs.take_rows(order[selected])
