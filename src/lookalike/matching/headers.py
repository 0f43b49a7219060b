"""Read a file's encoding metadata, its alpha channel, and its frames after the first."""

import functools
import io
import re
import warnings
from collections.abc import Iterator
from typing import Any

from PIL import Image, ImageOps, ImageSequence
from PIL.JpegImagePlugin import JpegImageFile
from xxhash import xxh3_64_hexdigest

from lookalike.images.decoders.bitmap import lift_pixel_limit
from lookalike.images.decoders.file_structure import START_OF_SCAN, iter_segments
from lookalike.images.decoders.plugins import open_plugin
from lookalike.images.picture import ImageInfo, Picture
from lookalike.matching.encoding_metadata import EncodingMetadata

_EXIF, _GPS, _MAKER_NOTE, _SUBSECOND_TIME = 34665, 34853, 37500, 37521
_BITS_PER_SAMPLE, _EXTRA_SAMPLES = 258, 338
# Tags, keys of `Image.info` and private PNG chunks that only describe the encoding, so a copy may lack them.
_LAYOUT_TAGS = {*range(254, 267), *range(273, 285), 296, *range(317, 326), 338, 339, 347, 513, 514}
_LAYOUT_TAGS |= {*range(530, 533), _EXIF, _GPS, 34675, 40962, 40963, 40965}
_LAYOUT_KEY = re.compile(
    "(jfif|adobe|dpi|progress|interlace|gamma|srgb|chromaticity|aspect).*"
    "|exif|compression|transparency|extension|mp|chroma|mpoffset|version"
)
_LAYOUT_CHUNKS = {b"caNv", b"orNT", b"vpAg", b"iDOT", b"acTL", b"fcTL", b"fdAT"}
_KINDS = {"icc_profile": "colour profile", "xmp": "XMP", "XML:com.adobe.xmp": "XMP", "photoshop": "IPTC"}
_CONTAINER_FORMATS = {"PSD", "ICO", "DDS"}  # whose layers, sizes or faces are not decoded
_LOSSY_FORMATS = {"HEIF", "AVIF", "JPEG2000", "DDS"}  # which state no quality


def _open_image(data: bytes, info: ImageInfo) -> Image.Image:
    with lift_pixel_limit((info.width, info.height)):
        if info.format == "HEIF":
            from pillow_heif import HeifImageFile

            return HeifImageFile(io.BytesIO(data))
        return open_plugin(info.format, data)


