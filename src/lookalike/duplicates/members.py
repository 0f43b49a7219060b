"""A group of copies and its members. Importing this loads no NumPy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from lookalike.matching.alignment import IDENTITY, Alignment

if TYPE_CHECKING:
    from lookalike.store.entries import Entry

type Kind = Literal["identical", "same", "edited", "near_duplicate"]
"""Identical bytes; the same picture (resized, recompressed, in another format); an edit; or another shot."""

KINDS: tuple[Kind, ...] = ("identical", "same", "edited", "near_duplicate")

type Relation = Literal["keeper", "identical", "same", "edited", "near_duplicate"]
type Corruption = Literal["corrupt", "outvoted", "undetermined"]
type Media = Literal["images", "videos"]
type Side = Literal["own", "against"]

_RELATION_LABELS = {"keeper": "keep", "same": "same picture", "near_duplicate": "near-duplicate"}

KEEP_RULES = ("best", "oldest", "newest", "largest")
_FORMATS = ("AVIF", "BMP", "GIF", "HEIF", "JPEG", "JXL", "PNG", "PSD", "RAW", "TIFF", "WEBP")
KEEP_FORMATS = {name.lower(): name for name in _FORMATS} | {"heic": "HEIF", "jpg": "JPEG", "tif": "TIFF"}
"""The `Entry.format` for each format that `keep` may name. Any other value is a preferred directory."""


@dataclass(frozen=True, slots=True)
class Member:
    """A file in a group, and its relation to the group's kept file.

    `edits` names what sets an edited file apart: turned, mirrored, straightened, stretched, sheared,
    shifted, cropped, reframed, bordered, captioned, masked, grey, retoned, blurred, retouched and retimed.
    Where the kept file is the edited one they are extended, trimmed, uncaptioned, unmasked, coloured and
    sharper.

    `is_no_better` says that it has the kept file's format and is no larger, deeper or less compressed.
    It is true of identical files. `quality` is the JPEG quality from 1 to 100 that the file's tables
    imply, 100 for a lossless file, and None where the format does not tell.

    `extra_metadata` names the kinds of metadata in the file that the kept file lacks or has changed,
    such as "EXIF", "GPS", "XMP", "IPTC", "comment" and "colour profile".

    `corruption` is set among files that should be identical but differ in a few bytes: "corrupt" for a
    damaged one, "outvoted" for one that only has fewer identical copies, and "undetermined" for all of them
    if nothing shows which is intact.

    `time_range` is the start and end, in seconds of the kept video, of the part that a trimmed video shows.
    A time in this video plus `time_offset` is the time in the kept one.
    """

    entry: Entry
    relation: Relation
    edits: tuple[str, ...] = ()
    side: Side = "own"
    is_no_better: bool = False
    quality: int | None = None
    extra_metadata: tuple[str, ...] = ()
    alignment: Alignment = IDENTITY
    corruption: Corruption | None = None
    time_range: tuple[float, float] | None = None
    time_offset: float = 0.0

    @property
    def summary(self) -> str:
        """The relation as text, such as "edited: cropped, grey"."""
        words = _RELATION_LABELS.get(self.relation, self.relation)
        details = [*self.edits, "-".join(map(_format_time, self.time_range or ()))]
        return ": ".join(filter(None, [words, ", ".join(filter(None, details))]))

    def get_sort_key(self) -> tuple[int, str]:
        """Order the files that are not kept: the closest relation first, then by path."""
        return KINDS.index(self.relation), str(self.entry.path)


def _format_time(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


@dataclass(frozen=True, slots=True)
class Group:
    """Copies of one picture, each verified against the kept file, which comes first in `files`.

    `kind` is the loosest relation among them, `reason` says why that file is kept, and `gain` is the
    bytes that removing the true copies would free. It omits one file of each edit, and the "against" side.

    A file appears once however many links or names it has, and a link only if its target is not indexed.
    """

    kind: Kind
    keep: Member
    files: list[Member]
    reason: str
    gain: int
