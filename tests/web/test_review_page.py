"""Duplicates and Status in a real browser: choices, quick input, changes on disk, and bulk plans."""

import dataclasses
import os
import re
from contextlib import contextmanager

import av
import numpy as np
import pytest
from PIL import ImageFilter
from playwright.sync_api import expect
from support import make_photo, write_photos
from synchronization import wait_until
from synthetic import add_pedestrian, add_sensor_noise

from lookalike.indexing import preemption

DECISION_URL = re.compile(r"/api/duplicates/\d+/decision")


@pytest.fixture(autouse=True)
def _restart_scans_at_once(monkeypatch):
    monkeypatch.setattr(preemption, "RESTART_DELAY", 0)


@pytest.fixture
def directory(tmp_path):
    (directory := tmp_path.resolve() / "Pictures").mkdir()
    return directory


def write_groups(directory, *groups):
    """Write identical files for each list of names. Earlier groups are larger, and earlier files older."""
    for index, names in enumerate(groups):
        photo = make_photo(index, (max(400 - 60 * index, 100), 200))
        for number, name in enumerate(names):
            (path := directory / f"{name}.jpg").parent.mkdir(parents=True, exist_ok=True)
            photo.save(path)
            os.utime(path, (10**9 + number,) * 2)


def list_stems(directory):
    return "".join(sorted(path.stem for path in directory.glob("*.jpg")))


@pytest.fixture
def open_review(serve, open_page, directory):
    """Scan `directory`, and return its server and a page."""

    def open_screen(screen="duplicates", extra_statuses=()):
        served = serve(directory)
        served.api.post("duplicates").raise_for_status()
        served.wait_for_jobs()
        # A file may be moved while its image is loading.
        return served, open_page(served, screen, [404, 410, *extra_statuses])

    return open_screen


def wait_for_group(page, position):
    expect(page.get_by_label("Number of the group")).to_have_value(str(position))
    expect(page.locator(".group")).to_have_attribute("data-locked", "false")


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


@contextmanager
def defer_requests(page, url):
    """Keep the requests that match `url` pending until the block exits."""
    pending_routes, is_deferring = [], True
    page.route(url, lambda route: pending_routes.append(route) if is_deferring else route.continue_())
    yield
    is_deferring = False
    for route in pending_routes:
        route.continue_()


def expect_marks(page, *labels):
    expect(page.locator(".filmstrip button")).to_have_count(len(labels))
    for label in labels:
        expect(page.locator(".filmstrip").get_by_label(label, exact=True)).to_be_visible()


def test_a_choice_outlasts_navigation_a_mark_a_failure_a_reload_and_a_scan(directory, open_review):
    write_groups(directory, "abcd", "xy")
    _, page = open_review(extra_statuses=[409])
    wait_for_group(page, 1)
    press_keys(page, "k", "ArrowDown")
    wait_for_group(page, 2)
    press_keys(page, "ArrowUp")
    wait_for_group(page, 1)
    press_keys(page, "ArrowRight", "ArrowRight", "n")
    marks = "a.jpg, to remove", "b.jpg, to keep", "c.jpg, to remove"
    expect_marks(page, *marks)

    page.route(DECISION_URL, lambda route: route.fulfill(status=409, json={"detail": "busy"}), times=1)
    wait_for_group(page, 1)
    press_keys(page, "Enter")
    expect(page.locator(".toast")).to_have_text("Busy")
    expect_marks(page, *marks)
    page.reload()
    expect_marks(page, *marks)
    subject = page.locator(".group").get_attribute("data-subject")
    page.get_by_label("Look again").click()
    expect(page.locator(".group")).not_to_have_attribute("data-subject", subject)

    page.get_by_role("link", name="Status").click()
    expect(page.get_by_role("heading", name="Status", level=1)).to_be_visible()
    page.get_by_role("link", name="Duplicates").click()
    wait_for_group(page, 1)
    press_keys(page, "Enter")
    expect(page.locator(".toast")).to_contain_text("Removed 2 files")
    assert list_stems(directory) == "bdxy"


