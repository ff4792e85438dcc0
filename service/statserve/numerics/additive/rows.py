"""The training rows, binned, in an order of features and classes that depends on neither their places nor names."""

from collections.abc import Sequence

import numpy as np

from statserve.numerics.additive.features import Bins, Category, Feature, Number
from statserve.numerics.arrays import Floats, Ints
from statserve.runtime.control import checkpoint


class BinnedRows:
    """The features that vary, the most closely tied to the target first.

    `numbers` have NaN for gaps and `categories` hold codes. Features are indexed in that order.
    """

    def __init__(
        self, numbers: Sequence[Floats], categories: Sequence[Floats], y: Floats, n_classes: int, weights: Floats | None
    ) -> None:
        self.n_columns = len(numbers) + len(categories)
        self.y = y
        self.n_classes = n_classes
        self.weights = _as_counts(weights, len(y))
        classes = y.astype(np.int64) if n_classes else None
        # A class is scored by how common it is, since its index depends on its name.
        scores = y if classes is None else np.bincount(classes, self.weights).astype(float)[classes]
        scores = _centred(scores, self.weights)
        tie_breaks = self.weights * scores
        features: list[Feature] = []
        strengths = np.zeros((self.n_columns, max(n_classes, 1)))
        for index, column in enumerate([*numbers, *categories]):
            checkpoint()
            feature: Feature
            if index < len(numbers):
                feature = Number(index, column, self.weights, tie_breaks)
                bins = feature.fine.bins
            else:
                feature = Category(index, column, self.weights, tie_breaks)
                bins = feature.common_levels
            features.append(feature)
            strengths[index] = self._between_bins(bins, scores, classes, n_classes)
        self.features = [features[j] for j in _descending(strengths.sum(axis=1)) if features[j].varies]
        self.class_ranking = _descending(strengths.sum(axis=0))

    def _between_bins(self, bins: Bins, scores: Floats, classes: Ints | None, n_classes: int) -> Floats:
        """The sum of squares between the bins, of the target or of each class's indicator, less what chance gives."""
        size = bins.axis.size
        totals = bins.shares * self.weights.sum()
        if classes is None:
            sums = np.bincount(bins.of_row, self.weights * scores, minlength=size)[np.newaxis]
            variances = np.array([np.average(scores**2, weights=self.weights)])
        else:
            sums = np.bincount(classes * size + bins.of_row, self.weights, minlength=n_classes * size).reshape(-1, size)
            shares = sums.sum(axis=1) / totals.sum()
            sums = sums - np.outer(shares, totals)
            variances = shares * (1 - shares)
        occupied = totals > 0
        return np.asarray((sums[:, occupied] ** 2 / totals[occupied]).sum(axis=1) - variances * (occupied.sum() - 1))


def _as_counts(weights: Floats | None, n: int) -> Floats:
    """Whole numbers from 1 count repeated rows. Others, as a survey's, say nothing of how much evidence there is."""
    if weights is None:
        return np.ones(n)
    are_counts = weights.min() == 1 and (weights == weights.round()).all()
    return weights if are_counts else weights / weights.mean()


def _centred(values: Floats, weights: Floats) -> Floats:
    """And scaled to lie within ±1."""
    centred = values - np.average(values, weights=weights)
    return np.asarray(centred / (np.abs(centred).max() or 1))


def _descending(strengths: Floats) -> Ints:
    return np.argsort(-strengths.astype(np.float32), kind="stable")  # rounding errors must not break ties
