import datetime
import io
import shutil

import numpy as np
import pytest
from PIL import Image
from support import make_photo, write_photos

import lookalike
from lookalike import UnreadableImage, UsageError


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("search")
    write_photos(root / "many", range(60))
    (root / "few").mkdir()
    for seed, size, taken in [
        (70, (300, 200), "2020:12:31"),
        (71, (100, 400), "2021:01:01"),
        (72, (90, 60), "2021:07:04"),
    ]:
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"{taken} 00:00:00"
        make_photo(seed, size).save(root / f"few/{seed}.jpg", exif=exif)
    return root


@pytest.fixture(scope="module")
def populated_index(root, tmp_path_factory):
    with lookalike.Index(tmp_path_factory.mktemp("index")) as index:
        index.add(root)
        yield index


def get_stems(hits):
    return [hit.path.stem for hit in hits]


def test_every_kind_of_query_gives_the_same_hits(populated_index, root, tmp_path):
    path = shutil.copy(root / "many/5.jpg", tmp_path)
    image = Image.open(path)
    expected = populated_index.search(path)
    assert expected[0].path == root / "many/5.jpg"
    assert expected[0].similarity == pytest.approx(1, abs=1e-3)
    assert populated_index.search((root / "many/5.jpg").read_bytes()) == expected
    assert (
        get_stems(populated_index.search(image, 1))
        == get_stems(populated_index.search(np.asarray(image), 1))
        == ["5"]
    )
    assert (
        populated_index.search(root / "many/5.jpg", 19)
        == populated_index.search(expected[0], 19)
        == expected[1:]
    )


def test_a_resized_and_recompressed_copy_finds_its_original(populated_index):
    for seed in range(0, 60, 6):
        data = io.BytesIO()
        make_photo(seed).resize((140, 93)).save(data, "JPEG", quality=40)
        assert get_stems(populated_index.search(data.getvalue(), 1)) == [str(seed)]


def test_fewer_results_are_a_prefix_and_an_offset_continues_it(populated_index, root):
    everything = populated_index.search(root / "many/0.jpg", 5000)
    assert len(everything) == 62
    assert [hit.score for hit in everything] == sorted((hit.score for hit in everything), reverse=True)
    for n in (0, 1, 7, 40):
        assert populated_index.search(root / "many/0.jpg", n) == everything[:n]
        assert populated_index.search(root / "many/0.jpg", 5, offset=n) == everything[n : n + 5]


def test_there_is_no_cap_on_results(index, tmp_path):
    (tmp_path / "p").mkdir()
    noise = np.random.default_rng(0).integers(0, 256, (5050, 8, 8, 3), np.uint8)
    for number, pixels in enumerate(noise):
        (tmp_path / f"p/{number}.ppm").write_bytes(b"P6 8 8 255\n" + pixels.tobytes())
    index.add(tmp_path / "p")
    hits = index.search(make_photo(0), 5000)
    assert len({hit.path for hit in hits}) == 5000
    assert index.search(make_photo(0), 1200) == hits[:1200]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"after": "2021"}, {"71", "72"}),
        ({"before": "2021"}, {"70"}),
        ({"after": datetime.date(2021, 1, 1), "before": "2021/7"}, {"71"}),
        ({"min_size": 200}, {"70"}),
        ({"min_size": (400, 100)}, {"71"}),
        ({"max_size": 100}, {"72"}),
    ],
)
def test_filters_apply_before_the_limit(populated_index, root, filters, expected):
    assert set(get_stems(populated_index.search(root / "many/0.jpg", 2, **filters))) == expected
    assert (
        set(get_stems(populated_index.search(root / "many/0.jpg", 2, folders=root / "few", **filters)))
        == expected
    )
    assert populated_index.search(root / "many/0.jpg", folders=root / "many", **filters) == []


def test_similarity_depends_on_the_two_images_alone(populated_index, root):
    everywhere = {hit.path: hit.similarity for hit in populated_index.search(make_photo(99), 100)}
    for hit in populated_index.search(make_photo(99), folders=root / "few"):
        assert hit.similarity == pytest.approx(everywhere[hit.path], abs=1e-5)


def test_min_similarity_removes_dissimilar_hits(populated_index, root):
    stripes = np.tile(np.array([[0], [255]], np.uint8), (60, 160))
    assert max(hit.similarity for hit in populated_index.search(stripes)) < 0.5
    assert populated_index.search(stripes, min_similarity=0.5) == []
    everything = populated_index.search(root / "many/0.jpg", 100)
    threshold = sorted(hit.similarity for hit in everything)[30]
    passing = [hit for hit in everything if hit.similarity >= threshold]
    assert populated_index.search(root / "many/0.jpg", 25, min_similarity=threshold) == passing[:25]


def test_several_examples_and_counter_examples(populated_index, root):
    assert set(get_stems(populated_index.search([make_photo(3), make_photo(8)], 2))) == {"3", "8"}
    plain = get_stems(populated_index.search(root / "many/0.jpg", 100))
    assert (
        get_stems(populated_index.search(root / "many/0.jpg", 100, unlike=make_photo(int(plain[0])))).index(
            plain[0]
        )
        > 10
    )
    assert plain[0] not in get_stems(
        populated_index.search(root / "many/0.jpg", 100, unlike=root / f"many/{plain[0]}.jpg")
    )


def test_a_region_searches_for_that_part(populated_index):
    pair = np.hstack([make_photo(11), make_photo(12)])
    assert get_stems(populated_index.search(pair, 1, region=(0, 0, 240, 160))) == ["11"]
    assert get_stems(populated_index.search(pair, 1, region=(240, 0, 240, 160))) == ["12"]


def test_search_many_equals_single_searches_and_survives_a_bad_query(populated_index, root, tmp_path, caplog):
    queries = [*write_photos(tmp_path, range(100, 140)), root / "many/1.jpg", make_photo(2)]
    results = populated_index.search_many([tmp_path / "missing.jpg", *queries], n=5)
    assert [get_stems(hits) for hits in results] == [
        [],
        *(get_stems(populated_index.search(query, 5)) for query in queries),
    ]
    assert "missing.jpg" in caplog.text


def test_vectors_has_a_row_for_each_file(populated_index, root):
    paths, vectors = populated_index.vectors()
    assert set(paths) == set(root.rglob("*.jpg"))
    assert (vectors.dtype, len(vectors)) == (np.float32, 63)
    some, rows = populated_index.vectors(folders=root / "few")
    np.testing.assert_array_equal(rows, vectors[[paths.index(path) for path in some]])


def test_a_changed_query_file_is_read_again(index, tmp_path):
    paths = write_photos(tmp_path / "p", range(5))
    index.add(tmp_path / "p")
    make_photo(3).save(paths[0])
    assert get_stems(index.search(paths[0], 1)) == ["3"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"after": "01/02/2021"}, "is not a date"),
        ({"n": -1}, "negative"),
        ({"method": "nope"}, "unknown method 'nope'"),
        ({"method": "markov:color=1"}, "no parameter 'color'"),
        ({"significance": 0.01}, "no significance test"),
        ({"min_similarity": 80}, "between 0 and 1"),
    ],
)
def test_wrong_arguments_are_named(populated_index, options, message):
    with pytest.raises(UsageError, match=message):
        populated_index.search(make_photo(0), **options)


def test_a_missing_query_is_named(populated_index):
    with pytest.raises(UnreadableImage, match=r"nowhere\.jpg"):
        populated_index.search("nowhere.jpg")
