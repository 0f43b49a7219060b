"""Find the directories in which editors and data sets store the companions of another directory's images."""

import functools
import os
import re
from collections.abc import Iterator
from typing import Literal

from lookalike.cleanup.disk import Refusal
from lookalike.images.formats import SUFFIXES

type Role = Literal["sidecars", "labels", "images", "unknown"]
"""What a directory contains for the images of another. Any image among `labels` is a mask. Among other
`images`, only one with a name like `a_mask.png` or in another format is a companion. Any nearby directory
without images has the role `unknown`."""

MAX_SPLIT_DEPTH = 2  # levels below a data set's image directory of any name, as in `scans/train/city`
MAX_PARALLEL_DIRECTORIES = 64  # per parent, which bounds the work per image; more are classes, not roles


def _compile_role(words: str) -> re.Pattern[str]:
    """Match one of `words` with at most one other word on either side, or as the last of several.

    Examples: `train_masks`, `labels-v2`, `valannot`, `imagesTr`, `Task1_Training_GroundTruth`.
    """
    short_name = rf"([^\W_]+[-_ ]|train|val|test)?({words})(tr|ts|[-_ ]?\d+|[-_ ][^\W_]+)?"
    return re.compile(rf"{short_name}|[\w-]+[-_]({words})", re.IGNORECASE)


_IMAGE_DIRECTORY = _compile_role("(jpe?g|png)?images?|imgs?")
_ANNOTATION_DIRECTORY = _compile_role(
    "labels?|labeltxt|ann(ot(ation)?)?s?|(ped)?masks?|seg(mentation)?(s|class|object)?|gt(fine|coarse)?"
    "|ground[-_ ]?truths?|trimaps?|depths?|captions?|xmls?|jsons?|txts?|xmps?|sidecars?"
)
_SPLIT_DIRECTORY = re.compile(r"(train|training|val|valid|validation|test|testing)\d*", re.IGNORECASE)
_EDITOR_DIRECTORY = re.compile(  # Capture One, NX Studio, SILKYPIX, gThumb
    r"captureone|settings\d+|nksc_param|silkypix_ds|\.comments", re.IGNORECASE
)


