"""Synthetic screenshots, forms, icons and exposures, which are similar without being copies."""

import io
import random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from support import make_photo

from lookalike.images.picture import Picture
from lookalike.matching.opened_image import OpenedImage


def make_words(rng, count):
    return " ".join("".join(rng.choices("etaoinshrdlucmf", k=rng.randint(2, 8))) for _ in range(count))


def make_screenshot(seed, total="1,284.50", size=(1280, 800), dark=False, has_photo=False):
    """Return a window with a sidebar and text. `total` is one small number in it."""
    rng, font = random.Random(seed), ImageFont.load_default(13)
    background, foreground = ("#1e1f22", "#c8c8c8") if dark else ("white", "#222222")
    image = Image.new("RGB", size, background)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, size[0], 44), "#2d5fa8")
    draw.rectangle((0, 44, 200, size[1]), "#2b2d30" if dark else "#eceff3")
    for y in range(70, size[1] - 60, 26):
        draw.text((20, y), make_words(rng, 2), foreground, font)
        draw.text((230, y), make_words(rng, rng.randint(4, 12)), foreground, font)
    if has_photo:
        image.paste(make_photo(seed, (420, 420)), (size[0] - 440, 80))
    draw.text((230, size[1] - 40), f"Total {total}", foreground, font)
    return image


def make_form(entries=(), size=(850, 1100)):
    """Return a form with ruled fields, of which the first contain `entries`."""
    rng, font = random.Random(0), ImageFont.load_default(size[1] // 64)
    image = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(image)
    draw.text((size[0] * 0.1, size[1] * 0.05), "APPLICATION", "black", ImageFont.load_default(size[1] // 28))
    for number in range(12):
        y = size[1] * (0.15 + 0.065 * number)
        draw.text((size[0] * 0.1, y), make_words(rng, 2), "black", font)
        draw.rectangle((size[0] * 0.35, y - 6, size[0] * 0.9, y + size[1] * 0.03), outline="black")
        if number < len(entries):
            draw.text((size[0] * 0.37, y), entries[number], "navy", font)
    return image


def simulate_scan(image, seed):
    """Return `image` on tinted, unevenly lit paper, with noise."""
    light = np.linspace(0.85, 0.97, image.width)[None, :, None] * (1, 0.98, 0.92)
    return add_sensor_noise(np.asarray(image.filter(ImageFilter.GaussianBlur(0.7))) * light, seed, 2)


def make_icon(glyph, color="black", size=96):
    """Return `glyph` in a ring, on a transparent background."""
    image = Image.new("RGBA", (size, size))
    draw = ImageDraw.Draw(image)
    draw.ellipse((4, 4, size - 5, size - 5), outline=color, width=size // 12)
    draw.text((size / 2, size / 2), glyph, color, ImageFont.load_default(size // 2), anchor="mm")
    return image


def make_product(color, size=(400, 300)):
    """Return a shaded, striped ellipse on a white background."""
    y, x = np.indices(size[::-1])
    inside = ((x - size[0] / 2) / 70) ** 2 + ((y - size[1] / 2) / 95) ** 2 < 1
    shade = (0.65 + x / size[0] * 0.5) * (1 - 0.25 * (np.sin(y / 5 + x * x / 4000) > 0.3))
    return Image.fromarray(np.where(inside[..., None], shade[..., None] * color, 255).astype(np.uint8))


def add_sensor_noise(scene, seed, sigma=3):
    """Add Gaussian noise with the standard deviation `sigma` to the luma of `scene`."""
    scene = np.asarray(scene, np.float32)
    noise = np.random.default_rng(seed).normal(0, sigma, (*scene.shape[:2], 1))
    return Image.fromarray(np.clip(scene + noise + 0.5, 0, 255).astype(np.uint8))


def add_pedestrian(scene, x_fraction):
    """Draw a person at `x_fraction` of the width of `scene`."""
    image = scene.copy()
    draw = ImageDraw.Draw(image)
    x, y, unit = x_fraction * image.width, image.height * 0.5, image.height / 40
    draw.ellipse((x - unit, y - 2 * unit, x + unit, y), "#e0b090")
    draw.rectangle((x - 1.5 * unit, y, x + 1.5 * unit, y + 6 * unit), "#203060")
    return image


def encode_image(image, format="JPEG", **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def decode_image(data):
    """Return the pixels of a file, without its metadata."""
    return Image.fromarray(np.asarray(Image.open(io.BytesIO(data))))


def open_bytes(data):
    return OpenedImage(Picture(data), data)
