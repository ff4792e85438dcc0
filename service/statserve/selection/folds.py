"""Dividing a sample for cross-validation."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from statserve.errors import InvalidInput
from statserve.methods.paths import LinearPath, Path
from statserve.numerics.arrays import Floats, Ints, Mask, lazy
from statserve.numerics.moments import Moments, moments, pooled
from statserve.preprocessing.encoding import Encoding
from statserve.preprocessing.sample import Design, TrainingData
from statserve.runtime.threads import parallel
from statserve.selection.specs import CrossValidation
from statserve.values import counted, quoted


@dataclass(frozen=True)
class Folds:
    """Each row's fold. Ordered folds train on the folds before them, so the first is never held out."""

    of_row: Ints
    ordered: bool

    @lazy
    def sizes(self) -> Ints:
        return np.bincount(self.of_row)

    @lazy
    def held_out(self) -> range:
        return range(int(self.ordered), len(self.sizes))

    @property
    def smallest_training(self) -> int:
        return int(self.sizes[0] if self.ordered else len(self.of_row) - self.sizes.max())

    def training(self, fold: int) -> Mask:
        return np.asarray(self.of_row < fold if self.ordered else self.of_row != fold)

    def rows(self, fold: int) -> Ints:
        return np.flatnonzero(self.of_row == fold)


def divide(sample: TrainingData, cv: CrossValidation) -> Folds:
    """The units that are dealt into folds are the sample's groups, or else its rows."""
    groups = None if sample.groups is None else np.unique(sample.groups, return_inverse=True)[1]
    units = len(sample) if groups is None else int(groups.max()) + 1
    most = units - cv.ordered
    count = most if cv.folds == "loo" or (cv.column and not cv.folds) else cv.folds or min(10, most)
    if not 2 - cv.ordered <= count <= most:
        have = f"{counted(units, 'value')} of {quoted(cv.column)}" if cv.column else counted(units, "training row")
        remedy = "Ask for fewer folds." if most > 1 else "Fix the complexity with a number, and leave out cv."
        raise InvalidInput(
            "too_few_rows", f"Cross-validation in {max(count, 2):,} folds needs more than {have}. {remedy}"
        )
    if cv.ordered:
        of_unit = np.maximum(count - np.arange(units)[::-1] // (units // (count + 1)), 0)
    else:
        order = np.random.default_rng(cv.seed).permutation(units)
        if sample.n_classes and groups is None:
            order = order[np.argsort(sample.y[order], kind="stable")]
        of_unit = np.empty(units, dtype=np.int64)
        of_unit[order] = np.arange(units) % count
    return Folds(of_unit if groups is None else of_unit[groups], cv.ordered)


class Split:
    """The design of each training part, exactly as if it were fitted by hand.

    Where a part would learn the same encoding as the whole, it shares the whole's matrix. For a method that
    works from `moments`, those of a few cells of folds are found once, and pooled into each part's.
    """

    def __init__(self, sample: TrainingData, folds: Folds, layout: Encoding, from_moments: bool) -> None:
        self.sample, self.folds, self._layout = sample, folds, layout
        self.whole = sample.design(layout)
        self._unshared = self._folds_that_learn_otherwise()
        n, p, n_folds = self.whole.n, self.whole.p, len(folds.sizes)
        self._cells: list[Moments] = []
        if from_moments and len(self._unshared) < len(folds.held_out) and folds.smallest_training > p:
            n_cells = min(n_folds, 32, max(n // p, 2**22 // p**2))
            self._cell_of_row = folds.of_row * n_cells // n_folds
            members = [self._cell_of_row == cell for cell in range(n_cells)]
            self._cells = parallel(self._moments, members, n * p > 10**5)
            self.whole = self.whole.part(None, partial(pooled, self._cells))

    def training(self, fold: int) -> Design:
        mask = self.folds.training(fold)
        if fold in self._unshared:
            return self.sample.take(mask).design(self._layout)
        return self.whole.part(np.flatnonzero(mask), partial(self._pooled, fold, mask) if self._cells else None)

    def squared_errors(self, fold: int, path: Path) -> Floats | None:
        """Summed over the fold's rows at each grid point, where its moments give them without the rows."""
        known = len(self._cells) == len(self.folds.sizes) and fold not in self._unshared
        if not known or not isinstance(path, LinearPath) or path.n_classes:
            return None
        return self._cells[fold].squared_errors(path.intercepts[:, 0], path.coefficients[:, :, 0])

    @property
    def shares_encoding(self) -> bool:
        return not self._unshared

    def _moments(self, mask: Mask) -> Moments:
        return moments(self.whole.data.X, self.whole.data.Y, np.flatnonzero(mask), gram=True)

    def _pooled(self, fold: int, training: Mask) -> Moments:
        own = fold * len(self._cells) // len(self.folds.sizes)
        parts = self._cells[:own] + ([] if self.folds.ordered else self._cells[own + 1 :])
        if len(self._cells) < len(self.folds.sizes) and (rest := training & (self._cell_of_row == own)).any():
            parts.append(self._moments(rest))
        return pooled(parts)

    def _folds_that_learn_otherwise(self) -> set[int]:
        """All, if there are means to impute; otherwise those whose training part lacks a level."""
        sample, folds = self.sample, self.folds
        if sample.imputes and np.isnan(sample.values).any():
            return set(folds.held_out)
        unshared: set[int] = set()
        for j, feature in enumerate(sample.features):
            if feature.levels:
                codes = sample.values[:, j].astype(np.int64)
                first, last = np.full(len(feature.levels), len(folds.sizes)), np.full(len(feature.levels), -1)
                np.minimum.at(first, codes, folds.of_row)
                np.maximum.at(last, codes, folds.of_row)
                unshared.update(
                    range(1, first[last >= 0].max() + 1) if folds.ordered else first[first == last].tolist()
                )
        return unshared
