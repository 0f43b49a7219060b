"""Searching and browsing, in a real browser."""

import os
import re
import threading
import webbrowser
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect
from support import make_photo, require, require_model, write_photos
from synthetic import encode_image

from lookalike.methods import learned
from lookalike.web import body_limits
from lookalike.web.server import open_in_browser


def get_tile_links(page):
    return page.locator(".tile > a")


def expect_images(page, *names):
    for index, name in enumerate(names):
        expect(get_tile_links(page).nth(index)).to_have_accessible_name(name)


def search_names(served, **parameters):
    return [image["name"] for image in served.get_json("search", n=4, **parameters)["images"]]


def encode_jpeg(seed):
    return encode_image(make_photo(seed).resize((200, 133)))


def test_a_click_searches_and_history_keeps_it(album, open_page):
    page = open_page(album)
    page.get_by_role("link", name="29.jpg").click()
    first = search_names(album, like=album.get_id("trips/2021/29.jpg"))
    expect_images(page, *first)
    assert "token" not in page.url and not page.context.cookies()
    assert "test-token" not in page.evaluate("JSON.stringify(localStorage)")
    get_tile_links(page).first.click()
    expect(page.locator(".example-bar")).to_have_text(first[0])
    page.go_back()
    expect_images(page, *first)
    page.reload()
    expect_images(page, *first)
    page.go_back()
    expect(page.get_by_role("heading", name="March 2021")).to_be_visible()
    page.go_forward()
    expect_images(page, *first)


def test_pick_drop_and_paste(album, open_page):
    page = open_page(album)
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Search with an image").click()
    chooser.value.set_files({"name": "mine.jpg", "mimeType": "image/jpeg", "buffer": encode_jpeg(7)})
    expect_images(page, "7.jpg")
    send_script = """([kind, bytes]) => {
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], "sent.jpg", { type: "image/jpeg" }));
        document.body.dispatchEvent(kind === "drop"
            ? new DragEvent(kind, { dataTransfer: data, bubbles: true, cancelable: true })
            : new ClipboardEvent(kind, { clipboardData: data, bubbles: true, cancelable: true }));
    }"""
    for kind, seed in (("drop", 12), ("paste", 33)):
        page.evaluate(send_script, [kind, list(encode_jpeg(seed))])
        expect_images(page, f"{seed}.jpg")
    page.reload()
    expect_images(page, "33.jpg")
    page.go_back()
    expect_images(page, "12.jpg")


def test_failures_show_their_cause(album, open_page, assert_accessible, monkeypatch):
    monkeypatch.setattr(body_limits, "MAX_BODY_BYTES", 1_000_000)
    page = open_page(album, "search?like=u0", expected_statuses=[404, 413, 422])
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("no longer in memory")
    assert_accessible(page)
    for data, message in ((b"words", "not an image"), (bytes(8_000_000), "at most 1 MB")):
        page.locator("[type=file]").set_input_files(
            {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": data}
        )
        expect(page.locator(".toast")).to_contain_text(message)


def test_a_box_searches_for_a_part(album, open_page):
    page = open_page(album, f"search?like={album.get_id('part of 5.png')}")
    box = page.locator(".region-picker").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 1)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 20, box["y"] + box["height"] + 20)
    page.mouse.up()
    expect(page).to_have_url(re.compile(r"region=240%2C\d%2C240%2C1[56]\d"))
    expect_images(page, "5.jpg")
    page.get_by_role("button", name="Use the whole image").click()
    page.get_by_role("button", name="Search for a part").click()
    expect(page).to_have_url(re.compile("region=120%2C40%2C240%2C80"))
    page.get_by_role("application").press("ArrowRight")
    expect(page).to_have_url(re.compile("region=144%2C40%2C240%2C80"))


def test_marks_change_the_ranking(album, open_page):
    like = album.get_id("trips/2019/1.jpg")
    page = open_page(album, f"search?like={like}")
    tile = page.locator(".tile").nth(5)
    like_id = tile.get_attribute("data-id")
    tile.hover()
    tile.get_by_role("button", name="More like this").click()
    expect_images(page, *search_names(album, like=[like, like_id]))
    expect(page.locator(f".tile[data-id='{like_id}']")).to_have_count(0)
    unlike_id = page.locator(".tile").first.get_attribute("data-id")
    get_tile_links(page).first.press("-")
    expect_images(page, *search_names(album, like=[like, like_id], unlike=unlike_id))
    expect(get_tile_links(page).first).to_be_focused()
    page.locator(".marks.like .mark").first.click()
    expect_images(page, *search_names(album, like=like, unlike=unlike_id))


