"""An extractor needs one file and one registration, and no retriever."""

import pytest
from PIL import Image

from lookalike import Index, UsageError, describe, methods
from lookalike.store.descriptors import read_descriptor

EXTRACTOR_SOURCE = """
from dataclasses import dataclass

import numpy as np

from lookalike.features.extractor import Extractor


@dataclass(frozen=True)
class RedLevels(Extractor):
    name = "red_levels"
    size: int = 64

    def describe(self, picture):
        return np.unique(picture.pixels(self.size)[..., 0]).astype(np.float32)
"""


def test_registered_extractor_is_indexed_without_a_search_array(tmp_path, monkeypatch):
    (tmp_path / "red_levels.py").write_text(EXTRACTOR_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(methods.EXTRACTORS, "red_levels", "red_levels:RedLevels")

    path = tmp_path / "photos" / "two_levels.png"
    path.parent.mkdir()
    image = Image.new("RGB", (8, 8), (10, 0, 0))
    image.paste((200, 0, 0), (0, 0, 4, 8))
    image.save(path)
    assert describe(path, "red_levels:size=8").tolist() == [10, 200]
    with Index(tmp_path / "index", jobs=1) as index:
        index.add(path.parent, ["red_levels", "fingerprint"])
        assert index.methods() == ["red_levels:size=64", "fingerprint"]
        stored = read_descriptor(
            index.catalogue.db, methods.get_extractor("red_levels"), index.get_entry(path).content
        )
        assert stored.tolist() == [10, 200]
        assert not list(index.path.glob("arrays/*"))
        with pytest.raises(UsageError, match="not for searching"):
            index.search(path, method="red_levels")
        with pytest.raises(UsageError, match="not for searching"):
            index.vectors("red_levels")
