"""Submitting jobs, and telling the queue how each kind starts."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import orjson

from statserve.errors import Conflict, NotFound
from statserve.jobs.batches import Pool, Work
from statserve.jobs.local import LocalPool
from statserve.jobs.runner import Runner, Starter
from statserve.models.comparing import Comparison, ComparisonSpec
from statserve.models.fitting import FitSpec
from statserve.models.preparing import prepare
from statserve.operations.models import datasets_of, fit, tables_of
from statserve.operations.service import Service
from statserve.runtime.control import reserve
from statserve.runtime.threads import CORES, give_way, serial
from statserve.selection.folds import divide
from statserve.selection.tuning import check
from statserve.simulation.plan import plan
from statserve.simulation.running import Simulation
from statserve.simulation.specs import Resampled, SimulationSpec
from statserve.storage.aliases import check_name
from statserve.storage.jobs import Job, JobKind
from statserve.values import Spec


def submit_simulation(service: Service, spec: SimulationSpec) -> Job:
    service.jobs.check_room()
    datasets = [spec.population.dataset] if isinstance(spec.population, Resampled) else []
    return _submit(service, "simulation", spec, _simulation(service, spec), datasets)


def submit_comparison(service: Service, spec: ComparisonSpec) -> Job:
    service.jobs.check_room()
    return _submit(service, "comparison", spec, _comparison(service, spec), datasets_of(spec))


def submit_fit(service: Service, spec: FitSpec) -> Job:
    """A fault in the specification is refused now, not left for the job to find."""
    service.jobs.check_room()
    if spec.alias is not None:
        check_name(spec.alias)
    table, test_table = tables_of(service, spec)
    prepared = prepare(table, spec, [spec.method], test_table)
    folded = spec.cv is not None or not spec.method.is_fixed
    check(spec.method, prepared.train, divide(prepared.train, prepared.scorer.cv) if folded else None)
    return _submit(service, "fit", spec, None, datasets_of(spec))


def result_of(service: Service, job_id: str) -> dict[str, Any]:
    """Of a simulation or comparison that has succeeded."""
    job = service.jobs.get(job_id)
    if job.kind == "fit":
        raise NotFound("no_rows", f"{job_id} is a fit, whose result is a model. Follow the links of that result.")
    if job.status != "succeeded":
        raise Conflict("no_result", f"{job_id} has no result: its status is {job.status}.")
    result: dict[str, Any] = orjson.loads(service.jobs.result(job_id))
    return result


def _submit(service: Service, kind: JobKind, spec: Spec, work: Work | None, datasets: list[str]) -> Job:
    if work and work.memory > service.budget.total:
        reserve(work.memory)  # refuses
    return service.jobs.add(
        kind, spec.model_dump_json(exclude_unset=True).encode(), work.total if work else 1, datasets
    )


def _simulation(service: Service, spec: SimulationSpec) -> Work:
    population = spec.population
    return Simulation(
        plan(spec, service.datasets.table(population.dataset) if isinstance(population, Resampled) else None)
    )


def _comparison(service: Service, spec: ComparisonSpec) -> Work:
    table, test_table = tables_of(service, spec)
    return Comparison.of(table, spec, test_table)


def runner(service: Service) -> Runner:
    settings = service.settings

    def open_pool() -> Pool:
        if settings.dask_scheduler:
            from statserve.jobs.cluster import ClusterPool  # needs the dask extra

            return ClusterPool(settings.dask_scheduler)
        return LocalPool(settings.processes or CORES, service.store.scratch, "statserve.simulation.running")

    def whole_fit(job_id: str, spec: bytes) -> None:
        fit(service, FitSpec.model_validate_json(spec), job_id)

    planning = ThreadPoolExecutor(2, "planning")
    starters: dict[JobKind, Starter] = {
        "simulation": Starter(lambda _, spec: _simulation(service, SimulationSpec.model_validate_json(spec)), planning),
        "comparison": Starter(lambda _, spec: _comparison(service, ComparisonSpec.model_validate_json(spec)), planning),
        "fit": Starter(whole_fit, ThreadPoolExecutor(max(CORES // 2, 1), "fitting", give_way), batched=False),
    }
    return Runner(service.jobs, service.budget, starters, open_pool, serial, settings.dask_wait_seconds)
