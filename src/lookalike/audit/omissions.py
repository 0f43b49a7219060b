"""The images that a scan of a data set skips without an error."""

import os
from collections.abc import Sequence
from pathlib import Path

from lookalike.audit.directories import list_directories
from lookalike.errors import UnreadableImage
from lookalike.images.decoders import has_image_signature
from lookalike.images.files import open_file
from lookalike.images.find import IGNORED_DIRECTORY_NAME
from lookalike.images.formats import SUFFIXES, VIDEO_SUFFIXES
from lookalike.store.status import SkippedFile

ANNOTATION_SUFFIXES = {".txt", ".json", ".jsonl", ".xml", ".csv", ".yaml", ".yml", ".names", ".cache", ".md"}
_KNOWN_SUFFIXES = SUFFIXES | VIDEO_SUFFIXES | ANNOTATION_SUFFIXES
_SIGNATURE_BYTES = 64


def find_omissions(root: Path, files: Sequence[Path]) -> tuple[list[SkippedFile], list[SkippedFile]]:
    """Return the images with an unknown suffix, and the second paths to directories of `files`."""
    directories = list_directories(root, files)
    by_real_path = {directory.resolve(): directory for directory in directories}
    images, links = [], []
    for directory, subdirectories, names in root.walk(follow_symlinks=True):
        if directory not in directories:
            if target := by_real_path.get(directory.resolve()):
                links.append(SkippedFile(directory, "linked directory", f"the same images as {target}"))
            if target or directory.is_symlink() or directory.is_junction():
                subdirectories.clear()
                continue
        subdirectories[:] = sorted(
            name for name in subdirectories if not IGNORED_DIRECTORY_NAME.fullmatch(os.fsencode(name))
        )
        for name in sorted(names):
            is_unknown = not name.startswith(".") and os.path.splitext(name)[1].lower() not in _KNOWN_SUFFIXES
            if is_unknown and _is_image(directory / name):
                images.append(SkippedFile(directory / name, "no image suffix", "rename it"))
    return images, links


def _is_image(path: Path) -> bool:
    try:
        with open_file(os.fspath(path)) as file:
            return has_image_signature(file.read(_SIGNATURE_BYTES))
    except UnreadableImage:
        return False
