"""Near-duplicates: several shots of one moment, and the best of them."""

import shutil
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from support import make_photo
from synthetic import add_pedestrian, add_sensor_noise, make_icon, make_product, make_screenshot

from lookalike.duplicates import formatting
from lookalike.duplicates.bursts import clustering
from lookalike.duplicates.bursts import finder as burst_finder

SCENE = make_photo(4, (900, 330))


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


def save_shot(path, x=0, y=0, blur=0, gain=1, seconds=None, scene=SCENE):
    view = scene.crop((x, y, x + 400, y + 300)).filter(ImageFilter.GaussianBlur(blur))
    exif = Image.Exif()
    if seconds is not None:
        exif.get_ifd(34665)[36867] = f"{datetime(2024, 5, 1) + timedelta(seconds=seconds):%Y:%m:%d %H:%M:%S}"
    add_sensor_noise(np.asarray(view) * float(gain), list(path.name.encode())).save(
        path, quality=90, exif=exif
    )
    return path


def save_burst(directory, interval=None):
    """The second of the four shots is sharp."""
    for index, (x, y, blur) in enumerate([(0, 9, 1.5), (12, 0, 0), (20, 18, 1), (7, 25, 3)]):
        scene = add_pedestrian(SCENE, 0.2 + index / 50)
        save_shot(directory / f"{index}.jpg", x, y, blur, seconds=interval and index * interval, scene=scene)


def list_names(groups):
    return [[member.entry.path.stem for member in group.files] for group in groups]


@pytest.mark.parametrize("interval", [None, 1])
def test_a_burst_keeps_its_sharpest_shot(index, directory, interval, monkeypatch):
    save_burst(directory, interval)
    save_shot(directory / "other.jpg", 450, seconds=interval)
    assert index.duplicates(directory) == []
    (group,) = index.duplicates(directory, near_duplicates=True)
    assert list_names([group]) == [["1", "0", "2", "3"]]
    assert (group.kind, group.reason) == ("near_duplicate", "sharpest of 4 shots")
    assert {member.relation for member in group.files[1:]} == {"near_duplicate"}
    assert group.files[1].alignment == pytest.approx((1, 0, -12 / 400, 0, 1, 9 / 300), abs=0.005)
    assert formatting.format_total([group]).startswith("3 near-duplicates in 1 group")
    monkeypatch.setattr(burst_finder, "measure_files", None)
    assert index.duplicates(directory, near_duplicates=True) == [group]


def test_among_sharp_shots_the_best_exposed_is_kept(index, directory):
    for number, gain in enumerate([0.4, 1, 2]):
        save_shot(directory / f"{number}.jpg", 8 * number, 8 * number, gain=gain)
    (group,) = index.duplicates(directory, near_duplicates=True)
    assert (list_names([group]), "best exposed" in group.reason) == ([["1", "0", "2"]], True)


def test_copies_join_the_burst_of_their_shot(index, directory):
    save_burst(directory)
    for name in "12":
        shutil.copy(directory / f"{name}.jpg", directory / f"{name} copy.jpg")
    shutil.copy(save_shot(directory / "x.jpg", 450), directory / "y.jpg")
    burst, copies = index.duplicates(directory, near_duplicates=True)
    assert [member.relation for member in burst.files] == ["keeper", "identical", *["near_duplicate"] * 4]
    assert list_names([copies]) == [["x", "y"]]


def test_marks_sides_and_keep_rules_apply_to_shots(index, directory):
    save_burst(directory)
    (directory / "album").mkdir()
    (directory / "3.jpg").rename(directory / "album" / "3.jpg")
    index.not_copies([directory / "0.jpg", directory / "album" / "3.jpg"])
    for options in ({"keep": directory / "album"}, {"against": directory / "album"}):
        assert list_names(index.duplicates(directory, near_duplicates=True, **options)) == [["3", "1", "2"]]


def test_shots_that_are_minutes_apart_are_not_one_moment(index, directory):
    save_burst(directory, interval=120)
    assert index.duplicates(directory, near_duplicates=True) == []


@pytest.mark.parametrize("interval", [None, 3])
def test_a_time_lapse_has_no_bursts(index, directory, interval):
    for number in range(14):
        save_shot(directory / f"{number}.jpg", gain=1 - number / 100, seconds=interval and number * interval)
    assert index.duplicates(directory, near_duplicates=True) == []


def test_a_slow_pan_does_not_chain(index, directory):
    for x in range(0, 500, 25):
        save_shot(directory / f"{x}.jpg", x)
    groups = [
        list(map(int, names)) for names in list_names(index.duplicates(directory, near_duplicates=True))
    ]
    assert 50 <= max(max(offsets) - min(offsets) for offsets in groups) <= 100  # a quarter of the frame


def test_a_subject_on_black_has_bursts_but_a_dark_screenshot_has_none(index, directory):
    mask = Image.new("L", SCENE.size)
    ImageDraw.Draw(mask).circle((200, 150), 50, 255)
    moon = Image.composite(SCENE, Image.new("RGB", SCENE.size), mask)
    for number in range(3):
        save_shot(directory / f"{number}.jpg", 9 * number, 7 * number, number, seconds=number, scene=moon)
        screen = ImageOps.invert(make_screenshot(1, f"{number}.50", (480, 300)).convert("RGB"))
        save_shot(directory / f"screen{number}.jpg", 9 * number, seconds=60 + number, scene=screen)
    assert list_names(index.duplicates(directory, near_duplicates=True)) == [["0", "1", "2"]]


def test_screenshots_icons_and_color_variants_are_no_shots(index, directory):
    for number, color in enumerate([(200, 40, 40), (40, 60, 200)]):
        make_screenshot(1, f"{number}.50", (480, 300)).save(directory / f"screen{number}.png")
        make_icon("OQ"[number]).save(directory / f"icon{number}.png")
        make_product(color).save(directory / f"product{number}.jpg")
    assert index.duplicates(directory, near_duplicates=True) == []


@seed(0)
@settings(max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 0.6), st.floats(0, 0.3), st.integers(0, 60)), min_size=1, max_size=15))
def test_every_two_shots_of_a_burst_overlap_and_are_close_in_time(shots):
    neighbors = {
        i: {j: (1, 0, other[0] - x, 0, 1, other[1] - y) for j, other in enumerate(shots)}
        for i, (x, y, _) in enumerate(shots)
    }
    available, times = set(neighbors), {index: shot[2] for index, shot in enumerate(shots)}
    burst = clustering.collect_burst(0, neighbors, available, times, lambda _, __, guess: guess)
    assert available == neighbors.keys() - burst
    width, height, duration = np.ptp([shots[index] for index in burst], axis=0)
    assert (1 - width) * (1 - height) >= 0.75 - 1e-9
    assert duration <= 30
