"""Encoding metadata: how a file is compressed, and which metadata it has.

The catalogue caches it under `VERIFICATION_VERSION`: increment that when a field or its parsing changes.
"""

import functools
import json
from typing import NamedTuple


class EncodingMetadata(NamedTuple):
    quality: int | None = None  # JPEG quality; 100 if lossless; None if the format does not state it
    bit_depth: int = 8  # bits per sample
    chroma: int = 4  # chroma samples per four pixels: 1 in most JPEG files, and 0 with a palette
    has_alpha: bool = False
    capture_time: str = ""  # the capture time in ISO form, then "." and any fraction of a second
    metadata: tuple[tuple[str, str], ...] = ()  # (kind, digest) pairs
    is_print_color: bool = False  # CMYK or Lab, which cannot be recovered from RGB
    is_truncated: bool = False  # nearly all of such a file decodes
    has_maker_note: bool = False  # the camera's private EXIF block, which most editors drop
    is_camera_heif: bool = False  # in tiles or with a thumbnail, as cameras write it and few converters do

    @property
    def provenance(self) -> int:
        """The camera metadata in the file: 0 for none, 1 for a capture time, 2 for a maker note too."""
        return 1 + self.has_maker_note if self.capture_time else 0

    @property
    def quantization_scale(self) -> float:
        """libjpeg's scale factor for its tables: 1 at quality 50. An unknown quality counts as 60."""
        quality = self.quality or 60
        return 50 / quality if quality < 50 else 2 - quality / 50

    def list_missing_metadata(self, other: EncodingMetadata) -> tuple[str, ...]:
        """Return the kinds of metadata in `other` that are missing or different in this file."""
        return tuple(kind for kind, digest in other.metadata if (kind, digest) not in self.metadata)


@functools.lru_cache(1024)
def parse_encoding_metadata(text: str) -> EncodingMetadata:
    """Invert `json.dumps`."""
    encoding = EncodingMetadata(*json.loads(text))
    return encoding._replace(metadata=tuple((kind, digest) for kind, digest in encoding.metadata))
