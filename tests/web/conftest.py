"""Real servers on loopback, each in a thread, and a real browser."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from PIL import Image
from support import make_photo, require, write_photos

from lookalike import Index
from lookalike.web.server import Server
from lookalike.web.state import ServerState
from lookalike.workers.process_pool import ProcessPool
from lookalike.workers.request_scheduler import RequestScheduler

TIMEOUT_MILLISECONDS = 60_000


@dataclass
class RunningServer:
    index: Index
    state: ServerState
    server: Server
    api: httpx.Client
    directory: Path

    def get_id(self, name):
        return self.index.get_entry(self.directory / name).id

    def get_json(self, path, **parameters):
        return self.api.get(path, params=parameters).raise_for_status().json()

    def wait_for_jobs(self):
        assert self.state.jobs.wait_until_empty(120)
        assert self.state.jobs.current.error is None

    def update(self):
        """Look for changes, as the watcher makes the server do."""
        self.state.submit_update()
        self.wait_for_jobs()


class SharedScheduler(RequestScheduler):
    """Its processes outlive each server, since starting them takes longer than most tests."""

    def close(self):
        pass


@pytest.fixture(scope="session")
def decoders():
    yield (scheduler := SharedScheduler(ProcessPool()))
    RequestScheduler.close(scheduler)


class ThreadedIndex(Index):
    """It reads on a thread, for the same reason. The command's tests use real workers."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        scheduler_factory = self.indexer.create_scheduler
        self.indexer.create_scheduler = lambda *_: scheduler_factory(1, ThreadPoolExecutor(1))


@contextmanager
def run_server(index, directory, decoders, served_directories=None, media=None):
    directories = [directory] if served_directories is None else served_directories
    state = ServerState(index, directories, "test-token", media)
    state.collection.decoders = decoders
    server = Server(state, 0)
    server.config.load()  # An error here would otherwise end the thread, and leave each request waiting.
    thread = threading.Thread(target=server.serve_forever)
    thread.start()
    headers = {"authorization": "Bearer test-token"}
    try:
        with httpx.Client(
            base_url=f"{server.origin}/api", headers=headers, timeout=120, trust_env=False
        ) as api:
            yield RunningServer(index, state, server, api, directory)
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture
def serve(tmp_path, decoders):
    """Index a directory and serve it, for a test that changes files."""
    with ExitStack() as stack:

        def start_server(directory, add=True, **options):
            index = stack.enter_context(ThreadedIndex(tmp_path / "index"))
            if add:
                index.add(directory)
            return stack.enter_context(run_server(index, directory, decoders, **options))

        yield start_server


