"""Training rows, before any step has learned from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.numerics.columns import ColumnSummary, summarize_columns
from statserve.numerics.glm.families import Family
from statserve.preprocessing.formula import Formula
from statserve.preprocessing.schema import Feature
from statserve.preprocessing.specs import Transform


@dataclass(frozen=True)
class TrainingData:
    """An input schema's values (n × features), and their target: numbers in its own units, or class indices."""

    formula: Formula
    values: Floats
    y: Floats
    family: Family
    transform: Transform | None = None
    weights: Floats | None = None
    exposure: Floats | None = None
    groups: Ints | None = None  # no fold parts a group; ordered folds take them in ascending order
    clusters: Ints | None = None  # whose rows' errors may be correlated

    def __len__(self) -> int:
        return len(self.y)

    @property
    def features(self) -> list[Feature]:
        return self.formula.features

    @property
    def n_classes(self) -> int:
        return self.family.n_classes

    @cached_property
    def summary(self) -> ColumnSummary:
        return summarize_columns(self.values, self.weights)

    @cached_property
    def level_counts(self) -> dict[int, Ints]:
        """For each category among the features, how many rows have each level."""
        return {
            j: np.bincount(self.values[:, j].astype(np.int64), minlength=len(feature.levels))
            for j, feature in enumerate(self.features)
            if feature.levels
        }

    @cached_property
    def preprocessed(self) -> list[Any]:
        """What steps have lately made of these rows, so that methods which want the same columns share them."""
        return []

    def modelled(self, formula: Formula, transform: Transform | None) -> Self:
        """The same rows and features, and so the same summary, for another model."""
        other = replace(self, formula=formula, transform=transform)
        vars(other)["summary"] = self.summary
        return other

    def take(self, rows: Ints | Mask | slice) -> Self:
        return replace(
            self,
            values=self.values[rows],
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            exposure=None if self.exposure is None else self.exposure[rows],
            groups=None if self.groups is None else self.groups[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
        )
