"""Two exact searches for each query's k nearest points, and all that tie with the k-th.

Both measure a distance by subtracting in the original units, then scaling, in float64. They work on its power:
the sum of squares, or for Manhattan distance of absolute values.
"""

from typing import NamedTuple

import numpy as np

from statserve.numerics.arrays import (
    Codes,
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
    kernel,
    reordered,
    tight,
)
from statserve.numerics.quantized import GROUP, PANEL, multiply

MARGIN = 1 + 3e-12  # takes in the powers of all distances within 1e-12 of the k-th
TILE = 256  # points, whose panels stay in the cache while every query passes
RUN = 32  # of a tile's points, that one vector comparison rules out
FEW_FINDS = 128
FEW_NEIGHBORS = 32
LEAST_CLOSENESS = -(2.0**31)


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
    half_squares: OutCodes  # of each one's length, rounded down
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


@reordered
def _closest(products: Codes, half_squares: Codes) -> int:
    closest = np.int32(LEAST_CLOSENESS)
    for j in range(len(half_squares)):
        closest = max(closest, np.int32(products[j] - half_squares[j]))
    return int(closest)


@inlined
def _cut(power: float, square: float, screen: Screen) -> int:
    """The least closeness to a rough query, of this squared length, of any point whose distance has this power."""
    reach = np.sqrt(power * MARGIN) * screen.factor + screen.slack
    return int(max(np.floor((square - reach**2) / 2), LEAST_CLOSENESS))


@tight
def _search_tile(
    points: Matrix,
    screen: Screen,
    start: int,
    scales: Vector,
    queries: Matrix,
    rough_queries: OutShortMatrix,
    squares: Vector,
    cuts: OutCodes,
    products: OutCodeMatrix,
    finds: Finds,
) -> None:
    """Measure each point of a tile that is within a query's cut, and tighten the cuts."""
    panels = screen.panels[start // PANEL : (start + TILE) // PANEL]
    half_squares = screen.half_squares[start : start + TILE]
    for i in range(len(queries)):
        if i % GROUP == 0:
            multiply(rough_queries[i : i + GROUP], panels, products)
        of_query = products[i % GROUP]
        if _closest(of_query, half_squares) < cuts[i]:
            continue
        least = finds.least[i]
        count = finds.counts[i]
        for first in range(0, len(half_squares), RUN):
            run = half_squares[first : first + RUN]
            cut = cuts[i]
            if _closest(of_query[first:], run) < cut:
                continue
            for j, half_square in enumerate(run):
                if of_query[first + j] - half_square >= cut and count >= 0:
                    point = screen.order[start + first + j]
                    power = _power(points[point], queries[i], scales)
                    if power <= least[0] * MARGIN:
                        count = _offer(power, point, least, finds.points[i], finds.powers[i], count)
            cuts[i] = _cut(least[0], squares[i], screen)
        finds.counts[i] = count


@kernel
def search_tiles(
    points: Matrix,
    screen: Screen,
    scales: Vector,
    queries: Matrix,
    rough_queries: OutShortMatrix,
    squares: Vector,
    finds: Finds,
) -> None:
    """Screen every point by rough products, and measure only those that might be near enough.

    A rough point x is within r of a rough query q if its closeness, q·x − ½‖x‖², is at least the cut ½(‖q‖² − r²).
    `squares` are the ‖q‖².
    """
    cuts = np.full(len(queries), LEAST_CLOSENESS, dtype=np.int32)
    products = np.empty((GROUP, TILE), dtype=np.int32)
    for start in range(0, len(points), TILE):
        _search_tile(points, screen, start, scales, queries, rough_queries, squares, cuts, products, finds)
    for i in range(len(queries)):
        finds.counts[i] = _trim(finds.least[i, 0] * MARGIN, finds.points[i], finds.powers[i], finds.counts[i])
