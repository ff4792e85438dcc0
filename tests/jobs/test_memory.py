"""A job's memory, in every process that holds it, and how many jobs run at once."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext

import pytest

from statserve.jobs.local import LocalPool
from statserve.jobs.runner import Runner
from statserve.jobs.starting import Lane
from statserve.models.specs import FitSpec
from statserve.operations.jobs import new_runner, submit_fit
from statserve.runtime.control import supervised
from statserve.runtime.memory import Budget, Reservation
from tests.jobs.ballast import MB, Ballast
from tests.servers import eventually
from tests.storage.services import add_line, open_service


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        service = open_service(stack, tmp_path)

        def start(budget, *, processes, capacity=8):
            lane = Lane(("simulation",), lambda *_: Ballast(tmp_path), ThreadPoolExecutor(1), capacity, batched=True)
            pool = LocalPool(processes, service.store.scratch, "tests.jobs.ballast")
            running = Runner(service.jobs, budget, [lane], open_pool=lambda: pool, on_one_core=nullcontext, patience=60)
            running.start()
            stack.callback(running.stop)
            return service.jobs

        yield start


@pytest.mark.parametrize(("total", "holders"), [(100 * MB, 3), (36 * MB, 2), (13 * MB, 1)])
def test_a_job_is_held_only_by_the_processes_that_it_reserved_for_and_only_while_it_runs(
    start, tmp_path, total, holders
):
    budget = Budget(total)
    jobs = start(budget, processes=3)
    job = jobs.add("simulation", b"{}", 12, []).id
    eventually(lambda: jobs.status(job) == "running")
    assert budget.total - budget.free == pytest.approx(holders * 12 * MB, rel=0.001)
    (tmp_path / "gate").touch()
    eventually(lambda: jobs.status(job) == "succeeded")
    pids = set(json.loads(jobs.result(job))["pids"])
    assert len(pids) == holders
    assert budget.free == budget.total
    eventually(lambda: all((tmp_path / f"freed-{pid}").exists() for pid in pids))


def test_a_result_that_no_database_could_hold_fails_its_job(start, tmp_path, monkeypatch):
    monkeypatch.setattr("statserve.storage.jobs.MAX_RESULT_BYTES", 10)
    (tmp_path / "gate").touch()
    jobs = start(Budget(100 * MB), processes=1)
    job = jobs.add("simulation", b"{}", 12, []).id
    assert eventually(lambda: jobs.get(job).error).code == "result_too_large"


def test_only_so_many_jobs_run_at_once_and_the_rest_wait_their_turn(start, tmp_path):
    jobs = start(Budget(1000 * MB), processes=1, capacity=2)
    submitted = [jobs.add("simulation", b"{}", 12, []).id for _ in range(5)]

    def owned():
        return set(jobs.store.catalogue.jobs.abandoned("another runner", expired_only=False))

    eventually(lambda: jobs.counts().get("running") and len(owned()) > 1)
    assert owned() == set(submitted[:2])
    (tmp_path / "gate").touch()
    eventually(lambda: jobs.counts() == {"succeeded": 5})


def test_with_no_memory_free_a_job_is_queued_unchecked_and_finds_its_own_fault(tmp_path):
    with ExitStack() as stack:
        service = open_service(stack, tmp_path, max_memory_bytes=100 * MB, processes=1)
        request = {"dataset": add_line(service), "method": {"kind": "ols"}}
        service.cache.drop(f"dataset {request['dataset']}")
        other_work = Reservation(service.budget, "max_job_seconds")
        other_work.reserve(service.budget.total)
        with supervised(Reservation(service.budget, "max_request_seconds", wait_seconds=0)):
            sound, faulty = (submit_fit(service, FitSpec(**request, target=target)).id for target in ("y", "absent"))
        other_work.release()
        running = new_runner(service)
        running.start()
        stack.callback(running.stop)
        eventually(lambda: service.jobs.counts() == {"succeeded": 1, "failed": 1})
        assert (service.jobs.status(sound), service.jobs.get(faulty).error.code) == ("succeeded", "unknown_column")
