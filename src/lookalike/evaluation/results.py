"""The results of an evaluation."""

from dataclasses import dataclass

import numpy as np

from lookalike.errors import UnreadableImage
from lookalike.evaluation.datasets.dataset import Dataset
from lookalike.evaluation.metrics import Scores
from lookalike.methods.base import Method

PROTOCOLS = {"fair": "is left out of its results", "thesis": "counts as its own first hit, as in the thesis"}
"""How each protocol treats the query."""
SIGNIFICANCE_LEVELS = (0.001, 0.01, 0.02, 0.04, 0.08, 0.1)  # those of the FRAR paper's examples
EXAMPLE_RESULT_COUNT = 20


@dataclass(frozen=True)
class Example:
    """One configuration's ranking for the example query."""

    scores: Scores
    top: list[int]  # indices in the data set, best first
    ranks: np.ndarray  # of the relevant images, from 1


@dataclass(frozen=True)
class Result:
    """The results of one configuration. Scores are in percent."""

    name: str
    parameters: str
    methods: tuple[Method, ...]
    scores: Scores  # a row for each of the report's `queries`
    example: Example
    accepted: np.ndarray | None  # queries × significance levels × (accepted, accepted and relevant)
    describe_ms: float | None  # to read and describe an image
    fit_ms: float  # to build the gallery
    query_ms: float  # processor time to rank the whole set for a query

    @property
    def mean_precision(self) -> float:
        """The mean of the precisions at the cut-offs: the thesis's grand average."""
        return self.scores.compute_means()["mean_precision"]

    @property
    def map(self) -> float:
        """Mean average precision over the whole ranking."""
        return self.scores.compute_means()["map"]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """An experiment and its results. Images are identified by their index in `dataset`."""

    dataset: Dataset
    protocol: str
    cutoffs: list[int]
    seed: int
    queries: np.ndarray  # in the order of the seeded sampling, so that any first M are a random sample
    sampled: bool  # whether `queries` is a proper subset of the eligible images
    example: int
    results: list[Result]
    skipped: list[UnreadableImage]

    @property
    def includes_query(self) -> bool:
        return self.protocol == "thesis"
