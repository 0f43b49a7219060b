"""The library's review: decisions, marks, changes on disk, and bulk plans."""

import os

import pytest
from cleanup.albums import Album, encode_photo
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

from lookalike.cleanup.review import compute_plan_digest
from lookalike.errors import LookalikeError, NotFound, UsageError
from lookalike.indexing import preemption

TRIPLET = {"a.jpg": 1, "b.jpg": 1, "c.jpg": 1}


@pytest.fixture(autouse=True)
def _restart_scans_at_once(monkeypatch):
    monkeypatch.setattr(preemption, "RESTART_DELAY", 0)


def start_review(album, files, directory=""):
    album.write_files(files)
    review = album.index.review(album / directory)
    return review, review.scan_duplicates().groups


def list_names(group):
    return [member.entry.path.name for member in group.members.values()]


def list_open_groups(review, **options):
    return [list_names(group) for group in review.scan_duplicates(**options).groups if not group.outcome]


@pytest.mark.parametrize("number", range(3))
def test_not_copies_separates_only_the_selected_of_identical_files(album, number):
    review, (group,) = start_review(album, TRIPLET)
    name, expected = list(TRIPLET)[number], [name for name in TRIPLET if name != list(TRIPLET)[number]]
    review.mark_not_copies(group, [number])
    assert list_names(group) == expected and review.get_cautions(group) == {}
    assert list_open_groups(review) == [expected]
    assert album.get_names(album.plan().removals) == expected[1:]

    os.rename(album / name, album / "renamed.jpg")
    assert list_open_groups(review) == [expected]
    (mark,) = review.list_marks()
    assert (mark.separated.path.name, album.get_names(mark.files)) == ("renamed.jpg", expected)
    review.remove_marks([mark.key])
    assert review.is_outdated and not review.list_marks()
    assert len(list_open_groups(review, resume=True)[0]) == 3


def test_separating_an_identical_file_leaves_the_others_copies_of_the_kept_one(album):
    review, (group,) = start_review(album, {"a.jpg": 1, "b.jpg": 1, "small.jpg": (1, "small")})
    review.mark_not_copies(group, [1])
    assert list_open_groups(review) == [["a.jpg", "small.jpg"]]


def test_one_separation_is_one_mark_and_the_command_can_remove_it(album):
    review, (group,) = start_review(album, {"a.jpg": 1, "b.jpg": (1, "small"), "c.jpg": (1, "cropped")})
    review.mark_not_copies(group, [2])
    (mark,) = review.list_marks()
    assert (mark.separated.path.name, album.get_names(mark.files)) == ("c.jpg", ["a.jpg", "b.jpg"])
    album.index.forget_not_copies([album / name for name in TRIPLET])
    review.check_files([group])
    assert list_names(group) == list(TRIPLET) and not review.decisions


def test_a_decision_is_bound_to_the_files_and_the_plan_that_were_shown(album):
    review, (group,) = start_review(album, TRIPLET)
    version, digest = group.version, compute_plan_digest(review.plan_removal(group, [0]))
    album.write_files({"a.xmp": b"rating"})
    with pytest.raises(LookalikeError, match="sidecars have changed"):
        review.remove_files(group, [0], version, digest)
    os.unlink(album / "b.jpg")
    for decide in (review.remove_files, review.mark_not_copies):
        with pytest.raises(LookalikeError, match="group have changed"):
            decide(group, [0], version)
    assert set(album.read_all_files()) == {"a.jpg", "a.xmp", "c.jpg"}


def test_a_group_follows_the_disk_and_keeps_its_position(album):
    review, (first, second) = start_review(album, TRIPLET | {"d.jpg": 2, "e.jpg": 2})
    review.keep_files(second)
    os.unlink(album / "a.jpg")
    review.check_files([first])
    assert (list_names(first), first.current_group.keep.entry.path.name) == (["b.jpg", "c.jpg"], "b.jpg")
    assert review.is_outdated

    album.write_files({"f.jpg": 1, "g.jpg": 3, "h.jpg": 3})
    groups = review.scan_duplicates(resume=True).groups
    assert [(each.position, list_names(each), each.outcome) for each in groups] == [
        (1, ["b.jpg", "c.jpg", "f.jpg"], None),
        (2, ["d.jpg", "e.jpg"], "kept all"),
        (3, ["g.jpg", "h.jpg"], None),
    ]
    assert groups[1] is second and not review.is_outdated
    with pytest.raises(NotFound):
        review.remove_files(first, [1])


