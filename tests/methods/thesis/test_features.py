import dataclasses
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from skimage.color import rgb2hsv
from support import make_photo

from lookalike import UsageError, describe
from lookalike.images.picture import Picture
from lookalike.methods import chain, get_method
from lookalike.methods.base import Query
from lookalike.methods.thesis.counting import quantize_channel
from lookalike.methods.thesis.distances import METRICS

THESIS_METHODS = ["histogram", "cac", "msf", "mcn", "mrn"]
PHOTO = np.array(make_photo(0, (96, 64)))
RED, GREEN, BLUE = np.eye(3, dtype=np.uint8) * 255


@given(arrays(np.uint8, (4, 40, 3)), st.sampled_from([2, 7, 30, 60, 256]))
def test_levels_are_those_of_scikit_image(pixels, levels):
    hsv = rgb2hsv(pixels) * [1, 1, 255 / 256]
    expected = np.minimum(np.floor(hsv * levels + 1e-9), levels - 1)
    for channel in range(3):
        assert_array_equal(quantize_channel(pixels, channel, levels), expected[..., channel])


def test_an_image_counted_by_hand():
    """With three hues, C is [[6, 5, 2], [5, 10, 4], [2, 4, 2]]."""
    image = np.array([[RED, RED, GREEN], [RED, GREEN, GREEN], [BLUE, BLUE, GREEN]])
    assert_allclose(describe(image, "histogram:levels=3"), np.array([3, 4, 2]) / 9)
    assert_allclose(describe(image, "cac:levels=3"), np.array([6, 10, 2]) / 18)
    columns = [(6, 5, 2), (5, 10, 4), (2, 4, 2)]
    after_one_step = [(Fraction(a, 13) + Fraction(b, 19) + Fraction(c, 8)) / 3 for a, b, c in columns]
    pi = [float((Fraction(1, 3) + probability) / 2) for probability in after_one_step]
    descriptor = describe(image, "msf:levels=3,exponent=3,terms=2")
    assert_allclose(descriptor, [216 / 1224, 1000 / 1224, 8 / 1224, *pi], rtol=1e-6)


def test_the_joint_histogram_counts_combinations():
    planes = [quantize_channel(PHOTO, channel, levels).ravel() for channel, levels in enumerate([16, 4, 4])]
    expected = np.histogramdd(planes, [np.arange(17), np.arange(5), np.arange(5)])[0].ravel() / (96 * 64)
    assert_allclose(describe(PHOTO, "histogram:channels=hsv,levels=16/4/4"), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("spec", "initial", "chains", "neighbors"),
    [
        ("msf", [(0, 30)], [[(0, 30)]], (1, 8)),
        (
            "msf:channels=vs,levels=7,distance=3,neighbourhood=4",
            [(2, 7), (1, 7)],
            [[(2, 7)], [(1, 7)]],
            (3, 4),
        ),
        ("msf:levels=128", [(0, 128)], [[(0, 128)]], (1, 8)),
        ("msf:levels=256", [(0, 256)], [[(0, 256)]], (1, 8)),
        ("mcn", [(0, 30), (1, 30), (2, 30)], [[(0, 30), (1, 30), (2, 30)]], (1, 8)),
        ("mcn:initial=h,levels=16", [(0, 16)], [[(0, 16), (1, 16), (2, 16)]], (1, 8)),
        ("mrn", [(c, 30) for c in range(3)], [[(c, 10), (c, 20), (c, 30)] for c in range(3)], (1, 8)),
        ("mrn:channels=h,levels=32/5/12", [(0, 32)], [[(0, 5), (0, 12), (0, 32)]], (1, 8)),
    ],
)
def test_descriptors_are_made_of_the_public_functions(spec, initial, chains, neighbors):
    def count_cooccurrences(channel, levels):
        return chain.cooccurrence(quantize_channel(PHOTO, channel, levels), levels, *neighbors)

    blocks = [chain.initial(count_cooccurrences(*step)) for step in initial]
    blocks += [
        chain.stationary(chain.product(chain.transition(count_cooccurrences(*s)) for s in steps))
        for steps in chains
    ]
    assert_allclose(describe(PHOTO, spec), np.concatenate(blocks), rtol=1e-6)


