"""Proximal Newton: minimises a likelihood's loss + λ(α‖β‖₁ + ½(1 − α)‖β‖²) along a path of λ.

Each step minimises the penalty plus a quadratic model of the loss. A Hessian costs many steps, so one is kept until
the extra steps that it has caused cost as much as a new one. The first step at each λ starts its model from the last
three solutions and their slopes, extrapolated, which takes no pass over the rows.
"""

from math import sqrt

import numpy as np

from statserve.numerics.arrays import Floats
from statserve.numerics.glm.likelihood import Likelihood
from statserve.numerics.glm.maximum import not_converged
from statserve.numerics.glm.newton_steps import (
    CREDIT,
    DONE,
    EXCESS,
    IS_FRESH,
    IS_MODELLED,
    NEEDS_FACTOR,
    NEEDS_HESSIAN,
    RATE,
    SOLVED,
    STEPS,
    STUCK,
    UNFINISHED,
    Progress,
    Request,
    follow,
    set_tolerance,
)
from statserve.numerics.linear.data import Fits
from statserve.numerics.linear.quadratic import Quadratic
from statserve.runtime.control import checkpoint

# On the optimality conditions, relative to a column's size and the loss's total curvature. A held-out error averages
# out a coefficient's error over its rows, so the other points of a path get this times √n, up to a limit.
TOLERANCE = 1e-8
LOOSEST = 300
TRUSTED_EXCESS = 100.0  # in tolerances; up to this, a last step that should be enough is not checked by another pass
FRESH_RATE = 0.05  # at which a step with a new Hessian is expected to shrink the excess
NANOSECONDS_A_CALL = 2e7  # between checkpoints
NANOSECONDS_AN_ENTRY = 0.4  # of the Hessian, in a step
DEPENDENCE_NUDGE = 1e-10  # the classes' coefficients of one column are dependent


class Newton:
    """`column_sizes` are the root mean squares of Z's columns. More columns may be admitted on the way."""

    def __init__(self, likelihood: Likelihood, column_sizes: Floats, l1_ratio: float) -> None:
        self._l1_ratio = l1_ratio
        self._looseness = float(min(sqrt(likelihood.n), LOOSEST))
        self._restart(likelihood, np.concatenate([np.ones(likelihood.first), column_sizes]), likelihood.null())

    def _restart(self, likelihood: Likelihood, sizes: Floats, theta: Floats) -> None:
        self._likelihood = likelihood
        self._sizes = sizes
        self._point = likelihood.at(theta)
        self._penalised = np.tile(np.arange(len(sizes)) >= likelihood.first, len(theta)).astype(float)
        self._tolerance = np.tile(TOLERANCE * likelihood.target.total_curvature * sizes, len(theta))
        self._quadratic: Quadratic | None = None
        row_pass, hessian = nanoseconds(likelihood)
        step = row_pass + NANOSECONDS_AN_ENTRY * theta.size**2
        self._steps_a_call = int(NANOSECONDS_A_CALL / step) + 1
        self._hessian_price = hessian / step
        self._progress = Progress(
            logs=np.full(3, np.nan),
            thetas=np.tile(self._point.theta.ravel(), (3, 1)),
            slopes=np.tile(self._point.slope.ravel(), (3, 1)),
            start=np.empty(3),
            linear_term=np.empty(theta.size),
            tolerance=np.empty(theta.size),
            scratch=np.empty(theta.size),
            figures=np.ones(IS_MODELLED + 1),
        )

    def start_at(self, theta: Floats) -> None:
        self._restart(self._likelihood, self._sizes, theta)

    def tolerance(self, penalty: float, exact_at: float | None) -> Floats:
        """On the optimality condition of each entry of θ."""
        tolerance = np.empty(self._point.theta.shape)
        set_tolerance(self._tolerance, self._looseness, exact_at or np.nan, penalty, tolerance.ravel())
        return tolerance

    def admit(self, columns: Floats) -> None:
        weights = self._likelihood.target.weights
        sizes = np.concatenate([self._sizes, np.sqrt(weights @ columns**2 / weights.sum())])
        theta = np.zeros((self._likelihood.outputs, len(sizes)))
        theta[:, : len(self._sizes)] = self._latest()
        self._restart(self._likelihood.widened(columns), sizes, theta)

    def null_residuals(self) -> Floats:
        return self._likelihood.residuals(self._likelihood.at(self._likelihood.null()).means)

    def solve_with_residuals(self, penalties: Floats, exact_at: float | None) -> tuple[Fits, Floats]:
        means = np.empty((len(penalties), *self._point.means.shape))
        fits = self._solve(penalties, exact_at, means.reshape(len(penalties), -1))
        return fits, self._likelihood.residuals(means[: len(fits.intercepts)])

    def solve_path(self, penalties: Floats, exact_at: float | None = None) -> Fits:
        return self._solve(penalties, exact_at, np.empty((len(penalties), 0)))

    def _solve(self, penalties: Floats, exact_at: float | None, means: Floats) -> Fits:
        likelihood = self._likelihood
        progress = self._progress
        request = Request(
            penalties=penalties.copy(),
            l1_ratio=float(self._l1_ratio),
            exact_at=exact_at or np.nan,
            tolerance=self._tolerance,
            looseness=self._looseness,
            trusted=TRUSTED_EXCESS,
            magnitude=likelihood.target.total_curvature,
            thetas=np.empty((len(penalties), self._point.theta.size)),
            means=means,
        )
        progress.figures[[DONE, STEPS, IS_MODELLED]] = 0
        outcome = UNFINISHED
        while outcome not in (SOLVED, STUCK):
            checkpoint()
            model = self._quadratic or self._renew()
            outcome = follow(likelihood.tiles, self._point, model.state, progress, request, self._steps_a_call)
            if outcome == NEEDS_HESSIAN:
                self._quadratic = None
            elif outcome == NEEDS_FACTOR:
                model.refactor()
        done = int(progress.figures[DONE])
        if outcome == STUCK:
            self.start_at(self._latest())
            if not done:
                raise not_converged()
        return likelihood.fits(request.thetas[:done].reshape(done, *self._point.theta.shape))

    def _latest(self) -> Floats:
        return np.reshape(self._progress.thetas[-1], self._point.theta.shape)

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
        figures[CREDIT] = self._hessian_price
        figures[RATE] = min(figures[RATE], FRESH_RATE)
        figures[EXCESS] = np.inf
        figures[IS_FRESH] = True
        return self._quadratic


def nanoseconds(likelihood: Likelihood) -> tuple[float, float]:
    """Roughly, of a pass over the rows and of a new Hessian: a fixed cost, one for the rows, and one for the matrix."""
    m = likelihood.outputs
    dense = m * len(likelihood.tiles.places)
    codes = m * likelihood.tiles.codes.shape[1]
    size = m * likelihood.size
    row_pass = 3_000 + likelihood.n * (3 * m + 0.25 * dense + 1.5 * codes)
    row = 6 * m + dense + 0.04 * dense**2 + codes * (dense + 2 * codes)
    return row_pass, 200_000 + likelihood.n * row + 4 * size**2 + 0.01 * size**3
