"""What a model keeps of its scored rows, for pictures: curves from all of them, and a sample to draw."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.preprocessing.training import TrainingData
from statserve.selection.metrics import ascending, auc
from statserve.selection.scoring import ScoredRows
from statserve.values import require

Part = Literal["test", "cross-validated", "training"]

SAMPLED_ROWS = 2_000
CLASSES_CURVED = 8
ROC_POINTS = 500
MOST_BINS = 10
ROWS_PER_BIN = 12
EVEN_THRESHOLDS = np.arange(101) / 100
QUANTILE_THRESHOLDS = 50


@dataclass(frozen=True)
class ClassCurves:
    """Of one class against the rest."""

    k: int
    auc: float | None
    roc: Floats  # false and true positive rates (2 × points)
    calibration: Floats  # mean probability, observed share and number of rows (3 × bins of about equal counts)
    thresholds: Floats | None  # for two classes: each, from 0 up, and its false and true positives (3 × thresholds)


@dataclass(frozen=True)
class Diagnostics:
    part: Part  # the rows that were scored
    y: Floats  # of a sample of them
    predictions: Floats  # of that sample, for a regression
    curves: list[ClassCurves]
    inputs: Floats | None  # a sample of the training rows, if the features are one or two numbers
    input_y: Floats | None

    @classmethod
    def of(cls, part: Part, rows: ScoredRows, data: TrainingData) -> Self:
        shown = sampled_rows(0 if data.n_classes else len(rows.y), SAMPLED_ROWS)
        predictions = np.nan_to_num(rows.scores.values[shown, 0, 0])
        drawn = sampled_rows(len(data), SAMPLED_ROWS)
        drawable = len(data.features) <= 2 and not any(feature.levels for feature in data.features)
        drawn = drawn[~np.isnan(data.values[drawn]).any(axis=1)] if drawable else drawn[:0]
        return cls(
            part=part,
            y=rows.y[shown],
            predictions=predictions,
            curves=class_curves(rows, data.n_classes),
            inputs=data.values[drawn] if drawn.size else None,
            input_y=data.y[drawn] if drawn.size else None,
        )

    def check(self, n_features: int, n_classes: int) -> None:
        require(self.y.ndim == 1 and self.y.shape == self.predictions.shape, "its plots are amiss")
        require(n_classes or self.y.size, "its plots are amiss")
        for curves in self.curves:
            require(0 <= curves.k < n_classes, "a curve has no such class")
            require(curves.roc.shape[:-1] == (2,) and curves.calibration.shape[:-1] == (3,), "its curves are amiss")
            require(curves.roc.size and curves.calibration.size, "its curves are empty")
            require(curves.calibration[2].min() >= 1, "its curves are amiss")
            if n_classes == 2:
                counts = curves.thresholds
                require(counts is not None and counts.shape[:-1] == (3,) and counts.size, "its thresholds are amiss")
        require(n_classes < 2 or self.curves, "it has no curves")
        require(n_classes != 2 or len(self.curves) == 1, "its curves are amiss")
        if self.inputs is not None:
            n = 0 if self.input_y is None or self.input_y.ndim != 1 else len(self.input_y)
            require(n and n_features <= 2 and self.inputs.shape == (n, n_features), "its plots are amiss")


def class_curves(rows: ScoredRows, n_classes: int) -> list[ClassCurves]:
    """Of two classes, only the second's."""
    if n_classes < 2:
        return []
    return [_curves(k, rows) for k in ([1] if n_classes == 2 else range(min(n_classes, CLASSES_CURVED)))]


def sampled_rows(n: int, most: int) -> Ints:
    return np.arange(n) if n <= most else np.sort(np.random.default_rng(0).choice(n, most, replace=False))


class _Side:
    """The rows of a class, or of the rest, in ascending order of their probability of that class."""

    def __init__(self, probabilities: Floats, weights: Floats) -> None:
        self.probabilities, self.weights = ascending(probabilities, weights)
        self._cumulative = np.append(0, self.weights.cumsum())
        self.total = float(self._cumulative[-1])

    def weight_from(self, cuts: Floats) -> Floats:
        """Of the rows at or above each cut."""
        return np.asarray(self.total - self._cumulative[self.probabilities.searchsorted(cuts)])


