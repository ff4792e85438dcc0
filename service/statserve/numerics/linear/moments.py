"""Weighted means and centred cross products, found block by block and pooled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from statserve.numerics.arrays import Floats, Index, Ints, Mask, Matrix, OutMatrix, OutVector, Vector, tight
from statserve.numerics.design import NO_PAIRS, DesignMatrix
from statserve.numerics.linear.cholesky import dot
from statserve.runtime.control import checkpoint
from statserve.runtime.threads import blocks, parallel

UNWEIGHTED = np.empty(0)  # what a kernel takes for weights that are all 1

BLOCK_VALUES = 2**17  # a block of rows stays in the cache
FEWEST_GRAM_ROWS = 1024  # in a block, so that its product outweighs adding the result
FEWEST_ROWS = 64
STAGGER = 8  # rows; columns a power of two apart would evict each other from the cache
UNPOOLED_VALUES = 2**20
MOST_SHARES = 8
CANCELLATION = 1e-5  # a sum of squares that is this share of its terms has eleven digits left


@dataclass(frozen=True)
class Moments:
    """Of the columns of [X Y], over rows of total `weight`. The mean is `origin + offset`, so it costs no digits."""

    weight: float
    origin: Floats
    offset: Floats
    low: Floats
    high: Floats
    cross: Floats  # the centred Gram matrix, or only its diagonal

    @cached_property
    def varies(self) -> Mask:
        return self.low < self.high

    @cached_property
    def mean(self) -> Floats:
        return np.where(self.varies, self.origin + self.offset, self.low)

    @property
    def squares(self) -> Floats:
        return self.cross if self.cross.ndim == 1 else self.cross.diagonal()

    @cached_property
    def sd(self) -> Floats:
        return np.sqrt(self.squares / self.weight) * self.varies

    def squared_errors(self, intercepts: Floats, coefficients: Floats) -> Floats | None:
        """Σ weight·(y − a − xᵀβ)² for each row β, or None where cancellation would leave under ten digits."""
        combinations = np.hstack([-coefficients, np.ones((len(coefficients), 1))])
        about_mean = np.einsum("ij,ij->i", combinations @ self.cross, combinations)
        magnitude = (np.abs(combinations) @ np.sqrt(self.squares)) ** 2
        if not (about_mean > CANCELLATION * magnitude).all():
            return None
        return np.asarray(about_mean + self.weight * (combinations @ self.mean - intercepts) ** 2)


def moments(X: DesignMatrix, Y: Floats, rows: Ints, weights: Floats | None = None, *, gram: bool) -> Moments:
    """The moments of the given rows. Without `gram`, no p × p matrix is made."""
    row_weights = UNWEIGHTED if weights is None else weights
    of_numbers = _dense_moments(X.numbers.values, Y, rows, row_weights, gram=gram)
    return of_numbers if X.is_dense else _with_indicators(of_numbers, X, Y, rows, weights, gram=gram)


def pooled(parts: Sequence[Moments]) -> Moments:
    """The moments of the parts' rows together, by Chan's formula. Subtracting from a total would not be exact."""
    first = parts[0]
    if len(parts) == 1:
        return first
    weights = np.array([part.weight for part in parts])
    means = np.array([(part.origin - first.origin) + part.offset for part in parts])
    offset = weights @ means / weights.sum()
    between = (means - offset) * np.sqrt(weights)[:, np.newaxis]
    cross = between.T @ between if first.cross.ndim == 2 else (between**2).sum(axis=0)
    for part in parts:
        cross += part.cross
    low = np.stack([part.low for part in parts]).min(axis=0)
    high = np.stack([part.high for part in parts]).max(axis=0)
    return Moments(float(weights.sum()), first.origin, offset, low, high, cross)


def _dense_moments(X: Floats, Y: Floats, rows: Ints, weights: Floats, *, gram: bool) -> Moments:
    width = X.shape[1] + Y.shape[1]
    size = max(BLOCK_VALUES // max(width, 1), FEWEST_GRAM_ROWS if gram else FEWEST_ROWS) | STAGGER

    def of_share(share: slice) -> Moments:
        shared_rows = rows[share]
        space = np.empty((width + 2) * min(size, len(shared_rows)))
        parts: list[Moments] = []
        for block in blocks(len(shared_rows), size):
            checkpoint()
            Zt = space[: (width + 2) * (block.stop - block.start)].reshape(width + 2, -1)
            figures = np.empty((5, width))
            weight = _centre(X, Y, shared_rows[block], weights, Zt, figures)
            origin, offset, low, high, squares = figures
            parts.append(Moments(weight, origin, offset, low, high, Zt[:width] @ Zt[:width].T if gram else squares))
            if len(parts) * parts[0].cross.size > UNPOOLED_VALUES:
                parts = [pooled(parts)]
        return pooled(parts)

    return pooled(parallel(of_share, blocks(len(rows), max(4 * size, -(-len(rows) // MOST_SHARES)))))


def _with_indicators(
    dense: Moments, X: DesignMatrix, Y: Floats, rows: Ints, weights: Floats | None, *, gram: bool
) -> Moments:
    """The moments of all columns, from those of the dense ones and one pass over the codes."""
    numbers = X.numbers
    width = X.p + Y.shape[1]
    places = np.concatenate([numbers.columns, np.arange(X.p, width)])
    sums = np.zeros((width, 1 + len(places) * gram))
    pairs = np.zeros((width, width)) if gram else NO_PAIRS
    every = np.arange(len(numbers.columns))
    unscaled = np.ones(len(places))
    for block in blocks(len(rows), max(BLOCK_VALUES // sums.shape[1], FEWEST_GRAM_ROWS)):
        checkpoint()
        some = rows[block]
        centred = np.empty((len(some), sums.shape[1] - 1))
        if gram:
            scale_rows(numbers.values, Y, some, every, dense.origin, dense.offset, unscaled, centred)
        X.categories.take(some).add_sums(np.ones(len(some)) if weights is None else weights[some], centred, sums, pairs)

    counts = sums[:, 0]
    shares = counts / dense.weight
    squares = np.maximum(counts * (1 - shares), 0)
    if gram:
        cross = blas.dger(-1.0, counts, shares, a=pairs.T, overwrite_a=True).T
        np.fill_diagonal(cross, squares)
        cross[:, places] = sums[:, 1:]
        cross[places] = sums[:, 1:].T
        cross[np.ix_(places, places)] = dense.cross
    else:
        cross = squares
        cross[places] = dense.cross

    low = np.zeros(width)
    for category, code in enumerate(X.categories.codes[rows[0]]):
        if code >= 0 and shares[code] > 0.5:
            low[code] = (X.categories.codes[rows, category] == code).all()
    figures = np.array([np.zeros(width), shares, low, counts > 0])
    figures[:, places] = [dense.origin, dense.offset, dense.low, dense.high]
    origin, offset, low, high = figures
    return Moments(dense.weight, origin, offset, low, high, cross)


@tight
def scale_rows(
    X: Matrix, Y: Matrix, rows: Index, columns: Index, origin: Vector, offset: Vector, factor: Vector, out: OutMatrix
) -> None:
    """out ← (the rows of [X[:, columns] Y] − origin − offset)·factor. The `columns` ascend."""
    takes_all = len(columns) == X.shape[1]  # and so can use vector instructions
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(columns)):
            out[i, j] = X[row, j] if takes_all else X[row, np.uint64(columns[j])]
        for j in range(Y.shape[1]):
            out[i, len(columns) + j] = Y[row, j]
        for j in range(out.shape[1]):
            out[i, j] = ((out[i, j] - origin[j]) - offset[j]) * factor[j]


@tight
def _gather(X: Matrix, rows: Index, Zt: OutMatrix, low: OutVector, high: OutVector) -> None:
    """Zt ← X[rows]ᵀ, and each column's extremes. Four rows at a time keep the memory busy; the last may repeat."""
    last = len(rows) - 1
    for i in range(0, len(rows), 4):
        places = (np.uint64(i), np.uint64(min(i + 1, last)), np.uint64(min(i + 2, last)), np.uint64(min(i + 3, last)))
        first = X[rows[places[0]]]
        second = X[rows[places[1]]]
        third = X[rows[places[2]]]
        fourth = X[rows[places[3]]]
        for j in range(X.shape[1]):
            a, b, c, d = first[j], second[j], third[j], fourth[j]
            Zt[j, places[0]] = a
            Zt[j, places[1]] = b
            Zt[j, places[2]] = c
            Zt[j, places[3]] = d
            low[j] = min(low[j], min(min(a, b), min(c, d)))
            high[j] = max(high[j], max(max(a, b), max(c, d)))


