"""The cache of thumbnails on disk."""

import os

from hypothesis import given
from hypothesis import strategies as st

from lookalike.browsing.thumbnail_cache import ThumbnailCache

KEYS = [f"{number:032x}-512" for number in range(40)]


def make_jpeg(size):
    return bytes(size) + b"\xff\xd9"


@given(st.lists(st.integers(0, 20_000), min_size=1, max_size=len(KEYS)))
def test_the_cache_stays_within_its_limit(tmp_path_factory, sizes):
    directory = tmp_path_factory.mktemp("cache") / "thumbnails"
    cache = ThumbnailCache(directory, 100_000)
    for key, size in zip(KEYS, sizes, strict=False):
        cache.write_thumbnail(key, make_jpeg(size))
        assert cache.read_thumbnail(key) == make_jpeg(size)
        assert sum(path.stat().st_size for path in directory.iterdir()) <= 100_000


def test_eviction_takes_the_least_recently_used_thumbnail_and_no_foreign_file(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(bytes(50_000))
    os.utime(tmp_path / "photo.jpg", (0, 0))
    cache = ThumbnailCache(tmp_path, 4 * 4096)
    for timestamp, key in enumerate(KEYS[:4], 1):
        cache.write_thumbnail(key, make_jpeg(10))
        os.utime(next(tmp_path.glob(f"{key}*")), (timestamp, timestamp))
    cache.read_thumbnail(KEYS[0])
    cache.write_thumbnail(KEYS[4], make_jpeg(10))
    assert [cache.read_thumbnail(key) is not None for key in KEYS[:5]] == [True, False, True, True, True]
    assert (tmp_path / "photo.jpg").exists()


def test_a_truncated_file_or_an_unwritable_directory_is_a_cache_miss(tmp_path):
    (tmp_path / "file").touch()
    for directory, data in ((tmp_path, b"\xff\xd8"), (tmp_path / "file/below", make_jpeg(1))):
        cache = ThumbnailCache(directory)
        cache.write_thumbnail(KEYS[0], data)
        assert cache.read_thumbnail(KEYS[0]) is None