def test_quick_input_never_decides_an_unseen_group(directory, open_review):
    write_groups(directory, "abc", "lmn", "xyz")
    served, page = open_review()
    wait_for_group(page, 1)
    with defer_requests(page, DECISION_URL):
        with page.expect_request(DECISION_URL):
            press_keys(page, "Enter")
        press_keys(page, "k", "Enter", "n", "ArrowDown")
    wait_for_group(page, 2)
    expect_marks(page, "l.jpg, to keep", "m.jpg, to remove", "n.jpg, to remove")
    assert page.evaluate("sessionStorage.review") is None

    # The second click comes when the next group is ready, and carries the time of a slow double click.
    box = page.get_by_role("button", name="Remove 2 files").bounding_box()
    session, start_time = page.context.new_cdp_session(page), page.evaluate("Date.now() / 1000")
    for position, timestamp in ((3, start_time), (3, start_time + 0.7)):
        for event_type in ("mousePressed", "mouseReleased"):
            event = {"x": box["x"] + 40, "y": box["y"] + 10, "button": "left", "clickCount": 1}
            session.send("Input.dispatchMouseEvent", event | {"type": event_type, "timestamp": timestamp})
        wait_for_group(page, position)
    assert list_stems(directory) == "alxyz"

    press_keys(page, "Enter", "u")  # U waits for the decision, and undoes that one.
    expect(page.locator(".toast")).to_contain_text("Put back 2 files")
    assert list_stems(directory) == "alxyz"
    assert [run.restored for run in served.index.runs()] == [2, 0, 0]


def test_a_click_survives_the_plan_response_and_navigation_survives_the_undo_response(directory, open_review):
    write_groups(directory, "ab", "lm", "xy")
    _, page = open_review()
    wait_for_group(page, 1)
    with page.expect_response("**/plan") as response, defer_requests(page, "**/plan"):
        press_keys(page, "k")
        page.get_by_role("button", name="Remove 1 file").hover()
        page.mouse.down()
        plan_row = page.locator(".group-plan li").element_handle()
    assert response.value.ok
    page.wait_for_function("(row) => !row.isConnected", arg=plan_row)
    page.mouse.up()
    wait_for_group(page, 2)
    assert list_stems(directory) == "blmxy"

    with defer_requests(page, "**/api/decisions/*"):
        press_keys(page, "u")
        page.locator(".groups a").last.click()
    expect(page.locator(".toast")).to_contain_text("Put back 1 file")
    wait_for_group(page, 3)


def test_the_kept_file_can_be_separated_and_the_mark_taken_back(directory, open_review, assert_accessible):
    write_groups(directory, "abc")
    served, page = open_review()
    wait_for_group(page, 1)
    press_keys(page, "ArrowLeft", "n")
    expect(page.locator(".group-plan")).to_have_text("To the quarantine: c.jpg.")
    served.state.review.scan_duplicates()
    page.get_by_role("link", name="Marks").click()
    expect(page.locator(".item-list b")).to_have_text("a.jpg is not a copy of b.jpg, c.jpg")
    assert_accessible(page)
    page.get_by_role("button", name="Take back").click()
    expect(page.get_by_role("heading", name="No marks")).to_be_visible()
    page.get_by_role("link", name="Groups").click()
    expect_marks(page, "a.jpg, to keep", "b.jpg, to remove", "c.jpg, to remove")


def test_a_sidecar_is_shown_before_it_is_removed(directory, open_review):
    write_groups(directory, "ab")
    (directory / "a.xmp").write_text("rating")
    _, page = open_review()
    wait_for_group(page, 1)
    with defer_requests(page, "**/plan"):
        press_keys(page, "k", "Enter")
    expect(page.locator(".toast")).to_contain_text("Check the plan first")
    expect(page.locator(".group-plan .loss")).to_have_text("Also a.xmp: the kept file has no such sidecar.")
    assert (directory / "a.xmp").exists()
    page.get_by_role("button", name="Remove 1 file and 1 sidecar").click()
    expect(page.locator(".toast")).to_contain_text("Removed 2 files")


def test_the_groups_follow_the_disk(directory, open_review):
    write_groups(directory, "abc", "xyz")
    _, page = open_review()
    wait_for_group(page, 1)
    (directory / "a.jpg").unlink()
    expect(page.locator(".group-plan")).to_have_text("To the quarantine: c.jpg.")

    press_keys(page, "ArrowDown")
    wait_for_group(page, 2)
    press_keys(page, "k")
    write_groups(directory / "new", [], [], "pq")
    (directory / "y.jpg").unlink()
    expect(page.get_by_role("button", name="Keep all")).to_be_visible()  # The file that was to stay is gone.
    expect(page.locator(".groups a")).to_have_count(3)
    expect(page.locator(".hint")).to_be_empty()
    text = page.locator("main").inner_text()
    page.reload()
    expect(page.locator("main")).to_have_text(text, use_inner_text=True)


