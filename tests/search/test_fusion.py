"""The search pipeline on real markov descriptors and synthetic semantic ones."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import make_photo, write_photos

from lookalike import Index, describe
from lookalike.methods import get_method
from lookalike.methods.base import Method, Query, VerifiedCandidate
from lookalike.methods.learned import Semantic
from lookalike.ranking import query_expansion, shortlist
from lookalike.ranking.dense_scan import normalize_rows
from lookalike.ranking.diffusion import compute_diffusion_scores
from lookalike.ranking.order import Ranking, best
from lookalike.search import pipeline

COUNT, CLASS_COUNT = 150, 6
MARKOV, SEMANTIC = get_method("markov"), Semantic()
LABELS = np.arange(COUNT) % CLASS_COUNT


@pytest.fixture(scope="module")
def descriptors():
    """Only the semantic descriptors encode an image's class."""
    rng = np.random.default_rng(0)
    semantic_descriptors = normalize_rows(
        rng.normal(size=(CLASS_COUNT, 384))[LABELS] + rng.normal(size=(COUNT, 384))
    )
    return [describe(make_photo(seed, (96, 64))) for seed in range(COUNT)], list(semantic_descriptors)


@pytest.fixture(scope="module")
def parts(descriptors):
    """Makes the parts of a search. The semantic gallery holds the images `indexed`, in that order."""
    markov_descriptors, semantic_descriptors = descriptors
    markov_view, semantic_view = (
        MARKOV.build_gallery(markov_descriptors),
        SEMANTIC.build_gallery(semantic_descriptors),
    )

    def make_parts(like, unlike=(), indexed=range(COUNT), allowed=None):
        indexed = np.array(indexed, int)
        first = dataclasses.replace(markov_view, ids=7 + 3 * markov_view.ids, allowed=allowed)
        second = dataclasses.replace(
            semantic_view,
            rows=semantic_view.rows[indexed],
            ids=first.ids[indexed],
            allowed=None if allowed is None else allowed[indexed],
        )
        return [
            pipeline.MethodQuery(method, Query([rows[i] for i in like], [rows[i] for i in unlike]), gallery)
            for method, rows, gallery in [
                (MARKOV, markov_descriptors, first),
                (SEMANTIC, semantic_descriptors, second),
            ]
        ]

    return make_parts


positions = st.integers(0, COUNT - 1)


@given(
    st.lists(positions, min_size=1, max_size=3),
    st.lists(positions, max_size=2),
    st.permutations(range(COUNT)),
    st.sampled_from([0, 1, 60, COUNT - 1, COUNT]),
    st.sampled_from([0, 0.02, 0.4, 1]),
    st.integers(1, COUNT),
    st.sampled_from([30, 1000]),
)
def test_every_allowed_image_is_ranked_once_and_lists_are_prefixes(
    parts, like, unlike, order, indexed, fraction, n, size
):
    allowed = np.random.default_rng(n).random(COUNT) < fraction
    search = parts(like, unlike, order[:indexed], allowed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shortlist, "SHORTLIST_SIZE", size)
        full_ranking, prefix = pipeline.rank_items(search, COUNT), pipeline.rank_items(search, n)
    assert sorted(full_ranking.positions) == np.flatnonzero(allowed).tolist()
    assert (np.diff(full_ranking.scores) <= 0).all()
    assert prefix.positions.tolist() == full_ranking.positions[:n].tolist()


@given(positions, st.permutations(range(COUNT)))
def test_the_order_of_the_second_gallery_does_not_matter(parts, query, order):
    actual = pipeline.rank_items(parts([query], indexed=order), 20).positions
    assert actual.tolist() == pipeline.rank_items(parts([query]), 20).positions.tolist()
    assert actual[0] == query and (LABELS[actual] == LABELS[query]).all()


def test_items_without_a_second_descriptor_keep_their_ranks(parts):
    search = parts([0], indexed=range(0, COUNT, 2))
    joined, alone = pipeline.rank_items(search, COUNT).positions, MARKOV.rank(*search[0][1:], COUNT).positions
    lacking = alone % 2 == 1
    assert joined[lacking].tolist() == alone[lacking].tolist()
    assert (LABELS[joined[~lacking][:20]] == 0).all()


@pytest.mark.parametrize("indexed", [range(COUNT), range(10, COUNT)])
@pytest.mark.parametrize("transpose", list(Image.Transpose))
def test_rotated_copy_is_first_regardless_of_the_learned_descriptor(parts, descriptors, indexed, transpose):
    markov_view, semantic_view = parts([1], indexed=indexed)
    search = [
        markov_view._replace(query=Query([describe(make_photo(0, (96, 64)).transpose(transpose))])),
        semantic_view,
    ]
    assert pipeline.rank_items(search, 5).positions[0] == 0
    assert pipeline.measure_hits(search, [part[:1] for part in descriptors])["similarity"][0] > 0.8


def test_feedback_applies_to_a_joint_search(parts):
    assert set(LABELS[pipeline.rank_items(parts([0, 1]), 45).positions]) == {0, 1}
    assert LABELS[pipeline.rank_items(parts([0, 1], unlike=[7, 13]), 22).positions].tolist().count(0) >= 20


