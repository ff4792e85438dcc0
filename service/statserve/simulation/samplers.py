"""Where one scenario's training sets and test points come from.

Each draws from its own child of the seed, so nothing depends on which process asks, or in what order.
"""

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator, SeedSequence

from statserve.numerics.arrays import Floats, Mask
from statserve.preprocessing.sample import TrainingData
from statserve.preprocessing.schema import Feature
from statserve.simulation.populations import Known, input_names
from statserve.simulation.specs import SimulationSpec

_TEST, _DESIGN, _REPLICATE = range(3)


class Scenario(NamedTuple):
    dimension: int
    n_train: int
    noise_sd: float | None


class Sampler(Protocol):
    points: Floats  # the test points' values
    truth: Floats  # points × 1, or points × classes
    undrawn: float  # the share of the points' sampling variance that remains: 0 if another seed has the same points

    def replicate(self, r: int) -> tuple[TrainingData, Mask | None]:
        """A training set, and the test points that it may be scored on, if not all."""


def generator(seed: int, *key: int) -> Generator:
    return np.random.default_rng(SeedSequence(seed, spawn_key=key))


def n_points(spec: SimulationSpec, source: TrainingData | None) -> int:
    if source is not None:
        return min(spec.test.n or 5_000, len(source))
    if spec.test.points is None:
        return spec.test.n or 1_000
    return 1 if spec.test.points == "origin" else len(spec.test.points)


def features_of(dimension: int) -> list[Feature]:
    return [Feature(name, "number") for name in input_names(dimension)]


class Drawn:
    def __init__(self, spec: SimulationSpec, population: Known, scenario: Scenario) -> None:
        self._seed, self._population, self._scenario = spec.seed, population, scenario
        p, given = scenario.dimension, spec.test.points
        if given is None:
            self.points = population.draw(generator(spec.seed, _TEST), n_points(spec, None), p)
        else:
            self.points = np.zeros((1, p)) if given == "origin" else np.array(given, dtype=float)
        self.truth, self.undrawn = population.expectation(self.points), float(given is None)
        self._features = features_of(p)
        self._fixed = self._inputs(generator(spec.seed, _DESIGN)) if spec.design == "fixed" else None

    def _inputs(self, rng: Generator) -> tuple[Floats, Floats]:
        X = self._population.draw(rng, self._scenario.n_train, self._scenario.dimension)
        return X, self._population.expectation(X)

    def replicate(self, r: int) -> tuple[TrainingData, None]:
        rng = generator(self._seed, _REPLICATE, r)
        X, truth = self._fixed or self._inputs(rng)
        y = self._population.respond(rng, truth, self._scenario.noise_sd)
        return TrainingData(self._features, X, y, len(self._population.labels or ())), None


class Bootstrapped:
    """The observed target stands in for the truth. Copies of a row share a fold, or tuning would reward memory."""

    def __init__(self, spec: SimulationSpec, source: TrainingData, scenario: Scenario) -> None:
        self._seed, self._source, self._n_train = spec.seed, source, scenario.n_train
        self._rows = np.sort(generator(spec.seed, _TEST).choice(len(source), n_points(spec, source), replace=False))
        self.points, y = source.values[self._rows], source.y[self._rows, np.newaxis]
        self.truth = (y == np.arange(source.n_classes)) * 1.0 if source.n_classes else y
        self.undrawn = 1 - len(self._rows) / len(source)

    def replicate(self, r: int) -> tuple[TrainingData, Mask]:
        rows = generator(self._seed, _REPLICATE, r).integers(len(self._source), size=self._n_train)
        return replace(self._source.take(rows), groups=rows), ~np.isin(self._rows, rows)
