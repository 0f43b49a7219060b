"""The test of `clean --lossy`: resizing the kept file must reproduce the copy, in every 8 × 8 block.

Verification lets two files differ by as much as their compression might explain. This test allows only the
excess over half a quantization step that rounding, clipping and an unknown filter leave, so it detects most
edits that are fainter than the copy's own compression error. The tolerances are empirical.
"""

from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image

from lookalike.duplicates.forensics.coefficients import (
    Plane,
    compute_dct_errors,
    compute_excess_error,
    count_clipped_samples,
    split_blocks,
    subsample_plane,
)
from lookalike.duplicates.forensics.encoded_image import EncodedImage
from lookalike.duplicates.forensics.resampling_fit import (
    ROUNDING_TOLERANCE,
    Resampling,
    fit_resampling,
    select_detailed_tiles,
)
from lookalike.duplicates.forensics.upscaling import classify_larger_image
from lookalike.matching.headers import read_alpha_channel
from lookalike.matching.opened_image import OpenedImage

STRIP_HEIGHT = 64  # rows resized at once, which bounds the floating-point buffers
MIN_SIDE = 32  # pixels; a smaller image has too few blocks to fit a filter
TARGET_RESIDUAL = 0.015  # RMS coefficient excess at which the search for a filter stops
MAX_FILTER_GAIN = 0.006  # relative gain at a period of 8 pixels; with more, the copy was sharpened
ALPHA_TOLERANCE, RESIZED_ALPHA_TOLERANCE = 2, 8  # levels of 255 in a block's mean, from rounding and filters
# Fractions of a tile's blocks with outliers from which two files are siblings: at one size, and resized.
SIBLING_OUTLIERS = 0.05, 0.27
MAX_TYPICAL_EXCESS = 0.4  # norm of the coefficient excess in the 90th-percentile block
_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


class _BlockStatistics(NamedTuple):
    """Arrays of block rows × block columns, for one channel."""

    ac_excess: np.ndarray  # the norm over the AC coefficients
    dc_excess: np.ndarray  # 8 is one gray level
    contrast: np.ndarray  # the standard deviation
    clipped_count: np.ndarray


def classify_copy(kept: OpenedImage, copy: OpenedImage) -> Literal["copy", "edit", "source"]:
    """Compare the first frames. `source` means that `kept` may be upscaled from `copy`."""
    if (is_resized := kept.size != copy.size) and classify_larger_image(kept, copy) != "original":
        return "source"  # Verification skips this test if the kept file has capture metadata.
    if (kept.encoding.has_alpha or copy.encoding.has_alpha) and not _have_equal_alpha(kept, copy):
        return "edit"
    # A deep image is compared at 8 bits, which says nothing about the low bits of one of the same size.
    if min(copy.size) < MIN_SIDE or (copy.encoding.bit_depth > 8 and not is_resized):
        return "edit"

    stored_kept, stored_copy = EncodedImage(kept), EncodedImage(copy)
    planes = stored_copy.decode_planes()
    tiles = select_detailed_tiles(planes[0].samples)
    source = stored_kept.decode_as_source_of(stored_copy)
    resampling = fit_resampling(source, planes[0], tiles, TARGET_RESIDUAL)
    if resampling.compute_gain(8) > MAX_FILTER_GAIN:
        return "edit"
    residuals = resampling.compute_dct_errors(planes[0], tiles)[:, 1:].reshape(len(tiles), -1, 63)
    sibling_weight = _estimate_sibling_weight(residuals, planes[0].quantization_table[1:], is_resized)
    area_ratio = kept.size[0] * kept.size[1] / (copy.size[0] * copy.size[1])
    rounding = ROUNDING_TOLERANCE + (0 if stored_copy.has_known_quantization else 2 * np.abs(residuals).max())
    tolerances = [
        plane.quantization_table + rounding + sibling_weight / area_ratio * kept_table
        for plane, kept_table in zip(planes, stored_kept.get_quantization_tables(), strict=False)
    ]
    channels = _measure_blocks(resampling, planes, tolerances)
    return "copy" if _are_channels_within_tolerance(channels, sibling_weight, area_ratio) else "edit"


def _estimate_sibling_weight(residuals: np.ndarray, steps: np.ndarray, is_resized: bool) -> float:
    """Return about 0 if the copy was made from the kept file, and 1 if both were made from one master.

    Siblings also differ by the kept file's own quantization error, which appears in every tile.
    """
    outlier_fraction = np.median(compute_excess_error(residuals, steps + 2).any(axis=2).mean(axis=1))
    return min(float(outlier_fraction) / SIBLING_OUTLIERS[is_resized], 1) ** 2


