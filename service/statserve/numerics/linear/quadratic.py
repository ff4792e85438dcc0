"""The L1-penalised quadratic at the heart of both lassos:

    minimise  ½ βᵀGβ − cᵀβ + Σ λⱼ|βⱼ|.

Coordinate descent finds which coefficients are not zero. It crawls on correlated columns, so between sweeps
we solve for those exactly, with a Cholesky factor that is updated as they come and go.
"""

import numpy as np

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Floats, Matrix, OutIndex, OutMatrix, OutVector, Vector, inlined, reordered, tight
from statserve.runtime.control import checkpoint

DAMPING = 1e-13  # keeps the factor finite when columns are dependent; the next step removes its effect


class Quadratic:
    """Holds the solution and its factor between calls, so that each starts from the last."""

    def __init__(self, G: Floats) -> None:
        self.G = np.ascontiguousarray(G)
        self.beta = np.zeros(len(G))
        self._R = np.empty_like(self.G)
        self._size = 0
        self._support = np.empty(len(G), dtype=np.int64)
        self._known = self._nothing_known()

    def widen(self, rows: Floats) -> None:
        """Give G these further rows, and so columns. G and the factor keep room to spare, beyond β's length."""
        (added, size), old, k = rows.shape, len(self.beta), self._size
        if size > len(self.G):
            G, R = np.empty((2, 3 * size // 2, 3 * size // 2))
            G[:old, :old], R[:k, :k] = self.G[:old, :old], self._R[:k, :k]
            self.G, self._R = G, R
        self.G[old:size, :size], self.G[:old, old:size] = rows, rows[:, :old].T
        self.beta, self._support = np.pad(self.beta, (0, added)), np.pad(self._support, (0, added))
        self._known = self._nothing_known()

    def _nothing_known(self) -> Floats:
        """The β last seen, Gβ there, √diag(G), and two rows of working space."""
        known = np.zeros((5, len(self.beta)))
        known[2] = np.sqrt(self.G.diagonal()[: len(self.beta)])
        return known

    def minimise(self, c: Floats, penalties: Floats, tolerance: Floats) -> Floats:
        """A β whose optimality conditions hold within `tolerance`, coordinate by coordinate."""
        for _ in range(200):
            checkpoint()
            state = (self.beta, self._known, self._R, self._support, self._size)
            self._size, optimal = _descend(self.G, c, penalties, tolerance, *state)
            if optimal:
                return self.beta.copy()
        raise InvalidInput(
            "not_converged",
            "The lasso did not meet its optimality conditions: the columns are too nearly dependent for so small a"
            " penalty. Raise lambda, or remove redundant columns.",
        )


@reordered
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@reordered
def _subtract(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] -= factor * source[i]


@inlined
def _forward(R: Floats, x: Floats) -> None:
    """x ← R⁻ᵀx."""
    k = len(x)
    for i in range(k):
        x[i] /= R[i, i]
        _subtract(x[i + 1 :], x[i], R[i, i + 1 : k])


@tight
def _remove(R: OutMatrix, support: OutIndex, k: int, position: int) -> None:
    """Take one column out of the factor, and restore its triangle by Givens rotations."""
    for i in range(k):
        row = R[i, max(position, i - 1) : k]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(position, k - 1):
        support[i] = support[i + 1]
        upper, lower = R[i, i : k - 1], R[i + 1, i : k - 1]
        length = np.hypot(upper[0], lower[0])
        cos, sin = upper[0] / length, lower[0] / length
        for j in range(len(upper)):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]


@tight
def _match(G: Matrix, beta: Vector, R: OutMatrix, support: OutIndex, k: int, held: OutVector, column: OutVector) -> int:
    """Bring the factor into line with the coefficients that are not zero, and return their number."""
    held[:] = 0
    for position in range(k - 1, -1, -1):
        held[support[position]] = 1
        if beta[support[position]] == 0:
            _remove(R, support, k, position)
            k -= 1
    for j in range(len(beta)):
        if beta[j] != 0 and not held[j]:
            for i in range(k):
                column[i] = G[j, support[i]]
            _forward(R, column[:k])
            for i in range(k):
                R[i, k] = column[i]
            R[k, k] = np.sqrt(max(G[j, j] - _dot(column[:k], column[:k]), 0.0) + DAMPING * G[j, j])
            support[k] = j
            k += 1
    return k


@tight
def _settle(
    gap: OutVector, penalties: Vector, beta: OutVector, R: OutMatrix, support: OutIndex, k: int, step: OutVector
) -> int:
    """Close the gap in the conditions for the present signs, dropping each coefficient that reaches 0 on the way."""
    while True:
        for i in range(k):
            step[i] = gap[support[i]]
        _forward(R, step[:k])
        share, blocking = 1.0, -1
        for i in range(k - 1, -1, -1):
            step[i] = (step[i] - _dot(R[i, i + 1 : k], step[i + 1 : k])) / R[i, i]
            j = support[i]
            if penalties[j] > 0 and beta[j] * step[i] <= 0 and abs(beta[j]) < share * abs(step[i]):
                share, blocking = abs(beta[j] / step[i]), i
        for i in range(k):
            beta[support[i]] += share * step[i]
            gap[support[i]] *= 1 - share
        if blocking < 0:
            return k
        beta[support[blocking]] = 0.0
        _remove(R, support, k, blocking)
        k -= 1


@tight
def _descend(
    G: Matrix,
    c: Vector,
    penalties: Vector,
    tolerance: Vector,
    beta: OutVector,
    known: OutMatrix,
    R: OutMatrix,
    support: OutIndex,
    k: int,
) -> tuple[int, bool]:
    """A few rounds of sweeping and settling. Returns the factor's size, and whether β is optimal."""
    seen, product, roots, slope, spare = known[0], known[1], known[2], known[3], known[4]
    for turn in range(8):
        moved, magnitude = False, 0.0
        for j in range(len(c)):
            moved |= beta[j] != seen[j]
            magnitude += abs(beta[j]) * roots[j]
            seen[j] = beta[j]
        if moved:
            product[:] = 0
            for j in range(len(c)):
                if beta[j] != 0:
                    _subtract(product, -beta[j], G[j])
        for j in range(len(c)):
            slope[j] = c[j] - product[j]
        optimal = True
        for j in range(len(c)):
            spare[j] = tolerance[j] + 1e-15 * magnitude * roots[j]  # allows for the slope's own rounding error
            optimal &= beta[j] == 0 or abs(slope[j] - penalties[j] * np.sign(beta[j])) <= spare[j]
        # After a change of penalty, settle first: a sweep from the old solution would bring in much that must leave.
        for j in range(len(c) if optimal or turn else 0):
            if beta[j] == 0 and abs(slope[j]) - penalties[j] > spare[j] and roots[j] > 0:
                optimal = False
                beta[j] = (slope[j] - penalties[j] * np.sign(slope[j])) / G[j, j]
                _subtract(slope, beta[j], G[j])
        if optimal:
            return k, True
        for j in range(len(c)):
            slope[j] -= penalties[j] * np.sign(beta[j])
        k = _settle(slope, penalties, beta, R, support, _match(G, beta, R, support, k, seen, spare), spare)
        seen[:] = np.nan
    return k, False
