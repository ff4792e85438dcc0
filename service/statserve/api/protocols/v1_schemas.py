"""The options and replies of /v1/models/{ref}'s calls on rows."""

from typing import Any, Literal

from pydantic import Field

from statserve.models.predicting import DEFAULT_LEVEL
from statserve.operations.neighbors import Neighbor
from statserve.preprocessing.schema import Unseen
from statserve.selection.metrics import ClassMetrics, RegressionMetrics
from statserve.tables.table import ReadOptions
from statserve.values import Label, Note, Value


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


class PredictQuery(ProbabilityQuery):
    interval: Literal["prediction", "confidence"] | None = Field(None, description="Adds `lower` and `upper`.")
    level: float | None = Field(
        None,
        gt=0,
        lt=1,
        description=f"Of the interval. Alone, it asks for a prediction interval. Default: {DEFAULT_LEVEL}.",
    )


class Answer(Value):
    model: str = Field(description="The id of the model that answered.")
    notes: list[Note] = []


class Predictions(Answer):
    predictions: list[Label]
    lower: list[float | None] | None = None
    upper: list[float | None] | None = None
    keep: dict[str, list[Any]] | None = None


class Probabilities(Answer):
    classes: list[Label]
    probabilities: list[list[float]]
    predictions: list[Label]
    keep: dict[str, list[Any]] | None = None


class RegressionEvaluation(Answer, RegressionMetrics):
    pass


class ClassEvaluation(Answer, ClassMetrics):
    pass


class Neighbors(Answer):
    neighbors: list[list[Neighbor]] = Field(description="For each row sent, nearest first, with all ties.")
