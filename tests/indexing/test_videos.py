"""Indexing videos: bad input, Live Photos, `media`, and items."""

import os
import shutil
import socket

import av
import numpy as np
import pytest
from support import make_photo, require, write_photos
from synthetic_videos import RATE, make_pan, make_sound
from video_inputs import AUDIO_RATE, encode_sound, write_video

import lookalike
from lookalike.errors import UnreadableImage
from lookalike.images.video_container import open_video
from lookalike.images.video_frames import iter_video_items
from lookalike.indexing.feature_extraction import ExtractionJob, extract_batch
from lookalike.methods import get_extractor

METHODS = ["histogram"]


def list_indexed_names(index):
    rows = index.catalogue.db.execute("SELECT name FROM files WHERE content IS NOT NULL")
    return sorted(os.fsdecode(name) for (name,) in rows)


def extract_file(path):
    return extract_batch([get_extractor(METHODS[0])], [], [ExtractionJob(bytes(path), 0, {})])[0]


def test_a_still_finds_its_video_and_time(index, tmp_path):
    shots = [make_pan(seed, 3, speed=0) for seed in range(4)]
    path = write_video(tmp_path / "p/a.mp4", [frame for shot in shots for frame in shot], RATE)
    write_video(tmp_path / "p/b.mkv", make_pan(9), RATE)
    assert index.add(tmp_path / "p", METHODS).added == 2
    first, second = index.search(shots[2][0][::2, ::2], method=METHODS[0])
    assert (first.path, first.duration) == (path, 12) and 6 <= first.time < 9 and second.path != path
    path.rename(tmp_path / "p/c.mp4")
    summary = index.add(tmp_path / "p", METHODS)
    assert (summary.moved, summary.described) == (1, 0)


