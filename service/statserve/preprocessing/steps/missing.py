"""An indicator of each number's gaps, as being missing may itself predict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statserve.numerics.arrays import Ints
from statserve.numerics.design import DenseBlock
from statserve.preprocessing.columns import Term
from statserve.preprocessing.schema import Feature
from statserve.preprocessing.steps.base import Encoder, Step, require_features
from statserve.preprocessing.training import TrainingData
from statserve.values import require


@dataclass(frozen=True)
class MissingIndicators(Step):
    features: list[int]

    @property
    def width(self) -> int:
        return len(self.features)

    def fit(self, data: TrainingData) -> FittedMissingIndicators:
        names = {j: f"is_missing({data.features[j].name})" for j in self.features if data.summary.gaps[j]}
        return FittedMissingIndicators([Term(name, "missing", [j], [name]) for j, name in names.items()])


@dataclass(frozen=True)
class FittedMissingIndicators:
    terms: list[Term]

    def encoder(self, columns: Ints, p: int) -> Encoder:
        features = np.array([term.features[0] for term in self.terms])
        return lambda values: DenseBlock(np.isnan(values.take(features, axis=1)).astype(float), columns)

    def check(self, features: Sequence[Feature]) -> None:
        require_features(self.terms, features, categories=False)
        require(all(len(term.names) == 1 for term in self.terms), "a gap has several indicators")
