"""Following a penalised quadratic's minimum as λ falls, with l1 = αλ and l2 = (1 − α)λ.

The lasso's path is straight until a coefficient comes or goes, so each point starts in line with the two before it.
"""

from typing import NamedTuple

import numpy as np

from statserve.numerics.arrays import Floats, OutIndex, OutMatrix, OutVector, tight
from statserve.numerics.linear.quadratic import (
    NEEDS_FACTOR,
    OPTIMAL,
    NotConverged,
    Quadratic,
    State,
    descend,
    extrapolate,
)
from statserve.runtime.control import checkpoint

# On the optimality conditions, relative to ‖zⱼ‖‖y‖: of a fit that is kept, and of the other points of a path
# that has a ridge part. The lasso's own path is solved exactly, so it would gain nothing by that.
TOLERANCE = 1e-12
PATH_TOLERANCE = 1e-9

LONGEST_EXTRAPOLATION = 1.01  # against the step before; a longer one would magnify rounding errors
STEPS_A_CALL = 2e7  # of reading G, between checkpoints
MOST_CALLS = 200  # at one λ


class _Request(NamedTuple):
    c: OutVector
    penalties: OutVector
    shares: OutVector  # of the step before, by which each is extrapolated; 0 for none
    l1_ratio: float
    exact_at: float
    tolerance: OutVector  # at that λ
    path_tolerance: OutVector
    betas: OutMatrix  # for the solutions
    products: OutMatrix  # Gβ of the last two, which take turns
    done: OutIndex  # one number: how many of them


def follow_path(
    quadratic: Quadratic, c: Floats, scales: Floats, l1_ratio: float, penalties: Floats, exact_at: float | None
) -> Floats:
    """A row β for each λ, given the ‖zⱼ‖‖y‖. They stop short at the first that does not converge, if not the first."""
    exact_at = exact_at or np.nan
    request = _Request(
        c=c,
        penalties=penalties.copy(),
        shares=_extrapolated_shares(penalties, exact_at),
        l1_ratio=float(l1_ratio),
        exact_at=exact_at,
        tolerance=TOLERANCE * scales,
        path_tolerance=(TOLERANCE if l1_ratio == 1 else PATH_TOLERANCE) * scales,
        betas=np.empty((len(penalties), len(c))),
        products=np.empty((2, len(c))),
        done=np.zeros(1, dtype=np.int64),
    )
    points_a_call = int(STEPS_A_CALL / (1 + len(c) ** 2)) + 1
    fruitless_calls = 0
    while (done := int(request.done[0])) < len(penalties) and fruitless_calls < MOST_CALLS:
        checkpoint()
        if _follow(quadratic.state, request, min(done + points_a_call, len(penalties))) == NEEDS_FACTOR:
            quadratic.refactor()
        fruitless_calls = fruitless_calls + 1 if request.done[0] == done else 0
    if not done:
        raise NotConverged(
            "The fit did not meet its optimality conditions: the columns are too nearly dependent for so small a"
            " penalty. Raise lambda, or remove redundant columns."
        )
    return request.betas[:done]


def _extrapolated_shares(penalties: Floats, exact_at: float) -> Floats:
    """The fit that is kept has none, so that it is checked against a product that is worked out afresh."""
    steps = penalties[:-1] - penalties[1:]
    is_short = (steps[1:] < LONGEST_EXTRAPOLATION * steps[:-1]) & (penalties[2:] != exact_at)
    shares = np.zeros(len(penalties) + 1)
    np.divide(steps[1:], steps[:-1], out=shares[2:-1], where=is_short)
    return shares


@tight
def _follow(state: State, request: _Request, stop: int) -> int:
    """Go on until `stop` points are done. Returns the last outcome of `descend`."""
    for point in range(request.done[0], stop):
        penalty = request.penalties[point]
        l1 = penalty * request.l1_ratio
        tolerance = request.tolerance if penalty == request.exact_at else request.path_tolerance
        outcome = descend(state, request.c, l1, penalty - l1, tolerance, request.shares[point] > 0)
        if outcome != OPTIMAL:
            return outcome
        for j, coefficient in enumerate(state.beta):
            request.betas[point, j] = coefficient
            request.products[point % 2, j] = state.product[j]
        request.done[0] += 1
        if request.shares[point + 1] > 0:
            extrapolate(state, request.betas[point - 1], request.products[(point - 1) % 2], request.shares[point + 1])
    return OPTIMAL
