"""`make load`: 2,000 predictions a second for five minutes, while fits, simulations and alias moves run."""

import argparse
import multiprocessing
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from tests.benchmarks import load_shared
from tests.benchmarks.harness import columns, linear
from tests.benchmarks.traffic import STUDY, percentiles, predictions
from tests.servers import Server, arrow, server

RATE = 2_000
P99_MILLISECONDS = 10


def retrain(api, dataset, finished):
    """A tuned fit and an alias move about every second, keeping only the latest model."""
    fits, old = 0, api.get("/v1/aliases/live").json()["model"]
    while not finished():
        new = api.fit(dataset, {"kind": "lasso"}, alias="live")["id"]
        api.delete(f"/v1/models/{old}").raise_for_status()
        fits, old = fits + 1, new
        time.sleep(1)
    return fits


def simulate(api, finished):
    count = 0
    while not finished():
        count += bool(api.result(api.submit(STUDY)))
    return count


def one_server(seconds, rate):
    with server() as api, multiprocessing.get_context("spawn").Pool(1) as apart, ThreadPoolExecutor(2) as threads:
        dataset = api.upload(arrow(columns(*linear(50_000, 20))))
        api.fit(dataset, {"kind": "lasso"}, alias="live")
        load = apart.apply_async(predictions, (api.port, seconds, rate))
        fits = threads.submit(retrain, Server(api.port, api.process), dataset, load.ready)
        studies = threads.submit(simulate, Server(api.port, api.process), load.ready)
        sizes = []
        while not load.ready():
            sizes.append(psutil.Process(api.process.pid).memory_info().rss / 1e6)
            load.wait(1)
        latencies, _ = load.get()
        failed = np.isinf(latencies).sum()
        print(f"{len(latencies):,} predictions, {failed} failed; {fits.result()} fits, {studies.result()} studies")
        print(percentiles(latencies))
        print("memory in each fifth of the run, MB:", *(f"{np.median(part):.0f}" for part in np.array_split(sizes, 5)))

        began = time.perf_counter()
        with ThreadPoolExecutor(100) as submitters:
            jobs = list(submitters.map(lambda seed: api.submit(STUDY | {"replicates": 20, "seed": seed}), range(100)))
        print(f"{sum(bool(api.result(job)) for job in jobs)} at once took {time.perf_counter() - began:.0f} s")
    return not failed and np.percentile(latencies, 99, method="higher") <= P99_MILLISECONDS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=int, nargs="?", help="default: 300, or 60 with --shared")
    parser.add_argument("--rate", type=int, default=RATE)
    parser.add_argument("--shared", action="store_true", help="kill two servers of a shared registry in turn")
    parser.add_argument("--costs", action="store_true", help="time an alias move there, and the database's work")
    options = parser.parse_args()
    if options.costs:
        return load_shared.costs()
    if options.shared:
        return load_shared.survive(options.seconds or 60, options.rate)
    return one_server(options.seconds or 300, options.rate)


if __name__ == "__main__":
    sys.exit(not main())
