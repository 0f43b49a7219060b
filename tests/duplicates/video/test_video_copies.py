"""Groups of copies of videos, their edits, and the file that is kept."""

import os
import shutil

import av
import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from support import get_shared_path
from synthetic_videos import RATE, SIZE, make_pan, make_sound, make_take
from video_inputs import AUDIO_RATE, EDITS, add_watermark, remux_video, resize_frame, write_edit, write_video

import lookalike
from lookalike.duplicates.video import candidates, signatures
from lookalike.duplicates.video.alignment import align_sequences
from lookalike.duplicates.video.comparison import compare_videos
from lookalike.duplicates.video.streams import list_missing_streams
from lookalike.images.geometry import apply_orientation
from lookalike.images.video_container import open_video

EXPECTED_EDITS = {
    "recompressed.mp4": (),
    "resized.mp4": (),
    "vp9.webm": ("muted",),
    "rotated.mp4": ("turned",),
    "letterboxed.mp4": ("bordered",),
    "watermarked.mp4": ("captioned",),
    "gray.mp4": ("grey",),
    "clip.mp4": ("shortened",),
}


@pytest.fixture(scope="module")
def shared_index(tmp_path_factory):
    with lookalike.Index(tmp_path_factory.mktemp("videos") / "index", jobs=1) as index:
        yield index


def find_groups(index, directory, **arguments):
    groups = index.duplicates(directory, media="videos", **arguments)
    assert not [skip for skip in groups.unchecked if skip.path.is_file()]
    return [{member.entry.path.name: member for member in group.files} for group in groups]


def test_edits_are_named_and_the_original_is_kept(shared_index, tmp_path):
    video = make_pan(1, 8), RATE, [make_sound(1, 8)]
    original = write_edit(tmp_path / "z.mp4", video, options={"crf": "18"})
    for name in EXPECTED_EDITS:
        write_edit(tmp_path / name, video, EDITS[name][0], **EDITS[name][1])
    write_edit(tmp_path / "dubbed.mp4", video, sounds=[make_sound(2, 8)])
    write_edit(tmp_path / "upscaled.mp4", video, lambda frame: resize_frame(frame, 2))
    shutil.copy(original, tmp_path / "z copy.mp4")
    write_video(tmp_path / "other.mp4", make_pan(2, 8), RATE)
    (group,) = find_groups(shared_index, tmp_path)
    expected = EXPECTED_EDITS | {
        "dubbed.mp4": ("redubbed",),
        "upscaled.mp4": (),
        "z.mp4": (),
        "z copy.mp4": (),
    }
    assert {name: member.edits for name, member in group.items()} == expected
    assert (group["z.mp4"].relation, group["z copy.mp4"].relation) == ("keeper", "identical")
    assert group["resized.mp4"].is_no_better and not group["upscaled.mp4"].is_no_better
    assert group["clip.mp4"].time_range == pytest.approx((3.3, 6.2), abs=0.07)
    assert group["clip.mp4"].time_offset == group["clip.mp4"].time_range[0]
    assert shared_index.duplicates(tmp_path).verified_pair_count == 0


def test_videos_that_only_resemble_each_other_are_no_copies(shared_index, tmp_path):
    black, intro = [np.zeros((*SIZE[::-1], 3), np.uint8)] * 30, make_pan(10, 5)
    fade = [
        (frame * level).astype(np.uint8)
        for frame, level in zip(make_take(9, 2), np.linspace(0, 1, 20), strict=True)
    ]
    for n in range(2):
        write_video(tmp_path / f"take{n}.mp4", make_take(n), RATE)
        write_video(tmp_path / f"fade{n}.mp4", fade + make_take(n + 2, 2), RATE)
        write_video(tmp_path / f"episode{n}.mp4", intro + make_pan(11 + n, 2), RATE)
        write_video(tmp_path / f"late{n}.mp4", black + make_pan(13 + n, 1), RATE)
        write_video(tmp_path / f"black{n}.mp4", black[n:], RATE)
    write_video(tmp_path / "take_copy.mkv", make_take(0), RATE, options={"crf": "30"})
    assert [sorted(group) for group in find_groups(shared_index, tmp_path)] == [
        ["take0.mp4", "take_copy.mkv"]
    ]


def make_pan_on_white(seed):
    """Return a pan at low contrast, so that a watermark dominates it and brightening clips much of it."""
    return [(255 - (255 - frame) * 0.3).astype(np.uint8) for frame in make_pan(seed)]


def test_a_dominant_watermark_does_not_hide_a_copy(shared_index, tmp_path):
    video = make_pan_on_white(30), RATE, []
    write_edit(tmp_path / "original.mp4", video)
    write_edit(tmp_path / "marked.mp4", video, add_watermark)
    (group,) = find_groups(shared_index, tmp_path)
    assert group["original.mp4"].relation == "keeper" and group["marked.mp4"].edits == ("captioned",)


def test_a_copy_with_clipped_highlights_matches_in_either_order(tmp_path):
    video, files = (make_pan_on_white(30), RATE, []), []
    for path in (
        write_edit(tmp_path / "original.mp4", video),
        write_edit(tmp_path / "clipped.mp4", video, lambda frame: frame.clip(0, 215) + 40),
    ):
        with open_video(path) as opened:
            outline = signatures.compute_outline(opened)
        with open_video(path) as opened:
            files.append((outline, signatures.compute_sequence(opened, 4, outline.margins)))
    forward, backward = (compare_videos(*zip(*pair, strict=True)) for pair in (files, files[::-1]))
    assert "retoned" in forward.edits and backward == forward.swap_order()


