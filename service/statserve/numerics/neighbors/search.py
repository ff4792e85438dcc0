"""Two exact searches for each query's k nearest points, and all that tie with the k-th.

Both measure a distance by subtracting in the original units, then scaling, in float64. They work on its power:
the sum of squares, or for Manhattan distance of absolute values. A query's finds go into its row of `found` and
`powers`. Its count is −1 if the row was too short for its ties.
"""

import numpy as np

from statserve.numerics.arrays import (
    Cube,
    Floats,
    Index,
    Ints,
    Matrix,
    OutIndex,
    OutIndexMatrix,
    OutMatrix,
    OutSingleMatrix,
    SingleCube,
    SingleMatrix,
    Vector,
    inlined,
    kernel,
    reordered,
    tight,
)

MARGIN = 1 + 3e-12  # takes in the powers of all distances within 1e-12 of the k-th
TILE = 128


@reordered
def _power(point: Floats, query: Floats, weights: Floats) -> float:
    total = 0.0
    for j in range(len(point)):
        total += ((point[j] - query[j]) * weights[j]) ** 2
    return total


@inlined
def _offer(power: float, point: int, least: Floats, found: Ints, powers: Floats, count: int) -> int:
    """Note a point that is near enough so far. `least` holds the k least powers, the greatest first, and then a 0."""
    k = len(least) - 1
    if k <= 32:  # in descending order, kept with no branch to mispredict
        for j in range(k):
            pushed = least[j + 1] if least[j + 1] > power else power
            least[j] = least[j] if least[j] < pushed else pushed
    elif power < least[0]:  # as a heap
        parent, child = 0, 1
        while child < k:
            child += least[child + 1] > least[child]
            if least[child] <= power:
                break
            least[parent] = least[child]
            parent, child = child, 2 * child + 1
        least[parent] = power
    if count == len(found):
        count = _trim(least[0] * MARGIN, found, powers, count)
        if 4 * count > 3 * len(found):
            return -1
    found[count], powers[count] = point, power
    return count + 1


@inlined
def _trim(limit: float, found: Ints, powers: Floats, count: int) -> int:
    kept = min(count, 0)
    for i in range(count):
        power = powers[i]
        found[kept], powers[kept] = found[i], power
        kept += power <= limit
    return kept


@kernel
def sort_finds(found: OutIndexMatrix, powers: OutMatrix, counts: Index, manhattan: bool) -> None:
    """Put each query's finds in order, nearest first, and turn their powers into distances."""
    points, keys, taken = np.empty(128, dtype=np.int64), np.empty(128), np.empty(128, dtype=np.int64)
    for i, count in enumerate(counts):
        if count > len(keys):
            order = np.argsort(powers[i, :count], kind="mergesort")
            found[i, :count], powers[i, :count] = found[i, :count][order], powers[i, :count][order]
        else:  # counting ranks has no branch to mispredict, which for a few items beats any sort
            for j in range(count):
                points[j], keys[j], taken[j] = found[i, j], powers[i, j], 0
            for j in range(count):
                key, rank = keys[j], 0
                for other in range(count):
                    rank += keys[other] < key
                found[i, rank + taken[rank]], powers[i, rank + taken[rank]] = points[j], key
                taken[rank] += 1
        for j in range(0 if manhattan else count):
            powers[i, j] = np.sqrt(powers[i, j])


@reordered
def _box_power(low: Floats, high: Floats, node: int, query: Floats, weights: Floats, manhattan: bool) -> float:
    total = 0.0
    for j in range(len(query)):
        below, above = low[node, j] - query[j], query[j] - high[node, j]
        gap = below if below > above else above
        gap = (gap if gap > 0 else 0.0) * weights[j]
        total += gap if manhattan else gap * gap
    return total


