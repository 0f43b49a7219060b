"""Verified hits: their order, their regions, and the options and outputs that they pass through."""

import csv
import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from support import invoke_command, make_photo, write_photos

from lookalike import Index, LookalikeError, UsageError, evaluate
from lookalike.methods import get_method
from lookalike.search import aggregation, batch

SIZE, CORNER = (320, 240), (400, 150)


def make_detailed_photo(seed):
    """Four photos in one, which has enough keypoints for a part of it to be verified."""
    tiles = [np.asarray(make_photo(1000 + 4 * seed + i, (160, 120))) for i in range(4)]
    return Image.fromarray(np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])]))


def make_collage(*seeds):
    """The first photo is at `CORNER`, and the second to its left."""
    image = Image.new("RGB", (760, 540), "white")
    for seed, corner in zip(seeds, [CORNER, (30, 150)], strict=False):
        image.paste(make_detailed_photo(seed), corner)
    return image


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("regions").resolve()
    for seed in range(12):
        (root / f"photos/{seed % 3}").mkdir(parents=True, exist_ok=True)
        make_detailed_photo(seed).save(root / f"photos/{seed % 3}/{seed}.jpg", quality=92)
    make_collage(1).save(root / "query.png")
    with Index(root / "index") as index, ThreadPoolExecutor(1) as executor:
        index.add(root / "photos", executor=executor)
    return root


@pytest.fixture(scope="module")
def shared_index(root):
    with Index(root / "index", jobs=1) as index:
        yield index


def get_seeds(hits):
    return [int(hit.path.stem) for hit in hits]


def run_search(root, *arguments):
    return invoke_command("search", *arguments, "--index", root / "index")


def assert_offset(match, expected):
    assert np.abs(np.subtract(match.query_polygon, match.polygon) - expected).max() < 6


def test_verified_hits_precede_the_unchanged_order_of_markov(shared_index):
    hits, similar = (shared_index.search(make_collage(1, 5), method=each) for each in (None, "markov"))
    assert sorted(get_seeds(hits[:2])) == [1, 5]
    assert get_seeds(hits[2:]) == [seed for seed in get_seeds(similar) if seed not in (1, 5)]
    assert [bool(hit.match) for hit in hits] == [True] * 2 + [False] * 10
    assert {hit.path: hit.similarity for hit in hits} == {hit.path: hit.similarity for hit in similar}
    assert (np.diff([hit.score for hit in hits]) <= 0).all() and hits[0].details == {}


@pytest.mark.parametrize("region", [None, (380, 120, 900, 300)])
def test_polygons_are_in_pixels_of_the_whole_images(shared_index, region):
    (hit,) = shared_index.search(make_collage(1), region=region, verified=True)
    assert_offset(hit.match, CORNER)
    assert (np.ptp(hit.match.polygon, axis=0) > np.divide(SIZE, 2)).all()


def test_a_region_selects_what_is_verified(shared_index):
    assert get_seeds(shared_index.search(make_collage(1, 5), region=(0, 100, 380, 340), verified=True)) == [5]


def test_each_match_names_its_example(shared_index):
    hits = shared_index.search([make_collage(2), make_collage(7)], verified=True)
    assert {int(hit.path.stem): hit.match.example_index for hit in hits} == {2: 0, 7: 1}


def test_a_counterexample_cancels_a_weaker_match(shared_index):
    hits = shared_index.search(make_collage(1, 5).reduce(2), unlike=make_detailed_photo(5))
    assert [int(hit.path.stem) for hit in hits if hit.match] == [1]


def test_filters_and_pages_apply_to_verified_hits(shared_index, root):
    query = make_collage(1, 5)
    assert get_seeds(shared_index.search(query, folders=root / "photos/2", verified=True)) == [5]
    expected = shared_index.search(query)
    assert [hit for i in (0, 1, 2) for hit in shared_index.search(query, 1, offset=i)] == expected[:3]
    assert shared_index.search(query, offset=1, verified=True) == expected[1:2]
    assert shared_index.search(query, min_similarity=0.999) == expected[:2]


@pytest.mark.parametrize("method", ["keypoints", "keypoints+markov"])
def test_keypoints_can_be_named(shared_index, method):
    first, *others = shared_index.search(make_collage(4), method=method)
    assert first.path.stem == "4" and first.match and not any(hit.match for hit in others)


def test_rounds_continue_while_they_find_matches(index, tmp_path, monkeypatch):
    monkeypatch.setattr(type(get_method("keypoints")), "rerank_depth", 2)
    write_photos(tmp_path / "photos", range(20, 24))
    for i in range(14):
        make_detailed_photo(0).crop((i, 0, *SIZE)).save(tmp_path / f"photos/{i}.jpg")
    index.add(tmp_path / "photos")
    hits = index.search(make_collage(0), verified=True)
    assert sorted(get_seeds(hits)) == [*range(14)]
    assert index.search(make_collage(0), 11) == hits[:11]


def test_the_most_exact_copy_is_first(index, tmp_path):
    (tmp_path / "photos").mkdir()
    make_detailed_photo(0).resize((160, 120)).save(tmp_path / "photos/0.jpg", quality=60)
    make_detailed_photo(0).crop((0, 0, 300, 200)).save(tmp_path / "photos/1.png")
    index.add(tmp_path / "photos")
    hits = index.search(make_detailed_photo(0))
    assert get_seeds(hits) == [0, 1] and all(hit.match for hit in hits)


