"""Distinguish separate exposures from copies by capture time and sensor data, however alike they look."""

import io
from datetime import datetime

import numpy as np

from lookalike.matching.opened_image import OpenedImage, have_equal_pixels
from lookalike.matching.verification_result import VerificationResult

MIN_CLOCK_CORRECTION = 60  # seconds; a smaller offset is a burst, since nobody corrects a clock by so little
TIME_ZONE_STEP = 900  # seconds; every UTC offset is a multiple of it
MAX_QUALITY_VARIATION = 10  # JPEG quality points by which a camera varies between frames of one scene
MAX_METADATA_EDIT = 65_536  # bytes by which rewriting EXIF can change a file: the size of one JPEG segment
COMPARISON_SIZE = 200  # pixels on the long side; equal samples at this size do not come from two exposures


def rules_out_copies(first: OpenedImage, second: OpenedImage) -> bool:
    """Return whether the headers show that the files are not copies. Call it before comparing pixels.

    A RAW file is no copy of a developed image: each holds data that the other lacks. Capture times rule out
    a copy if no clock correction explains their offset, unless the pixels are equal.
    """
    if _is_raw(first) != _is_raw(second):
        return True
    offset = _get_time_offset(first, second)
    if not offset or (offset.is_integer() and offset >= MIN_CLOCK_CORRECTION):
        return False
    size_difference = abs(len(first.data) - len(second.data))
    return size_difference > MAX_METADATA_EDIT or not have_equal_pixels(first, second, COMPARISON_SIZE)


def are_separate_exposures(first: OpenedImage, second: OpenedImage, result: VerificationResult) -> bool:
    """Return whether two files whose pixels match by `result` are nevertheless different exposures.

    Two RAW files are copies only if their sensor data is equal. Other files with different capture times
    need evidence of a corrected clock. Frames of a time-lapse share one encoder, so there the evidence is
    that one file was encoded from the other. Otherwise it is a match without edits, or an offset that is a
    change of time zone.
    """
    if _is_raw(first) and _is_raw(second):
        return not have_equal_sensor_data(first, second)
    offset = _get_time_offset(first, second)
    if not offset or have_equal_pixels(first, second, COMPARISON_SIZE):
        return False
    if _may_share_encoder(first, second):
        return bool(result.edits) or (result.provenance_unknown and not result.derived)
    return bool(result.edits) and offset % TIME_ZONE_STEP != 0


def have_equal_sensor_data(first: OpenedImage, second: OpenedImage) -> bool:
    return np.array_equal(_read_sensor_data(first.data), _read_sensor_data(second.data))


def _get_time_offset(first: OpenedImage, second: OpenedImage) -> float:
    """Return the seconds between the capture times, or 0 if either file has none.

    Editors often drop the fraction of a second, so fractions count only if both files have one.
    """
    times = [first.encoding.capture_time, second.encoding.capture_time]
    if not all(times):
        return 0.0
    if any(time.endswith(".") for time in times):
        times = [time.partition(".")[0] for time in times]
    earlier, later = sorted(map(datetime.fromisoformat, times))
    return (later - earlier).total_seconds()


def _may_share_encoder(first: OpenedImage, second: OpenedImage) -> bool:
    quality_difference = abs((first.encoding.quality or 0) - (second.encoding.quality or 0))
    is_same_layout = first.size == second.size and first.info.format == second.info.format
    return is_same_layout and quality_difference <= MAX_QUALITY_VARIATION


def _is_raw(file: OpenedImage) -> bool:
    return file.info.format == "RAW"


def _read_sensor_data(data: bytes) -> np.ndarray:
    import rawpy

    from lookalike.images.decoders.dng import decompress_jxl_dng

    try:
        with rawpy.imread(io.BytesIO(data)) as raw:
            return raw.raw_image_visible.copy()
    except rawpy.LibRawFileUnsupportedError:
        if decompressed := decompress_jxl_dng(data):
            return _read_sensor_data(decompressed)
        raise
