"""Steps, then a method, then the way back to the target's units: all that is learned from training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from statserve.methods.base import Method
from statserve.methods.log_target import LogTargetPath
from statserve.methods.paths import Path, Scores, stacked
from statserve.numerics.arrays import Floats
from statserve.numerics.design import DesignMatrix
from statserve.preprocessing.design import Design
from statserve.preprocessing.encoding import Encoding
from statserve.preprocessing.preprocessor import Preprocessor
from statserve.preprocessing.specs import Transform
from statserve.preprocessing.steps.base import Step
from statserve.preprocessing.steps.planning import plan_steps
from statserve.preprocessing.training import TrainingData
from statserve.runtime.threads import blocks, parallel

BLOCK_VALUES = 2**21  # of a design matrix that is made only to be scored
SMALL_TABLE = 10**5  # values; of a larger one, a sweep over `degree` must not hold a matrix for each


@dataclass(frozen=True)
class Pipeline:
    preprocessor: Preprocessor
    path: Path

    @property
    def separated(self) -> bool:
        return self.path.separated

    def score(self, values: Floats, exposure: Floats | None = None) -> Scores:
        """With no more than a block of the design matrix in memory at once."""
        if len(values) * self._row_size <= BLOCK_VALUES:
            scores = self.path.predict(self.preprocessor.transform(values))
        else:
            scores = self._score_blocks(len(values), lambda rows: self.preprocessor.transform(values[rows]))
        return scores if exposure is None else scores.times(exposure)

    def score_encoded(self, X: DesignMatrix, exposure: Floats | None) -> Scores:
        """Of rows that have been through the preprocessor."""
        scores = self._score_blocks(X.n, X.take)
        return scores if exposure is None else scores.times(exposure)

    @cached_property
    def _row_size(self) -> int:
        """The numbers in a row that is being scored. Only a search for neighbours spells out a category's levels."""
        return self.preprocessor.p if self.path.neighbors else self.preprocessor.columns.stored_width

    def blocks(self, n: int) -> list[slice]:
        """Of rows, for work that spells out all of their columns."""
        return blocks(n, BLOCK_VALUES // self.preprocessor.p)

    def _score_blocks(self, n: int, encoded: Callable[[slice], DesignMatrix]) -> Scores:
        first, *others = blocks(n, BLOCK_VALUES // self._row_size)
        head = self.path.predict(encoded(first))  # alone, so that whatever is lazy is built once
        return stacked([head, *parallel(lambda rows: self.path.predict(encoded(rows)), others)])


@dataclass(frozen=True)
class Preprocessed:
    """Training rows as a method takes them."""

    steps: list[Step]
    preprocessor: Preprocessor
    design: Design
    transform: Transform | None

    @classmethod
    def of(cls, data: TrainingData, encoding: Encoding) -> Self:
        steps = plan_steps(data.formula, encoding)
        cache: list[Self] = data.preprocessed
        if shared := next((each for each in cache if each.steps == steps), None):
            return shared
        if data.values.size > SMALL_TABLE:
            cache.clear()
        preprocessor = Preprocessor.fit(steps, data)
        design = Design(
            preprocessor.transform(data.values),
            np.log(data.y) if data.transform == "log" else data.y,
            data.family,
            preprocessor.columns,
            weights=data.weights,
            offset=None if data.exposure is None else np.log(data.exposure),
            groups=data.clusters,
        )
        preprocessed = cls(steps, preprocessor, design, data.transform)
        cache.append(preprocessed)
        return preprocessed

    def fit(self, method: Method, grid: Floats) -> Pipeline:
        return self.pipeline(method.fit(self.design, grid))

    def pipeline(self, path: Path) -> Pipeline:
        """Of a path that was fitted on the design."""
        return Pipeline(self.preprocessor, LogTargetPath.of(path, self.design) if self.transform == "log" else path)
