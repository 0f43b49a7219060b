"""The figures of docs/audit.md. `faults` needs the extra `learned`, and `speed` the extra `bench`.

python benchmarks/audit.py [quick | faults | clean | speed]
"""

import json
import random
import shutil
import sys
from collections import Counter

from common import COMMAND, CORE_COUNT, DATA, SHARED, clear_work_path, print_table, run_process, time_process
from inputs import get_cached_directory
from PIL import Image

import lookalike

FAULTS = ("mislabelled", "outlier", "blurry", "dark", "bright")
METHODS = ("markov+semantic", "markov")
SEED = 2  # The limits were chosen on seeds 0 and 1.
CLEANVISION = (
    "import sys; from cleanvision import Imagelab;"
    f"Imagelab(data_path=sys.argv[1], verbose=False).find_issues(n_jobs={CORE_COUNT}, verbose=False)"
)


def get_corel_subset():
    """Return 20 classes of up to 60 images. The limits were chosen on the 16 classes before them."""

    def write_files(directory):
        random.Random(0).shuffle(classes := sorted((DATA / "corel10800").iterdir()))
        for source in classes[16:36]:
            (directory / source.name).mkdir()
            for path in sorted(source.iterdir())[:60]:
                shutil.copyfile(path, directory / source.name / path.name)

    return get_cached_directory("corel-classes", write_files)


def get_faulty_set(source):
    arguments = source, DATA / "ukbench320", "--seed", SEED
    return get_cached_directory(
        f"faults-{source.name}-{SEED}",
        lambda directory: run_process(
            sys.executable, SHARED / "tools/dataset_faults.py", directory, *arguments
        ),
    )


def count_outcomes(audit, truth):
    """Count the reported, true and correctly reported files. Labels count only where no other fault is."""
    faults = {audit.root / name: fault for fault, names in truth.items() for name in names}
    counts = Counter()
    for row in audit:
        for fault in FAULTS:
            if fault != "mislabelled" or faults.get(row.path, fault) == fault:
                is_reported, is_true = fault in row.issues, faults.get(row.path) == fault
                counts.update(
                    {(fault, "either"): is_reported + is_true, (fault, "both"): is_reported and is_true}
                )
    return counts


def measure_faults(sources):
    """Yield the F1 of each fault."""
    for source in sources:
        directory = get_faulty_set(source)
        truth = json.loads((directory / "truth.json").read_text())
        with lookalike.Index(clear_work_path("audit.index")) as index:
            for method in METHODS:
                counts = count_outcomes(index.audit(directory / "images", method=method), truth)
                yield (
                    source.name,
                    method,
                    *(f"{2 * counts[f, 'both'] / counts[f, 'either']:.2f}" for f in FAULTS),
                )


def get_converted_photos(name, convert_image):
    def write_files(directory):
        for path in sorted((DATA / "wang").glob("*/*"))[::2]:
            (directory / path.parent.name).mkdir(exist_ok=True)
            convert_image(Image.open(path)).save(directory / path.parent.name / f"{path.stem}.png")

    return get_cached_directory(name, write_files)


def measure_clean_sets():
    """Yield the number of images with each issue, in sets into which no fault was injected."""
    directories = {
        "Photos": DATA / "wang",
        "Textures": DATA / "vistex54",
        "Four views of each object": DATA / "ukbench320",
        "32-pixel photos": get_converted_photos("wang-32", lambda image: image.resize((32, 32))),
        "Gray photos of low contrast": get_converted_photos(
            "wang-gray", lambda image: image.convert("L").point(lambda level: 10 + level // 4)
        ),
    }
    for name, directory in directories.items():
        with lookalike.Index(clear_work_path("audit.index")) as index:
            audit = index.audit(directory)
        counts = ", ".join(f"{count} {issue}" for issue, count in audit.counts.items() if count)
        yield name, f"{len(audit):,}", counts or "none"


def measure_speed():
    """Time both commands from their start, with a new index and compiled kernels."""
    directory = get_faulty_set(DATA / "wang") / "images"
    index_path = clear_work_path("audit.index")
    command = *COMMAND, "audit", directory, "--json", "--index", index_path
    run_process(*command)
    repeated_seconds = time_process(*command)
    shutil.rmtree(index_path)
    seconds, peer_seconds = time_process(*command), time_process(sys.executable, "-c", CLEANVISION, directory)
    for name, duration in ("Audit of 1,000 photos", seconds), ("The same again", repeated_seconds):
        yield (
            name,
            f"{duration:.1f} s",
            f"CleanVision {peer_seconds:.1f} s",
            f"{peer_seconds / duration:.1f}× as fast",
        )


if __name__ == "__main__":
    parts = sys.argv[1:] or ["faults", "clean", "speed"]
    if "quick" in parts:
        print_table(measure_faults([DATA / "wang"]), ("Set", "Method", *FAULTS))
    if "faults" in parts:
        sets = [DATA / "wang", get_corel_subset(), DATA / "vistex54"]
        print_table(measure_faults(sets), ("Set", "Method", *FAULTS))
    if "clean" in parts:
        print_table(measure_clean_sets(), ("Set", "Images", "Reported"))
    if {"quick", "speed"} & set(parts):
        print_table(measure_speed())
