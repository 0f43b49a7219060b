"""The mathematics of Markov stationary features, as plain functions of arrays.

Equation numbers are those of Md. Saiful Islam, "Construction of Statistical Visual Descriptors for CBIR
Exploiting Time-inhomogeneous Markov Chain Model", PhD thesis, University of Rajshahi, 2020.

Each function in `__all__` validates its input. The methods call the unvalidated functions below them,
since validation costs more than the computation.
"""

from collections.abc import Iterable, Sequence
from functools import cache, reduce

import numpy as np
from numpy.typing import ArrayLike

from lookalike.errors import UsageError
from lookalike.jit import kernel
from lookalike.methods.transitions import count_transitions

__all__ = ["cooccurrence", "initial", "list_offsets", "pad", "product", "stationary", "transition"]


@cache
def list_offsets(distance: int = 1, neighbourhood: int = 8) -> tuple[tuple[int, int], ...]:
    """The (dy, dx) offsets of half of a pixel's neighbors. The other half are their negations.

    `neighbourhood` 4 is the diamond at that L1 distance, and 8 the square at that L∞ distance.

    >>> list_offsets(1, 4)
    ((0, 1), (1, 0))
    """
    if neighbourhood not in (4, 8):
        raise UsageError(f"neighbourhood must be 4 or 8, not {neighbourhood}")
    if distance < 1:
        raise UsageError(f"distance must be at least 1, not {distance}")
    norm = sum if neighbourhood == 4 else max
    candidates = ((dy, dx) for dy in range(distance + 1) for dx in range(-distance, distance + 1))
    return tuple(offset for offset in candidates if offset > (0, 0) and norm(map(abs, offset)) == distance)


def cooccurrence(states: ArrayLike, levels: int, distance: int = 1, neighbourhood: int = 8) -> np.ndarray:
    """C (eq 3.13): `C[i, j]` counts the ordered pairs of neighboring pixels in states i and j.

    `states` is a 2-D array of integers below `levels`, which is at most 256. C is symmetric.

    >>> cooccurrence([[0, 0], [0, 1]], levels=2).tolist()
    [[6, 3], [3, 0]]
    """
    image = np.asarray(states)
    if not 1 <= levels <= 256:
        raise UsageError(f"levels must be from 1 to 256, not {levels}")
    if image.ndim != 2 or image.dtype.kind not in "biu" or ((image < 0) | (image >= levels)).any():
        raise UsageError(f"states must be a 2-D array of integers from 0 to {levels - 1}")
    counts = count_transitions(
        np.array(image, np.uint8, order="C"), levels, list_offsets(distance, neighbourhood)
    )
    return np.add(counts, counts.T, dtype=np.int64)


def transition(counts: ArrayLike) -> np.ndarray:
    """P (eq 3.14): each row of C divided by its sum. A state that never occurs gets a uniform row.

    >>> transition([[3, 1], [0, 0]]).tolist()
    [[0.75, 0.25], [0.5, 0.5]]
    """
    return compute_transition(_to_square_matrix(counts))


def initial(counts: ArrayLike, exponent: float = 1) -> np.ndarray:
    """π₀ (eq 3.16): cᵢᵢ to the power `exponent`, scaled to sum 1. It is uniform if the diagonal is empty.

    >>> initial([[6, 3], [3, 2]]).round(2).tolist()
    [0.75, 0.25]
    """
    if not exponent > 0:
        raise UsageError(f"exponent must be above 0, not {exponent}")
    return compute_initial(_to_square_matrix(counts), exponent)


def pad(matrix: ArrayLike, size: int) -> np.ndarray:
    """Pad to `size` states (eq 3.23). New states are unreachable, and lead uniformly to the old ones.

    >>> pad([[0.75, 0.25], [0.25, 0.75]], 3).tolist()
    [[0.75, 0.25, 0.0], [0.25, 0.75, 0.0], [0.5, 0.5, 0.0]]
    """
    square = _to_square_matrix(matrix)
    if size < len(square):
        raise UsageError(f"a matrix of {len(square)} states cannot be padded to {size}")
    return _pad_matrix(square, size)


def product(matrices: Iterable[ArrayLike]) -> np.ndarray:
    """The transition matrix of an inhomogeneous chain (eqs 3.20 to 3.24).

    The matrices are sorted by size (equal ones keep their order), padded to the largest, and multiplied.
    """
    squares = sorted(map(_to_square_matrix, matrices), key=len)
    if not squares:
        raise UsageError("a product needs at least one matrix")
    return multiply_matrices(squares)


def stationary(matrix: ArrayLike, terms: int = 50) -> np.ndarray:
    """π (eqs 3.12 and 3.15): the mean row of the mean of P⁰, P¹, … up to `terms` powers.

    It iterates the uniform distribution, so it needs no matrix power. With more `terms` it converges
    to the solution of πP = π, also for a periodic chain; at 50 terms it has not yet converged.

    >>> stationary([[0, 1], [0, 1]], terms=2).tolist()
    [0.25, 0.75]
    """
    if terms < 1:
        raise UsageError(f"terms must be at least 1, not {terms}")
    return compute_stationary(_to_square_matrix(matrix), terms)


def _to_square_matrix(matrix: ArrayLike) -> np.ndarray:
    square = np.array(matrix, np.float64, order="C")
    if square.ndim != 2 or not 0 < len(square) == square.shape[1]:
        raise UsageError(f"expected a square matrix, not one of shape {square.shape}")
    if not (np.isfinite(square) & (square >= 0)).all():
        raise UsageError("counts and probabilities must be finite and not negative")
    return square


@kernel()
def compute_transition(counts: np.ndarray) -> np.ndarray:
    matrix = np.empty(counts.shape)
    for i in range(len(counts)):
        total = counts[i].sum()
        for j in range(len(counts)):
            matrix[i, j] = counts[i, j] / total if total > 0 else 1 / len(counts)
    return matrix


def compute_initial(counts: np.ndarray, exponent: float) -> np.ndarray:
    diagonal = counts.diagonal()
    powers = (diagonal / largest) ** exponent if (largest := diagonal.max()) else np.ones(len(counts))
    return powers / powers.sum()


def multiply_matrices(matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply transition matrices that are sorted by size, each padded to the size of the last."""
    return reduce(np.matmul, (_pad_matrix(matrix, len(matrices[-1])) for matrix in matrices))


def _pad_matrix(matrix: np.ndarray, size: int) -> np.ndarray:
    if (count := len(matrix)) == size:
        return matrix
    padded = np.zeros((size, size))
    padded[:count, :count], padded[count:, :count] = matrix, 1 / count
    return padded


@kernel()
def compute_stationary(matrix: np.ndarray, terms: int) -> np.ndarray:
    size = len(matrix)
    mean, vector, next_vector = np.zeros(size), np.full(size, 1 / size), np.zeros(size)
    for _ in range(terms):
        for i in range(0, size, 2):  # vector @ matrix; two rows at a time halve the passes over `next_vector`
            k = min(i + 1, size - 1)
            probability, next_probability = vector[i], vector[k] if k > i else 0.0
            if probability != 0 or next_probability != 0:
                for j in range(size):
                    next_vector[j] += probability * matrix[i, j] + next_probability * matrix[k, j]
        for i in range(size):
            mean[i] += vector[i] / terms
            vector[i], next_vector[i] = next_vector[i], 0.0
    return mean
