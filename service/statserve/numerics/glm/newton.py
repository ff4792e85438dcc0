"""Proximal Newton: minimises a likelihood's loss + λ(α‖β‖₁ + ½(1 − α)‖β‖²) along a path of λ.

Each step minimises the penalty plus a quadratic model of the loss. A Hessian costs many steps, so one is kept until
the extra steps that it has caused cost as much as a new one. The first step at each λ starts its model from the last
three solutions and their slopes, extrapolated, which takes no pass over the rows.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from statserve.numerics.arrays import Floats, OutMatrix, OutVector, Vector, kernel, tight
from statserve.numerics.glm.likelihood import Likelihood, Point
from statserve.numerics.glm.maximum import LOSS_ROUNDING, MOST_HALVINGS, not_converged
from statserve.numerics.glm.tiles import Tiles, evaluate
from statserve.numerics.linear import quadratic
from statserve.numerics.linear.quadratic import Quadratic, State, descend, update_product
from statserve.numerics.linear.solvers import Solution, StepwiseSolver
from statserve.runtime.control import checkpoint

# On the optimality conditions, relative to a column's size and the loss's total curvature. A held-out error averages
# out a coefficient's error over its rows, so the other points of a path get this times √n, up to a limit.
TOLERANCE = 1e-8
LOOSEST = 300
SHARE_OF_PENALTY = 1e-5  # a tiny λ tightens the tolerance to this share of itself, but by no more than this factor

# A step's `excess` is its worst optimality condition, in tolerances.
TRUSTED_EXCESS = 100.0  # up to this, a last step that should be enough is not checked by another pass
SLOW_RATE = 0.5  # a step that shrinks the excess by less than this calls for a new Hessian
FRESH_RATE = 0.05
BEST_RATE = 1e-3
AGEING = 1.3  # of the rate, at each λ where it goes unobserved
MODEL_ACCURACY = 0.003  # the share of the excess that solving the model may leave
LEAST_MODEL_TOLERANCE = 0.1

STEPS_A_CALL = 4
MOST_CALLS = 400
MOST_DESCENTS = 25
DEPENDENCE_NUDGE = 1e-10  # the classes' coefficients of one column are dependent

SOLVED, UNFINISHED, NEEDS_FACTOR, NEEDS_HESSIAN, STUCK = range(5)
STEPS, EXCESS, RATE, CREDIT, IS_FRESH, IS_MODELLED = range(6)


class _Progress(NamedTuple):
    thetas: OutMatrix  # the last three solutions, flattened, the latest last
    slopes: OutMatrix
    linear_term: OutVector  # of the present model
    tolerance: OutVector
    # STEPS at this λ; the last EXCESS, and the RATE at which it shrinks; the CREDIT of extra steps that the Hessian has
    # left; whether it IS_FRESH; whether the next step IS_MODELLED already.
    figures: OutVector


class Newton(StepwiseSolver):
    """`column_sizes` are the root mean squares of Z's columns. More columns may be admitted on the way."""

    def __init__(self, likelihood: Likelihood, column_sizes: Floats, l1_ratio: float) -> None:
        self._l1_ratio = l1_ratio
        self._restart(likelihood, np.concatenate([np.ones(likelihood.first), column_sizes]), likelihood.null())

    def _restart(self, likelihood: Likelihood, sizes: Floats, theta: Floats) -> None:
        self._likelihood = likelihood
        self._sizes = sizes
        self._point = likelihood.at(theta)
        self._penalised = np.tile(np.arange(len(sizes)) >= likelihood.first, len(theta)).astype(float)
        self._tolerance = np.tile(TOLERANCE * likelihood.target.total_curvature * sizes, len(theta))
        self._quadratic: Quadratic | None = None
        self._solved_logs: list[float] = []
        self._progress = _Progress(
            thetas=np.tile(self._point.theta.ravel(), (3, 1)),
            slopes=np.tile(self._point.slope.ravel(), (3, 1)),
            linear_term=np.empty(theta.size),
            tolerance=np.empty(theta.size),
            figures=np.ones(6),
        )

    def admit(self, columns: Floats) -> None:
        weights = self._likelihood.target.weights
        sizes = np.concatenate([self._sizes, np.sqrt(weights @ columns**2 / weights.sum())])
        theta = np.zeros((self._likelihood.outputs, len(sizes)))
        theta[:, : len(self._sizes)] = self._latest()
        self._restart(self._likelihood.widened(columns), sizes, theta)

    def residuals(self) -> Floats:
        return self._likelihood.residuals(self._point)

    def solve(self, penalty: float, *, exact: bool) -> Solution:
        likelihood = self._likelihood
        l1 = penalty * self._l1_ratio
        looseness = 1.0 if exact else min(sqrt(likelihood.n), LOOSEST)
        _begin(self._progress, self._tolerance, looseness, penalty)
        start = self._extrapolation(log(penalty))
        trusted = 0.0 if exact else TRUSTED_EXCESS
        magnitude = likelihood.target.total_curvature
        for _ in range(MOST_CALLS):
            checkpoint()
            model = self._quadratic or self._renew()
            outcome = _iterate(
                likelihood.tiles, self._point, model.state, self._progress, start, l1, penalty - l1, trusted, magnitude
            )
            if outcome == SOLVED:
                self._solved_logs = [*self._solved_logs[-2:], log(penalty)]
                theta = self._latest().copy()
                return Solution(likelihood.at_centre(theta), theta[:, likelihood.first :].T)
            if outcome == STUCK:
                break
            if outcome == NEEDS_HESSIAN:
                self._quadratic = None
            elif outcome == NEEDS_FACTOR:
                model.refactor()
        self._restart(likelihood, self._sizes, self._latest())
        raise not_converged()

    def _latest(self) -> Floats:
        return np.reshape(self._progress.thetas[-1], self._point.theta.shape)

    def _extrapolation(self, at: float) -> Floats:
        """Weights on the last three solutions: a parabola in log λ, if the new λ is a like step further."""
        if len(self._solved_logs) == 3:
            a, b, c = self._solved_logs
            if 0 < c - at < min(2 * (a - b), 2 * (b - c), 0.5):
                first = (at - b) * (at - c) / ((a - b) * (a - c))
                second = (at - a) * (at - c) / ((b - a) * (b - c))
                return np.array([first, second, 1 - first - second])
        return np.array([0.0, 0.0, 1.0])

    def _renew(self) -> Quadratic:
        likelihood = self._likelihood
        H = likelihood.hessian(self._point)
        if likelihood.outputs > 1:
            H[np.diag_indices_from(H)] *= 1 + DEPENDENCE_NUDGE
            # Adding one number to every intercept changes nothing, so give that direction a curvature of its own.
            intercepts = np.flatnonzero(self._penalised == 0)
            H[np.ix_(intercepts, intercepts)] += H[0, 0]
        self._quadratic = Quadratic(H, self._penalised)
        figures = self._progress.figures
        figures[CREDIT] = _hessian_price(likelihood)
        figures[RATE] = min(figures[RATE], FRESH_RATE)
        figures[EXCESS] = np.inf
        figures[IS_FRESH] = True
        return self._quadratic