@tight
def _centre(X: Matrix, Y: Matrix, rows: Index, weights: Vector, Zt: OutMatrix, figures: OutMatrix) -> float:
    """Fill Zt with the centred columns of [X Y], times the roots of the rows' weights, and return their total weight.

    Zt has two more rows, as working space. The rows of `figures` get each column's origin, offset, least value,
    greatest value and sum of squares.
    """
    p = X.shape[1]
    low = figures[2]
    high = figures[3]
    low[:] = np.inf
    high[:] = -np.inf
    _gather(X, rows, Zt, low, high)
    _gather(Y, rows, Zt[p:], low[p:], high[p:])
    row_weights = Zt[-2]
    roots = Zt[-1]
    total = 0.0
    for i, row in enumerate(rows):
        row_weights[i] = weights[row] if len(weights) else 1.0
        roots[i] = np.sqrt(row_weights[i]) if len(weights) else 1.0
        total += row_weights[i]
    for j in range(len(low)):
        column = Zt[j]
        origin = dot(column, row_weights) / total
        for i in range(len(column)):
            column[i] -= origin
        offset = dot(column, row_weights) / total
        for i in range(len(column)):
            column[i] = (column[i] - offset) * roots[i]
        figures[0, j] = origin
        figures[1, j] = offset
        figures[4, j] = dot(column, column)
    return total