def test_the_joined_similarity_is_a_weighted_mean(parts, descriptors):
    markov_descriptors, semantic_descriptors = descriptors
    search = parts([0])
    markov_view = MARKOV.measure(search[0].query, [markov_descriptors[6], markov_descriptors[12]])[
        "similarity"
    ]
    actual = pipeline.measure_hits(
        search, [[markov_descriptors[6], markov_descriptors[12]], [semantic_descriptors[6], None]]
    )["similarity"]
    assert actual == pytest.approx(
        [(markov_view[0] + 2 * semantic_descriptors[0] @ semantic_descriptors[6]) / 3, markov_view[1]],
        abs=1e-5,
    )


@dataclasses.dataclass(frozen=True)
class Verifier(Method):
    """A reranker over variable-length descriptors, whose length is the inlier count."""

    name = "verifier"
    rerank_depth = 10

    def describe(self, picture):
        return np.zeros(picture.facts.width // 10, np.float32)

    def rows(self, descriptors, state):
        return np.array([[len(descriptor)] for descriptor in descriptors], np.int32)

    def rank(self, query, gallery, n):
        positions = best(-gallery.rows[:, 0], n, gallery.allowed)
        return Ranking(positions, -gallery.rows[positions, 0])

    def verify_candidates(self, query, descriptors):
        counts = map(len, descriptors)
        return [VerifiedCandidate(count, {"match": Match(count)}) if count >= 8 else None for count in counts]

    def measure(self, query, descriptors):
        return {"similarity": np.zeros(len(descriptors))}


@dataclasses.dataclass(frozen=True)
class Match:
    inlier_count: int


def test_reranker_promotes_candidates_and_attaches_typed_details(tmp_path):
    for width in 50, 60, 80, 90:
        write_photos(tmp_path / "photos", [width], (width, 40))
    with Index(tmp_path / "index", jobs=1) as index:
        index.add(tmp_path / "photos", [Verifier()], executor=ThreadPoolExecutor(1))
        hits = index.search(make_photo(0), method=Verifier())
        assert [hit.path.stem for hit in hits] == ["90", "80", "50", "60"]
        assert [hit.details for hit in hits] == [{"match": Match(9)}, {"match": Match(8)}, {}, {}]
        assert index.search(make_photo(0), 1, method=Verifier()) == hits[:1]
        unverified = index.search(make_photo(0), method=Verifier(), rerank=False)
        assert [hit.path.stem for hit in unverified] == ["50", "60", "80", "90"]


def test_reranker_of_a_second_method_keeps_copies_first(parts):
    markov_part = parts([0])[0]
    next_best = pipeline.rank_items([markov_part], 2).positions[1]
    lengths = np.where(np.arange(COUNT) == next_best, 8, 9 * (np.arange(COUNT) == 0))[::-1]
    gallery = Verifier().build_gallery([np.zeros(length) for length in lengths])
    gallery = dataclasses.replace(gallery, ids=markov_part.gallery.ids[::-1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Verifier, "fusion_weight", 1e-3)
        ranking = pipeline.rank_items(
            [markov_part, pipeline.MethodQuery(Verifier(), markov_part.query, gallery)], 5
        )
    assert ranking.positions[:2].tolist() == [0, next_best]
    assert ranking.details == {0: {"match": Match(9)}, next_best: {"match": Match(8)}}


@pytest.mark.parametrize("spec", ["markov+mcn", "frar+markov", "mcn+frar"])
def test_any_methods_can_be_joined(tmp_path, spec):
    paths = write_photos(tmp_path / "photos", range(8))
    with Index(tmp_path / "index", jobs=1) as index:
        index.add(paths[0].parent, spec)
        hits = index.search(make_photo(3).rotate(90, expand=True), method=spec)
    assert hits[0].path == paths[3]
    assert sorted(hit.path for hit in hits) == paths
    assert ("t2" in hits[0].details) == spec.startswith("frar")


@pytest.mark.parametrize("count", [1, 2, 7, 20])
def test_small_collection_keeps_its_classes(descriptors, count):
    semantic_descriptors = descriptors[1]
    actual = SEMANTIC.rank(
        Query([semantic_descriptors[60]]), SEMANTIC.build_gallery(semantic_descriptors[:count]), count
    ).positions
    assert set(actual[: (count + 5) // 6]) == set(range(0, count, 6))


def test_query_expansion_of_a_small_class_ignores_a_large_adjacent_class():
    """The 14 images of the query's class are adjacent to 300 of another, which dominate the top ranks."""
    rng = np.random.default_rng(0)
    own, other = normalize_rows(rng.normal(size=(2, 64)))
    centers = np.repeat([own, normalize_rows(own + 1.5 * other)], [14, 300], axis=0)
    candidates = normalize_rows(centers + rng.normal(0, 0.08, centers.shape))
    like, none = candidates[:1], candidates[:0]
    added = query_expansion.compute_expansion_scores(candidates, like, none) - compute_diffusion_scores(
        candidates, like, none, query_expansion.EDGE_SHARPNESS, query_expansion.ONE_WAY_WEIGHT
    )
    assert added[:14].min() > added[14:].max()
