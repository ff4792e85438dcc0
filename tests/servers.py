"""Real servers on loopback, for tests and benchmarks."""

import io
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import polars as pl
import psutil

BIN = Path(sys.executable).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=60):
    """The condition's first true value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, "the condition never held"
        time.sleep(min(0.02 + waited / 20, 0.2))  # asking often would take the cores from what is awaited
    return value


def accepted(reply):
    assert reply.is_success, f"{reply.status_code} {reply.text[:600]}"
    return reply.json()


def refusal(reply, status=422):
    """The problem's detail."""
    assert reply.status_code == status, f"{reply.status_code} {reply.text[:600]}"
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.json()["code"]
    return reply.json()["detail"]


def arrow(columns):
    out = io.BytesIO()
    pl.DataFrame(columns).write_ipc_stream(out)
    return out.getvalue()


@contextmanager
def process(command, **options):
    """A command in a process group of its own, all of which is killed at the end."""
    started = subprocess.Popen([str(part) for part in command], start_new_session=True, **options)
    try:
        yield started
    finally:
        with suppress(ProcessLookupError):
            os.killpg(started.pid, signal.SIGKILL)
        started.wait()


class Server(httpx.Client):
    def __init__(self, port, started):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False, verify=False)
        self.url, self.port, self.process = f"http://127.0.0.1:{port}", port, started

    def answers(self, path="/health"):
        assert self.process.poll() is None, "the server has exited"
        try:
            return self.get(path).is_success
        except httpx.TransportError:
            return False

    def upload(self, rows, **options):
        """Of bytes, or of a dictionary of columns."""
        body = {"content": rows} if isinstance(rows, bytes) else {"json": rows}
        return accepted(self.post("/v1/datasets", params=options, **body))["id"]

    def send_file(self, path, file):
        """POST a file with next to no work on this side, and return the reply's body."""
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection, file.open("rb") as content:
            connection.request("POST", path, headers={"content-length": file.stat().st_size})
            connection.sock.sendfile(content)
            reply = connection.getresponse()
            assert reply.status < 300, reply.read()
            return reply.read()

    def fit(self, dataset, method, target="y", **spec):
        return accepted(self.post("/v1/models", json={"dataset": dataset, "target": target, "method": method, **spec}))

    def predict(self, ref, rows, verb="predict", **options):
        return accepted(self.post(f"/v1/models/{ref}/{verb}", json=rows, params=options))

    def submit(self, spec, path="/v1/simulations", **options):
        return accepted(self.post(path, json=spec, **options))["id"]

    def job(self, job_id, wait=0):
        return accepted(self.get(f"/v1/jobs/{job_id}", params={"wait": wait}))

    def result(self, job_id):
        job = self.job(job_id, wait=500)
        assert job["status"] == "succeeded", job
        return job["result"]

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def server(*flags, prefix=(), log=None, **settings):
    """`settings` become STATSERVE_* variables. With no data directory, the server gets a temporary one."""
    port = free_port()
    with TemporaryDirectory() as scratch:
        settings = {"data_dir": scratch, "log_requests": "most" if log else "none"} | settings
        env = os.environ | {f"STATSERVE_{name.upper()}": str(value) for name, value in settings.items()}
        command = [*prefix, BIN / "statserve", "serve", "--port", port, *flags]
        with (
            process(command, env=env, stdout=log or subprocess.DEVNULL, stderr=log) as started,
            Server(port, started) as api,
        ):
            eventually(api.answers, 180)
            yield api
