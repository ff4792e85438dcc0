"""From a table and a specification to a Model."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
from pydantic import Field

from statserve.methods import AnyMethod
from statserve.methods.base import FitSummary, Method
from statserve.methods.paths import Path, Scores
from statserve.models import cautions
from statserve.models.model import (
    Assessment,
    ClassCv,
    Model,
    ModelInfo,
    PathSummary,
    PlotSample,
    RegressionCv,
    named,
    score,
)
from statserve.models.preparing import Prepared, prepare
from statserve.models.specs import TrainingSpec
from statserve.numerics.arrays import Floats, Ints
from statserve.preprocessing.design import Design
from statserve.preprocessing.encoding import Preprocessor
from statserve.preprocessing.sample import TrainingData
from statserve.selection.metrics import Metrics, measure
from statserve.selection.tuning import Curve, Tuning, check, tune
from statserve.tables.table import Table, match, type_of
from statserve.tables.types.casting import cast_to
from statserve.values import Note, defined

KNN_TRAINING_ROWS = 5_000
GLIMPSE_ROWS = 2_000
RESIDUALS_KEPT = 20_000


class FitSpec(TrainingSpec):
    method: AnyMethod
    alias: str | None = Field(None, description="Points this alias at the model once it is fitted.")


@dataclass(frozen=True)
class _Fit:
    method: Method
    value: float
    preprocessor: Preprocessor
    design: Design
    findings: FitSummary
    legs: list[PathSummary]
    tuning: Tuning | None


def fit_model(model_id: str, table: Table, spec: FitSpec, test_table: Table | None = None) -> Model[Path]:
    prepared = prepare(table, spec, [spec.method], test_table)
    fit = _fit(spec, prepared)
    test, shown = None, None
    if rows := prepared.test:
        scores = score(fit.preprocessor, fit.findings.fitted, rows.values)
        test, shown = measure(scores, rows.y, rows.classes, prepared.scorer.costs), (scores, rows.y)
    notes = prepared.notes
    if spec.test and spec.test.refit:
        classes = prepared.schema.classes
        prepared = prepare(_joined(table, test_table), spec, [spec.method], hold_out=False)
        fit, shown = _fit(spec, prepared), shown if prepared.schema.classes == classes else None
        message = "The test error is that of a fit on the training rows. The model was then fitted on all rows."
        notes = [*notes, Note(code="refitted", message=message)]
    return _assemble(spec, prepared, fit, test, shown, notes).identified(model_id)


def _fit(spec: FitSpec, prepared: Prepared) -> _Fit:
    method: Method = spec.method
    sample = prepared.train
    if method.is_fixed and spec.cv is None:
        check(method, sample, None)
        grid = method.simplest_first(method.values or [])
        preprocessor, design = sample.preprocessed(method.encoding)
        findings = method.summarize(design, grid, 0, classes=prepared.schema.classes)
        return _Fit(
            method, grid[0], preprocessor, design, findings, [_leg(method, grid, design, findings.path, None, 0)], None
        )
    tuning = tune(method, sample, prepared.scorer)
    chosen, design = tuning.curve, tuning.split.whole
    findings = chosen.method.summarize(design, chosen.grid, tuning.index, classes=prepared.schema.classes)
    legs = []
    for curve in tuning.curves:
        if curve is chosen:
            legs.append(_leg(curve.method, curve.grid, design, findings.path, curve, tuning.index))
        else:
            other = sample.design(curve.method.encoding)
            legs.append(_leg(curve.method, curve.grid, other, curve.method.fit(other, curve.grid), curve, None))
    return _Fit(chosen.method, chosen.grid[tuning.index], tuning.split.preprocessor, design, findings, legs, tuning)


def _leg(
    method: Method, grid: Floats, design: Design, path: Path, curve: Curve | None, chosen: int | None
) -> PathSummary:
    estimates = scales = None
    if (linear := path.estimates(design.columns)) is not None:
        estimates, scales = np.nan_to_num(linear), design.data.moments.sd[: design.p]
    unknown = np.full(len(grid), np.nan)
    errors, spreads = (curve.errors, curve.standard_errors) if curve else (unknown, unknown)
    settings = [method.setting(value) for value in grid]
    return PathSummary(
        settings, design.columns.names, estimates, scales, [*map(defined, errors)], [*map(defined, spreads)], chosen
    )


def _assemble(
    spec: FitSpec,
    prepared: Prepared,
    fit: _Fit,
    test: Metrics | None,
    test_scores: tuple[Scores, Floats] | None,
    notes: list[Note],
) -> Model[Path]:
    schema, sample, costs = prepared.schema, prepared.train, prepared.scorer.costs
    design, findings, fitted = fit.design, fit.findings, fit.findings.fitted
    notes = notes + findings.notes

    X, y = design.X, design.y
    if fitted.neighbors and len(y) > KNN_TRAINING_ROWS:
        some = _some(len(y), KNN_TRAINING_ROWS)
        X, y = X.take(some), y[some]
        message = f"The training metrics are those of {KNN_TRAINING_ROWS:,} rows, drawn with seed 0."
        notes.append(Note(code="sampled_training_metrics", message=message))
    train_scores = fitted.predict(X)
    plot_sample = _plot_sample("training", train_scores, y, sample)
    cv = residuals = None
    if fit.tuning:
        held_out = fit.tuning.held_out()
        cv, plot_sample = (
            _cv_metrics(fit.tuning, *held_out, prepared),
            _plot_sample("cross-validated", *held_out, sample),
        )
        residuals = None if schema.classes or findings.variance else _conformal_scores(*held_out)
        notes += cautions.of_tuning(fit.tuning, tested=test is not None)
    metrics = Assessment(train=measure(train_scores, y, schema.classes, costs), test=test, cv=cv)
    leaks = cautions.of_leaks(metrics, honest_training=findings.estimates is not None and design.n > design.p + 1)
    notes += leaks or (cautions.of_spread(plot_sample) if findings.variance or residuals is not None else [])
    if test_scores:
        plot_sample = _plot_sample("test", *test_scores, sample)

    summary, intercept, coefficients = findings.summary, None, None
    if findings.estimates is not None:
        intercept, coefficients = named(design.columns.names, findings.estimates, schema.classes)
    info = ModelInfo(
        id="",
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
        dataset=spec.dataset,
        task="classification" if schema.classes else "regression",
        target=schema.target,
        features=schema.names,
        inputs=schema.inputs,
        classes=schema.classes,
        method=fit.method.model_dump(exclude_none=True) | fit.method.setting(fit.value) | findings.complexity,
        n_train=len(sample),
        intercept=intercept,
        coefficients=coefficients,
        test=spec.test,
        metrics=metrics,
        notes=notes,
    )
    rows = prepared.rows.astype(float) if fitted.neighbors else None
    return Model(
        info,
        schema,
        fit.preprocessor,
        fitted,
        costs,
        summary,
        fit.legs,
        findings.variance,
        residuals,
        rows,
        plot_sample,
    )


def _cv_metrics(tuning: Tuning, scores: Scores, y: Floats, prepared: Prepared) -> RegressionCv | ClassCv:
    scorer, curve = tuning.scorer, tuning.curve
    figures = dict(measure(scores, y, prepared.schema.classes, scorer.costs))
    se = defined(curve.standard_errors[tuning.index])
    figures |= {"folds": len(curve.counts), "seed": scorer.cv.seed, "metric": scorer.metric, "rule": scorer.cv.rule}
    if not prepared.schema.classes:
        return RegressionCv.model_validate(figures | {"se": se, "mse_se": se})
    wrong = replace(scorer, metric="error_rate").losses(scores, y)
    by_fold = replace(curve, sums=np.add.reduceat(wrong, curve.counts.cumsum() - curve.counts))
    return ClassCv.model_validate(figures | {"se": se, "error_rate_se": defined(by_fold.standard_errors[0])})


def _conformal_scores(scores: Scores, y: Floats) -> Floats:
    """Of very many residuals, evenly spaced ones are kept, which can only widen an interval."""
    residuals = np.sort(np.abs(np.nan_to_num(scores.values[:, 0, 0] - y)))
    kept = min(len(y), RESIDUALS_KEPT)
    return residuals[-(-np.arange(1, kept + 1) * (len(y) + 1) // (kept + 1)) - 1]


def _plot_sample(part: str, scores: Scores, y: Floats, sample: TrainingData) -> PlotSample:
    shown, inputs, input_y = _some(len(y), GLIMPSE_ROWS), None, None
    if len(sample.features) <= 2 and not any(feature.levels for feature in sample.features):
        rows = _some(len(sample), GLIMPSE_ROWS)
        if (rows := rows[~np.isnan(sample.values[rows]).any(axis=1)]).size:
            inputs, input_y = sample.values[rows], sample.y[rows]
    return PlotSample(part, y[shown], np.nan_to_num(scores.values[shown, 0]), inputs, input_y)  # type: ignore[arg-type]


def _some(n: int, most: int) -> Ints:
    return np.arange(n) if n <= most else np.sort(np.random.default_rng(0).choice(n, most, replace=False))


def _joined(table: Table, test_table: Table | None) -> Table:
    """The training table, with the test table's rows below it."""
    if test_table is None:
        return table
    below, there = [], dict.fromkeys(test_table.frame.columns)
    for cells in table.frame.get_columns():
        name = match(cells.name, there)
        usable = name is not None and cells.name not in table.mixed_columns and name not in test_table.mixed_columns
        found = cast_to(test_table.frame[name], type_of(cells.dtype)) if name and usable else None
        below.append(cells.clear(test_table.frame.height) if found is None else found.alias(cells.name))
    return replace(table, frame=pl.concat([table.frame, pl.DataFrame(below)], how="vertical_relaxed"))
