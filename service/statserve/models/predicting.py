"""From a model's values to its predictions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from statserve.errors import InvalidInput
from statserve.models.calibration import UNEVEN_ERRORS
from statserve.models.intervals import IntervalKind, IntervalMethod
from statserve.models.model import Model
from statserve.numerics.arrays import Floats
from statserve.preprocessing.schema import Unseen
from statserve.preprocessing.screening import Finding
from statserve.values import Label, Note

DEFAULT_LEVEL = 0.95


class PredictOptions(NamedTuple):
    probabilities: bool = False
    interval: IntervalKind | None = None
    level: float = DEFAULT_LEVEL
    interval_method: IntervalMethod | None = None  # None leaves it to the model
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
    interval_method: IntervalMethod | None = None
    classes: list[Label] | None = None
    positive: Label | None = None  # the one of two classes that a threshold is about
    probabilities: Floats | None = None  # rows × classes
    notes: list[Note] = field(default_factory=list)
    findings: Sequence[Finding] = ()  # behind the notes on rows


def check_options(model: Model, options: PredictOptions) -> None:
    n_classes = model.family.n_classes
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
    model: Model, values: Floats, options: PredictOptions, exposures: Floats | None = None, rows_before: int = 0
) -> Prediction:
    """Of a block of rows, with options that have been checked."""
    scores = model.pipeline.score(values, exposures)
    outputs = scores.values.ravel()
    if not math.isfinite(np.vdot(outputs, outputs)) and not (is_finite := np.isfinite(scores.values)).all():
        row = rows_before + is_finite.all(axis=(1, 2)).argmin() + 1
        raise InvalidInput("not_finite", f"Row {row:,} is so far from the training rows that its prediction overflows.")
    if (classes := model.schema.classes) is not None:
        labels = model.labels[model.decision.at(options.threshold).decide(scores)[:, 0]].tolist()
        probabilities = outputs.reshape(len(values), -1) if options.probabilities else None
        return Prediction(
            model.info.id, labels, classes=classes, positive=model.info.positive, probabilities=probabilities
        )
    if not options.interval:
        return Prediction(model.info.id, outputs)
    lower, upper, method = model.intervals.bounds(
        model.pipeline, values, outputs, kind=options.interval, level=options.level, method=options.interval_method
    )
    notes = [note for note in model.info.notes if note.code == UNEVEN_ERRORS.code]
    # Format 1 kept neither the signs of its residuals nor their spread.
    follows_spread = method == "conformal" and model.intervals.conformal and model.intervals.conformal.signed
    return Prediction(model.info.id, outputs, lower, upper, method, notes=[] if follows_spread else notes)
