"""A method needs one file in the package and one entry in `METHODS`."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import write_photos

from lookalike import Index, UsageError, methods

METHOD_SOURCE = """
from dataclasses import dataclass

import numpy as np

from lookalike.methods.base import Method
from lookalike.ranking.order import Ranking, best


@dataclass(frozen=True)
class Mosaic(Method):
    name = "mosaic"
    side: int = 4

    def describe(self, picture):
        return picture.pixels(self.side, square=True).ravel() / np.float32(255)

    def measure(self, query, descriptors):
        return {"similarity": 1 - np.abs(np.asarray(descriptors) - query.like[0]).mean(axis=1)}

    def rank(self, query, gallery, n):
        scores = self.measure(query, gallery.rows)["similarity"]
        positions = best(scores, n, gallery.allowed)
        return Ranking(positions, scores[positions])
"""


def test_registered_method_is_listed_indexed_and_searched(tmp_path, monkeypatch, request):
    (tmp_path / "mosaic.py").write_text(METHOD_SOURCE)
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    monkeypatch.setitem(methods.METHODS, "mosaic", "mosaic:Mosaic")
    request.addfinalizer(lambda: sys.modules.pop("lookalike.methods.mosaic", None))

    assert methods.list_methods()[-1].spec == "mosaic"
    paths = write_photos(tmp_path / "photos", range(3))
    with ThreadPoolExecutor(1) as executor, Index(tmp_path / "index") as index:
        index.add(tmp_path / "photos", ["mosaic:side=8"], executor=executor)  # threads share `__path__`
        (hit,) = index.search(paths[1].read_bytes(), n=1, method="mosaic:side=8")
    assert (hit.path.name, hit.similarity) == (paths[1].name, 1)


def test_capabilities_are_attributes_of_the_methods():
    assert [method.name for method in methods.list_methods() if method.needs_model] == ["semantic", "text"]
    assert methods.has_retriever("mrn:channels=h") and not methods.has_retriever("fingerprint")


def test_get_method_rejects_an_extractor_without_a_retriever():
    assert methods.get_extractor("fingerprint").name == "fingerprint"
    with pytest.raises(UsageError, match="fingerprint has no retriever"):
        methods.get_method("fingerprint")
