"""An L1-penalised path on many columns, of which few are ever used."""

from typing import NamedTuple, Protocol

import numpy as np

from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.numerics.linear.correlations import RoughCorrelations
from statserve.numerics.linear.data import Fits, Standardized
from statserve.numerics.linear.quadratic import NotConverged

LONGEST_STEP = 0.7  # from one λ to the next; small steps keep the working set small
CHECKED_AT_ONCE = 4  # solutions, by one product
NEARLY_IN = 0.97  # the share of the threshold at which a column is admitted ahead of need
# Growing has a fixed cost, so a few more columns are admitted than are wanted, but not too many at once.
FEWEST_ADMITTED = 16
FIRST_ADMITTED = 64
MOST_ADMITTED = 100


class Restricted(Protocol):
    """A solver that sees only the columns admitted so far. Its residuals r are such that Zᵀr is the loss's slope."""

    def null_residuals(self) -> Floats:
        """Of the fit with no columns: outputs × n."""

    def admit(self, columns: Floats) -> None: ...

    def solve_with_residuals(self, penalties: Floats, exact_at: float | None) -> tuple[Fits, Floats]:
        """As `PathSolver.solve_path`, with the residuals of each fit: grid × outputs × n."""


class _Checked(NamedTuple):
    penalty: float
    correlations: Floats  # over α


class WorkingSet:
    """Solves on the columns that look useful, then checks the optimality conditions of all the others.

    Column z may stay out while its correlation |zᵀr| is at most αλ. Correlations are only found roughly, and a column
    that their error leaves in doubt is admitted, so the solution is as exact as if they were not.
    """

    def __init__(self, Z: Standardized, restricted: Restricted, l1_ratio: float) -> None:
        self._Z = Z
        self._restricted = restricted
        self._l1_ratio = l1_ratio
        self._admitted: Ints = np.empty(0, dtype=np.int64)
        self._is_out = np.ones(Z.q, dtype=bool)
        self._correlations = RoughCorrelations(Z)
        correlations = self._correlations.of(restricted.null_residuals()[np.newaxis] / l1_ratio).at(0)
        self._lambda_max = float(np.abs(correlations).max(initial=0))
        self._reached = self._lambda_max
        self._latest = _Checked(self._lambda_max, correlations)
        self._trend = np.zeros_like(correlations)

    def solve_path(self, penalties: Floats, exact_at: float | None = None) -> Fits:
        outputs, q = self._trend.shape
        intercepts = np.empty((len(penalties), outputs))
        B = np.zeros((len(penalties), q, outputs))
        done = 0
        while done < len(penalties):
            ahead = penalties[done : done + CHECKED_AT_ONCE]
            ahead = ahead[ahead >= LONGEST_STEP * self._reached]
            steps = ahead if len(ahead) else np.array([LONGEST_STEP * self._reached])
            try:
                parts = self._solve(steps, exact_at)
            except NotConverged:
                if not done:
                    raise
                break
            for part in parts if len(ahead) else ():
                points, size, _ = part.coefficients.shape
                intercepts[done : done + points] = part.intercepts
                B[done : done + points, self._admitted[:size]] = part.coefficients
                done += points
            self._reached = min(float(steps[-1]), self._lambda_max) if len(self._admitted) < q else 0.0
        return Fits(intercepts[:done], B[:done])

    def _solve(self, penalties: Floats, exact_at: float | None) -> list[Fits]:
        """In runs of λ, each on the columns that had been admitted by then."""
        parts = []
        is_doubtful = np.zeros(self._Z.q, dtype=bool)
        while len(penalties):
            self._admit(penalties[-1], is_doubtful)
            fits, residuals = self._restricted.solve_with_residuals(penalties, exact_at)
            tried = penalties[: len(residuals)]
            sound, is_doubtful = self._check(tried, residuals)
            parts.append(Fits(fits.intercepts[:sound], fits.coefficients[:sound]))
            penalties = penalties[sound:]
        return parts

    def _check(self, penalties: Floats, residuals: Floats) -> tuple[int, Mask]:
        """How many of the solutions are sound before the first that may not be, and which columns may enter."""
        correlations = self._correlations.of(residuals / self._l1_ratio)
        before = self._latest
        latest = _Checked(float(penalties[-1]), correlations.at(-1))
        if latest.penalty < before.penalty:
            self._trend = (latest.correlations - before.correlations) / (latest.penalty - before.penalty)
        self._latest = latest
        return correlations.beyond(penalties, self._is_out)

    def _admit(self, penalty: float, is_doubtful: Mask) -> None:
        """Those columns, and any whose correlation is heading for the threshold."""
        latest = self._latest
        expected = np.abs(latest.correlations + (penalty - latest.penalty) * self._trend).max(axis=0)
        expected[is_doubtful] += penalty
        expected[self._admitted] = -np.inf
        wanted = int(np.count_nonzero(expected >= NEARLY_IN * penalty))
        size = len(self._admitted)
        if size and not wanted:
            return
        count = max(wanted, FEWEST_ADMITTED, FIRST_ADMITTED - size)
        count = min(count, max(MOST_ADMITTED, size), len(expected) - size)
        strongest = np.sort(np.argpartition(-expected, count - 1)[:count])
        self._restricted.admit(self._Z.factored(strongest).dense())
        self._admitted = np.concatenate([self._admitted, strongest])
        self._is_out[strongest] = False
