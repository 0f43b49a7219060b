"""Reviewing duplicates, through the API and by keyboard in a real browser."""

import dataclasses
import io
import shlex
import shutil
import subprocess
import threading
import time
from pathlib import Path
from string import Template

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support import require, write_photos

from lookalike.indexing import preemption

ALL_NAMES = {"1.jpg", "1 copy.jpg", "1 copy 2.jpg", "2.jpg", "2 small.jpg", "3.jpg", "3 crop.jpg"}


def list_image_names(served):
    return {path.name for path in served.directory.glob("*.jpg")}


def scan_groups(served):
    """Return the groups by their kind."""
    served.api.post("duplicates")
    served.wait_for_jobs()
    return {
        each["kind"]: served.get_json(f"duplicates/{each['id']}")
        for each in served.get_json("duplicates")["groups"]
    }


def post_decision(served, group, **decision):
    return served.api.post(f"duplicates/{group['id']}/decision", json=decision)


def undo_decision(served, group):
    return served.api.delete(f"duplicates/{group['id']}/decision")


def test_only_safe_removals_are_suggested_and_each_can_be_undone(copies):
    assert copies.get_json("duplicates")["state"] == "not scanned"
    groups = scan_groups(copies)
    suggested = {file["name"] for group in groups.values() for file in group["files"] if file["suggested"]}
    assert suggested == {"1 copy.jpg", "1 copy 2.jpg"}
    assert groups["same"]["files"][1]["caution"]
    assert "cropped" in groups["edited"]["files"][1]["caution"]

    assert (
        post_decision(copies, groups["identical"], remove=[0, 2])
        .json()["message"]
        .startswith("removed 2 files")
    )
    run = post_decision(copies, groups["edited"], remove=[1]).json()["run"]
    assert list_image_names(copies) == {
        groups["identical"]["files"][1]["name"],
        "2.jpg",
        "2 small.jpg",
        "3.jpg",
    }
    assert {image["name"] for image in copies.get_json("images")["images"]} == list_image_names(copies)
    assert copies.get_json("duplicates")["open"] == 1

    assert undo_decision(copies, groups["identical"]).json()["changed"]
    assert copies.api.post(f"runs/{run}/undo").json()["changed"]
    assert list_image_names(copies) == ALL_NAMES and copies.get_json("duplicates")["open"] == 3
    for file in copies.get_json(f"duplicates/{groups['identical']['id']}")["files"]:
        assert copies.api.get(f"images/{file['id']}/file").status_code == 200


def test_no_decision_loses_a_picture(copies, monkeypatch):
    groups = scan_groups(copies)
    same = groups["same"]
    for decision in (
        {"remove": [0, 1]},
        {"remove": [7]},
        {"remove": [-1]},
        {"remove": [1], "not_copies": [1]},
    ):
        assert post_decision(copies, same, **decision).status_code == 400
    assert undo_decision(copies, same).status_code == 409

    assert post_decision(copies, groups["edited"], remove=[1]).json()["changed"]
    assert post_decision(copies, groups["edited"], remove=[0]).status_code == 409

    (copies.directory / "2.jpg").write_bytes(b"corrupt")
    response = post_decision(copies, same, remove=[1]).json()
    assert not response["changed"] and response["left"][0]["reason"] == "the kept file has changed"

    monkeypatch.setattr(preemption, "ACQUIRE_TIMEOUT", 0)
    with copies.index.catalogue.acquire_writer_lock():  # as another program would
        assert post_decision(copies, groups["identical"], remove=[1]).status_code == 409

    scan_groups(copies)
    assert post_decision(copies, groups["identical"], remove=[1]).status_code == 404
    assert list_image_names(copies) == ALL_NAMES - {"3 crop.jpg"}


def test_not_copies_mark_persists_unless_undone(copies):
    groups = scan_groups(copies)
    for kind in ("same", "edited"):
        post_decision(copies, groups[kind], not_copies=[1]).raise_for_status()
    undo_decision(copies, groups["same"]).raise_for_status()
    assert set(scan_groups(copies)) == {"identical", "same"}


