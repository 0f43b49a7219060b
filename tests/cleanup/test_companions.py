"""RAW and JPEG pairs, Live Photos and sidecars."""

import dataclasses
import sys

import pytest
import support
from matching.apple_double import encode_apple_double

from lookalike.cleanup import Choice
from lookalike.duplicates.groups import Group, Member


def read_raw_sample():
    return support.get_shared_path("data/formats/raw/colorchart.dng").read_bytes()


def test_neither_half_of_a_raw_and_jpeg_pair_replaces_the_other(album):
    album.write_files({"IMG_1.DNG": read_raw_sample(), "img_1.jpg": 1})
    album.update_index()
    halves = [album.index.get_entry(album / name) for name in ("IMG_1.DNG", "img_1.jpg")]
    members = [Member(halves[0], "keeper"), Member(halves[1], "same", is_no_better=True)]
    group = Group("same", members[0], members, "", 0)
    for keep, remove in (halves, halves[::-1]):
        plan = album.index.plan_choices([Choice(keep.path, [remove.path])], groups=[group])
        assert not plan.removals
        assert "RAW and JPEG pair" in plan.left[0].reason


def test_pair_is_not_split_for_an_unpaired_copy(album):
    album.write_files({"export/1.jpg": 1, "shoot/1.jpg": 1, "shoot/1.dng": read_raw_sample()})
    plan = album.plan(keep=album / "export")
    assert not plan.removals
    assert "1.dng" in album.get_reasons(plan)["shoot/1.jpg"]


def test_duplicate_pair_is_removed_with_its_shared_sidecar(album):
    shoot = {"1.jpg": 1, "1.dng": read_raw_sample(), "1.xmp": b"<rating/>"}
    album.write_files(
        {f"{directory}/{name}": data for directory in ("a", "b") for name, data in shoot.items()}
    )
    before = album.read_visible_files()
    assert album.get_names(album.clean(keep="oldest").done) == ["b/1.dng", "b/1.jpg", "b/1.xmp"]
    album.index.undo()
    assert album.read_all_files() == before


def test_one_pair_stays_complete_if_the_rule_prefers_one_half_in_each_directory(album):
    album.write_files(
        {"a/1.jpg": 1, "b/1.dng": read_raw_sample(), "b/1.jpg": 1, "a/1.dng": read_raw_sample()}
    )
    album.clean(keep="oldest")
    assert any(
        {f"{directory}/1.jpg", f"{directory}/1.dng"} <= set(album.read_visible_files()) for directory in "ab"
    )


@pytest.mark.parametrize(
    "name",
    ["b.xmp", "B.XMP", "b.jpg.xmp", "b.AAE", "b.jpg.pp3", "b.jpg.json", "b.jpg.supplemental-metadata.json"],
)
def test_unique_sidecar_prevents_removal_and_moves_with_a_picked_image(pair, name):
    pair.write_files({f"old/{name}": b"edits", "old/bb.xmp": b"another's"})
    before = pair.read_visible_files()
    assert name in pair.get_reasons(pair.plan())["old/b.jpg"]
    assert pair.get_names(pair.clean(picks=[pair / "old/b.jpg"]).done) == sorted(["old/b.jpg", f"old/{name}"])
    pair.index.undo()
    assert pair.read_all_files() == before


def test_sidecar_must_be_identical_to_that_of_the_kept_image(pair):
    pair.write_files({"a.xmp": b"5 stars", "old/b.jpg.xmp": b"4 stars"})
    assert not pair.plan().removals
    pair.write_files({"old/b.jpg.xmp": b"5 stars"})
    assert pair.get_names(pair.clean().done) == ["old/b.jpg", "old/b.jpg.xmp"]


@pytest.mark.parametrize("name", ["b.MOV", "b.txt"])
def test_attachment_moves_only_if_the_kept_image_has_an_identical_one(pair, name):
    pair.write_files({f"old/{name}": b"one of a kind"})
    assert not pair.plan().removals
    assert pair.get_names(pair.clean(picks=[pair.root]).done) == ["old/b.jpg"]
    pair.index.undo()
    pair.write_files({"a" + name[1:]: b"one of a kind"})
    assert len(pair.clean().done) == 2


def test_a_sidecar_stays_for_the_image_that_still_needs_it(album):
    album.write_files({"a.jpg": 1, "x/b.jpg": (1, "small"), "x/b.tif": (2, "tiff"), "x/b.xmp": b"of both"})
    assert album.get_names(album.clean(picks=[album.root]).done) == ["x/b.jpg"]


def test_sidecar_shared_with_the_kept_image_does_not_prevent_removal(album):
    album.write_files({"a.jpg": 1, "a.jpeg": (1, "small"), "a.xmp": b"of both"})
    assert album.get_names(album.clean().done) == ["a.jpeg"]


def test_a_shared_sidecar_stays_if_one_of_its_images_is_refused_late(album):
    album.write_files(
        {"a.jpg": 1, "x/b.jpg": (1, "small"), "x/b.jpeg": (1, "recompressed"), "x/b.xmp": b"of both"}
    )
    plan = album.plan(picks=[album.root])
    first, last = plan.removals
    assert [len(first.sidecars), len(last.sidecars)] == [0, 1]
    stale = dataclasses.replace(plan, removals=[dataclasses.replace(first, hash=b"other"), last])
    assert [move.path for move in album.index.clean(stale).done] == [last.path]


