"""From a model's values to its design matrix: indicators, powers and imputation, learned on training rows."""

from dataclasses import dataclass
from math import comb
from typing import NamedTuple

import numpy as np

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Floats, lazy
from statserve.numerics.columns import expand, known_summary
from statserve.numerics.design import DesignMatrix
from statserve.preprocessing.schema import UNSEEN, Feature
from statserve.preprocessing.stored import Stored, require
from statserve.values import quoted


class Encoding(NamedTuple):
    """The columns that a method wants."""

    degree: int = 1
    all_levels: bool = False  # an indicator for every level, not a baseline, so that renaming levels changes nothing
    centred: bool = False  # powers of x − c span the same fits as powers of x, and are far better conditioned
    intercept: bool = True  # without one, a baseline level would be held at 0

    def width(self, features: list[Feature]) -> int:
        sizes = [len(feature.levels) for feature in features if feature.levels]
        indicators = sum(len(self.indicated(size, first=not i)) for i, size in enumerate(sizes))
        return indicators + sum(self.powers(feature) for feature in features if not feature.levels)

    def powers(self, feature: Feature) -> int:
        return 1 if feature.type == "boolean" else self.degree

    def indicated(self, n_levels: int, first: bool) -> range:
        """The levels that get a column, of the `first` category or a later one."""
        if not self.intercept and (first or self.all_levels):
            return range(n_levels)
        return range(int(n_levels == 2 or (n_levels > 2 and not self.all_levels)), n_levels)


@dataclass(frozen=True)
class Preprocessor:
    """One entry per column, as `expand` takes them. `absent` lists each (feature, level) that these rows lacked."""

    terms: list[str]
    source: Stored
    power: Stored
    origin: Stored
    fill: Stored
    imputes: bool
    absent: list[tuple[int, int]]

    @lazy
    def _plain(self) -> bool:
        return bool((self.power == 1).all()) and not self.origin.any()

    @property
    def names(self) -> list[str]:
        return self.terms

    def design(self, values: Floats) -> DesignMatrix:
        if self._plain and not (self.imputes and np.isnan(np.vdot(values, values))):
            return DesignMatrix.of(values)
        if self.absent:
            values = values.copy()
            for j, level in self.absent:
                values[values[:, j] == level, j] = UNSEEN
        return DesignMatrix.of(expand(values, self.source, self.power, self.origin, self.fill))

    @lazy
    def _shifts(self) -> list[tuple[slice, Floats]]:
        """For each feature with centred powers, its columns, and T with (x − c)ʲ = Σᵢ T[i, j] xⁱ."""
        shifts = []
        for start in np.flatnonzero((self.power == 1) & (self.origin != 0)):
            degree, c = int((self.source == self.source[start]).sum()), self.origin[start]
            T = [[comb(j, i) * (-c) ** max(j - i, 0) for j in range(degree + 1)] for i in range(degree + 1)]
            shifts.append((slice(start, start + degree), np.array(T)))
        return shifts

    def uncentred(self, intercepts: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
        """Intercepts (… × m) and coefficients (… × p × m) for the powers of x itself, which `terms` names."""
        if self._shifts:
            intercepts, coefficients = intercepts.copy(), coefficients.copy()
        for columns, T in self._shifts:
            shifted = T[:, 1:] @ coefficients[..., columns, :]
            intercepts += shifted[..., 0, :]
            coefficients[..., columns, :] = shifted[..., 1:, :]
        return intercepts, coefficients

    def uncentred_squares(self, cross: Floats) -> Floats:
        """The terms' centred sums of squares, from the design's centred cross products."""
        squares = cross.diagonal().copy()
        for columns, T in self._shifts:
            signs = (-1.0) ** np.arange(len(T) - 1)
            inverse = T[1:, 1:] * np.outer(signs, signs)
            squares[columns] = np.einsum("ij,ik,kj->j", inverse, cross[columns, columns], inverse)
        return squares

    def check(self, n_features: int) -> None:
        arrays = (self.source, self.power, self.origin, self.fill)
        require(all(array.shape == (len(self.terms),) for array in arrays), "the encoding's arrays differ in length")
        require(np.array_equal(np.unique(self.source), np.arange(n_features)), "the encoding has other features")
        require(not self._plain or len(self.terms) == n_features, "the encoding repeats a feature")
        require(np.isin(self.power, np.arange(1000)).all() and not self.absent, "the encoding has impossible terms")


def learn(features: list[Feature], values: Floats, layout: Encoding, imputes: bool) -> Preprocessor:
    terms: list[str] = []
    columns: list[tuple[float, float, float, float]] = []
    absent: list[tuple[int, int]] = []
    first_category = next((j for j, feature in enumerate(features) if feature.levels), None)
    summary = known_summary(np.ascontiguousarray(values)) if imputes or layout.degree > 1 else ()
    for j, feature in enumerate(features):
        column = values[:, j]
        if feature.levels:
            counts = np.bincount(column.astype(np.int64), minlength=len(feature.levels))
            present = np.flatnonzero(counts)
            absent += [(j, int(level)) for level in np.flatnonzero(counts == 0)]
            for level in present[layout.indicated(len(present), first=j == first_category)]:
                terms.append(f"{feature.name}[{feature.levels[level]}]")
                columns.append((j, 0, level, counts[level] / len(column)))
            continue
        degree, mean, centre = layout.powers(feature), 0.0, 0.0
        if imputes or degree > 1:
            low, high, mean = (figures[j] for figures in summary)
            if degree > 1 and np.log10(max(-low, high, 1)) * degree > 140:
                detail = f"Column {quoted(feature.name)} is too large to raise to the power {degree}. Change its units."
                raise InvalidInput("out_of_range", detail)
            if degree > 1 and layout.centred and low < high:
                # With so few digits in the centre, whole numbers keep exact powers.
                step = 2.0 ** (np.floor(np.log2(high - low)) - 4)
                centre = np.round(mean / step) * step
        terms += [feature.name if power == 1 else f"{feature.name}^{power}" for power in range(1, degree + 1)]
        columns += [(j, power, centre, mean) for power in range(1, degree + 1)]
    if len(set(terms)) < len(terms):
        twice = next(term for i, term in enumerate(terms) if term in terms[:i])
        raise InvalidInput(
            "duplicate_column", f"Two terms would be named {quoted(twice)}. Rename or exclude that column."
        )
    source, power, origin, fill = np.array(columns, dtype=float).T.copy()
    return Preprocessor(terms, source, power, origin, fill, imputes, absent)