def test_filters(album, open_page, assert_accessible):
    page = open_page(album, f"search?like={album.get_id('trips2/30.jpg')}")
    page.get_by_label("Folder", exact=False).and_(page.locator(".select")).click()
    expect(page.locator(".directory-list button").first).to_be_focused()
    page.get_by_role("button", name="trips 30").click()
    expect(page.get_by_role("button", name="Search in trips")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name="2020").click()
    expect(get_tile_links(page)).to_have_count(10)
    page.get_by_label("Taken from").fill("2020-03-08")
    expect(get_tile_links(page)).to_have_count(3)
    page.get_by_label("Taken before").fill("2020-01-01")
    expect(page.get_by_role("heading", name="No results")).to_be_visible()
    page.locator(".notice").get_by_role("button", name="Clear filters").click()
    expect(get_tile_links(page).nth(11)).to_be_attached()
    expect(page.get_by_label("Taken before")).to_have_value("")


def test_the_keyboard_alone_reaches_the_large_view_and_a_search(album, open_page):
    page = open_page(album)
    expect_images(page, "29.jpg")
    for key in ("Tab", "Enter", "ArrowRight", "Space"):
        page.keyboard.press(key)
    view = page.get_by_role("dialog", name="Large view")
    expect(view).to_contain_text("9 Mar 2021")
    page.keyboard.press("ArrowRight")
    expect(view.get_by_role("heading")).to_have_text("27.jpg")
    page.keyboard.press("c")
    expect(page.locator(".toast")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == str(album.directory / "trips/2021/27.jpg")
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="27.jpg")).to_be_focused()
    page.keyboard.press("Enter")
    expect_images(page, *search_names(album, like=album.get_id("trips/2021/27.jpg")))


def test_browsing_by_date_directory_and_cluster(album, open_page):
    page = open_page(album)
    page.get_by_role("link", name="2020", exact=True).click()
    expect(page.get_by_role("heading", name="March 2020")).to_be_in_viewport()
    expect(page.locator(".tile > a[tabindex='0']")).to_have_accessible_name("19.jpg")
    page.get_by_role("link", name="Folders").click()
    markup_name = "<b onmouseover=alert(1)>&amp; 100%.jpg"
    expect_images(page, markup_name)
    get_tile_links(page).first.hover()
    expect(page.locator(".tile-caption").first).to_have_text(markup_name)
    page.get_by_role("link", name="trips2").click()
    expect_images(page, "30.jpg", "31.jpg")
    page.get_by_role("link", name="Looks").click()
    page.locator(".cards.wide .card").first.click()
    expect_images(page, *(image["name"] for image in album.get_json("looks/1", n=2)["images"]))


def test_comparing_methods(album, open_page):
    like = album.get_id("trips2/30.jpg")
    page = open_page(album, f"search?like={like}")
    page.get_by_role("link", name="Compare methods").click()
    for method in ("markov", "frar"):
        expect_images(page.get_by_role("region", name=method), *search_names(album, like=like, method=method))
    page.get_by_role("slider", name="Significance").press("End")
    passing = search_names(album, like=like, method="frar", significance=0.5)
    expect(get_tile_links(page.get_by_role("region", name="frar"))).to_have_count(len(passing))
    expect(get_tile_links(page.get_by_role("region", name="markov"))).to_have_count(20)
    expect(page.get_by_role("slider", name="Significance")).to_be_focused()


