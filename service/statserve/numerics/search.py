"""Two exact searches for each query's k nearest points, and all that tie with the k-th.

Both measure a distance by subtracting in the original units, then scaling, in float64. They work on its power:
the sum of squares, or for Manhattan distance of absolute values. A query's finds go into its row of `found` and
`powers`, nearest first. Its count is −1 if the row was too short for its ties.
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
    OutVector,
    SingleMatrix,
    Vector,
    inlined,
    kernel,
    reordered,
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
def _offer(power: float, point: int, heap: Floats, found: Ints, powers: Floats, count: int) -> int:
    """Note a point that is near enough so far. `heap` holds the k least powers, the greatest on top."""
    if power < heap[0]:
        k, parent, child = len(heap) - 1, 0, 1
        while child < k:
            child += heap[child + 1] > heap[child]
            if heap[child] <= power:
                break
            heap[parent] = heap[child]
            parent, child = child, 2 * child + 1
        heap[parent] = power
    if count == len(found):
        count = _trim(heap[0] * MARGIN, found, powers, count)
        if 4 * count > 3 * len(found):
            return -1
    found[count], powers[count] = point, power
    return count + 1


@inlined
def _trim(limit: float, found: Ints, powers: Floats, count: int) -> int:
    kept = 0
    for i in range(count):
        power = powers[i]
        found[kept], powers[kept] = found[i], power
        kept += power <= limit
    return kept


@kernel
def _finish(limit: float, found: OutIndex, powers: OutVector, count: int, spare: OutIndex) -> int:
    """Keep the finds within `limit`, nearest first."""
    count = _trim(limit, found, powers, count)
    if count > 128 or 2 * count > len(powers):
        order = np.argsort(powers[:count], kind="mergesort")
        found[:count], powers[:count] = found[:count][order], powers[:count][order]
        return count
    # Counting ranks has no branch to mispredict, which for a few items beats any sort.
    for i in range(count):
        found[count + i], powers[count + i], spare[i] = found[i], powers[i], 0
    unsorted = powers[count : 2 * count]
    for i in range(count):
        power, rank = unsorted[i], 0
        for j in range(count):
            rank += unsorted[j] < power
        place = rank + spare[rank]
        spare[rank] += 1
        found[place], powers[place] = found[count + i], power
    return count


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


@kernel
def search_tree(
    leaves: Cube,
    order: Index,
    low: Matrix,
    high: Matrix,
    weights: Vector,
    manhattan: bool,
    queries: Matrix,
    k: int,
    found: OutIndexMatrix,
    powers: OutMatrix,
    counts: OutIndex,
) -> None:
    """Walk a k-d tree, nearer child first, skipping each box that lies beyond the k-th distance so far."""
    n, n_leaves, width = len(order), len(leaves), leaves.shape[2]
    heap, measured, spare = np.zeros(k + 1), np.empty(width), np.empty(128, dtype=np.int64)
    nodes, gaps = np.empty(66, dtype=np.int64), np.empty(66)
    for i in range(len(queries)):
        query, own_found, own_powers = queries[i], found[i], powers[i]
        heap[:k] = np.inf
        nodes[0], gaps[0], waiting, count = 1, 0.0, 1, 0
        while waiting and count >= 0:
            waiting -= 1
            node, limit = nodes[waiting], heap[0] * MARGIN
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
            start, hits = leaf * n // n_leaves, 0
            for j in range(width):
                hits += measured[j] <= limit
            if not hits:
                continue
            hits = 0
            for j in range((leaf + 1) * n // n_leaves - start):
                spare[hits] = j
                hits += measured[j] <= limit
            for hit in range(hits):
                j = spare[hit]
                if count >= 0 and measured[j] <= heap[0] * MARGIN:
                    count = _offer(measured[j], order[start + j], heap, own_found, own_powers, count)
        counts[i] = _finish(heap[0] * MARGIN, own_found, own_powers, count, spare) if count >= 0 else -1


@kernel
def search_tiles(
    points: Matrix,
    rough_points: SingleMatrix,
    order: Index,
    weights: Vector,
    queries: Matrix,
    rough_queries: SingleMatrix,
    lengths: Vector,
    unit: float,
    k: int,
    found: OutIndexMatrix,
    powers: OutMatrix,
    counts: OutIndex,
) -> None:
    """Screen every point by float32 matrix products, and measure only those that might be near enough.

    A rough point is (x, ‖x‖²) and a rough query (−2q, 1), centred, scaled and times √unit, so their product is
    ‖x − q‖² − ‖q‖², with ‖q‖² in `lengths`. Its error is under γ(‖q‖ + ‖x‖)² ≤ γ(8‖q‖² + 2‖x − q‖²).
    """
    n, width = rough_points.shape
    gamma = (width + 8) * 2.0**-23
    heaps, spare = np.full((len(queries), k + 1), np.inf), np.empty(128, dtype=np.int64)
    heaps[:, k] = counts[:] = 0
    cuts = np.full(len(queries), np.inf, dtype=np.float32)
    scores = np.empty((len(queries), TILE), dtype=np.float32)
    for start in range(0, n, TILE):
        np.dot(rough_queries, rough_points[start : start + TILE].T, scores)
        for i in range(len(queries)):
            cut, hit = cuts[i], False
            for j in range(TILE):
                hit |= scores[i, j] <= cut
            if not hit:
                continue
            heap, count = heaps[i], counts[i]
            for j in range(min(TILE, len(order) - start)):
                if scores[i, j] <= cut and count >= 0:
                    point = order[start + j]
                    power = _power(points[point], queries[i], weights)
                    if power <= heap[0] * MARGIN:
                        count = _offer(power, point, heap, found[i], powers[i], count)
                        cut = np.float32(heap[0] * unit * (1 + 3 * gamma) - lengths[i] * (1 - 9 * gamma) + 1e-30)
            cuts[i], counts[i] = cut, count
    for i in range(len(queries)):
        if counts[i] >= 0:
            counts[i] = _finish(heaps[i, 0] * MARGIN, found[i], powers[i], counts[i], spare)
