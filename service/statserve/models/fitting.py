"""From a table and a specification to a Model."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from statserve.methods.base import FitSummary
from statserve.models import leaks
from statserve.models.calibration import learn_intervals
from statserve.models.diagnostics import Diagnostics, sampled_rows
from statserve.models.info import Assessment, ClassCv, ModelInfo, RegressionCv, named
from statserve.models.intervals import Intervals
from statserve.models.model import Model
from statserve.models.path_summaries import summarize_paths
from statserve.models.preparing import Candidate, Prepared, prepare, prepare_all_rows
from statserve.models.profile import TrainingProfile
from statserve.models.specs import FitSpec
from statserve.numerics.design import DesignMatrix
from statserve.preprocessing.schema_learning import with_ranges
from statserve.preprocessing.training import TrainingData
from statserve.selection.metrics import Metrics, cv_standard_error, measure
from statserve.selection.pipeline import Pipeline
from statserve.selection.scoring import ScoredRows
from statserve.selection.tuning import Selection, check_feasible, folds_for, select
from statserve.tables.table import Table
from statserve.values import Note, counted

NEIGHBOR_TRAINING_ROWS = 5_000  # a search for every training row would cost more than all the rest

REFITTED = Note(
    code="refitted",
    message="The test error is that of a fit on the training rows. The model was then fitted on all rows.",
)
NO_STANDARD_ERRORS = Note(
    code="no_standard_errors",
    message="Standard errors and p-values are left out, as imputed values would make them too small."
    " Fitting with `missing` set to `drop` gives them.",
)


@dataclass(frozen=True)
class _Fit:
    prepared: Prepared
    selection: Selection
    summary: FitSummary
    pipeline: Pipeline


@dataclass(frozen=True)
class _Test:
    metrics: Metrics
    rows: ScoredRows | None  # for the pictures, if they are about the final model's classes


def fit_model(model_id: str, table: Table, spec: FitSpec, test_table: Table | None = None) -> Model:
    candidate = Candidate(spec, spec.method)
    fit = _fit(spec, prepare(table, [candidate], test_table))
    notes = fit.prepared.notes
    test = None
    if rows := fit.prepared.test:
        scored = rows.scored(fit.pipeline, reserved=fit.prepared.memory)
        test = _Test(measure(scored, fit.prepared.scorer, rows.classes), scored)
    if test and spec.test and spec.test.refit:
        tested = fit.prepared
        fit = _fit(spec, prepare_all_rows(table, candidate, tested, test_table))
        test = test if fit.prepared.schema.classes == tested.schema.classes else replace(test, rows=None)
        notes = [*fit.prepared.notes, *tested.test_notes, REFITTED]
    return _model(spec, fit, test, notes).identified(model_id)


def check_fit(table: Table, spec: FitSpec, test_table: Table | None = None) -> None:
    """Refuse what can be refused without fitting."""
    prepared = prepare(table, [Candidate(spec, spec.method)], test_table)
    folds = folds_for(spec.method, prepared.train, prepared.scorer, asked=spec.asks_for_cv)
    check_feasible(spec.method, prepared.train, folds)


def _fit(spec: FitSpec, prepared: Prepared) -> _Fit:
    data = prepared.train
    folds = folds_for(spec.method, data, prepared.scorer, asked=spec.asks_for_cv)
    selection = select(spec.method, data, prepared.scorer, folds)
    summary = selection.method.summarize(
        selection.rows.design,
        selection.chosen.grid,
        selection.index,
        classes=prepared.schema.classes,
        standard_errors=not data.formula.incomplete,
    )
    return _Fit(prepared, selection, summary, selection.rows.pipeline(summary.fitted))


def _model(spec: FitSpec, fit: _Fit, test: _Test | None, notes: list[Note]) -> Model:
    prepared = fit.prepared
    data = prepared.train
    schema = with_ranges(prepared.schema, data.summary)
    selection = fit.selection
    trained = _training_scores(data, selection.rows.design.X, fit.pipeline)
    held_out = selection.held_out()
    metrics = Assessment(
        train=measure(trained, prepared.scorer, schema.classes),
        test=test.metrics if test else None,
        cv=_cv_metrics(held_out, prepared) if held_out else None,
    )
    notes = notes + fit.summary.notes + _notes(fit, metrics)
    intervals = Intervals()
    if not data.family.has_classes:
        intervals, interval_notes = learn_intervals(
            data, selection, fit.summary, fit.pipeline, prepared.scorer, trained=trained, held_out=held_out
        )
        notes += interval_notes

    intercept = None
    coefficients = None
    if fit.summary.estimates is not None:
        intercept, coefficients = named(fit.pipeline.preprocessor.columns.names, fit.summary.estimates, schema.classes)
    method = selection.method
    as_fitted = method.model_dump(exclude_none=True) | method.setting(selection.value) | fit.summary.complexity
    info = ModelInfo(
        id="",
        name=spec.name,
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
        dataset=spec.dataset,
        task=prepared.task,
        target=schema.target,
        features=schema.names,
        inputs=schema.inputs,
        classes=schema.classes,
        method=fit.summary.chosen_method or as_fitted,
        n_train=len(data),
        intercept=intercept,
        coefficients=coefficients,
        test=spec.test,
        metrics=metrics,
        notes=notes,
        spec=spec,
    )
    return Model(
        info=info,
        schema=schema,
        pipeline=fit.pipeline,
        family=data.family,
        decision=prepared.scorer.decision,
        intervals=intervals,
        summary=fit.summary.summary,
        paths=summarize_paths(selection, fit.summary, data, metrics.cv.se if metrics.cv else None),
        diagnostics=_diagnostics(data, test.rows if test else None, held_out, trained),
        profile=TrainingProfile.of(prepared.inputs, data, fit.pipeline, trained),
        redundancies=fit.summary.redundancies,
        training_rows=prepared.rows.astype(float) if fit.pipeline.path.neighbors else None,
    )


def _diagnostics(
    data: TrainingData, test: ScoredRows | None, held_out: ScoredRows | None, trained: ScoredRows
) -> Diagnostics:
    """Of the rows that say most about fresh ones."""
    if test:
        return Diagnostics.of("test", test, data)
    if held_out:
        return Diagnostics.of("cross-validated", held_out, data)
    return Diagnostics.of("training", trained, data)


def _training_scores(data: TrainingData, X: DesignMatrix, pipeline: Pipeline) -> ScoredRows:
    if pipeline.path.neighbors and len(data) > NEIGHBOR_TRAINING_ROWS:
        rows = sampled_rows(len(data), NEIGHBOR_TRAINING_ROWS)
        data = data.take(rows)
        X = X.take(rows)
    return ScoredRows(pipeline.score_encoded(X, data.exposure), data.y, data.weights)


def _cv_metrics(held_out: ScoredRows, prepared: Prepared) -> RegressionCv | ClassCv:
    assert held_out.folds is not None
    scorer = prepared.scorer
    classes = prepared.schema.classes
    losses = scorer.losses(held_out.scores, held_out.y)[:, 0]
    folding = {
        "folds": int(np.ptp(held_out.folds)) + 1,
        "seed": scorer.cv.seed,
        "metric": scorer.metric,
        "rule": scorer.cv.rule,
        "se": cv_standard_error(losses, held_out.weights, held_out.folds),
    }
    return (ClassCv if classes else RegressionCv).model_validate(dict(measure(held_out, scorer, classes)) | folding)


def _notes(fit: _Fit, metrics: Assessment) -> list[Note]:
    """On what the figures cannot be trusted for."""
    data = fit.prepared.train
    notes = []
    if data.formula.incomplete and fit.selection.method.has_standard_errors:
        notes.append(NO_STANDARD_ERRORS)
    if metrics.train.n < len(data):
        message = f"The training metrics are those of {metrics.train.n:,} rows, drawn with seed 0."
        notes.append(Note(code="sampled_training_metrics", message=message))
    if (tried := sum(len(curve.grid) for curve in fit.selection.curves)) > 1:
        remedy = "The test rows took no part in it." if metrics.test else "Test rows, or a comparison, avoid this."
        message = f"Cross-validation chose among {tried:,} settings, so its error is slightly optimistic. {remedy}"
        notes.append(Note(code="optimistic_cv", message=message))
    if (losses := fit.selection.chosen.losses) and losses.separated_folds:
        folds = counted(losses.separated_folds, "fold")
        message = f"In {folds} the classes were completely separated; a separating fit was scored."
        notes.append(Note(code="separated_folds", message=message))
    cannot_memorise = fit.summary.estimates is not None and len(data) > len(fit.summary.estimates)
    honest = metrics.test or metrics.cv or (metrics.train if cannot_memorise else None)
    return notes + leaks.leak_notes(data, is_nearly_perfect=leaks.nearly_perfect(honest))
