"""The residual of predicting one aligned image from the other by a tone curve and a sharpness."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from lookalike.jit import kernel
from lookalike.matching.photometric_verification.fitting import solve_ridge

BLOCK_SIZE = 8  # pixels, as in JPEG
FIT_SAMPLE_COUNT = 1500  # pixels, ample for five coefficients
MAX_SHADING = 30  # gray levels; a larger residual is a local change, which must not spread to its neighbors
FIT_TOLERANCES = (40.0, 8.0, 4.0)  # gray levels at which a pixel's weight falls, in each round of the fit
NEIGHBORHOOD = np.ones((3, 3), np.uint8)
_SMOOTHING_KERNEL = cv2.getGaussianKernel(5, 1.0, cv2.CV_32F)
_DETAIL_KERNEL = cv2.getGaussianKernel(7, 1.5, cv2.CV_32F)


class Tolerance(NamedTuple):
    """An empirical limit on what compression does to a copy: `base + factor * loss ** exponent`."""

    base: float
    factor: float
    exponent: float = 1

    def get_limit(self, loss: float) -> float:
        return float(self.base + self.factor * loss**self.exponent)


class Bands(NamedTuple):
    """A gray image low-pass filtered to remove pixel noise, and the high-pass component of that."""

    smooth: np.ndarray
    detail: np.ndarray


class Blocks(NamedTuple):
    """Statistics for each block. All are 0 outside the overlap."""

    pixel_count: np.ndarray
    peak: np.ndarray  # of the residual
    mean_square: np.ndarray  # of the residual
    contrast: np.ndarray  # the peak of the detail, in whichever image has less
    first: np.ndarray  # the mean square of each image's detail
    second: np.ndarray
    covariance: np.ndarray  # the mean product of their details


@dataclass(frozen=True)
class Prediction:
    """The fit of `target` from `source`, over the pixels where `mask` is 1."""

    source: Bands
    target: Bands
    mask: np.ndarray
    residual: np.ndarray  # the target minus its prediction
    sharpness: float  # the relative change in detail: 0 for none, -1 if the target has no detail

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(*_measure_blocks(self.residual, self.source.detail, self.target.detail, self.mask))

    def remove_shading(self) -> Prediction:
        """Subtract the local mean of the residual, where one tone curve cannot follow a change of color."""
        shading = cv2.blur(np.clip(self.residual, -MAX_SHADING, MAX_SHADING), (7, 7))
        return replace(self, residual=self.residual - shading)


def split_bands(gray: np.ndarray) -> Bands:
    smooth = cv2.sepFilter2D(gray, cv2.CV_32F, _SMOOTHING_KERNEL, _SMOOTHING_KERNEL)
    return Bands(smooth, smooth - cv2.sepFilter2D(smooth, -1, _DETAIL_KERNEL, _DETAIL_KERNEL))


def predict_image(source: Bands, target: Bands, mask: np.ndarray) -> Prediction:
    return Prediction(source, target, mask, *_fit_residual(*source, target.smooth, mask))


@kernel(fastmath=True)
def _fit_residual(
    smooth: np.ndarray, detail: np.ndarray, target: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, float]:
    """Reweighted least squares for a cubic curve and a multiple of the detail, on a sample of the pixels."""
    height, width = smooth.shape
    stride = max(int(np.sqrt(smooth.size / FIT_SAMPLE_COUNT)), 1)
    terms, count = np.empty((6, (height // stride + 1) * (width // stride + 1))), 0
    for y in range(0, height, stride):
        for x in range(y * 7 // stride % stride, width, stride):
            t = smooth[y, x] / 128 - 1
            terms[0, count], terms[1, count], terms[2, count], terms[3, count] = 1, t, t * t, t * t * t
            terms[4, count], terms[5, count] = detail[y, x] / 16, target[y, x] - smooth[y, x]
            count += mask[y, x] != 0
    weights, p = np.empty(count), np.zeros(5)
    for tolerance in FIT_TOLERANCES:
        c0, c1, c2, c3, c4 = p[0], p[1], p[2], p[3], p[4]
        for n in range(count):
            t = terms[1, n]
            difference = terms[5, n] - (c0 + t * (c1 + t * (c2 + t * c3)) + c4 * terms[4, n])
            weights[n] = 1 / (1 + (difference / tolerance) ** 2) ** 2
        p = solve_ridge(terms, weights, np.array([0.02, 0.02, 0.02, 0.02, 0.5]))
    residual = np.empty_like(smooth)
    p0, p1, p2, p3 = np.float32(p[0]), np.float32(p[1]), np.float32(p[2]), np.float32(p[3])
    sharpness, one, step, white = np.float32(p[4] / 16), np.float32(1), np.float32(1 / 128), np.float32(255)
    for y in range(height):
        for x in range(width):
            s = smooth[y, x] * step - one
            prediction = smooth[y, x] + p0 + s * (p1 + s * (p2 + s * p3)) + sharpness * detail[y, x]
            residual[y, x] = (target[y, x] - min(max(prediction, one - one), white)) * np.float32(mask[y, x])
    return residual, float(sharpness)


@kernel(fastmath=True)
def _measure_blocks(
    residual: np.ndarray, first: np.ndarray, second: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """Accumulate down the columns of each row of blocks, which vectorizes, and then across each block."""
    height, width = residual.shape
    out = np.zeros((7, -(-height // BLOCK_SIZE), -(-width // BLOCK_SIZE)), np.float32)
    for i in range(out.shape[1]):
        columns = np.zeros((8, out.shape[2] * BLOCK_SIZE), np.float32)
        for y in range(i * BLOCK_SIZE, min((i + 1) * BLOCK_SIZE, height)):
            for x in range(width):
                r = residual[y, x] * np.float32(mask[y, x])
                columns[0, x] += np.float32(mask[y, x])
                columns[1, x] += r * r
                columns[5, x] = max(columns[5, x], abs(r))
            for x in range(width):
                a, b = first[y, x] * np.float32(mask[y, x]), second[y, x] * np.float32(mask[y, x])
                columns[2, x] += a * a
                columns[3, x] += b * b
                columns[4, x] += a * b
                columns[6, x], columns[7, x] = max(columns[6, x], abs(a)), max(columns[7, x], abs(b))
        for j in range(out.shape[2]):
            n = e = saa = sbb = sab = top = top_a = top_b = np.float32(0)
            for k in range(BLOCK_SIZE):
                c = columns[:, np.uint64(j * BLOCK_SIZE + k)]
                n, e, saa, sbb, sab = n + c[0], e + c[1], saa + c[2], sbb + c[3], sab + c[4]
                top, top_a, top_b = max(top, c[5]), max(top_a, c[6]), max(top_b, c[7])
            if n:
                out[0, i, j], out[1, i, j], out[2, i, j], out[3, i, j] = n, top, e / n, min(top_a, top_b)
                out[4, i, j], out[5, i, j], out[6, i, j] = saa / n, sbb / n, sab / n
    return out