def test_undo_says_what_happened_and_follows_the_command(directory, open_review):
    write_groups(directory, "ab", "lm", "xy")
    served, page = open_review()
    toast = page.locator(".toast")
    for position in (1, 2, 3):
        wait_for_group(page, position)
        press_keys(page, "Enter")
    expect(page.locator(".groups .done")).to_have_count(3)
    served.index.undo()
    expect(page.locator(".groups .done")).to_have_count(2)

    served.index.purge(1)
    make_photo(9).save(directory / "m.jpg")
    page.reload()
    wait_for_group(page, 3)
    press_keys(page, "u")
    expect(toast).to_contain_text("m.jpg is now m (restored).jpg, since its name is in use")
    press_keys(page, "u")
    expect(toast).to_have_text("Nothing was put back; a purge has permanently deleted 1 file of this removal")
    expect(page.get_by_role("link", name="Removed 1 file")).to_have_count(1)
    page.get_by_role("link", name="Removed 1 file").click()
    expect(page.locator(".outcome")).to_contain_text("This cannot be undone")


def test_status_lists_every_removal_and_purges_after_a_confirmation(
    directory, open_review, assert_accessible
):
    write_groups(directory, [f"{number:02}" for number in range(52)])
    (original,) = write_photos(directory, [77], (400, 300))
    make_photo(77, (400, 300)).crop((30, 20, 380, 290)).save(directory / "crop.jpg")
    sizes = [path.stat().st_size for path in directory.iterdir() if path.stem not in ("00", "77")]
    served, page = open_review("status")
    index, groups = served.index, served.index.duplicates(directory)
    plan = index.plan_clean(directory, groups=groups, picks=directory / "crop.jpg")
    for removal in plan.removals:
        index.clean(dataclasses.replace(plan, removals=[removal]))

    expect(page.locator(".removals .statistics li").first).to_have_text(
        f"{sum(sizes) / 1000:.3g} kBgained in 52 runs"
    )
    page.get_by_role("button", name="More").dblclick()
    expect(page.locator(".run")).to_have_count(52)
    crop_row = page.locator(".run", has_text="crop.jpg")
    crop_row.locator("summary").click()
    expect(crop_row.locator("li")).to_contain_text(f"kept {original}")
    expect(crop_row.locator("summary img")).to_have_js_property("naturalWidth", 256)
    page.get_by_role("button", name="Put back 01.jpg").click()
    expect(page.locator(".run")).to_have_count(51)

    page.get_by_role("button", name="Empty the quarantine").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.locator(".warning")).to_contain_text("No identical file is kept for 1 file")
    expect(dialog.locator("details[open] li")).to_contain_text(["crop.jpg"])
    assert_accessible(page)
    index.clean(index.plan_clean(directory))  # This is not among the files that the user confirms.
    dialog.get_by_role("button", name="Delete 51 files").click()
    expect(page.locator(".toast")).to_contain_text("Deleted 51 files")
    assert sum(run.held for run in index.runs()) == 1


def test_bulk_review_filters_applies_and_undoes_one_run(directory, open_review, assert_accessible):
    write_groups(directory, "abc", "gh", "lm", ["x", "other/y"])
    served, page = open_review()
    wait_for_group(page, 1)
    press_keys(page, "k")
    page.get_by_label("File to keep").select_option("newest")
    page.get_by_label("Relation").select_option("edited")
    expect(page.get_by_role("heading", name="No such groups")).to_be_visible()
    page.get_by_label("Relation").select_option("identical")
    page.get_by_role("button", name="Clear all").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("It omits 1 group in which you have marked files yourself")
    dialog.get_by_text("Files to remove").click()
    expect(dialog.locator(".item-list li")).to_contain_text(["g.jpg", "l.jpg", "x.jpg"])
    assert_accessible(page)
    dialog.get_by_role("button", name="Remove 3 files").click()
    expect(page.locator(".toast")).to_contain_text("Removed 3 files")
    expect(page.locator(".groups .done")).to_have_count(3)
    assert list_stems(directory) == "abchm" and len(served.index.runs()) == 1
    page.get_by_label("Undo the last decision").click()
    expect(page.locator(".toast")).to_contain_text("Put back 3 files")
    expect(page.locator(".groups .done")).to_have_count(0)
    assert list_stems(directory) == "abcghlmx"

    page.get_by_role("button", name="Any folder").click()
    dialog.get_by_role("button", name="other").click()
    expect(page.locator(".groups a")).to_have_count(1)
    page.get_by_label("File to keep").select_option("oldest")
    expect(page.locator(".group-plan")).to_have_text("To the quarantine: y.jpg.")
    page.get_by_role("button", name="Clear all").click()
    dialog.get_by_label("Replace identical files by links").check()
    expect(dialog).to_contain_text(re.compile("1 (hard link|reflink): "))
    dialog.get_by_role("button", name="Link 1 file").click()
    expect(page.locator(".groups .done")).to_contain_text("Linked 1 file")
    assert (directory / "other/y.jpg").exists()


