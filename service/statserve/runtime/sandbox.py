"""Child processes for work that would hold the GIL, or whose memory cannot be known beforehand."""

import os
import pkgutil
import secrets
import signal
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import psutil
from loky.backend.process import LokyProcess

from statserve.errors import InvalidInput, Problem, Unavailable
from statserve.runtime.control import checkpoint, reserve, start_over, try_reserve
from statserve.runtime.handover import Package, discard, pack, packed_size, unpack
from statserve.runtime.processes import ONE_BLAS_THREAD, begin_child
from statserve.settings import Limits, enforce, limits

NICENESS = 2
POLL_SECONDS = 0.02
MOST_IDLE = 2
HANDED_OVER_COPIES = 2  # one here, and one that the child's allocator may keep
# What an idle child may keep, beyond its size at the start.
LEAST_RETAINED_BYTES = 150 * 2**20  # enough for the libraries that it imports late
MOST_RETAINED_BYTES = 2**30
RETAINED_SHARE = 8  # of the memory limit

_SENT_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)


class Sandbox:
    """Each child imports the module `preload` as it starts."""

    def __init__(self, scratch: Path, preload: str) -> None:
        self._scratch = scratch
        self._preload = preload
        self._idle: list[_Child] = []
        self._lock = threading.Lock()

    def prepare(self) -> None:
        """See that a child is ready."""
        self._put_back(self._take())

    def run(self, function: str, *arguments: Any) -> Any:
        """Call `module:name` in a child, reserving memory as that grows. The call may be begun more than once."""
        scratch = self._scratch / secrets.token_hex(8)
        try:
            while True:
                try:
                    package = self._attempt(function, pack(arguments, scratch), scratch)
                except _Outgrown as outgrown:
                    # A paused child would keep its memory, and could not notice the death of its parent.
                    # Asking for twice as much keeps the attempts few.
                    start_over(2 * outgrown.size)
                    continue
                reserve(HANDED_OVER_COPIES * packed_size(scratch))
                return unpack(package)
        finally:
            discard(scratch)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().kill()

    def _attempt(self, function: str, arguments: Package, scratch: Path) -> Package:
        child = self._take()
        try:
            outcome = child.call(function, arguments, scratch)
            is_bloated = child.retained() > _retainable()
        except BaseException:
            child.kill()
            raise
        if is_bloated:  # allocators keep what was freed, and only an exit gives it back
            child.kill()
            child = _Child(self._preload)
        self._put_back(child)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _take(self) -> _Child:
        with self._lock:
            while self._idle:
                if (child := self._idle.pop()).is_alive():
                    return child
        return _Child(self._preload)

    def _put_back(self, child: _Child) -> None:
        with self._lock:
            self._idle.append(child)
            surplus = self._idle.pop(0) if len(self._idle) > MOST_IDLE else None
        if surplus:
            surplus.kill()


def _retainable() -> int:
    limit = limits().max_memory_bytes
    if limit is None:
        return MOST_RETAINED_BYTES
    return min(max(limit // RETAINED_SHARE, LEAST_RETAINED_BYTES), MOST_RETAINED_BYTES)


class _Outgrown(Exception):
    """A child needs memory that is not free now."""

    def __init__(self, size: int) -> None:
        self.size = size


class _Child:
    def __init__(self, preload: str) -> None:
        self._connection, other_end = Pipe()
        arguments = (other_end, os.getpid(), preload)
        self._process = LokyProcess(target=_serve, args=arguments, env=ONE_BLAS_THREAD, daemon=True)
        self._process.start()
        other_end.close()
        self._fresh_size = 0  # known once it has started

    def is_alive(self) -> bool:
        return bool(self._process.is_alive())

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            if self.is_alive():
                os.kill(self._process.pid, signal.SIGKILL)
        self._process.join()
        self._connection.close()

    def retained(self) -> int:
        return self._size() - self._fresh_size

    def call(self, function: str, arguments: Package, scratch: Path) -> Package | Exception:
        try:
            if not self._fresh_size:
                self._await_start()
            baseline = self._size()
            self._connection.send((function, arguments, scratch, limits()))
            while not self._connection.poll(POLL_SECONDS):
                checkpoint()
                growth = self._size() - baseline
                if not try_reserve(growth):
                    raise _Outgrown(growth)
            outcome: Package | Exception = self._connection.recv()
        except EOFError, ConnectionError:
            raise self._death() from None
        return outcome

    def _await_start(self) -> None:
        while not self._connection.poll(POLL_SECONDS):
            checkpoint()
        self._connection.recv()
        self._fresh_size = self._size()

    def _size(self) -> int:
        try:
            return psutil.Process(self._process.pid).memory_info().rss
        except psutil.NoSuchProcess:
            return 0

    def _death(self) -> Problem:
        self._process.join()
        if -self._process.exitcode in _SENT_FROM_OUTSIDE:
            detail = "The process that handled this request was killed, and nothing was changed. Send it again."
            return Unavailable("process_killed", detail)
        detail = "The process that handled this input crashed. It is damaged, or far larger than it looks."
        return InvalidInput("damaged_file", detail)


def _serve(connection: Connection, parent: int, preload: str) -> None:
    """A child's life."""
    begin_child(parent, preload, NICENESS)
    with suppress(EOFError, ConnectionError):
        connection.send("started")
        while True:
            connection.send(_outcome(*connection.recv()))


def _outcome(function: str, arguments: Package, scratch: Path, in_force: Limits) -> Package | Exception:
    enforce(in_force)
    try:
        return pack(pkgutil.resolve_name(function)(*unpack(arguments)), scratch)
    except (Problem, OSError) as error:
        return error
    except BaseException:  # a panic in a Rust library is no Exception, and cannot be pickled
        return RuntimeError(traceback.format_exc())
