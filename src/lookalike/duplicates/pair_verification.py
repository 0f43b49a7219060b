"""Verify pairs of files on their pixels. This runs in worker processes, and never opens the catalogue."""

import os
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from lookalike.duplicates.exposures import are_separate_exposures, rules_out_copies
from lookalike.duplicates.forensics.derivation import detect_derivation
from lookalike.duplicates.forensics.integrity import compare_integrity
from lookalike.errors import UnreadableImage
from lookalike.images.files import compute_content_hash, read_file
from lookalike.images.picture import Picture
from lookalike.matching.alignment import IDENTITY, Alignment
from lookalike.matching.encoding_metadata import EncodingMetadata
from lookalike.matching.headers import iter_later_frames
from lookalike.matching.opened_image import OpenedImage, View
from lookalike.matching.photometric_verification.backgrounds import match_background
from lookalike.matching.photometric_verification.comparison import compare_views
from lookalike.matching.photometric_verification.overlays import is_photo
from lookalike.matching.verification_result import VerificationResult

# The minimum long side, in pixels, at which images are compared. The actual size may be up to twice as large.
COARSE_SIZE = 200  # the first comparison, which rejects most pairs of large photos
EDITED_SIZE = 400  # photos that appear to be edited copies
PHOTO_SIZE = 800  # photos that appear to be the same picture
DOCUMENT_SIZE = 1600  # screenshots, documents, drawings, and possible frames of one camera
EXACT_SIZE = 4000  # lossless files of one size

# A digit cannot be checked in a document that is downscaled below these pixels, or by more than this factor.
MIN_LEGIBLE_SIZE, MAX_LEGIBLE_REDUCTION = 500, 3
MIN_BACKGROUND_FRACTION, BACKGROUND_RANGE = 0.25, 5  # of a document's pixels, within this many gray levels
TRUNCATION_MARGIN = 0.06  # of each side; a file that lacks more rows is skipped as damaged
MAX_DURATION_ERROR = 10  # milliseconds; GIF stores frame durations in these steps


class File(NamedTuple):
    content: int
    path: bytes
    hash: bytes
    cost: float = 0  # estimated milliseconds to verify it


@dataclass
class Task:
    """One file, and others to compare with it, each with an approximate alignment."""

    first: File
    others: list[tuple[File, Alignment]]
    cost: float = 0  # estimated milliseconds


def open_file(file: File) -> OpenedImage:
    name, data = os.fsdecode(file.path), read_file(file.path)
    if compute_content_hash(data) != file.hash:
        raise UnreadableImage(name, "changed since it was indexed", is_permanent=False)
    return OpenedImage(Picture(data, name=name), data)


type Outcome = tuple[EncodingMetadata, EncodingMetadata, VerificationResult | None] | UnreadableImage


def run_tasks(tasks: list[Task]) -> list[list[Outcome]]:
    """Return for each pair of each task both files' encoding metadata and the result, or the error."""
    return [_run_task(task) for task in tasks]


def _run_task(task: Task) -> list[Outcome]:
    outcomes: list[Outcome] = []
    first = None
    for file, guess in task.others:
        try:
            first = first or open_file(task.first)
            second = open_file(file)
            outcomes.append((first.encoding, second.encoding, verify_files(first, second, guess)))
        except UnreadableImage as error:
            outcomes.append(UnreadableImage(error.name, error.reason, error.detail, error.is_permanent))
        except Exception as error:  # one unusual image must not stop the run
            detail = f"{type(error).__name__}: {error}"
            outcomes.append(UnreadableImage(os.fsdecode(file.path), "could not be compared", detail, False))
    return outcomes


def verify_files(first: OpenedImage, second: OpenedImage, guess: Alignment) -> VerificationResult | None:
    """Return how `second` differs from `first`, or None if they are not copies."""
    if first.info.frames != second.info.frames or rules_out_copies(first, second):
        return None
    result = _verify_frame(first, second, guess)
    flattened_result = _verify_flattened(first, second) if result is None or result.edits else None
    if not (result := flattened_result or result or _verify_truncated(first, second)):
        return None
    edits = list(result.edits)
    if first.info.frames > 1:
        frames = zip(*(iter_later_frames(file.data, file.info) for file in (first, second)), strict=False)
        for (a, duration_a), (b, duration_b) in frames:
            pair = OpenedImage(a, encoding=first.encoding), OpenedImage(b, encoding=second.encoding)
            if (frame_result := _verify_frame(*pair, result.alignment)) is None:
                return None
            edits += frame_result.edits + ("retimed",) * (abs(duration_a - duration_b) > MAX_DURATION_ERROR)
    elif not edits and first.size == second.size and not _have_equal_samples(first, second):
        edits.append("retouched")
    result = result._replace(corrupt=compare_integrity(first, second))
    derived, is_unknown = (0, True) if flattened_result else detect_derivation(first, second, result)
    is_unknown = is_unknown or (not edits and _is_illegible(first, second))
    result = result._replace(
        edits=tuple(dict.fromkeys(edits)), derived=derived, provenance_unknown=is_unknown
    )
    return None if are_separate_exposures(first, second, result) else result


