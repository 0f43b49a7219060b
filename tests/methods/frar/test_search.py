"""Ranking, the class index, significance, and the quality that the docs state."""

import dataclasses
import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import get_shared_path, invoke_command, make_photo, write_photos
from synthetic import encode_image

from lookalike.errors import UsageError
from lookalike.images.picture import Picture
from lookalike.methods import get_method
from lookalike.methods.base import Gallery, Query
from lookalike.methods.frar import Frar, features, method
from lookalike.search.request import SearchRequest

FRAR, EXHAUSTIVE = Frar(), Frar(exhaustive=True)


def describe(image):
    return FRAR.describe(Picture(image))


def sample_descriptors(centers, seed=0):
    """Descriptors with tiles scattered around the given feature values."""
    noise = np.random.default_rng(seed).normal(0, 12, (len(centers), 32, 64))
    return [
        features.dequantize_features(codes)
        for codes in (centers[..., None] + noise).clip(0, 255).astype(np.uint8)
    ]


@cache
def build_synthetic_gallery():
    """1,500 images in 50 classes: enough for the index to be used, and for a second round."""
    rng = np.random.default_rng(1)
    descriptors = sample_descriptors(
        rng.uniform(90, 160, (50, 32))[np.arange(1500) % 50] + rng.normal(0, 1, (1500, 32))
    )
    return descriptors, FRAR.build_gallery(descriptors)


@cache
def load_dataset(name, step=1):
    paths = sorted(get_shared_path(f"data/{name}").glob("*/*"))[::step]
    descriptors = [describe(path) for path in paths]
    return paths, descriptors, FRAR.build_gallery(descriptors)


@given(
    st.integers(0, 1500),
    st.integers(0, 1600),
    st.sampled_from([None, 0.001]),
    st.sampled_from([0, 0.02, 0.9, 1]),
)
def test_fewer_results_are_a_prefix_and_all_are_allowed(first_count, second_count, level, fraction):
    descriptors, gallery = build_synthetic_gallery()
    allowed = np.random.default_rng(0).random(1500) < fraction
    gallery, query = (
        dataclasses.replace(gallery, allowed=allowed),
        Query([descriptors[7]], significance=level),
    )
    short, long = (FRAR.rank(query, gallery, n) for n in sorted([first_count, second_count]))
    assert np.array_equal(short.positions, long.positions[: len(short.positions)])
    assert len(short.positions) == min(first_count, second_count, len(long.positions))
    assert allowed[long.positions].all()
    assert len(set(long.positions)) == len(long.positions)
    assert (np.diff(long.scores) <= 0).all()
    assert level or len(long.positions) == min(max(first_count, second_count), allowed.sum())


def test_the_order_is_that_of_t_squared_and_the_test_keeps_a_prefix():
    descriptors, gallery = build_synthetic_gallery()
    measurements = FRAR.measure(Query([descriptors[0]]), descriptors)
    order = measurements["t2"].argsort()
    assert np.array_equal(EXHAUSTIVE.rank(Query([descriptors[0]]), gallery, 1500).positions, order)
    passing = [
        FRAR.rank(Query([descriptors[0]], significance=level), gallery, 1500).positions
        for level in (0.001, 0.1)
    ]
    assert 1 < len(passing[1]) < len(passing[0]) <= 30  # a larger level is stricter
    assert np.array_equal(passing[0], order[: np.sum(measurements["p_value"] >= 0.001)])
    assert [measurements[name][0] for name in ("similarity", "t2", "p_value")] == pytest.approx(
        [1, 0, 1], abs=1e-6
    )


def test_examples_combine_and_a_negative_example_demotes_its_class():
    descriptors, gallery = build_synthetic_gallery()
    both = Query(descriptors[:2])
    assert set(FRAR.rank(both, gallery, 60).positions % 50) == {0, 1}
    assert FRAR.measure(both, descriptors[:2])["similarity"] == pytest.approx([1, 1])
    next_class = FRAR.rank(Query(descriptors[:1]), gallery, 31).positions[30] % 50
    without = FRAR.rank(Query(descriptors[:1], [descriptors[next_class]]), gallery, 100).positions % 50
    assert set(without[:30]) == {0}
    assert next_class not in without


