import os

import fabrics
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from support import get_shared_path, make_photo

from lookalike import UsageError, describe
from lookalike.methods.base import Query
from lookalike.methods.pattern import Pattern, describe_color
from lookalike.methods.pattern.colors import compute_color_distances, convert_to_oklab, parse_color
from lookalike.methods.pattern.counting import BLOCKS, CODE_BINS, STARTS, count_states
from lookalike.methods.pattern.foreground import find_product
from lookalike.methods.pattern.histograms import (
    PERMUTATIONS,
    compute_finest_level,
    compute_pyramid_histograms,
)

DYES = {"red": ("#500810", "#f08078"), "blue": ("#051446", "#82aaf0"), "green": ("#b0f0a0", "#0a4014")}
PATTERNS = {
    "stripes": lambda x, y: np.sin(x) > 0,
    "checks": lambda x, y: np.sin(x) * np.sin(y) > 0,
    "dots": lambda x, y: np.sin(x) + np.sin(y) > 1.2,
    "waves": lambda x, y: np.sin(x + 2 * np.sin(y)) > 0,
    "grid": lambda x, y: (np.sin(x) > 0.85) | (np.sin(y) > 0.85),
}


def make_fabric(name, dye=DYES["red"], period=16, size=128):
    y, x = np.indices((4 * size, 4 * size)) * (2 * np.pi / period / 4)
    gray = Image.fromarray(PATTERNS[name](x, y).astype(np.uint8) * 255).reduce(4)
    return ImageOps.colorize(gray, *dye)


def make_product(fabric, side_count, background="white"):
    mask, shot = Image.new("L", fabric.size), Image.new("RGB", (200, 200), background)
    ImageDraw.Draw(mask).regular_polygon((64, 64, 64), side_count, fill=255)
    shot.paste(fabric, (36, 36), mask)
    return shot


def search_images(images, example, n, **options):
    """Return the keys of the top `n` of `images`."""
    gallery = Pattern().build_gallery([describe(image, "pattern") for image in images.values()])
    ranking = Pattern().rank(Query([describe(example, "pattern")], **options), gallery, n)
    return [list(images)[position] for position in ranking.positions]


def test_oklab_matches_its_published_values():
    expected = [[1, 0, 0], [0.628, 0.225, 0.126], [0.452, -0.032, -0.312]]
    assert convert_to_oklab(np.array([[255] * 3, [255, 0, 0], [0, 0, 255]])) == pytest.approx(
        np.array(expected), abs=1e-3
    )


def test_color_names_and_hex_values():
    assert parse_color("#C03040") == parse_color("c03040") == (192, 48, 64)
    assert parse_color("#f00") == (255, 0, 0)
    assert parse_color("Light-Gray") == parse_color("light grey") is not None
    assert parse_color("rebeccapurple") == (102, 51, 153)
    assert parse_color("offwhite") == parse_color("off-white") is not None
    assert parse_color("navyblue") == parse_color("Navy Blue") is not None
    assert (describe_color((20, 30, 80)) == describe_color("141e50")).all()


@pytest.mark.parametrize(
    ("color", "message"),
    [("nvy", "did you mean 'navy'"), ("zzzz", "or a file$"), ((1, 2), "three"), ("rgb(300, 0, 0)", "to 255")],
)
def test_invalid_color_raises_usage_error(color, message):
    with pytest.raises(UsageError, match=message):
        describe_color(color)


@pytest.mark.parametrize("name", ["cream", "ivory", "ecru", "off-white", "eggshell"])
def test_off_whites_are_nearer_to_a_warm_white_than_to_yellow_or_green(name):
    signatures = np.array([describe_color(color) for color in ("f5eedc", "f5d73c", "f8f8a0", "e4f5d8")])
    assert compute_color_distances(signatures, describe_color(name)).argmin() == 0


def test_plain_products_are_one_pattern_and_rank_by_color():
    rng = np.random.default_rng(0)
    colors = {"yellow": "#f5d73c", "green": "#1e783c", "pink": "#f5aabe", "red": "#be1923", "gray": "#808080"}
    swatches = {name: Image.new("RGB", (256, 256), value) for name, value in colors.items()}
    swatches |= {name: make_fabric(name, ("#f5d73c", "#e0b020"), size=256) for name in PATTERNS}
    images = {
        name: fabrics.make_product_shot(rng, fabrics.take_photo(rng, swatch, (0, 0, 256), 256), 0)
        for name, swatch in swatches.items()
    }
    assert set(search_images(images, images["red"], len(colors), ignore_color=True)) == set(colors)
    for name in colors:
        assert search_images(images, images["red"], 1, color=describe_color(name)) == [name]