@pytest.fixture(scope="session")
def album(tmp_path_factory, decoders):
    """46 images, served, and two in the same index that are not. No test changes it."""
    root = tmp_path_factory.mktemp("album").resolve()
    directory = root / "Pictures"
    for seed in range(30):  # ten each from March 2019, 2020 and 2021
        exif = Image.Exif()
        exif[0x8769] = {0x9003: f"{2019 + seed // 10}:03:{1 + seed % 10:02} 12:00:00"}
        path = directory / "trips" / str(2019 + seed // 10) / f"{seed}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        make_photo(seed).save(path, exif=exif)
    undated = write_photos(directory / "trips2", range(30, 43))
    undated += [
        directory / "<b onmouseover=alert(1)>&amp; 100%.jpg",
        directory / "part of 5.png",
        directory / "turned.jpg",
    ]
    make_photo(43).save(undated[-3])
    collage = make_photo(44, (480, 160))
    collage.paste(make_photo(5), (240, 0))
    collage.save(undated[-2])
    exif = Image.Exif()
    exif[0x0112] = 6
    make_photo(45).save(undated[-1], exif=exif)
    for path in undated:
        os.utime(path, (1_276_600_000, 1_276_600_000))  # 15 June 2010
    (directory / "notes.jpg").write_text("not a picture")
    write_photos(root / "Private", [100, 101])
    with ThreadedIndex(root / "index") as index:
        index.add([directory, root / "Private"], ["markov", "frar"])
        with run_server(index, directory, decoders) as served:
            yield served


@pytest.fixture
def copies(tmp_path, serve):
    """Three groups: three identical files, a photo and a smaller one, and a photo and a crop of it."""
    directory = tmp_path.resolve() / "Pictures"
    first, second, third = write_photos(directory, [1, 2, 3], (640, 480))
    for name in ("1 copy.jpg", "1 copy 2.jpg"):
        shutil.copy2(first, directory / name)
    Image.open(second).resize((480, 360), Image.Resampling.LANCZOS).save(
        directory / "2 small.jpg", quality=80
    )
    Image.open(third).crop((60, 40, 600, 440)).save(directory / "3 crop.jpg", quality=85)
    return serve(directory)


@pytest.fixture
def write_crops():
    """A function that saves a small, distinct image for each number. Its date is that many days into 2020."""
    source = make_photo(0, (1000, 700))

    def write_files(directory, numbers):
        directory.mkdir(parents=True, exist_ok=True)
        paths = [directory / f"{number}.png" for number in numbers]
        for number, path in zip(numbers, paths, strict=True):
            x, y = number % 900, number * 7 % 650
            source.crop((x, y, x + 40 + number % 3 * 8, y + 32)).save(path)
            os.utime(path, (timestamp := 1_577_880_000 + 86_400 * number, timestamp))
        return paths

    return write_files


@pytest.fixture(scope="session")
def media_album(tmp_path_factory, decoders):
    """Four photos, a collage with the first, and two videos that show two of the others for 2 s each."""
    import av

    root = tmp_path_factory.mktemp("media").resolve()
    write_photos(directory := root / "Pictures", range(4), (320, 240))
    collage = Image.new("RGB", (800, 400), "gray")
    collage.paste(make_photo(0, (320, 240)), (400, 100))
    collage.save(directory / "collage.png")
    (directory / "Videos").mkdir()
    for name, codec, seeds in ("playable.webm", "libvpx", (10, 1)), ("old.avi", "mpeg4", (11, 2)):
        with av.open(directory / "Videos" / name, "w") as container:
            stream = container.add_stream(codec, 5, {"g": "5"}, width=320, height=240, bit_rate=10**6)
            for seed in seeds:
                for _ in range(10):
                    container.mux(stream.encode(av.VideoFrame.from_image(make_photo(seed, (320, 240)))))
            container.mux(stream.encode())
    with ThreadedIndex(root / "index") as index:
        index.add(directory)
        with run_server(index, directory, decoders) as served:
            yield served


# Parts of Chromium's own window, which take a third of each visit, and its calls to the network.
DISABLED_FEATURES = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,WebUIReloadButton,"
    "PreloadTopChromeWebUI,SpareRendererForSitePerProcess,PaintHolding,DestroyProfileOnBrowserClose,"
    "AimEnabled,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch,Translate"
)


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright keeps an event loop running in this thread."""
    from playwright.sync_api import expect, sync_playwright

    require(path := shutil.which("chromium"), "needs chromium on the PATH")
    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=[f"--disable-features={DISABLED_FEATURES}"]
        )


@pytest.fixture
def open_page(browser):
    """Open a server's link. The test fails on any console error, and on any request that goes elsewhere."""
    errors, contexts = [], []

    def open_screen(served, screen="", expected_statuses=(), link=None, **options):
        options = {"viewport": {"width": 1280, "height": 800}, "reduced_motion": "reduce"} | options
        contexts.append(browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(TIMEOUT_MILLISECONDS)

        def record_console_error(message):
            if message.type == "error" and not any(
                str(status) in message.text for status in expected_statuses
            ):
                errors.append(message.text)

        page.on("console", record_console_error)
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.on(
            "request", lambda r: r.url.startswith((served.server.origin, "file:")) or errors.append(r.url)
        )
        page.goto(f"{link or served.server.link}#/{screen}")
        return page

    yield open_screen
    errors_before_closing = list(errors)
    for context in contexts:
        with suppress(Exception):
            context.close()
    assert not errors_before_closing


@pytest.fixture(scope="session")
def assert_accessible():
    """Assert that axe-core finds nothing serious, and that the page does not scroll horizontally."""
    from axe_playwright_python.sync_playwright import Axe

    axe = Axe()

    def check_page(page):
        options = {"resultTypes": ["violations"], "preload": False}
        violations = axe.run(page, options=options).response["violations"]
        serious = [each for each in violations if each["impact"] in ("serious", "critical")]
        assert not [(each["id"], [node["html"] for node in each["nodes"]]) for each in serious]
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    return check_page
