"""Two servers on one registry, behind nginx: `make load ARGS=--shared`, and `make load ARGS=--costs`."""

import multiprocessing
import os
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil

from tests.benchmarks.harness import columns, linear
from tests.benchmarks.traffic import ROW, STUDY, percentiles, predictions
from tests.registries import backends, execute
from tests.servers import BIN, Server, accepted, arrow, eventually, free_port, process

RETRY_SECONDS = 30
NGINX = """
daemon off; pid nginx.pid; error_log /dev/null;
events {}
http {
    access_log off; client_max_body_size 0;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path a; uwsgi_temp_path b; scgi_temp_path c;
    upstream statserve {
        server 127.0.0.1:%d fail_timeout=1s; server 127.0.0.1:%d fail_timeout=1s;
        keepalive 128;
    }
    server {
        listen 127.0.0.1:%d;
        location / {
            proxy_pass http://statserve; proxy_http_version 1.1; proxy_request_buffering off; proxy_buffering off;
            proxy_set_header Connection ""; proxy_set_header Host localhost;
        }
    }
}
"""


class Cluster:
    def __init__(self, stack):
        self._stack = stack
        self.folder = Path(stack.enter_context(TemporaryDirectory()))
        self.backends = stack.enter_context(backends())
        self.registry = self.backends.new_registry()
        self.servers = [self._start(free_port()) for _ in range(2)]
        for api in self.servers:
            eventually(api.answers, 180)

    def kill_and_restart(self, number):
        self.servers[number].kill()
        self.servers[number] = self._start(self.servers[number].port)
        eventually(self.servers[number].answers, 180)

    def restart_database(self):
        self.backends.postgres.stop()
        time.sleep(2)
        self.backends.postgres.start()

    def start_proxy(self):
        port = free_port()
        (self.folder / "nginx.conf").write_text(NGINX % (*(api.port for api in self.servers), port))
        nginx = self._stack.enter_context(process(["nginx", "-p", self.folder, "-c", "nginx.conf", "-e", "/dev/null"]))
        proxy = Retrying(port, nginx)
        eventually(proxy.answers)
        return proxy

    def _start(self, port):
        settings = self.registry | {"data_dir": self.folder / "data", "log_requests": "none", "processes": 1}
        env = os.environ | {f"STATSERVE_{name.upper()}": str(value) for name, value in settings.items()}
        log = self._stack.enter_context((self.folder / "log").open("a"))
        command = [BIN / "statserve", "serve", "--port", port]
        return Server(port, self._stack.enter_context(process(command, env=env, stdout=subprocess.DEVNULL, stderr=log)))


class Retrying(Server):
    """A caller that sends a request again when the proxy or a server says that it may."""

    def request(self, *arguments, **options):
        deadline = time.monotonic() + RETRY_SECONDS
        while True:
            try:
                reply = super().request(*arguments, **options)
                if reply.status_code not in (502, 503) or time.monotonic() > deadline:
                    return reply
            except httpx.TransportError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.1)


@contextmanager
def cluster():
    with ExitStack() as stack:
        yield Cluster(stack)


def keep_writing(proxy, dataset, finished):
    """An upload, a fit and an alias move about twice a second. Returns the paths of all that was acknowledged."""
    paths = []
    while not finished():
        paths.append(f"/v1/datasets/{proxy.upload({'x': [0, 1], 'y': [0, 1]})}/rows")
        paths.append(f"/v1/models/{proxy.fit(dataset, {'kind': 'ridge'}, alias='live')['id']}/export")
        time.sleep(0.5)
    return paths


def run_study(proxy):
    began = time.perf_counter()
    job = proxy.submit(STUDY | {"replicates": 20})
    while (reply := proxy.job(job, wait=5))["status"] in ("queued", "running"):
        pass
    return reply["result"], time.perf_counter() - began


def keep_simulating(proxy, finished):
    studies = []
    while not finished():
        studies.append(run_study(proxy))
    return studies


