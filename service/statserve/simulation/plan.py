"""A simulation as batches of replicates. Their boundaries depend on the specification alone."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product
from math import ceil

from statserve.errors import InvalidInput
from statserve.methods.base import Method
from statserve.models.preparing import Candidate, prepare
from statserve.models.specs import TrainingSpec
from statserve.numerics.arrays import FLOAT_BYTES
from statserve.numerics.glm.families import default_family
from statserve.preprocessing.formula import Formula
from statserve.preprocessing.steps.planning import design_shape
from statserve.preprocessing.training import TrainingData
from statserve.runtime.control import checkpoint
from statserve.selection.scoring import Scorer
from statserve.settings import limits
from statserve.simulation.populations import SyntheticPopulation
from statserve.simulation.replicates import Sweep
from statserve.simulation.samplers import BootstrapSampler, Sampler, Scenario, SyntheticSampler, formula_of, n_points
from statserve.simulation.specs import Resampled, SimulationSpec
from statserve.tables.table import Table
from statserve.values import Label, Note, as_list

JACKKNIFE_GROUPS = 20
BATCH_SECONDS = 0.25
FITS_SHOWN = 10
DEFAULT_N_TRAIN = 100
DEFAULT_FOLDS = 10
FEWEST_TEST_ROWS = 4  # of a dataset, that two replicates can be expected to score
REASONS_SHOWN = 10
POINTWISE_TERMS = 6
DESIGN_COPIES = 3  # the inputs, their encoding, and a standardised copy
SPARE_SUMS = 12  # beyond the groups' own: batches on their way, and the jackknife's differences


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
    dataset: TrainingData | None
    classes: list[Label] | None
    scorer: Scorer
    stages: list[Stage]
    notes: list[Note]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(stage.batches for stage in self.stages)]

    @cached_property
    def _latest_sampler(self) -> dict[Scenario, Sampler]:
        return {}

    @property
    def total(self) -> int:
        return self._starts[-1]

    @property
    def memory(self) -> int:
        return max(stage.memory for stage in self.stages)

    def locate(self, index: int) -> tuple[Stage, int]:
        """A batch's stage, and its place there."""
        stage = bisect_right(self._starts, index) - 1
        return self.stages[stage], index - self._starts[stage]

    def sampler(self, scenario: Scenario) -> Sampler:
        sampler = self._latest_sampler.get(scenario)
        if sampler is None:
            sampler = self._new_sampler(scenario)
            self._latest_sampler.clear()
            self._latest_sampler[scenario] = sampler
        return sampler

    def _new_sampler(self, scenario: Scenario) -> Sampler:
        if isinstance(self.spec.population, SyntheticPopulation):
            return SyntheticSampler(self.spec, self.spec.population, scenario)
        assert self.dataset is not None
        return BootstrapSampler(self.spec, self.dataset, scenario)


def plan(spec: SimulationSpec, table: Table | None) -> Plan:
    """Refuse whatever cannot be run, and skip each combination that is impossible."""
    return _Planner(spec, table).plan()


