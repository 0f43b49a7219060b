"""Start-up: a cold search beside importing NumPy and Pillow, and first runs beside second ones."""

import os
import sys

import numpy as np
from common import COMMAND, DATA, clear_work_path, create_work_directory, print_table, time_process
from inputs import QUERY_PATH, get_edited_set

PHOTOS = DATA / "wang"
BASELINE = sys.executable, "-c", "import numpy, PIL.Image"


def format_row(label, baseline_name, seconds, baseline_seconds):
    return (
        label,
        f"{seconds:.2f} s",
        f"{baseline_name}: {baseline_seconds:.2f} s",
        f"{seconds / baseline_seconds:.1f}",
    )


def measure_cold_search():
    """Each round runs the baseline and the command, since start-up times drift."""
    commands = {"Importing Numba": (sys.executable, "-c", "import numba")}
    for name, options in ("`markov`", ["--method", "markov"]), ("default methods", []):
        index_path = clear_work_path(f"startup-{len(commands)}")
        commands[f"Cold search, {name}"] = *COMMAND, "search", QUERY_PATH, "--index", index_path, *options
        time_process(*commands[f"Cold search, {name}"], "--in", PHOTOS)
    for label, command in commands.items():
        rounds = [(time_process(*command), time_process(*BASELINE)) for _ in range(21)]
        yield format_row(label, "Importing NumPy and Pillow", *np.median(rounds, axis=0))


def measure_first_run(label, *arguments):
    """Both runs start with an empty index, so they differ only in compiling."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(create_work_directory("startup-kernels"))}
    first, second = (
        time_process(
            *COMMAND, *arguments, "--index", clear_work_path("startup-index"), environment=environment
        )
        for _ in range(2)
    )
    return format_row(label, "The second", first, second)


def measure_startup():
    yield from measure_cold_search()
    yield measure_first_run("First `search --in`, 1,000 photos", "search", QUERY_PATH, "--in", PHOTOS)
    yield measure_first_run("First `dupes`, 2,520 photos", "dupes", get_edited_set(404) / "images")


if __name__ == "__main__":
    print_table(measure_startup())
