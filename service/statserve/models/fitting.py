"""From a table and a specification to a Model."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
from pydantic import Field

from statserve.models import cautions
from statserve.models.inference import INTERCEPT, terms
from statserve.models.methods import AnyMethod
from statserve.models.methods.base import Findings, Method
from statserve.models.methods.knn import NeighborPath
from statserve.models.metrics import Metrics, defined, measure
from statserve.models.model import Assessment, ClassCv, Glimpse, Leg, Model, ModelInfo, RegressionCv, named, score
from statserve.models.paths import LinearPath, Path, Scores
from statserve.models.preparing import Prepared, prepare
from statserve.models.sample import Design, Sample
from statserve.models.specs import Study
from statserve.models.tuning import Curve, Tuning, check, tune
from statserve.numerics.arrays import Floats, Ints
from statserve.tables.conforming import conformed
from statserve.tables.table import Table, match, type_of
from statserve.values import Note

KNN_TRAINING_ROWS = 5_000
GLIMPSE_ROWS = 2_000
RESIDUALS_KEPT = 20_000


class FitSpec(Study):
    method: AnyMethod
    alias: str | None = Field(None, description="Points this alias at the model once it is fitted.")


@dataclass(frozen=True)
class _Fit:
    method: Method
    value: float
    design: Design
    findings: Findings
    legs: list[Leg]
    tuning: Tuning | None


def fit_model(model_id: str, table: Table, spec: FitSpec, test_table: Table | None = None) -> Model[Path]:
    prepared = prepare(table, spec, [spec.method], test_table)
    fit = _fit(spec, prepared)
    test, shown = None, None
    if rows := prepared.test:
        scores = score(fit.design.encoding, fit.findings.fitted, rows.values)
        test, shown = measure(scores, rows.y, rows.classes, prepared.judge.costs), (scores, rows.y)
    notes = prepared.notes
    if spec.test and spec.test.refit:
        classes = prepared.recipe.classes
        prepared = prepare(_joined(table, test_table), spec, [spec.method], hold_out=False)
        fit, shown = _fit(spec, prepared), shown if prepared.recipe.classes == classes else None
        message = "The test error is that of a fit on the training rows. The model was then fitted on all rows."
        notes = [*notes, Note(code="refitted", message=message)]
    return _assemble(spec, prepared, fit, test, shown, notes).identified(model_id)


def _fit(spec: FitSpec, prepared: Prepared) -> _Fit:
    method: Method = spec.method
    sample = prepared.train
    if method.is_fixed and spec.cv is None:
        check(method, sample, None)
        grid, design = method.simplest_first(method.given or []), sample.design(method.layout)
        path, findings = method.finish(design, grid, 0)
        return _Fit(method, grid[0], design, findings, [_leg(method, grid, design, path, None, 0)], None)
    tuning = tune(method, sample, prepared.judge)
    chosen, design = tuning.curve, tuning.split.whole
    path, findings = chosen.method.finish(design, chosen.grid, tuning.index)
    legs = []
    for curve in tuning.curves:
        if curve is chosen:
            legs.append(_leg(curve.method, curve.grid, design, path, curve, tuning.index))
        else:
            other = sample.design(curve.method.layout)
            legs.append(_leg(curve.method, curve.grid, other, curve.method.fit(other, curve.grid), curve, None))
    return _Fit(chosen.method, chosen.grid[tuning.index], design, findings, legs, tuning)


def _leg(method: Method, grid: Floats, design: Design, path: Path, curve: Curve | None, chosen: int | None) -> Leg:
    estimates = scales = None
    if isinstance(path, LinearPath):
        estimates, scales = np.nan_to_num(_estimates(design, path)), design.data.moments.sd[: design.p]
    unknown = np.full(len(grid), np.nan)
    errors, spreads = (curve.errors, curve.standard_errors) if curve else (unknown, unknown)
    settings = [method.setting(value) for value in grid]
    return Leg(
        settings, design.encoding.terms, estimates, scales, [*map(defined, errors)], [*map(defined, spreads)], chosen
    )


def _estimates(design: Design, path: LinearPath) -> Floats:
    intercepts, coefficients = design.encoding.uncentred(path.intercepts, path.coefficients)
    return np.concatenate([intercepts[:, np.newaxis], coefficients], axis=1)


def _assemble(
    spec: FitSpec,
    prepared: Prepared,
    fit: _Fit,
    test: Metrics | None,
    test_scores: tuple[Scores, Floats] | None,
    notes: list[Note],
) -> Model[Path]:
    recipe, sample, costs = prepared.recipe, prepared.train, prepared.judge.costs
    design, findings, fitted = fit.design, fit.findings, fit.findings.fitted
    notes = notes + findings.notes

    X, y = design.X, design.y
    if isinstance(fitted, NeighborPath) and len(y) > KNN_TRAINING_ROWS:
        X, y = (each[_some(len(y), KNN_TRAINING_ROWS)] for each in (X, y))
        message = f"The training metrics are those of {KNN_TRAINING_ROWS:,} rows, drawn with seed 0."
        notes.append(Note(code="sampled_training_metrics", message=message))
    train_scores = fitted.predict(X)
    glimpse = _glimpse("training", train_scores, y, sample)
    cv = residuals = None
    if fit.tuning:
        held_out = fit.tuning.held_out()
        cv, glimpse = _cv_metrics(fit.tuning, *held_out, prepared), _glimpse("cross-validated", *held_out, sample)
        residuals = None if recipe.classes or findings.spread else _conformal_scores(*held_out)
        notes += cautions.of_tuning(fit.tuning, tested=test is not None)
    metrics = Assessment(train=measure(train_scores, y, recipe.classes, costs), test=test, cv=cv)
    leaks = cautions.of_leaks(metrics, honest_training=isinstance(fitted, LinearPath) and design.n > design.p + 1)
    notes += leaks or (cautions.of_spread(glimpse) if findings.spread or residuals is not None else [])
    if test_scores:
        glimpse = _glimpse("test", *test_scores, sample)

    summary, intercept, coefficients = findings.summary, None, None
    if isinstance(fitted, LinearPath):
        estimates, names = _estimates(design, fitted)[0], design.encoding.terms
        intercept, coefficients = named(names, estimates, recipe.classes)
        names = [INTERCEPT, *names] if getattr(fit.method, "intercept", True) else names
        labels = recipe.classes if sample.n_classes > 2 else None
        summary = summary.model_copy(update={"terms": terms(names, estimates, labels, findings.errors)})
    info = ModelInfo(
        id="",
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
        dataset=spec.dataset,
        task="classification" if recipe.classes else "regression",
        target=recipe.target,
        features=recipe.names,
        inputs=recipe.inputs,
        classes=recipe.classes,
        method=fit.method.model_dump(exclude_none=True) | fit.method.setting(fit.value) | findings.forms,
        n_train=len(sample),
        intercept=intercept,
        coefficients=coefficients,
        test=spec.test,
        metrics=metrics,
        notes=notes,
    )
    rows = prepared.rows.astype(float) if isinstance(fitted, NeighborPath) else None
    return Model(
        info, recipe, design.encoding, fitted, costs, summary, fit.legs, findings.spread, residuals, rows, glimpse
    )


def _cv_metrics(tuning: Tuning, scores: Scores, y: Floats, prepared: Prepared) -> RegressionCv | ClassCv:
    judge, curve = tuning.judge, tuning.curve
    figures = dict(measure(scores, y, prepared.recipe.classes, judge.costs))
    se = defined(curve.standard_errors[tuning.index])
    figures |= {"folds": len(curve.counts), "seed": judge.cv.seed, "metric": judge.metric, "rule": judge.cv.rule}
    if not prepared.recipe.classes:
        return RegressionCv.model_validate(figures | {"se": se, "mse_se": se})
    wrong = replace(judge, metric="error_rate").losses(scores, y)
    by_fold = replace(curve, sums=np.add.reduceat(wrong, curve.counts.cumsum() - curve.counts))
    return ClassCv.model_validate(figures | {"se": se, "error_rate_se": defined(by_fold.standard_errors[0])})


def _conformal_scores(scores: Scores, y: Floats) -> Floats:
    """Of very many residuals, evenly spaced ones are kept, which can only widen an interval."""
    residuals = np.sort(np.abs(np.nan_to_num(scores.values[:, 0, 0] - y)))
    kept = min(len(y), RESIDUALS_KEPT)
    return residuals[-(-np.arange(1, kept + 1) * (len(y) + 1) // (kept + 1)) - 1]


def _glimpse(part: str, scores: Scores, y: Floats, sample: Sample) -> Glimpse:
    shown, inputs, input_y = _some(len(y), GLIMPSE_ROWS), None, None
    if len(sample.features) <= 2 and not any(feature.levels for feature in sample.features):
        rows = _some(len(sample), GLIMPSE_ROWS)
        if (rows := rows[~np.isnan(sample.values[rows]).any(axis=1)]).size:
            inputs, input_y = sample.values[rows], sample.y[rows]
    return Glimpse(part, y[shown], np.nan_to_num(scores.values[shown, 0]), inputs, input_y)  # type: ignore[arg-type]


def _some(n: int, most: int) -> Ints:
    return np.arange(n) if n <= most else np.sort(np.random.default_rng(0).choice(n, most, replace=False))


def _joined(table: Table, test_table: Table | None) -> Table:
    """The training table, with the test table's rows below it."""
    if test_table is None:
        return table
    below, there = [], dict.fromkeys(test_table.frame.columns)
    for cells in table.frame.get_columns():
        name = match(cells.name, there)
        usable = name is not None and cells.name not in table.strays and name not in test_table.strays
        found = conformed(test_table.frame[name], type_of(cells.dtype)) if name and usable else None
        below.append(cells.clear(test_table.frame.height) if found is None else found.alias(cells.name))
    return replace(table, frame=pl.concat([table.frame, pl.DataFrame(below)], how="vertical_relaxed"))
