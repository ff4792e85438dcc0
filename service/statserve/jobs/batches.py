"""What a job is, and what runs in the process that is given one of its batches."""

import pickle
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from typing import Any, Protocol

import statserve
from statserve.errors import Problem
from statserve.runtime.control import Cancelled, Supervisor, supervised
from statserve.settings import Limits, enforce


class Gatherer(Protocol):
    def add(self, index: int, outcome: Any) -> None:
        """Called for each batch, in order."""

    def result(self) -> dict[str, Any]: ...


class Work(Protocol):
    """`total` pure batches, and a way to merge them."""

    @property
    def total(self) -> int: ...

    @property
    def memory(self) -> int: ...

    def run(self, index: int) -> Any: ...

    def gatherer(self) -> Gatherer: ...


class Parcel(Protocol):
    """A small, hashable handle on a job's pickled work, which each process fetches once. Withdrawing it cancels."""

    def fetch(self) -> bytes: ...

    def withdrawn(self) -> bool: ...


class Pool(Protocol):
    """Where batches run."""

    executor: Executor
    slots: int  # how many batches to keep in flight
    trouble: str | None  # why there are none
    losses: tuple[type[BaseException], ...]  # how a batch's future fails when its process or connection is lost

    def share(self, job_id: str, content: bytes) -> Parcel: ...

    def withdraw(self, job_id: str) -> None: ...

    def rebuild(self) -> None: ...

    def close(self) -> None: ...


Cargo = tuple[Work, Limits, Callable[[], AbstractContextManager[None]]]  # the last keeps a batch to one core

_opened: dict[Parcel, Cargo] = {}


class _Watch(Supervisor):
    def __init__(self, parcel: Parcel) -> None:
        self._parcel = parcel

    def check(self) -> None:
        if self._parcel.withdrawn():
            raise Cancelled


def run_batch(version: str, parcel: Parcel, index: int) -> Any:
    if version != statserve.__version__:
        detail = (
            f"A worker has statserve {statserve.__version__}, and the service {version}. Install one version on all."
        )
        raise Problem("version_mismatch", detail)
    watch = _Watch(parcel)
    watch.check()
    if (cargo := _opened.get(parcel)) is None:
        for position, old in enumerate(reversed(list(_opened))):
            if position > 30 or old.withdrawn():
                _opened.pop(old, None)
        cargo = _opened[parcel] = pickle.loads(parcel.fetch())
    work, limits, alone = cargo
    enforce(limits)
    with supervised(watch), alone():
        return work.run(index)
