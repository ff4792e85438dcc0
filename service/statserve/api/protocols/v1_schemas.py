"""The options and replies of /v1/models/{ref}'s calls on rows."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field

from statserve.models.intervals import IntervalKind, IntervalMethod
from statserve.models.predicting import DEFAULT_LEVEL
from statserve.operations.neighbors import Neighbor
from statserve.preprocessing.schema import Unseen
from statserve.selection.metrics import ClassMetrics, RegressionMetrics
from statserve.tables.table import ReadOptions
from statserve.values import Label, Note, Value

Positive = Annotated[Label | None, Field(description="The one of two classes that a threshold is about.")]


class ThresholdOption(Value):
    threshold: float | None = Field(
        None, ge=0, le=1, description="Predict the positive one of two classes from this probability up."
    )


class UnseenOption(Value):
    unseen: Unseen | None = Field(
        None, description="For a level or a gap that training did not see. Default: as the model was fitted."
    )


class EvaluateQuery(ReadOptions, ThresholdOption):
    unseen: Literal["average"] = Field("average", description="A new level always counts, as in a held-out row.")


class NeighborQuery(ReadOptions, UnseenOption):
    pass


class ProbabilityQuery(ReadOptions, ThresholdOption, UnseenOption):
    keep: str | None = Field(None, description="Columns to copy into the reply, such as `id,region`, or `*` for all.")

    @cached_property
    def directs_the_reader(self) -> bool:
        return any(getattr(self, name) != field.default for name, field in ReadOptions.model_fields.items())


class PredictQuery(ProbabilityQuery):
    interval: IntervalKind | None = Field(None, description="Adds `lower` and `upper`.")
    level: float | None = Field(
        None,
        gt=0,
        lt=1,
        description=f"Of the interval. Alone, it asks for a prediction interval. Default: {DEFAULT_LEVEL}.",
    )
    interval_method: IntervalMethod | None = Field(
        None,
        description="One of the model's `interval_methods`, the first by default. Alone, it too asks for an interval.",
    )


class Answer(Value):
    model: str = Field(description="The id of the model that answered.")
    notes: list[Note] = []


class Predictions(Answer):
    predictions: list[Label]
    lower: list[float | None] | None = None
    upper: list[float | None] | None = None
    interval_method: IntervalMethod | None = None
    positive: Positive = None
    keep: dict[str, list[Any]] | None = None


class Probabilities(Answer):
    classes: list[Label]
    positive: Positive = None
    probabilities: list[list[float]]
    predictions: list[Label]
    keep: dict[str, list[Any]] | None = None


class RegressionEvaluation(Answer, RegressionMetrics):
    pass


class ClassEvaluation(Answer, ClassMetrics):
    positive: Positive = None


class Neighbors(Answer):
    neighbors: list[list[Neighbor]] = Field(description="For each row sent, nearest first, with all ties.")
