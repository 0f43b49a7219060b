"""Measure the sharpness and exposure of a shot, and compare two shots on small previews."""

import contextlib
import math
from typing import NamedTuple

import cv2
import numpy as np

from lookalike.duplicates.pair_verification import File, is_document, open_file
from lookalike.errors import UnreadableImage
from lookalike.features.image_quality import measure_quality
from lookalike.matching.alignment import Alignment
from lookalike.matching.opened_image import OpenedImage
from lookalike.matching.photometric_verification import colors, registration
from lookalike.matching.photometric_verification.classification import MIN_DEVIATION, MIN_HUE_CORRELATION
from lookalike.matching.photometric_verification.overlays import is_symbol

SHOT_VERSION = 2  # increment it when `measure_shot` changes
MEASURED_SIZE = 800  # minimum pixels on the long side; a blur that is invisible there does not count
PREVIEW_SIZE, PREVIEW_QUALITY = 96, 85  # pixels on the long side, at which blur and noise hardly show
DENOISING_SIGMA = 0.8  # pixels; noise must not count as detail

MAX_BLACK_LEVEL, MIN_SUBJECT_SIZE = 24, 32  # the gray level of a night sky; pixels needed to tell a photo

# Exposure, in the unit of sharpness: the log of detail. A blur of one pixel costs about 0.4.
IDEAL_BRIGHTNESS, PENALTY_PER_STOP = 128, 0.25
CLIPPING_PENALTY, MAX_CLIPPED_FRACTION = 2, 0.1  # per fraction of pixels; more is a plain background

GRADIENT_DAMPING = 0.02  # squared standard deviations from which gradients saturate, so that no edge decides
MIN_CORRELATION = 0.6  # of aligned gradients; a subject that moves may take the rest


class Shot(NamedTuple):
    """Sharpness and exposure are comparable between shots of one scene. Their sum ranks them."""

    sharpness: float  # the log of the finest detail, relative to the contrast and to the frame
    exposure: float  # 0 at best
    preview: bytes  # a JPEG; empty if the image is no photo


def measure_files(files: list[File]) -> list[Shot | None]:
    """Return None for a file that cannot be read. This runs in worker processes."""
    shots: list[Shot | None] = [None] * len(files)
    for index, file in enumerate(files):
        with contextlib.suppress(UnreadableImage):
            shots[index] = measure_shot(open_file(file))
    return shots


def measure_shot(file: OpenedImage) -> Shot:
    pixels = file.decode_view(MEASURED_SIZE).pixels
    gray, long_side = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), max(pixels.shape[:2])
    deviation = float(cv2.meanStdDev(gray)[1][0, 0])
    size = [round(side * PREVIEW_SIZE / long_side) for side in gray.shape[::-1]]
    if deviation < MIN_DEVIATION or min(size) < registration.MIN_LEVEL_SIZE:
        return Shot(0, 0, b"")
    subject = _crop_to_lit_subject(pixels, gray) if file.info.taken else pixels
    # A preview would not show that their text or shape differs.
    if is_document(subject) or is_symbol(cv2.cvtColor(subject, cv2.COLOR_RGB2GRAY)):
        return Shot(0, 0, b"")
    quality = measure_quality(cv2.GaussianBlur(pixels, (5, 5), DENOISING_SIGMA))
    stop_count = abs(math.log2(quality.brightness / IDEAL_BRIGHTNESS))
    clipping = CLIPPING_PENALTY * min(quality.clipped_fraction, MAX_CLIPPED_FRACTION)
    preview = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return Shot(
        sharpness=math.log(max(quality.detail, 1e-3) / deviation * long_side**2),
        exposure=-PENALTY_PER_STOP * stop_count - clipping,
        preview=cv2.imencode(".jpg", preview, [cv2.IMWRITE_JPEG_QUALITY, PREVIEW_QUALITY])[1].tobytes(),
    )


def _crop_to_lit_subject(pixels: np.ndarray, gray: np.ndarray) -> np.ndarray:
    """Remove a black surround, by which a photo of the moon or of a stage would pass for a drawing."""
    x, y, width, height = cv2.boundingRect((cv2.medianBlur(gray, 5) > MAX_BLACK_LEVEL).view(np.uint8))
    return pixels[y : y + height, x : x + width] if min(width, height) >= MIN_SUBJECT_SIZE else pixels


def align_shots(first: Shot, second: Shot, guess: Alignment) -> Alignment | None:
    """Return the refined alignment if both shots show one scene where they overlap, or else None."""
    a, b = (cv2.imdecode(np.frombuffer(shot.preview, np.uint8), cv2.IMREAD_COLOR) for shot in (first, second))
    assert a is not None and b is not None
    gray_a, gray_b = (cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in (a, b))
    if (alignment := registration.estimate_alignment(gray_a, gray_b, guess)) is None:
        return None
    matrix = registration.convert_to_pixel_matrix(alignment, a.shape, b.shape)
    size, flags = gray_b.shape[::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    mask = cv2.warpAffine(np.ones_like(gray_a), matrix, size, flags=flags).view(bool)
    a = np.where(mask[..., None], cv2.warpAffine(a, matrix, size, None, flags, cv2.BORDER_REPLICATE), b)
    one, other = (_compute_gradients(pixels)[:, mask].ravel() for pixels in (a, b))
    if one @ other <= MIN_CORRELATION * math.sqrt((one @ one) * (other @ other)):
        return None
    means = [colors.compute_block_means(pixels) for pixels in (a, b)]
    blocks = np.ones(means[0].shape[:2], bool)
    statistics = colors.measure_colors(means[0], means[1], blocks, np.zeros(blocks.shape, np.float32), 0)
    return alignment if statistics.hue_correlation >= MIN_HUE_CORRELATION else None


def _compute_gradients(pixels: np.ndarray) -> np.ndarray:
    gray = cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32), (5, 5), 1)
    gradients = np.array(np.gradient(gray / (gray.std() + 1)))
    return np.asarray(gradients / np.sqrt(np.square(gradients).sum(axis=0) + GRADIENT_DAMPING))
