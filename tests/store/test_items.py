"""A content with several items, through the store, search, grouping, export and `forget`."""

import shutil

import numpy as np
import pytest
from support import make_photo, write_photos

from lookalike import describe
from lookalike.images.picture import Picture
from lookalike.indexing import feature_extraction
from lookalike.methods import get_method

METHODS = "markov", "histogram"
FRAME_SEEDS = range(20, 32)
SECONDS_PER_FRAME = 0.5


def make_frame(seed):
    """The frames resemble each other more than any still image."""
    return np.hstack([make_photo(100), make_photo(seed, (120, 160))])


@pytest.fixture
def clip_path(index, tmp_path, monkeypatch):
    """Index a file with an item for each of `FRAME_SEEDS`, between still images."""

    def iter_items(picture):
        if picture.facts.format != "PNG":
            return [(None, picture)]
        return [(i * SECONDS_PER_FRAME, Picture(make_frame(seed))) for i, seed in enumerate(FRAME_SEEDS)]

    monkeypatch.setattr(feature_extraction, "iter_items", iter_items)
    write_photos(tmp_path / "p/a", [1, 2])
    write_photos(tmp_path / "p/z", [3, 4])
    (tmp_path / "p/clips").mkdir()
    make_photo(0, (300, 300)).save(path := tmp_path / "p/clips/clip.png")
    index.add(tmp_path / "p", METHODS)
    return path


def count_rows(index):
    tables = "contents", "items", "descriptors"
    return [index.catalogue.db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]


def test_each_item_is_stored_once_and_status_counts_contents(index, clip_path):
    assert count_rows(index) == [5, 16, 32]
    assert list(index.status().methods.values()) == [5, 5]
    clip_path.rename(clip_path.with_name("moved.png"))
    assert index.add(clip_path.parent, METHODS).described == 0
    assert index.add(clip_path.parent, "msf").described == 1
    assert count_rows(index) == [5, 16, 44]


@pytest.mark.parametrize("method", ["markov", "histogram", "markov+histogram"])
@pytest.mark.parametrize("options", [{}, {"min_similarity": 0}])
def test_a_file_is_one_hit_at_its_best_item(index, clip_path, method, options):
    for i in (0, 7):
        first, *others = index.search(make_frame(FRAME_SEEDS[i]), 3, method=method, **options)
        assert (first.path, first.time) == (clip_path, i * SECONDS_PER_FRAME)
        assert first.similarity == pytest.approx(1, abs=1e-3)
        assert [(hit.path.suffix, hit.time) for hit in others] == [(".jpg", None)] * 2
        assert index.search(make_frame(FRAME_SEEDS[i]), 2, method=method, offset=1, **options) == others


def test_a_hit_as_an_example_stands_for_its_item(index, clip_path):
    shutil.copyfile(clip_path, copy_path := clip_path.with_name("copy.png"))
    index.add(clip_path.parent, METHODS)
    hits = index.search(make_frame(FRAME_SEEDS[5]), 2)
    assert [(hit.path, hit.time) for hit in hits] == [(clip_path, 2.5), (copy_path, 2.5)]
    assert [(hit.path, hit.time) for hit in index.search(hits[0], 1)] == [(copy_path, 2.5)]
    assert [(hit.path, hit.time) for hit in index.search(clip_path, 1)] == [(copy_path, 0)]


def test_filters_apply_to_every_item(index, clip_path, search_paths, caplog):
    query = make_frame(FRAME_SEEDS[3])
    for filters in ({"folders": clip_path.parent}, {"min_size": 300}):
        assert [(hit.path, hit.time) for hit in index.search(query, **filters)] == [(clip_path, 1.5)]
    assert len(search_paths(max_size=299)) == 4
    clip_path.unlink()
    index.add(clip_path.parent, METHODS)
    assert index.gallery().allowed.sum() == len(search_paths()) == 4
    assert list(index.status().methods.values()) == [4, 4]
    assert not caplog.text


def test_items_do_not_hide_undescribed_contents(index, clip_path, search_paths, caplog):
    index.add(write_photos(clip_path.parent / "new", [5])[0].parent, "histogram")
    search_paths(method="markov")
    assert "has not described 1 indexed image" in caplog.text


def test_each_content_is_in_one_group(index, clip_path):
    paths = [file.path for contents in index.group_contents(count=8) for file in index.files_of(contents)]
    assert sorted(paths) == sorted(clip_path.parents[1].glob("*/*"))


def test_vectors_has_a_row_for_each_item_in_order(index, clip_path):
    paths, vectors = index.vectors("histogram")
    assert paths[2:14] == [clip_path] * 12 and len(paths) == len(vectors) == 16
    method = get_method("histogram")
    gallery = method.build_gallery([describe(make_frame(seed), method) for seed in FRAME_SEEDS])
    np.testing.assert_allclose(vectors[2:14], method.get_vectors(gallery, np.arange(12)))


def test_forget_deletes_every_item(index, clip_path, search_paths):
    assert index.forget(clip_path.parent) == 1
    assert count_rows(index) == [4, 4, 8]
    assert len(index.gallery().ids) == len(search_paths()) == 4
