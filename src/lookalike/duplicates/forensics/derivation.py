"""Find which of two copies was derived from the other: an upscale, re-save, conversion or redaction."""

import io

import cv2
import numpy as np
from PIL import Image

from lookalike.duplicates.forensics.conversions import find_converted_file
from lookalike.duplicates.forensics.double_compression import classify_double_compression
from lookalike.duplicates.forensics.encoded_image import EncodedImage
from lookalike.duplicates.forensics.redactions import is_redacted
from lookalike.duplicates.forensics.upscaling import classify_larger_image
from lookalike.matching.alignment import IDENTITY
from lookalike.matching.opened_image import OpenedImage, have_equal_pixels
from lookalike.matching.verification_result import VerificationResult

COMPARISON_SIZE = 1600  # pixels on the long side, at which a re-encoding changes some sample
PATCH_SIZE = 256  # pixels on a side of the central patch that is compressed on trial
MIN_PATCH_SIZE = 32  # pixels; a smaller image has too few blocks
GRID_OFFSET = 3  # pixels; off the 8 × 8 grid, the trial's error does not depend on earlier compression


def detect_derivation(
    first: OpenedImage, second: OpenedImage, result: VerificationResult
) -> tuple[int, bool]:
    """Return the fields `derived` and `provenance_unknown` for the `result` of two copies.

    The first is 1 if `second` was derived from `first` although its header suggests no lower quality, and -1
    for the reverse. The second is true unless the file of higher nominal quality is shown to be the source.
    """
    if result.edits == ("uncaptioned",):
        return int(is_redacted(second, first)), False
    if result.edits == ("captioned",):
        return -is_redacted(first, second), False
    if set(result.edits) - {"retouched", "blurred", "sharper"}:
        return 0, False
    if first.encoding.is_truncated or second.encoding.is_truncated or result.corrupt:
        return 0, True
    if first.size == second.size and first.info.format != second.info.format:
        converted = find_converted_file(first, second, bool(result.edits))
        return (converted is second) - (converted is first), False
    ranks = [(f.size[0] * f.size[1], f.encoding.quality or 0, f.encoding.chroma) for f in (first, second)]
    # An editor that reuses its source's settings leaves no trace but the patch that it blurred.
    are_equivalent = ranks[0] == ranks[1] and first.encoding.provenance == second.encoding.provenance
    may_be_redacted = are_equivalent and not have_equal_pixels(first, second, COMPARISON_SIZE)
    if may_be_redacted and (derived := is_redacted(second, first) - is_redacted(first, second)):
        return derived, True
    better, worse, sign = (second, first, 1) if ranks[1] > ranks[0] else (first, second, -1)
    # A file that was derived from `worse` could not have a capture time that `worse` lacks.
    has_provenance = bool(better.encoding.capture_time and not worse.encoding.capture_time)
    if better.size == worse.size:
        is_resaved, is_uncertain = _detect_resave(better, worse, result, has_provenance)
        return sign * is_resaved, is_uncertain
    origin = "original" if has_provenance else classify_larger_image(better, worse)
    return sign * (origin == "enlarged"), origin != "original"


def _detect_resave(
    better: OpenedImage, worse: OpenedImage, result: VerificationResult, has_provenance: bool
) -> tuple[bool, bool]:
    """For one size and format, return whether `better` is a re-save of `worse`, and whether it may be."""
    if worse.info.format != "JPEG" or result.alignment != IDENTITY:
        is_unknown = better.encoding.quality is None and not has_provenance
        return False, is_unknown and not have_equal_pixels(better, worse, COMPARISON_SIZE)
    history = classify_double_compression(better.data, worse.data, better.size)
    if has_provenance or history == "source":
        return False, history in ("resave", "altered")
    if history == "equal":
        return False, better.encoding[:3] != worse.encoding[:3]  # quality, depth and chroma sampling
    return history == "resave" or _shares_artifacts(better, worse), True


def _shares_artifacts(finer: OpenedImage, coarser: OpenedImage) -> bool:
    """Return whether two JPEGs differ by less than half of the error that `coarser`'s quality causes.

    A source differs from its compressed copy by about that whole error.
    """
    quality = coarser.encoding.quality or 100
    if (finer.encoding.quality or 0) <= quality or min(coarser.size) < MIN_PATCH_SIZE:
        return False
    fine, coarse = EncodedImage(finer), EncodedImage(coarser)
    top, left = (max(side - PATCH_SIZE, 0) // 16 * 8 + GRID_OFFSET for side in coarse.size[::-1])
    patch = np.s_[top : top + PATCH_SIZE, left : left + PATCH_SIZE]
    fine_patch = fine.reorient_pixels(fine.decode_luma().samples, coarse)[patch].copy()
    coarse_patch = coarse.decode_luma().samples[patch]
    Image.fromarray(fine_patch).save(trial := io.BytesIO(), "JPEG", quality=quality)
    return cv2.norm(fine_patch, coarse_patch) < cv2.norm(fine_patch, np.asarray(Image.open(trial))) / 2