def test_long_lists_have_no_limit_and_the_page_stays_small(tmp_path, serve, open_page):
    directory, source = tmp_path / "Pictures", make_photo(0, (1000, 700))
    for number in range(700):
        (path := directory / f"Box {number // 10:02}" / f"{number}.png").parent.mkdir(
            parents=True, exist_ok=True
        )
        source.crop((number, number % 600, number + 48, number % 600 + 32)).save(path)
    served = serve(directory)
    page = open_page(served, f"search?like={served.get_id('Box 00/0.png')}")
    get_tile_links(page).first.focus()
    for position in (60, 300, 540, 699):
        page.keyboard.press("End")
        expect(page.locator(f".tile[aria-posinset='{min(position + 1, 699)}']")).to_be_attached()
        assert page.locator(".tile").count() < 60
    expect(page.locator(".grid-frame .loading")).to_have_count(0)
    scroll_position = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator(".tile[aria-posinset='1']")).to_be_in_viewport()
    page.go_back()
    expect(page.locator(".tile[aria-posinset='699']")).to_be_in_viewport()
    assert page.evaluate("scrollY") == pytest.approx(scroll_position, abs=100)

    page.get_by_role("link", name="Folders").click()
    expect(page.get_by_text("70 folders, 700 images")).to_be_visible()
    expect(page.locator(".card")).to_have_count(60)
    page.get_by_role("button", name="More folders").click()
    expect(page.locator(".card")).to_have_count(70)
    page.get_by_label("Find a folder by name").fill("bOX 6")
    expect(page.locator(".card b")).to_have_text([f"Box {number}" for number in range(60, 70)])
    expect(page.get_by_role("button", name="More folders")).to_be_hidden()


def test_an_empty_page_fills_as_indexing_goes_and_a_method_can_be_added(
    tmp_path, serve, open_page, assert_accessible
):
    write_photos(directory := tmp_path / "Pictures", range(4))
    (directory / "empty.png").touch()
    served = serve(directory, add=False)
    resume = threading.Event()

    def update(progress):
        progress("Describing", 1, 4)
        resume.wait(120)
        return served.state.update_index([], progress)

    served.state.jobs.submit("update", update)
    page = open_page(served)
    expect(page.get_by_role("banner")).to_contain_text("Describing1 of 4")
    assert page.get_by_role("banner").evaluate("(bar) => bar.scrollHeight <= bar.offsetHeight")
    expect(page.get_by_role("heading", name="Looking for images")).to_be_visible()
    assert_accessible(page)
    resume.set()
    expect(get_tile_links(page)).to_have_count(4)
    page.get_by_role("link", name="Status").click()
    page.locator("summary", has_text="Empty file").click()
    expect(page.get_by_text("empty.png")).to_be_visible()
    page.get_by_role("button", name="Turn on msf").click()
    expect(page.locator(".pill.success")).to_have_count(2)
    served.wait_for_jobs()
    directory.rename(tmp_path / "unplugged")
    page.reload()
    expect(page.locator(".pill.warn")).to_have_text("Offline")


def test_words_first_say_what_would_be_downloaded(album, open_page, assert_accessible, tmp_path, monkeypatch):
    require(learned.is_extra_installed(), "needs the extra `learned`")
    monkeypatch.setenv("LOOKALIKE_MODELS", str(tmp_path))
    page = open_page(album)
    page.get_by_role("searchbox").fill("a red bus")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("1.51 GB from huggingface.co/google/siglip2")
    page.get_by_role("checkbox", name="Search by meaning").check()
    expect(page.get_by_role("button", name="Download 1.59 GB and turn on")).to_be_enabled()
    assert_accessible(page)
    page.get_by_role("button", name="Not now").click()
    assert not list(tmp_path.iterdir())


def test_words_can_be_turned_on_and_join_examples(tmp_path, serve, open_page):
    require_model("text")
    (directory := tmp_path / "Pictures").mkdir()
    for color in ("red", "green", "blue"):
        Image.new("RGB", (64, 64), color).save(directory / f"{color}.png")
    served = serve(directory)
    page = open_page(served)
    page.get_by_role("searchbox").fill("the colour blue")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Turn on").click()
    expect_images(page, "blue.png")
    tile = page.locator(".tile", has=page.get_by_alt_text("red.png"))
    tile.hover()
    tile.get_by_role("button", name="More like this").click()
    expect(get_tile_links(page)).to_have_count(2)
    expect(page.locator(".query-text")).to_have_text("the colour blue")
    expect_images(page, *search_names(served, like=served.get_id("red.png"), text="the colour blue"))


def test_the_page_is_locked_without_the_token_and_the_browsers_file_opens_it(
    album, open_page, tmp_path, monkeypatch
):
    page = open_page(album, link=f"{album.server.origin}/?token=wrong", expected_statuses=[401])
    expect(page.get_by_role("heading", name="This page is private")).to_be_visible()
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(webbrowser, "open", lambda address: None)
    with open_in_browser(album.server.link, threading.Event()):
        page.goto(next(tmp_path.glob("*.html")).as_uri(), wait_until="commit")
        expect_images(page, "29.jpg")


