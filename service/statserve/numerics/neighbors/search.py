"""Two exact searches for each query's k nearest points, and all that tie with the k-th.

Both measure a distance by subtracting in the original units, then scaling, in float64. They work on its power:
the sum of squares, or for Manhattan distance of absolute values.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from statserve.numerics.arrays import (
    Cube,
    Flag,
    Floats,
    Index,
    Ints,
    Matrix,
    OutCodeMatrix,
    OutCodes,
    OutIndex,
    OutIndexMatrix,
    OutMatrix,
    OutShortCube,
    OutShortMatrix,
    OutVector,
    Vector,
    inlined,
    reordered,
    tight,
)
from statserve.numerics.quantized import GROUP, PANEL, reached

MARGIN = 1 + 3e-12  # takes in the powers of all distances within 1e-12 of the k-th
TILE = 32  # panels, which stay in the cache while every query passes
FEW_FINDS = 128
FEW_NEIGHBORS = 32
LEAST_CLOSENESS = -(2**31)
GREATEST_CLOSENESS = 2**31 - 1  # which no point reaches


class Finds(NamedTuple):
    """A row for each query."""

    least: OutMatrix  # the k least powers so far, the greatest first, and then a 0
    points: OutIndexMatrix
    powers: OutMatrix
    counts: OutIndex  # how many of those are filled in; −1 if the row was too short for its ties


class Screen(NamedTuple):
    """Rough points: scaled, times `factor`, drawn into a ball, and rounded. None of that puts two further apart than
    `factor` times their distance, plus the `slack` of rounding both.
    """

    panels: OutShortCube
    offsets: OutCodeMatrix  # −½‖x‖² of each one in each panel, rounded up
    order: OutIndex  # which point each is
    centre: OutVector
    factor: float
    slack: float


@reordered
def _power(point: Floats, query: Floats, scales: Floats) -> float:
    total = 0.0
    for j in range(len(point)):
        total += ((point[j] - query[j]) * scales[j]) ** 2
    return total


@inlined
def _offer(power: float, point: int, least: Floats, points: Ints, powers: Floats, count: int) -> int:
    """Note a point that is near enough so far. Returns the new count."""
    k = len(least) - 1
    if k <= FEW_NEIGHBORS:  # in descending order, kept with no branch to mispredict
        for j in range(k):
            pushed = least[j + 1] if least[j + 1] > power else power
            least[j] = least[j] if least[j] < pushed else pushed
    elif power < least[0]:  # as a heap
        parent = 0
        child = 1
        while child < k:
            child += least[child + 1] > least[child]
            if least[child] <= power:
                break
            least[parent] = least[child]
            parent = child
            child = 2 * child + 1
        least[parent] = power
    if count == len(points):
        count = _trim(least[0] * MARGIN, points, powers, count)
        if 4 * count > 3 * len(points):
            return -1
    points[count] = point
    powers[count] = power
    return count + 1


@inlined
def _trim(limit: float, points: Ints, powers: Floats, count: int) -> int:
    kept = min(count, 0)
    for i in range(count):
        power = powers[i]
        points[kept] = points[i]
        powers[kept] = power
        kept += power <= limit
    return kept


@tight
def sort_finds(finds: Finds, manhattan: Flag, space: OutMatrix) -> None:
    """Put each query's finds in order, nearest first, if they are few. Turn their powers into distances.

    Counting ranks has no branch to mispredict, which for a few items beats any sort. `space` is 3 × FEW_FINDS.
    """
    points = space[0]
    keys = space[1]
    taken = space[2]
    for i in range(len(finds.counts)):
        count = finds.counts[i]
        if count <= FEW_FINDS:
            for j in range(count):
                points[j] = finds.points[i, j]
                keys[j] = finds.powers[i, j]
                taken[j] = 0
            for j in range(count):
                key = keys[j]
                rank = 0
                for other in range(count):
                    rank += keys[other] < key
                place = rank + int(taken[rank])
                finds.points[i, place] = points[j]
                finds.powers[i, place] = key
                taken[rank] += 1
        for j in range(0 if manhattan else count):
            finds.powers[i, j] = np.sqrt(finds.powers[i, j])


@reordered
def _box_power(low: Floats, high: Floats, node: int, query: Floats, scales: Floats, manhattan: Flag) -> float:
    total = 0.0
    for j in range(len(query)):
        below = low[node, j] - query[j]
        above = query[j] - high[node, j]
        gap = below if below > above else above
        gap = (gap if gap > 0 else 0.0) * scales[j]
        total += gap if manhattan else gap * gap
    return total


@reordered
def _leaf_powers(leaves: Floats, leaf: int, query: Floats, scales: Floats, manhattan: Flag, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(len(query)):
        at = query[j]
        scale = scales[j]
        if manhattan:
            for i in range(len(out)):
                out[i] += abs(leaves[leaf, j, i] - at) * scale
        else:
            for i in range(len(out)):
                out[i] += ((leaves[leaf, j, i] - at) * scale) ** 2


@tight
def search_tree(
    leaves: Cube,
    order: Index,
    low: Matrix,
    high: Matrix,
    query_scales: Matrix,
    manhattan: Flag,
    queries: Matrix,
    numbers: OutMatrix,
    indices: OutIndexMatrix,
    finds: Finds,
) -> None:
    """Walk a k-d tree, nearer child first, skipping each box that lies beyond the k-th distance so far.

    `query_scales` has a row for each query, or one for all. `numbers` and `indices` are working space, 2 × LEAF each.
    """
    n = len(order)
    n_leaves = len(leaves)
    width = leaves.shape[2]
    measured = numbers[0, :width]
    gaps = numbers[1]
    near = indices[0]
    nodes = indices[1]
    for i in range(len(queries)):
        scales = query_scales[min(i, len(query_scales) - 1)]
        query = queries[i]
        least = finds.least[i]
        nodes[0] = 1
        gaps[0] = 0.0
        waiting = 1
        count = 0
        while waiting and count >= 0:
            waiting -= 1
            node = nodes[waiting]
            limit = least[0] * MARGIN
            if gaps[waiting] > limit * MARGIN:
                continue
            if node < n_leaves:
                left = _box_power(low, high, 2 * node, query, scales, manhattan)
                right = _box_power(low, high, 2 * node + 1, query, scales, manhattan)
                far = int(left <= right)
                nodes[waiting] = 2 * node + far
                gaps[waiting] = max(left, right)
                nodes[waiting + 1] = 2 * node + 1 - far
                gaps[waiting + 1] = min(left, right)
                waiting += 2
                continue
            leaf = node - n_leaves
            _leaf_powers(leaves, leaf, query, scales, manhattan, measured)
            hits = 0
            for j in range(width):
                hits += measured[j] <= limit
            if not hits:
                continue
            start = leaf * n // n_leaves
            hits = 0
            for j in range((leaf + 1) * n // n_leaves - start):
                near[hits] = j
                hits += measured[j] <= limit
            for j in near[:hits]:
                if count >= 0:
                    count = _offer(measured[j], order[start + j], least, finds.points[i], finds.powers[i], count)
        finds.counts[i] = _trim(least[0] * MARGIN, finds.points[i], finds.powers[i], count)


@inlined
def _cut(power: float, square: float, screen: Screen) -> int:
    """The least closeness to a rough query, of this squared length, of any point whose distance has this power."""
    reach = np.sqrt(power * MARGIN) * screen.factor + screen.slack
    return int(max(np.floor((square - reach**2) / 2), LEAST_CLOSENESS))


@inlined
def _measure(points: Floats, point: int, scales: Floats, queries: Floats, i: int, finds: Finds) -> None:
    power = _power(points[point], queries[i], scales)
    least = finds.least[i]
    if power <= least[0] * MARGIN and finds.counts[i] >= 0:
        finds.counts[i] = _offer(power, point, least, finds.points[i], finds.powers[i], finds.counts[i])


@tight
def search_tiles(
    points: Matrix,
    screen: Screen,
    scales: Vector,
    queries: Matrix,
    rough_queries: OutShortMatrix,
    squares: Vector,
    cuts: OutCodes,
    finds: Finds,
) -> None:
    """Screen every point by rough products, and measure only those that might be near enough.

    A rough point x is within r of a rough query q if its closeness, q·x − ½‖x‖², is at least the cut ½(‖q‖² − r²).
    `squares` are the ‖q‖², and `cuts` is working space, as long as `rough_queries`.
    """
    cuts[:] = GREATEST_CLOSENESS
    cuts[: len(queries)] = LEAST_CLOSENESS
    for tile in range(0, len(screen.panels), TILE):
        for first in range(0, len(queries), GROUP):
            group = rough_queries[first:]
            group_cuts = cuts[first:]
            for panel in range(tile, min(tile + TILE, len(screen.panels))):
                hits = reached(screen.panels[panel], group, screen.offsets[panel], group_cuts)
                while hits:
                    row, lane = divmod(trailing_zeros(hits), PANEL)
                    hits &= hits - 1
                    i = first + row
                    place = panel * PANEL + lane
                    if place < len(points):
                        _measure(points, screen.order[place], scales, queries, i, finds)
                        cuts[i] = _cut(finds.least[i, 0], squares[i], screen)
    for i in range(len(queries)):
        finds.counts[i] = _trim(finds.least[i, 0] * MARGIN, finds.points[i], finds.powers[i], finds.counts[i])
