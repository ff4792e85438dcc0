"""The products Zᵀr of every column with some residuals, found roughly, with a bound on their error."""

from typing import NamedTuple

import numpy as np

from statserve.numerics.arrays import CodeMatrix, Codes, Floats, Mask, Matrix, OutMask, Vector, tight
from statserve.numerics.linear.data import Standardized
from statserve.numerics.quantized import PANEL, RADIUS, empty_panels, groups_of, multiply, pack, rounding_error
from statserve.runtime.threads import blocks

BLOCK_VALUES = 2**17


class Correlations(NamedTuple):
    """Of some fits' residuals. Each is a product times a unit of its residuals and a unit of its column."""

    products: Codes  # (fits · outputs) × q, or larger
    residual_units: Floats  # fits × outputs
    column_units: Floats
    error: float  # of a product, at most

    def at(self, fit: int) -> Floats:
        """Outputs × q."""
        fits, outputs = self.residual_units.shape
        first = fit % fits * outputs
        products = self.products[first : first + outputs, : len(self.column_units)]
        return np.asarray(products * self.column_units * self.residual_units[fit, :, np.newaxis])

    def beyond(self, thresholds: Floats, is_watched: Mask) -> tuple[int, Mask]:
        """The first fit in which a watched column may be beyond that fit's threshold, and the columns that may in any.

        If there is no such fit, the number of fits.
        """
        may_exceed = np.zeros_like(is_watched)
        return _mark_beyond(*self, thresholds, is_watched, may_exceed), may_exceed


class RoughCorrelations:
    """It keeps the columns of √W·Z, each at the length RADIUS, in a quarter of the memory of Z."""

    def __init__(self, Z: Standardized) -> None:
        n = Z.data.n
        self._root_weights = Z.root_weights
        self._column_units = Z.norms[: Z.q] / RADIUS
        self._panels = empty_panels(Z.q, n)
        for block in blocks(n, BLOCK_VALUES // Z.q):
            pack(Z.rows(block), 1 / self._column_units, block.start, self._panels)
        rounding = rounding_error(n)
        self._error = rounding * (2 * RADIUS + rounding)

    def of(self, residuals: Floats) -> Correlations:
        """For residuals of fits × outputs × n."""
        vectors = residuals / self._root_weights
        units = np.sqrt(np.einsum("ijk,ijk->ij", vectors, vectors)) / RADIUS
        vectors /= np.where(units > 0, units, 1)[:, :, np.newaxis]
        groups = groups_of(vectors.reshape(units.size, -1))
        products = np.empty((len(groups), PANEL * len(self._panels)), dtype=np.int32)
        multiply(groups, self._panels, products)
        return Correlations(products, units, self._column_units, self._error)


@tight
def _mark_beyond(
    products: CodeMatrix,
    residual_units: Matrix,
    column_units: Vector,
    error: float,
    thresholds: Vector,
    is_watched: OutMask,
    may_exceed: OutMask,
) -> int:
    fits, outputs = residual_units.shape
    first = fits
    for row in range(fits * outputs):
        fit, output = divmod(row, outputs)
        limit = thresholds[fit] / residual_units[fit, output]
        any_exceeds = False
        for j in range(len(column_units)):
            exceeds = is_watched[j] & ((abs(float(products[row, j])) + error) * column_units[j] > limit)
            may_exceed[j] |= exceeds
            any_exceeds |= exceeds
        if any_exceeds:
            first = min(first, fit)
    return int(first)
