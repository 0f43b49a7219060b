"""The result of comparing two images. Importing this loads no NumPy."""

import json
import sys
from typing import Literal, NamedTuple

from lookalike.matching.alignment import IDENTITY, Alignment, invert_alignment

VERIFICATION_VERSION = 8  # increment it when verification or clustering changes, to invalidate their caches

_EDIT_PAIRS = {
    "cropped": "extended",
    "bordered": "trimmed",
    "captioned": "uncaptioned",
    "masked": "unmasked",
    "grey": "coloured",
    "blurred": "sharper",
}
_OPPOSITES = _EDIT_PAIRS | {second: first for first, second in _EDIT_PAIRS.items()}


class VerificationResult(NamedTuple):
    """How the second of two copies differs from the first. Images that are not copies have None."""

    edits: tuple[str, ...] = ()
    alignment: Alignment = IDENTITY
    derived: int = 0  # 1 if the second was made from the first yet seems no worse; -1 if the reverse
    provenance_unknown: bool = False  # neither is shown to contain all the detail of the other
    residual: float = 0  # the mean difference in gray levels, after alignment
    corrupt: int = 0  # 1 if only the second is corrupt; -1 if only the first

    @property
    def relation(self) -> Literal["same", "edited"]:
        return "edited" if self.edits else "same"

    def swap_order(self) -> VerificationResult:
        edits, alignment = reverse_edits(self.edits), invert_alignment(self.alignment)
        return self._replace(edits=edits, alignment=alignment, derived=-self.derived, corrupt=-self.corrupt)


def reverse_edits(edits: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(_OPPOSITES.get(edit, edit) for edit in edits)


def serialize_result(result: VerificationResult | None) -> str:
    """Return the JSON that the catalogue stores."""
    if result is None:
        return "null"
    edits, alignment, *rest = result
    fields = edits, [] if alignment == IDENTITY else [round(x, 6) for x in alignment], *rest
    return json.dumps(fields, separators=(",", ":"))


def parse_result(text: str) -> VerificationResult | None:
    if (fields := json.loads(text)) is None:
        return None
    return VerificationResult(tuple(map(sys.intern, fields[0])), tuple(fields[1]) or IDENTITY, *fields[2:])
