"""Generate a small sample collection: `python -m lookalike.sample DIRECTORY`.

It is made from photos inside scikit-image's wheel, so nothing is downloaded. By that package's notes,
each is CC0 (cat, coffee, brick, grass, gravel), in the public domain (astronaut, rocket, galaxies), or
has no known copyright restrictions (coins, tissue).
"""

import io
import os
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from lookalike.images import metadata
from lookalike.text import escape_unprintable

PHOTOS = {  # a subdirectory, and the function in `skimage.data` that loads its photo
    "cat": "cat",
    "coffee": "coffee",
    "astronaut": "astronaut",
    "rocket": "rocket",
    "galaxies": "hubble_deep_field",
    "tissue": "immunohistochemistry",
    "coins": "coins",
    "brick": "brick",
    "grass": "grass",
    "gravel": "gravel",
}
IMAGES_PER_SUBJECT = 10  # the photo itself and its synthetic views
VIEW_SIZE = (400, 300)  # pixels


def _generate_files() -> Iterator[tuple[str, bytes]]:
    """Yield the relative path and the content of each sample file."""
    try:
        from skimage import data
    except ImportError:
        raise click.ClickException("the sample needs scikit-image: pip install scikit-image") from None

    for number, (name, loader) in enumerate(PHOTOS.items()):
        photo = Image.fromarray(getattr(data, loader)()).convert("RGB")
        capture_time = datetime(2019, 3, 9, 10, 30) + timedelta(days=210 * number)
        original = _encode_jpeg(photo, capture_time)
        yield f"{name}/{name}.jpg", original
        rng = np.random.default_rng(number)
        for view_number in range(1, IMAGES_PER_SUBJECT):
            view, view_time = _synthesize_view(photo, rng), capture_time + timedelta(minutes=7 * view_number)
            yield f"{name}/{name}-{view_number}.jpg", _encode_jpeg(view, view_time)

        if name in ("coffee", "astronaut"):
            yield f"{name}/{name} (copy).jpg", original
        if name in ("coffee", "rocket"):
            yield f"{name}/{name}-emailed.jpg", _encode_jpeg(photo.reduce(2), quality=70)
        if name == "cat":
            yield f"{name}/{name}-recompressed.jpg", _encode_jpeg(photo, quality=55)
            yield f"{name}/screenshot.jpg", _encode_jpeg(_draw_screenshot(photo))
        if name == "astronaut":
            yield f"{name}/{name}-turned.jpg", _encode_jpeg(photo.transpose(Image.Transpose.ROTATE_90))


def _synthesize_view(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Return a random crop of `photo`, as if from another viewpoint and under other lighting.

    A sum of sine waves warps it to imitate parallax. Without that, each view would be a cropped copy.
    """
    import cv2

    width, height = VIEW_SIZE
    v, u = np.meshgrid(np.linspace(-1, 1, height) * height / width, np.linspace(-1, 1, width), indexing="ij")
    points = u + 1j * v
    for _ in range(4):
        direction, shift = np.exp(2j * np.pi * rng.random(2))
        points += 0.035 * shift * np.sin(rng.uniform(3, 5) * (points * direction).real + rng.uniform(0, 7))
    points *= np.exp(1j * rng.uniform(-0.2, 0.2))
    offsets = np.stack([points.real - points.real.min(), points.imag - points.imag.min()], axis=2)
    bounds, span = np.array(photo.size) - 1, offsets.max(axis=(0, 1))
    zoom = (bounds / span).min() * rng.uniform(0.7, 1)
    coordinates = offsets * zoom + rng.random(2) * (bounds - span * zoom)
    pixels = cv2.remap(np.asarray(photo), coordinates.astype(np.float32), None, cv2.INTER_CUBIC)
    gamma_table = 255 * (np.arange(256) / 255) ** rng.uniform(0.88, 1.12)
    return Image.fromarray(cv2.LUT(pixels, gamma_table.round().astype(np.uint8)))


def _draw_screenshot(photo: Image.Image) -> Image.Image:
    """Return a screenshot of a chat in which `photo` is a small part."""
    screen = Image.new("RGB", (540, 960), "#e9eef3")
    draw, font = ImageDraw.Draw(screen), ImageFont.load_default(22)
    draw.rectangle((0, 0, 540, 80), "#2f5d8a")
    draw.text((24, 28), "Messages", "white", font)
    messages = {120: "Do you still have this photo?", 480: "I need the full size.", 560: "It is for a print."}
    for top, text in messages.items():
        draw.rounded_rectangle((24, top, 56 + draw.textlength(text, font), top + 56), 18, "white")
        draw.text((40, top + 15), text, "#1c2733", font)
    screen.paste(ImageOps.contain(photo, (360, 360)), (24, 208))
    return screen


def _encode_jpeg(image: Image.Image, capture_time: datetime | None = None, quality: int = 92) -> bytes:
    exif = Image.Exif()
    if capture_time:
        exif[metadata.EXIF] = {metadata.DATE_TIME_ORIGINAL: capture_time.strftime("%Y:%m:%d %H:%M:%S")}
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality, exif=exif if capture_time else b"")
    return file.getvalue()


@click.command()
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
def main(directory: Path) -> None:
    """Make about 100 sample photos in DIRECTORY: ten subjects, and a few copies. No file is overwritten."""
    file_count = 0
    for name, data in _generate_files():
        if os.path.lexists(path := directory.expanduser() / name):
            continue
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(data)
        except OSError as error:
            raise click.ClickException(
                escape_unprintable(f"{error.filename or path}: {error.strerror}")
            ) from None
        file_count += 1
    message = f"Made {file_count} sample photos" if file_count else "The sample is already"
    click.echo(f"{message} in {escape_unprintable(directory)}", err=True)


if __name__ == "__main__":
    main()
