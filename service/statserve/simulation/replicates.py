"""One method on one training set, added into running sums, so that memory does not grow with the replicates."""

from dataclasses import dataclass

import numpy as np

from statserve.methods.base import Method
from statserve.methods.paths import Scores
from statserve.numerics.arrays import Floats, Mask, lazy
from statserve.preprocessing.sample import TrainingData
from statserve.selection.decisions import decide
from statserve.selection.tuning import Scorer, is_separated, score_blocks, settle
from statserve.simulation.samplers import Sampler

NEIGHBOR_TRAINING_ROWS = 200  # a search for every training row would cost more than all the rest

# Sums over replicates. Those for each test point are points × grid, or points × grid × classes.
RunningSums = dict[str, Floats]


@dataclass(frozen=True)
class Sweep:
    """A variant of a method, with the values asked for, or None to tune it. One fit serves them all."""

    method: Method
    values: list[float] | None

    @lazy
    def grid(self) -> Floats:
        return self.method.simplest_first(self.values or [0.0])


def run(
    sweep: Sweep, world: Sampler, sample: TrainingData, scored: Mask | None, scorer: Scorer, r: int
) -> tuple[RunningSums, Floats]:
    """One replicate's terms, and its scores at the test points."""
    method, grid = sweep.method, sweep.grid
    if sweep.values is None:
        method, value, design = settle(method, sample, scorer)
        grid = np.array([value])
    else:
        design = sample.design(method.layout)
    path = method.fit(design, grid)
    test = path.predict(design.encoding.design(world.points))

    tally = _at_points(test, world.truth, sample.n_classes)
    tally["scored"] = np.ones((len(world.points), 1))
    if scored is not None:
        for sums in tally.values():
            sums[~scored] = 0
    X, y = design.X, design.y
    if test.reach is not None and len(y) > NEIGHBOR_TRAINING_ROWS:
        rows = (r * NEIGHBOR_TRAINING_ROWS + np.arange(NEIGHBOR_TRAINING_ROWS)) % len(y)
        X, y = X[rows], y[rows]
    error = Scorer(scorer.cv, "error_rate" if sample.n_classes else "mse")
    pieces = score_blocks(len(y), design.p, len(grid), sample.n_classes)
    trained = np.sum([error.losses(path.predict(X[block]), y[block]).sum(axis=0) for block in pieces], axis=0)
    overall = {"replicates": np.ones(1), "train_error": trained / len(y), "chosen": grid.copy()}
    return tally | overall | {"separated": np.full(1, float(is_separated(path)))}, test.values


def _at_points(scores: Scores, truth: Floats, n_classes: int) -> RunningSums:
    gaps = scores.values - truth[:, np.newaxis]
    if n_classes:
        votes = (decide(scores, None)[:, :, np.newaxis] == np.arange(n_classes)).astype(float)
        tally = {"gap": gaps, "square": np.einsum("ijk,ijk->ij", gaps, gaps), "votes": votes}
    else:
        tally = {"gap": gaps, "square": gaps[:, :, 0] ** 2}
    if scores.reach is not None:
        tally["distance"] = np.einsum("ijk->ij", scores.reach)
    return tally


def add(total: RunningSums, part: RunningSums) -> None:
    """The total takes over the arrays of its first part."""
    for name, sums in part.items():
        if name in total:
            total[name] += sums
        else:
            total[name] = sums
