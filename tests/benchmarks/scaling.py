"""How time and memory grow, and how soon a server answers."""

import statistics
import subprocess
import threading
import time
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

import polars as pl
import psutil

from tests.benchmarks.harness import columns, linear, report, shown, workload
from tests.servers import arrow, server


def cost(api, call):
    """Seconds, and the peak of the server's memory above where it began."""
    watched, done = psutil.Process(api.process.pid), threading.Event()
    sizes = [watched.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            sizes.append(watched.memory_info().rss)

    threading.Thread(target=watch).start()
    began = time.perf_counter()
    call()
    seconds = time.perf_counter() - began
    done.set()
    return seconds, max(sizes) - sizes[0]


def fresh_cost(call, table=None):
    """The median of three, each on a new server, which has no freed memory to use again."""
    costs = []
    for _ in range(3):
        with server(log=subprocess.DEVNULL) as api:
            api.result(api.submit({"population": {"kind": "function", "truth": "0"}, "methods": [{"kind": "ols"}]}))
            dataset = table and api.upload(table)
            time.sleep(1)
            costs.append(cost(api, lambda api=api, dataset=dataset: call(api, dataset)))
    return [statistics.median(each) for each in zip(*costs, strict=True)]


@workload
def growth(_):
    small, large = (pl.DataFrame(columns(*linear(n, 40))).select(pl.all().round(4)) for n in (100_000, 1_000_000))
    costs = {"Upload": []}
    for frame in (small, large):
        with NamedTemporaryFile() as file:
            frame.write_csv(path := Path(file.name))
            costs["Upload"].append(fresh_cost(lambda api, _, path=path: api.send_file("/v1/datasets", path)))
    for kind in ("ols", "lasso"):
        fit = lambda api, dataset, kind=kind: api.fit(dataset, {"kind": kind})  # noqa: E731
        costs[f"Fit {kind}"] = [fresh_cost(fit, arrow(frame)) for frame in (small, large)]
    for work, ((seconds, size), (more_seconds, more_size)) in costs.items():
        growth = f"{more_seconds / seconds:.1f}× the time, {more_size / size:.1f}× the memory"
        report(f"{work}, from 100,000 to 1,000,000 rows × 40", growth, f"peak {more_size / (8 * 40e6):.1f}× the matrix")


@workload
def start(_):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        with server(log=subprocess.DEVNULL):
            times.append(time.perf_counter() - began)
    report("Warm start, until /health answers", shown(statistics.median(times)))
    with TemporaryDirectory() as cache:
        began = time.perf_counter()
        with server(prefix=["env", f"NUMBA_CACHE_DIR={cache}"], log=subprocess.DEVNULL) as api:
            api.predict("example-regression", [{"x1": 0, "x2": 0, "x3": 0, "x4": 0}])
            report("First start after installing, until a prediction", shown(time.perf_counter() - began))
