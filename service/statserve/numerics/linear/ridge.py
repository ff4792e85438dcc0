"""Ridge regression for every penalty from one decomposition."""

from dataclasses import dataclass

import numpy as np

from statserve.numerics.arrays import Floats
from statserve.numerics.linear.data import GRAM_CONDITION, Standardized
from statserve.numerics.linear.least_squares import COMPUTED_ROUNDING, factor, rounding


@dataclass(frozen=True)
class SVD:
    """Z = U diag(d) Vᵀ, with the singular values d > 0 descending, and UᵀY."""

    d: Floats
    V: Floats
    Uty: Floats

    def path(self, penalties: Floats) -> Floats:
        """Coefficients (grid × q × outputs) that minimise ‖Y − ZB‖² + λ‖B‖²: V diag(d / (d² + λ)) UᵀY."""
        gains = self.d / (self.d**2 + penalties[:, np.newaxis])
        return np.stack([gains * column @ self.V.T for column in self.Uty.T], axis=2)

    def shrinkage(self, penalty: float) -> Floats:
        """d² / (d² + λ); their sum is the degrees of freedom."""
        return self.d**2 / (self.d**2 + penalty)


def spectrum(scaled: Standardized) -> SVD:
    """By the eigenvectors of ZᵀZ or ZZᵀ, whichever is smaller; by the SVD where those would lose digits."""
    q, tall = scaled.q, scaled.data.tall
    if not q:
        return SVD(np.empty(0), np.empty((0, 0)), np.empty((0, scaled.data.Y.shape[1])))
    if tall:
        d2, V = np.linalg.eigh(scaled.gram[:q, :q])
        # Indicators of every level always have a null direction, so it pays to confirm one cheaply.
        strong = d2 > d2[-1] / GRAM_CONDITION
        if _null(scaled, V[:, ~strong]):
            d, V = np.sqrt(d2[strong][::-1]), V[:, strong][:, ::-1]
            return SVD(d, V, V.T @ scaled.gram[:q, q:] / d[:, np.newaxis])
    Z, Y = scaled.root
    if not tall:
        d2, U = np.linalg.eigh(Z @ Z.T)
        d2, U = d2[int(scaled.intercept) :][::-1], U[:, int(scaled.intercept) :][:, ::-1]
        if d2[-1] > d2[0] / GRAM_CONDITION:
            return SVD(np.sqrt(d2), Z.T @ U / np.sqrt(d2), U.T @ Y)
    # With the longest columns first, the small singular values of unscaled columns keep their digits.
    order = np.argsort(-scaled.norms[:q], kind="stable")
    U, d, Vt = np.linalg.svd(Z[:, order], full_matrices=False)
    rank = min(len(factor(scaled).kept), np.count_nonzero(d))
    return SVD(d[:rank], Vt[:rank, np.argsort(order)].T, U[:, :rank].T @ Y)


def _null(scaled: Standardized, directions: Floats) -> bool:
    """Whether the rows themselves show Z·direction to be rounding error, for every direction."""
    if not directions.size:
        return True
    norms = scaled.norms[: scaled.q]
    if norms.max() > 1e3 * norms.min():
        return False
    data = scaled.data
    intercepts, coefficients = scaled.in_units(directions[np.newaxis], np.zeros(directions.shape[1]))
    lengths = np.linalg.norm((data.X @ coefficients[0])[data.rows] + intercepts, axis=0)
    return bool((lengths <= rounding(scaled) @ np.abs(directions) + COMPUTED_ROUNDING * norms.max()).all())
