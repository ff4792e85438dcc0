"""A feature's distinct values, and its rows gathered into bins at whatever resolution a term asks for."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statserve.numerics.additive.bases import Basis, curve_basis, level_basis
from statserve.numerics.additive.tables import Axis
from statserve.numerics.arrays import Floats, Ints

Cells = NDArray[np.uint16]

MOST_LEVELS = np.iinfo(np.uint16).max - 1  # rarer ones than these have no effect of their own
MOST_LEVELS_IN_BASIS = 24
MOST_LEVELS_IN_PAIRS = 1000
FEWEST_CODES = 12  # a curve can follow a number with fewer values anywhere
ROWS_A_CODE = 2.5

BINS_A_CUBE_ROOT = 8  # of the number of rows
FEWEST_BINS = 32
MOST_BINS = 256
FEWEST_DIRECTIONS = 12
MOST_DIRECTIONS = 96
DIRECTIONS_A_BIN = 0.75

# Bins follow mostly the rows, but also the distinct values and the range, so that a long tail gets some.
BY_ROWS = 0.6
BY_VALUES = 0.3
BY_RANGE = 0.1
CAPPING_PASSES = 3
EDGE_MARGIN = 1e-6  # keeps rounding from deciding the bin of a value that falls on an edge

# Curves are smooth along an axis between a number's value (0) and its rank (1).
RANK_IN_CURVES = 0.5
RANK_IN_INTERACTIONS = 0.75


@dataclass(frozen=True, eq=False)
class Bins:
    """One bin for each place of the `axis`."""

    axis: Axis
    of_row: Cells
    shares: Floats  # of the rows' weight


class Binning(NamedTuple):
    bins: Bins
    basis: Basis


class Feature(ABC):
    """One column of the training rows. `index` is its place among the columns of the rows to be predicted.

    Where values are equally common, their rows' total of `tie_breaks` orders them, so that names never matter.
    """

    def __init__(self, index: int, column: Floats, weights: Floats, tie_breaks: Floats) -> None:
        self.index = index
        distinct, value_of_row = np.unique(column, return_inverse=True)  # gaps come last, as one value
        self.values = distinct[~np.isnan(distinct)].astype(float)
        self._value_of_row = value_of_row.astype(np.min_scalar_type(len(distinct)))
        self._totals = np.bincount(value_of_row, weights, minlength=len(self.values) + 1).astype(float)
        self._tie_breaks = tie_breaks
        self._coarse: dict[int, Binning] = {}

    @property
    def varies(self) -> bool:
        return bool(np.count_nonzero(self._totals) > 1)

    @property
    @abstractmethod
    def has_many_levels(self) -> bool:
        """Whether its values may each differ from the rest in more ways than a basis can follow."""

    @abstractmethod
    def coarse(self, resolution: int) -> Binning:
        """For one side of an interaction."""

    @cached_property
    def common_levels(self) -> Bins:
        return self.levels(MOST_LEVELS_IN_PAIRS)

    def levels(self, most: int) -> Bins:
        """A bin for each of the commonest values."""
        kept = np.sort(self._commonest[:most])
        bin_of_value = np.full(len(self.values), len(kept))
        bin_of_value[kept] = np.arange(len(kept))
        return self._bins(Axis(self.index, self.values[kept], categorical=True), bin_of_value)

    @cached_property
    def _commonest(self) -> Ints:
        tie_breaks = np.bincount(self._value_of_row, self._tie_breaks)[: len(self.values)]
        return np.lexsort([tie_breaks.astype(np.float32), -self._totals[:-1].astype(np.float32)])

    def _bins(self, axis: Axis, bin_of_value: Ints) -> Bins:
        with_gaps = np.append(bin_of_value, len(axis.knots))
        shares = np.bincount(with_gaps, self._totals) / self._totals.sum()
        return Bins(axis, with_gaps.astype(np.uint16).take(self._value_of_row), shares)


class Number(Feature):
    @property
    def has_many_levels(self) -> bool:
        """A number that repeats may be a code, such as a shop's, or mark a batch."""
        return FEWEST_CODES < len(self.values) <= min(self._totals.sum() / ROWS_A_CODE, MOST_LEVELS_IN_PAIRS)

    @cached_property
    def fine(self) -> Binning:
        """For its own curve."""
        resolution = np.clip(BINS_A_CUBE_ROOT * np.cbrt(self._totals.sum()), FEWEST_BINS, MOST_BINS)
        bin_of_value = self._cut(round(resolution))
        if len(bin_of_value) > 1:
            # The extremes get bins to themselves, so that the knots span the whole range.
            starts_a_bin = np.diff(bin_of_value, prepend=0) > 0
            starts_a_bin[[1, -1]] = True
            bin_of_value = np.cumsum(starts_a_bin)
        return self._binning(bin_of_value, RANK_IN_CURVES)

    def coarse(self, resolution: int) -> Binning:
        resolution = min(resolution, len(self.values))
        if resolution not in self._coarse:
            self._coarse[resolution] = self._binning(self._cut(resolution), RANK_IN_INTERACTIONS)
        return self._coarse[resolution]

    def interpolated(self, axis: Axis, table: Floats) -> Floats:
        """A table's value in each row, as a prediction finds it."""
        return np.append(np.interp(self.values, axis.knots, table[:-1]), table[-1]).take(self._value_of_row)

    def _cut(self, resolution: int) -> Ints:
        """The bin of each distinct value."""
        if len(self.values) <= resolution:
            return np.arange(len(self.values))
        totals = self._totals[:-1]
        widths = np.gradient(self.values)
        mass = totals * (BY_ROWS / totals.sum()) + widths * (BY_RANGE / widths.sum()) + BY_VALUES / len(totals)
        for _ in range(CAPPING_PASSES):
            np.minimum(mass, mass.sum() / resolution, out=mass)  # a common value can use only one bin
        cuts = (_midpoints(mass) * resolution + EDGE_MARGIN).astype(np.int64)
        return np.cumsum(np.diff(cuts, prepend=cuts[0]) > 0)

    def _binning(self, bin_of_value: Ints, rank_share: float) -> Binning:
        totals = self._totals[:-1]
        starts = bin_of_value.searchsorted(np.arange(bin_of_value.max(initial=-1) + 1))
        in_bin = np.add.reduceat(totals, starts)
        lowest = self.values[starts]
        knots = lowest + np.add.reduceat(totals * (self.values - lowest[bin_of_value]), starts) / in_bin
        bins = self._bins(Axis(self.index, knots, categorical=False), bin_of_value)
        positions = rank_share * _from_0_to_1(_midpoints(in_bin)) + (1 - rank_share) * _from_0_to_1(knots)
        most = min(max(round(DIRECTIONS_A_BIN * len(knots)), FEWEST_DIRECTIONS), MOST_DIRECTIONS)
        return Binning(bins, curve_basis(positions, bins.shares, most))


class Category(Feature):
    @property
    def has_many_levels(self) -> bool:
        return len(self.values) > MOST_LEVELS_IN_BASIS

    def coarse(self, resolution: int) -> Binning:
        return self.binning

    @cached_property
    def binning(self) -> Binning:
        """Of its commonest levels."""
        bins = self.levels(MOST_LEVELS_IN_BASIS)
        commonest = self.values[self._commonest[:MOST_LEVELS_IN_BASIS]]
        order = np.append(np.searchsorted(bins.axis.knots, commonest), len(commonest))
        basis = level_basis(bins.shares[order])
        return Binning(bins, Basis(basis.directions[:, np.argsort(order)], basis.spectrum))


def _midpoints(masses: Floats) -> Floats:
    """Where the middle of each falls, when they are laid end to end from 0 to 1."""
    return np.asarray((np.cumsum(masses) - masses / 2) / masses.sum())


def _from_0_to_1(ascending: Floats) -> Floats:
    if len(ascending) < 2:
        return np.zeros(len(ascending))
    return np.asarray((ascending - ascending[0]) / (ascending[-1] - ascending[0]))
