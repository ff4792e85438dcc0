"""`make load`: 2,000 predictions a second for five minutes, while fits, simulations and alias moves run.

Requests go out on a fixed schedule, and each is timed from when it was due, so a stall counts in full.
"""

import asyncio
import json
import multiprocessing
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import uvloop

from tests.benchmarks.harness import columns, linear
from tests.servers import Server, arrow, server

RATE, CONNECTIONS = 2_000, 64
POPULATION = {"kind": "function", "truth": "sin(3*x1)", "dimension": 10}
STUDY = {"population": POPULATION, "n_train": 1_000, "methods": [{"kind": "knn", "k": [1, 10]}, {"kind": "ridge"}]}


async def predict(port, seconds):
    body = json.dumps({"rows": [{f"x{j + 1}": j / 7 for j in range(20)}]})
    head = f"POST /v1/models/live/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    request = f"{head}\r\n\r\n{body}".encode()
    latencies, due = np.full(RATE * seconds, np.inf), asyncio.Queue()

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (i := await due.get()) is not None:
            writer.write(request)
            if (await reader.readuntil(b"]}")).startswith(b"HTTP/1.1 200"):
                latencies[i] = time.perf_counter() - (began + i / RATE)
        writer.close()

    connections = [asyncio.create_task(connection()) for _ in range(CONNECTIONS)]
    await asyncio.sleep(0.5)
    began = time.perf_counter()
    for i in range(len(latencies)):
        while time.perf_counter() < began + i / RATE:
            await asyncio.sleep(0.001)
        due.put_nowait(i)
    for _ in connections:
        due.put_nowait(None)
    await asyncio.wait(connections, timeout=10)
    return latencies


def caller(port, seconds):
    return uvloop.run(predict(port, seconds))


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


def main(seconds=300):
    with server() as api, multiprocessing.get_context("spawn").Pool(1) as apart, ThreadPoolExecutor(2) as threads:
        dataset = api.upload(arrow(columns(*linear(50_000, 20))))
        api.fit(dataset, {"kind": "lasso"}, alias="live")
        load = apart.apply_async(caller, (api.port, seconds))
        fits = threads.submit(retrain, Server(api.port, api.process), dataset, load.ready)
        studies = threads.submit(simulate, Server(api.port, api.process), load.ready)
        sizes = []
        while not load.ready():
            sizes.append(psutil.Process(api.process.pid).memory_info().rss / 1e6)
            load.wait(1)
        latencies = 1000 * load.get()
        failed, (p50, p99, p999) = np.isinf(latencies).sum(), np.percentile(latencies, [50, 99, 99.9], method="higher")
        print(f"{len(latencies):,} predictions, {failed} failed; {fits.result()} fits, {studies.result()} studies")
        print(f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, p99.9 {p999:.1f} ms, longest {latencies.max():.0f} ms")
        print("memory in each fifth of the run, MB:", *(f"{np.median(part):.0f}" for part in np.array_split(sizes, 5)))

        began = time.perf_counter()
        with ThreadPoolExecutor(100) as submitters:
            jobs = list(submitters.map(lambda seed: api.submit(STUDY | {"replicates": 20, "seed": seed}), range(100)))
        print(f"{sum(bool(api.result(job)) for job in jobs)} at once took {time.perf_counter() - began:.0f} s")
    return failed or p99 > 10


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
