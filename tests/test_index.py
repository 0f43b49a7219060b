"""The documentation and the error translation of `Index`."""

import inspect
import pydoc
import sqlite3
from annotationlib import Format

import pytest

from lookalike import Index, LookalikeError, UsageError, cleanup
from lookalike.indexing.indexer import Indexer
from lookalike.search.request import SearchRequest
from lookalike.store import browse


@pytest.mark.parametrize(
    ("method", "delegate", "unlisted"),
    [
        (Index.add, Indexer.update, set()),
        (Index.update_all, Indexer.update, {"files"}),
        (Index.watch, Indexer.update, {"files"}),
        (Index.search, SearchRequest, set()),
        (Index.plan_clean, cleanup.create_plan, {"links"}),
        (Index.plan_choices, cleanup.plan_choices, {"links"}),
        (Index.purge, cleanup.purge_quarantine, set()),
    ],
)
def test_help_names_every_option(method, delegate, unlisted):
    parameters = inspect.signature(delegate, annotation_format=Format.STRING).parameters.values()
    options = {each.name for each in parameters if each.default is not each.empty} - unlisted
    options -= inspect.signature(method, annotation_format=Format.STRING).parameters.keys()
    assert options and not {name for name in options if f"`{name}`" not in method.__doc__}


def test_help_describes_every_public_method():
    text = pydoc.render_doc(Index, renderer=pydoc.plaintext)
    for name, member in vars(Index).items():
        if not name.startswith("_"):
            assert member.__doc__.splitlines()[0] in text, name


def test_catalogue_errors_are_translated_in_generators_and_in_views(index, monkeypatch):
    def raise_error(*_):
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr(browse, "count_images", raise_error)
    with pytest.raises(LookalikeError, match="disk I/O error"):
        index.browse().count_images()
    monkeypatch.setattr("lookalike.search.searcher.find_entries_by_content", raise_error)
    entries = index.files_of([1])
    with pytest.raises(LookalikeError, match="disk I/O error"):
        next(entries)


def test_an_empty_list_is_not_taken_for_the_whole_index_in_a_view(index):
    with pytest.raises(UsageError, match="`folders` is empty"):
        index.browse([])
