"""Directories that are equal to, contained in or overlapping another."""

import json
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import support
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from lookalike import Index
from lookalike.cli import cli
from lookalike.duplicates.directories import finder, listing, relations


def write_tree(root, directories):
    """Each character of a directory's value is a file of 10 bytes. Its name differs by directory."""
    for number, (directory, contents) in enumerate(directories.items()):
        (root / directory).mkdir(parents=True, exist_ok=True)
        for content in contents:
            (root / directory / f"{number}-{ord(content)}.dat").write_bytes(b"%010d" % ord(content))


@pytest.fixture
def root(tmp_path):
    return tmp_path.resolve() / "root"


@pytest.fixture
def find_relations(index, root):
    def find(directories=None, selected=".", against=None):
        write_tree(root, directories or {})
        return {
            (
                each.path.relative_to(root).as_posix(),
                each.relation,
                each.other_path.relative_to(root).as_posix(),
                each.size,
            )
            for each in index.repeated_directories(root / selected, against and root / against)
        }

    return find


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        ({"p/1": "ab", "p/2": "cd", "q/x": "a", "q/y/z": "bcd"}, {("q", "equal", "p", 40)}),
        ({"p/1": "ab", "p/2": "cd", "p/3": "e", "q/1": "ab", "q/2": "c"}, {("q", "contained", "p", 30)}),
        ({"p/1": "abc", "p/2": "de", "q": "ab"}, {("q", "contained", "p/1", 20)}),
        ({"p/1": "ab", "p/2": "cd", "a copy": "ab"}, {("a copy", "equal", "p/1", 20)}),
        ({"p/1": "ab", "p/2": "cd", "q/1": "ab", "q/2": "ef"}, {("q/1", "equal", "p/1", 20)}),
        ({"p/1": "abcd", "p/2": "e", "q/1": "abf", "q/2": "g"}, {("q/1", "overlapping", "p/1", 20)}),
        ({"p/1": "abc", "p/2": "def", "q/1": "ag", "q/2": "dh"}, {("q", "overlapping", "p", 20)}),
        ({"p": "abc", "p/old": "ab"}, {("p/old", "contained", "p", 20)}),
        ({"p/1": "ab", "p/2": "ab", "p/3": "ab"}, {("p/2", "equal", "p/1", 20), ("p/3", "equal", "p/1", 20)}),
        ({"p": "abcdefghijk", "q": "almnopqrstu"}, set()),
        ({"p/only/child": "ab", "empty": "", "empty2/x": ""}, set()),
    ],
)
def test_relations_are_at_the_highest_level(find_relations, directories, expected):
    assert find_relations(directories) == expected


def test_hidden_files_count_but_generated_files_and_empty_directories_do_not(find_relations, root):
    write_tree(root, {"p": "ab", "q": "ab", "q/empty": "", "q/@eaDir": "x"})
    (root / "q/.DS_Store").write_bytes(b"view")
    assert find_relations() == {("q", "equal", "p", 20)}
    (root / "q/.nomedia").touch()
    assert find_relations() == {("p", "contained", "q", 20)}
    assert find_relations({"p/.hidden": "cd"}) == {("q", "overlapping", "p", 20)}


def test_a_trash_contains_nothing(find_relations):
    assert find_relations({"p": "ab", "q/.Trash/p": "ab", "r/.Trash": "ab"}) == {("r", "equal", "q", 20)}


def test_a_hidden_file_stands_in_for_no_visible_file(find_relations, root):
    write_tree(root, {"p": "a", "q": "ab"})
    (root / "q/1-97.dat").rename(root / "q/.trashed-1700000000-a.dat")
    assert find_relations() == set()


def test_a_managed_library_is_neither_redundant_nor_a_container(find_relations):
    assert find_relations({"p": "ab", "a.photoslibrary/1": "abc", "b.photoslibrary/1": "a"}) == set()


def test_a_file_that_is_corrupt_since_indexing_contains_nothing(find_relations, index, root, monkeypatch):
    write_tree(root, {"p": "a", "q": "a"})
    entries = [SimpleNamespace(path=str(path), hash=b"before corruption") for path in root.glob("*/*")]
    monkeypatch.setattr(finder, "iter_indexed_files", lambda *_: entries)
    monkeypatch.setattr(listing.ListedFile, "matches_entry", lambda *_: True)  # Bit rot changes no time.
    (root / "p/0-97.dat").write_bytes(bytes(10))
    assert find_relations() == set()
    assert len(finder.find_repeated_directories(index.catalogue, root, use_indexed_hashes=True)) == 1


