import io
import os
import re
import shutil
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import get_shared_path, make_photo, write_photos
from synthetic import encode_image

from lookalike import Hit
from lookalike.store import browse
from lookalike.web import body_limits


def list_names(response):
    return [image["name"] for image in response["images"]]


def fetch_all_pages(served, path, cursor="cursor", **parameters):
    page = served.get_json(path, **parameters)
    images = page["images"]
    while page["next"] is not None:
        page = served.get_json(path, **parameters, **{cursor: page["next"]})
        images += page["images"]
    return images


def test_a_search_gives_the_librarys_results(album):
    like, unlike = ["trips/2019/1.jpg", "trips/2019/2.jpg"], "trips2/30.jpg"
    results = album.get_json("search", like=[*map(album.get_id, like)], unlike=album.get_id(unlike), n=10)[
        "images"
    ]
    queries = [album.directory / name for name in like]
    hits = album.index.search(queries, 10, unlike=album.directory / unlike, folders=album.directory)
    assert [(each["path"], each["similarity"]) for each in results] == [
        (str(h.path), h.similarity) for h in hits
    ]


def test_pages_of_a_search_concatenate_to_the_whole_result(album):
    like = album.get_id("trips/2019/1.jpg")
    whole = album.get_json("search", like=like, n=100)
    assert len(whole["images"]) == 45 and whole["next"] is None
    assert [each["id"] for each in fetch_all_pages(album, "search", "offset", like=like, n=7)] == [
        each["id"] for each in whole["images"]
    ]


def test_filters_and_a_region(album):
    like = album.get_id("part of 5.png")
    assert len(list_names(album.get_json("search", like=like, folder=album.directory / "trips", n=99))) == 30
    dated = album.get_json("search", like=like, after="2020", before="2020-03-04")
    assert sorted(list_names(dated)) == ["10.jpg", "11.jpg", "12.jpg"]
    assert list_names(album.get_json("search", like=like, region="240,0,240,160"))[0] == "5.jpg"


def test_typed_details_of_a_hit_are_serialized(album, monkeypatch):
    @dataclass
    class Match:
        inlier_count: np.int64
        polygon: np.ndarray

    details = {"match": Match(np.int64(7), np.array([[0.5, 1], [2, 3]])), "t2": 1.5, "p_value": float("nan")}
    entry = album.index.get_entry(album.directory / "turned.jpg")
    hit = Hit(**vars(entry), score=1, similarity=1, details=details)
    monkeypatch.setattr(album.state.collection, "search", lambda *_, **__: [hit])
    (image,) = album.get_json("search", like=entry.id)["images"]
    assert image["details"] == {"match": {"inlier_count": 7, "polygon": [[0.5, 1], [2, 3]]}, "t2": 1.5}


def test_methods_are_listed_with_their_capabilities(album):
    methods = album.get_json("methods")
    assert [method["name"] for method in methods[:4]] == ["markov", "frar", "semantic", "text"]
    for capability, expected in {
        "indexed": ["markov", "frar"],
        "learned": ["semantic", "text"],
        "words": ["text"],
        "significance": ["frar"],
    }.items():
        assert [method["name"] for method in methods if method[capability]] == expected


def test_frar_tests_significance(album):
    results = album.get_json(
        "search", like=album.get_id("trips2/30.jpg"), method="frar", significance=0.01, n=99
    )
    assert len(results["images"]) < 45
    assert all(image["details"]["p_value"] >= 0.01 for image in results["images"])


@pytest.mark.parametrize(
    ("parameters", "status", "message"),
    [
        ({"like": []}, 400, "give an image"),
        ({"like": "/etc/passwd"}, 400, "not the id"),
        ({"like": "9" * 19}, 404, "no image"),
        ({"like": "u123"}, 404, "no longer in memory"),
        ({"n": 0}, 400, "n: "),
        ({"colour": "red"}, 400, "colour: "),
        ({"region": "1,2"}, 400, "X,Y,W,H"),
        ({"region": "900,900,5,5"}, 400, "outside"),
        ({"after": "soon"}, 400, "not a date"),
        ({"method": "magic"}, 400, "unknown method"),
        ({"method": "mrn"}, 409, "does not hold"),
        ({"method": "fingerprint"}, 409, "does not hold"),
        ({"method": "semantic:weights=/etc"}, 409, "does not hold"),
        ({"text": "a bus"}, 409, "does not hold"),
        ({"significance": 0.1}, 400, "frar"),
        ({"min_similarity": "nan"}, 400, "between 0 and 1"),
        ({"folder": "/etc"}, 404, "not among"),
        ({"folder": "hex:zz"}, 404, "not among"),
    ],
)
def test_an_invalid_search_gets_a_one_line_error(album, parameters, status, message):
    response = album.api.get("search", params={"like": album.get_id("trips2/30.jpg")} | parameters)
    assert (response.status_code, message in response.json()["detail"]) == (status, True), response.text


