"""Capture times from every source, and intact pixels beside large, corrupt or edited metadata."""

import io
import struct
import zlib
from datetime import datetime

import imagecodecs
import numpy as np
import pytest
import rawpy
import tifffile
from PIL import Image
from support import make_photo

from lookalike.images.metadata import parse_timestamp, parse_xmp_capture_time
from lookalike.images.picture import Picture

IMAGE = make_photo(1, (64, 48))
CAPTURE_TIME = "2021-06-05T10:20:30"
XMP = b'<rdf:Description xmp:ModifyDate="2024-01-01" photoshop:DateCreated="2021-06-05T10:20:30+02:00"/>'


def create_exif(text="2021:06:05 10:20:30"):
    exif = Image.Exif()
    exif[34665] = {36867: text}
    return exif.tobytes()


@pytest.mark.parametrize(
    ("xmp", "expected"),
    [
        (XMP, CAPTURE_TIME),
        (XMP.decode().encode("utf-16"), CAPTURE_TIME),
        (b"<xap:CreateDate>\n 2021-06-05T10:20:30.12Z</xap:CreateDate>", CAPTURE_TIME),
        (b"xmp:CreateDate='2020-01-01' exif:DateTimeOriginal = '2021-06-05T10:20'", "2021-06-05T10:20:00"),
        (b'exif:DateTimeOriginal="0000-00-00T00:00:00" xmp:CreateDate="2021-06-05"', "2021-06-05T00:00:00"),
        (b'xmp:ModifyDate="2021-06-05" xmp:MetadataDate="2021-06-05"', None),
    ],
)
def test_parse_xmp_capture_time(xmp, expected):
    assert parse_xmp_capture_time(xmp) == expected


def test_hour_24_is_the_first_hour_of_the_same_date():
    assert parse_timestamp(b"2021:12:31 24:20:30") == "2021-12-31T00:20:30"


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "AVIF", "HEIF", "TIFF"])
def test_xmp_is_read_unless_exif_has_a_date(encode_image, format):
    if format == "TIFF":
        assert Picture(encode_image(IMAGE, format, tiffinfo={700: XMP})).facts.taken == CAPTURE_TIME
        return
    assert Picture(encode_image(IMAGE, format, xmp=XMP)).facts.taken == CAPTURE_TIME
    data = encode_image(IMAGE, format, xmp=XMP, exif=create_exif("1999:01:02 03:04:05"))
    assert Picture(data).facts.taken == "1999-01-02T03:04:05"


RAW_PROFILE = f"\nexif\n{len(create_exif()):8}\n{create_exif().hex('\n', -36)}\n".encode()


@pytest.mark.parametrize("before", [b"IDAT", b"IEND"])
@pytest.mark.parametrize(
    ("chunk_type", "payload"),
    [
        (b"eXIf", create_exif()[6:]),
        (b"tEXt", b"Raw profile type exif\0" + RAW_PROFILE),
        (b"zTXt", b"Raw profile type APP1\0\0" + zlib.compress(RAW_PROFILE)),
        (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP),
        (b"iTXt", b"XML:com.adobe.xmp\0\1\0en\0\0" + zlib.compress(XMP + b" " * 2_000_000)),
        (b"tEXt", b"Creation Time\x002021:06:05 10:20:30"),
    ],
    ids=["eXIf", "text", "compressed text", "XMP", "large XMP", "creation time"],
)
def test_png_capture_time(encode_image, insert_chunk, chunk_type, payload, before):
    assert (
        Picture(insert_chunk(encode_image(IMAGE, "PNG"), chunk_type, payload, before)).facts.taken
        == CAPTURE_TIME
    )


@pytest.mark.parametrize("before", [b"IDAT", b"IEND"])
@pytest.mark.parametrize(
    ("chunk_type", "payload", "crc"),
    [
        (b"zTXt", b"Comment\0\0" + zlib.compress(bytes(2_000_000)), None),
        (b"zTXt", b"Raw profile type exif\0\7junk", None),
        (b"tEXt", b"Comment\0edited", 0),
        (b"iCCP", b"name\0\0" + zlib.compress(bytes(2_000_000)), None),
        (b"iCCP", b"", None),
        (b"eXIf", b"junk", None),
        (b"tRNS", bytes(6), 0),
        (b"pHYs", b"\0", None),
        (b"gAMA", (100000).to_bytes(4), 0),
        (b"t\0\xffx", b"junk", None),
    ],
    ids=range(10),
)
def test_png_with_unreadable_chunk_is_read(encode_image, insert_chunk, chunk_type, payload, crc, before):
    data = insert_chunk(encode_image(IMAGE, "PNG"), chunk_type, payload, before, crc)
    assert np.array_equal(Picture(data).pixels(64), IMAGE)


@pytest.mark.parametrize(
    ("format", "mode"), [("JPEG", "CMYK"), ("WEBP", "RGB"), ("AVIF", "RGB"), ("HEIF", "RGB")]
)
@pytest.mark.parametrize("header", [b"junkjunk", b"MM\0*\xff\xff\xff\xf0"])
def test_corrupt_exif_is_ignored(encode_image, format, mode, header):
    data = encode_image(IMAGE.convert(mode), format, exif=create_exif())
    corrupt = data.replace(create_exif()[6:14], header)
    assert corrupt != data
    assert np.array_equal(Picture(corrupt).pixels(64), Picture(data).pixels(64))


