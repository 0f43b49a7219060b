"""No image is lost for any library, choices or kill point."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from cleanup.albums import QUARANTINE_ROOT, Album, InProcessIndex, encode_photo, simulate_kill
from hypothesis import given, settings
from hypothesis import strategies as st

from lookalike.cleanup import Choice, recovery

LIBRARY = {
    "a.jpg": 1,
    "a.xmp": b"stars",
    "x/y/b.jpg": (1, "small"),
    "x/y/b.xmp": b"stars",
    "x/y/b.jpg.pp3": b"",
    "x/c.jpg": (1, "recompressed"),
}


def reopen_index(album):
    album.index.close()
    album.index = InProcessIndex(album.index.path)


def undo_all(album):
    for run in album.index.runs():
        assert not album.index.undo(run.id).left
    assert not album.index.undo().done


def assert_no_file_lost(album, before):
    """Each file is at its original path or in quarantine, under its name and with its time."""
    actual = {(Path(name).name, *content) for name, content in album.read_all_files().items()}
    assert {(Path(name).name, *content) for name, content in before.items()} <= actual


@pytest.mark.parametrize("action", ["clean", "undo"])
def test_a_kill_at_every_step(album, monkeypatch, action):
    monkeypatch.setattr(recovery, "BATCH_SIZE", 1)
    album.write_files(LIBRARY)
    before, plan = album.read_visible_files(), album.plan(picks=[album.root])
    for count in range(100):
        if action == "undo":
            assert len(album.index.clean(plan).done) == 4
        with simulate_kill(count) as kills:
            album.index.clean(plan) if action == "clean" else album.index.undo()
        assert_no_file_lost(album, before)
        reopen_index(album)
        undo_all(album)
        assert album.read_visible_files() == before
        assert all(album.index.get_entry(album / name) for name in before if name.endswith(".jpg"))
        if not kills:
            break
    assert 20 < count < 99


def test_a_kill_at_every_step_of_a_purge(album):
    for count in range(100):
        album.write_files(LIBRARY)
        album.clean(picks=[album.root])
        kept = album.read_visible_files()
        with simulate_kill(count) as kills:
            album.index.purge()
        reopen_index(album)
        assert not album.index.purge().left
        assert album.read_all_files() == kept
        assert [(run.held, run.purged) for run in album.index.runs()] == [(0, 4)] * (count + 1)
        if not kills:
            break
    assert 10 < count < 99


KILLED_PROCESS_SCRIPT = """
import os, pickle, signal, sys
from cleanup.albums import Index, simulate_kill
index, plan, count = pickle.load(sys.stdin.buffer)
index = Index(index)
with simulate_kill(count, lambda: os.kill(os.getpid(), signal.SIGKILL)):
    index.clean(plan) if plan else index.undo()
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
@pytest.mark.parametrize("action", ["clean", "undo"])
def test_process_killed_by_sigkill(album, action):
    album.write_files(LIBRARY | {f"more/{number}.jpg": (1, "small") for number in range(6)})
    before, plan, seen = album.read_visible_files(), album.plan(picks=[album.root]), set()
    for count in (15, 16, 17):
        if action == "undo":
            album.index.clean(plan)
        process = subprocess.run(
            [sys.executable, "-c", KILLED_PROCESS_SCRIPT],
            input=pickle.dumps((album.index.path, plan if action == "clean" else None, count)),
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        )
        assert process.returncode == -signal.SIGKILL
        assert_no_file_lost(album, before)
        seen.add(album.index.runs()[0].held)
        undo_all(album)
        assert album.read_visible_files() == before
    assert seen - {0, 10}