def test_an_added_image_that_matches_no_class_starts_one():
    descriptors, fitted = build_synthetic_gallery()
    added = sample_descriptors(np.repeat([[30], [225], [30]], 32, axis=1)) + descriptors[:1]
    all_descriptors, rows = descriptors + added, np.vstack([fitted.rows, FRAR.rows(added, fitted.state)])
    gallery = Gallery(
        fitted.state, rows, np.arange(len(rows)), lambda positions: [all_descriptors[i] for i in positions]
    )
    members, medians = (FRAR.get_index(gallery)[name] for name in ("classes", "medians"))
    dark, light, dark_again, known = members[1500:]
    assert len(fitted.state["medians"]) <= dark == dark_again < light
    assert known == members[0] < len(fitted.state["medians"])
    assert features.quantize_features(medians[[light]].T).astype(int) == pytest.approx(225, abs=6)
    assert FRAR.rank(Query(added[:1]), gallery, 2).positions.tolist() == [1500, 1502]


def test_a_class_fitted_on_one_image_serves_many_added_later():
    descriptors = sample_descriptors(np.random.default_rng(2).uniform(40, 220, (1100, 32)))
    state = FRAR.fit(descriptors[:1])
    gallery = Gallery(
        state,
        FRAR.rows(descriptors, state),
        np.arange(1100),
        lambda positions: [descriptors[i] for i in positions],
    )
    assert len(FRAR.get_index(gallery)["medians"]) == 1 + 256
    assert Frar(copies=False).rank(Query(descriptors[-1:]), gallery, 1).positions == [1099]


def test_uniform_gray_and_tiny_images_find_themselves():
    images = [Image.new("RGB", (40, 30), color) for color in ("black", "white", "red")]
    images += [
        Image.new("L", (1, 1), 90),
        make_photo(1).convert("L"),
        make_photo(2).resize((2, 2)),
        make_photo(3).resize((1, 500)),
    ]
    descriptors = list(map(describe, images))
    gallery = FRAR.build_gallery(descriptors)
    for position, descriptor in enumerate(descriptors):
        assert FRAR.rank(Query([descriptor], significance=0.001), gallery, 9).positions.tolist() == [position]
        assert np.isfinite(FRAR.rank(Query([descriptor]), gallery, 9).scores).all()
        assert np.isfinite(list(FRAR.measure(Query([descriptor]), descriptors).values())).all()
    assert FRAR.measure(Query(descriptors), [])["t2"].shape == (0,)


