"""A balanced k-d tree, whose leaves store their points column by column for vector instructions."""

from typing import NamedTuple

import numpy as np

from statserve.numerics.arrays import Floats, Index, Ints, Matrix, OutIndex, OutVector, Vector, kernel

LEAF = 64


class Tree(NamedTuple):
    """Node 1 is the root, and node i has children 2i and 2i + 1. Of L leaves, leaf l starts at order[l·n // L]."""

    leaves: Floats  # leaves × p × points, padded with copies
    order: Ints
    low: Floats  # nodes × p: the corners of each node's box
    high: Floats


def grow(points: Floats, weights: Floats) -> Tree:
    n_leaves = 1 << max(0, (len(points) - 1) // LEAF).bit_length()
    return Tree(*_grow(points, weights, n_leaves))


@kernel
def _select(keys: OutVector, order: OutIndex, middle: int) -> None:
    """Reorder both arrays so that no key before `middle` exceeds any key after it (Hoare's quickselect)."""
    start, stop = 0, len(keys) - 1
    while start < stop:
        a, b, c = keys[start], keys[middle], keys[stop]
        pivot, i, j = max(min(a, b), min(max(a, b), c)), start, stop
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j], order[i], order[j] = keys[j], keys[i], order[j], order[i]
                i, j = i + 1, j - 1
        if j < middle:
            start = i
        if middle < i:
            stop = j


@kernel
def _widest(points: Matrix, rows: Index, weights: Vector) -> int:
    """The column that varies most among some 32 of the rows."""
    sums, squares = np.zeros(len(weights)), np.zeros(len(weights))
    step = max(1, len(rows) // 32)
    for i in range(0, len(rows), step):
        for j in range(len(weights)):
            gap = (points[rows[i], j] - points[rows[0], j]) * weights[j]
            sums[j] += gap
            squares[j] += gap * gap
    return int(np.argmax(squares - sums**2 / len(range(0, len(rows), step))))


@kernel
def _grow(points: Matrix, weights: Vector, n_leaves: int) -> tuple[Floats, Ints, Floats, Floats]:
    n, p = points.shape
    order, keys = np.arange(n), np.empty(n)
    span = n_leaves
    while span > 1 and p:
        for first in range(0, n_leaves, span):
            start, middle, stop = (
                first * n // n_leaves,
                (first + span // 2) * n // n_leaves,
                (first + span) * n // n_leaves,
            )
            column = _widest(points, order[start:stop], weights)
            for i in range(start, stop):
                keys[i] = points[order[i], column]
            _select(keys[start:stop], order[start:stop], middle - start)
        span //= 2
    leaves = np.empty((n_leaves, p, 32 if n <= 32 * n_leaves else LEAF))
    low, high = np.full((2 * n_leaves, p), np.inf), np.full((2 * n_leaves, p), -np.inf)
    for leaf in range(n_leaves):
        start, stop, node = leaf * n // n_leaves, (leaf + 1) * n // n_leaves, n_leaves + leaf
        for i in range(leaves.shape[2]):
            row = order[min(start + i, stop - 1)]
            for j in range(p):
                leaves[leaf, j, i] = value = points[row, j]
                low[node, j], high[node, j] = min(low[node, j], value), max(high[node, j], value)
    for node in range(n_leaves - 1, 0, -1):
        for j in range(p):
            low[node, j] = min(low[2 * node, j], low[2 * node + 1, j])
            high[node, j] = max(high[2 * node, j], high[2 * node + 1, j])
    return leaves, order, low, high


@kernel
def home_leaves(low: Matrix, high: Matrix, weights: Vector, queries: Matrix) -> Ints:
    """A leaf near each query. Queries taken in this order find their neighbours still in the cache."""
    homes = np.ones(len(queries), dtype=np.int64)
    for i in range(len(queries)):
        while 2 * homes[i] < len(low):
            left, lean = 2 * homes[i], 0.0
            for j in range(len(weights)):
                at = queries[i, j]
                lean += max(low[left, j] - at, at - high[left, j], 0.0) * weights[j]
                lean -= max(low[left + 1, j] - at, at - high[left + 1, j], 0.0) * weights[j]
            homes[i] = left + (lean > 0)
    return homes
