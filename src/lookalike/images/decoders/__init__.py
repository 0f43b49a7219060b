"""One decoder for each family of formats, chosen by content. Each library is imported on first use."""

import os
import re
from importlib import import_module

from lookalike.images.decoders.base import Decoder, create_error
from lookalike.images.decoders.jpeg import Jpeg
from lookalike.images.formats import RAW_SUFFIXES
from lookalike.images.metadata import DNG_VERSION, MAKE, SUB_IFDS, SUBFILE_TYPE, Tags

_SIGNATURES = {
    "PNG": rb"\x89PNG",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"RIFF....WEBP",
    "RAW": rb"II\*\0....(CR|IIII)|IIR[OS]|MMOR|IIU\0|II\x1a\0\0\0HEAP|FUJIFILM|\0MRM|FOVb|....ftypcrx ",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1(....){1,6}avi[fs])",
    "HEIF": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "JXL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "BMP": rb"BM.{13}\0\0\0",
    "DDS": rb"DDS \x7c\0",
    "ICO": rb"\0\0\x01\0[^\0]\0",
    "PPM": rb"P[1-6]\s+[\d#]",
    "PSD": rb"8BPS\0",
    "QOI": rb"qoif",
}
_SIGNATURE = re.compile(b"|".join(b"(?P<%b>%b)" % (k.encode(), v) for k, v in _SIGNATURES.items()), re.DOTALL)
_OPENERS = {  # a module of this package and a callable in it; any other format needs only Pillow
    "AVIF": ("plugins", "open_avif"),
    "HEIF": ("heif", "Heif"),
    "JXL": ("jxl", "open_jxl"),
    "PNG": ("png", "Png"),
    "PSD": ("psd", "Psd"),
    "TIFF": ("tiff", "Tiff"),
}


def has_image_signature(data: bytes) -> bool:
    return data.startswith(b"\xff\xd8\xff") or bool(_SIGNATURE.match(data))


def open_bytes(data: bytes, name: str) -> Decoder:
    """Choose a decoder. `name` matters only for formats without a signature: TGA and some early RAW."""
    if data.startswith(b"\xff\xd8\xff"):
        return Jpeg(data)
    if not data:
        raise create_error("empty file")
    suffix = os.path.splitext(name)[1].lower()
    match = _SIGNATURE.match(data)
    format = match.lastgroup if match else "TGA" if suffix == ".tga" else None

    if _may_be_raw(data, format, suffix):
        from lookalike.images.decoders.raw import open_raw

        if raw := open_raw(data):
            return raw
        # Such a file often starts with a small TIFF preview, which must not be taken for the photo.
        if format == "RAW" or (format == "TIFF" and _starts_with_preview(data)):
            raise create_error(
                "unsupported RAW", "LibRaw does not support this camera, or the file is damaged"
            )
    if format is None:
        raise create_error("not an image")
    if format in _OPENERS:
        module, opener = _OPENERS[format]
        return getattr(import_module(f"{__name__}.{module}"), opener)(data)

    from lookalike.images.decoders.plugins import open_bitmap

    return open_bitmap(format, data)


def _may_be_raw(data: bytes, format: str | None, suffix: str) -> bool:
    """Most RAW files are TIFF files that name a camera and hold the sensor data in a SubIFD."""
    if format != "TIFF":
        return format == "RAW" if format else suffix in RAW_SUFFIXES
    first = Tags(data).first
    return DNG_VERSION in first or (MAKE in first and (SUB_IFDS in first or suffix in RAW_SUFFIXES))


def _starts_with_preview(data: bytes) -> bool:
    header = Tags(data)
    return DNG_VERSION in header.first or bool(header.get_integer(SUBFILE_TYPE) & 1)