class DirectoryLayout:
    """Relates image directories to annotation directories. Each directory is listed once."""

    def __init__(self) -> None:
        self._errors: dict[str, OSError] = {}
        self._scan = functools.cache(self._scan_directory)
        self._get_role = functools.cache(self._infer_role)
        self._get_subdirectories = functools.cache(self._filter_subdirectories)
        self.find_annotation_directories = functools.cache(lambda path: [*self._walk_to_annotations(path)])
        self.find_parallel_directories = functools.cache(lambda path: dict(self._walk_to_parallels(path)))
        self.find_image_directories = functools.cache(lambda path: [*self._walk_to_images(path)])

    def list_files(self, directory: str) -> list[str]:
        """Return the names of the files in `directory`, or an empty list if it cannot be read."""
        return self._scan(directory)[0]

    def require_readable(self, directory: str) -> None:
        self._scan(directory)
        if error := self._errors.get(directory):
            raise Refusal(f"{directory} cannot be listed ({error.strerror})")

    def _scan_directory(self, directory: str) -> tuple[list[str], list[str]]:
        files: list[str] = []
        subdirectories: list[str] = []
        try:
            with os.scandir(directory) as entries:
                for entry in entries:
                    is_directory = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                    (subdirectories if is_directory else files).append(entry.name)
        except OSError as error:
            self._errors[directory] = error
        return files, sorted(subdirectories)

    def _filter_subdirectories(self, directory: str, pattern: re.Pattern[str] | None) -> list[str]:
        names = [name for name in self._scan(directory)[1] if pattern is None or pattern.fullmatch(name)]
        return [os.path.join(directory, name) for name in names[:MAX_PARALLEL_DIRECTORIES]]

    def _find_nested(self, directory: str, pattern: re.Pattern[str]) -> Iterator[str]:
        """Yield the matching subdirectories of two levels: `annotations`, `annotations/trimaps`."""
        for child in self._get_subdirectories(directory, pattern):
            yield child
            yield from self._get_subdirectories(child, pattern)

    def _walk_to_annotations(self, directory: str) -> Iterator[tuple[str, Role]]:
        """Yield each directory that may contain companions of the images in `directory`, with its role."""
        for child in self._get_subdirectories(directory, None):
            if self._get_role(child) == "unknown":
                yield child, "unknown"
        yield from ((path, "sidecars") for path in self._find_nested(directory, _EDITOR_DIRECTORY))
        yield from ((path, "labels") for path in self._find_nested(directory, _ANNOTATION_DIRECTORY))
        for parent, name, subpath in _split_ancestors(directory, _IMAGE_DIRECTORY):
            if _ANNOTATION_DIRECTORY.fullmatch(name):
                continue
            is_data_set = _IMAGE_DIRECTORY.fullmatch(name)
            if is_data_set or _is_split(subpath):
                for sibling in self._get_subdirectories(parent, None):
                    role = self._get_role(path := os.path.join(sibling, *subpath))
                    if path != directory and role and (is_data_set or role == "unknown"):
                        yield path, role
            for sibling in self._find_nested(parent, _ANNOTATION_DIRECTORY):
                yield os.path.join(sibling, *subpath), "labels"
                for child in self._get_subdirectories(sibling, None):
                    if child.endswith(name):  # annotations/panoptic_train2017 for train2017
                        yield os.path.join(child, *subpath), "labels"

    def _walk_to_parallels(self, directory: str) -> Iterator[tuple[tuple[str, str], str]]:
        """Yield each parallel image directory, after a key that is equal for all splits of one data set."""
        for parent, name, subpath in _split_ancestors(directory, _IMAGE_DIRECTORY):
            for sibling in self._get_subdirectories(parent, None) if _is_split(subpath) else ():
                path = os.path.join(sibling, *subpath)
                if path != directory and self._get_role(path) == "images":
                    yield (name, sibling), path

    def _infer_role(self, directory: str) -> Role | None:
        """Return the role of a directory of any name, or None if it has no files."""
        suffixes = {os.path.splitext(name)[1].lower() for name in self.list_files(directory)}
        return "images" if suffixes & SUFFIXES else "unknown" if suffixes else None

    def _walk_to_images(self, directory: str) -> Iterator[tuple[str, Role]]:
        """Yield each directory whose images `directory` may annotate, with the role that it has for them."""
        for parent, name, subpath in _split_ancestors(directory, _ANNOTATION_DIRECTORY):
            if not _ANNOTATION_DIRECTORY.fullmatch(name):
                for sibling in self._get_subdirectories(parent, _IMAGE_DIRECTORY):
                    yield os.path.join(sibling, *subpath), "images"
                continue
            if _ANNOTATION_DIRECTORY.fullmatch(os.path.basename(parent)):
                parent = os.path.dirname(parent)
            named_siblings = self._get_subdirectories(parent, _IMAGE_DIRECTORY)
            for sibling in dict.fromkeys([*named_siblings, *self._get_subdirectories(parent, None)]):
                if not _ANNOTATION_DIRECTORY.fullmatch(os.path.basename(sibling)):
                    yield os.path.join(sibling, *subpath), "labels"
                    if subpath and subpath[0].endswith(os.path.basename(sibling)):
                        yield os.path.join(sibling, *subpath[1:]), "labels"
            if not subpath:
                yield parent, "labels"


def _is_split(subpath: list[str]) -> bool:
    """Return whether `subpath` is empty, or starts with a name such as `train`."""
    return not subpath or bool(_SPLIT_DIRECTORY.fullmatch(subpath[0]))


def _split_ancestors(directory: str, pattern: re.Pattern[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Yield (parent, name, subpath) for the nearest levels of `directory`, and for those that match."""
    subpath: list[str] = []
    parent, name = os.path.split(directory)
    while name:
        if len(subpath) <= MAX_SPLIT_DEPTH or pattern.fullmatch(name):
            yield parent, name, subpath[::-1]
        subpath.append(name)
        parent, name = os.path.split(parent)
