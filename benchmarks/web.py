"""The page and the API at 100,000 images: HTTP overhead, painting, scrolling, and concurrent clients.

Every request goes to a server that this script starts on loopback. `web_features.py` times each feature.

python benchmarks/web.py [http] [page] [load]
"""

import http.client
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
from common import (
    COMMAND,
    WORK,
    clear_work_path,
    create_work_directory,
    measure_seconds,
    print_table,
    run_process,
)
from inputs import get_crops
from playwright.sync_api import sync_playwright

import lookalike

IMAGE_COUNT = 100_000
CLIENT_COUNT, LOAD_SECONDS = 16, 60
TOKEN = "benchmark"

# Resolves once every image in the window is decoded and a frame with them has been drawn.
WAIT_FOR_PAINT = """async () => {
    const waitForFrame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    const listVisibleImages = () => [...document.querySelectorAll(".tile img")]
        .filter((image) => image.getBoundingClientRect().top < innerHeight);
    while (document.querySelector("[aria-busy=true]") || !listVisibleImages().length) await waitForFrame();
    await Promise.all(listVisibleImages().map((image) => image.decode()));
    await waitForFrame();
    return performance.now();
}"""
TIME_CLICK = f"""async (tile_index) => {{
    const start = performance.now();
    document.querySelectorAll(".tile > a")[tile_index].click();
    while (!document.querySelector(".results")) await new Promise((resolve) => setTimeout(resolve));
    return await ({WAIT_FOR_PAINT})() - start;
}}"""
LIST_VISIBLE_TILES = """() => [...document.querySelectorAll(".tile img")]
    .map((image) => ({ source: image.src, ...image.getBoundingClientRect().toJSON() }))
    .filter((box) => box.top < innerHeight)"""


@contextmanager
def start_process(*arguments):
    process = psutil.Popen(
        list(map(str, arguments)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    try:
        yield process, process.stdout.readline()
    finally:
        process.terminate()
        process.wait()


class Client:
    def __init__(self, url):
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)

    def request(self, path, body=None, method=None):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        if isinstance(body, dict):
            body, headers["Content-Type"] = json.dumps(body), "application/json"
        self._connection.request(method or ("POST" if body else "GET"), path, body, headers)
        response = self._connection.getresponse()
        data = response.read()
        if response.status >= 300:
            raise http.client.HTTPException(data)
        return data

    def get_job(self):
        return json.loads(self.request("/api/progress"))["job"]

    def wait_until_idle(self):
        while self.get_job()["state"] == "running":
            time.sleep(0.05)


def start_server(index_path, *directories, command=COMMAND):
    return start_process(
        *command, "serve", *directories, "--index", index_path, "--port", 0, "--token", TOKEN, "--no-browser"
    )


@contextmanager
def open_browser_page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 1440, "height": 900})


def measure_http_overhead(index_path, client):
    with lookalike.Index(index_path) as index:
        entries = [*filter(None, map(index.get_entry, random.Random(0).sample(range(1, IMAGE_COUNT), 150)))]

        def time_search(entry, is_upload):
            """Return the seconds of one search in the library and over HTTP."""
            body = entry.path.read_bytes() if is_upload else None
            path = "/api/search" if is_upload else f"/api/search?like={entry.id}"
            library_seconds = measure_seconds(lambda: index.search(body or entry))
            return library_seconds, measure_seconds(lambda: json.loads(client.request(path, body)))

        for label, is_upload in ("an indexed image", False), ("an upload", True):
            pairs = [time_search(entry, is_upload) for entry in entries]
            library_ms, http_ms = (
                1000 * statistics.median(durations) for durations in zip(*pairs, strict=True)
            )
            baseline = f"the library: {library_ms:.1f} ms"
            yield (
                f"Search over HTTP for {label}",
                f"{http_ms:.1f} ms",
                baseline,
                f"{http_ms / library_ms:.2f}",
            )


def write_static_page(directory, name, tiles, client):
    html = "<!doctype html><body class=tile>"
    for tile_index, box in enumerate(tiles):
        (directory / f"{name}-{tile_index}.jpg").write_bytes(
            client.request(urlsplit(box["source"])._replace(scheme="", netloc="").geturl())
        )
        os.utime(directory / f"{name}-{tile_index}.jpg", (1e9, 1e9))  # browsers do not revalidate old files
        style = ";".join(f"{side}:{box[side]}px" for side in ("left", "top", "width", "height"))
        html += f'<img src="{name}-{tile_index}.jpg" style="position:absolute;{style}">'
    (directory / f"{name}.html").write_text(html)


