"""A job's memory, in every process that holds it."""

import json
import os
import pickle
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext

import pytest

import statserve
from statserve.jobs.batches import Payload, run_batch
from statserve.jobs.local import LocalPool
from statserve.jobs.runner import Runner
from statserve.jobs.starting import Lane
from statserve.runtime.memory import Budget
from statserve.settings import limits
from tests.servers import eventually
from tests.storage.services import open_service

MB = 10**6


class Ballast:
    """Batches that say where and when they ran, and that wait until a file exists."""

    total, memory = 12, 10 * MB
    alive = weakref.WeakSet()

    def __init__(self, gate):
        self.gate, self.data, self.outcomes = gate, bytes(2 * MB), []

    def run(self, index):
        self.alive.add(self)
        began = time.time()
        eventually(lambda: os.access(self.gate, os.F_OK))
        time.sleep(0.02)
        return {"began": began, "ended": time.time()}

    def gatherer(self):
        return self

    def add(self, index, outcome):
        self.outcomes.append(outcome)

    def result(self):
        return {"batches": self.outcomes}


class ThreadPool(LocalPool):
    """Four "processes" that are threads, so that the test can see what they hold."""

    def __init__(self, scratch):
        self._scratch, self.local_processes, self.slots, self.executor = scratch, 4, 8, ThreadPoolExecutor(4)

    def close(self):
        self.executor.shutdown()


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        service = open_service(stack, tmp_path)

        def start(budget, capacity=8):
            lane = Lane(
                ("simulation",), lambda *_: Ballast(tmp_path / "gate"), ThreadPoolExecutor(1), capacity, batched=True
            )
            pool = ThreadPool(service.store.scratch)
            runner = Runner(service.jobs, budget, [lane], open_pool=lambda: pool, on_one_core=nullcontext, patience=60)
            runner.start()
            stack.callback(runner.stop)
            stack.callback((tmp_path / "gate").touch)
            return service.jobs

        yield start


@pytest.mark.parametrize(("total", "holders"), [(100 * MB, 4), (36 * MB, 2), (13 * MB, 1)])
def test_a_job_runs_in_only_as_many_processes_as_it_has_reserved_for(start, tmp_path, total, holders):
    budget = Budget(total)
    jobs = start(budget)
    job = jobs.add("simulation", b"{}", 12, []).id
    eventually(lambda: jobs.status(job) == "running")
    assert budget.total - budget.free == pytest.approx(holders * 12 * MB, rel=0.001)
    (tmp_path / "gate").touch()
    eventually(lambda: jobs.status(job) == "succeeded")
    batches = json.loads(jobs.result(job))["batches"]
    assert max(sum(other["began"] <= one["began"] < other["ended"] for other in batches) for one in batches) <= holders
    assert budget.free == budget.total


@pytest.mark.parametrize("keep", [True, False])
def test_a_process_lets_go_of_a_payload_without_waiting_for_another_batch(tmp_path, keep):
    pool = ThreadPool(tmp_path)
    eventually(lambda: not Ballast.alive, 10)
    ref = pool.share("job", pickle.dumps(Payload(Ballast(tmp_path), limits(), nullcontext)))
    run_batch(statserve.__version__, ref, 0, keep_payload=keep)
    assert len(Ballast.alive) == keep
    pool.withdraw("job")
    eventually(lambda: not Ballast.alive, 10)


def test_only_so_many_jobs_run_at_once_and_the_rest_wait_their_turn(start, tmp_path):
    jobs = start(Budget(1000 * MB), capacity=2)
    submitted = [jobs.add("simulation", b"{}", 12, []).id for _ in range(5)]
    eventually(lambda: jobs.counts().get("running"))
    assert set(jobs.store.catalogue.jobs.abandoned("another runner", expired_only=False)) == set(submitted[:2])
    (tmp_path / "gate").touch()
    eventually(lambda: jobs.counts() == {"succeeded": 5})
