"""The checks of exposure, sharpness and size.

A limit depends on an image's peers, so that a class of night scenes or a set of soft textures is not
reported as a whole.
"""

import numpy as np

from lookalike.features.image_quality import QualityMeasures

MAX_BLANK_CONTRAST = 10  # levels; compression and sensor noise stay below it
MIN_EXPOSURE_RANGE, MIN_PEER_RANGE_RATIO = 72, 0.6
"""Levels from black to the highlights, or from white to the shadows; and the same relative to the peers."""
MIN_EXPOSURE_MEAN, MIN_PEER_MEAN_RATIO = 16, 0.2
"""The same for the mean, which detects a black frame with one lamp."""
MAX_CLIPPED_FRACTION, MAX_PEER_CLIPPED_RATIO = 0.25, 2
"""The limit for white pixels is this fraction, plus this multiple of the peers' fraction."""
MAX_OVEREXPOSED_RATIO = 0.07  # of the other pixels; a subject on a white background stays below it
PEER_SHARPNESS_RATIOS = 0.58, 0.78
"""The range of the limit relative to the peers' sharpness. It is higher if they vary little."""
SHARPNESS_DEVIATIONS = 5  # robust standard deviations below the peers, within that range
LARGE_SIDE, LARGE_SHARPNESS_LIMITS = 256, (0.19, 0.26)
"""From this long side on, in pixels, sharpness depends little on the subject, and the limit has a range."""
MIN_SIZE_RATIO, MIN_ASPECT_RATIO = 3, 2  # beyond the set's quartiles
SIZE_FENCE = 3  # interquartile ranges beyond the quartiles, in logarithms, if that is more
PRIOR_COUNT = 2  # typical photos among any peers, which decide for a class of one or two images
_TYPICAL_RANGE, _TYPICAL_MEAN, _TYPICAL_SHARPNESS = 250, 120, 0.5


def score_quality(measures: np.ndarray, sizes: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    """Score rows of `QualityMeasures`, given each image's (width, height) and its class number."""
    column = dict(zip(QualityMeasures._fields, measures.T.astype(np.float64), strict=True))
    scores = {
        "blank": score_shortfall(column["contrast"], MAX_BLANK_CONTRAST),
        "dark": _score_exposure(column["highlight"], column["brightness"], classes),
        "bright": _score_exposure(255 - column["shadow"], 255 - column["brightness"], classes),
    }
    scores["bright"] = np.maximum(scores["bright"], _score_clipping(column, classes))
    blur = _score_blur(column["sharpness"], sizes.max(axis=1) >= LARGE_SIDE, classes)
    return scores | {"blurry": np.where(scores["blank"] > 0.5, np.nan, blur), "odd_size": _score_size(sizes)}


def score_shortfall(values: np.ndarray, limits: np.ndarray | float) -> np.ndarray:
    """Map `values` to scores that are 1 at zero, 0.5 at their `limits`, and tend to 0."""
    return 1 / (1 + (np.maximum(values, 0) / np.maximum(limits, 1e-9)) ** 4)


def compute_class_medians(values: np.ndarray, classes: np.ndarray, prior: float | None = None) -> np.ndarray:
    """Return the median of each value's class, with `PRIOR_COUNT` more values of `prior`, if it is given."""
    medians, order = np.empty(len(values)), np.argsort(classes, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        medians[members] = np.median(
            np.append(values[members], [] if prior is None else [prior] * PRIOR_COUNT)
        )
    return medians


def _score_exposure(ranges: np.ndarray, means: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """`ranges` and `means` are distances from black, or from white."""
    range_limits = MIN_PEER_RANGE_RATIO * compute_class_medians(ranges, classes, _TYPICAL_RANGE)
    mean_limits = MIN_PEER_MEAN_RATIO * compute_class_medians(means, classes, _TYPICAL_MEAN)
    return np.maximum(
        score_shortfall(ranges, np.minimum(range_limits, MIN_EXPOSURE_RANGE)),
        score_shortfall(means, np.minimum(mean_limits, MIN_EXPOSURE_MEAN)),
    )


def _score_clipping(column: dict[str, np.ndarray], classes: np.ndarray) -> np.ndarray:
    """Score white areas that fade into clipped colors, as those of an excessive gain do."""
    white = np.where(column["brightness"] > _TYPICAL_MEAN, column["clipped_fraction"], 0)
    limits = MAX_CLIPPED_FRACTION + MAX_PEER_CLIPPED_RATIO * compute_class_medians(white, classes, prior=0)
    return 1 - np.maximum(
        score_shortfall(white, limits),
        score_shortfall(column["overexposed_fraction"], MAX_OVEREXPOSED_RATIO * (1 - white)),
    )


def _score_blur(sharpness: np.ndarray, is_large: np.ndarray, classes: np.ndarray) -> np.ndarray:
    peers = compute_class_medians(sharpness, classes, _TYPICAL_SHARPNESS)
    deviations = 1.5 * compute_class_medians(np.abs(sharpness / peers - 1), classes, prior=1)
    limits = peers * np.clip(1 - SHARPNESS_DEVIATIONS * deviations, *PEER_SHARPNESS_RATIOS)
    # One class may be blurry as a whole, unless the whole set is as soft.
    overall = compute_class_medians(sharpness, np.zeros_like(classes), _TYPICAL_SHARPNESS)
    lowest = np.minimum(LARGE_SHARPNESS_LIMITS[0], PEER_SHARPNESS_RATIOS[0] * overall)
    return score_shortfall(
        sharpness, np.where(is_large, limits.clip(lowest, LARGE_SHARPNESS_LIMITS[1]), limits)
    )


def _score_size(sizes: np.ndarray) -> np.ndarray:
    """Score the geometric mean side and the elongation by their distances from the set's quartiles."""
    logarithms, excesses = np.log(sizes), []
    for values, ratio in (
        (logarithms.mean(axis=1), MIN_SIZE_RATIO),
        (np.ptp(logarithms, axis=1), MIN_ASPECT_RATIO),
    ):
        low, high = np.quantile(values, 0.25, method="higher"), np.quantile(values, 0.75, method="lower")
        fence = max(np.log(ratio), SIZE_FENCE * (high - low))
        excesses.append(np.maximum(low - values, values - high) / fence if len(values) > 2 else 0 * values)
    return 1 - score_shortfall(np.maximum(*excesses), 1)
