"""Measure how two aligned images differ in tone, color, sharpness and noise. `classification` decides.

One image is predicted from the other by a tone curve and a sharpness, and the residual is summarized by
blocks. `measure_residual` and `measure_bias` are later stages, which not every pair reaches.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from lookalike.matching.photometric_verification import colors, overlays
from lookalike.matching.photometric_verification.residuals import (
    BLOCK_SIZE,
    NEIGHBORHOOD,
    Bands,
    Blocks,
    Prediction,
    Tolerance,
    predict_image,
    split_bands,
)

# The range of relative change in detail that resampling filters cause. Outside it one image was refocused.
MIN_SHARPNESS, MAX_SHARPNESS = -0.32, 0.6
REFOCUS_SIGMA = 2  # pixels; a refocused pair is measured after this blur, at a scale that both still have
OUTLIER_RESIDUAL = 30  # gray levels above a block's contrast, from which it is left out of global statistics
MIN_BLOCK_ENERGY = 0.005  # squared gray levels of detail; a block with less is clipped or synthetic
MIN_GRAIN_ENERGY = 0.05  # the same for the finest band, in which rounding alone leaves more
DETAILED_CONTRAST = 4  # gray levels from which a block shows the errors of resampling

# The expected peak residual of a block: a floor in gray levels, plus a slope times its contrast.
RESIDUAL_FLOOR, RESIDUAL_SLOPE = Tolerance(2.5, 6, 0.8), Tolerance(0.04, 0.1)
RESAMPLING_SLOPE = 0.3  # added for each level of `AlignedPair.resampling`
RETONED_FLOOR, RETONED_SLOPE = 3, 0.1  # added after a tone edit, which one curve follows only roughly
# A block's *excess* is its residual over that. A local change exceeds a multiple of the typical excess.
LOCAL_CHANGE_FACTOR, MIN_EXCESS, MAX_EXCESS = 4, 1.25, 2.5  # that multiple, and the bounds on the product

# Biases. Compression and resampling add error but almost no bias, so global statistics reveal faint edits.
MIN_TONE_BLOCKS = 12  # for a reliable mean
MIN_DETAILED_BLOCKS = 40  # for a reliable 95th percentile
MAX_FLAT_CONTRAST = 8  # gray levels; beside a sharper edge, clipped ringing biases the block means
DETAIL_NOISE = Tolerance(0.05, 0.3)  # gray levels; keeps the detail ratio of two nearly plain images near 1
ERROR_FLOOR, ERROR_SLOPE = Tolerance(1, 3), 0.05  # the unit of block errors in `measure_outlier_ratio`
MIN_ERROR_BOUND, PERCENTILE_FACTOR = 2.3, 2.6  # the worst error of a copy: in that unit, and in percentiles


class AlignedPair(NamedTuple):
    """Two RGB images on one pixel grid, and how they were brought there."""

    first: np.ndarray
    second: np.ndarray
    mask: np.ndarray  # 1 for the pixels that both cover
    loss: float  # the compression loss of both (see `View.loss`) that remains on this grid
    mean_loss: float  # the same for the means of large areas, whose errors downscaling does not reduce
    resampling: int  # 0 if their pixels coincide, 1 if not, and 2 if they were also decoded at reduced size
    transposed: bool  # the first was given a quarter turn, and any text in it
    same_frame: bool  # there is no geometric edit
    downscaled: int  # 1 if the second file has fewer pixels, -1 if the first has, otherwise 0


class Photometry(NamedTuple):
    """The measurements that every `AlignedPair` needs."""

    pair: AlignedPair
    grays: list[np.ndarray]
    refocus: int  # 1 if the second is clearly sharper, -1 if it is clearly softer, otherwise 0
    prediction: Prediction  # of the second from the first
    inliers: np.ndarray  # mask of the blocks in the overlap that are neither at nor beside a gross residual
    inlier_fraction: float
    block_means: list[np.ndarray]
    color_mask: np.ndarray  # the inliers that lie wholly in the overlap
    colors: colors.ColorStatistics
    independent_noise: tuple[float, float]  # see `_measure_independent_noise`

    def measure_deviation(self) -> float:
        """Return the standard deviation of the first image, in gray levels."""
        return float(cv2.meanStdDev(self.prediction.source.smooth, mask=self.pair.mask)[1][0, 0])


class ResidualStatistics(NamedTuple):
    """The residual of one prediction."""

    max_excess: float
    typical_excess: float  # the median over the detailed inliers
    changed_detail: float  # the fraction of the detail energy common to both that lies in changed blocks
    noise: Blocks  # the means over the half of the inliers with least contrast
    lines: list[list[overlays.Line]]  # of any local change, for each direction in which text may run


class Bias(NamedTuple):
    """Global statistics of two images whose blocks all agree."""

    outlier_ratio: float  # see `measure_outlier_ratio`
    detail_gain: float  # the log of the ratio of the second's detail amplitude to the first's
    tones: np.ndarray  # gray levels: each image's brightness, contrast and saturation; 0 if unmeasurable


def measure_photometry(pair: AlignedPair) -> Photometry:
    grays = [cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in pair[:2]]
    prediction = predict_image(split_bands(grays[0]), split_bands(grays[1]), pair.mask)
    refocus = (prediction.sharpness >= MAX_SHARPNESS) - (prediction.sharpness <= MIN_SHARPNESS)
    if refocus:
        first, second = (split_bands(cv2.GaussianBlur(gray, (11, 11), REFOCUS_SIGMA)) for gray in grays)
        prediction = predict_image(first, second, pair.mask)
        pair = pair._replace(resampling=max(pair.resampling, 1), mean_loss=pair.mean_loss + 1)
    blocks = prediction.blocks
    is_gross = blocks.peak > OUTLIER_RESIDUAL + blocks.contrast
    inliers = (blocks.pixel_count > 0) & (cv2.dilate(is_gross.view(np.uint8), NEIGHBORHOOD) == 0)
    means = [colors.compute_block_means(pixels) for pixels in pair[:2]]
    color_mask = inliers & (blocks.pixel_count == BLOCK_SIZE**2)
    return Photometry(
        pair,
        grays,
        refocus,
        prediction,
        inliers,
        float(np.count_nonzero(inliers) / np.count_nonzero(blocks.pixel_count)),
        means,
        color_mask,
        colors.measure_colors(means[0], means[1], color_mask, blocks.contrast, pair.mean_loss),
        _measure_independent_noise(blocks) if pair.same_frame and not pair.resampling else (0, 0),
    )


def _compute_median(values: np.ndarray) -> float:
    """Return the upper median, which takes a fraction of the time of `np.median` on small arrays."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _measure_independent_noise(blocks: Blocks) -> tuple[float, float]:
    """Return the detail energy that both images have of their own, and the total, in low-contrast blocks.

    Both are in squared gray levels, and unaffected by a tone curve. Grain in one image alone does not count.
    """
    energy = np.sqrt(blocks.first * blocks.second)
    if not (usable := energy > MIN_BLOCK_ENERGY).any():
        return 0, 0
    quiet = usable & (blocks.contrast <= _compute_median(blocks.contrast[usable]))
    gain = np.sqrt(blocks.second.sum() / blocks.first.sum())
    lesser_energy = min(blocks.first[quiet].mean() * gain, blocks.second[quiet].mean() / gain)
    energy, covariance = energy[quiet], blocks.covariance[quiet]
    mutual_bound = 2 * float(lesser_energy - covariance.mean())
    return min(_compute_median(energy - covariance), mutual_bound), _compute_median(energy)


