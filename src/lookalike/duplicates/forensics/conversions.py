"""Find the direction of a conversion between two formats at one size."""

import cv2
import numpy as np

from lookalike.duplicates.forensics.coefficients import (
    compute_block_dct,
    count_clipped_samples,
    measure_spread,
    split_blocks,
)
from lookalike.duplicates.forensics.encoded_image import EncodedImage
from lookalike.duplicates.forensics.resampling_fit import (
    TILE_SIZE,
    compute_residual,
    select_detailed_tiles,
    stack_tiles,
)
from lookalike.matching.opened_image import OpenedImage

MAX_PIXELS = 64_000_000  # both files are decoded whole, at 3 bytes per pixel; larger ones are not tested
MAX_DECODER_ERROR = 0.5  # RMS gray levels: two decoders round differently, and any lossy encoder errs more
# Bounds on `measure_spread`, which is 1 for a source and 0 for an exact conversion.
MAX_CONVERSION_SPREAD = 0.7
MIN_SOURCE_SPREAD = 0.95
# Bounds on the RMS error beyond the quantization steps, in levels of 255. A source has only rounding errors.
MAX_SOURCE_RESIDUAL = 0.15
MIN_CONVERSION_RESIDUAL = 0.5


def find_converted_file(first: OpenedImage, second: OpenedImage, is_edited: bool) -> OpenedImage | None:
    """Return the file that was encoded from the other's pixels, or None if nothing shows it.

    A lossless file that equals a lossy one was converted from it, since lossy encoding changes the pixels.
    """
    lossy_files = [file for file in (first, second) if not file.is_lossless]
    if not lossy_files or min(first.size) < TILE_SIZE or first.size[0] * first.size[1] > MAX_PIXELS:
        return None
    lossy = max(lossy_files, key=lambda file: file.info.format == "JPEG")
    other = second if lossy is first else first
    pixels, other_pixels = (file.decode_view(max(file.size)).pixels for file in (lossy, other))
    if other.is_lossless:
        tiles = select_detailed_tiles(cv2.cvtColor(other_pixels, cv2.COLOR_RGB2GRAY))
        error = stack_tiles(pixels, tiles).astype(np.float32) - stack_tiles(other_pixels, tiles)
        if np.sqrt(np.square(error).mean()) <= MAX_DECODER_ERROR:
            return other
    if not (jpeg := EncodedImage(lossy)).is_jpeg:
        return None
    residual, spread = _measure_quantization_error(jpeg, EncodedImage(other))
    if spread < MAX_CONVERSION_SPREAD:
        return other
    if residual < MAX_SOURCE_RESIDUAL and not spread < MIN_SOURCE_SPREAD:
        return lossy
    # Without an edit, only the other encoder can have added what the JPEG's quantization does not explain.
    return other if residual > MIN_CONVERSION_RESIDUAL and not (is_edited or other.is_lossless) else None


def _measure_quantization_error(jpeg: EncodedImage, other: EncodedImage) -> tuple[float, float]:
    """Compare the luma's DCT coefficients in sRGB, and return the `residual` and the `spread`.

    The JPEG's source lies within half a step of every coefficient, and is spread uniformly there. A file that
    was converted from the JPEG is concentrated on the coefficients, or exceeds the steps.
    """
    grays = (cv2.cvtColor(file.decode_srgb(), cv2.COLOR_RGB2GRAY) for file in (jpeg, other))
    lumas = [jpeg.to_stored_orientation(gray) for gray in grays]
    tiles, steps = select_detailed_tiles(lumas[0]), jpeg.get_quantization_tables()[0]
    own_blocks, other_blocks = (split_blocks(stack_tiles(luma, tiles)).astype(np.float32) for luma in lumas)
    errors = compute_block_dct(own_blocks - other_blocks)
    # A color conversion shifts the DC coefficient, and clipping adds errors of its own.
    ac_errors = errors[count_clipped_samples(own_blocks) == 0, 1:]
    residual = compute_residual(ac_errors, steps[1:]) if len(ac_errors) else np.nan
    return residual, measure_spread(errors, own_blocks, steps)