def read_encoding_metadata(data: bytes, info: ImageInfo) -> EncodingMetadata:
    """Return the file's encoding metadata. An unreadable header counts as metadata that no other file has."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _extract_encoding(_open_image(data, info), data, info)
    except Exception:
        metadata = (("unread metadata", xxh3_64_hexdigest(data)),)
        return EncodingMetadata(capture_time=f"{info.taken}." if info.taken else "", metadata=metadata)


def _extract_encoding(image: Any, data: bytes, info: ImageInfo) -> EncodingMetadata:
    quality: int | None = 100
    depth, chroma = image.info.get("bit_depth", 8), 0 if image.mode == "P" else 4
    if info.format == "JPEG":
        quality = _estimate_quality(sum(next(iter(image.quantization.values()))))
        chroma = 4 // min(image.layer[0][1] * image.layer[0][2], 4)
    elif info.format == "PNG":
        depth = max(data[24], 8)
    elif info.format == "TIFF":
        depth = max(8, *image.tag_v2.get(_BITS_PER_SAMPLE, (8,)))
        quality = None if "jpeg" in image.info.get("compression", "") else 100
    elif info.format in _LOSSY_FORMATS or (info.format == "WEBP" and _is_lossy_webp(data)):
        quality = None
    capture_tags = image.getexif().get_ifd(_EXIF)  # this also reads the text chunks after a PNG's pixel data
    fraction = "".join(filter(str.isdigit, str(capture_tags.get(_SUBSECOND_TIME, "")))).rstrip("0")
    return EncodingMetadata(
        quality,
        bit_depth=max(depth, 16) if image.mode[0] in "IF" else depth,
        chroma=chroma,
        has_alpha=image.has_transparency_data,
        capture_time=f"{info.taken}.{fraction}" if info.taken else "",
        metadata=_hash_metadata(image, data, info),
        is_print_color=image.mode in ("CMYK", "LAB"),
        is_truncated=info.format == "JPEG" and _find_image_end(data) is None,
        has_maker_note=_MAKER_NOTE in capture_tags,
        is_camera_heif=info.format == "HEIF" and any(map(image.info.get, ("tiling", "thumbnails"))),
    )


def _hash_metadata(image: Image.Image, data: bytes, info: ImageInfo) -> tuple[tuple[str, str], ...]:
    """Return each kind of metadata that the file has, with a digest of its values."""
    exif = image.getexif()
    tags = [item for item in sorted({**exif, **exif.get_ifd(_EXIF)}.items()) if item[0] not in _LAYOUT_TAGS]
    values: dict[str, list[Any]] = {"EXIF": tags, "GPS": sorted(exif.get_ifd(_GPS).items())}
    if extra_data := _extract_extra_data(image, data, info):
        values["attachment" if info.format == "JPEG" else "hidden data"] = [xxh3_64_hexdigest(extra_data)]
    for key, value in sorted((str(key), value) for key, value in image.info.items()):
        if value and not _LAYOUT_KEY.fullmatch(key) and isinstance(value, str | bytes | dict | list):
            values.setdefault(_KINDS.get(key, "comment"), []).append(value)
    return tuple((kind, xxh3_64_hexdigest(ascii(v).encode())) for kind, v in sorted(values.items()) if v)


@functools.lru_cache(256)
def _estimate_quality(table_sum: int) -> int:
    """Return the libjpeg quality whose luminance quantization table has the sum nearest to `table_sum`."""
    return min(range(100, 0, -1), key=lambda quality: abs(_sum_table(quality) - table_sum))


@functools.cache
def _sum_table(quality: int) -> int:
    Image.new("L", (1, 1)).save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return sum(JpegImageFile(io.BytesIO(buffer.getvalue())).quantization[0])


def _extract_extra_data(image: Any, data: bytes, info: ImageInfo) -> bytes:
    """Return the bytes that are neither image nor metadata, or all of `data` if they are inseparable.

    After a JPEG's EOI marker come gain maps, depth maps and the video of a motion photo. Editors keep layers
    in a PNG's private chunks, and scanners an infrared channel in a TIFF.
    """
    if info.format == "JPEG":
        return data[_find_image_end(data) or len(data) :].strip(b"\0\xff\r\n")
    if info.format == "PNG":
        private = (chunk[1] for chunk in image.private_chunks if chunk[0] not in _LAYOUT_CHUNKS)
        return b"".join(private) + data.partition(b"IEND\xaeB`\x82")[2].strip(b"\0\r\n")
    extra = image.tag_v2.get(_EXTRA_SAMPLES, ()) if info.format == "TIFF" else ()
    return data if info.format in _CONTAINER_FORMATS or 0 in extra or len(extra) > 1 else b""


def _find_image_end(data: bytes) -> int | None:
    """Return the offset after a JPEG's EOI marker, or None if the file is truncated."""
    start = next((end for marker, _, end in iter_segments(data) if marker == START_OF_SCAN), 0)
    end = data.find(b"\xff\xd9", start)
    return end + 2 if end > 0 else None


def _is_lossy_webp(data: bytes) -> bool:
    return b"VP8L" not in data or 0 <= data.find(b"VP8 ") < data.find(b"VP8L")


def read_alpha_channel(data: bytes, info: ImageInfo) -> Image.Image:
    """Return the upright alpha channel of the first frame."""
    with lift_pixel_limit((info.width, info.height)):
        return ImageOps.exif_transpose(_open_image(data, info)).convert("RGBA").getchannel("A")


def iter_later_frames(data: bytes, info: ImageInfo) -> Iterator[tuple[Picture, float]]:
    """Yield each page or frame after the first, with its duration in milliseconds."""
    frames = iter(ImageSequence.Iterator(_open_image(data, info)))
    next(frames)
    for frame in frames:
        yield Picture(frame.copy()), frame.info.get("duration", 0)
