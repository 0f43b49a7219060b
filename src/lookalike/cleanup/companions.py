"""Find the files that belong to an image by their names: sidecars, videos, labels and masks.

A file belongs to the image whose name or stem is the longest prefix of its own name. The suffix tables only
decide how it is treated, so a file with an unknown suffix is a companion too. A video that belongs to no
image owns files as an image does.
"""

import functools
import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from lookalike.cleanup import disk
from lookalike.cleanup.directories import DirectoryLayout, Role
from lookalike.images.formats import RAW_SUFFIXES, SUFFIXES, VIDEO_SUFFIXES
from lookalike.images.sidecars import TakeoutSidecars, normalize_name

SIDECAR_SUFFIXES = frozenset(
    ".aae .acr .arp .aux.xml .caption .comask .cos .dop .jgw .nksc .on1 .pgw .pp3 .rrdata .spd "  # noqa: SIM905
    ".tfw .wld .xmp".split()
)
"""Files that have no meaning without their image."""

TEXT_SUFFIXES = frozenset({".csv", ".json", ".txt", ".xml", ".yaml", ".yml"})
"""Sidecars after an image's full name. After its stem they may be labels or independent documents."""

MEDIA_SUFFIXES = frozenset({".3gp", ".m4a", ".m4v", ".mov", ".mp", ".mp4", ".mv", ".wav"})
"""A motion photo's video, a voice memo, or an independent video whose poster is the image."""

_METADATA_SUFFIXES = SIDECAR_SUFFIXES | TEXT_SUFFIXES
_OWNER_SUFFIXES = SUFFIXES | VIDEO_SUFFIXES
_SEPARATOR = re.compile(r"[._\-~( ]|\Z")
_APPLE_VERSION = re.compile(r"^img_[eo](?=\d+\b)")  # IMG_E1 is an edit of IMG_1; IMG_O1.AAE its adjustments
_DARKTABLE_VERSION = re.compile(r"_\d\d(?=\.\w+\.xmp$)")  # a_01.cr2.xmp belongs to a.cr2
_PIXEL_MOTION = re.compile(r"\.mp(~\d+)?(\.cover)?$")  # the end of a motion photo's stem
_MASK_MARKER = re.compile(  # the end of a mask's stem: a_mask, a_gtfine_labelids
    r"[._-](masks?|matte|seg|segmentation|labels?|gt(fine|coarse)?|depth|trimap)(\d*|[._-].*)$"
)
# The end of an image's stem that its labels omit: a_sat, a_leftimg8bit, or nnU-Net's channel in a_1_0000.
_MODALITY_MARKER = re.compile(r"([._-][^\W\d_][^\W_]*|(?<=\d)_000\d)$")
_NAME_CACHE_SIZE = 4096  # Each name is parsed several times in a row.
_MAX_MODALITY_COUNT = 8  # images per sample. More that share a sample key are unrelated

type Kind = Literal["attachment", "partner", "related", "sidecar", "subject"]
type _Match = tuple[str, list[str], Kind]


@dataclass(frozen=True, slots=True)
class Companion:
    """A file that belongs to an image.

    A `sidecar` moves with the image. An `attachment` moves only if the kept image has an identical one.
    The other kinds are never moved with it: a `partner` is the other half of a RAW and JPEG pair, a
    `subject` is the image that a mask or a video belongs to, and a `related` file is any other, such as an
    edited version. `dependents` are all the files that the companion belongs to.
    """

    path: Path
    kind: Kind
    dependents: tuple[Path, ...] = ()

    @property
    def is_apple_double(self) -> bool:
        """Whether it is a `._NAME` file, which stores the extended attributes of its one dependent."""
        return self.path.name.startswith("._")

    def is_needed(self, removed_paths: Collection[Path]) -> bool:
        """Return whether the companion must stay when the files in `removed_paths` are removed."""
        return self.kind not in ("sidecar", "attachment") or any(
            path not in removed_paths and os.path.isfile(path) for path in self.dependents
        )