def test_the_theme_can_be_switched_and_is_remembered(album, open_page):
    page = open_page(album, "status", color_scheme="light")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", "rgb(17, 18, 22)")


@pytest.mark.parametrize(("width", "theme"), [(1280, "light"), (360, "dark")])
def test_every_screen_is_accessible(album, open_page, assert_accessible, width, theme):
    like = album.get_id("trips2/30.jpg")
    page = open_page(album, viewport={"width": width, "height": 700}, color_scheme=theme)
    for screen, selector in {
        "photos": ".months a",
        f"search?like={like}&unlike={like + 1}&region=10,10,99,99": ".region",
        f"search?like={like}&view={like}": ".viewer .properties",
        f"compare?like={like}": ".method:nth-child(2) .tile",
        "folders": ".tile",
        "looks": ".wide .card",
        "status": ".footnote",
        "api": ".operation",
    }.items():
        page.evaluate("(screen) => (location.hash = screen)", f"/{screen}")
        expect(page.locator(selector).first).to_be_visible()
        assert_accessible(page)
    page.locator("summary").first.click()
    expect(page.locator(".operation").first).to_contain_text('curl -H "$AUTH"')
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()
    assert_accessible(page)


@pytest.mark.parametrize("width", [1280, 390])
def test_after_a_jump_to_a_month_the_newer_ones_are_above(tmp_path, serve, open_page, width):
    (directory := tmp_path / "Pictures").mkdir()
    source = make_photo(0, (500, 100))
    for number in range(330):  # a day apart, from 1 January 2020
        source.crop((number, 0, number + 48, 32)).save(path := directory / f"{number}.png")
        os.utime(path, (when := 1_577_880_000 + 86_400 * number, when))
    page = open_page(serve(directory), "photos?month=2020-01", viewport={"width": width, "height": 700})
    expect(page.get_by_role("heading", name="January 2020")).to_be_in_viewport()
    expect(page.locator(".months [aria-current]")).to_have_text("Jan")
    assert page.get_by_role("heading", name="January 2020").bounding_box()["y"] < 100

    # The next page is inserted above, and the visible tiles do not move.
    get_rect_script = (
        """() => document.querySelector(".tile:has([alt='150.png'])").getBoundingClientRect().toJSON()"""
    )
    before = page.evaluate(f"scrollTo(0, 0), dispatchEvent(new Event('scroll')), ({get_rect_script})()")
    expect(page.get_by_role("link", name="151.png", exact=True)).to_be_attached()
    assert page.evaluate(get_rect_script) == before

    page.evaluate("scrollTo(0, 0)")
    expect(page.locator(".tile[aria-posinset='1'] > a")).to_have_accessible_name("329.png")
    page.get_by_role("link", name="Jan", exact=True).click()
    expect(page.get_by_role("heading", name="January 2020")).to_be_in_viewport()


def test_messages_keep_names_units_and_percentages_as_they_are(tmp_path, serve, open_page):
    write_photos(directory := tmp_path / "Pictures", [1])
    served = serve(directory)
    served.index.add(directory, "msf")
    write_photos(directory, [2])
    served.index.add(directory, "markov")
    resume = threading.Event()
    served.state.jobs.submit(
        "x", lambda progress: progress("Downloading it (MB)", 41, 88) or str(resume.wait(60))
    )
    page = open_page(served, "status", expected_statuses=[422])
    expect(page.get_by_role("banner")).to_contain_text("Downloading it41 of 88 MB")
    resume.set()
    expect(page.locator("li", has_text="msf")).to_contain_text("50% done")
    page.locator("input[type=file]").set_input_files(
        {"name": "my notes.png", "mimeType": "", "buffer": b"hi"}
    )
    expect(page.locator(".toast")).to_have_text("my notes.png: not an image")


def test_significance_is_sent_only_to_a_method_that_supports_it(album, open_page):
    like = album.get_id("trips2/30.jpg")
    page = open_page(album)
    for method, expected in (("frar", True), ("markov", False)):
        with page.expect_request(f"**/api/search?*method={method}*") as request:
            page.evaluate(f"location.hash = '/search?like={like}&method={method}&significance=0.5'")
        assert ("significance=0.5" in request.value.url) == expected
