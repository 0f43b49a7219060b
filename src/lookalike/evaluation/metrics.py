"""Retrieval metrics, in percent. Equation numbers are those of Islam's thesis."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.jit import kernel

RECALL_LEVELS = np.linspace(0, 100, 21)  # at which `Scores.curve` gives the precision
CONFIDENCE_LEVEL = 0.95


@dataclass(frozen=True)
class Scores:
    """Arrays with a row for each query. The first three have a column for each cut-off."""

    precision: np.ndarray  # eq 4.6
    recall: np.ndarray  # eq 4.2
    accuracy: np.ndarray  # eq 4.10
    average_precision: np.ndarray  # over the whole ranking; its mean is mAP
    r_precision: np.ndarray  # precision at as many results as there are relevant images
    curve: np.ndarray  # the maximum precision at each of `RECALL_LEVELS` or above

    def __getitem__(self, queries: np.ndarray | slice) -> Self:
        return type(self)(*(array[queries] for array in vars(self).values()))

    def compute_means(self) -> dict[str, float]:
        """Average over the queries and the cut-offs. The first three are the thesis's grand averages."""
        names = "mean_precision", "mean_recall", "mean_accuracy", "r_precision", "map"
        arrays = self.precision, self.recall, self.accuracy, self.r_precision, self.average_precision
        return {name: float(array.mean()) for name, array in zip(names, arrays, strict=True)}


@kernel()
def score_ranking(
    is_relevant: np.ndarray, relevant_count: int, image_count: int, cutoffs: np.ndarray
) -> np.ndarray:
    """Return the concatenated fields of `Scores` for a ranking with the relevance flags `is_relevant`.

    `relevant_count` of `image_count` images are relevant. Those missing from the ranking count as not found.
    """
    length, count = len(is_relevant), len(cutoffs)
    scores = np.zeros(3 * count + 2 + len(RECALL_LEVELS))
    hits, curve = np.zeros(length + 1, np.int64), scores[3 * count + 2 :]  # hits among the first n results
    for n in range(1, length + 1):
        hits[n] = hits[n - 1] + is_relevant[n - 1]
        if is_relevant[n - 1]:
            precision = 100 * hits[n] / n
            scores[3 * count] += precision / relevant_count
            for level in range(hits[n] * (len(curve) - 1) // relevant_count + 1):
                curve[level] = max(curve[level], precision)
    for column, cutoff in enumerate(cutoffs):
        n = min(cutoff, length)
        true_negatives = image_count - relevant_count - (n - hits[n])
        scores[column] = 100 * hits[n] / cutoff
        scores[count + column] = 100 * hits[n] / relevant_count
        scores[2 * count + column] = 100 * (hits[n] + true_negatives) / image_count
    scores[3 * count + 1] = 100 * hits[min(relevant_count, length)] / relevant_count
    return scores


def stack_scores(rows: Sequence[np.ndarray]) -> Scores:
    """Combine the results of `score_ranking` for several queries."""
    at_cutoffs, scalars, curve = np.hsplit(np.array(rows), [-len(RECALL_LEVELS) - 2, -len(RECALL_LEVELS)])
    return Scores(*[*np.hsplit(at_cutoffs, 3), *scalars.T, curve])


def choose_cutoffs(mean_class_size: float, max_cutoff: int) -> list[int]:
    """Return up to ten round steps that reach `mean_class_size`: the thesis's, on both of its data sets."""
    round_numbers = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
    step = next(step for step in round_numbers if 10 * step >= mean_class_size)
    last = 10 * step if step > 1 else round(mean_class_size)
    return list(range(step, max(step, min(last, max_cutoff)) + 1, step))


def compute_paired_interval(
    first: np.ndarray, second: np.ndarray
) -> tuple[float, float | None, float | None]:
    """Return the mean of `first − second` and Student's interval for it, which is None for one pair."""
    from scipy.special import stdtrit

    mean, count = float((first - second).mean()), len(first)
    if count < 2:
        return mean, None, None
    margin = float(stdtrit(count - 1, (1 + CONFIDENCE_LEVEL) / 2) * (first - second).std(ddof=1) / count**0.5)
    return mean, mean - margin, mean + margin
