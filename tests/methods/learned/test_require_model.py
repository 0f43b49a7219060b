"""The test suite downloads a model only in CI."""

import pytest
from support import require_model

from lookalike.methods import learned


@pytest.fixture
def downloads(model_directory, monkeypatch):
    requested = []
    monkeypatch.setattr(learned, "download", requested.append)
    return requested


def test_a_missing_model_skips_the_test_outside_ci(downloads, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    with pytest.raises(pytest.skip.Exception, match=r"1,505 MB.*learned\.download\('text'\)"):
        require_model("text")
    assert downloads == []


def test_a_missing_model_is_downloaded_in_ci(downloads, monkeypatch):
    monkeypatch.setenv("CI", "true")
    require_model("text")
    assert downloads == ["text"]
