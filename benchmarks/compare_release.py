"""Compare the working tree with a Git revision: quality scores, and speeds as ratios of medians.

    python benchmarks/compare_release.py ee2b2ed                   # about five minutes on two idle cores
    python benchmarks/compare_release.py ee2b2ed quality           # or `speed`
    python benchmarks/compare_release.py ee2b2ed dupes cold-search --rounds 15

Both versions run on this Python and its libraries, through documented commands and library calls only.
Each timing has one untimed run of each version, which compiles its kernels, and then rounds whose order
alternates. A ratio above 1 means that the working tree is slower. The last column, the range of the
rounds' ratios, shows the noise.
"""

import argparse
import io
import json
import os
import statistics
import sys
import tarfile
from functools import partial
from pathlib import Path

from common import (
    DATA,
    REPOSITORY,
    clear_work_path,
    format_milliseconds,
    measure_seconds,
    print_table,
    run_process,
    time_process,
)
from copies import SEEDS, score_groups
from inputs import (
    QUERY_PATH,
    create_identical_copies,
    get_cached_directory,
    get_camera_photos,
    get_edited_set,
    get_small_photos,
)
from scores import compute_search_scores, list_images, sample_evenly

MARKOV_INDEX_COMMAND = ["index", "--method", "markov"]  # the default methods differ between revisions


class Version:
    """One source tree. Its code runs in child processes, and its indexes are its own."""

    def __init__(self, name, source_directory):
        self.name = name
        search_path = os.pathsep.join(map(str, [source_directory, Path(__file__).resolve().parent]))
        self.environment = os.environ | {"PYTHONPATH": search_path}
        imported_path = self._run_python("-c", "import lookalike; print(lookalike.__file__)").decode().strip()
        if not Path(imported_path).is_relative_to(source_directory):
            sys.exit(f"lookalike was imported from {imported_path}, not from {source_directory}")

    def _run_python(self, *arguments):
        return run_process(sys.executable, *arguments, environment=self.environment)

    def run_command(self, *arguments):
        return self._run_python("-m", "lookalike", *arguments)

    def time_command(self, *arguments):
        return time_process(sys.executable, "-m", "lookalike", *arguments, environment=self.environment)

    def call_function(self, function, *arguments):
        """Call a function of this module with this version's library. `arguments` arrive as strings."""
        code = f"import sys, compare_release; print(compare_release.{function.__name__}(*sys.argv[1:]))"
        return json.loads(self._run_python("-c", code, *arguments))

    def clear_index(self, purpose):
        return clear_work_path(f"compare-{self.name}-{purpose}")

    def build_index(self, directory):
        self.run_command(
            "index",
            directory,
            "--method",
            "markov",
            "--index",
            index_path := self.clear_index(directory.name),
        )
        return index_path


