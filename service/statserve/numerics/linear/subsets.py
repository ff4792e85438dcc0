"""Subset selection: forward, backward, and exact by branch and bound."""

from typing import NamedTuple

import numpy as np

from statserve.numerics.arrays import (
    Floats,
    Ints,
    OutCube,
    OutIndex,
    OutIndexMatrix,
    OutMatrix,
    OutVector,
    Vector,
    kernel,
    tight,
)
from statserve.numerics.linear.decompositions import Decomposed, solve
from statserve.runtime.control import checkpoint

DEPENDENT = 1e-11  # the share of a column's sum of squares below which the search takes it for redundant
TIE = 1 + 1e-12  # among columns that are equal but for rounding, the earliest wins
ROUNDING_MARGIN = 100  # what is left of a usable column is this many times its rounding error
MOST_BOUNDED = 64  # candidates; with more, a bound costs more than it saves
STEPS_A_CALL = 20_000_000  # between checkpoints


class _Stack(NamedTuple):
    """The nodes on the way to the present one. The node at each depth has that many columns chosen."""

    G: OutCube  # the cross products of its candidates, once the chosen are projected out
    C: OutCube  # and theirs with Y
    ids: OutIndexMatrix  # the candidates' columns
    counts: OutIndex  # how many candidates there are
    cursors: OutIndex  # which one is being tried
    explained: OutVector  # the sum of squares that the chosen explain
    bounds: OutMatrix  # and would, with all candidates from each one on


def forward(Z: Decomposed, most: int) -> Ints:
    """Up to `most` columns of Z, each being the one that lowers the RSS most, given those before it."""
    A, Y = (part.copy() for part in Z.reduced)
    floor = (ROUNDING_MARGIN * Z.rounding) ** 2
    order: list[int] = []
    for _ in range(min(most, Z.q, Z.data.n - 1)):
        checkpoint()
        column = _take_best(A, Y, floor, np.empty((2 + Y.shape[1], Z.q)))
        if column < 0:
            break
        order.append(column)
    return np.array(order, dtype=np.int64)


@tight
def _take_best(A: OutMatrix, Y: OutMatrix, floor: Vector, space: OutMatrix) -> int:
    """Project the column of A that explains most of Y out of both. Returns it, or −1 if none is above its floor."""
    q = A.shape[1]
    space[:] = 0
    squares = space[0]
    gains = space[1]
    products = space[2:]
    for i in range(len(A)):
        for j in range(q):
            squares[j] += A[i, j] ** 2
        for output in range(Y.shape[1]):
            for j in range(q):
                products[output, j] += Y[i, output] * A[i, j]
    most = -1.0
    for j in range(q):
        for output in range(Y.shape[1]):
            gains[j] += products[output, j] ** 2
        gains[j] = gains[j] / squares[j] if squares[j] > floor[j] else -1.0
        most = max(most, gains[j])
    if most < 0:
        return -1
    best = 0
    while gains[best] * TIE < most:
        best += 1
    along = space[1]
    along[:] = 0
    for i in range(len(A)):
        share = A[i, best] / squares[best]
        for j in range(q):
            along[j] += share * A[i, j]
    for i in range(len(A)):
        entry = A[i, best]
        for output in range(Y.shape[1]):
            Y[i, output] -= entry * (products[output, best] / squares[best])
        for j in range(q):
            A[i, j] -= entry * along[j]
    return best


def backward(Z: Decomposed) -> Ints:
    """Z's independent columns, ordered so that dropping the last always raises the RSS least."""
    inverse = Z.qr.inverse[Z.qr.kept]
    Y = Z.qr.Qty
    columns = list(Z.qr.kept)
    dropped = []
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


