"""Sharing a pool among jobs, a batch at a time, and surviving the loss of its processes."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import statserve
from statserve.errors import Problem
from statserve.jobs.batches import Gatherer, PayloadRef, Pool, Recalled, run_batch
from statserve.runtime.memory import Reservation

LOOKAHEAD = 4  # times the pool's slots: how far sending may run ahead of merging, which bounds the outcomes that wait


@dataclass(eq=False)
class Run:
    """A job in progress. Outcomes wait in `unmerged` until all before them have been merged.

    `max_in_flight` is set for a job that is kept to a few processes, so that it leaves the other slots to other jobs.
    """

    job_id: str
    key: str
    reservation: Reservation
    payload: PayloadRef
    total: int
    gatherer: Gatherer
    max_in_flight: int | None
    sent: int = 0
    in_flight: int = 0
    merged: int = 0
    served: float = 0  # the seconds that its batches have taken since the latest job was added
    recalled: list[int] = field(default_factory=list)
    unmerged: dict[int, Any] = field(default_factory=dict)
    admitted_at: float = field(default_factory=time.monotonic)

    def next_batch(self, lookahead: int) -> int | None:
        if self.in_flight == self.max_in_flight:
            return None
        if self.recalled:
            return self.recalled.pop()
        if self.sent >= min(self.total, self.merged + lookahead):
            return None
        self.sent += 1
        return self.sent - 1


class _Batch(NamedTuple):
    run: Run
    number: int


@dataclass(frozen=True, eq=False)
class _Task:
    """A batch that has been sent. An isolated one has the pool to itself."""

    batch: _Batch
    isolated: bool
    sent_at: float


class Dispatcher:
    """Used by one thread, to which `post` hands each finished batch. `end` hears of each job's result or error."""

    def __init__(
        self, pool: Pool, post: Callable[[Callable[[], None]], None], end: Callable[[Run, BaseException | None], None]
    ) -> None:
        self._pool = pool
        self._post = post
        self._end = end
        self.runs: list[Run] = []
        self._tasks: set[_Task] = set()
        self._suspects: deque[_Batch] = deque()

    def add(self, run: Run) -> None:
        self.runs.append(run)
        for each in self.runs:
            each.served = 0

    def remove(self, run: Run) -> None:
        self.runs.remove(run)
        self._suspects = deque(batch for batch in self._suspects if batch.run is not run)

    def fill(self) -> None:
        """A batch may have been lost through no fault of its own, so it is tried once more, with the pool to itself."""
        if self._suspects or any(task.isolated for task in self._tasks):
            if self._pool.slots and not self._tasks:
                self._send(self._suspects.popleft(), isolated=True)
            return
        while len(self._tasks) < self._pool.slots and (batch := self._next_batch()):
            self._send(batch, isolated=False)

    def _next_batch(self) -> _Batch | None:
        """Of the job that has had least time, so that one with short batches does not crawl beside one with long."""
        for run in sorted(self.runs, key=lambda run: (run.served, run.in_flight)):
            if (number := run.next_batch(LOOKAHEAD * self._pool.slots)) is not None:
                return _Batch(run, number)
        return None

    def _send(self, batch: _Batch, *, isolated: bool) -> None:
        run = batch.run
        try:
            future = self._pool.submit(run.key, partial(run_batch, statserve.__version__, run.payload, batch.number))
        except self._pool.losses as loss:
            isolated = False  # it never ran, so it is not to blame
            future = Future()
            future.set_exception(loss)
        task = _Task(batch, isolated, time.monotonic())
        self._tasks.add(task)
        run.in_flight += 1
        future.add_done_callback(lambda done: self._post(partial(self._finish, task, done)))

    def _finish(self, task: _Task, future: Future[Any]) -> None:
        run, number = task.batch
        self._tasks.remove(task)
        run.in_flight -= 1
        run.served += time.monotonic() - task.sent_at
        error = future.exception()
        lost = isinstance(error, self._pool.losses)
        if run not in self.runs:
            return
        if lost and task.isolated and self._pool.slots:
            detail = f"The process that ran batch {number + 1:,} died twice, perhaps for lack of memory. Ask for less."
            self._end(run, Problem("process_died", detail))
        elif lost:
            self._suspects.append(task.batch)
        elif isinstance(error, Recalled):
            run.recalled.append(number)
        elif error:
            self._end(run, error)
        else:
            run.unmerged[number] = future.result()
            self.fill()  # before merging, so that the pool does not wait for it
            self._merge(run)

    def _merge(self, run: Run) -> None:
        try:
            while run.merged in run.unmerged:
                run.gatherer.add(run.merged, run.unmerged.pop(run.merged))
                run.merged += 1
        except BaseException as error:  # a panic in a Rust library is no Exception
            self._end(run, error)
            return
        if run.merged == run.total:
            self._end(run, None)
