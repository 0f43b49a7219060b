"""A lossy plan removes only files that resizing their kept file reproduces, and that hold no other data."""

import io
import random
import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageFilter, ImageOps, PngImagePlugin
from support import get_shared_path, make_photo
from synthetic import encode_image, make_product

from lookalike.cleanup import comparison
from lookalike.duplicates.forensics import resizing
from lookalike.duplicates.forensics.coefficients import compute_block_dct, decode_planes, split_blocks
from lookalike.duplicates.forensics.lossy_comparison import classify_copy
from lookalike.duplicates.forensics.upscaling import classify_larger_image
from lookalike.images.picture import Picture
from lookalike.matching.opened_image import OpenedImage

Filter = Image.Resampling
SCENE = make_photo(31, (480, 320))
KEPT = encode_image(SCENE, quality=92)


def decode_image(data):
    return Image.open(io.BytesIO(data))


def open_files(*files):
    return [OpenedImage(Picture(data), data) for data in files]


def create_exif(orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    exif.get_ifd(0x8769)[0x9003] = "2021:06:30 14:05:09"
    return exif


def add_offset(image, box, levels):
    """Add `levels` to each channel within `box`."""
    pixels = np.asarray(image, float)
    pixels[box[1] : box[3], box[0] : box[2]] += levels
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def plan_removals(album, lossy=True, **files):
    album.write_files(
        {
            f"{name}.{image_format}": data
            for (name, image_format), data in ((key.split("_"), files[key]) for key in files)
        }
    )
    return [removal.path.stem for removal in album.plan(lossy=lossy).removals]


@pytest.mark.parametrize(
    ("kernel", "resize"),
    [
        (resizing.LANCZOS, lambda image, size: image.resize(size, Filter.LANCZOS)),
        (resizing.BICUBIC, lambda image, size: image.resize(size, Filter.BICUBIC)),
        (resizing.BILINEAR, lambda image, size: image.resize(size, Filter.BILINEAR)),
        (resizing.HAMMING, lambda image, size: image.resize(size, Filter.HAMMING)),
        (
            resizing.AREA,
            lambda image, size: cv2.resize(np.asarray(image), size, interpolation=cv2.INTER_AREA),
        ),
    ],
)
@pytest.mark.parametrize("size", [(173, 115), (601, 401)])
def test_a_region_is_resized_as_libraries_resize_the_whole(kernel, resize, size):
    expected = np.asarray(resize(SCENE, size))[10:, 70:]
    part = resizing.resize_region(np.asarray(SCENE), size, (70, 10, size[0] - 70, size[1] - 10), kernel)
    assert np.abs(part - expected).mean() < 0.4


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_the_planes_of_a_jpeg_are_quantized(subsampling):
    for samples, table, _ in decode_planes(encode_image(SCENE, quality=60, subsampling=subsampling)):
        values = compute_block_dct(split_blocks(samples) - 128.0)
        assert np.quantile(np.abs(values - np.rint(values / table) * table), 0.99) < 2


def test_most_unedited_copies_are_classified_as_copies():
    """The test errs towards `edit`, most often on synthetic edges at low quality."""
    rng, results = random.Random(1), []
    for _ in range(25):
        scale = rng.choice([1, rng.uniform(0.3, 0.8)])
        kernel = rng.choice([Filter.LANCZOS, Filter.BICUBIC, Filter.BILINEAR])
        copy = encode_image(ImageOps.scale(decode_image(KEPT), scale, kernel), quality=rng.randint(40, 85))
        results.append(classify_copy(*open_files(KEPT, copy)))
    assert results.count("copy") >= 23


@pytest.mark.parametrize("scale", [1, 0.6])
@pytest.mark.parametrize(
    "edit",
    [
        lambda image: add_offset(image, (200, 100, 240, 140), 4),
        lambda image: add_offset(image, (200, 100, 224, 124), (10, -4, -4)),
        lambda image: add_offset(image, (0, 0, 480, 320), (2, 0, -2)),
        lambda image: add_offset(image, (100, 150, 400, 156), 8),
    ],
    ids=["dodged", "tinted", "warmer", "watermark"],
)
def test_an_edit_fainter_than_the_compression_is_left(album, edit, scale):
    plain, edited = (
        encode_image(ImageOps.scale(image, scale), quality=70)
        for image in (decode_image(KEPT), edit(decode_image(KEPT)))
    )
    assert plan_removals(album, kept_jpg=KEPT, plain_jpg=plain, edited_jpg=edited) == ["plain"]


def test_real_photos_and_their_faint_edits():
    """Photos of the odd-numbered objects, on none of which a threshold was chosen."""
    rng, results = random.Random(1), {"plain": [], "edited": []}
    for path in sorted(get_shared_path("data/ukbench320").glob("*[13579]/*.jpg"))[::8]:
        kept, scale = path.read_bytes(), rng.choice([1, rng.uniform(0.5, 0.7)])
        x, y, image = rng.randrange(200, 400), rng.randrange(150, 300), decode_image(kept)
        edited = add_offset(image, (x, y, x + 40, y + 40), -4)
        for name, each in (("plain", image), ("edited", edited)):
            copy = encode_image(ImageOps.scale(each, scale, Filter.LANCZOS), quality=rng.randint(60, 85))
            results[name].append(classify_copy(*open_files(kept, copy)))
    assert results["plain"].count("copy") >= 19
    assert "copy" not in results["edited"]


def test_a_copy_made_from_a_reduced_scale_decode_is_classified_as_a_copy():
    """Phones and galleries have the decoder halve a photo before they resize it."""
    kept = encode_image(make_photo(33, (1200, 800)), quality=92)
    (image := decode_image(kept)).draft(None, (600, 400))
    assert image.size == (600, 400)
    assert classify_copy(*open_files(kept, encode_image(image.resize((450, 300)), quality=85))) == "copy"


def test_blurry_photos_are_distinguished_from_upscaled_ones():
    rng, originals = random.Random(1), []
    for path in sorted(get_shared_path("data/ukbench320").glob("*[13579]/*.jpg"))[3::8]:
        soft = encode_image(
            Image.open(path).filter(ImageFilter.GaussianBlur(rng.uniform(0.8, 1.5))), quality=90
        )
        small = encode_image(ImageOps.scale(decode_image(soft), rng.uniform(0.5, 0.8)), quality=80)
        enlarged = encode_image(
            decode_image(small).resize((640, 480), rng.choice([Filter.BICUBIC, Filter.LANCZOS])), quality=90
        )
        assert classify_larger_image(*open_files(enlarged, small)) == "enlarged"
        originals.append(classify_larger_image(*open_files(soft, small)))
    assert "enlarged" not in originals
    assert originals.count("original") >= 19


@pytest.mark.parametrize("scale", [1.15, 1.5])
@pytest.mark.parametrize("library", ["Pillow", "OpenCV"])
def test_large_nearest_neighbor_upscale_is_detected(scale, library):
    source = encode_image(make_photo(32, (1500, 700)), quality=85)
    size = round(1500 * scale), round(700 * scale)
    repeated = decode_image(source).resize(size, Filter.NEAREST)
    if library == "OpenCV":
        repeated = Image.fromarray(
            cv2.resize(np.asarray(decode_image(source)), size, interpolation=cv2.INTER_NEAREST)
        )
    assert classify_larger_image(*open_files(encode_image(repeated, quality=90), source)) == "enlarged"


def test_a_source_stays_beside_an_upscaled_copy_with_a_capture_time(album):
    enlarged = encode_image(ImageOps.scale(decode_image(KEPT), 1.5), quality=95, exif=create_exif())
    assert plan_removals(album, source_jpg=KEPT, enlarged_jpg=enlarged) == []


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_copy_that_was_rotated_upright_is_classified_as_a_copy(orientation):
    kept = encode_image(SCENE, quality=92, exif=create_exif(orientation))
    upright = ImageOps.scale(ImageOps.exif_transpose(decode_image(kept)), 0.6)
    stored = ImageOps.scale(decode_image(kept), 0.6)
    for copy in (
        encode_image(upright, quality=80),
        encode_image(stored, quality=80, exif=create_exif(orientation)),
    ):
        assert classify_copy(*open_files(kept, copy)) == "copy"


def test_a_copy_may_keep_the_profile_or_be_converted():
    profile = decode_image(next(get_shared_path("data/camera").glob("Apple*")).read_bytes()).info[
        "icc_profile"
    ]
    kept = encode_image(SCENE, quality=92, icc_profile=profile)
    small = ImageOps.scale(decode_image(kept), 0.6)
    converted = ImageCms.profileToProfile(
        decode_image(kept), io.BytesIO(profile), ImageCms.createProfile("sRGB")
    )
    for copy in (
        encode_image(small, icc_profile=profile),
        encode_image(ImageOps.scale(converted, 0.6), icc_profile=None),
    ):
        assert classify_copy(*open_files(kept, copy)) == "copy"


@pytest.mark.parametrize("image_format", ["png", "tiff", "webp"])
def test_reduced_copies_are_removed_in_other_formats_too(album, image_format):
    kept = (
        encode_image(SCENE, image_format, quality=90)
        if image_format == "webp"
        else encode_image(SCENE, image_format)
    )
    small = encode_image(ImageOps.scale(decode_image(kept), 0.5), image_format)
    assert plan_removals(album, **{f"kept_{image_format}": kept, f"small_{image_format}": small}) == ["small"]


def test_a_file_with_the_same_coefficients_is_removed_by_default(album):
    tagged = encode_image(SCENE, quality=92, exif=create_exif())
    assert plan_removals(
        album, lossy=False, tagged_jpg=tagged, bare_jpg=encode_image(SCENE, quality=92, optimize=True)
    ) == ["bare"]


def test_denoised_copy_stays_by_default(album):
    denoised = Image.fromarray(cv2.bilateralFilter(np.asarray(decode_image(KEPT)), 5, 10, 3))
    copy = encode_image(ImageOps.scale(denoised, 0.6), quality=85)
    assert plan_removals(album, lossy=False, kept_jpg=KEPT, denoised_jpg=copy) == []
    assert len(album.index.duplicates()) == 1


@pytest.mark.parametrize("page_count", [1, 2])
def test_low_bits_of_a_deep_tiff_protect_it(album, page_count):
    pages = np.stack([np.asarray(SCENE.convert("L"), np.uint16) * 256] * page_count)
    files = {}
    for name in "first_tif", "second_tif":
        tifffile.imwrite(buffer := io.BytesIO(), pages, metadata=None)
        files[name] = buffer.getvalue()
        pages[-1] += 1
    assert plan_removals(album, **files) == []


def test_large_pairs_run_on_fewer_workers():
    job_counts = {}

    def create_scheduler(job_count=8):
        def record_tasks(function, tasks, cost):
            job_counts.update({task.pixel_count: job_count for task in tasks})
            return []

        return SimpleNamespace(jobs=job_count, map=record_tasks)

    entries = [
        SimpleNamespace(width=10**6, height=height, size=10**6, duration=None) for height in (1, 24, 200)
    ]
    indexer = SimpleNamespace(create_scheduler=create_scheduler)
    list(comparison.run_within_budget(indexer, None, [comparison.Task(each, each, True) for each in entries]))
    assert job_counts == {10**6: 8, 24 * 10**6: 2, 200 * 10**6: 1}  # 18, 386, 3202 MB, in 1 GB


def test_transparent_image_is_no_copy_of_its_flattened_version(album):
    whole = make_product((200, 60, 40), (900, 300)).convert("RGBA")
    cut = whole.copy()
    cut.putalpha(Image.fromarray((np.asarray(whole) < 255).any(axis=2)).convert("L"))
    plain, cut = (encode_image(ImageOps.scale(image, 0.6), "PNG") for image in (whole, cut))
    assert plan_removals(album, whole_png=encode_image(whole, "PNG"), plain_png=plain, cut_png=cut) == [
        "plain"
    ]


@pytest.mark.parametrize(("image_format", "scale"), [("jpeg", 0.6), ("tiff", 1)])
def test_a_cmyk_version_is_no_copy(album, image_format, scale):
    screen = encode_image(SCENE, image_format)
    cmyk = encode_image(ImageOps.scale(decode_image(screen), scale).convert("CMYK"), image_format)
    assert plan_removals(album, **{f"screen_{image_format}": screen, f"print_{image_format}": cmyk}) == []
    assert [left.path.stem for left in album.plan().left] == ["print"]


def encode_psd(image, hidden):
    """A Photoshop file with this composite, and other bytes where its layers would be."""
    head = struct.pack(">4sH6xHIIHHII", b"8BPS", 1, 3, image.height, image.width, 8, 3, 0, 0)
    layers = struct.pack(">III", len(hidden) + 8, 0, 0) + hidden
    return head + layers + b"\0\0" + b"".join(band.tobytes() for band in image.split())


def encode_png_with_chunk(image, hidden):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"mkTS", hidden, after_idat=True)
    return encode_image(image, "PNG", pnginfo=chunks)


