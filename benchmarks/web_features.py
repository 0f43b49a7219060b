"""Every feature over HTTP and in the page, by the size of the collection, and by the format of an image.

python benchmarks/web_features.py [COUNT | formats | changes[=COUNT]]...

The default is 20 100000 1000000 formats changes. `changes` scrolls Photos among 100,000 images, and times
how long a change to a file takes to show there.

It uses a copy of the index that `scale.py` leaves, and skips a million images if there is none. The copy
gets synthetic capture times, and synthetic groups of copies beside a few real ones, which receive decisions.
Over HTTP a cell is a median, with the first call in parentheses where that is much slower. In the page it
is one visit after those calls, until all visible thumbnails have been generated and painted.
"""

import itertools
import json
import os
import random
import shutil
import sqlite3
import statistics
import sys
import time
from contextlib import closing
from urllib.parse import quote

from common import (
    COMMAND,
    DATA,
    WORK,
    clear_work_path,
    create_work_directory,
    format_milliseconds,
    measure_seconds,
    print_table,
    run_process,
)
from inputs import QUERY_PATH, convert_sample, encode_phone_heic, get_cached_directory, get_crops
from web import Client, open_browser_page, start_server

import lookalike
from lookalike.duplicates.groups import Group, Member
from lookalike.images.thumbnails import encode_jpeg_thumbnail

REAL_GROUP_COUNT = 8
MAX_PATTERN_COUNT = 100_000  # images; computing `pattern` for more takes too long
UNCACHED_SIZE = 513  # a thumbnail one pixel too large for the server's cache

# Resolves once `selector` is in the page, nothing is loading, and the visible images are painted.
WAIT_FOR_SELECTOR = """async (selector) => {
    const waitForFrame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    const isLoading = () => document.querySelector("[aria-busy=true], :not(.grid-frame > *) > .loading");
    do await waitForFrame(); while (isLoading() || !document.querySelector(selector));
    const visibleImages = [...document.images].filter((image) => {
        const { top, bottom } = image.getBoundingClientRect();
        return bottom > 0 && top < innerHeight;
    });
    await Promise.allSettled(visibleImages.map((image) => image.decode()));
    await waitForFrame();
}"""


# Scrolls by 100 pixels a frame, about two screens a second, and returns each frame's milliseconds.
SCROLL_FRAMES = """async (frameCount) => {
    const times = [];
    while (times.length <= frameCount) scrollBy(0, 100), times.push(await new Promise(requestAnimationFrame));
    return times.slice(1).map((time, index) => time - times[index]);
}"""


def measure_cell(function, repeat_count=7):
    first = measure_seconds(function)
    median = measure_seconds(function, repeat_count if first < 0.2 else 1)
    note = f" ({format_milliseconds(first)})" if first > 2 * median + 0.03 else ""
    return format_milliseconds(median) + note


def prepare_collection(count):
    """Return an index, its main directory, and a directory of real copies."""
    work_directory = create_work_directory("web-features")
    photos = sorted(DATA.glob("wang/*/*"))[::37]
    (copy_directory := work_directory / "copies").mkdir()
    for path, name in itertools.product(photos[:REAL_GROUP_COUNT], ("", " copy")):
        shutil.copy(path, copy_directory / f"{path.stem}{name}.jpg")
    if count < 1000:
        (photo_directory := work_directory / "photos" / "00" / "0000").mkdir(parents=True)
        for path in photos[REAL_GROUP_COUNT:][: count - 2 * REAL_GROUP_COUNT]:
            shutil.copy(path, photo_directory)
        photo_directory = work_directory / "photos"
    else:
        photo_directory = get_crops(count)
    if (WORK / f"scale-{count}").exists():
        shutil.copytree(WORK / f"scale-{count}", work_directory / "index")
    else:
        run_process(*COMMAND, "index", photo_directory, "--index", work_directory / "index")
    run_process(*COMMAND, "index", copy_directory, "--index", work_directory / "index")
    # `Index` cannot set capture times, and writing them into a million files would take too long.
    with closing(sqlite3.connect(work_directory / "index" / "catalogue.sqlite")) as db, db:
        db.execute("PRAGMA cache_size = -300000")
        timestamp = "900000000 + id / 50 * 7919 % 20011 * 42000 + id % 50"  # bursts of 50, over 26 years
        db.execute(f"UPDATE files SET capture_time = strftime('%Y-%m-%dT%H:%M:%S', {timestamp}, 'unixepoch')")
    return work_directory / "index", photo_directory.resolve(), copy_directory


