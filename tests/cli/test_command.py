import csv
import dataclasses
import enum
import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support import build_command, invoke_command, make_photo, run_command, write_photos

from lookalike import Index
from lookalike.cli import COMMANDS
from lookalike.indexing.summary import Summary

UNSAFE_NAME = os.fsdecode(b"=1+1 <b>\x1b[31m\n\xe9.jpg") if sys.platform == "linux" else "=1+1.jpg"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("command")
    write_photos(root / "p", range(6))[5].rename(root / "p" / UNSAFE_NAME)
    (root / "p/empty.jpg").touch()
    make_photo(2).save(root / "query.png")
    result = run_command("search", "query.png", "--in", "p", "--index", "index", "-n", "1", cwd=root)
    assert result.stdout.split()[:3] == [result.stdout[:5], str(root / "p/2.jpg"), "[verified:"]
    assert "6 added, 1 skipped (1 empty" in result.stderr
    return root


@pytest.fixture
def invoke(root, monkeypatch):
    monkeypatch.chdir(root)

    def invoke(*arguments, status=0, stdin=None):
        return invoke_command(*arguments, "--index", "index", status=status, input=stdin)

    return invoke


@pytest.mark.parametrize(
    "arguments",
    [["forget", ""], ["index", ""], ["search", "query.png", "--in", ""], ["status", "--index", ""]],
)
def test_an_empty_name_is_not_the_working_directory(root, monkeypatch, arguments):
    monkeypatch.chdir(root)
    result = invoke_command(*arguments, status=2, env={"LOOKALIKE_INDEX": "index"})
    assert "the name is empty" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["typo.png"], 2, "not found"),
        (["query.png", "--not", "p/empty.jpg"], 1, "empty file"),
        (["query.png", "--region", "900,900,5,5"], 2, "outside the picture"),
        (["query.png", "--after", "May"], 2, "not a date"),
        (["query.png", "--significance", "0.01"], 2, "no significance test"),
        (["query.png", "--html", "nowhere/sheet.html"], 2, "no directory"),
    ],
)
def test_an_invalid_argument_is_refused_before_the_directory_is_indexed(
    invoke, tmp_path, arguments, status, message
):
    write_photos(tmp_path / "new", [9])
    assert message in invoke("search", *arguments, "--in", str(tmp_path / "new"), status=status).stderr
    assert str(tmp_path) not in invoke("status").stdout


def test_a_list_of_queries_may_be_empty_or_contain_file_uris(invoke, root):
    each = ["search", "--each", "--files-from", "-", "--json"]
    assert json.loads(invoke(*each, stdin="").stdout) == []
    uri = (root / "p/1.jpg").as_uri().replace("1.jpg", "%31.jpg")
    [answer] = json.loads(invoke(*each, stdin=uri).stdout)
    assert answer["query"] == str(root / "p/1.jpg") and len(answer["hits"]) == 5


def test_a_sheet_shows_counterexamples_and_the_region(invoke, tmp_path):
    invoke(
        "search", "p/0.jpg", "--not", "p/1.jpg", "--region", "0,0,90,80", "--html", str(tmp_path / "s.html")
    )
    page = (tmp_path / "s.html").read_text("utf-8")
    assert "counter-example" in page and "region 0,0,90,80" in page


def test_watch_reports_each_change_once(invoke, root, monkeypatch):
    summaries = [Summary(offline=[root / "usb"]), Summary(unchanged=77)]  # offline, then online
    monkeypatch.setattr(Index, "watch", lambda *arguments, **options: summaries)
    messages = invoke("index", "p", "--watch").stderr.partition("Watching")[2]
    assert "usb" not in messages and "77 unchanged" in messages


def test_csv_has_significance_columns_when_frar_is_the_only_method(root):
    index_option = ["--index", str(root / "frar-index")]
    invoke_command("index", str(root / "p"), "--method", "frar", *index_option)
    result = invoke_command("search", str(root / "query.png"), "--csv", *index_option)
    assert float(next(csv.DictReader(io.StringIO(result.stdout)))["p_value"]) > 0.5


def test_a_read_only_index_is_searched_without_writing(invoke, root, monkeypatch):
    expected = invoke("search", "query.png").stdout
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # as root may write anywhere
    before = os.stat(root / "index").st_mtime_ns
    result = invoke("search", "query.png", "--in", "p")
    assert result.stdout == expected and "read-only" in result.stderr
    assert "read-only" in invoke("index", status=1).stderr
    assert os.stat(root / "index").st_mtime_ns == before


def test_all_output_formats_agree_and_names_stay_text(invoke, root):
    hits = json.loads(invoke("search", "p/0.jpg", "--json").stdout)
    paths = [hit["path"] for hit in hits]
    assert sorted(paths) == sorted(
        str(root / "p" / name) for name in ["1.jpg", "2.jpg", "3.jpg", "4.jpg", UNSAFE_NAME]
    )
    assert all(0 <= hit["similarity"] <= 1 for hit in hits)
    assert invoke("search", "p/0.jpg", "-0").stdout_bytes.split(b"\0") == [*map(os.fsencode, paths), b""]
    table = os.fsdecode(invoke("search", "p/0.jpg", "--csv").stdout_bytes)
    assert [row["path"] for row in csv.DictReader(io.StringIO(table, newline=""))] == paths
    text = invoke("search", "p/0.jpg").stdout
    assert len(text.splitlines()) == 5
    assert "\x1b" not in text


def test_a_query_is_read_from_standard_input(invoke, root):
    result = invoke("search", "-", "-n", "1", "-0", stdin=(root / "query.png").read_bytes())
    assert result.stdout == f"{root}{os.sep}p{os.sep}2.jpg\0"


