"""Numbers and their powers. A gap takes the training mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import floor, log2, log10

import numpy as np

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.columns import any_gaps, powers
from statserve.numerics.design import DenseBlock
from statserve.preprocessing.columns import Term
from statserve.preprocessing.schema import Feature
from statserve.preprocessing.steps.base import Encoder, Step, require_features
from statserve.preprocessing.training import TrainingData
from statserve.values import quoted, require

MOST_DIGITS = 140  # of a power, so that sums of its squares stay finite
CENTRE_BITS = 4  # with so few in the centre, whole numbers keep exact powers


@dataclass(frozen=True)
class Powers(Step):
    degrees: dict[int, int]  # by feature
    centred: bool = False
    imputes: bool = True

    @property
    def width(self) -> int:
        return sum(self.degrees.values())

    def fit(self, data: TrainingData) -> FittedPowers:
        terms = [self._term(data, j, degree) for j, degree in self.degrees.items()]
        return FittedPowers(terms, data.summary.mean[list(self.degrees)] if self.imputes else None)

    def unchanged_without(self, data: TrainingData, rows: Ints) -> bool:
        """The means matter only to gaps, and another centre spans the same fits."""
        return not (self.imputes and data.summary.has_gaps)

    def _term(self, data: TrainingData, j: int, degree: int) -> Term:
        name = data.features[j].name
        if degree == 1:
            return Term(name, "number", [j], [name])
        low = data.summary.low[j]
        high = data.summary.high[j]
        if log10(max(-low, high, 1)) * degree > MOST_DIGITS:
            detail = f"Column {quoted(name)} is too large to raise to the power {degree}. Change its units."
            raise InvalidInput("out_of_range", detail)
        centre = 0.0
        if self.centred and low < high:
            step = 2.0 ** (floor(log2(high - low)) - CENTRE_BITS)
            centre = float(np.round(data.summary.mean[j] / step) * step)
        return Term(name, "number", [j], [name, *(f"{name}^{power}" for power in range(2, degree + 1))], centre)


@dataclass(frozen=True)
class FittedPowers:
    terms: list[Term]
    means: Floats | None  # one for each term; without them, a gap stays NaN

    @cached_property
    def _is_identity(self) -> bool:
        return all(term.features[0] == j and len(term.names) == 1 for j, term in enumerate(self.terms))

    @cached_property
    def _recipes(self) -> Floats:
        """Each column's feature, power, centre and value for a gap."""
        means = np.full(len(self.terms), np.nan) if self.means is None else self.means
        columns = [
            (term.features[0], power, term.centre, mean)
            for term, mean in zip(self.terms, means, strict=True)
            for power in range(1, len(term.names) + 1)
        ]
        return np.array(columns, dtype=float)

    def encoder(self, columns: Ints, p: int) -> Encoder:
        return partial(self._block, columns)

    def _block(self, columns: Ints, values: Floats) -> DenseBlock:
        same_columns = self._is_identity and values.shape[1] == len(columns)
        if same_columns and (self.means is None or not any_gaps(values)):
            return DenseBlock(values, columns)
        return DenseBlock(powers(values, self._recipes), columns)

    def check(self, features: Sequence[Feature]) -> None:
        require_features(self.terms, features, categories=False)
        require(self.terms and all(term.names for term in self.terms), "a number has no column")
        require(self.means is None or self.means.shape == (len(self.terms),), "its means do not fit")
