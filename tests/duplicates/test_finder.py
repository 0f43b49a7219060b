"""`Index.duplicates`: groups, canonical files, sides, marks and cached results."""

import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import make_photo, write_photos
from synthetic import (
    make_form,
)

from lookalike import LookalikeError, UsageError
from lookalike.duplicates.candidate_pairs import shortlist
from lookalike.duplicates.candidate_pairs.images import create_images
from lookalike.features.fingerprint import Fingerprint
from lookalike.features.keypoints import MIRROR_MASK
from lookalike.methods.keypoints import Keypoints

SCENE = make_photo(7, (480, 320))


@pytest.fixture
def directory(tmp_path):
    write_photos(tmp_path / "photos", range(100, 104))
    return tmp_path / "photos"


def save_image(image, path, quality=90, **options):
    path.parent.mkdir(exist_ok=True, parents=True)
    image.save(path, quality=quality, **options)
    return path


def get_group_names(groups):
    return sorted(sorted(member.entry.path.name for member in group.files) for group in groups)


def test_members_report_their_relation_to_the_canonical_file(index, directory):
    original = save_image(SCENE, directory / "a.jpg")
    others = [
        shutil.copy(original, directory / "a copy.jpg"),
        save_image(ImageOps.scale(SCENE, 0.5), directory / "small.jpg"),
        save_image(ImageOps.mirror(SCENE), directory / "mirrored.jpg"),
    ]
    (group,) = index.duplicates(directory)
    assert [(m.entry.path.name, m.relation, m.edits, m.is_no_better) for m in group.files[:3]] == [
        ("a.jpg", "keeper", (), False),
        ("a copy.jpg", "identical", (), True),
        ("small.jpg", "same", (), True),
    ]
    assert (group.kind, group.files[3].summary) == ("edited", "edited: mirrored")
    assert group.gain == sum(path.stat().st_size for path in others[:2])


