"""Processes on this machine. Each has an executor of its own, so that a large job can be kept to a few of them."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

from statserve.runtime.control import Cancelled
from statserve.runtime.processes import NICEST, ahead_of_need, processes
from statserve.storage.disk import full_disk_refused

SLOTS_PER_PROCESS = 2  # a batch is ready for each process that finishes one


@dataclass(frozen=True)
class _PayloadFile:
    path: Path

    def open(self) -> IO[bytes]:
        try:
            return self.path.open("rb")
        except FileNotFoundError:
            raise Cancelled from None

    def withdrawn(self) -> bool:
        return not os.access(self.path, os.F_OK)


@dataclass
class _Holders:
    """The processes that have a job's payload in memory."""

    most: int
    numbers: set[int] = field(default_factory=set)

    def admits(self, number: int) -> bool:
        return number in self.numbers or len(self.numbers) < self.most


@dataclass(frozen=True, eq=False)
class _Waiting:
    call: Callable[[], Any]
    holders: _Holders
    future: Future[Any]


class LocalPool:
    unavailable_reason: str | None = None
    losses: tuple[type[BaseException], ...] = (BrokenExecutor,)

    def __init__(self, count: int, scratch: Path, preload: str) -> None:
        self.local_processes = count
        self.slots = SLOTS_PER_PROCESS * count
        self._scratch = scratch
        self._preload = preload
        self._executors = [self._start_process() for _ in range(count)]
        self._idle = set(range(count))
        self._waiting: list[_Waiting] = []
        self._holders: dict[str, _Holders] = {}
        self._lock = threading.RLock()
        self._closed = False
        ahead_of_need(self._warm_up)

    def share(self, key: str, pickled: bytes, max_processes: int) -> _PayloadFile:
        path = self._scratch / key
        self._holders[key] = _Holders(max_processes)
        try:
            with full_disk_refused():
                path.write_bytes(pickled)
        except BaseException:
            self.withdraw(key)
            raise
        return _PayloadFile(path)

    def withdraw(self, key: str) -> None:
        self._holders.pop(key, None)
        (self._scratch / key).unlink(missing_ok=True)

    def submit(self, key: str, call: Callable[[], Any]) -> Future[Any]:
        # A batch of a withdrawn job cancels itself, in whichever process.
        holders = self._holders.get(key) or _Holders(1)
        waiting = _Waiting(call, holders, Future())
        with self._lock:
            self._waiting.append(waiting)
            self._start_what_can()
        return waiting.future

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for executor in self._executors:
            executor.shutdown(wait=True, kill_workers=True)  # type: ignore[call-arg]

    def _warm_up(self) -> None:
        with self._lock:
            for executor in [] if self._closed else self._executors:
                with suppress(BrokenExecutor, OSError):  # the first batch will try again
                    executor.submit(int)

    def _start_what_can(self) -> None:
        """Each idle process takes the oldest batch that it may."""
        for number in sorted(self._idle):
            waiting = next((each for each in self._waiting if each.holders.admits(number)), None)
            if waiting and number in self._idle:
                self._waiting.remove(waiting)
                self._idle.remove(number)
                waiting.holders.numbers.add(number)
                self._run(number, waiting.call).add_done_callback(partial(self._finish, number, waiting.future))

    def _start_process(self) -> Executor:
        executor: Executor = processes(1, self._preload, niceness=NICEST)
        return executor

    def _run(self, number: int, call: Callable[[], Any]) -> Future[Any]:
        """A process that has died is replaced now."""
        with suppress(BrokenExecutor, OSError):
            return self._executors[number].submit(call)
        try:
            self._executors[number] = self._start_process()
            return self._executors[number].submit(call)
        except (BrokenExecutor, OSError) as error:
            lost: Future[Any] = Future()
            lost.set_exception(BrokenExecutor(str(error)))
            return lost

    def _finish(self, number: int, future: Future[Any], done: Future[Any]) -> None:
        if error := done.exception():
            future.set_exception(error)
        else:
            future.set_result(done.result())
        with self._lock:
            self._idle.add(number)
            if not self._closed:
                self._start_what_can()