class _Planner:
    def __init__(self, spec: SimulationSpec, table: Table | None) -> None:
        spec.check()
        self.spec = spec
        self.dataset: TrainingData | None = None
        self.notes: list[Note] = []
        self.skipped: list[str] = []
        population = spec.population
        if isinstance(population, Resampled):
            assert table is not None
            training_spec = TrainingSpec(**population.model_dump(exclude={"kind"}, exclude_unset=True))
            prepared = prepare(table, [Candidate(training_spec, method) for method in spec.methods])
            self.dataset = prepared.train
            self.notes += prepared.notes
            self.classes = prepared.schema.classes
            self.dimensions = [len(prepared.train.features)]
            self.noises: list[float | None] = [None]
        else:
            self.classes = population.labels
            self.dimensions = population.dimensions
            self.noises = population.noises
        default_size = DEFAULT_N_TRAIN if self.dataset is None else len(self.dataset)
        self.sizes = list(dict.fromkeys(as_list(spec.n_train or default_size)))
        self.n_classes = len(self.classes or ())
        self.n_points = n_points(spec, self.dataset)
        self.family = default_family(self.n_classes) if self.dataset is None else self.dataset.family
        self.scorer = Scorer.of(self.family, spec.cv)
        self.variants = [variant for method in spec.methods for variant in method.variants()]

    def plan(self) -> Plan:
        self._check_task()
        self._check_size()
        scenarios = map(Scenario._make, product(self.dimensions, self.sizes, self.noises))
        stages = [stage for scenario in scenarios if (stage := self._stage(scenario))]
        reasons = "; ".join(list(dict.fromkeys(self.skipped))[:REASONS_SHOWN])
        if not stages:
            raise InvalidInput("impossible_method", f"No combination can be run: {reasons}.")
        if reasons:
            self.notes.append(Note(code="skipped", message=f"Skipped what is impossible: {reasons}."))
        return Plan(self.spec, self.dataset, self.classes, self.scorer, stages, self.notes)

    def _check_task(self) -> None:
        for method in self.variants:
            if method.classes_only and not self.classes:
                detail = f"{method.kind} needs classes, and this population's target is a number."
                raise InvalidInput("wrong_task", detail)

    def _check_size(self) -> None:
        populations = len(self.dimensions) * len(self.noises)
        settings = sum(len(variant.values or [None]) for variant in self.variants)
        rows = populations * len(self.sizes) * settings
        limits().check("max_sweep_rows", rows, "rows in the sweep", "Shorten its lists.")

        fits_per_replicate = sum(self._fits(variant, n) for variant in self.variants for n in self.sizes)
        fits = populations * self.spec.replicates * fits_per_replicate
        limits().check("max_fits", fits, "fits, counting replicates and folds", "Use fewer replicates or scenarios.")

        if self.spec.pointwise:
            curves = FITS_SHOWN + 2  # with the truth and the mean prediction
            values_per_point = max(self.dimensions) + POINTWISE_TERMS + curves * max(self.n_classes, 1)
            values = rows * self.n_points * values_per_point
            limits().check("max_reply_values", values, "pointwise values", "Use fewer test points or a shorter sweep.")

    def _folds(self, n: int) -> int:
        folds = self.scorer.cv.folds
        return n if folds == "loo" else folds or min(DEFAULT_FOLDS, n)

    def _fits(self, method: Method, n: int) -> int:
        return 1 if method.values else 1 + self._folds(n)

    def _stage(self, scenario: Scenario) -> Stage | None:
        checkpoint()
        n = scenario.n_train
        replicates = self.spec.replicates
        if self.dataset is not None and _rows_scored_twice(len(self.dataset), n, replicates) < FEWEST_TEST_ROWS:
            self.skipped.append(f"with n_train {n:,}, hardly a row is left out twice; lower it, or raise replicates")
            return None
        formula = formula_of(scenario.dimension) if self.dataset is None else self.dataset.formula
        sweeps = [sweep for variant in self.variants if (sweep := self._sweep(variant, n, formula))]
        if not sweeps:
            return None

        seconds = 0.0
        fitting_bytes = 0
        for sweep in sweeps:
            method = sweep.method
            shape = design_shape(formula, method.encoding, n, self.family)
            seconds += method.effort(shape, self.n_points) * self._fits(method, n)
            design_bytes = DESIGN_COPIES * FLOAT_BYTES * (n + self.n_points) * shape.p
            fitting_bytes = max(fitting_bytes, method.memory(shape) + design_bytes)

        groups = min(JACKKNIFE_GROUPS, replicates)
        batches = min(replicates, groups * ceil(replicates * seconds / BATCH_SECONDS / groups))
        grid_points = sum(len(sweep.grid) for sweep in sweeps)
        sums_bytes = FLOAT_BYTES * self.n_points * grid_points * (2 * max(self.n_classes, 1) + 2)
        return Stage(scenario, sweeps, batches, memory=2 * fitting_bytes + sums_bytes * (groups + SPARE_SUMS))

    def _sweep(self, method: Method, n: int, formula: Formula) -> Sweep | None:
        p = design_shape(formula, method.encoding, n, self.family).p
        limits().check("max_columns", p, "encoded columns", "Lower dimension or degree.")
        if method.values is not None:
            values = [value for value in method.values if self._is_feasible(method, value, n, p)]
            return Sweep(method, values) if values else None
        folds = self._folds(n)
        if not 2 <= folds <= n:
            self.skipped.append(f"{method.kind}: {n} rows are too few to tune on")
            return None
        smallest_training = n - ceil(n / folds)
        return Sweep(method, None) if self._is_feasible(method, None, smallest_training, p) else None

    def _is_feasible(self, method: Method, value: float | None, n: int, p: int) -> bool:
        reason = method.why_infeasible(value, n, p)
        if reason:
            self.skipped.append(f"{method.kind}: {reason}")
        return not reason


def _rows_scored_twice(size: int, n_train: int, replicates: int) -> float:
    """How many of a dataset's rows can be expected to be left out of at least two training sets."""
    drawn = 1 - (1 - 1 / size) ** float(n_train)
    never_left_out = drawn**replicates
    left_out_once = replicates * (1 - drawn) * drawn ** (replicates - 1)
    return float(size * (1 - never_left_out - left_out_once))
