import pytest

from lookalike.browsing.remote_picture import RemotePicture
from lookalike.errors import NotFound
from lookalike.web import uploads


def test_the_least_recently_used_upload_is_evicted_and_idle_ones_expire(monkeypatch):
    monkeypatch.setattr(uploads, "MEMORY_BUDGET", 200)
    cache, image = uploads.UploadCache(), RemotePicture(None, bytes(100))
    first, second = cache.add_upload(image), cache.add_upload(image)
    cache.get_upload(first)
    cache.add_upload(image)
    assert cache.get_upload(first) is image
    with pytest.raises(NotFound):
        cache.get_upload(second)
    monkeypatch.setattr(uploads, "IDLE_TIMEOUT", -1)
    with pytest.raises(NotFound):
        cache.get_upload(first)
