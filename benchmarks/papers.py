"""The speed of the papers' methods and of `evaluate` beside `markov`, or the figures of docs/thesis.md.

python benchmarks/papers.py [speed | results]
"""

import statistics
import sys

from common import (
    COMMAND,
    DATA,
    build_method_options,
    clear_work_path,
    print_table,
    profile_process,
    run_process,
    time_process,
)

import lookalike

THESIS_METHODS = ["histogram", "cac", "msf", "mcn", "mrn"]
PRINTED_FORMS = ["cac:exponent=3", "msf:exponent=3", "mcn:initial=h,exponent=3", "mrn:channels=h,exponent=3"]
INTERMEDIATE_FORMS = ["mcn:initial=h", "mcn:exponent=3", "mrn:channels=h", "mrn:exponent=3"]
CONTROLS = ["cac:channels=hsv", "msf:channels=hsv", "histogram:channels=hsv,levels=16/4/4"]
METRICS = ["jeffrey", "manhattan", "intersection", "kl", "euclidean", "mahalanobis"]
MCN_VARIANTS = [*(f"mcn:metric={metric}" for metric in METRICS), "mcn:neighbourhood=4", "mcn:size=384"]
CONFIGURATIONS = {name: [name] for name in ["markov", *THESIS_METHODS, "frar"]} | {"The five": THESIS_METHODS}
ROUND_COUNT = 3


def time_indexing(directory, methods):
    """Time the whole command, on an empty index."""
    options = "--index", clear_work_path("papers"), *build_method_options(methods)
    return time_process(*COMMAND, "index", directory, *options)


def measure_speed(set_name):
    """The configurations are interleaved, so that a slow period of the machine affects all equally."""
    rounds = [
        [time_indexing(DATA / set_name, methods) for methods in CONFIGURATIONS.values()]
        for _ in range(ROUND_COUNT)
    ]
    medians = [f"{statistics.median(durations):.2f}" for durations in zip(*rounds, strict=True)]
    options = build_method_options(THESIS_METHODS)
    seconds, megabytes = profile_process(*COMMAND, "evaluate", DATA / set_name, *options)
    return set_name, *medians, f"{seconds:.2f} ({megabytes:.0f} MB)"


def print_speeds():
    time_indexing(DATA / "wang" / "beach", ["markov", "frar", *THESIS_METHODS])  # compiles the kernels
    run_process(*COMMAND, "evaluate", DATA / "wang", "--queries", 5, *build_method_options(THESIS_METHODS))
    header = "Seconds to index", *CONFIGURATIONS, "`evaluate` of the five"
    print_table(map(measure_speed, ("wang", "corel10800")), header)


def print_results():
    all_forms = [*THESIS_METHODS, *PRINTED_FORMS, *INTERMEDIATE_FORMS, *CONTROLS]
    for set_name, methods in (
        ("wang", all_forms + MCN_VARIANTS),
        ("corel10800", all_forms),
        ("vistex54", THESIS_METHODS),
        ("ukbench320", THESIS_METHODS),
    ):
        report = lookalike.evaluate(DATA / set_name, methods, protocol="thesis")
        rows = (
            (result.name, *(f"{score:.2f}" for score in result.scores.compute_means().values()))
            for result in report
        )
        print_table(rows, (set_name, "Precision", "Recall", "Accuracy", "R-precision", "mAP"))
        rows = (
            (row["method"], row["against"], *(f"{row[key]:.2f}" for key in ("difference", "low", "high")))
            for row in report.table("differences")
            if row["measure"] == "mean_precision" and {row["method"], row["against"]} <= set(THESIS_METHODS)
        )
        print_table(rows, ("Precision of", "Minus that of", "Difference", "95 % interval: from", "To"))


if __name__ == "__main__":
    print_results() if sys.argv[1:] == ["results"] else print_speeds()