@pytest.mark.parametrize("name", PATTERNS)
def test_similarity_to_a_color_disregards_the_other_color_of_a_print(name):
    query = Query([describe(make_fabric(name), "pattern")], color=describe_color("navy"))
    prints = [describe(make_fabric(name, (dye, "white")), "pattern") for dye in ("#141e50", "#be1923")]
    navy_similarity, red_similarity = Pattern().measure(query, prints)["similarity"]
    assert navy_similarity > 0.7
    assert red_similarity < 0.4


@pytest.mark.parametrize(
    ("centers", "is_product"),
    [
        ([(30, 30), (45, 45), (60, 60), (160, 40), (150, 160), (135, 150)], False),
        ([(5, 30), (20, 45)], False),  # cropped and off-center
        ([(40, 40), (55, 55)], True),
        ([(75, 100), (125, 100)], True),  # a pair
        ([(100, y) for y in range(60, 201, 20)], True),  # cropped and centered
    ],
)
def test_scattered_motifs_are_no_product(centers, is_product):
    image = Image.new("RGB", (200, 200), "white")
    for center in centers:
        ImageDraw.Draw(image).circle(center, 18, "navy")
    assert (find_product(np.asarray(image)) is not None) == is_product


def test_color_of_a_product_ignores_the_background():
    shots = [make_product(make_fabric("dots"), 6, background) for background in ("white", "black")]
    assert compute_color_distances(describe_color(shots[0])[None], describe_color(shots[1])) < 0.02


@given(st.integers(0, 999), st.integers(5, 30), st.sampled_from([0.1, 3, 50]))
def test_state_counts_agree_with_numpy(seed, side, deviation):
    planes = np.random.default_rng(seed).normal(0, deviation, (6, side, side)).astype(np.float32)
    planes[3:5] **= 2
    positions = np.arange(side**2).reshape(side, side)[2:-2, 2:-2].flatten()
    counts = np.zeros(STARTS[-1], np.int32)
    count_states(planes.reshape(6, -1), side, positions, counts)

    ring = np.array([1, side + 1, side, side - 1, -1, -side - 1, -side, 1 - side])[:, None]
    fine, _, local_mean, xx, yy, xy = planes.reshape(6, -1)[:, positions].astype(float)
    near, far = (planes[i].take(positions + (i + 1) * ring) - planes[i].take(positions) for i in (0, 1))
    unit, contrasts, energies = abs(near).mean() + 0.3, fine - local_mean, xx + yy + 1
    weak, strong = ((np.array([near, -near]) > limit).swapaxes(1, 2) for limit in (0.15 * unit, unit))
    coherences = np.hypot(xx - yy, 2 * xy) / energies
    gradient = np.digitize(abs(near).mean(axis=0) / unit, [0.3, 0.5, 0.8, 1.2, 2])
    contrast = np.digitize(contrasts / (abs(contrasts).mean() + 0.3), [-1.6, -0.8, -0.25, 0.25, 0.8, 1.6])
    tones = (fine - fine.mean()) / (fine.std() + 0.3)
    orientation = np.rint(np.angle(xx - yy + 2j * xy, deg=True) / 45).astype(int) % 8 * (coherences > 0.2)
    pairs = [
        *((np.array([[0], [1]]), CODE_BINS[bits @ (1 << np.arange(8))]) for bits in (weak, strong)),
        (contrast, np.rint(np.subtract(*weak.sum(axis=2)) / 2).astype(int) + 4),
        (contrast, gradient),
        (np.digitize(tones, [-1.5, -0.8, -0.25, 0.25, 0.8, 1.5]), gradient),
        (gradient, np.digitize(abs(far).mean(axis=0) / unit, [0.25, 0.4, 0.6, 0.9, 1.4, 2.2])),
        (np.digitize(coherences, [0.2, 0.5, 0.8]), orientation),
        (
            np.digitize(coherences, [0.2, 0.4, 0.6, 0.8, 0.92]),
            np.digitize(energies / energies.mean(), [0.16, 0.5, 1, 2]),
        ),
    ]
    expected = [
        np.bincount((first * n + second).ravel(), minlength=m * n)
        for (first, second), (m, n, _) in zip(pairs, BLOCKS.values(), strict=True)
    ]
    assert abs(counts - np.concatenate(expected)).sum() <= 6  # One value may round across a threshold.


