"""The methods `semantic` and `text`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from lookalike.errors import UsageError
from lookalike.images.picture import Picture
from lookalike.methods.base import EmbeddingRetriever, Gallery, Method, Query, State
from lookalike.methods.learned.models import MODELS
from lookalike.methods.learned.runtime import get_image_tower, get_text_tower
from lookalike.methods.learned.weights import Weights
from lookalike.progress import Progress
from lookalike.ranking.dense_scan import normalize_rows, quantize_vectors
from lookalike.ranking.order import Ranking
from lookalike.ranking.query_expansion import compute_expansion_scores
from lookalike.ranking.relevance_feedback import compute_feedback_scores
from lookalike.ranking.shortlist import needs_refit, rank_shortlist
from lookalike.ranking.whitening import fit_whitening

WIDTH = 128  # components in a search row of `semantic`
MEAN_SHRINKAGE = 20  # zero vectors in the mean, so that centering does not distort a small collection

# SigLIP has a modality gap. A text has a cosine of about 0.01 with unrelated images, and 0.11 with those
# that it describes. Two images have about 0.5 if unrelated, and 0.8 if of one class.
MAX_TEXT_COSINE = 0.16
UNRELATED_IMAGE_COSINE = 0.5
TEXT_WEIGHT = 3
NEGATIVE_WEIGHT = 0.5


@dataclass(frozen=True)
class LearnedMethod(Method, EmbeddingRetriever):
    """A descriptor is the model's unit vector for the whole image, resized to a square."""

    weights: str = ""  # a directory of the model's files; by default they come from its publisher

    fusion_weight = 2
    needs_model = True

    def __post_init__(self) -> None:
        if self.weights:
            directory = os.path.abspath(os.path.expanduser(self.weights))
            if {",", "+"} & set(directory) or not directory.isprintable():
                raise UsageError(f"the path in weights must be printable, with no , or +: {directory!r}")
            object.__setattr__(self, "weights", directory)

    @property
    def files(self) -> Weights:
        return Weights(MODELS[self.name], self.weights)

    @property
    def stored_spec(self) -> str:
        """The key omits the default `weights`, which `extractor_version` identifies."""
        return self.spec

    @property
    def extractor_version(self) -> str:
        return f"{self.version}-{self.files.identity}"

    def prepare(self, progress: Progress | None = None) -> None:
        self.files.prepare(progress)

    def describe(self, picture: Picture) -> np.ndarray:
        tower = get_image_tower(self.files)
        return self.unpack(self.pack(normalize_rows(tower(picture.pixels(tower.length, square=True)))))

    def pack(self, descriptor: np.ndarray) -> bytes:
        return descriptor.astype("<f2").tobytes()

    def unpack(self, stored: bytes) -> np.ndarray:
        return np.frombuffer(stored, "<f2").astype(np.float32)

    def fit(self, sample: Sequence[np.ndarray]) -> State:
        return {"centre": np.sum(sample, axis=0) / np.float32(len(sample) + MEAN_SHRINKAGE)}

    def embed_descriptors(self, descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
        return normalize_rows(_subtract_center(descriptors, state))

    def rank(self, query: Query, gallery: Gallery, n: int) -> Ranking:
        like, unlike = (
            self.embed_descriptors(query.like, gallery.state),
            self.embed_descriptors(query.unlike, gallery.state),
        )
        products = self.scan_gallery(query, gallery, like).products
        scorer = compute_expansion_scores if query.rerank else compute_feedback_scores
        refit = "matrix" in gallery.state and needs_refit(gallery.allowed)
        return rank_shortlist(products, partial(self.get_vectors, gallery), like, unlike, n, scorer, refit)


@dataclass(frozen=True)
class Semantic(LearnedMethod):
    """The DINOv2 class token. A search row is the descriptor under a whitening fitted to the collection."""

    name = "semantic"
    about = "What is in the picture: finds other dogs for a dog."
    milliseconds_per_image = 12
    model_megabytes = 60
    is_default = True

    def fit(self, sample: Sequence[np.ndarray]) -> State:
        state = super().fit(sample)
        centered = _subtract_center(sample, state)
        if len(sample) > WIDTH:
            return {**state, "matrix": fit_whitening(centered, WIDTH)}
        # The principal axes represent at most WIDTH vectors without loss.
        return {**state, "matrix": np.linalg.eigh(centered.T @ centered)[1][:, -WIDTH:].copy()}

    def embed_descriptors(self, descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
        return normalize_rows(_subtract_center(descriptors, state) @ state["matrix"])

    def rows(self, descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
        return quantize_vectors(self.embed_descriptors(descriptors, state))

    def get_vectors(self, gallery: Gallery, positions: np.ndarray) -> np.ndarray:
        return normalize_rows(gallery.rows[positions])

    def measure(self, query: Query, descriptors: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return {"similarity": _compute_max_cosines(descriptors, query.like).clip(0, 1)}


@dataclass(frozen=True)
class Text(LearnedMethod):
    """The SigLIP 2 embedding, in a space that images and text share.

    A search row is the whole descriptor, because text lies in directions in which the collection hardly
    varies.
    """

    name = "text"
    about = "Finds pictures from a description, in many languages."
    milliseconds_per_image = 65
    model_megabytes = 130
    supports_text = True

    def rows(self, descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
        return quantize_vectors(descriptors)

    def get_vectors(self, gallery: Gallery, positions: np.ndarray) -> np.ndarray:
        return normalize_rows(normalize_rows(gallery.rows[positions]) - gallery.state["centre"])

    def rank(self, query: Query, gallery: Gallery, n: int) -> Ranking:
        """With a text, rank by its embedding plus the centered mean of the examples.

        The top cosines with a text differ by less than a row's quantization error, so the shortlist is
        scored again on its descriptors.
        """
        if (text_vector := self._embed_text(query)) is None:
            return super().rank(query, gallery, n)
        query_vector = TEXT_WEIGHT * text_vector
        for examples, weight in [(query.like, 1), (query.unlike, -NEGATIVE_WEIGHT)]:
            if len(examples):
                query_vector += weight * _subtract_center(examples, gallery.state).mean(axis=0)
        like = normalize_rows(query_vector[None])
        products = self.scan_gallery(query, gallery, like).products
        return rank_shortlist(products, gallery.load_descriptors, like, like[:0], n, compute_feedback_scores)

    def measure(self, query: Query, descriptors: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """Rescale the text cosine and the image cosine to [0, 1]. With both, the similarity is their mean."""
        similarities = []
        if (text_vector := self._embed_text(query)) is not None:
            similarities.append(_compute_max_cosines(descriptors, [text_vector]) / MAX_TEXT_COSINE)
        if len(query.like):
            cosines = _compute_max_cosines(descriptors, query.like)
            similarities.append((cosines - UNRELATED_IMAGE_COSINE) / (1 - UNRELATED_IMAGE_COSINE))
        return {"similarity": np.clip(similarities, 0, 1).mean(axis=0)}

    def _embed_text(self, query: Query) -> np.ndarray | None:
        text = (query.text or "").strip()
        return _run_text_tower(self.files, self.extractor_version, text) if text else None


@lru_cache(16)
def _run_text_tower(weights: Weights, extractor_version: str, text: str) -> np.ndarray:
    return normalize_rows(get_text_tower(weights)(text))


def _subtract_center(descriptors: Sequence[np.ndarray], state: State) -> np.ndarray:
    return np.array(descriptors, np.float32).reshape(len(descriptors), len(state["centre"])) - state["centre"]


def _compute_max_cosines(descriptors: Sequence[np.ndarray], examples: Sequence[np.ndarray]) -> np.ndarray:
    """Return each descriptor's highest cosine with an example."""
    targets = np.array(descriptors, np.float32).reshape(len(descriptors), len(examples[0]))
    # Unlike a matrix product, this rounds each row independently of the other rows.
    return np.einsum("ij,kj->ik", normalize_rows(targets), normalize_rows(examples)).max(axis=1)