def test_two_textures_of_one_color_are_not_classified_as_copies():
    rows, columns = np.indices((128, 128))
    stripes, checkerboard = (
        describe((100 + 80 * (pattern % 2)).astype(np.uint8)) for pattern in (rows // 4, rows + columns)
    )
    assert FRAR.measure(Query([stripes]), [checkerboard])["p_value"] < 1e-9


def test_invalid_parameters_are_named_in_the_error():
    with pytest.raises(UsageError, match="regions of method frar must be from 1 to 8, not 0"):
        get_method("frar:regions=0")
    with pytest.raises(UsageError, match="between 0 and 1, not 5"):
        SearchRequest(method="frar", significance=5)
    assert get_method("frar:regions=1,exhaustive=true").stored_spec == FRAR.stored_spec


def test_the_command_lists_only_what_passes_and_says_when_nothing_does(tmp_path):
    original = write_photos(tmp_path / "photos", range(5))[2]
    Image.open(original).rotate(90, expand=True).resize((96, 144)).save(tmp_path / "copy.png")
    Image.new("RGB", (50, 50), "red").save(tmp_path / "red.png")
    options = "--in", tmp_path / "photos", "--method", "frar", "--significance", "0.01", "--json"
    (hit,) = json.loads(invoke_command("search", tmp_path / "copy.png", *options).stdout)
    assert hit["path"] == str(original)
    assert hit["t2"] < 1
    assert hit["p_value"] > 0.5
    empty_result = invoke_command("search", tmp_path / "red.png", *options)
    assert json.loads(empty_result.stdout) == []
    assert "No image passes" in empty_result.stderr


def test_recall_and_error_rates_on_textures():
    paths, descriptors, gallery = load_dataset("vistex54")
    labels = np.array([path.parent.name for path in paths])

    def compute_recall(positions, example):
        return np.mean(
            [labels[FRAR.rank(Query([example(i)]), gallery, 16).positions] == labels[i] for i in positions]
        )

    assert compute_recall(range(864), descriptors.__getitem__) >= 0.9
    assert (
        compute_recall(range(0, 864, 7), lambda i: describe(encode_image(Image.open(paths[i]), quality=90)))
        >= 0.84
    )
    positions = range(0, 864, 7)
    passes = np.array(
        [FRAR.measure(Query([descriptors[i]]), descriptors)["p_value"] >= 0.001 for i in positions]
    )
    same = labels[positions, None] == labels
    assert passes[same].mean() > 0.35
    assert passes[~same].mean() < 0.001


@pytest.mark.parametrize("name", ["vistex54", "wang"])
@pytest.mark.parametrize("edit", ["rotated", "scaled"])
def test_a_copy_finds_its_original_first_and_passes(name, edit):
    paths, _, gallery = load_dataset(name)
    filters = [Image.Resampling.LANCZOS, Image.Resampling.BILINEAR, Image.Resampling.BOX]
    found = []
    for number, position in enumerate(range(1, len(paths), 7)):
        image, fraction = Image.open(paths[position]), (0.5, 0.6, 0.7, 0.75)[number % 4]
        if edit == "rotated":
            image = image.rotate(90 * (1 + number % 3), expand=True)
        else:
            image = image.resize([round(side * fraction) for side in image.size], filters[number % 3])
        query = Query([describe(encode_image(image, quality=90))], significance=0.001)
        found.append(FRAR.rank(query, gallery, 1).positions.tolist() == [position])
    assert np.mean(found) >= 0.99


@pytest.mark.parametrize(
    ("step", "shortlist"), [(4, 9), pytest.param(1, method.SHORTLIST_FACTOR, marks=pytest.mark.slow)]
)
def test_the_class_index_on_a_large_set(step, shortlist, monkeypatch):
    """A quarter of the set, with the same fraction shortlisted, is harder: its top 20 are more distant."""
    monkeypatch.setattr(method, "SHORTLIST_FACTOR", shortlist)
    monkeypatch.setattr(method, "MIN_SHORTLIST_SIZE", method.MIN_SHORTLIST_SIZE // step)
    paths, descriptors, gallery = load_dataset("corel10800", step)
    loaded_positions = []
    counting_gallery = dataclasses.replace(
        gallery,
        load_descriptors=lambda positions: (
            loaded_positions.extend(positions) or gallery.load_descriptors(positions)
        ),
    )
    positions, recalled, first = range(0, len(paths), 180 // step), [], []
    for position in positions:
        query = Query([descriptors[position]])
        recalled.append(
            np.isin(
                EXHAUSTIVE.rank(query, gallery, 21).positions[1:],
                FRAR.rank(query, counting_gallery, 21).positions,
            )
        )
        image = Image.open(paths[position])
        half = describe(image.rotate(90, expand=True).resize((image.height // 2, image.width // 2)))
        first.append(position in FRAR.rank(Query([half]), gallery, 2).positions)  # The set has duplicates.
    assert np.mean(recalled) >= 0.95
    assert len(loaded_positions) / len(positions) < len(paths) / 5
    assert np.mean(first) >= 0.98