def test_decisions_follow_the_undo_of_another_program_and_outlast_a_scan(album):
    review, (first, second) = start_review(album, TRIPLET | {"d.jpg": 2, "e.jpg": 2})
    _, decision = review.remove_files(first, [1, 2])
    review.remove_files(second, [1])
    review.check_files([first, second])
    assert not review.is_outdated
    album.index.undo()
    review.check_files([])
    assert (first.outcome, second.outcome, review.decisions) == ("removed 2 files", None, [decision])
    review.scan_duplicates()
    assert len(review.undo_decision(decision).done) == 2 and review.is_outdated


LIBRARY = {
    "old/a.jpg": 1,
    "new/a.jpg": 1,
    "old/b.jpg": 2,
    "new/b.jpg": 2,
    "new/b small.jpg": (2, "small"),
    "old/c.jpg": 3,
    "old/c copy.jpg": 3,
    "old/c copy.xmp": b"rating",
    "old/d.jpg": 4,
    "old/d crop.jpg": (4, "cropped"),
}


def test_a_bulk_plan_is_that_of_clean_and_is_undone_as_one_run(album):
    review, _ = start_review(album, LIBRARY)
    files, bulk = album.read_all_files(), review.plan_bulk()
    assert bulk.plan.removals == album.plan(lossy=False).removals
    assert (bulk.group_count, album.get_names(bulk.plan.removals)) == (4, ["new/a.jpg", "new/b.jpg"])
    outcome, decision = review.apply_bulk(bulk)
    assert [(run.id, run.held) for run in album.index.runs()] == [(outcome.run, 2)]
    assert [group.outcome for group in decision.groups].count("removed 1 file") == 1

    review.undo_decision(decision, decision.groups[0])
    assert album.index.runs()[0].held == 1 and not decision.groups[0].decisions
    review.undo_decision(decision)
    assert album.read_all_files() == files and not review.decisions


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"relation": "identical"}, ["new/a.jpg"]),
        ({"keep": "newest", "relation": "identical"}, ["old/a.jpg", "old/c.jpg"]),
        ({"directory": "old"}, []),
        ({"directory": "new", "lossy": True}, ["new/a.jpg", "new/b small.jpg", "new/b.jpg"]),
        ({"min_gain": len(encode_photo(1)) * 3 // 2 - 5000, "relation": "identical"}, []),
    ],
)
def test_a_bulk_plan_follows_the_filters_and_the_keep_rule(album, options, expected):
    album.write_files(LIBRARY)
    options = {name: album / value if name == "directory" else value for name, value in options.items()}
    bulk = album.index.review(album.root).plan_bulk(**options)
    assert album.get_names(bulk.plan.removals) == expected


def test_a_bulk_plan_never_overrides_a_choice(album):
    review, groups = start_review(album, {f"{seed}{name}.jpg": seed for seed in range(4) for name in "ab"})
    stale_plan = review.plan_bulk()
    review.keep_files(groups[0])
    with pytest.raises(LookalikeError, match="check the plan again"):
        review.apply_bulk(stale_plan)
    album.index.not_copies([member.entry.path for member in groups[1].group.files])
    bulk = review.plan_bulk(skip_hashes=[groups[2].group.keep.entry.hash])
    assert [each.path for each in bulk.plan.removals] == [groups[3].group.files[1].entry.path]
    assert (bulk.group_count, bulk.skipped_count) == (1, 1)
    with pytest.raises(UsageError, match="relation='twin'"):
        review.plan_bulk("twin")


