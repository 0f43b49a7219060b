"""What a plan removes, what it leaves, and what a pick overrides."""

import dataclasses
import os
import sys
import tempfile
from pathlib import Path

import pytest
import support
from cleanup.albums import encode_photo
from support import create_symlink

from lookalike import UsageError
from lookalike.cleanup import Choice, Plan, create_plan, plan_choices, scope


def test_default_removes_identical_files_and_lossy_adds_recompressed_ones(album):
    album.write_files(
        {
            "a.jpg": 1,
            "a copy.jpg": 1,
            "mail/a.jpg": (1, "small"),
            "recompressed.jpg": (1, "recompressed"),
            "other.jpg": 2,
        }
    )
    before = album.read_all_files()
    plan = album.index.plan_clean(album.root)
    assert album.get_names(plan.removals) == ["a copy.jpg"]
    assert album.get_names(each for each in plan.left if each.lossy and each.pickable) == [
        "mail/a.jpg",
        "recompressed.jpg",
    ]
    assert plan.lossy_gain == len(encode_photo(1, "small") + encode_photo(1, "recompressed"))
    assert album.get_names(album.plan(lossy=False, picks=album / "mail").removals) == [
        "a copy.jpg",
        "mail/a.jpg",
    ]
    plan = album.plan(lossy=True)
    assert album.get_names(plan.removals) == ["a copy.jpg", "mail/a.jpg", "recompressed.jpg"]
    assert {removal.keeper for removal in plan.removals} == {album / "a.jpg"}
    assert (plan.gain, plan.lossy_gain) == (
        len(encode_photo(1) + encode_photo(1, "small") + encode_photo(1, "recompressed")),
        0,
    )
    assert album.read_all_files() == before


@pytest.mark.parametrize("lossy", [False, True])
@pytest.mark.parametrize("form", ["original", "small"])
def test_unknown_segment_protects_a_file(album, form, lossy):
    data = encode_photo(1, form)
    album.write_files({"kept/a.jpg": 1, "drone.jpg": data[:2] + b"\xff\xe3\0\6heat" + data[2:]})
    (left,) = album.plan(keep=album / "kept", lossy=lossy).left
    assert (left.reason, left.lossy) == ("it has metadata that the kept file lacks (APP3 segment)", False)


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs os.setxattr")
def test_extended_attributes_protect_identical_files(album):
    album.write_files({"a.jpg": 1, "downloaded.jpg": 1, "tagged.jpg": 1, "tagged too.jpg": 1})
    os.setxattr(album / "downloaded.jpg", "user.xdg.origin.url", b"https://example.com/a.jpg")
    for name in "tagged.jpg", "tagged too.jpg":
        os.setxattr(album / name, "user.xdg.tags", b"wedding")
    plan = album.plan(keep="oldest", lossy=False)
    assert album.get_names(plan.removals) == ["downloaded.jpg", "tagged.jpg"]
    assert "user.xdg.tags" in album.get_reasons(plan)["tagged too.jpg"]
    assert len(album.plan(keep="oldest", picks=album.root).removals) == 3


def test_plan_lists_emptied_directories(album):
    copies = ["albums/2020/a.jpg", "albums/trip/a.jpg", "notes/a.jpg", "nested/a.jpg"]
    others = {"albums/trip/.DS_Store": b"", "notes/list.doc": b"", "nested/inner/b.jpg": 2}
    album.write_files({"a.jpg": 1} | dict.fromkeys(copies, 1) | others)
    expected = album / "albums", album / "albums/2020", album / "albums/trip"
    assert album.plan(keep="oldest").emptied_directories == expected
    album.write_files({"only/inbox/b.jpg": 2})
    assert album.plan("only/inbox", against=album / "nested").emptied_directories == (album / "only/inbox",)


def test_hidden_system_directory_is_cleaned_only_if_given(album, monkeypatch):
    album.write_files({"AppData/a.jpg": 1, "AppData/b.jpg": 1, "c.jpg": 1})
    hidden = os.stat(album / "AppData")
    monkeypatch.setattr(scope, "is_hidden", lambda status: os.path.samestat(status, hidden))
    assert not album.plan(keep="oldest").removals
    assert not album.plan(keep="newest", picks=album.root).removals
    assert album.get_names(album.plan("AppData", keep="oldest").removals) == ["AppData/b.jpg"]


