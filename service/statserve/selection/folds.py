"""Dividing a sample for cross-validation."""

from dataclasses import dataclass

import numpy as np

from statserve.errors import InvalidInput
from statserve.methods.paths import Path
from statserve.numerics.arrays import Floats, Ints, Mask, lazy
from statserve.preprocessing.design import Design, FoldDesigns
from statserve.preprocessing.encoding import Encoding, Preprocessor
from statserve.preprocessing.sample import TrainingData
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
        self.preprocessor, design = sample.preprocessed(layout)
        self._unshared = self._folds_that_learn_otherwise()
        pools = from_moments and len(self._unshared) < len(folds.held_out)
        self._designs = FoldDesigns(design, folds.of_row, ordered=folds.ordered, from_moments=pools)
        self.whole = self._designs.whole

    def training(self, fold: int) -> tuple[Preprocessor, Design]:
        if fold in self._unshared:
            return self.sample.take(self.folds.training(fold)).preprocessed(self._layout)
        return self.preprocessor, self._designs.training(fold)

    def squared_errors(self, fold: int, path: Path) -> Floats | None:
        """Summed over the fold's rows at each grid point, where its moments give them without the rows."""
        return None if fold in self._unshared else self._designs.squared_errors(fold, path)

    @property
    def shares_encoding(self) -> bool:
        return not self._unshared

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