def test_files_outside_the_served_directory_are_not_served(album):
    private = album.get_id("../Private/100.jpg")
    for path in (f"images/{private}", f"images/{private}/thumbnail", f"images/{private}/file"):
        assert album.api.get(path).status_code == 404
    for directory in (
        album.directory.parent,
        album.directory.parent / "Private",
        album.directory / ".." / "Private",
    ):
        assert album.api.get("folders", params={"folder": directory}).status_code == 404
    assert "Private" not in album.api.get("status").text


def test_an_upload_is_searched_for_and_never_written(album):
    data = encode_image(make_photo(7).resize((200, 133)))
    assert list_names(album.api.post("search", content=data).json())[0] == "7.jpg"
    upload = album.api.post("uploads", content=data, params={"name": "seven.jpg"}).json()
    assert (upload["name"], upload["width"], upload["height"]) == ("seven.jpg", 200, 133)
    assert list_names(album.get_json("search", like=upload["id"]))[0] == "7.jpg"
    files = set(album.index.path.rglob("*"))
    assert Image.open(io.BytesIO(album.api.get(f"uploads/{upload['id']}/thumbnail").content)).size == (
        200,
        133,
    )
    assert set(album.index.path.rglob("*")) == files
    album.api.delete(f"uploads/{upload['id']}")
    assert album.api.get(f"uploads/{upload['id']}").status_code == 404


@pytest.mark.parametrize("path", ["search", "uploads"])
def test_uploads_have_limits(album, monkeypatch, path):
    monkeypatch.setattr(body_limits, "MAX_BODY_BYTES", 2_000_000)
    for body in (bytes(2_000_001), (bytes(100_000) for _ in range(21))):
        response = album.api.post(path, content=body)
        assert (response.status_code, response.json()["detail"]) == (413, "an upload may have at most 2 MB")
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 15_001) + file.getvalue()[24:29]
    huge = file.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.getvalue()[33:]
    assert "300 megapixels" in album.api.post(path, content=huge).json()["detail"]
    assert album.api.post(path, content=b"words").status_code == 422
    assert album.api.post(path).status_code == 422
    assert "--data-binary" in album.api.post(path, files={"image": b"x"}).json()["detail"]


def test_thumbnails_are_upright_and_cached_by_the_browser_only_with_their_hash(album):
    image = album.get_json(f"images/{album.get_id('turned.jpg')}")
    response = album.api.get(f"images/{image['id']}/thumbnail", params={"size": 120, "v": image["hash"]})
    expected = make_photo(45).transpose(Image.Transpose.ROTATE_270).resize((80, 120))
    assert (
        np.abs(np.asarray(Image.open(io.BytesIO(response.content)), float) - np.asarray(expected)).mean() < 10
    )
    assert response.headers["cache-control"].startswith("private, max-age")
    assert album.api.get(f"images/{image['id']}/thumbnail").headers["cache-control"] == "no-store"
    assert (
        album.api.get(f"images/{image['id']}/file").content == (album.directory / "turned.jpg").read_bytes()
    )


def test_heic_and_raw_have_thumbnails(tmp_path, serve):
    (directory := tmp_path / "Pictures").mkdir()
    for format_name in ("heic", "raw"):
        shutil.copy(
            max(
                get_shared_path(f"data/formats/{format_name}").iterdir(), key=lambda path: path.stat().st_size
            ),
            directory,
        )
    served = serve(directory)
    images = served.get_json("images")["images"]
    assert {image["format"] for image in images} == {"HEIF", "RAW"}
    for image in images:
        thumbnail = Image.open(io.BytesIO(served.api.get(f"images/{image['id']}/thumbnail").content))
        assert thumbnail.width / thumbnail.height == pytest.approx(image["width"] / image["height"], rel=0.02)
        assert (
            served.api.get(f"images/{image['id']}/file")
            .headers["content-disposition"]
            .startswith("attachment")
        )


@pytest.mark.parametrize("max_sorted_images", [0, 1000])
def test_the_timeline_has_each_image_once_newest_first(album, monkeypatch, max_sorted_images):
    monkeypatch.setattr(browse, "MAX_SORTED_IMAGES", max_sorted_images)
    images = fetch_all_pages(album, "images", n=7)
    assert [image["name"] for image in images[:30]] == [f"{seed}.jpg" for seed in reversed(range(30))]
    assert len({image["id"] for image in images}) == len(images) == album.get_json("images")["total"] == 46
    assert list_names(album.get_json("images", month="2020-03", n=1)) == ["19.jpg"]
    months = album.state.collection.count_by_month()
    assert list(months.items()) == [("2021-03", 10), ("2020-03", 10), ("2019-03", 10), ("2010-06", 16)]