def test_a_truncated_file_is_never_kept(shared_index, tmp_path):
    frames = make_pan(20, 8)
    path = write_video(tmp_path / "a.mkv", frames, RATE, options={"crf": "12"})
    os.truncate(path, path.stat().st_size * 8 // 10)
    write_video(tmp_path / "b.mkv", [resize_frame(frame, 0.5) for frame in frames], RATE)
    (group,) = find_groups(shared_index, tmp_path, keep="largest")
    assert group["b.mkv"].relation == "keeper" and group["a.mkv"].edits == ("shortened", "truncated")


def test_a_brief_redaction_is_an_edit_and_a_still_video_has_copies(shared_index, tmp_path):
    frames = [frame.copy() for frame in make_pan(21, 8)]
    write_video(tmp_path / "a.mp4", frames, RATE)
    for frame in frames[40:44]:
        frame[40:70, 60:90] = 0
    write_video(tmp_path / "b.mp4", frames, RATE)
    remux_video(write_video(tmp_path / "c.mp4", make_pan(22, speed=0), RATE), tmp_path / "d.mkv")
    relations = {
        tuple(sorted(g)): {m.relation for m in g.values()} for g in find_groups(shared_index, tmp_path)
    }
    assert relations == {("a.mp4", "b.mp4"): {"keeper", "edited"}, ("c.mp4", "d.mkv"): {"keeper", "same"}}


@pytest.mark.slow
def test_only_the_pattern_samples_are_copies(shared_index):
    (group,) = find_groups(shared_index, get_shared_path("data/videos"))
    assert len(group) == 5 and group["pattern-longer-no-bar.mp4"].relation == "keeper"


def write_subtitled_video(path, cues):
    source = write_video(path.with_suffix(".mp4"), make_pan(1), RATE)
    lines = (f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n},900\n{cue}\n\n" for n, cue in enumerate(cues))
    path.with_suffix(".srt").write_text("".join(lines))
    with av.open(path, "w") as output, av.open(source) as video, av.open(path.with_suffix(".srt")) as text:
        streams = {each: output.add_stream_from_template(each.streams[0]) for each in (video, text)}
        streams[text].metadata["language"] = "fra"
        for container, stream in streams.items():
            for packet in container.demux():
                if packet.size:
                    packet.stream = stream
                    output.mux(packet)
    return path


def test_missing_subtitles_are_listed(tmp_path):
    first, same = (write_subtitled_video(tmp_path / name, ["un", "deux"]) for name in ("a.mkv", "b.mkv"))
    other = write_subtitled_video(tmp_path / "c.mkv", ["un", "trois"])
    assert list_missing_streams(first, same) == list_missing_streams(tmp_path / "a.mp4", first) == []
    assert (
        list_missing_streams(first, other)
        == list_missing_streams(first, tmp_path / "a.mp4")
        == ["subtitles (fra)"]
    )


def test_missing_audio_is_listed(tmp_path):
    def write_sounds(name, *sounds, **arguments):
        return write_video(
            tmp_path / name,
            make_pan(1)[: len(sounds[0]) * RATE // AUDIO_RATE],
            RATE,
            sounds=sounds,
            **arguments,
        )

    first, second = make_sound(1), make_sound(2)
    both, one = write_sounds("a.mp4", first, second), write_sounds("b.mkv", second, audio_codec="mp2")
    clip, silent = write_sounds("c.mp4", second[2 * AUDIO_RATE :]), write_sounds("d.mp4", 0 * first)
    assert list_missing_streams(one, both) == list_missing_streams(silent, one) == []
    assert list_missing_streams(clip, one, 2) == list_missing_streams(one, clip, -2) == []
    assert list_missing_streams(both, one) == list_missing_streams(one, silent) == ["audio"]
    assert list_missing_streams(silent, write_video(tmp_path / "e.mp4", make_pan(1), RATE)) == ["audio"]
    assert list_missing_streams(write_sounds("f.mp4", second + first), one) == ["audio"]


@seed(0)
@settings(max_examples=20, deadline=None)
@given(st.integers(0, 60), st.integers(8, 40), st.integers(1, 8))
def test_alignment_recovers_the_offset_and_orientation(start, length, orientation):
    luma = np.random.default_rng(0).integers(0, 256, (100, 32, 32), np.uint8)
    clip = np.array([apply_orientation(sample, orientation) for sample in luma[start : start + length]])
    whole, part = (
        signatures.Sequence(0.125, each, np.zeros((len(each), 4, 4, 2)), each[0]) for each in (luma, clip)
    )
    restored = signatures.unpack_sequence(signatures.pack_sequence(part))
    pair = align_sequences(whole, restored)
    assert pair.time_offset == pytest.approx(start / 8, abs=0.01)
    assert np.abs(pair.first.luma - pair.second.luma)[1:-1].mean() < 3


def test_the_forest_finds_copies_among_many_videos():
    rng = np.random.default_rng(0)
    originals = rng.uniform(0, 60, (1000, 4, 64))
    rows = (
        np.concatenate([originals, originals[:100] + rng.normal(0, 3, (100, 4, 64))]).clip(0).astype(np.uint8)
    )
    found = candidates.find_candidates([signatures.Outline(None, (0, 0), each, 4) for each in rows])
    assert [row[:1] for row in found[1000:]] == [[index] for index in range(100)]