@pytest.mark.parametrize("tag", [(34665, "I", 1, 2**31), (700, "H", 2, (1, 2)), (34675, "H", 2, (1, 2))])
def test_tiff_with_malformed_tag_is_read(tag):
    file = io.BytesIO()
    placeholder = (65000, *tag[1:])  # tifffile refuses to write some tags
    tifffile.imwrite(file, np.asarray(IMAGE), byteorder=">", compression="zlib", extratags=[placeholder])
    data = file.getvalue().replace((65000).to_bytes(2), tag[0].to_bytes(2), 1)
    assert np.array_equal(Picture(data).pixels(64), IMAGE)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("marker", [b"\xff\x02", b"\xff\x9a", b"\xff\xc8", b"\xff\xf3"])
@pytest.mark.parametrize("before", [b"\xff\xdb", b"\xff\xda", b"\xff\xd9"])
def test_jpeg_with_reserved_marker_is_read(encode_image, options, marker, before):
    data = encode_image(IMAGE, "JPEG", **options)
    offset = data.rindex(before)
    edited = data[:offset] + marker + b"\0\x06junk" + data[offset:]
    assert np.array_equal(Picture(edited).pixels(64), Picture(data).pixels(64))


@pytest.mark.parametrize(
    ("box_type", "payload"),
    [
        (b"Exif", bytes(4) + create_exif()[6:]),
        (b"brob", b"Exif" + imagecodecs.brotli_encode(bytes(4) + create_exif()[6:])),
        (b"brob", b"xml " + imagecodecs.brotli_encode(XMP)),
    ],
    ids=["EXIF", "compressed EXIF", "compressed XMP"],
)
def test_recompressed_jpeg_xl_with_edited_metadata_is_read(encode_image, mean_difference, box_type, payload):
    jpeg = encode_image(IMAGE, "JPEG", quality=95, subsampling=0, exif=create_exif("unknown"))
    data = imagecodecs.jpegxl_encode_jpeg(jpeg).replace(b"brobExif", b"freefree").replace(b"Exif", b"free")
    offset = 32  # after the signature and `ftyp` boxes
    picture = Picture(data[:offset] + (len(payload) + 8).to_bytes(4) + box_type + payload + data[offset:])
    assert picture.facts.taken == CAPTURE_TIME
    assert mean_difference(picture.pixels(64), Picture(jpeg).pixels(64)) < 1.5


def encode_dng(samples, extratags=(), **options):
    tags = [(271, "s", 0, "Test"), (272, "s", 0, "One"), (50706, "B", 4, (1, 7, 0, 0))]
    if samples.ndim == 2:
        extratags = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), *extratags]
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(np.zeros((8, 8, 3), np.uint8), subfiletype=1, subifds=1, extratags=tags, metadata=None)
        photometric = "cfa" if samples.ndim == 2 else "linear_raw"
        writer.write(samples, photometric=photometric, extratags=extratags, metadata=None, **options)
    return file.getvalue()


@pytest.mark.parametrize("tile", [None, (32, 48)])
@pytest.mark.parametrize("layout", ["linear", "mosaic", "interleaved mosaic"])
def test_dng_with_jpeg_xl_data_matches_the_uncompressed_one(layout, tile):
    samples = np.asarray(IMAGE).astype("u2") * 257
    options = {"planarconfig": "contig"} if layout == "linear" else {}
    stored = samples = samples if layout == "linear" else samples[..., 1]
    expected = Picture(encode_dng(samples, **options)).pixels(64)
    if layout == "interleaved mosaic":
        stored = np.block([[samples[row::2, column::2] for column in (0, 1)] for row in (0, 1)])
        options["extratags"] = [(50975, "H", 1, 2), (52547, "H", 1, 2)]
    picture = Picture(encode_dng(stored, compression=52546, tile=tile, **options))
    assert picture.facts.format == "RAW" and expected.std() > 10
    assert np.array_equal(picture.pixels(64), expected)


def test_polynomial_of_lossy_dng_is_applied():
    samples = np.asarray(IMAGE).astype("u2") * 257
    squared = np.rint((samples / 65535) ** 2 * 65535).astype("u2")
    parameters = struct.pack(">9I3d", 0, 0, 48, 64, 0, 3, 1, 1, 2, 0, 0, 1)  # x² on all three planes
    opcode_list = struct.pack(">5I", 1, 8, 0x01030000, 0, len(parameters)) + parameters
    data = encode_dng(
        samples, [(51009, 7, len(opcode_list), opcode_list)], compression=52546, planarconfig="contig"
    )
    assert np.array_equal(
        Picture(data).pixels(64), Picture(encode_dng(squared, planarconfig="contig")).pixels(64)
    )


def test_capture_time_falls_back_to_libraw(monkeypatch):
    class RawWithTimestamp(rawpy.RawPy):
        @property
        def other(self):
            return super().other._replace(timestamp=datetime.fromisoformat(CAPTURE_TIME))

    data = encode_dng(np.zeros((48, 64), "u2"))
    assert Picture(data).facts.taken is None
    monkeypatch.setattr("rawpy._rawpy.RawPy", RawWithTimestamp)
    monkeypatch.setattr("rawpy.RawPy", RawWithTimestamp)
    assert Picture(data).facts.taken == CAPTURE_TIME


def test_gif_xmp_is_read(encode_image):
    extension = b"!\xff\x0bXMP DataXMP" + XMP + bytes([1, *range(255, -1, -1), 0])
    assert Picture(encode_image(IMAGE, "GIF")[:-1] + extension + b";").facts.taken == CAPTURE_TIME
