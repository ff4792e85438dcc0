"""Subset selection: forward, backward, and exact by branch and bound."""

import numpy as np

from statserve.numerics.arrays import Floats, Ints, OutCube, OutIndex, OutIndexMatrix, OutMatrix, OutVector, kernel
from statserve.numerics.linear.data import Standardized
from statserve.numerics.linear.least_squares import factor, rounding, solve
from statserve.runtime.control import checkpoint

DEPENDENT = 1e-11  # the share of a column's sum of squares below which the search takes it for redundant
TIE = 1 + 1e-12  # among columns that are equal but for rounding, the earliest wins


def forward(scaled: Standardized, most: int) -> Ints:
    """Up to `most` columns of Z, each being the one that lowers the RSS most, given those before it."""
    A, Y = (part.copy() for part in scaled.root)
    floor = (100 * rounding(scaled)) ** 2
    order: list[int] = []
    for _ in range(min(most, scaled.q, scaled.data.n - 1)):
        checkpoint()
        squares = np.einsum("ij,ij->j", A, A)
        usable = squares > floor
        if not usable.any():
            break
        gains = np.where(usable, ((Y.T @ A) ** 2).sum(axis=0) / np.maximum(squares, floor), -1)
        order.append(int(np.argmax(gains * TIE >= gains.max())))
        direction = A[:, order[-1]] / np.sqrt(squares[order[-1]])
        A -= np.outer(direction, direction @ A)
        Y -= np.outer(direction, direction @ Y)
    return np.array(order, dtype=np.int64)


def backward(scaled: Standardized) -> Ints:
    """Z's independent columns, ordered so that dropping the last always raises the RSS least."""
    found = factor(scaled)
    inverse, Y = solve(found.R, np.eye(len(found.R))), found.Qty
    columns, dropped = list(found.kept), []
    while columns:
        checkpoint()
        # The coefficients are inverse·Y, and their unscaled covariance is inverse·inverseᵀ.
        squares = np.einsum("ij,ij->i", inverse, inverse)
        weakest = int(np.argmin(((inverse @ Y) ** 2).sum(axis=1) / squares))
        direction = inverse[weakest] / np.sqrt(squares[weakest])
        inverse = np.delete(inverse, weakest, axis=0)
        inverse -= np.outer(inverse @ direction, direction)
        dropped.append(columns.pop(weakest))
    return np.array(dropped[::-1], dtype=np.int64)


def nested_fits(scaled: Standardized, order: Ints, sizes: Ints) -> Floats:
    """Least-squares coefficients (sizes × q × outputs) on the first columns of `order`, from one QR."""
    A, Y = scaled.root
    Q, R = np.linalg.qr(A[:, order])
    used = np.arange(len(order))[:, np.newaxis, np.newaxis] < sizes[:, np.newaxis]
    targets = used * (Q.T @ Y)[:, np.newaxis]
    B = np.zeros((len(sizes), scaled.q, Y.shape[1]))
    B[:, order] = solve(R, targets.reshape(len(order), len(sizes) * Y.shape[1])).reshape(targets.shape).swapaxes(0, 1)
    return B


def best(scaled: Standardized, sizes: Ints) -> list[Ints]:
    """For each size, the columns of Z with the least RSS. A size beyond Z's rank gets as many as are independent."""
    greedy = forward(scaled, int(sizes.max()))
    most = len(greedy)
    sizes = np.minimum(sizes, most)
    winners = np.tile(greedy, (most + 1, 1))
    if most > 1:
        A, Y = scaled.root
        A = A / scaled.norms[: scaled.q]
        gains = ((np.linalg.qr(A[:, greedy])[0].T @ Y) ** 2).sum(axis=1)
        records = np.full(most + 1, np.inf)  # no subset can beat the record of a size that nobody asked for
        records[sizes] = np.concatenate([[0], gains.cumsum()])[sizes]
        q = scaled.q
        order = np.argsort(-((A.T @ Y) ** 2).sum(axis=1), kind="stable")
        A = A[:, order]
        G, C = np.empty((most - 1, q, q)), np.empty((most, q, Y.shape[1]))
        G[0], C[0] = A.T @ A, A.T @ Y
        ids, bounds = np.tile(order, (most, 1)), np.full((most, q), np.inf)
        counts, cursors = np.full(most, q), np.full(most, -1)
        explained, depth = np.zeros(most), 0
        while depth >= 0:
            checkpoint()
            depth = _search(G, C, ids, counts, cursors, explained, bounds, records, winners, depth)
    return [winners[size, :size] for size in sizes]