def test_directory_listings(album):
    (root,) = album.get_json("folders")["folders"]
    children = album.get_json("folders", folder=root["key"])["folders"]
    assert [(each["name"], each["images"], each["has_folders"]) for each in children] == [
        ("trips", 30, True),
        ("trips2", 13, False),
    ]
    years = {"folder": album.directory / "trips", "n": 2}
    for parameters, expected in (
        ({}, (["2019", "2020"], 3, 2)),
        ({"offset": 2}, (["2021"], 3, None)),
        ({"name": "02"}, (["2020", "2021"], 2, None)),
    ):
        page = album.get_json("folders", **years, **parameters)
        assert ([each["name"] for each in page["folders"]], page["total"], page["next"]) == expected
    trail = album.get_json("folders", folder=album.directory / "trips" / "2020")["trail"]
    assert [step["name"] for step in trail] == ["Pictures", "trips", "2020"]
    images = fetch_all_pages(album, "folders/images", folder=children[1]["key"], n=5)
    assert [image["name"] for image in images] == [f"{seed}.jpg" for seed in range(30, 43)]


def test_clusters_contain_every_image_once(album):
    looks = album.get_json("looks")
    images = [
        image["id"]
        for look in looks
        for image in fetch_all_pages(album, f"looks/{look['id']}", "offset", n=4)
    ]
    assert len(set(images)) == len(images) == sum(look["images"] for look in looks) == 46


def test_status_names_the_skipped_file(album):
    status = album.get_json("status")
    assert (status["images"], status["skipped"]) == (46, {"not an image": 1})
    assert [Path(file["path"]).name for file in album.get_json("skipped")["files"]] == ["notes.jpg"]
    assert (
        album.get_json("skipped", reason="damaged")
        == album.get_json("skipped", offset=1)
        == {"files": [], "next": None}
    )


