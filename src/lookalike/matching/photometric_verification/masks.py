"""Find the part of a photo that one of two aligned images hides under a plain color."""

from typing import NamedTuple

import cv2
import numpy as np

from lookalike.matching.photometric_verification.overlays import is_photo
from lookalike.matching.photometric_verification.photometry import Photometry

MIN_CHANGE = 15  # levels of luma residual from which a pixel has changed
MIN_COLOR_CHANGE = 80  # the same in one channel
MIN_AREA, MAX_AREA = 0.01, 0.5  # of the overlap; a smaller patch may be an object that appeared
LEVEL_TOLERANCE = 3  # gray levels that compression leaves in a plain area, after smoothing
MIN_PLAIN_FRACTION = 0.4  # of the changed pixels; the others lie on the mask's edge
MIN_CHANGED_FRACTION = 0.25  # of the mask; less is a plain background from which an object is absent
_CORE_KERNEL = np.ones((5, 5), np.uint8)  # a narrower area is no mask
_EDGE_KERNEL = np.ones((21, 21), np.uint8)  # from the core, the filters and JPEG ringing reach this far


class Occlusion(NamedTuple):
    edit: str  # of the second image: masked or unmasked
    visible: np.ndarray  # 1 for the pixels that both images show


def find_occlusion(measured: Photometry) -> Occlusion | None:
    """Return None unless most of the change lies in plain areas of one level, and the other is a photo."""
    prediction, overlap = measured.prediction, measured.pair.mask
    recolored = cv2.inRange(cv2.absdiff(*measured.pair[:2]), np.full(3, 0), np.full(3, MIN_COLOR_CHANGE)) == 0
    changed = ((np.abs(prediction.residual) > MIN_CHANGE) | recolored) & overlap.view(bool)
    overlap_count = cv2.countNonZero(overlap)
    if (changed_count := np.count_nonzero(changed)) < MIN_CHANGED_FRACTION * MIN_AREA * overlap_count:
        return None
    for edit, hidden, gray in (("masked", 1, measured.grays[0]), ("unmasked", 0, measured.grays[1])):
        smooth = cv2.GaussianBlur(measured.grays[hidden], (5, 5), 1)
        level = int(np.bincount(smooth[changed]).argmax())
        plain = (
            cv2.inRange(smooth, np.array(level - LEVEL_TOLERANCE), np.array(level + LEVEL_TOLERANCE))
            & overlap
        )
        if np.count_nonzero(plain[changed]) < MIN_PLAIN_FRACTION * changed_count:
            continue
        count, components = cv2.connectedComponents(cv2.erode(plain, _CORE_KERNEL))
        labels = components.astype(np.intp)
        areas, changes = np.bincount(labels.ravel()), np.bincount(labels[changed], minlength=count)
        is_mask = (changes >= MIN_CHANGED_FRACTION * areas) & (np.arange(count) > 0)
        core = is_mask[labels].view(np.uint8)
        area = cv2.countNonZero(cv2.dilate(core, _CORE_KERNEL)) / overlap_count
        visible = overlap & (1 - cv2.dilate(core, _EDGE_KERNEL))
        if MIN_AREA <= area <= MAX_AREA and visible.any() and is_photo(gray):
            return Occlusion(edit, visible)
    return None
