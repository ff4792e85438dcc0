"""A term while it is being fitted: the cell that each row falls in, and the term's directions over those cells."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from statserve.numerics.additive.bases import ROUGH, Basis
from statserve.numerics.additive.features import Bins, Cells, Feature
from statserve.numerics.arrays import Floats, Ints

RESOLUTIONS = {2: 32, 3: 8}  # bins along each side of a pair, and of a triple
DIRECTIONS = {2: 80, 3: 48}
FEW_VALUES = 4  # a feature with no more leaves room for twice the resolution in its partners
RESOLUTION_BY_LEVEL = 16
CONSTANT = Basis(np.ones((1, 1)), np.array([[1.0, 0.0]]))


class Layout(NamedTuple):
    """Direction k has the values `directions[k]` from cell `first_cells[k]` on, and is 0 elsewhere."""

    cell_of_row: Cells
    directions: Floats
    first_cells: Ints


@dataclass(frozen=True)
class Smooth(ABC):
    bins: tuple[Bins, ...]
    spectrum: Floats

    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def table(self, coefficients: Floats, power: int = 1) -> Floats:
        """Σ coefficient·direction^power at every place, from coefficients of outputs × directions."""

    @property
    def features(self) -> tuple[int, ...]:
        return tuple(bins.axis.feature for bins in self.bins)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(bins.axis.size for bins in self.bins)

    def _place_of_row(self) -> Ints:
        return np.asarray(np.ravel_multi_index([bins.of_row for bins in self.bins], self.shape))


@dataclass(frozen=True)
class Product(Smooth):
    """Direction k is the product of row k of each feature's factor (directions × bins)."""

    factors: tuple[Floats, ...]

    def layout(self) -> Layout:
        place_of_row = self._place_of_row()
        is_occupied = np.bincount(place_of_row) > 0
        cell_of_place = (np.cumsum(is_occupied) - 1).astype(np.uint16)
        places = np.unravel_index(np.flatnonzero(is_occupied), self.shape)
        sides = [factor[:, side] for factor, side in zip(self.factors, places, strict=True)]
        return Layout(cell_of_place[place_of_row], reduce(np.multiply, sides), np.zeros(len(self.spectrum), np.int64))

    def table(self, coefficients: Floats, power: int = 1) -> Floats:
        trailing = coefficients.T
        for factor in self.factors[:0:-1]:
            trailing = (factor[:, :, np.newaxis] ** power * trailing[:, np.newaxis]).reshape(len(factor), -1)
        return np.asarray(self.factors[0].T ** power @ trailing).reshape(*self.shape, -1)


@dataclass(frozen=True)
class ByLevel(Smooth):
    """Each of the first feature's many levels has its own copy of the `directions` of a second, or of a constant."""

    directions: Floats

    def layout(self) -> Layout:
        levels = self.shape[0] - 1
        count, width = self.directions.shape
        first_cells = np.repeat(np.arange(levels) * width, count)
        return Layout(self._place_of_row().astype(np.uint16), np.tile(self.directions, (levels, 1)), first_cells)

    def table(self, coefficients: Floats, power: int = 1) -> Floats:
        outputs = len(coefficients)
        table = np.zeros((self.shape[0], self.directions.shape[1], outputs))
        table[:-1] = self.directions.T**power @ coefficients.T.reshape(-1, len(self.directions), outputs)
        return table.reshape(*self.shape, outputs)


def of_one_feature(bins: Bins, basis: Basis) -> Product:
    return Product((bins,), basis.spectrum, (basis.directions,))


def product(features: list[Feature]) -> Product:
    """The products of the features' directions that carry most of the product of their priors."""
    resolution = RESOLUTIONS[len(features)]
    if any(len(feature.values) <= FEW_VALUES for feature in features):
        resolution *= 2
    bins, bases = zip(*(feature.coarse(resolution) for feature in features), strict=True)
    spectrum = reduce(_products, [basis.spectrum for basis in bases])
    kept = np.argsort(-spectrum[:, ROUGH].astype(np.float32), kind="stable")[: DIRECTIONS[len(features)]]
    rows = np.unravel_index(kept, [len(basis.spectrum) for basis in bases])
    return Product(bins, spectrum[kept], tuple(basis.directions[row] for basis, row in zip(bases, rows, strict=True)))


def by_level(levels: Bins, partner: Feature | None = None) -> ByLevel:
    count = len(levels.axis.knots)
    if partner is None:
        return ByLevel((levels,), np.tile(CONSTANT.spectrum, (count, 1)), CONSTANT.directions)
    bins, basis = partner.coarse(RESOLUTION_BY_LEVEL)
    return ByLevel((levels, bins), np.tile(basis.spectrum, (count, 1)), basis.directions)


def _products(left: Floats, right: Floats) -> Floats:
    return (left[:, np.newaxis] * right).reshape(-1, 2)
