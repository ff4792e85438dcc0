"""A simulation as batches of replicates. Their boundaries depend on the specification alone."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate, product
from math import ceil

from statserve.errors import InvalidInput
from statserve.methods.base import Method
from statserve.models.preparing import prepare
from statserve.models.specs import TrainingSpec
from statserve.numerics.arrays import Floats, lazy
from statserve.preprocessing.sample import TrainingData
from statserve.preprocessing.schema import Feature
from statserve.runtime.control import checkpoint
from statserve.selection.tuning import Scorer
from statserve.settings import limits
from statserve.simulation import replicates
from statserve.simulation.populations import Known
from statserve.simulation.replicates import RunningSums, Sweep
from statserve.simulation.samplers import Bootstrapped, Drawn, Sampler, Scenario, features_of, n_points
from statserve.simulation.specs import Resampled, SimulationSpec
from statserve.tables.table import Table
from statserve.values import Label, Note, as_list

GROUPS = 20  # of replicates, for the jackknife
BATCH_SECONDS = 0.25
FITS_SHOWN = 10


@dataclass(frozen=True)
class Stage:
    """One scenario, the sweeps that it allows, and how many batches its replicates make."""

    scenario: Scenario
    sweeps: list[Sweep]
    batches: int
    memory: int


@dataclass(frozen=True)
class Plan:
    spec: SimulationSpec
    source: TrainingData | None
    classes: list[Label] | None
    scorer: Scorer
    stages: list[Stage]
    notes: list[Note]

    @lazy
    def _starts(self) -> list[int]:
        return [0, *accumulate(stage.batches for stage in self.stages)]

    @lazy
    def _latest(self) -> dict[Scenario, Sampler]:
        return {}

    @property
    def total(self) -> int:
        return self._starts[-1]

    @property
    def memory(self) -> int:
        return max(stage.memory for stage in self.stages)

    def locate(self, index: int) -> tuple[Stage, int]:
        """A batch's stage, and its place there."""
        s = bisect_right(self._starts, index) - 1
        return self.stages[s], index - self._starts[s]

    def world(self, scenario: Scenario) -> Sampler:
        if (world := self._latest.get(scenario)) is None:
            population = self.spec.population
            if isinstance(population, Known):
                world = Drawn(self.spec, population, scenario)
            else:
                assert self.source is not None
                world = Bootstrapped(self.spec, self.source, scenario)
            self._latest.clear()
            self._latest[scenario] = world
        return world

    def run(self, index: int) -> list[tuple[RunningSums, list[Floats]]]:
        """For each sweep, the batch's sums, and the scores of those replicates that are shown."""
        stage, batch = self.locate(index)
        world, R = self.world(stage.scenario), self.spec.replicates
        outcomes: list[tuple[RunningSums, list[Floats]]] = [({}, []) for _ in stage.sweeps]
        for r in range(batch * R // stage.batches, (batch + 1) * R // stage.batches):
            sample, scored = world.replicate(r)
            for sweep, (sums, fits) in zip(stage.sweeps, outcomes, strict=True):
                checkpoint()
                tally, scores = replicates.run(sweep, world, sample, scored, self.scorer, r)
                replicates.add(sums, tally)
                fits += [scores] * (self.spec.pointwise and r < FITS_SHOWN)
        return outcomes


def plan(spec: SimulationSpec, table: Table | None) -> Plan:
    """Refuse whatever cannot be run, and skip each combination that is impossible."""
    source, classes, notes = _population(spec, table)
    population = spec.population
    sizes = list(dict.fromkeys(as_list(spec.n_train or (100 if source is None else len(source)))))
    dimensions = population.dimensions if isinstance(population, Known) else [len(source.features if source else ())]
    noises = population.noises if isinstance(population, Known) else [None]
    variants = [variant for method in spec.methods for variant in method.variants()]
    if not classes and (method := next((each for each in variants if each.classes_only), None)):
        raise InvalidInput("wrong_task", f"{method.kind} needs classes, and this population's target is a number.")
    scenarios = len(dimensions) * len(sizes) * len(noises)
    rows = scenarios * sum(len(variant.given or [0]) for variant in variants)
    limits().check("max_sweep_rows", rows, "rows in the sweep", "Shorten its lists.")
    scorer = Scorer.of(spec.cv, len(classes or ()))
    fits = sum(1 if variant.given else 1 + _folds(scorer, n) for variant in variants for n in sizes)
    fits *= spec.replicates * scenarios // len(sizes)
    limits().check("max_fits", fits, "fits, counting replicates and folds", "Use fewer replicates or scenarios.")

    stages, skipped = [], dict[str, None]()
    for scenario in map(Scenario._make, product(dimensions, sizes, noises)):
        checkpoint()
        features = source.features if source else features_of(scenario.dimension)
        if source is not None and _rows_scored_twice(len(source), scenario.n_train, spec.replicates) < 4:
            skipped[
                f"with n_train {scenario.n_train:,}, hardly a row is left out twice; lower it, or raise replicates"
            ] = None
        elif sweeps := [sweep for each in variants if (sweep := _sweep(each, scenario, features, scorer, skipped))]:
            stages.append(_stage(spec, scenario, sweeps, features, scorer, len(classes or ()), n_points(spec, source)))
    reasons = "; ".join(list(skipped)[:10])
    if not stages:
        raise InvalidInput("impossible_method", f"No combination can be run: {reasons}.")
    if spec.pointwise:
        values = rows * n_points(spec, source) * (max(dimensions) + 6 + (FITS_SHOWN + 2) * len(classes or [0]))
        limits().check("max_reply_values", values, "pointwise values", "Use fewer test points or a shorter sweep.")
    notes += [Note(code="skipped", message=f"Skipped what is impossible: {reasons}.")] if skipped else []
    return Plan(spec, source, classes, scorer, stages, notes)


def _population(
    spec: SimulationSpec, table: Table | None
) -> tuple[TrainingData | None, list[Label] | None, list[Note]]:
    population, points = spec.population, spec.test.points
    if spec.cv and (spec.cv.column is not None or spec.cv.ordered):
        raise InvalidInput("impossible_method", "Drawn rows have no groups or order, so cv takes no column or ordered.")
    if isinstance(population, Resampled):
        if points is not None or spec.design == "fixed":
            detail = "A dataset has no known truth, so it allows neither test.points nor a fixed design."
            raise InvalidInput("impossible_population", detail)
        assert table is not None
        prepared = prepare(table, TrainingSpec(**population.model_dump(exclude={"kind"})), spec.methods)
        return prepared.train, prepared.schema.classes, prepared.notes
    population.check()
    if isinstance(points, list) and {len(point) for point in points} | {*population.dimensions} != {len(points[0])}:
        detail = f"Each of test.points needs one number for each input, and dimension is {population.dimensions}."
        raise InvalidInput("impossible_population", detail)
    return None, population.labels, []


def _rows_scored_twice(size: int, n_train: int, replicates: int) -> float:
    """How many of a dataset's rows can be expected to be left out of at least two training sets."""
    drawn = 1 - (1 - 1 / size) ** float(n_train)
    return float(size * (1 - drawn**replicates - replicates * (1 - drawn) * drawn ** (replicates - 1)))


def _folds(scorer: Scorer, n: int) -> int:
    return n if scorer.cv.folds == "loo" else scorer.cv.folds or min(10, n)


def _sweep(
    method: Method, scenario: Scenario, features: list[Feature], scorer: Scorer, skipped: dict[str, None]
) -> Sweep | None:
    n, p = scenario.n_train, method.layout.width(features)
    limits().check("max_columns", p, "encoded columns", "Lower dimension or degree.")
    if method.given is None:
        folds = _folds(scorer, n)
        reason = (
            method.obstacle(None, n - ceil(n / folds), p) if 2 <= folds <= n else f"{n} rows are too few to tune on"
        )
        skipped.update({f"{method.kind}: {reason}": None} if reason else {})
        return None if reason else Sweep(method, None)
    reasons = {value: method.obstacle(value, n, p) for value in method.given}
    skipped.update({f"{method.kind}: {reason}": None for reason in reasons.values() if reason})
    possible = [value for value, reason in reasons.items() if not reason]
    return Sweep(method, possible) if possible else None


def _stage(
    spec: SimulationSpec,
    scenario: Scenario,
    sweeps: list[Sweep],
    features: list[Feature],
    scorer: Scorer,
    K: int,
    T: int,
) -> Stage:
    n, R = scenario.n_train, spec.replicates
    seconds, working, rows = 0.0, 0, 0
    for sweep in sweeps:
        method, p = sweep.method, sweep.method.layout.width(features)
        seconds += method.effort(n, p, K, T) * (1 if sweep.values else 1 + _folds(scorer, n))
        working = max(working, method.memory(n, p, K) + 24 * (n + T) * p)
        rows += len(sweep.grid)
    groups = min(GROUPS, R)
    batches = min(R, groups * ceil(R * seconds / BATCH_SECONDS / groups))
    return Stage(scenario, sweeps, batches, 2 * working + 8 * T * rows * (2 * max(K, 1) + 2) * (groups + 12))
