"""The extractor of fingerprints: a tiny thumbnail of an image inside any plain border, to screen copies."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from lookalike.features.extractor import Extractor
from lookalike.images.picture import Picture

THUMBNAIL_SIDE = 24
DECODE_SIZE = 192  # long side in pixels
BORDER_TOLERANCE = 14  # gray levels by which a border's pixels may differ
MAX_FILL_RANGE = 6  # gray levels within the plain fill that a shift, shear or rotation leaves
MIN_INNER_SIDE = 8  # pixels

FINGERPRINT_DTYPE = np.dtype(
    [
        ("thumbnail", "u1", (THUMBNAIL_SIDE, THUMBNAIL_SIDE)),  # the content of "box" in gray, as a square
        ("box", "<f4", 4),  # left, top, right and bottom inside any uniform border, as fractions
        ("image_size", "<f4", 2),  # width and height
        ("reserved", "<u2"),
        ("lacks_fill", "<u2"),  # 1 if no edge is plain near a corner; 0 if one is, or if that is unknown
        ("chroma", "<f4"),  # the mean range of red, green and blue
    ]
)
"""The end of a stored fingerprint. Those of index format 1 have more bytes before it."""


@dataclass(frozen=True)
class Fingerprint(Extractor):
    """The bytes of one `FINGERPRINT_DTYPE`."""

    name: ClassVar[str] = "fingerprint"
    milliseconds_per_image: ClassVar[float] = 0.2

    def describe(self, picture: Picture) -> np.ndarray:
        pixels = picture.pixels(DECODE_SIZE)
        gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        (height, width), (left, top, right, bottom) = gray.shape, _find_inner_box(gray)
        inner = gray[top:bottom, left:right]
        thumbnail = cv2.resize(inner, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
        box = left / width, top / height, right / width, bottom / height
        chroma = np.ptp(pixels[::4, ::4].transpose(2, 0, 1).copy(), axis=0).mean()
        record = thumbnail, box, (picture.facts.width, picture.facts.height), 0, not _has_fill(gray), chroma
        return np.array([record], FINGERPRINT_DTYPE).view(np.uint8)

    def pack(self, descriptor: np.ndarray) -> bytes:
        return descriptor.tobytes()

    def unpack(self, stored: bytes) -> np.ndarray:
        return np.frombuffer(stored[-FINGERPRINT_DTYPE.itemsize :], np.uint8)


def view_as_records(rows: np.ndarray) -> np.ndarray:
    """Return stored fingerprints, one in each of `rows`, as an array of records."""
    return np.ascontiguousarray(rows[..., -FINGERPRINT_DTYPE.itemsize :]).view(FINGERPRINT_DTYPE).reshape(-1)


def _has_fill(gray: np.ndarray) -> bool:
    edges = (edge.tobytes() for edge in (gray[0], gray[-1], gray[:, 0], gray[:, -1]))
    quarters = (each[: len(each) // 4 + 1] for edge in edges for each in (edge, edge[::-1]))
    return any(max(quarter) - min(quarter) <= MAX_FILL_RANGE for quarter in quarters)


def _find_inner_box(gray: np.ndarray) -> tuple[int, int, int, int]:
    top, bottom = _find_inner_rows(gray)
    left, right = _find_inner_rows(gray[top:bottom].T)
    first, last = _find_inner_rows(gray[top:bottom, left:right])
    return left, top + first, right, top + last


def _find_inner_rows(gray: np.ndarray) -> tuple[int, int]:
    """Return the range of rows between two bands of one level. A single band, such as sky, is content."""
    row_count, level = len(gray), int(gray[0, gray.shape[1] // 2])
    outer = gray[0].tobytes() + gray[-1].tobytes()
    if all(abs(value - level) <= BORDER_TOLERANCE for value in outer):  # most images fail at once
        has_content = (gray.min(axis=1) < level - BORDER_TOLERANCE) | (
            gray.max(axis=1) > level + BORDER_TOLERANCE
        )
        rows = np.flatnonzero(has_content).tolist()
        if rows and rows[-1] - rows[0] >= MIN_INNER_SIDE - 1:
            return rows[0] + 1, rows[-1]  # the outermost rows are blended with the border
    return 0, row_count
