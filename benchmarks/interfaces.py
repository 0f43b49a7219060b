"""Each common operation through the library and the command, on 20 images and on 100,000.

The library is warm, and each command starts cold.

python benchmarks/interfaces.py [WORD]    # only the rows whose label contains WORD
"""

import itertools
import shutil
import sys
from functools import partial

from common import (
    COMMAND,
    DATA,
    clear_work_path,
    create_work_directory,
    format_milliseconds,
    measure_seconds,
    print_table,
    run_process,
)
from formats import FORMAT_CASES
from inputs import QUERY_PATH, get_crops, write_unique_files

import lookalike

VIDEO_PATH = DATA / "videos/pattern/pattern-sd-grey-bar.mp4"


class Collection:
    """An indexed directory of `image_count` images, with a subdirectory that holds a part of them."""

    def __init__(self, image_count):
        self.work_directory = create_work_directory(f"interfaces-{image_count}")
        if image_count >= 1000:
            self.directory = get_crops(image_count)
        else:
            self.directory = self.work_directory / "photos"
            for photo_index, path in enumerate(sorted(DATA.glob("wang/*/*"))[:: 1000 // image_count]):
                (subdirectory := self.directory / f"00/{photo_index % 2}").mkdir(parents=True, exist_ok=True)
                shutil.copy(path, subdirectory)
        self.subdirectory = min(self.directory.glob("00/*"))
        self.index = lookalike.Index(self.work_directory / "index")
        self.index.add(self.directory)
        self._file_indices = itertools.count()

    def run_command(self, *arguments):
        run_process(*COMMAND, *arguments, "--index", self.index.path)

    def create_new_directory(self):
        """Return a new directory with one file whose content is not indexed."""
        directory = self.work_directory / f"new-{(file_index := next(self._file_indices))}"
        write_unique_files(directory, [QUERY_PATH.read_bytes()], 1, first_index=file_index)
        return directory


def list_operations(collection):
    """Yield (label, library call, command). Either function is None if that interface has no equivalent."""
    index, directory, subdirectory = collection.index, collection.directory, collection.subdirectory
    queries = sorted(subdirectory.iterdir())[:100]
    first, second, third = queries[:3]

    def bind_command(*arguments):
        return partial(collection.run_command, *arguments)

    def bind_search(examples, *arguments, **options):
        return partial(index.search, examples, **options), bind_command("search", *examples, *arguments)

    def add_forget_and_search():
        index.add(new_directory := collection.create_new_directory())
        index.forget(new_directory)
        index.search(first)

    yield "`--help`", None, partial(run_process, *COMMAND, "--help")
    yield "Status", index.status, bind_command("status")
    yield "Update, no change", partial(index.add, directory), bind_command("index", directory)
    yield "Search by an indexed image", *bind_search([first])
    yield "Search by a new image", *bind_search([QUERY_PATH])
    yield (
        "Search by a region",
        *bind_search([QUERY_PATH], "--region", "50,50,200,150", region=(50, 50, 200, 150)),
    )
    yield "Search with feedback", *bind_search([first, second], "--not", third, unlike=third)
    yield (
        "Search in a subdirectory",
        *bind_search([first], "--in", subdirectory, "--no-update", folders=subdirectory),
    )
    yield "Search by size", *bind_search([first], "--min-size", 50, min_size=50)
    yield "Search by similarity", *bind_search([first], "--min-similarity", 0.5, min_similarity=0.5)
    yield "Search for verified hits", *bind_search([QUERY_PATH], "--verified", verified=True)
    yield "Search, one hit a directory", *bind_search([first], "--max-per-directory", 1, max_per_directory=1)
    yield "Search by a video", *bind_search([VIDEO_PATH])
    yield "Search for 1,000 results", *bind_search([first], "-n", 1000, n=1000)
    yield (
        "Search and mark copies",
        lambda: index.copies_among(first, index.search(first)),
        bind_command("search", first, "--copies"),
    )
    sheet_path = collection.work_directory / "sheet.html"
    yield "Search with a contact sheet", None, bind_command("search", first, "--html", sheet_path)
    yield (
        "Search for each of up to 100",
        partial(index.search_many, queries),
        bind_command("search", "--each", *queries),
    )
    yield "Export the vectors", index.vectors, None
    yield "Groups, with all their files", index.groups, bind_command("groups")
    yield (
        "Add one file",
        lambda: index.add(collection.create_new_directory()),
        lambda: collection.run_command("index", collection.create_new_directory()),
    )
    yield "Add one file, forget it, and search", add_forget_and_search, None
    yield (
        "Repeated directories",
        partial(index.repeated_directories, directory),
        bind_command("dupes", directory, "--by-directory"),
    )
    # These come last, since every later update would compute their descriptors too.
    yield "Search by pattern", *bind_search([first], "--ignore-color", ignore_color=True)
    yield "Search by pattern and color", *bind_search([first], "--match-color", "navy", match_color="navy")
    yield (
        "Baseline: importing NumPy and Pillow",
        None,
        partial(run_process, sys.executable, "-c", "import numpy, PIL.Image"),
    )


def measure_cell(function):
    """Format the median milliseconds of `function()`, after a first call that is not counted."""
    if function is None:
        return ""
    return format_milliseconds(measure_seconds(function, 15 if measure_seconds(function) < 0.1 else 3))


def measure_operations(collections, label_filter):
    for operations in zip(*map(list_operations, collections), strict=True):
        if label_filter in (label := operations[0][0]):
            yield label, *(measure_cell(function) for _, *functions in operations for function in functions)


def measure_format(collection, case):
    """Use 20 files of one format as queries of `collection`, and as a new user's first directory."""
    directory = clear_work_path("interfaces-format")
    query, *_ = write_unique_files(directory, case.load_contents(), 20, case.suffix)
    functions = (
        lambda: case.decode(query),
        lambda: collection.index.search(query),
        lambda: collection.run_command("search", query),
        lambda: run_process(
            *COMMAND, "search", query, "--in", directory, "--index", clear_work_path("index")
        ),
    )
    return case.label, *map(measure_cell, functions)


def main(label_filter):
    collections = [Collection(20), Collection(100_000)]
    header = "Milliseconds", "20: library", "20: command", "100,000: library", "100,000: command"
    print_table(measure_operations(collections, label_filter), header)
    header = "Milliseconds", "Decode one", "Search 100,000: library", "Command", "First search in 20 such"
    cases = (case for case in FORMAT_CASES if label_filter in case.label)
    print_table((measure_format(collections[1], case) for case in cases), header)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "")
