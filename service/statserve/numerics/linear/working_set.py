"""An L1-penalised path on many columns, of which few are ever used."""

from typing import NamedTuple, Protocol

import numpy as np

from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.numerics.linear.data import Fits
from statserve.numerics.linear.quadratic import NotConverged
from statserve.numerics.linear.solvers import Solution
from statserve.runtime.threads import blocks

STRIP = 64
FLOAT32_ROUNDING = 2.0**-23
LONGEST_STEP = 0.7  # from one λ to the next; small steps keep the working set small
CHECKED_AT_ONCE = 8  # solutions, by one product
NEARLY_IN = 0.93  # the share of the threshold at which a column is admitted ahead of need
# Growing has a fixed cost, so a few more columns are admitted than are wanted, but not too many at once.
FEWEST_ADMITTED = 16
FIRST_ADMITTED = 64
MOST_ADMITTED = 100


class Restricted(Protocol):
    """A solver that sees only the columns admitted so far."""

    def admit(self, columns: Floats) -> None: ...

    def solve(self, penalty: float, *, exact: bool) -> Solution: ...

    def residuals(self) -> Floats:
        """r (outputs × n) at the latest solution, or before any with no columns, such that Zᵀr is the loss's slope."""


class _Checked(NamedTuple):
    penalty: float
    correlations: Floats


class WorkingSet:
    """Solves on the columns that look useful, then checks the optimality conditions of all the others.

    Column z may stay out while its correlation |zᵀr| is at most αλ. Correlations are found in float32, and a column
    that their rounding error leaves in doubt is admitted, so the solution is as exact as if they were not.
    """

    def __init__(self, Z: Floats, restricted: Restricted, l1_ratio: float) -> None:
        self._Z = Z
        self._restricted = restricted
        self._l1_ratio = l1_ratio
        self._admitted: Ints = np.empty(0, dtype=np.int64)
        self._norms = np.sqrt(np.einsum("ij,ij->j", Z, Z))
        # In strips of columns, which BLAS multiplies where they lie; it would first copy the whole.
        strips = blocks(Z.shape[1], STRIP)
        self._strips = np.zeros((len(strips), len(Z), STRIP), np.float32)
        for strip, columns in zip(self._strips, strips, strict=True):
            np.multiply(Z[:, columns], 1 / self._norms[columns], out=strip[:, : columns.stop - columns.start])
        correlations = restricted.residuals() @ Z / l1_ratio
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
                solutions = self._solve(steps, exact_at)
            except NotConverged:
                if not done:
                    raise
                break
            for solution in solutions[: len(ahead)]:
                intercepts[done] = solution.intercepts
                B[done, self._admitted[: len(solution.coefficients)]] = solution.coefficients
                done += 1
            self._reached = min(float(steps[-1]), self._lambda_max) if len(self._admitted) < q else 0.0
        return Fits(intercepts[:done], B[:done])

    def _solve(self, penalties: Floats, exact_at: float | None) -> list[Solution]:
        solutions: list[Solution] = []
        is_doubtful = np.zeros(len(self._norms), dtype=bool)
        while len(solutions) < len(penalties):
            remaining = penalties[len(solutions) :]
            self._admit(remaining[-1], is_doubtful)
            all_admitted = len(self._admitted) == len(self._norms)
            tried = []
            residuals = []
            for penalty in remaining.tolist():
                tried.append(self._restricted.solve(penalty, exact=penalty == exact_at))
                if not all_admitted:
                    residuals.append(self._restricted.residuals())
            if all_admitted:
                return solutions + tried
            correlations, errors = self._correlations(np.array(residuals))
            may_enter = (np.abs(correlations) + errors).max(axis=1) > remaining[:, np.newaxis]
            may_enter[:, self._admitted] = False
            is_doubtful = may_enter.any(axis=0)
            failed = may_enter.any(axis=1)
            solutions += tried[: failed.argmax()] if failed.any() else tried
            if remaining[-1] < remaining[0]:
                self._trend = (correlations[-1] - correlations[0]) / (remaining[-1] - remaining[0])
            self._latest = _Checked(float(remaining[-1]), correlations[-1])
        return solutions

    def _correlations(self, residuals: Floats) -> tuple[Floats, Floats]:
        """Zᵀr/α for residuals (… × n), and a bound on each one's error."""
        n = len(self._Z)
        lengths = np.linalg.norm(residuals, axis=-1, keepdims=True)
        directions = (residuals / np.where(lengths > 0, lengths, 1)).astype(np.float32)
        cosines = (directions.reshape(-1, n) @ self._strips).swapaxes(0, 1).reshape(*residuals.shape[:-1], -1)
        scales = lengths / self._l1_ratio * self._norms
        return cosines[..., : len(self._norms)] * scales, (n + 2) * FLOAT32_ROUNDING * scales

    def _admit(self, penalty: float, is_doubtful: Mask) -> None:
        """Those columns, and any whose correlation is heading for the threshold."""
        latest = self._latest
        expected = np.abs(latest.correlations + (penalty - latest.penalty) * self._trend).max(axis=0)
        expected[is_doubtful] += penalty
        expected[self._admitted] = -np.inf
        wanted = int((expected >= NEARLY_IN * penalty).sum())
        if not wanted:
            return
        size = len(self._admitted)
        count = max(wanted, FEWEST_ADMITTED, FIRST_ADMITTED - size)
        count = min(count, max(MOST_ADMITTED, size), len(expected) - size)
        strongest = np.sort(np.argpartition(-expected, count - 1)[:count])
        self._restricted.admit(self._Z[:, strongest])
        self._admitted = np.concatenate([self._admitted, strongest])