class CompanionFinder:
    """Looks up companions. Each directory is listed once, and each companion is hashed once."""

    def __init__(self) -> None:
        self._layout = layout = DirectoryLayout()
        self._get_names = functools.cache(lambda directory: _NameIndex(layout.list_files(directory)))
        self._get_paths_by_hash = functools.cache(self._hash_companions)
        self._have_nested_stems = functools.cache(self._compare_stems)
        self._pair_directories = functools.cache(self._list_paired_directories)
        self._hash_file = functools.cache(lambda path: disk.hash_file(path, f"its companion {path.name}"))

    def find_companions(self, image: Path) -> list[Companion]:
        """Return the companions of `image`, each after those of its dependents that are companions too."""
        self._layout.require_readable(directory := os.path.dirname(image))
        by_path = {
            companion.path: companion
            for find in (self._find_in_annotation_directories, self._find_in_own_directory, self._find_images)
            for companion in find(image, directory)
            if companion.path != image and os.path.isfile(companion.path)
        }
        companions = sorted(by_path.values(), key=lambda each: (each.kind, len(each.path.name), each.path))
        if sys.platform != "darwin":  # macOS itself moves an AppleDouble file with the file that it describes
            for path in (image, *by_path):
                if (name := f"._{path.name}") in self._get_names(
                    directory if path is image else os.path.dirname(path)
                ).apple_doubles:
                    companions.append(Companion(path.with_name(name), "sidecar", (path,)))
        return companions

    def find_identical(self, companion: Companion, kept_image: Path) -> Path | None:
        """Return the companion of `kept_image` with the same suffix and bytes. It may be the same file."""
        # Equal masks of different images are not redundant.
        if companion.kind == "subject" or companion.is_apple_double:
            return None
        paths_by_hash = self._get_paths_by_hash(kept_image, _get_suffix(companion.path.name))
        return paths_by_hash.get(self.get_hash(companion))

    def find_distinct_counterpart(self, image: Path, kept_image: Path) -> Path | None:
        """Return an image with the stem of `image` that differs from that with the stem of `kept_image`.

        This detects pairs such as `input/1.jpg` and `target/1.png` in directories of any name. Classes
        and albums often number their files alike too, so the suffixes must differ, and one directory must
        have all the stems of the other.
        """
        for directory, kept_directory in self._pair_directories(*map(os.path.dirname, (image, kept_image))):
            path = self._find_counterpart(image, directory)
            kept_path = path and self._find_counterpart(kept_image, kept_directory)
            if path and kept_path and self._hash_file(path) != self._hash_file(kept_path):
                return path
        return None

    def _list_paired_directories(self, directory: str, kept_directory: str) -> list[tuple[str, str]]:
        """Return the parallel directories of both in which a counterpart may be."""
        kept_parallels, names = (
            self._layout.find_parallel_directories(kept_directory),
            self._get_names(directory),
        )
        return [
            (parallel, kept_parallels[key])
            for key, parallel in self._layout.find_parallel_directories(directory).items()
            if key in kept_parallels and self._have_nested_stems(directory, parallel)
            if len(names.image_suffixes | self._get_names(parallel).image_suffixes) > 1
        ]

    def _compare_stems(self, *directories: str) -> bool:
        first, second = (self._get_names(each).image_stems for each in directories)
        return first <= second or second <= first

    def _find_counterpart(self, image: Path, directory: str) -> Path | None:
        names = self._get_names(directory).images.get(_get_stem(image.name), ())
        return next((Path(directory, n) for n in names if _get_suffix(n) != _get_suffix(image.name)), None)

    def _hash_companions(self, image: Path, suffix: str) -> dict[bytes, Path]:
        companions = [each for each in self.find_companions(image) if _get_suffix(each.path.name) == suffix]
        return {self.get_hash(each): each.path for each in reversed(companions)}

    def get_hash(self, companion: Companion) -> bytes:
        return self._hash_file(companion.path)

    def _find_in_own_directory(self, image: Path, directory: str) -> Iterator[Companion]:
        names = self._get_names(directory)
        for name, owners, kind in names.match_files(image.name, names, "sidecars"):
            described = [] if _has_same_stem(name, image) else names.takeout_owners.get(name, [])
            if image.name in described or not any(map(_is_image, described)):  # a.jpg(1).json is a(1).jpg's
                dependents = [*owners, *described, *names.find_other_dependents(name, kind)]
                yield Companion(image.with_name(name), kind, tuple(map(image.with_name, dependents)))
        for name in names.takeout.find_all(image.name):
            if not _has_same_stem(name, image):  # a.json may be a label
                dependents = names.takeout_owners[name]
                yield Companion(image.with_name(name), "sidecar", tuple(map(image.with_name, dependents)))

    def _find_in_annotation_directories(self, image: Path, directory: str) -> Iterator[Companion]:
        names = self._get_names(directory)
        for other, role in self._layout.find_annotation_directories(directory):
            for name, owners, kind in self._get_names(other).match_files(image.name, names, role):
                dependents = (*map(image.with_name, owners), *self._find_subjects(other, name))
                yield Companion(Path(other, name), kind, dependents)

    def _find_images(self, image: Path, directory: str) -> Iterator[Companion]:
        """Yield the companions that are images in their own right."""
        names, stem, suffix = self._get_names(directory), _get_stem(image.name), _get_suffix(image.name)
        original_stem = _APPLE_VERSION.sub("img_", stem)
        for other in {original_stem, original_stem.replace("img_", "img_e", 1)} - {stem}:
            yield from (Companion(image.with_name(name), "related") for name in names.images.get(other, ()))
        for name in names.images.get(stem, ()):
            if (_get_suffix(name) in RAW_SUFFIXES) != (suffix in RAW_SUFFIXES):
                yield Companion(image.with_name(name), "partner")
        is_dependent = _is_mask(image.name) or suffix in VIDEO_SUFFIXES
        for name in names.find_owners(image.name, "sidecars")[0] if is_dependent else ():
            yield Companion(image.with_name(name), "subject")
        for path in self._find_subjects(directory, image.name):
            yield Companion(path, "subject")

    def _find_subjects(self, directory: str, name: str) -> Iterator[Path]:
        """Yield the images in other directories that the file `name` in `directory` annotates."""
        for other, role in self._layout.find_image_directories(directory):
            if role == "labels" or _is_mask(name):
                yield from (Path(other, owner) for owner in self._get_names(other).find_owners(name, role)[0])


