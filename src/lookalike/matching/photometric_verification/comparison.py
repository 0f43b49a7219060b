"""Compare two decoded images in stages, each of which measures and then classifies."""

import math

import cv2
import numpy as np

from lookalike.matching.alignment import IDENTITY, Alignment, compute_area, invert_alignment
from lookalike.matching.opened_image import View
from lookalike.matching.photometric_verification import (
    classification,
    geometry,
    masks,
    photometry,
    registration,
)
from lookalike.matching.photometric_verification.classification import Edits
from lookalike.matching.photometric_verification.downscaling import resize_pixels
from lookalike.matching.photometric_verification.geometry import measure_margin, snap_alignment
from lookalike.matching.photometric_verification.overlays import is_photo, is_symbol
from lookalike.matching.photometric_verification.residuals import predict_image
from lookalike.matching.verification_result import VerificationResult, reverse_edits

MIN_OVERLAP = 12  # pixels across; a smaller overlap has too few blocks to measure
GUESS_TOLERANCE = 1.5  # percent of the frame by which a guess may miss equal frames
FRAME_TOLERANCE = 0.7  # pixels by which equal frames may be misaligned
REDUCED_FRAME_TOLERANCE = 1.1  # the same after a reduced decoding, which rounds the last row and column up
NEGLIGIBLE_SHIFT = 0.1  # pixels; a reduced decoding shifts fine lines, so a larger shift is corrected
LOSS_SCALE_EXPONENT = 0.35  # compression error falls with this power of the pixel count when downscaling
MAX_LOSS_VARIATION = 0.1  # between frames of one camera: about 5 points of JPEG quality
MAX_ZOOM = 1.18  # area ratio between frames of one burst
_EDGE_KERNEL = np.ones((9, 9), np.uint8)  # the filters reach this far beyond the overlap
_CAPTION_EDITS = frozenset({"captioned", "uncaptioned"})
_FOCUS_EDITS: dict[int, Edits] = {-1: ("blurred",), 0: (), 1: ("sharper",)}