@reordered
def _leaf_powers(leaves: Floats, leaf: int, query: Floats, weights: Floats, manhattan: bool, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(len(query)):
        at, weight = query[j], weights[j]
        if manhattan:
            for i in range(len(out)):
                out[i] += abs(leaves[leaf, j, i] - at) * weight
        else:
            for i in range(len(out)):
                out[i] += ((leaves[leaf, j, i] - at) * weight) ** 2


@tight
def search_tree(
    leaves: Cube,
    order: Index,
    low: Matrix,
    high: Matrix,
    weights: Vector,
    manhattan: bool,
    queries: Matrix,
    numbers: OutMatrix,
    indices: OutIndexMatrix,
    least: OutMatrix,
    found: OutIndexMatrix,
    powers: OutMatrix,
    counts: OutIndex,
) -> None:
    """Walk a k-d tree, nearer child first, skipping each box that lies beyond the k-th distance so far.

    `numbers` and `indices` are working space, 2 × 64 each.
    """
    n, n_leaves, width = len(order), len(leaves), leaves.shape[2]
    measured, gaps, near, nodes = numbers[0, :width], numbers[1], indices[0], indices[1]
    for i in range(len(queries)):
        query, own = queries[i], least[i]
        nodes[0], gaps[0], waiting, count = 1, 0.0, 1, 0
        while waiting and count >= 0:
            waiting -= 1
            node, limit = nodes[waiting], own[0] * MARGIN
            if gaps[waiting] > limit * MARGIN:
                continue
            if node < n_leaves:
                left = _box_power(low, high, 2 * node, query, weights, manhattan)
                right = _box_power(low, high, 2 * node + 1, query, weights, manhattan)
                far = int(left <= right)
                nodes[waiting], gaps[waiting] = 2 * node + far, max(left, right)
                nodes[waiting + 1], gaps[waiting + 1] = 2 * node + 1 - far, min(left, right)
                waiting += 2
                continue
            leaf = node - n_leaves
            _leaf_powers(leaves, leaf, query, weights, manhattan, measured)
            hits = 0
            for j in range(width):
                hits += measured[j] <= limit
            if not hits:
                continue
            start, hits = leaf * n // n_leaves, 0
            for j in range((leaf + 1) * n // n_leaves - start):
                near[hits] = j
                hits += measured[j] <= limit
            for j in near[:hits]:
                if count >= 0:
                    count = _offer(measured[j], order[start + j], own, found[i], powers[i], count)
        counts[i] = _trim(own[0] * MARGIN, found[i], powers[i], count)


@tight
def _measure(
    scores: SingleMatrix,
    cuts: OutSingleMatrix,
    tile: Index,
    points: Matrix,
    weights: Vector,
    queries: Matrix,
    lengths: Vector,
    unit: float,
    least: OutMatrix,
    found: OutIndexMatrix,
    powers: OutMatrix,
    counts: OutIndex,
) -> None:
    """Measure each point of a tile whose score is within a query's cut, and tighten the cuts."""
    gamma = (points.shape[1] + 9) * 2.0**-23
    for i in range(len(queries)):
        cut, hit = cuts[0, i], False
        for j in range(TILE):
            hit |= scores[i, j] <= cut
        if not hit:
            continue
        own, count = least[i], counts[i]
        for j, point in enumerate(tile):
            if scores[i, j] <= cut and count >= 0:
                power = _power(points[point], queries[i], weights)
                if power <= own[0] * MARGIN:
                    count = _offer(power, point, own, found[i], powers[i], count)
                    cut = np.float32(own[0] * unit * (1 + 3 * gamma) - lengths[i] * (1 - 9 * gamma) + 1e-30)
        cuts[0, i], counts[i] = cut, count


@kernel
def search_tiles(
    points: Matrix,
    rough_tiles: SingleCube,
    order: Index,
    weights: Vector,
    queries: Matrix,
    rough_queries: SingleMatrix,
    lengths: Vector,
    unit: float,
    least: OutMatrix,
    found: OutIndexMatrix,
    powers: OutMatrix,
    counts: OutIndex,
) -> None:
    """Screen every point by float32 matrix products, and measure only those that might be near enough.

    A rough point is (x, ‖x‖²) and a rough query (−2q, 1), centred, scaled and times √unit, so their product is
    ‖x − q‖² − ‖q‖², with ‖q‖² in `lengths`. Its error is under γ(‖q‖ + ‖x‖)² ≤ γ(8‖q‖² + 2‖x − q‖²).
    """
    cuts = np.full((1, len(queries)), np.inf, dtype=np.float32)
    scores = np.empty((len(queries), TILE), dtype=np.float32)
    for t in range(len(rough_tiles)):
        np.dot(rough_queries, rough_tiles[t], scores)
        tile = order[t * TILE : (t + 1) * TILE]
        _measure(scores, cuts, tile, points, weights, queries, lengths, unit, least, found, powers, counts)
    for i in range(len(queries)):
        counts[i] = _trim(least[i, 0] * MARGIN, found[i], powers[i], counts[i])
