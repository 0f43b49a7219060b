"""The classes and splits in files that list images: those of COCO, and the metadata of Hugging Face."""

import csv
import io
import json
import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lookalike.audit.directories import find_split_kind, list_directories
from lookalike.errors import LookalikeError
from lookalike.evaluation.datasets.label_file import LABEL_HEADER
from lookalike.evaluation.datasets.paths import PathMatcher, format_truncated
from lookalike.text import format_count

log = logging.getLogger(__name__)

MAX_ANNOTATION_BYTES = 1_000_000_000
_COCO_KEYS = {"images", "annotations", "categories", "id", "file_name", "image_id", "category_id", "name"}
_COCO_NAME = re.compile("annotations|instances|coco")
_COCO_ARRAY = re.compile(r'"(images|annotations|categories)"\s*:\s*\[')


class Annotations(NamedTuple):
    """By image index."""

    classes: dict[int, set[str]]
    splits: dict[int, set[str]]


class ScopedMatcher(PathMatcher):
    """Matches the names in the file `source`. It prefers the images of that file's directory and split."""

    def __init__(self, root: Path, files: Sequence[Path], source: Path) -> None:
        super().__init__(root, files, directory := source.absolute().parent)
        self._source = source
        if directory not in list_directories(root, files):  # which has links below `root` unresolved
            directory = directory.resolve()
        all_indices, depth = list(range(len(files))), len(directory.parts)
        scope = [i for i in all_indices if files[i].parts[:depth] == directory.parts] or all_indices
        location = directory.relative_to(root).as_posix() if directory.is_relative_to(root) else ""
        if split := find_split_kind(source.stem) or find_split_kind(location):
            parents = {i: "/".join(files[i].parts[len(root.parts) : -1]) for i in scope}
            scope = [i for i in scope if find_split_kind(parents[i]) == split] or scope
        self._scope = set(scope)
        inside = {files[i].stem for i in scope}
        outside = {file.stem for i, file in enumerate(files) if i not in self._scope}
        # If each split numbers its own images, a deleted one must not pass its label to another split's.
        self._reuses_names = 2 * len(inside & outside) > min(len(inside), len(outside))

    def find_all(self, name: str) -> list[int]:
        indices = super().find_all(name)
        preferred = [index for index in indices if index in self._scope]
        return preferred if preferred or self._reuses_names else indices

    def match_names(self, names: Iterable[str]) -> dict[str, int]:
        """Map `names` to image indices, and warn about those that match no image or several."""
        matches = {name: self.find_all(name) for name in names}
        if missing := [name[:300] for name, indices in matches.items() if len(indices) != 1]:
            count = format_count(len(missing), "image")
            log.warning("%s names %s with no unique file: %s", self._source, count, format_truncated(missing))
        return {name: indices[0] for name, indices in matches.items() if len(indices) == 1}


def find_annotation_files(root: Path, files: Sequence[Path]) -> list[Path]:
    """List the COCO files near `root`, damaged ones included, and the metadata files above `files`."""
    patterns = "*.json", "*/*.json", "*/annotations/*.json"
    coco = [path for pattern in patterns for path in root.glob(pattern) if path.is_file() and _is_coco(path)]
    directories = list_directories(root, files)
    metadata = [each / f"metadata.{suffix}" for each in directories for suffix in ("csv", "jsonl")]
    return sorted([*coco, *filter(Path.is_file, metadata)])


def _is_coco(path: Path) -> bool:
    """Whether `path` has the keys of COCO, or resembles COCO and may have lost them, as by truncation."""
    try:
        text = read_text(path, MAX_ANNOTATION_BYTES)
        if all(f'"{key}"' in text for key in ("images", "file_name", "categories", "category_id")):
            return True
        if _COCO_NAME.search(path.name) or _COCO_ARRAY.search(text):
            json.JSONDecoder(object_hook=lambda _: None).raw_decode(text.lstrip())  # JSON Lines passes too.
    except LookalikeError as error:
        log.warning("Ignored %s", error)
    except ValueError, RecursionError:
        return True
    return False


def read_annotation_files(
    root: Path, files: Sequence[Path], paths: Iterable[Path], column: str | None = None
) -> Annotations:
    """Read COCO and metadata files. A name such as `instances_val2017.json` gives its images' split."""
    annotations = Annotations({}, {})
    for path in paths:
        classes = _parse_coco(path) if path.suffix.lower() == ".json" else _parse_metadata(path, column)
        if not classes:
            continue
        for name, index in ScopedMatcher(root, files, path).match_names(classes).items():
            annotations.classes.setdefault(index, set()).update(classes[name])
            if split := find_split_kind(path.stem):
                annotations.splits.setdefault(index, set()).add(split)
    return annotations


def _parse_metadata(path: Path, column: str | None) -> dict[str, set[str]]:
    """Map each `file_name` to the value of `column`, or of one headed as labels. Captions are no labels."""
    lines, classes = io.StringIO(read_text(path, MAX_ANNOTATION_BYTES)), dict[str, set[str]]()
    records = csv.DictReader(lines) if path.suffix == ".csv" else map(json.loads, filter(str.strip, lines))
    try:
        for record in records:
            key = column or next((key for key in record if key and LABEL_HEADER.fullmatch(key.lower())), "")
            if "file_name" in record and (value := record.get(key)) not in (None, ""):
                values = value if isinstance(value, list) else [value]
                classes.setdefault(str(record["file_name"]), set()).update(map(str, values))
    except (ValueError, TypeError, AttributeError, RecursionError, csv.Error) as error:
        raise LookalikeError(f"{path} is not a metadata file ({type(error).__name__}: {error})") from None
    return classes


def _parse_coco(path: Path) -> dict[str, set[str]]:
    """Map file names to class names. Polygons are dropped while parsing, since they fill most of a file."""

    def drop_unused_keys(record: dict[str, Any]) -> dict[str, Any]:
        return {key: record[key] for key in _COCO_KEYS & record.keys()}

    try:
        document = json.loads(read_text(path, MAX_ANNOTATION_BYTES), object_hook=drop_unused_keys)
        names = {category["id"]: str(category["name"]) for category in document["categories"]}
        classes: dict[object, set[str]] = {}
        for annotation in document["annotations"]:
            category = annotation.get("category_id")  # Captions and panoptic records have none.
            if category is not None:
                classes.setdefault(annotation["image_id"], set()).add(names.get(category, str(category)))
        return {str(image["file_name"]): classes.get(image["id"], set()) for image in document["images"]}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise LookalikeError(
            f"{path} is damaged or not a COCO file ({type(error).__name__}: {error})"
        ) from None


def read_text(path: Path, max_bytes: int) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise LookalikeError(f"{path}: exceeds the limit of {max_bytes:,} bytes")
        return path.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise LookalikeError(f"{path}: {error.strerror}") from None
