"""What the solvers of penalised paths have in common."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

import numpy as np

from statserve.numerics.arrays import Floats
from statserve.numerics.linear.data import Fits
from statserve.numerics.linear.quadratic import NotConverged


class Solution(NamedTuple):
    """The linear predictors at Z = 0 (outputs), and the coefficients (columns × outputs)."""

    intercepts: Floats
    coefficients: Floats


class PathSolver(Protocol):
    def solve_path(self, penalties: Floats, exact_at: float | None = None) -> Fits:
        """The fits for descending λ > 0. They stop short at the first that does not converge, if it is not the first.

        Only the fit at λ = `exact_at` is held to the full tolerance. The others are good for six digits of an error.
        """


class StepwiseSolver(ABC):
    """Solves for one λ at a time, starting from the last solution."""

    @abstractmethod
    def solve(self, penalty: float, *, exact: bool) -> Solution: ...

    def solve_path(self, penalties: Floats, exact_at: float | None = None) -> Fits:
        solutions: list[Solution] = []
        try:
            for penalty in penalties.tolist():
                solutions.append(self.solve(penalty, exact=penalty == exact_at))
        except NotConverged:
            if not solutions:
                raise
        intercepts, coefficients = zip(*solutions, strict=True)
        return Fits(np.array(intercepts), np.array(coefficients))
