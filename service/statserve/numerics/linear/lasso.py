"""Lasso paths: on the Gram matrix for tall data, and on a growing working set of columns for wide data."""

from typing import Protocol

import numpy as np

from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.numerics.linear.data import Standardized
from statserve.numerics.linear.quadratic import Quadratic
from statserve.runtime.threads import blocks

TOLERANCE = 1e-12  # on the optimality conditions, relative to ‖zⱼ‖‖y‖
STRIP = 64


class GramLasso:
    """Minimises ½‖y − Zβ‖² + λ‖β‖₁ from ZᵀZ and Zᵀy."""

    def __init__(self, scaled: Standardized) -> None:
        q = scaled.q
        # y's own row stays in the matrix, which saves a copy. With an infinite tolerance, it never enters.
        self._quadratic = Quadratic(scaled.gram)
        self._Zty = scaled.gram[q].copy()
        self._tolerance = np.append(TOLERANCE * scaled.norms[:q] * scaled.norms[q], np.inf)
        self._levels = scaled.centre[scaled.data.p :]
        self.ceiling = float(np.abs(self._Zty[:q]).max(initial=0))  # the least λ at which β = 0

    def path(self, penalties: Floats) -> tuple[Floats, Floats]:
        """The fits at Z = 0 (grid × 1) and the coefficients (grid × q × 1)."""
        ones = np.ones_like(self._Zty)
        B = np.array([self._quadratic.minimise(self._Zty, penalty * ones, self._tolerance) for penalty in penalties])
        return np.tile(self._levels, (len(penalties), 1)), B[:, :-1, np.newaxis]


class Restricted(Protocol):
    """A lasso that sees only the columns admitted so far."""

    def admit(self, columns: Floats) -> None: ...

    def solve(self, penalty: float) -> tuple[Floats, Floats, Floats]:
        """The fit at Z = 0 (outputs), the coefficients (admitted × outputs) and the residuals (outputs × n)."""


class RestrictedSquares:
    """Squared error on the admitted columns, whose Gram matrix grows with them."""

    def __init__(self, y: Floats, level: Floats, q: int) -> None:
        self._y, self._level = y, level
        self._Zt = np.empty((q, len(y)))  # rows take no memory until they are written
        self._Zty = self._tolerance = np.empty(0)
        self._quadratic = Quadratic(np.empty((0, 0)))

    def admit(self, columns: Floats) -> None:
        old, size = len(self._Zty), len(self._Zty) + columns.shape[1]
        self._Zt[old:size] = columns.T
        self._quadratic.widen(self._Zt[old:size] @ self._Zt[:size].T)
        self._Zty = np.append(self._Zty, self._y @ columns)
        self._tolerance = TOLERANCE * np.sqrt(self._quadratic.G.diagonal()[:size]) * np.linalg.norm(self._y)

    def solve(self, penalty: float) -> tuple[Floats, Floats, Floats]:
        beta = self._quadratic.minimise(self._Zty, np.full(len(self._Zty), penalty), self._tolerance)
        return self._level, beta[:, np.newaxis], (self._y - beta @ self._Zt[: len(beta)])[np.newaxis]


