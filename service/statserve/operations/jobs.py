"""Submitting jobs, and telling the queue how each kind starts."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from pydantic import TypeAdapter

from statserve.insights.challenging import ModelComparison
from statserve.insights.comparison_specs import AnyComparisonSpec, ModelComparisonSpec
from statserve.jobs.batches import Pool, Work
from statserve.jobs.local import LocalPool
from statserve.jobs.runner import Runner
from statserve.jobs.starting import Lane
from statserve.models.comparing import Comparison
from statserve.models.comparison_specs import ComparisonSpec
from statserve.models.fitting import check_fit
from statserve.models.specs import FitSpec
from statserve.operations.models import datasets_of, fit, tables_of
from statserve.operations.service import Service
from statserve.runtime.control import reserve
from statserve.runtime.memory import NoMemoryNow
from statserve.runtime.threads import CORES, give_way, serial
from statserve.simulation.plan import plan
from statserve.simulation.running import Simulation
from statserve.simulation.specs import Resampled, SimulationSpec
from statserve.storage.aliases import check_name
from statserve.storage.jobs import Job, JobKind
from statserve.values import Spec

PLANNING_THREADS = 2

_ANY_COMPARISON: TypeAdapter[ComparisonSpec | ModelComparisonSpec] = TypeAdapter(AnyComparisonSpec)


def submit_simulation(service: Service, spec: SimulationSpec) -> Job:
    datasets = [spec.population.dataset] if isinstance(spec.population, Resampled) else []
    return _submit(service, "simulation", spec, datasets, lambda: _simulation(service, spec))


def submit_comparison(service: Service, spec: ComparisonSpec | ModelComparisonSpec) -> Job:
    datasets = [spec.dataset] if isinstance(spec, ModelComparisonSpec) else datasets_of(spec)
    return _submit(service, "comparison", spec, datasets, lambda: _comparison(service, spec))


def submit_fit(service: Service, spec: FitSpec) -> Job:
    if spec.alias is not None:
        check_name(spec.alias)
    return _submit(service, "fit", spec, datasets_of(spec), lambda: _check_fit(service, spec))


def _submit(service: Service, kind: JobKind, spec: Spec, datasets: list[str], check: Callable[[], Work | None]) -> Job:
    """A fault in the specification is refused now, unless finding it needs memory that other work has.

    Submitting never waits for memory, so such a job is queued unchecked, and finds any fault when it starts.
    """
    service.jobs.check_room()
    try:
        work = check()
    except NoMemoryNow:
        work = None
    if work and work.memory > service.budget.total:
        reserve(work.memory)  # it could never fit, so this raises the 413
    document = spec.model_dump_json(exclude_unset=True).encode()
    return service.jobs.add(kind, document, work.total if work else 1, datasets)


def _check_fit(service: Service, spec: FitSpec) -> None:
    table, test_table = tables_of(service, spec)
    check_fit(table, spec, test_table)


def _simulation(service: Service, spec: SimulationSpec) -> Work:
    population = spec.population
    table = service.datasets.table(population.dataset) if isinstance(population, Resampled) else None
    return Simulation(plan(spec, table))


def _comparison(service: Service, spec: ComparisonSpec | ModelComparisonSpec) -> Work:
    if isinstance(spec, ModelComparisonSpec):
        models = [service.models.get(ref) for ref in spec.models]
        return ModelComparison.of(spec, models, service.datasets.table(spec.dataset))
    table, test_table = tables_of(service, spec)
    return Comparison.of(table, spec, test_table)


def new_runner(service: Service) -> Runner:
    """Simulations and comparisons go to the pool in batches. A fit runs whole, on a thread of this process."""
    settings = service.settings

    def open_pool() -> Pool:
        if settings.dask_scheduler:
            from statserve.jobs.cluster import ClusterPool  # needs the dask extra

            return ClusterPool(settings.dask_scheduler)
        return LocalPool(settings.processes or CORES, service.store.scratch, "statserve.simulation.running")

    def plan_batches(job_id: str, kind: JobKind, spec: bytes) -> Work:
        if kind == "simulation":
            return _simulation(service, SimulationSpec.model_validate_json(spec))
        return _comparison(service, _ANY_COMPARISON.validate_json(spec))

    def fit_whole(job_id: str, kind: JobKind, spec: bytes) -> None:
        fit(service, FitSpec.model_validate_json(spec), job_id)

    planning = ThreadPoolExecutor(PLANNING_THREADS, "planning")
    fits_at_once = min(max(CORES // 2, 1), settings.max_running_jobs)
    fitting = ThreadPoolExecutor(fits_at_once, "fitting", give_way)
    lanes = [
        Lane(("simulation", "comparison"), plan_batches, planning, capacity=settings.max_running_jobs, batched=True),
        Lane(("fit",), fit_whole, fitting, capacity=fits_at_once, batched=False),
    ]
    return Runner(
        service.jobs,
        service.budget,
        lanes,
        open_pool=open_pool,
        on_one_core=serial,
        patience=settings.dask_wait_seconds,
    )
