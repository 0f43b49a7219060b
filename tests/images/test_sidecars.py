import pytest

from lookalike.images.sidecars import TakeoutSidecars

LONG_STEM = "Screenshot_20240102_030405_org.example.gallery_app"  # 50 characters
PAIRS = {
    "a.jpg": "a.jpg.json",
    "a(1).jpg": "a.jpg(1).json",
    "a-edited.jpg": "a.jpg.json",
    "a-bearbeitet(1).jpg": "a.jpg(1).json",
    "b.JPG": "b.jpg.supplemental-metadata.json",
    "b(2).JPG": "b.jpg.supplemental-metadata(2).json",
    "c(1).jpg": "c(1).jpg.supplemental-metadata.json",
    "d.jpg": "d.json",
    "Prive\u0301.jpg": "Priv\u00e9.jpg.json",
    f"{LONG_STEM}.png": f"{LONG_STEM[:46]}.json",
    f"{LONG_STEM}(1).png": f"{LONG_STEM[:46]}(1).json",
}


@pytest.mark.parametrize("image_name", PAIRS)
def test_finds_the_sidecar_among_others(image_name):
    assert TakeoutSidecars([*PAIRS, *set(PAIRS.values())]).find_first(image_name) == PAIRS[image_name]


@pytest.mark.parametrize("stem_length", range(1, 50))
def test_finds_a_name_truncated_at_any_position(stem_length):
    image_name = "x" * stem_length + ".jpeg"
    expected = f"{image_name}.supplemental-metadata"[:46] + ".json"
    assert TakeoutSidecars([expected, "metadata.json"]).find_first(image_name) == expected


@pytest.mark.parametrize("image_name", ["a(3).jpg", "a.png", "a-sunset.jpg", "ab.jpg", "dd.jpg"])
def test_does_not_match_the_sidecar_of_another_image(image_name):
    assert TakeoutSidecars(PAIRS.values()).find_first(image_name) is None
