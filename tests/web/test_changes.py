"""Every screen follows the disk and keeps the user's position, in a real browser."""

import os
import random
import shutil
import threading

import pytest
from playwright.sync_api import expect
from support import make_photo, write_photos
from synchronization import wait_until

# Scrolls through the whole list, and returns the screen's text and each item's id and thumbnail.
READ_SCREEN = """async () => {
    const main = document.querySelector("main"), items = new Map(), startY = scrollY;
    const pause = () => new Promise((resolve) => setTimeout(resolve, 10));
    const scroll = (y) => (scrollTo(0, y), dispatchEvent(new Event("scroll")));
    if (!main?.querySelector("h1") || main.querySelector("[aria-busy=true]")) return null;
    do scroll(0), await pause(); while (main.querySelector("[data-has-previous]"));
    for (let y = -1; y < scrollY || main.querySelector(".grid-frame .loading"); await pause()) {
        for (const tile of main.querySelectorAll(".tile, .card")) {
            const key = tile.ariaPosInSet ?? [tile.closest(".method")?.ariaLabel, tile.dataset.id, tile.href];
            const sources = [...tile.querySelectorAll("img")].map(({ src }) => src.replace(/token.*/, ""));
            items.set(`${key}`, [tile.dataset.id, tile.textContent, ...sources].join());
        }
        scroll((y = scrollY) + innerHeight);
    }
    const parts = ".heading, .results-bar, .examples, .notice, .statistics, .method-head, .months .year";
    const texts = [...main.querySelectorAll(parts)].map((element) => element.textContent);
    scroll(startY);
    return main.querySelector(".loading") ? null : { texts, items: [...items].sort() };
}"""
FIND_FIRST_VISIBLE = """(selector) => [...document.querySelectorAll(selector)]
    .map((element) => [element.dataset.item, element.getBoundingClientRect()])
    .filter(([, { top, height }]) => top + height / 2 > 80)
    .map(([item, { top }]) => [item, top])[0]"""


def scroll_by(page, distance):
    page.evaluate("(distance) => (scrollBy(0, distance), dispatchEvent(new Event('scroll')))", distance)


def assert_converges(page, fresh_page):
    """Wait until `page` shows what a fresh load of its address does."""
    fresh_page.goto("about:blank")
    fresh_page.goto(page.url)
    screens = []

    def read_screens():
        screens[:] = page.evaluate(READ_SCREEN), fresh_page.evaluate(READ_SCREEN)
        return screens[0] and screens[0] == screens[1]

    try:
        wait_until(read_screens, 60)
    except AssertionError:
        assert screens[0] == screens[1], page.url
        raise


def change_files(rng, directory, write_crops, number):
    path = rng.choice(sorted(directory.rglob("*.png")))
    match rng.choice(["add", "rename", "move", "delete", "copy", "overwrite"]):
        case "add":
            write_crops(path.parent, [number])
        case "rename":
            path.rename(path.with_name(f"renamed {number}.png"))
        case "move":
            (directory / f"new {number}").mkdir()
            path.rename(directory / f"new {number}" / path.name)
        case "delete":
            path.unlink()
        case "copy":
            shutil.copy(path, path.with_name(f"copy {number}.png"))
        case "overwrite":
            make_photo(number, (40, 60)).save(path)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_every_screen_ends_equal_to_a_fresh_load(tmp_path, serve, open_page, write_crops, seed):
    rng, directory = random.Random(seed), tmp_path.resolve() / "Pictures"
    write_crops(directory, range(0, 90, 2))
    write_crops(directory / "more", range(1, 40, 2))
    served, numbers = serve(directory), iter(range(100, 900))
    options = {"viewport": {"width": 960, "height": 600}, "expected_statuses": [404, 410]}
    page, fresh_page = open_page(served, **options), open_page(served, **options)
    expect(page.locator(".tile").first).to_be_visible()
    screens = ["photos", "photos?month=2020-02", "folders", "looks", "looks?look={look}", "status"]
    screens += ["search?like={id}", "compare?like={id}"]
    actions = [
        lambda: scroll_by(page, rng.randint(-600, 1200)),
        lambda: page.set_viewport_size({"width": rng.randint(920, 1100), "height": 600}),
        lambda: (page.evaluate("location.hash = '/api'"), page.go_back()),
    ]
    for screen in rng.sample(screens, len(screens)):
        id, look = rng.choice(served.get_json("images")["images"])["id"], served.get_json("looks")[0]["key"]
        page.evaluate("(screen) => (location.hash = screen)", "/" + screen.format(id=id, look=look))
        for _ in range(2):
            for _ in range(3):
                change_files(rng, directory, write_crops, next(numbers))
            served.state.submit_update()
            for action in rng.choices(actions, [3, 1, 1], k=2):
                action()
        served.wait_for_jobs()
        assert_converges(page, fresh_page)
    listed = [image["path"] for image in served.get_json("images", n=1000)["images"]]
    assert sorted(listed) == sorted(map(str, directory.rglob("*.png")))