class _NameIndex:
    """The file names of one directory, indexed by their prefixes."""

    def __init__(self, names: list[str]) -> None:
        self.apple_doubles = {name for name in names if name.startswith("._")}
        self._names = [name for name in names if name not in self.apple_doubles]
        self.takeout = TakeoutSidecars(self._names)
        self.images: dict[str, list[str]] = defaultdict(list)  # by normalized name and by stem
        for name in filter(_is_image, self._names):
            for key in _get_image_keys(name):
                self.images[key].append(name)
        videos = [name for name in self._names if _get_suffix(name) in VIDEO_SUFFIXES]
        for name in [name for name in videos if not self.find_owners(name, "sidecars")[0]]:
            for key in _get_image_keys(name):
                self.images[key].append(name)

    @cached_property
    def image_stems(self) -> set[str]:
        return {*map(_get_stem, filter(_is_image, self.images))}

    @cached_property
    def image_suffixes(self) -> set[str]:
        return {*map(_get_suffix, filter(is_media, self._names))}

    @cached_property
    def takeout_owners(self) -> dict[str, list[str]]:
        """The names of the files that share each Takeout sidecar."""
        owners = defaultdict(list)
        for name in self._names:
            if _get_suffix(name) not in _METADATA_SUFFIXES:
                for sidecar in self.takeout.find_all(name):
                    owners[sidecar].append(name)
        return owners

    @cached_property
    def _by_prefix(self) -> dict[str, list[str]]:
        return _index_prefixes(self._names)

    @cached_property
    def _attachable_by_prefix(self) -> dict[str, list[str]]:
        """`_by_prefix` without plain images, which in most directories belong to no other file."""
        return _index_prefixes(name for name in self._names if not _is_image(name) or _is_mask(name))

    @cached_property
    def _subjects(self) -> dict[str, list[str]]:
        """`images`, and also each image by its sample keys."""
        samples = defaultdict(list)
        for name in self._names:
            if _is_image(name) and not _is_mask(name):
                for key in _get_sample_keys(name):
                    samples[key].append(name)
        return {key: each for key, each in samples.items() if len(each) <= _MAX_MODALITY_COUNT} | self.images

    def find_owners(self, name: str, role: Role) -> tuple[list[str], Kind]:
        """Return the images here that own the file `name` of a directory with `role`, and the file's kind."""
        if role != "labels" and _is_mask(name):
            return self._subjects.get(_MASK_MARKER.sub("", _get_stem(name)), []), "attachment"
        if role != "labels" and _is_image(name) != (role == "images"):
            return [], "related"
        images = self.images if role == "sidecars" else self._subjects
        for prefix, remainder in _split_prefixes(name):
            if (owners := images.get(prefix)) and role == "images":  # With the same suffix, it is a backup.
                return [each for each in owners if _get_suffix(each) != _get_suffix(name)], "related"
            if owners:
                kind = _classify_companion(name, prefix, remainder, role)
                return (owners, kind) if kind else ([], "related")
        return images.get(_get_number_key(name), []) if role == "labels" else [], "related"

    def match_files(self, image_name: str, images: _NameIndex, role: Role) -> Iterator[_Match]:
        """Yield the name, owners and kind of each file here that belongs to `image_name` among `images`."""
        by_prefix = self._by_prefix if role in ("labels", "images") else self._attachable_by_prefix
        all_keys = {*_get_image_keys(image_name), *_get_sample_keys(image_name)} if by_prefix else ()
        keys = [key for key in all_keys if key in by_prefix and key in images._subjects]
        for name in {name for key in keys for name in by_prefix[key]}:
            owners, kind = images.find_owners(name, role)
            if image_name in owners:
                is_mask = role != "labels" and _is_mask(name)  # It must not move without its own companions.
                stays = role == "unknown" or (is_mask and any(self.match_files(name, self, "sidecars")))
                yield name, owners, "related" if stays else kind

    def find_other_dependents(self, name: str, kind: Kind) -> Iterator[str]:
        """Yield the files other than images that `name` describes, as `a.xmp` describes `a.mov`."""
        stem = _get_stem(name)
        for other in self._by_prefix.get(stem, ()):
            is_described = kind == "sidecar" and _get_suffix(other) not in _METADATA_SUFFIXES
            if normalize_name(other) == stem or (is_described and other != name and _get_stem(other) == stem):
                yield other


