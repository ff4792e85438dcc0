"""One method on one training set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from statserve.methods.base import Method
from statserve.methods.paths import Scores
from statserve.numerics.arrays import Floats, Ints
from statserve.preprocessing.training import TrainingData
from statserve.selection.cross_validation import score_blocks
from statserve.selection.decisions import DecisionRule
from statserve.selection.pipeline import Pipeline, Preprocessed
from statserve.selection.scoring import Scorer
from statserve.selection.tuning import folds_for, select
from statserve.simulation.samplers import Replicate, Sampler
from statserve.simulation.sums import RunningSums

NEIGHBOR_TRAINING_ROWS = 200  # a search for every training row would cost more than all the rest


@dataclass(frozen=True)
class Sweep:
    """A variant of a method, with the values asked for, or None to tune it. One fit serves them all."""

    method: Method
    values: list[float] | None

    @cached_property
    def grid(self) -> Floats:
        return self.method.simplest_first(self.values or [0.0])


@dataclass(frozen=True)
class ReplicateFit:
    sums: RunningSums
    predictions: Floats  # test points × grid × classes
    chosen: float | None  # the complexity, if it was tuned
    separated: bool


def fit_replicate(sweep: Sweep, replicate: Replicate, sampler: Sampler, scorer: Scorer) -> ReplicateFit:
    train = replicate.train
    if sweep.values is None:
        selection = select(sweep.method, train, scorer, folds_for(sweep.method, train, scorer))
        chosen = selection.value
        pipeline = selection.fit()
    else:
        chosen = None
        pipeline = Preprocessed.of(train, sweep.method.encoding).fit(sweep.method, sweep.grid)
    scores = pipeline.score(sampler.points, sampler.exposure)

    rows = _training_rows_scored(scores, replicate)
    train_error = _train_error(pipeline, train.take(rows), len(sweep.grid), scorer)
    sums = _sums(scores, sampler.truth, train_error, classifies=replicate.train.n_classes > 0)
    if replicate.trained_on is not None:
        sums.clear_points(replicate.trained_on)
    return ReplicateFit(sums, scores.values, chosen, separated=pipeline.separated)


def _training_rows_scored(scores: Scores, replicate: Replicate) -> slice | Ints:
    """All of them, or for a search of neighbours a window that moves on with each replicate."""
    n = len(replicate.train)
    if scores.reach is None or n <= NEIGHBOR_TRAINING_ROWS:
        return slice(None)
    return (replicate.index * NEIGHBOR_TRAINING_ROWS + np.arange(NEIGHBOR_TRAINING_ROWS)) % n


def _train_error(pipeline: Pipeline, rows: TrainingData, grid_size: int, scorer: Scorer) -> Floats:
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    total = np.zeros(grid_size)
    for block in score_blocks(len(rows), grid_size, rows.n_classes):
        scores = pipeline.score(rows.values[block], None if rows.exposure is None else rows.exposure[block])
        total += weights[block] @ scorer.losses(scores, rows.y[block], "error_rate" if rows.n_classes else "mse")
    return np.asarray(total / weights.sum())


def _sums(scores: Scores, truth: Floats, train_error: Floats, *, classifies: bool) -> RunningSums:
    error = scores.values - truth[:, np.newaxis]
    sums = RunningSums(
        replicates=np.ones(1),
        train_error=train_error,
        scored=np.ones((len(truth), 1)),
        error=error,
        squared_error=np.einsum("ijk,ijk->ij", error, error) if classifies else error[:, :, 0] ** 2,
    )
    if classifies:
        predicted = DecisionRule().decide(scores)
        sums.votes = (predicted[:, :, np.newaxis] == np.arange(truth.shape[1])).astype(float)
    if scores.reach is not None:
        sums.neighbor_distance = np.einsum("ijk->ij", scores.reach)
    return sums
