"""From a model's values to its predictions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from statserve.errors import InvalidInput
from statserve.models.cautions import UNEVEN
from statserve.models.model import Model
from statserve.numerics.arrays import Floats
from statserve.preprocessing.schema import Unseen
from statserve.preprocessing.screening import Finding
from statserve.selection.decisions import decide
from statserve.values import Label, Note, counted

DEFAULT_LEVEL = 0.95


class PredictOptions(NamedTuple):
    probabilities: bool = False
    interval: Literal["prediction", "confidence"] | None = None
    level: float = DEFAULT_LEVEL
    threshold: float | None = None
    unseen: Unseen | None = None  # None leaves it to the model
    show_levels: bool = False  # whether a refusal may list the training levels, which can be customers' names


@dataclass(slots=True)
class Prediction:
    """What every protocol encodes. Each array has an entry for each row."""

    model: str  # its id
    predictions: Floats | list[Label]
    lower: Floats | None = None
    upper: Floats | None = None
    classes: list[Label] | None = None
    probabilities: Floats | None = None  # rows × classes
    notes: list[Note] = field(default_factory=list)
    findings: Sequence[Finding] = ()  # behind the notes on rows


def check_options(model: Model[Any], options: PredictOptions) -> None:
    n_classes = len(model.schema.classes or ())
    if options.threshold is not None and n_classes != 2:
        detail = f"threshold is for two classes, and this model has {n_classes or 'none'}. Leave it out."
    elif options.probabilities and not n_classes:
        detail = "A regression has no probabilities. Use predict, or fit with task classification."
    elif options.interval and n_classes:
        detail = "Intervals, and their level, are for regression. For classes, ask for probabilities."
    else:
        return
    raise InvalidInput("wrong_task", detail)


def predict_values(
    model: Model[Any], values: Floats, options: PredictOptions, exposures: Floats | None = None, rows_before: int = 0
) -> Prediction:
    """Of a block of rows, with options that have been checked."""
    scores = model.score(values)
    outputs = scores.values[:, 0]
    if exposures is not None:
        outputs = outputs * exposures[:, np.newaxis]
    if not math.isfinite(np.vdot(outputs, outputs)) and not (finite := np.isfinite(outputs).all(axis=1)).all():
        row = rows_before + finite.argmin() + 1
        raise InvalidInput("not_finite", f"Row {row:,} is so far from the training rows that its prediction overflows.")
    if (classes := model.schema.classes) is not None:
        labels = model.labels[decide(scores, model.costs, options.threshold)[:, 0]].tolist()
        probabilities = np.ascontiguousarray(outputs) if options.probabilities else None
        return Prediction(model.info.id, labels, classes=classes, probabilities=probabilities)
    means = outputs.ravel()
    if not options.interval:
        return Prediction(model.info.id, means)
    margin = _margin(model, values, options)
    notes = [note for note in model.info.notes if note.code == UNEVEN]
    return Prediction(model.info.id, means, lower=means - margin, upper=means + margin, notes=notes)


def _margin(model: Model[Any], values: Floats, options: PredictOptions) -> Floats | float:
    """Exact for least squares. Otherwise conformal: the ⌈(n + 1)·level⌉-th least out-of-fold residual."""
    if spread := model.spread:
        of_new_row = options.interval == "prediction"
        return spread.half_width(model.encoding.design(values), options.level, of_new_row=of_new_row)
    if options.interval == "confidence":
        detail = "Confidence intervals need ols with more rows than terms. Ask for interval=prediction."
        raise InvalidInput("no_interval", detail)
    if model.summary.df_residual == 0 and model.residuals is None:
        detail = "The model has as many terms as rows, so its error is unknown. Fit on more rows."
        raise InvalidInput("no_interval", detail)
    if model.residuals is None:
        detail = 'This model\'s intervals come from cross-validation, which did not run. Fit it again with "cv": {}.'
        raise InvalidInput("no_interval", detail)
    n = len(model.residuals)
    if (rank := math.ceil((n + 1) * options.level - 1e-9)) > n:
        detail = f"{counted(n, 'out-of-fold residual')} support a level of at most {n / (n + 1):.5f}. Lower level."
        raise InvalidInput("no_interval", detail)
    return float(model.residuals[max(rank, 1) - 1])
