"""The penalised quadratic at the heart of the lasso, the elastic net and every penalised likelihood:

    minimise  ½ βᵀGβ − cᵀβ + Σ (l1·|βⱼ| + ½ l2·βⱼ²), summed over the penalised j.

Coordinate descent finds which coefficients are not zero. It crawls on correlated columns, so between sweeps
we solve for those exactly, with a Cholesky factor that is updated as they come and go. A new G or l2 spoils the
factor. Then we only sweep, until that has cost as much as a new factor would.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Flag, Floats, OutIndex, OutMatrix, OutVector, Vector, reordered, tight
from statserve.numerics.linear.cholesky import DAMPING, extend, multiply, remove, solve

SLOPE_ROUNDING = 1e-15
TURNS = 8  # of sweeping and settling, between checkpoints
COLUMNS_A_SWEEP = 16  # a new factor of k columns costs about k / this many sweeps
LAPACK_COLUMNS = 128  # a larger factor is quicker made by LAPACK than column by column

OPTIMAL, UNFINISHED, NEEDS_FACTOR = range(3)
SIZE, SWEEPS = range(2)


class NotConverged(InvalidInput):
    def __init__(self, detail: str) -> None:
        super().__init__("not_converged", detail)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return NotConverged, (self.detail,)


class State(NamedTuple):
    """What the kernels keep between calls. G and L may have room to spare, beyond β's length."""

    G: OutMatrix
    penalised: OutVector  # 1 or 0
    beta: OutVector
    seen: OutVector  # the β at which `product` was found
    product: OutVector  # Gβ
    roots: OutVector  # √diag(G)
    slope: OutVector
    spare: OutVector
    L: OutMatrix  # the factor of G + l2 on the support
    support: OutIndex
    counters: OutIndex  # the factor's SIZE, and the SWEEPS made since it was spoilt
    factored_l2: OutVector  # one number