@given(
    st.permutations(
        [*THESIS_METHODS, "msf:distance=2", "cac:neighbourhood=4", "mcn:levels=60", "mrn:size=32"]
    )
)
def test_descriptor_is_independent_of_other_methods_on_the_same_picture(specs):
    shared = Picture(PHOTO)
    for method in map(get_method, specs):
        descriptor = method.describe(shared)
        assert_array_equal(descriptor, method.describe(Picture(PHOTO)))
        assert_array_equal(method.unpack(method.pack(descriptor)), descriptor)


@pytest.mark.parametrize("name", THESIS_METHODS)
def test_gray_flat_and_tiny_images_give_finite_results(name):
    images = [
        np.full((*shape, 3), value, np.uint8) for shape in [(1, 1), (1, 5000), (9, 9)] for value in (0, 255)
    ]
    images.append(PHOTO[..., [0, 0, 0]])
    descriptors = [describe(image, name) for image in images]
    assert_allclose(np.reshape(descriptors, (-1, 30)).sum(axis=1), 1, rtol=1e-6)
    for metric in METRICS:
        method = get_method(f"{name}:metric={metric}")
        query = Query(descriptors[:1], descriptors[1:2])
        for subset in descriptors, descriptors[:1]:
            assert np.isfinite(method.rank(query, method.build_gallery(subset), 10).scores).all()
        similarity = method.measure(query, descriptors)["similarity"]
        assert similarity[0] == 1 and similarity.min() >= 0


def test_ranking_honors_masks_examples_and_weights():
    method = get_method("mcn")
    descriptors = [describe(make_photo(seed, (60, 40)), method) for seed in range(12)]
    gallery = method.build_gallery(descriptors)
    full_ranking = method.rank(Query(descriptors[:1]), gallery, 99)
    order = full_ranking.positions.tolist()
    assert order[0] == 0 and len(order) == 12 and (np.diff(full_ranking.scores) <= 0).all()
    masked = dataclasses.replace(gallery, allowed=np.arange(12) % 2 == 1)
    assert (
        method.rank(Query(descriptors[:1]), masked, 3).positions.tolist() == [i for i in order if i % 2][:3]
    )
    assert method.rank(Query([descriptors[3], descriptors[7]]), gallery, 2).positions.tolist() == [3, 7]
    assert method.rank(Query(descriptors[:1], [descriptors[order[1]]]), gallery, 12).positions[-1] == order[1]

    initial_only, cac = get_method("mcn:weights=1/0"), get_method("cac:channels=hsv")
    assert initial_only.stored_spec == method.stored_spec
    parts = [descriptor[:90] for descriptor in descriptors]
    expected = cac.rank(Query(parts[:1]), cac.build_gallery(parts), 12).scores
    assert_allclose(initial_only.rank(Query(descriptors[:1]), gallery, 12).scores, expected, rtol=1e-5)
    assert math.isclose(np.linalg.norm(method.get_vectors(gallery, np.array([5]))), 1, rel_tol=1e-6)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("msf:levels=1", "levels of method msf must be from 2 to 256, not 1"),
        ("mrn:levels=10/300", "not 10/300"),
        ("mrn:channels=rgb", "letters h, s, v"),
        ("mrn:channels=hh", "each once"),
        ("mcn:channels=hs,initial=v", "initial of method mcn"),
        ("mcn:metric=cosine", "one of chi2"),
        ("mcn:p=3", "metric=minkowski"),
        ("mcn:weights=1", "two numbers"),
        ("mcn:weights=0/0", "not both 0"),
        ("cac:exponent=nan", "exponent"),
        ("cac:distance=1000000", "from 1 to 16"),
        ("cac:distance=kl", "for a distance, set metric"),
        ("cac:neighbourhood=6", "4 or 8"),
        ("histogram:channels=hsv", "at most 1024 bins"),
        ("histogram:exponent=3", "no parameter 'exponent'"),
    ],
)
def test_invalid_parameters_are_named_in_the_error(spec, cause):
    with pytest.raises(UsageError, match=cause):
        get_method(spec)
