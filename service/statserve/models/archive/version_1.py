"""Model files of format 1, which are read for ever, and predict as they did."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from statserve.methods import METHODS
from statserve.methods.paths import LinearPath, NeighborPath, Path, Scores
from statserve.methods.summary import Summary
from statserve.models.archive.records.base import Array, restored
from statserve.models.archive.records.inputs import ColumnType
from statserve.models.archive.records.model import PathSummaryRecord, VarianceRecord
from statserve.models.diagnostics import Diagnostics, Part, class_curves
from statserve.models.info import ModelInfo
from statserve.models.intervals import Conformal, Intervals
from statserve.models.model import Model
from statserve.models.specs import FitSpec, as_written
from statserve.numerics.design import BASELINE
from statserve.numerics.glm.families import default_family
from statserve.preprocessing.columns import Term
from statserve.preprocessing.preprocessor import Preprocessor
from statserve.preprocessing.schema import Feature, InputSchema
from statserve.preprocessing.steps.base import FittedStep
from statserve.preprocessing.steps.indicators import FittedIndicators
from statserve.preprocessing.steps.powers import FittedPowers
from statserve.selection.decisions import DecisionRule
from statserve.selection.pipeline import Pipeline
from statserve.selection.scoring import ScoredRows
from statserve.values import Label, require


class _Feature(BaseModel):
    name: str
    type: ColumnType
    levels: list[str] | None = None


class _Recipe(BaseModel):
    types: dict[str, ColumnType]
    derived: dict[str, str]
    features: list[_Feature]
    target: str
    classes: list[Label] | None
    missing: Literal["drop", "impute", "refuse"]


class _Encoding(BaseModel):
    """Column j is (v − origin)^power of v = values[:, source], or at power 0 the indicator of v = origin.

    A gap, and the indicator of an unseen level, is `fill`.
    """

    terms: list[str]
    source: Array
    power: Array
    origin: Array
    fill: Array


class _Linear(BaseModel):
    intercepts: Array
    coefficients: Array
    n_classes: int
    link: Literal["identity", "simplex", "logistic"]
    separated: bool = False


class _Neighbors(BaseModel):
    X: Array
    y: Array
    inverse_scales: Array = Field(alias="weights")
    n_classes: int
    ks: list[int]
    by_distance: bool
    manhattan: bool


class _Glimpse(BaseModel):
    part: Part
    y: Array
    scores: Array
    inputs: Array | None
    input_y: Array | None


class _Model(BaseModel):
    info: ModelInfo
    recipe: _Recipe
    encoding: _Encoding
    fitted: _Linear | _Neighbors
    costs: Array | None
    summary: Summary
    legs: list[PathSummaryRecord]
    spread: VarianceRecord | None
    residuals: Array | None
    rows: Array | None
    glimpse: _Glimpse


def migrated(document: bytes, members: dict[str, bytes]) -> Model:
    old = _Model.model_validate_json(document, context=members)
    recipe = old.recipe
    imputes = recipe.missing == "impute"
    features = [Feature(feature.name, feature.type, feature.levels) for feature in recipe.features]
    n_classes = len(recipe.classes or ())
    path: Path = LinearPath(**dict(old.fitted)) if isinstance(old.fitted, _Linear) else NeighborPath(**dict(old.fitted))
    return Model(
        info=old.info.model_copy(update={"spec": _recovered_spec(old)}),
        schema=InputSchema(
            recipe.types, recipe.derived, features, recipe.target, recipe.classes, recipe.missing, averages_gaps=imputes
        ),
        pipeline=Pipeline(_preprocessor(old.encoding, features, imputes=imputes), path),
        family=default_family(n_classes),
        decision=DecisionRule(old.costs),
        intervals=Intervals(
            restored(old.spread), None if old.residuals is None else Conformal(old.residuals, signed=False)
        ),
        summary=old.summary,
        paths=restored(old.legs),
        diagnostics=_diagnostics(old.glimpse, n_classes),
        training_rows=old.rows,
    )


def _preprocessor(old: _Encoding, features: list[Feature], *, imputes: bool) -> Preprocessor:
    arrays = (old.source, old.power, old.origin, old.fill)
    require(all(array.shape == (len(old.terms),) for array in arrays), "the encoding's arrays differ in length")
    require(np.array_equal(np.unique(old.source), np.arange(len(features))), "the encoding has other features")
    require((np.diff(old.source) >= 0).all(), "the encoding's columns are out of order")
    numbers = []
    means = []
    categories = []
    places = []
    starts = old.source.searchsorted(np.arange(len(features) + 1))
    for j, feature in enumerate(features):
        columns = slice(starts[j], starts[j + 1])
        names = old.terms[columns]
        if feature.levels:
            column_of_level = {level: k for k, level in enumerate(old.origin[columns].tolist())}
            categories.append(Term(feature.name, "category", [j], names))
            places.append([column_of_level.get(level, BASELINE) for level in range(len(feature.levels))])
        else:
            require(np.array_equal(old.power[columns], np.arange(len(names)) + 1), "the encoding has impossible terms")
            numbers.append(Term(feature.name, "number", [j], names, float(old.origin[columns.start])))
            means.append(old.fill[columns.start])
    steps: list[FittedStep] = [
        FittedPowers(numbers, np.array(means) if imputes else None),
        FittedIndicators(categories, places, old.fill[old.power == 0]),
    ]
    return Preprocessor([step for step in steps if step.terms])


def _diagnostics(old: _Glimpse, n_classes: int) -> Diagnostics:
    """Its curves can only be those of the sample that was kept."""
    n = old.y.size
    require(n and (old.y.shape, old.scores.shape) == ((n,), (n, n_classes or 1)), "its plots are amiss")
    curves = class_curves(ScoredRows(Scores(old.scores[:, np.newaxis]), old.y), n_classes)
    shown = slice(0 if n_classes else None)
    return Diagnostics(old.part, old.y[shown], old.scores[shown, 0], curves, old.inputs, old.input_y)


def _recovered_spec(old: _Model) -> FitSpec | None:
    """A request that fits the same model. Its complexity is fixed at what was chosen, as the folds were not kept."""
    info = old.info
    method = METHODS.get(str(info.method.get("kind")))
    chosen = [
        leg.settings[leg.chosen] for leg in old.legs if leg.chosen is not None and 0 <= leg.chosen < len(leg.settings)
    ]
    if method is None or not chosen:
        return None
    complexities = {hyperparameter.name for hyperparameter in method.hyperparameters}
    spec: dict[str, Any] = {
        "dataset": info.dataset,
        "target": info.target,
        "features": info.features,
        "derived": old.recipe.derived,
        "task": info.task,
        "missing": old.recipe.missing,
        "method": {name: value for name, value in info.method.items() if name not in complexities} | chosen[0],
    }
    if info.test:
        spec["test"] = {name: value for name, value in as_written(info.test).items() if value is not None}
    if old.costs is not None and old.costs.shape == (len(labels := list(map(str, info.classes or ()))),) * 2:
        spec["costs"] = {
            true: dict(zip(labels, row, strict=True)) for true, row in zip(labels, old.costs.tolist(), strict=True)
        }
    try:
        return FitSpec.model_validate(spec)
    except ValidationError:
        return None
