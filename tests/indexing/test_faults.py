"""After kills, crashes, corruption and concurrent use, the index opens, and finished work is kept."""

import dataclasses
import itertools
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from support import LIBRARY_IMAGE_COUNT, build_command, make_photo, run_command, write_photos
from synchronization import COMMIT_FILES, has_exited, start_paused_command, wait_for_clock_tick, wait_until

import lookalike
from lookalike import worker_group
from lookalike.methods import get_method
from lookalike.workers import batch_scheduler

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def count_verified_images(path):
    """Return the index's image count, after checking its integrity and that a search finds them all."""
    with lookalike.Index(path) as index:
        assert index.catalogue.db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        images = index.status().images
        assert len(index.search(make_photo(1), n=2 * LIBRARY_IMAGE_COUNT)) == images
        return images


def test_a_kill_at_any_stage_keeps_committed_work_and_ends_the_workers(library, tmp_path):
    arguments = ["index", library, "--index", tmp_path / "index", "-j", "2"]
    committed, worker_pids = 0, []
    for stage, done, before_commit, newly_committed in [
        ("Looking", 0, False, 0),
        ("Describing", 1, True, 0),
        ("Describing", COMMIT_FILES + 1, False, COMMIT_FILES),
        ("Describing", 2 * COMMIT_FILES + 1, True, 2 * COMMIT_FILES),
        ("Arranging", 0, False, LIBRARY_IMAGE_COUNT - 3 * COMMIT_FILES),
    ]:
        with start_paused_command(stage, done, *arguments, before_commit=before_commit) as process:
            descendants = psutil.Process(process.pid).children(recursive=True)
            worker_pids.extend(descendant.pid for descendant in descendants)
        wait_until(lambda: all(map(has_exited, worker_pids)))
        committed += newly_committed
        assert count_verified_images(tmp_path / "index") == committed
    assert worker_pids


@posix_only
def test_ctrl_c_keeps_finished_work(library, tmp_path):
    arguments = ["index", library / "0", "-j", "1", "--index", tmp_path / "index"]
    # A shell's background job ignores Ctrl-C, and so would the command, if these tests are one.
    options = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with start_paused_command("Describing", COMMIT_FILES + 7, *arguments, **options) as process:
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate()[1]
        assert (process.returncode, "Traceback" in errors) == (130, False), errors
    with lookalike.Index(tmp_path / "index") as index:
        assert index.add(library / "0").unchanged == COMMIT_FILES + 7


@posix_only
def test_index_exits_without_pgrep(tmp_path):
    write_photos(tmp_path / "p", [1])
    assert (
        "1 added"
        in run_command("index", tmp_path / "p", env=os.environ | {"PATH": os.fspath(tmp_path)}).stderr
    )


@posix_only
def test_a_full_disk_is_reported_and_the_next_run_completes(library, tmp_path):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    run_command("index", library / "0", "--index", tmp_path / "index")
    result = run_command(
        "index", library, "--index", tmp_path / "index", status=1, preexec_fn=limit_file_size
    )
    assert result.stderr.startswith(f"Error: cannot use the index at {tmp_path / 'index'}")
    assert LIBRARY_IMAGE_COUNT // 7 <= count_verified_images(tmp_path / "index") < LIBRARY_IMAGE_COUNT
    run_command("index", library, "--index", tmp_path / "index")
    assert count_verified_images(tmp_path / "index") == LIBRARY_IMAGE_COUNT


@pytest.mark.parametrize("fault", ["crashed", "hung"])
def test_a_decoder_that_crashes_or_hangs_skips_only_its_file(tmp_path, monkeypatch, fault):
    from lookalike.methods.base import Method

    marker_directory, ticks = tmp_path / "hung", itertools.count(step=1000)
    marker_directory.mkdir()

    def read_clock():
        """Time passes only while a worker hangs, so no other batch can time out."""
        is_hanging = any(not has_exited(int(marker.name)) for marker in marker_directory.iterdir())
        return next(ticks) if is_hanging else 0

    @dataclasses.dataclass(frozen=True)
    class Crashing(Method):
        name = "crashing"
        rank = measure = None

        def describe(self, picture):
            if picture.facts.width == 66:
                (marker_directory / str(os.getpid())).touch()
                os._exit(1) if fault == "crashed" else time.sleep(600)
            return np.ones(2)

    write_photos(tmp_path / "p", [1, 2, 4, 5])
    (bad_path,) = write_photos(tmp_path / "p", [3], (66, 50))
    if fault == "hung":
        monkeypatch.setattr(worker_group, "time", SimpleNamespace(monotonic=read_clock))
    with lookalike.Index(tmp_path / "index") as index:
        summary = index.add(tmp_path / "p", [Crashing()])
    assert summary.added == 4
    assert [(skip.path, skip.reason) for skip in summary.skipped] == [(bad_path, f"decoder {fault}")]


