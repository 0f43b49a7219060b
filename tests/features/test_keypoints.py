import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from support import get_shared_path, make_photo
from synthetic import encode_image

from lookalike.features.keypoints import (
    MIRROR_MASK,
    get_positions,
    get_sigmas,
    parse_keypoints,
    serialize_keypoints,
)
from lookalike.features.keypoints.description import HISTOGRAM_NORM, MIRROR_PERMUTATION, describe_keypoints
from lookalike.features.keypoints.detection import BASE_SIGMA, INPUT_SIGMA, detect_keypoints
from lookalike.features.keypoints.extraction import extract_keypoints, extract_query_keypoints
from lookalike.features.keypoints.vocabulary import VOCABULARY_PATH, compute_codes, project_histograms
from lookalike.images.picture import Picture
from lookalike.matching.shared_region import measure_correspondence


def make_gray(seed, size=(129, 97)):
    return np.asarray(make_photo(seed, size).convert("L"), np.float32)


def test_first_plane_equals_scipys_gaussian_filter():
    gray = make_gray(0)
    expected = gaussian_filter(gray, np.sqrt(BASE_SIGMA**2 - INPUT_SIGMA**2), mode="nearest", radius=4)
    assert detect_keypoints(gray, 1).pyramid[: gray.size] == pytest.approx(expected.ravel(), abs=0.01)


@pytest.mark.parametrize("sigma", [2, 3.5, 7])
def test_gaussian_blob_is_found_at_its_center_and_scale(sigma):
    y, x = np.indices((100, 120))
    gray = 50 + 150 * np.exp(-((x - 61.3) ** 2 + (y - 47.6) ** 2) / (2 * sigma**2))
    _, planes, frames = detect_keypoints(gray.astype(np.float32), 1)
    assert frames[0, :2] * planes[0, 3] == pytest.approx([61.3, 47.6], abs=0.3)
    assert frames[0, 2] * planes[0, 3] == pytest.approx(sigma, rel=0.15)


def test_mirroring_permutes_histograms_and_flips_the_masked_bits():
    gray = make_gray(1)  # sides of 2**k + 1 keep the subsampled grids aligned
    angles, histograms = describe_keypoints(detect_keypoints(gray, 20))
    mirrored_angles, mirrored = describe_keypoints(detect_keypoints(gray[::-1].copy(), 400))
    nearest = [abs(mirrored.T - each).sum(axis=1).argmin() for each in histograms[MIRROR_PERMUTATION].T]
    assert np.median(abs(mirrored[:, nearest] - histograms[MIRROR_PERMUTATION]).max(axis=0)) <= 1
    assert np.median(abs(np.exp(1j * mirrored_angles[nearest]) - np.exp(-1j * angles))) < 0.01
    codes = [compute_codes(project_histograms(each)) for each in (histograms, histograms[MIRROR_PERMUTATION])]
    assert (codes[0] ^ codes[1] == MIRROR_MASK).all()


def test_projections_are_exact_in_float32():
    table = np.load(VOCABULARY_PATH)
    bounds = np.linalg.norm(table[:, :-1], axis=1) * (HISTOGRAM_NORM + 6) + abs(table[:, -1])
    assert bounds.max() < 2**24


@pytest.mark.parametrize("size", [(1, 1), (5000, 1), (1, 5000), (11, 11), (300, 200), (9000, 13)])
@pytest.mark.parametrize("extract", [extract_keypoints, extract_query_keypoints])
def test_flat_images_have_no_keypoints(size, extract):
    keypoints = parse_keypoints(serialize_keypoints(extract(Picture(Image.new("RGB", size, "teal")))))
    assert len(keypoints.points) == 0
    assert not measure_correspondence(keypoints, keypoints).is_verified


@pytest.mark.parametrize("deviation", [3, 50])
@pytest.mark.parametrize("shape", [(128, 192), (480, 640)])
def test_noise_has_few_keypoints(deviation, shape):
    pixels = np.random.default_rng(0).normal(128, deviation, (*shape, 3)).clip(0, 255).astype(np.uint8)
    assert len(extract_keypoints(Picture(pixels)).points) <= 10


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 6), st.integers(0, 99))
def test_keypoints_lie_inside_any_image_and_survive_serialization(width, height, block, seed):
    blocks = np.random.default_rng(seed).integers(0, 2, (height, width), np.uint8) * np.uint8(255)
    picture = Picture(blocks.repeat(block, 0).repeat(block, 1))
    for extract in extract_keypoints, extract_query_keypoints:
        descriptor = serialize_keypoints(extract(picture))
        keypoints = parse_keypoints(descriptor)
        positions = get_positions(keypoints.points)
        assert (positions.real < keypoints.width).all() and (positions.imag < keypoints.height).all()
        assert (get_sigmas(keypoints.points) < max(keypoints.width, keypoints.height)).all()
        assert np.array_equal(serialize_keypoints(keypoints), descriptor)
        assert np.array_equal(serialize_keypoints(extract(picture)), descriptor)


@pytest.mark.parametrize(
    ("size", "expected"),
    [((120, 80), (120, 80)), ((384, 256), (192, 128)), ((1280, 960), (512, 384)), ((4000, 3000), (500, 375))],
)
def test_working_size_depends_on_the_image(size, expected):
    assert extract_keypoints(Picture(encode_image(Image.new("RGB", size))))[:2] == expected


def test_a_long_screenshot_keeps_its_resolution():
    assert extract_keypoints(Picture(Image.new("RGB", (600, 7200))))[:2] == (128, 1536)


def count_correct_matches(first, second, transform, norm):
    """Count the mutual nearest neighbors that `transform` explains. Each argument is (positions, rows)."""
    matches = cv2.BFMatcher(norm, crossCheck=True).match(first[1], second[1])
    expected = first[0][[match.queryIdx for match in matches]] @ transform[:, :2].T + transform[:, 2]
    return np.sum(np.hypot(*(expected - second[0][[match.trainIdx for match in matches]]).T) < 2.5)


def test_rotated_photos_match_at_least_as_well_as_with_opencvs_sift():
    def extract_ours(gray):
        points = extract_keypoints(Picture(gray)).points
        return get_positions(points).view(float).reshape(-1, 2) - 0.5, points["code"].copy()[:, None].view(
            "u1"
        )

    def extract_sift(gray):
        points, rows = cv2.SIFT_create(gray.size // 128).detectAndCompute(gray, None)
        return np.array([point.pt for point in points]), rows

    counts = np.zeros(2)
    for path in sorted(get_shared_path("data/wang").glob("*/*"))[::50]:
        gray = cv2.cvtColor(Picture(path).pixels(192), cv2.COLOR_RGB2GRAY)
        transform = cv2.getRotationMatrix2D((gray.shape[1] / 2, gray.shape[0] / 2), 33, 1.2)
        rotated = cv2.warpAffine(gray, transform, gray.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        counts += [
            count_correct_matches(extract(gray), extract(rotated), transform, norm)
            for extract, norm in ((extract_ours, cv2.NORM_HAMMING), (extract_sift, cv2.NORM_L2))
        ]
    assert counts[0] >= counts[1]
