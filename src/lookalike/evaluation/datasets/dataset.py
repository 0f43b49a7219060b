"""Listing a data set's images and their class labels."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from lookalike.errors import LookalikeError, UsageError
from lookalike.evaluation.datasets.label_file import read_labels
from lookalike.evaluation.datasets.paths import PathMatcher, format_truncated, get_natural_sort_key
from lookalike.images.find import PathLike, decode_path, list_image_files, resolve_path
from lookalike.text import format_count

log = logging.getLogger(__name__)

WANG_BLOCK_SIZE = 100
# Such as train, val2017, seg_test or "Training Set". The group is the kind of split.
SPLIT_NAME = re.compile(
    r"(?:.*[-_. ])?(train|val|test|dev|eval|holdout|pred|query|gallery|extra|unlabel)"
    r"(?:ing|id|idation|uation|l?ed)?[-_. ]?(?:set|data|images|split|\d*)"
)


@dataclass(frozen=True)
class Dataset:
    """Image files under `root`, in natural order, each with its class label."""

    root: Path
    files: list[Path]
    labels: list[str]

    def get_name(self, index: int) -> str:
        """Return an image's path relative to `root`."""
        return self.files[index].relative_to(self.root).as_posix()

    def select_images(self, indices: list[int]) -> Dataset:
        return Dataset(self.root, [self.files[i] for i in indices], [self.labels[i] for i in indices])

    def list_queries(self) -> list[int]:
        """Return the indices of the images whose class has another. Raise if no evaluation is possible."""
        sizes = Counter(self.labels)
        if len(sizes) < 2:
            cause = f"all are in class {self.labels[0]!r}" if sizes else "no image is readable and labeled"
            raise LookalikeError(f"{self.root}: an evaluation needs two classes or more, but {cause}")
        if max(sizes.values()) < 2:
            classes = format_truncated([repr(label) for label in sizes])
            raise LookalikeError(f"{self.root}: every class has only one image ({classes})")
        return [index for index, label in enumerate(self.labels) if sizes[label] > 1]


def load_dataset(
    directory: PathLike,
    label_file: PathLike | None = None,
    column: str | None = None,
    encoding: str = "utf-8",
    block: int | None = None,
) -> Dataset:
    """Label the images in `directory` by `label_file`, by `block`s of file numbers, or by subdirectory."""
    if label_file is not None and block is not None:
        raise UsageError("labels and block are mutually exclusive")
    if label_file is None and column is not None:
        raise UsageError("label_column requires labels")
    root = decode_path(resolve_path(directory))
    if not root.is_dir():
        raise UsageError(f"{os.fspath(directory)}: {'not a' if root.exists() else 'no such'} directory")
    if not (files := sorted(list_image_files(root), key=lambda file: get_natural_sort_key(os.fspath(file)))):
        raise LookalikeError(f"{root} contains no images")

    if label_file is not None:
        path = Path(label_file).expanduser()
        labels = read_labels(path, PathMatcher(root, files, path.absolute().parent), column, encoding)
    elif block is not None:
        labels = _label_by_block(files, block)
    else:
        labels = label_by_directory(files) or _label_as_wang(root, files)
    if others := [file.relative_to(root) for index, file in enumerate(files) if index not in labels]:
        log.warning(
            "Excluded %s with no class: %s", format_count(len(others), "image"), format_truncated(others)
        )
    return Dataset(root, [files[i] for i in sorted(labels)], [labels[i] for i in sorted(labels)])


def label_by_directory(files: list[Path]) -> dict[int, str]:
    """Label by the first level that has several directories and is not one of splits."""
    parents = [file.parts[:-1] for file in files]
    for depth in range(max(map(len, parents))):
        labels = {index: parts[depth] for index, parts in enumerate(parents) if len(parts) > depth}
        names = set(labels.values())
        if are_split_names(names):
            log.info("Pooling the splits %s.", format_truncated(sorted(names)))
        elif len(names) > 1:
            return labels
    return {}


def are_split_names(names: Collection[str]) -> bool:
    """`train` may also be a class, so splits are of two kinds or more, in at least half of `names`."""
    splits = [match[1] for name in names if (match := SPLIT_NAME.fullmatch(name.casefold()))]
    return len(set(splits)) > 1 and 2 * len(splits) >= len(names)


def _label_as_wang(root: Path, files: list[Path]) -> dict[int, str]:
    """Label by WANG's blocks, if the files are numbered from 0 and fill two blocks or more."""
    is_numbered = {file.stem for file in files} == set(map(str, range(len(files))))
    if not is_numbered or len(files) % WANG_BLOCK_SIZE or len(files) == WANG_BLOCK_SIZE:
        raise UsageError(
            f"{root} has no two class directories; pass a label file with --labels,"
            " or for numbered files the size of a class with --block"
        )
    log.info("Using each block of %d numbered files as a class; --block sets another size.", WANG_BLOCK_SIZE)
    return _label_by_block(files, WANG_BLOCK_SIZE)


def _label_by_block(files: list[Path], block: int) -> dict[int, str]:
    """Label by the last number in each name. Blocks start at 0, or at 1 if the numbers fill them that way."""
    if block < 2:
        raise UsageError(f"block must be at least 2, not {block}")
    indices: dict[int, int] = {}  # by file number
    for index, file in enumerate(files):
        for number in map(int, re.findall("[0-9]+", file.stem)[-1:]):
            if indices.setdefault(number, index) != index:
                raise LookalikeError(f"{files[indices[number]]} and {file} have the same number")
    if not indices:
        raise LookalikeError(f"block requires a number in each file name: {format_truncated(files)}")
    offset = min(indices) % block
    if offset and not (offset == 1 and max(indices) % block == 0):
        raise LookalikeError(
            f"files numbered {min(indices)} to {max(indices)} do not show where blocks of {block} start;"
            " pass a label file with --labels"
        )
    starts = {index: number - (number - offset) % block for number, index in indices.items()}
    return {index: f"{start}-{start + block - 1}" for index, start in starts.items()}
