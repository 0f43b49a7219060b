"""Segmentation of a product from a plain background, which may have gradients and soft shadows."""

import numpy as np

from lookalike.images.picture import Picture, Pixels

DECODE_SIZE = 448  # pixels on the long side, enough for a product that fills half of the frame
SIZE = 128  # the long side of the segmentation, in pixels
MIN_EDGE_GRADIENT, MAX_BORDER_GRADIENT = 3.5, 2.5  # levels per pixel
EDGE_TO_BORDER_RATIO = 4  # an edge is also this many times as steep as the border, which measures the noise
MIN_PLAIN_BORDER_FRACTION = 0.6  # a product may touch the rest of the border
GAP_SIZE = 5  # pixels; narrower gaps, such as white stripes on a white background, belong to the product
MAX_PART_COUNT = 3  # as in a pair of shoes; more parts are the motifs of a print on a plain ground
MIN_PARTS_FRACTION = 0.85  # of the foreground, in those parts
MIN_SOLIDITY = 0.55  # of those parts' convex hull; a shirt fills about 0.85, and scattered motifs 0.45
MIN_AREA_FRACTION = 0.02  # of the frame; a smaller product has no measurable pattern
MARGIN = 3  # pixels removed along the outline: the outer half of its edge, and mixed pixels


def find_product(pixels: Pixels) -> np.ndarray | None:
    """Return a uint8 mask of the product, or None unless `pixels` show one on a plain background."""
    import cv2

    scale = min(1, SIZE / max(pixels.shape[:2]))
    if min(pixels.shape[:2]) * scale < 4 * GAP_SIZE:
        return None
    small = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA).astype(np.float32)
    dy, dx = (cv2.Sobel(small, -1, order, 1 - order, scale=1 / 8) for order in (0, 1))
    gradients = np.sqrt(np.maximum.reduce(cv2.split(dx * dx + dy * dy)))
    is_border = np.ones(gradients.shape, bool)
    is_border[3:-3, 3:-3] = False
    if (noise := np.quantile(gradients[is_border], MIN_PLAIN_BORDER_FRACTION)) > MAX_BORDER_GRADIENT:
        return None
    edges = (gradients > max(MIN_EDGE_GRADIENT, EDGE_TO_BORDER_RATIO * noise)).astype(np.uint8)
    # The padding keeps the closing from joining the product to the frame.
    closed = cv2.morphologyEx(np.pad(edges, GAP_SIZE), cv2.MORPH_CLOSE, np.ones((GAP_SIZE,) * 2, np.uint8))
    labels = cv2.connectedComponents(1 - closed[GAP_SIZE:-GAP_SIZE, GAP_SIZE:-GAP_SIZE], connectivity=4)[1]
    regions = labels.astype(np.intp)
    border_fractions = np.bincount(regions[is_border], minlength=regions.max() + 1) / is_border.sum()
    # A product that spans the frame divides the background in two. Region 0 is the edges.
    is_background = (border_fractions > MIN_PLAIN_BORDER_FRACTION / 3) & (
        np.arange(len(border_fractions)) > 0
    )
    if border_fractions[is_background].sum() < MIN_PLAIN_BORDER_FRACTION:
        return None
    _, parts, statistics, _ = cv2.connectedComponentsWithStats((~is_background[regions]).astype(np.uint8))
    areas = statistics[1:, cv2.CC_STAT_AREA]
    largest = np.argsort(-areas)[:MAX_PART_COUNT]
    if areas[largest].sum() < MIN_PARTS_FRACTION * areas.sum():
        return None
    silhouette = np.isin(parts, largest + 1).astype(np.uint8)
    mask = cv2.erode(silhouette, np.ones((2 * MARGIN + 1,) * 2, np.uint8))
    if mask.mean() < MIN_AREA_FRACTION or _is_scattered(silhouette, is_border):
        return None
    return cv2.resize(mask, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _is_scattered(silhouette: np.ndarray, is_border: np.ndarray) -> bool:
    """Return whether `silhouette` is motifs of a print: it is not compact, or is cropped and off-center."""
    import cv2

    hull = cv2.convexHull(cv2.findNonZero(silhouette))
    is_off_center = cv2.pointPolygonTest(hull, np.divide(silhouette.shape[::-1], 2).tolist(), False) < 0
    is_cropped = bool(silhouette[is_border].any())
    return silhouette.sum() < MIN_SOLIDITY * cv2.contourArea(hull) or (is_cropped and is_off_center)


def crop_to_product(picture: Picture) -> tuple[Pixels, np.ndarray]:
    """Return the pixels of the product's bounding box and its mask, or all pixels if there is no product."""
    import cv2

    pixels = picture.pixels(DECODE_SIZE)
    if (mask := find_product(pixels)) is None:
        return pixels, np.ones(pixels.shape[:2], np.uint8)
    x, y, width, height = cv2.boundingRect(mask)
    return pixels[y : y + height, x : x + width], mask[y : y + height, x : x + width]
