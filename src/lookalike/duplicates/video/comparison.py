"""Decide whether two aligned sequences show one recording, and name the edits between them.

Takes from a fixed camera share nearly all their pixels, so appearance alone proves nothing. The evidence
of a copy is motion: in every second in which pixels change, they change alike in both videos.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from lookalike.duplicates.video.alignment import MIN_OVERLAP, AlignedPair, align_sequences
from lookalike.duplicates.video.results import DURATION_TOLERANCE, VideoMatch
from lookalike.duplicates.video.signatures import MIN_CONTRAST, Outline, Sequence

WINDOW_LENGTH = 8  # samples over which a pixel's change is compared: a second, or more in a long video
MIN_MOTION = 2.5  # gray levels of standard deviation in a window, from which a pixel moves
MIN_CONFLICT = 4.0  # those of the difference between two pixels; heavy compression jumps less at a keyframe
EXPOSURE_OFFSET = 16  # gray levels added before a gain is estimated, so that black has none
TONE_SAMPLE_COUNT = 20_000  # pixels to which the tone curve is fitted
MIN_MOVING_PIXELS = 4  # in a window that counts as evidence
MIN_PIXEL_CORRELATION = 0.8  # in a window, from which a pixel changes alike in both videos
MIN_WINDOW_AGREEMENT = 0.5  # the fraction of the moving pixels that change alike, in a matching window
MIN_AGREEMENT = 0.7  # the mean of that fraction over all windows
MIN_WINDOW_COUNT = 3  # that are proof by themselves; one brief event spans two, and may match by chance
MAX_MISMATCH = 0.1  # the fraction of the windows or samples that may differ, as under an inserted title
MIN_CHANGE_CORRELATION = 0.5  # Where nothing moves, a copy still retains some of the noise and shake.
MAX_FROZEN_CHANGE = 0.02  # mean gray levels between samples, in a video of one still image

RESIDUAL_TOLERANCE, DETAIL_TOLERANCE = 12.0, 5.0  # gray levels of error in a sample, and in a mean image
SLOPE_TOLERANCE = 0.4  # pixels or samples of misalignment
MAX_DIFFERING_AREA = 0.06  # of a matching sample, outside any watermark; subtitles cover less
MAX_OVERLAY_AREA = 0.3
MIN_EDIT_PIXELS = 3  # that differ in one sample or in the mean image, from which a copy is an edit
MIN_EDGE_RATIO = 2  # The edges of an overlay are this much stronger than those beneath it.
MAX_ATTENUATION = 0.75  # A watermark leaves at most this fraction of the variation beneath it.

MAX_TONE_CHANGE, MAX_COLOR_CHANGE = 5.0, 5.0  # RMS levels; another color matrix changes less
MAX_GRAY_CHROMA = 2.0  # RMS levels of chroma in a gray video, which has less than half of the other's
MAX_ASPECT_CHANGE, MIN_MARGIN_CHANGE = 0.03, 0.01  # fractions; encoders round sizes to multiples of 16
MAX_SOUND_EXCESS = 1.0  # seconds; recorders and codecs pad the sound by less
_MIRRORED_ORIENTATIONS, _TURNED_ORIENTATIONS = (2, 4, 5, 7), (3, 5, 6, 7, 8)


class Measurements(NamedTuple):
    agreements: np.ndarray  # for each window with motion, the fraction of its moving pixels that change alike
    appearance_mismatch: float  # the fraction of the samples that do not match
    change_correlation: float
    is_frozen: bool
    overlay_area: float  # the fraction of the frame that differs throughout
    overlay_side: int  # 1 if the second video has an overlay, -1 if the first, and 0 if neither
    has_local_edit: bool
    tone_change: float
    color_change: float
    chromas: tuple[float, float]


def compare_videos(
    outlines: tuple[Outline, Outline], sequences: tuple[Sequence, Sequence]
) -> VideoMatch | None:
    pair = align_sequences(*sequences)
    first, second = (outline.properties.duration for outline in outlines)
    is_aligned_at_start = abs(pair.time_offset) < DURATION_TOLERANCE / 4
    overlap = min(first, second + pair.time_offset) - max(0, pair.time_offset)
    if overlap < MIN_OVERLAP * min(first, second) - pair.first.period:
        return None
    flags = {
        "shortened": first - overlap > DURATION_TOLERANCE,
        "longer": second - overlap > DURATION_TOLERANCE,
    }
    measurements = measure_differences(pair, is_whole := not any(flags.values()))
    if not is_copy(measurements, is_whole):
        return None
    if is_whole:  # The sound may outlast the frames.
        excess = outlines[1].properties.total_duration - outlines[0].properties.total_duration
        flags = {"shortened": excess < -MAX_SOUND_EXCESS, "longer": excess > MAX_SOUND_EXCESS}
    flags |= _detect_geometric_edits(outlines, pair.orientation) | _detect_photometric_edits(measurements)
    edits = tuple(edit for edit, is_set in flags.items() if is_set)
    return VideoMatch(edits, 0.0 if is_aligned_at_start else round(pair.time_offset, 2))


def is_copy(measured: Measurements, is_whole: bool) -> bool:
    if measured.appearance_mismatch > MAX_MISMATCH or measured.overlay_area > MAX_OVERLAY_AREA:
        return False
    if len(agreements := measured.agreements):
        mismatch = (agreements < MIN_WINDOW_AGREEMENT).mean()
        if agreements.mean() < MIN_AGREEMENT or mismatch > MAX_MISMATCH:
            return False
        if len(agreements) >= MIN_WINDOW_COUNT:
            return True
    is_same_still = measured.is_frozen and is_whole and not (measured.overlay_side or measured.has_local_edit)
    return is_same_still or measured.change_correlation >= MIN_CHANGE_CORRELATION


def measure_differences(pair: AlignedPair, is_whole: bool) -> Measurements:
    """`is_whole` says that the overlap is all of both videos, so that their mean images are comparable."""
    first, second = pair.first.luma, pair.second.luma
    if _find_clipped_pixels(first).sum() > _find_clipped_pixels(second).sum():
        # No tone curve restores clipped levels, so the curve must start from the less clipped video.
        measured = measure_differences(pair._replace(first=pair.second, second=pair.first), is_whole)
        return measured._replace(overlay_side=-measured.overlay_side, chromas=measured.chromas[::-1])
    tone_curve = _fit_tone_curve(first, second)
    expected = tone_curve[np.rint(first).astype(np.uint8)]
    attenuated = _find_attenuated_pixels(expected, second)
    agreements, change_correlation = _compare_motion(expected, second, ~attenuated)
    differing_counts = _count_differing_pixels(expected, second, ~attenuated)
    means = expected.mean(axis=0), second.mean(axis=0)
    offsets, slopes = np.abs(means[0] - means[1]), _compute_local_range(means[0], (0, 1)) / 2
    offset_count = (offsets > RESIDUAL_TOLERANCE + SLOPE_TOLERANCE * slopes).sum()
    details = tone_curve[pair.first.detail.astype(np.uint8)], pair.second.detail
    max_change = max(np.abs(np.diff(luma, axis=0)).sum() for luma in (first, second)) / first.size
    chromas = pair.first.chroma - 128, pair.second.chroma - 128
    return Measurements(
        agreements,
        float((differing_counts > MAX_DIFFERING_AREA * attenuated.size).mean()),
        float(change_correlation),
        bool(max_change <= MAX_FROZEN_CHANGE and means[0].std() > MIN_CONTRAST),
        float((attenuated | (offsets > 2 * RESIDUAL_TOLERANCE)).mean()),
        _find_overlay_side(*(details if is_whole else means)),
        bool(max(differing_counts.max(), offset_count) >= MIN_EDIT_PIXELS),
        _compute_rms(expected - first),
        max(map(_compute_rms, chromas[0] - chromas[1])),
        (_compute_rms(chromas[0]), _compute_rms(chromas[1])),
    )


def _compute_rms(values: np.ndarray) -> float:
    return math.sqrt(np.vdot(values, values) / values.size)


def _find_clipped_pixels(luma: np.ndarray) -> np.ndarray:
    return (luma <= 2) | (luma >= 253)


def _fit_tone_curve(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the level in `second` for each of 256 levels in `first`: a parabola that ignores outliers."""
    step = first.size // TONE_SAMPLE_COUNT | 1  # odd, so that it does not take the same pixels of each frame
    x, y = first.ravel()[::step], second.ravel()[::step]
    if (is_unclipped := ~_find_clipped_pixels(y)).any():
        x, y = x[is_unclipped], y[is_unclipped]
    terms, changes = np.vander(x / 255, 3).astype(np.float64), y - x
    errors = np.abs(changes - np.median(changes))
    for _ in range(3):  # The small ridge keeps the curve near the identity at levels that do not occur.
        inliers = terms[is_inlier := errors <= 4 * np.median(errors) + 1]
        coefficients = np.linalg.solve(
            inliers.T @ inliers + np.diag([0.01, 0.01, 0]), inliers.T @ changes[is_inlier]
        )
        errors = np.abs(terms @ coefficients - changes)
    levels = np.arange(256)
    return (levels + np.polyval(coefficients, levels / 255)).clip(0, 255).astype(np.float32)


