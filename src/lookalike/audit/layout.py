"""The label and the split of each image, from a table, annotation files or directory names."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lookalike.audit.annotations import (
    Annotations,
    ScopedMatcher,
    find_annotation_files,
    read_annotation_files,
)
from lookalike.audit.directories import read_directories
from lookalike.audit.yolo import read_yolo_classes, read_yolo_splits
from lookalike.errors import UsageError
from lookalike.evaluation.datasets.label_file import read_labels
from lookalike.evaluation.datasets.paths import format_truncated
from lookalike.text import format_count

log = logging.getLogger(__name__)


class Layout(NamedTuple):
    """By image index. An image may lack either."""

    labels: dict[int, str]
    splits: dict[int, str]
    multi_class: frozenset[int] = frozenset()  # images whose label lists several classes
    multi_split: frozenset[int] = frozenset()  # images that several splits list


def read_layout(
    root: Path, files: list[Path], labels: Path | bool, column: str | None = None, encoding: str = "utf-8"
) -> Layout:
    """`labels` is a table or an annotation file, True to detect the layout, or False for no labels."""
    directory_labels, splits = read_directories(root, files)
    annotations = Annotations({}, {})
    if labels is True:
        annotations = read_annotation_files(root, files, find_annotation_files(root, files))
        if not annotations.classes:
            annotations.classes.update(read_yolo_classes(root, files))
        if not annotations.classes:
            annotations.classes.update(_convert_to_sets(directory_labels))
            others = [file for index, file in enumerate(files) if index not in directory_labels]
            if directory_labels and others:
                count = format_count(len(others), "image")
                log.warning(
                    "No label for %s outside the class directories: %s", count, format_truncated(others)
                )
    elif labels and labels.suffix.lower() in (".json", ".jsonl"):
        if not (annotations := read_annotation_files(root, files, [labels], column)).classes:
            keys = f"; it needs the keys file_name and {column or 'label (see --label-column)'}"
            advice = keys * (labels.suffix.lower() == ".jsonl")
            raise UsageError(f"{labels} labels none of the images in {root}{advice}")
    elif labels:
        matcher = ScopedMatcher(root, files, labels)
        annotations.classes.update(_convert_to_sets(read_labels(labels, matcher, column, encoding)))
        if not splits and labels.is_file():  # A pipe can be read only once.
            with suppress(UsageError):  # The column is optional.
                splits = read_labels(labels, matcher, "split", encoding)
    split_sets = _convert_to_sets(splits) or annotations.splits or read_yolo_splits(root, files)
    (names, multi_class), (splits, multi_split) = _join_names(annotations.classes), _join_names(split_sets)
    return Layout(names, splits, multi_class, multi_split)


def _convert_to_sets(names: dict[int, str]) -> dict[int, set[str]]:
    return {index: {name} for index, name in names.items()}


def _join_names(name_sets: dict[int, set[str]]) -> tuple[dict[int, str], frozenset[int]]:
    """Return each image's names as one string, and the indices of the images with several."""
    joined = {index: ", ".join(sorted(names)) for index, names in name_sets.items() if names}
    return joined, frozenset(index for index, names in name_sets.items() if len(names) > 1)
