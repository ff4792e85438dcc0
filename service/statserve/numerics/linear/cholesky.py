"""A Cholesky factor, RᵀR = A, of size k, to which columns are added and from which they are removed.

R may be larger than k × k. Only its upper triangle counts, and the lower one is working space.
"""

import numpy as np

from statserve.numerics.arrays import Floats, OutMatrix, OutVector, Vector, reordered, tight

DAMPING = 1e-13  # keeps the factor finite when columns are dependent; a further step removes its effect
STRIDE = 4  # rows that are used in one pass over a vector


@reordered
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@reordered
def _add_four(target: Floats, factors: tuple[float, ...], a: Floats, b: Floats, c: Floats, d: Floats) -> None:
    for i in range(len(target)):
        target[i] += factors[0] * a[i] + factors[1] * b[i] + factors[2] * c[i] + factors[3] * d[i]


@tight
def multiply(A: OutMatrix, x: Vector, out: OutVector) -> None:
    """out ← xᵀA, which reads only the rows of A at which x is not 0."""
    out[:] = 0
    a = b = c = -1  # rows that wait for a fourth
    for d in range(len(x)):
        if x[d] != 0 and a >= 0:
            _add_four(out, (x[a], x[b], x[c], x[d]), A[a], A[b], A[c], A[d])
            a = b = c = -1
        elif x[d] != 0:
            a, b, c = b, c, d
    if c >= 0:
        of_a = x[a] if a >= 0 else 0.0
        of_b = x[b] if b >= 0 else 0.0
        _add_four(out, (of_a, of_b, x[c], 0.0), A[max(a, 0)], A[max(b, 0)], A[c], A[c])


@tight
def _eliminate(R: OutMatrix, first: int, x: OutVector) -> None:
    """The part of x ← R⁻ᵀx that uses a STRIDE of R's rows."""
    stop = min(first + STRIDE, len(x))
    for i in range(first, stop):
        x[i] /= R[i, i]
        for j in range(i + 1, stop):
            x[j] -= x[i] * R[i, j]
    if stop < len(x):
        factors = (-x[first], -x[first + 1], -x[first + 2], -x[first + 3])
        _add_four(x[stop:], factors, R[first, stop:], R[first + 1, stop:], R[first + 2, stop:], R[first + 3, stop:])


@tight
def solve(R: OutMatrix, x: OutVector) -> None:
    """x ← A⁻¹x, for k = len(x)."""
    k = len(x)
    for first in range(0, k, STRIDE):
        _eliminate(R, first, x)
    for i in range(k - 1, -1, -1):
        x[i] = (x[i] - dot(R[i, i + 1 : k], x[i + 1 :])) / R[i, i]


@tight
def extend(R: OutMatrix, k: int, size: int) -> None:
    """Grow to this size. The rows from k on hold A's, up to its diagonal. All of them share one pass over R."""
    for first in range(0, k, STRIDE):
        for new in range(k, size):
            _eliminate(R, first, R[new, :k])
    for new in range(k, size):
        column = R[new, :new]
        for i in range(k, new):
            column[i] = (column[i] - dot(R[i, :i], column[:i])) / R[i, i]
        diagonal = R[new, new]
        R[new, new] = np.sqrt(max(diagonal - dot(column, column), 0.0) + DAMPING * diagonal)
    for i in range(size):
        for new in range(max(k, i + 1), size):
            R[i, new] = R[new, i]


@tight
def remove(R: OutMatrix, k: int, position: int) -> None:
    """Take one column out, and restore the triangle by Givens rotations."""
    for i in range(k):
        row = R[i, max(position, i - 1) : k]
        later = row[1:]
        for j in range(len(later)):
            row[j] = later[j]
    for i in range(position, k - 1):
        upper = R[i, i : k - 1]
        lower = R[i + 1, i : k - 1]
        length = np.hypot(upper[0], lower[0])
        cos = upper[0] / length
        sin = lower[0] / length
        for j in range(len(upper)):
            rotated = cos * upper[j] + sin * lower[j]
            lower[j] = cos * lower[j] - sin * upper[j]
            upper[j] = rotated
