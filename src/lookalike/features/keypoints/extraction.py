"""Extract the keypoints of a picture, at a resolution and in a number that depend on its size."""

import math

import numpy as np

from lookalike.features.keypoints import ANGLE_STEPS, KEYPOINT_DTYPE, POSITION_STEPS, SCALE_STEPS, KeypointSet
from lookalike.features.keypoints.description import describe_keypoints
from lookalike.features.keypoints.detection import Detections, detect_keypoints
from lookalike.features.keypoints.vocabulary import compute_codes, compute_margins, project_histograms
from lookalike.images.decoders.base import MIN_OVERSAMPLING
from lookalike.images.picture import Picture
from lookalike.images.ycbcr import RGB_TO_YCBCR

MIN_SIZE = 192  # the long side of a small working image; `markov` decodes the same pixels
MIN_AREA, MAX_AREA, QUERY_AREA = 192 * 96, 512 * 384, 800 * 600  # pixels; a panorama gets as many
MAX_SIZE = 4000  # pixels; positions are 16-bit
MIN_CAMERA_SIZE = 3072  # from this long side, an eighth of a JPEG or the thumbnail of a HEIC is enough
PIXELS_PER_KEYPOINT, QUERY_PIXELS_PER_KEYPOINT = 128, 64  # of the working image
MIN_BUDGET, MAX_BUDGET, QUERY_BUDGET = 100, 1000, 2500  # keypoints
EDGE_DISTANCE = 9
"""Sigmas. A stored keypoint nearer to the edge is chosen less, since a frame or a crop changes its patch."""


def extract_keypoints(picture: Picture) -> KeypointSet:
    """Return the keypoints that an index stores, from half of the resolution within the limits."""
    long_side, elongation = max(picture.size), max(picture.size) / min(picture.size)
    min_size = max(MIN_SIZE, _fit_area(MIN_AREA, elongation))
    size = min(max(long_side // 2, min_size), _fit_area(MAX_AREA, elongation))
    is_camera_photo = long_side >= MIN_CAMERA_SIZE and elongation < 2
    gray = _render_gray(picture, size, MIN_SIZE if is_camera_photo else int(size / MIN_OVERSAMPLING))
    budget = min(max(gray.size // PIXELS_PER_KEYPOINT, MIN_BUDGET), MAX_BUDGET)
    points, _ = encode_keypoints(detect_keypoints(gray, budget, EDGE_DISTANCE))
    return KeypointSet(gray.shape[1], gray.shape[0], points)


def extract_query_keypoints(picture: Picture) -> KeypointSet:
    """Return more keypoints than `extract_keypoints`, from more pixels, with the margins of their codes."""
    size = _fit_area(QUERY_AREA, max(picture.size) / min(picture.size))
    gray = _render_gray(picture, size, int(size / MIN_OVERSAMPLING))
    if 2 * max(gray.shape) <= size:
        gray = _double_rows(_double_rows(gray.T).T)
    budget = min(max(gray.size // QUERY_PIXELS_PER_KEYPOINT, MIN_BUDGET), QUERY_BUDGET)
    points, projections = encode_keypoints(detect_keypoints(gray, budget))
    return KeypointSet(gray.shape[1], gray.shape[0], points, compute_margins(projections))


def _fit_area(area: float, elongation: float) -> int:
    """Return the long side of an image of `area` pixels whose sides have the ratio `elongation`."""
    return min(round(math.sqrt(area * elongation)), MAX_SIZE)


def _render_gray(picture: Picture, size: int, decode_size: int) -> np.ndarray:
    return picture.render_unmanaged(size, decode_size) @ RGB_TO_YCBCR[0]


def encode_keypoints(detections: Detections) -> tuple[np.ndarray, np.ndarray]:
    """Return an array of `KEYPOINT_DTYPE`, and the projections whose signs are its codes."""
    angles, histograms = describe_keypoints(detections)
    projections = project_histograms(histograms)
    x, y, sigma, _ = detections.frames.T * detections.planes[:, 3]
    points = np.empty(len(angles), KEYPOINT_DTYPE)
    points["code"] = compute_codes(projections)
    points["x"], points["y"] = (x + 0.5) * POSITION_STEPS + 0.5, (y + 0.5) * POSITION_STEPS + 0.5
    points["scale"] = np.maximum(np.log2(sigma) * SCALE_STEPS + 0.5, 0)
    points["angle"] = np.rint(angles * (ANGLE_STEPS / 2 / np.pi)).astype(np.int32)
    return points, projections


def _double_rows(gray: np.ndarray) -> np.ndarray:
    """Interpolate linearly to twice the height."""
    padded = np.concatenate([gray[:1], gray, gray[-1:]]) * np.float32(0.25)
    center = 3 * padded[1:-1]
    return np.stack([center + padded[:-2], center + padded[2:]], axis=1).reshape(-1, gray.shape[1])
