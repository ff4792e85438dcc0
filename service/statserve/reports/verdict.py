"""A model's error in plain words, beside that of guessing."""

import math
from dataclasses import dataclass

from statserve.models.info import ModelInfo
from statserve.reports.templating import figure, percent
from statserve.selection.metrics import ClassMetrics, Metrics
from statserve.values import counted

SPOKEN_DIGITS = 3
HEAVY_TAIL = 2  # RMSE over MAE, which for normal errors is 1.25
LEAST_GAIN = 0.01  # a smaller share of the guess's error is called no gain


@dataclass(frozen=True)
class Verdict:
    sentence: str
    basis: str


def honest_metrics(info: ModelInfo) -> tuple[str, Metrics]:
    """The rows that best stand for fresh ones, and the errors on them."""
    if info.metrics.test:
        return "test", info.metrics.test
    if info.metrics.cv:
        return "cross-validated", info.metrics.cv
    return "training", info.metrics.train


def verdict(info: ModelInfo) -> Verdict:
    part, metrics = honest_metrics(info)
    rows = "On its own training rows" if part == "training" else "On rows that it had not seen"
    if isinstance(metrics, ClassMetrics):
        return Verdict(f"{rows}, {_of_classes(metrics)}", _basis(info, metrics))
    sentence = f"{rows}, {_of_numbers(info.target, metrics.rmse, metrics.r2)}"
    basis = f"{_basis(info, metrics)} A typical miss is the root mean squared error."
    if metrics.rmse and metrics.mae and metrics.rmse > HEAVY_TAIL * metrics.mae:
        basis += f" A few large misses dominate it: the average miss is {figure(metrics.mae, SPOKEN_DIGITS)}."
    return Verdict(sentence, basis)


def _of_numbers(target: str, rmse: float | None, r2: float | None) -> str:
    if rmse is None:
        return f"this model's misses of {target} are too large to measure."
    error = f"this model typically misses {target} by {figure(rmse, SPOKEN_DIGITS)}."
    if r2 is None or r2 >= 1:
        return error
    guess = rmse / math.sqrt(1 - r2)  # R² compares the two squared errors
    return f"{error} Guessing the average would miss by {figure(guess, SPOKEN_DIGITS)}, so {_gain(rmse, guess)}."


def _of_classes(metrics: ClassMetrics) -> str:
    sizes = [sum(row) for row in metrics.confusion]
    commonest = metrics.classes[sizes.index(max(sizes))]
    guess = 1 - max(sizes) / sum(sizes)
    return (
        f"this model picks the wrong class {percent(metrics.error_rate)} of the time. Always guessing the commonest,"
        f" “{commonest}”, would be wrong {percent(guess)} of the time, so {_gain(metrics.error_rate, guess)}."
    )


def _gain(error: float, guess: float) -> str:
    if error >= (1 - LEAST_GAIN) * guess:
        return "by this measure the model does no better"
    return f"the model has {percent(1 - error / guess)} less error"


def _basis(info: ModelInfo, metrics: Metrics) -> str:
    if info.metrics.test:
        return f"Measured on {counted(metrics.n, 'test row')}, held back from fitting and tuning."
    if info.metrics.cv:
        return f"Measured on {counted(metrics.n, 'row')}, by cross-validation in {info.metrics.cv.folds:,} folds."
    return "Training rows flatter a model. Fit it with test rows or cross-validation to see its error on fresh ones."
