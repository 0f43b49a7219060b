"""Wildcards, mistyped paths, and file names in usage errors."""

import json
import os
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from support import run_command, write_photos

from lookalike.cli import COMMANDS, cli, options


@pytest.fixture(autouse=True)
def _enter_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["Trip [2020]", "Trip 2", "~", "$HOME"]):
        write_photos(tmp_path / name, [seed])


@pytest.mark.parametrize("name", ["index", "dupes", "clean", "groups", "serve", "forget", "search"])
@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("Trip [2020]", ["Trip [2020]"]),
        ("Trip [2021]", ["Trip [2021]"]),
        ("Trip*", ["Trip 2", "Trip [2020]"]),
        ("Tri? [2020]", ["Trip [2020]"]),
        ("none*", ["none*"]),
        ("~", ["~"]),
        ("$HOME", ["$HOME"]),
    ],
)
def test_path_arguments_expand_only_windows_wildcards(monkeypatch, name, argument, expected):
    monkeypatch.setattr(options, "SHELL_EXPANDS_WILDCARDS", False)
    command = cli.get_command(None, name)
    (parameter,) = (each for each in command.params if isinstance(each, click.Argument))
    paths = command.make_context(name, [argument]).params[parameter.name]
    assert [Path(path).expanduser().absolute() for path in paths] == [Path.cwd() / each for each in expected]


@pytest.mark.parametrize(
    ("name", "flag"), [("index", "--files-from"), ("search", "--files-from"), ("clean", "--picks-from")]
)
def test_a_tilde_in_the_name_of_a_path_list_is_expanded(tmp_path, monkeypatch, name, flag):
    (home := tmp_path / "home").mkdir()
    (home / "list.txt").write_text("a.jpg\nb.jpg\n")
    monkeypatch.chdir("Trip 2")  # which has no file named ~
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(home))
    context = cli.get_command(None, name).make_context(name, [".", flag, os.path.join("~", "list.txt")])
    assert context.params[flag[2:].replace("-", "_")] == ["a.jpg", "b.jpg"]


def test_the_command_takes_brackets_and_option_values_literally():
    run_command("index", "Trip [2020]", "--exclude", "Trip*2", "-j", "1")
    (indexed,) = json.loads(run_command("status", "--json").stdout)["folders"]
    assert (Path(indexed["path"]).name, indexed["exclude"]) == ("Trip [2020]", ["Trip*2"])


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("prefix", [[], ["a", "b"], ["--files-from"], ["--html"], ["--"]])
def test_usage_errors_escape_control_codes(name, prefix):
    arguments = [name, *prefix, f"\x1b]0;title\x07{os.sep}missing"]
    result = CliRunner().invoke(cli, arguments, color=True)
    assert result.exit_code and {"\x1b", "\x07"}.isdisjoint(result.output)


@pytest.mark.parametrize(
    "arguments",
    [
        *([name, "typo"] for name in ["index", "dupes", "clean", "groups", "serve", "forget", "evaluate"]),
        ["search", "typo.jpg"],
        ["search", "--each", "typo"],
        ["search", "Trip 2/1.jpg", "--not", "typo.jpg"],
        ["search", "Trip 2/1.jpg", "--in", "typo"],
        ["dupes", "Trip 2", "--against", "typo"],
        ["dupes", "--not-copies", "Trip 2/1.jpg", "typo.jpg"],
        ["index", "--files-from", "typo"],
        ["evaluate", ".", "--labels", "typo.csv"],
        ["evaluate", ".", "--method", "typo.npz"],
        ["evaluate", ".", "--method", "typo.py:describe"],
    ],
    ids=" ".join,
)
def test_a_mistyped_path_is_a_usage_error(arguments):
    result = CliRunner().invoke(cli, arguments)
    assert (result.exit_code, "typo" in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("option", ["--ignore-color", "--text=dots"])
def test_conflicting_color_options_are_named_as_on_the_command_line(option):
    result = CliRunner().invoke(cli, ["search", "Trip 2/1.jpg", "--match-color=red", option])
    assert (result.exit_code, "--match-color" in result.stderr) == (2, True), result.stderr
