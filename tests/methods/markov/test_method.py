"""The method `markov` on synthetic photos, in in-memory galleries."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import make_photo

from lookalike.images.picture import Picture
from lookalike.methods.base import Query
from lookalike.methods.markov import Markov, thumbnail

markov = Markov()


def describe(image):
    return markov.describe(Picture(image))


def describe_uniform(color):
    return describe(Image.new("RGB", (64, 48), color))


def measure_similarity(first, second):
    return markov.measure(Query([first]), [second])["similarity"][0]


@pytest.fixture(scope="module")
def descriptors():
    return [describe(make_photo(seed)) for seed in range(260)]


@given(st.integers(8, 40), st.integers(8, 40))
def test_thumbnail_contains_the_means_of_equal_areas(height, width):
    planes = np.random.default_rng(height * width).integers(0, 256, (3, height, width), np.uint8)
    means = planes.repeat(8, axis=1).repeat(8, axis=2).reshape(3, 8, height, 8, width).mean(axis=(2, 4))
    assert (thumbnail.compute_thumbnail(planes) == np.floor(means + 0.5).ravel()).all()


def test_rotation_permutes_the_thumbnail_and_preserves_its_signature():
    image = make_photo(1, (101, 67))
    thumbnails = np.array(
        [describe(i)[: thumbnail.LENGTH] for i in [image, *map(image.transpose, Image.Transpose)]]
    )
    assert len({row.tobytes() for row in thumbnails}) == 8
    assert {row.tobytes() for row in thumbnails} == {
        row.tobytes() for row in thumbnails[0][thumbnail.DIHEDRAL_PERMUTATIONS]
    }
    signatures = thumbnail.compute_signatures(thumbnails)
    assert signatures.shape == (8, 16)
    assert (signatures == signatures[0]).all()


@pytest.mark.parametrize("size", [(1, 1), (1, 500), (500, 2), (23, 25), (191, 191), (900, 600)])
def test_any_shape_is_described_and_round_trips_through_pack(size):
    descriptor = describe(make_photo(3).resize(size))
    stored = markov.pack(descriptor)
    assert len(stored) < 3000
    assert np.array_equal(markov.unpack(stored), descriptor)
    assert measure_similarity(descriptor, descriptor) == 1


def test_descriptors_change_only_with_the_version():
    """Indexes keep descriptors of this version, and compare new ones with them."""
    y, x, c = np.indices((131, 192, 3))
    pixels = ((x * x // (40 + 30 * c) + y * (c + 1) + (x * y) % (1 + y // 4)) % 256).astype(np.uint8)
    assert (markov.version, xxhash.xxh64_hexdigest(describe(pixels).tobytes())) == (3, "af58132b9dd7feeb")


def test_threads_may_share_the_method(descriptors):
    gallery = markov.build_gallery(descriptors[:40])

    def rank_round_trip(descriptor):
        return markov.rank(Query([markov.unpack(markov.pack(descriptor))]), gallery, 9).positions.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rank_round_trip, descriptors)) == list(map(rank_round_trip, descriptors))


@pytest.mark.parametrize("size", [1, 2, 3, 7, 20, 192, 193, 260])
def test_crop_finds_its_original_in_a_gallery_of_any_size(descriptors, size):
    gallery = markov.build_gallery(descriptors[:size])
    assert gallery.rows.shape == (size, 128)
    for seed in range(min(size, 10)):
        ranking = markov.rank(Query([describe(make_photo(seed).crop((30, 10, 220, 140)))]), gallery, 300)
        assert ranking.positions[0] == seed
        assert sorted(ranking.positions) == list(range(size))
        assert (np.diff(ranking.scores) <= 0).all()


@pytest.mark.parametrize("size", [1, 30, 300])
def test_gallery_of_identical_images_is_ranked_completely(size):
    gallery = markov.build_gallery([describe_uniform("black")] * size)
    for color in "black", "red":
        ranking = markov.rank(Query([describe_uniform(color)]), gallery, size)
        assert sorted(ranking.positions) == list(range(size))
        assert np.isfinite(ranking.scores).all()


@pytest.mark.parametrize("transpose", Image.Transpose)
def test_small_rotated_copy_is_pinned_first_unless_masked(descriptors, transpose):
    gallery = markov.build_gallery(descriptors[:50])
    query = Query([describe(make_photo(7).transpose(transpose).reduce(3))])
    assert markov.rank(query, gallery, 1).positions.tolist() == [7]
    assert markov.rank(query, gallery, 50).pinned_count == 1
    assert measure_similarity(query.like[0], descriptors[7]) > 0.9
    others = dataclasses.replace(gallery, allowed=np.arange(50) != 7)
    assert sorted(markov.rank(query, others, 50).positions) == [i for i in range(50) if i != 7]


@pytest.mark.parametrize("allowed_count", [0, 1, 99, 100, 130, 260])
def test_a_filtered_ranking_is_complete_and_a_shorter_one_is_its_prefix(descriptors, allowed_count):
    gallery = dataclasses.replace(markov.build_gallery(descriptors), allowed=np.arange(260) < allowed_count)
    query = Query(descriptors[:2], descriptors[2:3])
    full_ranking = markov.rank(query, gallery, 1000)
    assert sorted(full_ranking.positions) == list(range(allowed_count))
    for n in 0, 1, 2, 3, 20:
        prefix = markov.rank(query, gallery, n)
        assert prefix.positions.tolist() == full_ranking.positions[:n].tolist()
        assert prefix.scores.tolist() == full_ranking.scores[:n].tolist()


def test_vectors_and_projections_share_a_space(descriptors):
    gallery = markov.build_gallery(descriptors)
    vectors = markov.get_vectors(gallery, np.arange(260))
    assert (vectors * markov.embed_descriptors(descriptors, gallery.state)).sum(axis=1).min() > 0.999


def test_similarity_is_symmetric_and_that_of_the_nearest_example(descriptors):
    table = np.array([markov.measure(Query([d]), descriptors[:9])["similarity"] for d in descriptors[:9]])
    assert table == pytest.approx(table.T)
    assert (np.diag(table) == 1).all()
    assert 0 < table[~np.eye(9, dtype=bool)].max() < 0.6
    assert (
        markov.measure(Query(descriptors[:3]), descriptors[:9])["similarity"] == table[:3].max(axis=0)
    ).all()
    assert markov.measure(Query(descriptors[:1]), [])["similarity"].shape == (0,)


def test_uniform_images_are_similar_only_in_the_same_color(descriptors):
    assert measure_similarity(describe_uniform((200, 30, 30)), describe_uniform((201, 31, 30))) > 0.9
    for first, second in ("red", "blue"), ("black", "white"):
        assert measure_similarity(describe_uniform(first), describe_uniform(second)) < 0.1
    assert measure_similarity(describe_uniform("gray"), descriptors[0]) < 0.1


def test_fine_texture_is_not_a_copy_of_its_mean_color():
    checkerboard = describe((np.indices((128, 128)).sum(axis=0) % 2 * 128 + 64).astype(np.uint8))
    assert measure_similarity(checkerboard, describe_uniform((128, 128, 128))) < 0.3
    assert (
        markov.rank(
            Query([checkerboard]), markov.build_gallery([describe_uniform((128, 128, 128))]), 1
        ).pinned_count
        == 0
    )


def test_a_copy_of_a_page_finds_it_among_pages_of_one_layout():
    def draw_page(seed):
        words = np.random.default_rng(seed).random((64, 120)) < 0.8
        ink = np.zeros((256, 240), bool)
        ink[::4] = words.repeat(2, axis=1)
        return Image.fromarray(np.pad(255 - 100 * ink, 32, constant_values=255).astype(np.uint8))

    gallery = markov.build_gallery([describe(draw_page(seed)) for seed in range(100)])
    for seed in range(0, 100, 5):
        query = Query([describe(draw_page(seed).transpose(Image.Transpose.ROTATE_90).reduce(2))])
        assert markov.rank(query, gallery, 1).positions.tolist() == [seed]