def test_permutations_equal_the_histograms_of_the_transformed_image():
    pixels, mask = np.asarray(make_photo(0, (96, 96))), np.ones((96, 96), np.uint8)
    bins = compute_pyramid_histograms(*compute_finest_level(pixels, mask))[0, 1:].astype(int)
    rotated = np.rot90(pixels).copy()
    for order, variant in zip(PERMUTATIONS, [pixels, 255 - pixels, rotated, 255 - rotated], strict=True):
        levels = compute_pyramid_histograms(*compute_finest_level(variant, mask))
        assert np.abs(levels[0, 1:] - bins[order]).max() <= 4


def test_product_is_found_but_a_print_on_a_plain_ground_is_no_product():
    striped = make_fabric("stripes", ("navy", "white"))
    mask = find_product(np.asarray(make_product(striped, 4)))
    assert mask[65:135, 65:125].all()
    assert not mask[:50].any()
    assert find_product(np.asarray(make_fabric("dots", ("white", "navy"), period=32))) is None
    assert find_product(np.asarray(make_photo(0))) is None


@given(st.integers(1, 70), st.integers(1, 600), st.booleans())
def test_any_image_is_its_own_hit_with_similarity_one(height, width, is_flat):
    pixels = np.random.default_rng(0).integers(0, 1 if is_flat else 256, (height, width, 3), np.uint8)
    query = Query([descriptor := describe(pixels, "pattern")])
    assert np.isfinite(Pattern().rank(query, Pattern().build_gallery([descriptor]), 5).scores).tolist() == [
        True
    ]
    assert Pattern().measure(query, [descriptor])["similarity"] == pytest.approx([1], abs=1e-3)


@pytest.mark.parametrize("name", PATTERNS)
def test_products_match_by_pattern_and_not_by_outline(name):
    images = {(each, sides): make_product(make_fabric(each), sides) for each in PATTERNS for sides in (4, 5)}
    assert set(search_images(images, make_product(make_fabric(name), 4), 2)) == {(name, 4), (name, 5)}


@pytest.mark.parametrize("period", [16 / 2.5, 16 * 2.5])
def test_pattern_is_found_at_another_scale(period):
    images = {name: make_fabric(name) for name in PATTERNS}
    assert [search_images(images, make_fabric(name, period=period), 1)[0] for name in PATTERNS] == list(
        PATTERNS
    )


def test_index_computes_the_method_on_demand_for_both_options(index, tmp_path):
    (directory := tmp_path / "fabrics").mkdir()
    for name in PATTERNS:
        for color, dye in DYES.items():
            make_fabric(name, dye).save(directory / f"{name}-{color}.png")
    index.add(directory, ["markov"])
    example = make_fabric("dots", ("black", "yellow"), size=144)
    assert {hit.path.stem for hit in index.search(example, 3, ignore_color=True)} == {
        f"dots-{c}" for c in DYES
    }
    for color, expected in (
        ("navy", "blue"),
        ("#c03030", "red"),
        (os.fspath(directory / "grid-green.png"), "green"),
    ):
        assert index.search(example, 1, match_color=color)[0].path.stem == f"dots-{expected}"
    with pytest.raises(UsageError, match="use method pattern"):
        index.search(example, method="markov", ignore_color=True)


def test_dyed_textures_are_found_in_their_other_dyes():
    textures, dyes = sorted(get_shared_path("data/vistex54").iterdir())[::3], 2 * list(DYES.values())
    descriptors = [
        describe(ImageOps.colorize(Image.open(path).convert("L"), *dye), "pattern")
        for texture in textures
        for path, dye in zip(sorted(texture.iterdir())[10:], dyes, strict=True)
    ]
    gallery = Pattern().build_gallery(descriptors)

    def measure_precision(rerank):
        queries = (Query([each], ignore_color=True, rerank=rerank) for each in descriptors)
        hits = np.array([Pattern().rank(query, gallery, 6).positions for query in queries])
        assert hits[:, 0].tolist() == list(range(len(hits)))
        return (hits[:, 1:] // 6 == hits[:, :1] // 6).mean()

    assert measure_precision(rerank=True) > measure_precision(rerank=False) >= 0.7
