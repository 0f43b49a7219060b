"""The checks for outliers and wrong labels, from each image's similarity to its nearest images in each class.

An image is never compared with itself or its copies, so no cross-validation is needed.
"""

from typing import NamedTuple

import numpy as np

from lookalike.audit.image_checks import compute_class_medians, score_shortfall
from lookalike.audit.issues import ISSUE_THRESHOLD

NEIGHBOR_COUNT = 5  # per class, for judging a label
SUPPORT_COUNTS, SUPPORT_FRACTION = (10, 50), 0.1
"""The range of the number of neighbors for judging an outlier, and their fraction of the class within it.

Outliers from one source resemble each other, so a few neighbors are not enough.
"""
MAX_CLASS_FRACTION = 0.25  # limits both counts in a small class, whose far members say little
MIN_SUPPORT_RATIO, MIN_HISTOGRAM_SUPPORT_RATIO = 0.42, 0.55
"""An outlier's mean cosine with those neighbors is below this fraction of the median, in every class.

The second applies without a learned model, because unrelated images share colors and textures by chance.
"""
TAIL_QUANTILE, MAX_TAIL_RATIO = 0.15, 0.66
"""That limit is at most this fraction of this quantile of all ratios, which vary widely in a small set."""
MIN_CLASS_SIZE = 3  # a smaller class gives no evidence against its members
MIN_IMAGE_COUNT = 20  # in fewer, centered vectors say little
MAX_NOISE_RATE = 0.4  # of wrong labels; a higher one cannot be told from uninformative vectors
MAX_INVERSE_TEMPERATURE = 100
PRIOR_IMAGE_COUNT = 25  # with one wrong label; it keeps a small set from blaming its labels for weak vectors
CANDIDATE_COUNT = 8  # classes that are kept for each image, with its own
REFERENCE_COUNT, MIN_CLASS_REFERENCES = 20_000, 20  # a larger set is sampled, which keeps the time linear
_BATCH_ELEMENTS = 4_000_000  # cosines in memory


class LabelScores(NamedTuple):
    outlier: np.ndarray
    mislabelled: np.ndarray
    suggested_classes: np.ndarray  # the most probable other class


class _ClassSimilarities(NamedTuple):
    """Arrays of image × candidate class. The first candidate is the image's own class."""

    classes: np.ndarray
    nearest: np.ndarray  # the mean cosine of `NEIGHBOR_COUNT` neighbors; -1 if the class has no reference
    support: np.ndarray  # the same over more neighbors


def score_labels(
    vectors: np.ndarray, classes: np.ndarray, groups: np.ndarray, is_learned: bool = True
) -> LabelScores:
    """Score unit `vectors`, of which copies share a number in `groups`. Class 0 means no label.

    The second pass omits the suspects of the first from the references, since they vouch for each other.
    """
    is_distinct = np.zeros(len(classes), bool)
    is_distinct[np.unique(np.stack([groups, classes]), axis=1, return_index=True)[1]] = True
    sizes = np.bincount(classes[is_distinct])
    is_judged = (sizes[classes] >= MIN_CLASS_SIZE) | (classes == 0)
    is_reference, min_ratio = is_distinct, MIN_SUPPORT_RATIO if is_learned else MIN_HISTOGRAM_SUPPORT_RATIO
    for _ in range(2):
        similarities = _compare_with_classes(vectors, classes, groups, is_reference)
        outlier = np.where(is_judged, _score_outliers(similarities, min_ratio), np.nan)
        is_labeled = is_judged & (classes > 0) & ~(outlier > ISSUE_THRESHOLD)
        mislabelled, suggested = _score_wrong_labels(similarities, sizes, is_labeled)
        is_reference = is_distinct & ~(np.fmax(outlier, mislabelled) > ISSUE_THRESHOLD)
        # A class keeps its references if too few would remain.
        is_reference |= is_distinct & (np.bincount(classes, is_reference) < MIN_CLASS_SIZE)[classes]
    return LabelScores(outlier, mislabelled, suggested)


