"""Exhaustive cosine search over unit vectors that are quantized to int8."""

from typing import NamedTuple

import numpy as np
from numpy import int32
from numpy.typing import ArrayLike

from lookalike.jit import kernel, make_read_only_view
from lookalike.ranking.order import best
from lookalike.ranking.threads import run_in_chunks

_ROW_SCALE = 127
_QUERY_SCALE = 4096
MASKED_PRODUCT = -(2**31) + 1
_CHUNK_SIZE = 16384  # rows that stay in the processor's cache from one query to the next


def normalize_rows(vectors: ArrayLike) -> np.ndarray:
    """Scale each row of `vectors` to unit length, as float32. A zero row stays zero."""
    rows = np.array(vectors, np.float32)
    rows /= np.maximum(np.sqrt(np.einsum("...i,...i", rows, rows)), np.float32(1e-12))[..., None]
    return rows


def quantize_vectors(vectors: ArrayLike) -> np.ndarray:
    """Normalize each row of `vectors` and round it to int8."""
    return np.rint(normalize_rows(vectors) * _ROW_SCALE).astype(np.int8)


@kernel()
def _compare_rows(
    rows: np.ndarray,
    query: np.ndarray,
    signature: np.ndarray,
    allowed: np.ndarray,
    scores: np.ndarray,
    distances: np.ndarray,
) -> None:
    """`query` is one record. Its type holds the width, and a constant loop length is fully vectorized."""
    vector = query[0].vector
    width = len(vector)
    for i in range(len(rows)):
        if len(allowed) and not allowed[i]:
            continue
        row, product, distance = rows[i], int32(0), int32(0)
        for j in range(width):
            product = int32(product + int32(row[j]) * int32(vector[j]))
        scores[i] = max(scores[i], product)
        for j in range(len(signature)):
            difference = int32(int32(row[width + j]) - int32(signature[j]))
            distance = int32(distance + difference * difference)
        distances[i] = min(distances[i], distance)


class ScanResult(NamedTuple):
    """For each row, its best values over all queries."""

    products: np.ndarray  # the cosine in fixed point, or MASKED_PRODUCT for a row that is not allowed
    signature_distances: np.ndarray  # squared, and saturated at 255


def select_nearest(products: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the `count` highest unmasked `products`, best first, and their cosines."""
    positions = best(products, count)
    positions = positions[products[positions] > MASKED_PRODUCT]
    return positions, products[positions] / (_ROW_SCALE * _QUERY_SCALE)


def scan_rows(
    rows: np.ndarray,
    queries: np.ndarray,
    allowed: np.ndarray | None = None,
    signatures: np.ndarray | None = None,
) -> ScanResult:
    """Compare each allowed row with `queries`, a 2-D array of vectors.

    The first columns of `rows` come from `quantize_vectors`. The same pass compares the columns after
    them with `signatures`, which has an int8 row for each query.
    """
    signatures = np.empty((len(queries), 0), np.int8) if signatures is None else signatures
    width = queries.shape[1] + signatures.shape[1]
    if width > rows.shape[1] or (allowed is not None and len(allowed) != len(rows)):
        raise ValueError(f"queries of width {width} or their mask do not fit rows of shape {rows.shape}")
    result = ScanResult(np.empty(len(rows), np.int32), np.empty(len(rows), np.uint8))
    rows, mask = map(make_read_only_view, (rows, np.empty(0, bool) if allowed is None else allowed))
    quantized = np.rint(normalize_rows(queries) * _QUERY_SCALE).astype(np.int16, order="C")
    records = quantized.view([("vector", np.int16, queries.shape[1:])])
    pairs = list(zip(records, make_read_only_view(signatures), strict=True))

    def scan_chunk(chunk: slice) -> None:
        products, distances = result.products[chunk], result.signature_distances[chunk]
        products[:], distances[:] = MASKED_PRODUCT, 255
        for query, signature in pairs:
            _compare_rows(rows[chunk], query, signature, mask[chunk], products, distances)

    run_in_chunks(scan_chunk, len(rows), _CHUNK_SIZE)
    return result