def test_a_mount_of_another_directory_prevents_containment(find_relations, monkeypatch):
    monkeypatch.setattr(finder._TreeReader, "_was_visited", lambda _, path: path.endswith("mount"))
    assert find_relations({"p": "abc", "q": "ab", "q/mount": "x"}) == {("q", "overlapping", "p", 20)}


def test_an_unreadable_file_or_a_link_prevents_containment(find_relations, index, root, monkeypatch):
    write_tree(root, {"p": "abc", "q": "ab"})
    with monkeypatch.context() as patch:
        patch.setattr(listing, "is_cloud_placeholder", lambda name, status: name == "1-98.dat")
        assert find_relations() == {("q", "overlapping", "p", 10)}
        assert [file.path.name for file in index.repeated_directories(root).unchecked] == ["1-98.dat"]
    support.create_symlink(root / "alias", root / "p")
    support.create_symlink(root / "p/link.dat", root / "q/1-97.dat")
    assert find_relations() == {("q", "contained", "p", 20)}


def test_hard_links_put_no_space_at_stake(find_relations, root):
    write_tree(root, {"p": "a", "q": ""})
    os.link(root / "p/0-97.dat", root / "q/a.dat")
    assert find_relations() == set()


def test_against_limits_the_direction(find_relations):
    directories = {"p/1": "ab", "p/2": "ab", "p/3": "xy", "q/1": "abc", "q/2": "abc"}
    assert find_relations(directories, "p", "q") == {(f"p/{n}", "contained", "q/1", 20) for n in "12"}
    assert find_relations(None, ".", "p") == {("q", "overlapping", "p", 40)}


def test_files_that_differ_only_in_the_middle_are_different(find_relations, root):
    for name in "pq":
        (root / name).mkdir(parents=True)
        (root / name / "a.mov").write_bytes(bytes(50_000) + name.encode() + bytes(50_000))
    assert find_relations() == set()


def test_one_file_in_many_directories_takes_linear_work(find_relations, monkeypatch):
    calls, trim = [], relations.trim_common_ancestors
    monkeypatch.setattr(relations, "trim_common_ancestors", lambda *pair: calls.append(pair) or trim(*pair))
    directories = {f"p/{n}": f"a{chr(1000 + n)}" for n in range(200)} | {f"q/{n}": "a" for n in range(200)}
    assert find_relations(directories) == {("q", "contained", "p/0", 2000)}
    assert len(calls) < 2 * len(directories)


paths = st.lists(st.sampled_from("pqr"), min_size=1, max_size=3).map("/".join)


@pytest.fixture(scope="module")
def shared_index(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("index")) as index:
        yield index


@settings(max_examples=100)
@given(st.dictionaries(paths, st.sets(st.sampled_from("abcde")), min_size=2, max_size=8))
def test_every_relation_is_true_and_redundant_directories_can_all_go(shared_index, directories):
    def read_contents(directory, excluded=()):
        files = (path for path in directory.rglob("*.dat") if not any(map(path.is_relative_to, excluded)))
        return {path.read_bytes() for path in files}

    with tempfile.TemporaryDirectory() as name:
        write_tree(root := Path(name, "root").resolve(), directories)
        result = shared_index.repeated_directories(root)
        for each in result:
            contents, other = read_contents(each.path), read_contents(each.other_path, [each.path])
            if each.relation == "overlapping":
                assert contents & read_contents(each.other_path)
            else:
                assert contents == other if each.relation == "equal" else contents <= other
        redundant = [each.path for each in result if each.relation != "overlapping"]
        assert read_contents(root, redundant) == read_contents(root)
        files = [path for path in root.rglob("*.dat") if any(map(path.is_relative_to, redundant))]
        assert result.gain == 10 * len(files)


def test_the_command(root):
    write_tree(root, {"p": "abc", "q": "ab"})
    result = CliRunner().invoke(cli, ["dupes", str(root), "--by-directory"])
    assert result.stdout == f"{root / 'q'}  [2 files, 20 bytes]\n  is contained in {root / 'p'}  [3 files]\n"
    result = CliRunner().invoke(cli, ["dupes", str(root), "--by-directory", "--json", "--fail-on-match"])
    assert (json.loads(result.stdout)[0]["other_path"], result.exit_code) == (str(root / "p"), 1)
