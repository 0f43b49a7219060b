"""What `clean` does with videos, with other shots of a burst, and with corrupt files."""

import dataclasses

import numpy as np
import pytest
import support
import video_inputs

from lookalike.cleanup import Choice
from lookalike.cleanup.companions import group_file_names


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """The bytes of a silent video, and of coarser encodings of it without and with sound."""
    directory, photo = tmp_path_factory.mktemp("videos"), np.asarray(support.make_photo(1, (192, 128)))
    frames = [np.roll(photo, 3 * number, axis=1) for number in range(30)]
    sound = np.random.default_rng(0).uniform(-0.3, 0.3, 3 * 44100).astype(np.float32)
    variants = {"original": ("14", []), "coarse": ("28", []), "sound": ("28", [sound])}
    for name, (crf, sounds) in variants.items():
        video_inputs.write_video(
            directory / f"{name}.mp4", frames, 10, "libx264", options={"crf": crf}, sounds=sounds
        )
    return {name: (directory / f"{name}.mp4").read_bytes() for name in variants}


def test_an_identical_video_goes_with_its_sidecars(album, videos):
    album.write_files(dict.fromkeys(["a.mp4", "x/b.mp4", "y/c.mp4"], videos["original"]))
    album.write_files({"a.mp4.xmp": b"stars", "x/b.mp4.xmp": b"stars", "y/c.en.srt": b"words"})
    album.write_files({"p.jpg": 1, "x/p.jpg": 1})
    assert album.get_names(album.plan(lossy=False, media="images").removals) == ["x/p.jpg"]
    before, plan = album.read_all_files(), album.plan(lossy=False, media="videos")
    assert album.get_reasons(plan) == {"y/c.mp4": "the kept file has no companion identical to c.en.srt"}
    assert album.get_names(album.index.clean(plan).done) == ["x/b.mp4", "x/b.mp4.xmp"]
    album.index.undo()
    assert album.read_all_files() == before
    assert album.index.get_entry(album / "x/b.mp4").duration == pytest.approx(3)


def test_a_video_beside_an_image_of_its_name_stays_a_companion(album, videos):
    album.write_files(
        dict.fromkeys(["film.mp4", "x/b.mp4", "x/b-1.mp4"], videos["original"]) | {"x/b.jpg": 1}
    )
    plan = album.plan(lossy=False)
    assert (plan.removals, album.get_reasons(plan)) == ([], {"x/b-1.mp4": "it is a companion of b.jpg"})


def test_another_encoding_needs_lossy(album, videos):
    album.write_files({"a.mp4": videos["original"], "b.mp4": videos["coarse"]})
    plan = album.plan(lossy=False)
    assert (plan.removals, plan.lossy_gain) == ([], len(videos["coarse"]))
    assert album.get_names(album.plan(lossy=True).removals) == ["b.mp4"]


def test_no_pick_loses_a_soundtrack(album, videos):
    album.write_files({"a.mp4": videos["original"], "b.mp4": videos["sound"]})
    album.update_index()
    plan = album.index.plan_choices([Choice(album / "a.mp4", [album / "b.mp4"])])
    assert not plan.removals and "streams that the kept file lacks (audio" in plan.left[0].reason


def replace_members(groups, **changes):
    return [
        dataclasses.replace(g, files=[g.keep, *(dataclasses.replace(m, **changes) for m in g.files[1:])])
        for g in groups
    ]


def test_another_shot_goes_only_when_picked(pair):
    groups = replace_members(pair.index.duplicates(pair.root), relation="near_duplicate")
    assert not pair.plan(groups=groups, picks=[pair.root]).removals
    for options in ({"picks": [pair / "old/b.jpg"]}, {"picks": [pair.root], "near_duplicates": True}):
        assert [each.relation for each in pair.plan(groups=groups, **options).removals] == ["near-duplicate"]


@pytest.mark.parametrize("corruption", ["corrupt", "outvoted", "undetermined"])
def test_a_file_that_may_be_corrupt_goes_only_when_picked(pair, corruption):
    groups = replace_members(pair.index.duplicates(pair.root), corruption=corruption)
    assert "corrupt" in pair.plan(groups=groups).left[0].reason
    assert pair.plan(groups=groups, picks=[pair.root]).removals


def test_names_are_grouped_with_their_companions():
    expected = [
        ["IMG_1.HEIC", "IMG_E1.HEIC", "IMG_1.MOV", "IMG_O1.AAE", "._IMG_1.MOV"],
        ["a(1).jpg", "a.jpg(1).json"],
        ["a.jpg", "a.jpg.json"],
        ["clip.mp4", "clip.THM", "clip.mp4.json"],
    ]
    assert (
        group_file_names([name for group in expected for name in group] + ["notes.txt", "b.xmp"]) == expected
    )
