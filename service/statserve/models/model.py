"""A fitted model: an immutable value that can predict, describe itself and be saved."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from statserve.methods.summary import Summary
from statserve.models.diagnostics import Diagnostics
from statserve.models.info import ModelInfo
from statserve.models.intervals import Intervals
from statserve.models.path_summaries import PathSummary
from statserve.models.profile import TrainingProfile
from statserve.models.redundancies import RedundancyCheck
from statserve.numerics.arrays import Floats
from statserve.numerics.glm.families import Family
from statserve.preprocessing.schema import InputSchema
from statserve.preprocessing.screening import Screen
from statserve.selection.decisions import DecisionRule
from statserve.selection.pipeline import Pipeline

STEPS_A_COLUMN = 4  # of arithmetic, to make one column of the design matrix
COPIES_OF_SCORES = 6  # made on the way from scores to probabilities and classes


@dataclass(frozen=True, kw_only=True)
class Model:
    info: ModelInfo
    schema: InputSchema
    pipeline: Pipeline
    family: Family
    decision: DecisionRule
    intervals: Intervals
    summary: Summary
    paths: list[PathSummary]
    diagnostics: Diagnostics
    profile: TrainingProfile | None = None  # format 1 kept none
    redundancies: Floats | None = None  # (1 + p) × r; the fit relies on [1, x]·v = 0 for each column v
    training_rows: Floats | None = None  # the dataset's row behind each of a KNN's training rows

    @cached_property
    def effort(self) -> int:
        """Roughly the arithmetic in predicting one row."""
        checking = 0 if self.redundancies is None else self.redundancies.size
        return self.pipeline.path.effort + checking + STEPS_A_COLUMN * self.row_size

    @cached_property
    def row_size(self) -> int:
        """The most numbers that are held at once to predict one row."""
        scores = COPIES_OF_SCORES * self.schema.n_scores
        residuals = 0 if self.redundancies is None else 3 * self.redundancies.shape[1]
        return self.schema.row_size + self.pipeline.preprocessor.p + scores + residuals

    @cached_property
    def redundancy_check(self) -> RedundancyCheck | None:
        sd = self.chosen_path.scales
        if self.redundancies is None or sd is None or len(sd) != self.pipeline.preprocessor.p:
            return None
        return RedundancyCheck(self.redundancies, self.pipeline.preprocessor, sd)

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.schema)

    @cached_property
    def labels(self) -> NDArray[np.object_]:
        return np.array(self.schema.classes, dtype=object)

    @property
    def chosen_path(self) -> PathSummary:
        return next(path for path in self.paths if path.chosen is not None)

    def warm(self) -> None:
        """Build what the pipeline leaves lazy, such as a k-d tree, so that no prediction waits for it."""
        self.pipeline.score(np.zeros((1, len(self.schema.features))))

    @property
    def plots(self) -> list[str]:
        """The names of the pictures that apply."""
        n_classes = self.family.n_classes
        n_inputs = 0 if self.diagnostics.inputs is None else self.diagnostics.inputs.shape[1]
        applies = {
            "importance": self.profile is not None,
            "effects": self.profile is not None,
            "fit": n_inputs == 1 or (n_inputs == 2 and not n_classes),
            "boundary": n_inputs == 2 and n_classes > 0,
            "cv": sum(len(path.settings) for path in self.paths) > 1,
            "path": len(self.chosen_path.settings) > 1 and self.chosen_path.estimates is not None,
            "residuals": not n_classes,
            "roc": n_classes > 1,
            "calibration": n_classes > 1,
        }
        return [name for name, does in applies.items() if does]

    def identified(self, model_id: str) -> Self:
        """Under this id, and with its info saying what its parts do."""
        schema = self.schema
        gaps = [name for name in schema.inputs if schema.accepts_gap(name)]
        classes = schema.classes or []
        facts = {
            "id": model_id,
            "target_formula": {name: schema.derived[name] for name in schema.derivations.steps([schema.target])},
            "levels": schema.levels,
            "open_levels": [feature.name for feature in schema.features if feature.accepts_new_levels],
            "gaps": gaps,
            "imputes": len(gaps) == len(schema.inputs),
            "unseen": schema.unseen,
            "positive": classes[1] if len(classes) == 2 else None,
            "threshold": self.decision.threshold,
            "interval_methods": self.intervals.methods,
            "plots": self.plots,
        }
        return replace(self, info=self.info.model_copy(update=facts))