def _sides(probabilities: Floats, positive: Mask, weights: Floats) -> list[_Side]:
    """The negative rows, then the positive."""
    return [_Side(probabilities[side], weights[side]) for side in (~positive, positive)]


def _curves(k: int, rows: ScoredRows) -> ClassCurves:
    probabilities = np.nan_to_num(rows.scores.values[:, 0, k])
    positive = rows.y == k
    weights = np.ones(len(positive)) if rows.weights is None else rows.weights
    sides = _sides(probabilities, positive, weights)
    ordered = np.sort(probabilities)
    area = auc(probabilities, positive, rows.weights, rows.folds)
    if rows.folds is None or area is None:
        roc = _roc(sides)
    else:
        roc = _roc_within_folds(probabilities, positive, weights, rows.folds)
    has_two_classes = rows.scores.values.shape[2] == 2
    return ClassCurves(
        k=k,
        auc=area,
        roc=roc,
        calibration=_calibration(sides, ordered),
        thresholds=_thresholds(sides, ordered) if has_two_classes else None,
    )


def _quantiles(ordered: Floats, count: int) -> Floats:
    """The least value, and those that part the rest into equal shares."""
    return ordered[np.arange(min(count, len(ordered))) * len(ordered) // max(min(count, len(ordered)), 1)]


def _thresholds(sides: list[_Side], ordered: Floats) -> Floats:
    """At every hundredth, and at round numbers near the quantiles, which a rare class needs."""
    quantiles = _quantiles(ordered, QUANTILE_THRESHOLDS).clip(0, 1)
    cuts = np.union1d(EVEN_THRESHOLDS, [float(f"{quantile:.2g}") for quantile in quantiles.tolist()])
    return np.array([cuts, *(side.weight_from(cuts) for side in sides)])


def _roc_within_folds(scores: Floats, positive: Mask, weights: Floats, folds: Ints) -> Floats:
    """The mean of the folds' curves, by their numbers of pairs. Like the AUC, its area, it compares no two fits."""
    curves = []
    pairs = []
    for rows in np.split(np.argsort(folds, kind="stable"), np.bincount(folds).cumsum()[:-1]):
        negatives, positives = _sides(scores[rows], positive[rows], weights[rows])
        if count := negatives.total * positives.total:
            curves.append(_roc([negatives, positives]))
            pairs.append(count)
    rates = np.unique(np.concatenate([false for false, _ in curves]))
    if len(rates) > ROC_POINTS:
        rates = np.linspace(0, 1, ROC_POINTS)
    # A curve may rise straight up at a rate, so take its height both on arriving and on leaving.
    arriving = [np.interp(-rates, -false[::-1], true[::-1]) for false, true in curves]
    leaving = [np.interp(rates, false, true) for false, true in curves]
    heights = np.average([arriving, leaving], axis=1, weights=pairs)
    return np.array([rates.repeat(2), heights.T.ravel()])


def _roc(sides: list[_Side]) -> Floats:
    """Its corners, or of very many, those at each side's quantiles. Rows tied at a cut make one straight stretch."""
    quantiles = np.concatenate([_quantiles(side.probabilities, ROC_POINTS // 2) for side in sides])
    cuts = np.union1d(quantiles, np.nextafter(quantiles, np.inf))
    cuts = np.append(cuts, np.inf)[::-1]
    return np.unique([side.weight_from(cuts) / (side.total or 1) for side in sides], axis=1)


def _calibration(sides: list[_Side], ordered: Floats) -> Floats:
    n_bins = int(np.clip(len(ordered) // ROWS_PER_BIN, 2, MOST_BINS))
    edges = np.append(np.unique(_quantiles(ordered, n_bins)), np.inf)
    negatives, positives = (-np.diff(side.weight_from(edges)) for side in sides)
    sums = np.zeros(len(edges))
    for side in sides:
        sums += np.append(0, (side.weights * side.probabilities).cumsum())[side.probabilities.searchsorted(edges)]
    totals = np.maximum(negatives + positives, np.finfo(float).tiny)
    return np.array([np.diff(sums) / totals, positives / totals, np.diff(ordered.searchsorted(edges))])
