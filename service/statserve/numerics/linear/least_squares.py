"""Least squares that is accurate whatever the columns' units and offsets."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.linear.data import Standardized
from statserve.numerics.linear.residuals import residual_products
from statserve.runtime.control import checkpoint

STORED_ROUNDING = 4e-15  # of a number written with 15 digits, relative to its size
COMPUTED_ROUNDING = 1e-13  # of the decomposition, relative to a centred column


@dataclass(frozen=True)
class QR:
    """Z[:, kept] = QR, where `kept` leaves out each column that is a combination of earlier ones."""

    kept: Ints
    R: Floats
    Qty: Floats


def factor(scaled: Standardized) -> QR:
    """Decompose Z, with rank detection where it is ill-conditioned."""
    if scaled.cholesky:
        return QR(np.arange(scaled.q), *scaled.cholesky)
    A, Y = scaled.root
    most = min(scaled.q, scaled.data.n - scaled.intercept)
    Q, R = np.zeros((most, len(A))), np.zeros((most, most))
    noise, norms = rounding(scaled), scaled.norms
    kept: list[int] = []
    for j in range(scaled.q):
        k = len(kept)
        if k == most:
            break
        checkpoint()
        along, rest = project(Q[:k], A[:, j])
        length = np.linalg.norm(rest)
        # What is left of a combination is its own rounding error plus that of its terms.
        if length > 1e-4 * norms[j] or length > noise[j] + np.abs(solve(R[:k, :k], along)) @ noise[kept]:
            Q[k], R[:k, k], R[k, k] = rest / length, along, length
            kept.append(j)
    k = len(kept)
    return QR(np.array(kept, dtype=np.int64), R[:k, :k], Q[:k] @ Y)


def rounding(scaled: Standardized) -> Floats:
    """The length of the rounding error in each column of Z."""
    offsets = np.sqrt(scaled.data.n) * np.abs(scaled.centre[scaled.live]) / scaled.scale
    noise: Floats = COMPUTED_ROUNDING * scaled.norms[: scaled.q] + STORED_ROUNDING * offsets
    return noise


def project(Q: Floats, column: Floats) -> tuple[Floats, Floats]:
    """A column's coordinates along the orthonormal rows of Q, and the rest of it. Twice is enough (Kahan)."""
    along = Q @ column
    rest = column - along @ Q
    again = Q @ rest
    return along + again, rest - again @ Q


def solve(R: Floats, B: Floats, transposed: bool = False) -> Floats:
    """R⁻¹B, or R⁻ᵀB, for upper-triangular R."""
    return lapack.dtrtrs(R, B, trans=int(transposed))[0] if B.size else B


def least_squares(scaled: Standardized, found: QR) -> Floats:
    """Coefficients on Z (q × outputs) that minimise ‖Y − ZB‖², with 0 for the columns set aside."""
    B = np.zeros((scaled.q, found.Qty.shape[1]))
    B[found.kept] = solve(found.R, found.Qty)
    return B


def refined(scaled: Standardized, found: QR, intercept: float, beta: Floats, output: int) -> tuple[float, Floats]:
    """Improve one output's solution, in the columns' own units, until only its own rounding is left.

    Each step solves RᵀR δ = Zᵀr, with the residuals r and their products taken in twice float64's precision.
    """
    data = scaled.data
    columns, scale = scaled.live[found.kept], scaled.scale[found.kept]
    centre = scaled.centre[columns]
    y = np.ascontiguousarray(data.Y[:, output])
    best, last = (intercept, beta), np.inf
    for _ in range(6):
        total, products = residual_products(data.X, y, data.rows, intercept, beta)
        half = solve(found.R, (products[columns] - centre * total) / scale, transposed=True)
        size = float(np.linalg.norm(half))
        if not size < last:
            return best
        best, last = (intercept, beta), size
        step = solve(found.R, half) / scale
        beta = beta.copy()
        beta[columns] += step
        if scaled.intercept:
            intercept += total / data.n - float(centre @ step)
        if (np.abs(step) <= 1e-9 * np.abs(beta[columns])).all():
            break
    return intercept, beta
