"""Sharing a pool among jobs, a batch at a time, and surviving the loss of its processes."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import statserve
from statserve.errors import Problem
from statserve.jobs.batches import Gatherer, Parcel, Pool, run_batch
from statserve.runtime.memory import Reservation


@dataclass(eq=False)
class Run:
    """A job in progress. Outcomes wait in `early` until all before them have been merged."""

    job_id: str
    claim: Reservation
    parcel: Parcel
    total: int
    gatherer: Gatherer
    sent: int = 0
    merged: int = 0
    early: dict[int, Any] = field(default_factory=dict)
    since: float = field(default_factory=time.monotonic)


@dataclass(frozen=True, eq=False)
class _Flight:
    run: Run
    index: int
    executor: Executor
    retried: bool


class Dispatcher:
    """Used by one thread, to which `post` hands each finished batch. `end` hears of each job's result or error."""

    def __init__(
        self, pool: Pool, post: Callable[[Callable[[], None]], None], end: Callable[[Run, BaseException | None], None]
    ) -> None:
        self._pool, self._post, self._end = pool, post, end
        self.runs: deque[Run] = deque()
        self._flights: set[_Flight] = set()
        self._suspects: deque[tuple[Run, int]] = deque()

    def remove(self, run: Run) -> None:
        self.runs.remove(run)
        self._suspects = deque(suspect for suspect in self._suspects if suspect[0] is not run)

    def busy(self) -> set[Run]:
        return {flight.run for flight in self._flights}

    def fill(self) -> None:
        """One dead process fails every batch in flight, so those are retried alone, to find which was at fault."""
        if self._suspects or any(flight.retried for flight in self._flights):
            if self._pool.slots and not self._flights:
                self._send(*self._suspects.popleft(), retried=True)
            return
        passed = 0
        while len(self._flights) < self._pool.slots and passed < len(self.runs):
            run = self.runs[0]
            self.runs.rotate(-1)
            passed += 1
            if run.sent < min(run.total, run.merged + 4 * self._pool.slots):
                self._send(run, run.sent, retried=False)
                run.sent, passed = run.sent + 1, 0

    def _send(self, run: Run, index: int, retried: bool) -> None:
        executor = self._pool.executor
        try:
            future = executor.submit(run_batch, statserve.__version__, run.parcel, index)
        except self._pool.losses as loss:
            future, retried = Future(), False
            future.set_exception(loss)
        flight = _Flight(run, index, executor, retried)
        self._flights.add(flight)
        future.add_done_callback(lambda done: self._post(partial(self._land, flight, done)))

    def _land(self, flight: _Flight, future: Future[Any]) -> None:
        self._flights.remove(flight)
        run, error = flight.run, future.exception()
        lost = isinstance(error, self._pool.losses)
        if lost and flight.executor is self._pool.executor:
            self._pool.rebuild()
        if run not in self.runs:
            return
        if lost and flight.retried and self._pool.slots:
            detail = (
                f"The process that ran batch {flight.index + 1:,} died twice, perhaps for lack of memory. Ask for less."
            )
            self._end(run, Problem("process_died", detail))
        elif lost:
            self._suspects.append((run, flight.index))
        elif error:
            self._end(run, error)
        else:
            run.early[flight.index] = future.result()
            self.fill()  # before merging, so that the pool does not wait for it
            self._merge(run)

    def _merge(self, run: Run) -> None:
        try:
            while run.merged in run.early:
                run.gatherer.add(run.merged, run.early.pop(run.merged))
                run.merged += 1
        except Exception as error:
            self._end(run, error)
            return
        if run.merged == run.total:
            self._end(run, None)
