"""Measure the geometry of an alignment, and classify it as rotation, mirroring, cropping or a border."""

import cmath
import math
from typing import Literal, NamedTuple

import cv2
import numpy as np

from lookalike.matching.alignment import Alignment, compute_corners, invert_alignment

# Tolerances of a plain resize. Each adds to the error of rounding the image sizes to whole pixels.
MAX_SHEAR = 0.004  # radians; slightly more means that the camera moved
MAX_STRETCH = 0.002  # log of the ratio of vertical to horizontal scale
MAX_TILT = 0.001  # quarter turns
MIN_EDITED_SHEAR = 0.02  # radians from which a shear is deliberate
MIN_CORNER_TILT = 0.003  # radians from which a rotation leaves empty corners
MAX_BORDER_DEVIATION = 2  # gray levels; the standard deviation that compression leaves in a plain border

type Size = tuple[int, int]
type Margin = Literal["sliver", "plain", "content"] | None
"""What an image shows outside the other's frame. A sliver is too narrow to tell whether it is plain."""


class Geometry(NamedTuple):
    """How the second image lies in the first."""

    mirrored: bool
    quarter_turns: float
    shear: float  # radians
    stretch: float  # log of the ratio of vertical to horizontal scale
    rounding_error: float  # relative error of a scale that is derived from whole-pixel sizes
    tilt: float  # about the radians from the nearest quarter turn


def snap_alignment(alignment: Alignment, shape: tuple[int, ...], tolerance: float) -> Alignment | None:
    """Return the exact quarter turn or mirror within `tolerance` pixels of `alignment`, if there is one.

    `shape` is that of the first image's array.
    """
    a, b, c, d, e, f = (float(round(value)) + 0.0 for value in alignment)
    exact = a, b, c, d, e, f
    if sorted(compute_corners(exact)) != [(0, 0), (0, 1), (1, 0), (1, 1)]:
        return None
    pairs = zip(compute_corners(alignment), compute_corners(exact), strict=True)
    error = max(max(abs(x - u) * shape[1], abs(y - v) * shape[0]) for (x, y), (u, v) in pairs)
    return exact if error <= tolerance else None


def measure_geometry(alignment: Alignment, first: Size, second: Size) -> Geometry:
    """Decompose `alignment`, given the full sizes of the two images."""
    a, b, _, d, e, _ = alignment
    x_axis = complex(a * first[0], d * first[1]) / second[0]
    ratio = complex(b * first[0], e * first[1]) / second[1] / x_axis
    return Geometry(
        mirrored=ratio.imag < 0,
        quarter_turns=cmath.phase(x_axis) / (math.pi / 2),
        shear=abs(ratio.real / abs(ratio)),
        stretch=abs(math.log(abs(ratio))),
        rounding_error=1.1 * (1 / min(first) + 1 / min(second)),
        tilt=abs(a * b),
    )


def measure_margin(gray: np.ndarray, alignment: Alignment) -> Margin:
    """Return what `gray` shows outside the frame that `alignment` maps into it."""
    height, width = gray.shape
    if all(0 <= x <= 1 and 0 <= y <= 1 for x, y in compute_corners(invert_alignment(alignment))):
        return None
    polygon = np.rint((np.array(compute_corners(alignment)) * (width, height) - 0.5) * 16).astype(np.int32)
    outside = np.full(gray.shape, 255, np.uint8)
    cv2.fillConvexPoly(outside, polygon, (0,), shift=4)
    has_sliver = cv2.countNonZero(outside) > min(height, width) // 2
    cv2.polylines(outside, [polygon], True, (0,), 2 * (2 + max(height, width) // 300), shift=4)
    if cv2.meanStdDev(gray, mask=outside)[1][0, 0] >= MAX_BORDER_DEVIATION:
        return "content"
    if cv2.countNonZero(outside) > min(height, width) // 8:  # a few pixels are uniform in any image
        return "plain"
    return "sliver" if has_sliver else None


def classify_geometry(geometry: Geometry, margins: tuple[Margin, Margin] | None) -> list[str] | None:
    """Return the geometric edits, or None for different views. `margins` is None for equal frames."""
    mirrored, quarter_turns, shear, stretch, rounding_error, tilt = geometry
    is_sheared = shear > MAX_SHEAR + rounding_error
    if is_sheared and shear < MIN_EDITED_SHEAR:
        return None
    edits = ["mirrored"] if mirrored else []
    if round(quarter_turns) % (2 if mirrored else 4):
        edits.append("turned")
    if is_sheared:
        edits.append("sheared")
    elif abs(quarter_turns - round(quarter_turns)) > MAX_TILT + rounding_error / 3:
        edits.append("straightened")
    if stretch > MAX_STRETCH + rounding_error + shear**2:
        edits.append("stretched")
    if margins is None:
        return edits
    removed, added = margins
    if removed and removed == added:  # each shows something that the other does not, as two exposures do
        return None
    frame_edits = ["shifted"] if not edits and {removed, added} == {"content", "plain"} else []
    if removed and not (removed == "sliver" and added):
        frame_edits.append("trimmed" if removed == "plain" else "cropped")
    has_empty_corners = added == "plain" and tilt > MIN_CORNER_TILT and not is_sheared
    if added and not (added == "sliver" and removed) and not has_empty_corners:
        frame_edits.append("bordered" if added == "plain" else "extended")
    return edits + (frame_edits or ["reframed"])
