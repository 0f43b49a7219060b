"""The distinct images of a search for copies, with their stored features, as columns in memory."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lookalike.duplicates.scope import Scope
from lookalike.features.fingerprint import FINGERPRINT_DTYPE
from lookalike.features.keypoints import KEYPOINT_DTYPE, KeypointSet, parse_keypoints, serialize_keypoints
from lookalike.store import duplicates as store
from lookalike.store.catalogue import Connection

OWN, AGAINST, BOTH = 1, 2, 3
MIN_KEYPOINTS, MAX_KEYPOINTS = 40, 96  # the strongest of each image; with fewer, more crops are missed
KEYPOINT_BUDGET = 20_000_000  # in all images together, unless `MIN_KEYPOINTS` needs more; 42 bytes each
BATCH_SIZE = 1024
_NO_KEYPOINTS = serialize_keypoints(KeypointSet(1, 1, np.empty(0, KEYPOINT_DTYPE))).tobytes()


class Images(NamedTuple):
    ids: np.ndarray  # of their contents
    file_sizes: np.ndarray  # in bytes
    frame_counts: np.ndarray
    is_raw: np.ndarray
    fingerprints: np.ndarray
    keypoints: np.ndarray  # a padded row for each image
    keypoint_counts: np.ndarray
    working_sizes: np.ndarray  # the width and height in which the keypoints lie
    sides: np.ndarray  # two images pair only if together they cover `BOTH`; with one collection, each does

    def take_rows(self, selected: np.ndarray | slice) -> Images:
        return Images(*(column[selected] for column in self))


def create_images(rows: Iterable[store.FeatureRow], max_count: int) -> Images:
    """Return the images of at most `max_count` rows, each on `BOTH` sides."""
    columns = np.empty((max_count, 7), np.int64)
    fingerprints = np.empty((max_count, FINGERPRINT_DTYPE.itemsize), np.uint8)
    limit = min(max(KEYPOINT_BUDGET // max(max_count, 1), MIN_KEYPOINTS), MAX_KEYPOINTS)
    keypoints = np.zeros((max_count, limit * KEYPOINT_DTYPE.itemsize), np.uint8)
    count = 0
    for *fields, fingerprint, descriptor in rows:
        width, height, points, _ = parse_keypoints(np.frombuffer(descriptor or _NO_KEYPOINTS, np.uint8))
        packed = points[:limit].view(np.uint8)
        keypoints[count, : len(packed)] = packed
        fingerprints[count] = np.frombuffer(fingerprint[-FINGERPRINT_DTYPE.itemsize :], np.uint8)
        columns[count] = *fields, min(len(points), limit), width, height
        count += 1
    ids, sizes, frame_counts, is_raw, keypoint_counts = columns[:, :5].T.copy()
    features = fingerprints.view(FINGERPRINT_DTYPE)[:, 0], keypoints.view(KEYPOINT_DTYPE), keypoint_counts
    sides = np.full(max_count, BOTH, np.uint8)
    return Images(ids, sizes, frame_counts, is_raw > 0, *features, columns[:, 5:], sides).take_rows(
        slice(count)
    )


def load_images(db: Connection, scope: Scope, hidden: list[int], method_ids: list[int | None]) -> Images:
    """Load the contents of `scope` that have a fingerprint, without the `hidden` ones."""
    own, against = (np.fromstring(ids, np.int64, sep=",") for ids in scope.contents.values())
    selected = np.setdiff1d(np.concatenate([own, against]), hidden).tolist()
    batches = (selected[start : start + BATCH_SIZE] for start in range(0, len(selected), BATCH_SIZE))
    images = create_images(
        (row for each in batches for row in store.load_features(db, each, method_ids)), len(selected)
    )
    sides = (
        np.isin(images.ids, own) * (OWN if scope.against else BOTH) | np.isin(images.ids, against) * AGAINST
    )
    return images._replace(sides=sides.astype(np.uint8))
