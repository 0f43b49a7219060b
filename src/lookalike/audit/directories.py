"""What directory names say about images: their splits, their classes, and whether they are masks."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from lookalike.evaluation.datasets.dataset import SPLIT_NAME, are_split_names

MAX_STRAY_FRACTION = 0.1
"""Up to this fraction of the images, such as figures and plots, may be outside the splits and classes."""
_IMAGE_DIRECTORY = re.compile(r"(?i)(jpeg|png)?(images?|imgs?)")
_MASK_DIRECTORY = re.compile(r"(?i).*(masks|labels|annotations)|mask|label|gt|segmentation.*|ground.?truth")
_SPLIT_WITH_CLASS = re.compile(r"(train|val|test)_?([A-Z])")  # as in CycleGAN's trainA

type Parts = tuple[str, ...]


@functools.lru_cache(4096)
def find_split_kind(name: str) -> str | None:
    """Return the only split in a name or relative path: "val" for `valid/data` or `val2017_annotations`."""
    words = re.split(r"[-_. /]", name.casefold())
    kinds = {match[1] for match in map(SPLIT_NAME.fullmatch, words) if match}
    return kinds.pop() if len(kinds) == 1 else None


def find_masks(root: Path, files: Sequence[Path]) -> set[Path]:
    """Return the `files` below a directory such as `masks` or `labels` that is beside one named `images`."""
    directories = list_directories(root, files) - {root}
    parents = {each.parent for each in directories if _IMAGE_DIRECTORY.search(each.name)}
    tops = {each for each in directories if each.parent in parents and _MASK_DIRECTORY.fullmatch(each.name)}
    return {file for file in files if tops and not tops.isdisjoint(file.parents)}


def list_directories(root: Path, files: Sequence[Path]) -> set[Path]:
    """Return the ancestors of `files`, up to and including `root`."""
    ancestors = {each for parent in {file.parent for file in files} for each in (parent, *parent.parents)}
    return ancestors - set(root.parents)


def read_directories(root: Path, files: Sequence[Path]) -> tuple[dict[int, str], dict[int, str]]:
    """Return the labels and the splits, by image index. Each split has its classes at its own depth."""
    parents = {index: _separate_class(file.parts[len(root.parts) : -1]) for index, file in enumerate(files)}
    depth, splits = _find_splits(parents)
    parents_by_split: defaultdict[str, dict[int, Parts]] = defaultdict(dict)
    for index, split in splits.items():
        parents[index] = parents_by_split[split][index] = parents[index][:depth] + parents[index][depth + 1 :]
    labels = {i: label for each in parents_by_split.values() for i, label in _find_labels(each).items()}
    if not labels:
        return _find_labels({i: parents[i] for i in splits or parents}), splits
    # A split with one directory does not show whether that is a class, but the other splits do.
    classes = set(labels.values())
    return {i: name for i in splits for name in parents[i] if name in classes} | labels, splits


@functools.lru_cache(4096)
def _separate_class(parts: Parts) -> Parts:
    """Convert `trainA` to `train/A`. The class comes last, so that subdirectories take precedence."""
    for depth, match in enumerate(map(_SPLIT_WITH_CLASS.fullmatch, parts)):
        if match:
            return *parts[:depth], match[1], *parts[depth + 1 :], match[2]
    return parts


def _find_splits(parents: dict[int, Parts]) -> tuple[int, dict[int, str]]:
    """Return the first depth with splits, by the count of names or of images, and each image's split."""
    directories = set(parents.values())
    for depth in range(max(map(len, directories), default=0)):
        deeper = [parts for parts in directories if len(parts) > depth]
        prefixes = {parts[:depth] for parts in deeper if SPLIT_NAME.fullmatch(parts[depth].casefold())}
        splits = {i: each[depth] for i, each in parents.items() if each[depth:] and each[:depth] in prefixes}
        names = list(splits.values())
        are_strays = len(names) <= MAX_STRAY_FRACTION * len(parents)
        are_named = are_split_names(set(names)) or are_split_names(names)
        if not are_strays and (are_named or _repeat_training_classes({parents[i][depth:] for i in splits})):
            return depth, splits
    return 0, {}


def _repeat_training_classes(directories: set[Parts]) -> bool:
    """Return whether each directory beside `train`, such as `public`, has several of its classes."""
    classes: defaultdict[str, set[str]] = defaultdict(set)
    for name, *children in directories:
        classes[find_split_kind(name) or name].update(children[:1])
    training = classes.pop("train", set())
    is_repeated = all(len(each) > 1 and each <= training for each in classes.values())
    return bool(classes) and is_repeated and not are_split_names(training)


def _find_labels(parents: dict[int, Parts]) -> dict[int, str]:
    """Label by the first level with several directories, below any container of nearly all the images."""
    names = {index: parts[0] if parts else "" for index, parts in parents.items()}
    counts = Counter(names.values())
    for name, count in counts.most_common(1):
        if len(names) - count <= MAX_STRAY_FRACTION * len(names) or _IMAGE_DIRECTORY.fullmatch(name):
            if not name:
                return {}
            if labels := _find_labels({i: parts[1:] for i, parts in parents.items() if names[i] == name}):
                return labels
    classes = {name for name in counts if name and not _IMAGE_DIRECTORY.fullmatch(name)}
    return {index: name for index, name in names.items() if name in classes and len(classes) > 1}