def group_file_names(names: list[str]) -> list[list[str]]:
    """Partition the file `names` of one directory into the sets that belong together, stills first.

    A set has the images and videos that share a stem or a companion, and their companions. A file that
    belongs to none of them is in no set.
    """
    index, parents = _NameIndex(names), {name: name for name in names}

    def find_root(name: str) -> str:
        while parents[name] != name:
            parents[name] = parents[parents[name]]
            name = parents[name]
        return name

    for name in names:
        if name in index.apple_doubles:
            owners = [name[2:]] if name[2:] in parents else []
        elif _is_image(name) and not _is_mask(name):
            stem = _get_stem(name)
            owners = [
                each for key in {stem, _APPLE_VERSION.sub("img_", stem)} for each in index.images.get(key, ())
            ]
        else:
            owners = index.takeout_owners.get(name) or index.find_owners(name, "sidecars")[0]
            owners = [*owners, *index.images.get(_get_stem(name), ())] if is_media(name) else owners
        for owner in owners:
            parents[find_root(owner)] = find_root(name)
    file_sets = defaultdict(list)
    for name in sorted(names, key=lambda name: (not is_media(name), not _is_image(name), len(name), name)):
        file_sets[find_root(name)].append(name)
    return sorted(file_set for file_set in file_sets.values() if is_media(file_set[0]))