def measure_painting(page, url, client):
    """Each query is clicked once to fill the caches. A reload then makes the page forget its results."""
    directory = create_work_directory("web-static")
    devtools = page.context.new_cdp_session(page)
    times = {"the server's": [], "the browser's": []}
    server_options = "--bind", "127.0.0.1", "--protocol", "HTTP/1.1", "--directory", directory

    def time_click(tile_index, clear_cache):
        page.goto(url)
        page.evaluate(WAIT_FOR_PAINT)
        page.wait_for_selector(".months", state="attached")
        page.wait_for_timeout(200)  # for the thumbnails below the window
        if clear_cache:
            devtools.send("Network.clearBrowserCache")
        return page.evaluate(TIME_CLICK, tile_index)

    with start_process(sys.executable, "-u", "-m", "http.server", 0, *server_options) as (_, banner):
        origin = f"http://127.0.0.1:{banner.split()[5]}"
        for tile_index in range(7):
            time_click(tile_index, clear_cache=False)
            write_static_page(directory, tile_index, page.evaluate(LIST_VISIBLE_TILES), client)
            page_times = time_click(tile_index, clear_cache=True), time_click(tile_index, clear_cache=False)
            for pairs, page_ms in zip(times.values(), page_times, strict=True):
                page.goto(origin)  # so that the timed visit starts no process
                page.goto(f"{origin}/{tile_index}.html", wait_until="commit")
                page.wait_for_load_state("domcontentloaded")
                pairs.append((page_ms, page.evaluate(WAIT_FOR_PAINT)))
    for cache_owner, pairs in times.items():
        page_ms, static_ms = (statistics.median(durations) for durations in zip(*pairs, strict=True))
        label = f"Click to a painted screen, thumbnails in {cache_owner} cache"
        yield label, f"{page_ms:.0f} ms", f"a static page: {static_ms:.0f} ms", f"{page_ms / static_ms:.2f}"


def measure_scrolling(page, url):
    page.goto(f"{url}#/search?like=1")
    page.evaluate(WAIT_FOR_PAINT)
    position, element_counts = 0, {}
    while position < 10_000:
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        page.wait_for_timeout(30)
        position = int(page.evaluate("document.querySelector('.tile:last-child').ariaPosInSet"))
        element_counts[position] = page.evaluate("document.querySelectorAll('*').length")
    early_count = max(count for position, count in element_counts.items() if position <= 1000)
    max_count = max(element_counts.values())
    label = "Most elements in the page, through 10,000 results"
    yield label, f"{max_count:,}", f"through 1,000: {early_count:,}", f"{max_count / early_count:.2f}"


def measure_load(index_path):
    """Indexing adds other images to a copy of the index, so the array that is searched grows meanwhile."""
    index_copy = shutil.copytree(
        index_path, clear_work_path("web-load"), ignore=shutil.ignore_patterns("thumbnails")
    )
    directories = get_crops(IMAGE_COUNT), get_crops(60_000, (128, 96))
    with start_server(index_copy, *directories) as (server, url):
        monitor = Client(url)
        while (job := monitor.get_job())["stage"] != "Describing" and job["state"] == "running":
            time.sleep(0.1)
        deadline = time.monotonic() + LOAD_SECONDS

        def run_client(seed):
            client, rng, success_count, error_count = Client(url), random.Random(seed), 0, 0
            while time.monotonic() < deadline:
                try:
                    response = json.loads(client.request(f"/api/search?like={rng.randint(1, IMAGE_COUNT)}"))
                    success_count += len(response["images"]) == 20
                except OSError, http.client.HTTPException:
                    client, error_count = Client(url), error_count + 1
            return success_count, error_count

        memory, indexing = [], []
        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            counts = pool.map(run_client, range(CLIENT_COUNT))
            while time.monotonic() < deadline:
                memory.append(server.memory_info().rss / 1e6)
                indexing.append(monitor.get_job()["state"] == "running")
                time.sleep(1)
        success_count, error_count = map(sum, zip(*counts, strict=True))
    shutil.rmtree(index_copy)
    label = f"{CLIENT_COUNT} clients for {LOAD_SECONDS} s, indexing for {statistics.mean(indexing):.0%} of it"
    yield label, f"{error_count} errors", f"{success_count:,} searches", ""
    quarter = len(memory) // 4
    early_mb = statistics.median(memory[quarter : 2 * quarter])
    late_mb = statistics.median(memory[-quarter:])
    label = "The server's memory in the last quarter of that"
    yield label, f"{late_mb:.0f} MB", f"in the second: {early_mb:.0f} MB", f"{late_mb / early_mb:.2f}"


def measure_sections(sections):
    index_path = WORK / f"index-{IMAGE_COUNT}"
    run_process(*COMMAND, "index", get_crops(IMAGE_COUNT), "--index", index_path)
    with start_server(index_path) as (_, url):
        client = Client(url := url.strip())
        client.wait_until_idle()
        if "http" in sections:
            yield from measure_http_overhead(index_path, client)
        if "page" in sections:
            with open_browser_page() as page:
                yield from measure_painting(page, url, client)
                yield from measure_scrolling(page, url)
    if "load" in sections:
        yield from measure_load(index_path)


if __name__ == "__main__":
    print_table(measure_sections(sys.argv[1:] or ["http", "page", "load"]))
