"""Paths of the elastic net, ½‖y − Zβ‖² + λ(α‖β‖₁ + ½(1 − α)‖β‖²), which at α = 1 is the lasso.

Tall data is solved on its Gram matrix, and wide data on a growing working set of columns.
"""

import numpy as np

from statserve.numerics.arrays import Floats
from statserve.numerics.linear.data import Fits, Standardized
from statserve.numerics.linear.quadratic import Quadratic
from statserve.numerics.linear.quadratic_path import follow_path
from statserve.numerics.linear.working_set import WorkingSet


class GramLasso:
    def __init__(self, Z: Standardized, l1_ratio: float) -> None:
        q = Z.q
        self._l1_ratio = l1_ratio
        self._intercepts = Z.y_centre
        # y's own row stays in the matrix, which saves a copy. With an infinite tolerance, it never enters.
        self._quadratic = Quadratic(Z.gram)
        self._Zty = Z.gram[q].copy()
        self._scales = np.append(Z.norms[:q] * Z.norms[q], np.inf)

    def solve_path(self, penalties: Floats, exact_at: float | None = None) -> Fits:
        betas = follow_path(self._quadratic, self._Zty, self._scales, self._l1_ratio, penalties, exact_at)
        return _fits(self._intercepts, betas[:, :-1])


class RestrictedSquares:
    """Squared error on the admitted columns, whose Gram matrix grows with them. It keeps them, and y, times √W."""

    def __init__(self, Z: Standardized, l1_ratio: float) -> None:
        self._l1_ratio = l1_ratio
        self._root_weights = Z.root_weights
        self._y = Z.responses()[:, 0] * Z.root_weights
        self._intercepts = Z.y_centre
        self._Zt = np.empty((Z.q, Z.data.n))  # rows take no memory until they are written
        self._Zty = np.empty(0)
        self._scales = np.empty(0)
        self._quadratic = Quadratic(np.empty((0, 0)))

    def null_residuals(self) -> Floats:
        return (self._y * self._root_weights)[np.newaxis]

    def admit(self, columns: Floats) -> None:
        before = len(self._Zty)
        size = before + columns.shape[1]
        added = np.multiply(columns.T, self._root_weights, out=self._Zt[before:size])
        self._quadratic.widen(added @ self._Zt[:size].T)
        self._Zty = np.append(self._Zty, added @ self._y)
        self._scales = self._quadratic.state.roots * np.linalg.norm(self._y)

    def solve_with_residuals(self, penalties: Floats, exact_at: float | None) -> tuple[Fits, Floats]:
        betas = follow_path(self._quadratic, self._Zty, self._scales, self._l1_ratio, penalties, exact_at)
        residuals = (self._y - betas @ self._Zt[: len(self._Zty)]) * self._root_weights
        return _fits(self._intercepts, betas), residuals[:, np.newaxis]


def _fits(intercepts: Floats, betas: Floats) -> Fits:
    return Fits(intercepts[np.newaxis].repeat(len(betas), axis=0), betas[:, :, np.newaxis])


def lasso_solver(Z: Standardized, l1_ratio: float) -> GramLasso | WorkingSet:
    """The quicker solver for the data's shape."""
    return GramLasso(Z, l1_ratio) if Z.data.tall else WorkingSet(Z, RestrictedSquares(Z, l1_ratio), l1_ratio)


def largest_correlation(Z: Standardized) -> float:
    """max |zⱼᵀWy|, the least lasso penalty that leaves no coefficient."""
    if Z.data.tall:
        return float(np.abs(Z.gram[Z.q, : Z.q]).max(initial=0))
    rows = Z.rows()
    return float(np.abs(rows[:, -1] @ rows[:, :-1]).max(initial=0))
