"""Relevance feedback: one score from several positive and negative examples."""

import numpy as np

KERNEL_GAMMA = 2.5
"""The kernel of two unit vectors is exp(KERNEL_GAMMA × (cosine − 1))."""
RIDGE = 0.2
NEGATIVE_TARGET = -0.7
"""The regression target of a negative example. That of a positive example is 1."""


def compute_feedback_scores(candidates: np.ndarray, like: np.ndarray, unlike: np.ndarray) -> np.ndarray:
    """Score each candidate directly against the examples. All arguments are rows of unit vectors.

    With one example the score is the cosine. With more it is a kernel ridge regression on their labels.
    Unlike the mean of the examples, it favors candidates near any one of them, discounts redundant
    examples, and lets a negative example penalize only what it does not share with the positive ones.
    """
    examples = np.concatenate([like, unlike])
    if len(examples) == 1:
        return candidates @ examples[0]
    targets = np.where(np.arange(len(examples)) < len(like), 1, NEGATIVE_TARGET)
    gram_matrix = np.exp(KERNEL_GAMMA * (examples @ examples.T - 1)) + RIDGE * np.eye(len(examples))
    return np.exp(KERNEL_GAMMA * (candidates @ examples.T - 1)) @ np.linalg.solve(gram_matrix, targets)
