"""Arguments of the wrong type, empty selections and missing paths."""

import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from support import make_photo, write_photos

from lookalike import Index, UsageError
from lookalike.cli import cli
from lookalike.evaluation import Vectors

ARRAY = np.zeros((8, 8, 3), np.uint8)
VECTORS = Vectors(["a.jpg"], np.zeros((1, 2)))


@pytest.mark.parametrize(
    ("method_name", "arguments", "options", "parameter"),
    [
        ("add", [[ARRAY]], {}, "folders"),
        ("add", [ARRAY], {}, "folders"),
        ("add", [b"bytes"], {}, "folders"),
        ("add", ["null\0"], {}, "folders"),
        ("add", [VECTORS], {}, "folders"),
        ("add", [".", VECTORS], {}, "methods"),
        ("add", [], {"files": [make_photo(1)]}, "files"),
        ("add", [], {"exclude": [1]}, "exclude"),
        ("add", [], {"executor": "local"}, "executor"),
        ("add", [], {"progress": True}, "progress"),
        ("update_all", [], {"jobs": "2"}, "jobs"),
        ("groups", [VECTORS], {}, "folders"),
        ("groups", [], {"method": VECTORS}, "method"),
        ("groups", [], {"count": 2.5}, "count"),
        ("search", [ARRAY, "5"], {}, "n"),
        ("search", [ARRAY], {"min_size": "large"}, "min_size"),
        ("search", [ARRAY], {"min_similarity": "0.5"}, "min_similarity"),
        ("search_many", [None], {}, "queries"),
        ("get_entry", [ARRAY], {}, "file"),
        ("duplicates", [], {"keep": 1}, "keep"),
        ("plan_clean", [], {"protect": 1}, "protect"),
        ("clean", ["photos"], {}, "plan"),
        ("undo", ["1"], {}, "run"),
    ],
)
def test_a_wrong_type_is_a_usage_error_that_names_the_parameter(
    index, method_name, arguments, options, parameter
):
    with pytest.raises(UsageError, match=f"`{parameter}` must be"):
        getattr(index, method_name)(*arguments, **options)


@pytest.mark.parametrize("path", [":memory:", "", 1])
def test_an_index_needs_a_directory_path(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="`path`"):
        Index(path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("make_empty", [list, tuple, lambda: iter([])])
def test_an_empty_list_selects_nothing_and_an_omitted_one_everything(index, tmp_path, make_empty):
    (path,) = write_photos(tmp_path / "p", [1])
    shutil.copyfile(path, tmp_path / "p/1 (1).jpg")
    (tmp_path / "p/empty.jpg").touch()
    index.add(tmp_path / "p")
    contents = [index.get_entry(path).content]
    calls = [
        lambda **options: index.plan_clean(**options).removals,
        lambda **options: index.search(make_photo(1), **options),
        lambda **options: index.search_many([make_photo(1)], **options)[0],
        lambda **options: index.vectors(**options)[0],
        lambda **options: index.gallery(**options).ids,
        lambda **options: list(index.files_of(contents, **options)),
        index.duplicates,
        index.groups,
        index.skipped,
    ]
    for call in calls:
        assert len(call()) > 0 and len(call(folders=make_empty())) == 0
    assert not index.plan_clean(tmp_path / "p", against=make_empty()).removals
    assert list(index.watch(make_empty())) == []
    assert index.forget(make_empty()) == 0 and index.status().images == 2


@pytest.mark.parametrize(
    "arguments",
    [
        "index typo",
        "forget typo",
        "groups typo",
        "groups typo --no-update",
        "dupes typo",
        "dupes typo --no-update",
        "dupes p --against typo",
        "clean typo",
        "serve typo",
        "evaluate typo",
        "search typo.jpg",
        "search p/1.jpg --in typo",
        "search p/1.jpg --in typo --no-update",
    ],
)
def test_a_missing_path_is_a_usage_error(index, tmp_path, monkeypatch, arguments):
    write_photos(tmp_path / "p", [1])
    index.add(tmp_path / "p")
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(cli, arguments.split(), env={"LOOKALIKE_INDEX": str(index.path)})
    assert result.exit_code == 2 and "typo" in result.stderr
