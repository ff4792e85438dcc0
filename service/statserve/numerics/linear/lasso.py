"""Paths of the elastic net, ½‖y − Zβ‖² + λ(α‖β‖₁ + ½(1 − α)‖β‖²), which at α = 1 is the lasso.

Tall data is solved on its Gram matrix, and wide data on a growing working set of columns.
"""

import numpy as np

from statserve.numerics.arrays import Floats
from statserve.numerics.linear.data import Fits, Standardized
from statserve.numerics.linear.quadratic import NotConverged, Quadratic
from statserve.numerics.linear.solvers import Solution
from statserve.numerics.linear.working_set import WorkingSet

# On the optimality conditions, relative to ‖zⱼ‖‖y‖: of a fit that is kept, and of the other points of a path
# that has a ridge part. The lasso's own path is solved exactly, so it would gain nothing by that.
TOLERANCE = 1e-12
PATH_TOLERANCE = 1e-9


class GramLasso:
    def __init__(self, Z: Standardized, l1_ratio: float) -> None:
        q = Z.q
        self._l1_ratio = l1_ratio
        self._intercepts = Z.y_centre
        # y's own row stays in the matrix, which saves a copy. With an infinite tolerance, it never enters.
        self._quadratic = Quadratic(Z.gram)
        self._Zty = Z.gram[q].copy()
        scales = np.append(Z.norms[:q] * Z.norms[q], np.inf)
        self._tolerance = TOLERANCE * scales
        self._path_tolerance = _path_tolerance(l1_ratio) * scales

    def solve_path(self, penalties: Floats, exact_at: float | None = None) -> Fits:
        betas = []
        try:
            for penalty in penalties.tolist():
                l1 = penalty * self._l1_ratio
                tolerance = self._tolerance if penalty == exact_at else self._path_tolerance
                betas.append(self._quadratic.minimise(self._Zty, l1, penalty - l1, tolerance))
        except NotConverged:
            if not betas:
                raise
        return Fits(np.tile(self._intercepts, (len(betas), 1)), np.array(betas)[:, :-1, np.newaxis])


class RestrictedSquares:
    """Squared error on the admitted columns, whose Gram matrix grows with them."""

    def __init__(self, y: Floats, intercepts: Floats, q: int, l1_ratio: float) -> None:
        self._y = y
        self._intercepts = intercepts
        self._l1_ratio = l1_ratio
        self._Zt = np.empty((q, len(y)))  # rows take no memory until they are written
        self._Zty = np.empty(0)
        self._scales = np.empty(0)
        self._quadratic = Quadratic(np.empty((0, 0)))

    def admit(self, columns: Floats) -> None:
        before = len(self._Zty)
        size = before + columns.shape[1]
        self._Zt[before:size] = columns.T
        self._quadratic.widen(self._Zt[before:size] @ self._Zt[:size].T)
        self._Zty = np.append(self._Zty, self._y @ columns)
        self._scales = self._quadratic.state.roots * np.linalg.norm(self._y)

    def solve(self, penalty: float, *, exact: bool) -> Solution:
        l1 = penalty * self._l1_ratio
        tolerance = (TOLERANCE if exact else _path_tolerance(self._l1_ratio)) * self._scales
        beta = self._quadratic.minimise(self._Zty, l1, penalty - l1, tolerance)
        return Solution(self._intercepts, beta[:, np.newaxis])

    def residuals(self) -> Floats:
        beta = self._quadratic.state.beta
        return np.asarray(self._y - beta @ self._Zt[: len(beta)])[np.newaxis]


def _path_tolerance(l1_ratio: float) -> float:
    return TOLERANCE if l1_ratio == 1 else PATH_TOLERANCE


def lasso_solver(Z: Standardized, l1_ratio: float) -> GramLasso | WorkingSet:
    """The quicker solver for the data's shape."""
    if Z.data.tall:
        return GramLasso(Z, l1_ratio)
    rows = Z.rows()
    return WorkingSet(rows[:, :-1], RestrictedSquares(rows[:, -1].copy(), Z.y_centre, Z.q, l1_ratio), l1_ratio)


def largest_correlation(Z: Standardized) -> float:
    """max |zⱼᵀWy|, the least lasso penalty that leaves no coefficient."""
    if Z.data.tall:
        return float(np.abs(Z.gram[Z.q, : Z.q]).max(initial=0))
    rows = Z.rows()
    return float(np.abs(rows[:, -1] @ rows[:, :-1]).max(initial=0))
