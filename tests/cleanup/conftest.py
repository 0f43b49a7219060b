import pytest
from cleanup.albums import Album


@pytest.fixture
def album(tmp_path):
    album = Album(tmp_path)
    yield album
    album.index.close()


@pytest.fixture
def pair(album):
    """A photo and a smaller copy of it."""
    album.write_files({"a.jpg": 1, "old/b.jpg": (1, "small")})
    return album
