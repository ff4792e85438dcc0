"""Cross-validation, written once for every method. It serves fits, comparisons and replicates."""

from dataclasses import dataclass

import numpy as np

from statserve.errors import InvalidInput
from statserve.methods.base import Method
from statserve.methods.paths import Scores, stacked
from statserve.numerics.arrays import Floats, Ints
from statserve.preprocessing.design import Design, DesignShape
from statserve.preprocessing.sample import TrainingData
from statserve.runtime.threads import blocks, parallel
from statserve.selection.folds import Folds, Split, divide
from statserve.selection.metrics import losses
from statserve.selection.specs import CrossValidation, Metric
from statserve.settings import limits

KEPT_SCORES = 2**22  # up to this many held-out scores are kept; beyond it, the chosen point's are found again


@dataclass(frozen=True)
class Scorer:
    """How fits are compared."""

    cv: CrossValidation
    metric: Metric
    costs: Floats | None = None

    @staticmethod
    def of(cv: CrossValidation | None, n_classes: int, costs: Floats | None = None) -> "Scorer":
        cv = cv or CrossValidation()
        metric = cv.metric or ("mse" if not n_classes else "brier" if costs is None else "cost")
        if (metric == "mse") != (not n_classes):
            allowed = "brier, cost, error_rate or log_loss" if n_classes else "mse"
            raise InvalidInput("wrong_metric", f"cv.metric is {metric}, but this target needs {allowed}.")
        return Scorer(cv, metric, costs)

    def losses(self, scores: Scores, y: Floats) -> Floats:
        return losses(self.metric, scores, y, self.costs)


@dataclass(frozen=True)
class Curve:
    """One variant's summed losses (folds × grid), and how many rows each fold held out."""

    method: Method
    grid: Floats
    sums: Floats
    counts: Ints
    scores: Scores | None
    separated: int = 0

    @property
    def errors(self) -> Floats:
        return np.asarray(self.sums.sum(axis=0) / self.counts.sum())

    @property
    def standard_errors(self) -> Floats:
        if len(self.counts) < 2:
            return np.full(len(self.grid), np.nan)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray((self.sums / self.counts[:, np.newaxis]).std(axis=0, ddof=1) / np.sqrt(len(self.counts)))


@dataclass(frozen=True)
class Tuning:
    curves: list[Curve]
    curve: Curve
    index: int
    split: Split
    scorer: Scorer

    def held_out(self) -> tuple[Scores, Floats]:
        """The chosen point's out-of-fold scores, with the targets of their rows."""
        curve, folds = self.curve, self.split.folds
        if curve.scores is not None:
            scores = curve.scores.at(self.index)
        else:
            chosen = curve.grid[self.index : self.index + 1]
            scores = cross_validate(curve.method, self.split, chosen, self.scorer, keep=True).scores or Scores(chosen)
        rows = np.argsort(folds.of_row, kind="stable")[-len(scores.values) :]
        return scores, self.split.sample.y[rows]


def tune(method: Method, sample: TrainingData, scorer: Scorer) -> Tuning:
    """Cross-validate every variant and grid point on the same folds, and choose one."""
    folds = divide(sample, scorer.cv)
    variants = sorted(method.variants(), key=lambda variant: variant.encoding.degree)
    check(method, sample, folds)
    curves = []
    for variant in variants:
        split = Split(sample, folds, variant.encoding, variant.from_moments)
        curves.append(_curve(variant, split, scorer, share=len(variants)))
    errors = np.nan_to_num(np.concatenate([curve.errors for curve in curves]), nan=np.inf)
    best = int(errors.argmin())
    slack = np.concatenate([curve.standard_errors for curve in curves])[best] if scorer.cv.rule == "1se" else 0
    index = int(np.argmax(errors <= errors[best] * (1 + 1e-12) + np.nan_to_num(slack)))
    for curve in curves:
        if index < len(curve.grid):
            break
        index -= len(curve.grid)
    if curve is not curves[-1]:
        split = Split(sample, folds, curve.method.encoding, curve.method.from_moments)
    return Tuning(curves, curve, index, split, scorer)


