"""An inverted file of keypoints, with Hamming embedding and weak geometric consistency.

See Jégou, Douze and Schmid, "Hamming embedding and weak geometric consistency for large scale image
search" (2008). A posting is a uint64: the item's position, the keypoint's signature, and 4 bits each of
its angle and scale.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lookalike.errors import UsageError
from lookalike.features.keypoints import (
    KEYPOINT_DTYPE,
    MARGIN_STEPS,
    MIRROR_MASK,
    SIGNATURE_BITS,
    WORD_BITS,
    KeypointSet,
    compute_hamming_distance,
)
from lookalike.jit import kernel, make_read_only_view
from lookalike.ranking.segments import Segment

FLIP_DECAY = 5  # the log odds that a bit flips between views fall by this per standard deviation of margin
MEAN_FLIP_ODDS = 0.1  # where the margins are unknown
SCAN_FRACTION = 0.4  # of the file's postings that a query may read
MIN_SCAN_BUDGET, MAX_SCAN_BUDGET = 2_000_000, 20_000_000  # postings; the maximum bounds time and memory
SEEK_COST = 30  # postings that can be read in the time that it takes to reach a list
MAX_DISTANCE = 8  # bits by which the signatures of a match may differ, in a short list
SHORT_LIST, BITS_PER_DOUBLING = 64, 0.5  # postings; a longer list has more chance matches, so it is stricter
BURST_FLOOR = 30
"""A keypoint's votes are divided by the root of this plus their sum, so that common patterns count less."""
COUNT_EXPONENT = 0.2  # a score is divided by this power of the item's keypoint count
MIN_COUNT = 100  # keypoints; an item with fewer gains nothing more from that
MIN_MATCHES = 3  # of an item that gets a score

WORD_COUNT = 1 << WORD_BITS
MAX_ITEMS = 1 << 24
_POSITION_SHIFT, _WORD_SHIFT = np.uint64(40), np.uint64(64 - WORD_BITS)
_SIGNATURE_SHIFT, _SIGNATURE_MASK = np.uint64(8), np.uint64((1 << SIGNATURE_BITS) - 1 << 8)
_VOTE_DTYPE = np.dtype([("weight", "f4"), ("key", "i4"), ("target", "u2")])  # target: a hash of the posting
_FLIP_PATTERNS = (np.array([0, 1, 2, 3, 4, 5, 8, 16]) >> np.arange(5)[:, None] & 1).astype(np.float32)
"""A column for each word that a query keypoint may visit: which of its least reliable bits are flipped."""


class Probes(NamedTuple):
    """The keypoints of a query, then their mirrored versions, with a row of candidate words for each."""

    words: np.ndarray  # int32
    odds: np.ndarray  # that a true match has the word, relative to the keypoint's own word
    signatures: np.ndarray  # in the bits that they have in a posting
    poses: np.ndarray  # int32 rows of angle, scale, and whether it is mirrored


def build_segment(point_arrays: Sequence[np.ndarray], first_position: int) -> Segment:
    """Index one array of keypoints for each item, from `first_position` on."""
    if first_position + len(point_arrays) > MAX_ITEMS:
        raise UsageError(f"method keypoints supports at most {MAX_ITEMS:,} images in an index")
    points = np.frombuffer(b"".join(array.view(np.uint8) for array in point_arrays), KEYPOINT_DTYPE)
    positions = np.arange(first_position, first_position + len(point_arrays), dtype=np.uint64)
    postings = np.repeat(positions << _POSITION_SHIFT, [len(array) for array in point_arrays])
    postings |= points["code"] >> _SIGNATURE_SHIFT & _SIGNATURE_MASK
    postings |= points["angle"] & 0xF0 | points["scale"] >> 3 & 15
    words = (points["code"] >> _WORD_SHIFT).astype(np.uint16)
    offsets = np.concatenate([[0], np.bincount(words, minlength=WORD_COUNT).cumsum()])
    return Segment(offsets, (postings[np.argsort(words, kind="stable")],))