def test_documented_curl_examples_run(copies, tmp_path):
    require(shutil.which("curl"), "needs curl")
    documentation = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")
    lines = [line[2:] for line in documentation.splitlines() if line.startswith("$ curl")]
    shutil.copy(copies.directory / "1.jpg", tmp_path / "cat.jpg")
    names = {"API": f"{copies.server.origin}/api", "AUTH": "Authorization: Bearer test-token"}
    for line in lines:
        arguments = [Template(word).substitute(names) for word in shlex.split(line)]
        subprocess.run(
            [*arguments, "--fail", "--noproxy", "*"], cwd=tmp_path, check=True, capture_output=True
        )
        assert copies.state.jobs.wait_until_empty(120)
    assert len(copies.get_json("runs")) == 1


def open_group(page, kind):
    page.get_by_role("link", name=kind).click()
    expect(page.get_by_role("heading", name=kind)).to_be_visible()
    expect(page.locator(".group")).to_have_attribute("data-locked", "false")


def test_a_review_by_keyboard(copies, open_page, assert_accessible):
    page = open_page(copies, "duplicates", [404, 410])  # A file may be moved while its image is loading.
    page.get_by_role("button", name="Look for copies").click()
    group_input = page.get_by_label("Number of the group")
    group_input.fill("2")
    with page.expect_request("**/api/duplicates/3?*"):  # The next one is prepared ahead.
        group_input.press("Enter")
    expect(page.locator(".groups a").nth(1)).to_have_attribute("aria-current", "true")
    page.keyboard.press("PageDown")
    expect(group_input).to_have_value("3")

    open_group(page, "Identical files")
    press, toast = page.keyboard.press, page.locator(".toast")
    expect(page.get_by_role("button", name="Remove 2 files")).to_be_visible()
    assert_accessible(page)
    press("ArrowLeft")
    press("x")
    expect(toast).to_have_text("One file of each group always stays.")
    press("ArrowRight")
    press("k")
    kept = page.locator(".filmstrip [aria-current]").get_attribute("aria-label").removesuffix(", to keep")
    press("Enter")
    expect(toast).to_contain_text("Removed 2 files")
    assert {name for name in list_image_names(copies) if name[0] == "1"} == {kept} != {"1.jpg"}
    expect(page.locator(".groups .done")).to_have_count(1)
    press("u")
    expect(toast).to_contain_text("Put back 2 files")
    expect(page.locator(".groups .done")).to_have_count(0)
    expect(page.locator(".group")).to_have_attribute("data-locked", "false")
    expect(page.get_by_role("button", name="Remove 2 files")).to_be_visible()
    assert list_image_names(copies) == ALL_NAMES

    open_group(page, "Edited copies")
    expect(page.get_by_role("button", name="Keep all")).to_be_visible()
    expect(page.locator("mark.better").first).to_have_text("640 × 480")
    expect(page.locator("mark", has_text="JPEG")).to_have_count(0)
    press("n")
    expect(page.locator(".groups .done")).to_contain_text("Not copies")
    page.reload()
    page.get_by_role("link", name="Not copies").click()
    expect(page.get_by_role("heading", name="Not copies")).to_be_visible()
    assert_accessible(page)

    open_group(page, "Same picture")
    expect(page.get_by_role("button", name="Keep all")).to_be_visible()
    press("x")
    press("Enter")
    expect(toast).to_contain_text("Removed 1 file")
    page.get_by_role("link", name="Status").click()
    page.get_by_role("button", name="Put back").click()
    expect(toast).to_contain_text("Put back 1 file")
    assert list_image_names(copies) == ALL_NAMES


