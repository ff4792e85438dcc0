"""Dividing training rows for cross-validation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.preprocessing.training import TrainingData
from statserve.selection.specs import CrossValidation
from statserve.values import counted, quoted

DEFAULT_FOLDS = 10


@dataclass(frozen=True)
class Units:
    """What a split never parts: groups of rows, or else single rows."""

    of_row: Ints
    count: int

    @classmethod
    def of(cls, n: int, groups: Ints | None) -> Self:
        if groups is None:
            return cls(np.arange(n), n)
        labels, of_row = np.unique(groups, return_inverse=True)
        return cls(of_row, len(labels))

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.of_row)

    def strata(self, classes: Floats) -> Ints:
        """Each unit's rarest class. Spreading units by it spreads a rare class."""
        labels = classes.astype(np.int64)
        by_rarity = np.argsort(np.bincount(labels), kind="stable")
        rarest = np.full(self.count, len(by_rarity))
        np.minimum.at(rarest, self.of_row, np.argsort(by_rarity)[labels])
        return np.asarray(by_rarity[rarest])


@dataclass(frozen=True)
class Folds:
    """Each row's fold, and those that are `held_out` in turn. An ordered fold trains on the folds before it."""

    of_row: Ints
    held_out: range
    ordered: bool = False

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.of_row)

    @cached_property
    def _rows_by_fold(self) -> Ints:
        return np.argsort(self.of_row.astype(np.min_scalar_type(len(self.sizes))), kind="stable")

    @cached_property
    def _starts(self) -> Ints:
        return np.append(0, self.sizes.cumsum())

    @property
    def scored_rows(self) -> Ints:
        """The rows that are held out, fold by fold."""
        return self._rows_by_fold[self._starts[self.held_out.start] : self._starts[self.held_out.stop]]

    @property
    def smallest_training(self) -> int:
        return int(self.sizes[0] if self.ordered else len(self.of_row) - self.sizes.max())

    def rows(self, fold: int) -> Ints:
        return self._rows_by_fold[self._starts[fold] : self._starts[fold + 1]]

    def training(self, fold: int) -> Mask:
        return np.asarray(self.of_row < fold if self.ordered else self.of_row != fold)

    def not_training(self, fold: int) -> Ints:
        return self._rows_by_fold[self._starts[fold] :] if self.ordered else self.rows(fold)


def divide(data: TrainingData, cv: CrossValidation, *, default: int = DEFAULT_FOLDS, window: int = 0) -> Folds:
    """`default` is the number of folds if `cv` has none, and `window` the rows that ordered folds want to start on."""
    units = Units.of(len(data), data.groups)
    most = units.count - 1 if cv.ordered else units.count
    count = _fold_count(cv, most, default)
    if not (1 if cv.ordered else 2) <= count <= most:
        raise _too_few(cv, units, count, most)
    if cv.ordered:
        return _expanding(units, count, window, exact=isinstance(cv.folds, int))
    order = np.random.default_rng(cv.seed).permutation(units.count)
    if data.n_classes:
        order = order[np.argsort(units.strata(data.y)[order], kind="stable")]
    of_unit = np.empty(units.count, dtype=np.int64)
    of_unit[order] = np.arange(units.count) % count
    return Folds(of_unit[units.of_row], range(count))


def divide_part(data: TrainingData, cv: CrossValidation, *, default: int = DEFAULT_FOLDS, window: int = 0) -> Folds:
    """For tuning within a training part, which may have too few groups for the folds that the whole had."""
    n_groups = Units.of(len(data), data.groups).count
    if n_groups < 2:
        return divide(replace(data, groups=None), CrossValidation(seed=cv.seed, ordered=cv.ordered), window=window)
    if isinstance(cv.folds, int) and cv.folds > n_groups - cv.ordered:
        cv = cv.model_copy(update={"folds": "loo"})
    return divide(data, cv, default=default, window=window)


def _fold_count(cv: CrossValidation, most: int, default: int) -> int:
    if cv.folds == "loo" or cv.one_fold_per_group:
        return most
    return cv.folds or min(default, most)


def _expanding(units: Units, count: int, window: int, *, exact: bool) -> Folds:
    """As scikit-learn's TimeSeriesSplit, unless its first window would be smaller than wanted."""
    wanted_rows = min(window, len(units.of_row) // 2)
    first_window = min(int(units.sizes.cumsum().searchsorted(wanted_rows)) + 1, units.count - 1)
    if not exact:
        count = min(count, units.count - first_window)
    fold_size = max(min(units.count // (count + 1), (units.count - first_window) // count), 1)
    from_the_end = np.arange(units.count)[::-1]
    of_unit = np.maximum(count - from_the_end // fold_size, 0)
    return Folds(of_unit[units.of_row], range(1, count + 1), ordered=True)


def _too_few(cv: CrossValidation, units: Units, count: int, most: int) -> InvalidInput:
    have = counted(units.count, "training row" if units.count == len(units.of_row) else "distinct training row")
    if cv.column is not None:
        have = f"{counted(units.count, 'value')} of {quoted(cv.column)}"
    remedy = "Ask for fewer folds." if most > 1 else "Name a method and its complexity, and leave out cv."
    return InvalidInput("too_few_rows", f"Cross-validation in {max(count, 2):,} folds needs more than {have}. {remedy}")