def plan_probes(query: KeypointSet) -> Probes:
    """List the likely words of each keypoint. Without margins, they are all those within one bit."""
    points, bits = query.points, 1 << np.arange(WORD_BITS, dtype=np.int32)[::-1]
    if query.margins is None:
        flips = np.tile(np.append(0, bits), (len(points), 1))
        odds = np.where(flips, MEAN_FLIP_ODDS, 1)
    else:
        keys = np.sort(query.margins.astype(np.int32) << WORD_BITS | bits)[:, : len(_FLIP_PATTERNS)]
        flips = (keys & WORD_COUNT - 1).astype(np.float32) @ _FLIP_PATTERNS
        odds = np.exp((keys >> WORD_BITS).astype(np.float32) @ _FLIP_PATTERNS * (-FLIP_DECAY / MARGIN_STEPS))
    codes = np.concatenate([points["code"], points["code"] ^ MIRROR_MASK])
    words = (codes >> _WORD_SHIFT).astype(np.int32)[:, None] ^ np.tile(flips.astype(np.int32), (2, 1))
    poses = np.zeros((2, len(points), 3), np.int32)
    poses[..., 0], poses[..., 1], poses[1, :, 2] = points["angle"], points["scale"], 1
    poses[1, :, 0] *= -1
    signatures = codes >> _SIGNATURE_SHIFT & _SIGNATURE_MASK
    return Probes(words, np.tile(odds.astype(np.float32), (2, 1)), signatures, poses.reshape(-1, 3))


