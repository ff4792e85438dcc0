"""Ridge regression: minimise ½‖y − Zβ‖² + ½λ‖β‖², with weighted rows."""

import numpy as np

from statserve.numerics.arrays import Floats
from statserve.numerics.linear.data import Fits
from statserve.numerics.linear.decompositions import Decomposed
from statserve.runtime.control import checkpoint

MANY_COLUMNS = 1000  # beyond this, one decomposition costs more than a few iterative solutions on codes
FEW_PENALTIES = 10
TOLERANCE = 1e-12  # on the normal equations, relative to ‖zⱼ‖‖y‖
MOST_ITERATIONS = 300


class RidgeSolver:
    def __init__(self, Z: Decomposed) -> None:
        self._Z = Z

    def solve_path(self, penalties: Floats, exact_at: float | None = None) -> Fits:
        """β(λ) = V diag(d / (d² + λ)) Uᵀy, so one decomposition serves every λ."""
        Z = self._Z
        intercepts = np.tile(Z.y_centre, (len(penalties), 1))
        if avoids_svd(Z) and len(penalties) <= FEW_PENALTIES:
            B = _by_conjugate_gradients(Z, penalties)
            if B is not None:
                return Fits(intercepts, B[:, :, np.newaxis])
        svd = Z.svd
        gains = svd.d / (svd.d**2 + penalties[:, np.newaxis])
        return Fits(intercepts, svd.on_columns(gains[:, :, np.newaxis] * svd.Uty))


def avoids_svd(Z: Decomposed) -> bool:
    """Whether Z is so wide, and so much of it is codes, that its SVD is not made unless it must be."""
    return "svd" not in vars(Z) and Z.q > MANY_COLUMNS and 4 * len(Z.data.X.numbers.columns) < Z.q


def _by_conjugate_gradients(Z: Decomposed, penalties: Floats) -> Floats | None:
    """Solve (ZᵀWZ + λ)β = ZᵀWy by passes over the rows, with its diagonal as preconditioner; None if too slow."""
    data = Z.data
    factored = Z.factored()
    numbers = factored.matrix.numbers
    weights = None if data.weights is None else data.weights[data.rows]
    no_values = np.empty((data.n, 0))

    def correlations(values: Floats) -> Floats:
        """ZᵀW·values."""
        weighted = values if weights is None else weights * values
        sums = np.zeros((Z.q, 1))
        factored.matrix.categories.add_sums(weighted, no_values, sums)
        sums[numbers.columns, 0] = weighted @ numbers.values
        return np.asarray(sums[:, 0] * factored.factors - factored.means * weighted.sum())

    norms = Z.norms[: Z.q]
    tolerance = TOLERANCE * norms * Z.norms[-1]
    Zty = correlations(data.Y[data.rows, 0] - Z.y_centre[0])
    B = np.zeros((len(penalties), Z.q))
    for beta, penalty in zip(B, penalties, strict=True):
        residual = Zty.copy()
        diagonal = norms**2 + penalty
        direction = residual / diagonal
        for _ in range(MOST_ITERATIONS):
            checkpoint()
            if (np.abs(residual) <= tolerance).all():
                break
            curved = correlations(factored @ direction) + penalty * direction
            squares = residual @ (residual / diagonal)
            length = squares / (direction @ curved)
            beta += length * direction
            residual -= length * curved
            scaled = residual / diagonal
            direction = scaled + (residual @ scaled) / squares * direction
        else:
            return None
    return B