def nested_fits(Z: Decomposed, order: Ints, sizes: Ints) -> Floats:
    """Least-squares coefficients (sizes × q × outputs) on the first columns of `order`, from one QR."""
    A, Y = Z.reduced
    Q, R = np.linalg.qr(A[:, order])
    used = np.arange(len(order))[:, np.newaxis, np.newaxis] < sizes[:, np.newaxis]
    targets = used * (Q.T @ Y)[:, np.newaxis]
    B = np.zeros((len(sizes), Z.q, Y.shape[1]))
    B[:, order] = solve(R, targets.reshape(len(order), len(sizes) * Y.shape[1])).reshape(targets.shape).swapaxes(0, 1)
    return B


def best(Z: Decomposed, sizes: Ints) -> list[Ints]:
    """For each size, the columns of Z with the least RSS. A size beyond Z's rank gets as many as are independent."""
    greedy = forward(Z, int(sizes.max()))
    most = len(greedy)
    sizes = np.minimum(sizes, most)
    winners = np.tile(greedy, (most + 1, 1))
    if most > 1:
        A, Y = Z.reduced
        A = A / Z.norms[: Z.q]
        gains = ((np.linalg.qr(A[:, greedy])[0].T @ Y) ** 2).sum(axis=1)
        records = np.full(most + 1, np.inf)  # no subset can beat the record of a size that nobody asked for
        records[sizes] = np.concatenate([[0], gains.cumsum()])[sizes]
        q = Z.q
        order = np.argsort(-((A.T @ Y) ** 2).sum(axis=1), kind="stable")
        A = A[:, order]
        stack = _Stack(
            G=np.empty((most - 1, q, q)),
            C=np.empty((most, q, Y.shape[1])),
            ids=np.tile(order, (most, 1)),
            counts=np.full(most, q),
            cursors=np.full(most, -1),
            explained=np.zeros(most),
            bounds=np.full((most, q), np.inf),
        )
        stack.G[0] = A.T @ A
        stack.C[0] = A.T @ Y
        depth = 0
        while depth >= 0:
            checkpoint()
            depth = _search(stack, records, winners, depth)
    return [winners[size, :size] for size in sizes]


@tight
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
    stack: _Stack,
    records: OutVector,
    winners: OutIndexMatrix,
    depth: int,
) -> int:
    """Go on with the depth-first search for a while; return the depth reached, or −1 at the end.

    Child i adds candidate i and may use only later ones, so it is skipped when all of those together beat no record
    of a size that it could reach.
    """
    G, C, ids, counts, cursors, explained, bounds = stack
    q, m = C.shape[1:]
    most = len(records) - 1
    gains = np.empty(q)
    order = np.empty(q, dtype=np.int64)
    work = np.empty((MOST_BOUNDED, MOST_BOUNDED + m))
    effort = 0
    while depth >= 0 and effort < STEPS_A_CALL:
        cursors[depth] += 1
        i = cursors[depth]
        count = counts[depth]
        reach = min(most, depth + count - i) if i < count - 1 else 0
        while reach > depth + 1 and records[reach] * TIE >= bounds[depth, i]:
            reach -= 1
        if reach <= depth + 1:
            depth -= 1
            continue
        pivot = G[depth, i, i]
        child = depth + 1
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
                gains[place] = gains[place - 1]
                order[place] = order[place - 1]
                place -= 1
            gains[place] = gain
            order[place] = j
            kept += 1
        effort += count
        if reach == child + 1:
            continue
        for a in range(kept):
            j = order[a]
            ratio = G[depth, i, j] / pivot
            ids[child, a] = ids[depth, j]
            bounds[child, a] = bounds[depth, i]
            for k in range(m):
                C[child, a, k] = C[depth, j, k] - ratio * C[depth, i, k]
            for b in range(a + 1):
                G[child, a, b] = G[depth, j, order[b]] - ratio * G[depth, i, order[b]]
                G[child, b, a] = G[child, a, b]
        if reach > child + 2 and kept <= len(work):
            _bound(G[child], C[child], kept, explained[child], bounds[child], work)
        effort += kept * kept
        counts[child] = kept
        cursors[child] = -1
        depth = child
    return depth
