"""Learning a regression's intervals from the residuals of rows that its fit did not see."""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import special

from statserve.errors import InvalidInput
from statserve.methods.base import FitSummary
from statserve.models.diagnostics import sampled_rows
from statserve.models.intervals import LEAST_MEAN, Conformal, Intervals
from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.glm.families import GAMMA_POWER, Tweedie
from statserve.numerics.location_scale import learn_location_scale
from statserve.preprocessing.training import TrainingData
from statserve.selection.copies import any_repeats, find_originals
from statserve.selection.folds import Folds, Units, divide
from statserve.selection.pipeline import Pipeline
from statserve.selection.scoring import ScoredRows, Scorer
from statserve.selection.splits import Split
from statserve.selection.tuning import Selection, check_feasible, held_out_scores
from statserve.values import Note

RESIDUALS_KEPT = 20_000
ENOUGH_RESIDUALS = 5_000  # for a fit that was not cross-validated
CALIBRATION_FOLDS = 5
ROWS_PER_COEFFICIENT = 30  # with so many, a linear fit's own residuals are all but as large as fresh ones
FEWEST_ROWS_FOR_A_FLOOR = 100  # after so many without a negative target, none is expected

SPREAD_FEATURES = 200  # the first so many are tried
SPREAD_VALUES = 2**17  # rows × features that the spread is learned from
FEWEST_SPREAD_ROWS = 2_000

FEWEST_ROWS_TO_DOUBT_T = 500
CLEAR_P_VALUE = 1e-4
CLEAR_Z = 4.0
CHECKED_QUANTILES = np.array([0.005, 0.025, 0.05, 0.1, 0.25, 0.75, 0.9, 0.95, 0.975, 0.995])

UNEVEN_ERRORS = Note(
    code="uneven_errors",
    message="Errors are clearly larger in some rows than in others, which t intervals do not follow."
    " Conformal intervals do.",
)


class _Predicted(NamedTuple):
    """Predictions for some training rows, as if they were new."""

    rows: Ints
    predictions: Floats
    units: Ints  # whose rows may have like residuals
    inflation: float = 1.0  # how much larger fresh rows' residuals would be

    def take(self, places: Ints) -> _Predicted:
        return _Predicted(self.rows[places], self.predictions[places], self.units[places], self.inflation)


def learn_intervals(
    data: TrainingData,
    selection: Selection,
    fit: FitSummary,
    pipeline: Pipeline,
    scorer: Scorer,
    *,
    trained: ScoredRows,
    held_out: ScoredRows | None,
) -> tuple[Intervals, list[Note]]:
    """`trained` are the fit's scores on its own rows, and `held_out` those of cross-validation, if it ran."""
    n_coefficients = fit.complexity.get("df") if fit.estimates is None else len(fit.estimates)
    if held_out and selection.split:
        predicted = _out_of_fold(held_out, data, selection.split.folds)
    elif n_coefficients and len(data) >= ROWS_PER_COEFFICIENT * n_coefficients:
        predicted = _as_if_fresh(trained, n_coefficients)
    else:
        try:
            predicted = _held_out_afresh(data, selection, scorer)
        except InvalidInput:  # a fit that only just has the rows that it needs
            return Intervals(fit.variance), []
    finite = np.flatnonzero(np.isfinite(predicted.predictions))
    kept = finite[sampled_rows(len(finite), RESIDUALS_KEPT)]
    if not len(kept):
        return Intervals(fit.variance), []
    predicted = predicted.take(kept)
    is_log = pipeline.path.smearing is not None
    power = data.family.power if isinstance(data.family, Tweedie) else GAMMA_POWER * is_log
    conformal, spread_p_value = _conformal(data, predicted, power)
    if fit.variance is None:
        return Intervals(conformal=conformal), []

    is_uneven = spread_p_value < CLEAR_P_VALUE
    is_doubtful = len(data) >= FEWEST_ROWS_TO_DOUBT_T and (is_uneven or _clearly_not_normal(data, predicted))
    # A t interval is for a row of weight 1, which may be like none of the weighted rows.
    if is_doubtful or data.weights is not None:
        return Intervals(fit.variance, conformal, "conformal"), []
    return Intervals(fit.variance, conformal, "t"), [UNEVEN_ERRORS] if is_uneven else []


