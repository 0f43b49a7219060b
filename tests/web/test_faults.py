"""A server and its page under faults: read-only and offline drives, and downloads that fail or hang."""

import errno
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect
from support import create_symlink, make_photo, require, write_photos
from synchronization import wait_until

from lookalike.indexing import watching
from lookalike.methods import learned


@pytest.fixture(autouse=True)
def _poll_quickly(monkeypatch):
    monkeypatch.setattr(watching, "MIN_POLL_SECONDS", 0.1)


def test_a_read_only_directory_is_browsed_and_keeps_its_files(copies, open_page, monkeypatch):
    """The administrator may write anywhere, so the system calls fail as on a read-only volume."""

    def refuse_writes(function):
        def call(path, *arguments, **options):
            if os.fsdecode(path).startswith(str(copies.directory)):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS), os.fsdecode(path))
            return function(path, *arguments, **options)

        return call

    for name in ("mkdir", "rename", "link", "unlink"):
        monkeypatch.setattr(os, name, refuse_writes(getattr(os, name)))
    paths = sorted(copies.directory.rglob("*"))
    page = open_page(copies, expected_statuses=[409])
    page.get_by_role("link", name="2.jpg", exact=True).click()
    expect(page.locator(".results .tile > a").first).to_have_accessible_name("2 small.jpg")
    copies.api.post("duplicates")
    copies.wait_for_jobs()
    page.get_by_role("link", name="Duplicates").click()
    page.get_by_role("button", name="Remove 2 files").click()
    expect(page.get_by_text(os.strerror(errno.EROFS)).first).to_be_visible()
    assert sorted(copies.directory.rglob("*")) == paths


def test_a_read_only_index_is_served_and_says_why_it_is_not_updated(tmp_path, serve, open_page):
    write_photos(directory := tmp_path.resolve() / "Pictures", range(3))
    served = serve(directory)
    served.index.catalogue.read_only = True
    served.state.start_jobs(watch=False)
    page = open_page(served, "search?like=1")
    expect(page.locator(".banner")).to_contain_text("is read-only")
    expect(page.locator(".partial")).to_have_text("Partial: indexing failed")
    expect(page.locator(".tile")).to_have_count(2)


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_drive_goes_offline_and_returns(tmp_path, serve, open_page, is_linked):
    drive, unplugged, directory = (tmp_path.resolve() / name for name in ("drive", "unplugged", "Pictures"))
    write_photos(drive / "Camera", range(3))
    if is_linked:
        directory.mkdir()
        create_symlink(directory / "Camera", drive / "Camera")
    served = serve(directory if is_linked else drive)
    ids = [image["id"] for image in served.get_json("images")["images"]]
    served.state.start_jobs()
    served.wait_for_jobs()
    drive.rename(unplugged)
    page = open_page(served, expected_statuses=[410])
    expect(page.locator(".tile .missing")).to_contain_text(["Offline"] * 3)
    page.locator(".tile > a").first.click()
    expect(page.locator(".results .tile")).to_have_count(2)
    page.locator(".tile > a").first.press("Space")
    expect(page.locator(".unavailable")).to_have_text("Its drive is offline")
    served.wait_for_jobs()
    unplugged.rename(drive)
    expect(page.locator(".missing, .unavailable")).to_have_count(0)
    page.wait_for_function("() => [...document.images].every((image) => image.naturalWidth)")
    assert [image["id"] for image in served.get_json("images")["images"]] == ids


def test_a_listed_file_that_is_overwritten_in_place_is_noticed_before_the_next_full_listing(tmp_path, serve):
    (path,) = write_photos(directory := tmp_path.resolve() / "Pictures", [1])
    served = serve(directory)
    watcher = served.state.collection.watcher
    watcher.poll_files()
    served.get_json("images")
    assert not watcher.poll_directories()
    make_photo(2, (60, 40)).save(path)
    assert watcher.poll_directories()


class FaultyHubHandler(BaseHTTPRequestHandler):
    """Refuses each request, after the server's `answer` event is set."""

    def do_HEAD(self):
        self.server.requested.set()
        self.server.answer.wait(120)
        self.send_error(403)

    do_GET = do_HEAD

    def log_message(self, *message):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    require(learned.is_extra_installed(), "needs the extra `learned`")
    from huggingface_hub import constants

    with ThreadingHTTPServer(("127.0.0.1", 0), FaultyHubHandler) as server:
        server.requested, server.answer = threading.Event(), threading.Event()
        server.handle_error = lambda *_: None  # The client may have left.
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("LOOKALIKE_MODELS", str(tmp_path / "models"))
        for name, value in {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": 120,
        }.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.answer.set()
        server.shutdown()


def start_download(tmp_path, serve, open_page):
    write_photos(directory := tmp_path.resolve() / "Pictures", range(3))
    served = serve(directory)
    page = open_page(served, "search?like=1")
    page.get_by_role("button", name="Search by meaning").click()
    page.get_by_role("checkbox", name="Search by words").uncheck()
    page.get_by_role("button", name="and turn on").click()
    return served, page


def test_a_download_that_fails_at_once_is_reported_until_dismissed(tmp_path, serve, open_page, hub):
    hub.answer.set()
    served, page = start_download(tmp_path, serve, open_page)
    expect(page.locator(".banner")).to_contain_text("Cannot download")
    write_photos(served.directory, [3])
    served.update()
    expect(page.locator(".tile")).to_have_count(3)
    expect(page.locator(".partial")).to_have_count(0)
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator(".banner")).to_be_hidden()


def test_a_download_that_hangs_blocks_no_update_and_can_be_stopped(tmp_path, serve, open_page, hub):
    served, page = start_download(tmp_path, serve, open_page)
    wait_until(hub.requested.is_set)
    expect(page.get_by_role("banner")).to_contain_text("Preparing semantic")
    write_photos(served.directory, [3])
    served.update()
    expect(page.locator(".tile")).to_have_count(3)
    page.get_by_role("link", name="Status").click()
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("button", name="Look for changes")).to_be_visible()
    assert not hub.answer.is_set() and "semantic" not in served.get_json("status")["methods"]