def _hessian_price(likelihood: Likelihood) -> float:
    """In steps, from the rough nanoseconds of each."""
    m = likelihood.outputs
    dense = m * len(likelihood.tiles.places)
    codes = m * likelihood.tiles.codes.shape[1]
    size = m * likelihood.size
    step = 2_000 + likelihood.n * (3 * m + 0.3 * dense + 1.5 * codes) + 0.4 * size**2
    row = 6 * m + dense + 0.03 * dense**2 + codes * (dense + 2 * codes)
    return float(100_000 + likelihood.n * row + 4 * size**2 + 0.01 * size**3) / float(step)


@tight
def _begin(progress: _Progress, tolerance: Vector, looseness: float, penalty: float) -> None:
    for j in range(len(tolerance)):
        tightest = SHARE_OF_PENALTY * tolerance[j]
        progress.tolerance[j] = looseness * min(max(SHARE_OF_PENALTY * penalty, tightest), tolerance[j])
    progress.figures[STEPS] = 0
    progress.figures[EXCESS] = np.inf
    progress.figures[IS_MODELLED] = False


@tight
def _excess(theta: Vector, slope: Vector, penalised: Vector, tolerance: Vector, l1: float, l2: float) -> float:
    excess = 0.0
    for j in range(len(theta)):
        gap = abs(slope[j] - penalised[j] * (l1 * np.sign(theta[j]) + l2 * theta[j]))
        if theta[j] == 0:
            gap -= penalised[j] * l1
        excess = max(excess, gap / tolerance[j])
    return excess


@tight
def _penalty(theta: Vector, penalised: Vector, l1: float, l2: float) -> float:
    total = 0.0
    for j in range(len(theta)):
        total += penalised[j] * (l1 * abs(theta[j]) + l2 * theta[j] ** 2 / 2)
    return total


