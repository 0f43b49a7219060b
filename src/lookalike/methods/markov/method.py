"""The extractor and the retriever of `markov`."""

import threading
from collections.abc import Sequence
from compression import zstd
from dataclasses import dataclass

import numpy as np

from lookalike.images.picture import Picture
from lookalike.methods.base import EmbeddingRetriever, Gallery, Method, Query, State
from lookalike.methods.markov import projection, thumbnail
from lookalike.methods.markov.blocks import STARTS, compute_histograms
from lookalike.methods.markov.maps import SIZE, compute_state_maps
from lookalike.methods.markov.similarity import compare_descriptors
from lookalike.ranking.dense_scan import ScanResult, normalize_rows, quantize_vectors, scan_rows
from lookalike.ranking.diffusion import compute_diffusion_scores
from lookalike.ranking.order import Ranking, best, promote_ranking
from lookalike.ranking.relevance_feedback import compute_feedback_scores
from lookalike.ranking.shortlist import needs_refit, rank_shortlist

LENGTH = thumbnail.LENGTH + int(STARTS[-1])
_THUMBNAIL, _BINS = slice(thumbnail.LENGTH), slice(thumbnail.LENGTH, None)
MAX_SIGNATURE_DISTANCE = 80
"""The maximum squared distance between the signatures of a copy and its original. Most are under 10."""
COPY_CANDIDATE_COUNT = 12
"""Per example: how many rows with the nearest signatures, and with the nearest vectors, are verified."""
EXTENDED_CANDIDATE_COUNT = 256
"""The count if half of those pass, as among pages of text, where any of them may be the true copy."""


class _ThreadCompressor(threading.local):
    """One Zstandard compressor per thread: creating one costs more than compressing a descriptor."""

    def __init__(self) -> None:
        # Bins seldom repeat in runs. The gain is from Huffman coding, so short matches only cost time.
        parameter = zstd.CompressionParameter
        options: dict[int, int] = {parameter.compression_level: 1, parameter.min_match: 7}
        self.compressor = zstd.ZstdCompressor(options=options)


_thread_local = _ThreadCompressor()


@dataclass(frozen=True)
class Markov(Method, EmbeddingRetriever):
    """Histograms of color, pattern and gradient states and their transitions, reranked by diffusion.

    A descriptor is uint8: a thumbnail, then the histogram bins. A search row is the quantized projection
    of the bins, then the thumbnail's signature.
    """

    name = "markov"
    about = "Colour, pattern and edges. The default."
    version = 3
    milliseconds_per_image = 0.6
    is_default = True
    detects_copies = True

    def describe(self, picture: Picture) -> np.ndarray:
        stacks = compute_state_maps(picture.pixels(SIZE))
        return np.concatenate([thumbnail.compute_thumbnail(stacks[0][:3]), compute_histograms(stacks)])

    def pack(self, descriptor: np.ndarray) -> bytes:
        # The thumbnail is incompressible, and would distort the Huffman code of the bins.
        stored, compressor = descriptor.tobytes(), _thread_local.compressor
        return stored[_THUMBNAIL] + compressor.compress(stored[_BINS], compressor.FLUSH_FRAME)

    def unpack(self, stored: bytes) -> np.ndarray:
        return np.frombuffer(stored[_THUMBNAIL] + zstd.decompress(stored[_BINS]), np.uint8)

    def fit(self, sample: Sequence[np.ndarray]) -> State:
        return projection.fit_projection(_stack_descriptors(sample)[:, _BINS])

    def embed_descriptors(self, descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
        return projection.project_histograms(_stack_descriptors(descriptors)[:, _BINS], state)

    def rows(self, descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
        vectors = quantize_vectors(self.embed_descriptors(descriptors, state))
        return np.hstack([vectors, _compute_signatures(descriptors)])

    def get_vectors(self, gallery: Gallery, positions: np.ndarray) -> np.ndarray:
        return normalize_rows(gallery.rows[positions, : projection.WIDTH])

    def rank(self, query: Query, gallery: Gallery, n: int) -> Ranking:
        """Rank the copies of the examples first, and the other items by diffusion."""
        like, unlike = (
            self.embed_descriptors(query.like, gallery.state),
            self.embed_descriptors(query.unlike, gallery.state),
        )
        scan = self.scan_gallery(query, gallery, like)
        vectors = gallery.rows[:, : projection.WIDTH]
        scorer = compute_diffusion_scores if query.rerank else compute_feedback_scores
        refit = needs_refit(gallery.allowed)
        ranking = rank_shortlist(scan.products, vectors.__getitem__, like, unlike, n, scorer, refit)
        return promote_ranking(self.find_copies(query, gallery, scan), ranking)

    def scan_gallery(self, query: Query, gallery: Gallery, like: np.ndarray) -> ScanResult:
        return scan_rows(gallery.rows, like, gallery.allowed, _compute_signatures(query.like))

    def find_copies(self, query: Query, gallery: Gallery, scan: ScanResult) -> Ranking:
        """Verify the rows whose signature is near an example's, and rank the most exact copy first."""
        near = np.flatnonzero(scan.signature_distances <= MAX_SIGNATURE_DISTANCE)
        criteria = -scan.signature_distances[near].astype(np.int32), scan.products[near]
        initial_count = COPY_CANDIDATE_COUNT * len(query.like)
        for count in initial_count, max(initial_count, EXTENDED_CANDIDATE_COUNT):
            is_candidate = np.zeros(len(near), bool)
            for scores in criteria:
                is_candidate[best(scores, count)] = True
            positions = near[is_candidate]
            _, copy_scores = _compare_with_examples(query, gallery.load_descriptors(positions))
            if is_candidate.all() or 2 * np.count_nonzero(copy_scores) < len(positions):
                break
        order = best(copy_scores, len(positions), copy_scores > 0)
        return Ranking(positions[order], copy_scores[order])

    def measure(self, query: Query, descriptors: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return {"similarity": _compare_with_examples(query, descriptors)[0]}


def _compare_with_examples(query: Query, descriptors: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return compare_descriptors(_stack_descriptors(query.like), _stack_descriptors(descriptors))


def _stack_descriptors(descriptors: Sequence[np.ndarray]) -> np.ndarray:
    return np.array(descriptors, np.uint8).reshape(len(descriptors), LENGTH)


def _compute_signatures(descriptors: Sequence[np.ndarray]) -> np.ndarray:
    return thumbnail.compute_signatures(np.array([descriptor[_THUMBNAIL] for descriptor in descriptors]))
