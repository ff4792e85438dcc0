"""What can be asked of a stored model, as replies give it."""

from typing import Any, Literal

from pydantic import Field

from statserve.tables.table import ColumnType
from statserve.values import Label, Note, Value

Scale = Literal["response", "log", "log_odds", "probability"]

_SCALE = "What is added up: the prediction itself (`response`), its log, a log-odds or a probability."


class Effect(Value):
    """What one column, or a pair, adds to the average prediction."""

    column: str = Field(description="A feature's name, or a pair's as `a:b`.")
    importance: float = Field(description="The sd of its contribution over the training rows.")
    label: Label | None = Field(None, alias="class", description="The class that this row is about.")
    features: list[str]
    types: list[ColumnType] = Field(description="Of each of those features.")
    values: list[Label] = Field(description="Where the first feature is held: numbers, ISO dates or levels.")
    second_values: list[Label] | None = Field(None, description="For a pair, where the second is held.")
    third_values: list[Label] | None = Field(None, description="For a triple, the few values of the third.")
    effect: list[float] | list[list[float]] | list[list[list[float]]] = Field(
        description="Indexed by `values`, and then by any `second_values` and `third_values`."
    )
    lower: list[float] | None = Field(None, description="Of a 95% band, where the method gives one.")
    upper: list[float] | None = None
    missing: float | None = Field(None, description="The effect of a gap in a number, if the model accepts one.")


class Effects(Value):
    model: str
    scale: Scale = Field(description=_SCALE)
    label: Label | None = Field(
        None, alias="class", description="The class that every row is about, if they share one."
    )
    baseline: float | None = Field(description="The average over the training rows, on that scale.")
    rows: list[Effect] = Field(description="The most important first.")
    notes: list[Note] = []


class Explanations(Value):
    """For each row, `baseline` plus its contributions is its prediction, on `scale`."""

    model: str
    scale: Scale = Field(description=_SCALE)
    label: Label | list[Label] | None = Field(
        None, alias="class", description="The class explained. Of more than two, by default each row's predicted one."
    )
    baseline: float | list[float] = Field(description="The training average; a list where `class` is one.")
    contributions: dict[str, list[float]] = Field(description="For each column or pair, one for each row.")
    predictions: list[Label]
    keep: dict[str, list[Any]] | None = None
    notes: list[Note] = []


class ColumnDrift(Value):
    column: str
    drifted: bool = Field(description="Whether the change is both beyond chance and large enough to matter.")
    distance: float | None = Field(
        description="The largest change in the share of values within any interval, or any set of levels: 0 to 1."
    )
    p_value: float = Field(description="Of so large a change by chance, before allowing for the number of columns.")
    gaps_before: float = Field(description="The share of training rows with no value.")
    gaps_now: float
    new_level_share: float | None = Field(None, description="For a category: of rows with a level new to the model.")
    new_levels: list[str] | None = Field(None, description="The commonest of them.")
    outside_range_share: float | None = Field(None, description="For a number: of rows well outside training's range.")
    prediction_shift: float | None = Field(
        None, description="How far this column moves the mean prediction, or a class's mean probability."
    )


class Drift(Value):
    model: str
    n: int = Field(description="The rows that were checked.")
    drifted: bool = Field(description="Whether any column has.")
    label: Label | None = Field(None, alias="class", description="The class whose probability is followed.")
    mean_prediction_before: float | None = Field(description="Over the training rows.")
    mean_prediction_now: float | None
    rows: list[ColumnDrift] = Field(description="One for each input, in the model's order.")
    notes: list[Note] = []


class ThresholdRow(Value):
    """What follows from predicting the positive class from this probability up."""

    threshold: float
    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float
    precision: float | None
    recall: float | None
    false_positive_rate: float | None
    cost: float = Field(description="The mean for a row, by the fit's `costs`, or else the error rate.")


class CalibrationBin(Value):
    n: int
    predicted: float = Field(description="The mean predicted probability.")
    observed: float = Field(description="The share of rows in the positive class.")


class Thresholds(Value):
    model: str
    positive: Label
    part: Literal["test", "cross-validated"] = Field(description="The held-out rows that were scored.")
    n: int
    best: float = Field(description="The threshold of least cost on these rows.")
    rows: list[ThresholdRow]
    calibration: list[CalibrationBin] = Field(description="In bins of about equal size.")
    notes: list[Note] = []
