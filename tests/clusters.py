"""A real Dask scheduler and workers, all on loopback."""

import os
import subprocess
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory

from tests.servers import BIN, free_port, process

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, stack, protocol, env):
        self._stack, self._port, self._protocol, self._env = stack, free_port(), protocol, os.environ | env
        self.address, self.workers = f"{protocol}://127.0.0.1:{self._port}", []

    def start_scheduler(self):
        self.scheduler = self._start("scheduler", "--port", self._port)

    def add_worker(self, *flags):
        scratch = self._stack.enter_context(TemporaryDirectory())
        self.workers.append(
            self._start("worker", self.address, "--nthreads", 1, "--no-nanny", "--local-directory", scratch, *flags)
        )

    def _start(self, *arguments):
        command = [BIN / "dask", *arguments, "--protocol", self._protocol, *LOOPBACK]
        return self._stack.enter_context(process(command, env=self._env, stderr=subprocess.DEVNULL))


@contextmanager
def cluster(workers, protocol="tcp", **env):
    with ExitStack() as stack:
        dask = Cluster(stack, protocol, env)
        dask.start_scheduler()
        for _ in range(workers):
            dask.add_worker()
        yield dask