def _out_of_fold(held_out: ScoredRows, data: TrainingData, folds: Folds) -> _Predicted:
    """A stretch of time, like a group, may err all one way."""
    rows = folds.scored_rows
    units = folds.of_row if folds.ordered else data.groups
    return _Predicted(rows, held_out.scores.values[:, 0, 0], rows if units is None else units[rows])


def _as_if_fresh(trained: ScoredRows, n_coefficients: float) -> _Predicted:
    """Fitting shrinks the residuals' variance by about 1 − p/n, and a fresh row's is larger by about 1 + p/n."""
    n = len(trained.y)
    rows = sampled_rows(n, RESIDUALS_KEPT)
    fitted = trained.scores.values[rows, 0, 0]
    return _Predicted(rows, fitted, rows, np.sqrt((n + n_coefficients) / (n - n_coefficients)))


def _held_out_afresh(data: TrainingData, selection: Selection, scorer: Scorer) -> _Predicted:
    """Of many rows, it is enough to hold out one small fold."""
    columns = [data.y, *data.values.T]
    every_row = np.arange(len(data))
    if data.groups is None and any_repeats(map(pl.Series, columns), every_row):
        data = replace(data, groups=find_originals(list(map(pl.Series, columns)), every_row))
    folds = divide(data, scorer.cv, default=max(CALIBRATION_FOLDS, len(data) // ENOUGH_RESIDUALS))
    folds = replace(folds, held_out=folds.held_out[: ceil(ENOUGH_RESIDUALS / folds.sizes[0])])
    check_feasible(selection.method, data, folds)
    held_out = held_out_scores(Split(selection.method, data, folds, scorer), selection.value)
    return _out_of_fold(held_out, data, folds)


def _conformal(data: TrainingData, predicted: _Predicted, power: float) -> tuple[Conformal, float]:
    """With the p-value of the spread's varying at all."""
    rows, predictions, units, inflation = predicted
    errors = (data.y[rows] - predictions) * inflation
    features = data.features[:SPREAD_FEATURES]
    learning = sampled_rows(len(rows), max(SPREAD_VALUES // len(features), FEWEST_SPREAD_ROWS))
    values = data.values[rows[learning], : len(features)]

    never_negative = power > 0 or bool(len(data) >= FEWEST_ROWS_FOR_A_FLOOR and data.y.min() >= 0)
    conformal = Conformal(errors, variance_power=power, never_negative=never_negative)
    residuals = errors[learning] / conformal.centre_and_spread(values, predictions[learning])[1]
    learned = learn_location_scale(
        np.ascontiguousarray(np.vstack([predictions[learning], values.T])),
        [False, *(bool(feature.levels) for feature in features)],
        residuals,
        Units.of(len(learning), units[learning]).of_row,
    )
    conformal = replace(conformal, shifts=learned.centre.curves, factors=learned.spread.curves)
    needed = max((curve.column for curve in [*conformal.shifts, *conformal.factors]), default=0)
    centre, spread = conformal.centre_and_spread(data.values[rows, :needed], predictions)
    scaled = (errors - centre) / spread
    scaled[learning] = (residuals - learned.centre.of_row) / learned.spread.of_row
    scaled[scaled * errors < 0] = 0  # a target between the prediction and the centre is inside every interval
    return replace(conformal, residuals=np.sort(np.nan_to_num(scaled))), learned.p_value


def _clearly_not_normal(data: TrainingData, predicted: _Predicted) -> bool:
    """Whether the share of residuals below some normal quantile is far from what that quantile promises."""
    y = data.y[predicted.rows]
    residuals = y - predicted.predictions
    if data.transform == "log":
        residuals = np.log(y) - np.log(np.maximum(predicted.predictions, LEAST_MEAN))
        residuals -= residuals.mean()  # the predictions are of the mean, which lies above the median
    cuts = special.ndtri(CHECKED_QUANTILES) * np.sqrt(np.mean(residuals**2))
    shares = np.sort(residuals).searchsorted(cuts) / len(y)
    standard_errors = np.sqrt(CHECKED_QUANTILES * (1 - CHECKED_QUANTILES) / len(y))
    return bool(cuts.any() and (np.abs(shares - CHECKED_QUANTILES) > CLEAR_Z * standard_errors).any())