@pytest.mark.parametrize(
    ("worse_copy", "quality", "reason"),
    [
        (ImageOps.scale(SCENE, 1.6), 95, "not enlarged or saved again"),
        (ImageOps.expand(SCENE, 50, "black"), 95, "no border"),
        (ImageOps.scale(SCENE.crop((40, 30, 440, 300)), 1.5), 95, "the whole picture"),
        (SCENE.convert("L"), 95, "in colour"),
        (ImageOps.scale(SCENE, 0.6), 95, "most pixels"),
        (SCENE, 50, "least compressed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_whole_least_compressed_original_is_kept(index, directory, worse_copy, quality, reason):
    save_image(worse_copy, directory / "a.jpg", quality)
    original = save_image(SCENE, directory / "b.jpg", 85)
    (group,) = index.duplicates(directory)
    assert (group.keep.entry.path, group.reason) == (original, reason)


def test_a_damaged_file_is_reported_and_never_kept(index, directory):
    data = save_image(SCENE, directory / "a.jpg", 98).read_bytes()
    (directory / "a.jpg").write_bytes(data[: len(data) // 2])
    save_image(SCENE, directory / "b.jpg"), save_image(SCENE, directory / "c.jpg", 50)
    groups = index.duplicates(directory)
    assert get_group_names(groups) == [["b.jpg", "c.jpg"]]
    assert [(skip.path.name, skip.reason) for skip in groups.unchecked] == [("a.jpg", "damaged")]


def test_keep_rules(index, directory):
    files = {
        "best": save_image(SCENE, directory / "best.jpg"),
        "oldest": save_image(SCENE, directory / "old.jpg", 50),
        "newest": save_image(ImageOps.scale(SCENE, 0.5), directory / "new.jpg"),
        "largest": save_image(ImageOps.scale(SCENE, 0.9), directory / "large.bmp"),
        directory / "album": save_image(SCENE, directory / "album" / "x.jpg", 60),
    }
    os.utime(files["oldest"], (1e9, 1e9))
    os.utime(files["newest"], (4e9, 4e9))
    for rule, path in files.items():
        (group,) = index.duplicates(directory, keep=rule)
        assert (group.keep.entry.path, len(group.files)) == (path, 5)
        assert [m.is_no_better for m in group.files if m.entry.path == files["best"]] == [False]
    with pytest.raises(UsageError, match="neither a directory nor one of best"):
        index.duplicates(directory, keep="biggest")


def test_every_file_is_verified_against_the_canonical_file(index, directory):
    """Both crops match the whole image, but not each other."""
    save_image(SCENE, directory / "whole.jpg")
    os.utime(save_image(SCENE.crop((0, 0, 340, 320)), directory / "left.jpg"), (1e9, 1e9))
    save_image(SCENE.crop((140, 0, 480, 320)), directory / "right.jpg")
    assert get_group_names(index.duplicates(directory)) == [["left.jpg", "right.jpg", "whole.jpg"]]
    assert get_group_names(index.duplicates(directory, keep="oldest")) == [["left.jpg", "whole.jpg"]]


def test_among_overlapping_views_each_copy_stays_with_its_source(index, directory):
    """Each copy also lies within dozens of the other views, some of them at nearly its own scale."""
    scene, rng, views = make_photo(3, (900, 600)), np.random.default_rng(0), []
    for number in range(200):
        side_fraction = rng.uniform(0.5, 0.9)
        x, y = rng.uniform(0, 1 - side_fraction, 2) * scene.size
        view = scene.resize(
            (150, 100), Image.Resampling.BILINEAR, (x, y, x + 900 * side_fraction, y + 600 * side_fraction)
        )
        views.append(save_image(view, directory / f"view{number}.jpg"))
    edits = (
        lambda image: image.crop((11, 6, 135, 90)),
        lambda image: ImageOps.crop(image.rotate(3, Image.Resampling.BICUBIC), 9),
        lambda image: ImageOps.expand(image, (0, 20), "white"),
    )
    copies = {
        save_image(edit(Image.open(view)), directory / f"copy of {view.name}"): view
        for view, edit in zip(views, edits * 4, strict=False)
    }
    group_of = {m.entry.path: group.keep for group in index.duplicates(directory) for m in group.files}
    assert [copy.name for copy, view in copies.items() if group_of[copy] is not group_of.get(view)] == []


def test_a_chain_of_shifted_views_makes_no_group(index, directory):
    for step in range(5):
        save_image(SCENE.crop((step * 12, 0, 420 + step * 12, 320)), directory / f"view{step}.jpg")
    assert index.duplicates(directory) == []


def test_where_only_metadata_differ_the_file_that_has_them_is_kept(index, directory):
    exif = Image.Exif()
    exif[315] = "A. Photographer"
    save_image(SCENE, directory / "a.jpg"), save_image(SCENE, directory / "b.jpg", exif=exif)
    (group,) = index.duplicates(directory)
    assert (group.kind, group.keep.entry.path.name, group.reason) == ("same", "b.jpg", "most metadata")
    assert group.files[1].extra_metadata == ()
    save_image(SCENE, directory / "c.jpg", 60, comment="Grandmother, 1952")
    assert index.duplicates(directory)[0].files[2].extra_metadata == ("comment",)


def test_directory_with_at_most_one_image_has_no_copies(index, directory):
    (directory / "none").mkdir()
    save_image(SCENE, directory / "one" / "a.jpg")
    assert [index.duplicates(directory / name) for name in ("", "none", "one")] == [[], [], []]


def test_directory_without_images_is_reported_as_unchecked(index, directory, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    for own, against in [(empty, None), (empty, directory), (directory, empty), ([directory, empty], None)]:
        unchecked = index.duplicates(own, against).unchecked
        assert [(skip.path, skip.reason) for skip in unchecked] == [(empty, "no images to compare")]
    assert [skip.path for skip in index.duplicates(against=directory).unchecked] == [directory]


def test_links_are_not_copies(index, directory):
    os.link(directory / "100.jpg", directory / "hard.jpg")
    (directory / "0-soft.jpg").symlink_to(directory / "100.jpg")
    assert index.duplicates(directory) == []
    shutil.copy(directory / "100.jpg", directory / "real.jpg")
    assert get_group_names(index.duplicates(directory)) == [["100.jpg", "real.jpg"]]


def test_ten_thousand_identical_files_are_one_group_and_need_no_comparison(index, directory):
    data = save_image(make_photo(1, (16, 16)), directory / "many" / "0.jpg").read_bytes()
    for number in range(1, 10_000):
        (directory / "many" / f"{number}.jpg").write_bytes(data)
    groups = index.duplicates(directory)
    assert [(group.kind, len(group.files)) for group in groups] == [("identical", 10_000)]
    assert groups.verified_pair_count == 0


def test_many_versions_of_one_picture_are_one_group(index, directory):
    for number in range(60):
        save_image(ImageOps.scale(SCENE, 1 - number % 2 * 0.6), directory / f"v{number}.jpg", 35 + number)
    groups = index.duplicates(directory)
    assert [len(group.files) for group in groups] == [60]
    assert groups.verified_pair_count < 4 * 60


def test_a_copy_is_found_among_pages_of_one_form(index, directory):
    pages = [make_form([f"Case {number * 7919}"], (425, 550)) for number in range(30)]
    for number, page in enumerate(pages):
        save_image(page, directory / f"page{number}.png")
    save_image(pages[17], directory / "again.jpg")
    groups = index.duplicates(directory)
    assert get_group_names(groups) == [["again.jpg", "page17.png"]]
    assert groups.verified_pair_count <= 4 * 31


def test_only_new_pairs_are_verified(index, directory):
    (
        save_image(SCENE, directory / "a.jpg"),
        save_image(SCENE, directory / "b.jpg", 60),
        save_image(SCENE, directory / "c.jpg", 40),
    )
    assert [index.duplicates(directory).verified_pair_count for _ in range(2)] == [2, 0]
    save_image(SCENE, directory / "d.jpg", 50)
    (directory / "b.jpg").rename(directory / "moved.jpg")
    groups = index.duplicates(directory)
    assert (groups.verified_pair_count, get_group_names(groups)) == (
        1,
        [["a.jpg", "c.jpg", "d.jpg", "moved.jpg"]],
    )


def test_whole_index_search_reports_changed_files(index, directory):
    save_image(SCENE, directory / "a.jpg"), save_image(SCENE, directory / "b.jpg", 60)
    index.add(directory, "histogram")
    assert get_group_names(index.duplicates()) == [["a.jpg", "b.jpg"]]
    save_image(SCENE, directory / "c.jpg", 40)
    index.add(directory)
    save_image(make_photo(9), directory / "c.jpg")
    groups = index.duplicates()
    assert get_group_names(groups) == [["a.jpg", "b.jpg"]]
    assert [(s.path.name, s.reason) for s in groups.unchecked] == [("c.jpg", "changed since it was indexed")]


def test_read_only_index_is_searched_without_an_update(index, directory):
    save_image(SCENE, directory / "a.jpg"), save_image(SCENE, directory / "b.jpg", 60)
    index.add(directory, "fingerprint")
    save_image(SCENE, directory / "more" / "c.jpg", 40)
    index.add(directory / "more", "histogram")
    index.catalogue.read_only = True
    with pytest.raises(LookalikeError, match="read-only; --no-update"):
        index.duplicates(directory)
    with pytest.raises(LookalikeError, match="read-only, and some images have no fingerprint"):
        index.duplicates()
    index.catalogue.read_only = False
    index.forget(directory / "more")
    revision, index.catalogue.read_only = index.catalogue.revision, True
    (group,) = index.duplicates(directory, update=False)
    assert [(m.entry.path.name, m.quality) for m in group.files] == [("a.jpg", 90), ("b.jpg", 60)]
    assert index.catalogue.revision == revision


def test_against_lists_only_copies_across_the_sides(index, directory):
    new = directory / "new"  # the inner directory decides
    save_image(SCENE, new / "better.jpg", 95), save_image(SCENE, directory / "have.jpg", 70)
    save_image(SCENE, directory / "have too.jpg", 50)
    shutil.copy(directory / "100.jpg", directory / "twice.jpg")
    shutil.copy(save_image(make_photo(8), new / "n1.jpg"), new / "n2.jpg")
    (group,) = index.duplicates(new, against=directory)
    assert [(m.entry.path.name, m.side, m.is_no_better) for m in group.files] == [
        ("have.jpg", "against", False),
        ("have too.jpg", "against", True),
        ("better.jpg", "own", False),
    ]
    assert group.gain == (new / "better.jpg").stat().st_size
    with pytest.raises(UsageError, match="against itself"):
        index.duplicates(directory, against=directory)


def test_one_file_on_both_sides_is_reported(index, directory, tmp_path):
    (tmp_path / "test").mkdir()
    os.link(directory / "100.jpg", tmp_path / "test" / "leak.jpg")
    groups = index.duplicates(tmp_path / "test", against=directory)
    assert (groups, [skip.reason for skip in groups.unchecked]) == ([], ["on both sides"])


def test_marks_survive_moves_and_reindexing(index, directory, tmp_path):
    a, b = save_image(SCENE, directory / "a.jpg"), save_image(SCENE, directory / "b.jpg", 60)
    identical_files = [directory / "100.jpg", shutil.copy(directory / "100.jpg", directory / "twin.jpg")]
    assert len(index.duplicates(directory)) == 2
    index.not_copies([a, b]), index.not_copies(identical_files)
    assert index.duplicates(directory) == []
    index.forget(directory)
    moved = directory.rename(tmp_path / "moved")
    assert index.duplicates(moved) == []
    assert index.forget_not_copies([moved / "a.jpg", moved / "b.jpg"])
    assert get_group_names(index.duplicates(moved)) == [["a.jpg", "b.jpg"]]


def test_marked_files_are_not_grouped_transitively(index, directory):
    paths = [
        save_image(SCENE, directory / f"{name}.jpg", quality)
        for name, quality in zip("abc", (90, 70, 50), strict=True)
    ]
    index.not_copies(paths[1:])
    assert get_group_names(index.duplicates(directory)) in ([["a.jpg", "b.jpg"]], [["a.jpg", "c.jpg"]])
    index.not_copies(paths)
    index.forget_not_copies(paths[:2])
    assert get_group_names(index.duplicates(directory)) == [["a.jpg", "b.jpg"]]
    with pytest.raises(UsageError, match="two different files"):
        index.not_copies([paths[0], paths[0]])


def test_copies_among_hits(index, directory, tmp_path):
    query = save_image(SCENE, tmp_path / "query.jpg")
    shutil.copy(query, directory / "a.jpg")
    (
        save_image(SCENE, directory / "b.jpg", 50),
        save_image(SCENE.crop((40, 30, 440, 300)), directory / "c.jpg"),
    )
    index.add(directory, "histogram")
    hits = [index.get_entry(directory / name) for name in ("a.jpg", "b.jpg", "c.jpg", "100.jpg")]
    assert index.copies_among(query, hits) == ["identical", "same", "edited", None]
    assert index.copies_among(SCENE, hits) == ["same", "same", "edited", None]
    index.not_copies([query, directory / "b.jpg"])
    assert index.copies_among(query, hits) == ["identical", None, "edited", None]


def test_the_approximate_shortlists_find_planted_pairs():
    """Enough random images for the forest; the last 200 are reoriented, noisy copies of the first."""
    rng, count = np.random.default_rng(0), 6000
    images = create_images([(0, 0, 1, 0, bytes(608), None)] * count, count)
    thumbnails, codes = images.fingerprints["thumbnail"], images.keypoints["code"]
    thumbnails[:], codes[:] = (
        rng.integers(20, 236, thumbnails.shape),
        rng.integers(0, 2**64, codes.shape, np.uint64),
    )
    thumbnails[-200:] = np.rot90(thumbnails[:200], axes=(1, 2)) + rng.integers(0, 5, (200, 24, 24))
    flips = (np.uint64(1) << rng.integers(0, 64, (200, 8), np.uint64) for _ in range(7))
    codes[-200:, :8], images.keypoint_counts[:] = codes[:200, :8] ^ sum(flips) ^ MIRROR_MASK, 40
    for find, sides in itertools.product(
        (shortlist.shortlist_by_outline, shortlist.shortlist_by_keypoints), (3, 1)
    ):
        images.sides[:] = sides
        with ThreadPoolExecutor(2) as threads:
            neighbors = find(images, np.arange(count), threads)
        assert (neighbors[-200:, 0] == np.arange(200)).mean() == (1 if sides == 3 else 0)


def test_stored_features_are_not_computed_again(index, directory, monkeypatch):
    """`index` stores keypoints, and format 1 stored fingerprints with 560 more bytes in front."""
    save_image(SCENE, directory / "a.jpg")
    save_image(SCENE.resize((224, 224), box=(60, 20, 420, 290)), directory / "b.jpg")
    index.add(directory, "keypoints")
    monkeypatch.setattr(Keypoints, "describe", None)
    monkeypatch.setattr(Fingerprint, "pack", lambda _, descriptor: bytes(560) + descriptor.tobytes())
    assert get_group_names(index.duplicates(directory)) == [["a.jpg", "b.jpg"]]


def test_augmented_copies_keep_their_source(index, directory):
    save_image(SCENE, directory / "source.jpg", 85)
    for name, matrix in [("sheared", (1, 0.2, -32, 0, 1, 0)), ("shifted", (1, 0, 50, 0, 1, 25))]:
        save_image(
            SCENE.transform(SCENE.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR),
            directory / f"{name}.jpg",
        )
    (masked := SCENE.copy()).paste("gray", (150, 90, 290, 220))
    save_image(masked, directory / "masked.jpg")
    (group,) = index.duplicates(directory)
    assert [member.entry.path.stem for member in group.files] == ["source", "masked", "sheared", "shifted"]
    assert all(member.edits[0] == member.entry.path.stem for member in group.files[1:])
