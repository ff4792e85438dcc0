"""A balanced k-d tree, whose leaves store their points column by column for vector instructions."""

from typing import NamedTuple

import numpy as np

from statserve.numerics.arrays import Floats, Index, Ints, Matrix, OutIndex, OutVector, Vector, kernel, tight

LEAF = 64
HALF_LEAF = LEAF // 2
ROWS_SAMPLED = 32  # to choose the column that a node splits


class Tree(NamedTuple):
    """Node 1 is the root, and node i has children 2i and 2i + 1. Of L leaves, leaf l starts at order[l·n // L]."""

    leaves: Floats  # leaves × p × points, padded with copies
    order: Ints
    low: Floats  # nodes × p: the corners of each node's box
    high: Floats


def grow(points: Floats, scales: Floats) -> Tree:
    n_leaves = 1 << max(0, (len(points) - 1) // LEAF).bit_length()
    return Tree(*_grow(points, scales, n_leaves))


@tight
def _select(keys: OutVector, order: OutIndex, middle: int) -> None:
    """Reorder both arrays so that no key before `middle` exceeds any key after it (Hoare's quickselect)."""
    start = 0
    stop = len(keys) - 1
    while start < stop:
        a = keys[start]
        b = keys[middle]
        c = keys[stop]
        pivot = max(min(a, b), min(max(a, b), c))
        i = start
        j = stop
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j] = keys[j], keys[i]
                order[i], order[j] = order[j], order[i]
                i += 1
                j -= 1
        if j < middle:
            start = i
        if middle < i:
            stop = j


@kernel
def _widest(points: Matrix, rows: Index, scales: Vector) -> int:
    """The column that varies most among some of the rows."""
    sums = np.zeros(len(scales))
    squares = np.zeros(len(scales))
    step = max(1, len(rows) // ROWS_SAMPLED)
    for i in range(0, len(rows), step):
        for j in range(len(scales)):
            gap = (points[rows[i], j] - points[rows[0], j]) * scales[j]
            sums[j] += gap
            squares[j] += gap * gap
    count = len(range(0, len(rows), step))
    widest = 0
    for j in range(len(scales)):
        squares[j] -= sums[j] ** 2 / count
        if squares[j] > squares[widest]:
            widest = j
    return widest


@kernel
def _grow(points: Matrix, scales: Vector, n_leaves: int) -> tuple[Floats, Ints, Floats, Floats]:
    n, p = points.shape
    order = np.arange(n)
    keys = np.empty(n)
    span = n_leaves
    while span > 1 and p:
        for first in range(0, n_leaves, span):
            start = first * n // n_leaves
            middle = (first + span // 2) * n // n_leaves
            stop = (first + span) * n // n_leaves
            column = _widest(points, order[start:stop], scales)
            for i in range(start, stop):
                keys[i] = points[order[i], column]
            _select(keys[start:stop], order[start:stop], middle - start)
        span //= 2
    leaves = np.empty((n_leaves, p, HALF_LEAF if n <= HALF_LEAF * n_leaves else LEAF))
    low = np.full((2 * n_leaves, p), np.inf)
    high = np.full((2 * n_leaves, p), -np.inf)
    for leaf in range(n_leaves):
        start = leaf * n // n_leaves
        stop = (leaf + 1) * n // n_leaves
        node = n_leaves + leaf
        for i in range(leaves.shape[2]):
            row = order[min(start + i, stop - 1)]
            for j in range(p):
                value = points[row, j]
                leaves[leaf, j, i] = value
                low[node, j] = min(low[node, j], value)
                high[node, j] = max(high[node, j], value)
    for node in range(n_leaves - 1, 0, -1):
        for j in range(p):
            low[node, j] = min(low[2 * node, j], low[2 * node + 1, j])
            high[node, j] = max(high[2 * node, j], high[2 * node + 1, j])
    return leaves, order, low, high


@kernel
def home_leaves(low: Matrix, high: Matrix, scales: Vector, queries: Matrix) -> Ints:
    """A leaf near each query. Queries taken in this order find their neighbours still in the cache."""
    homes = np.ones(len(queries), dtype=np.int64)
    for i in range(len(queries)):
        while 2 * homes[i] < len(low):
            left = 2 * homes[i]
            lean = 0.0
            for j in range(len(scales)):
                at = queries[i, j]
                lean += max(low[left, j] - at, at - high[left, j], 0.0) * scales[j]
                lean -= max(low[left + 1, j] - at, at - high[left + 1, j], 0.0) * scales[j]
            homes[i] = left + (lean > 0)
    return homes