class Quadratic:
    """Holds the solution and its factor between calls, so that each starts from the last."""

    def __init__(self, G: Floats, penalised: Floats | None = None) -> None:
        size = len(G)
        G = np.ascontiguousarray(G)
        self._start(G, np.empty_like(G), np.ones(size) if penalised is None else penalised)

    def _start(self, G: Floats, L: Floats, penalised: Floats) -> None:
        size = len(penalised)
        beta, seen, product, slope, spare = np.zeros((5, size))
        roots = np.sqrt(G.diagonal()[:size])
        support = np.empty(size, dtype=np.int64)
        counters = np.zeros(2, dtype=np.int64)
        self.state = State(G, penalised, beta, seen, product, roots, slope, spare, L, support, counters, np.zeros(1))

    def widen(self, rows: Floats) -> None:
        """Give G these further rows, and so columns, which are penalised."""
        old = self.state
        added, size = rows.shape
        before = size - added
        k = old.counters[SIZE]
        G = old.G
        L = old.L
        if size > len(G):
            G, L = np.empty((2, 3 * size // 2, 3 * size // 2))
            G[:before, :before] = old.G[:before, :before]
            L[:k, :k] = old.L[:k, :k]
        G[before:size, :size] = rows
        G[:before, before:size] = rows[:, :before].T
        self._start(G, L, np.concatenate([old.penalised, np.ones(added)]))
        self.state.beta[:before] = old.beta
        self.state.support[:k] = old.support[:k]
        self.state.counters[:] = old.counters
        self.state.factored_l2[:] = old.factored_l2

    def refactor(self) -> None:
        state = self.state
        support = np.flatnonzero(state.beta)
        block = state.G.take(support, axis=0).take(support, axis=1)
        diagonal = block.diagonal() + state.factored_l2 * state.penalised[support]
        np.fill_diagonal(block, diagonal * (1 + DAMPING))
        # Should this fail, one column is enough for the kernel to go on from.
        L = np.sqrt(block[:1, :1])
        with suppress(np.linalg.LinAlgError):
            L = np.linalg.cholesky(block)
        k = len(L)
        state.L[:k, :k] = L
        state.support[:k] = support[:k]
        state.counters[SIZE] = k


@reordered
def _subtract(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] -= factor * source[i]


@tight
def _remove(state: State, position: int) -> None:
    k = state.counters[SIZE]
    remove(state.L, k, position)
    for i in range(position, k - 1):
        state.support[i] = state.support[i + 1]
    state.counters[SIZE] = k - 1


@tight
def _match(state: State, l2: float) -> None:
    """Bring the factor into line with the coefficients that are not zero. This overwrites `seen`."""
    beta = state.beta
    is_held = state.seen
    is_held[:] = 0
    for position in range(state.counters[SIZE] - 1, -1, -1):
        is_held[state.support[position]] = 1
        if beta[state.support[position]] == 0:
            _remove(state, position)
    k = state.counters[SIZE]
    size = k
    for j in range(len(beta)):
        if beta[j] != 0 and not is_held[j]:
            state.support[size] = j
            for i in range(size + 1):
                state.L[size, i] = state.G[j, state.support[i]]
            state.L[size, size] += l2 * state.penalised[j]
            size += 1
    extend(state.L, k, size)
    state.counters[SIZE] = size
    state.seen[:] = np.nan


@tight
def _settle(state: State, l1: float) -> None:
    """Close the gap in the conditions for the present signs, dropping each coefficient that reaches 0 on the way."""
    beta = state.beta
    gap = state.slope
    support = state.support
    while True:
        k = state.counters[SIZE]
        step = state.spare[:k]
        for i in range(k):
            step[i] = gap[support[i]]
        solve(state.L, step)
        share = 1.0
        blocking = -1
        for i in range(k - 1, -1, -1):
            j = support[i]
            has_kink = l1 * state.penalised[j] > 0
            if has_kink and beta[j] * step[i] <= 0 and abs(beta[j]) < share * abs(step[i]):
                share = abs(beta[j] / step[i])
                blocking = i
        for i in range(k):
            beta[support[i]] += share * step[i]
            gap[support[i]] *= 1 - share
        if blocking < 0:
            return
        beta[support[blocking]] = 0.0
        _remove(state, blocking)


@tight
def update_product(state: State) -> None:
    """Make `product` Gβ, unless it is."""
    beta = state.beta
    moved = False
    for j in range(len(beta)):
        moved |= beta[j] != state.seen[j]
        state.seen[j] = beta[j]
    if moved:
        multiply(state.G, beta, state.product)


@tight
def _sweep(state: State, c: Vector, l1: float, l2: float, tolerance: Vector) -> bool:
    """One round of coordinate descent, which keeps `product` up to date. Returns whether β was already optimal."""
    beta = state.beta
    optimal = True
    for j in range(len(beta)):
        curvature = state.G[j, j] + l2 * state.penalised[j]
        correlation = c[j] - state.product[j] + state.G[j, j] * beta[j]
        target = np.sign(correlation) * max(abs(correlation) - l1 * state.penalised[j], 0.0) / curvature
        leaves = target == 0 and beta[j] != 0
        if leaves or abs(target - beta[j]) * curvature > tolerance[j]:
            optimal = False
            _subtract(state.product, beta[j] - target, state.G[j])
            beta[j] = target
            state.seen[j] = target
    return optimal


@tight
def _turn(state: State, c: Vector, l1: float, l2: float, tolerance: Vector, is_near: Flag) -> bool:
    """Let in the coefficients that should not be 0, and settle. Returns whether β was already optimal."""
    beta = state.beta
    slope = state.slope
    penalised = state.penalised
    allowance = state.spare
    update_product(state)
    magnitude = 0.0
    for j in range(len(c)):
        magnitude += abs(beta[j]) * state.roots[j]
    optimal = True
    for j in range(len(c)):
        slope[j] = c[j] - state.product[j] - l2 * penalised[j] * beta[j]
        allowance[j] = tolerance[j] + SLOPE_ROUNDING * magnitude * state.roots[j]
        optimal &= beta[j] == 0 or abs(slope[j] - l1 * penalised[j] * np.sign(beta[j])) <= allowance[j]
    # After a change of penalty, settle first: a sweep from the old solution would bring in much that must leave.
    for j in range(len(c) if optimal or is_near else 0):
        excess = abs(slope[j]) - l1 * penalised[j]
        curvature = state.G[j, j] + l2 * penalised[j]
        if beta[j] == 0 and excess > allowance[j] and curvature > 0:
            optimal = False
            beta[j] = np.sign(slope[j]) * excess / curvature
            _subtract(slope, beta[j], state.G[j])
            slope[j] -= l2 * penalised[j] * beta[j]
    if not optimal:
        for j in range(len(c)):
            slope[j] -= l1 * penalised[j] * np.sign(beta[j])
        _match(state, l2)
        _settle(state, l1)
    return optimal


@tight
def extrapolate(state: State, earlier_beta: Vector, earlier_product: Vector, share: float) -> None:
    """Take β, and so its product, on by this share of the step from an earlier one. A coefficient stops at 0."""
    beta = state.beta
    product = state.product
    for j in range(len(beta)):
        product[j] += share * (product[j] - earlier_product[j])
    for j in range(len(beta)):
        further = beta[j] + share * (beta[j] - earlier_beta[j])
        if further != 0 and np.sign(further) != np.sign(beta[j]):
            _subtract(product, further, state.G[j])
            further = 0.0
        beta[j] = further
        state.seen[j] = further


@tight
def descend(state: State, c: Vector, l1: float, l2: float, tolerance: Vector, is_extrapolated: Flag) -> int:
    """Work for a while. Returns OPTIMAL, UNFINISHED, or NEEDS_FACTOR to have `Quadratic.refactor` called first."""
    counters = state.counters
    if state.factored_l2[0] != l2:
        state.factored_l2[0] = l2
        counters[:] = 0
    if counters[SIZE] == 0:
        update_product(state)
        while True:
            k = 0
            for coefficient in state.beta:
                k += coefficient != 0
            if counters[SWEEPS] >= k // COLUMNS_A_SWEEP + (len(c) > LAPACK_COLUMNS):
                break
            counters[SWEEPS] += 1
            if _sweep(state, c, l1, l2, tolerance):
                return OPTIMAL
        if k > LAPACK_COLUMNS:
            return NEEDS_FACTOR
    for turn in range(TURNS):
        if _turn(state, c, l1, l2, tolerance, is_extrapolated or turn > 0):
            return OPTIMAL
    return UNFINISHED