@kernel
def _bound(G: OutMatrix, C: OutMatrix, count: int, explained: float, bounds: OutVector, work: OutMatrix) -> None:
    """bounds[i] ← the sum of squares explained with all candidates from i on, by elimination from the last."""
    m = C.shape[1]
    for i in range(count):
        for j in range(m):
            work[i, j] = C[i, j]
        for j in range(i + 1):
            work[i, m + j] = G[i, j]
    for i in range(count - 1, -1, -1):
        pivot = work[i, m + i]
        if pivot > DEPENDENT:
            for j in range(m):
                explained += work[i, j] ** 2 / pivot
            for row in range(i):
                ratio = work[i, m + row] / pivot
                for j in range(m + row + 1):
                    work[row, j] -= ratio * work[i, j]
        bounds[i] = explained


@kernel
def _search(
    G: OutCube,
    C: OutCube,
    ids: OutIndexMatrix,
    counts: OutIndex,
    cursors: OutIndex,
    explained: OutVector,
    bounds: OutMatrix,
    records: OutVector,
    winners: OutIndexMatrix,
    depth: int,
) -> int:
    """Go on with the depth-first search for a while; return the depth reached, or −1 at the end.

    The node at each depth has that many columns chosen. G and C are the cross products of its candidates with
    each other and with Y, once the chosen are projected out. Child i adds candidate i and may use only later
    ones, so it is skipped when all of those together (`bounds`) beat no record of a size that it could reach.
    """
    q, m, most = G.shape[1], C.shape[2], len(records) - 1
    gains, order, work = np.empty(q), np.empty(q, dtype=np.int64), np.empty((64, 64 + m))
    effort = 0
    while depth >= 0 and effort < 20_000_000:
        cursors[depth] += 1
        i, count = cursors[depth], counts[depth]
        reach = min(most, depth + count - i) if i < count - 1 else 0
        while reach > depth + 1 and records[reach] * TIE >= bounds[depth, i]:
            reach -= 1
        if reach <= depth + 1:
            depth -= 1
            continue
        pivot, child = G[depth, i, i], depth + 1
        if pivot <= DEPENDENT:
            continue
        explained[child] = explained[depth]
        for k in range(m):
            explained[child] += C[depth, i, k] ** 2 / pivot
        kept = 0
        for j in range(i + 1, count):
            ratio = G[depth, i, j] / pivot
            rest = G[depth, j, j] - ratio * G[depth, i, j]
            if rest <= DEPENDENT:
                continue
            gain = 0.0
            for k in range(m):
                gain += (C[depth, j, k] - ratio * C[depth, i, k]) ** 2 / rest
            if explained[child] + gain > records[child + 1] * TIE:
                records[child + 1] = explained[child] + gain
                for level in range(child):
                    winners[child + 1, level] = ids[level, cursors[level]]
                winners[child + 1, child] = ids[depth, j]
            # The strongest go first, so that the later children lack them and have low bounds.
            place = kept
            while reach > child + 1 and place > 0 and gains[place - 1] < gain:
                gains[place], order[place] = gains[place - 1], order[place - 1]
                place -= 1
            gains[place], order[place] = gain, j
            kept += 1
        effort += count
        if reach == child + 1:
            continue
        for a in range(kept):
            j = order[a]
            ratio = G[depth, i, j] / pivot
            ids[child, a], bounds[child, a] = ids[depth, j], bounds[depth, i]
            for k in range(m):
                C[child, a, k] = C[depth, j, k] - ratio * C[depth, i, k]
            for b in range(a + 1):
                G[child, a, b] = G[child, b, a] = G[depth, j, order[b]] - ratio * G[depth, i, order[b]]
        if reach > child + 2 and kept <= len(work):
            _bound(G[child], C[child], kept, explained[child], bounds[child], work)
        effort += kept * kept
        counts[child], cursors[child], depth = kept, -1, child
    return depth
