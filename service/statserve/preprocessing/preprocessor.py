"""Fitted steps, which turn an input schema's values into a design matrix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Floats
from statserve.numerics.design import DenseBlock, DesignMatrix
from statserve.preprocessing.columns import DesignColumns, Term
from statserve.preprocessing.schema import Feature
from statserve.preprocessing.steps.base import Encoder, FittedStep, Step
from statserve.preprocessing.training import TrainingData
from statserve.values import quoted, require


@dataclass(frozen=True)
class Preprocessor:
    steps: list[FittedStep]

    @classmethod
    def fit(cls, steps: Sequence[Step], data: TrainingData) -> Self:
        fitted = [step.fit(data) for step in steps]
        preprocessor = cls([step for step in fitted if step.terms])
        names = preprocessor.columns.names
        if len(set(names)) < len(names):
            ((repeated, _),) = Counter(names).most_common(1)
            detail = f"Two terms would be named {quoted(repeated)}. Leave out one of the terms, or rename the column."
            raise InvalidInput("duplicate_column", detail)
        return preprocessor

    @cached_property
    def columns(self) -> DesignColumns:
        return DesignColumns(sorted((term for step in self.steps for term in step.terms), key=_place))

    @cached_property
    def p(self) -> int:
        return len(self.columns.names)

    @cached_property
    def _encoders(self) -> list[Encoder]:
        index = {name: j for j, name in enumerate(self.columns.names)}
        return [
            step.encoder(np.array([index[name] for term in step.terms for name in term.names]), self.p)
            for step in self.steps
        ]

    def transform(self, values: Floats) -> DesignMatrix:
        if len(self._encoders) == 1:
            return DesignMatrix([self._encoders[0](values)], self.p)
        blocks = [encode(values) for encode in self._encoders]
        dense = [block for block in blocks if isinstance(block, DenseBlock)]
        if len(dense) > 1:
            blocks = [_joined(dense), *(block for block in blocks if not isinstance(block, DenseBlock))]
        return DesignMatrix(blocks, self.p)

    def check(self, features: Sequence[Feature]) -> None:
        for step in self.steps:
            require(step.terms, "a step has no terms")
            step.check(features)
        require(
            sum(step.terms[0].kind == "category" for step in self.steps) <= 1, "its categories are in several steps"
        )
        require(len(set(self.columns.names)) == self.p > 0, "its terms have no distinct names")


def _joined(blocks: Sequence[DenseBlock]) -> DenseBlock:
    columns = np.concatenate([block.columns for block in blocks])
    order = columns.argsort()
    values = np.concatenate([block.values for block in blocks], axis=1)
    return DenseBlock(values.take(order, axis=1), columns[order])


def _place(term: Term) -> tuple[bool, int]:
    """Main effects come in the order of their features, and then interactions as they were written."""
    is_interaction = len(term.features) > 1
    return is_interaction, 0 if is_interaction else term.features[0]
