"""A fitted model: an immutable value that can predict, describe itself and be saved."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Generic, Literal, TypeVar

import numpy as np
from pydantic import Field

from statserve.methods.intervals import PredictionVariance
from statserve.methods.paths import Path, Scores, stacked
from statserve.methods.summary import Summary
from statserve.numerics.arrays import Floats, lazy
from statserve.preprocessing.encoding import Preprocessor
from statserve.preprocessing.schema import InputSchema
from statserve.preprocessing.screening import Screen
from statserve.preprocessing.specs import Task
from statserve.preprocessing.stored import Stored, require
from statserve.runtime.threads import blocks, parallel
from statserve.selection.metrics import ClassMetrics, Metrics, RegressionMetrics
from statserve.selection.specs import Holdout, Metric
from statserve.tables.table import ColumnType
from statserve.values import Label, Note, Value

P = TypeVar("P", bound=Path)

Setting = dict[str, bool | int | float | str | None]
Intercept = float | dict[str, float | None] | None
Coefficients = dict[str, float | None] | dict[str, dict[str, float | None]] | None


class Folding(Value):
    folds: int
    seed: int
    metric: Metric
    rule: Literal["min", "1se"]
    se: float | None = Field(description="Of `metric`: the sd of the folds' means over √folds.")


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
    created_at: str
    dataset: str
    task: Task
    target: str
    features: list[str]
    inputs: dict[str, ColumnType] = Field(description="The columns that a prediction needs.")
    levels: dict[str, list[str]] = Field({}, description="What each category among them may be.")
    imputes: bool = Field(False, description="Whether they may be missing.")
    classes: list[Label] | None = None
    method: Setting = Field(description="As fitted, with every form of its complexity.")
    n_train: int
    intercept: Intercept = None
    coefficients: Coefficients = Field(
        None, description="In the columns' own units. Of the second of two classes; with more, keyed by class first."
    )
    test: Holdout | None = None
    metrics: Assessment
    notes: list[Note]
    plots: list[str] = Field([], description="The pictures that apply.")


@dataclass(frozen=True)
class PathSummary:
    """One variant's part of the path. Estimates (points × (1 + p) × m) have the intercept first."""

    settings: list[Setting]
    terms: list[str]
    estimates: Stored | None
    scales: Stored | None  # the terms' training sd
    errors: list[float | None]
    standard_errors: list[float | None]
    chosen: int | None


@dataclass(frozen=True)
class PlotSample:
    """Up to a few thousand rows for pictures: targets and scores from `part`, and training rows of 1 or 2 features."""

    part: Literal["test", "cross-validated", "training"]
    y: Stored
    scores: Stored
    inputs: Stored | None
    input_y: Stored | None