def compute_votes(probes: Probes, segments: Sequence[Segment], keypoint_counts: np.ndarray) -> np.ndarray:
    """Return a score for each item: the weight of its matches that agree in rotation, scale and chirality.

    The scores do not depend on how the file is divided into `segments`.
    """
    offsets = sum((segment.offsets for segment in segments), np.zeros(WORD_COUNT + 1, np.int64))
    lengths = np.diff(offsets)[probes.words].ravel()
    budget = min(max(SCAN_FRACTION * offsets[-1], MIN_SCAN_BUDGET), MAX_SCAN_BUDGET)
    selected = _select_probes(probes.odds.ravel(), lengths, budget)
    doublings = np.log2(np.maximum(lengths[selected], SHORT_LIST).astype(np.float32) / SHORT_LIST)
    limits = np.maximum(MAX_DISTANCE + 1 - BITS_PER_DOUBLING * doublings, 1)
    words, rows = probes.words.ravel()[selected], (selected // probes.words.shape[1]).astype(np.int32)
    signatures, parts = probes.signatures[rows], [np.empty((0, 2), np.uint64)]
    for segment in segments:
        starts, ends = (segment.offsets[words + i].astype(np.uint64) for i in (0, 1))
        parts.append(_scan_lists(make_read_only_view(segment.columns[0]), starts, ends, signatures, limits))
    matches = np.concatenate(parts)
    scores = _score_items(matches, rows, signatures, limits, probes.poses, len(keypoint_counts))
    return scores / np.maximum(keypoint_counts, np.float32(MIN_COUNT)) ** np.float32(COUNT_EXPONENT)


def _select_probes(odds: np.ndarray, lengths: np.ndarray, budget: float) -> np.ndarray:
    """Return the sorted indices of the lists that promise the most true matches within `budget` postings."""
    if lengths.sum() <= budget:
        return np.flatnonzero(lengths)
    costs = (8 * np.log2((lengths + SEEK_COST).astype(np.float32) / odds)).astype(np.intp)
    max_cost = np.searchsorted(np.bincount(costs, lengths).cumsum(), budget)
    return np.flatnonzero((costs <= max_cost) & (lengths > 0))


@kernel()
def _scan_lists(
    postings: np.ndarray, starts: np.ndarray, ends: np.ndarray, signatures: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """Return rows of a posting and the index of its probe, where the distance is below the probe's limit."""
    matches, count = np.empty(1 << 18, np.uint64), 0
    for probe in range(len(starts)):
        capacity = 2 * (count + np.int64(ends[probe] - starts[probe]))
        if capacity > len(matches):
            previous, matches = matches, np.empty(2 * capacity, np.uint64)
            for n in range(2 * count):
                matches[n] = previous[n]
        signature, limit = signatures[probe], np.int64(np.ceil(limits[probe]))
        for n in range(starts[probe], ends[probe]):
            if compute_hamming_distance(postings[n] & _SIGNATURE_MASK, signature) < limit:
                matches[2 * count], matches[2 * count + 1] = postings[n], probe
                count += 1
    return matches[: 2 * count].reshape(count, 2)


@kernel()
def _score_items(
    matches: np.ndarray,
    rows: np.ndarray,
    signatures: np.ndarray,
    limits: np.ndarray,
    poses: np.ndarray,
    item_count: int,
) -> np.ndarray:
    """Group the matches by item, and score each item.

    A vote's key holds its row of `poses`, then its chirality and 4 bits each of relative angle and scale.
    """
    starts, totals = np.zeros(item_count + 2, np.int32), np.full(len(poses), BURST_FLOOR, np.float32)
    weights = np.empty(len(matches), np.float32)
    for n in range(len(matches)):
        posting, probe = matches[n, 0], matches[n, 1]
        distance = compute_hamming_distance(posting & _SIGNATURE_MASK, signatures[probe])
        weights[n] = (limits[probe] - distance) ** 2
        totals[rows[probe]] += weights[n]
        starts[np.int64(posting >> _POSITION_SHIFT) + 2] += 1
    for item in range(item_count):
        starts[item + 2] += starts[item + 1]
    votes = np.empty(len(matches), _VOTE_DTYPE)
    for n in range(len(matches)):
        posting, row = np.int64(matches[n, 0]), rows[matches[n, 1]]
        angle, scale = (poses[row, 0] >> 4) - (posting >> 4) & 15, (poses[row, 1] >> 3) - posting & 15
        slot = np.int64(matches[n, 0] >> _POSITION_SHIFT) + 1
        vote = votes[starts[slot]]
        vote.weight = weights[n] / np.sqrt(totals[row])
        vote.key = row << 9 | poses[row, 2] << 8 | angle << 4 | scale
        vote.target = posting >> 8 ^ posting >> 24
        starts[slot] += 1
    return _sum_consistent_votes(votes, starts[:-1])


@kernel()
def _sum_consistent_votes(votes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return each item's largest sum of votes in a window of 45° and one octave.

    In a window, a query keypoint votes once. Many that match one stored keypoint, as along an edge, are
    damped by the root of their number.
    """
    scores, sums, voters = np.zeros(len(starts) - 1, np.float32), np.zeros(512, np.float32), np.full(512, -1)
    target_counts = np.zeros(1 << 16, np.int32)
    for item in range(len(scores)):
        start, end, score = starts[item], starts[item + 1], np.float32(0)
        if end - start < MIN_MATCHES:
            continue
        for n in range(start, end):
            target_counts[votes[n].target] += 1
        for n in range(start, end):
            key, weight = votes[n].key, votes[n].weight / np.sqrt(np.float32(target_counts[votes[n].target]))
            voter = item << 32 | key >> 9
            for corner in range(4):
                window = np.uint64(key & 256 | key + (corner >> 1 << 4) & 240 | key + (corner & 1) & 15)
                total = sums[window] if voters[window] >> 32 == item else np.float32(0)
                total += weight if voters[window] != voter else np.float32(0)
                sums[window], voters[window], score = total, voter, max(score, total)
        for n in range(start, end):
            target_counts[votes[n].target] = 0
        scores[item] = score
    return scores
