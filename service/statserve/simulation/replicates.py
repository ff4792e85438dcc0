"""One method on one training set."""

from dataclasses import dataclass

import numpy as np

from statserve.methods.base import Method
from statserve.methods.paths import Path, Scores
from statserve.numerics.arrays import Floats, Ints, lazy
from statserve.preprocessing.design import Design
from statserve.selection.decisions import decide
from statserve.selection.tuning import Scorer, score_blocks, settle
from statserve.simulation.samplers import Replicate, Sampler
from statserve.simulation.sums import RunningSums

NEIGHBOR_TRAINING_ROWS = 200  # a search for every training row would cost more than all the rest


@dataclass(frozen=True)
class Sweep:
    """A variant of a method, with the values asked for, or None to tune it. One fit serves them all."""

    method: Method
    values: list[float] | None

    @lazy
    def grid(self) -> Floats:
        return self.method.simplest_first(self.values or [0.0])


@dataclass(frozen=True)
class ReplicateFit:
    sums: RunningSums
    predictions: Floats  # test points × grid × classes
    chosen: float | None  # the complexity, if it was tuned
    separated: bool


def fit_replicate(sweep: Sweep, replicate: Replicate, sampler: Sampler, scorer: Scorer) -> ReplicateFit:
    if sweep.values is None:
        method, chosen, design = settle(sweep.method, replicate.train, scorer)
        grid = np.array([chosen])
    else:
        method = sweep.method
        chosen = None
        design = replicate.train.design(method.encoding)
        grid = sweep.grid
    path = method.fit(design, grid)
    scores = path.predict(replicate.train.preprocessed(method.encoding)[0].design(sampler.points))

    rows = _training_rows_scored(scores, replicate)
    train_error = _train_error(path, design, rows, len(grid), scorer)
    sums = _sums(scores, sampler.truth, train_error, classifies=replicate.train.n_classes > 0)
    if replicate.trained_on is not None:
        sums.clear_points(replicate.trained_on)
    return ReplicateFit(sums, scores.values, chosen, separated=path.separated)


def _training_rows_scored(scores: Scores, replicate: Replicate) -> slice | Ints:
    """All of them, or for a search of neighbours a window that moves on with each replicate."""
    n = len(replicate.train)
    if scores.reach is None or n <= NEIGHBOR_TRAINING_ROWS:
        return slice(None)
    return (replicate.index * NEIGHBOR_TRAINING_ROWS + np.arange(NEIGHBOR_TRAINING_ROWS)) % n


def _train_error(path: Path, design: Design, rows: slice | Ints, grid_size: int, scorer: Scorer) -> Floats:
    X = design.X.take(rows)
    y = design.y[rows]
    error_scorer = Scorer(scorer.cv, "error_rate" if design.family.n_classes else "mse")
    total = np.zeros(grid_size)
    for block in score_blocks(len(y), design.p, grid_size, design.family.n_classes):
        total += error_scorer.losses(path.predict(X.take(block)), y[block]).sum(axis=0)
    return total / len(y)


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
        predicted = decide(scores, None)
        sums.votes = (predicted[:, :, np.newaxis] == np.arange(truth.shape[1])).astype(float)
    if scores.reach is not None:
        sums.neighbor_distance = np.einsum("ijk->ij", scores.reach)
    return sums