@pytest.mark.parametrize("changed", ["old/b.xmp", "a.xmp", "old/b.jpg.pp3"])
def test_a_sidecar_written_after_the_plan_stops_the_move(pair, changed):
    pair.write_files({"a.xmp": b"same", "old/b.xmp": b"same"})
    plan = pair.plan()
    pair.write_files({changed: b"news"})
    outcome = pair.index.clean(plan)
    assert not outcome.done
    assert "sidecar" in outcome.left[0].reason


def test_sidecars_follow_an_image_that_is_restored_under_another_name(pair):
    pair.write_files({"old/b.xmp": b"one", "old/b.jpg.pp3": b"two"})
    pair.clean(picks=[pair.root])
    pair.write_files({"old/b.jpg": 2})
    restored = {move.target_path.name for move in pair.index.undo().done}
    assert restored == {"b (restored).jpg", "b (restored).xmp", "b (restored).jpg.pp3"}


def test_purge_requires_the_video_of_the_kept_image_at_its_current_path(pair):
    pair.write_files({"a.mov": b"motion", "old/b.mov": b"motion"})
    pair.clean()
    (pair / "a.mov").rename(pair / "c.mov")
    outcome = pair.index.purge()
    assert (outcome.done, len(outcome.left)) == ([], 2)
    (pair / "a.jpg").rename(pair / "c.jpg")
    pair.update_index()
    assert len(pair.index.purge().done) == 2


def test_label_in_a_parallel_directory_moves_only_if_the_kept_image_has_an_identical_one(album):
    album.write_files({"images/a.jpg": 1, "images/b.jpg": 1, "labels/a.txt": b"cat", "labels/b.txt": b"dog"})
    assert "b.txt" in album.get_reasons(album.plan(keep="oldest"))["images/b.jpg"]
    album.write_files({"labels/b.txt": b"cat"})
    before = album.read_visible_files()
    for directories in (["."], ["images", "labels"]):
        assert album.get_names(album.clean(*directories, keep="oldest").done) == [
            "images/b.jpg",
            "labels/b.txt",
        ]
        album.index.undo()
        assert album.read_all_files() == before


def test_identical_masks_of_different_images_are_kept(album):
    album.write_files({"images/a.jpg": 1, "images/b.jpg": 2, "masks/a.jpg": 3, "masks/b.jpg": 3})
    assert not album.plan().removals


@pytest.mark.parametrize(("first", "second"), [("", ""), ("train/", "val/")])
def test_identical_targets_of_different_inputs_are_kept(album, first, second):
    album.write_files({f"input/{first}1.jpeg": 1, f"input/{second}2.jpeg": 2})
    album.write_files({f"target/{first}1.jpg": 3, f"target/{second}2.jpg": 3})
    assert "2.jpeg" in album.get_reasons(album.plan(keep="oldest"))[f"target/{second}2.jpg"]


def test_classes_that_number_their_files_alike_are_not_paired(album):
    album.write_files({"cats/1.jpg": 1, "cats/2.jpg": 1, "dogs/1.jpg": 2, "dogs/2.jpg": 3})
    assert album.get_names(album.plan(keep="oldest").removals) == ["cats/2.jpg"]


def test_albums_that_share_some_stems_are_not_paired(album):
    album.write_files({"2019/1.jpg": 1, "2019/2.jpg": 1, "2019/3.jpg": 4})
    album.write_files({"2020/1.jpeg": 2, "2020/2.jpeg": 3, "2020/4.jpeg": 5})
    assert album.get_names(album.plan(keep="oldest").removals) == ["2019/2.jpg"]


def test_mask_moves_with_its_image_and_is_indexed_again_after_undo(album):
    album.write_files({"images/a.jpg": 1, "images/b.jpg": 1, "masks/a.jpg": 3, "masks/b.jpg": 3})
    assert album.get_names(album.clean(keep="oldest").done) == ["images/b.jpg", "masks/b.jpg"]
    album.index.undo()
    assert album.index.get_entry(album / "masks/b.jpg")


def test_video_created_after_the_plan_prevents_the_move(pair):
    plan = pair.plan()
    pair.write_files({"old/b.mov": b"motion"})
    assert "b.mov" in pair.get_reasons(pair.index.clean(plan))["old/b.jpg"]


apple_double_moves = pytest.mark.skipif(sys.platform == "darwin", reason="macOS manages AppleDouble files")


@apple_double_moves
def test_apple_double_files_with_automatic_attributes_move_with_their_files(pair):
    automatic = encode_apple_double({"com.apple.quarantine": b"0083;Safari"})
    pair.write_files({"a.mov": b"motion", "old/b.mov": b"motion"})
    pair.write_files({"old/._b.jpg": automatic, "old/._b.mov": automatic})
    assert pair.get_names(pair.clean().done) == ["old/._b.jpg", "old/._b.mov", "old/b.jpg", "old/b.mov"]
    assert len(pair.index.purge().done) == 4


@apple_double_moves
def test_tag_in_an_apple_double_file_must_be_on_the_kept_file_until_the_purge(pair):
    tag = {"com.apple.metadata:_kMDItemUserTags": b"Red"}
    pair.write_files({"old/._b.jpg": encode_apple_double(tag | {"com.apple.lastuseddate#PS": b"1"})})
    assert "_kMDItemUserTags" in pair.get_reasons(pair.plan())["old/b.jpg"]
    pair.write_files({"._a.jpg": encode_apple_double(tag)})
    assert len(pair.clean().done) == 2
    (pair / "._a.jpg").unlink()
    assert not pair.index.purge().done
    pair.write_files({"._a.jpg": encode_apple_double(tag)})
    assert len(pair.index.purge().done) == 2
