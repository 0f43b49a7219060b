"""Frames of videos: their geometry, colors and times, and which of them become items."""

import itertools
import math
from array import array
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from support import get_shared_path, make_photo
from synthetic_videos import RATE, SIZE, make_numbered_frames, make_pan, read_frame_number
from video_inputs import write_video

from lookalike.errors import UsageError
from lookalike.images import video_sampling
from lookalike.images.video_container import PacketTable, is_video, read_video_info
from lookalike.images.video_frames import iter_video_items, open_picture
from lookalike.images.video_sampling import plan_sampling

PHOTO = np.asarray(make_photo(1, SIZE))


@pytest.fixture(params=["dense", "keyframes"])
def sampling_mode(request, monkeypatch):
    if request.param == "keyframes":
        monkeypatch.setattr(video_sampling, "MAX_DENSE_PIXELS", 0)


def get_error(pixels, expected):
    return np.abs(pixels.astype(int) - expected).mean()


def list_item_times(path, **arguments):
    return [time for time, _ in iter_video_items(path, **arguments)]


@pytest.mark.parametrize(
    ("name", "codec", "format"),
    [
        ("a.mp4", "libx264", "MP4"),
        ("a.mov", "libx265", "MOV"),
        ("a.mkv", "libx264", "MKV"),
        ("a.webm", "libvpx-vp9", "WEBM"),
        ("a.avi", "mpeg4", "AVI"),
        ("a.mts", "libx264", "MTS"),
        ("a.3gp", "mpeg4", "3GP"),
        ("a.mpg", "mpeg2video", "MPG"),
        ("a.wmv", "wmv2", "WMV"),
    ],
)
def test_each_format_gives_the_frame_at_a_time(tmp_path, sampling_mode, name, codec, format):
    path = write_video(tmp_path / name, make_numbered_frames(50), 25, codec, options={"g": "12"})
    info = read_video_info(path)
    assert (info.format, info.width, info.height) == (format, *SIZE)
    assert info.duration == pytest.approx(2, abs=0.1)
    times = 0, 0.42, 1.3, 1.94, 60
    assert [read_frame_number(open_picture(path, time)) for time in times] == [0, 10, 32, 48, 49]
    items = list(iter_video_items(path.read_bytes()))
    assert [read_frame_number(picture) for _, picture in items] == [round(25 * time) for time, _ in items]
    assert len(items) >= 3 and items[0][1].facts.frames == 50