def serve_with_synthetic_groups():
    """Run the command with a stub of the review's search for copies, which pairs a fifth of the images."""
    from lookalike.cleanup import review
    from lookalike.cli import main

    find_real_groups = review.find_groups

    def find_synthetic_groups(indexer, directories, against, keep, **options):
        (copy_directory,) = (directory for directory in directories if directory.name == "copies")
        groups = find_real_groups(indexer, [copy_directory], against, keep, **options)
        with lookalike.Index(sys.argv[sys.argv.index("--index") + 1]) as index:
            contents = range(1, index.status().images // 5)
            files = iter(list(index.files_of(contents, set(directories) - {copy_directory})))
        for kept, copy in zip(files, files, strict=False):
            members = [Member(kept, "keeper"), Member(copy, "edited", ("cropped",))]
            groups.append(Group("edited", members[0], members, "synthetic", copy.size))
        return groups

    review.find_groups = find_synthetic_groups
    main()


class Session:
    """An HTTP client and a browser page for one server."""

    def __init__(self, url, page):
        self.client, self.page = Client(url), page

    def get_json(self, path):
        return json.loads(self.client.request(f"/api/{path}"))

    def time_action(self, action, selector):
        return format_milliseconds(
            measure_seconds(lambda: (action(), self.page.evaluate(WAIT_FOR_SELECTOR, selector)))
        )

    def time_navigation(self, screen, selector=".tile"):
        """Start from an empty screen, so that `selector` cannot match the previous one."""
        self.page.evaluate("location.hash = '/search'")
        self.page.evaluate(WAIT_FOR_SELECTOR, ".notice")
        return self.time_action(
            lambda: self.page.evaluate("(to) => (location.hash = to)", f"/{screen}"), selector
        )

    def time_upload(self, path):
        self.time_navigation("search", ".notice")
        return self.time_action(lambda: self.page.set_input_files("[type=file]", path), ".tile")


def list_features(session, photo_directory):
    """Yield (label, path under /api, arguments of `Session.time_navigation` or None)."""
    months = session.get_json("months")
    middle, subdirectory = months[len(months) // 2]["month"], quote(str(min(photo_directory.glob("00/*"))))
    ids = [image["id"] for image in session.get_json(f"folders/images?folder={subdirectory}&n=4")["images"]]
    parent = quote(str(photo_directory / "00"))

    def build_search(name, query):
        return name, f"search?{query}&n=60", (f"search?{query}",)

    yield "Browse by date", "images?n=60", ("photos",)
    yield "The same, from a month long ago", f"images?n=60&month={middle}", (f"photos?month={middle}",)
    yield "Count the months", "months", None
    yield "List subdirectories", f"folders?n=60&folder={parent}", (f"folders?folder={parent}", ".card")
    yield (
        "Browse a directory",
        f"folders/images?n=60&folder={subdirectory}",
        (f"folders?folder={subdirectory}",),
    )
    yield "Sort by look", "looks", ("looks", ".card")
    yield "Browse a look", "looks/1?n=60", ("looks?look=1",)
    yield build_search("Search by an indexed image", f"like={ids[0]}")
    yield build_search("Search by a region", f"like={ids[1]}&region=10,10,60,60")
    yield build_search("Search with feedback", f"like={ids[0]}&like={ids[1]}&unlike={ids[2]}")
    yield build_search("Search in a directory", f"like={ids[2]}&folder={subdirectory}")
    yield build_search("Search by date", f"like={ids[3]}&after=1998-07")
    yield "Search for verified hits", f"search?like={ids[3]}&verified=true&n=60", None
    yield "Results from the 10,000th on", f"search?like={ids[0]}&n=60&offset=10000", None
    yield "Details and the large view", f"images/{ids[0]}", (f"search?view={ids[0]}", ".viewer img")
    yield "A cached thumbnail", f"images/{ids[0]}/thumbnail", None
    yield "Status", "status", ("status", ".statistics")


def measure_review(session):
    request, page = session.client.request, session.page
    request("/api/duplicates", method="POST")
    session.client.wait_until_idle()
    group_count = session.get_json("duplicates?n=1")["total"]
    listing = measure_cell(lambda: request(f"/api/duplicates?n=50&offset={group_count // 2}"))
    yield "Groups of copies (a count)", f"{group_count:,}", ""
    yield "List them", listing, session.time_navigation(f"duplicates?group={group_count - 1}", ".stage img")
    step = session.time_action(
        lambda: page.keyboard.press("ArrowDown"), ".groups li:last-child [aria-current]"
    )
    yield "Open the next group", measure_cell(lambda: request(f"/api/duplicates/{group_count}")), step
    decisions = [f"/api/duplicates/{id}/decision" for id in range(2, REAL_GROUP_COUNT)]
    remove = statistics.median(measure_seconds(lambda d=d: request(d, {"remove": [1]})) for d in decisions)
    undo = statistics.median(measure_seconds(lambda d=d: request(d, method="DELETE")) for d in decisions)
    session.time_navigation("duplicates?group=1", ".group[data-locked=false]")
    yield (
        "Remove a copy",
        format_milliseconds(remove),
        session.time_action(lambda: page.keyboard.press("Enter"), ".done"),
    )
    yield (
        "Undo that",
        format_milliseconds(undo),
        session.time_action(
            lambda: page.keyboard.press("u"), ".groups li:first-child [aria-current]:not(.done)"
        ),
    )


def measure_collection(count, page):
    index, photo_directory, copy_directory = prepare_collection(count)
    start = time.perf_counter()
    stub_command = [sys.executable, __file__]
    with start_server(index, photo_directory, copy_directory, command=stub_command) as (server, url):
        url, startup_seconds = url.strip(), time.perf_counter() - start
        page.goto(url)
        page.evaluate(WAIT_FOR_SELECTOR, ".tile")
        paint_seconds = time.perf_counter() - start
        yield (
            "Start: to the link, and to a painted screen",
            format_milliseconds(startup_seconds),
            format_milliseconds(paint_seconds),
        )
        (session := Session(url, page)).client.wait_until_idle()
        yield "Start: to the end of the update", format_milliseconds(time.perf_counter() - start), ""
        page.goto("about:blank")
        before = sum(server.cpu_times()[:2])
        time.sleep(4)
        yield "Idle, between listings (% of a core)", f"{(sum(server.cpu_times()[:2]) - before) * 25:.1f}", ""

        def add_file():
            """This also invalidates the server's caches."""
            total = session.get_json("images?n=1")["total"]
            (copy_directory / f"new {total}.jpg").write_bytes(
                encode_jpeg_thumbnail(QUERY_PATH, 100 + total % 100)
            )
            while session.get_json("images?n=1")["total"] == total:
                time.sleep(0.05)

        features = list(list_features(session, photo_directory))
        yield "A new file is noticed and indexed", format_milliseconds(measure_seconds(add_file)), ""
        session.client.wait_until_idle()
        http_cells = [
            measure_cell(lambda p=path: session.client.request(f"/api/{p}")) for _, path, _ in features
        ]
        page.goto(url)
        for (name, _, screen), cell in zip(features, http_cells, strict=True):
            yield name, cell, session.time_navigation(*screen) if screen else ""
        upload_cell = measure_cell(
            lambda: session.client.request("/api/search?n=60", QUERY_PATH.read_bytes())
        )
        yield "Search by an upload", upload_cell, session.time_upload(QUERY_PATH)
        yield "The server's memory (MB)", f"{server.memory_info().rss / 1e6:,.0f}", ""
        yield from measure_review(session)
        if count <= MAX_PATTERN_COUNT:  # This comes last, since every later update would compute the method.
            run_process(*COMMAND, "index", "--index", index, "--method", "pattern")
            example = session.get_json("images?n=1")["images"][0]["id"]
            for option in "ignore_color=true", "match_color=navy":
                path = f"search?like={example}&{option}"
                cell = measure_cell(lambda path=path: session.client.request(f"/api/{path}&n=60"))
                yield f"Search with `{option}`", cell, session.time_navigation(path)
        page.goto("about:blank")


def measure_formats(page):
    (directory := clear_work_path("web-features") / "formats").mkdir(parents=True)
    files = {
        "JPEG, 24 MP": ("a.jpg", (DATA / "camera/Sony_A6400_DSC00007.jpg").read_bytes()),
        "PNG, 3 MP": ("b.png", convert_sample("PNG", 2, compress_level=1)[0]),
        "HEIC, 12 MP with a thumbnail": ("c.heic", encode_phone_heic()[0]),
        "RAW, 2 MP with no preview": ("d.dng", (DATA / "formats/raw/colorchart.dng").read_bytes()),
    }
    for name, data in files.values():
        (directory / name).write_bytes(data)
    with lookalike.Index(directory.parent / "index") as index:
        index.add(directory)
        with start_server(index.path) as (_, url):
            (session := Session(url := url.strip(), page)).client.wait_until_idle()
            page.goto(url)
            page.evaluate(WAIT_FOR_SELECTOR, ".tile")
            for label, (name, data) in files.items():
                id = index.get_entry(directory / name).id
                cells = [
                    measure_cell(lambda d=data: encode_jpeg_thumbnail(d, UNCACHED_SIZE), 3),
                    measure_cell(
                        lambda i=id: session.client.request(
                            f"/api/images/{i}/thumbnail?size={UNCACHED_SIZE}"
                        ),
                        3,
                    ),
                    measure_cell(lambda d=data: index.search(d), 3),
                    measure_cell(lambda d=data: session.client.request("/api/search", d), 3),
                    session.time_upload(directory / name),
                    session.time_navigation(f"search?view={id}", ".viewer img"),
                ]
                yield label, *cells


def measure_changes(count, page):
    """The changed files are in a second served directory, and get the date of a visible image."""
    photo_directory, work_directory = get_crops(count), create_work_directory("web-features")
    index = get_cached_directory(
        f"web-changes-{count}", lambda path: run_process(*COMMAND, "index", photo_directory, "--index", path)
    )
    index = shutil.copytree(index, work_directory / "index")
    with closing(sqlite3.connect(index / "catalogue.sqlite")) as db, db:  # an image every two hours
        db.execute(
            "UPDATE files SET capture_time = strftime('%Y-%m-%dT%H:%M:%S', 9e8 + id * 7200, 'unixepoch')"
        )
    (directory := work_directory / "changes").mkdir()
    with start_server(index, photo_directory, directory) as (_, url):
        (client := Client(url := url.strip())).wait_until_idle()
        page.goto(url)
        page.evaluate(WAIT_FOR_SELECTOR, ".tile")
        durations = sorted(page.evaluate(SCROLL_FRAMES, 600))
        for label, fraction in ("median", 0.5), ("99th percentile", 0.99):
            yield f"A frame while scrolling, {label}", f"{durations[int(fraction * 600)]:.1f}", ""
        page.evaluate(WAIT_FOR_SELECTOR, ".tile")
        visible_id = page.locator(".tile").nth(20).get_attribute("data-id")
        timestamp = 9e8 + int(visible_id) * 7200 - 1
        old_path, new_path, seconds = directory / "added.jpg", directory / "renamed.jpg", {}

        def add_file():
            old_path.write_bytes(encode_jpeg_thumbnail(QUERY_PATH, random.randrange(100, 200)))
            os.utime(old_path, (timestamp, timestamp))

        for label, change, path, state in 5 * [
            ("An added file", add_file, old_path, "!!"),
            ("A renamed file", lambda: old_path.rename(new_path), new_path, "!!"),
            ("A deleted file", new_path.unlink, new_path, "!"),
        ]:
            client.wait_until_idle()
            time.sleep(random.uniform(1, 2))  # to start at any phase of the polling
            start = time.perf_counter()
            change()
            page.wait_for_function(f"() => {state}document.querySelector(`[title='{path.name}']`)")
            seconds.setdefault(label, []).append(time.perf_counter() - start)
        for label, values in seconds.items():
            yield f"{label} shows", *map(format_milliseconds, (statistics.median(values), max(values)))
        page.goto("about:blank")


def main(sections):
    counts = [int(section) for section in sections if section.isdecimal()]
    counts = [count for count in counts if count < 10**6 or (WORK / f"scale-{count}").exists()]
    with open_browser_page() as page:
        if counts:
            columns = [list(measure_collection(count, page)) for count in counts]
            rows = (
                [parallel_rows[0][0], *(cell for row in parallel_rows for cell in row[1:])]
                for parallel_rows in zip(*columns, strict=True)
            )
            print_table(
                rows,
                ["Milliseconds", *(f"{n:,}: {interface}" for n in counts for interface in ("HTTP", "page"))],
            )
        if "formats" in sections:
            header = ["Milliseconds", "Thumbnail: library", "HTTP", "Search: library", "HTTP", "page"]
            print_table(measure_formats(page), [*header, "Large view"])
        for section in (section for section in sections if section.startswith("changes")):
            count = int(section.partition("=")[2] or 100_000)
            print_table(
                measure_changes(count, page), [f"Milliseconds, {count:,} images", "Typical", "Slowest"]
            )
    shutil.rmtree(WORK / "web-features")


if __name__ == "__main__":
    if sys.argv[1:2] == ["serve"]:
        serve_with_synthetic_groups()
    else:
        main(sys.argv[1:] or ["20", "100000", "1000000", "formats", "changes"])
