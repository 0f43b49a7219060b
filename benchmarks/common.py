"""What the benchmarks share: paths, timing, memory measurement and Markdown output."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("LOOKALIKE_SHARED", REPOSITORY.parent / "shared"))
DATA = SHARED / "data"
WORK = Path(os.environ.get("LOOKALIKE_BENCH", Path(tempfile.gettempdir()) / "lookalike-bench"))
COMMAND = [str(Path(sys.executable).with_name("lookalike"))]
CORE_COUNT = 2

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Start-up is timed with cached bytecode, as users have it.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORE_COUNT])


def measure_seconds(function, repeat_count=1):
    """Return the median duration of `function()` over `repeat_count` calls."""
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def run_process(*arguments, environment=None):
    """Return the standard output of a process. If it fails, exit with its standard error."""
    process = subprocess.run(list(map(str, arguments)), capture_output=True, env=environment)
    if process.returncode:
        sys.exit(f"{process.args} exited with {process.returncode}:\n{process.stderr.decode()}")
    return process.stdout


def time_process(*arguments, repeat_count=1, environment=None):
    """Return the median duration of a process, in seconds."""
    return measure_seconds(lambda: run_process(*arguments, environment=environment), repeat_count)


def profile_process(*arguments, output_path=os.devnull):
    """Return the duration of a process, and the peak megabytes resident in it and its children together."""
    start, peak_bytes = time.perf_counter(), 0
    with open(output_path, "wb") as output, tempfile.TemporaryFile() as log:
        process = psutil.Popen(list(map(str, arguments)), stdout=output, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                members = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in members))
            time.sleep(0.05)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read().decode())
    return time.perf_counter() - start, peak_bytes / 1e6


def clear_work_path(name):
    """Delete the directory `name` in `WORK`, and return its path."""
    WORK.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(WORK / name, ignore_errors=True)
    return WORK / name


def create_work_directory(name):
    """Return the empty directory `name` in `WORK`."""
    (directory := clear_work_path(name)).mkdir()
    return directory


def build_method_options(methods):
    return [argument for method in methods for argument in ("--method", method)]


def format_milliseconds(seconds):
    return f"{seconds * 1000:,.{int(seconds < 0.1)}f}"


def print_table(rows, header=("Operation", "lookalike", "Baseline", "Ratio")):
    """Print a Markdown table, each row as soon as it is measured."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)
    print()


def run_parts(parts, description):
    """Print the rows of those `parts` that the command line names. Each is called with the flag `--quick`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", choices=list(parts), help="all by default")
    parser.add_argument("--quick", action="store_true", help="use fewer and smaller inputs")
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    print_table(
        (row for name in options.parts or parts for row in parts[name](options.quick)), ("Measure", "Result")
    )