@dataclass(frozen=True)
class Model(Generic[P]):
    info: ModelInfo
    schema: Annotated[InputSchema, Field(alias="recipe")]
    encoding: Preprocessor
    fitted: P
    costs: Stored | None
    summary: Summary
    legs: list[PathSummary]
    spread: PredictionVariance | None
    residuals: Stored | None  # sorted absolute out-of-fold residuals, for conformal intervals
    rows: Stored | None  # the dataset's row behind each of a KNN's training rows
    plot_sample: Annotated[PlotSample, Field(alias="glimpse")]

    @lazy
    def effort(self) -> int:
        return self.fitted.effort + 4 * len(self.encoding.terms)

    @lazy
    def screen(self) -> Screen:
        return Screen(self.schema)

    @lazy
    def labels(self) -> Any:
        return np.array(self.schema.classes, dtype=object)

    def warm(self) -> None:
        """Build whatever is lazy, such as a k-d tree, so that no prediction waits for it."""
        self.schema.decoder.from_json(b"[]")
        self.score(np.zeros((1, len(self.schema.features))))

    def score(self, values: Floats) -> Scores:
        return score(self.encoding, self.fitted, values)

    @property
    def plots(self) -> list[str]:
        """The names of the pictures that apply."""
        points, leg = (
            sum(len(leg.settings) for leg in self.legs),
            next(leg for leg in self.legs if leg.chosen is not None),
        )
        n_classes, inputs = len(self.schema.classes or ()), self.plot_sample.inputs
        applies = {
            "fit": inputs is not None and (inputs.shape[1] == 1 or not n_classes),
            "boundary": inputs is not None and inputs.shape[1] == 2 and n_classes > 0,
            "cv": points > 1,
            "path": len(leg.settings) > 1 and leg.estimates is not None,
            "residuals": not n_classes,
            "roc": n_classes > 1,
            "calibration": n_classes > 1,
        }
        return [name for name, does in applies.items() if does]

    def identified(self, model_id: str) -> "Model[P]":
        facts = {"id": model_id, "plots": self.plots, "levels": self.schema.levels, "imputes": self.encoding.imputes}
        return replace(self, info=self.info.model_copy(update=facts))

    def check(self) -> None:
        """Raise ValueError unless the parts agree, so that no kernel or picture can go wrong on them."""
        info, schema, p = self.info, self.schema, len(self.encoding.terms)
        K = len(schema.classes or ())
        schema.check()
        described = (info.classes, info.features, info.inputs, info.target, info.task == "classification")
        require(described == (schema.classes, schema.names, schema.inputs, schema.target, K > 0), "its parts disagree")
        require(self.encoding.imputes == (schema.missing == "impute"), "its handling of missing values disagrees")
        self.encoding.check(len(schema.features))
        self.fitted.check(p, K)
        require(self.costs is None or self.costs.shape == (K, K) != (0, 0), "its costs do not fit its classes")
        require(self.residuals is None or (self.residuals.ndim == 1 and not K), "its residuals are amiss")
        require(
            _shape(self.rows) == _shape(self.fitted.neighbors.y if self.fitted.neighbors else None),
            "its row numbers do not fit",
        )
        if spread := self.spread:
            require(spread.centre.shape == spread.root.shape[:-1] == (p,) and not K, "its intervals do not fit")
        for leg in self.legs:
            points = len(leg.settings)
            require(len(leg.errors) == len(leg.standard_errors) == points > 0, "its path is ragged")
            require(leg.chosen is None or 0 <= leg.chosen < points, "its path lacks the chosen point")
            shapes = [(points, 1 + len(leg.terms), K if K > 2 else 1), (len(leg.terms),)]
            require([_shape(leg.estimates), _shape(leg.scales)] in ([None, None], shapes), "its path does not fit")
        require(sum(leg.chosen is not None for leg in self.legs) == 1, "its path has no chosen point")
        plot_sample, shown = self.plot_sample, self.plot_sample.y.size
        require(
            shown and (plot_sample.y.shape, plot_sample.scores.shape) == ((shown,), (shown, K or 1)),
            "its plots are amiss",
        )
        if plot_sample.inputs is not None:
            shape = (*(_shape(plot_sample.input_y) or ()), len(schema.features))
            require(
                plot_sample.inputs.size and plot_sample.inputs.shape == shape and len(shape) == 2, "its plots are amiss"
            )


def score(encoding: Preprocessor, fitted: Path, values: Floats) -> Scores:
    """Of a single fit, with no more than a block of the design matrix in memory at once."""
    size = 2**21 // len(encoding.terms) + 1
    if len(values) <= size:
        return fitted.predict(encoding.design(values))
    first = fitted.predict(encoding.design(values[:size]))  # alone, so that whatever is lazy is built once
    rest = parallel(lambda block: fitted.predict(encoding.design(values[block])), blocks(len(values), size)[1:])
    return stacked([first, *rest])


def named(terms: list[str], estimates: Floats, classes: list[Label] | None) -> tuple[Intercept, Coefficients]:
    """Estimates ((1 + p) × m) as replies give them."""
    columns = np.where(np.isfinite(estimates), estimates + 0.0, None).T.tolist()  # type: ignore[call-overload]
    tables = [dict(zip(terms, column[1:], strict=True)) for column in columns]
    if not classes or len(classes) <= 2:
        return columns[0][0], tables[0]
    keys = list(map(str, classes))
    return {key: column[0] for key, column in zip(keys, columns, strict=True)}, dict(zip(keys, tables, strict=True))


def _shape(array: Floats | None) -> tuple[int, ...] | None:
    return None if array is None else array.shape
