"""Select the canonical file of a group: the one to keep. `CRITERIA` is the whole ranking."""

import math
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from lookalike.duplicates.file_names import is_copy_name, score_name
from lookalike.duplicates.groups import KEEP_RULES, Side
from lookalike.matching.alignment import compute_area
from lookalike.matching.encoding_metadata import EncodingMetadata
from lookalike.matching.verification_result import VerificationResult
from lookalike.store.entries import Entry

# JPEG quality points. A re-save that drops the EXIF often raises the quality by this much, and gains nothing.
QUALITY_MARGIN = 15
HEIF_QUALITY = 96  # assumed, as the format states none: phones write HEIF at about this JPEG quality
DEFAULT_QUALITY = 80  # assumed for other lossy formats: their encoders' usual default
MAX_REDUCED_AREA = 0.6  # area ratio above which downscaling removes too little compression error to count
SCALE_MARGIN = 0.1  # of `quantization_scale`, about 5 quality points, by which a reduced copy may be finer

_FAINT_EDITS = frozenset({"retoned", "retouched"})
_REVERSIBLE_EDITS = _FAINT_EDITS | {"mirrored", "turned", "straightened", "sheared", "stretched", "retimed"}


class Candidate(NamedTuple):
    entry: Entry
    side: Side
    encoding: EncodingMetadata
    result: VerificationResult  # relative to the cluster's center
    is_corrupt: bool = False  # as a comparison of bytes has shown


class _Features(NamedTuple):
    """A candidate, and the measures that depend on the rest of its group."""

    file: Candidate
    is_intact: bool
    is_derived: bool  # an upscale, a finer re-save, a conversion or a redaction of another file
    resolution: float  # pixels per pixel of the center
    provenance: int  # `EncodingMetadata.provenance`, or 0 for a reduced or much coarser export
    is_coarse: bool
    version_support: int  # files with the same reversible edits
    version_mtime: int  # the earliest among those files
    identical_count: int


type _Criterion = tuple[str, Callable[[_Features], Any]]
"""The reason that is shown to the user, and a score of which the highest wins."""


def _score_edit(better: str, worse: str) -> Callable[[_Features], int]:
    return lambda f: (better in f.file.result.edits) - (worse in f.file.result.edits)


REQUIREMENTS: list[_Criterion] = [
    ("in the collection compared against", lambda f: f.file.side == "against"),
    ("not a link", lambda f: not f.file.entry.is_link),
    ("undamaged", lambda f: f.is_intact and not f.file.is_corrupt),
]
"""These come before the user's rule."""

FILE_CRITERIA: list[tuple[str, Callable[[Any], Any]]] = [
    ("a descriptive name", lambda f: score_name(f.file.entry.path.stem)),
    ("not named as a copy", lambda f: not is_copy_name(f.file.entry.path.stem)),
    ("oldest", lambda f: -f.file.entry.mtime),
    ("shortest path", lambda f: -len(str(f.file.entry.path))),
]
"""These decide among identical files."""

CRITERIA: list[_Criterion] = [
    # A file cannot be the source of one that shows more, whatever metadata it has kept.
    ("the whole picture", lambda f: _get_coverage(f.file)),
    ("no border", _score_edit("trimmed", "bordered")),
    ("not masked", _score_edit("unmasked", "masked")),
    ("in colour", _score_edit("coloured", "grey")),
    # Provenance.
    ("not enlarged or saved again", lambda f: not f.is_derived),
    ("has the camera's data", lambda f: f.provenance),
    ("the camera's format", lambda f: f.provenance > 0 and f.file.encoding.is_camera_heif),
    # Information in the pixels.
    ("no caption", _score_edit("uncaptioned", "captioned")),
    ("most pixels", lambda f: f.resolution),
    ("not separated for print", lambda f: not f.file.encoding.is_print_color),
    ("greatest bit depth", lambda f: f.file.encoding.bit_depth),
    ("sharpest", _score_edit("sharper", "blurred")),
    # The pixels do not show the direction of a reversible edit, so the group's other files vote.
    ("least compressed", lambda f: not f.is_coarse),
    ("unedited", lambda f: f.version_support),
    ("the earliest version", lambda f: -f.version_mtime),
    # Encodings of one version.
    ("has transparency", lambda f: f.file.encoding.has_alpha),
    ("most colours", lambda f: f.file.encoding.chroma > 0),
    ("least compressed", lambda f: (_get_quality(f.file), f.file.encoding.chroma)),
    ("most metadata", lambda f: len(f.file.encoding.metadata)),
    ("most data", lambda f: f.file.entry.size),
    ("most identical copies", lambda f: f.identical_count),
    *FILE_CRITERIA,
]

