"""JPEG XL, with the extra `jxl`."""

from contextlib import suppress

import imagecodecs
import numpy as np

from lookalike.images.color_encoding import parse_icc_cicp
from lookalike.images.decoders.base import MAX_METADATA_BYTES, Decoder, check_size, create_error
from lookalike.images.decoders.bitmap import wrap_array
from lookalike.images.decoders.file_structure import iter_boxes
from lookalike.images.decoders.jpeg import Jpeg
from lookalike.images.metadata import Tags, parse_xmp_capture_time

_DTYPES = {"I;16": np.uint16, "F": np.float32, "F;16": np.float32}


def _split_container(data: bytes) -> tuple[bytes, dict[bytes, bytes]]:
    """Return the codestream, and the payload of the first `Exif` and `xml ` box, decompressed."""
    if data.startswith(b"\xff\x0a"):
        return data, {}
    parts, metadata = [], {}
    for box_type, start, end in iter_boxes(data):
        inner_type = data[start : start + 4] if box_type == b"brob" else box_type
        if box_type in (b"jxlc", b"jxlp"):
            parts.append(data[start + 4 * (box_type == b"jxlp") : end])
        elif inner_type in (b"Exif", b"xml ") and inner_type not in metadata:
            metadata[inner_type] = data[start:end]
            if box_type == b"brob":
                with suppress(imagecodecs.BrotliError):
                    payload = imagecodecs.brotli_decode(data[start + 4 : end], out=MAX_METADATA_BYTES)
                    metadata[inner_type] = bytes(payload)
    return b"".join(parts), metadata


def open_jxl(data: bytes) -> Decoder:
    try:
        import pillow_jxl
    except ImportError:
        raise create_error("JPEG XL needs the extra `jxl`", is_permanent=False) from None
    codestream, metadata = _split_container(data)
    header = imagecodecs.jpegxl_info(codestream, planar=False)  # pillow_jxl decodes as it opens
    if header["animation"]:  # pillow_jxl cannot count frames, so it would be taken for a still image
        raise create_error("unsupported variant", "animated JPEG XL")
    check_size(header["shape"][1], header["shape"][0])
    # The original of a recompressed JPEG cannot be reconstructed after its metadata was edited.
    for candidate in dict.fromkeys((data, codestream)):
        with suppress(RuntimeError):
            is_jpeg, info, decoded, icc_profile, _ = pillow_jxl.Decoder(num_threads=0)(candidate)
            break
    else:
        raise create_error("damaged", "libjxl cannot decode it")
    decoder: Decoder
    if is_jpeg:
        decoder = Jpeg(bytes(decoded))
    elif encoding := parse_icc_cicp(bytes(icc_profile or b"")):  # pillow_jxl reduces color to 8 bits
        samples = imagecodecs.jpegxl_decode(codestream, numthreads=1)
        if samples.dtype == np.uint16:  # `convert_encoding` expects samples that span their dtype
            samples <<= 16 - header["bitspersample"]
        decoder = wrap_array(samples, encoding)
        decoder.min_version = 2
    else:  # libjxl applies the orientation
        samples = np.frombuffer(decoded, _DTYPES.get(info.mode, np.uint8))
        decoder = wrap_array(samples.reshape(info.height, info.width, -1), bytes(icc_profile or b""))
    exif = metadata.get(b"Exif", b"")
    offset = 0 if exif[:2] in (b"II", b"MM") else 4 + int.from_bytes(exif[:4])  # some writers omit it
    decoder.capture_time = (
        Tags(exif[offset:]).get_capture_time()
        or parse_xmp_capture_time(metadata.get(b"xml ", b""))
        or decoder.capture_time
    )
    decoder.format = "JXL"
    return decoder