def test_zoom_is_linked_and_a_crop_is_laid_over_its_original(copies, open_page, assert_accessible):
    edited = scan_groups(copies)["edited"]["id"]
    page = open_page(copies, f"duplicates?group={edited}", color_scheme="dark")

    def capture_center(pane):
        expect(page.locator(".layer img + img")).to_have_count(0)
        screenshot = np.asarray(Image.open(io.BytesIO(pane.screenshot())).convert("RGB"), float)
        row, column = screenshot.shape[0] // 2, screenshot.shape[1] // 2
        return screenshot[row - 80 : row + 80, column - 80 : column + 80]

    left, right = page.locator(".pane").first, page.locator(".pane").last
    expect(left).to_be_visible()
    unaligned_error = np.abs(capture_center(left) - capture_center(right)).mean()
    for key in ("+", "+", "Shift+ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(".stage-tools .level")).to_have_text("2.3×")
    assert np.abs(capture_center(left) - capture_center(right)).mean() < min(unaligned_error / 2, 5)

    page.keyboard.press("d")
    expect(page.locator(".pane")).to_have_count(1)
    assert np.median(capture_center(left)) == pytest.approx(0, abs=20)
    page.keyboard.press("f")
    for visibility in ("hidden", "visible"):
        expect(page.locator(".layer").last).to_have_css("visibility", visibility)
    page.set_viewport_size({"width": 360, "height": 700})
    assert_accessible(page)


def test_removal_and_undo_preempt_indexing(copies, monkeypatch):
    monkeypatch.setattr(preemption, "RESTART_DELAY", 0)
    group, state = scan_groups(copies)["identical"], copies.state
    reading, resume = threading.Event(), threading.Event()

    def update_slowly(progress):
        def report(stage, done, total):
            progress(stage, done, total)
            if stage == "Describing":
                reading.set()
            # By now the file to remove is queued for reading.
            while (
                stage == "Describing"
                and not resume.is_set()
                and not copies.index._writer_lock._foreground_requests
            ):
                time.sleep(0.01)

        return state.update_index(["msf"], report)

    state.jobs.submit("update", update_slowly)
    assert reading.wait(60)
    reading.clear()
    assert (
        post_decision(copies, group, remove=[1, 2]).json()["changed"] and len(list_image_names(copies)) == 5
    )
    assert reading.wait(60)
    assert undo_decision(copies, group).json()["changed"] and list_image_names(copies) == ALL_NAMES
    resume.set()
    copies.wait_for_jobs()
    status = copies.get_json("status")
    assert (status["images"], status["methods"]["msf"], status["skipped"]) == (7, 5, {})


def test_duplicated_edit_is_replaced_only_by_its_identical_copy(copies):
    shutil.copy2(copies.directory / "3 crop.jpg", copies.directory / "3 crop again.jpg")
    group = scan_groups(copies)["edited"]
    (suggested,) = (file for file in group["files"] if file["suggested"])
    assert [removal.path.name for removal in copies.index.plan_clean(copies.directory).removals].count(
        suggested["name"]
    ) == 1
    assert post_decision(copies, group, remove=[suggested["number"]]).json()["changed"]
    (identical_copy,) = copies.directory.glob("3 crop*")
    identical_copy.unlink()
    assert not copies.index.purge().done


def test_a_resumed_scan_settles_although_the_index_lacks_a_deletion(copies):
    review = copies.index.review()  # With no directories, a scan does not update the index.
    groups = review.scan_duplicates().groups
    (copies.directory / "1.jpg").unlink()
    review.check_files(groups)
    assert review.is_outdated and review.scan_duplicates(resume=True).groups == groups
    review.check_files(groups)
    assert not review.is_outdated


def test_nothing_is_suggested_once_the_canonical_file_has_left_the_group(copies):
    shutil.copy2(copies.directory / "2 small.jpg", copies.directory / "2 small again.jpg")
    group = scan_groups(copies)["same"]
    post_decision(copies, group, not_copies=[0])
    assert [file["suggested"] for file in copies.get_json(f"duplicates/{group['id']}")["files"]] == [
        False
    ] * 2


def test_server_lists_and_undoes_only_the_removals_from_its_directory(copies, tmp_path):
    index, private = copies.index, tmp_path.resolve() / "Private"
    for path in write_photos(private, [7, 8]):
        shutil.copy2(path, path.with_name(f"{path.stem} copy.jpg"))
    private_plan = index.plan_clean(private)
    private_run = index.clean(dataclasses.replace(private_plan, removals=private_plan.removals[:1])).run
    assert copies.get_json("runs") == []
    assert copies.api.post(f"runs/{private_run}/undo").status_code == 404

    shared_run = index.clean(index.plan_clean(private.parent)).run
    assert [(run["id"], run["held"]) for run in copies.get_json("runs")] == [(shared_run, 2)]
    assert len(copies.api.post(f"runs/{shared_run}/undo").json()["moved"]) == 2
    assert list_image_names(copies) == ALL_NAMES
    assert len(list(private.glob("*.jpg"))) == 2
