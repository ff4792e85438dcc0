"""Learning how the size of residuals varies from row to row.

The spread is a product of a few factors, each a curve in one column or a value for each level. They are added one at
a time, by the column whose bins differ most clearly in what is left, and shrunk towards 1 as far as chance explains.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from statserve.numerics.arrays import Floats, Ints, Mask

MOST_FACTORS = 8
MOST_BINS = 32
FEWEST_BINS = 3
ROWS_PER_BIN = 60
FALSE_ALARMS = 0.02  # the chance of a factor where there is none: once for column 0, and once for all the others
LARGEST_SIZE = 10.0  # in mean sizes; beyond it one wild residual would set its whole bin's spread
SMALLEST_FACTOR = 0.05


@dataclass(frozen=True)
class SpreadFactor:
    """Of one column: `factors` at the `knots`, joined by lines and flat beyond. A category's knots are its codes."""

    column: int
    knots: Floats
    factors: Floats
    at_gap: float

    def at(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), self.at_gap, np.interp(x, self.knots, self.factors))


class Spread(NamedTuple):
    factors: list[SpreadFactor]
    of_row: Floats  # each row's spread, as the other rows give it
    p_value: float  # of the clearest factor, allowing for the number of columns


def learn_spread(columns: Sequence[Floats], is_category: Sequence[bool], residuals: Floats, units: Ints) -> Spread:
    """Column 0 is the likeliest to matter. Rows of one of the `units` may have like residuals."""
    spread = np.ones(len(residuals))
    if len(residuals) < FEWEST_BINS * ROWS_PER_BIN // 3 or not residuals.any():
        return Spread([], spread, 1.0)
    n_bins = int(np.clip(len(residuals) // ROWS_PER_BIN, FEWEST_BINS, MOST_BINS))
    bins = [_bins(x, n_bins, is_category=category) for x, category in zip(columns, is_category, strict=True)]
    counts = [np.bincount(each) for each in bins]
    df = np.array([max(np.count_nonzero(each) - 1, 1) for each in counts])
    looks = np.append(1, np.full(len(bins) - 1, len(bins) - 1))
    factors: list[SpreadFactor] = []
    least_p_value = 1.0
    for _ in range(MOST_FACTORS):
        sizes = np.abs(residuals) / spread
        sizes = np.minimum(sizes / sizes.mean(), LARGEST_SIZE)
        roots = np.sqrt(sizes)  # nearly normal, as the test assumes
        roots -= roots.mean()
        variance = max(roots @ roots, (np.bincount(units, roots) ** 2).sum()) / len(roots)
        between = [(np.bincount(of_row, roots) ** 2 / n.clip(1)).sum() for of_row, n in zip(bins, counts, strict=True)]
        statistics = np.array(between) / (variance or 1)
        p_values = looks * special.chdtrc(df, statistics)
        j = int(np.lexsort((df - statistics, p_values))[0])
        if p_values[j] > FALSE_ALARMS:
            break
        least_p_value = min(least_p_value, float(p_values[j]))
        prior_rows = len(sizes) / max(statistics[j] - df[j], 1)
        factor, of_row = _factor(j, columns[j], bins[j], sizes / sizes.mean(), prior_rows, is_category=is_category[j])
        factors.append(factor)
        spread *= of_row
    return Spread(factors, spread, least_p_value)


def _bins(x: Floats, n_bins: int, *, is_category: bool) -> Ints:
    """Bin 0 holds the gaps, or a category's new levels. Others have about equal counts, or one value each."""
    if is_category:
        return x.astype(np.int64) + 1
    gaps: Mask = np.isnan(x)
    ordered = np.sort(x)[: len(x) - np.count_nonzero(gaps)]
    edges = ordered[1:][ordered[1:] > ordered[:-1]]
    if len(edges) >= n_bins:
        edges = ordered[np.arange(1, n_bins) * len(ordered) // n_bins]
    bins: Ints = (x >= edges[:, np.newaxis]).sum(axis=0, dtype=np.int8).astype(np.int64) + 1
    bins[gaps] = 0
    return bins


def _factor(
    j: int, x: Floats, bins: Ints, sizes: Floats, prior_rows: float, *, is_category: bool
) -> tuple[SpreadFactor, Floats]:
    """The factor, and its value in each row had that row been left out, so that the residuals stay held out."""
    counts = np.bincount(bins)
    sums = np.bincount(bins, sizes) + prior_rows
    means = np.maximum(sums / (counts + prior_rows), SMALLEST_FACTOR)
    if is_category:
        # A level beyond those seen here, like a new one, has the usual spread.
        factor = SpreadFactor(j, np.arange(-1.0, len(means)), np.append(means, 1), 1.0)
    else:
        used = np.flatnonzero(counts[1:]) + 1
        knots = np.bincount(bins, np.nan_to_num(x))[used] / counts[used]
        factor = SpreadFactor(j, knots, means[used], float(means[0]))
    without_row = np.maximum((sums[bins] - sizes) / (counts[bins] - 1 + prior_rows), SMALLEST_FACTOR)
    return factor, factor.at(x) * without_row / means[bins]
