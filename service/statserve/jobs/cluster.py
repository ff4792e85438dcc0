"""A dask.distributed cluster. Only a server that is given a scheduler imports this."""

import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from distributed import Client, KilledWorker, Worker, WorkerPlugin

from statserve.runtime.control import Cancelled

_delivered: dict[str, bytes] = {}  # on a worker


class _Delivery(WorkerPlugin):
    """The scheduler gives a plugin to each worker once, including those that join later."""

    def __init__(self, job_id: str, content: bytes) -> None:
        self.job_id, self.content = job_id, content

    def setup(self, worker: Worker) -> None:
        _delivered[self.job_id] = self.content

    def teardown(self, worker: Worker) -> None:
        _delivered.pop(self.job_id, None)


@dataclass(frozen=True)
class _Delivered:
    job_id: str

    def fetch(self) -> bytes:
        if (content := _delivered.get(self.job_id)) is None:
            raise Cancelled
        return content

    def withdrawn(self) -> bool:
        return self.job_id not in _delivered


class ClusterPool(Executor):
    """Keeps a connection in the background. While it has none, or no workers, it has no slots."""

    losses: tuple[type[BaseException], ...] = (BrokenExecutor, CancelledError, Cancelled, KilledWorker)

    def __init__(self, address: str) -> None:
        self.executor: Executor = self
        self.slots = 0
        self.trouble: str | None = f"Not yet connected to the Dask scheduler at {address}."
        self._address = address
        self._client: Client | None = None
        self._shared: dict[str, bytes] = {}
        self._withdrawn: set[str] = set()
        self._pending: set[Future[Any]] = set()
        self._sharing, self._settling = threading.Lock(), threading.Lock()
        self._closed = False
        self._wake = threading.Event()
        self._keeper = threading.Thread(target=self._keep_connected, daemon=True)
        self._keeper.start()

    def share(self, job_id: str, content: bytes) -> _Delivered:
        with self._sharing, suppress(OSError, RuntimeError, CancelledError):  # reconnecting delivers it again
            self._shared[job_id] = content
            if self._client:
                self._deliver(self._client, job_id, content)
        return _Delivered(job_id)

    def withdraw(self, job_id: str) -> None:
        if self._shared.pop(job_id, None) is not None:
            self._withdrawn.add(job_id)
            self._wake.set()

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        """A future that also ends if the connection does, which Dask's own may never do."""
        future: Future[Any] = Future()
        try:
            assert self._client
            remote = self._client.get_executor(pure=False).submit(function, *arguments, **keywords)
        except Exception as error:
            raise BrokenExecutor(self.trouble) from error
        self._pending.add(future)
        remote.add_done_callback(lambda done: self._settle(future, done))
        return future

    def rebuild(self) -> None:
        """The cluster replaces its own workers."""

    def close(self) -> None:
        self._closed = True
        for job_id in list(self._shared):
            self.withdraw(job_id)
        self._wake.set()
        self._keeper.join(5)

    def _settle(self, future: Future[Any], remote: Future[Any] | None) -> None:
        with self._settling:
            if future not in self._pending:
                return
            self._pending.remove(future)
        if remote is None or remote.cancelled() or isinstance(remote.exception(), OSError):
            future.set_exception(BrokenExecutor("The connection to the cluster was lost."))
        elif error := remote.exception():
            future.set_exception(error)
        else:
            future.set_result(remote.result())

    def _deliver(self, client: Client, job_id: str, content: bytes) -> None:
        client.register_plugin(_Delivery(job_id, content), name=job_id)

    def _keep_connected(self) -> None:
        while not self._closed:
            try:
                # With no `security` given, Dask takes its TLS settings from its own configuration.
                with Client(self._address, timeout=3, set_as_default=False) as client:
                    self._serve(client)
            except Exception as error:
                self.trouble = (
                    f"The Dask scheduler at {self._address} cannot be reached: {error or type(error).__name__}."
                )
                self._wake.wait(1)
                self._wake.clear()

    def _serve(self, client: Client) -> None:
        try:
            with self._sharing:
                for job_id, content in list(self._shared.items()):
                    self._deliver(client, job_id, content)
                self._client = client
            identity = None
            while True:
                self._wake.clear()
                while self._withdrawn:
                    with suppress(ValueError):  # a restarted scheduler never had it
                        client.unregister_worker_plugin(self._withdrawn.pop())
                if self._closed:
                    return
                assert client.scheduler
                found = client.sync(client.scheduler.identity, n_workers=0, callback_timeout=5)
                if client.status != "running" or (identity := identity or found["id"]) != found["id"]:
                    raise ConnectionError("the connection was lost")
                self.slots = 2 * found["total_threads"]
                self.trouble = None if self.slots else f"The Dask scheduler at {self._address} has no workers."
                self._wake.wait(0.5)
        finally:
            self._client, self.slots = None, 0
            self.trouble = f"The connection to the Dask scheduler at {self._address} was lost."
            for future in list(self._pending):
                self._settle(future, None)