@pytest.mark.parametrize("screen", ["photos", "photos?month=2020-03", "folders", "search?like=1"])
def test_the_position_survives_changes_resizing_back_and_reload(
    tmp_path, serve, open_page, write_crops, screen
):
    paths = write_crops(directory := tmp_path.resolve() / "Pictures", range(300))
    served = serve(directory)
    page = open_page(served, screen, [404, 410], viewport={"width": 1000, "height": 600})
    expect(page.locator(".tile").first).to_be_attached()
    scroll_by(page, 900)
    item, top = page.evaluate(FIND_FIRST_VISIBLE, ".tile")
    tile = page.locator(f".tile[data-item='{item}']")
    neighbor = page.locator(f".tile[data-item='{item}'] + .tile + .tile")
    neighbor = page.locator(f".tile[data-item='{neighbor.get_attribute('data-item')}']")

    def assert_in_place():
        script = (
            "([item, top]) => Math.abs(document.querySelector(item)?.getBoundingClientRect().top - top) < 2"
        )
        page.wait_for_function(script, arg=[f".tile[data-item='{item}']", top])

    kept_names = {"0.png", tile.locator("a").get_attribute("title")}
    for path in {*paths[1:300:7], directory / neighbor.locator("a").get_attribute("title")}:
        if path.name not in kept_names:
            path.unlink()
    write_crops(directory, range(300, 310))
    served.update()
    expect(neighbor).to_have_count(0)
    assert_in_place()
    page.set_viewport_size({"width": 1200, "height": 600})
    page.wait_for_function("() => document.querySelector('.grid').clientWidth > 700")
    assert_in_place()
    page.get_by_role("link", name="API", exact=True).click()
    write_crops(directory, range(310, 320))
    served.update()
    page.go_back()
    assert_in_place()

    next_name = page.locator(f".tile[data-item='{item}'] + .tile > a").get_attribute("title")
    tile.locator("a").evaluate("(link) => link.focus({ preventScroll: true })")
    page.keyboard.press("Space")
    expect(page.get_by_role("button", name="Next")).to_be_visible()
    page.reload()
    expect(page.get_by_role("button", name="Previous")).to_be_visible()
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("dialog").get_by_role("heading")).to_have_text(next_name)
    page.keyboard.press("Escape")
    expect(tile).to_be_in_viewport()


def test_a_list_of_directories_keeps_its_pages_and_its_position(tmp_path, serve, open_page, write_crops):
    directory = tmp_path.resolve() / "Pictures"
    for number in range(70):
        write_crops(directory / f"Holidays with the whole family by the sea {number}", [number])
    served = serve(directory)
    page = open_page(served, "folders")
    page.get_by_role("button", name="More folders").dblclick()
    expect(page.locator(".card")).to_have_count(70)
    expected = page.evaluate(FIND_FIRST_VISIBLE, ".cards > li")
    for number in range(70, 80):
        write_crops(directory / f"Added {number}", [number])
    served.update()
    expect(page.locator(".card")).to_have_count(80)
    card = page.locator(".cards > li", has=page.get_by_title(expected[0].rstrip(os.sep), exact=True))
    assert card.bounding_box()["y"] == pytest.approx(expected[1], abs=2)
    assert card.locator("b").evaluate("(name) => name.scrollWidth <= name.clientWidth")
    page.reload()
    expect(card).to_be_in_viewport()


def test_a_search_is_labelled_partial_and_fills_in(tmp_path, serve, open_page, write_crops):
    write_crops(directory := tmp_path.resolve() / "Pictures", range(30))
    served, resume = serve(directory), threading.Event()
    served.index.add(directory, "msf")
    write_crops(directory, range(30, 40))
    served.index.add(directory, "markov")
    write_crops(directory, range(40, 50))
    served.state.jobs.submit(
        "update", lambda report: resume.wait(120) and served.state.update_index([], report)
    )
    page = open_page(served, "compare?like=1", viewport={"width": 1280, "height": 2400})
    expect(page.locator(".results-bar .partial")).to_have_text("Partial: indexing is running")
    expect(page.get_by_role("region", name="msf")).to_contain_text("msf has described 75% of the images")
    page.get_by_role("link", name="Results", exact=True).click()
    expect(page.locator(".grid .tile")).to_have_count(39)
    expect(page.locator(".partial")).to_be_visible()
    resume.set()
    expect(page.locator(".grid .tile")).to_have_count(49)
    expect(page.locator(".partial")).to_have_count(0)
    served.api.post("index", json={"methods": ["frar"]})
    expect(page.get_by_label("Method").get_by_role("option", name="frar")).to_be_attached()


def test_a_search_outlasts_its_renamed_and_deleted_examples(tmp_path, serve, open_page):
    first, second, *_ = write_photos(directory := tmp_path.resolve() / "Pictures", range(5))
    served = serve(directory)
    page = open_page(
        served, f"search?like={served.get_id('0.jpg')}&like={served.get_id('1.jpg')}", [404, 410]
    )
    expect(page.locator(".tile")).to_have_count(3)
    renamed = first.rename(directory / "renamed.jpg")
    served.update()
    expect(page.locator(".example-bar")).to_have_text("renamed.jpg")
    renamed.unlink()
    served.update()
    expect(page.locator(".query .warning")).to_contain_text("An example is left out")
    expect(page.locator(".tile")).to_have_count(3)
    second.unlink()
    served.update()
    expect(page.get_by_role("heading", name="The example is gone")).to_be_visible()