def compare_views(first: View, second: View, guess: Alignment) -> VerificationResult | None:
    """Return how `second` differs from `first`, or None if they are not copies.

    `guess` is their alignment to within a few percent of the frame.
    """
    if first.has_equal_pixels(second):
        return VerificationResult()
    snapped_guess = snap_alignment(guess, (100, 100), GUESS_TOLERANCE) or guess
    sizes = registration.compute_common_sizes(first.pixels, second.pixels, snapped_guess)
    if min(*sizes[0], *sizes[1]) < MIN_OVERLAP:
        return None
    a, b = map(resize_pixels, (first.pixels, second.pixels), sizes, strict=True)
    gray_a, gray_b = (cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in (a, b))
    if (alignment := registration.estimate_alignment(gray_a, gray_b, guess)) is None:
        return None

    reduced, margins = first.is_reduced or second.is_reduced, None
    snapped = snap_alignment(alignment, a.shape, REDUCED_FRAME_TOLERANCE if reduced else FRAME_TOLERANCE)
    if not snapped:
        margins = measure_margin(gray_a, alignment), measure_margin(gray_b, invert_alignment(alignment))
    decomposed = geometry.measure_geometry(snapped or alignment, first.size, second.size)
    if (edits := geometry.classify_geometry(decomposed, margins)) is None:
        return None

    alignment = (snap_alignment(alignment, a.shape, NEGLIGIBLE_SHIFT) if reduced else snapped) or alignment
    matrix = registration.convert_to_pixel_matrix(alignment, a.shape, b.shape)
    mask: np.ndarray = np.ones(b.shape[:2], np.uint8)
    if not snapped:
        mask = cv2.warpAffine(np.ones_like(gray_a), matrix, sizes[1], flags=cv2.WARP_INVERSE_MAP)
        if {"straightened", "sheared"}.intersection(edits):  # either image may have empty corners
            mask[[0, -1]] = mask[:, [0, -1]] = 0
        mask = cv2.erode(mask, _EDGE_KERNEL)
    if (pixel_count := cv2.countNonZero(mask)) < MIN_OVERLAP**2:
        return None
    if a.shape != b.shape or alignment != IDENTITY:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        a = cv2.warpAffine(a, matrix, sizes[1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    pair = photometry.AlignedPair(
        a,
        b,
        mask,
        loss=math.hypot(_scale_loss(first, sizes[0]), _scale_loss(second, sizes[1])),
        mean_loss=math.hypot(first.loss, second.loss),
        resampling=(alignment != snapped or sorted(first.size) != sorted(second.size)) * (1 + reduced),
        transposed=abs(alignment[1]) > abs(alignment[0]),
        same_frame=not edits,
        downscaled=(second.size < first.size) - (first.size < second.size),
    )
    measured, photometric_edits = _compare_aligned(pair)
    if photometric_edits is None:
        return None
    # Frames of a burst or time-lapse have one size and quality, and may pass for a slight crop or tone edit.
    if first.size == second.size and abs(first.loss - second.loss) <= MAX_LOSS_VARIATION:
        is_slight_zoom = (
            margins and "plain" not in margins and 1 / MAX_ZOOM < compute_area(alignment) < MAX_ZOOM
        )
        if is_slight_zoom and (measured.refocus or {"retoned", "retouched"}.intersection(photometric_edits)):
            return None
        if classification.is_independent_grain(*photometry.measure_grain(measured), pair.loss):
            return None
    edits += photometric_edits + _FOCUS_EDITS[measured.refocus]
    if edits and photometry.measure_evidence(measured) < classification.MIN_EDIT_EVIDENCE:
        return None
    if edits and is_symbol(gray_a) and is_symbol(gray_b):
        return None
    residual = round(cv2.norm(measured.grays[0], measured.grays[1], cv2.NORM_L1, mask) / pixel_count, 2)
    return VerificationResult(tuple(edits), snapped or alignment, residual=residual)


def _scale_loss(view: View, size: tuple[int, int]) -> float:
    """Return the compression loss of `view` that remains after downscaling it to `size`."""
    return float(view.loss * (math.prod(size) / math.prod(view.size)) ** LOSS_SCALE_EXPONENT)


def _compare_aligned(pair: photometry.AlignedPair) -> tuple[photometry.Photometry, Edits | None]:
    """Leave out a plain mask if the pair fails with it, or if what it hides passes for a caption."""
    measured = photometry.measure_photometry(pair)
    edits = _find_photometric_edits(measured)
    may_be_masked = edits is None or not _CAPTION_EDITS.isdisjoint(edits)
    occlusion = masks.find_occlusion(measured) if may_be_masked else None
    if occlusion and (edits is None or ("captioned" in edits) != (occlusion.edit == "masked")):
        visible = photometry.measure_photometry(pair._replace(mask=occlusion.visible))
        visible_edits = _find_photometric_edits(visible)
        if visible_edits is not None and (edits is None or _CAPTION_EDITS.isdisjoint(visible_edits)):
            return visible, (occlusion.edit, *visible_edits)
    return measured, edits


def _find_photometric_edits(measured: photometry.Photometry) -> Edits | None:
    pair, tone_edits = measured.pair, classification.classify_tones(measured)
    if tone_edits is None or (len(tone_edits) > 1 and not is_photo(measured.grays[0])):  # a recolored icon
        return None
    retoned = bool(tone_edits)
    edits = _find_residual_edits(measured, retoned, reverse=False)
    if edits is None and retoned:  # clipped highlights can be predicted in one direction only
        edits = _find_residual_edits(measured, retoned, reverse=True)
    elif edits is None and pair.same_frame and measured.inlier_fraction < 1:
        # A caption in the first image misleads the prediction from it.
        edits = _find_residual_edits(measured, retoned, reverse=True)
        return edits if edits == ("uncaptioned",) else None
    if edits is None:
        return None
    if retoned or measured.refocus or not pair.same_frame or set(edits) - {"retouched"}:
        return tone_edits + edits
    faint_edits = classification.classify_bias(photometry.measure_bias(measured, False), pair, False)
    if faint_edits and not is_photo(measured.grays[0]):
        faint_edits = classification.classify_bias(photometry.measure_bias(measured, True), pair, True)
    return None if faint_edits is None else faint_edits or edits


def _find_residual_edits(measured: photometry.Photometry, retoned: bool, reverse: bool) -> Edits | None:
    """With `reverse`, predict the first image from the second. The edits are always the second's."""
    pair, prediction = measured.pair, measured.prediction
    if reverse:
        prediction = predict_image(prediction.target, prediction.source, pair.mask)
    if retoned:
        prediction = prediction.remove_shading()
    residual = photometry.measure_residual(measured, prediction, retoned)
    if (edits := classification.classify_residual(residual, pair, retoned)) is None:
        return None
    if set(edits) - {"retouched"}:  # Text that was added to a document makes another document.
        edits = reverse_edits(edits) if reverse else edits
        return edits if is_photo(measured.grays[edits == ("uncaptioned",)]) else None
    if retoned and pair.same_frame:
        outlier_ratio = photometry.measure_outlier_ratio(prediction.blocks, pair.loss)
        if outlier_ratio > classification.DOCUMENT_OUTLIER_RATIO and not is_photo(measured.grays[0]):
            return None
    return () if retoned or measured.refocus else edits