def test_a_model_is_downloaded_only_with_consent(album, tmp_path, monkeypatch):
    monkeypatch.setenv("LOOKALIKE_MODELS", str(tmp_path))
    monkeypatch.setattr(album.state.jobs, "submit", lambda *_: pytest.fail("the update started"))
    assert [model["download"] // 10**6 for model in album.get_json("models")] == [88, 1505]
    response = album.api.post("index", json={"methods": ["semantic"]})
    assert response.status_code == 409 and "huggingface.co/facebook/dinov2-small" in response.text
    assert album.api.post("index", json={"methods": ["semantic:weights=/etc"]}).status_code == 400


def test_changes_on_disk(tmp_path, serve):
    """Odd names, a file swapped after indexing, a drive gone, and a server of the whole index."""
    directory = tmp_path.resolve() / "Pictures"
    odd_directory = directory / os.fsdecode(b"caf\xe9\n")
    write_photos(odd_directory, [1])
    swapped, gone = write_photos(directory, [2, 3])
    served = serve(directory, served_directories=[])
    (child,) = served.get_json("folders", folder=directory)["folders"]
    assert child["name"] == r"caf\xe9\n" and child["cover"]["folder"] == child["key"]
    assert list_names(served.get_json("search", like=served.get_id("2.jpg"), folder=child["key"])) == [
        "1.jpg"
    ]
    assert served.api.get(f"images/{child['cover']['id']}/file").status_code == 200

    ids = [served.get_id("2.jpg"), served.get_id("3.jpg")]
    swapped.write_bytes(b"a secret")
    gone.unlink()
    for path in (f"images/{id}/{part}" for id in ids for part in ("file", "thumbnail")):
        assert served.api.get(path).status_code == 410
    served.api.post("index")
    served.wait_for_jobs()
    assert list_names(served.get_json("images")) == ["1.jpg"]

    directory.rename(tmp_path / "elsewhere")
    assert [(each["images"], each["offline"]) for each in served.get_json("status")["folders"]] == [(1, 1)]


def test_a_directory_that_indexing_has_not_reached_blocks_no_search(tmp_path, serve):
    old, new = tmp_path / "old", tmp_path / "new"
    write_photos(old, [1, 2])
    write_photos(new, [3])
    for directories, expected in (([old, new], {"1.jpg", "2.jpg"}), ([new], set())):
        served = serve(old, served_directories=directories)
        assert (
            set(list_names(served.api.post("search", content=encode_image(make_photo(1))).json())) == expected
        )
        assert sum(look["images"] for look in served.get_json("looks")) == len(expected)


def test_many_clients_search_while_indexing_runs(tmp_path, serve):
    directory = tmp_path / "Pictures"
    write_photos(directory, range(60), (96, 64))
    served = serve(directory, add=False)
    query = encode_image(make_photo(3, (96, 64)))
    assert served.api.post("search", content=query).json() == {"images": [], "next": None}
    assert served.get_json("looks") == served.get_json("months") == []
    served.api.post("index", json={"methods": ["msf"]})

    def search_until_indexed(_):
        for _ in range(200):
            served.api.post("search", content=query).raise_for_status()
            if served.state.jobs.wait_until_empty(0.2):
                break

    with ThreadPoolExecutor(8) as clients:
        list(clients.map(search_until_indexed, range(8)))
    served.wait_for_jobs()
    assert list_names(served.api.post("search", content=query, params={"method": "msf"}).json())[0] == "3.jpg"


def test_every_route_is_described_with_an_example(album):
    for path, methods in album.get_json("openapi.json")["paths"].items():
        for details in methods.values():
            assert details["description"]
            assert re.search(re.sub(r"\{\w+}", "[^/]+", path.replace("/api", r"\$API")), details["x-curl"]), (
                path
            )
            assert all(parameter["description"] for parameter in details.get("parameters", ()))


def test_status_counts_the_files_ignored_for_their_suffix(tmp_path, serve):
    (directory := tmp_path / "Pictures").mkdir()
    make_photo(1).save(directory / "1.jpg")
    for name in ("a.pdf", "b.pdf"):
        (directory / name).touch()
    assert serve(directory).get_json("status")["ignored_suffixes"] == {".pdf": 2}


def test_a_directory_is_listed_in_natural_order_in_both_directions(tmp_path, serve):
    names = ["apple.jpg", "img1.jpg", "img2.jpg", "IMG3.jpg", "img10.jpg", "Zebra.jpg"]
    directory = tmp_path.resolve() / "Pictures"
    for seed, name in enumerate(names):
        write_photos(directory / name.removesuffix(".jpg"), [seed])
        make_photo(seed).save(directory / name)
    served = serve(directory)
    for reverse in False, True:
        images = fetch_all_pages(served, "folders/images", folder=directory, n=4, reverse=reverse)
        assert [image["name"] for image in images] == (names[::-1] if reverse else names)
    assert [
        f"{each['name']}.jpg" for each in served.get_json("folders", folder=directory)["folders"]
    ] == names


def test_a_copy_leaves_the_date_of_its_original(tmp_path, serve):
    (path,) = write_photos(directory := tmp_path.resolve() / "Pictures", [1])
    os.utime(path, (1_273_000_000, 1_273_000_000))
    served = serve(directory)
    shutil.copy(path, directory / "copy.jpg")
    served.update()
    assert [image["date"][:7] == "2010-05" for image in served.get_json("images")["images"]] == [False, True]


def test_looks_keep_their_other_images_when_files_come_and_go(tmp_path, serve):
    write_photos(directory := tmp_path.resolve() / "Pictures", range(24))
    served = serve(directory)
    before = {
        look["key"]: list_names(served.get_json(f"looks/{look['key']}")) for look in served.get_json("looks")
    }
    deleted = [names.pop(0) for names in before.values() if len(names) > 1]
    for name in deleted:
        (directory / name).unlink()
    original = next(iter(before.values()))[0]
    Image.open(directory / original).save(directory / "new.png")
    next(iter(before.values())).append("new.png")
    served.update()
    assert deleted and {key: list_names(served.get_json(f"looks/{key}")) for key in before} == before


def test_an_id_follows_a_rename_only_within_the_served_directories(tmp_path, serve):
    first, second, _ = write_photos(directory := tmp_path.resolve() / "Pictures", range(3))
    served = serve(directory)
    first_id, second_id = served.get_id(first.name), served.get_id(second.name)
    shutil.copy(first, directory / "a copy.jpg")
    first.rename(directory / "renamed.jpg")
    (private := tmp_path / "Private").mkdir()
    second.rename(private / second.name)
    served.index.add([directory, private])
    assert served.api.get(f"images/{first_id}").status_code == 404
    assert served.get_json(f"images/{first_id}", follow=True)["name"] == "renamed.jpg"
    assert list_names(served.get_json("search", like=first_id)) == ["a copy.jpg", "2.jpg"]
    assert served.api.get(f"images/{second_id}?follow=true").status_code == 404
