"""How a model describes itself in replies."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from statserve.models.intervals import IntervalMethod
from statserve.models.specs import WrittenFitSpec
from statserve.numerics.arrays import Floats
from statserve.preprocessing.schema import Unseen
from statserve.preprocessing.specs import Task
from statserve.selection.metrics import ClassMetrics, Metrics, RegressionMetrics
from statserve.selection.specs import Holdout, Metric
from statserve.tables.table import ColumnType
from statserve.values import Label, Note, Value

_Whole = Annotated[int, Field(ge=-(2**63), lt=2**63)]  # a larger one is read as a float, which JSON writers can take
Setting = dict[str, bool | _Whole | Annotated[float, Field(allow_inf_nan=False)] | str | None]
Intercept = float | dict[str, float | None] | None
Coefficients = dict[str, float | None] | dict[str, dict[str, float | None]] | None


class Folding(Value):
    folds: int
    seed: int
    metric: Metric
    rule: Literal["min", "1se"]
    se: float | None = Field(description="Of `metric`: the sd of the folds' means over √folds, or the rows' if larger.")


class RegressionCv(Folding, RegressionMetrics):
    """Over all held-out rows."""


class ClassCv(Folding, ClassMetrics):
    """Over all held-out rows."""


class Assessment(Value):
    train: Metrics
    test: Metrics | None = None
    cv: RegressionCv | ClassCv | None = None


class ModelInfo(Value):
    id: str
    name: str | None = None
    created_at: str
    dataset: str
    task: Task
    target: str
    target_formula: dict[str, str] = Field({}, description="The derived columns that make the target, if any.")
    features: list[str]
    inputs: dict[str, ColumnType] = Field(description="The columns that a prediction needs.")
    levels: dict[str, list[str]] = Field({}, description="What each category among them may be.")
    open_levels: list[str] = Field([], description="The categories that accept other levels too, with a note.")
    gaps: list[str] = Field([], description="The inputs that may be missing.")
    imputes: bool = Field(default=False, description="Whether all of them may be.")
    unseen: Unseen = Field("refuse", description="What becomes of any other level or gap, unless a request says.")
    classes: list[Label] | None = None
    positive: Label | None = Field(None, description="Of two classes, the one that scores and curves are about.")
    threshold: float | None = Field(None, description="`positive` is predicted from this probability up.")
    interval_methods: list[IntervalMethod] = Field([], description="The intervals that it gives, the default first.")
    method: Setting = Field(description="As fitted, with every form of its complexity.")
    n_train: int
    intercept: Intercept = None
    coefficients: Coefficients = Field(
        None, description="In the columns' own units. Of `positive` for two classes; with more, keyed by class first."
    )
    test: Holdout | None = None
    metrics: Assessment
    notes: list[Note]
    plots: list[str] = Field([], description="The pictures that apply.")
    spec: WrittenFitSpec | None = Field(None, description="The request that made it, which can be posted again.")


def named(terms: list[str], estimates: Floats, classes: list[Label] | None) -> tuple[Intercept, Coefficients]:
    """Estimates ((1 + p) × m) as replies give them."""
    columns = np.where(np.isfinite(estimates), estimates + 0.0, None).T.tolist()  # type: ignore[call-overload]
    intercepts = [column[0] for column in columns]
    tables = [dict(zip(terms, column[1:], strict=True)) for column in columns]
    if not classes or len(classes) <= 2:
        return intercepts[0], tables[0]
    keys = list(map(str, classes))
    return dict(zip(keys, intercepts, strict=True)), dict(zip(keys, tables, strict=True))