def _verify_flattened(first: OpenedImage, second: OpenedImage) -> VerificationResult | None:
    """Return a result only if one image is the other with its transparency flattened, in the same frame."""
    if recomposited := match_background(first, second):
        result = _verify_frame(recomposited, second, IDENTITY)
    elif recomposited := match_background(second, first):
        result = _verify_frame(first, recomposited, IDENTITY)
    else:
        return None
    return result if result and set(result.edits) <= {"retouched", "retoned"} else None


def _verify_truncated(first: OpenedImage, second: OpenedImage) -> VerificationResult | None:
    """Compare without the margins if a file is truncated, since its missing rows may be on any side."""
    if not (first.encoding.is_truncated or second.encoding.is_truncated):
        return None
    views = []
    for view in _decode_views(first, second, PHOTO_SIZE):
        top, left = (int(TRUNCATION_MARGIN * side) + 1 for side in view.pixels.shape[:2])
        views.append(view._replace(pixels=view.pixels[top:-top, left:-left].copy()))
    return compare_views(views[0], views[1], IDENTITY) and VerificationResult(("retouched",))


def _verify_frame(first: OpenedImage, second: OpenedImage, guess: Alignment) -> VerificationResult | None:
    """Compare at increasing resolution, until the pair is rejected or has the resolution that it needs."""
    lossless = first.is_lossless and second.is_lossless
    exact = lossless and first.size == second.size
    # Frames of one camera have one size and one encoder setting, which few copies share.
    same_encoder = first.size == second.size and first.encoding.quality == second.encoding.quality
    size = PHOTO_SIZE if guess == IDENTITY else COARSE_SIZE  # an aligned pair seldom fails the coarse test
    a, b = _decode_views(first, second, size)
    result = compare_views(a, b, guess)
    while result and (a.is_reduced or b.is_reduced):
        may_be_frames = same_encoder and result.alignment == IDENTITY and not a.has_equal_pixels(b)
        if lossless or may_be_frames or is_document(a.pixels):
            required_size = EXACT_SIZE if exact else DOCUMENT_SIZE
        else:
            required_size = EDITED_SIZE if set(result.edits) - {"retouched"} else PHOTO_SIZE
        if required_size <= size:
            break
        size, sample_count = required_size, a.pixels.size + b.pixels.size
        a, b = _decode_views(first, second, size)
        if a.pixels.size + b.pixels.size > sample_count:
            result = compare_views(a, b, result.alignment)
    comparable = exact and first.encoding.chroma == second.encoding.chroma
    if result and comparable and not result.edits and not a.has_equal_pixels(b):
        return result._replace(edits=("retouched",))  # no compression explains the difference
    return result


def _decode_views(first: OpenedImage, second: OpenedImage, min_size: int) -> tuple[View, View]:
    """Decode small files at full size, and neither at much more than the resolution of the other."""
    if max(*first.size, *second.size) < 2 * PHOTO_SIZE:
        return first.decode_view(PHOTO_SIZE), second.decode_view(PHOTO_SIZE)
    first_size, second_size = (min(min_size, 2 * max(other.size)) for other in (second, first))
    return first.decode_view(first_size), second.decode_view(second_size)


def _is_illegible(first: OpenedImage, second: OpenedImage) -> bool:
    """Return whether one is a document that is downscaled too far for a changed digit to show."""
    small, large = sorted((first, second), key=lambda file: file.size)
    too_small = max(small.size) < max(max(large.size) / MAX_LEGIBLE_REDUCTION, MIN_LEGIBLE_SIZE)
    return small.size != large.size and too_small and is_document(large.decode_view(PHOTO_SIZE).pixels)


def is_document(pixels: np.ndarray) -> bool:
    """Return whether the image has a plain background, and is not a photo."""
    counts = np.bincount(pixels[::8, ::8, 1].ravel(), minlength=256)
    has_background = (
        np.convolve(counts, np.ones(BACKGROUND_RANGE)).max() > MIN_BACKGROUND_FRACTION * counts.sum()
    )
    return bool(has_background) and not is_photo(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))


def _have_equal_samples(first: OpenedImage, second: OpenedImage) -> bool:
    """Return False for lossless files of one format that differ in their low bits or alpha channel."""
    a, b = first.encoding, second.encoding
    comparable = first.is_lossless and second.is_lossless and first.info.format == second.info.format
    has_unseen_bits = a.bit_depth == b.bit_depth > 8 or (a.has_alpha and b.has_alpha)
    if not (comparable and a.chroma == b.chroma and has_unseen_bits):
        return True
    buffers = (np.frombuffer(file.data, np.uint8) for file in (first, second))
    one, other = (cv2.imdecode(buffer, cv2.IMREAD_UNCHANGED) for buffer in buffers)
    if one is None or other is None or one.shape != other.shape:
        return False
    if one.ndim == 3 and one.shape[2] == 4:
        one, other = (image * (image[..., 3:] > 0) for image in (one, other))
    return np.array_equal(one, other, equal_nan=True)