@pytest.mark.parametrize(("degrees", "is_flipped"), [(90, False), (180, False), (270, False), (0, True)])
def test_frames_are_upright(tmp_path, degrees, is_flipped):
    def configure(container, stream):
        stream.set_display_rotation(degrees, hflip=is_flipped)  # counterclockwise

    path = write_video(tmp_path / "a.mp4", [PHOTO] * 2, configure=configure)
    expected = np.fliplr(PHOTO) if is_flipped else np.rot90(PHOTO, degrees // 90)
    assert get_error(open_picture(path).pixels(160), expected) < 8
    assert read_video_info(path)[1:3] == expected.shape[1::-1]


def test_a_region_outside_the_frame_is_a_usage_error(tmp_path):
    path = write_video(tmp_path / "a.mp4", [PHOTO])
    assert get_error(open_picture(path, 0, (40, 20, 60, 50)).pixels(60), PHOTO[20:70, 40:100]) < 12
    with pytest.raises(UsageError, match="outside the picture"):
        open_picture(path, 0, (500, 0, 10, 10))


def test_pixels_are_square(tmp_path):
    def configure(container, stream):
        stream.cctx.sample_aspect_ratio = Fraction(2)

    path = write_video(tmp_path / "a.mp4", [PHOTO[:, ::2]] * 2, configure=configure)
    assert get_error(open_picture(path).pixels(160), PHOTO) < 10


def test_interlaced_frames_show_one_field(tmp_path):
    combed = np.full((120, 160, 3), 200, np.uint8)
    combed[1::2] = 50
    path = write_video(tmp_path / "a.mts", [combed] * 50, options={"x264-params": "tff=1"})
    assert open_picture(path).pixels(160).std() < 3


@pytest.mark.parametrize(("transfer", "reference_white"), [(16, 0.58), (18, 0.75)])
def test_hdr_reference_white_becomes_white(tmp_path, transfer, reference_white):
    """The signal levels are those of ITU-R BT.2408 for PQ and HLG."""

    def configure(container, stream):
        stream.cctx.pix_fmt, stream.cctx.color_primaries, stream.cctx.color_trc = "yuv420p10le", 9, transfer

    frame = np.zeros((120, 160, 3), np.uint8)
    frame[:, 80:] = round(255 * reference_white)
    pixels = open_picture(write_video(tmp_path / "a.mp4", [frame] * 2, configure=configure)).pixels(80)
    assert pixels[:, :30].max() < 4 and pixels[:, 50:].min() > 240


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.mts"])
def test_times_start_at_zero_and_follow_a_variable_rate(tmp_path, name):
    times = [100, 100.1, 100.2, 103, 103.1, 107]
    path = write_video(tmp_path / name, make_numbered_frames(6), times=times, options={"bf": "0"})
    assert [read_frame_number(open_picture(path, time)) for time in (0, 2.9, 3.0, 5, 7)] == [0, 2, 3, 4, 5]
    assert all(time == pytest.approx(times[read_frame_number(p)] - 100) for time, p in iter_video_items(path))


def test_concatenated_transport_streams_are_read_whole(tmp_path):
    parts = [write_video(tmp_path / f"{n}.mts", make_pan(n), RATE).read_bytes() for n in (1, 2)]
    assert max(list_item_times(b"".join(parts))) > 5


def test_keyframes_that_only_start_an_intra_refresh_leave_no_gap(tmp_path, sampling_mode):
    options = {"x264-params": "intra-refresh=1:keyint=10:scenecut=0"}
    path = write_video(tmp_path / "a.mp4", make_pan(1, 12), RATE, options=options)
    items = list(iter_video_items(path))
    assert all(0 < gap <= 3 for gap in np.diff([*(time for time, _ in items), 12]))
    time, picture = items[-1]
    assert np.array_equal(picture.pixels(160), open_picture(path, time).pixels(160))


def test_capture_time_prefers_the_local_one(tmp_path):
    tags = {"creation_time": "2021-06-30T12:05:09Z"}
    for expected in "2021-06-30T12:05:09", "2021-06-30T14:05:09":
        path = write_video(
            tmp_path / "a.mov",
            [PHOTO],
            muxer_options={"movflags": "use_metadata_tags"},
            configure=lambda container, stream: container.metadata.update(tags),
        )
        assert open_picture(path).facts.taken == expected
        tags["com.apple.quicktime.creationdate"] = "2021-06-30T14:05:09+0200"
    assert read_video_info(write_video(tmp_path / "b.mp4", [PHOTO])).capture_time is None


@pytest.mark.parametrize("parameters", ["keyint=250", "keyint=20:scenecut=0", "keyint=infinite:scenecut=0"])
def test_every_shot_has_an_item(tmp_path, sampling_mode, parameters):
    boundaries = [0, 4.3, 5.3, 11, 12, 20]
    shots = list(itertools.pairwise(boundaries))
    frames = [frame for n, (start, end) in enumerate(shots) for frame in make_pan(n, end - start, speed=0)]
    times = list_item_times(
        write_video(tmp_path / "a.mp4", frames, RATE, options={"x264-params": parameters})
    )
    assert all(any(start <= time < end for time in times) for start, end in shots)
    assert max(np.diff([*times, 20])) <= 3 and len(times) <= 15


def test_black_frames_are_items_only_if_there_are_no_others(tmp_path):
    black = [np.zeros_like(PHOTO)] * 20
    assert min(list_item_times(write_video(tmp_path / "a.mp4", black + make_pan(1), RATE))) == 2
    assert list_item_times(write_video(tmp_path / "b.mp4", black, RATE)) == [0]


def test_a_bounded_count_spans_the_video(tmp_path, sampling_mode):
    times = list_item_times(write_video(tmp_path / "a.mp4", make_pan(1, 20), RATE), max_count=5)
    assert len(times) <= 5 and times[-1] >= 10


@seed(0)
@given(st.lists(st.tuples(st.integers(1, 300), st.integers(100, 9000)), min_size=1, max_size=12))
def test_planned_runs_are_ordered_and_leave_no_long_gap(gops):
    keyframes = [0, *itertools.accumulate(length for length, _ in gops)]
    count = keyframes.pop()
    sizes = array("q", [size if not index else 50 for length, size in gops for index in range(length)])
    packets = PacketTable(array("d", np.arange(count) / 25), sizes, keyframes, count / 25, False)
    plan = plan_sampling(packets, 10**9)
    decoded = [index for run in plan.runs for index in run]
    assert decoded == sorted(set(decoded)) and all(run.start in keyframes for run in plan.runs)
    assert decoded[0] == 0 and max(np.diff([*decoded, count])) <= math.ceil(25 * 1.5 * plan.interval)


def test_ordinary_footage_decodes_only_keyframes():
    count = 30 * 3600
    sizes = array("q", [9000, *[900] * 29] * 3600)
    plan = plan_sampling(
        PacketTable(array("d", np.arange(count) / 30), sizes, [*range(0, count, 30)], 3600, False),
        1920 * 1080,
    )
    assert {len(run) for run in plan.runs} == {1} and 400 < len(plan.runs) <= 1000


def test_the_content_decides_what_is_a_video(tmp_path):
    video = write_video(tmp_path / "a.mp4", [PHOTO]).rename(tmp_path / "a.bin")
    make_photo(0).save(still := tmp_path / "b.mov", "JPEG")
    assert is_video(video) and is_video(video.read_bytes())
    assert not any(map(is_video, [still, still.read_bytes(), PHOTO, tmp_path / "missing.jpg"]))


def test_a_seek_gives_the_pixels_of_a_sequential_read():
    """This file needs FFmpeg's emulation of a bug in x264, which only its first packet triggers."""
    path = get_shared_path("data/videos/scenes/cockatoo.mp4")
    time, picture = next(item for item in iter_video_items(path, 4) if item[0] > 3)
    assert np.array_equal(open_picture(path, time).pixels(64), picture.pixels(64))
