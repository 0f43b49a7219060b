"""The user's input reaches what it was meant for, and errors name their true cause, in a real browser."""

import re
import sys

import pytest
from playwright.sync_api import expect
from support import make_photo


def test_a_double_click_on_a_result_searches_once(album, open_page):
    page = open_page(album, f"search?like={album.get_id('trips2/30.jpg')}")
    link = page.locator(".tile > a").first
    name, box = link.get_attribute("title"), link.bounding_box()
    # Both clicks get one time stamp, so that a busy machine cannot turn them into two single clicks.
    page.evaluate("Object.defineProperty(MouseEvent.prototype, 'timeStamp', { get: () => 0 })")
    for _ in range(2):
        page.mouse.click(box["x"] + 30, box["y"] + 60)
        expect(link).not_to_have_attribute("title", name)
    assert page.url.endswith(
        f"like={next(i['id'] for i in album.get_json('images')['images'] if i['name'] == name)}"
    )


def test_enter_does_not_follow_the_side_link_again(album, open_page):
    page = open_page(album)
    page.get_by_role("link", name="Duplicates").click()
    expect(page.get_by_role("main")).to_be_focused()


def test_a_date_can_be_retyped_and_its_year_shortened(album, open_page):
    like = album.get_id("trips2/30.jpg")
    page = open_page(album, f"search?like={like}&after=2019-03-08", locale="en-US")
    field = page.get_by_label("Taken from")
    expect(field).to_have_value("2019-03-08")
    field.focus()
    page.keyboard.type("06152020", delay=30)
    expect(page).to_have_url(re.compile("after=2020-06-15$"))
    expect(page.locator(".tile")).to_have_count(10)
    page.go_back()
    expect(field).to_have_value("2019-03-08")
    page.get_by_label("Taken before").focus()
    page.keyboard.type("031020")
    expect(page.get_by_text("four-digit year")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("before=2020-03-10$"))
    expect(page.get_by_text("four-digit year")).to_have_count(0)


def test_the_examples_large_view_has_no_similarity_from_an_earlier_search(album, open_page):
    page = open_page(album, f"search?like={album.get_id('trips2/30.jpg')}")
    page.locator(".tile > a").first.press("Space")
    expect(page.get_by_role("dialog")).to_contain_text("Similarity")
    name = page.get_by_role("dialog").get_by_role("heading").text_content()
    page.keyboard.press("Enter")
    expect(page.locator(".example-bar")).to_have_text(name)
    page.get_by_role("button", name="Large view of the example").click()
    expect(page.get_by_role("dialog")).to_contain_text("Pixels")
    expect(page.get_by_role("dialog")).not_to_contain_text("Similarity")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no tab in a name")
def test_the_copied_path_is_not_escaped(tmp_path, serve, open_page):
    (directory := tmp_path.resolve() / "Pictures").mkdir()
    make_photo(0).save(path := directory / "a\tb\u202e.jpg")
    page = open_page(serve(directory), "photos?view=1")
    expect(page.locator(".path")).to_contain_text(r"a\tb\u202e.jpg")
    page.get_by_role("button", name="Copy path").click()
    expect(page.locator(".toast")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == str(path)


def test_a_dropped_directory_is_called_one(album, open_page):
    page = open_page(album)
    expect(page.locator(".tile").first).to_be_visible()
    session, data = page.context.new_cdp_session(page), {"items": [], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": 400, "y": 300, "data": data | {"files": [str(album.directory)]}}
        session.send("Input.dispatchDragEvent", event)
    expect(page.locator(".toast")).to_contain_text("That is a folder")


@pytest.mark.parametrize("url", ["**/api/**", "**/api/images/**"], ids=["polls fail", "polls succeed"])
def test_a_lost_connection_is_named_and_the_page_recovers(album, open_page, url):
    page = open_page(album, expected_statuses=["ERR_"])
    expect(page.locator(".tile img").first).to_be_visible()
    page.route(url, lambda route: route.abort())
    page.locator(".tile > a").first.press("Space")
    expect(page.locator(".unavailable")).to_contain_text("The server does not answer")
    page.unroute(url)
    expect(page.get_by_role("dialog").get_by_role("img", name="29.jpg")).to_be_visible()
    expect(page.locator(".banner")).to_be_hidden()


def test_a_failed_row_can_be_retried(album, open_page):
    page = open_page(album, expected_statuses=[500])
    expect(page.locator(".tile").first).to_be_visible()
    page.route(
        "**/api/search?*method=frar*", lambda route: route.fulfill(status=500, json={"detail": "no memory"})
    )
    page.evaluate("(id) => (location.hash = `/compare?like=${id}`)", album.get_id("trips2/30.jpg"))
    row = page.get_by_role("region", name="frar")
    expect(row).to_contain_text("No memory")
    page.unroute_all()
    row.get_by_role("button", name="Try again").click()
    expect(row.locator(".tile")).to_have_count(20)


def test_a_search_by_words_offers_only_methods_that_take_them(album, open_page):
    page = open_page(album)
    expect(page.locator(".tile").first).to_be_visible()
    methods = [each | {"indexed": True} for each in album.get_json("methods")]
    page.route("**/api/methods*", lambda route: route.fulfill(json=methods))
    page.route("**/api/search*", lambda route: route.fulfill(json={"images": [], "next": None}))
    page.evaluate("location.hash = '/search?text=bus&method=text'")
    expect(page.get_by_label("Method").get_by_role("option")).to_have_text(["Automatic", "text"])