FORMS = ["original", "original", "small", "recompressed", "cropped", "gray", "tagged"]
DIRECTORIES = ["x", "x/deep", "y", "z"]
names = st.builds("{}/{}".format, st.sampled_from(DIRECTORIES), st.sampled_from("abc"))
libraries = st.tuples(
    st.dictionaries(
        st.builds("{}{}".format, names, st.sampled_from([".jpg", ".jpg", ".jpeg"])),
        st.tuples(st.integers(1, 2), st.sampled_from(FORMS)),
        min_size=5,
        max_size=12,
    ),
    st.dictionaries(
        st.builds("{}{}".format, names, st.sampled_from([".xmp", ".jpg.xmp", ".mov"])),
        st.sampled_from([b"", b"one", b"two"]),
        max_size=5,
    ),
)
kill_points = st.sampled_from([*range(40), *[10**6] * 15])
SEEDS = {encode_photo(seed, form): seed for seed in (1, 2) for form in FORMS}


def draw_plan(album, data):
    """Draw a plan from any rule, directories and picks, or from arbitrary choices."""
    if data.draw(st.booleans()):
        album.update_index()
        files = st.sampled_from([album / name for name in album.read_visible_files() if name.endswith("g")])
        return album.index.plan_choices(
            data.draw(st.lists(st.builds(Choice, files, st.lists(files, min_size=2)), min_size=1, max_size=4))
        )
    directories = st.lists(st.sampled_from(DIRECTORIES).map(album.__truediv__), max_size=1)
    return album.plan(
        *data.draw(st.sampled_from([["."], ["."], ["x", "y"]])),
        keep=data.draw(st.sampled_from(["best", "oldest", "newest", "largest", album / "y"])),
        against=data.draw(st.sampled_from([None, None, [album / "z"]])),
        protect=data.draw(directories),
        picks=data.draw(st.sampled_from([[], [album / "x"], [album.root]])),
    )


def get_picture_seeds(files):
    return {SEEDS[data] for data, _ in files.values() if data in SEEDS}


@settings(max_examples=40)
@given(libraries, st.data())
def test_random_libraries_through_clean_kill_and_undo(library, data):
    with tempfile.TemporaryDirectory() as directory:
        album = Album(directory)
        for name in DIRECTORIES:
            (album / name).mkdir()
        album.write_files(library[0] | library[1])
        before = album.read_visible_files()
        for action in ["clean", *data.draw(st.lists(st.sampled_from(["clean", "undo"]), max_size=3))]:
            plan, earlier = draw_plan(album, data) if action == "clean" else None, album.read_visible_files()
            with simulate_kill(data.draw(kill_points)):
                album.index.clean(plan) if plan else album.index.undo()
            reopen_index(album)
            now = album.read_visible_files()
            assert get_picture_seeds(now) == get_picture_seeds(before)
            assert_no_file_lost(album, before)
            for name in earlier.keys() - now.keys() if plan else ():
                if earlier[name] == before.get(name):
                    assert not any(
                        (album / name).is_relative_to(protected) for protected in plan.protect + plan.against
                    )
        undo_all(album)
        assert album.read_visible_files() == before
        assert not [path for path in album.root.rglob("*.jp*g") if QUARANTINE_ROOT in path.parts]
        album.index.close()


@given(libraries, st.data())
def test_purge_never_deletes_the_last_file_of_a_picture(library, data):
    """The user deletes and replaces files between runs, kept files too."""
    with tempfile.TemporaryDirectory() as directory:
        album = Album(directory)
        for name in DIRECTORIES:
            (album / name).mkdir()
        album.write_files(library[0] | library[1])
        for _ in range(2):
            album.index.clean(draw_plan(album, data))
            for name in data.draw(st.sets(st.sampled_from(list(album.read_visible_files())), max_size=3)):
                album.write_files({name: b"overwritten"})
            album.write_files({"z/new.jpg": data.draw(st.tuples(st.just(1), st.sampled_from(FORMS)))})
            visible, everything = album.read_visible_files(), album.read_all_files()
            with simulate_kill(data.draw(kill_points)):
                album.index.purge()
            reopen_index(album)
            assert album.read_visible_files() == visible
            deleted = {name: everything[name] for name in everything.keys() - album.read_all_files().keys()}
            assert get_picture_seeds(deleted) <= get_picture_seeds(visible)
        album.index.close()
