"""Learning how residuals' centre and size vary from row to row.

The centre is a sum of a few curves, each in one column, and the spread a product of them. Curves are added one at a
time, by the column whose bins differ most clearly in what is left, and are shrunk as far as chance explains.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from statserve.numerics.arrays import (
    Floats,
    IndexMatrix,
    Ints,
    Matrix,
    OutIndexMatrix,
    OutMatrix,
    OutVector,
    Vector,
    tight,
)

MOST_CURVES = 8
MOST_BINS = 32
FEWEST_BINS = 3
ROWS_PER_BIN = 40
FEWEST_ROWS = 60
FALSE_ALARMS = 0.02  # the chance of a curve where there is none: once for column 0, and once for all the others
LARGEST_SIZE = 10.0  # in mean sizes; beyond it one wild residual would speak for its whole bin
SMALLEST_FACTOR = 0.05
_HALVINGS = (16, 8, 4, 2, 1)  # the steps of a binary search among MOST_BINS


@dataclass(frozen=True)
class ColumnCurve:
    """`heights` at the `knots`, joined by lines and flat beyond. A category's knots are its codes."""

    column: int
    knots: Floats
    heights: Floats
    at_gap: float

    def at(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), self.at_gap, np.interp(x, self.knots, self.heights))


class Fitted(NamedTuple):
    curves: list[ColumnCurve]
    of_row: Floats  # their sum or product in each row without its unit, so that the residuals stay held out
    p_value: float = 1.0  # of the clearest curve, allowing for the number of columns


class LocationScale(NamedTuple):
    centre: Fitted
    spread: Fitted
    p_value: float  # of the residuals' sizes varying at all


def learn_location_scale(columns: Floats, is_category: Sequence[bool], residuals: Floats, units: Ints) -> LocationScale:
    """Each row of `columns` is one. Column 0 is the likeliest to matter. Rows of a unit may have like residuals."""
    n = len(residuals)
    if n < FEWEST_ROWS or not residuals.any():
        return LocationScale(Fitted([], np.zeros(n)), Fitted([], np.ones(n)), 1.0)
    binned = _BinnedColumns(columns, is_category, units)
    rough_spread = _spread(binned, residuals)
    centre = _centre(binned, residuals, rough_spread.of_row)
    spread = _spread(binned, residuals - centre.of_row) if centre.curves else rough_spread
    return LocationScale(centre, spread, rough_spread.p_value)


class _Evidence(NamedTuple):
    column: int
    p_value: float
    prior_share: float  # of all the rows' weight, that pulls each bin towards no effect


