"""Local features, and the layout in which a descriptor holds them.

A keypoint is an extremum of the Hessian determinant with a 64-bit code of its gradient histograms. Codes
are compared by Hamming distance, and `code ^ MIRROR_MASK` is the code of the mirrored keypoint.
"""

from typing import NamedTuple

import numpy as np

from lookalike.jit import kernel, make_read_only_view

POSITION_STEPS = 16  # per pixel of the working image
SCALE_STEPS = 16  # per octave
ANGLE_STEPS = 256  # per turn
WORD_BITS, SIGNATURE_BITS = 16, 32  # a code's top bits are its word; the next are its Hamming embedding
MARGIN_STEPS = 64  # per standard deviation of a projection
MIRROR_MASK = np.uint64(0x5555_5555_5555_5555)

KEYPOINT_DTYPE = np.dtype(
    [
        ("code", "<u8"),
        ("x", "<u2"),  # from the left edge of the upright working image
        ("y", "<u2"),  # from its top edge
        ("scale", "u1"),  # log2 of sigma in pixels
        ("angle", "u1"),  # of the dominant gradient, from the x axis toward the y axis
    ]
)
_HEADER_BYTES = 6  # width, height and keypoint count, as uint16


class KeypointSet(NamedTuple):
    """The parsed descriptor of one image. Its arrays are read-only."""

    width: int  # of the working image, in pixels
    height: int
    points: np.ndarray  # of `KEYPOINT_DTYPE`, strongest first
    margins: np.ndarray | None = None  # a query's: how far each bit of each word is from flipping, as uint8


def serialize_keypoints(keypoints: KeypointSet) -> np.ndarray:
    """Return the descriptor of `keypoints`, as a uint8 array."""
    header = np.array([keypoints.width, keypoints.height, len(keypoints.points)], "<u2")
    parts = [header, keypoints.points] + ([] if keypoints.margins is None else [keypoints.margins])
    return np.frombuffer(b"".join(part.tobytes() for part in parts), np.uint8)


def parse_keypoints(descriptor: np.ndarray) -> KeypointSet:
    """Invert `serialize_keypoints`, without a copy."""
    data = make_read_only_view(descriptor)
    width, height, count = data[:_HEADER_BYTES].view("<u2").tolist()
    end = _HEADER_BYTES + count * KEYPOINT_DTYPE.itemsize
    margins = data[end:].reshape(count, WORD_BITS) if len(data) > end else None
    return KeypointSet(width, height, data[_HEADER_BYTES:end].view(KEYPOINT_DTYPE), margins)


def get_positions(points: np.ndarray) -> np.ndarray:
    """Return x + iy, in pixels."""
    return (points["x"] + 1j * points["y"]) / POSITION_STEPS


def get_relative_positions(keypoints: KeypointSet) -> np.ndarray:
    """Return a row of x and one of y, in fractions of the image's width and height."""
    positions = get_positions(keypoints.points)
    return np.array([positions.real / keypoints.width, positions.imag / keypoints.height])


def get_sigmas(points: np.ndarray) -> np.ndarray:
    """Return the scales, in pixels."""
    return np.exp2(points["scale"] / SCALE_STEPS)


@kernel(inline="always")
def compute_hamming_distance(first: np.uint64, second: np.uint64) -> np.int64:
    """LLVM compiles this sum of bits to one instruction."""
    x = first ^ second
    x -= (x >> np.uint64(1)) & np.uint64(0x5555555555555555)
    x = (x & np.uint64(0x3333333333333333)) + ((x >> np.uint64(2)) & np.uint64(0x3333333333333333))
    x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((x * np.uint64(0x0101010101010101)) >> np.uint64(56))
