"""Videos as hits and as examples, and the restriction to one kind of media."""

import base64
import dataclasses
import io
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from PIL import Image
from released import run_released
from support import invoke_command, make_photo, write_photos

from lookalike import Index
from lookalike.images.picture import Picture
from lookalike.methods import get_method
from lookalike.methods.learned import Text
from lookalike.ranking.dense_scan import normalize_rows
from lookalike.search import pipeline
from lookalike.search.formatting import format_time
from lookalike.store import browse

SIZE, FRAME_RATE, SHOT_SECONDS = (320, 240), 4, 2


def write_video(path, seeds, size=SIZE):
    """Write a shot of `SHOT_SECONDS` for each of `seeds`."""
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", FRAME_RATE, width=size[0], height=size[1], bit_rate=2 * 10**6)
        stream.cctx.gop_size = FRAME_RATE
        for seed in seeds:
            pixels = np.asarray(make_photo(seed, SIZE).resize(size))
            for _ in range(FRAME_RATE * SHOT_SECONDS):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Two videos share their first shot."""
    root = tmp_path_factory.mktemp("videos").resolve()
    write_photos(root / "library/photos", [1, 2, 3], SIZE)
    write_video(root / "library/first.mp4", [10, 11, 12, 13])
    write_video(root / "library/second.mp4", [10, 21, 22, 23])
    with Index(root / "index") as index, ThreadPoolExecutor(1) as executor:
        index.add(root / "library", executor=executor)
    return root


@pytest.fixture(scope="module")
def shared_index(root):
    with Index(root / "index", jobs=1) as index:
        yield index


def run_command(root, *arguments):
    return invoke_command(*arguments, "--index", root / "index").stdout


def test_a_still_finds_its_video_once_at_its_time(shared_index):
    hits = shared_index.search(make_photo(12, SIZE).resize((240, 180)))
    assert (hits[0].path.name, hits[0].time // SHOT_SECONDS, hits[0].duration) == ("first.mp4", 2, 8)
    assert hits[0].match and len({hit.path for hit in hits}) == len(hits) == 5
    assert all((hit.time is None) == (hit.path.suffix == ".jpg") for hit in hits)


def test_further_frames_of_a_hit_are_not_verified(index, tmp_path, monkeypatch):
    (tmp_path / "library").mkdir()
    write_video(tmp_path / "library/long.mp4", [10] * 20)
    write_photos(tmp_path / "library", [10], (240, 180))
    index.add(tmp_path / "library")
    method_class, candidate_counts = type(get_method("keypoints")), []
    verify_candidates = method_class.verify_candidates

    def count_candidates(method, query, descriptors):
        candidate_counts.append(len(descriptors))
        return verify_candidates(method, query, descriptors)

    monkeypatch.setattr(method_class, "verify_candidates", count_candidates)
    monkeypatch.setattr(method_class, "rerank_depth", 2)
    monkeypatch.setattr(pipeline, "EXTRA_CANDIDATE_COUNT", 0)
    hits = index.search(make_photo(10, SIZE), verified=True)
    assert sorted(hit.path.name for hit in hits) == ["10.jpg", "long.mp4"]
    assert sum(candidate_counts) <= 3 and len(index.gallery().ids) > 10


@dataclasses.dataclass(frozen=True)
class Captions(Text):
    """Embeds an image as its centered thumbnail, and the number of a synthetic photo as that photo."""

    name, extractor_version = "captions", "1"

    def prepare(self, progress=None):
        pass

    def describe(self, picture):
        return self.unpack(self.pack(normalize_rows(picture.pixels(8, square=True).ravel() - 128.0)))

    def _embed_text(self, query):
        return self.describe(Picture(make_photo(int(query.text), SIZE)))


def test_words_find_a_video_at_its_time(index, root):
    index.add(root / "library", [Captions(), "keypoints"])
    first, *others = index.search(text="13", method=Captions())
    assert (first.path.name, first.time // SHOT_SECONDS, len(others)) == ("first.mp4", 3, 4)
    hits = index.search(make_photo(21, SIZE), text="13", method=Captions(), verified=True)
    assert [hit.path.name for hit in hits] == ["second.mp4"]


@pytest.mark.parametrize("as_bytes", [False, True])
def test_a_clip_prefers_its_source_to_a_shared_intro(shared_index, tmp_path, as_bytes):
    for seeds, expected in ([10, 21, 22], ["second", "first"]), ([10, 11], ["first", "second"]):
        clip = write_video(tmp_path / "clip.mp4", seeds, (288, 216))
        hits = shared_index.search(clip.read_bytes() if as_bytes else clip, verified=True)
        assert [hit.path.stem for hit in hits] == expected
        assert all(hit.time // SHOT_SECONDS == hit.match.query_time // SHOT_SECONDS for hit in hits)


def test_an_indexed_video_stands_for_all_its_frames_and_a_hit_for_one(shared_index, root):
    assert [hit.path.stem for hit in shared_index.search(root / "library/first.mp4", verified=True)] == [
        "second"
    ]
    for seed, expected_count in (10, 1), (12, 0):
        hit = shared_index.search(make_photo(seed, SIZE))[0]
        assert len(shared_index.search(hit, verified=True)) == expected_count


@pytest.mark.parametrize(("media", "counts"), [(None, (3, 2)), ("images", (3, 0)), ("videos", (0, 2))])
def test_media_restricts_searches_groups_listings_and_status(shared_index, root, media, counts):
    def count_kinds(entries):
        return tuple(np.bincount([entry.duration is not None for entry in entries], minlength=2))

    db, status = shared_index.catalogue.db, shared_index.status(media)
    assert (status.images, status.videos) == counts and set(status.methods.values()) == {sum(counts)}
    assert count_kinds(shared_index.search(make_photo(10, SIZE), media=media)) == counts
    assert count_kinds(file for group in shared_index.groups(media=media) for file in group.files) == counts
    assert count_kinds(entry for _, entry in browse.list_by_date(db, (), 9, media=media)) == counts
    assert (
        browse.count_images(db, (), media)
        == sum(browse.count_by_month(db, (), media).values())
        == sum(counts)
    )
    options = ["--media", media] if media else []
    assert json.loads(run_command(root, "status", "--json", *options))["videos"] == counts[1]


def test_an_update_of_one_kind_leaves_the_other_alone(index, root):
    assert index.add(root / "library", "markov", media="images").added == 3
    assert index.add(root / "library", "markov", media="videos").added == 2
    assert index.add(root / "library", "markov").unchanged == 5


def test_a_released_index_gains_its_videos_and_keypoints(root, tmp_path):
    shutil.copytree(root / "library", tmp_path / "library")
    run_released("assert index.add('library').added == 3", tmp_path)
    with Index(tmp_path / "index", jobs=1) as index, ThreadPoolExecutor(1) as executor:
        assert [hit.match for hit in index.search(make_photo(1, SIZE))] == [None] * 3
        assert index.update_all(index.choose_update_methods(), executor=executor).added == 2
        for seed, expected in (1, "1.jpg"), (22, "second.mp4"):
            assert [hit.path.name for hit in index.search(make_photo(seed, SIZE), verified=True)] == [
                expected
            ]


def test_the_command_reports_the_time_and_shows_that_frame(root, tmp_path):
    make_photo(22, SIZE).save(query := tmp_path / "still.png")
    (hit,) = json.loads(run_command(root, "search", query, "-n", 1, "--json"))
    assert hit["time"] // SHOT_SECONDS == 2
    output = run_command(root, "search", query, "-n", 1, "--html", tmp_path / "a.html")
    assert f"second.mp4  [at 0:0{hit['time']:.1f}]" in output
    data = re.findall('base64,([^"]+)', (tmp_path / "a.html").read_text("utf-8"))[1]
    assert (
        np.abs(
            np.asarray(Image.open(io.BytesIO(base64.b64decode(data))), float) - make_photo(22, SIZE)
        ).mean()
        < 8
    )


def test_each_searches_for_the_videos_of_a_directory(root):
    results = json.loads(run_command(root, "search", "--each", root / "library", "--verified", "--json"))
    hits = {result["query"]: [hit["path"] for hit in result["hits"]] for result in results}
    assert len(hits) == 5 and hits[str(root / "library/first.mp4")] == [str(root / "library/second.mp4")]


@pytest.mark.parametrize(("seconds", "expected"), [(0, "0:00.0"), (59.97, "1:00.0"), (3723.44, "1:02:03.4")])
def test_format_time(seconds, expected):
    assert format_time(seconds) == expected
