"""Shortlist the library's versions of source images by tiny gray thumbnails."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from lookalike.images.geometry import apply_orientation
from lookalike.images.metadata import Tags
from lookalike.importing.headers import JPEG_SIGNATURE, find_exif, read_head

GRID_SIDE = 8  # cells
MAX_DISTANCE = 8.0  # RMS gray levels between the grids of two versions of a picture
MAX_CANDIDATES = 3  # per source image
BLOCK_SIZE = 64  # source images compared at once
_THUMBNAIL_OFFSET, _THUMBNAIL_LENGTH = 513, 514  # EXIF tags


def reduce_to_grids(thumbnails: np.ndarray) -> np.ndarray:
    """Return a row of cell means for each square gray thumbnail, whose side is a multiple of `GRID_SIDE`."""
    cell_side = thumbnails.shape[1] // GRID_SIDE
    cells = thumbnails.reshape(-1, GRID_SIDE, cell_side, GRID_SIDE, cell_side)
    return cells.mean(axis=(2, 4), dtype=np.float32).reshape(-1, GRID_SIDE**2)


def read_embedded_grid(path: str) -> np.ndarray | None:
    """Return the grid of a JPEG's EXIF thumbnail, or None if it has no usable one.

    It matches no fingerprint if it is stale, or has a border that fingerprints trim. The file is then taken
    for new and copied, which is safe.
    """
    try:
        if not (head := read_head(path)).startswith(JPEG_SIGNATURE):
            return None
        tags = Tags(exif := find_exif(head))
        directory = [*tags.iter_directories()][1]
        start, length = (tags.get_integer(tag, directory) for tag in (_THUMBNAIL_OFFSET, _THUMBNAIL_LENGTH))
        with open(path, "rb") as file:
            full_width, full_height = Image.open(file, formats=["JPEG"]).size
        image = Image.open(io.BytesIO(exif[start : start + length]), formats=["JPEG"])
        image.draft("L", (8 * GRID_SIDE, 8 * GRID_SIDE))
        scale = min(image.width / full_width, image.height / full_height)  # Cameras pad it with black bars.
        x, y = max(image.width - full_width * scale, 0) / 2, max(image.height - full_height * scale, 0) / 2
        box = x, y, image.width - x, image.height - y
        gray = np.asarray(image.convert("L").resize((4 * GRID_SIDE,) * 2, Image.Resampling.BOX, box))
    except Exception:  # Pillow raises errors of every type on invalid input.
        return None
    return reduce_to_grids(apply_orientation(gray[..., None], tags.get_orientation())[None, ..., 0]).ravel()


class GridIndex:
    """The library's grids, sorted by brightness, so that a search scans only a narrow range of them."""

    def __init__(self, grids: Sequence[np.ndarray], capture_times: Sequence[str | None]) -> None:
        rows = np.array(grids, np.float32).reshape(-1, GRID_SIDE**2)
        self._order = np.argsort(rows.mean(axis=1), kind="stable")
        self._rows, self._times = rows[self._order], _encode_times(capture_times)[self._order]
        self._means, self._norms = self._rows.mean(axis=1), np.square(self._rows).sum(axis=1)

    def find_candidates(
        self, grids: Sequence[np.ndarray], capture_times: Sequence[str | None]
    ) -> list[list[int]]:
        """Return for each of `grids` the nearest ones that have no other capture time, nearest first."""
        rows, times = np.array(grids, np.float32).reshape(-1, GRID_SIDE**2), _encode_times(capture_times)
        candidates: list[list[int]] = [[] for _ in grids]
        order = np.argsort(means := rows.mean(axis=1))
        for start in range(0, len(rows), BLOCK_SIZE):
            block = order[start : start + BLOCK_SIZE]
            bounds = means[block[0]] - MAX_DISTANCE, means[block[-1]] + MAX_DISTANCE
            low, high = np.searchsorted(self._means, bounds)
            distances = self._norms[low:high] - 2 * rows[block] @ self._rows[low:high].T
            for index, row in zip(block, distances, strict=True):
                near = np.flatnonzero(row <= MAX_DISTANCE**2 * GRID_SIDE**2 - rows[index] @ rows[index])
                if times[index]:
                    near = near[np.isin(self._times[near + low], (0, times[index]))]
                nearest = near[np.argsort(row[near], kind="stable")[:MAX_CANDIDATES]]
                candidates[index] = self._order[nearest + low].tolist()
        return candidates


def _encode_times(capture_times: Sequence[str | None]) -> np.ndarray:
    """Return an integer for each time, and 0 for None."""
    return np.array([hash(time) if time else 0 for time in capture_times], np.int64)