def measure_grain(photometry: Photometry) -> tuple[float, float]:
    """Return the finest noise of the smoother image in gray levels, and its correlation with the other's.

    Both are medians over the quarter of the blocks with least contrast, which show little of the scene.
    """
    grays = [gray.astype(np.float32) for gray in photometry.grays]
    first, second = (Bands(gray, gray - cv2.GaussianBlur(gray, (5, 5), 1)) for gray in grays)
    blocks = replace(photometry.prediction, source=first, target=second).blocks
    usable = photometry.color_mask & (np.maximum(blocks.first, blocks.second) > MIN_GRAIN_ENERGY)
    if np.count_nonzero(usable) < MIN_DETAILED_BLOCKS:
        return 0, 1
    contrast = photometry.prediction.blocks.contrast
    quiet = usable & (contrast <= np.quantile(contrast[usable], 0.25))
    a, b, covariance = (
        _compute_median(each[quiet]) for each in (blocks.first, blocks.second, blocks.covariance)
    )
    return math.sqrt(min(a, b)), covariance / math.sqrt(a * b + MIN_BLOCK_ENERGY**2)


def measure_residual(photometry: Photometry, prediction: Prediction, retoned: bool) -> ResidualStatistics:
    """Compare each block's residual with what compression and resampling explain at its contrast."""
    pair, blocks, inliers = photometry.pair, prediction.blocks, photometry.inliers
    slope = RESIDUAL_SLOPE.get_limit(pair.loss) + RESAMPLING_SLOPE * pair.resampling + RETONED_SLOPE * retoned
    contrast = (blocks.contrast + cv2.dilate(blocks.contrast, NEIGHBORHOOD)) / 2
    expected = RESIDUAL_FLOOR.get_limit(pair.loss) + RETONED_FLOOR * retoned + slope * contrast
    excess, inlier_contrast = blocks.peak / expected, blocks.contrast[inliers]
    is_detailed = blocks.contrast >= min(inlier_contrast.max() / 2, DETAILED_CONTRAST)
    max_excess, typical_excess = excess.max(), _compute_median(excess[inliers & is_detailed])
    quiet = inliers & (blocks.contrast <= _compute_median(inlier_contrast))
    noise = Blocks(*np.array(blocks)[:, quiet].mean(axis=1))

    limit = min(max(LOCAL_CHANGE_FACTOR * typical_excess, MIN_EXCESS), MAX_EXCESS)
    is_marginal = limit < max_excess < MAX_EXCESS and (retoned or pair.resampling)
    if is_marginal and overlays.is_photo(photometry.grays[0]):
        limit = MAX_EXCESS  # a processed photo has outlying blocks, where a document has another character
    lines, changed_detail = [], 0.0
    if max_excess > limit:
        energy = np.minimum(blocks.first, blocks.second) * blocks.pixel_count
        changed_detail = float(energy[excess > limit].sum() / (energy.sum() + MIN_BLOCK_ENERGY))
        height, width = pair.mask.shape
        limits = (expected * limit).repeat(BLOCK_SIZE, 0).repeat(BLOCK_SIZE, 1)[:height, :width]
        changed = (np.abs(prediction.residual) > limits) & pair.mask.view(bool)
        arrays = changed, prediction.source.detail, prediction.target.detail
        lines = [overlays.measure_lines(*arrays)]
        if pair.transposed:
            lines.append(overlays.measure_lines(*(array.T.copy() for array in arrays)))
    return ResidualStatistics(max_excess, typical_excess, changed_detail, noise, lines)


