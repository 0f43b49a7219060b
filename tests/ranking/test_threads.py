import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from lookalike.ranking.dense_scan import normalize_rows, quantize_vectors, scan_rows, select_nearest
from lookalike.ranking.threads import limit_blas_threads, run_in_chunks


def get_blas_thread_count():
    return max((pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]), default=0)


def test_overlapping_searches_restore_the_blas_thread_count():
    with threadpool_limits(2):
        before = get_blas_thread_count()
        first, second = limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_count() == min(before, 1)
        second.__exit__(None, None, None)
        assert get_blas_thread_count() == before


@given(st.integers(0, 200), st.integers(1, 30))
def test_chunks_cover_each_item_once(count, chunk_size):
    seen = []
    run_in_chunks(lambda chunk: seen.extend(range(count)[chunk]), count, chunk_size)
    assert sorted(seen) == list(range(count))


def test_chunked_scan_equals_the_matrix_product():
    rng = np.random.default_rng(0)
    rows, allowed = quantize_vectors(rng.standard_normal((70_000, 112))), rng.random(70_000) < 0.5
    queries = normalize_rows(rng.standard_normal((2, 112)))
    positions, cosines = select_nearest(scan_rows(rows, queries, allowed).products, 70_000)
    assert sorted(positions) == np.flatnonzero(allowed).tolist()
    assert cosines == pytest.approx((rows[positions] @ queries.T).max(axis=1) / 127, abs=1e-3)