def encode_tiff_with_channel(image, hidden):
    """With a fourth channel that is not transparency, such as a film scanner's infrared."""
    return encode_image(Image.merge("RGBX", [*image.split(), Image.new("L", image.size, hidden[0])]), "TIFF")


@pytest.mark.parametrize(
    ("image_format", "save"),
    [
        ("psd", encode_psd),
        ("png", encode_png_with_chunk),
        ("png", lambda image, hidden: encode_image(image, "PNG") + hidden),
        ("tiff", encode_tiff_with_channel),
    ],
    ids=["layers", "private chunk", "appended", "channel"],
)
def test_hidden_data_protects_a_file(album, image_format, save):
    files = {
        f"one_{image_format}": save(SCENE, b"first work"),
        f"other_{image_format}": save(SCENE, b"later work"),
    }
    assert plan_removals(album, **files) == []
    assert len(album.plan().left) == 1


@pytest.mark.parametrize(("height", "share"), [(325, 0.995), (1200, 0.96), (1200, 0.995)])
def test_a_file_that_is_truncated_is_not_kept(album, height, share):
    short = encode_image(make_photo(31, (480, height)), quality=92)
    whole = encode_image(decode_image(short), quality=75)
    assert plan_removals(album, short_jpg=short[: int(len(short) * share)], whole_jpg=whole) == []
    (group,) = album.index.duplicates()
    assert (group.keep.entry.path.stem, group.reason) == ("whole", "undamaged")


def test_comparisons_are_cached(pair, monkeypatch):
    first = pair.plan()
    monkeypatch.setattr(comparison, "_compare_pair", None)
    assert len(first.removals) == 1
    assert pair.plan() == first