@pytest.mark.parametrize("methods", [None, "markov"])
def test_an_offline_example_uses_its_stored_descriptors(index, tmp_path, methods):
    for name, image in ("drive", make_detailed_photo(0)), ("photos", make_collage(0)):
        (tmp_path / name).mkdir()
        image.save(tmp_path / name / "0.png")
    index.add(tmp_path / "drive", methods)
    index.add(tmp_path / "photos")
    shutil.rmtree(tmp_path / "drive")
    index.add(tmp_path / "drive")
    (hit,) = index.search(tmp_path / "drive/0.png")
    assert bool(hit.match) == (methods is None)


def test_an_index_without_keypoints_searches_and_gains_them(index, tmp_path):
    (tmp_path / "photos").mkdir()
    make_detailed_photo(0).save(tmp_path / "photos/0.jpg")
    index.add(tmp_path / "photos", index.choose_update_methods("markov"))
    assert [hit.match for hit in index.search(make_collage(0))] == [None]
    with pytest.raises(LookalikeError, match="--method keypoints"):
        index.search(make_collage(0), verified=True)
    index.add(tmp_path / "photos", index.choose_update_methods())
    assert index.search(make_collage(0))[0].match
    assert index.choose_update_methods("markov") == ["markov", "markov"]


def test_workers_describe_the_queries_of_a_batch(shared_index, root, monkeypatch):
    queries = [root / "query.png", root / "missing.png", root / "photos/0/3.jpg"]
    expected = shared_index.search_many(queries)
    monkeypatch.setattr(batch, "MAX_INLINE_FILES", 0)
    assert shared_index.search_many(queries) == expected
    assert expected[0][0].match and expected[1] == []


@pytest.mark.parametrize("prefilter_count", [1, 10_000])
@pytest.mark.parametrize("limit", [1, 3])
def test_max_per_directory_keeps_the_best_of_each(shared_index, monkeypatch, limit, prefilter_count):
    monkeypatch.setattr(aggregation, "MIN_PREFILTERED_ITEMS", prefilter_count)
    for method in None, "markov":
        hits = shared_index.search(make_collage(1, 4), method=method)
        parents = [hit.path.parent for hit in hits]
        expected = [hit for i, hit in enumerate(hits) if parents[:i].count(parents[i]) < limit]
        for n in 2, 3, 20:
            assert (
                shared_index.search(make_collage(1, 4), n, method=method, max_per_directory=limit)
                == expected[:n]
            )


def test_hits_convert_to_a_table_and_display_their_regions(shared_index):
    pytest.importorskip("pandas")
    hits = shared_index.search(make_collage(1), 2)
    assert hits.to_pandas()["path"].tolist() == [str(hit.path) for hit in hits]
    assert hits._repr_html_().count("polygon points") == 1


def test_keypoints_have_no_vectors(shared_index):
    assert shared_index.choose_grouping_method().name == "markov"
    for call in shared_index.vectors, shared_index.groups:
        with pytest.raises(UsageError, match="no vector per image"):
            call(method="keypoints")


def test_evaluate_ranks_with_keypoints(tmp_path):
    for seed in range(3):
        (tmp_path / str(seed)).mkdir()
        make_detailed_photo(seed).save(tmp_path / f"{seed}/photo.png")
        make_collage(seed).save(tmp_path / f"{seed}/collage.png")
    report = evaluate(tmp_path, ["keypoints", "markov+keypoints"], at=[1], jobs=1)
    assert [report[name].map for name in ("keypoints", "markov+keypoints")] == [100, 100]


def test_the_command_reports_matches_in_every_format(root, tmp_path):
    query = root / "query.png"
    first, second = json.loads(run_search(root, query, "-n", 2, "--json").stdout)
    assert sorted(first["match"]) == ["inlier_count", "polygon", "query_polygon"] and second["match"] is None
    rows = list(csv.DictReader(io.StringIO(run_search(root, query, "-n", 2, "--csv").stdout)))
    assert json.loads(rows[0]["match"]) == first["match"] and rows[1]["match"] == ""
    lines = run_search(root, query, "-n", 2, "--html", tmp_path / "a.html").stdout.splitlines()
    assert (
        lines[0].endswith(f"[verified: {first['match']['inlier_count']} keypoints]") and "[" not in lines[1]
    )
    verified, similar = (tmp_path / "a.html").read_text("utf-8").split("<section>")[1:]
    assert verified.count("<polygon") == 2 and "<polygon" not in similar
    assert 'viewBox="0 0 760 540"' in verified and 'viewBox="0 0 320 240"' in verified


def test_the_command_says_when_nothing_is_verified(root, tmp_path):
    make_collage(99).save(query := tmp_path / "other.png")
    result = run_search(root, query, "--verified")
    assert result.stdout == "" and "No verified match" in result.stderr
    assert (
        "1 with no verified match"
        in run_search(root, query, root / "query.png", "--verified", "--each").stderr
    )


def test_shared_watermark_verifies_nothing_unless_it_is_the_example(index, tmp_path):
    logo = make_detailed_photo(50).resize((240, 180))
    (directory := tmp_path / "photos").mkdir()
    for seed, size in enumerate([(960, 720), (960, 720), (720, 960)]):
        photo = make_detailed_photo(seed).resize((size[0] // 2, size[1] // 2))
        photo = Image.fromarray(np.pad(photo, ((0, photo.height), (0, photo.width), (0, 0)), "symmetric"))
        photo.paste(logo, (size[0] - 260, size[1] - 200))
        photo.save(directory / f"{seed}.jpg", quality=92)
    index.add(directory)
    assert not index.search(directory / "0.jpg", verified=True)
    assert sorted(get_seeds(index.search(logo, verified=True))) == [0, 1, 2]
    assert get_seeds(index.search(Image.open(directory / "0.jpg").crop((300, 200, 960, 720)), 1)) == [0]