@tight
def _record(progress: _Progress, theta: Vector, slope: Vector) -> None:
    for j in range(len(theta)):
        for age in range(2):
            progress.thetas[age, j] = progress.thetas[age + 1, j]
            progress.slopes[age, j] = progress.slopes[age + 1, j]
        progress.thetas[2, j] = theta[j]
        progress.slopes[2, j] = slope[j]


@tight
def _centre_model(model: State, progress: _Progress, theta: Vector, slope: Vector, start: Vector) -> None:
    """Put the quadratic model at θ, or for the first step at the extrapolated solution."""
    is_first = progress.figures[STEPS] == 0
    for j in range(len(theta)):
        model.beta[j] = 0.0 if is_first else theta[j]
        progress.linear_term[j] = 0.0 if is_first else slope[j]
        for age in range(3 if is_first else 0):
            model.beta[j] += start[age] * progress.thetas[age, j]
            progress.linear_term[j] += start[age] * progress.slopes[age, j]
    update_product(model)
    for j in range(len(theta)):
        progress.linear_term[j] += model.product[j]


@kernel
def _move(tiles: Tiles, point: Point, model: State, l1: float, l2: float, magnitude: float) -> int:
    """Towards the model's minimum, halving until the objective does not rise. Returns the number of halvings."""
    theta = point.theta.reshape(-1)
    origin = theta.copy()
    largest = 0.0
    for value in theta:
        largest = max(largest, abs(value))
    objective = point.loss[0] + _penalty(theta, model.penalised, l1, l2)
    ceiling = objective + LOSS_ROUNDING * (abs(objective) + magnitude * (1 + largest))
    share = 1.0
    for halvings in range(MOST_HALVINGS):
        for j in range(len(theta)):
            theta[j] = (1 - share) * origin[j] + share * model.beta[j]
        point.loss[0] = evaluate(tiles, 0, len(tiles.y), point.theta, point.means, point.slope)
        if point.loss[0] + _penalty(theta, model.penalised, l1, l2) <= ceiling:
            return halvings
        share /= 2
    return MOST_HALVINGS


@kernel
def _iterate(
    tiles: Tiles,
    point: Point,
    model: State,
    progress: _Progress,
    start: Vector,
    l1: float,
    l2: float,
    trusted: float,
    magnitude: float,
) -> int:
    """Take a few steps, or stop for something that Python does better."""
    theta = point.theta.reshape(-1)
    slope = point.slope.reshape(-1)
    figures = progress.figures
    scratch = np.empty(len(theta))
    for _ in range(STEPS_A_CALL):
        is_first = figures[STEPS] == 0
        excess = np.inf if is_first else _excess(theta, slope, model.penalised, progress.tolerance, l1, l2)
        if not figures[IS_MODELLED]:
            is_observed = figures[EXCESS] < np.inf
            if is_observed:
                figures[RATE] = max(excess / figures[EXCESS], BEST_RATE)
            if excess <= 1:
                _record(progress, theta, slope)
                return SOLVED
            is_worn = figures[CREDIT] <= 0 or (is_observed and figures[RATE] > SLOW_RATE)
            if is_worn and not is_first and not figures[IS_FRESH]:
                return NEEDS_HESSIAN
            _centre_model(model, progress, theta, slope, start)
            figures[IS_MODELLED] = True

        is_last = excess <= trusted and excess * figures[RATE] <= 1
        accuracy = 1.0 if is_first else max(MODEL_ACCURACY * excess, LEAST_MODEL_TOLERANCE)
        for j in range(len(theta)):
            scratch[j] = accuracy * progress.tolerance[j]
        outcome = quadratic.UNFINISHED
        for _ in range(MOST_DESCENTS):
            outcome = descend(model, progress.linear_term, l1, l2, scratch)
            if outcome != quadratic.UNFINISHED:
                break
        if outcome == quadratic.NEEDS_FACTOR:
            return NEEDS_FACTOR
        figures[IS_MODELLED] = False
        if is_last and outcome == quadratic.OPTIMAL:
            for j in range(len(theta)):
                scratch[j] = progress.linear_term[j] - model.product[j]
            _record(progress, model.beta, scratch)
            figures[RATE] *= AGEING
            return SOLVED

        halvings = _move(tiles, point, model, l1, l2, magnitude)
        if halvings == MOST_HALVINGS and not is_first:
            return STUCK
        figures[CREDIT] = 0 if halvings else figures[CREDIT] - (not is_first)
        figures[STEPS] += 1
        figures[EXCESS] = excess
        figures[IS_FRESH] = False
    return UNFINISHED
