"""Detect which of two nearly identical files is corrupt, from the redundancy in its format and its pixels."""

import zlib

import numpy as np
import simplejpeg

from lookalike.duplicates.exposures import have_equal_sensor_data
from lookalike.errors import UnreadableImage
from lookalike.images.decoders.file_structure import iter_chunks, iter_segments
from lookalike.images.picture import Picture
from lookalike.matching.opened_image import OpenedImage

MAX_FLIPPED_BYTES = 16  # that may differ with no other sign of damage; an edit of coded data changes more
MAX_FLIPPED_BITS = 8  # the same in an uncompressed file, where an edit of one pixel changes about 12
MAX_DAMAGED_BYTES = 4096  # that may differ if one file fails its format's checks: a disk sector
MAX_DAMAGED_FRACTION = 0.25  # of the file; small files of one encoder share the rest as a header
MIN_SEAM_SCORE = 6  # standard errors; see `_measure_seams`
ROUNDING_ERROR = 1  # levels by which color conversion changes a step between two pixels
VOTE_WIDTH = 4  # pixels
STRIP_HEIGHT = 256  # rows that are compared at once, which bounds memory
_APP0, _COMMENT = 0xE0, 0xFE  # JPEG markers
_METADATA_MARKERS = frozenset([*range(_APP0, _APP0 + 16), _COMMENT])


def compare_integrity(first: OpenedImage, second: OpenedImage) -> int:
    """Return 1 if only `second` is corrupt, -1 if only `first` is, and otherwise 0.

    Flipped bits keep a file's length, so only files of equal length and format are checked.
    """
    if len(first.data) != len(second.data) or first.info.format != second.info.format:
        return 0
    return _fails_format_check(second) - _fails_format_check(first)


def diagnose_corruption(first: bytes, second: bytes) -> int | None:
    """Return 1 if `second` is a corrupt copy of `first`, -1 if the reverse, and 0 if either may be.

    Return None if damage does not explain how these files of equal length differ: they are different
    images, or one had its metadata edited in place.
    """
    arrays = [np.frombuffer(data, np.uint8) for data in (first, second)]
    flipped = arrays[0] ^ arrays[1]
    byte_count = np.count_nonzero(flipped)
    if byte_count > min(MAX_DAMAGED_BYTES, MAX_DAMAGED_FRACTION * len(first)):
        return None
    a, b = _decode_bytes(first), _decode_bytes(second)
    if a is None or b is None:
        return (b is None) - (a is None) or None
    if verdict := compare_integrity(a, b):
        return verdict
    offsets = np.flatnonzero(flipped)
    markers = _find_markers(first, offsets.tolist()) if a.info.format == "JPEG" else set()
    if byte_count > MAX_FLIPPED_BYTES:  # Zeros are valid codes, so a lost sector may pass the scan check.
        is_first_zero, is_second_zero = (markers == {None} and not each[offsets].any() for each in arrays)
        return is_second_zero - is_first_zero or None
    if a.info.format == "PNG" or a.encoding.metadata != b.encoding.metadata:
        return None
    if a.info.format == "RAW" and not have_equal_sensor_data(a, b):
        return 0
    if a.size != b.size or (a.is_lossless and np.bitwise_count(flipped).sum() > MAX_FLIPPED_BITS):
        return None
    if markers - _METADATA_MARKERS - {None}:
        return 0  # No editor changes a coding table in place. A wrong one may smooth the image, or be unused.
    one, other = (file.picture.pixels(max(file.size)) for file in (a, b))
    rotations = (np.rot90(other, turns) for turns in range(4))
    if any(np.array_equal(one, view) for each in rotations for view in (each, each[:, ::-1])):
        return 0 if markers == {None} and np.array_equal(one, other) else None  # else a header field differs
    score = _measure_seams(one, other)
    return (score > MIN_SEAM_SCORE) - (score < -MIN_SEAM_SCORE)


def _find_markers(jpeg: bytes, offsets: list[int]) -> set[int | None]:
    """Return the marker of the segment at each of `offsets`, or None for one in the coded data."""
    segments = [*iter_segments(jpeg)]
    end_offset = jpeg.find(b"\xff\xd9", segments[-1][2])
    if end_offset > 0:
        segments.append((_APP0, end_offset + 6, len(jpeg)))  # A trailer counts as metadata.
    return {next((m for m, start, end in segments if start - 4 <= each < end), None) for each in offsets}


def _decode_bytes(data: bytes) -> OpenedImage | None:
    """Return None if the file is damaged, and raise `UnreadableImage` if it fails for another reason."""
    try:
        file = OpenedImage(Picture(data), data)
        file.picture.pixels(max(file.size))
    except UnreadableImage as error:
        if error.is_permanent:
            return None
        raise
    return file


def _fails_format_check(file: OpenedImage) -> bool:
    """Check a PNG's CRCs, which decoders skip, or that a JPEG's scans have the declared number of blocks."""
    data = file.data
    if file.info.format == "PNG":
        return any(
            zlib.crc32(data[start - 4 : end]).to_bytes(4) != data[end : end + 4]
            for _, start, end in iter_chunks(data)
        )
    if file.info.format == "JPEG":
        try:
            simplejpeg.decode_jpeg(data, "GRAY", min_width=1, min_height=1)
        except ValueError:
            return True
    return False


def _measure_seams(first: np.ndarray, second: np.ndarray) -> float:
    """Return the z-score of a sign test that the steps between rows are larger in `second` than in `first`.

    A wrong DC coefficient offsets all later blocks of a JPEG, which leaves a seam across the image. Pixels
    that the offset clips do not vote, and neighbors share a vote, since they are not independent.
    """
    total = vote_count = 0
    for top in range(0, len(first) - 1, STRIP_HEIGHT):
        a, b = (pixels[top : top + STRIP_HEIGHT + 1].astype(np.int16) for pixels in (first, second))
        unclipped = ((np.minimum(a, b) > 0) & (np.maximum(a, b) < 255)).all(axis=2)
        step_a, step_b = np.diff(a, axis=0), np.diff(b, axis=0)
        is_seam = unclipped[1:] & unclipped[:-1] & (np.abs(step_a - step_b).max(axis=2) > ROUNDING_ERROR)
        excess = np.sign((np.abs(step_b) - np.abs(step_a)).sum(axis=2)) * is_seam
        votes = np.sign(np.add.reduceat(excess, range(0, excess.shape[1], VOTE_WIDTH), axis=1))
        total, vote_count = total + int(votes.sum()), vote_count + int(np.count_nonzero(votes))
    return float(total / np.sqrt(max(vote_count, 1)))
