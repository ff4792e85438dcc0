"""Lasso paths: on the Gram matrix for tall data, and on a growing working set of columns for wide data."""

from typing import Protocol

import numpy as np

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.data import Scaled
from statserve.numerics.quadratic import Quadratic

TOLERANCE = 1e-12  # on the optimality conditions, relative to ‖zⱼ‖‖y‖


class GramLasso:
    """Minimises ½‖y − Zβ‖² + λ‖β‖₁ from ZᵀZ and Zᵀy."""

    def __init__(self, scaled: Scaled) -> None:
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

    def __init__(self, y: Floats, level: Floats) -> None:
        self._y, self._level = y, level
        self._Zt = np.empty((0, len(y)))
        self._Zty = self._tolerance = np.empty(0)
        self._quadratic = Quadratic(np.empty((0, 0)))

    def admit(self, columns: Floats) -> None:
        old = len(self._Zt)
        self._Zt = np.vstack([self._Zt, columns.T])
        G = np.empty((len(self._Zt), len(self._Zt)))
        G[:old, :old], G[old:] = self._quadratic.G, self._Zt[old:] @ self._Zt.T
        G[:old, old:] = G[old:, :old].T
        self._quadratic = self._quadratic.widened(G)
        self._Zty = self._Zt @ self._y
        self._tolerance = TOLERANCE * np.sqrt(G.diagonal()) * np.linalg.norm(self._y)

    def solve(self, penalty: float) -> tuple[Floats, Floats, Floats]:
        beta = self._quadratic.minimise(self._Zty, np.full(len(self._Zty), penalty), self._tolerance)
        return self._level, beta[:, np.newaxis], (self._y - beta @ self._Zt)[np.newaxis]


class WorkingSetLasso:
    """Solves on the columns that look useful, then checks the optimality conditions of all the others."""

    def __init__(self, Z: Floats, restricted: Restricted) -> None:
        self._Z, self._restricted = Z, restricted
        self._admitted: Ints = np.empty(0, dtype=np.int64)
        residuals = restricted.solve(np.inf)[2]
        self._outputs = len(residuals)
        self._pull = np.abs(residuals @ Z).max(axis=0)  # how hard each outside column pulls at the last solution
        self.ceiling = self._reached = float(self._pull.max(initial=0))

    def path(self, penalties: Floats) -> tuple[Floats, Floats]:
        """The fits at Z = 0 (grid × outputs) and the coefficients (grid × q × outputs), for descending λ > 0."""
        q = self._Z.shape[1]
        levels, B = np.empty((len(penalties), self._outputs)), np.zeros((len(penalties), q, self._outputs))
        done = 0
        while done < len(penalties):
            # Small steps keep the working set small; one product then checks several solutions at once.
            ahead = penalties[done : done + 6]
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
        while len(solutions) < len(penalties):
            remaining = penalties[len(solutions) :]
            self._admit(int((self._pull > 0.95 * remaining[-1]).sum()))
            tried = [self._restricted.solve(penalty) for penalty in remaining]
            if len(self._admitted) == self._Z.shape[1]:
                return solutions + tried
            products = np.vstack([residuals for *_, residuals in tried]) @ self._Z
            pulls = np.abs(products).reshape(len(tried), self._outputs, -1).max(axis=1)
            pulls[:, self._admitted] = 0
            held = pulls.max(axis=1, initial=0) <= remaining
            good = len(tried) if held.all() else int(held.argmin())
            solutions += tried[:good]
            self._pull = pulls[min(good, len(tried) - 1) :].max(axis=0)
        return solutions

    def _admit(self, wanted: int) -> None:
        """The strongest outside columns, with some to spare, as growing has a fixed cost."""
        if wanted:
            size = len(self._admitted)
            self._pull[self._admitted] = -np.inf
            count = min(max(wanted, 16, 64 - size), max(100, size), len(self._pull) - size)
            strongest = np.argsort(-self._pull, kind="stable")[:count]
            self._restricted.admit(self._Z[:, strongest])
            self._admitted = np.concatenate([self._admitted, strongest])
            self._pull[strongest] = -np.inf


def lasso(scaled: Scaled) -> GramLasso | WorkingSetLasso:
    """The quicker solver of ½‖y − Zβ‖² + λ‖β‖₁ for the data's shape."""
    if scaled.data.tall:
        return GramLasso(scaled)
    rows = scaled.rows()
    return WorkingSetLasso(rows[:, :-1], RestrictedSquares(rows[:, -1].copy(), scaled.centre[scaled.data.p :]))