class WorkingSetLasso:
    """Solves on the columns that look useful, then checks the optimality conditions of all the others.

    Column z may stay out while its pull |zᵀr| is at most λ. Pulls are found in float32, and a column that its
    rounding error leaves in doubt is admitted, so the solution is as exact as if they were not.
    """

    def __init__(self, Z: Floats, restricted: Restricted) -> None:
        self._Z, self._restricted = Z, restricted
        self._admitted: Ints = np.empty(0, dtype=np.int64)
        self._norms = np.sqrt(np.einsum("ij,ij->j", Z, Z))
        # In strips of columns, which BLAS multiplies where they lie; it would first copy the whole.
        strips = blocks(Z.shape[1], STRIP)
        self._strips = np.zeros((len(strips), len(Z), STRIP), np.float32)
        for strip, columns in zip(self._strips, strips, strict=True):
            np.multiply(Z[:, columns], 1 / self._norms[columns], out=strip[:, : columns.stop - columns.start])
        pulls = restricted.solve(np.inf)[2] @ Z
        self._outputs = len(pulls)
        self.ceiling = self._reached = float(np.abs(pulls).max(initial=0))
        self._last, self._trend = (self.ceiling, pulls), np.zeros_like(pulls)

    def path(self, penalties: Floats) -> tuple[Floats, Floats]:
        """The fits at Z = 0 (grid × outputs) and the coefficients (grid × q × outputs), for descending λ > 0."""
        q = self._Z.shape[1]
        levels, B = np.empty((len(penalties), self._outputs)), np.zeros((len(penalties), q, self._outputs))
        done = 0
        while done < len(penalties):
            # Small steps keep the working set small; one product then checks several solutions at once.
            ahead = penalties[done : done + 8]
            ahead = ahead[ahead >= 0.7 * self._reached]
            steps = ahead if len(ahead) else np.array([0.7 * self._reached])
            solutions = self._solve(steps)
            for i, (level, coefficients, _) in enumerate(solutions[: len(ahead)], start=done):
                levels[i], B[i, self._admitted[: len(coefficients)]] = level, coefficients
            done += len(ahead)
            self._reached = min(float(steps[-1]), self.ceiling) if len(self._admitted) < q else 0.0
        return levels, B

    def _solve(self, penalties: Floats) -> list[tuple[Floats, Floats, Floats]]:
        solutions: list[tuple[Floats, Floats, Floats]] = []
        doubtful = np.zeros(self._Z.shape[1], dtype=bool)
        while len(solutions) < len(penalties):
            remaining = penalties[len(solutions) :]
            self._admit(remaining[-1], doubtful)
            tried = [self._restricted.solve(penalty) for penalty in remaining]
            if len(self._admitted) == self._Z.shape[1]:
                return solutions + tried
            pulls, errors = self._pulls(np.array([residuals for *_, residuals in tried]))
            over = (np.abs(pulls) + errors).max(axis=1) > remaining[:, np.newaxis]
            over[:, self._admitted] = False
            doubtful, failed = over.any(axis=0), over.any(axis=1)
            solutions += tried[: failed.argmax()] if failed.any() else tried
            if len(tried) > 1 and remaining[-1] < remaining[0]:
                self._trend = (pulls[-1] - pulls[0]) / (remaining[-1] - remaining[0])
            self._last = (float(remaining[-1]), pulls[-1])
        return solutions

    def _pulls(self, residuals: Floats) -> tuple[Floats, Floats]:
        """Zᵀr for residuals (… × n), and a bound on each one's error."""
        n, lengths = len(self._Z), np.linalg.norm(residuals, axis=-1, keepdims=True)
        directions = (residuals / np.where(lengths > 0, lengths, 1)).astype(np.float32)
        cosines = (directions.reshape(-1, n) @ self._strips).swapaxes(0, 1).reshape(*residuals.shape[:-1], -1)
        scales = lengths * self._norms
        return cosines[..., : len(self._norms)] * scales, (n + 2) * 2.0**-23 * scales

    def _admit(self, penalty: float, doubtful: Mask) -> None:
        """Those columns, any whose pull is heading for the penalty, and a few more, as growing has a fixed cost."""
        seen_at, pulls = self._last
        expected = np.abs(pulls + (penalty - seen_at) * self._trend).max(axis=0)
        expected[doubtful] += penalty
        expected[self._admitted] = -np.inf
        if wanted := int((expected >= 0.93 * penalty).sum()):
            size = len(self._admitted)
            count = min(max(wanted, 16, 64 - size), max(100, size), len(expected) - size)
            strongest = np.sort(np.argpartition(-expected, count - 1)[:count])
            self._restricted.admit(self._Z[:, strongest])
            self._admitted = np.concatenate([self._admitted, strongest])


def lasso(scaled: Standardized) -> GramLasso | WorkingSetLasso:
    """The quicker solver of ½‖y − Zβ‖² + λ‖β‖₁ for the data's shape."""
    if scaled.data.tall:
        return GramLasso(scaled)
    rows = scaled.rows()
    squares = RestrictedSquares(rows[:, -1].copy(), scaled.centre[scaled.data.p :], scaled.q)
    return WorkingSetLasso(rows[:, :-1], squares)
