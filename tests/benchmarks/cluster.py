"""A study of about a minute on one Dask worker, on two, and on the local pool."""

import subprocess
import time

import psutil

from tests.benchmarks.harness import report, shown, workload
from tests.clusters import cluster
from tests.servers import server

POPULATION = {"kind": "function", "truth": "sin(3*x1)", "dimension": 10}
STUDY = {
    "population": POPULATION,
    "n_train": 2_000,
    "methods": [{"kind": "knn", "k": [1, 10, 50]}],
    "replicates": 7_000,
}
TRIFLES = {"population": POPULATION, "n_train": list(range(20, 70)), "methods": [{"kind": "ols"}], "replicates": 20}


def run(api, spec):
    api.result(api.submit(STUDY | {"replicates": 40}))
    began = time.perf_counter()
    rows = api.result(api.submit(spec))["rows"]
    return time.perf_counter() - began, rows


@workload
def dask(api):
    local, rows = run(api, STUDY)
    times = {}
    for workers in (1, 2):
        with cluster(workers) as dask, server(dask_scheduler=dask.address, log=subprocess.DEVNULL) as remote:
            times[workers], found = run(remote, STUDY)
            assert found == rows
            coordinators = [psutil.Process(each.pid) for each in (remote.process, dask.scheduler)]
            before = [sum(each.cpu_times()[:2]) for each in coordinators]
            batches = remote.job(job := remote.submit(TRIFLES))["progress"]["total"]
            remote.result(job)
            costs = [
                shown((sum(each.cpu_times()[:2]) - was) / batches)
                for each, was in zip(coordinators, before, strict=True)
            ]
    speed = f"{times[1] / times[2]:.2f}× one worker ({shown(times[1])}); {times[2] / local:.2f}× the local pool's time"
    report("A KNN study on two Dask workers", shown(times[2]), speed)
    report("Processor time for each batch on Dask", costs[0], f"and {costs[1]} in the scheduler")
