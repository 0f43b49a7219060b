"""Classify the measurements of `photometry`: the second image's edits, or None for different images.

Nothing here reads pixels. The limits are empirical: they cover what recompression and resizing do to a copy.
"""

from typing import Literal

from lookalike.matching.photometric_verification import photometry
from lookalike.matching.photometric_verification.overlays import classify_overlay
from lookalike.matching.photometric_verification.photometry import AlignedPair, Photometry, ResidualStatistics
from lookalike.matching.photometric_verification.residuals import Blocks, Tolerance

type Edits = tuple[str, ...]

# Structure. An image below both of the first two limits has nothing that could identify it.
MIN_CONTRAST = 5  # gray levels of detail in the best block
MIN_DEVIATION = 6  # gray levels of standard deviation
MIN_INLIER_FRACTION = 0.55  # of the blocks; no caption covers more than the rest
MAX_CHANGED_DETAIL = 0.5  # a change that covers more of the detail is another subject, not a caption
MIN_EDIT_EVIDENCE = 1500
"""See `measure_evidence`. A fitted map and tone curve turn one small or simple shape into a similar one."""

# Color, in gray levels of block means.
MAX_GRAY_CHROMA = 0.6  # the rounding error of a gray image
MIN_COLOR_CHROMA = Tolerance(1, 0.5)
GRAY_LUMA_SHIFT = Tolerance(2, 1)  # conversions to gray weight the channels differently
LUMA_SHIFT, CHROMA_SHIFT = Tolerance(1, 0.6), Tolerance(1.1, 1.2)
MIN_HUE_CORRELATION = 0.6  # below it the colors are those of two objects, not of a color correction

# Noise in low-contrast blocks. Copies share the sensor's noise; two exposures each have their own.
MIN_GRAIN = Tolerance(0.1, 0.7)  # gray levels from which noise survives compression
MIN_GRAIN_CORRELATION = 0.35
MIN_FINE_GRAIN = Tolerance(0.35, 0.1)  # the same in the finest band, once resampled
MIN_FINE_CORRELATION = 0.2
GRAIN_EXCESS = 2.5  # factor on the allowed excess where only one image has noise, as after denoising
COMPRESSION_NOISE = Tolerance(0.2, 1, 0.8)  # gray levels of RMS residual
NOISE_MARGIN = Tolerance(1.1, 0.25)  # factor on that
MIN_MUTUAL_FRACTION = 0.4  # of the unshared energy in the smoother image; 0.5 for two exposures
INDEPENDENT_NOISE = Tolerance(0.015, 0.4, 2)  # squared gray levels between two exports of one source
TONE_DECORRELATION = 0.05  # fraction of the detail energy that a tone edit with clipping decorrelates

# Biases in brightness, contrast and saturation: gray levels, plus fractions of the two images' sum.
TONE_BIASES = Tolerance(0.6, 0.2), Tolerance(0.1, 0.1), Tolerance(0.08, 0.25)
RELATIVE_TONE_BIASES = 0, 0.004, 0.01
DETAIL_GAIN = Tolerance(0.02, 0.01)  # log ratio of detail at one size
DOWNSCALING_LOSS, DOWNSCALING_GAIN = Tolerance(0.11, 0.01), Tolerance(0.05, 0.01)  # bilinear, and Lanczos
REDUCED_DECODING_GAIN = 0.025  # added to the latter, since a reduced decoding softens the larger image
RETOUCHED_OUTLIER_RATIO = 1.1  # see `measure_outlier_ratio`
DOCUMENT_OUTLIER_RATIO = 1.3  # from which two documents differ in a character


