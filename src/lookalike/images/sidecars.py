"""Match an image to its Google Takeout JSON sidecar, by file name alone.

Takeout appends `.supplemental-metadata` (older exports: nothing) to the uploaded name, truncates the result
to 46 characters, and appends the duplicate counter and `.json`. So `a(1).jpg` has
`a.jpg.supplemental-metadata(1).json`. An edited version, `a-edited.jpg`, shares the original's sidecar.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from os.path import splitext

TRUNCATED_LENGTH = 46  # characters or UTF-8 bytes; a shorter name was not truncated

_METADATA_SUFFIX = "supplemental-metadata"
_COUNTER = re.compile(r"\(\d+\)$")
_EDIT_MARKER = re.compile(  # Takeout writes it in the account's language.
    "-(edited|effects|bearbeitet|bewerkt|edytowane|modificato|modifié|ha editado|editado|editat|redigerad"
    "|redigeret|redigert|muokattu|upraveno|szerkesztve|измененный|изменено|編集済み|已修改|已編輯|수정됨)$"
)


class TakeoutSidecars:
    """An index of the JSON files among one directory's `names`. A lookup takes constant time."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[tuple[str, str], list[str]] = {}
        self._truncated_lengths: set[int] = set()
        for name in sorted(name for name in names if name[-5:].lower() == ".json"):
            stem, counter = _split_counter(normalize_name(name[:-5]))
            image_name, dot, suffix = stem.rpartition(".")
            if not (dot and _METADATA_SUFFIX.startswith(suffix)):
                image_name = stem
            self._names.setdefault((image_name, counter), []).append(name)
            if len(stem.encode(errors="replace")) >= TRUNCATED_LENGTH:
                self._truncated_lengths.add(len(image_name))

    def find_first(self, image_name: str) -> str | None:
        """Return the name of the sidecar that matches `image_name` most closely, or None."""
        return next(self.find_all(image_name), None)

    def find_all(self, image_name: str) -> Iterator[str]:
        """Yield the names that match `image_name`, closest first. A name may be repeated."""
        if not self._names:
            return
        stem, suffix = splitext(normalize_name(image_name))
        yield from self._names.get((stem + suffix, ""), ())  # The uploaded name may itself end in a counter.
        for base, counter in dict.fromkeys([_split_counter(stem), (stem, "")]):
            for original in dict.fromkeys([base, _EDIT_MARKER.sub("", base)]):
                name = original + suffix
                yield from self._names.get((name, counter), ())
                for length in sorted(self._truncated_lengths, reverse=True):
                    for match in self._names.get((name[:length], counter), ()):
                        if len(match.encode(errors="replace")) >= TRUNCATED_LENGTH + len(f"{counter}.json"):
                            yield match
                yield from self._names.get((original, counter), ())  # uploaded without a suffix


def normalize_name(name: str) -> str:
    """Return `name` in lower case and in Unicode form NFC."""
    return unicodedata.normalize("NFC", name).lower()


def _split_counter(stem: str) -> tuple[str, str]:
    match = _COUNTER.search(stem)
    return (stem[: match.start()], match[0]) if match else (stem, "")
