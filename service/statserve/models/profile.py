"""What a model remembers of its training rows, so that it can be explained and watched when they are gone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from statserve.models.contributions import Contributions
from statserve.models.input_profile import InputProfile, profiled_rows
from statserve.numerics.arrays import Floats
from statserve.preprocessing.schema import InputSchema
from statserve.preprocessing.training import TrainingData
from statserve.selection.pipeline import Pipeline
from statserve.selection.scoring import ScoredRows
from statserve.values import require

BACKGROUND_ROWS = 500


@dataclass(frozen=True)
class TrainingProfile:
    """A fit that is a sum of parts keeps their means and sds. Any other keeps some rows, for partial dependence."""

    inputs: InputProfile
    mean_scores: Floats  # the mean prediction, or each class's mean probability
    part_means: Floats | None  # groups × m
    part_sds: Floats | None
    background: Floats | None  # rows × features, in no order, with 0 for a gap
    background_gaps: Floats | None  # 1 where there is a gap

    @classmethod
    def of(cls, inputs: InputProfile, data: TrainingData, pipeline: Pipeline, trained: ScoredRows) -> Self:
        mean_scores = np.nan_to_num(trained.scores.values[:, 0].mean(axis=0))
        parts = pipeline.path.parts(pipeline.preprocessor.columns)
        if parts is None:
            rows = np.random.default_rng(0).choice(len(data), min(len(data), BACKGROUND_ROWS), replace=False)
            values = data.values[rows]
            return cls(inputs, mean_scores, None, None, np.nan_to_num(values), np.isnan(values).astype(float))
        values = data.values[profiled_rows(len(data), len(parts.groups) * len(parts.intercepts))]
        contributions = Contributions(parts, pipeline.preprocessor, data.features)
        sample = np.concatenate([contributions.of(values[block]) for block in pipeline.blocks(len(values))])
        with np.errstate(over="ignore", invalid="ignore"):
            means = sample.mean(axis=0)
            sample -= means
            sds = np.sqrt(np.einsum("ijk,ijk->jk", sample, sample) / len(sample))
        return cls(inputs, mean_scores, np.nan_to_num(means), np.nan_to_num(sds), None, None)

    @cached_property
    def memo(self) -> dict[str, Any]:
        """For what is worked out from the profile once, when it is first asked for."""
        return {}

    def check(self, schema: InputSchema, pipeline: Pipeline) -> None:
        self.inputs.check(schema.inputs)
        require(self.mean_scores.shape == (schema.n_scores,), "its mean prediction is amiss")
        parts = pipeline.path.parts(pipeline.preprocessor.columns)
        if parts is not None:
            per_part = (len(parts.groups), len(parts.intercepts))
            require(_shape(self.part_means) == _shape(self.part_sds) == per_part, "its averages do not fit")
            return
        shape = _shape(self.background)
        require(shape == _shape(self.background_gaps) and shape[1:] == (len(schema.features),), "its rows do not fit")
        require(0 < shape[0] <= BACKGROUND_ROWS, "its rows do not fit")
        assert self.background is not None
        assert self.background_gaps is not None
        for feature, values, gaps in zip(schema.features, self.background.T, self.background_gaps.T, strict=True):
            if feature.levels:
                is_level = np.isin(values, np.arange(len(feature.levels)))
                require(is_level.all() and not gaps.any(), "a row has no such level")


def _shape(array: Floats | None) -> tuple[int, ...]:
    return () if array is None else array.shape
