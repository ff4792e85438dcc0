"""Finding interactions: the marginal likelihood that each would gain against the residuals, on a few directions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from statserve.numerics.additive.bases import ROUGH
from statserve.numerics.additive.features import Bins, Feature, Number
from statserve.numerics.additive.likelihood import Likelihood
from statserve.numerics.additive.terms import RESOLUTIONS, Product, Smooth, by_level, of_one_feature, product
from statserve.numerics.arrays import Floats, Ints
from statserve.runtime.control import checkpoint
from statserve.runtime.threads import blocks

Singles = NDArray[np.float32]

LEADING = 4  # directions of each feature, and of each pair that a third may join
MOST_WITH_LEVELS = 8
MOST_ROWS = 2**16
ROWS_AT_A_TIME = 2048
LEAST_GAIN_A_ROW = 5e-5  # a hundredth of a per cent of the squared error
SIGNALS = 4.0 ** np.arange(9)  # the variances tried, in units of the noise in the mean of all rows
CANDIDATES_FOR_FREE = 100  # among more than these, the best would gain something by chance alone
MARGIN = 1.0  # by which a candidate must beat chance, if none of its features matters alone


class Candidate(NamedTuple):
    """A product of the `features`; or, with `levels`, a function of one or none of them for each of its levels."""

    features: frozenset[Feature]
    levels: Feature | None

    def smooth(self, in_order: list[Feature]) -> Smooth:
        features = [feature for feature in in_order if feature in self.features]
        return product(features) if self.levels is None else by_level(self.levels.common_levels, *features)


class Screen:
    """Candidates are a grid. Its rows are the features, the `pairs`, and the features that have many levels.

    Its columns are the features again, and last a constant.
    """

    def __init__(self, features: list[Feature], pairs: list[Product], n: int) -> None:
        self._rows = np.arange(n)
        if n > MOST_ROWS:
            self._rows = np.sort(np.random.default_rng(0).choice(n, MOST_ROWS, replace=False))
        self._features = features
        self._products = [of_one_feature(*feature.coarse(RESOLUTIONS[2])) for feature in features] + pairs
        self._factors = [_leading_factors(each) for each in self._products]
        self._with_levels = [feature for feature in features if feature.has_many_levels][:MOST_WITH_LEVELS]
        self._levels = [feature.common_levels for feature in self._with_levels]
        sizes = [LEADING] * len(self._products) + [bins.axis.size for bins in self._levels]
        self._row_starts = np.cumsum([0, *sizes])
        self._width = LEADING * len(features)

    def best(self, likelihood: Likelihood, df: float, influential: set[int]) -> Iterator[tuple[Candidate, float]]:
        """Those that gain more than chance would, best first, each with the variance at which it gains most."""
        n = likelihood.weights[self._rows].sum()
        unit = likelihood.unit_variance * likelihood.dispersion / n
        gains = sum(self._gains(likelihood, output, unit, df) for output in range(likelihood.outputs))
        gains = np.asarray(gains) * likelihood.free_share
        most = gains.max(axis=0)
        passes = most > np.maximum(self._thresholds(influential), LEAST_GAIN_A_ROW * n)
        for row, column in np.argwhere(passes)[np.argsort(-most[passes], kind="stable")]:
            if candidate := self._candidate(row, column):
                yield candidate, unit * SIGNALS[gains[:, row, column].argmax()]

    def _thresholds(self, influential: set[int]) -> Floats:
        """The gain that each candidate needs. Interactions are common among features that matter by themselves."""
        of_rows = [each.features for each in self._products] + [(each.index,) for each in self._with_levels]
        in_rows = [not influential.isdisjoint(features) for features in of_rows]
        in_columns = [feature.index in influential for feature in self._features] + [False]
        by_chance = np.log(len(in_rows) * len(in_columns) / 2)  # about the most that any would gain from noise
        lenient = by_chance - np.log(CANDIDATES_FOR_FREE)
        return np.asarray(np.where(np.logical_or.outer(in_rows, in_columns), lenient, by_chance + MARGIN))

    def _candidate(self, row: int, column: int) -> Candidate | None:
        partner = frozenset(self._features[column : column + 1])
        if row < len(self._products):
            members = frozenset(each for each in self._features if each.index in self._products[row].features)
            return Candidate(members | partner, None) if partner - members else None
        levels = self._with_levels[row - len(self._products)]
        is_new = levels not in partner if partner else isinstance(levels, Number)
        return Candidate(partner, levels) if is_new else None

    def _gains(self, likelihood: Likelihood, output: int, unit: float, df: float) -> Floats:
        """Signals × rows × columns."""
        slopes, curvatures, squares = self._totals(likelihood, output, unit)
        # Where the rows scatter more than the model expects, as about an outlier, a slope is that much less evidence.
        scatter = np.maximum(squares * likelihood.optimism(df), curvatures)
        evidence = slopes**2 * (curvatures / np.maximum(scatter, np.finfo(np.float32).tiny))
        columns = np.arange(self._width + 1) // LEADING
        in_column = (columns[:, np.newaxis] == np.unique(columns)).astype(np.float32)
        gains = []
        for scale in SIGNALS.tolist():
            inflation = 1 + scale * curvatures
            twice = evidence * scale / inflation - np.log(inflation)
            gains.append(np.add.reduceat(twice @ in_column, self._row_starts[:-1]) / 2)
        return np.array(gains)

    def _totals(self, likelihood: Likelihood, output: int, unit: float) -> Singles:
        """Σ gradient·z, Σ curvature·z² and Σ gradient²·z², for each product z of a row's direction and a column's.

        They are for effects measured in the root of `unit`, which keeps them well within single precision.
        """
        curvatures, residuals = likelihood.working(output)
        gradients = curvatures * residuals * np.sqrt(unit)
        by_row = np.array([gradients, curvatures * unit, gradients**2 / likelihood.weights], dtype=np.float32)
        totals = np.zeros((len(by_row), self._row_starts[-1], self._width + 1), dtype=np.float32)
        level_starts = self._row_starts[len(self._products) :]
        for block in blocks(len(self._rows), ROWS_AT_A_TIME):
            checkpoint()
            rows = self._rows[block]
            left = np.concatenate([_on_rows(*each, rows) for each in zip(self._products, self._factors, strict=True)])
            right = np.ones((left.shape[1], self._width + 1), dtype=np.float32)
            right[:, :-1] = left[: self._width].T
            indicators = _indicators(self._levels, level_starts - level_starts[0], rows)
            for moment, total in enumerate(totals):
                if moment == 1:
                    left *= left
                    right *= right
                weighted = right * by_row[moment, rows, np.newaxis]
                total[: len(left)] += left @ weighted
                total[len(left) :] += indicators @ weighted
        totals[:, level_starts[1:] - 1] = 0  # the place for all other levels has no effect
        return totals


def _leading_factors(smooth: Product) -> list[Singles]:
    """The factors of its first directions, scaled to their prior sd, and padded with zeros if it has too few."""
    count = min(len(smooth.spectrum), LEADING)
    factors = [np.zeros((LEADING, factor.shape[1]), dtype=np.float32) for factor in smooth.factors]
    for padded, factor in zip(factors, smooth.factors, strict=True):
        padded[:count] = factor[:count]
    factors[0][:count] *= np.sqrt(smooth.spectrum[:count, [ROUGH]])
    return factors


def _on_rows(smooth: Product, factors: list[Singles], rows: Ints) -> Singles:
    values = factors[0].take(smooth.bins[0].of_row[rows], axis=1)
    for factor, bins in zip(factors[1:], smooth.bins[1:], strict=True):
        values *= factor.take(bins.of_row[rows], axis=1)
    return values


def _indicators(levels: list[Bins], starts: Ints, rows: Ints) -> sparse.csc_array:
    """Of all the levels of several features: levels × rows."""
    n = len(rows)
    places = np.array([bins.of_row[rows] for bins in levels], dtype=np.int64).reshape(-1, n).T + starts[:-1]
    ones = np.ones(places.size, dtype=np.float32)
    return sparse.csc_array((ones, places.ravel(), np.arange(n + 1) * len(levels)), shape=(starts[-1], n))
