"""Train the vocabulary of `keypoints` on generated images, and write it into the package.

Each image is paired with a distorted view of itself. Linear discriminant analysis then finds the directions
in which histograms vary most between keypoints, relative to how they vary between views of one keypoint.
Increment `Keypoints.version` after running it.
"""

import string

import cv2
import numpy as np
from scipy.linalg import eigh
from scipy.spatial import KDTree
from scipy.stats import ortho_group

from lookalike.features.keypoints import SIGNATURE_BITS, WORD_BITS
from lookalike.features.keypoints.description import MIRROR_PERMUTATION, describe_keypoints
from lookalike.features.keypoints.detection import detect_keypoints
from lookalike.features.keypoints.vocabulary import PROJECTION_DEVIATION, VOCABULARY_PATH

IMAGE_COUNT, IMAGE_SIDE, KEYPOINTS_PER_IMAGE = 200, 256, 400
RIDGE = 0.3  # times the mean variance between views; real images vary in ways that generated ones do not
SIGNATURE_DIRECTIONS = 20  # of each parity, after those of the word; later ones are mostly noise


def generate_image(rng):
    """Draw "dead leaves": overlapping shapes with power-law sizes, some text, shading and fractal texture."""
    side = 2 * IMAGE_SIDE
    image = np.full((side, side), 128, np.uint8)
    min_radius, contrast = rng.uniform(3, 14), rng.uniform(25, 70)
    for radius in min_radius / np.sqrt(
        rng.uniform((min_radius / side * 3) ** 2, 1, int(6e4 / min_radius**2))
    ):
        center, gray, kind = rng.uniform(0, side, 2), rng.normal(128, contrast), rng.random()
        box = center, 2 * radius * np.exp(rng.normal(0, 0.6, 2)), rng.uniform(0, 180)
        if kind < 0.5:
            cv2.ellipse(image, box, gray, -1)
        elif kind < 0.97:
            corners = cv2.boxPoints(box) if kind < 0.7 else rng.normal(center, radius, (3, 2))
            cv2.fillConvexPoly(image, corners.astype(np.int32), gray)
        else:
            text = "".join(rng.choice(list(string.ascii_letters), 6))
            cv2.putText(image, text, center.astype(int), cv2.FONT_HERSHEY_SIMPLEX, radius / 12, gray, 2)
    image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).astype(np.float32)
    roughness = rng.uniform(1, 10)
    for size in 4, 8, 16, 32, 64, 128:
        noise = rng.normal(0, roughness, (size, size)).astype(np.float32)
        image += cv2.resize(noise, image.shape, interpolation=cv2.INTER_CUBIC)
    return image


def distort_image(image, rng):
    """Return another view of `image`, and the 2 × 3 affine map to it."""
    center = np.full(2, IMAGE_SIDE / 2)
    linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), rng.uniform(0.7, 1.4))[:, :2]
    linear = linear @ (np.eye(2) + rng.normal(0, 0.09, (2, 2)))
    transform = np.column_stack([linear, center - linear @ center])
    view = cv2.warpAffine(image, transform, image.shape, flags=cv2.INTER_CUBIC, borderValue=128)
    view = 255 * (cv2.GaussianBlur(view, None, rng.uniform(0.2, 1)).clip(0, 255) / 255) ** rng.uniform(
        0.6, 1.6
    )
    return (view + rng.normal(0, rng.uniform(1, 5), view.shape)).astype(np.float32), transform


def extract_histograms(image):
    """Return the positions, sigmas, angles and histograms of the keypoints of `image`."""
    detections = detect_keypoints(image, KEYPOINTS_PER_IMAGE)
    angles, histograms = describe_keypoints(detections)
    frames = detections.frames * detections.planes[:, 3:]
    return frames[:, :2], frames[:, 2], angles, histograms.T


def collect_pairs(rng):
    """Return the histograms of one image, and the differences from those of their second view."""
    image = generate_image(rng)
    view, transform = distort_image(image, rng)
    positions, sigmas, angles, histograms = extract_histograms(image)
    view_positions, view_sigmas, view_angles, view_histograms = extract_histograms(view)
    linear, shift = transform[:, :2], transform[:, 2]
    distances, nearest = KDTree(view_positions).query(positions @ linear.T + shift)
    gradients = np.column_stack([np.cos(angles), np.sin(angles)]) @ np.linalg.inv(linear)
    angle_errors = np.angle(gradients @ [1, 1j] / np.exp(1j * view_angles[nearest]))
    scale_errors = np.log2(view_sigmas[nearest] / sigmas / np.sqrt(np.linalg.det(linear)))
    is_match = (distances < view_sigmas[nearest]) & (abs(angle_errors) < 0.4) & (abs(scale_errors) < 0.4)
    return histograms, (histograms - view_histograms[nearest])[is_match]


def fit_hyperplanes(histograms, differences, parity, rng):
    """Return 32 rows of weights, whose projections a mirror multiplies by `parity`."""
    identity = np.eye(len(MIRROR_PERMUTATION))
    eigenvalues, eigenvectors = eigh(identity[MIRROR_PERMUTATION])
    basis = eigenvectors[:, eigenvalues * parity > 0]
    total, within = np.cov((histograms @ basis).T), np.cov((differences @ basis).T)
    within += RIDGE * within.diagonal().mean() * np.eye(len(within))
    directions = (basis @ eigh(within, total)[1]).T  # the most stable first, with unit variance
    word_count, signature_count = WORD_BITS // 2, SIGNATURE_BITS // 2
    # Rotations spread the noise evenly over the bits. The last bits refine the most stable directions.
    parts = [(0, word_count, word_count), (word_count, SIGNATURE_DIRECTIONS, signature_count), (0, 12, 8)]
    return np.vstack(
        [
            ortho_group.rvs(size, random_state=rng)[:count] @ directions[i : i + size]
            for i, size, count in parts
        ]
    )


def train_vocabulary(image_count=IMAGE_COUNT):
    """Return the table that `VOCABULARY_PATH` holds."""
    rng = np.random.default_rng(0)
    histograms, differences = map(
        np.vstack, zip(*(collect_pairs(rng) for _ in range(image_count)), strict=True)
    )
    symmetric, antisymmetric = (fit_hyperplanes(histograms, differences, parity, rng) for parity in (1, -1))
    weights = np.rint(np.stack([symmetric, antisymmetric], axis=1).reshape(64, -1) * PROJECTION_DEVIATION)
    thresholds = np.rint(np.median(histograms @ weights.T, axis=0))
    thresholds[1::2] = 0
    return np.column_stack([weights, thresholds]).astype(np.int32)


if __name__ == "__main__":
    np.save(VOCABULARY_PATH, train_vocabulary())