@pytest.mark.parametrize(
    ("name", "codec", "muxer_options"),
    [
        ("a.mp4", "libx264", {"movflags": "faststart"}),
        ("b.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mkv", "libx264", None),
        ("a.avi", "mpeg4", None),
        ("a.wmv", "wmv2", None),
        ("a.mts", "libx264", None),
        ("a.m2t", "libx264", None),
        ("a.mpg", "mpeg2video", None),
    ],
)
def test_a_truncated_file_is_read_as_far_as_it_goes(tmp_path, name, codec, muxer_options):
    path = write_video(
        tmp_path / name, make_pan(1, 10), RATE, codec, options={"g": "10"}, muxer_options=muxer_options
    )
    assert not extract_file(path).is_truncated
    os.truncate(path, path.stat().st_size * 6 // 10 + 99)  # within an MPEG packet
    result = extract_file(path)
    assert result.is_truncated and 3 < result.item_times[-1] < result.image_info.duration < 8


def test_unreadable_files_are_skipped_with_their_reasons(index, tmp_path):
    data = write_video(tmp_path / "p/good.mkv", make_pan(1), RATE).read_bytes()
    (tmp_path / "p/half.mkv").write_bytes(data[: len(data) * 3 // 4])
    (tmp_path / "p/no_index.mp4").write_bytes(
        write_video(tmp_path / "a.mp4", make_pan(1)).read_bytes()[:3000]
    )
    (tmp_path / "p/empty.mov").touch()
    (tmp_path / "p/module.mts").write_text("export const answer = 42;\n")
    make_photo(0).save(tmp_path / "p/still.mov", "JPEG")
    with av.open(tmp_path / "p/sound.mp4", "w") as container:
        encode_sound(container, container.add_stream("aac", AUDIO_RATE, layout="mono"), make_sound(0))
    summary = index.add(tmp_path / "p", METHODS)
    assert {skip.path.name: skip.reason for skip in summary.skipped} == {
        "empty.mov": "empty file",
        "module.mts": "not a video",
        "no_index.mp4": "damaged",
        "sound.mp4": "audio only",
    }
    assert summary.truncated == [tmp_path / "p/half.mkv"] and "1 read in part" in str(summary)
    assert list_indexed_names(index) == ["good.mkv", "half.mkv", "still.mov"]


@pytest.mark.parametrize(
    "template",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile '{}'\n",
        '<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" profiles="urn:mpeg:dash:profile:isoff-on-demand:2011">'
        '<Period><AdaptationSet mimeType="video/mp4"><Representation><BaseURL>{}</BaseURL>'
        "</Representation></AdaptationSet></Period></MPD>",
    ],
    ids=["hls", "concat", "dash"],
)
def test_a_playlist_opens_no_file_or_address(tmp_path, monkeypatch, template):
    monkeypatch.chdir(tmp_path)
    target = write_video(tmp_path / "target.ts", make_pan(1), RATE)
    with socket.create_server(("127.0.0.1", 0)) as server:
        for reference in target.name, target, f"http://127.0.0.1:{server.getsockname()[1]}/target.ts":
            (path := tmp_path / "playlist.mp4").write_text(template.format(reference))
            assert extract_file(path).reason == "not a video"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_name_is_no_url(tmp_path, monkeypatch):
    require(os.name != "nt", "Windows has no colon in names")
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "a.mp4", make_pan(1), RATE)
    (tmp_path / "concat:a.mp4").write_text("text")
    with pytest.raises(UnreadableImage, match="not a video"), open_video("concat:a.mp4"):
        pass


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mts", "libx264"), ("a.avi", "mpeg4")])
def test_corrupt_bytes_raise_only_unreadable_image(tmp_path, name, codec):
    data = write_video(tmp_path / name, make_pan(1, 1), 25, codec).read_bytes()
    rng, read_count = np.random.default_rng(0), 0
    for _ in range(40):
        corrupt = np.frombuffer(data, np.uint8).copy()
        corrupt[rng.integers(len(data), size=30)] = rng.integers(256, size=30)
        try:
            read_count += bool([picture.pixels(32) for _, picture in iter_video_items(corrupt.tobytes())])
        except UnreadableImage as error:
            assert error.name == "the video"
    assert read_count > 5


@pytest.mark.slow
def test_a_video_has_no_size_limit(tmp_path):
    path = write_video(tmp_path / "a.mp4", make_pan(1), RATE)
    with path.open("ab") as file:
        file.write(b"\0\0\0\0free")  # a box that extends to the end of the file
    os.truncate(path, 2_200_000_000)
    assert extract_file(path).size == 2_200_000_000


def test_a_live_photo_video_is_no_result_while_its_still_exists(index, tmp_path):
    live, poster = write_photos(tmp_path / "p", [1, 2])
    write_video(live.with_suffix(".MOV"), make_pan(1, 3), RATE)
    write_video(poster.with_suffix(".mp4"), make_pan(2, 8), RATE)
    summary = index.add(tmp_path / "p", METHODS)
    assert (summary.live_photo_videos, summary.skipped) == (1, [])
    assert list_indexed_names(index) == ["1.jpg", "2.jpg", "2.mp4"]
    live.rename(tmp_path / "still.jpg")
    index.add(tmp_path / "p", METHODS)
    assert list_indexed_names(index) == ["1.MOV", "2.jpg", "2.mp4"]
    shutil.copy(tmp_path / "still.jpg", live)
    index.add(tmp_path / "p", METHODS)
    assert list_indexed_names(index) == ["1.jpg", "2.jpg", "2.mp4"]


def test_media_leaves_the_other_kind_as_it_is(index, tmp_path):
    write_photos(tmp_path / "p", [1])
    write_video(tmp_path / "p/a.mp4", make_pan(1), RATE)
    index.add(tmp_path / "p", METHODS, media="videos")
    assert list_indexed_names(index) == ["a.mp4"]
    write_video(tmp_path / "p/b.mp4", make_pan(2), RATE)
    index.add(tmp_path / "p", METHODS, media="images")
    assert list_indexed_names(index) == ["1.jpg", "a.mp4"]
    assert index.add(tmp_path / "p", METHODS).added == 1


def test_a_new_method_describes_the_stored_items(tmp_path):
    """Another version of FFmpeg may choose other frames than those in the index."""
    write_video(tmp_path / "p/a.mp4", make_pan(1), RATE)
    with lookalike.Index(tmp_path / "index") as index:
        index.add(tmp_path / "p", METHODS)
        with index.catalogue.transaction() as db:
            db.execute("DELETE FROM items WHERE id = (SELECT max(id) FROM items)")
        assert index.add(tmp_path / "p", ["fingerprint"]).described == 1
        query = "SELECT count(*) FROM items i JOIN descriptors d ON d.item = i.id GROUP BY method"
        assert len(set(index.catalogue.db.execute(query))) == 1
