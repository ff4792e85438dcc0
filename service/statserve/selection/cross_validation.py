"""The one loop over folds: fit on the training part, and score the rows held out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from statserve.methods.paths import Scores, stacked
from statserve.numerics.arrays import Floats, Ints
from statserve.preprocessing.training import TrainingData
from statserve.runtime.threads import blocks, parallel
from statserve.selection.folds import Folds
from statserve.selection.scoring import ScoredRows, Scorer

BLOCK_SCORES = 2**18  # a block of rows is scored at once, in a few megabytes
FEWEST_BLOCK_ROWS = 64


class Predictor(Protocol):
    @property
    def separated(self) -> bool: ...

    def score(self, values: Floats, exposure: Floats | None = None) -> Scores: ...


class FoldFit(NamedTuple):
    """`loss_sums` has the held-out rows' summed loss at each grid point, where that is known without the rows."""

    predictor: Predictor
    loss_sums: Floats | None = None


@dataclass(frozen=True)
class CvLosses:
    """For each fold and grid point, sums over the held-out rows of their weight w and loss l."""

    sums: Floats  # Σwl, Σw²l and Σw²l² (3 × folds × grid); the last two are NaN where the rows were not scored
    fold_weights: Floats  # Σw and Σw² (2 × folds)
    n: int
    scores: Scores | None = None
    separated_folds: int = 0

    @property
    def errors(self) -> Floats:
        return np.asarray(self.sums[0].sum(axis=0) / self.fold_weights[0].sum())

    @property
    def standard_errors(self) -> Floats:
        """As `metrics.cv_standard_error` gives for one point."""
        weight, squared_weight = self.fold_weights.sum(axis=1)
        _, first, second = self.sums.sum(axis=1)
        n_folds = self.sums.shape[1]
        with np.errstate(all="ignore"):
            squares = (second - 2 * self.errors * first + self.errors**2 * squared_weight).clip(min=0)
            of_rows = np.sqrt(squares * np.divide(self.n, self.n - 1)) / weight
            fold_means = self.sums[0] / self.fold_weights[0, :, np.newaxis]
            of_folds = np.sqrt(fold_means.var(axis=0) / (n_folds - 1))
        return np.asarray(np.fmax(of_folds, of_rows))

    def joined(self, later: Self) -> Self:
        """With further grid points on the same folds."""
        return replace(self, sums=np.concatenate([self.sums, later.sums], axis=2), scores=None)


class _FoldLosses(NamedTuple):
    sums: Floats
    scores: list[Scores]
    separated: bool


def cross_validate(
    fit: Callable[[int], FoldFit],
    data: TrainingData,
    folds: Folds,
    scorer: Scorer,
    *,
    points: int = 1,
    keep_scores: bool = False,
    threads: bool = False,
) -> CvLosses:
    """`fit` gives a fold's fits, at so many grid `points`, from its training part alone."""

    def of_fold(fold: int) -> _FoldLosses:
        predictor, loss_sums = fit(fold)
        sums = np.zeros((3, points))
        if loss_sums is not None:
            sums[0] = loss_sums
            sums[1:] = np.nan
            return _FoldLosses(sums, [], predictor.separated)
        kept = []
        held_out = folds.rows(fold)
        for block in score_blocks(len(held_out), points, data.n_classes):
            rows = held_out[block]
            scores = predictor.score(data.values.take(rows, axis=0), _of_rows(data.exposure, rows))
            sums += _sums(scorer.losses(scores, data.y[rows]), _of_rows(data.weights, rows))
            if keep_scores:
                kept.append(scores)
        return _FoldLosses(sums, kept, predictor.separated)

    outcomes = parallel(of_fold, folds.held_out, worthwhile=threads)
    return CvLosses(
        sums=np.stack([outcome.sums for outcome in outcomes], axis=1),
        fold_weights=_fold_weights(data, folds),
        n=len(folds.scored_rows),
        scores=stacked([block for outcome in outcomes for block in outcome.scores]) if keep_scores else None,
        separated_folds=sum(outcome.separated for outcome in outcomes),
    )


def from_left_out_scores(scores: Scores, data: TrainingData, folds: Folds, scorer: Scorer) -> CvLosses:
    """The same as cross-validation with one row to a fold, from each row's scores when it is left out."""
    rows = folds.scored_rows
    scores = Scores(*(None if part is None else part[rows] for part in scores))  # type: ignore[arg-type]
    fold_weights = _fold_weights(data, folds)
    weights = fold_weights[0, :, np.newaxis]
    weighted = weights * scorer.losses(scores, data.y[rows])
    return CvLosses(np.array([weighted, weights * weighted, weighted**2]), fold_weights, len(rows), scores)


def out_of_fold(scores: Scores, data: TrainingData, folds: Folds) -> ScoredRows:
    """Kept scores, beside their rows' targets."""
    rows = folds.scored_rows
    return ScoredRows(scores, data.y[rows], _of_rows(data.weights, rows), folds.of_row[rows])


def score_blocks(n: int, points: int, n_classes: int) -> list[slice]:
    return blocks(n, max(BLOCK_SCORES // (points * max(n_classes, 1)), FEWEST_BLOCK_ROWS))


@np.errstate(over="ignore", invalid="ignore")  # a fit with almost no penalty can have a vast held-out deviance
def _sums(losses: Floats, weights: Floats | None) -> Floats:
    if weights is None:
        total = losses.sum(axis=0)
        return np.array([total, total, np.einsum("ij,ij->j", losses, losses)])
    weighted = losses * weights[:, np.newaxis]
    return np.array([weighted.sum(axis=0), weights @ weighted, np.einsum("ij,ij->j", weighted, weighted)])


def _fold_weights(data: TrainingData, folds: Folds) -> Floats:
    if data.weights is None:
        totals = np.array([folds.sizes, folds.sizes], dtype=float)
    else:
        totals = np.array([np.bincount(folds.of_row, data.weights**power) for power in (1, 2)])
    return totals[:, folds.held_out.start : folds.held_out.stop]


def _of_rows(column: Floats | None, rows: Ints) -> Floats | None:
    return None if column is None else column[rows]
