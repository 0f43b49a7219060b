"""JPEG's representation: 64 DCT coefficients per 8 × 8 block, each a multiple of its quantization step."""

from typing import NamedTuple, cast

import cv2
import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from lookalike.images.decoders.file_structure import iter_segments
from lookalike.images.decoders.plugins import open_plugin

LOSSLESS_STEPS = np.zeros(64, np.float32)
MIN_MEASURABLE_STEP = 3  # a finer quantization step is lost in the rounding of decoded samples
MIN_RECOVERABLE_STEP = 12  # that rounding moves a coefficient by up to 4, which a wider step undoes
MIN_SPREAD_COUNT = 100  # coefficients for a median that is accurate to about a tenth
_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
_COSINES = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8).astype(np.float32) / 2
_COSINES[0] /= np.sqrt(2)
_BASIS = np.kron(_COSINES, _COSINES)
# libjpeg upsamples chroma with a triangle filter, so the means of pairs are the stored samples convolved
# with (1, 6, 1) / 8. This kernel is its inverse.
_INVERSE_TRIANGLE = (np.sqrt(2) * (np.sqrt(8) - 3) ** np.abs(np.arange(-5, 6))).astype(np.float32)


class Plane(NamedTuple):
    """One channel as stored, its quantization table, and its horizontal and vertical subsampling factors."""

    samples: np.ndarray
    quantization_table: np.ndarray
    subsampling: tuple[int, int] = (1, 1)

    @property
    def size(self) -> tuple[int, int]:
        return self.samples.shape[1], len(self.samples)


def open_jpeg(data: bytes) -> JpegImageFile:
    """Open a JPEG file under our pixel limit, which is higher than Pillow's."""
    return cast(JpegImageFile, open_plugin("JPEG", data))


def decode_luma(data: bytes, rows: int | None = None) -> Plane:
    """Decode the luma of the JPEG `data`, or its top `rows`: a lower declared height ends decoding early."""
    if rows:
        start = next(start for marker, start, _ in iter_segments(data) if marker in _FRAME_MARKERS)
        data = data[: start + 1] + rows.to_bytes(2) + data[start + 3 :]
    image = open_jpeg(data)
    image.draft("L", None)
    return Plane(np.asarray(image.convert("L")), get_quantization_tables(image)[0])


def decode_planes(data: bytes) -> list[Plane]:
    """Decode Y, Cb and Cr at their stored resolutions, or Y alone for a grayscale image."""
    image = open_jpeg(data)
    image.draft("YCbCr", None)
    planes = []
    for channel in range(len(image.getbands())):
        x_factor, y_factor = (image.layer[0][axis] // image.layer[channel][axis] for axis in (1, 2))
        samples = subsample_plane(np.asarray(image.getchannel(channel)), factors := (x_factor, y_factor))
        if 2 in factors:
            x_kernel, y_kernel = (_INVERSE_TRIANGLE if f == 2 else np.ones(1, np.float32) for f in factors)
            samples = cv2.sepFilter2D(samples, -1, x_kernel, y_kernel, borderType=cv2.BORDER_REFLECT)
        planes.append(Plane(samples, get_quantization_tables(image)[channel], factors))
    return planes


def get_quantization_tables(image: JpegImageFile) -> list[np.ndarray]:
    return [np.array(image.quantization[layer[3]], np.float32) for layer in image.layer]


def subsample_plane(samples: np.ndarray, factors: tuple[int, int]) -> np.ndarray:
    """Average `samples` over cells whose width and height are `factors`."""
    if factors == (1, 1):
        return samples
    width, height = samples.shape[1] // factors[0], len(samples) // factors[1]
    total = np.zeros((height, width), np.float32)
    for x, y in np.ndindex(factors):
        total += samples[y :: factors[1], x :: factors[0]][:height, :width]
    total /= factors[0] * factors[1]
    return total


def split_blocks(samples: np.ndarray) -> np.ndarray:
    """Return a view of the complete blocks, with shape (rows, columns, 8, 8)."""
    rows, columns = samples.shape[0] // 8, samples.shape[1] // 8
    return samples[: rows * 8, : columns * 8].reshape(rows, 8, columns, 8).swapaxes(1, 2)


def compute_block_dct(pixel_blocks: np.ndarray) -> np.ndarray:
    """Return the orthonormal DCT-II of each block, as rows of 64."""
    return pixel_blocks.reshape(-1, 64) @ _BASIS.T


def compute_dct_errors(predicted: np.ndarray, target: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return the DCT coefficients of `target` minus those of `predicted`, with one row per block.

    Where decoding clipped `target` at 0 or 255, it takes the values that compressing `predicted` would give.
    """
    samples = split_blocks(target).reshape(-1, 64).astype(np.float32)
    prediction = compute_block_dct(split_blocks(predicted) - 128)
    actual = compute_block_dct(samples - 128)
    if steps.any():
        actual = np.where(steps > MIN_RECOVERABLE_STEP, np.rint(actual / steps) * steps, actual)
        rows = np.flatnonzero(count_clipped_samples(samples))
        decoded, recompressed = samples[rows], (np.rint(prediction[rows] / steps) * steps) @ _BASIS + 128
        is_clipped = ((decoded <= 0) & (recompressed < 0)) | ((decoded >= 255) & (recompressed > 255))
        actual[rows] = compute_block_dct(np.where(is_clipped, recompressed, decoded) - 128)
    return actual - prediction


def count_clipped_samples(pixel_blocks: np.ndarray) -> np.ndarray:
    """Count the samples at 0 or 255 in each block."""
    return np.count_nonzero(((pixel_blocks <= 0) | (pixel_blocks >= 255)).reshape(-1, 64), axis=1)


def compute_excess_error(errors: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return the part of `errors` that quantization with `steps` cannot explain."""
    return errors - np.clip(errors, -steps / 2, steps / 2)


def measure_spread(errors: np.ndarray, pixel_blocks: np.ndarray, steps: np.ndarray) -> float:
    """Return the median of `errors` in quarter steps: 1 if they are uniform within the steps, 0 if absent.

    Only the nonzero AC coefficients of the unclipped `pixel_blocks` count. If there are too few, return NaN.
    """
    is_informative = (np.abs(compute_block_dct(pixel_blocks)) > steps / 2) & (steps >= MIN_MEASURABLE_STEP)
    is_informative[count_clipped_samples(pixel_blocks) > 0] = is_informative[:, 0] = False
    relative_errors = (np.abs(errors) / np.maximum(steps, 1))[is_informative]
    return 4 * float(np.median(relative_errors)) if len(relative_errors) > MIN_SPREAD_COUNT else np.nan
