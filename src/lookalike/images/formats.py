"""The suffixes of image and video files, and the limits on their size. Cheap to import."""


def _parse_suffixes(names: str) -> frozenset[str]:
    return frozenset("." + name for name in names.split())


RAW_SUFFIXES = _parse_suffixes(
    "3fr arw cr2 cr3 crw dcr dng erf fff iiq k25 kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw"
)
"""Camera RAW files."""

SUFFIXES = RAW_SUFFIXES | _parse_suffixes(
    "apng avif bmp dds gif heic heif hif ico j2k jfif jp2 jpe jpeg jpg jxl mpo "
    "pbm pgm png pnm ppm psb psd qoi tga tif tiff webp"
)
"""Lower-case suffixes of still images. The content determines the format."""

VIDEO_SUFFIXES = _parse_suffixes(
    "3g2 3gp asf avi flv m2t m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv qt vob webm wmv"
)
"""Lower-case suffixes of videos. A directory scan selects these and `SUFFIXES`."""

LIVE_PHOTO_REASON = "Live Photo video"
"""The reason with which a still's motion part is stored as skipped. It is not reported as a fault."""

MAX_FILE_BYTES = 2_000_000_000
"""A still image is held in memory while it is decoded, so a larger one is rejected without being read."""

MAX_PIXELS = 300_000_000
"""A larger image is rejected by its header."""

MAX_FRAME_PIXELS = 70_000_000
"""The limit for a frame of a video, about twice 8K. A decoder holds many frames at once."""

DECODER_VERSION = 2
"""Incremented when a file gets other pixels or header fields, or becomes readable, so that an index reads
its files again. `Picture.min_decoder_version` tells which of them need new descriptors."""
