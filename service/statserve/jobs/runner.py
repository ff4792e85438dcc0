"""Runs the jobs in the ledger. Every worker has a Runner, and the one that holds a file lock owns the only pool."""

import logging
import pickle
import queue
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial

import orjson
from filelock import FileLock, Timeout

from statserve.errors import InsufficientStorage, Problem
from statserve.jobs.batches import Pool, Work
from statserve.jobs.dispatch import Dispatcher, Run
from statserve.runtime.control import Cancelled, reserve, supervised
from statserve.runtime.memory import Budget, Reservation
from statserve.settings import limits
from statserve.storage.jobs import JobKind, JobStore

logger = logging.getLogger("statserve")


@dataclass(frozen=True)
class Starter:
    """Turns a job's id and specification into batches, or does the whole job itself and returns None."""

    start: Callable[[str, bytes], Work | None]
    threads: ThreadPoolExecutor
    batched: bool = True


class Runner:
    """`alone` keeps a batch to one core. A job fails after `patience` seconds of a pool that cannot run it."""

    def __init__(
        self,
        ledger: JobStore,
        budget: Budget,
        starters: Mapping[JobKind, Starter],
        open_pool: Callable[[], Pool],
        alone: Callable[[], AbstractContextManager[None]],
        patience: float,
    ) -> None:
        self._ledger, self._budget, self._starters = ledger, budget, starters
        self._open_pool, self._alone, self._patience = open_pool, alone, patience
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self._claims: dict[str, Reservation] = {}
        self._endings: dict[str, Problem] = {}
        self._written: dict[str, int] = {}
        self._thread = threading.Thread(target=self._own, name="jobs", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Look at the ledger now. Changes by other workers are noticed by polling."""
        if hasattr(self, "_dispatcher"):
            self._events.put(self._follow_ledger)

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(10)

    def _own(self) -> None:
        lock = FileLock(self._ledger.store.root / "jobs.lock")
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.2)
            except Timeout:
                if self._stopping.is_set():
                    return
        self._guarded(partial(self._ledger.requeue, crashed=True))
        self._pool = self._open_pool()
        self._dispatcher = Dispatcher(self._pool, self._events.put, self._end)
        self._version, self._ticked, self._reported, self._well = -1, time.monotonic(), 0.0, time.monotonic()
        while not self._stopping.is_set():
            with suppress(queue.Empty):
                self._guarded(self._events.get(timeout=0.05))
            self._guarded(self._dispatcher.fill)
            if time.monotonic() - self._ticked > 0.04:
                self._guarded(self._tick)
        for job_id in list(self._claims):
            self._drop(job_id)
        self._guarded(partial(self._ledger.requeue, crashed=False))
        self._pool.close()
        lock.release()

    def _guarded(self, step: Callable[[], None]) -> None:
        """The loop must outlive any fault in one step. On a full disk, the next tick tries again."""
        try:
            step()
        except InsufficientStorage:
            pass
        except Exception:
            logger.exception("the job loop failed a step")

    def _tick(self) -> None:
        now = time.monotonic()
        elapsed, self._ticked = now - self._ticked, now
        (version,) = self._ledger.store.db.execute("PRAGMA data_version").fetchone()
        if version != self._version:
            self._version = version
            self._follow_ledger()
        busy, trouble = self._dispatcher.busy(), self._pool.trouble
        self._well = self._well if trouble else now
        for run in list(self._dispatcher.runs):
            run.claim.started += 0 if run in busy and not trouble else elapsed
            try:
                run.claim.check()
                if now - max(self._well, run.since) > self._patience:
                    waited = f"Waited {self._patience:g} seconds (STATSERVE_DASK_WAIT_SECONDS)."
                    raise Problem("cluster_unavailable", f"{trouble} {waited}")
            except Problem as overdue:
                self._end(run, overdue)
        for job_id, cause in list(self._endings.items()):
            self._fail(job_id, cause)
        if now - self._reported > 0.25 or any(run.job_id not in self._written for run in busy):
            self._reported = now
            self._report(trouble)

    def _report(self, trouble: str | None) -> None:
        runs = [run for run in self._dispatcher.runs if run.sent and self._written.get(run.job_id) != run.merged]
        if progress := {run.job_id: run.merged for run in runs}:
            self._ledger.advance(progress)
            self._written |= progress
        if trouble != self._ledger.trouble():
            self._ledger.report_trouble(trouble)

    def _follow_ledger(self) -> None:
        unfinished = self._ledger.unfinished()
        for job_id in self._claims.keys() - unfinished.keys():
            self._drop(job_id)
        for job_id, kind in unfinished.items():
            if job_id not in self._claims and job_id not in self._endings:
                claim = self._claims[job_id] = Reservation(self._budget, "max_job_seconds")
                self._starters[kind].threads.submit(self._begin, job_id, self._starters[kind], claim)

    def _begin(self, job_id: str, starter: Starter, claim: Reservation) -> None:
        """On one of the starter's threads."""
        claim.restart()
        try:
            with supervised(claim):
                claim.check()
                if not starter.batched:
                    self._ledger.advance({job_id: 0})
                if work := starter.start(job_id, self._ledger.spec(job_id)):
                    reserve(work.memory)
                    parcel = self._pool.share(job_id, pickle.dumps((work, limits(), self._alone)))
                    self._events.put(partial(self._admit, Run(job_id, claim, parcel, work.total, work.gatherer())))
                    return
        except Cancelled:
            pass
        except Exception as error:
            self._events.put(partial(self._fail, job_id, error))
        claim.release()

    def _admit(self, run: Run) -> None:
        self._dispatcher.runs.appendleft(run)
        if run.claim.cancelled:
            self._drop(run.job_id)

    def _end(self, run: Run, error: BaseException | None) -> None:
        try:
            if error:
                raise error
            result = orjson.dumps(run.gatherer.result(), option=orjson.OPT_SERIALIZE_NUMPY)
            with self._ledger.store.transaction() as db:
                self._ledger.succeed(db, run.job_id, result)
        except Exception as failure:
            self._fail(run.job_id, failure)
        self._drop(run.job_id)

    def _fail(self, job_id: str, error: Exception) -> None:
        if not isinstance(error, Problem):
            logger.error("a job failed", exc_info=error, extra={"facts": {"job": job_id}})
            error = Problem("internal_error", f"The job failed unexpectedly: {type(error).__name__}: {error}")
        self._endings[job_id] = error
        self._drop(job_id)
        self._ledger.fail(job_id, error)
        del self._endings[job_id]

    def _drop(self, job_id: str) -> None:
        """Stop whatever runs for the job, and free what it holds."""
        self._written.pop(job_id, None)
        if claim := self._claims.pop(job_id, None):
            claim.cancelled = True
        for run in [run for run in self._dispatcher.runs if run.job_id == job_id]:
            self._dispatcher.remove(run)
            self._pool.withdraw(job_id)
            run.claim.release()
