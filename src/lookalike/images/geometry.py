"""Convert sizes, regions and pixels between the stored and the displayed EXIF orientation."""

import numpy as np

type Region = tuple[int, int, int, int]
"""x, y, width and height, in pixels of the upright image at full size."""

# For each orientation, the operations that display a stored image: flip x, flip y, and then transpose.
_TRANSFORMS = {
    1: (False, False, False),
    2: (True, False, False),
    3: (True, True, False),
    4: (False, True, False),
    5: (False, False, True),
    6: (False, True, True),
    7: (True, True, True),
    8: (True, False, True),
}


def orient_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """Convert a stored `size` to the displayed one, or the reverse."""
    return (size[1], size[0]) if _TRANSFORMS[orientation][2] else size


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    flip_x, flip_y, transpose = _TRANSFORMS[orientation]
    view = pixels[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
    return np.ascontiguousarray(view.swapaxes(0, 1) if transpose else view)


def to_stored_region(region: Region, stored_size: tuple[int, int], orientation: int) -> Region:
    """Convert a `region` of the upright image to the coordinates of the stored one."""
    flip_x, flip_y, transpose = _TRANSFORMS[orientation]
    x, y, width, height = (region[1], region[0], region[3], region[2]) if transpose else region
    return (
        stored_size[0] - x - width if flip_x else x,
        stored_size[1] - y - height if flip_y else y,
        width,
        height,
    )


def fit_size(width: int, height: int, size: int) -> tuple[int, int]:
    """Scale `width` and `height` down, keeping their ratio, so that neither exceeds `size`."""
    long_side = max(width, height)
    if long_side <= size:
        return width, height
    width, height = (max(1, (side * size + long_side // 2) // long_side) for side in (width, height))
    return width, height
