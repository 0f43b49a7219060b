"""Whether a kept file holds everything that a copy does: every sample, and every other byte.

Both files are split into raw parts, so data that no library understands counts too. Samples are decoded only
if their compressed bytes differ, and one file at a time.
"""

import re
import warnings
from collections import defaultdict
from importlib import import_module

import xxhash
from PIL import Image

from lookalike.images.metadata import ORIENTATION
from lookalike.matching.containers.parts import Part, Role

_FORMATS = {"AVIF", "GIF", "HEIF", "JPEG", "PNG", "TIFF", "WEBP"}
_XMP_ORIENTATION = re.compile(rb"tiff:Orientation(?:=[\"']|>)([2-8])")
_ADOBE_RGB_INDEX = re.compile(rb"R03\0")  # EXIF's interoperability index for Adobe RGB


class UnsupportedContainer(ValueError):
    """A file cannot be split or decoded with certainty, so only an identical file can replace it."""


class Container:
    """The parts of the file `data`, whose format is `image_format`. Raises `UnsupportedContainer`."""

    def __init__(self, data: bytes, image_format: str) -> None:
        if image_format not in _FORMATS:
            raise UnsupportedContainer(f"{image_format} format")
        self._data = memoryview(data)
        module_name = "heif" if image_format == "AVIF" else image_format.lower()
        self._module = import_module(f"lookalike.matching.containers.{module_name}")
        self.parts: dict[Role, list[tuple[str, int]]] = {role: [] for role in Role}  # labels and digests
        self.display_hints: set[object] = set()
        try:
            for part in self._module.split_file(self._data):
                self.parts[part.role].append((part.label, xxhash.xxh3_128_intdigest(part.data)))
                if part.role is Role.METADATA:
                    self.display_hints |= _read_display_hints(part)
        except Exception as error:
            raise UnsupportedContainer(f"invalid {image_format} structure: {error}") from error

    def hash_samples(self) -> bytes:
        """Hash the decoded samples, at their native depth."""
        digest = xxhash.xxh3_128()
        try:
            for samples in self._module.decode_samples(self._data):
                digest.update(repr(samples.shape).encode())
                digest.update(samples)
        except Exception as error:  # Decoders raise errors of every type on invalid input.
            raise UnsupportedContainer(f"decoding failed: {error}") from error
        return digest.digest()


def _read_display_hints(part: Part) -> set[object]:
    """Return what EXIF or XMP in `part` says about orientation and color space, if not the default."""
    hints: set[object] = {int(value) for value in _XMP_ORIENTATION.findall(part.data)}
    if part.label == "EXIF":
        with warnings.catch_warnings(action="ignore"):
            exif = Image.Exif()
            exif.load(bytes(part.data))
            hints |= {exif.get(ORIENTATION, 1), *_ADOBE_RGB_INDEX.findall(part.data)}
    return hints - {0, 1}


def find_missing_metadata(kept: Container, copy: Container, *, lossy: bool = False) -> list[str]:
    """Return the labels of the metadata of `copy` that `kept` lacks.

    Parts with one label must be in the same order, since large data is split over several segments.
    `lossy` ignores the pixel density, which encoders rewrite.
    """
    roles = [Role.METADATA, Role.COLOR] + ([] if lossy else [Role.DENSITY])
    available = defaultdict(list)
    for label, digest in (part for role in roles for part in kept.parts[role]):
        available[label].append(digest)
    remaining = {label: iter(digests) for label, digests in available.items()}
    parts = (part for role in roles for part in copy.parts[role])
    return list(dict.fromkeys(label for label, digest in parts if digest not in remaining.get(label, ())))


def have_equal_samples(kept: Container, copy: Container) -> bool:
    """Whether two files of one format have equal samples in every frame, and display them alike."""
    return (
        kept.parts[Role.LAYOUT] == copy.parts[Role.LAYOUT]
        and sorted(kept.parts[Role.COLOR]) == sorted(copy.parts[Role.COLOR])
        and kept.display_hints == copy.display_hints
        and (
            kept.parts[Role.SAMPLES] == copy.parts[Role.SAMPLES] or kept.hash_samples() == copy.hash_samples()
        )
    )
