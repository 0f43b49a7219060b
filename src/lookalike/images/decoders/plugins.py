"""Open the formats that Pillow's plugins decode."""

import io
import zlib
from contextlib import suppress
from importlib import import_module

from PIL import ImageFile

from lookalike.images.color_encoding import parse_cicp
from lookalike.images.decoders.base import Decoder, check_size, is_single_threaded
from lookalike.images.decoders.bitmap import Bitmap, lift_pixel_limit
from lookalike.images.decoders.file_structure import iter_chunks

_PNG_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"IDAT", b"IEND", b"acTL", b"fcTL", b"fdAT"}


class _SharedBytesIO(io.BytesIO):
    def getbuffer(self) -> memoryview:
        """Return a read-only view. Pillow only takes its length, and a writable one would copy the file."""
        return memoryview(self.getvalue())


def remove_unreadable_chunks(data: bytes) -> bytes:
    """Return a PNG without the metadata chunks that fail their CRC, or that Pillow cannot parse."""
    from PIL.PngImagePlugin import PngStream

    file, parts, offset = io.BytesIO(data), [], 0
    stream = PngStream(file)
    for chunk_type, start, end in iter_chunks(data):
        if chunk_type in _PNG_PIXEL_CHUNKS:
            continue
        with suppress(Exception):
            file.seek(start - 8)
            stream.read()
            # Parsing tRNS needs the state from IHDR, so only its CRC is checked.
            if chunk_type != b"tRNS" and hasattr(stream, f"chunk_{chunk_type.decode()}"):
                stream.call(chunk_type, start, end - start)
            if zlib.crc32(data[start - 4 : end]).to_bytes(4) == data[end : end + 4]:
                continue
        parts.append(data[offset : start - 8])
        offset = end + 4
    return b"".join([*parts, data[offset:]])


def open_plugin(format: str, data: bytes) -> ImageFile.ImageFile:
    """Open `data` with one plugin. `Image.open` would import dozens, and apply Pillow's pixel limit."""
    if format == "PNG":
        data = remove_unreadable_chunks(data)
    stem = {"JPEG2000": "Jpeg2K", "WEBP": "WebP"}.get(format, format.capitalize())
    image_class = getattr(import_module(f"PIL.{stem}ImagePlugin"), f"{stem}ImageFile")
    with lift_pixel_limit(None):
        image = image_class(_SharedBytesIO(data))
    check_size(*image.size)
    return image


def open_bitmap(format: str, data: bytes) -> Decoder:
    image = open_plugin(format, data)
    if format == "GIF" and (start := data.find(b"\x0bXMP DataXMP")) >= 0:  # not split into sub-blocks
        image.info["xmp"] = data[start : data.find(b"\x01\xff\xfe", start)]
    bitmap = Bitmap(image, format)
    with lift_pixel_limit(image.size):  # an icon's sizes are not frames
        bitmap.frame_count = 1 if format == "ICO" else getattr(image, "n_frames", 1)
    return bitmap


def open_avif(data: bytes) -> Decoder:
    import imagecodecs
    from PIL import AvifImagePlugin

    if is_single_threaded():
        AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    try:
        bitmap = open_bitmap("AVIF", data)
    except Exception:  # libavif and Pillow reject malformed EXIF, but skip an item of unknown type
        data = data.replace(b"\0\0Exif", b"\0\0skip", 1)
        bitmap = open_bitmap("AVIF", data)
    if not isinstance(bitmap.profile, bytes):
        info = imagecodecs.avif_info(data)  # Pillow does not expose `nclx`
        bitmap.set_profile(parse_cicp(info["primaries"], info["transfer"]) or bitmap.profile)
    return bitmap
