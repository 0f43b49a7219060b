"""The server survives its decoders, and watches its directories."""

import io
import os
import time

import pytest
from support import make_photo, write_photos
from synchronization import wait_until
from synthetic import encode_image

from lookalike import UnreadableImage
from lookalike.browsing import remote_picture
from lookalike.indexing import watching
from lookalike.workers import request_scheduler


def encode_photo(seed, format):
    return encode_image(make_photo(seed), format)


@pytest.mark.parametrize(
    ("fault", "reason"), [(lambda *_: os._exit(1), "crashed"), (lambda *_: time.sleep(600), "hung")]
)
def test_a_decoder_that_crashes_or_hangs_fails_one_request(album, monkeypatch, fault, reason):
    url = f"images/{album.get_id('trips2/30.jpg')}/thumbnail?size=600"
    with monkeypatch.context() as patch:
        patch.setattr(remote_picture, "_encode_thumbnail", fault)
        patch.setattr(request_scheduler, "REQUEST_TIMEOUT", 0.1 if reason == "hung" else 60)
        response = album.api.get(url)
    assert response.status_code == 422 and response.json()["detail"].endswith(f"30.jpg: decoder {reason}")
    assert album.api.get(url).content.startswith(b"\xff\xd8")


def test_every_route_decodes_in_another_process(tmp_path, serve, monkeypatch):
    write_photos(directory := tmp_path / "Pictures", [1, 2])
    (directory / "3.tif").write_bytes(tiff := encode_photo(3, "TIFF"))
    served = serve(directory)
    id, api = served.get_id("3.tif"), served.api
    upload = api.post("uploads", content=tiff).json()["id"]

    def crash(scheduler, task, name):
        raise UnreadableImage(name, "decoder crashed")

    monkeypatch.setattr(request_scheduler.RequestScheduler, "run_task", crash)
    files = [tiff, encode_photo(1, "JPEG"), encode_photo(1, "PNG")]
    for response in (
        *(api.post(path, content=file) for path in ("uploads", "search") for file in files),
        api.get(f"images/{id}/thumbnail"),
        api.get("search", params={"like": served.get_id("1.jpg"), "region": "0,0,50,50"}),
        api.get(f"uploads/{upload}/thumbnail"),
        api.get("search", params={"like": upload, "region": "0,0,50,50"}),
        api.get("search", params={"like": id, "region": "0,0,50,50"}),
    ):
        assert response.json()["detail"].endswith("decoder crashed")
    assert (
        served.get_json("search", like=upload, method="markov")["images"][0]["id"] == id
    )  # from cached pixels


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
@pytest.mark.parametrize("method", ["markov", "frar"])
@pytest.mark.parametrize("region", [None, (100, 50, 900, 700)])
def test_a_file_that_is_sent_gives_the_librarys_results(album, format, method, region):
    make_photo(5).resize((1500, 1000)).save(file := io.BytesIO(), format)
    parameters = {"method": method, "n": 5, "region": ",".join(map(str, region or ()))}
    results = album.api.post("search", content=file.getvalue(), params=parameters).json()["images"]
    hits = album.index.search(file.getvalue(), 5, method=method, region=region, folders=album.directory)
    assert [(each["id"], each["similarity"]) for each in results] == [
        (hit.id, hit.similarity) for hit in hits
    ]


def test_an_upload_that_is_known_by_its_name_alone_can_be_shown_and_searched_with(album):
    upload = album.api.post("uploads?name=wall.tga", content=encode_photo(5, "TGA")).json()["id"]
    assert album.api.get(f"uploads/{upload}/thumbnail").status_code == 200
    for region in ("", "0,0,230,150"):
        assert album.get_json("search", like=upload, region=region)["images"][0]["name"] == "5.jpg"


def test_the_directories_are_watched_and_an_idle_server_changes_nothing(tmp_path, serve, monkeypatch):
    monkeypatch.setattr(watching, "MIN_POLL_SECONDS", 0.01)
    monkeypatch.setattr(watching, "IDLE_TIME_RATIO", 0)
    first, _ = write_photos(directory := tmp_path / "Pictures", [1, 2])
    served = serve(directory)
    watcher, polls = served.state.collection.watcher, []
    poll_files = watcher.poll_files
    monkeypatch.setattr(watcher, "poll_files", lambda *progress: polls.append(1) or poll_files(*progress))
    served.state.start_jobs()
    served.wait_for_jobs()
    before, job = served.get_json("progress"), served.state.jobs.current
    wait_until(lambda: len(polls) > 3)
    assert served.get_json("progress") == before and served.state.jobs.current is job

    write_photos(directory / "new", [3])
    first.unlink()
    wait_until(lambda: {image["name"] for image in served.get_json("images")["images"]} == {"2.jpg", "3.jpg"})
