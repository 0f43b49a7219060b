"""The main flows in Firefox, which Playwright cannot drive in a stock build."""

import shutil

import pytest
from support import make_photo, require, write_photos


class Firefox:
    def __init__(self, driver):
        self.driver = driver

    def wait_until(self, script, *arguments):
        """Return the first truthy result of the JavaScript expression `script`."""
        from selenium.webdriver.support.wait import WebDriverWait

        wait = WebDriverWait(self.driver, 60, 0.05)
        return wait.until(lambda driver: driver.execute_script(f"return {script}", *arguments), script)

    def find_element(self, selector, text=""):
        script = (
            "[...document.querySelectorAll(arguments[0])].find((e) => e.textContent.includes(arguments[1]))"
        )
        return self.wait_until(script, selector, text)

    def press_keys(self, *keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).send_keys(*keys).perform()


@pytest.fixture(scope="module")
def firefox():
    browser_path, driver_path = (
        shutil.which("firefox-esr") or shutil.which("firefox"),
        shutil.which("geckodriver"),
    )
    require(browser_path and driver_path, "needs firefox and geckodriver on the PATH")
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = browser_path
    options.add_argument("--headless")
    options.set_preference("media.autoplay.default", 0)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver_path)) as driver:
        driver.set_window_size(1200, 800)
        yield Firefox(driver)


def test_searching_and_the_large_view(firefox, album, tmp_path):
    from selenium.webdriver import Keys

    firefox.driver.get(album.server.link)
    firefox.find_element(".tile > a[title='29.jpg']").click()
    firefox.find_element(".example-bar", "29.jpg")
    hits = album.get_json("search", like=album.get_id("trips/2021/29.jpg"), n=2)["images"]
    firefox.find_element(f".tile[aria-posinset='1'] > a[title='{hits[0]['name']}']").send_keys(Keys.SPACE)
    firefox.find_element(".viewer h2", hits[0]["name"])
    firefox.press_keys(Keys.ARROW_RIGHT)
    firefox.find_element(".viewer h2", hits[1]["name"])
    firefox.wait_until("document.querySelector('.layer > img[alt]:not([alt=\"\"])').naturalWidth")
    firefox.press_keys(Keys.ESCAPE)
    firefox.wait_until("document.activeElement.title === arguments[0]", hits[1]["name"])
    firefox.press_keys("-")
    firefox.find_element(".marks.unlike .mark")
    firefox.find_element("input[type=date]").send_keys("2020-06-15")
    firefox.wait_until("location.hash.includes('after=2020-06-15')")
    firefox.find_element("button", "Clear filters").click()
    make_photo(7).save(path := tmp_path / "mine.jpg")
    firefox.find_element("input[type=file]").send_keys(str(path))
    firefox.find_element(".tile[aria-posinset='1'] > a[title='7.jpg']")
    for screen, selector in {"folders": ".card", "looks": ".wide .card", "status": ".statistics"}.items():
        firefox.find_element(f"[data-screen-link={screen}]").click()
        firefox.find_element(selector)


def test_changes_keep_the_position(firefox, tmp_path, serve, write_crops):
    write_crops(directory := tmp_path.resolve() / "Pictures", range(60))
    served = serve(directory)
    firefox.driver.get(served.server.link)
    firefox.find_element(".tile")
    firefox.driver.execute_script("scrollTo(0, 700)")
    get_top = "Math.round(document.querySelector('[title=\"35.png\"]')?.getBoundingClientRect().top / 4)"
    top = firefox.wait_until(get_top)
    write_crops(directory, range(60, 70))
    served.update()
    firefox.find_element(".heading", "70 images")
    firefox.wait_until(f"Math.abs({get_top} - {top}) <= 1")
    firefox.driver.refresh()
    firefox.wait_until(f"Math.abs({get_top} - {top}) <= 1")


def test_removing_a_copy_and_undoing_it(firefox, tmp_path, serve):
    from selenium.webdriver import Keys

    path, _ = write_photos(directory := tmp_path.resolve() / "Pictures", [1, 2])
    copy_path = shutil.copy2(path, directory / "1 copy.jpg")
    served = serve(directory)
    firefox.driver.get(served.server.link)
    firefox.find_element("[data-screen-link=duplicates]").click()
    firefox.find_element("button", "Look for copies").click()
    firefox.find_element("button[aria-disabled=false]", "Remove 1 file").send_keys(Keys.ENTER)
    undo_button = firefox.find_element(".toast button", "Undo")
    assert not copy_path.exists()
    undo_button.click()
    firefox.find_element(".toast", "Put back")
    assert copy_path.exists()


def test_a_video_plays_from_the_matching_time(firefox, media_album):
    like, video = media_album.get_id("1.jpg"), media_album.get_id("Videos/playable.webm")
    firefox.driver.get(f"{media_album.server.link}#/search?like={like}&view={video}")
    assert (
        firefox.wait_until('document.querySelector(\'video[src*="#t=2"], video[src*="#t=3"]\')?.currentTime')
        >= 2
    )