def test_a_file_that_hangs_in_two_updates_is_not_retried_until_it_changes(index, tmp_path, monkeypatch):
    (bad_path,), attempts = write_photos(tmp_path / "p", [1]), []

    def simulate_hang(backend, function, window, batches):
        attempts.append(window)
        return [(job, worker_group.Crash(worker_group.HUNG_REASON)) for job in window[0]]

    monkeypatch.setattr(batch_scheduler, "_run_batches", simulate_hang)
    for expected in 1, 2, 2:
        assert [skip.reason for skip in index.add(tmp_path / "p").skipped] == ["decoder hung"]
        assert len(attempts) == expected
    monkeypatch.undo()
    os.utime(bad_path, (1, 1))
    assert index.add(tmp_path / "p").added == 1


def test_a_writer_blocks_another_writer_but_not_a_search(index, tmp_path):
    paths = write_photos(tmp_path / "p", range(3))
    index.add(tmp_path / "p")
    write_photos(tmp_path / "p", [3])
    with index.catalogue.acquire_writer_lock():
        result = run_command("search", paths[0], "--in", tmp_path / "p", "--index", index.path)
        assert len(result.stdout.splitlines()) == 2
        assert f"process {os.getpid()} is updating" in result.stderr
        second = subprocess.Popen(
            build_command("index", "--index", index.path), stderr=subprocess.PIPE, text=True
        )
        assert f"Waiting for process {os.getpid()}" in second.stderr.readline()
    assert "1 added" in second.communicate()[1]


def test_threads_search_while_another_indexes(library, tmp_path):
    with lookalike.Index(tmp_path / "index") as index, ThreadPoolExecutor(3) as threads:
        index.add(library / "0")
        started = threading.Barrier(3, timeout=120)

        def wait_for_searches(stage, done, total):
            if (stage, done) == ("Describing", 1):
                started.wait()

        indexing = threads.submit(index.add, library, progress=wait_for_searches)

        def search_until_indexed():
            sizes = {len(index.search(make_photo(1)))}
            started.wait()
            while not wait([indexing], 0.02).done:
                sizes.add(len(index.search(make_photo(1))))
            return sizes

        assert [job.result() for job in [threads.submit(search_until_indexed) for _ in range(2)]] == [
            {20},
            {20},
        ]
        assert indexing.result().added + indexing.result().unchanged == LIBRARY_IMAGE_COUNT


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.skipif(os.name == "nt", reason="Windows does not let a mapped file be replaced or deleted")
@pytest.mark.parametrize("corrupt", [os.unlink, flip_bit, lambda path: os.truncate(path, 5)])
def test_derived_files_are_rebuilt(index, tmp_path, corrupt):
    paths = write_photos(tmp_path / "p", range(12))
    index.add(tmp_path / "p")
    expected = index.search(paths[0])
    for pattern in ("*-rows", "*-ids", "*-state", "manifest.json"):
        first, second = index.path.glob(f"arrays/*/{pattern}")  # of markov and keypoints
        wait_for_clock_tick(tmp_path)
        corrupt(first)
        corrupt(second)
        assert index.search(paths[0]) == expected
        with lookalike.Index(index.path) as fresh:
            assert fresh.search(paths[0]) == expected


def test_a_catalogue_restored_from_a_backup_invalidates_the_arrays(index, tmp_path):
    write_photos(tmp_path / "p", range(30))
    index.add(tmp_path / "p")
    index.close()
    shutil.copy(index.catalogue.path, tmp_path / "backup")
    index.add(write_photos(tmp_path / "later", [40])[0].parent)
    index.close()
    shutil.copy(tmp_path / "backup", index.catalogue.path)
    (other,) = write_photos(tmp_path / "other", [41])
    index.add(other.parent)
    method, gallery = get_method("markov"), index.gallery()
    np.testing.assert_array_equal(
        gallery.rows[-1], method.rows([lookalike.describe(other)], gallery.state)[0]
    )


@pytest.mark.parametrize("state", ["junk", "empty", "truncated", "pages", "newer"])
def test_an_invalid_catalogue_is_reported_and_never_overwritten(index, tmp_path, state):
    write_photos(tmp_path / "p", range(3))
    index.add(tmp_path / "p")
    index.close()
    path, original = index.catalogue.path, index.catalogue.path.read_bytes()
    if state == "newer":
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 999")
    else:
        corrupted = original[:16384] + b"\xff" * (len(original) - 16384)
        path.write_bytes(
            {"junk": b"junk" * 999, "empty": b"", "truncated": original[:40000], "pages": corrupted}[state]
        )
    before = path.read_bytes()
    message = "from a newer release" if state == "newer" else "is damaged"
    with pytest.raises(lookalike.LookalikeError, match=f"catalogue.sqlite.*{message}"):
        lookalike.Index(index.path).add(tmp_path / "p")
    assert path.read_bytes() == before


@pytest.mark.parametrize("source", ["script", "stdin"])
def test_callers_need_no_main_guard(tmp_path, source):
    write_photos(tmp_path / "p", range(3))
    code = "import lookalike\nprint('ran')\nprint(lookalike.Index('index').add('p').added)\n"
    (tmp_path / "script.py").write_text(code)
    arguments = [sys.executable, "script.py" if source == "script" else "-"]
    result = subprocess.run(arguments, input=code, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.stdout.split() == ["ran", "3"], result.stderr
