"""The extractor and the retriever of `keypoints`, which finds the images that share a region."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookalike.features.keypoints import KeypointSet, parse_keypoints, serialize_keypoints
from lookalike.features.keypoints.extraction import extract_keypoints, extract_query_keypoints
from lookalike.images.picture import Picture
from lookalike.matching.region_outline import outline_region
from lookalike.matching.shared_region import MIN_EVIDENCE, Correspondence, measure_correspondence
from lookalike.methods.base import (
    Gallery,
    InvertedFileRetriever,
    Match,
    Method,
    Query,
    State,
    VerifiedCandidate,
)
from lookalike.ranking import inverted_file
from lookalike.ranking.order import Ranking, best
from lookalike.ranking.segments import Segment

SHARE_EXPONENT = 2
"""A match's claim to a keypoint is this power of its weight, so a picture beats other views of its scene."""


@dataclass(frozen=True)
class Keypoints(Method, InvertedFileRetriever):
    """Local features that vote through an inverted file, with geometric verification of the candidates.

    A descriptor is a serialized `KeypointSet`. A search row is its number of keypoints.
    """

    name = "keypoints"
    about = "This very picture, also where it is cropped, photographed or pasted into another."
    milliseconds_per_image = 1
    is_default = True
    rerank_depth = 24

    def describe(self, picture: Picture) -> np.ndarray:
        return serialize_keypoints(extract_keypoints(picture))

    def describe_query(self, picture: Picture) -> np.ndarray:
        return serialize_keypoints(extract_query_keypoints(picture))

    def pack(self, descriptor: np.ndarray) -> bytes:
        return descriptor.tobytes()

    def unpack(self, stored: bytes) -> np.ndarray:
        return np.frombuffer(stored, np.uint8)

    def rows(self, descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
        return np.array([[len(parse_keypoints(descriptor).points)] for descriptor in descriptors], np.uint16)

    def build_segment(self, descriptors: Sequence[np.ndarray], first_position: int) -> Segment:
        point_arrays = [parse_keypoints(descriptor).points for descriptor in descriptors]
        return inverted_file.build_segment(point_arrays, first_position)

    def rank(self, query: Query, gallery: Gallery, n: int) -> Ranking:
        scores = np.zeros(len(gallery.ids), np.float32)
        for example in query.like:
            probes = inverted_file.plan_probes(parse_keypoints(example))
            segments = self.get_segments(gallery, probes.words.ravel())
            scores = np.maximum(scores, inverted_file.compute_votes(probes, segments, gallery.rows[:, 0]))
        positions = best(scores, n, (scores > 0) & (True if gallery.allowed is None else gallery.allowed))
        return Ranking(positions, scores[positions])

    def verify_candidates(
        self, query: Query, descriptors: Sequence[np.ndarray]
    ) -> Sequence[VerifiedCandidate | None]:
        example, images = parse_keypoints(query.like[0]), list(map(parse_keypoints, descriptors))
        pairs = [(image, measure_correspondence(example, image)) for image in images]
        claim_sums = np.zeros(len(example.points))
        for _, each in pairs:
            if each.is_verified:
                claim_sums[each.inliers[:, 0]] += each.weights**SHARE_EXPONENT
        return [
            _build_candidate(example, image, each, claim_sums) if each.is_verified else None
            for image, each in pairs
        ]

    def measure(self, query: Query, descriptors: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """The similarity grows with the evidence for a shared region, and is 0.5 at the threshold."""
        evidence, images = np.zeros(len(descriptors)), list(map(parse_keypoints, descriptors))
        for example in map(parse_keypoints, query.like):
            evidence = np.maximum(evidence, [measure_correspondence(example, i).evidence for i in images])
        return {"similarity": evidence**2 / (evidence**2 + MIN_EVIDENCE**2)}


def _build_candidate(
    example: KeypointSet, image: KeypointSet, correspondence: Correspondence, claim_sums: np.ndarray
) -> VerifiedCandidate:
    """`claim_sums` sums the claims of all verified candidates to each keypoint of `example`.

    Sharing its weight ensures that a screenshot's source outranks the screenshots with the same toolbars.
    """
    outlines = outline_region(example, image, correspondence)
    polygon, query_polygon = (tuple(map(tuple, outline.tolist())) for outline in outlines)
    match = Match(len(correspondence.inliers), polygon, query_polygon)
    weights, indices = correspondence.weights, correspondence.inliers[:, 0]
    uniqueness = np.average(weights**SHARE_EXPONENT / claim_sums[indices], weights=weights)
    evidence = correspondence.evidence / MIN_EVIDENCE
    return VerifiedCandidate(float(weights.sum()), {"match": match}, float(uniqueness), float(evidence))
