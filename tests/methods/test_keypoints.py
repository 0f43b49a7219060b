import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from support import get_shared_path, make_photo
from synthetic import make_screenshot

from lookalike.features.keypoints import KEYPOINT_DTYPE, KeypointSet, parse_keypoints, serialize_keypoints
from lookalike.features.keypoints.description import MIRROR_PERMUTATION
from lookalike.images.picture import Picture
from lookalike.matching.geometric_verification import find_inliers
from lookalike.methods.base import Query
from lookalike.methods.keypoints import Keypoints

METHOD, SIZE = Keypoints(), (384, 256)
CORNERS = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)])


@pytest.fixture(scope="module")
def gallery():
    return METHOD.build_gallery([METHOD.describe(Picture(make_photo(seed, SIZE))) for seed in range(20)])


def find_matches(gallery, descriptor):
    query = Query([descriptor])
    positions = METHOD.rank(query, gallery, 16).positions
    results = METHOD.verify_candidates(query, gallery.load_descriptors(positions))
    return {int(i): result.details["match"] for i, result in zip(positions, results, strict=True) if result}


def paste_in_perspective(photo, corners):
    warp = cv2.getPerspectiveTransform(CORNERS * np.float32(photo.size), np.float32(corners))
    scene = np.array(make_photo(100, (800, 600)))
    return cv2.warpPerspective(np.asarray(photo), warp, (800, 600), scene, borderMode=cv2.BORDER_TRANSPARENT)


@pytest.mark.parametrize("describe", [METHOD.describe_query, METHOD.describe])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_print_in_a_scene_is_found_and_outlined(gallery, describe, is_mirrored):
    corners = np.array([(250, 100), (660, 220), (560, 470), (170, 390)])[:: -1 if is_mirrored else 1]
    matches = find_matches(gallery, describe(Picture(paste_in_perspective(make_photo(3, SIZE), corners))))
    assert list(matches) == [3]
    assert np.array(matches[3].polygon) == pytest.approx(CORNERS)
    assert np.array(matches[3].query_polygon) * (800, 600) == pytest.approx(corners, abs=10)


def test_a_region_is_located_in_its_source(gallery):
    matches = find_matches(
        gallery, METHOD.describe_query(Picture(make_photo(5, SIZE), region=(96, 64, 192, 128)))
    )
    assert list(matches) == [5]
    assert np.array(matches[5].polygon) == pytest.approx(0.25 + CORNERS / 2, abs=0.02)
    assert np.array(matches[5].query_polygon) == pytest.approx(CORNERS)


def test_a_collage_verifies_each_source_within_its_cell(gallery):
    collage = Image.new("RGB", (768, 256))
    for cell in range(4):
        collage.paste(make_photo(cell, SIZE).crop((0, 0, 192, 256)), (192 * cell, 0))
    matches = find_matches(gallery, METHOD.describe_query(Picture(collage)))
    assert sorted(matches) == [0, 1, 2, 3]
    for cell, match in matches.items():
        x = np.array(match.query_polygon)[:, 0]
        assert (x.min(), x.max()) == pytest.approx((cell / 4, cell / 4 + 0.25), abs=0.05)


def test_collinear_inliers_give_a_finite_outline():
    points = np.frombuffer(bytearray(np.random.default_rng(0).bytes(14 * 12)), KEYPOINT_DTYPE)
    points["x"], points["y"], points["scale"] = np.arange(1, 13) * 240, 800, 16
    descriptor = serialize_keypoints(KeypointSet(200, 100, points))
    (result,) = METHOD.verify_candidates(Query([descriptor]), [descriptor])
    assert result.details["match"].inlier_count == 12
    assert np.array(result.details["match"].query_polygon) == pytest.approx(CORNERS, abs=1e-3)


def test_a_picture_that_occurs_twice_is_verified(gallery):
    twice = np.tile(np.asarray(make_photo(7, SIZE)), (2, 1, 1))
    assert list(find_matches(gallery, METHOD.describe_query(Picture(twice)))) == [7]


def test_unrelated_and_flat_queries_verify_nothing(gallery):
    for image in [Image.new("RGB", SIZE), *(make_photo(seed, SIZE) for seed in range(50, 60))]:
        descriptor = METHOD.describe_query(Picture(image))
        assert not find_matches(gallery, descriptor)
        assert METHOD.measure(Query([descriptor]), gallery.load_descriptors([0]))["similarity"] < 0.5


def test_text_in_one_font_and_layout_verifies_only_itself():
    pages = [make_screenshot(seed).crop((200, 46, 1280, 740)) for seed in range(5)]
    gallery = METHOD.build_gallery([METHOD.describe(Picture(page)) for page in pages])
    for index, page in enumerate(pages):
        assert list(find_matches(gallery, METHOD.describe_query(Picture(page.rotate(7))))) == [index]


def test_tiles_of_one_texture_do_not_verify_each_other():
    tiles = [Picture(path) for path in sorted(get_shared_path("data/vistex54").glob("*/*"))[::4]]
    gallery = METHOD.build_gallery(list(map(METHOD.describe, tiles)))
    for index in range(0, len(tiles), 4):
        assert set(find_matches(gallery, METHOD.describe_query(tiles[index]))) <= {index}


def test_alignment_of_a_mirrored_crop_that_was_resized_to_a_square():
    photo = make_photo(2, SIZE)
    edited = ImageOps.mirror(photo.resize((224, 224), box=(48, 32, 336, 224)))
    original, copy = (parse_keypoints(METHOD.describe(Picture(image))) for image in (photo, edited))
    inliers, (a, b, c, d, e, f) = find_inliers(original.points, copy.points)
    assert len(inliers) >= 15
    # The working images have 192 × 128 and 192 × 192 pixels.
    assert (a, b, d, e) == pytest.approx((-0.75, 0, 0, 0.5), abs=0.02)
    assert (c, f) == pytest.approx((168, 16), abs=2)


def test_training_script_yields_hyperplanes_of_alternating_parity():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "train_vocabulary.py"))
    weights = script["train_vocabulary"](image_count=3)[:, :-1]
    assert np.array_equal(weights[:, MIRROR_PERMUTATION], weights * np.tile([[1], [-1]], (32, 1)))
    assert np.linalg.matrix_rank(weights[:16]) == 16


def test_a_source_outranks_the_screenshots_that_share_only_its_frame(index, tmp_path):
    def make_framed_photo(seed):
        screenshot = make_screenshot(0)
        screenshot.paste(make_photo(seed, SIZE).resize((840, 560)), (420, 150))
        return screenshot

    (directory := tmp_path / "photos").mkdir()
    make_photo(0, SIZE).save(directory / "source.png")
    for seed in range(1, 31):  # more than one round verifies
        make_framed_photo(seed).save(directory / f"{seed}.jpg")
    index.add(directory)
    hits = index.search(make_framed_photo(0), n=40, verified=True)
    assert hits[0].path.name == "source.png" and len(hits) == 31
