"""Maximum likelihood by Newton's method, which also finds out when there is no maximum."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from statserve.numerics.arrays import Floats
from statserve.numerics.glm.likelihood import Likelihood, Point
from statserve.numerics.linear.decompositions import solve
from statserve.numerics.linear.quadratic import NotConverged
from statserve.runtime.control import checkpoint

MOST_HESSIANS = 200
MOST_HALVINGS = 60
LOSS_ROUNDING = 1e-13
HESSIAN_ROUNDING = 1e-14
# On Newton's decrement, twice the fall in the loss that a step promises, in units of one row's curvature.
SETTLED = 1e-10
CONVERGED = 1e-16
# On the most that a step changes a linear predictor.
LONG_STEP = 0.1
LAST_STEP = 1e-9
MANY_COEFFICIENTS = 50
NUDGES = (0, 1e-14, 1e-10, 1e-6)


@dataclass(frozen=True)
class Maximum:
    """Maximum-likelihood coefficients θ (outputs × d)."""

    theta: Floats
    point: Point  # within rounding of θ
    R: Floats  # the Hessian there is RᵀR
    drift: Floats  # the direction in which θ runs off to infinity; 0 where a maximum exists
    separated: bool  # θ classifies every row correctly


def maximum_likelihood(likelihood: Likelihood) -> Maximum:
    """For independent columns. Near a maximum the steps vanish; with none, the loss settles while they stay long."""
    target = likelihood.target
    unit = target.total_curvature / likelihood.n
    # Small counts among large ones must not be taken to drift, but a drift must be seen before rounding hides it.
    drifting = max(SETTLED * unit / max(target.curvature, 1), HESSIAN_ROUNDING * target.total_curvature)
    # Below log 2, every row's own class has probability over ½.
    separating_loss = np.log(2) / 2 * target.weights.min() if target.family.has_classes else -np.inf
    point = likelihood.at(likelihood.null())
    steps_a_hessian = 2 if point.theta.size < MANY_COEFFICIENTS else 4  # a Hessian costs many gradients
    for _ in range(MOST_HESSIANS):
        checkpoint()
        R = cholesky(likelihood.hessian(point))
        step = _newton_step(R, point.slope)
        decrement = float(np.vdot(step, point.slope))
        separated = bool(point.loss[0] < separating_loss)
        if separated or decrement < max(SETTLED * unit, drifting):
            length = np.abs(likelihood.linear(step)).max()
            if separated or (length > LONG_STEP and decrement < drifting):
                return Maximum(point.theta, point, R, step, separated)
            if decrement < CONVERGED * unit or length < LAST_STEP:
                return Maximum(point.theta + step, point, R, np.zeros_like(step), separated=False)
        for _ in range(steps_a_hessian):
            point = damped(likelihood, point, step)
            step = _newton_step(R, point.slope)
    raise not_converged()


def _newton_step(R: Floats, slope: Floats) -> Floats:
    """H⁻¹·slope, for H = RᵀR."""
    return solve(R, solve(R, slope.ravel(), transposed=True)).reshape(slope.shape)


def damped(likelihood: Likelihood, point: Point, step: Floats, ridge: Floats | float = 0.0) -> Point:
    """Take the step, halved until the loss + ½ Σ ridge·θ² does not rise by more than its rounding error."""

    def objective(at: Point) -> float:
        return float(at.loss[0] + np.vdot(at.theta, ridge * at.theta) / 2)

    before = objective(point)
    magnitude = abs(before) + likelihood.target.total_curvature * (1 + np.abs(point.theta).max(initial=0))
    for _ in range(MOST_HALVINGS):
        trial = likelihood.at(point.theta + step)
        if objective(trial) <= before + LOSS_ROUNDING * magnitude:
            return trial
        step = step / 2
    raise not_converged()


def cholesky(H: Floats) -> Floats:
    """The upper factor of a positive semi-definite H, nudged just enough to be definite."""
    for nudge in NUDGES:
        nudged = H + nudge * H.max(initial=0) * np.eye(len(H)) if nudge else H
        with suppress(np.linalg.LinAlgError):  # unlike scipy's, this one releases the GIL
            return np.asarray(np.linalg.cholesky(nudged).T)
    raise not_converged()


def not_converged() -> NotConverged:
    return NotConverged("The fit did not meet its optimality conditions. Use ridge or lasso with a larger lambda.")
