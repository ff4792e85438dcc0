"""Where one scenario's training sets and test points come from.

Each draws from its own child of the seed, so nothing depends on which process asks, or in what order.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator, SeedSequence

from statserve.numerics.arrays import Floats, Mask
from statserve.numerics.glm.families import default_family
from statserve.preprocessing.formula import Formula
from statserve.preprocessing.schema import Feature
from statserve.preprocessing.training import TrainingData
from statserve.simulation.populations import SyntheticPopulation, input_names
from statserve.simulation.specs import SimulationSpec

SYNTHETIC_TEST_POINTS = 1_000
DATASET_TEST_POINTS = 5_000

_TEST_STREAM = 0
_DESIGN_STREAM = 1
_REPLICATE_STREAM = 2


class Scenario(NamedTuple):
    dimension: int
    n_train: int
    noise_sd: float | None


@dataclass(frozen=True)
class Replicate:
    index: int
    train: TrainingData
    trained_on: Mask | None = None  # the test points that are among its rows, and so cannot score it


class Sampler(Protocol):
    points: Floats  # the test points' inputs
    truth: Floats  # points × 1, or points × classes
    exposure: Floats | None  # of each point, for a dataset that has them
    weights: Floats | None
    truth_is_known: bool  # otherwise `truth` holds noisy observations
    unsampled_share: float  # of the possible test points: 0 if another seed would have the same points

    def replicate(self, index: int) -> Replicate: ...


def generator(seed: int, *key: int) -> Generator:
    return np.random.default_rng(SeedSequence(seed, spawn_key=key))


def n_points(spec: SimulationSpec, dataset: TrainingData | None) -> int:
    if dataset is not None:
        return min(spec.test.n or DATASET_TEST_POINTS, len(dataset))
    if spec.test.points is None:
        return spec.test.n or SYNTHETIC_TEST_POINTS
    return 1 if spec.test.points == "origin" else len(spec.test.points)


def formula_of(dimension: int) -> Formula:
    return Formula.plain([Feature(name, "number") for name in input_names(dimension)])


class SyntheticSampler:
    truth_is_known = True
    exposure: Floats | None = None
    weights: Floats | None = None

    def __init__(self, spec: SimulationSpec, population: SyntheticPopulation, scenario: Scenario) -> None:
        self._seed = spec.seed
        self._population = population
        self._scenario = scenario
        self._formula = formula_of(scenario.dimension)
        self._family = default_family(len(population.labels or ()))
        self.points = self._test_points(spec)
        self.truth = population.expectation(self.points)
        self.unsampled_share = 1.0 if spec.test.points is None else 0.0
        is_fixed = spec.design == "fixed"
        self._fixed_design = self._inputs_and_truth(generator(spec.seed, _DESIGN_STREAM)) if is_fixed else None

    def replicate(self, index: int) -> Replicate:
        rng = generator(self._seed, _REPLICATE_STREAM, index)
        X, truth = self._fixed_design or self._inputs_and_truth(rng)
        y = self._population.respond(rng, truth, self._scenario.noise_sd)
        return Replicate(index, TrainingData(self._formula, X, y, self._family))

    def _test_points(self, spec: SimulationSpec) -> Floats:
        p = self._scenario.dimension
        if spec.test.points is None:
            return self._population.draw(generator(spec.seed, _TEST_STREAM), n_points(spec, None), p)
        if spec.test.points == "origin":
            return np.zeros((1, p))
        return np.array(spec.test.points, dtype=float)

    def _inputs_and_truth(self, rng: Generator) -> tuple[Floats, Floats]:
        X = self._population.draw(rng, self._scenario.n_train, self._scenario.dimension)
        return X, self._population.expectation(X)


class BootstrapSampler:
    """The observed target stands in for the truth. Copies of a row share a fold, or tuning would reward memory."""

    truth_is_known = False

    def __init__(self, spec: SimulationSpec, dataset: TrainingData, scenario: Scenario) -> None:
        self._seed = spec.seed
        self._dataset = dataset
        self._n_train = scenario.n_train
        rng = generator(spec.seed, _TEST_STREAM)
        self._test_rows = np.sort(rng.choice(len(dataset), n_points(spec, dataset), replace=False))
        test = dataset.take(self._test_rows)
        self.points = test.values
        self.exposure = test.exposure
        self.weights = test.weights
        y = test.y[:, np.newaxis]
        self.truth = (y == np.arange(dataset.n_classes)).astype(float) if dataset.n_classes else y
        self.unsampled_share = 1 - len(self._test_rows) / len(dataset)

    def replicate(self, index: int) -> Replicate:
        rng = generator(self._seed, _REPLICATE_STREAM, index)
        rows = rng.integers(len(self._dataset), size=self._n_train)
        train = replace(self._dataset.take(rows), groups=rows)
        return Replicate(index, train, trained_on=np.isin(self._test_rows, rows))
