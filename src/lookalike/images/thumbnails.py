"""Encode thumbnails for web pages and reports."""

import simplejpeg

from lookalike.images.picture import Picture, Source


def encode_jpeg_thumbnail(source: Source | Picture, size: int) -> bytes:
    """Return an upright sRGB JPEG with its long side at most `size`, without metadata."""
    picture = source if isinstance(source, Picture) else Picture(source)
    return simplejpeg.encode_jpeg(picture.render_preview(size), quality=85, colorsubsampling="420")
