"""A loss plus λ(α‖β‖₁ + ½(1 − α)‖β‖²) on the standardised coefficients: any family with any penalty."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from statserve.methods.losses import Loss
from statserve.numerics.arrays import Floats
from statserve.numerics.linear.data import Fits
from statserve.numerics.linear.quadratic import NotConverged
from statserve.numerics.linear.solvers import PathSolver, Solution

ROUNDING_MARGIN = 1 + 1e-12
LARGEST_PENALTY = 1e300
STEP_UP = 16  # the factors by which a search for λ moves
STEP_DOWN = 3
SEARCH_DEPTH = 1e-13  # below the λ at which the last column starts to count
PENALTY_ACCURACY = 1e-13


class PenalisedLoss:
    """α is the `l1_ratio`: 0 for ridge, and 1 for the lasso."""

    def __init__(self, loss: Loss, l1_ratio: float) -> None:
        self.loss = loss
        self.Z = loss.Z
        self.l1_ratio = l1_ratio

    @cached_property
    def _solver(self) -> PathSolver:
        return self.loss.solver(self.l1_ratio)

    @cached_property
    def lambda_max(self) -> float:
        """The least λ that leaves no coefficient. For ridge, which has none, it halves the strongest direction."""
        if not self.l1_ratio:
            return float(self.Z.svd.d[0] ** 2) * self.loss.curvature
        return min(self.loss.steepest_slope() * ROUNDING_MARGIN / self.l1_ratio, LARGEST_PENALTY) or 1.0

    @cached_property
    def lambda_weakest(self) -> float:
        """The like of `lambda_max` for the direction that comes last, such as a column in small units."""
        if not self.l1_ratio:
            return float(self.Z.svd.d[-1] ** 2) * self.loss.curvature
        norms = self.Z.norms[: self.Z.q]
        return self.lambda_max * self.l1_ratio * float(norms.min() / norms.max())

    def size(self, B: Floats) -> float:
        """What `bound` bounds."""
        return float(np.abs(B).sum() if self.l1_ratio else np.vdot(B, B))

    @cached_property
    def unpenalised(self) -> Solution:
        """The fit at λ = 0. Shifting every class's coefficients changes no probability, so take the least penalty."""
        at_centre, B = self.loss.minimum()
        if B.shape[1] > 1 and B.size:
            B = B - (np.median if self.l1_ratio == 1 else np.mean)(B, axis=1, keepdims=True)
        return Solution(at_centre, B)

    @cached_property
    def unpenalised_size(self) -> float | None:
        """The size at λ = 0, where that fit is unique."""
        return self.size(self.unpenalised.coefficients) if self.loss.has_unique_minimum else None

    def solve_path(
        self, penalties: Floats, exact_at: float | None = None, *, may_end: bool = False
    ) -> tuple[Fits, Floats]:
        """The fits for descending λ ≥ 0, and the λ that each is for.

        A path that `may_end` does so at the last λ that converges, and repeats that fit from there on.
        """
        positive = penalties[:0] if self.loss.is_trivial else penalties[penalties > 0]
        parts = []
        reached = penalties.copy()
        if len(positive):
            fits, reached[: len(positive)] = self._solve_positive(positive, exact_at, may_end=may_end)
            parts.append(fits)
        if rest := len(penalties) - len(positive):
            at_centre, B = self.unpenalised
            parts.append(Fits(np.tile(at_centre, (rest, 1)), np.tile(B, (rest, 1, 1))))
        at_centre, B = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        if at_centre.shape[1] > 1:
            at_centre = at_centre - at_centre.mean(axis=1, keepdims=True)
        return Fits(at_centre, B), reached

    def _solve_positive(self, penalties: Floats, exact_at: float | None, *, may_end: bool) -> tuple[Fits, Floats]:
        try:
            fits = self._solver.solve_path(penalties, exact_at)
        except NotConverged:
            if not may_end or penalties[0] >= self.lambda_max:
                raise
            larger = STEP_DOWN * penalties[:1]
            fits, penalties_solved = self._solve_positive(larger, exact_at and float(larger[0]), may_end=True)
        else:
            penalties_solved = penalties[: len(fits.intercepts)]
            if len(penalties_solved) == len(penalties):
                return fits, penalties
            if not may_end:
                raise NotConverged(
                    f"The fit did not meet its optimality conditions at lambda {penalties[len(penalties_solved)]:g}."
                    " Use larger values, or leave lambda out."
                )
        points = np.minimum(np.arange(len(penalties)), len(penalties_solved) - 1)
        return Fits(fits.intercepts[points], fits.coefficients[points]), penalties_solved[points]

    def penalty_for_bound(self, bound: float) -> float:
        if self.unpenalised_size is not None and bound >= self.unpenalised_size:
            return 0.0

        def size_at(penalty: float) -> float:
            return self.size(self._solver.solve_path(np.array([penalty]), penalty).coefficients[0])

        return self.invert(size_at, bound)

    def invert(self, falling: Callable[[float], float], value: float) -> float:
        """The λ at which a function that falls with λ has this value; the least λ tried, if it never gets that high."""
        from scipy.optimize import brentq  # slow to import, and seldom needed

        high = self.lambda_max
        while falling(high) > value and high < LARGEST_PENALTY:
            high *= STEP_UP
        while high > SEARCH_DEPTH * self.lambda_weakest:
            low = high / STEP_DOWN
            if falling(low) >= value:
                if falling(high) >= value:
                    return high
                accuracy = PENALTY_ACCURACY * low
                return float(brentq(lambda penalty: falling(penalty) - value, low, high, xtol=accuracy))
            high = low
        return high
