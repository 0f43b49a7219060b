import io
import zlib

import numpy as np
import pytest


@pytest.fixture(scope="session")
def encode_image():
    """Return a function that encodes an image in a format."""

    def save(image, format, **options):
        if format == "HEIF":
            import pillow_heif

            pillow_heif.register_heif_opener()
            options = {"enc_params": {"preset": "ultrafast"}, "quality": 80} | options
        elif format == "AVIF":
            options = {"speed": 10, "quality": 90} | options
        file = io.BytesIO()
        image.save(file, format, **options)
        return file.getvalue()

    return save


@pytest.fixture(scope="session")
def mean_difference():
    """Return a function that computes the mean absolute difference of two images of equal shape."""

    def measure(first, second):
        first, second = np.asarray(first, float), np.asarray(second, float)
        assert first.shape == second.shape
        return np.abs(first - second).mean()

    return measure


@pytest.fixture(scope="session")
def insert_chunk():
    """Return a function that inserts a chunk into a PNG, before the first chunk of type `before`."""

    def insert(png, chunk_type, payload, before=b"IDAT", crc=None):
        crc = zlib.crc32(chunk_type + payload) if crc is None else crc
        offset = png.index(before) - 4
        return png[:offset] + len(payload).to_bytes(4) + chunk_type + payload + crc.to_bytes(4) + png[offset:]

    return insert
