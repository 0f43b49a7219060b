"""The vectors in which an audit compares images: from stored descriptors, the user's embeddings, or both."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from lookalike.errors import LookalikeError, UsageError
from lookalike.evaluation.custom import CustomMethod, Vectors, to_custom_method
from lookalike.evaluation.datasets.dataset import Dataset
from lookalike.features.extractor import Extractor
from lookalike.methods import DEFAULT_METHOD, get_method
from lookalike.methods.base import EmbeddingRetriever, InvertedFileRetriever, Method
from lookalike.ranking.dense_scan import normalize_rows
from lookalike.search.request import SearchRequest
from lookalike.store.catalogue import Connection
from lookalike.store.descriptors import find_method, read_descriptors
from lookalike.store.entries import Entry

EMBEDDINGS_WEIGHT = 2  # that of a learned method


@dataclass(frozen=True)
class VectorSource:
    methods: Sequence[Method]
    embeddings: Vectors | None

    @classmethod
    def from_arguments(cls, db: Connection, method: str | Method | None, embeddings: Any) -> Self:
        """With neither argument, select the default method and the learned default ones in the index."""
        methods = SearchRequest(method=method).select_methods(db)
        if method is None:
            learned = [each for each in methods if each.needs_model and each.is_default]
            methods = [get_method(DEFAULT_METHOD), *learned] if embeddings is None else []
        for each in methods:
            if isinstance(each, InvertedFileRetriever):
                raise UsageError(f"method {each.name} has no vector per image; use markov or markov+semantic")
        return cls(methods, None if embeddings is None else _load_embeddings(embeddings))

    @property
    def name(self) -> str:
        return "+".join([each.spec for each in self.methods] + ["embeddings"] * bool(self.embeddings))

    @property
    def is_learned(self) -> bool:
        return bool(self.embeddings) or any(each.needs_model for each in self.methods)

    def compute_vectors(self, db: Connection, root: Path, entries: Sequence[Entry]) -> np.ndarray:
        """Return a unit vector for each entry, fitted to the data set and not to the rest of the index."""
        parts = []
        for method in self.methods:
            rows = load_descriptors(db, method, entries)
            # A learned vector is not projected: that would drop the rare directions which reveal an outlier.
            if not (method.needs_model and isinstance(method, EmbeddingRetriever)):
                rows = list(method.get_vectors(method.build_gallery(rows), np.arange(len(rows))))
            parts.append((rows, method.fusion_weight))
        if self.embeddings:
            dataset = Dataset(root, [entry.path for entry in entries], [])
            rows = CustomMethod(self.embeddings).validate_descriptors(
                self.embeddings.align_to(dataset), dataset
            )
            parts.append((rows, EMBEDDINGS_WEIGHT))
        centered = [weight**0.5 * normalize_rows(rows - np.mean(rows, axis=0)) for rows, weight in parts]
        return normalize_rows(np.hstack(centered))


def _load_embeddings(embeddings: Any) -> Vectors:
    """Accept what `evaluate` takes as vectors, or the path of a file for `Vectors.from_file`."""
    if isinstance(embeddings, str | os.PathLike):
        return Vectors.from_file(embeddings)
    if isinstance(embeddings, Vectors | dict | tuple):
        source = to_custom_method(embeddings).source
        if isinstance(source, Vectors):
            return Vectors(source.paths, source.vectors, name=source.name, file=source.file)
    expected = "a .npz file, a dict of vectors by path, or a pair of paths and vectors"
    raise UsageError(f"`embeddings` must be {expected}, not {type(embeddings).__name__}")


def load_descriptors(db: Connection, extractor: Extractor, entries: Sequence[Entry]) -> list[np.ndarray]:
    if not (record := find_method(db, extractor)):
        raise LookalikeError(
            f"method {extractor.name} was removed from the index during the audit; try again"
        )
    return [
        extractor.unpack(data) for data in read_descriptors(db, record.id, [each.content for each in entries])
    ]