_NAMED_RULES: dict[str, Callable[[Entry], int]] = {
    "best": lambda entry: 0,
    "oldest": lambda entry: -entry.mtime,
    "newest": lambda entry: entry.mtime,
    "largest": lambda entry: entry.size,
}


def select_canonical_file(
    files: Sequence[Candidate], center: Candidate, rule: str | bytes
) -> tuple[Candidate, str]:
    """Apply the criteria in order until one file is left. Return it, and the criteria that removed others.

    `rule` is one of `KEEP_RULES`, a preferred `Entry.format`, or a preferred directory as bytes.
    """
    return apply_criteria(_compute_features(files, center), rule, CRITERIA)


def apply_criteria(
    remaining: list[Any],
    rule: str | bytes,
    criteria: Sequence[tuple[str, Callable[[Any], Any]]],
    tolerances: Mapping[str, float] = {},
) -> tuple[Candidate, str]:
    """Each of `remaining` has `file` and `is_intact`. By reason, `tolerances` are relative tie margins."""
    reasons = []
    rule_reason, get_rule_score = get_user_rule(rule)
    for reason, get_score in [
        *REQUIREMENTS,
        (rule_reason, lambda f: get_rule_score(f.file.entry)),
        *criteria,
    ]:
        scores = [get_score(features) for features in remaining]
        min_score = max(scores) * (1 - tolerances[reason]) if reason in tolerances else max(scores)
        if min(scores) < min_score:
            remaining = [each for each, score in zip(remaining, scores, strict=True) if score >= min_score]
            reasons.append(reason)
        if len(remaining) == 1:
            break
    winner = min((features.file for features in remaining), key=lambda file: file.entry.path)
    return winner, ", ".join(dict.fromkeys(reasons)) or "first by name"


def get_user_rule(rule: str | bytes) -> tuple[str, Callable[[Entry], int]]:
    """Return the reason that is shown for `rule`, and a score of which the highest wins."""
    if isinstance(rule, bytes):
        return "in the preferred folder", lambda entry: os.fsencode(entry.path).startswith(rule)
    if rule in KEEP_RULES:
        return rule, _NAMED_RULES[rule]
    return "in the preferred format", lambda entry: entry.format == rule


def _compute_features(files: Sequence[Candidate], center: Candidate) -> list[_Features]:
    identical_counts = Counter(file.entry.content for file in files)
    damaged = _find_damaged_contents(files, center, identical_counts)
    derived = {file.entry.content for file in files if file.result.derived > 0}
    if any(f.result.derived < 0 and set(f.result.edits) <= {"retouched", "captioned"} for f in files):
        derived.add(center.entry.content)

    resolution = {file.entry.content: _get_resolution(file, center) for file in files}
    sources = [file for file in files if file.entry.content not in derived] or files
    _, full_resolution = max((_get_coverage(file), resolution[file.entry.content]) for file in sources)
    camera_quality = max_quality = max(map(_get_quality, sources))
    if any(file.result.edits for file in files):  # an edit's finer encoding is no fault of its source
        camera_quality = max((_get_quality(file) for file in sources if file.encoding.provenance), default=0)

    def get_provenance(file: Candidate) -> int:
        is_reduced = resolution[file.entry.content] < full_resolution
        is_recompressed = _get_quality(file) < camera_quality - QUALITY_MARGIN
        return 0 if is_reduced or is_recompressed else file.encoding.provenance

    # A reduced, cropped or captioned copy may match an image and its faint edit alike, so it has no vote.
    voters = [file for file in files if resolution[file.entry.content] >= 1]
    if any(_FAINT_EDITS.intersection(file.result.edits) for file in files):
        voters = [file for file in voters if _REVERSIBLE_EDITS.issuperset(file.result.edits)]
    votes = Counter(map(_get_version, voters))
    mtimes = {_get_version(file): file.entry.mtime for file in sorted(files, key=lambda f: -f.entry.mtime)}
    return [
        _Features(
            file,
            is_intact=file.entry.content not in damaged,
            is_derived=file.entry.content in derived,
            resolution=resolution[file.entry.content],
            provenance=get_provenance(file),
            is_coarse=_get_quality(file) < max_quality - 2 * QUALITY_MARGIN,
            # Two faint edits of the center need not be equal to each other.
            version_support=1 if _FAINT_EDITS.intersection(file.result.edits) else votes[_get_version(file)],
            version_mtime=mtimes[_get_version(file)],
            identical_count=identical_counts[file.entry.content],
        )
        for file in files
    ]