def is_media(name: str) -> bool:
    """Return whether `name` is that of an image or a video that is not hidden."""
    return _get_suffix(name) in _OWNER_SUFFIXES and not name.startswith(".")


def get_renamed_path(companion: Path, image: Path, renamed_image: Path) -> Path:
    """Return the path at which `companion` still matches `image` after that is renamed."""
    prefix = "._" if companion.name.startswith("._") else ""
    name = companion.name.removeprefix(prefix)
    if name[: len(image.stem)].lower() != image.stem.lower():
        return companion
    return companion.with_name(prefix + renamed_image.stem + name[len(image.stem) :])


def _classify_companion(name: str, prefix: str, remainder: str, role: Role) -> Kind | None:
    """Return the kind of the file `name`, whose `prefix` matches an image, or None if it is unrelated."""
    suffix, has_full_name = _get_suffix(name), _get_suffix(prefix) in _OWNER_SUFFIXES
    if remainder and not remainder.startswith("."):  # a_HEVC.mov, a(1).mp4, a_keypoints.json, a_seg.npy
        is_label = role == "labels" or _MASK_MARKER.search(remainder)
        return "attachment" if is_label or suffix in _METADATA_SUFFIXES | MEDIA_SUFFIXES else None
    if remainder in SIDECAR_SUFFIXES or (has_full_name and suffix in _METADATA_SUFFIXES):
        return "sidecar"
    return "attachment"


def _index_prefixes(names: Iterable[str]) -> dict[str, list[str]]:
    by_prefix = defaultdict(list)
    for name in names:
        for key in {_get_number_key(name), *(prefix for prefix, _ in _split_prefixes(name))}:
            by_prefix[key].append(name)
    return by_prefix


def _split_prefixes(name: str) -> Iterator[tuple[str, str]]:
    """Yield each prefix of `name` that may be an image's name or stem, with the remainder, best first."""
    name = normalize_name(name).removeprefix(".").removesuffix(".icloud")  # .a.mov.icloud stands for a.mov
    forms = dict.fromkeys([name, _DARKTABLE_VERSION.sub("", name), _APPLE_VERSION.sub("img_", name)])
    splits = [(form[: m.start()], form[m.start() :]) for form in forms for m in _SEPARATOR.finditer(form)]
    yield from sorted(splits, key=lambda split: len(split[1]))


def _get_image_keys(name: str) -> set[str]:
    return {normalize_name(name), (stem := _get_stem(name)), _PIXEL_MOTION.sub("", stem)}


def _get_sample_keys(name: str) -> set[str]:
    """Return the keys that match the image `name` to labels whose names do not start with its stem."""
    return {_MODALITY_MARKER.sub("", _get_stem(name)), _get_number_key(name)} - {"/"}


def _get_number_key(name: str) -> str:
    """Return the numbers in a stem, which `img_2` and `gt_img_2` share, as a key that is no file name."""
    return "/" + "/".join(re.findall(r"\d+", _get_stem(name)))


def _has_same_stem(name: str, image: Path) -> bool:
    return _get_stem(name) == _get_stem(image.name)


@functools.lru_cache(_NAME_CACHE_SIZE)
def _get_stem(name: str) -> str:
    return os.path.splitext(normalize_name(name))[0]


@functools.lru_cache(_NAME_CACHE_SIZE)
def _get_suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def _is_image(name: str) -> bool:
    return _get_suffix(name) in SUFFIXES


def _is_mask(name: str) -> bool:
    return _is_image(name) and bool(_MASK_MARKER.search(_get_stem(name)))
