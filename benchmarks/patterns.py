"""The figures of docs/patterns.md, through `Index`.

python benchmarks/patterns.py [colors | products | scales]

A query shows another part of its texture or fabric than the catalogue does. The constants were chosen with
other seeds, dyes and parts of the textures.
"""

import functools
import sys

import numpy as np
from common import DATA, clear_work_path, create_work_directory, print_table
from fabrics import dye_image, make_fabric, make_product_shot, take_photo
from PIL import Image
from trials import encode_jpeg

import lookalike

DYES = {  # the colors of black and of white; the last swaps light and dark
    "burgundy": ("#2a0410", "#d06880"),
    "teal": ("#032a2c", "#70d0c8"),
    "purple": ("#1e0838", "#c098e8"),
    "orange": ("#ffd8a0", "#a04000"),
}
CATALOGUE_TILES, QUERY_TILES = (1, 3, 4, 6), (9, 14)
SEED, FABRIC_COUNT, JPEG_QUALITY = 1, 48, 90
SEARCHES = {"Default": {}, "`markov`": {"method": "markov"}, "`pattern`": {"method": "pattern"}}


@functools.cache
def load_textures():
    """Return the textures of vistex54, each joined from its 4 × 4 tiles."""
    textures = []
    for directory in sorted((DATA / "vistex54").iterdir()):
        textures.append(Image.new("RGB", (512, 512)))
        for index, path in enumerate(sorted(directory.iterdir())):
            textures[-1].paste(Image.open(path), (index % 4 * 128, index // 4 * 128))
    return textures


@functools.cache
def make_fabrics():
    rng = np.random.default_rng(SEED)
    return [make_fabric(rng, index) for index in range(FABRIC_COUNT)]


def crop_tile(texture, index):
    left, top = index % 4 * 128, index // 4 * 128
    return texture.crop((left, top, left + 128, top + 128))


def apply_dye(image, index):
    return dye_image(image, list(DYES.values())[index % len(DYES)])


def open_catalogue(images_by_pattern):
    """Index each list of images as `<pattern>/<variant>.jpg`."""
    directory = create_work_directory("patterns")
    for pattern, images in enumerate(images_by_pattern):
        (directory / str(pattern)).mkdir()
        for variant, image in enumerate(images):
            image.save(directory / str(pattern) / f"{variant}.jpg", quality=JPEG_QUALITY)
    index = lookalike.Index(clear_work_path("patterns.index"))
    index.add(directory, ["markov", "keypoints", "pattern"])
    return index


def find_relevance(index, queries, n, **options):
    """Return query × rank: whether the hit has the pattern of the query, which is a (pattern, image)."""
    results = ((i, index.search(encode_jpeg(image, JPEG_QUALITY), n, **options)) for i, image in queries)
    return np.array([[hit.path.parent.name == str(i) for hit in hits] for i, hits in results])


def format_percentage(outcomes):
    return f"{100 * np.mean(outcomes):.0f} %"


def measure_dyed_tiles(label, sources, catalogue_tiles, query_tiles):
    catalogue = [[apply_dye(crop_tile(s, t), v) for v, t in enumerate(catalogue_tiles)] for s in sources]
    queries = [
        (i, apply_dye(crop_tile(source, tile), i + j))
        for i, source in enumerate(sources)
        for j, tile in enumerate(query_tiles)
    ]
    colors = {
        "name": list(DYES),
        "hex value": ["#7d3648", "#3a7d7a", "#6f5090", "#d08c50"],
        "image": [apply_dye(crop_tile(load_textures()[5], 0), variant) for variant in range(4)],
    }
    with open_catalogue(catalogue) as index:
        row = [label, format_percentage(find_relevance(index, queries, 4, ignore_color=True))]
        for values in colors.values():
            first_hits = [  # Each query asks for the next dye after its own.
                (index.search(encode_jpeg(image, JPEG_QUALITY), 1, match_color=values[v])[0], i, v)
                for number, (i, image) in enumerate(queries)
                for v in [(i + number % len(query_tiles) + 1) % 4]
            ]
            outcomes = [hit.path.parts[-2:] == (str(i), f"{v}.jpg") for hit, i, v in first_hits]
            row.append(format_percentage(outcomes))
    return row


def measure_colors():
    yield "Query", "`--ignore-color`: first four", "`--match-color` by name: first hit", "By hex", "By image"
    yield measure_dyed_tiles("The same tile", load_textures(), [1] * 4, [1])
    yield measure_dyed_tiles("Another tile", load_textures(), CATALOGUE_TILES, QUERY_TILES)
    fabrics = [fabric.reduce(2) for fabric in make_fabrics()]
    yield measure_dyed_tiles("Another part of a fabric", fabrics, CATALOGUE_TILES, QUERY_TILES[:1])


def measure_products():
    """Each pattern has four outlines, which all patterns share. A query has one of them, or none."""
    yield "Among the first four", *SEARCHES
    rng = np.random.default_rng(SEED)
    dyed_textures = [apply_dye(texture, i) for i, texture in enumerate(load_textures())]
    dyed_fabrics = [apply_dye(fabric, i // 6) for i, fabric in enumerate(make_fabrics())]
    sets = {"Textures": load_textures(), "Dyed textures": dyed_textures, "Dyed fabrics": dyed_fabrics}
    for name, sources in sets.items():

        def take_swatch(source, part):
            width = min(source.width // 3, 300)
            return take_photo(rng, source, (part % 3 * width, part // 3 * width, width), 170)

        def take_shot(source, part, outline):
            return make_product_shot(
                np.random.default_rng([SEED, outline]), take_swatch(source, part), outline
            )

        with open_catalogue([take_shot(s, 5 + i, i) for i in range(4)] for s in sources) as index:
            for kind, queries in (
                ("a product", [(i, take_shot(source, 1, i // 4 % 4)) for i, source in enumerate(sources)]),
                ("a swatch", [(i, take_swatch(source, 1)) for i, source in enumerate(sources)]),
            ):
                relevances = (find_relevance(index, queries, 4, **options) for options in SEARCHES.values())
                yield f"{name}, by {kind}", *map(format_percentage, relevances)


def measure_scales():
    """Each pattern is in the catalogue once in each of three dyes, so its colors do not identify it."""
    yield "In the first five", *SEARCHES
    rng = np.random.default_rng(SEED)
    trials = [  # the sources, the size of a photo, the catalogue's (left, top, width), and the queries'
        ("Textures", load_textures(), 128, (0, 0, 320), {2.5: (384, 256, 128)}),
        ("Textures", load_textures(), 128, (384, 256, 128), {0.4: (0, 0, 320)}),
        ("Fabrics", make_fabrics(), 256, (0, 0, 360), {z: (370, 375, 360 / z) for z in (3.2, 2.5, 2, 0.4)}),
    ]
    for name, sources, size, catalogue_box, query_boxes in trials:
        catalogue = (
            [take_photo(rng, apply_dye(s, v), catalogue_box, size) for v in range(3)] for s in sources
        )
        with open_catalogue(catalogue) as index:
            for zoom, box in query_boxes.items():
                queries = [
                    (i, take_photo(rng, apply_dye(s, i % 3), box, size)) for i, s in enumerate(sources)
                ]
                found = (find_relevance(index, queries, 5, **each).any(axis=1) for each in SEARCHES.values())
                yield f"{name} at {zoom}× the scale", *map(format_percentage, found)


if __name__ == "__main__":
    parts = {"colors": measure_colors, "products": measure_products, "scales": measure_scales}
    for name in sys.argv[1:] or parts:
        rows = parts[name]()
        print_table(rows, next(rows))
