"""What the solvers of penalised paths have in common."""

from typing import NamedTuple, Protocol

from statserve.numerics.arrays import Floats
from statserve.numerics.linear.data import Fits


class Solution(NamedTuple):
    """The linear predictors at Z = 0 (outputs), and the coefficients (columns × outputs)."""

    intercepts: Floats
    coefficients: Floats


class PathSolver(Protocol):
    def solve_path(self, penalties: Floats, exact_at: float | None = None) -> Fits:
        """The fits for descending λ > 0. They stop short at the first that does not converge, if it is not the first.

        Only the fit at λ = `exact_at` is held to the full tolerance. The others are good for choosing among.
        """
