"""Every product of one column from each of several steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.design import DenseBlock, DesignMatrix
from statserve.preprocessing.columns import Term
from statserve.preprocessing.schema import Feature
from statserve.preprocessing.steps.base import Encoder, FittedStep, Step
from statserve.preprocessing.training import TrainingData
from statserve.values import require


@dataclass(frozen=True)
class Interaction(Step):
    name: str
    factors: list[Step]  # of one term each

    @property
    def width(self) -> int:
        return prod(factor.width for factor in self.factors)

    def fit(self, data: TrainingData) -> FittedInteraction:
        factors = [factor.fit(data) for factor in self.factors]
        terms = [factor.terms[0] for factor in factors]
        names = [":".join(parts) for parts in product(*(term.names for term in terms))]
        features = [term.features[0] for term in terms]
        return FittedInteraction([Term(self.name, "interaction", features, names)], factors)

    def unchanged_without(self, data: TrainingData, rows: Ints) -> bool:
        return all(factor.unchanged_without(data, rows) for factor in self.factors)


@dataclass(frozen=True)
class FittedInteraction:
    terms: list[Term]
    factors: list[FittedStep]

    @property
    def _widths(self) -> list[int]:
        return [len(factor.terms[0].names) for factor in self.factors]

    def encoder(self, columns: Ints, p: int) -> Encoder:
        encoders = [
            (factor.encoder(np.arange(width), width), width)
            for factor, width in zip(self.factors, self._widths, strict=True)
        ]

        def block(values: Floats) -> DenseBlock:
            products, *others = (DesignMatrix([encode(values)], width).dense() for encode, width in encoders)
            for factor in others:
                products = products[:, :, np.newaxis] * factor[:, np.newaxis]
                products = products.reshape(len(values), -1)
            return DenseBlock(products, columns)

        return block

    def check(self, features: Sequence[Feature]) -> None:
        require(len(self.terms) == 1 and len(self.factors) > 1, "an interaction has no factors")
        for factor in self.factors:
            factor.check(features)
            require(len(factor.terms) == 1, "an interaction's factor has several terms")
        require(len(self.terms[0].names) == prod(self._widths), "an interaction's columns do not fit")
        require(self.terms[0].features == [each.terms[0].features[0] for each in self.factors], "its factors disagree")
