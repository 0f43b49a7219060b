"""Distinguish a blurred or pixelated patch in one image from a caption in the other.

Both leave one image with local detail that the other lacks, but their directions are opposite.
"""

import cv2
import numpy as np

from lookalike.matching.opened_image import OpenedImage

COMPARISON_SIZE = 800  # pixels on the long side; a patch that verification noticed is visible at this size
MAX_MEAN_SHIFT = 0.35  # the mean difference over the mean absolute one: averaging keeps a patch's brightness
MAX_REMAINING_DETAIL = 0.98  # of the patch's detail; rounding alone changes it less
PATCH_THRESHOLD = 1 / 3  # of the largest difference, which excludes the compression noise elsewhere
MAX_RELATIVE_DETAIL = 4  # inside over around the patch: lettering stands out more than a scene's own detail
_PATCH_KERNEL = np.ones((5, 5), np.uint8)
_SURROUND_KERNEL = np.ones((25, 25), np.uint8)


def is_redacted(smooth: OpenedImage, detailed: OpenedImage) -> bool:
    """Return whether `smooth` is `detailed` with a patch averaged away. The two must have one frame."""
    views = [file.decode_view(COMPARISON_SIZE).pixels for file in (smooth, detailed)]
    size = min(view.shape[1::-1] for view in views)
    grays = (cv2.cvtColor(view, cv2.COLOR_RGB2GRAY).astype(np.float32) for view in views)
    smooth_luma, detailed_luma = (cv2.resize(gray, size, interpolation=cv2.INTER_AREA) for gray in grays)
    difference = cv2.GaussianBlur(detailed_luma - smooth_luma, (0, 0), 1)  # without the compression noise
    magnitude = np.abs(difference)
    patch = cv2.dilate((magnitude > PATCH_THRESHOLD * magnitude.max()).view(np.uint8), _PATCH_KERNEL)
    surround = cv2.dilate(patch, _SURROUND_KERNEL) - patch
    remaining, detail = (np.abs(x - cv2.GaussianBlur(x, (0, 0), 1.5)) for x in (smooth_luma, detailed_luma))
    return (
        abs(cv2.mean(difference, patch)[0]) < MAX_MEAN_SHIFT * cv2.mean(magnitude, patch)[0]
        and cv2.mean(remaining, patch)[0] < MAX_REMAINING_DETAIL * cv2.mean(detail, patch)[0]
        and cv2.mean(detail, patch)[0] < MAX_RELATIVE_DETAIL * cv2.mean(detail, surround)[0]
    )
