"""Verified hits, videos and colors, over HTTP and in a real browser."""

import io
import re

import numpy as np
import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect
from support import make_photo, write_photos


def search(served, **parameters):
    return {image["name"]: image for image in served.get_json("search", **parameters)["images"]}


def test_a_verified_hit_has_the_shared_region_in_both_images(media_album):
    like = media_album.get_id("collage.png")
    hits = search(media_album, like=like)
    assert [name for name, hit in hits.items() if hit["match"]] == ["0.jpg"] == [*hits][:1]
    assert [*search(media_album, like=like, verified=True)] == ["0.jpg"]
    body = (media_album.directory / "collage.png").read_bytes()
    (uploaded,) = media_album.api.post("search?verified=true", content=body).json()["images"][1:]
    for match in hits["0.jpg"]["match"], uploaded["match"]:
        assert np.subtract(match["query_polygon"], match["polygon"]) - (400, 100) == pytest.approx(0, abs=5)


def test_the_page_sets_verified_hits_apart_and_outlines_both_images(
    media_album, open_page, assert_accessible
):
    page = open_page(media_album, f"search?like={media_album.get_id('collage.png')}")
    expect(page.locator(".grid-titles h2")).to_contain_text(["Verified", "not verified"])
    expect(page.locator(".tile:has(.outline) > a")).to_have_accessible_name("0.jpg")
    picker, region = (page.locator(f".region-picker {s}").first.bounding_box() for s in ("img", "polygon"))
    assert region["x"] > picker["x"] + 0.47 * picker["width"]
    assert_accessible(page)
    page.get_by_label("Verified matches only").check()
    expect(page.locator(".tile")).to_have_count(1)
    page.locator(".tile > a").press("Space")
    expect(page.get_by_role("dialog").locator(".outline")).to_have_count(2)


def test_a_still_finds_its_video_and_time_and_a_video_its_still(media_album):
    (hit,) = search(media_album, like=media_album.get_id("1.jpg"), media="videos", n=1).values()
    assert (
        hit["name"] == "playable.webm"
        and 2 <= hit["time"] < 4
        and hit["duration"] == pytest.approx(4, abs=0.3)
    )
    for time, seed in (hit["time"], 1), (0, 10):
        response = media_album.api.get(f"images/{hit['id']}/thumbnail", params={"time": time})
        error = np.asarray(Image.open(io.BytesIO(response.content)), float) - make_photo(seed, (320, 240))
        assert np.abs(error).mean() < 12
    body = (media_album.directory / "Videos/playable.webm").read_bytes()
    upload = media_album.api.post("uploads", content=body).json()
    assert upload["duration"] == pytest.approx(4, abs=0.3)
    for like in hit["id"], upload["id"]:
        assert [*search(media_album, like=like, media="images", n=1)] == ["1.jpg"]


def test_a_video_is_served_in_ranges(media_album):
    data = (media_album.directory / "Videos/playable.webm").read_bytes()
    path = f"images/{media_album.get_id('Videos/playable.webm')}/file"
    assert media_album.api.get(path).content == data
    for headers, expected in (
        ({"range": "bytes=10-19"}, data[10:20]),
        ({"range": "bytes=100-", "sec-fetch-dest": "video"}, data[100:]),
    ):
        response = media_album.api.get(path, headers=headers)
        assert (response.status_code, response.content) == (206, expected)
    assert media_album.api.get(path, headers={"range": f"bytes={len(data)}-"}).status_code == 416


def test_the_page_plays_from_the_matching_time_or_shows_frames(media_album, open_page, assert_accessible):
    page = open_page(media_album)
    expect(page.get_by_text("5 images and 2 videos")).to_be_visible()
    page.get_by_role("link", name="Videos", exact=True).click()
    expect(page.locator(".tile")).to_have_count(2)
    expect(page.locator(".tile .duration")).to_have_text(["0:04"] * 2)
    for still, video in ("1.jpg", "playable.webm"), ("2.jpg", "old.avi"):
        page.evaluate("(id) => (location.hash = `/search?like=${id}`)", media_album.get_id(still))
        expect(page.locator(".results .tile > a").first).to_have_accessible_name(video)
        page.locator(".tile > a").first.press("Space")
        if video == "playable.webm":
            page.wait_for_function("() => document.querySelector('video')?.played.length")
            assert page.locator("video").evaluate("(video) => video.played.start(0)") >= 2
    expect(page.get_by_role("group", name="Frames").get_by_role("button", pressed=True)).to_have_text(
        re.compile("0:0[23]")
    )
    page.wait_for_function("() => document.querySelector('.large-frame').naturalWidth")
    assert_accessible(page)


def test_a_server_of_one_kind_of_media_hides_the_other(media_album, serve):
    served = serve(media_album.directory, media="images")
    assert served.get_json("counts") == {"images": 5, "videos": 0}
    assert served.get_json("folders", folder=served.directory)["folders"] == []
    hits = search(served, like=served.get_id("1.jpg"))
    assert len(hits) == 4 and sum(look["images"] for look in served.get_json("looks")) == 5
    assert served.api.get(f"images/{served.get_id('Videos/old.avi')}/file").status_code == 404
    assert served.api.get("images?media=videos").status_code == 400


def test_color_options_turn_their_method_on(tmp_path, serve, open_page):
    directory = tmp_path.resolve() / "Fabrics"
    write_photos(directory / "others", range(3))
    (directory / "striped").mkdir()
    stripes = Image.fromarray(np.tile(np.arange(192, dtype=np.uint8) // 8 % 2 * 255, (192, 1)))
    for color in ("red", "green", "blue"):
        ImageOps.colorize(stripes, "white", color).save(directory / "striped" / f"{color}.png")
    served = serve(directory)
    like = served.get_id("striped/red.png")
    assert served.api.get("search", params={"like": like, "ignore_color": True}).status_code == 409
    page = open_page(served, f"search?like={like}", expected_statuses=[400])
    page.get_by_role("combobox", name="Color").select_option("Match a color")
    first_hit, text_input = page.locator(".tile > a").first, page.get_by_label("Color name or hex value")
    page.get_by_title("Pick a color").fill("#0000ff")
    expect(first_hit).to_have_accessible_name("blue.png")
    expect(text_input).to_have_value("#0000ff")
    for text, locator in ("gren", page.get_by_text("did you mean 'green'")), ("green", first_hit):
        text_input.fill(text)
        text_input.press("Enter")
        expect(locator).to_be_visible()
    expect(first_hit).to_have_accessible_name("green.png")
    page.get_by_role("link", name="Compare methods").click()
    expect(page.get_by_label("Results of pattern", exact=True).locator("a").first).to_have_accessible_name(
        "green.png"
    )
    expect(page.get_by_role("region", name="markov")).to_contain_text("Does not use the color option")
    with page.expect_file_chooser() as chooser:
        page.get_by_label("Take the colors from an image").click()
    chooser.value.set_files(directory / "striped/blue.png")
    expect(text_input).to_have_attribute("placeholder", "blue.png")
    page.get_by_label("All results of pattern").click()
    expect(first_hit).to_have_accessible_name("blue.png")
    page.get_by_label("One result per folder").check()
    expect(page.locator(".tile")).to_have_count(2)
    assert {*search(served, like=like, ignore_color=True, n=2)} == {"green.png", "blue.png"}
    assert [*search(served, like=like, match_color_of=served.get_id("striped/blue.png"), n=1)] == ["blue.png"]
    path = str(directory / "striped/blue.png")[-100:]
    assert (
        "color's name"
        in served.api.get("search", params={"like": like, "match_color": path}).json()["detail"]
    )