def _remove_exposure(samples: np.ndarray) -> np.ndarray:
    """Return the deviations from the mean of `samples`, without changes of overall brightness.

    Fades, and a camera's automatic exposure, change every pixel alike in different recordings too.
    """
    mean = samples.mean(axis=0) + EXPOSURE_OFFSET
    gains = np.median((samples + EXPOSURE_OFFSET) / mean, axis=(1, 2), keepdims=True)
    return samples + EXPOSURE_OFFSET - gains * mean


def _find_attenuated_pixels(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the mask of a watermark over moving content: pixels that vary less in one of the videos."""
    deviations = first.std(axis=0), second.std(axis=0)
    is_shifted = np.abs(first - second).mean(axis=0) > DETAIL_TOLERANCE
    masks = [is_shifted & (low + 1 < MAX_ATTENUATION * high) for low, high in (deviations, deviations[::-1])]
    return max(masks, key=np.count_nonzero)


def _compare_motion(
    first: np.ndarray, second: np.ndarray, is_visible: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the fraction of the moving pixels that change alike, for each window with motion.

    Also return the correlation of all changes from one sample to the next, however faint.
    """
    agreements, products = [], np.zeros(3)
    for start in range(0, max(1, len(first) - WINDOW_LENGTH // 2), WINDOW_LENGTH // 2):
        a, b = (
            _remove_exposure(luma[start : start + WINDOW_LENGTH])[:, is_visible] for luma in (first, second)
        )
        variances, error = (a.var(axis=0), b.var(axis=0)), (a - b).var(axis=0)
        # This tests the correlation where the amplitudes are equal, and fails where they are not.
        is_alike = error < (1 - MIN_PIXEL_CORRELATION) * (variances[0] + variances[1])
        is_moving = np.where(is_alike, np.maximum(*variances) > MIN_MOTION**2, error > MIN_CONFLICT**2)
        if is_moving.sum() >= MIN_MOVING_PIXELS:
            agreements.append(is_alike[is_moving].mean())
        a, b = np.diff(a, axis=0), np.diff(b, axis=0)
        products += np.vdot(a, b), np.vdot(a, a), np.vdot(b, b)
    return np.array(agreements), products[0] / (math.sqrt(products[1] * products[2]) + 1e-6)


def _compute_local_range(samples: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    return maximum_filter(samples, 3, axes=axes) - minimum_filter(samples, 3, axes=axes)


def _count_differing_pixels(first: np.ndarray, second: np.ndarray, is_visible: np.ndarray) -> np.ndarray:
    """Count in each sample the pixels that differ by more than a constant overlay or a misalignment."""
    residuals = second - first
    residuals -= np.median(residuals[:: len(residuals) // 256 + 1], axis=0)
    slopes = np.minimum(_compute_local_range(first, (0, 1, 2)), _compute_local_range(second, (0, 1, 2))) / 2
    return ((np.abs(residuals) > RESIDUAL_TOLERANCE + SLOPE_TOLERANCE * slopes) & is_visible).sum(axis=(1, 2))


def _find_overlay_side(first: np.ndarray, second: np.ndarray) -> int:
    """Compare two mean images. Where they differ, the one with an overlay has the stronger edges."""
    first, second = (cv2.GaussianBlur(image, (0, 0), len(image) / 160) for image in (first, second))
    ranges = _compute_local_range(first, (0, 1)), _compute_local_range(second, (0, 1))
    differs = np.abs(first - second) > DETAIL_TOLERANCE + SLOPE_TOLERANCE * np.minimum(*ranges)
    edge = len(differs) // 32  # A bar may leave a trace there.
    differs[:edge] = differs[-edge:] = differs[:, :edge] = differs[:, -edge:] = False
    first_count, second_count = (
        int((differs & (own > MIN_EDGE_RATIO * other + 2 * DETAIL_TOLERANCE)).sum())
        for own, other in (ranges, ranges[::-1])
    )
    return 0 if max(first_count, second_count) < MIN_EDIT_PIXELS else 1 if second_count >= first_count else -1


def _detect_geometric_edits(outlines: tuple[Outline, Outline], orientation: int) -> dict[str, bool]:
    first, second = (
        math.log(each.properties.content_size[0] / each.properties.content_size[1]) for each in outlines
    )
    margin_change = sum(outlines[1].margins) - sum(outlines[0].margins)
    return {
        "turned": orientation in _TURNED_ORIENTATIONS,
        "mirrored": orientation in _MIRRORED_ORIENTATIONS,
        "stretched": abs(first - (second if orientation < 5 else -second)) > MAX_ASPECT_CHANGE,
        "bordered": margin_change > MIN_MARGIN_CHANGE,
        "trimmed": margin_change < -MIN_MARGIN_CHANGE,
    }


def _detect_photometric_edits(measured: Measurements) -> dict[str, bool]:
    first, second = measured.chromas
    is_gray, is_colored = (
        low < MAX_GRAY_CHROMA and 2 * low + 1 < high for low, high in ((second, first), (first, second))
    )
    is_recolored = measured.color_change > MAX_COLOR_CHANGE and not (
        is_gray or is_colored or measured.overlay_side
    )
    return {
        "grey": is_gray,
        "coloured": is_colored,
        "captioned": measured.overlay_side > 0,
        "uncaptioned": measured.overlay_side < 0,
        "retoned": measured.tone_change > MAX_TONE_CHANGE or is_recolored,
        "retouched": measured.has_local_edit and not measured.overlay_side,
    }
