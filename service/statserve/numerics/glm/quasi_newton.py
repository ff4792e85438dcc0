"""L-BFGS along a ridge path, for so many coefficients that a Hessian costs many passes over the rows.

On principal components the Hessian is nearly diagonal, so a few passes are enough at each λ. As classes come apart
it no longer is, and from the first λ that takes longer than a Hessian would, Newton's method does the rest.
"""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from statserve.numerics.arrays import Floats
from statserve.numerics.glm.likelihood import Likelihood
from statserve.numerics.glm.maximum import damped, not_converged
from statserve.numerics.glm.newton import Newton
from statserve.numerics.linear.data import Fits
from statserve.numerics.linear.quadratic import NotConverged
from statserve.runtime.control import checkpoint

REMEMBERED_STEPS = 10
SHARE_OF_TOLERANCE = 0.1  # of Newton's, whose last step tends to land well within it


class _Secant(NamedTuple):
    step: Floats
    change: Floats  # of the objective's gradient
    curvature: float  # their product


class QuasiNewton:
    """`column_sizes` are the root mean squares of the components. No λ is given over `most_steps`."""

    def __init__(self, likelihood: Likelihood, column_sizes: Floats, most_steps: int) -> None:
        self._likelihood = likelihood
        self._most_steps = most_steps
        self._squares = np.append(np.ones(likelihood.first), column_sizes**2)
        self._penalised = (np.arange(likelihood.size) >= likelihood.first).astype(float)
        self._theta = likelihood.null()
        self._newton = Newton(likelihood, column_sizes, l1_ratio=0)
        self._has_given_up = False

    def solve_path(self, penalties: Floats, exact_at: float | None = None) -> Fits:
        if self._has_given_up:
            return self._newton.solve_path(penalties, exact_at)
        thetas = self._follow(penalties, exact_at)
        fits = self._likelihood.fits(np.reshape(thetas, (len(thetas), *self._theta.shape)))
        if len(thetas) == len(penalties):
            return fits
        self._has_given_up = True
        self._newton.start_at(self._theta)
        try:
            rest = self._newton.solve_path(penalties[len(thetas) :], exact_at)
        except NotConverged:
            if not thetas:
                raise
            return fits
        return Fits._make(map(np.concatenate, zip(fits, rest, strict=True)))

    def _follow(self, penalties: Floats, exact_at: float | None) -> list[Floats]:
        """As far as it gets. Each λ starts in line with the two before it, in log λ, but goes no longer a step."""
        steps = -np.diff(np.log(penalties))
        thetas: list[Floats] = []
        with suppress(NotConverged):
            for i, penalty in enumerate(penalties):
                start = self._theta
                if i >= 2 and steps[i - 2] > 0:
                    start = start + min(steps[i - 1] / steps[i - 2], 1) * (start - thetas[-2])
                tolerance = SHARE_OF_TOLERANCE * self._newton.tolerance(penalty, exact_at)
                self._theta = self._solve(start, penalty, tolerance)
                thetas.append(self._theta)
        return thetas

    def _solve(self, start: Floats, penalty: float, tolerance: Floats) -> Floats:
        likelihood = self._likelihood
        ridge = penalty * self._penalised
        point = likelihood.at(start)
        slope = point.slope - ridge * point.theta
        diagonal = likelihood.curvatures(point).sum() / likelihood.outputs * self._squares + ridge
        secants: deque[_Secant] = deque(maxlen=REMEMBERED_STEPS)
        for _ in range(self._most_steps):
            if (np.abs(slope) <= tolerance).all():
                return point.theta
            checkpoint()
            before = point
            point = damped(likelihood, point, _direction(slope, diagonal, secants), ridge)
            slope = point.slope - ridge * point.theta
            step = point.theta - before.theta
            change = before.slope - point.slope + ridge * step
            if (curvature := float(np.vdot(step, change))) > 0:  # as it is, but for rounding
                secants.append(_Secant(step, change, curvature))
        raise not_converged()


def _direction(slope: Floats, diagonal: Floats, secants: Sequence[_Secant]) -> Floats:
    """H⁻¹·slope by the two-loop recursion, for the H that a diagonal one becomes when it is told of these steps."""
    direction = slope.copy()
    shares = []
    for step, change, curvature in reversed(secants):
        shares.append(np.vdot(step, direction) / curvature)
        direction -= shares[-1] * change
    direction /= diagonal
    if secants:
        latest = secants[-1]
        direction *= latest.curvature / np.vdot(latest.change, latest.change / diagonal)
    for step, change, curvature in secants:
        direction += (shares.pop() - np.vdot(change, direction) / curvature) * step
    return direction
