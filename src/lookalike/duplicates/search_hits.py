"""Determine which hits of a search are copies of its query."""

import logging
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from lookalike.duplicates.candidate_pairs.images import create_images
from lookalike.duplicates.candidate_pairs.pairs import OVERLAP
from lookalike.duplicates.candidate_pairs.screening import screen_pairs
from lookalike.duplicates.groups import Kind
from lookalike.duplicates.pair_verification import File, open_file, verify_files
from lookalike.errors import UnreadableImage
from lookalike.features.fingerprint import Fingerprint
from lookalike.features.keypoints import serialize_keypoints
from lookalike.features.keypoints.extraction import extract_keypoints
from lookalike.images.files import compute_content_hash, hash_file, read_file
from lookalike.images.picture import Picture
from lookalike.images.video_container import is_video
from lookalike.matching.alignment import invert_alignment
from lookalike.matching.opened_image import OpenedImage
from lookalike.matching.verification_result import VerificationResult
from lookalike.store import duplicates as store
from lookalike.store.catalogue import Catalogue
from lookalike.store.entries import Entry
from lookalike.store.marks import list_marked_non_copies

log = logging.getLogger(__name__)


def find_copies_among(catalogue: Catalogue, query: Any, hits: Iterable[Entry]) -> list[Kind | None]:
    """See `Index.copies_among`. A video counts only if it is identical."""
    if query is None:
        return [None for _ in hits]
    source = query.path if isinstance(query, Entry) else query
    if is_video(source):
        opened = None
        digest = (
            compute_content_hash(source)
            if isinstance(source, bytes)
            else hash_file(os.path.expanduser(source))
        )
    else:
        opened = _open_query(source)
        digest = compute_content_hash(opened.data)
    marked_hashes = list_marked_non_copies(catalogue.db, digest)
    relation_by_hash: dict[bytes, Kind | None] = dict.fromkeys(marked_hashes)
    relation_by_hash.setdefault(digest, "identical")
    relations = []
    for hit in hits:
        if opened and hit.duration is None and hit.hash not in relation_by_hash:
            try:
                result = verify_pair(opened, open_file(File(hit.content, os.fsencode(hit.path), hit.hash)))
                relation_by_hash[hit.hash] = None if result is None else result.relation
            except UnreadableImage as error:
                log.warning("Not checked for being a copy: %s", error)
        relations.append(relation_by_hash.get(hit.hash))
    return relations


def _open_query(query: Any) -> OpenedImage:
    if isinstance(query, str | os.PathLike):
        data = read_file(os.fsencode(os.path.expanduser(query)))
        return OpenedImage(Picture(data, name=os.fspath(query)), data)
    return OpenedImage(Picture(query), query if isinstance(query, bytes) else b"")


def _extract_features(file: OpenedImage) -> store.FeatureRow:
    keypoints = serialize_keypoints(extract_keypoints(file.picture))
    return 0, len(file.data), 1, False, Fingerprint().describe(file.picture).tobytes(), keypoints.tobytes()


def verify_pair(first: OpenedImage, second: OpenedImage) -> VerificationResult | None:
    """Return how `second` differs from `first`, or None if they are not copies. It needs no index."""
    pairs = screen_pairs(
        create_images(map(_extract_features, (first, second)), 2), np.array([0]), np.array([1])
    )
    if not len(pairs.first) or pairs.extent[0] == OVERLAP:
        return None
    guess = tuple(pairs.alignment[0].tolist())
    return verify_files(first, second, invert_alignment(guess) if pairs.first[0] else guess)