def survive(seconds, rate):
    """Each server is killed in turn, and PostgreSQL restarted. True if nothing was lost and nothing failed."""
    with cluster() as shared, multiprocessing.get_context("spawn").Pool(1) as apart, ThreadPoolExecutor(4) as threads:
        proxy = shared.start_proxy()
        dataset = proxy.upload(arrow(columns(*linear(5_000, 20))))
        proxy.fit(dataset, {"kind": "ridge"}, alias="live")
        expected, _ = run_study(proxy)
        began = time.monotonic()
        load = apart.apply_async(predictions, (proxy.port, seconds, rate, RETRY_SECONDS))
        writes = threads.submit(keep_writing, proxy, dataset, load.ready)
        simulations = [threads.submit(keep_simulating, proxy, load.ready) for _ in range(3)]
        faults = {
            0.1: lambda: shared.kill_and_restart(0),
            0.4: lambda: shared.kill_and_restart(1),
            0.75: shared.restart_database,
        }
        for share, fault in faults.items():
            time.sleep(max(began + share * seconds - time.monotonic(), 0))
            assert not load.ready(), "the run ended before every fault had struck: ask for more seconds"
            fault()
        latencies, retried = load.get()
        paths = writes.result()
        studies = [study for simulation in simulations for study in simulation.result()]
        lost = [path for api in shared.servers for path in paths if not api.get(path).is_success]
        lost += ["the last move"] * (accepted(proxy.get("/v1/aliases/live"))["model"] not in paths[-1])
        wrong = sum(result != expected for result, _ in studies)
        ((taken_over,),) = execute(shared.registry["database_url"], "SELECT count(*) FROM jobs WHERE interruptions > 0")
        failed = np.isinf(latencies).sum()
        print(f"{len(latencies):,} predictions, {retried:,} retries, {failed} failed; {percentiles(latencies)}")
        print(f"{len(paths)} acknowledged writes, {len(lost)} lost", *lost[:5])
        print(
            f"{len(studies)} jobs, {taken_over} taken over, {wrong} failed or different;"
            f" the slowest took {max(took for _, took in studies):.0f} s"
        )
    return not (failed or lost or wrong)


def processor_seconds(postmaster):
    """Of each of PostgreSQL's processes, by Linux's count in nanoseconds."""
    family = [psutil.Process(postmaster.pid), *psutil.Process(postmaster.pid).children()]
    return {each.pid: int(Path(f"/proc/{each.pid}/schedstat").read_text().split()[0]) / 1e9 for each in family}


def database_cost(shared, work):
    """The seconds that `work` takes, and the processor seconds that PostgreSQL spends meanwhile."""
    before, began = processor_seconds(shared.backends.postgres.process), time.perf_counter()
    work()
    after = processor_seconds(shared.backends.postgres.process)
    return time.perf_counter() - began, sum(seconds - before.get(pid, 0) for pid, seconds in after.items())


def costs():
    """How long a move takes to reach the other server, and what servers and moves cost the database."""
    with cluster() as shared:
        first, second = shared.servers
        dataset = first.upload(arrow(columns(*linear(1_000, 20))))
        models = [first.fit(dataset, {"kind": "ridge"}, alias="live")["id"] for _ in range(2)]
        pauses, delays = np.random.default_rng(0).uniform(0, 0.25, 30), []
        for pause, model in zip(pauses, models * 15, strict=True):
            time.sleep(pause)
            accepted(first.put("/v1/aliases/live", json={"model": model}))
            moved = time.perf_counter()
            assert first.predict("live", [ROW])["model"] == model
            while second.predict("live", [ROW])["model"] != model:
                time.sleep(0.002)
            delays.append(1000 * (time.perf_counter() - moved))
        print(f"a move reaches the other server in {statistics.median(delays):.0f} ms, at most {max(delays):.0f} ms")
        elapsed, spent = database_cost(shared, lambda: time.sleep(5))
        query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'statserve'"
        ((connections,),) = execute(shared.backends.postgres.url(), query)
        print(f"an idle server takes {spent / elapsed / 2:.2%} of the database's core, {connections / 2:g} connections")
        moves = models * 100
        elapsed, spent = database_cost(
            shared, lambda: [accepted(first.put("/v1/aliases/live", json={"model": model})) for model in moves]
        )
        print(f"a move takes {1000 * elapsed / len(moves):.1f} ms, and {1000 * spent / len(moves):.1f} ms of its core")
    return max(delays) < 1000