def check(method: Method, sample: TrainingData, folds: Folds | None) -> None:
    """Refuse a complexity that the smallest training part cannot bear, or too many fits."""
    n = folds.smallest_training if folds else len(sample)
    variants = method.variants()
    for variant in variants:
        p = variant.encoding.width(sample.features)
        for value in [*variant.values] if variant.values else [None]:
            if reason := variant.why_infeasible(value, n, p):
                where = " in the smallest training part of the cross-validation" if folds else ""
                raise InvalidInput("impossible_method", f"{method.kind} cannot be fitted{where}: {reason}.")
    fits = len(variants) * (len(folds.held_out) if folds else 1)
    limits().check("max_fits", fits, "fits, counting folds", "Use fewer folds.")


def settle(method: Method, sample: TrainingData, scorer: Scorer) -> tuple[Method, float, Design]:
    """The variant and complexity to fit on the sample, with its design: as given, or tuned."""
    if method.is_fixed:
        return method, (method.values or [0.0])[0], sample.design(method.encoding)
    tuning = tune(method, sample, scorer)
    return tuning.curve.method, float(tuning.curve.grid[tuning.index]), tuning.split.whole


def _curve(method: Method, split: Split, scorer: Scorer, share: int) -> Curve:
    smallest, whole = split.folds.smallest_training, split.whole
    grid = method.simplest_first(method.values or method.automatic_grid(whole, smallest))
    keep = whole.n * len(grid) * max(whole.family.n_classes, 1) * share <= KEPT_SCORES
    curve = cross_validate(method, split, grid, scorer, keep)
    while method.values is None:
        errors = curve.errors
        best = int(errors.argmin())
        flat = np.ptp(errors[max(best - 2, 0) : best + 3]) <= 1e-7 * errors[best]
        more = method.simplest_first(method.extend_grid(whole, smallest, curve.grid, best))
        if flat or not len(more):
            break
        grid = method.simplest_first(np.concatenate([curve.grid, more]))
        extra = cross_validate(method, split, more, scorer, keep=False)
        sums = np.hstack([curve.sums, extra.sums] if grid[0] == curve.grid[0] else [extra.sums, curve.sums])
        curve = Curve(method, grid, sums, curve.counts, None)
    return curve


def cross_validate(method: Method, split: Split, grid: Floats, scorer: Scorer, keep: bool) -> Curve:
    sample, folds = split.sample, split.folds
    counts = folds.sizes[folds.held_out.start :]
    if len(counts) == len(sample) and split.shares_encoding and (scores := method.leave_one_out(split.whole, grid)):
        order = np.argsort(folds.of_row)
        return Curve(method, grid, scorer.losses(scores, sample.y)[order], counts, Scores(scores.values[order]))

    def of_fold(fold: int) -> tuple[Floats, list[Scores], bool]:
        preprocessor, train = split.training(fold)
        path = method.fit(train, grid)
        if not keep and (sums := split.squared_errors(fold, path)) is not None:
            return sums, [], False
        rows, sums, kept = folds.rows(fold), np.zeros(len(grid)), []
        for block in score_blocks(len(rows), train.p, len(grid), sample.n_classes):
            scores = path.predict(preprocessor.design(sample.values[rows[block]]))
            sums += scorer.losses(scores, sample.y[rows[block]]).sum(axis=0)
            kept += [scores] * keep
        return sums, kept, path.separated

    heavy = method.effort(DesignShape(split.whole.n, split.whole.p, sample.family), int(counts[0])) > 2e-3
    sums, kept, separated = zip(*parallel(of_fold, folds.held_out, heavy), strict=True)
    scores = stacked([block for fold in kept for block in fold]) if keep else None
    return Curve(method, grid, np.array(sums), counts, scores, sum(separated))


def score_blocks(n: int, p: int, points: int, n_classes: int) -> list[slice]:
    """Blocks of rows whose design and scores each take a few megabytes."""
    return blocks(n, max(min(2**20 // p, 2**18 // (points * max(n_classes, 1))), 64))
