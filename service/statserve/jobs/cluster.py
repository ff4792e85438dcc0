"""A dask.distributed cluster. Only a server that is given a scheduler imports this."""

import io
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

from distributed import Client, KilledWorker, Worker, WorkerPlugin

from statserve.jobs.batches import Recalled
from statserve.runtime.control import Cancelled

SLOTS_PER_THREAD = 2
POLL_SECONDS = 0.5
RECONNECT_SECONDS = 1
CONNECT_SECONDS = 3
REPLY_SECONDS = 5
STUCK_POLLS = 4  # a worker that is paused and idle at so many polls in a row is not about to resume

_delivered: dict[str, bytes] = {}  # on a worker


class _Delivery(WorkerPlugin):
    """The scheduler gives a plugin to each worker once, including those that join later."""

    def __init__(self, key: str, pickled: bytes) -> None:
        self.key = key
        self.pickled = pickled

    def setup(self, worker: Worker) -> None:
        _delivered[self.key] = self.pickled

    def teardown(self, worker: Worker) -> None:
        _delivered.pop(self.key, None)


@dataclass(frozen=True)
class _DeliveredPayload:
    key: str

    def open(self) -> IO[bytes]:
        if (pickled := _delivered.get(self.key)) is None:
            raise Cancelled
        return io.BytesIO(pickled)

    def withdrawn(self) -> bool:
        return self.key not in _delivered


class ClusterPool:
    """Keeps a connection in the background. While it has none, or no worker that will work, it has no slots."""

    losses: tuple[type[BaseException], ...] = (BrokenExecutor, CancelledError, Cancelled, KilledWorker)
    local_processes = 0

    def __init__(self, address: str) -> None:
        self.slots = 0
        self.unavailable_reason: str | None = f"Not yet connected to the Dask scheduler at {address}."
        self._address = address
        self._client: Client | None = None
        self._shared: dict[str, bytes] = {}
        self._withdrawn: set[str] = set()
        self._pending: dict[Future[Any], Future[Any]] = {}  # ours, and Dask's behind each
        self._stuck_polls: dict[str, int] = {}
        self._sharing = threading.Lock()
        self._closed = False
        self._wake = threading.Event()
        self._keeper = threading.Thread(target=self._keep_connected, daemon=True)
        self._keeper.start()

    def share(self, key: str, pickled: bytes, max_processes: int) -> _DeliveredPayload:
        with self._sharing, suppress(OSError, RuntimeError, CancelledError):  # reconnecting delivers it again
            self._shared[key] = pickled
            if self._client:
                self._client.register_plugin(_Delivery(key, pickled), name=key)
        return _DeliveredPayload(key)

    def withdraw(self, key: str) -> None:
        if self._shared.pop(key, None) is not None:
            self._withdrawn.add(key)
            self._wake.set()

    def submit(self, key: str, call: Callable[[], Any]) -> Future[Any]:
        """A future that also ends if the connection does, which Dask's own may never do."""
        future: Future[Any] = Future()
        try:
            assert self._client
            remote = self._client.get_executor(pure=False).submit(call)
        except Exception as error:
            raise BrokenExecutor(self.unavailable_reason) from error
        self._pending[future] = remote
        remote.add_done_callback(lambda _: self._pass_on(future))
        return future

    def close(self) -> None:
        self._closed = True
        for key in list(self._shared):
            self.withdraw(key)
        self._wake.set()
        self._keeper.join(REPLY_SECONDS)

    def _pass_on(self, future: Future[Any]) -> None:
        """Whoever takes a future out of `_pending` is the one to end it."""
        if (remote := self._pending.pop(future, None)) is None:
            return
        if remote.cancelled() or isinstance(remote.exception(), OSError):
            future.set_exception(_connection_lost())
        elif error := remote.exception():
            future.set_exception(error)
        else:
            future.set_result(remote.result())

    def _end_pending(self, error: Exception) -> None:
        for future in list(self._pending):
            if remote := self._pending.pop(future, None):
                remote.cancel()
                future.set_exception(error)

    def _keep_connected(self) -> None:
        while not self._closed:
            try:
                # With no `security` given, Dask takes its TLS settings from its own configuration.
                with Client(self._address, timeout=CONNECT_SECONDS, set_as_default=False) as client:
                    self._serve(client)
            except Exception as error:
                cause = error or type(error).__name__
                self.unavailable_reason = f"The Dask scheduler at {self._address} cannot be reached: {cause}."
                self._wake.wait(RECONNECT_SECONDS)
                self._wake.clear()

    def _serve(self, client: Client) -> None:
        try:
            with self._sharing:
                for key, pickled in list(self._shared.items()):
                    client.register_plugin(_Delivery(key, pickled), name=key)
                self._client = client
            scheduler_id = None
            while True:
                self._wake.clear()
                while self._withdrawn:
                    with suppress(ValueError):  # a restarted scheduler never had it
                        client.unregister_worker_plugin(self._withdrawn.pop())
                if self._closed:
                    return
                assert client.scheduler
                scheduler = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=REPLY_SECONDS)
                scheduler_id = scheduler_id or scheduler["id"]
                if client.status != "running" or scheduler["id"] != scheduler_id:
                    raise ConnectionError("the connection was lost")
                self._follow_workers(client, scheduler["workers"])
                self._wake.wait(POLL_SECONDS)
        finally:
            self._client = None
            self.slots = 0
            self.unavailable_reason = f"The connection to the Dask scheduler at {self._address} was lost."
            self._end_pending(_connection_lost())

    def _follow_workers(self, client: Client, workers: Mapping[str, Any]) -> None:
        """A worker that is short of memory pauses. It then starts nothing, but keeps the batches that it was sent."""
        idle = [address for address, worker in workers.items() if not _is_working(worker)]
        threads = sum(worker["nthreads"] for worker in workers.values() if _is_working(worker))
        self.slots = SLOTS_PER_THREAD * threads
        if threads:
            self.unavailable_reason = None
        elif workers:
            self.unavailable_reason = f"Every Dask worker of {self._address} is paused, as it is short of memory."
        else:
            self.unavailable_reason = f"The Dask scheduler at {self._address} has no workers."
        self._stuck_polls = {address: self._stuck_polls.get(address, 0) + 1 for address in idle}
        stuck = [address for address, polls in self._stuck_polls.items() if polls >= STUCK_POLLS]
        if stuck and any(client.processing(stuck).values()):
            self._stuck_polls = {}
            self._end_pending(Recalled())


def _is_working(worker: Mapping[str, Any]) -> bool:
    """A paused worker still finishes the batch that it has begun."""
    return worker["status"] == "running" or bool(worker["metrics"].get("task_counts", {}).get("executing"))


def _connection_lost() -> BrokenExecutor:
    return BrokenExecutor("The connection to the cluster was lost.")
