"""The quality that the default search must keep, through `Index.search` on the four labeled sets.

The large indexes serve one test, so that a parallel run builds each of them once.
"""

import pytest
from scores import SETS, compute_search_scores, list_images, sample_evenly
from support import get_shared_path
from trials import (
    EDITS,
    add_classes_incrementally,
    count_feedback_errors,
    search_by_copies,
    search_by_regions,
)

import lookalike

MIN_SCORES = {"wang": 79, "corel10800": 33, "vistex54": 96, "ukbench320": 3.75}


def get_data_directory(name):
    return get_shared_path(f"data/{name}")


def sample_queries(name, count=320):
    return sample_evenly(list_images(get_data_directory(name)), count)


def test_each_set_alone_and_in_a_mixed_index(tmp_path):
    with lookalike.Index(tmp_path / "mixed") as mixed:
        mixed.add([get_data_directory(name) for name in SETS], "markov")
        for name in SETS:
            with lookalike.Index(tmp_path / name) as index:
                index.add(get_data_directory(name), "markov")
                separate_score = compute_search_scores(index, name, sample_queries(name)).mean()
                assert separate_score >= MIN_SCORES[name], name
                for edit in EDITS:
                    assert (
                        search_by_copies(
                            index, sample_queries(name, 30 if name == "vistex54" else 100), edit
                        ).mean()
                        >= 0.99
                    ), (
                        name,
                        edit,
                    )
            filtered_score = compute_search_scores(
                mixed, name, sample_queries(name), folders=get_data_directory(name), method="markov"
            ).mean()
            assert separate_score - filtered_score <= (0.1 if name == "ukbench320" else 2), name
        # Other views of an object rank above other images of its class, with no filter.
        assert (
            compute_search_scores(mixed, "ukbench320", sample_queries("ukbench320")).mean()
            >= MIN_SCORES["ukbench320"]
        )


@pytest.mark.parametrize("name", ["wang", "vistex54", "ukbench320"])
def test_incrementally_built_index_scores_the_same(tmp_path, name):
    with (
        lookalike.Index(tmp_path / "batch") as batch,
        lookalike.Index(tmp_path / "incremental", jobs=1) as incremental,
    ):
        batch.add(get_data_directory(name), "markov")
        add_classes_incrementally(incremental, get_data_directory(name))
        at_once, by_class = (
            compute_search_scores(index, name, sample_queries(name), method="markov").mean()
            for index in (batch, incremental)
        )
    assert abs(at_once - by_class) <= (0.04 if name == "ukbench320" else 1)


def test_feedback_and_regions(tmp_path):
    with lookalike.Index(tmp_path) as index:
        index.add(get_data_directory("wang"), "markov")
        before, after = count_feedback_errors(index, sample_queries("wang", 200)).sum(axis=0)
        assert after <= before / 2
        assert search_by_regions(index, sample_queries("wang", 100)).mean() >= 0.9