def _are_channels_within_tolerance(
    channels: list[_BlockStatistics], sibling_weight: float, area_ratio: float
) -> bool:
    """Clipping to RGB mixes luma and chroma edges, and a master had finer chroma than either file."""
    (luma, *chromas), is_resized = channels, area_ratio > 1
    luma_fraction = 0.02 + 0.07 * sibling_weight if is_resized else 0.04 * sibling_weight
    chroma_fraction = 0.02 + (0.1 * is_resized + 0.4 * sibling_weight) / area_ratio**0.5
    # The maximum over more blocks is larger by chance.
    margin = 1 + (0.13 if is_resized else 0.04) * np.log2(luma.ac_excess.size / 4000).clip(0, 4)
    tests = [(luma, _measure_edges(luma, chromas, sibling_weight), luma_fraction, margin)]
    tests += [(each, _measure_edges(each, [luma], 0.3), chroma_fraction, 1.25 * margin) for each in chromas]
    return all(_is_within_tolerance(*test) for test in tests)


def _measure_edges(channel: _BlockStatistics, others: list[_BlockStatistics], crosstalk: float) -> np.ndarray:
    """Return the maximum contrast around each block, plus the fraction `crosstalk` of that in `others`."""
    size = channel.contrast.shape[::-1]
    other_contrast = sum(cv2.resize(other.contrast, size, interpolation=cv2.INTER_AREA) for other in others)
    return cv2.dilate(channel.contrast + np.float32(crosstalk) * other_contrast, _NEIGHBORHOOD)


def _have_equal_alpha(kept: OpenedImage, copy: OpenedImage) -> bool:
    """The other tests see images flattened on a background, where a cut-out equals its source on white."""
    size = -(-copy.size[0] // 8), -(-copy.size[1] // 8)
    alphas = (read_alpha_channel(file.data, file.info) for file in (kept, copy))
    first, second = (np.asarray(alpha.resize(size, Image.Resampling.BILINEAR)) for alpha in alphas)
    tolerance = ALPHA_TOLERANCE if kept.size == copy.size else RESIZED_ALPHA_TOLERANCE
    return cv2.norm(first, second, cv2.NORM_INF) <= tolerance


def _measure_blocks(
    resampling: Resampling, planes: list[Plane], tolerances: list[np.ndarray]
) -> list[_BlockStatistics]:
    """`tolerances` are each plane's quantization table, widened by the other sources of rounding."""
    width, height = resampling.size
    strips: list[list[np.ndarray]] = [[] for _ in planes]
    for top in range(0, height - 7, STRIP_HEIGHT):
        resized = np.rint(resampling.predict_region((0, top, width, min(STRIP_HEIGHT, height - top))))
        for channel, (samples, quantization_table, subsampling) in enumerate(planes):
            predicted = subsample_plane(resized[..., channel], subsampling)
            actual = samples[top // subsampling[1] :][: len(predicted)]
            errors = compute_dct_errors(predicted, actual, quantization_table)
            excesses = compute_excess_error(errors, tolerances[channel])
            predicted_blocks = split_blocks(predicted)
            statistics = (
                np.linalg.norm(excesses[:, 1:], axis=1),
                np.abs(excesses[:, 0]),
                predicted_blocks.std(axis=(2, 3)).ravel(),
                count_clipped_samples(split_blocks(actual)),
            )
            strips[channel].append(np.array(statistics, np.float32).reshape(4, *predicted_blocks.shape[:2]))
    return [_BlockStatistics(*np.hstack(each)) for each in strips]


def _is_within_tolerance(
    channel: _BlockStatistics, edges: np.ndarray, edge_fraction: float, margin: float
) -> bool:
    """Return whether the typical block has little excess, and no block has much more than that.

    `edges` is the contrast around each block, of which `edge_fraction` is allowed as excess.
    """
    scale, allowed = 1 + edges / 12, edge_fraction * edges + 0.06 * np.sqrt(channel.clipped_count * edges)
    typical = max(np.quantile((channel.ac_excess - (allowed - 0.02 * edges).clip(0)) / scale, 0.9), 0)
    slack = typical * scale + allowed
    flatness = 1 / (1 + channel.contrast**2)  # All samples of a flat block are rounded the same way.
    ac = channel.ac_excess / (1 + 2 * flatness + 3 * slack)
    dc = channel.dc_excess / (4 + 4 * flatness + slack + 0.03 * edges)
    patch = 2 * cv2.blur(ac, (2, 2)).max()
    return bool(typical < MAX_TYPICAL_EXCESS * margin and max(ac.max() / 1.6, patch / 1.2, dc.max()) < margin)