def classify_tones(measured: Photometry) -> Edits | None:
    """Return any of grey, coloured and retoned, or None if the global measurements rule out a copy."""
    colors, loss, (independent, total) = measured.colors, measured.pair.mean_loss, measured.independent_noise
    is_flat = measured.prediction.blocks.contrast.max() < MIN_CONTRAST
    if (
        (is_flat and measured.measure_deviation() < MIN_DEVIATION)
        or measured.inlier_fraction < MIN_INLIER_FRACTION
        or independent > INDEPENDENT_NOISE.get_limit(measured.pair.loss) + TONE_DECORRELATION * total
    ):
        return None
    if min(colors.chromas) < MAX_GRAY_CHROMA and max(colors.chromas) > MIN_COLOR_CHROMA.get_limit(loss):
        edit = "grey" if colors.chromas[1] < colors.chromas[0] else "coloured"
        return (edit, "retoned") if colors.luma_shift > GRAY_LUMA_SHIFT.get_limit(loss) else (edit,)
    if colors.hue_correlation < MIN_HUE_CORRELATION:
        return None
    shifts = (
        colors.luma_shift / LUMA_SHIFT.get_limit(loss),
        colors.chroma_shift / CHROMA_SHIFT.get_limit(loss),
    )
    return ("retoned",) if max(*shifts, colors.local_excess) > 1 else ()


def classify_residual(residual: ResidualStatistics, pair: AlignedPair, retoned: bool) -> Edits | None:
    """Return the predicted image's edit: retouched, captioned, uncaptioned or none."""
    noise = _classify_noise(residual.noise, pair, retoned)
    if noise == "both" or residual.typical_excess > (GRAIN_EXCESS if noise else 1):
        return None
    grain_limit = photometry.LOCAL_CHANGE_FACTOR * residual.typical_excess
    if not residual.lines or (
        noise and residual.max_excess <= min(grain_limit, GRAIN_EXCESS * photometry.MAX_EXCESS)
    ):
        return ("retouched",) if residual.max_excess > 1 or noise else ()
    if residual.changed_detail > MAX_CHANGED_DETAIL:
        return None
    return next(((overlay,) for overlay in map(classify_overlay, residual.lines) if overlay), None)


def _classify_noise(noise: Blocks, pair: AlignedPair, retoned: bool) -> Literal["one", "both"] | None:
    """Return how many of the images have noise of their own beyond that of compression, or None."""
    lesser_energy = min(noise.first, noise.second)
    grain, geometric_mean = lesser_energy**0.5, (noise.first * noise.second) ** 0.5
    if grain > MIN_GRAIN.get_limit(pair.loss) and noise.covariance < MIN_GRAIN_CORRELATION * geometric_mean:
        return "both"
    relative_error = photometry.RESAMPLING_SLOPE * pair.resampling + photometry.RETONED_SLOPE / 2 * retoned
    explained = COMPRESSION_NOISE.get_limit(pair.loss) + relative_error * grain
    if noise.mean_square**0.5 < NOISE_MARGIN.get_limit(pair.loss) * explained:
        return None
    unshared_energy = noise.first + noise.second - 2 * noise.covariance
    mutual = lesser_energy - noise.covariance > MIN_MUTUAL_FRACTION * unshared_energy
    return "both" if mutual and not retoned else "one"


def is_independent_grain(grain: float, correlation: float, loss: float) -> bool:
    """Return whether a result of `measure_grain` shows two exposures, each with its own sensor noise."""
    return grain > MIN_FINE_GRAIN.get_limit(loss) and correlation < MIN_FINE_CORRELATION


def classify_bias(bias: photometry.Bias, pair: AlignedPair, is_document: bool) -> Edits | None:
    """Return a faint edit: retoned, retouched or none. In a document an outlier is another character."""
    if is_document and bias.outlier_ratio > DOCUMENT_OUTLIER_RATIO:
        return None
    for (a, b), tolerance, fraction in zip(bias.tones.T, TONE_BIASES, RELATIVE_TONE_BIASES, strict=True):
        if abs(a - b) > tolerance.get_limit(pair.mean_loss) + fraction * (a + b):
            return ("retoned",)
    refocused = abs(bias.detail_gain) > DETAIL_GAIN.get_limit(pair.loss)
    if pair.downscaled:
        gain = bias.detail_gain * pair.downscaled
        max_gain = DOWNSCALING_GAIN.get_limit(pair.loss) + REDUCED_DECODING_GAIN * (pair.resampling > 1)
        refocused = not (is_document or -DOWNSCALING_LOSS.get_limit(pair.loss) < gain < max_gain)
    return ("retouched",) if refocused or bias.outlier_ratio > RETOUCHED_OUTLIER_RATIO else ()