class _BinnedColumns:
    def __init__(self, columns: Floats, is_category: Sequence[bool], units: Ints) -> None:
        n_bins = int(np.clip(len(units) // ROWS_PER_BIN, FEWEST_BINS, MOST_BINS))
        self._columns = columns
        self._is_category = is_category
        self._units = units
        self._bins = np.empty(columns.shape, dtype=np.int64)
        _cut(columns, np.sort(columns, axis=1), n_bins, np.empty(MOST_BINS), self._bins)
        categories = np.flatnonzero(is_category)
        self._bins[categories] = columns[categories] + 1  # so bin 0 holds the new levels
        self._n_bins = int(self._bins.max()) + 1
        self._counts = self._sums(np.ones(len(units)))
        self._df = np.maximum(np.count_nonzero(self._counts, axis=1) - 1, 1)
        self._looks = np.append(1, np.full(len(columns) - 1, len(columns) - 1))

    def clearest(self, values: Floats, weights: Floats | None = None, taken: Sequence[int] = ()) -> _Evidence | None:
        """The column whose bins' weighted means of the values differ most clearly, by a χ² test, if any do."""
        deviations = values - np.average(values, weights=weights)
        weighted = deviations if weights is None else deviations * weights
        totals = self._counts if weights is None else self._sums(weights)
        between = (self._sums(weighted) ** 2 / np.where(totals > 0, totals, 1)).sum(axis=1)
        standardized = deviations if weights is None else deviations * np.sqrt(weights)
        of_units = np.bincount(self._units, standardized)
        variance = max(float(standardized @ standardized), float(of_units @ of_units)) / len(values)
        statistics = between / (variance or 1)
        statistics[list(taken)] = 0
        p_values = self._looks * special.chdtrc(self._df, statistics)
        j = int(np.lexsort((self._df - statistics, p_values))[0])
        if not p_values[j] <= FALSE_ALARMS:
            return None
        return _Evidence(j, float(p_values[j]), 1 / max(statistics[j] - self._df[j], 1))

    def curve(self, evidence: _Evidence, values: Floats, weights: Floats, usual: float) -> tuple[ColumnCurve, Floats]:
        """Through the bins' means, shrunk towards the `usual`; and each row's height without its unit."""
        j = evidence.column
        x = self._columns[j]
        bins = self._bins[j]
        prior = evidence.prior_share * weights.sum()
        totals = np.bincount(bins, weights) + prior
        sums = np.bincount(bins, weights * values) + prior * usual
        means = sums / totals
        if self._is_category[j]:
            curve = ColumnCurve(j, np.arange(-1.0, len(means)), np.append(means, usual), usual)
        else:
            used = np.flatnonzero(self._counts[j][1:]) + 1
            knots = np.bincount(bins, np.nan_to_num(x))[used] / self._counts[j][used]
            curve = ColumnCurve(j, knots, means[used], float(means[0]))
        cells = np.unique(self._units * len(means) + bins, return_inverse=True)[1]
        other_sums = sums[bins] - np.bincount(cells, weights * values)[cells]
        other_totals = np.maximum(totals[bins] - np.bincount(cells, weights)[cells], prior)
        return curve, curve.at(x) + other_sums / other_totals - means[bins]

    def _sums(self, values: Floats) -> Floats:
        """Columns × bins."""
        sums = np.zeros((len(self._bins), self._n_bins))
        _add_by_bin(self._bins, values, sums)
        return sums


def _spread(binned: _BinnedColumns, residuals: Floats) -> Fitted:
    curves: list[ColumnCurve] = []
    spread = np.ones(len(residuals))
    p_value = 1.0
    while len(curves) < MOST_CURVES and residuals.any():
        sizes = np.abs(residuals) / spread
        sizes = np.minimum(sizes / sizes.mean(), LARGEST_SIZE)
        evidence = binned.clearest(np.sqrt(sizes))  # the roots are nearly normal, as the test assumes
        if evidence is None:
            break
        curve, of_row = binned.curve(evidence, sizes / sizes.mean(), np.ones(len(sizes)), usual=1.0)
        heights = np.maximum(curve.heights, SMALLEST_FACTOR)
        curves.append(ColumnCurve(curve.column, curve.knots, heights, max(curve.at_gap, SMALLEST_FACTOR)))
        spread *= np.maximum(of_row, SMALLEST_FACTOR)
        p_value = min(p_value, evidence.p_value)
    return Fitted(curves, spread, p_value)


def _centre(binned: _BinnedColumns, residuals: Floats, spread: Floats) -> Fitted:
    curves: list[ColumnCurve] = []
    centre = np.zeros(len(residuals))
    weights = spread**-2
    limit = LARGEST_SIZE * np.abs(residuals / spread).mean() * spread
    while len(curves) < MOST_CURVES:
        left = (residuals - centre).clip(-limit, limit)
        evidence = binned.clearest(left, weights, taken=[curve.column for curve in curves])
        if evidence is None:
            break
        curve, of_row = binned.curve(evidence, left, weights, usual=float(np.average(left, weights=weights)))
        curves.append(curve)
        centre += of_row
    return Fitted(curves, centre)


@tight
def _cut(columns: Matrix, ordered: Matrix, n_bins: int, edges: OutVector, bins: OutIndexMatrix) -> None:
    """Bin 0 holds the gaps, which are last in `ordered`. Up to `n_bins` others have equal counts, or a value each.

    `edges` is working space for MOST_BINS numbers.
    """
    for j in range(len(columns)):
        n_known = ordered.shape[1]
        while n_known and np.isnan(ordered[j, n_known - 1]):
            n_known -= 1
        n_edges = 0
        for i in range(1, n_known):
            if ordered[j, i] > ordered[j, i - 1]:
                edges[n_edges] = ordered[j, i]
                n_edges += 1
            if n_edges == n_bins:
                n_edges -= 1
                for place in range(n_edges):
                    edges[place] = ordered[j, (place + 1) * n_known // n_bins]
                break
        edges[n_edges:] = np.inf
        for i, value in enumerate(columns[j]):
            below = 0
            for step in _HALVINGS:
                below += step * (value >= edges[np.uint32(below + step - 1)])
            bins[j, i] = below + (value == value)


@tight
def _add_by_bin(bins: IndexMatrix, values: Vector, sums: OutMatrix) -> None:
    for j in range(len(bins)):
        for i in range(len(values)):
            sums[j, np.uint32(bins[j, i])] += values[i]
