"""PNG. Pillow rejects a file for one large or corrupt ancillary chunk, so those are read here."""

import zlib
from contextlib import suppress
from functools import cached_property

from lookalike.images.color_encoding import ColorEncoding, parse_cicp
from lookalike.images.decoders.base import MAX_METADATA_BYTES, Raster
from lookalike.images.decoders.bitmap import Bitmap, wrap_array
from lookalike.images.decoders.file_structure import iter_chunks
from lookalike.images.decoders.plugins import open_plugin, remove_unreadable_chunks
from lookalike.images.metadata import Tags, parse_timestamp

_TEXT_KEYS = {  # ImageMagick and Exiv2 write the "raw profiles"
    b"XML:com.adobe.xmp": "xmp",
    b"Raw profile type xmp": "xmp",
    b"Raw profile type exif": "exif",
    b"Raw profile type APP1": "exif",
    b"Creation Time": "time",  # which Windows shows as "Date taken"
}


def _decompress_chunk(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, MAX_METADATA_BYTES)


def _decode_text(chunk_type: bytes, key: bytes, value: bytes) -> bytes:
    if chunk_type == b"zTXt":
        value = _decompress_chunk(value[1:])
    elif chunk_type == b"iTXt":
        text = value[2:].split(b"\0", 2)[-1]  # after the language and the translated key
        value = _decompress_chunk(text) if value[:1] == b"\1" else text
    if key.startswith(b"Raw profile"):  # a name, a length and hexadecimal digits
        return bytes.fromhex(value.split(maxsplit=2)[-1].decode())
    return value


def _read_metadata(data: bytes) -> dict[str, bytes]:
    """Return the first `eXIf`, `cICP` and `iCCP` chunks and the first of each known text, decoded."""
    metadata: dict[str, bytes] = {}
    for chunk_type, start, end in iter_chunks(data):
        if chunk_type == b"IDAT":
            continue
        key, _, value = data[start:end].partition(b"\0")
        is_text = chunk_type in (b"tEXt", b"zTXt", b"iTXt")
        name = _TEXT_KEYS.get(key) if is_text else chunk_type.decode("latin-1")
        if name not in ("exif", "xmp", "time", "iCCP", "eXIf", "cICP") or name in metadata:
            continue
        metadata[name] = b""
        with suppress(zlib.error, ValueError, IndexError):
            if is_text:
                metadata[name] = _decode_text(chunk_type, key, value)
            else:
                metadata[name] = _decompress_chunk(value[1:]) if name == "iCCP" else data[start:end]
    return metadata


class Png(Bitmap):
    def __init__(self, data: bytes) -> None:
        image, metadata = open_plugin("PNG", data), _read_metadata(data)
        exif = metadata.get("eXIf") or image.info.get("exif")
        image.info |= {"exif": exif, "xmp": metadata.get("xmp"), "icc_profile": metadata.get("iCCP")}
        super().__init__(image, "PNG")
        self._data, self.frame_count = data, getattr(image, "n_frames", 1)
        if not exif:  # viewers do not apply the orientation of EXIF in a text chunk
            self.capture_time = Tags(metadata.get("exif", b"")).get_capture_time() or self.capture_time
        self.capture_time = self.capture_time or parse_timestamp(metadata.get("time", b""))
        if len(cicp := metadata.get("cICP", b"")) == 4:  # overrides all other color chunks
            self.profile, self.min_version = parse_cicp(cicp[0], cicp[1], bool(cicp[3])), 2

    def decode(self, reduction: float) -> Raster:
        if self._data[24] == 16 and isinstance(self.profile, ColorEncoding):
            return self._converted_16_bit.decode(reduction)
        return super().decode(reduction)

    @cached_property
    def _converted_16_bit(self) -> Bitmap:
        """Pillow keeps only the high byte of a sample, which is too coarse for HDR or linear light."""
        import imagecodecs

        return wrap_array(imagecodecs.png_decode(remove_unreadable_chunks(self._data)), self.profile)
