"""Wait for a condition instead of a duration, and pause `lookalike index` at an exact point.

Run as a script, this is the command, which prints "paused" at that point and waits for its input to close.
"""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil

COMMIT_FILES = 50  # in the paused command, which never commits because time has passed


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.005)


def wait_for_clock_tick(directory):
    """Return once a file written in `directory` gets a later timestamp than any written before."""
    probe = directory / "clock-probe"

    def read_clock():
        probe.write_bytes(b"x")
        return probe.stat().st_mtime_ns

    start = read_clock()
    wait_until(lambda: read_clock() > start)
    probe.unlink()


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def start_paused_command(stage, done, *arguments, before_commit=False, **options):
    """Yield the command's process, paused once `stage` has reported `done`, or before the next commit."""
    command = [sys.executable, __file__, stage, str(done), str(before_commit), *map(os.fspath, arguments)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes, **options) as process:
        try:
            assert process.stdout.readline() == "paused\n", f"no stage {stage}: {process.stderr.read()}"
            yield process
        finally:
            process.kill()


def run_paused_command(pause_stage, pause_done, before_commit):
    from lookalike import Index, cli
    from lookalike.indexing import update

    update.MAX_FILES_PER_COMMIT, update.COMMIT_INTERVAL_SECONDS = COMMIT_FILES, float("inf")
    add, triggers = Index.add, [pause_stage]

    def wait_for_input():
        print("paused", flush=True)
        sys.stdin.read()

    def add_with_pause(index, *arguments, progress, **options):
        def report_progress(stage, done, total):
            if stage in triggers and done >= int(pause_done):
                triggers.clear()
                if before_commit == "True":
                    index.catalogue.db.set_trace_callback(
                        lambda sql: sql.upper() == "COMMIT" and wait_for_input()
                    )
                else:
                    wait_for_input()

        return add(index, *arguments, progress=report_progress, **options)

    Index.add = add_with_pause
    del sys.argv[1:4]
    cli.main()


if __name__ == "__main__":
    run_paused_command(*sys.argv[1:4])
