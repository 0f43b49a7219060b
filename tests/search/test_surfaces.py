"""The default search for fabrics and product shots."""

import fabrics
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from support import get_shared_path
from trials import encode_jpeg

import lookalike
from lookalike.images.picture import Picture
from lookalike.methods.base import Query
from lookalike.search.surface_search import SurfaceMarkov
from lookalike.search.surface_views import ZOOM_POWERS, iter_views

DYE = "#101840", "#7080c0"
FABRIC_COUNT, OUTLINE_COUNT = 12, 3


@pytest.fixture(scope="module")
def sources():
    rng = np.random.default_rng(2)
    return [fabrics.dye_image(fabrics.make_fabric(rng, i), DYE) for i in range(FABRIC_COUNT)]


def take_swatch(source, left, width=300, size=170):
    return fabrics.take_photo(np.random.default_rng(left), source, (left, left, width), size)


def take_shot(source, left, outline):
    return fabrics.make_product_shot(np.random.default_rng(outline), take_swatch(source, left), outline)


@pytest.fixture(scope="module")
def catalogue(sources, tmp_path_factory):
    directory = tmp_path_factory.mktemp("products")
    for i, source in enumerate(sources):
        for outline in range(OUTLINE_COUNT):
            take_shot(source, 310 * outline, outline).save(directory / f"{i}-{outline}.png")
    with lookalike.Index(tmp_path_factory.mktemp("index"), jobs=1) as index:
        index.add(directory)
        yield index, directory


def list_fabrics(hits):
    return [int(hit.path.stem.partition("-")[0]) for hit in hits]


def test_indexed_product_finds_its_fabric_in_other_outlines(catalogue):
    index, directory = catalogue

    def measure_precision(**options):
        hit_lists = (index.search(directory / f"{i}-0.png", 2, **options) for i in range(FABRIC_COUNT))
        return np.mean([np.equal(list_fabrics(hits), i) for i, hits in enumerate(hit_lists)])

    assert measure_precision() >= 0.8
    assert measure_precision(method="markov") < 0.5


def test_shared_outline_is_seldom_a_verified_match(catalogue):
    index, directory = catalogue

    def count_false_matches(**options):
        hit_lists = (index.search(directory / f"{i}-0.png", **options) for i in range(FABRIC_COUNT))
        return sum(np.not_equal(list_fabrics(hits), i).sum() for i, hits in enumerate(hit_lists))

    assert 4 * count_false_matches(verified=True) < count_false_matches(verified=True, method="markov")


def test_copy_of_a_product_is_first_and_fewer_hits_are_a_prefix(catalogue):
    index, directory = catalogue
    for i in range(0, FABRIC_COUNT, 3):
        copy = encode_jpeg(ImageOps.scale(Image.open(directory / f"{i}-1.png"), 0.4), 60)
        hits = index.search(copy, 100)
        assert hits[0].path.stem == f"{i}-1"
        assert len({hit.path for hit in hits}) == len(hits) == FABRIC_COUNT * OUTLINE_COUNT
        assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
        assert [hit.path for hit in index.search(copy, 2)] == [hit.path for hit in hits[:2]]


@pytest.fixture(scope="module")
def mockups(tmp_path_factory):
    """Fine prints as swatches, and on one shirt whose outline is the same in every pixel."""
    directory, mask = tmp_path_factory.mktemp("mockups"), Image.new("L", (600, 600))
    corners = [(200, 80), (400, 80), (540, 200), (480, 260), (420, 210), (420, 530), (180, 530), (180, 210)]
    ImageDraw.Draw(mask).polygon([*corners, (120, 260), (60, 200)], fill=255)
    y, x = np.mgrid[:600, :600]
    patterns = {"solid": 0 * x}
    for step in 2, 3, 5, 8:
        patterns |= {f"rows{step}": y // step % 2, f"checks{step}": (x // step + y // step) % 2}
    for name, pattern in patterns.items():
        swatch = Image.fromarray(np.array([(20, 30, 90), (230, 230, 240)], np.uint8)[pattern])
        swatch.save(directory / f"swatch-{name}.png")
        Image.composite(swatch, Image.new("RGB", mask.size, "white"), mask).save(
            directory / f"shirt-{name}.png"
        )
    with lookalike.Index(tmp_path_factory.mktemp("index"), jobs=1) as index:
        index.add(directory)
        yield index, directory


def test_resized_mockup_finds_its_source_first(mockups):
    index, directory = mockups
    for path in sorted(directory.iterdir()):
        copy = encode_jpeg(ImageOps.scale(Image.open(path), 0.75, Image.Resampling.LANCZOS), 80)
        assert index.search(copy, 1)[0].path == path


def test_outline_of_a_template_verifies_nothing(mockups):
    index, directory = mockups
    assert not index.search(directory / "shirt-solid.png", verified=True)


def test_several_examples_and_counterexamples(catalogue):
    index, directory = catalogue
    examples = [directory / "2-0.png", directory / "2-1.png"]
    paths = [hit.path for hit in index.search(examples, 100)]
    assert paths[0] == directory / "2-2.png"
    assert len(set(paths)) == len(paths) == FABRIC_COUNT * OUTLINE_COUNT - 2
    assert len(index.search(examples[0], 5, unlike=directory / "3-0.png")) == 5


@pytest.mark.parametrize("zoom", [0.4, 2.5])
def test_fabric_is_found_at_another_scale(sources, zoom):
    method = SurfaceMarkov()
    gallery = method.build_gallery([method.describe(Picture(take_swatch(s, 0, 360, 256))) for s in sources])
    queries = (method.describe_query(Picture(take_swatch(s, 370, 360 / zoom, 256))) for s in sources)
    first_hits = [method.rank(Query([query]), gallery, 1).positions[0] for query in queries]
    assert np.mean(np.equal(first_hits, range(FABRIC_COUNT))) >= 0.8


def test_few_photos_need_views():
    method, paths = SurfaceMarkov(), sorted(get_shared_path("data/ukbench320").glob("*/*"))[::4]
    assert np.mean([method.needs_query_descriptor(method.describe(Picture(path))) for path in paths]) <= 0.1


@settings(max_examples=15)
@given(st.integers(1, 40), st.integers(1, 600), st.booleans())
def test_texture_of_any_size_has_all_views(height, width, is_transposed):
    pixels = np.full((height, width, 3), 90, np.uint8)
    views = list(iter_views(Picture(pixels.swapaxes(0, 1) if is_transposed else pixels), False))
    assert len(views) == len(ZOOM_POWERS)
    assert all((view[len(view) // 2, view.shape[1] // 2] >= 90).all() for view in views)
