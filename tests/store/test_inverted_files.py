"""A stored inverted file, compared with one that is built in memory from the same descriptors."""

import dataclasses
import itertools
import os

import numpy as np
import pytest
from support import write_photos

from lookalike import Index
from lookalike.methods.base import InvertedFileRetriever, Method
from lookalike.ranking.segments import Segment
from lookalike.store import inverted_files, layout, segment_files

WORD_COUNT = 256
ALL_WORDS = np.arange(WORD_COUNT)


@dataclasses.dataclass(frozen=True)
class Levels(Method, InvertedFileRetriever):
    """A posting for each sample of a thumbnail, under the word that is its value."""

    name = "levels"

    def describe(self, picture):
        return picture.pixels(6).ravel().astype(np.float32)

    def build_segment(self, descriptors, first_position):
        words = np.concatenate(descriptors).astype(int)
        positions = np.repeat(first_position + np.arange(len(descriptors)), [*map(len, descriptors)])
        order = np.argsort(words, stable=True)
        offsets = np.cumsum([0, *np.bincount(words, minlength=WORD_COUNT)])
        return Segment(offsets, (positions[order].astype(np.uint32), words[order].astype(np.uint8)))

    def rank(self, query, gallery, n):
        raise NotImplementedError

    def measure(self, query, descriptors):
        raise NotImplementedError


@pytest.fixture(autouse=True)
def _use_small_segments(monkeypatch):
    monkeypatch.setattr(inverted_files, "BATCH_ITEM_COUNT", 2)
    monkeypatch.setattr(inverted_files, "MAX_MERGED_SEGMENTS", 3)
    monkeypatch.setattr(inverted_files, "MIN_SIZE_RATIO", 2)
    monkeypatch.setattr(segment_files, "BLOCK_SIZE", 64)


@pytest.fixture
def add_photos(index, tmp_path):
    def add_photos(seeds, directory="photos"):
        index.add(write_photos(tmp_path / directory, seeds, (24, 16))[0].parent, [Levels()])

    return add_photos


def list_segment_files(index):
    return sorted(index.path.glob("arrays/*/*-segment"), key=lambda path: int(path.name.split("-")[1]))


def list_ranges(index):
    return [tuple(map(int, path.name.split("-")[1:3])) for path in list_segment_files(index)]


def read_lists(segments, words):
    return [
        [value for s in segments for value in s.columns[i][s.offsets[word] : s.offsets[word + 1]].tolist()]
        for word in words
        for i in range(2)
    ]


def assert_lists_are_correct(index, words=ALL_WORDS):
    """Read them as a new process would."""
    index.indexer.galleries.unmap_arrays()
    with Index(index.path) as reader:
        gallery = reader.gallery(Levels())
        expected = Levels().build_segment(gallery.load_descriptors(np.arange(len(gallery.ids))), 0)
        assert read_lists(Levels().get_segments(gallery, words), words) == read_lists([expected], words)


def flip_bit(index, path, offset):
    index.indexer.galleries.unmap_arrays()
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def test_new_items_extend_the_file_and_small_segments_merge(index, add_photos):
    add_photos(range(20))
    (large,) = list_segment_files(index)
    history = []
    for seed in range(20, 36):
        add_photos([seed])
        history.append(list_ranges(index))
        assert large.exists() or seed >= 30  # It stays while it has twice as many items as the rest.
        assert_lists_are_correct(index)
    assert history[:3] == [[(0, 20), (20, 21)], [(0, 20), (20, 22)], [(0, 20), (20, 22), (22, 23)]]
    assert not large.exists() and max(map(len, history)) <= 5
    assert all(a[1] == b[0] for ranges in history for a, b in itertools.pairwise(ranges))


def test_an_update_without_changes_writes_nothing(index, add_photos, tmp_path):
    add_photos(range(5))
    expected = {path: path.stat().st_mtime_ns for path in index.path.glob("arrays/*/*")}
    index.add(tmp_path / "photos", [Levels()])
    assert {path: path.stat().st_mtime_ns for path in index.path.glob("arrays/*/*")} == expected


@pytest.mark.parametrize("damage", ["first posting", "second column", "footer", "length", "empty", "deleted"])
def test_a_damaged_segment_is_rebuilt_alone(index, add_photos, damage):
    add_photos(range(8))
    add_photos([8, 9])
    intact, path = list_segment_files(index)
    index.indexer.galleries.unmap_arrays()
    if damage == "deleted":
        path.unlink()
    elif damage == "empty":
        os.truncate(path, 0)
    else:  # The first column has 2 × 72 postings of 4 bytes.
        flip_bit(
            index, path, {"first posting": 0, "second column": 600, "footer": -200, "length": -1}[damage]
        )
    assert_lists_are_correct(index)
    assert list_ranges(index) == [(0, 8), (8, 10)] or os.name == "nt"
    assert intact.exists()


def test_only_the_lists_that_are_read_are_verified(index, add_photos, caplog):
    add_photos(range(8))
    flip_bit(index, *list_segment_files(index), 0)
    assert_lists_are_correct(index, ALL_WORDS[200:])
    assert "damaged" not in caplog.text
    assert_lists_are_correct(index, ALL_WORDS[:100])
    assert "damaged" in caplog.text


def test_a_merge_does_not_copy_damage(index, add_photos):
    add_photos(range(4))
    flip_bit(index, *list_segment_files(index), 0)
    add_photos(range(4, 8))
    assert list_ranges(index) == [(0, 8)] or os.name == "nt"
    assert_lists_are_correct(index)


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot truncate a mapped file")
def test_a_segment_that_is_truncated_while_mapped_is_not_read(index, add_photos):
    add_photos(range(8))
    gallery = index.gallery(Levels())
    expected = read_lists(Levels().get_segments(gallery, ALL_WORDS), ALL_WORDS)
    os.truncate(*list_segment_files(index), 0)
    assert read_lists(Levels().get_segments(gallery, ALL_WORDS), ALL_WORDS) == expected


@pytest.mark.parametrize("write_count", [0, 1, 3, 6])
def test_an_interrupted_build_is_completed_by_a_search(index, add_photos, monkeypatch, write_count):
    write_file, counter = inverted_files.write_segment_file, itertools.count()

    def write_until_interrupted(file, *arguments):
        write_file(file, *arguments)
        if next(counter) == write_count:
            file.truncate(10)
            raise KeyboardInterrupt

    monkeypatch.setattr(inverted_files, "write_segment_file", write_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        add_photos(range(12))
    assert_lists_are_correct(index)


def test_a_gallery_outlives_a_merge_with_later_items(index, add_photos):
    add_photos(range(4))
    with Index(index.path) as reader:
        gallery = reader.gallery(Levels())
        add_photos(range(4, 8))
        assert max(each.columns[0].max() for each in Levels().get_segments(gallery, ALL_WORDS)) == 3
    assert_lists_are_correct(index)


def test_a_segment_of_other_items_is_rejected(index, add_photos):
    add_photos(range(4))
    add_photos([4])
    first, second = list_segment_files(index)
    index.indexer.galleries.unmap_arrays()
    second.write_bytes(first.read_bytes())
    assert_lists_are_correct(index)


def test_forget_erases_the_segments(index, add_photos, tmp_path):
    add_photos(range(4))
    add_photos(range(4, 8), "private")
    paths = list_segment_files(index)
    index.forget(tmp_path / "private")
    assert not any(path.exists() for path in paths)
    assert_lists_are_correct(index)
    assert list_ranges(index) == [(0, 4)]
    layout.require_no_foreign_files(index.path)
    index.forget(methods="levels")
    assert not list(index.path.glob("arrays/*"))