def _compare_with_classes(
    vectors: np.ndarray, classes: np.ndarray, groups: np.ndarray, is_reference: np.ndarray
) -> _ClassSimilarities:
    class_count = classes.max() + 1
    blocks = _select_references(classes, is_reference)
    references = np.concatenate(blocks, axis=None)
    reference_vectors, parts = vectors[references].T, []
    batch_size = max(1, _BATCH_ELEMENTS // len(references))
    for start in range(0, len(vectors), batch_size):
        batch = slice(start, start + batch_size)
        cosines = vectors[batch] @ reference_vectors
        cosines[groups[batch, None] == groups[references]] = -np.inf
        nearest, support = np.full((2, len(cosines), class_count), -1, np.float32)
        offset = 0
        for block in blocks:
            ranked = np.sort(cosines[:, offset : (offset := offset + block.size)].reshape(-1, *block.shape))
            support_count = np.clip(SUPPORT_FRACTION * block.shape[1], *SUPPORT_COUNTS)
            max_count = max(2, MAX_CLASS_FRACTION * block.shape[1])
            for means, count in (nearest, NEIGHBOR_COUNT), (support, support_count):
                top = np.ma.masked_invalid(ranked[..., -int(min(count, max_count)) :])
                means[:, classes[block[:, 0]]] = top.mean(axis=2).filled(-1)
        priorities = np.where(np.arange(class_count) == classes[batch, None], 2, nearest)
        candidates = np.argsort(-priorities, axis=1)[:, :CANDIDATE_COUNT]
        parts.append([candidates.copy(), *(np.take_along_axis(m, candidates, 1) for m in (nearest, support))])
    return _ClassSimilarities(*map(np.concatenate, zip(*parts, strict=True)))


def _select_references(classes: np.ndarray, is_reference: np.ndarray) -> list[np.ndarray]:
    """Sample each class. Return an array of class × member for each class size, to vectorize over classes."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(is_reference))
    ordered = shuffled[np.argsort(classes[shuffled], kind="stable")]
    by_size: dict[int, list[np.ndarray]] = {}
    for members in np.split(ordered, np.flatnonzero(np.diff(classes[ordered])) + 1):
        sample = members[: max(MIN_CLASS_REFERENCES, len(members) * REFERENCE_COUNT // len(ordered))]
        by_size.setdefault(len(sample), []).append(sample)
    return [np.array(samples) for samples in by_size.values()]


def _score_outliers(similarities: _ClassSimilarities, min_ratio: float) -> np.ndarray:
    """Divide each support by the median support of that class's members, and take the best class."""
    classes, support = similarities.classes, similarities.support
    medians = np.zeros(classes.max() + 1)
    medians[classes[:, 0]] = compute_class_medians(support[:, 0], classes[:, 0])
    typical = medians[classes]
    # A class with no coherence must not accept every image of the other classes.
    typical[:, 1:] = np.maximum(typical[:, 1:], np.median(support[:, 0]) / 2)
    ratios = np.where(typical > 0, support / np.maximum(typical, 1e-6), 1).max(axis=1)
    return score_shortfall(ratios, min(min_ratio, MAX_TAIL_RATIO * float(np.quantile(ratios, TAIL_QUANTILE))))


def _score_wrong_labels(
    similarities: _ClassSimilarities, sizes: np.ndarray, is_judged: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior probability that each label is wrong, and the most probable other class.

    The true class follows a softmax of the similarities. With probability `noise_rate`, the label is that of
    a random image of another class. The temperature and that rate maximize the likelihood of the labels,
    so weak vectors or overlapping classes give low scores rather than many false reports.
    """
    classes = similarities.classes
    logits = np.where((classes > 0) & (similarities.nearest > -1), similarities.nearest, -np.inf)
    is_judged = is_judged & np.isfinite(logits[:, 0]) & np.isfinite(logits[:, 1:]).any(axis=1)
    scores, suggested = np.full(len(classes), np.nan), classes[:, 0].copy()
    if not is_judged.any():
        return scores, suggested
    logits, own_sizes = logits[is_judged], sizes[classes[is_judged, :1]]
    suggested[is_judged] = classes[is_judged][np.arange(len(logits)), 1 + logits[:, 1:].argmax(axis=1)]
    label_chances = own_sizes / np.maximum(sizes[1:].sum() - sizes[classes[is_judged, 1:]], own_sizes)
    margins, best_likelihood = logits - logits.max(axis=1, keepdims=True), -np.inf
    for inverse_temperature in np.geomspace(_bound_inverse_temperature(logits), MAX_INVERSE_TEMPERATURE, 25):
        probabilities = np.exp(inverse_temperature * margins)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        if_right, if_wrong = probabilities[:, 0], (probabilities[:, 1:] * label_chances).sum(axis=1)
        noise_rate = 0.05
        for _ in range(10):  # Expectation maximization.
            likelihoods = (1 - noise_rate) * if_right + noise_rate * if_wrong + 1e-30
            posterior = noise_rate * if_wrong / likelihoods
            noise_rate = min((posterior.sum() + 1) / (len(posterior) + PRIOR_IMAGE_COUNT), MAX_NOISE_RATE)
        if (likelihood := np.log(likelihoods).sum()) > best_likelihood:
            best_likelihood, scores[is_judged] = likelihood, posterior
    return scores, suggested


def _bound_inverse_temperature(logits: np.ndarray) -> float:
    """Return half of what Gaussian margins imply, 2μ/σ², with robust estimates of μ and σ.

    Among well separated classes, a lower value would explain a few wrong labels as the classifier's errors.
    """
    margins = logits[:, 0] - logits[:, 1:].max(axis=1)
    deviation = 1.5 * np.median(np.abs(margins - np.median(margins)))
    return float(np.clip(np.median(margins) / (deviation**2 + 1e-9), 1, MAX_INVERSE_TEMPERATURE))