def measure_evidence(photometry: Photometry) -> float:
    """Return the number of pixels that hold the shared detail, over the residual relative to that detail."""
    blocks = photometry.prediction.blocks
    counts, energies = blocks.pixel_count * photometry.inliers, np.minimum(blocks.first, blocks.second)
    energy, squared_energy, residual = (
        float(np.vdot(counts, each)) + MIN_BLOCK_ENERGY
        for each in (energies, energies**2, blocks.mean_square)
    )
    return energy**2 / squared_energy * math.sqrt(energy / residual)


def measure_bias(photometry: Photometry, is_document: bool) -> Bias:
    """In a document only the flat blocks count for the tones."""
    blocks, mask, loss = photometry.prediction.blocks, photometry.color_mask, photometry.pair.loss
    if is_document:
        mask = mask & (cv2.dilate(blocks.contrast, NEIGHBORHOOD) < MAX_FLAT_CONTRAST)
    tones = np.zeros((2, 3))
    if np.count_nonzero(mask) >= MIN_TONE_BLOCKS:
        for row, means in zip(tones, (means[mask] for means in photometry.block_means), strict=True):
            row[:] = means[:, 0].mean(), means[:, 0].std(), math.sqrt(2 * np.square(means[:, 1:]).mean())
    noise_energy = DETAIL_NOISE.get_limit(loss) ** 2
    gain = math.log((blocks.second.mean() + noise_energy) / (blocks.first.mean() + noise_energy)) / 2
    return Bias(measure_outlier_ratio(blocks, loss), gain, tones)


def measure_outlier_ratio(blocks: Blocks, loss: float) -> float:
    """Return the ratio of the worst block's residual to a bound set by the other detailed blocks.

    Those show the error of this pair's own filter and compression, which is below the general tolerance.
    """
    unit = ERROR_FLOOR.get_limit(loss) + ERROR_SLOPE * cv2.dilate(blocks.contrast, NEIGHBORHOOD)
    errors = blocks.peak / unit
    detailed = errors[blocks.contrast > DETAILED_CONTRAST]
    if len(detailed) < MIN_DETAILED_BLOCKS:
        return 0
    percentile = np.partition(detailed, rank := len(detailed) * 19 // 20)[rank]
    return float(errors.max() / max(MIN_ERROR_BOUND, PERCENTILE_FACTOR * percentile))