def test_each_continues_after_an_unreadable_query(invoke, root):
    listing = b'\xef\xbb\xbfquery.png\r\n\r\n"p/1.jpg" \r\n'
    result = invoke("search", "--each", "p", "--files-from", "-", "-n", "2", "--json", stdin=listing)
    results = json.loads(result.stdout)
    assert [len(result["hits"]) for result in results] == [2] * 6 + [0, 2, 2]
    assert results[-2]["hits"][0]["path"] == str(root / "p/2.jpg")
    assert "Searched for 8 images; 1 skipped" in result.stderr


def test_the_contact_sheet_is_self_contained(invoke, tmp_path):
    invoke("search", "query.png", "--html", str(tmp_path / "sheet.html"))
    page = (tmp_path / "sheet.html").read_text("utf-8")
    assert page.count("data:image/jpeg") == 7
    assert "=1+1 <b>" not in page


def test_a_reader_that_stops_early_is_no_error(root):
    command = build_command("search", root / "p/0.jpg", "--index", root / "index")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_status_lists_directories_and_skipped_files(invoke, root):
    status = json.loads(invoke("status", "--json").stdout)
    assert status["folders"] == [
        {"path": str(root / "p"), "images": 6, "offline": 0, "exclude": [], "videos": 0}
    ]
    assert sum(status["skipped"].values()) == 1
    assert "empty.jpg: empty" in invoke("status", "--skipped").stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["search"], 2, "give an image"),
        (["search", "p"], 2, "is a directory"),
        (["search", "query.png", "--json", "--csv"], 2, "only one of"),
        (["search", "query.png", "--region", "1,2,3"], 2, "40,30,200,150"),
        (["search", "query.png", "--method", "sift"], 2, "unknown method"),
        (["search", "gone.jpg"], 2, "gone.jpg"),
        (["search", "p/empty.jpg"], 1, "empty.jpg: empty"),
        (["search", "query.png", "--in", "typo"], 2, "typo: no such directory"),
        (["search", "query.png", "--in", "typo", "--no-update"], 2, "typo: no such directory"),
        (["forget", "typo"], 2, "no such directory"),
        (["forget", "index"], 1, "not in the index"),
    ],
)
def test_errors_have_a_message_and_an_exit_status(invoke, arguments, status, message):
    result = invoke(*arguments, status=status)
    assert (result.stdout, message in result.stderr) == ("", True), result.stderr


def test_watch_indexes_new_files(tmp_path):
    write_photos(tmp_path, [1])
    with subprocess.Popen(
        build_command("index", tmp_path, "--watch"), stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            next(line for line in process.stderr if "Watching" in line)
            make_photo(2).save(tmp_path / "part", "JPEG")
            (tmp_path / "part").rename(tmp_path / "2.jpg")
            assert "1 added, 1 unchanged" in process.stderr.readline()
        finally:
            process.kill()


@pytest.mark.parametrize("arguments", [["--help"], ["status"], *([name, "--help"] for name in COMMANDS)])
def test_light_commands_import_nothing_heavy(arguments):
    result = run_command(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "numba", "PIL", "fastapi"}


def test_shell_completion():
    assert "_LOOKALIKE_COMPLETE" in run_command("completion", "bash").stdout
    variables = {
        "_LOOKALIKE_COMPLETE": "bash_complete",
        "COMP_WORDS": "lookalike search --method mc",
        "COMP_CWORD": "3",
    }
    assert run_command(env=os.environ | variables).stdout.split() == ["plain,mcn"]


def test_index_after_dupes_alone_makes_the_directory_searchable(tmp_path):
    paths = write_photos(tmp_path / "p", [1, 2])
    for arguments in ["dupes", tmp_path / "p"], ["index"]:
        run_command(*arguments)
    assert run_command("search", paths[0], "-0").stdout == f"{paths[1]}\0"


def test_an_update_with_no_change_loads_no_numba(index, tmp_path):
    write_photos(tmp_path / "p", [1])
    index.add(tmp_path / "p")
    result = run_command("index", "--index", index.path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "1 unchanged" in result.stderr and "numba" not in result.stderr


@pytest.mark.parametrize(
    "arguments", [["index"], ["search", "p/1.jpg", "--in"], ["dupes"], ["clean"]], ids=lambda each: each[0]
)
def test_summaries_count_files_ignored_for_their_suffix(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path / "p", [1])
    for name in "a.wav", "b.wav", "c.pdf":
        (tmp_path / "p" / name).write_text("data")
    for _ in "first update", "update with no change":
        assert "3 ignored by suffix (2 .wav, 1 .pdf)" in invoke_command(*arguments, "p").stderr
    if arguments[0] in ("index", "dupes"):  # These also take the whole index.
        assert "3 ignored by suffix" in invoke_command(*arguments).stderr


def test_typed_details_of_a_hit_are_serialized(invoke, monkeypatch):
    @dataclasses.dataclass(frozen=True, slots=True)
    class Match:
        inlier_count: np.integer
        polygon: np.ndarray
        model: enum.Enum

    match = Match(np.int64(12), np.eye(2, dtype=np.float32), enum.Enum("Model", {"AFFINE": "affine"}).AFFINE)
    search = Index.search

    def search_with_details(*arguments, **options):
        return [dataclasses.replace(hit, details={"fit": match}) for hit in search(*arguments, **options)]

    monkeypatch.setattr(Index, "search", search_with_details)
    [hit] = json.loads(invoke("search", "query.png", "-n", "1", "--json").stdout)
    assert hit["fit"] == {"inlier_count": 12, "polygon": [[1, 0], [0, 1]], "model": "affine"}


def test_words_instead_of_an_image_suggest_the_text_option():
    assert "after --text" in run_command("search", "a red bus", status=2).stderr