def test_one_decision_settles_two_directories(directory, open_review, assert_accessible):
    write_groups(directory, ["all/a", "part/a"], ["all/b", "part/b"], ["all/c"])
    _, page = open_review("duplicates?tab=folders")
    expect(page.get_by_role("heading", name="contained")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name=f"Clear copies here: {directory / 'part'}").click()
    page.get_by_role("button", name="Remove 2 files").click()
    expect(page.locator(".toast")).to_contain_text("Removed 2 files")
    expect(page.get_by_role("heading", name="No repeated folders")).to_be_visible()
    assert (list_stems(directory / "all"), list_stems(directory / "part")) == ("abc", "")
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("heading", name="contained")).to_be_visible()


def test_a_corrupt_file_and_the_best_shot_are_named(directory, open_review):
    make_photo(1).save(directory / "intact.png")
    data = bytearray((directory / "intact.png").read_bytes())
    data[len(data) // 2] ^= 1
    (directory / "broken.png").write_bytes(data)
    for index, (x, blur) in enumerate([(0, 1.5), (12, 0), (20, 1)]):
        shot = add_pedestrian(make_photo(4, (900, 330)), 0.2 + index / 50).crop((x, x, x + 400, x + 300))
        shot = np.asarray(shot.filter(ImageFilter.GaussianBlur(blur)), float)
        add_sensor_noise(shot, index).save(directory / f"{index}.jpg", quality=90)
    _, page = open_review()
    expect(page.locator(".group .warning")).to_contain_text("Corrupt: broken.png")
    page.get_by_role("button", name="Remove broken.png").click()
    page.get_by_role("button", name="Remove 1 file").click()
    expect(page.locator(".toast")).to_contain_text("Removed 1 file")

    page.get_by_label("Relation").select_option("near_duplicate")
    expect(page.locator(".group-head p")).to_have_text("Best shot: sharpest of 3 shots")
    expect_marks(page, "1.jpg, to keep", "0.jpg, to keep", "2.jpg, to keep")


def write_video(path, seconds):
    """Write a slow pan over a new scene every two seconds, for the range `seconds`, at 5 frames a second."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libvpx", rate=5, width=192, height=128, bit_rate=300_000)
        for index in range(5 * seconds.start, 5 * seconds.stop):
            scene = make_photo(index // 10, (240, 128)).crop((index % 10 * 4, 0, index % 10 * 4 + 192, 128))
            container.mux(stream.encode(av.VideoFrame.from_image(scene)))
        container.mux(stream.encode())


@pytest.mark.slow
def test_two_videos_play_in_step(directory, open_review, assert_accessible):
    write_video(directory / "whole.webm", range(20))
    write_video(directory / "clip.webm", range(6, 16))
    _, page = open_review()
    expect(page.locator(".video-controls .pill")).to_have_text(re.compile("Covers 0:0[56] to 0:1[56]"))

    def read_times():
        wait_until(lambda: page.locator("video").evaluate_all("(all) => all.every((v) => v.readyState > 1)"))
        return page.locator("video").evaluate_all("(videos) => videos.map((video) => video.currentTime)")

    assert read_times() == pytest.approx([6, 0], abs=0.3)
    assert_accessible(page)
    page.get_by_label("Time", exact=True).fill("10")
    assert read_times() == pytest.approx([10, 4], abs=0.3)
    page.get_by_role("button", name="Play").click()
    wait_until(lambda: read_times()[0] > 10.5)
    press_keys(page, "Space")
    whole_time, clip_time = read_times()
    assert clip_time == pytest.approx(min(whole_time - 6, 10), abs=0.3)
