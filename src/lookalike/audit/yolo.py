"""The classes and the splits of a YOLO data set."""

import functools
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lookalike.audit.annotations import MAX_ANNOTATION_BYTES, ScopedMatcher, read_text
from lookalike.errors import LookalikeError
from lookalike.evaluation.datasets.paths import format_truncated
from lookalike.text import format_count

log = logging.getLogger(__name__)

MAX_YOLO_BYTES = 10_000_000
_YOLO_LINE = re.compile(r"\s*([0-9]{1,9})(?:\.0*)?(?:\s+[-+.0-9eE]+){4,}\s*")  # a class, then coordinates


def read_yolo_classes(root: Path, files: Sequence[Path]) -> dict[int, set[str]]:
    """Read `labels/…/x.txt` for each `images/…/x.jpg`, or else `x.txt` beside it. Captions are ignored."""
    find_names = functools.cache(functools.partial(_find_yolo_names, root))
    classes, invalid = {}, []
    for index, file in enumerate(files):
        beside = file.with_suffix(".txt")
        head, separator, tail = beside.as_posix().rpartition("/images/")
        candidates = [Path(f"{head}/labels/{tail}"), beside] if separator else [beside]
        if not (path := next(filter(Path.is_file, candidates), None)):
            continue
        try:
            lines = list(filter(str.strip, read_text(path, MAX_YOLO_BYTES).splitlines()))
        except LookalikeError:
            lines = [""]
        numbers = [int(match[1]) for match in map(_YOLO_LINE.fullmatch, lines) if match]
        if len(numbers) < len(lines):
            invalid.append(path)
        elif numbers:
            classes[index] = {find_names(path.parent).get(str(number), str(number)) for number in numbers}
    if classes and invalid:
        log.warning(
            "Ignored %s: %s", format_count(len(invalid), "invalid YOLO file"), format_truncated(invalid)
        )
    return classes


def _find_yolo_names(root: Path, label_directory: Path) -> dict[str, str]:
    """Map class numbers to names, from the nearest data set description at or above `label_directory`."""
    for directory in label_directory, *label_directory.parents:
        if isinstance(names := _load_description(directory).get("names"), dict | list):
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return {str(number): name for number, name in pairs if isinstance(name, str)}
        for path in filter(Path.is_file, [directory / "classes.txt", *directory.glob("*.names")]):
            try:
                lines = read_text(path, MAX_YOLO_BYTES).splitlines()
            except LookalikeError as error:
                log.warning("Ignored %s", error)
                continue
            return {str(number): name.strip() for number, name in enumerate(lines)}
        if root.parent.is_relative_to(directory):
            break
    return {}


def read_yolo_splits(root: Path, files: Sequence[Path]) -> dict[int, set[str]]:
    """Map image indices to the splits that list them, or their directory, in the description in `root`."""
    description, splits = _load_description(root), dict[int, set[str]]()
    base = description["path"] if isinstance(description.get("path"), str) else ""
    for split in "train", "val", "test":
        values = description.get(split) or []
        for value in values if isinstance(values, list) else [values]:
            if not isinstance(value, str):
                continue
            # The key `path` is often that of another machine, and Roboflow prefixes `../`.
            paths = [root / base / value, root / value.removeprefix("../")]
            if not (path := next(filter(os.path.exists, paths), None)):
                log.warning("The split %s names %s, which is not in %s", split, value[:300], root)
                continue
            if (path := Path(os.path.normpath(path))).is_file():
                names = filter(None, map(str.strip, read_text(path, MAX_ANNOTATION_BYTES).splitlines()))
                indices = list(ScopedMatcher(root, files, path).match_names(names).values())
            else:
                indices = [index for index, file in enumerate(files) if file.is_relative_to(path)]
            for index in indices:
                splits.setdefault(index, set()).add(split)
    return splits


def _load_description(directory: Path) -> dict[str, Any]:
    """Return the first YAML document in `directory` that has the key `names`, or an empty one."""
    for path in sorted([*directory.glob("*.yaml"), *directory.glob("*.yml")]):
        import yaml

        try:  # BaseLoader creates only strings, so a class may be named "no" or "1".
            document = yaml.load(read_text(path, MAX_YOLO_BYTES), yaml.BaseLoader)
        except yaml.YAMLError, LookalikeError, RecursionError:
            continue
        if isinstance(document, dict) and "names" in document:
            return document
    return {}