def test_a_plan_between_directories_spares_the_groups_with_a_choice(album):
    review, groups = start_review(album, {f"{side}/{seed}.jpg": seed for side in "ab" for seed in range(3)})
    review.keep_files(groups[0])
    plan = review.plan_directories(
        album / "a", album / "b", skip_hashes=[groups[1].group.keep.entry.hash]
    ).plan
    assert [each.path for each in plan.removals] == [groups[2].group.keep.entry.path]
    assert (len(plan.left), plan.emptied_directories) == (2, ())


def test_links_close_their_groups_until_they_are_undone(album):
    review, (group,) = start_review(album, TRIPLET)
    files = album.read_all_files()
    outcome, _ = review.apply_bulk(review.plan_bulk(link=True))
    assert set(album.read_all_files()) == set(files) and group.outcome == "linked 2 files"
    assert list_open_groups(review, resume=True) == []
    assert [each.state for each in review.runs.iter_files([outcome.run])[outcome.run]] == ["linked"] * 2
    album.index.undo()
    review.check_files([group])
    assert album.read_all_files() == files and list_names(group) == list(TRIPLET)


def test_a_review_neither_lists_nor_touches_other_directories(album):
    album.write_files({f"private/{name}": 7 for name in ("a.jpg", "b.jpg", "c.jpg")} | {"private/d.jpg": 8})
    album.index.not_copies([album / "private/a.jpg", album / "private/d.jpg"])
    private_run = album.clean("private").run
    album.write_files({"private/x.jpg": 1})
    album.update_index(album / "private")
    review, (group,) = start_review(album, {"public/1/a.jpg": 1, "public/2/a.jpg": 1}, "public")
    assert len(group.members) == 2 and not review.list_marks() and not review.runs.list_runs()
    assert all(each.path.is_relative_to(album / "public") for each in review.find_repeated_directories())
    for attempt in (
        lambda: review.plan_bulk(directory=album / "private"),
        lambda: review.plan_directories(album / "public/1", album / "public/../private"),
        lambda: review.undo_run(private_run),
        lambda: review.remove_marks([album.index.review().list_marks()[0].key]),
    ):
        with pytest.raises(NotFound):
            attempt()
    review.apply_bulk(review.plan_directories(album / "public/1", album / "public/2"))
    assert album.get_names(review.runs.purge_files().done) == ["public/1/a.jpg"]
    assert [run.held for run in album.index.runs()] == [0, 2]


@seed(14)
@settings(max_examples=8, phases=[Phase.generate])
@given(st.lists(st.tuples(st.sampled_from("rnkubscw"), st.integers(0, 5)), min_size=4, max_size=10))
def test_any_actions_keep_each_picture_and_end_equal_to_a_new_scan(tmp_path_factory, actions):
    album = Album(tmp_path_factory.mktemp("actions"))
    with album.index:
        review, _ = start_review(album, {f"{seed}{name}.jpg": seed for seed in (1, 2) for name in "abc"})
        for step, (action, index) in enumerate(actions):
            review.check_files(review.last_scan.groups)
            groups = [group for group in review.last_scan.groups if not group.outcome]
            if action in "rnk" and groups:
                group = groups[index % len(groups)]
                number = list(group.members)[index % len(group.members)]
                decide = {"r": review.remove_files, "n": review.mark_not_copies}.get(action)
                decide(group, [number], group.version) if decide else review.keep_files(group)
            elif action == "u" and review.decisions:
                review.undo_decision(review.decisions[index % len(review.decisions)])
            elif action == "b":
                review.apply_bulk(review.plan_bulk())
            elif action == "s":
                review.scan_duplicates(resume=bool(index))
            elif action == "c":
                album.index.undo()
            elif action == "w":
                album.write_files({f"new{step}.jpg": 1 + index % 2})
            assert {data for data, _ in album.read_visible_files().values()} == {*map(encode_photo, (1, 2))}
        resumed = [
            sorted(list_names(group))
            for group in review.scan_duplicates(resume=True).groups
            if not group.is_obsolete
        ]
        expected = [sorted(names) for names in list_open_groups(album.index.review(album.root))]
        assert sorted(names for names in resumed if len(names) > 1) == sorted(expected)
