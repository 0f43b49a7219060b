"""`clean`, `undo` and `purge` as the user types them."""

import csv
import io
import json
import os
import subprocess

import pytest
import support
from cleanup.albums import InProcessIndex
from support import invoke_command

from lookalike import Index


@pytest.fixture
def run(pair, monkeypatch):
    monkeypatch.setattr("lookalike.cli.options.Index", InProcessIndex)
    pair.write_files({"crop.jpg": (1, "cropped")})

    def invoke(*arguments, status=0, lossy=True, **options):
        arguments += ("--lossy",) * (lossy and arguments[0] == "clean")
        return invoke_command(*arguments, "--index", pair.index.path, status=status, **options)

    return invoke


def test_without_a_terminal_or_yes_nothing_is_done(pair, run):
    before = pair.read_all_files()
    result = run("clean", pair.root, input="y\n")
    assert f"keep      {pair / 'a.jpg'}\n  remove  {pair / 'old/b.jpg'}  [same picture" in result.stdout
    assert f"leave*  {pair / 'crop.jpg'}" in result.stdout
    assert "Add --yes" in result.stderr
    assert pair.read_all_files() == before


def test_default_plan_lists_lossy_candidates_and_emptied_directories(pair, run):
    pair.write_files({"album/a.jpg": 1})
    size = (pair / "old/b.jpg").stat().st_size
    result = run("clean", pair.root, lossy=False)
    assert (
        f"leave*  {pair / 'old/b.jpg'}  [it is resized or recompressed, {size / 1000:.1f} kB]"
        in result.stdout
    )
    assert f"empties   {pair / 'album'}\n" in result.stdout
    assert f"--lossy would free up to {size / 1000:.1f} kB more, in 1 resized" in result.stderr
    plan = json.loads(run("clean", pair.root, "--json", lossy=False).stdout)
    assert (plan["lossy_gain"], plan["emptied_directories"]) == (size, [str(pair / "album")])
    assert [(each["path"], each["size"]) for each in plan["left"] if each["lossy"]] == [
        (str(pair / "old/b.jpg"), size)
    ]


def test_clean_undo_and_purge(pair, run):
    before = pair.read_all_files()
    assert "lookalike undo 1 --index" in run("clean", pair.root, "--yes").stderr
    assert "1 quarantined" in run("undo", "--list").stdout
    assert run("undo").stdout == f"restored  {pair / 'old/b.jpg'}\n"
    assert pair.read_all_files() == before
    run("clean", pair.root, "--yes", "--picks-from", "-", input=f"{pair / 'crop.jpg'}\n")
    run("purge", "--dry-run")
    assert "add --yes" in run("purge", input="y\n", status=1).stderr
    assert "Deleted 2 files" in run("purge", "--yes").stderr
    assert list(pair.read_all_files()) == ["a.jpg"]
    assert [each["purged"] for each in json.loads(run("undo", "--list", "--json").stdout)] == [2, 0]


def test_purge_reports_kept_files_and_differing_files(pair, run):
    (pair / "a (1).jpg").write_bytes((pair / "a.jpg").read_bytes())
    run("clean", pair.root, "--yes", "--pick", pair / "crop.jpg")
    result = run("purge", "--dry-run")
    assert f"quarantined copy of {pair / 'crop.jpg'}  [! differs from {pair / 'a.jpg'}]" in result.stdout
    assert f"quarantined copy of {pair / 'a (1).jpg'}  [identical to {pair / 'a.jpg'}]" in result.stdout
    assert "No identical file was found for 2 files" in result.stderr


@pytest.mark.parametrize("command", ["undo", "purge"])
@pytest.mark.parametrize("argument", ["Pictures", "0", "9" * 30])
def test_run_argument_must_be_a_positive_integer(run, command, argument):
    assert "undo --list" in run(command, argument, status=2).stderr


def test_machine_readable_plan(pair, run):
    plan = json.loads(run("clean", pair.root, "--json").stdout)
    assert [(each["path"], each["keep"], each["held"]) for each in plan["remove"]] == [
        (str(pair / "old/b.jpg"), str(pair / "a.jpg"), None)
    ]
    rows = csv.DictReader(io.StringIO(run("clean", pair.root, "--csv").stdout))
    assert [row["action"] for row in rows] == ["remove", "leave"]
    assert run("clean", pair.root, "-0").stdout == f"{pair / 'old/b.jpg'}\0"
    done = json.loads(run("clean", pair.root, "--json", "--yes").stdout)
    assert done["run"] == 1
    assert os.path.getsize(done["remove"][0]["held"]) == done["gain"]


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids control characters in names")
def test_control_characters_in_names_are_escaped(pair, run):
    pair.write_files({"\x1b[2J\nkeep.jpg": (1, "recompressed")})
    assert "\\x1b[2J\\nkeep.jpg" in run("clean", pair.root).stdout


def test_usage_error_moves_nothing(pair, run, monkeypatch):
    monkeypatch.chdir(pair.root)
    before = pair.read_all_files()
    for arguments in (
        [],
        [""],
        ["typo"],
        [".", "--against", "typo"],
        [".", "--protect", "typo"],
        [".", "--keep", "odlest"],
        [".", "--dry-run"],
    ):
        run("clean", "--yes", *arguments, status=2)
    assert pair.read_all_files() == before


def test_a_purge_that_can_delete_nothing_fails_with_the_reason(pair, run):
    run("clean", pair.root, "--yes")
    (pair / "a.jpg").unlink()
    assert "the kept file is gone" in run("purge", "--yes", status=1).stderr


def test_confirmation_prompt_at_a_terminal(pair):
    pty = pytest.importorskip("pty")
    pair.plan()
    for arguments, answer, counts in [
        (["clean", pair.root, "--lossy"], b"\n", []),
        (["clean", pair.root, "--lossy"], b"y\n", [(1, 0)]),
        (["purge"], b"n\n", [(1, 0)]),
        (["purge"], b"y\n", [(0, 1)]),
    ]:
        controller, terminal = pty.openpty()
        os.write(controller, answer)
        command = support.build_command(*arguments, "--index", pair.index.path)
        subprocess.run(command, stdin=terminal, stdout=terminal, stderr=terminal, timeout=300, check=True)
        os.close(terminal)
        os.close(controller)
        with Index(pair.index.path) as index:
            assert [(each.held, each.purged) for each in index.runs()] == counts
