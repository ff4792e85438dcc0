"""Training rows, ready to be searched for their exact nearest neighbours."""

from functools import cached_property

import numpy as np

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.neighbors.screening import screen_of, search_screened
from statserve.numerics.neighbors.search import FEW_FINDS, Finds, Screen, search_tree, sort_finds
from statserve.numerics.neighbors.tree import LEAF, Tree, grow, home_leaves
from statserve.numerics.neighbors.voting import TIE, Voters, vote
from statserve.runtime.threads import blocks, parallel

# A tree can prune only where there are many more points than the 2ᵖ corners of a box. Otherwise we screen them all.
POINTS_A_CORNER = 250
FEWEST_SCREENED_POINTS = 512
FEWEST_SCREENED_COLUMNS = 6
FEWEST_SCREENED_QUERIES = 16
# Queries are worth sorting by their place in a tree of this many leaves, if there are this many of them.
SORTED_LEAVES = 32
SORTED_QUERIES = 256
SCREENED_QUERIES = 256
COSTLY_QUERIES = 256
CHEAP_QUERIES = 1024
BLOCK_FINDS = 2**18
BLOCK_STEPS = 2**31
BLOCK_ROWS = 2048
WORTH_MERGING = 20  # one row in this many must be a copy


class Neighbors:
    """A difference in column j counts `scales[j]` times. y holds numbers, or with `n_classes` class indices.

    Equal rows are merged into one point with a count, so that heavy ties cost no more than distinct rows.
    A row's weight multiplies its vote, but it takes one of the k places like any other.
    """

    def __init__(
        self, X: Floats, y: Floats, n_classes: int, scales: Floats, weights: Floats | None = None, *, manhattan: bool
    ) -> None:
        self._scales = scales
        self._manhattan = manhattan
        self._outputs = max(n_classes, 1)
        self._weights = np.ones(len(y)) if weights is None else weights
        self._totals = self._weights if n_classes else self._weights * y
        self._point_of_row, first_rows = _merge(X, y if n_classes else None, scales)
        self._points = X if len(first_rows) == len(X) else X[first_rows]
        self._voters = Voters(
            counts=np.bincount(self._point_of_row).astype(float),
            weights=np.bincount(self._point_of_row, self._weights).astype(float),
            totals=np.bincount(self._point_of_row, self._totals).astype(float),
            outputs=y[first_rows].astype(np.int64) if n_classes else np.zeros(len(first_rows), dtype=np.int64),
        )

    @cached_property
    def tree(self) -> Tree:
        return grow(self._points, self._scales)

    def votes(self, queries: Floats, ks: Ints, *, by_distance: bool) -> tuple[Floats, Floats]:
        """For descending `ks`, the weighted mean of y or of its class indicators, and of the distances to them.

        Both are queries × ks × outputs. Rows tied with the k-th share the remaining places equally.
        """
        n, p = self._points.shape
        tree_prunes = n >= POINTS_A_CORNER * 2**p or p < FEWEST_SCREENED_COLUMNS
        is_large = n >= FEWEST_SCREENED_POINTS and len(queries) >= FEWEST_SCREENED_QUERIES
        screen = self._screen if is_large and not tree_prunes and not self._manhattan else None
        order = np.arange(len(queries)) if screen else self._by_leaf(queries)
        means, reach = np.empty((2, len(queries), len(ks), self._outputs))

        def of_block(block: slice) -> None:
            rows = order[block]
            finds = self._nearest(queries[rows], int(ks[0]), self._scales[np.newaxis], screen)
            vote(finds, self._voters, ks, by_distance, rows, means, reach)

        parallel(of_block, self._blocks(len(queries), int(ks[0]), screened=screen is not None))
        return means, reach

    def votes_of_the_others(self, ks: Ints, row_scales: Floats, *, by_distance: bool) -> tuple[Floats, Floats]:
        """`votes` at each training row as if it had been left out, with its row of `row_scales` as the scales."""
        point_of_row = self._point_of_row
        n_points = len(self._points)
        queries = self._points[point_of_row]
        # After the points come their remainders: for each row, the other rows of its point.
        left_out: tuple[int | Floats, ...] = (1, self._weights, self._totals, 0)
        voters = Voters._make(
            np.concatenate([figures, figures[point_of_row] - of_row])
            for figures, of_row in zip(self._voters, left_out, strict=True)
        )
        order = self._by_leaf(queries)
        means, reach = np.empty((2, len(queries), len(ks), self._outputs))

        def of_block(block: slice) -> None:
            rows = order[block]
            finds = self._nearest(queries[rows], int(ks[0]) + 1, row_scales[rows])
            places = np.argmax(finds.points == point_of_row[rows, np.newaxis], axis=1)
            finds.points[np.arange(len(rows)), places] = n_points + rows
            # An empty remainder changes places with the first find, which is also at distance 0, and is dropped.
            alone = np.flatnonzero(voters.counts[n_points + rows] == 0)
            finds.points[alone, places[alone]] = finds.points[alone, 0]
            finds.points[alone, :-1] = finds.points[alone, 1:]
            finds.powers[alone, :-1] = finds.powers[alone, 1:]
            finds.counts[alone] -= 1
            vote(finds, voters, ks, by_distance, rows, means, reach)

        parallel(of_block, self._blocks(len(queries), int(ks[0]), screened=False))
        return means, reach

    def behind(self, query: Floats, k: int, *, by_distance: bool) -> tuple[Ints, Floats, Floats]:
        """The rows behind one prediction, nearest first, with their distances and their shares, which sum to 1."""
        finds = self._nearest(query[np.newaxis], k, self._scales[np.newaxis])
        count = finds.counts[0]
        order, starts = self._members
        members = [order[starts[point] : starts[point + 1]] for point in finds.points[0, :count]]
        rows = np.concatenate(members)
        distances = np.repeat(finds.powers[0, :count], [len(each) for each in members])
        is_nearer = distances < distances[k - 1] * (1 - TIE)
        is_tied = ~is_nearer & (distances <= distances[k - 1] * (1 + TIE))
        shares = is_nearer + is_tied * (k - is_nearer.sum()) / is_tied.sum()
        if by_distance:
            shares = shares / distances if distances[0] else (distances == 0) * 1.0
        shares = shares * self._weights[rows]
        is_used = shares > 0
        return rows[is_used], distances[is_used], shares[is_used] / shares.sum()

    @cached_property
    def _members(self) -> tuple[Ints, Ints]:
        """The rows in order of their points, and where each point's start."""
        starts = np.append(0, self._voters.counts.cumsum()).astype(np.int64)
        return np.argsort(self._point_of_row, kind="stable"), starts

    @cached_property
    def _screen(self) -> Screen:
        return screen_of(self._points, self._scales)

    def _by_leaf(self, queries: Floats) -> Ints:
        """An order in which each query finds its neighbours still in the cache."""
        tree = self.tree
        if len(tree.leaves) <= SORTED_LEAVES or len(queries) <= SORTED_QUERIES:
            return np.arange(len(queries))
        return np.argsort(home_leaves(tree.low, tree.high, self._scales, queries))

    def _blocks(self, n_queries: int, k: int, *, screened: bool) -> list[slice]:
        n, p = self._points.shape
        if screened:
            usual = SCREENED_QUERIES
        else:
            usual = COSTLY_QUERIES if p > FEWEST_SCREENED_COLUMNS and n > BLOCK_ROWS else CHEAP_QUERIES
        between_checkpoints = max(FEWEST_SCREENED_QUERIES, BLOCK_STEPS // (n * p + 1))
        return blocks(n_queries, min(usual, BLOCK_FINDS // k, between_checkpoints))

    def _nearest(self, queries: Floats, k: int, scales: Floats, screen: Screen | None = None) -> Finds:
        """Sorted, with distances in place of their powers."""
        k = min(k, len(self._points))
        room = 4 * k + 32
        finds = self._search(queries, k, scales, screen, room)
        while finds.counts.min() < 0:
            room *= 8
            finds = self._search(queries, k, scales, screen, room)
        sort_finds(finds, self._manhattan, np.empty((3, FEW_FINDS)))
        most = finds.counts.max()
        if most > FEW_FINDS:
            distances = np.where(np.arange(most) < finds.counts[:, np.newaxis], finds.powers[:, :most], np.inf)
            order = np.argsort(distances, axis=1)
            finds.points[:, :most] = np.take_along_axis(finds.points, order, axis=1)
            finds.powers[:, :most] = np.take_along_axis(distances, order, axis=1)
        return finds

    def _search(self, queries: Floats, k: int, scales: Floats, screen: Screen | None, room: int) -> Finds:
        finds = Finds(
            least=np.full((len(queries), k + 1), np.inf),
            points=np.empty((len(queries), room), dtype=np.int64),
            powers=np.empty((len(queries), room)),
            counts=np.zeros(len(queries), dtype=np.int64),
        )
        finds.least[:, k] = 0
        if screen:
            search_screened(self._points, screen, self._scales, queries, finds)
            return finds
        space = (np.empty((2, LEAF)), np.empty((2, LEAF), dtype=np.int64))
        search_tree(*self.tree, scales, self._manhattan, queries, *space, finds)
        return finds


def _merge(X: Floats, labels: Floats | None, scales: Floats) -> tuple[Ints, Ints]:
    """Each row's point, and each point's first row. Equal rows have equal keys, so sorting brings them together."""
    every = np.arange(len(X))
    keys = X @ (scales * np.sin(np.arange(1.0, X.shape[1] + 1)))
    ranked = np.sort(keys)
    if np.count_nonzero(ranked[1:] == ranked[:-1]) <= len(X) // WORTH_MERGING:
        return every, every
    order = np.argsort(keys, kind="stable") if labels is None else np.lexsort((keys, labels))
    is_new = np.ones(len(X), dtype=bool)
    for block in blocks(len(X) - 1, BLOCK_ROWS):
        is_new[1:][block] = (X[order[1:][block]] != X[order[:-1][block]]).any(axis=1)
    if labels is not None:
        is_new[1:] |= np.diff(labels[order]) != 0
    if is_new.all():
        return every, every
    point_of_row = np.empty(len(X), dtype=np.int64)
    point_of_row[order] = is_new.cumsum() - 1
    return point_of_row, order[is_new]
