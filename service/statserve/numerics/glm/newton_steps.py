"""The compiled part of proximal Newton: steps along a path of λ, until one needs what Python does better."""

from typing import NamedTuple

import numpy as np

from statserve.numerics.arrays import OutMatrix, OutVector, Vector, kernel, tight
from statserve.numerics.glm.likelihood import Point
from statserve.numerics.glm.maximum import LOSS_ROUNDING, MOST_HALVINGS
from statserve.numerics.glm.tiles import Tiles, evaluate
from statserve.numerics.linear import quadratic
from statserve.numerics.linear.quadratic import State, descend, update_product

SHARE_OF_PENALTY = 1e-5  # a tiny λ tightens the tolerance to this share of itself, but by no more than this factor

# A step's `excess` is its worst optimality condition, in tolerances.
SLOW_RATE = 0.5  # a step that shrinks the excess by less than this calls for a new Hessian
BEST_RATE = 1e-3
AGEING = 1.3  # of the rate, at each λ where it goes unobserved
MODEL_ACCURACY = 0.003  # the share of the excess that solving the model may leave
LEAST_MODEL_TOLERANCE = 0.1

LONGEST_EXTRAPOLATION = 0.5  # in log λ
MOST_STEPS = 1000
MOST_DESCENTS = 25

SOLVED, UNFINISHED, NEEDS_FACTOR, NEEDS_HESSIAN, STUCK = range(5)

DONE = 0  # how many of the request's λ
STEPS = 1  # taken at this one
EXCESS = 2  # before the last step
RATE = 3  # at which a step shrinks it
CREDIT = 4  # the extra steps that the Hessian may still cause
IS_FRESH = 5  # whether the Hessian is that of the present point
IS_MODELLED = 6  # whether the next step's model is set up already


class Request(NamedTuple):
    penalties: OutVector
    l1_ratio: float
    exact_at: float
    tolerance: OutVector  # at that λ
    looseness: float  # the factor on it at the others
    trusted: float
    magnitude: float  # of the loss, for its rounding error
    thetas: OutMatrix  # for the solutions, flattened
    means: OutMatrix  # likewise, for as many of their means as are wanted


class Progress(NamedTuple):
    logs: OutVector  # of the last three λ solved, the latest last; NaN for none
    thetas: OutMatrix  # their solutions, flattened
    slopes: OutMatrix
    start: OutVector  # the weights on those, for the first step at this λ
    linear_term: OutVector  # of the present model
    tolerance: OutVector
    scratch: OutVector
    figures: OutVector  # at the places named above


@tight
def set_tolerance(exact: Vector, looseness: float, exact_at: float, penalty: float, out: OutVector) -> None:
    factor = 1.0 if penalty == exact_at else looseness
    for j, tolerance in enumerate(exact):
        out[j] = factor * min(SHARE_OF_PENALTY * max(penalty, tolerance), tolerance)


@tight
def _begin(progress: Progress, request: Request, penalty: float) -> None:
    """Set the tolerance, and the weights on the last solutions: a parabola in log λ, if λ is a like step further."""
    set_tolerance(request.tolerance, request.looseness, request.exact_at, penalty, progress.tolerance)
    progress.figures[EXCESS] = np.inf
    a = progress.logs[0]
    b = progress.logs[1]
    c = progress.logs[2]
    at = np.log(penalty)
    start = progress.start
    start[:] = 0
    if 0 < c - at < LONGEST_EXTRAPOLATION and c - at < 2 * (a - b) and c - at < 2 * (b - c):
        start[0] = (at - b) * (at - c) / ((a - b) * (a - c))
        start[1] = (at - a) * (at - c) / ((b - a) * (b - c))
    start[2] = 1 - start[0] - start[1]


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
def _record(progress: Progress, theta: Vector, slope: Vector) -> None:
    for j in range(len(theta)):
        for age in range(2):
            progress.thetas[age, j] = progress.thetas[age + 1, j]
            progress.slopes[age, j] = progress.slopes[age + 1, j]
        progress.thetas[2, j] = theta[j]
        progress.slopes[2, j] = slope[j]


@tight
def _centre_model(model: State, progress: Progress, theta: Vector, slope: Vector, start: Vector) -> None:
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
def _step(tiles: Tiles, point: Point, model: State, progress: Progress, request: Request, penalty: float) -> int:
    """Take one step, record a solution, or stop for something that Python does better."""
    theta = point.theta.reshape(-1)
    slope = point.slope.reshape(-1)
    figures = progress.figures
    l1 = penalty * request.l1_ratio
    l2 = penalty - l1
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
        _centre_model(model, progress, theta, slope, progress.start)
        figures[IS_MODELLED] = True

    scratch = progress.scratch
    accuracy = 1.0 if is_first else max(MODEL_ACCURACY * excess, LEAST_MODEL_TOLERANCE)
    for j in range(len(theta)):
        scratch[j] = accuracy * progress.tolerance[j]
    outcome = quadratic.UNFINISHED
    for _ in range(MOST_DESCENTS):
        outcome = descend(model, progress.linear_term, l1, l2, scratch, is_extrapolated=False)
        if outcome != quadratic.UNFINISHED:
            break
    if outcome == quadratic.NEEDS_FACTOR:
        return NEEDS_FACTOR
    figures[IS_MODELLED] = False
    is_enough = excess <= request.trusted and excess * figures[RATE] <= 1
    if is_enough and outcome == quadratic.OPTIMAL and penalty != request.exact_at:
        for j in range(len(theta)):
            scratch[j] = progress.linear_term[j] - model.product[j]
        _record(progress, model.beta, scratch)
        figures[RATE] *= AGEING
        return SOLVED

    halvings = _move(tiles, point, model, l1, l2, request.magnitude)
    if figures[STEPS] == MOST_STEPS or (halvings == MOST_HALVINGS and not is_first):
        return STUCK
    figures[CREDIT] = 0 if halvings else figures[CREDIT] - (not is_first)
    figures[STEPS] += 1
    figures[EXCESS] = excess
    figures[IS_FRESH] = False
    return UNFINISHED


@kernel
def follow(tiles: Tiles, point: Point, model: State, progress: Progress, request: Request, steps: int) -> int:
    """Go on along the path for at most so many steps."""
    figures = progress.figures
    for _ in range(steps):
        done = int(figures[DONE])
        penalty = request.penalties[done]
        if figures[STEPS] == 0:
            _begin(progress, request, penalty)
        outcome = _step(tiles, point, model, progress, request, penalty)
        if outcome == SOLVED:
            for j in range(request.thetas.shape[1]):
                request.thetas[done, j] = progress.thetas[2, j]
            for i, mean in enumerate(point.means.reshape(-1)[: request.means.shape[1]]):
                request.means[done, i] = mean
            progress.logs[0] = progress.logs[1]
            progress.logs[1] = progress.logs[2]
            progress.logs[2] = np.log(penalty)
            figures[STEPS] = 0
            figures[DONE] += 1
            if figures[DONE] == len(request.penalties):
                return SOLVED
        elif outcome != UNFINISHED:
            return outcome
    return UNFINISHED
