"""What a job is, and what runs in the process that is given one of its batches."""

import gc
import pickle
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import IO, Any, Protocol

import statserve
from statserve.errors import Problem
from statserve.runtime.allocator import WORTHWHILE_BYTES, trim
from statserve.runtime.control import Cancelled, Supervisor, supervised
from statserve.runtime.periodic import Periodic
from statserve.settings import Limits, enforce

TIDY_SECONDS = 0.25


class Gatherer(Protocol):
    def add(self, index: int, outcome: Any) -> None:
        """Called for each batch, in order."""

    def result(self) -> dict[str, Any]: ...


class Work(Protocol):
    """`total` pure batches, and a way to merge them."""

    @property
    def total(self) -> int: ...

    @property
    def memory(self) -> int:
        """In bytes, for one process."""

    def run(self, index: int) -> Any: ...

    def gatherer(self) -> Gatherer: ...


@dataclass(frozen=True)
class Payload:
    """All that a process needs to run any batch of a job."""

    work: Work
    limits: Limits
    on_one_core: Callable[[], AbstractContextManager[None]]


class PayloadRef(Protocol):
    """A small, hashable handle on a pickled payload. Withdrawing the payload cancels its batches."""

    def open(self) -> IO[bytes]: ...

    def withdrawn(self) -> bool: ...


class Recalled(Exception):
    """The pool gives a batch back without having run it, to be sent again."""


class Pool(Protocol):
    """Where batches run. A `key` names one attempt at a job."""

    slots: int  # how many batches to keep in flight
    local_processes: int  # how many of its processes draw on this machine's memory
    unavailable_reason: str | None  # why there are no slots
    losses: tuple[type[BaseException], ...]  # how a batch's future fails when its process or connection is lost

    def share(self, key: str, pickled: bytes, max_processes: int) -> PayloadRef:
        """No more than `max_processes` of the local ones will load the payload."""

    def submit(self, key: str, call: Callable[[], Any]) -> Future[Any]:
        """The pool replaces any process that it loses."""

    def withdraw(self, key: str) -> None: ...

    def close(self) -> None: ...


class _UntilWithdrawn(Supervisor):
    def __init__(self, ref: PayloadRef) -> None:
        self._ref = ref

    def check(self) -> None:
        if self._ref.withdrawn():
            raise Cancelled


_loaded: dict[PayloadRef, Payload] = {}
_in_use: list[PayloadRef] = []  # once for each batch that is running


def run_batch(version: str, ref: PayloadRef, index: int) -> Any:
    """The payload stays loaded for the job's later batches, until it is withdrawn."""
    if version != statserve.__version__:
        detail = (
            f"A worker has statserve {statserve.__version__}, and the service {version}. Install one version on all."
        )
        raise Problem("version_mismatch", detail)
    _start_tidying()
    supervisor = _UntilWithdrawn(ref)
    _in_use.append(ref)
    try:
        supervisor.check()
        if (payload := _loaded.get(ref)) is None:
            _drop_withdrawn_payloads()  # their memory may be what this job has reserved
            with ref.open() as file:
                payload = pickle.load(file)
            _loaded[ref] = payload
        enforce(payload.limits)
        with supervised(supervisor), payload.on_one_core():
            return payload.work.run(index)
    finally:
        _in_use.remove(ref)


@cache
def _start_tidying() -> None:
    Periodic("payloads", TIDY_SECONDS, _drop_withdrawn_payloads).start()


def _drop_withdrawn_payloads() -> None:
    withdrawn = [ref for ref in list(_loaded) if ref not in _in_use and ref.withdrawn()]
    if sum(map(_unload, withdrawn)) >= WORTHWHILE_BYTES:
        gc.collect()
        trim()


def _unload(ref: PayloadRef) -> int:
    """About how many bytes that frees."""
    payload = _loaded.pop(ref, None)
    return payload.work.memory if payload else 0
