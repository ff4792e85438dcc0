"""Exact nearest neighbours, and their votes for every k at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statserve.numerics.arrays import Floats, Index, IndexMatrix, Ints, Matrix, OutCube, Vector, kernel, lazy
from statserve.numerics.neighbors.search import TILE, search_tiles, search_tree, sort_finds
from statserve.numerics.neighbors.tree import LEAF, Tree, grow, home_leaves
from statserve.runtime.threads import blocks, parallel

TIE = 1e-12  # distances this close, relatively, are equal


class _Rough(NamedTuple):
    tiles: NDArray[np.float32]  # a point to a column, which BLAS multiplies without a copy
    order: Ints
    centre: Floats
    factor: float


class Neighbors:
    """Training rows, ready to be searched. Differences in column j count `weights[j]` times.

    y holds numbers, or with `n_classes` class indices. Equal rows are merged into one point with a count,
    so that heavy ties cost no more than distinct rows.
    """

    def __init__(self, X: Floats, y: Floats, n_classes: int, weights: Floats, manhattan: bool) -> None:
        self._weights, self._manhattan, self._outputs = weights, manhattan, max(n_classes, 1)
        self._point_of_row, firsts = _merge(X, y if n_classes else None, weights)
        self._points = X if len(firsts) == len(X) else X[firsts]
        self._counts = np.bincount(self._point_of_row).astype(float)
        self._totals = self._counts if n_classes else np.bincount(self._point_of_row, y).astype(float)
        self._output = y[firsts].astype(np.int64) if n_classes else np.zeros(len(firsts), dtype=np.int64)

    @lazy
    def tree(self) -> Tree:
        return grow(self._points, self._weights)

    @lazy
    def _rough(self) -> _Rough:
        n, p = self._points.shape
        # Sorted rows would each be nearer than the last, and all be measured.
        order = np.random.default_rng(0).permutation(n)
        centre = np.median(self._points[order[:101]], axis=0)
        extent = np.maximum(self._points.max(axis=0) - centre, centre - self._points.min(axis=0)) * self._weights
        factor = 1 / max(float(extent.max()), 1e-150)
        rough = np.zeros((-(-n // TILE) * TILE, p + 1), dtype=np.float32)
        for block in blocks(n, 2048):
            scaled = (self._points[order[block]] - centre) * (self._weights * factor)
            rough[block, :p], rough[block, p] = scaled, np.einsum("ij,ij->i", scaled, scaled)
        return _Rough(rough.reshape(-1, TILE, p + 1).swapaxes(1, 2).copy(), order, centre, factor)

    def votes(self, queries: Floats, ks: Ints, by_distance: bool) -> tuple[Floats, Floats]:
        """For descending `ks`, the weighted mean of y or of its class indicators, and of the distances to them.

        Both are queries × ks × outputs. Rows tied with the k-th share the remaining weight equally.
        """
        shape = (len(queries), len(ks), self._outputs)
        means, reach = np.empty(shape), np.empty(shape)
        n, p = self._points.shape
        # A tree can prune only where there are many more points than the 2ᵖ corners of a box.
        tiled = not self._manhattan and 512 <= n < 250 * 2 ** min(p, 30) and p > 5 and len(queries) >= 16
        order = np.arange(len(queries))
        if tiled:
            self._rough  # noqa: B018 - built once, before the threads need it
        elif len(self.tree.leaves) > 32 and len(queries) > 256:
            order = np.argsort(home_leaves(self.tree.low, self.tree.high, self._weights, queries))

        def vote(block: slice) -> None:
            rows = order[block]
            found, distances, counts = self._nearest(queries[rows], int(ks[0]), tiled)
            _vote(
                found, distances, counts, self._counts, self._totals, self._output, ks, by_distance, rows, means, reach
            )

        # With 128 queries in under 60 columns, a tile's product is small enough for BLAS to skip its copying.
        usual = 128 if tiled and p < 60 else 256 if tiled or (p > 6 and n > 2000) else 1024
        size = min(usual, 2**18 // int(ks[0]), max(16, 2**31 // (n * p + 1)))
        parallel(vote, blocks(len(queries), size))
        return means, reach

    def behind(self, query: Floats, k: int, by_distance: bool) -> tuple[Ints, Floats, Floats]:
        """The rows behind one prediction, nearest first, with their distances and their weights, which sum to 1."""
        (found,), (distances,), (count,) = self._nearest(query[np.newaxis], k, tiled=False)
        order, starts = self._members
        members = [order[starts[point] : starts[point + 1]] for point in found[:count]]
        rows, distances = np.concatenate(members), np.repeat(distances[:count], [len(each) for each in members])
        nearer = distances < distances[k - 1] * (1 - TIE)
        tied = ~nearer & (distances <= distances[k - 1] * (1 + TIE))
        weights = nearer + tied * (k - nearer.sum()) / tied.sum()
        if by_distance:
            weights = weights / distances if distances[0] else (distances == 0) * 1.0
        used = weights > 0
        return rows[used], distances[used], weights[used] / weights.sum()

    @lazy
    def _members(self) -> tuple[Ints, Ints]:
        return np.argsort(self._point_of_row, kind="stable"), np.append(0, self._counts.cumsum()).astype(np.int64)

    def _nearest(self, queries: Floats, k: int, tiled: bool, room: int = 0) -> tuple[Ints, Floats, Ints]:
        k = min(k, len(self._points))
        room = room or 4 * k + 32
        found, powers = np.empty((len(queries), room), dtype=np.int64), np.empty((len(queries), room))
        least, counts = np.full((len(queries), k + 1), np.inf), np.zeros(len(queries), dtype=np.int64)
        least[:, k] = 0
        if tiled:
            rough = self._rough
            scaled = (queries - rough.centre) * (self._weights * rough.factor)
            tiled = np.abs(scaled).max() < 1e12  # beyond this, float32 could overflow
        if tiled:
            rough_queries = np.hstack([-2 * scaled, np.ones((len(scaled), 1))], dtype=np.float32)
            lengths = np.einsum("ij,ij->i", scaled, scaled)
            screen = (rough.tiles, rough.order, self._weights, queries, rough_queries, lengths, rough.factor**2)
            search_tiles(self._points, *screen, least, found, powers, counts)
        else:
            space = (np.empty((2, LEAF)), np.empty((2, LEAF), dtype=np.int64))
            search_tree(*self.tree, self._weights, self._manhattan, queries, *space, least, found, powers, counts)
        if counts.min() < 0:
            return self._nearest(queries, k, tiled, 8 * room)
        sort_finds(found, powers, counts, self._manhattan)
        return found, powers, counts


def _merge(X: Floats, labels: Floats | None, weights: Floats) -> tuple[Ints, Ints]:
    """Each row's point, and each point's first row. Equal rows have equal keys, so sorting brings them together."""
    keys = X @ (weights * np.sin(np.arange(1.0, X.shape[1] + 1)))
    ranked = np.sort(keys)
    if np.count_nonzero(ranked[1:] == ranked[:-1]) <= len(X) // 20:
        return np.arange(len(X)), np.arange(len(X))
    order = np.argsort(keys, kind="stable") if labels is None else np.lexsort((keys, labels))
    new = np.ones(len(X), dtype=bool)
    for block in blocks(len(X) - 1, 8192):
        new[1:][block] = (X[order[1:][block]] != X[order[:-1][block]]).any(axis=1)
    if labels is not None:
        new[1:] |= np.diff(labels[order]) != 0
    if new.all():
        return np.arange(len(X)), np.arange(len(X))
    point_of_row = np.empty(len(X), dtype=np.int64)
    point_of_row[order] = new.cumsum() - 1
    return point_of_row, order[new]


@kernel
def _vote(
    found: IndexMatrix,
    distances: Matrix,
    n_found: Index,
    counts: Vector,
    totals: Vector,
    output: Index,
    ks: Index,
    by_distance: bool,
    rows: Index,
    means: OutCube,
    reach: OutCube,
) -> None:
    """Running sums over each query's neighbours serve every k, from the least up."""
    outputs = means.shape[2]
    sums, spans = np.empty(outputs), np.empty(outputs)
    for i, row in enumerate(rows):
        sums[:] = spans[:] = 0
        nearer = edge = 0  # the points before `nearer` count in full; `edge` holds the k-th row
        rows_nearer = weight_nearer = 0.0
        rows_to_edge = counts[found[i, 0]]
        exact = by_distance and distances[i, 0] == 0
        for g in range(len(ks) - 1, -1, -1):
            k = 1 if exact else ks[g]
            while rows_to_edge < k:
                edge += 1
                rows_to_edge += counts[found[i, edge]]
            while distances[i, nearer] < distances[i, edge] * (1 - TIE):
                point, distance = found[i, nearer], distances[i, nearer]
                weight = 1 / distance if by_distance else 1.0
                sums[output[point]] += weight * totals[point]
                spans[output[point]] += weight * counts[point] * distance
                rows_nearer += counts[point]
                weight_nearer += weight * counts[point]
                nearer += 1
            stop, rows_tied = nearer, 0.0
            while stop < n_found[i] and distances[i, stop] <= distances[i, edge] * (1 + TIE):
                rows_tied += counts[found[i, stop]]
                stop += 1
            weight = (k - rows_nearer) / distances[i, edge] if by_distance and not exact else k - rows_nearer
            share, total = weight / rows_tied, weight_nearer + weight
            for c in range(outputs):
                means[row, g, c], reach[row, g, c] = sums[c], spans[c]
            for j in range(nearer, stop):
                point = found[i, j]
                means[row, g, output[point]] += share * totals[point]
                reach[row, g, output[point]] += share * counts[point] * distances[i, j]
            for c in range(outputs):
                means[row, g, c] /= total
                reach[row, g, c] /= total