def _find_damaged_contents(
    files: Sequence[Candidate], center: Candidate, identical_counts: Counter[int]
) -> set[int]:
    """Return the contents that are truncated, fail a decoder's checks, or are outvoted by their backups.

    Different files with equal length and metadata differ by flipped bits, so the majority is intact.
    Every edit of an uncompressed file keeps its length, so lossless files must also have the same edits.
    """
    damaged = {file.entry.content for file in files if file.encoding.is_truncated or file.result.corrupt > 0}
    if any(file.result.corrupt < 0 for file in files):
        damaged.add(center.entry.content)
    variants: dict[object, set[int]] = {}
    for entry, _, encoding, result, _ in files:
        if entry.content not in damaged:
            edits = frozenset(result.edits) - {"retouched"} if encoding.quality == 100 else None
            variants.setdefault((entry.size, entry.format, encoding, edits), set()).add(entry.content)
    for contents in variants.values():
        majority = max(identical_counts[content] for content in contents)
        damaged.update(content for content in contents if identical_counts[content] < majority)
    return damaged


def _get_coverage(file: Candidate) -> float:
    """Return the area of the scene that `file` shows, where the center's is 1."""
    is_reframed = "cropped" in file.result.edits or "extended" in file.result.edits
    return round(abs(compute_area(file.result.alignment)), 2) if is_reframed else 1


def _get_resolution(file: Candidate, center: Candidate) -> float:
    """Return the pixels of `file` per pixel of `center`, along the axis that has fewer."""
    a, b, _, d, e, _ = file.result.alignment
    width, height = center.entry.width, center.entry.height
    x_extent, y_extent = math.hypot(a * width, d * height), math.hypot(b * width, e * height)
    return round(min(file.entry.width / x_extent, file.entry.height / y_extent), 2)


def _get_quality(file: Candidate) -> int:
    return file.encoding.quality or (HEIF_QUALITY if file.encoding.is_camera_heif else DEFAULT_QUALITY)


def _get_version(file: Candidate) -> object:
    """Return a key that is equal for files with the same reversible edits and horizontal direction."""
    return _REVERSIBLE_EDITS.intersection(file.result.edits), round(file.result.alignment[0])


def is_no_better_than(file: Candidate, canonical: Candidate) -> bool:
    """Return whether `file` has the format of `canonical`, and no more resolution, depth or quality.

    A much smaller file may have finer JPEG tables, since downscaling averages compression errors away.
    """
    own, kept = file.encoding, canonical.encoding
    area_ratio = file.entry.width * file.entry.height / (canonical.entry.width * canonical.entry.height)
    if file.result.derived or file.result.provenance_unknown or kept.is_truncated or area_ratio > 1:
        return False
    if (file.entry.format, own.is_print_color) != (canonical.entry.format, kept.is_print_color):
        return False
    if own.bit_depth > kept.bit_depth or own.has_alpha > kept.has_alpha:
        return False
    if own.quality is None or kept.quality is None:
        return own.quality != 100 and file.entry.size <= canonical.entry.size and file.entry.format != "RAW"
    if area_ratio > MAX_REDUCED_AREA:
        return own.quality <= kept.quality and own.chroma <= kept.chroma
    is_coarser = kept.quantization_scale * area_ratio <= own.quantization_scale + SCALE_MARGIN
    return is_coarser and (kept.chroma > 0 or own.chroma == 0)
