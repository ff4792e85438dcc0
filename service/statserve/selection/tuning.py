"""A method's complexity: as it was given, or chosen by cross-validation. It serves fits, comparisons and replicates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statserve.errors import InvalidInput
from statserve.methods.base import Method
from statserve.numerics.arrays import Floats
from statserve.preprocessing.steps.planning import design_shape
from statserve.preprocessing.training import TrainingData
from statserve.selection.cross_validation import CvLosses, out_of_fold
from statserve.selection.folds import DEFAULT_FOLDS, Folds, Units, divide, divide_part
from statserve.selection.pipeline import Pipeline, Preprocessed
from statserve.selection.scoring import ScoredRows, Scorer
from statserve.selection.splits import Split
from statserve.settings import limits

KEPT_SCORES = 2**22  # up to this many held-out scores are kept; beyond it, the chosen point's are found again
TIE = 1e-12
FLAT = 1e-7  # a curve that changes less than this, relatively, around its minimum is not followed further
ROWS_PER_COLUMN = 2  # that the first window of ordered folds wants; a search wants twice as many
FEWEST_ROWS_TO_SEARCH = 40


class Curve(NamedTuple):
    """One variant of a method along its grid, with its errors if it was cross-validated."""

    method: Method
    grid: Floats
    losses: CvLosses | None = None


@dataclass(frozen=True)
class Selection:
    """Point `index` of the `chosen` curve, to be fitted on `rows`."""

    curves: list[Curve]
    chosen: Curve
    index: int
    rows: Preprocessed
    split: Split | None = None

    @property
    def method(self) -> Method:
        return self.chosen.method

    @property
    def value(self) -> float:
        return float(self.chosen.grid[self.index])

    def fit(self) -> Pipeline:
        return self.rows.fit(self.method, np.array([self.value]))

    def held_out(self) -> ScoredRows | None:
        """The chosen point's out-of-fold scores, if it was cross-validated."""
        if self.split is None or self.chosen.losses is None:
            return None
        if self.chosen.losses.scores is None:
            return held_out_scores(self.split, self.value)
        return out_of_fold(self.chosen.losses.scores.at(self.index), self.split.data, self.split.folds)


def select(method: Method, data: TrainingData, scorer: Scorer, folds: Folds | None) -> Selection:
    """With `folds`, cross-validate every variant and grid point on them, and choose one."""
    check_feasible(method, data, folds)
    if folds is None:
        curve = Curve(method, np.array(method.values, dtype=float))
        return Selection([curve], curve, 0, Preprocessed.of(data, method.encoding))
    variants = sorted(method.variants(), key=lambda variant: variant.encoding.degree)
    searches = []
    for variant in variants:
        split = Split(variant, data, folds, scorer)
        searches.append(_search(split, kept_scores=KEPT_SCORES // len(variants)))
    curves = [Curve(variant, grid, losses) for variant, (grid, losses) in zip(variants, searches, strict=True)]
    points = [(curve, index) for curve in curves for index in range(len(curve.grid))]
    chosen, index = points[_simplest_good_enough([losses for _, losses in searches], scorer)]
    if chosen is not curves[-1]:
        split = Split(chosen.method, data, folds, scorer)
    return Selection(curves, chosen, index, split.whole, split)


def folds_for(
    method: Method, data: TrainingData, scorer: Scorer, *, asked: bool = False, nested: bool = False
) -> Folds | None:
    """None for a fixed method, unless cross-validation was `asked` for. `nested` data are a fold's training part."""
    if method.is_fixed and not asked:
        return None
    cv = scorer.cv
    if method.is_automatic and cv.one_fold_per_group and Units.of(len(data), data.groups).count > DEFAULT_FOLDS:
        cv = cv.model_copy(update={"folds": DEFAULT_FOLDS})  # a fit for each of many customers or days takes minutes
    window = first_window(method, data) if cv.ordered else 0
    return (divide_part if nested else divide)(data, cv, default=method.default_folds, window=window)


def first_window(method: Method, data: TrainingData) -> int:
    """How many rows the first of ordered folds should train on, for the method to show what it can do."""
    rows = ROWS_PER_COLUMN * (design_shape(data.formula, method.encoding, len(data), data.family).p + 1)
    return rows if method.is_fixed else max(2 * rows, FEWEST_ROWS_TO_SEARCH)


def held_out_scores(split: Split, value: float) -> ScoredRows:
    scores = split.cross_validate(np.array([value]), keep_scores=True).scores
    assert scores is not None
    return out_of_fold(scores, split.data, split.folds)


def check_feasible(method: Method, data: TrainingData, folds: Folds | None) -> None:
    """Refuse a complexity that the smallest training part cannot bear, or too many fits."""
    n = folds.smallest_training if folds else len(data)
    variants = method.variants()
    for variant in variants:
        p = design_shape(data.formula, variant.encoding, n, data.family).p
        for value in [*variant.values] if variant.values else [None]:
            if reason := variant.why_infeasible(value, n, p):
                where = " in the smallest training part of the cross-validation" if folds else ""
                raise InvalidInput("impossible_method", f"{method.kind} cannot be fitted{where}: {reason}.")
    fits = len(variants) * (len(folds.held_out) if folds else 1)
    limits().check("max_fits", fits, "fits, counting folds", "Use fewer folds.")


def _search(split: Split, kept_scores: int) -> tuple[Floats, CvLosses]:
    """An automatic grid goes on while its minimum lies near an edge, and the curve is not yet flat."""
    method = split.method
    design = split.whole.design
    smallest = split.folds.smallest_training
    grid = method.simplest_first(method.values or method.automatic_grid(design, smallest))
    n_scores = design.n * len(grid) * max(design.family.n_classes, 1)
    losses = split.cross_validate(grid, keep_scores=len(grid) == 1 or n_scores <= kept_scores)
    while method.values is None:
        errors = _comparable(losses.errors)
        best = int(errors.argmin())
        if errors[max(best - 2, 0) : best + 3].max() <= (1 + FLAT) * errors[best]:
            break
        further = method.simplest_first(method.extend_grid(design, smallest, grid, best))
        if not len(further):
            break
        further_losses = split.cross_validate(further, keep_scores=False)
        extended = method.simplest_first(np.concatenate([grid, further]))
        losses = losses.joined(further_losses) if extended[0] == grid[0] else further_losses.joined(losses)
        grid = extended
    return grid, losses


def _simplest_good_enough(curves: list[CvLosses], scorer: Scorer) -> int:
    """Its place among all the curves' points."""
    errors = _comparable(np.concatenate([losses.errors for losses in curves]))
    best = int(errors.argmin())
    slack = 0.0
    if scorer.cv.rule == "1se":
        slack = np.nan_to_num(np.concatenate([losses.standard_errors for losses in curves])[best])
    return int(np.argmax(errors <= errors[best] * (1 + TIE) + slack))


def _comparable(errors: Floats) -> Floats:
    return np.where(np.isnan(errors), np.inf, errors)
