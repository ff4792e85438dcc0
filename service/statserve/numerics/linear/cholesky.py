"""A Cholesky factor, LLᵀ = A, of size k, to which columns are added and from which they are removed.

L may be larger than k × k. Only its lower triangle counts.
"""

import numpy as np

from statserve.numerics.arrays import Floats, OutMatrix, OutVector, Vector, reordered, tight

DAMPING = 1e-13  # keeps the factor finite when columns are dependent; a further step removes its effect
STRIDE = 4  # rows that are used in one pass over a vector

Sums = tuple[float, float, float, float]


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


@reordered
def _dots(L: Floats, first: int, last: int, x: Floats, y: Floats) -> tuple[Sums, Sums]:
    """Of x and of y with a STRIDE of L's rows, left of the `first`. Six reads serve eight sums."""
    a, b, c, d = L[first], L[min(first + 1, last)], L[min(first + 2, last)], L[min(first + 3, last)]
    ax = bx = cx = dx = ay = by = cy = dy = 0.0
    for j in range(first):
        ax += a[j] * x[j]
        bx += b[j] * x[j]
        cx += c[j] * x[j]
        dx += d[j] * x[j]
        ay += a[j] * y[j]
        by += b[j] * y[j]
        cy += c[j] * y[j]
        dy += d[j] * y[j]
    return (ax, bx, cx, dx), (ay, by, cy, dy)


@reordered
def _substitute(L: Floats, first: int, dots: Sums, x: Floats) -> None:
    """A STRIDE of the entries of x ← L⁻¹x, given those rows' `dots` with the entries before them."""
    for place in range(STRIDE):
        i = first + place
        if i < len(x):
            rest = x[i] - dots[place]
            for j in range(place):
                rest -= L[i, first + j] * x[first + j]
            x[i] = rest / L[i, i]


@tight
def solve(L: OutMatrix, x: OutVector) -> None:
    """x ← A⁻¹x, for k = len(x)."""
    k = len(x)
    for first in range(0, k, STRIDE):
        _substitute(L, first, _dots(L, first, k - 1, x, x)[0], x)
    for stop in range(k, 0, -STRIDE):
        first = max(stop - STRIDE, 0)
        for i in range(stop - 1, first - 1, -1):
            x[i] /= L[i, i]
            for j in range(first, i):
                x[j] -= x[i] * L[i, j]
        if first:
            factors = (-x[first], -x[first + 1], -x[first + 2], -x[first + 3])
            _add_four(x[:first], factors, L[first], L[first + 1], L[first + 2], L[first + 3])


@reordered
def _continue_row(L: Floats, new: int, first: int, dots: Sums) -> None:
    row = L[new, :new]
    _substitute(L, first, dots, row)
    if new < first + STRIDE:
        diagonal = L[new, new]
        L[new, new] = np.sqrt(max(diagonal - dot(row, row), 0.0) + DAMPING * diagonal)


@tight
def extend(L: OutMatrix, k: int, size: int) -> None:
    """Grow to this size. The rows from k on hold A's, up to its diagonal. All of them share one pass over L."""
    last = size - 1
    for first in range(0, size, STRIDE):
        for new in range(max(k, first), size, 2):
            of_this, of_next = _dots(L, first, last, L[new], L[min(new + 1, last)])
            _continue_row(L, new, first, of_this)
            if new < last:
                _continue_row(L, new + 1, first, of_next)


@tight
def remove(L: OutMatrix, k: int, position: int) -> None:
    """Take one column out, and restore the triangle by Givens rotations."""
    for i in range(position, k - 1):
        row = L[i, : i + 2]
        below = L[i + 1]
        for j in range(len(row)):
            row[j] = below[j]
    for j in range(position, k - 1):
        length = np.hypot(L[j, j], L[j, j + 1])
        cos = L[j, j] / length
        sin = L[j, j + 1] / length
        for i in range(j, k - 1):
            pair = L[np.uint64(i), j:]
            rotated = cos * pair[0] + sin * pair[1]
            pair[1] = cos * pair[1] - sin * pair[0]
            pair[0] = rotated
