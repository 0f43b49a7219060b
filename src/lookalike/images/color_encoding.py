"""Color spaces that a file states by primaries and a transfer function instead of an ICC profile."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

type Chromaticities = tuple[float, ...]
"""CIE 1931 x and y of white, red, green and blue: eight values."""

type Transfer = Literal["srgb", "pq", "hlg"] | float
"""A named transfer function, or the exponent that converts a sample to linear light."""

_D65 = (0.3127, 0.3290)
BT709 = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)

# The code points of ITU-T H.273 that differ from sRGB. BT.709's transfer function counts as sRGB's.
_PRIMARIES = {
    4: (0.310, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),  # NTSC of 1953
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),  # BT.601, 625 lines
    6: (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),  # BT.601, 525 lines
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),  # DCI-P3
    12: (*_D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),  # Display P3
}
_TRANSFERS: dict[int, Transfer] = {4: 2.2, 5: 2.8, 8: 1.0, 16: "pq", 17: 2.6, 18: "hlg"}

_REFERENCE_WHITE_NITS = 203  # the HDR luminance that becomes sRGB white (ITU-R BT.2408)
_HLG_PEAK_NITS, _HLG_SYSTEM_GAMMA = 1000, 1.2  # the reference display of ITU-R BT.2100
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_STRIP_PIXELS = 100_000  # converted at once, which bounds the memory of the float intermediates


class ColorEncoding(NamedTuple):
    chromaticities: Chromaticities
    transfer: Transfer
    is_full_range: bool = True


ADOBE_RGB = ColorEncoding((*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), 563 / 256)
LINEAR_SRGB = ColorEncoding(BT709, 1.0)


def create_encoding(
    chromaticities: Chromaticities, transfer: Transfer, is_full_range: bool = True
) -> ColorEncoding | None:
    """Return None if the parameters describe sRGB, as writers round it, or no valid color space."""
    if len(chromaticities) != 8 or not _is_white_in_gamut(chromaticities):
        chromaticities = BT709
    is_srgb_transfer = transfer == "srgb" or (isinstance(transfer, float) and abs(transfer - 2.2) < 0.05)
    if is_srgb_transfer and is_full_range and np.allclose(chromaticities, BT709, atol=0.005):
        return None
    return ColorEncoding(chromaticities, transfer, is_full_range)


def parse_cicp(primaries: int, transfer: int, is_full_range: bool = True) -> ColorEncoding | None:
    """Convert H.273 code points, as in `nclx` and `cICP`. Unspecified and unknown ones count as sRGB."""
    return create_encoding(_PRIMARIES.get(primaries, BT709), _TRANSFERS.get(transfer, "srgb"), is_full_range)


def parse_icc_cicp(profile: bytes) -> ColorEncoding | None:
    """Return the HDR or linear encoding in the `cicp` tag of an ICC profile, whose curves clip at white."""
    offset = profile.find(b"cicp\0\0\0\0", 128)
    codes = profile[offset + 8 : offset + 12]
    if offset < 0 or len(codes) < 4 or _TRANSFERS.get(codes[1]) not in (1.0, "pq", "hlg"):
        return None
    return parse_cicp(codes[0], codes[1])


def convert_encoding(samples: np.ndarray, encoding: ColorEncoding) -> np.ndarray:
    """Convert height × width × 3 `samples` (uint8, uint16, or floats with white at 1) to 8-bit sRGB.

    A pixel brighter than reference white is scaled down to it, which keeps its hue. Darker pixels are not
    tone-mapped, so the result does not depend on the rest of the image.
    """
    to_xyz = _compute_xyz_matrix(encoding.chromaticities)
    cone_gains = _BRADFORD @ _compute_xyz_matrix(BT709).sum(axis=1) / (_BRADFORD @ to_xyz.sum(axis=1))
    adaptation = np.linalg.solve(_BRADFORD, cone_gains[:, None] * _BRADFORD)
    matrix = np.linalg.solve(_compute_xyz_matrix(BT709), adaptation @ to_xyz).T.astype(np.float32)
    result = np.empty(samples.shape, np.uint8)
    row_count = max(1, _STRIP_PIXELS // samples.shape[1])
    for top in range(0, len(samples), row_count):
        strip = samples[top : top + row_count]
        if strip.dtype.kind == "f":
            light = _linearize_signal(np.nan_to_num(strip.astype(np.float32), posinf=1), encoding)
        else:
            light = _build_linearization_table(encoding, np.iinfo(strip.dtype).max)[strip]
        if encoding.transfer == "hlg":  # scene light to display light
            luminance = light @ to_xyz[1].clip(0).astype(np.float32)
            light *= luminance[..., None] ** (_HLG_SYSTEM_GAMMA - 1) * _HLG_PEAK_NITS / _REFERENCE_WHITE_NITS
        light = (light @ matrix).clip(0)
        light *= 65535 / np.maximum(np.maximum(light[..., :1], light[..., 1:2]), light[..., 2:].clip(1))
        result[top : top + row_count] = _build_srgb_table()[np.rint(light).astype(np.uint16)]
    return result


def _expand_to_xyz(chromaticities: Chromaticities) -> np.ndarray:
    """Return white, red, green and blue as the columns x, y, z."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    return np.stack([x, y, 1 - x - y])


def _is_white_in_gamut(chromaticities: Chromaticities) -> bool:
    points = _expand_to_xyz(chromaticities)
    if points[1, 0] <= 0 or abs(np.linalg.det(points[:, 1:])) < 1e-6:
        return False
    return bool((np.linalg.solve(points[:, 1:], points[:, 0]) > 0).all())


def _compute_xyz_matrix(chromaticities: Chromaticities) -> np.ndarray:
    """Return the matrix from linear RGB to CIE XYZ, in which white has Y = 1."""
    points = _expand_to_xyz(chromaticities)
    return points[:, 1:] * np.linalg.solve(points[:, 1:], points[:, 0] / points[1, 0])


def _linearize_signal(signal: np.ndarray, encoding: ColorEncoding) -> np.ndarray:
    """Return linear light with reference white at 1; for HLG, scene light with its peak at 1."""
    if not encoding.is_full_range:
        signal = (signal * 255 - 16) / 219
    signal = signal.clip(0, None if encoding.transfer == 1.0 else 1)
    match encoding.transfer:
        case "srgb":
            return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
        case "pq":  # BT.2100, table 4
            root = signal ** (32 / 2523)
            ratio = (root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)
            return ratio ** (8192 / 1305) * (10000 / _REFERENCE_WHITE_NITS)
        case "hlg":  # BT.2100, table 5
            upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
            return np.where(signal <= 0.5, signal**2 / 3, upper)
        case exponent:
            return signal**exponent


@lru_cache(maxsize=8)
def _build_linearization_table(encoding: ColorEncoding, max_sample: int) -> np.ndarray:
    return _linearize_signal(np.linspace(0, 1, max_sample + 1), encoding).astype(np.float32)


@lru_cache(maxsize=1)
def _build_srgb_table() -> np.ndarray:
    """Return the 8-bit sRGB value of each 16-bit level of linear light."""
    light = np.linspace(0, 1, 65536)
    signal = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(signal * 255).astype(np.uint8)
