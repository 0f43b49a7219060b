"""Collections of near-identical images: screenshots of one template, and frames of a time-lapse."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from support import make_photo
from synthetic import (
    add_sensor_noise,
    make_screenshot,
)

from lookalike.duplicates.candidate_pairs import templates


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "images" / "copies").mkdir(parents=True)
    return tmp_path / "images"


def write_screenshots(directory, count, copy_count=1):
    """Write screenshots that differ in one number, and their copies. Return the expected groups."""
    groups = []
    for number in range(count):
        image = make_screenshot(1, f"{1000 + 137 * number}.50", (480, 300))
        image.save(directory / f"{number}.png")
        names = [f"{number}-{copy}.jpg" for copy in range(copy_count)]
        for copy, name in enumerate(names):
            ImageOps.scale(image, (1, 0.8)[number % 2]).save(directory / "copies" / name, quality=85 - copy)
        groups.append([*names, f"{number}.png"])
    return sorted(groups)


def get_names(groups):
    return sorted(sorted(member.entry.path.name for member in group.files) for group in groups)


@pytest.mark.parametrize(("count", "copy_count"), [(30, 1), (8, 6)])
def test_every_copy_is_found_among_screenshots_of_one_template(index, directory, count, copy_count):
    expected = write_screenshots(directory, count, copy_count)
    groups = index.duplicates(directory)
    assert (get_names(groups), groups.unchecked) == (expected, [])
    assert groups.verified_pair_count < 5 * count * (copy_count + 1)


def test_template_copies_are_found_across_two_collections(index, directory):
    expected = write_screenshots(directory, 20)
    assert get_names(index.duplicates(directory / "copies", against=directory)) == expected


def test_an_oversized_family_is_reported_also_from_the_cache(index, directory, monkeypatch):
    monkeypatch.setattr(templates, "MAX_FAMILY_SIZE", 10)
    write_screenshots(directory, 20, copy_count=0)
    for _ in range(2):
        unchecked = index.duplicates(directory).unchecked
        assert [skipped.reason for skipped in unchecked] == ["too many similar images"] * 20


def test_a_time_lapse_in_which_only_the_light_changes_is_no_group(index, directory):
    scene = np.asarray(make_photo(5))
    for number in range(16):
        add_sensor_noise(scene * (1 - number / 40), number, 0).save(directory / f"{number}.jpg", quality=90)
    assert index.duplicates(directory) == []


@pytest.mark.parametrize(("object_size", "noise"), [(10, 0), (10, 2), (0, 2)])
def test_time_lapse_frames_are_not_copies(index, directory, object_size, noise):
    scene = make_photo(5, (480, 320))
    for number in range(10):
        frame = scene.copy()
        if object_size:
            x = 30 + 40 * number
            ImageDraw.Draw(frame).ellipse((x, 40, x + object_size, 40 + object_size), "white")
        pixels = np.asarray(frame) * (1 - number / 100)
        add_sensor_noise(pixels, number, noise).save(directory / f"{number}.jpg", quality=90)
    Image.open(directory / "4.jpg").save(directory / "copy.jpg", quality=80)
    assert get_names(index.duplicates(directory)) == [["4.jpg", "copy.jpg"]]