@pytest.mark.parametrize("name", [".cover.jpg", "cover", ".hidden/deep/cover.txt"])
def test_target_of_an_unindexed_link_stays(pair, name):
    stale_plan = pair.plan()
    (pair / name).parent.mkdir(parents=True, exist_ok=True)
    intermediate = pair.root.with_name("intermediate")
    create_symlink(intermediate, pair / "old/b.jpg")
    create_symlink(pair / name, intermediate)
    create_symlink(pair / "loop", pair / "loop")
    assert f"{pair / name} leads to it" in pair.get_reasons(pair.plan(picks=pair.root))["old/b.jpg"]
    assert not pair.index.clean(stale_plan).done


@pytest.mark.parametrize("form", ["upscaled", "bordered", "cropped", "recompressed"])
def test_the_original_is_kept(album, form):
    album.write_files({"a.jpg": (1, form), "z.jpg": 1})
    album.clean(picks=[album / "a.jpg"])
    assert list(album.read_visible_files()) == ["z.jpg"]


def test_a_damaged_file_is_not_kept(album):
    album.write_files({"a.jpg": encode_photo(1)[: len(encode_photo(1)) // 2], "b.jpg": (1, "small")})
    album.clean(picks=[album.root], keep="oldest")
    assert "b.jpg" in album.read_visible_files()


@pytest.mark.parametrize(
    ("rule", "kept"), [("oldest", "x/a.jpg"), ("newest", "z/a.jpg"), ("y", "y/a.jpg"), ("largest", "x/a.jpg")]
)
def test_keep_rules(album, rule, kept):
    album.write_files({"x/a.jpg": 1, "y/a.jpg": 1, "z/a.jpg": 1})
    album.clean(keep=album / rule if rule == "y" else rule)
    assert list(album.read_visible_files()) == [kept]


def test_no_rule_removes_a_better_file_for_a_worse(pair):
    plan = pair.plan(keep="newest")
    assert not plan.removals
    assert "more pixels than the kept file" in pair.get_reasons(plan)["a.jpg"]
    assert not pair.plan(keep="newest", picks=[pair.root]).removals


@pytest.mark.parametrize(
    ("form", "reason"), [("cropped", "crop"), ("gray", "grey"), ("rotated", "turned"), ("bordered", "border")]
)
def test_an_edit_is_listed_and_is_removed_only_when_picked(album, form, reason):
    album.write_files({"a.jpg": 1, "edit.jpg": (1, form)})
    plan = album.plan()
    assert not plan.removals
    assert [(reason in each.reason, each.pickable) for each in plan.left] == [(True, True)]
    (removal,) = album.plan(picks=[album / "edit.jpg"]).removals
    assert (removal.path.name, removal.picked) == ("edit.jpg", True)


def test_another_format_is_removed_only_when_picked(album):
    album.write_files({"master.tif": (1, "tiff"), "print.jpg": 1})
    assert "another format" in album.get_reasons(album.plan())["print.jpg"]
    album.clean(picks=album / "print.jpg")
    assert list(album.read_visible_files()) == ["master.tif"]


def test_metadata_that_the_kept_file_lacks_is_removed_only_when_picked(album):
    album.write_files({"a.jpg": 1, "tagged.jpg": (1, "tagged")})
    assert not album.plan().removals
    assert "metadata" in album.get_reasons(album.plan(keep="largest"))["tagged.jpg"]
    assert album.get_names(album.plan(keep="largest", picks=[album / "tagged.jpg"]).removals) == [
        "tagged.jpg"
    ]


def test_an_edit_that_exists_twice_is_kept_once(album):
    album.write_files({"a.jpg": 1, "crop.jpg": (1, "cropped"), "crop2.jpg": (1, "cropped")})
    (removal,) = album.plan().removals
    assert {removal.path.name, removal.keeper.name} == {"crop.jpg", "crop2.jpg"}
    assert removal.relation == "identical"


def test_each_given_directory_keeps_its_own_copy(album):
    album.write_files({"main/a.jpg": 1, "main/b.jpg": 1, "backup/a.jpg": 1, "backup/b.jpg": (1, "small")})
    plan = album.plan("main", "backup")
    assert album.get_names(plan.removals) == ["backup/b.jpg", "main/b.jpg"]
    assert all(removal.path.parent == removal.keeper.parent for removal in plan.removals)
    assert ["backup" in each.reason for each in plan.left] == [True]


def test_a_given_directory_inside_another_counts_as_its_own(album):
    album.write_files({"a.jpg": 1, "backup/a.jpg": 1})
    assert not album.plan(".", "backup").removals


@pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/shm as a second volume")
def test_against_another_drive(album):
    support.require(os.path.isdir("/dev/shm"), "needs a second volume")
    album.write_files({"a.jpg": 1})
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        card = Path(name)
        (card / "a.jpg").write_bytes(encode_photo(1))
        assert not album.plan(".", card).removals
        assert (
            "another volume"
            in album.plan(Path("/"), groups=album.index.duplicates(), links={}).left[0].reason
        )
        (move,) = album.clean(card, against=[album.root]).done
        assert move.target_path.is_relative_to(card)
        album.index.undo()
        assert os.listdir(card) == ["a.jpg"]


def test_against_removes_only_what_that_side_has_and_never_touches_it(album):
    library = {"library/z.jpg": 1, "library/z2.jpg": 1, "library/small.jpg": (2, "small")}
    album.write_files(
        {"inbox/a.jpg": 1, "inbox/better.jpg": 2, "inbox/new.jpg": 3, "inbox/new2.jpg": 3} | library
    )
    album.clean("inbox", against=[album / "library"])
    assert set(album.read_visible_files()) == {
        "inbox/better.jpg",
        "inbox/new.jpg",
        "inbox/new2.jpg",
        *library,
    }
    assert not album.plan("inbox", against=[album / "library"], picks=[album.root]).removals
    album.clean("inbox", against=[album / "library"], picks=[album / "inbox/better.jpg"])
    assert set(album.read_visible_files()) == {"inbox/new.jpg", "inbox/new2.jpg", *library}


@pytest.mark.parametrize(("own", "other", "kept"), [(".", "in", "in/a.jpg"), ("in", ".", "a.jpg")])
def test_against_with_one_directory_inside_the_other(album, own, other, kept):
    album.write_files({"a.jpg": 1, "in/a.jpg": 1})
    album.clean(own, against=[album / other])
    assert list(album.read_visible_files()) == [kept]


def test_a_directory_is_not_cleaned_against_itself(pair):
    create_symlink(pair.root.parent / "alias", pair.root)
    with pytest.raises(UsageError, match="against itself"):
        pair.index.plan_clean(pair.root, against=pair.root.parent / "alias")


def test_protected_files_stay_and_replace_identical_ones(album):
    album.write_files({"a.jpg": 1, "safe/deep/a.jpg": 1, "safe/b.jpg": (1, "small"), "safe2/a.jpg": 1})
    create_symlink(album.root.parent / "alias", album / "safe")
    album.clean(protect=[album.root.parent / "alias"], picks=[album.root])
    assert set(album.read_visible_files()) == {"safe/deep/a.jpg", "safe/b.jpg"}


@pytest.mark.parametrize("option", ["protect", "against", "picks"])
def test_a_mistyped_path_is_refused(pair, option):
    with pytest.raises(UsageError, match="no such file or directory"):
        pair.index.plan_clean(pair.root, **{option: [pair / "typo"]})


def test_picking_what_is_no_copy_is_refused(pair):
    pair.write_files({"only.jpg": 2})
    with pytest.raises(UsageError, match="not a copy"):
        pair.plan(picks=[pair / "only.jpg"])


@pytest.mark.parametrize("given", [".", "Photos Library.photoslibrary/originals"])
def test_a_managed_library_is_never_touched(album, given):
    inside = {f"Photos Library.photoslibrary/originals/{name}.jpg": 1 for name in "ab"}
    album.write_files(inside | {"z.jpg": 1})
    assert not album.plan(given).removals  # Photos may swap its originals for previews.
    album.clean(given, picks=[album.root], keep="newest")
    assert set(inside) <= set(album.read_visible_files())


def test_target_of_an_indexed_link_stays(pair):
    create_symlink(pair / "favorite.jpg", pair / "old/b.jpg")
    plan = pair.plan(picks=[pair.root])
    assert not plan.removals
    assert "favorite.jpg leads to it" in pair.get_reasons(plan)["old/b.jpg"]


def test_links_are_neither_kept_files_nor_removed(album):
    outside = album.root.with_name("outside")
    outside.mkdir()
    (outside / "a.jpg").write_bytes(encode_photo(1))
    (outside / "b.jpg").write_bytes(encode_photo(2, "small"))
    album.write_files({"small.jpg": (1, "small"), "b.jpg": 2})
    create_symlink(album / "linked", outside)
    assert not album.plan(picks=[album.root]).removals


def test_hard_links(pair):
    os.link(pair / "a.jpg", pair / "a2.jpg")
    os.link(pair / "old/b.jpg", pair.root.with_name("elsewhere.jpg"))
    plan = pair.plan()
    assert not plan.removals
    assert "frees nothing" in pair.get_reasons(plan)["old/b.jpg"]
    assert not pair.index.plan_choices([Choice(pair / "a.jpg", [pair / "a2.jpg"])]).removals


def test_an_offline_kept_file_prevents_removal(album):
    album.write_files({"drive/a.jpg": 1, "inbox/a.jpg": 1})
    album.update_index(album / "drive", album / "inbox")
    (album / "drive").rename(album.root.with_name("away"))
    (album / "drive").mkdir()
    assert not album.clean("inbox", against=[album / "drive"], picks=[album.root]).done


def test_a_choice_may_keep_any_file_of_the_group(album):
    album.write_files({"a.jpg": 1, "crop.jpg": (1, "cropped"), "small.jpg": (1, "small")})
    album.update_index()
    album.index.clean(album.index.plan_choices([Choice(album / "crop.jpg", [album / "a.jpg"])]))
    assert list(album.read_visible_files()) == ["crop.jpg", "small.jpg"]


def test_no_choices_remove_a_whole_group_or_an_unrelated_file(pair):
    pair.write_files({"other.jpg": 2, "other2.jpg": 2})
    pair.update_index()
    a, b = pair / "a.jpg", pair / "old/b.jpg"
    for choices in [Choice(a, [b]), Choice(b, [a])], [Choice(a, [a, pair / "other.jpg", pair / "none.jpg"])]:
        plan = pair.index.plan_choices(choices)
        assert not plan.removals
        assert len(plan.left) == sum(len(choice.remove) for choice in choices)


def test_a_plan_built_by_the_caller_is_validated(pair):
    plan = pair.plan()
    (removal,) = plan.removals
    reverse = dataclasses.replace(
        removal, path=removal.keeper, hash=removal.kept_hash, keeper=removal.path, kept_hash=removal.hash
    )
    before = pair.read_all_files()
    for forged in (
        dataclasses.replace(plan, removals=[removal, reverse]),
        dataclasses.replace(plan, protect=(pair / "old",)),
        dataclasses.replace(plan, against=(pair / "old",)),
        Plan(plan.removals, []),
    ):
        assert not pair.index.clean(forged).done
    assert pair.read_all_files() == before
    assert not pair.index.runs()


def test_empty_list_selects_nothing(pair):
    assert pair.plan().removals
    choices = [Choice(pair / "a.jpg", [pair / "old/b.jpg"])]
    for selection in {"folders": []}, {"folders": [pair.root], "against": []}:
        assert not create_plan(pair.index.indexer, lossy=True, **selection).removals
        assert not plan_choices(pair.index.indexer, choices, **selection).removals


def test_a_corrupt_file_that_does_not_decode_is_listed_and_goes_when_picked(album):
    album.write_files({"a.jpg": 1, "b.jpg": b"\0" + encode_photo(1)[1:]})
    before = album.read_all_files()
    assert album.get_reasons(album.plan()) == {"b.jpg": "it is corrupt"}
    assert album.get_names(album.clean(picks=[album / "b.jpg"]).done) == ["b.jpg"]
    album.index.undo()
    assert album.read_all_files() == before
    album.clean(picks=[album / "b.jpg"])
    assert album.get_names(album.index.purge().done) == ["b.jpg"]