def export_revision(revision):
    """Return the revision's `src` directory. It is cached, together with its compiled kernels."""
    git = "git", "-C", REPOSITORY
    commit = run_process(*git, "rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()

    def extract_source(directory):
        with tarfile.open(fileobj=io.BytesIO(run_process(*git, "archive", commit, "src"))) as archive:
            archive.extractall(directory)

    return get_cached_directory(f"source-{commit}", extract_source) / "src"


# Library calls, for `Version.call_function`


def score_method(index_path, method, set_name, query_count):
    import lookalike

    queries = sample_evenly(list_images(DATA / set_name), int(query_count))
    with lookalike.Index(index_path) as index:
        index.add(DATA / set_name, methods=[method])
        return compute_search_scores(index, set_name, queries, method=method).mean()


def time_update(index_path, directory):
    import lookalike

    with lookalike.Index(index_path) as index:
        return measure_seconds(lambda: index.add(directory, "markov"), 15)


def time_warm_search(index_path, directory):
    import lookalike

    queries = iter(sample_evenly(sorted(Path(directory).rglob("*.jpg")), 100))
    with lookalike.Index(index_path) as index:
        return measure_seconds(lambda: index.search(next(queries)), 100)


# Quality: each function returns one version's scores, by row label


def measure_search_quality(version, method, set_name, query_count=1000):
    score = version.call_function(score_method, version.clear_index("quality"), method, set_name, query_count)
    return {f"`{method}` on {set_name}": score}


def measure_copy_quality(version):
    seed = SEEDS[-1]
    options = "--json", "--index", version.clear_index("quality")
    score = score_groups(seed, version.run_command("dupes", get_edited_set(seed) / "images", *options))
    return {f"`dupes`: {name} in %": 100 * score[name] for name in ("precision", "recall")}


QUALITY_PARTS = {
    "wang": partial(measure_search_quality, method="markov", set_name="wang"),
    "corel10800": partial(measure_search_quality, method="markov", set_name="corel10800"),
    "vistex54": partial(measure_search_quality, method="markov", set_name="vistex54"),
    "ukbench320": partial(measure_search_quality, method="markov", set_name="ukbench320"),
    "frar": partial(measure_search_quality, method="frar", set_name="vistex54", query_count=216),
    "mcn": partial(measure_search_quality, method="mcn", set_name="wang"),
    "copies": measure_copy_quality,
}


# Speed: each function prepares one version, and returns a function that returns the seconds of one run


def prepare_first_run(version, command, get_directory):
    directory = get_directory()
    return lambda: version.time_command(*command, directory, "--index", version.clear_index("first-run"))


def prepare_library_call(version, function):
    return partial(
        version.call_function, function, version.build_index(get_small_photos()), get_small_photos()
    )


def prepare_cold_search(version):
    return partial(
        version.time_command, "search", QUERY_PATH, "--index", version.build_index(get_small_photos())
    )


def prepare_clean_plan(version):
    directory, _ = create_identical_copies(photo_count=500, copy_count=4)
    return partial(
        version.time_command, "clean", directory, "--dry-run", "--index", version.clear_index("clean")
    )


def prepare_evaluation(version):
    return partial(version.time_command, "evaluate", DATA / "wang", "--method", "mcn", "--method", "markov")


def prepare_status(version):
    return partial(version.time_command, "status", "--index", version.build_index(QUERY_PATH.parent))


SPEED_PARTS = {  # name: (what is timed, the default number of rounds, its preparation)
    "index-small": (
        "10,000 photos of 384 × 256",
        3,
        partial(prepare_first_run, command=MARKOV_INDEX_COMMAND, get_directory=get_small_photos),
    ),
    "index-camera": (
        "180 camera JPEGs",
        5,
        partial(
            prepare_first_run, command=MARKOV_INDEX_COMMAND, get_directory=lambda: get_camera_photos(180)
        ),
    ),
    "update": ("no change in 10,000, library", 5, partial(prepare_library_call, function=time_update)),
    "warm-search": ("10,000 images, library", 5, partial(prepare_library_call, function=time_warm_search)),
    "cold-search": ("10,000 images", 9, prepare_cold_search),
    "dupes": (
        "2,520 files, empty index",
        3,
        partial(
            prepare_first_run, command=["dupes"], get_directory=lambda: get_edited_set(SEEDS[-1]) / "images"
        ),
    ),
    "clean-plan": ("2,000 identical copies", 9, prepare_clean_plan),
    "evaluate": ("`mcn` and `markov` on wang", 3, prepare_evaluation),
    "help": ("start-up", 21, lambda version: partial(version.time_command, "--help")),
    "status": ("start-up with an index", 21, prepare_status),
}


def compare_quality(versions, part):
    old_scores, new_scores = map(QUALITY_PARTS[part], versions)
    for label, old_score in old_scores.items():
        yield label, f"{old_score:.2f}", f"{new_scores[label]:.2f}", f"{new_scores[label] - old_score:+.2f}"


def compare_speed(versions, part, round_count):
    description, default_round_count, prepare_timer = SPEED_PARTS[part]
    timers = [prepare_timer(version) for version in versions]
    for timer in timers:
        timer()
    durations = [], []
    for round_index in range(round_count or default_round_count):
        for version_index in (1, 0) if round_index % 2 else (0, 1):
            durations[version_index].append(timers[version_index]())
    old_seconds, new_seconds = map(statistics.median, durations)
    ratios = [new / old for old, new in zip(*durations, strict=True)]
    return (
        f"{part}: {description}",
        format_milliseconds(old_seconds),
        format_milliseconds(new_seconds),
        f"{new_seconds / old_seconds:.3f}",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("revision", metavar="GIT_REVISION")
    parser.add_argument("parts", nargs="*", choices=["quality", "speed", *QUALITY_PARTS, *SPEED_PARTS])
    parser.add_argument("--rounds", type=int, help="for every timing, in place of its own default")
    arguments = parser.parse_args()
    selected = set(arguments.parts or ["quality", "speed"])
    versions = Version("old", export_revision(arguments.revision)), Version("new", REPOSITORY / "src")
    columns = arguments.revision, "Working tree"
    if parts := [part for part in QUALITY_PARTS if selected & {"quality", part}]:
        rows = (row for part in parts for row in compare_quality(versions, part))
        print_table(rows, ("Score", *columns, "Difference"))
    if parts := [part for part in SPEED_PARTS if selected & {"speed", part}]:
        rows = (compare_speed(versions, part, arguments.rounds) for part in parts)
        print_table(rows, ("Milliseconds", *columns, "Ratio", "Range"))


if __name__ == "__main__":
    main()
